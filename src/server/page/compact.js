// Compacts a conversation, after showing the text that the model would be given.

import { ask } from "./api.js";
import { dialog, field } from "./dialog.js";
import { button, h } from "./dom.js";

/**
 * @param {string} id
 * @param {Shell} shell
 */
export function compact(id, shell) {
  const route = `conversations/${id}/compact`;
  /** @type {{order: object, outcome: Outcome} | null} */
  let preview = null;

  /**
   * The same order finds the preview's summary stored, so that very text is used.
   * @param {object} order
   */
  async function apply(order) {
    /** @type {Outcome} */
    const { message } = await ask(route, { body: order });
    return message;
  }

  dialog(
    "Compact",
    ({ isBusy, close, draw }) => {
      const shown = preview;
      const accept = () => {
        close();
        if (shown) shell.act("Compacting", () => apply(shown.order));
      };
      const oninput = () => {
        preview = null;
        draw();
      };
      return [
        field("textarea", "What should the summary keep? This may be left empty", { oninput, readonly: isBusy }),
        h(
          "div.actions",
          {},
          h("button", { type: "submit", class: !shown && "primary", disabled: isBusy }, "Preview"),
          shown && button("Use this summary", accept, { class: "primary" }),
        ),
        isBusy && h("progress", { "aria-label": "The summary is being written" }),
        shown && [h("p", {}, shown.outcome.message), h("output.text", { tabindex: "0" }, shown.outcome.fold?.text)],
      ];
    },
    async (instruction, { signal }) => {
      const order = instruction ? { instruction } : {};
      preview = null;
      preview = { order, outcome: await ask(route, { body: { ...order, dry_run: true }, signal }) };
    },
  );
}
