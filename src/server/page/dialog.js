// A modal form whose work is called off when it is closed.

import { complaint } from "./api.js";
import { button, h, render } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { sentence } from "./format.js";

/**
 * @typedef {object} Dialog
 * @property {AbortSignal} signal
 * @property {() => void} draw
 * @property {() => void} close
 * @property {(work: (dialog: Dialog) => Promise<void>) => Promise<void>} run One at a time. An error is shown.
 * @property {boolean} isBusy
 */

/**
 * @param {string} heading
 * @param {(dialog: Dialog) => Child} view
 * @param {(text: string, dialog: Dialog) => Promise<void>} submit Is given the field that `field` makes.
 */
export function dialog(heading, view, submit) {
  const [element, closing] = [document.createElement("dialog"), new AbortController()];
  /** @type {Dialog} */
  const self = { signal: closing.signal, draw, run, close: () => element.close(), isBusy: false };
  let trouble = "";

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const form = event.target;
    if (form instanceof HTMLFormElement) run(() => submit(String(new FormData(form).get("text")).trim(), self));
  }

  /** @type {Dialog["run"]} */
  async function run(work) {
    if (self.isBusy) return;
    [self.isBusy, trouble] = [true, ""];
    const working = work(self);
    draw();
    await working.catch((error) => {
      trouble = complaint(error);
    });
    self.isBusy = false;
    draw();
  }

  function draw() {
    const top = h("header.spread", {}, h("h2", {}, heading), button("Close", self.close, { class: "plain" }));
    const alert = trouble && h("p.bad", { role: "alert" }, sentence(trouble));
    keepingFocus(element, () => render(element, h("form", { onsubmit }, top, view(self), alert)));
  }

  element.ariaLabel = heading;
  element.addEventListener("close", () => {
    closing.abort();
    element.remove();
  });
  draw();
  document.body.append(element);
  element.showModal();
}

/**
 * Enter submits, and in a `textarea` Shift+Enter starts a new line.
 * @param {"input" | "textarea"} tag
 * @param {string} label
 * @param {Props} [props]
 */
export function field(tag, label, props) {
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !(event.target instanceof Element)) return;
    event.preventDefault();
    event.target.closest("form")?.requestSubmit();
  };
  return h("label", {}, label, h(tag, { name: "text", autofocus: true, autocomplete: "off", onkeydown, ...props }));
}
