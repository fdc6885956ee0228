// Searches every branch of a conversation, folded messages included.

import { ask } from "./api.js";
import { dialog, field } from "./dialog.js";
import { h, marked } from "./dom.js";
import { count, facts, sentence } from "./format.js";

/**
 * @param {string} conversation
 * @param {Chosen["find"]} reveal
 */
export function search(conversation, reveal) {
  /** @type {Found | null} */
  let found = null;
  let asked = "";

  dialog(
    "Search",
    ({ close }) => {
      const hits = found?.hits.map((hit) => {
        const onclick = () => {
          close();
          reveal(hit, asked);
        };
        const place = h("span.quiet", {}, facts(sentence(hit.role), `#${hit.at + 1}`));
        return h(
          "li",
          { key: hit.node },
          h("button", { type: "button", onclick }, place, h("span", {}, marked(hit.excerpt, asked))),
        );
      });
      const newest = found && found.total > found.hits.length && `the newest ${found.hits.length} are shown`;
      return [
        field("input", "Words to find, on any branch and under any fold", { required: true, enterkeyhint: "search" }),
        h("p.quiet", { role: "status" }, found && facts(count(found.total, "message"), newest)),
        h("ul.hits", {}, hits),
      ];
    },
    async (words, { signal }) => {
      found = await ask(`conversations/${conversation}/search?${new URLSearchParams({ words })}`, { signal });
      asked = words;
    },
  );
}
