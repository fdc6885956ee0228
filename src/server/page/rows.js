// The rows of a conversation's tree: one path down a rail, with its other branches curving off.

import { button, h } from "./dom.js";
import { count, facts, number, sentence } from "./format.js";
import { clipped, storedParts } from "./parts.js";
import { turn } from "./turn.js";

/** How many messages of a run are opened at a time. */
const BATCH = 30;
/** @type {Record<string, string>} */
const LOOKS = { user: "asked", tool: "result" };
export const RESIDENCES = { resident: "resident", disk: "on disk", cold: "cold" };

/**
 * @param {Outline} outline
 * @param {Tree} tree
 */
export function rows(outline, tree) {
  const drawn = outline.rows.map((row) => {
    switch (row.row) {
      case "message":
        return [row.fork && siblings(row.fork, row.at, tree), message(row, tree)];
      case "run":
        return run(row, tree);
      case "fold":
        return fold(row, tree);
      case "head":
        return head(row, tree);
      default:
        return item(
          "added",
          `added ${row.at}`,
          null,
          heading(row.role, "added by keepwarm"),
          clipped(row.text, null, tree.chosen),
        );
    }
  });
  return h("ol.tree", {}, drawn, siblings(outline.beyond, outline.messages, tree));
}

/**
 * @param {string} look
 * @param {string} key
 * @param {Residence} residence
 * @param {Child[]} content
 */
function item(look, key, residence, ...content) {
  const name = residence && RESIDENCES[residence];
  const dot = h("span.dot", { class: residence, role: name && "img", "aria-label": name, title: name });
  return h(`li.${look}`, { key, "data-row": key, tabindex: "-1" }, dot, h("div.content", {}, content));
}

/**
 * @param {string} name
 * @param {string} about
 * @param {Child[]} controls
 */
function heading(name, about, ...controls) {
  return h("header", {}, h("b", {}, sentence(name)), h("span.quiet", {}, about), controls);
}

/**
 * @param {HeadRow} row
 * @param {Tree} tree
 */
function head(row, tree) {
  const top = heading("System prompt", row.tools > 0 ? count(row.tools, "tool") : "");
  return item("head", "head", row.residence, top, clipped(row.text, "head", tree.chosen));
}

/**
 * @param {MessageRow} row
 * @param {Tree} tree
 */
function message(row, tree) {
  const about = facts(
    `#${row.at + 1}`,
    row.call && `of a call in #${row.call.at + 1}`,
    row.folded && "not seen by the model",
  );
  const branch = button("Branch", () => tree.branch(row), { class: "plain branch", "aria-keyshortcuts": "b" });
  return item(
    `message.${LOOKS[row.role] ?? "answered"}${row.folded ? ".folded" : ""}`,
    `at ${row.at}`,
    row.residence,
    heading(row.role === "tool" ? "result" : row.role, about, row.fork && switcher(row.fork, row.at, tree), branch),
    row.call && h("p.quiet.cut", {}, h("code", {}, row.call.name), ` ${row.call.arguments}`),
    storedParts(row, tree.chosen),
    row.turn && turn(row.turn, tree.misses),
  );
}

/**
 * @param {Fork} fork
 * @param {number} at
 * @param {Tree} tree
 */
function switcher({ number: own, of, others }, at, tree) {
  /** @type {(sign: string, step: number, name: string, key: string) => Child} */
  const arrow = (sign, step, name, key) => {
    const next = others.find((other) => other.number === own + step);
    const props = { disabled: !next, "aria-label": name, "aria-keyshortcuts": key };
    return button(sign, () => next && tree.chosen.follow(next.id, at), props);
  };
  const [back, on] = [arrow("‹", -1, "Previous branch", "ArrowLeft"), arrow("›", 1, "Next branch", "ArrowRight")];
  return h("span.switcher", {}, back, `${own} of ${of}`, on);
}

/**
 * @param {Fork} fork
 * @param {number} at
 * @param {Tree} tree
 */
function siblings({ of, others }, at, tree) {
  return others.map((other) => {
    const about = h("span.quiet", {}, facts(`${other.number} of ${of}`, count(other.messages, "message")));
    const tag = other.is_clients && h("span.tag", {}, "the client’s");
    const follow = { type: "button", onclick: () => tree.chosen.follow(other.id, at) };
    return h("li.sibling", { key: other.id }, h("button", follow, h("span.cut", {}, other.preview), about, tag));
  });
}

/**
 * @param {RunRow} row
 * @param {Tree} tree
 */
function run({ range, residence, folded, forks, misses }, tree) {
  const { start, end } = range;
  const about = facts(
    `#${start + 1} to #${end}`,
    forks > 0 && count(forks, "fork"),
    misses > 0 && count(misses, "miss", "misses"),
  );
  /** @type {(label: string, part: Stretch, key?: string) => Child} */
  const opener = (label, part, key) =>
    button(label, () => tree.chosen.open(part), { class: "plain", "aria-keyshortcuts": key });
  const openers =
    end - start <= BATCH + 1
      ? opener("Show", range, "Enter")
      : [
          opener(`Show first ${BATCH}`, { start, end: start + BATCH }),
          opener(`Show last ${BATCH}`, { start: end - BATCH, end }, "Enter"),
        ];
  const name = count(end - start, folded ? "folded message" : "message");
  return item(folded ? "run.folded" : "run", `at ${start}`, residence, heading(name, about, openers));
}

/**
 * @param {FoldRow} row
 * @param {Tree} tree
 */
function fold(row, tree) {
  const { id, range, method, tokens_before: before, tokens_after: after } = row;
  const about = facts(`#${range.start + 1} to #${range.end}`, method, `${number(before)} to ${number(after)} tokens`);
  const name = row.kind === "agent" ? "agent’s own compaction" : row.kind;
  const isOpen = tree.chosen.unfolded.has(id);
  const unfold = () => (isOpen ? tree.chosen.toggle(tree.chosen.unfolded, id) : openFold(row, tree));
  const props = { class: "plain", "aria-expanded": String(isOpen), "aria-keyshortcuts": "o" };
  const originals = button(isOpen ? "Hide originals" : "Show originals", unfold, props);
  const content = tree.chosen.seen
    ? [heading(name, about, originals), clipped(row.text, id, tree.chosen)]
    : heading(name, about);
  return item("fold", id, row.residence, content);
}

/**
 * @param {FoldRow} row
 * @param {Tree} tree
 */
function openFold({ id, range: { start, end } }, tree) {
  tree.chosen.unfolded.add(id);
  tree.chosen.open({ start, end: Math.min(end, start + BATCH) });
}
