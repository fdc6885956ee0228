// What can be done to the branch that is shown, and which branch that is.

import { ask, call } from "./api.js";
import { compact } from "./compact.js";
import { button, h } from "./dom.js";
import { files } from "./files.js";
import { title } from "./format.js";
import { keepWarm } from "./kept.js";
import { search } from "./search.js";

/**
 * @param {Shell} shell
 * @param {Outline} outline
 * @param {Chosen} chosen
 */
export function toolbar(shell, outline, chosen) {
  const { conversation, tip, leaf } = outline;
  // Orders go to the end of the path that is shown.
  const target = tip === leaf ? conversation : `${conversation}.${tip}`;
  const placed = (/** @type {string} */ message) => (tip === leaf ? message : `On this side branch only: ${message}`);
  /** @type {(name: string) => () => Promise<string>} */
  const order = (name) => async () => {
    /** @type {Outcome} */
    const { message } = await ask(`conversations/${target}/${name}`, { body: {} });
    return placed(message);
  };
  /** @type {(label: string, seen: boolean) => Child} */
  const side = (label, seen) => {
    const isOn = chosen.seen === seen;
    return button(label, () => chosen.see(seen), { "aria-pressed": String(isOn), "aria-keyshortcuts": !isOn && "v" });
  };
  return h(
    "div.toolbar",
    {},
    h("div.switch", { role: "group", "aria-label": "View" }, side("Client sent", false), side("Model saw", true)),
    h(
      "div.actions",
      {},
      button("Search", () => search(conversation, chosen.find), { "aria-keyshortcuts": "/" }),
      button("Files", () => files(target)),
      button("Compact", () => compact(target, (message) => shell.tell(placed(message)))),
      shell.action("Undo", "Undoing", order("undo"), { disabled: !outline.can_undo }),
      shell.action("Redo", "Redoing", order("redo"), { disabled: !outline.can_redo }),
      shell.action("Keep warm", "Warming", () => keepWarm(target, title(outline))),
      shell.action("Export", "Exporting", () => save(target, `keepwarm-${tip.slice(0, 8)}.json`)),
    ),
  );
}

/**
 * @param {Outline} outline
 * @param {Chosen} chosen
 */
export function whereabouts({ tip, leaf, shared, rows }, chosen) {
  if (tip === leaf) return h("div.whereabouts", {}, h("p", {}, h("b", {}, "The client’s branch")));
  const parting = shared > 0 ? `leaves the client’s after #${shared}` : "shares no message with the client’s";
  // An agent goes on only from a reply, and a branch that failed or was stopped ends without one.
  const own = rows.filter((row) => row.row === "message").filter((row) => row.at >= shared);
  const end = own.at(-1)?.id === tip ? own.findLast((row) => row.role === "assistant")?.id : tip;
  const sequel = end
    ? ["To continue it, type ", h("code.whole", {}, `::goto ${end.slice(0, 8)}`), " in the agent."]
    : "It has no reply.";
  return h(
    "div.whereabouts.aside",
    {},
    h("p", {}, h("b", {}, "A side branch"), `, which ${parting}. `, sequel),
    button("Back to the client’s branch", () => chosen.follow(null, Math.max(shared - 1, 0))),
  );
}

/**
 * @param {string} target
 * @param {string} name
 */
async function save(target, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await call(`nodes/${target}/export`)).blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
  return `Exported as ${name}.`;
}
