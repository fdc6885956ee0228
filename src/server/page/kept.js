// The prefixes that are kept warm for good, and how one is added.

import { ask, call } from "./api.js";
import { h } from "./dom.js";
import { ago, count, facts } from "./format.js";

/** @type {Record<string, [look: string, words: string]>} */
const STATES = { resident: ["good", "warm"], disk: ["good", "on disk"], cold: ["warn", "not warm now"] };

/**
 * @param {Kept[]} all
 * @param {Shell} shell
 */
export function keptPrefixes(all, shell) {
  const items = all.map(({ id, name, created, conversation, model, messages, tools, ending, residence }) => {
    const release = async () => {
      await call(`kept/${id}`, { method: "DELETE" });
      return `“${name}” (${id.slice(0, 8)}) is no longer kept warm.`;
    };
    const [look, state] = STATES[residence ?? ""] ?? ["idle", "not known to be warm"];
    const size = messages > 0 ? count(messages, "message") : "system prompt";
    const about = facts(size, tools > 0 && count(tools, "tool"), model, `kept ${ago(created)}`, id.slice(0, 8));
    return h(
      "li.spread",
      { key: id },
      h(
        "div",
        {},
        conversation ? h("a.cut", { href: `#/c/${conversation}` }, name) : h("span.cut", {}, name),
        h("span.cut.quiet", {}, messages > 0 ? `Up to: ${ending}` : ending),
        h("span.quiet", {}, h("span.state", { class: look }, state), ` · ${about}`),
      ),
      shell.action("Release", "Releasing", release),
    );
  });
  return h("ul.list.kept", {}, items);
}

/**
 * Fails unless it is warm on some backend.
 * @param {string} id
 * @param {string} name
 */
export async function keepWarm(id, name) {
  /** @type {Warmed} */
  const { id: kept, backends, outcomes } = await ask("warm", { body: { id, keep: true, name } });
  const lines = backends.map(
    ({ backend, outcome }, index) => `${outcome === "warm" ? "On" : "Not warm on"} ${backend}: ${outcomes[index]}.`,
  );
  if (backends.some(({ outcome }) => outcome === "warm")) {
    return [...lines, "Kept until you release it on the overview."].join(" ");
  }
  const isHopeless = backends.every(({ outcome }) => outcome === "unfit");
  if (isHopeless) await call(`kept/${kept}`, { method: "DELETE" });
  const sequel = isHopeless ? "It is not kept." : "keepwarm will try again, until you release it on the overview.";
  throw new Error([...lines, sequel].join(" "));
}
