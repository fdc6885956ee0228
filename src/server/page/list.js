// The list of conversations, and its search.

import { ask, complaint } from "./api.js";
import { bar, button, h, marked } from "./dom.js";
import { ago, count, facts, hitRate, rate, sentence, title } from "./format.js";
import { addressOf } from "./place.js";

const LISTED = 20;
/** After the last key. */
const PAUSE_MS = 250;

/**
 * @param {Shell} shell
 * @param {URLSearchParams} query
 * @param {() => void} onchange
 */
export function conversationList(shell, query, onchange) {
  let [words, limit] = [query.get("words") ?? "", Math.max(Number.parseInt(query.get("limit") ?? "", 10) || 0, LISTED)];
  /** @type {Listed[]} */
  let listed = [];
  /** @type {{words: string, matches: Match[], hasMore: boolean} | null} */
  let found = null;
  let [loaded, searched, trouble, hasMore, typing] = ["", "", "", false, 0];
  let searching = new AbortController();

  /** @param {string} revision */
  async function update(revision) {
    const [wanted, most] = [`${revision} ${limit}`, limit];
    if (searched !== `${limit} ${words}`) {
      // A search reads every message, so only the first drawing waits for it, and only briefly.
      const done = search();
      if (!loaded) await Promise.race([done, new Promise((resolve) => setTimeout(resolve, 4 * PAUSE_MS))]);
    }
    if (wanted === loaded) return;
    /** @type {Listed[]} */
    const newest = await ask(`conversations?limit=${most + 1}`);
    [listed, hasMore, loaded] = [newest.slice(0, most), newest.length > most, wanted];
  }

  async function search() {
    searching.abort();
    searching = new AbortController();
    const [{ signal }, asked, most] = [searching, words, limit];
    [searched, trouble] = [`${limit} ${words}`, ""];
    if (!asked) return;
    try {
      /** @type {Match[]} */
      const matches = await ask(`search?${new URLSearchParams({ words: asked, limit: `${most + 1}` })}`, { signal });
      found = { words: asked, matches: matches.slice(0, most), hasMore: matches.length > most };
    } catch (error) {
      if (!signal.aborted) trouble = complaint(error);
    }
    shell.paint();
  }

  /** @param {InputEvent} event */
  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (!(target instanceof HTMLInputElement) || !target.isConnected) return;
      [words, limit, found] = [target.value.trim(), LISTED, null];
      onchange();
    }, PAUSE_MS);
  }

  function showMore() {
    limit += LISTED;
    onchange();
  }

  function view() {
    if (listed.length === 0 && !words) return h("p.quiet", {}, "None yet.");
    const [label, shown] = ["Search the conversations", found?.words === words ? found : null];
    const items = words
      ? shown?.matches.map((match) => item(match, words))
      : listed.map((one) => item({ conversation: one }));
    const status = shown ? shown.matches.length === 0 && "No message has all these words." : "Searching…";
    return [
      h("input", { type: "search", value: query.get("words"), placeholder: label, "aria-label": label, oninput }),
      words &&
        (trouble || status) &&
        h("p", { class: trouble ? "bad" : "quiet", role: "status" }, sentence(trouble) || status),
      h("ul.list.conversations", {}, items),
      // Each is a new button, so that the focus passes to the first of the new rows.
      (words ? shown?.hasMore : hasMore) && button("Show more", showMore, { key: items?.length }),
    ];
  }

  return { update, view, newest: () => listed, inAddress: () => ({ words, limit: limit > LISTED && limit }) };
}

/**
 * @param {Pick<Match, "conversation"> & Partial<Match>} match
 * @param {string} words
 */
function item({ conversation: each, hit, total = 0 }, words = "") {
  const about = facts(
    each.kind !== "chat" && each.kind,
    count(each.messages, "message"),
    ago(each.updated),
    total > 1 && `${total} have the words`,
  );
  const href = addressOf(`c/${each.id}`, hit ? { hit: hit.node, words } : {});
  const excerpt = hit && h("span.quiet.excerpt", {}, marked(hit.excerpt, words));
  return h(
    "li",
    { key: each.id },
    h("div", {}, h("a.cut", { href }, title(each)), excerpt, h("span.quiet", {}, about)),
    each.prompt_tokens > 0 && [bar("cached", hitRate(each)), h("span.figure", {}, rate(each))],
  );
}
