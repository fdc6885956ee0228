// A branch's answer as it is written. It goes on while the reader is elsewhere on the page, until it is stopped.

import { complaint, events } from "./api.js";
import { button, h } from "./dom.js";
import { sentence } from "./format.js";
import { parts } from "./parts.js";

/**
 * @typedef {{conversation: string, from: string, body: {ask?: string}, heading: string, at: number}} Question
 * @typedef {{key: number, question: Question, said: Said, stop: AbortController, isOver: boolean, node?: string, trouble?: string}} Answer
 */

/** @type {Set<Answer>} */
const all = new Set();
let begun = 0;

/**
 * @param {Shell} shell
 * @param {Question} question
 */
export async function begin(shell, question) {
  /** @type {Answer} */
  const answer = { key: ++begun, question, said: {}, stop: new AbortController(), isOver: false };
  all.add(answer);
  shell.paint();
  const panel = document.querySelector(`[data-answer="${answer.key}"]`);
  if (panel instanceof HTMLElement) panel.focus({ preventScroll: true });
  try {
    await listen(answer, shell.paint);
  } catch (error) {
    answer.trouble = answer.stop.signal.aborted ? "" : complaint(error);
  }
  answer.isOver = true;
  shell.paint();
}

/**
 * @param {Answer} answer
 * @param {() => void} paint
 */
async function listen(answer, paint) {
  const { conversation, from, body } = answer.question;
  const options = { body: { ...body, stream: true }, signal: answer.stop.signal };
  let frame = 0;
  for await (const chunk of events(`nodes/${conversation}.${from}/branch`, options)) {
    const { delta, node, error } = chunk.choices?.[0] ?? {};
    if (error) throw new Error(error.message);
    extend(answer.said, delta ?? {});
    answer.node ??= node;
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(paint);
  }
  if (!answer.node) throw new Error("the answer was cut off");
}

/**
 * @param {Said} said
 * @param {Said} delta
 */
function extend(said, delta) {
  said.reasoning_content = [said.reasoning_content, delta.reasoning_content ?? delta.reasoning].join("");
  said.content = [said.content, delta.content].join("");
  said.tool_calls ??= [];
  for (const { index = said.tool_calls.length, function: more } of delta.tool_calls ?? []) {
    const { name, arguments: given } = said.tool_calls[index]?.function ?? {};
    said.tool_calls[index] = { function: { name: name || more?.name, arguments: [given, more?.arguments].join("") } };
  }
}

/**
 * @param {Shell} shell
 * @param {string} conversation
 * @param {Chosen} chosen
 */
export function answers(shell, conversation, chosen) {
  const own = [...all].filter((answer) => answer.question.conversation === conversation);
  return own.map((answer) => {
    const { key, question, said, stop, isOver, node, trouble } = answer;
    /** @type {(label: string, then: () => unknown, look: string) => Child} */
    const ending = (label, then, look) => {
      const press = () => {
        all.delete(answer);
        then();
      };
      return button(label, press, { key: label, class: look });
    };
    const sequel = node
      ? ending("Show in the tree", () => chosen.follow(node, question.at), "primary")
      : ending("Try again", () => begin(shell, question), "");
    const controls = isOver ? [sequel, ending("Close", shell.paint, "")] : button("Stop", () => stop.abort());
    const state = node ? "answered" : trouble ? "failed" : "stopped";
    const written = parts(said);
    return h(
      "section.card.answer",
      { key, "data-answer": key, tabindex: "-1", "aria-label": question.heading },
      h(
        "header.spread",
        {},
        h(
          "p",
          {},
          h("b", {}, question.heading),
          " ",
          h("span.quiet", { role: "status" }, isOver ? state : "answering…"),
        ),
        h("div.actions", {}, controls),
      ),
      question.body.ask && h("blockquote.cut.quiet", {}, question.body.ask),
      written.length > 0 && h("div.written", { tabindex: "0" }, h("div", {}, written)),
      trouble && h("p.bad", { role: "alert" }, sentence(trouble)),
    );
  });
}
