// What each step changed in the watched folder. A step's diffs are fetched when it is opened.

import { ask, complaint } from "./api.js";
import { dialog } from "./dialog.js";
import { h, prose } from "./dom.js";
import { count, facts, sentence } from "./format.js";

/** Of one file's diff. */
const MOST_LINES = 2000;

/** @param {string} id */
export function files(id) {
  /** @type {FileHistory | undefined} */
  let history;
  let [trouble, hasAsked] = ["", false];

  /**
   * @param {import("./dialog.js").Dialog} dialog
   * @param {FileStep} [step]
   */
  async function load({ signal, draw }, step) {
    try {
      /** @type {FileHistory} */
      const answer = await ask(`conversations/${id}/files${step ? `?diffs=true&at=${step.at}` : ""}`, { signal });
      if (step) Object.assign(step, answer.steps[0]);
      else history = answer;
      trouble = "";
    } catch (error) {
      trouble = complaint(error);
    }
    draw();
  }

  /** @param {import("./dialog.js").Dialog} dialog */
  function view(dialog) {
    if (!hasAsked) load(dialog);
    hasAsked = true;
    const alert = trouble && h("p.bad", { role: "alert" }, sentence(trouble));
    if (!history) return alert || h("p.quiet", {}, "Looking…");
    const name = id.replace(/(\w{8})\w+/g, "$1");
    if (!history.folder)
      return h("p", {}, prose(`It has no watched folder. \`keepwarm watch DIR --link ${name}\` gives it one.`));
    const steps = history.steps.filter((step) => step.not_covered || step.changes.length > 0);
    const rewind = `\`keepwarm rewind N ${name} --files\` undoes the step that is N back.`;
    const advice = steps.length > 0 ? rewind : "No changes yet.";
    const { folder } = history;
    const shown = steps.map((step) => section(step, folder, () => load(dialog, step)));
    return [h("p.quiet", {}, `In ${history.folder}. `, prose(advice)), h("div.files", {}, shown), alert];
  }

  dialog("Files", view, async () => {});
}

/**
 * @param {FileStep} step
 * @param {string} folder
 * @param {() => void} ontoggle
 */
function section(step, folder, ontoggle) {
  const about = facts(
    `#${step.at + 1}`,
    step.back === null ? "taken back" : `${step.back} back`,
    step.not_covered ? `not covered: ${step.not_covered}` : count(step.changes.length, "file"),
    step.folder !== null && step.folder !== folder && `in ${step.folder}`,
    step.by_hand && "not by the model",
  );
  const top = [h("span.quiet", {}, about), " ", step.preview];
  if (step.not_covered) return h("p", { key: step.node }, top);
  return h("details", { key: step.node, ontoggle }, h("summary", {}, top), step.changes.map(change));
}

/** @param {FileChange} change */
function change({ path, action, detail, diff }) {
  const lines = diff?.split(/(?<=\n)/) ?? [];
  const marks = new Map(Object.entries({ "+": "ins", "-": "del", "@": "span.quiet" }));
  const shown = lines.slice(0, MOST_LINES).map((line) => h(marks.get(line.charAt(0)) ?? "span", {}, line));
  return [
    h("p", {}, h("b", {}, path), " ", h("span.quiet", {}, facts(action, detail ?? false))),
    diff && h("pre", {}, shown),
    lines.length > MOST_LINES && h("p.quiet", {}, prose("`keepwarm show --files` prints the rest.")),
  ];
}
