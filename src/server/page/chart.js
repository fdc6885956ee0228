// The hit rate over time: a column for each span, filled by its cached share. One span's figures are written out.

import { h } from "./dom.js";
import { count, facts, hitRate, rate, tokens } from "./format.js";

const HOUR = 3600;
/** @type {Record<string, number>} */
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

/**
 * A finger, the mouse or the arrow keys choose the span. Until then it is the latest.
 * @param {() => void} paint
 */
export function chart(paint) {
  /** @type {number | undefined} */
  let chosen;

  /** @param {Span | undefined} span */
  function choose(span) {
    if (!span || span.start === chosen) return;
    chosen = span.start;
    paint();
  }

  return (/** @type {Savings} */ { spans, step }) => {
    const used = spans.filter((span) => span.turns > 0);
    const shown = used.find((span) => span.start === chosen) ?? used.at(-1);
    if (!shown) return null;
    const time = clock(step, spans.length);
    const words = (/** @type {Span} */ span) =>
      facts(
        time(span.start),
        `${rate(span)} of ${tokens(span.prompt_tokens)} tokens cached`,
        count(span.turns, "turn"),
      );
    const columns = spans.map((span) =>
      span.turns === 0
        ? h("li.empty", { "aria-hidden": "true" })
        : h("li", { class: span === shown && "chosen", "--share": hitRate(span), "aria-label": words(span) }),
    );
    /** Columns are thinner than a finger, so the nearest will do. @param {PointerEvent} event */
    const point = ({ currentTarget, clientX }) => {
      if (!(currentTarget instanceof Element)) return;
      const { left, width } = currentTarget.getBoundingClientRect();
      const distance = (/** @type {Span} */ span) =>
        Math.abs(spans.indexOf(span) + 0.5 - ((clientX - left) / width) * spans.length);
      choose(used.toSorted((one, other) => distance(one) - distance(other))[0]);
    };
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) => choose(used[used.indexOf(shown) + (STEPS[key] ?? 0)]);
    const controls = { tabindex: "0", onpointerdown: point, onpointermove: point, onkeydown };
    return h(
      "figure.chart",
      {},
      h("div.scale.quiet", { "aria-hidden": "true" }, h("span", {}, "100%"), h("span", {}, "50%"), h("span", {}, "0")),
      h("ol", { "aria-label": "Hit rate over time", ...controls }, columns),
      h(
        "figcaption.quiet",
        {},
        h("span", {}, spans[0] && time(spans[0].start)),
        h("span.legend", {}, h("span.key.cached", {}, "cached"), h("span.key.read", {}, "read")),
        h("span", {}, "now"),
      ),
      h("p.reading.quiet", {}, words(shown)),
    );
  };
}

/**
 * @param {number} step
 * @param {number} spans
 */
function clock(step, spans) {
  const format = new Intl.DateTimeFormat(undefined, {
    ...(step * spans > 20 * HOUR && { month: "short", day: "numeric" }),
    ...(step < 24 * HOUR && { hour: "numeric", minute: "2-digit" }),
    ...(step < 60 && { second: "2-digit" }),
  });
  return (/** @type {number} */ moment) => format.format(moment * 1000);
}
