// One conversation: its tree, and what can be done to it.

import { activity } from "./activity.js";
import { ask, call, why } from "./api.js";
import { branch } from "./branch.js";
import { compact } from "./compact.js";
import { button, h, prose } from "./dom.js";
import { files } from "./files.js";
import { count, facts, number, title } from "./format.js";
import { RESIDENCES, rows } from "./rows.js";
import { search } from "./search.js";

/** Opening one more stretch closes the oldest, so the document stays small however long the conversation is. */
const MOST_STRETCHES = 5;
const KEYS =
  "`j` `k` move · `←` `→` other branch · `Enter` open · `b` branch · `d` details · `o` originals · `v` view · `/` search";

/**
 * @param {Shell} shell
 * @param {string} id
 * @param {URLSearchParams} query
 * @returns {Scene}
 */
export function conversation(shell, id, query) {
  /** @type {Outline} */
  let outline;
  /** @type {Stretch[]} */
  let stretches = [];
  let [loaded, through] = ["", query.get("through")];
  const miss = query.get("miss");
  // The row to focus: asked for, and then fetched.
  let [wanted, arrived] = /** @type {(number | null)[]} */ ([null, null]);

  /** @type {Tree} */
  const tree = {
    seen: query.has("seen"),
    misses: [],
    whole: new Set(),
    unfolded: new Set(),
    open(range) {
      stretches = [...stretches, range].slice(-MOST_STRETCHES);
      show(range.start);
    },
    toggle(set, key) {
      if (!set.delete(key)) set.add(key);
      show();
    },
    follow(node, at) {
      through = node;
      tree.open({ start: at, end: at + 1 });
    },
    branch: (row) => branch(outline.conversation, row, tree.follow),
  };

  /** @param {number | null} at */
  function show(at = null) {
    wanted = at;
    const kept = new URLSearchParams({ ...(through && { through }), ...(tree.seen && { seen: "1" }) });
    history.replaceState(null, "", `#/c/${id}${kept.size > 0 ? `?${kept}` : ""}`);
    shell.refresh();
  }

  /** @param {Pulse} pulse */
  async function update({ revision, caches }) {
    const asked = new URLSearchParams({
      ...(through && { through }),
      ...(miss && { around: miss }),
      seen: String(tree.seen),
      open: stretches.map(({ start, end }) => `${start}-${end}`).join(),
      unfold: [...tree.unfolded].join(),
      whole: [...tree.whole].join(),
    });
    const state = JSON.stringify([revision, caches, String(asked)]);
    [arrived, wanted] = [wanted, null];
    if (state === loaded) return;
    [outline, tree.misses] = await Promise.all([ask(`conversations/${id}/outline?${asked}`), why(id)]);
    loaded = state;
  }

  let hasShownMiss = false;
  function drawn() {
    const missed = !hasShownMiss && miss && document.querySelector(`[data-asked="${CSS.escape(miss)}"]`);
    hasShownMiss = true;
    if (missed instanceof HTMLDetailsElement) missed.open = true;
    const row = missed ? missed.closest("[data-row]") : document.querySelector(`[data-row="at ${arrived}"]`);
    if (row instanceof HTMLElement) row.focus();
  }

  /** Orders go to the end of the path that is shown. */
  const target = () => (outline.tip === outline.leaf ? outline.conversation : `${outline.conversation}.${outline.tip}`);

  /** @type {(doing: string, name: string) => Promise<void>} */
  const order = (doing, name) =>
    shell.act(doing, async () => {
      /** @type {Outcome} */
      const { message } = await ask(`conversations/${target()}/${name}`, { body: {} });
      return message;
    });

  async function keepWarm() {
    /** @type {Warmed} */
    const { backends } = await ask("warm", { body: { id: target(), keep: true, name: title(outline) } });
    const outcomes = backends.map(({ backend, outcome, tokens }) =>
      outcome === "warm" ? `${number(tokens)} tokens are warm on ${backend}.` : `Not warm on ${backend}: ${outcome}.`,
    );
    return ["Kept until you release it on the overview.", ...outcomes].join(" ");
  }

  async function save() {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await (await call(`nodes/${target()}/export`)).blob());
    link.download = `keepwarm-${outline.tip.slice(0, 8)}.json`;
    link.click();
    URL.revokeObjectURL(link.href);
    return `Exported as ${link.download}.`;
  }

  /** @param {Hit} hit */
  function reveal({ node, at }) {
    // Only the client's history has every message.
    tree.seen = false;
    tree.follow(node, at);
  }

  function toolbar() {
    /** @type {(label: string, seen: boolean) => Child} */
    const side = (label, seen) => {
      const choose = () => {
        tree.seen = seen;
        show();
      };
      const isOn = tree.seen === seen;
      return button(label, choose, { "aria-pressed": String(isOn), "aria-keyshortcuts": !isOn && "v" });
    };
    const views = [side("Client sent", false), side("Model saw", true)];
    return h(
      "div.toolbar",
      {},
      h("div.switch", { role: "group", "aria-label": "View" }, views),
      h(
        "div.actions",
        {},
        button("Search", () => search(outline.conversation, reveal), { "aria-keyshortcuts": "/" }),
        button("Files", () => files(target())),
        button("Compact", () => compact(target(), shell)),
        button("Undo", () => order("Undoing", "undo"), { disabled: !outline.can_undo }),
        button("Redo", () => order("Redoing", "redo"), { disabled: !outline.can_redo }),
        button("Keep warm", () => shell.act("Warming", keepWarm)),
        button("Export", () => shell.act("Exporting", save)),
      ),
    );
  }

  /** @param {Pulse} pulse */
  function view(pulse) {
    const isKnown = outline.rows.some((row) => "residence" in row && row.residence);
    const keys = Object.entries(RESIDENCES).map(([look, name]) => h("span", {}, h(`span.dot.${look}`), name));
    const isAside = outline.tip !== outline.leaf && "not the client’s latest branch";
    const about = facts(count(outline.messages, "message"), outline.conversation.slice(0, 8), isAside);
    const running = activity(pulse.activity.filter((work) => work.conversation === outline.conversation));
    document.title = `${title(outline)} · keepwarm`;
    return h(
      "article.conversation",
      {},
      h("a.quiet", { href: "#/" }, "← Overview"),
      h("h1", {}, title(outline)),
      h("p.spread.quiet", {}, about, h("span.legend", {}, isKnown ? keys : "The engine does not show what it holds")),
      toolbar(),
      rows(outline, tree),
      running && h("section.card", {}, running),
      h("p.quiet.keys", {}, prose(KEYS)),
    );
  }

  return { update, view, drawn };
}
