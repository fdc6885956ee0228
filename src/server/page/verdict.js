// Says in one line whether the cache works.

import { count, percent, reason } from "./format.js";

/** These reads cannot be helped: the engine has never seen that text. */
const EXPECTED = ["first_sight", "folded"];
/** Misses that read less than this share of all prompts are no cause for concern, and over the next, a grave one. */
const TOLERABLE = 0.1;
const GRAVE = 0.4;

/** @param {{reason: string}} miss */
export const isAvoidable = (miss) => !EXPECTED.includes(miss.reason);

/**
 * @param {Savings} savings
 * @param {Backend[]} backends
 * @returns {[look: string, headline: string, detail: string]}
 */
export function verdict(savings, backends) {
  const faulty = backends.filter((backend) => backend.fault);
  if (faulty.length === backends.length) {
    return ["bad", "No engine is answering", faulty.map(({ name, fault }) => `Backend ${name} ${fault}.`).join(" ")];
  }
  if (savings.turns === 0 && savings.unreported_turns > 0) {
    const advice = new Set(backends.flatMap((backend) => backend.advice ?? []));
    return ["warn", "The hit rate is unknown", ["The engine does not report its cached tokens.", ...advice].join(" ")];
  }
  if (savings.turns === 0) {
    return ["idle", "No requests in this period", `Give your agent ${new URL("v1", location.href)} as its base URL.`];
  }
  const avoidable = savings.misses.filter(isAvoidable);
  const lost = avoidable.reduce((sum, misses) => sum + misses.tokens, 0) / savings.prompt_tokens;
  const [worst] = avoidable;
  if (!worst) {
    return savings.cached_tokens > 0
      ? ["good", "The cache is working", "No turn missed for a reason that could be helped."]
      : ["idle", "Nothing to reuse yet", "The engine has only been given text that it had not seen."];
  }
  const turns = avoidable.reduce((sum, misses) => sum + misses.turns, 0);
  const share = lost < 0.01 ? "under 1%" : percent(lost);
  const detail = `${count(turns, "turn")} missed, at a cost of ${share} of all prompt tokens.`;
  const whole = `${detail} Chief cause: ${reason(worst.reason).toLowerCase()}.`;
  if (lost < TOLERABLE) return ["good", "The cache is working", whole];
  return lost < GRAVE ? ["warn", "The cache could do better", whole] : ["bad", "The cache is often missed", whole];
}
