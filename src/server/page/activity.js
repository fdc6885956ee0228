// The work that is running now.

import { h } from "./dom.js";
import { duration, facts, number, title } from "./format.js";

const MOST_SHOWN = 6;

/** @type {Record<string, string>} */
const PURPOSES = { client: "Request", warm: "Warming", compact: "Compaction" };
/** @type {Record<string, string>} */
const STAGES = {
  waiting: "waiting for the engine",
  saving: "saving a snapshot",
  restoring: "restoring a snapshot",
  writing: "writing",
  running: "in the engine",
};

/**
 * @param {Activity[]} running
 * @param {Backend[]} backends
 * @param {Listed[]} conversations
 */
export function activity(running, backends, conversations = []) {
  const more = running.length - MOST_SHOWN;
  const items = running.slice(0, MOST_SHOWN).map((work) => {
    const known = conversations.find(({ id }) => id === work.conversation);
    const [name, stage] = [PURPOSES[work.purpose] ?? work.purpose, stageOf(work)];
    const fault = backends.find((backend) => backend.name === work.backend)?.fault;
    return h(
      "li",
      {},
      h("span.cut", {}, h("b", {}, name), known && [" ", h("a", { href: `#/c/${known.id}` }, title(known))]),
      h("span.quiet", {}, facts(stage, duration(work.seconds))),
      fault && h("p.bad", {}, `Backend ${work.backend} ${fault}.`),
      h("progress", { max: work.total, value: work.done, "aria-label": name }),
    );
  });
  return running.length > 0 && h("ul.activity", {}, items, more > 0 && h("li.quiet", {}, `and ${more} more`));
}

/** @param {Activity} work */
function stageOf({ stage, done, total, estimated }) {
  if (done === null || total === null) return STAGES[stage] ?? stage;
  return `reading, ${estimated ? "about " : ""}${number(done)} of ${number(total)} tokens`;
}
