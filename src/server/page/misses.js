// Misses: by reason on the overview, and one by one in a scene of their own. The costliest come first.

import { ask } from "./api.js";
import { difference } from "./difference.js";
import { bar, button, h, prose } from "./dom.js";
import { ago, count, duration, facts, number, reason, tokens } from "./format.js";
import { periodIn } from "./period.js";
import { addressOf, move, overviewAddress } from "./place.js";

const LISTED = 30;

/**
 * Those that could have been helped come before the others.
 * @param {Misses[]} all
 * @param {string | false} period
 */
export function missesByReason(all, period) {
  const most = Math.max(1, ...all.map((each) => each.tokens));
  const ranked = all.toSorted(
    (one, other) => other.avoidable_tokens - one.avoidable_tokens || other.tokens - one.tokens,
  );
  const items = ranked.map((each) => {
    const isAvoidable = each.avoidable_turns > 0;
    const [worst, ...others] = each.costliest.filter((miss) => miss.is_avoidable || !isAvoidable);
    const href = addressOf("misses", { reason: each.reason, period });
    const total = h("span.quiet", {}, facts(count(each.turns, "miss", "misses"), `${tokens(each.tokens)} tokens`));
    return h(
      "li",
      { key: each.reason },
      h("div.spread", {}, h("b", {}, reason(each.reason)), total),
      bar(isAvoidable ? "read" : "expected", each.tokens / most),
      isAvoidable && worst && [h("p", {}, each.turns > 1 && "The costliest: ", link(worst)), explanation(worst)],
      isAvoidable &&
        others.map((miss) => h("p", {}, "Then: ", link(miss), miss.difference && ` in ${miss.difference.place}`)),
      !isAvoidable && worst && h("p.quiet", {}, prose(worst.advice || worst.explanation)),
      (each.turns > 1 || !isAvoidable) &&
        h("p", {}, h("a", { href }, each.turns > 1 ? `All ${number(each.turns)} misses` : "The miss")),
    );
  });
  if (all.length === 0) return h("p.quiet", {}, "Nothing: no turn has missed.");
  const every = h("a", { href: addressOf("misses", { period }) }, "Every miss, the costliest first");
  return [h("ul.list.misses", {}, items), all.length > 1 && h("p.quiet", {}, every)];
}

/**
 * @param {Shell} shell
 * @param {URLSearchParams} query
 * @returns {Scene}
 */
export function allMisses(shell, query) {
  const [period, only] = [periodIn(query, changed), query.get("reason")];
  /** @type {Miss[]} */
  let misses = [];
  let [loaded, limit] = ["", Math.max(Number(query.get("limit")) || 0, LISTED)];

  function changed() {
    move(addressOf("misses", { reason: only, period: period.inAddress(), limit: limit > LISTED && limit }));
    shell.refresh();
  }

  /** @param {Pulse} pulse */
  async function update({ revision }) {
    const wanted = `${revision} ${period.stamp()} ${limit}`;
    if (wanted === loaded) return;
    const asked = new URLSearchParams({
      seconds: `${period.seconds()}`,
      limit: `${limit + 1}`,
      ...(only && { reason: only }),
    });
    [{ misses }, loaded] = [await ask(`misses?${asked}`), wanted];
  }

  function view() {
    const name = only ? reason(only) : "Misses";
    const more = () => {
      limit += LISTED;
      changed();
    };
    const items = misses.slice(0, limit).map((miss) => {
      const top = h("p", {}, !only && h("b", {}, `${reason(miss.reason)} `), link(miss));
      return h("li", { key: `${miss.node} ${miss.started}` }, top, explanation(miss));
    });
    const about =
      misses.length > 0
        ? "The costliest first, of those that could be helped and then of the others."
        : "None in this period.";
    document.title = `${name} · keepwarm`;
    return [
      h("p", {}, h("a.quiet", { href: overviewAddress() }, "← Overview")),
      h("header.verdict", {}, h("div", {}, h("h1", {}, name), h("p.quiet", {}, about)), period.view()),
      misses.length > 0 &&
        h(
          "section.card",
          {},
          h("ul.list.misses", {}, items),
          misses.length > limit && button("Show more", more, { key: limit }),
        ),
    ];
  }

  return { update, view };
}

/**
 * Why it missed, and what to do, in the server's words.
 * @param {Miss} miss
 */
export function explanation(miss) {
  return [
    h("p", {}, prose(miss.explanation)),
    miss.difference && difference(miss.difference),
    miss.advice && h(miss.is_avoidable ? "p.advice" : "p.quiet", {}, prose(miss.advice)),
  ];
}

/** To its turn, by what it cost. @param {Miss} miss */
function link(miss) {
  const cost = `${tokens(miss.tokens)} tokens${miss.seconds === null ? "" : ` read in ${duration(miss.seconds)}`}`;
  const queued = isWorthSaying(miss.queued_seconds) && `after queueing for ${duration(miss.queued_seconds ?? 0)}`;
  return h(
    "a",
    { href: addressOf(`c/${miss.conversation}`, { miss: miss.node }) },
    facts(cost, queued, ago(miss.started)),
  );
}

/** Of time in a queue. @param {number | null} seconds */
export const isWorthSaying = (seconds) => (seconds ?? 0) >= 0.5;
