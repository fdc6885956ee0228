// The front page: whether the cache works, what it has saved, and what to change.

import { activity } from "./activity.js";
import { ask, call, why } from "./api.js";
import { chart } from "./chart.js";
import { difference } from "./difference.js";
import { bar, button, h, prose } from "./dom.js";
import { engines } from "./engines.js";
import { ago, count, duration, facts, hitRate, percent, reason, roughly, title } from "./format.js";
import { isAvoidable, verdict } from "./verdict.js";

const PERIODS = { Hour: 3600, Day: 86_400, Week: 604_800, Month: 2_592_000 };
const LISTED = 20;
/** The chart's time axis moves on even when nothing is stored. */
const STALE_MS = 15_000;
const ESTIMATE =
  "Cached tokens, at the speed at which this engine has lately read: the median over its last 100 reads of 256 " +
  "tokens or more. It compares with no cache at all, so it includes what the engine would have reused by itself.";

let period = PERIODS.Day;

/**
 * @param {Shell} shell
 * @returns {Scene}
 */
export function overview(shell) {
  /** @type {{savings: Savings, listed: Listed[], kept: Kept[], examples: Map<string, Miss | undefined>}} */
  let data;
  let [loaded, limit] = ["", LISTED];

  /** @param {Pulse} pulse */
  async function update(pulse) {
    const wanted = [pulse.revision, period, limit, Math.floor(Date.now() / STALE_MS)].join();
    if (wanted === loaded) return;
    /** @type {[Savings, Listed[], Kept[]]} */
    const [savings, listed, kept] = await Promise.all([
      ask(`savings?seconds=${period}`),
      ask(`conversations?limit=${limit}`),
      ask("kept"),
    ]);
    [data, loaded] = [{ savings, listed, kept, examples: await examplesOf(savings.misses) }, wanted];
  }

  /** @param {Pulse} pulse */
  function view(pulse) {
    const { savings, listed, kept, examples } = data;
    const [look, headline, detail] = verdict(savings, pulse.backends);
    const periods = Object.entries(PERIODS).map(([name, seconds]) => {
      const choose = () => {
        period = seconds;
        shell.refresh();
      };
      return button(name, choose, { "aria-pressed": String(seconds === period) });
    });
    const more = () => {
      limit += LISTED;
      shell.refresh();
    };
    document.title = "keepwarm";
    return [
      h(
        "header.verdict",
        {},
        h("div", {}, h("h1.state", { class: look }, headline), h("p.quiet", {}, detail)),
        h("div.switch", { role: "group", "aria-label": "Period" }, periods),
      ),
      h("section.card.saving", { key: "saving" }, figures(savings), chart(savings)),
      h(
        "div.columns",
        {},
        h("div.column", {}, card("What to change", misses(savings, examples)), engines(pulse, listed)),
        h(
          "div.column",
          {},
          card("Running now", activity(pulse.activity, listed) || h("p.quiet", {}, "Nothing.")),
          card("Conversations", conversations(listed), listed.length === limit && button("Show more", more)),
          kept.length > 0 && card("Kept warm", h("ul.list", {}, kept.map(keptPrefix))),
        ),
      ),
    ];
  }

  /** @param {Kept} kept */
  function keptPrefix({ id, name }) {
    const release = async () => {
      await call(`kept/${id}`, { method: "DELETE" });
      return `${name} is no longer kept warm.`;
    };
    const control = button("Release", () => shell.act("Releasing", release));
    return h("li.spread", { key: id }, h("span.cut", {}, name), control);
  }

  return { update, view };
}

/**
 * The latest miss of each reason, which carries the advice.
 * @param {Misses[]} all
 */
async function examplesOf(all) {
  const ids = [...new Set(all.map(({ conversation }) => conversation))];
  const known = new Map(await Promise.all(ids.map(async (id) => /** @type {const} */ ([id, await why(id)]))));
  return new Map(
    all.map((misses) => [misses.reason, known.get(misses.conversation)?.find((one) => one.reason === misses.reason)]),
  );
}

/**
 * @param {string} heading
 * @param {Child[]} content
 */
function card(heading, ...content) {
  return h("section.card", { key: heading }, h("h2", {}, heading), content);
}

/** @param {Savings} savings */
function figures(savings) {
  const { turns, cached_tokens: cached, prompt_tokens: prompt, seconds_saved: seconds } = savings;
  const unreported = savings.unreported_turns > 0 && `${savings.unreported_turns} more had no count`;
  /** @type {(name: string, value: string, note: Child) => Child} */
  const figure = (name, value, note) => h("div", {}, h("dt", {}, name), h("dd", {}, value), h("dd.quiet", {}, note));
  const how = h("summary", {}, seconds === null ? "no read timed yet" : "an estimate");
  return h(
    "dl.figures",
    {},
    figure("Hit rate", turns ? percent(hitRate(savings)) : "–", facts(`over ${count(turns, "turn")}`, unreported)),
    figure("Tokens not read", roughly(cached), `of ${roughly(prompt)} sent`),
    figure("Reading saved", seconds === null ? "–" : duration(seconds), h("details", {}, how, ESTIMATE)),
  );
}

/**
 * @param {Savings} savings
 * @param {Map<string, Miss | undefined>} examples
 */
function misses({ misses: all }, examples) {
  const most = Math.max(1, ...all.map((each) => each.tokens));
  const items = [...all.filter(isAvoidable), ...all.filter((each) => !isAvoidable(each))].map((each) => {
    const example = examples.get(each.reason);
    const link = `#/c/${each.conversation}${example ? `?through=${example.node}&miss=${example.node}` : ""}`;
    const cost = facts(count(each.turns, "miss", "misses"), `${roughly(each.tokens)} tokens`);
    return h(
      "li",
      { key: each.reason },
      h("div.spread", {}, h("a", { href: link }, reason(each.reason)), h("span.quiet", {}, cost)),
      bar(isAvoidable(each) ? "read" : "expected", each.tokens / most),
      isAvoidable(each) && example?.difference && difference(example.difference),
      example?.advice && h(isAvoidable(each) ? "p" : "p.quiet", {}, prose(example.advice)),
    );
  });
  return all.length > 0 ? h("ul.list.misses", {}, items) : h("p.quiet", {}, "Nothing: no turn has missed.");
}

/** @param {Listed[]} listed */
function conversations(listed) {
  const items = listed.map((each) => {
    const about = facts(each.kind !== "chat" && each.kind, count(each.messages, "message"), ago(each.updated));
    const rate = each.prompt_tokens > 0 && [bar("cached", hitRate(each)), h("span.figure", {}, percent(hitRate(each)))];
    const name = h("a.cut", { href: `#/c/${each.id}` }, title(each));
    return h("li", { key: each.id }, h("div", {}, name, h("span.quiet", {}, about)), rate);
  });
  return listed.length > 0 ? h("ul.list.conversations", {}, items) : h("p.quiet", {}, "None yet.");
}
