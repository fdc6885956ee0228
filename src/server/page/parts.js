// A message's reasoning, words and tool calls, each drawn as what it is.

import { button, h, marked } from "./dom.js";
import { number } from "./format.js";

/** The server clips no text that is this short. */
const SHORT = 500;

/**
 * Of a stored message.
 * @param {MessageRow} row
 * @param {Chosen} chosen
 */
export function storedParts(row, chosen) {
  const unwrap = () => {
    // A search opens all the parts at once, and they are closed one by one.
    if (chosen.whole.delete(row.id)) for (const { key } of row.parts) chosen.whole.add(key);
  };
  return row.parts.map(({ kind, key, name, text }) =>
    part(kind, name && marked(name, chosen.words), clipped(text, key, chosen, unwrap)),
  );
}

/**
 * Of a reply that has not ended, or never did.
 * @param {Said} said
 */
export function parts({ reasoning_content: reasoning, content, tool_calls: calls }) {
  const text = (/** @type {string | undefined} */ words) => h("p.text", {}, words);
  return [
    reasoning && part("reasoning", null, text(reasoning)),
    content && part("text", null, text(content)),
    ...(calls ?? []).map((call) => part("call", call?.function?.name, text(call?.function?.arguments))),
  ].filter(Boolean);
}

/**
 * @param {string} kind
 * @param {Child} name
 * @param {Child} content
 */
function part(kind, name, content) {
  const label = kind === "call" ? ["Calls ", h("code", {}, name)] : kind === "reasoning" && "Reasoning";
  return h("div.part", { "data-kind": kind }, label && h("p.quiet", {}, label), content);
}

/**
 * A text with the button that shows the rest of it.
 * @param {Clipped} text
 * @param {string | null} key With none, it is always whole.
 * @param {Chosen} chosen
 * @param {() => void} [beforeToggle]
 */
export function clipped({ start, more }, key, chosen, beforeToggle) {
  const length = [...start].length + more;
  const toggle = () => {
    beforeToggle?.();
    if (key) chosen.toggle(chosen.whole, key);
  };
  const label = more > 0 ? `Show all ${number(length)} characters` : "Show less";
  return [
    start && h("p.text", { class: more > 0 && "clipped" }, marked(start, chosen.words), more > 0 && "…"),
    key && length > SHORT && button(label, toggle, { class: "plain", "aria-keyshortcuts": "Enter" }),
  ];
}
