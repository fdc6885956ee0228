// The stretch of time that figures cover.

import { button, h } from "./dom.js";
import { sentence } from "./format.js";

const SECONDS = new Map(Object.entries({ hour: 3600, day: 86_400, week: 604_800, month: 2_592_000 }));
const USUAL = "day";
/** The period moves on even when nothing is stored. */
const STALE_MS = 15_000;

/**
 * @param {URLSearchParams} query
 * @param {() => void} onchange
 */
export function periodIn(query, onchange) {
  let name = [...SECONDS.keys()].find((known) => known === query.get("period")) ?? USUAL;
  const choice = (/** @type {string} */ other) => {
    const choose = () => {
      name = other;
      onchange();
    };
    return button(sentence(other), choose, { "aria-pressed": String(other === name) });
  };
  return {
    seconds: () => SECONDS.get(name),
    /** Changes when figures for it are to be fetched again. */
    stamp: () => `${name} ${Math.floor(Date.now() / STALE_MS)}`,
    inAddress: () => name !== USUAL && name,
    view: () => h("div.switch", { role: "group", "aria-label": "Period" }, [...SECONDS.keys()].map(choice)),
  };
}
