// What one turn cost: its cached and read tokens, its wait, and why it missed or failed.

import { bar, h } from "./dom.js";
import { duration, facts, number, outcome, reason, sentence } from "./format.js";
import { explanation, isWorthSaying } from "./misses.js";
import { parts } from "./parts.js";

/**
 * @param {Turn} turn
 * @param {Miss[]} misses
 */
export function turn(turn, misses) {
  const { prompt_tokens: prompt, cached_tokens: cached, first_token_seconds: wait, queued_seconds: queued } = turn;
  const isCounted = prompt !== null && cached !== null;
  const figures = facts(
    isCounted ? `${number(cached)} cached · ${number(prompt - cached)} read` : prompt !== null && `${prompt} tokens`,
    wait !== null && `first token in ${duration(wait)}`,
    isWorthSaying(queued) && `queued for ${duration(queued ?? 0)}${wait === null ? "" : " of that"}`,
    turn.outcome !== "complete" && sentence(outcome(turn.outcome)),
  );
  const miss = misses.find(({ node, started }) => node === turn.node && Math.abs(started - turn.started) < 0.001);
  const line = [
    isCounted && bar("cached", cached / (prompt || 1)),
    h("span.quiet", {}, figures),
    turn.miss && h("span.tag", { class: miss?.is_avoidable && "warn" }, reason(turn.miss)),
  ];
  const unfinished = (turn.unfinished ?? []).flatMap(parts);
  const ending = [
    turn.error && h("p.bad.text", {}, turn.error),
    unfinished.length > 0 && h("div.unfinished", {}, h("p.quiet", {}, "What had arrived of the answer"), unfinished),
  ];
  if (!miss && turn.changes.length === 0) return [h("div.turn", {}, h("div", {}, line)), ending];
  const details = h(
    "details.turn",
    { "data-asked": turn.miss && turn.node, "data-name": `turn ${turn.started}` },
    h("summary", { "aria-keyshortcuts": "d" }, line),
    miss && explanation(miss),
    turn.changes.length > 0 && h("p.quiet", {}, `What keepwarm did: ${turn.changes.join("; ")}.`),
  );
  return [details, ending];
}
