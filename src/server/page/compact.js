// Compacts a conversation, after showing the text that the model would be given.

import { ask } from "./api.js";
import { dialog, field } from "./dialog.js";
import { button, h } from "./dom.js";

/**
 * Closing the dialog calls off a summary that is being written.
 * @param {string} id
 * @param {(message: string) => unknown} ondone
 */
export function compact(id, ondone) {
  /** @type {Outcome | null} */
  let preview = null;

  /** The server makes that very fold, or refuses. @param {import("./dialog.js").Dialog} dialog */
  async function accept({ close }) {
    const body = { fold: preview?.fold?.id };
    /** @type {Outcome} */
    const { message } = await ask(`conversations/${id}/accept`, { body }).finally(() => {
      preview = null;
    });
    close();
    ondone(message);
  }

  dialog(
    "Compact",
    ({ isBusy, draw, run }) => {
      const oninput = () => {
        preview = null;
        draw();
      };
      return [
        field("textarea", "What should the summary keep? This may be left empty", { oninput, readonly: isBusy }),
        h(
          "div.actions",
          {},
          h("button", { type: "submit", class: !preview && "primary", "aria-disabled": isBusy && "true" }, "Preview"),
          preview && button("Use this summary", () => run(accept), { class: "primary", disabled: isBusy }),
        ),
        isBusy && !preview && h("progress", { "aria-label": "The summary is being written" }),
        preview && [h("p", {}, preview.message), h("output.text", { tabindex: "0" }, preview.fold?.text)],
      ];
    },
    async (instruction, { signal }) => {
      preview = null;
      const body = { ...(instruction && { instruction }), dry_run: true };
      preview = await ask(`conversations/${id}/compact`, { body, signal });
    },
  );
}
