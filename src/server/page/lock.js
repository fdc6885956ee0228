// Asks for an API key.

import { useKey } from "./api.js";
import { connect } from "./connect.js";
import { field } from "./dialog.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";

/**
 * @param {string} trouble
 * @param {() => unknown} retry
 */
export function lock(trouble, retry) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (event.target instanceof HTMLFormElement) useKey(String(new FormData(event.target).get("text")).trim());
    retry();
  }
  // A header cannot carry other characters.
  const props = { type: "password", required: true, pattern: "[ -~]+" };
  return h(
    "form.card.lock",
    { onsubmit },
    field("input", "This keepwarm needs one of its API keys", props),
    h("div.actions", {}, h("button.primary", { type: "submit" }, "Open")),
    trouble && h("p.bad", { role: "alert" }, sentence(trouble)),
    h("h2", {}, "Connect an agent"),
    connect(true),
  );
}
