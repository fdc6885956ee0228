// Figures and names as people read them.

const exact = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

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
};

/** @param {number} value */
export const number = (value) => exact.format(value);

/** @param {number} value */
export const roughly = (value) => (value < 10_000 ? exact : rough).format(value);

/**
 * @param {number} value
 * @param {string} one
 */
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

/** @param {{cached_tokens: number, prompt_tokens: number}} counts */
export const hitRate = (counts) => counts.cached_tokens / (counts.prompt_tokens || 1);

/** Rounded down, so that 100% means all. @param {number} share */
export const percent = (share) => `${Math.floor(share * 100 + 1e-9)}%`;

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} name */
export const reason = (name) => REASONS[name] ?? sentence(name.replaceAll("_", " "));

/** @param {{title: string}} conversation */
export const title = (conversation) => conversation.title || "Untitled";

/** @param {(string | false | null | undefined)[]} parts */
export const facts = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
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
