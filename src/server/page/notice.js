// Actions: their buttons, which rest while they run, and the notice that says how they went.

import { complaint } from "./api.js";
import { button, h, part, prose, render } from "./dom.js";
import { sentence } from "./format.js";

/**
 * @param {Shell["refresh"]} refresh
 * @param {Shell["paint"]} paint
 * @returns {Pick<Shell, "action" | "tell">}
 */
export function notices(refresh, paint) {
  /** @type {Set<string>} */
  const running = new Set();

  /** @type {(doing: string, work: () => Promise<string>) => Promise<void>} */
  async function run(doing, work) {
    running.add(doing);
    paint();
    render(part("#notice"), h("p", {}, `${doing}…`));
    const [look, text] = await work().then(
      (done) => ["good", done],
      (error) => ["bad", complaint(error)],
    );
    await tell(text ?? "", look);
    running.delete(doing);
    paint();
  }

  /** @type {Shell["tell"]} */
  async function tell(text, look = "good") {
    await refresh();
    const words = h("p", { class: look }, prose(sentence(text)));
    render(part("#notice"), [words, button("Dismiss", dismiss, { class: "plain" })]);
  }

  /** @type {Shell["action"]} */
  function action(label, doing, work, props) {
    // A quick action has ended before the second half of a double click.
    const press = (/** @type {MouseEvent} */ event) => event.detail < 2 && run(doing, work);
    const onkeydown = (/** @type {KeyboardEvent} */ key) => key.repeat && key.key === "Enter" && key.preventDefault();
    return button(label, press, { ...props, onkeydown, disabled: running.has(doing) || props?.disabled });
  }

  return { action, tell };
}

export function dismiss() {
  render(part("#notice"), null);
}
