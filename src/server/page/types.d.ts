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
  /** Draws it again from what it has. */
  paint(): void;
  /** A button that rests while its work runs. The text that the work gives, or its error, is then shown. */
  action(label: string, doing: string, work: () => Promise<string>, props?: Props): Child;
  /** Shows how something went, once the scene is up to date. */
  tell(text: string, look?: string): Promise<void>;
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
  lack: string | null;
  slots: Held[];
  ram: Held[];
  snapshots: Snapshot[];
};
type Caches = { backend: string; models: ModelCache[] };

type Counts = { turns: number; prompt_tokens: number; cached_tokens: number };
type Span = Counts & { start: number };
type Misses = {
  reason: string;
  turns: number;
  tokens: number;
  avoidable_turns: number;
  avoidable_tokens: number;
  costliest: Miss[];
};
type Failure = {
  backend: string;
  outcome: string;
  turns: number;
  error: string | null;
  started: number;
  conversation: string | null;
  is_over: boolean;
};
type Spared = {
  tokens: number;
  seconds: number | null;
  added_tokens: number;
  causes: { cause: string; tokens: number }[];
};
type Savings = Counts & {
  unreported_turns: number;
  spared: Spared;
  step: number;
  spans: Span[];
  misses: Misses[];
  failures: Failure[];
};

type Listed = Counts & { id: string; kind: string; title: string; updated: number; messages: number };
type Match = { conversation: Listed; total: number; hit: Hit | null };
type Kept = {
  id: string;
  name: string;
  created: number;
  conversation: string | null;
  model: string | null;
  messages: number;
  tools: number;
  ending: string;
  residence: Residence;
};

type Miss = {
  conversation: string;
  node: string;
  started: number;
  reason: string;
  is_avoidable: boolean;
  explanation: string;
  advice: string;
  tokens: number;
  seconds: number | null;
  queued_seconds: number | null;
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
  queued_seconds: number | null;
  error: string | null;
  unfinished: Said[] | null;
};

type Residence = "resident" | "disk" | "cold" | null;
type Stretch = { start: number; end: number };
type Clipped = { start: string; more: number };
type Sibling = { number: number; id: string; preview: string; messages: number; is_clients: boolean };
type Part = { kind: string; key: string; name: string | null; text: Clipped };
type Fork = { number: number; of: number; others: Sibling[] };

type HeadRow = { row: "head"; text: Clipped; tools: number; residence: Residence };
type AddedRow = { row: "added"; at: number; role: string; text: Clipped };
type RunRow = { row: "run"; range: Stretch; residence: Residence; folded: boolean; forks: number; misses: number };
type MessageRow = {
  row: "message";
  at: number;
  id: string;
  role: string;
  text: Clipped;
  parts: Part[];
  call: { at: number; name: string; arguments: string } | null;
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
  shared: number;
  can_undo: boolean;
  can_redo: boolean;
  rows: Row[];
  beyond: Fork;
};

/** A row to bring into view: by its position, or by the node of a search's hit or of a miss. */
type Goal = { at?: number; hit?: string; miss?: string };

/** What is shown of a conversation, and the ways to change that. */
type Chosen = {
  seen: boolean;
  words: string;
  whole: Set<string>;
  unfolded: Set<string>;
  /** The query for its outline. */
  asked(): string;
  takeGoal(): Goal | null;
  open(range: Stretch): void;
  toggle(set: Set<string>, key: string): void;
  /** With no node, the client's branch, wherever that goes next. */
  follow(node: string | null, at: number): void;
  find(hit: Hit, words: string): void;
  clearWords(): void;
  see(seen: boolean): void;
};

/** What rows show, and what they can ask of their conversation. */
type Tree = { chosen: Chosen; misses: Miss[]; branch(row: MessageRow): void };

type Outcome = { message: string; fold: { id: string; text: string } | null };
type Hit = { node: string; at: number; role: string; excerpt: string };
type Found = { total: number; hits: Hit[] };
type Warmed = { id: string; backends: { backend: string; outcome: string }[]; outcomes: string[] };
type Chunk = {
  choices?: { delta?: Said; node?: string; error?: { message: string } }[];
};
/** A reply, or a piece of one. */
type Said = {
  content?: string | null;
  reasoning_content?: string | null;
  reasoning?: string | null;
  tool_calls?: { index?: number; function?: { name?: string; arguments?: string } }[];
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
