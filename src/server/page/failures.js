// The requests that got no whole answer, each kind with its latest error.

import { h } from "./dom.js";
import { ago, count, facts, outcome } from "./format.js";

/** @param {Failure[]} all */
export function failures(all) {
  const items = all.map((each) => {
    const about = facts(
      each.backend !== "none" && each.backend,
      `last ${ago(each.started)}`,
      each.outcome === "cancelled" && "the client gave up before any answer",
      each.is_over && "others have been answered since",
    );
    const words = `${count(each.turns, "request")} ${outcome(each.outcome)}`;
    const name = each.conversation ? h("a", { href: `#/c/${each.conversation}` }, words) : h("span", {}, words);
    return h(
      "li",
      { key: `${each.backend} ${each.outcome}` },
      h("div.spread", {}, name, h("span.quiet", {}, about)),
      each.error && h("p.text", { class: !each.is_over && "bad" }, each.error),
    );
  });
  return h("ul.list.failures", {}, items);
}
