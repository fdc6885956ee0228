// Says whether what is shown is live, and greys it when it is not.

import { h, part, render } from "./dom.js";

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
/** @type {number | null} */
let lastHeard = null;
let alarm = 0;

/**
 * Call when asking, and then `heard` or `lost`.
 * @param {number} milliseconds After these the page is behind the times.
 */
export function expectAnswer(milliseconds) {
  clearTimeout(alarm);
  alarm = setTimeout(() => lost("keepwarm is not answering"), milliseconds);
}

export function heard() {
  lastHeard = Date.now();
  say("good", "Live");
}

/** @param {string} why */
export function lost(why) {
  say("bad", lastHeard === null ? `${why}; trying again` : `${why}. This is how it was at ${clock.format(lastHeard)}`);
}

/**
 * @param {string} look
 * @param {string} words
 */
function say(look, words) {
  clearTimeout(alarm);
  document.body.classList.toggle("stale", look === "bad");
  render(part("#contact"), h("span.state", { class: look }, words));
}
