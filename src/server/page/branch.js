// Asks what a new branch is to say.

import { begin } from "./answer.js";
import { dialog, field } from "./dialog.js";
import { h } from "./dom.js";

/**
 * @param {Shell} shell
 * @param {string} conversation
 * @param {MessageRow} row
 */
export function branch(shell, conversation, row) {
  const isPersons = row.role === "user";
  const label = isPersons
    ? "Say this instead, or leave it empty to have it answered again"
    : "Say this next, or leave it empty for another answer";
  const heading = `Branch from message ${row.at + 1}`;
  dialog(
    heading,
    () => [
      h("blockquote.cut.quiet", {}, row.text.start),
      field("textarea", label),
      h("div.actions", {}, h("button.primary", { type: "submit" }, "Send")),
    ],
    async (ask, { close }) => {
      const isBeside = ask ? isPersons : row.role === "assistant";
      const body = ask ? { ask, instead: isPersons } : {};
      close();
      begin(shell, { conversation, from: row.id, body, heading, at: isBeside ? row.at : row.at + 1 });
    },
  );
}
