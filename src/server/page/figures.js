// The figures of a period: first what keepwarm itself has spared, then the hit rate, which is the engine's work too.

import { h } from "./dom.js";
import { cause, count, duration, facts, rate, tokens } from "./format.js";

const MEANING =
  "The tokens that clients would have waited for on the bare engine, less those that keepwarm made them wait for. " +
  "What the engine would have reused by itself is not counted. Each turn is priced at the engine’s speed at that time.";

/** @param {Savings} savings */
export function figures(savings) {
  const { turns, cached_tokens: cached, prompt_tokens: prompt, spared } = savings;
  const unreported = savings.unreported_turns > 0 && `${savings.unreported_turns} more had no count`;
  const reused = turns > 0 && `${tokens(cached)} of ${tokens(prompt)} tokens`;
  const causes = spared.causes.filter((each) => each.tokens > 0).sort((one, other) => other.tokens - one.tokens);
  const sum = [
    ...causes.map((each) => `${tokens(each.tokens)} ${cause(each.cause)}`),
    ...(spared.added_tokens > 0 ? [`less ${tokens(spared.added_tokens)} added`] : []),
  ];
  const lines =
    sum.length > 0 ? sum.map((line) => h("p", {}, line)) : turns > 0 && "none beyond the engine’s own cache";
  const how = h("summary", {}, spared.seconds === null && sum.length > 0 ? "no read timed yet" : "an estimate");
  return h(
    "dl.figures",
    {},
    figure("Tokens spared by keepwarm", turns > 0 ? tokens(spared.tokens) : "–", lines),
    figure(
      "Waiting spared",
      spared.seconds === null ? "–" : duration(spared.seconds),
      h("details", { "data-name": "meaning" }, how, MEANING),
    ),
    figure("Hit rate", turns > 0 ? rate(savings) : "–", facts(reused, count(turns, "turn"), unreported)),
  );
}

/**
 * @param {string} name
 * @param {string} value
 * @param {Child} note
 */
function figure(name, value, note) {
  return h("div", {}, h("dt", {}, name), h("dd", {}, value), h("dd.quiet", {}, note));
}
