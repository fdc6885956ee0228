// What an agent has to be told. It holds whatever state the engine is in.

import { hasKey } from "./api.js";
import { h, prose } from "./dom.js";

/** @param {boolean} needsKey */
export function connect(needsKey = hasKey()) {
  const base = new URL("v1", location.href).href;
  const line = (/** @type {string} */ name, /** @type {Child} */ value) => [
    h("dt.quiet", {}, name),
    h("dd", {}, value),
  ];
  const key = needsKey ? prose("Needed: one of those under `[keys]` in keepwarm’s settings") : "keepwarm needs none";
  return h(
    "dl.connect",
    {},
    line("Start one", h("code.whole", {}, "keepwarm launch AGENT")),
    line("Or its base URL", h("code.whole", {}, base)),
    line("Anthropic base URL", h("code.whole", {}, base.slice(0, -"/v1".length))),
    line("API key", key),
  );
}
