// What is shown of a conversation: which branch, which view, and what has been opened. All of it is in the address.

import { addressOf, move } from "./place.js";

/** Opening one more stretch closes the oldest, so the document stays small however long the conversation is. */
const MOST_STRETCHES = 5;

/**
 * A link may name a `miss` or a search's `hit` by its node, to arrive there.
 * @param {string} id
 * @param {URLSearchParams} query
 * @param {() => unknown} refresh
 * @returns {Chosen}
 */
export function selection(id, query, refresh) {
  const list = (/** @type {string} */ name) => (query.get(name) ?? "").split(",").filter(Boolean);
  const [miss, hit] = [query.get("miss") ?? undefined, query.get("hit") ?? undefined];
  let [through, around] = [miss ?? hit ?? query.get("through"), miss ?? hit ?? query.get("around")];
  let stretches = list("open");
  /** @type {Goal | null} */
  let goal = miss || hit ? { miss, hit } : null;

  const opened = () => ({ open: stretches.join(), unfold: [...self.unfolded].join(), whole: [...self.whole].join() });
  const address = () => addressOf(`c/${id}`, { through, around, seen: self.seen && 1, words: self.words, ...opened() });

  /** @param {Goal | null} next */
  function show(next = null, isStep = false) {
    goal = next;
    move(address(), isStep);
    refresh();
  }

  /** @param {Stretch} range */
  function add({ start, end }) {
    const text = `${start}-${end}`;
    stretches = [...stretches.filter((other) => other !== text), text].slice(-MOST_STRETCHES);
  }

  /** @type {Chosen} */
  const self = {
    seen: query.has("seen"),
    words: query.get("words") ?? "",
    whole: new Set(hit ? [hit] : list("whole")),
    unfolded: new Set(list("unfold")),
    asked() {
      const place = { ...(through && { through }), ...(around && { around }) };
      return String(new URLSearchParams({ ...place, seen: String(self.seen), ...opened() }));
    },
    takeGoal() {
      const taken = goal;
      goal = null;
      return taken;
    },
    open(range) {
      add(range);
      show({ at: range.start });
    },
    toggle(set, key) {
      if (!set.delete(key)) set.add(key);
      show();
    },
    follow(node, at) {
      through = node;
      add({ start: at, end: at + 1 });
      show({ at }, true);
    },
    find({ node }, words) {
      // Only the client's history has every message.
      [through, around, self.seen, self.words] = [node, node, false, words];
      self.whole.add(node);
      show({ hit: node }, true);
    },
    clearWords() {
      self.words = "";
      show();
    },
    see(seen) {
      self.seen = seen;
      show();
    },
  };
  if (goal) move(address());
  return self;
}
