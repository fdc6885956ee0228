// What one turn cost: its cached and read tokens, and why it missed.

import { bar, h, prose } from "./dom.js";
import { duration, facts, number, reason, sentence } from "./format.js";
import { isAvoidable } from "./verdict.js";

/**
 * @param {Turn} turn
 * @param {Miss[]} misses
 */
export function turn(turn, misses) {
  const { prompt_tokens: prompt, cached_tokens: cached, first_token_seconds: wait, outcome, changes } = turn;
  const isCounted = prompt !== null && cached !== null;
  const figures = facts(
    isCounted ? `${number(cached)} cached · ${number(prompt - cached)} read` : prompt !== null && `${prompt} tokens`,
    wait !== null && `first token in ${duration(wait)}`,
    outcome !== "complete" && outcome,
  );
  const line = [
    isCounted && bar("cached", cached / (prompt || 1)),
    h("span.quiet", {}, figures),
    turn.miss && h("span.tag", { class: isAvoidable({ reason: turn.miss }) && "warn" }, reason(turn.miss)),
  ];
  if (!turn.miss && changes.length === 0) return h("div.turn", {}, h("div", {}, line));
  const miss = misses.find(({ node, started }) => node === turn.node && Math.abs(started - turn.started) < 0.001);
  return h(
    "details.turn",
    { "data-asked": turn.miss && turn.node },
    h("summary", { "aria-keyshortcuts": "d" }, line),
    miss && [h("p", {}, prose(miss.explanation)), miss.difference && difference(miss.difference)],
    miss?.advice && h("p.advice", {}, prose(miss.advice)),
    changes.length > 0 && h("p.quiet", {}, `What keepwarm did: ${changes.join("; ")}.`),
  );
}

/** @param {NonNullable<Miss["difference"]>} difference */
function difference({ place, before, after }) {
  const [old, now] = [before.split(/(?=\s)/), after.split(/(?=\s)/)];
  const most = Math.min(old.length, now.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === now[start]) start++;
  while (start + end < most && old.at(-1 - end) === now.at(-1 - end)) end++;
  /** @type {(name: string, mark: string, words: string[]) => Child} */
  const side = (name, mark, words) => {
    const [lead, changed, rest] = [
      words.slice(0, start),
      words.slice(start, words.length - end),
      words.slice(words.length - end),
    ];
    return [h("dt.quiet", {}, name), h("dd", {}, lead.join(""), h(mark, {}, changed.join("")), rest.join(""))];
  };
  return h(
    "figure.difference",
    {},
    h("figcaption.quiet", {}, sentence(place)),
    h("dl", {}, side("Before", "del", old), side("After", "ins", now)),
  );
}
