// Figures and names as people read them. Tokens, rates and times are written as `keepwarm stats` writes them.

const exact = new Intl.NumberFormat("en");

/** @type {Record<string, string>} */
const REASONS = {
  first_sight: "New conversation",
  head_changed: "System prompt changed",
  tools_changed: "Tools changed",
  history_edited: "History edited",
  folded: "Fold made or undone",
  template_rewrote: "Template rewrote the prompt",
  engine_restarted: "Engine restarted",
  no_checkpoint: "No checkpoint to go back to",
  evicted: "Pushed out of the cache",
  reply_reread: "Reply read again",
  unexplained: "Unexplained",
};
/** @type {Record<string, string>} */
const OUTCOMES = { unreachable: "could not reach an engine", cut: "cut off", turned_away: "refused by keepwarm" };

/** @param {number} value */
export const number = (value) => exact.format(value);

/**
 * An exact half goes to the even digit, as in Rust.
 * @param {number} value
 * @param {number} digits
 */
function fixed(value, digits) {
  const [isHalf, scale] = [(value * 2 ** (digits + 1)) % 2 === 1, 10 ** digits];
  return (isHalf ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(digits);
}

/** @type {(value: number) => string} */
export function tokens(value) {
  if (value < 0) return `-${tokens(-value)}`;
  if (value < 10_000) return String(value);
  return value < 999_950 ? `${fixed(value / 1e3, 1)}k` : `${fixed(value / 1e6, 2)}M`;
}

/**
 * @param {number} value
 * @param {string} one
 */
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

/** @param {{cached_tokens: number, prompt_tokens: number}} counts */
export const hitRate = (counts) => counts.cached_tokens / (counts.prompt_tokens || 1);

/** @param {{cached_tokens: number, prompt_tokens: number}} counts */
export const rate = (counts) => `${fixed((100 * counts.cached_tokens) / (counts.prompt_tokens || 1), 1)}%`;

/** @param {string} text */
export const sentence = (text) => (text.startsWith("keepwarm") ? text : text.charAt(0).toUpperCase() + text.slice(1));

/** @param {string} name */
export const reason = (name) => REASONS[name] ?? sentence(name.replaceAll("_", " "));

/** @param {string} name */
export const cause = (name) => name.replaceAll("_", " ");

/** @param {string} name */
export const outcome = (name) => OUTCOMES[name] ?? name;

/** @param {{title: string}} conversation */
export const title = (conversation) => conversation.title || "Untitled";

/** @param {(string | false | null | undefined)[]} parts */
export const facts = (...parts) => parts.filter(Boolean).join(" · ");

/** @type {(seconds: number) => string} */
export function duration(seconds) {
  if (seconds < 0) return `-${duration(-seconds)}`;
  if (seconds < 100) return `${fixed(seconds, seconds < 1 ? 2 : 1)}s`;
  return seconds < 6000 ? `${fixed(seconds / 60, 0)}m` : `${fixed(seconds / 3600, 1)}h`;
}

/** @param {number} moment */
export function ago(moment) {
  const minutes = Math.floor((Date.now() / 1000 - moment) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${(value / 1024 ** power).toFixed(power > 1 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
