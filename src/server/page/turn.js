// What one turn cost: its cached and read tokens, and why it missed.

import { difference } from "./difference.js";
import { bar, h, prose } from "./dom.js";
import { duration, facts, number, reason } from "./format.js";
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
