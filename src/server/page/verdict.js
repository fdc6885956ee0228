// Says in one line whether all is well. The gravest concern gives the headline, and the others are still named.

import { count, duration, hitRate, rate, reason } from "./format.js";

/** @typedef {[look: string, headline: string, detail: string]} Finding */

const LOOKS = ["bad", "warn", "idle", "good"];
/** Misses or failures below this share are no cause for concern, and over the next, a grave one. */
const TOLERABLE = 0.1;
const GRAVE = 0.4;
/** Below this hit rate the cache is not said to work, and after this many turns that is worth a warning. */
const LOW_RATE = 0.3;
const ENOUGH_TURNS = 5;
const LONG_WAIT_SECONDS = 5;

/**
 * @param {Savings} savings
 * @param {Pulse} pulse
 */
export function verdict(savings, { backends, activity }) {
  const concerns = [outage(backends), failing(savings), queue(activity)].filter((finding) => finding !== null);
  const isEmpty = savings.turns + savings.unreported_turns === 0;
  /** @type {Finding[]} */
  const findings =
    isEmpty && concerns.length > 0 ? concerns : [...concerns, isEmpty ? quiet(activity) : cache(savings, backends)];
  findings.sort(([one], [other]) => LOOKS.indexOf(one) - LOOKS.indexOf(other));
  return { look: findings[0]?.[0], headline: findings[0]?.[1], details: findings.map(([, , detail]) => detail) };
}

/** @type {(backends: Backend[]) => Finding | null} */
function outage(backends) {
  const down = backends.filter((backend) => backend.fault);
  const detail = down.map(({ name, fault }) => `Backend ${name} ${fault}.`).join(" ");
  if (down.length === backends.length) return ["bad", "No engine is answering", detail];
  const headline = `${down.length} of ${backends.length} backends ${down.length === 1 ? "is" : "are"} down`;
  return down.length > 0 ? ["warn", headline, detail] : null;
}

/** @type {(savings: Savings) => Finding | null} */
function failing({ failures, turns, unreported_turns: unreported }) {
  const failed = failures.reduce((sum, each) => sum + each.turns, 0);
  const [share, detail] = [
    failed / (failed + turns + unreported),
    `${count(failed, "request")} failed in this period.`,
  ];
  if (failures.some((each) => !each.is_over)) {
    const isOften = failed > 1 && share >= TOLERABLE;
    return isOften ? ["bad", "Requests are failing", detail] : ["warn", "A request has failed", detail];
  }
  return share >= TOLERABLE ? ["warn", "Requests have failed", detail] : null;
}

/** @type {(activity: Activity[]) => Finding | null} */
function queue(activity) {
  const waits = activity
    .filter((work) => work.purpose === "client" && work.stage === "waiting")
    .map((work) => work.seconds);
  const longest = Math.max(0, ...waits);
  if (longest < LONG_WAIT_SECONDS) return null;
  const headline = waits.length === 1 ? "A request is waiting" : `${waits.length} requests are waiting`;
  return ["warn", headline, `The engine has kept one waiting for ${duration(longest)}.`];
}

/** @type {(activity: Activity[]) => Finding} */
function quiet(activity) {
  return activity.some((work) => work.purpose === "client")
    ? ["idle", "A request is running", "None has ended in this period."]
    : ["idle", "No requests in this period", "Figures appear once an agent has had an answer."];
}

/** @type {(savings: Savings, backends: Backend[]) => Finding} */
function cache(savings, backends) {
  if (savings.turns === 0) {
    const advice = new Set(backends.flatMap((backend) => backend.advice ?? []));
    return ["warn", "The hit rate is unknown", ["The engine does not report its cached tokens.", ...advice].join(" ")];
  }
  const avoidable = savings.misses.filter((each) => each.avoidable_turns > 0);
  const [worst] = avoidable.sort((one, other) => other.avoidable_tokens - one.avoidable_tokens);
  const lost = { ...savings, cached_tokens: avoidable.reduce((sum, each) => sum + each.avoidable_tokens, 0) };
  const turns = count(
    avoidable.reduce((sum, each) => sum + each.avoidable_turns, 0),
    "turn",
  );
  const detail = worst
    ? `${turns} missed, at a cost of ${rate(lost)} of all prompt tokens. Chief cause: ${reason(worst.reason).toLowerCase()}.`
    : "No turn missed for a reason that could be helped.";
  if (hitRate(lost) >= GRAVE) return ["bad", "The cache is often missed", detail];
  if (hitRate(lost) >= TOLERABLE) return ["warn", "The cache could do better", detail];
  if (hitRate(savings) >= LOW_RATE) return ["good", "The cache is working", detail];
  const whole = `The hit rate is ${rate(savings)} over ${count(savings.turns, "turn")}. ${detail}`;
  return savings.turns < ENOUGH_TURNS ? ["idle", "Little to reuse yet", whole] : ["warn", "Little is reused", whole];
}
