// Branches from a message, and shows the answer as it is written.

import { events } from "./api.js";
import { dialog, field } from "./dialog.js";
import { button, h } from "./dom.js";

/**
 * @param {string} conversation
 * @param {MessageRow} row
 * @param {Tree["follow"]} follow
 */
export function branch(conversation, row, follow) {
  // Words in place of a person's message go beside it, not after it.
  const before = row.role === "user" ? row.parent : null;
  const label = before
    ? "Say this instead, or leave it empty to have it answered again"
    : "Say this next, or leave it empty for another answer";
  let [reasoning, answer, isDone] = ["", "", false];

  dialog(
    `Branch from message ${row.at + 1}`,
    ({ isBusy, close }) => [
      h("blockquote.cut.quiet", {}, row.text.start),
      field("textarea", label),
      h(
        "div.actions",
        {},
        h("button", { type: "submit", class: !isDone && "primary", disabled: isBusy }, isBusy ? "Answering…" : "Send"),
        isDone && button("Show in the tree", close, { class: "primary" }),
      ),
      (reasoning || answer) && h("output.text", {}, reasoning && h("span.quiet", {}, `${reasoning}\n`), answer),
    ],
    async (ask, { signal, draw }) => {
      [reasoning, answer, isDone] = ["", "", false];
      const from = ask && before ? before : row.id;
      const body = { stream: true, ...(ask && { ask }) };
      for await (const chunk of events(`nodes/${conversation}.${from}/branch`, { body, signal })) {
        const { delta, node, error } = chunk.choices?.[0] ?? {};
        if (error) throw new Error(error.message);
        const calls = (delta?.tool_calls ?? []).map(({ function: call }) =>
          [call?.name && `\n${call.name} `, call?.arguments].join(""),
        );
        reasoning += delta?.reasoning_content ?? "";
        answer += [delta?.content, ...calls].join("");
        if (node) {
          isDone = true;
          const isBeside = ask ? before !== null : row.role === "assistant";
          signal.onabort = () => follow(node, isBeside ? row.at : row.at + 1);
        }
        draw();
      }
      if (!isDone) throw new Error("the answer was cut off");
    },
  );
}
