// Each backend, with what keepwarm believes to be in its slots, its RAM cache and its snapshots.

import { bar, h, prose } from "./dom.js";
import { ago, bytes, count, facts, number, title } from "./format.js";

/**
 * @param {Pulse} pulse
 * @param {Failure[]} failures
 * @param {Listed[]} conversations
 */
export function engines({ backends, caches }, failures, conversations) {
  return backends.map((backend) => {
    const models = caches.find((cache) => cache.backend === backend.name)?.models ?? [];
    const context = backend.context !== null && `${number(backend.context)} context`;
    const isFailing = failures.some((each) => each.backend === backend.name && !each.is_over);
    return h(
      "section.card.engine",
      { key: backend.name },
      h(
        "header",
        {},
        h("h2.state", { class: backend.fault || isFailing ? "bad" : "good" }, backend.name),
        h("span.quiet", {}, facts(backend.kind, context)),
      ),
      isFailing && !backend.fault && h("p.bad", {}, "It is up, but its latest request failed."),
      backend.fault
        ? h("p.bad", {}, `It ${backend.fault}.`)
        : models.map((cache) => model(cache, backend.context, conversations)),
      !backend.fault && models.length === 0 && h("p.quiet", {}, "This engine does not show what it holds."),
    );
  });
}

/**
 * @param {ModelCache} cache
 * @param {number | null} context
 * @param {Listed[]} conversations
 */
function model({ model: name, awake, hybrid, window, saves, lack, slots, ram, snapshots }, context, conversations) {
  const kind = window ? "sliding window" : hybrid && "hybrid";
  const most = context ?? Math.max(1, ...[...slots, ...ram, ...snapshots].map(({ tokens }) => tokens ?? 0));
  /** @type {(place: string, what: Child, look: string, tokens: number | null) => Child} */
  const line = (place, what, look, tokens) => {
    const size = h("span.figure", {}, tokens ? number(tokens) : "");
    return h("li", {}, h("span.quiet", {}, place), h("span.cut", {}, what), bar(look, (tokens ?? 0) / most), size);
  };
  /** @type {(place: string, held: Held) => Child} */
  const held = (place, { busy, tokens, conversation }) => {
    const known = conversations.find(({ id }) => id === conversation);
    const unnamed = tokens === null ? "not known" : tokens ? "a prefix" : "empty";
    const what = known ? h("a", { href: `#/c/${known.id}` }, title(known)) : h("span.quiet", {}, unnamed);
    return line(place, [busy && h("span.tag", {}, "busy"), what], "resident", tokens);
  };
  const files = snapshots.map((file) => {
    const what = h("span.quiet", {}, facts(bytes(file.bytes), file.shared && "shared", ago(file.used)));
    return line("Disk", what, "disk", file.tokens);
  });
  const disk = bytes(snapshots.reduce((sum, file) => sum + file.bytes, 0));
  const shelf = saves ? `${count(snapshots.length, "snapshot")}, ${disk}` : "no snapshots";
  return [
    h("p.quiet", {}, facts(name, awake ? kind : "asleep", shelf)),
    h(
      "ul.holdings",
      { "aria-label": `Tokens held for ${name}`, tabindex: "0" },
      slots.map((slot, index) => held(`Slot ${index}`, slot)),
      ram.filter(({ tokens }) => tokens).map((entry) => held("RAM", entry)),
      files,
    ),
    awake && !saves && h("p.advice", {}, prose(`Nothing here survives a restart${lack ? `: ${lack}` : ""}.`)),
  ];
}
