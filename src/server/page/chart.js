// The hit rate over time: a column for each span, filled by its cached share.

import { h } from "./dom.js";
import { count, facts, hitRate, percent } from "./format.js";

const HOUR = 3600;

/** @param {Savings} savings */
export function chart({ spans, step }) {
  const clock = new Intl.DateTimeFormat(undefined, {
    ...(step * spans.length > 20 * HOUR && { month: "short", day: "numeric" }),
    ...(step < 24 * HOUR && { hour: "numeric", minute: "2-digit" }),
    ...(step < 60 && { second: "2-digit" }),
  });
  const time = (/** @type {number} */ moment) => clock.format(moment * 1000);
  const columns = spans.map((span) => {
    if (span.turns === 0) return h("li.empty", { "aria-hidden": "true" });
    const words = facts(time(span.start), `${percent(hitRate(span))} cached`, count(span.turns, "turn"));
    return h("li", { "--share": hitRate(span), title: words, "aria-label": words });
  });
  return h(
    "figure.chart",
    {},
    h("div.scale.quiet", { "aria-hidden": "true" }, h("span", {}, "100%"), h("span", {}, "50%"), h("span", {}, "0")),
    h("ol", { "aria-label": "Hit rate over time" }, columns),
    h(
      "figcaption.quiet",
      {},
      h("span", {}, spans[0] && time(spans[0].start)),
      h("span.legend", {}, h("span.key.cached", {}, "cached"), h("span.key.read", {}, "read")),
      h("span", {}, "now"),
    ),
  );
}
