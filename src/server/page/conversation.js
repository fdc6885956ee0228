// One conversation: its tree, and what can be done to it.

import { activity } from "./activity.js";
import { answers } from "./answer.js";
import { ask, why } from "./api.js";
import { branch } from "./branch.js";
import { button, h, prose } from "./dom.js";
import { count, facts, title } from "./format.js";
import { overviewAddress } from "./place.js";
import { RESIDENCES, rows } from "./rows.js";
import { selection } from "./selection.js";
import { toolbar, whereabouts } from "./toolbar.js";

const KEYS =
  "`j` `k` move · `←` `→` other branch · `Enter` open · `b` branch · `d` details · `o` originals · `v` view · `/` search";

/**
 * @param {Shell} shell
 * @param {string} id
 * @param {URLSearchParams} query
 * @returns {Scene}
 */
export function conversation(shell, id, query) {
  /** @type {Outline} */
  let outline;
  let loaded = "";
  const chosen = selection(id, query, shell.refresh);
  /** What to bring into view, once it has been fetched. @type {Goal | null} */
  let goal = null;

  /** @type {Tree} */
  const tree = { chosen, misses: [], branch: (row) => branch(shell, outline.conversation, row) };

  /** @param {Pulse} pulse */
  async function update({ revision, caches }) {
    const asked = chosen.asked();
    const state = JSON.stringify([revision, caches, asked]);
    goal = chosen.takeGoal() ?? goal;
    if (state === loaded) return;
    [outline, tree.misses] = await Promise.all([ask(`conversations/${id}/outline?${asked}`), why(id)]);
    loaded = state;
  }

  function drawn() {
    if (goal) reveal(goal);
    goal = null;
  }

  /** @param {Goal} goal */
  function reveal({ at, hit, miss }) {
    const missed = miss && document.querySelector(`[data-asked="${CSS.escape(miss)}"]`);
    if (missed instanceof HTMLDetailsElement) missed.open = true;
    const named = outline.rows.find((row) => row.row === "message" && row.id === (hit ?? miss));
    const position = named?.row === "message" ? named.at : at;
    const row = missed ? missed.closest("[data-row]") : document.querySelector(`[data-row="at ${position}"]`);
    if (row instanceof HTMLElement) row.focus();
    (missed || (hit ? row?.querySelector("mark") : null))?.scrollIntoView({ block: "center" });
  }

  /** @param {Pulse} pulse */
  function view(pulse) {
    const isKnown = outline.rows.some((row) => "residence" in row && row.residence);
    const keys = Object.entries(RESIDENCES).map(([look, name]) => h("span", {}, h(`span.dot.${look}`), name));
    const about = facts(count(outline.messages, "message"), outline.conversation.slice(0, 8));
    const work = pulse.activity.filter((each) => each.conversation === outline.conversation);
    const clear = button("Clear", chosen.clearWords, { class: "plain" });
    document.title = `${title(outline)} · keepwarm`;
    return h(
      "article.conversation",
      {},
      h("p", {}, h("a.quiet", { href: overviewAddress() }, "← Overview")),
      h("h1", {}, title(outline)),
      h("p.spread.quiet", {}, about, h("span.legend", {}, isKnown ? keys : "The engine does not show what it holds")),
      h("div.dock", {}, toolbar(shell, outline, chosen), whereabouts(outline, chosen)),
      chosen.words && h("p.quiet", { key: "words" }, `Marked: ${chosen.words} `, clear),
      rows(outline, tree),
      h("p.quiet.keys", { key: "keys" }, prose(KEYS)),
      h(
        "div.underway",
        { key: "underway" },
        answers(shell, outline.conversation, chosen),
        work.length > 0 && h("section.card", {}, activity(work, pulse.backends)),
      ),
    );
  }

  return { update, view, drawn };
}
