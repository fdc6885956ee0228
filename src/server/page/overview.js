// The front page: whether the cache works, what keepwarm has spared, and what to change.

import { activity } from "./activity.js";
import { ask } from "./api.js";
import { chart } from "./chart.js";
import { connect } from "./connect.js";
import { card, h } from "./dom.js";
import { engines } from "./engines.js";
import { failures } from "./failures.js";
import { figures } from "./figures.js";
import { keptPrefixes } from "./kept.js";
import { conversationList } from "./list.js";
import { missesByReason } from "./misses.js";
import { periodIn } from "./period.js";
import { addressOf, move } from "./place.js";
import { verdict } from "./verdict.js";

/**
 * @param {Shell} shell
 * @param {URLSearchParams} query
 * @returns {Scene}
 */
export function overview(shell, query) {
  const [period, list, plot] = [periodIn(query, changed), conversationList(shell, query, changed), chart(shell.paint)];
  /** @type {Savings} */
  let savings;
  /** @type {Kept[]} */
  let kept = [];
  let loaded = "";

  function changed() {
    move(addressOf("", { period: period.inAddress(), ...list.inAddress() }));
    shell.refresh();
  }

  /** @param {Pulse} pulse */
  async function update({ revision }) {
    const wanted = `${revision} ${period.stamp()}`;
    await list.update(revision);
    if (wanted === loaded) return;
    [savings, kept] = await Promise.all([ask(`savings?seconds=${period.seconds()}`), ask("kept")]);
    loaded = wanted;
  }

  /** @param {Pulse} pulse */
  function view(pulse) {
    const [{ look, headline, details }, listed] = [verdict(savings, pulse), list.newest()];
    const running = activity(pulse.activity, pulse.backends, listed) || h("p.quiet", {}, "Nothing.");
    const connecting = card("Connect an agent", connect());
    document.title = "keepwarm";
    return [
      h(
        "header.verdict",
        {},
        h("div", {}, h("h1.state", { class: look }, headline), h("p.quiet", {}, details.join(" "))),
        period.view(),
      ),
      listed.length === 0 && connecting,
      savings.failures.length > 0 && card("Failed requests", failures(savings.failures)),
      h(
        "div.lead",
        { key: "lead" },
        card("Running now", running),
        h("section.card.saving", {}, figures(savings), plot(savings)),
      ),
      h(
        "div.columns",
        { key: "columns" },
        h(
          "div.column",
          {},
          card("What to change", missesByReason(savings.misses, period.inAddress())),
          engines(pulse, savings.failures, listed),
        ),
        h(
          "div.column",
          {},
          card("Conversations", list.view()),
          kept.length > 0 && card("Kept warm", keptPrefixes(kept, shell)),
          listed.length > 0 && connecting,
        ),
      ),
    ];
  }

  return { update, view };
}
