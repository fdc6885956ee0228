// The admin API's answers, as far as the page uses them, and the page's own shapes. Only the type checker reads this.

type Props = Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>;
type Tag = { tag: string; props: Props; children: Child[] };
type Child = Tag | string | false | null | undefined | Child[];

/** What is asked for every second. */
type Pulse = { revision: string; activity: Activity[]; backends: Backend[]; caches: Caches[] };

/** One page of the site. */
type Scene = {
  /** Fetches again whatever the pulse shows to be out of date. */
  update(pulse: Pulse): Promise<void>;
  view(pulse: Pulse): Child;
  /** Called once the view is in the document. */
  drawn?(): void;
};

type Shell = {
  /** Brings the scene up to date and draws it. */
  refresh(): Promise<void>;
  /** Runs an action, and shows the text that it gives or the error that it throws. */
  act(doing: string, action: () => Promise<string>): Promise<void>;
};

type Activity = {
  backend: string;
  purpose: string;
  conversation: string | null;
  stage: string;
  seconds: number;
  done: number | null;
  total: number | null;
  estimated: boolean;
};

type Backend = {
  name: string;
  kind: string | null;
  fault: string | null;
  models: string[];
  context: number | null;
  advice: string | null;
};
type Held = { busy: boolean; tokens: number | null; conversation: string | null };
type Snapshot = { tokens: number; bytes: number; used: number; shared: boolean };
type ModelCache = {
  model: string;
  awake: boolean;
  hybrid: boolean;
  window: number | null;
  saves: boolean;
  slots: Held[];
  ram: Held[];
  snapshots: Snapshot[];
};
type Caches = { backend: string; models: ModelCache[] };

type Counts = { turns: number; prompt_tokens: number; cached_tokens: number };
type Misses = { reason: string; turns: number; tokens: number; conversation: string };
type Savings = Counts & {
  unreported_turns: number;
  seconds_saved: number | null;
  step: number;
  spans: (Counts & { start: number })[];
  misses: Misses[];
};

type Listed = Counts & { id: string; kind: string; title: string; updated: number; messages: number };
type Kept = { id: string; name: string; created: number };

type Miss = {
  node: string;
  started: number;
  reason: string;
  explanation: string;
  advice: string;
  difference: { place: string; before: string; after: string } | null;
};

type Turn = {
  node: string;
  outcome: string;
  started: number;
  first_token_seconds: number | null;
  prompt_tokens: number | null;
  cached_tokens: number | null;
  miss: string | null;
  changes: string[];
};

type Residence = "resident" | "disk" | "cold" | null;
type Stretch = { start: number; end: number };
type Clipped = { start: string; more: number };
type Sibling = { number: number; id: string; preview: string; messages: number };
type Fork = { number: number; of: number; others: Sibling[] };

type HeadRow = { row: "head"; text: Clipped; tools: number; residence: Residence };
type AddedRow = { row: "added"; at: number; role: string; text: Clipped };
type RunRow = { row: "run"; range: Stretch; residence: Residence; folded: boolean; forks: number; misses: number };
type MessageRow = {
  row: "message";
  at: number;
  id: string;
  parent: string | null;
  role: string;
  text: Clipped;
  residence: Residence;
  folded: boolean;
  fork: Fork | null;
  turn: Turn | null;
};
type FoldRow = {
  row: "fold";
  id: string;
  kind: string;
  range: Stretch;
  method: string;
  tokens_before: number;
  tokens_after: number;
  text: Clipped;
  residence: Residence;
};
type Row = HeadRow | AddedRow | RunRow | MessageRow | FoldRow;

type Outline = {
  conversation: string;
  title: string;
  leaf: string;
  tip: string;
  messages: number;
  can_undo: boolean;
  can_redo: boolean;
  rows: Row[];
  beyond: Fork;
};

/** What rows show, and what they can ask of their conversation. */
type Tree = {
  seen: boolean;
  misses: Miss[];
  whole: Set<string>;
  unfolded: Set<string>;
  open(range: Stretch): void;
  toggle(set: Set<string>, key: string): void;
  follow(node: string, at: number): void;
  branch(row: MessageRow): void;
};

type Outcome = { message: string; fold: { text: string } | null };
type Hit = { node: string; at: number; role: string; excerpt: string };
type Found = { total: number; hits: Hit[] };
type Warmed = { backends: { backend: string; outcome: string; tokens: number }[] };
type Chunk = {
  choices?: { delta?: Delta; node?: string; error?: { message: string } }[];
};
type Delta = {
  content?: string | null;
  reasoning_content?: string | null;
  tool_calls?: { function?: { name?: string; arguments?: string } }[];
};

type FileChange = { path: string; action: string; detail: string | null; diff: string | null };
type FileStep = {
  node: string;
  at: number;
  preview: string;
  back: number | null;
  folder: string | null;
  not_covered: string | null;
  by_hand: boolean;
  changes: FileChange[];
};
type FileHistory = { folder: string | null; steps: FileStep[] };
