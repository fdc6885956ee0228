// The few lines at which a prompt parted from the one before, with the words that differ marked.

import { h } from "./dom.js";
import { sentence } from "./format.js";

/** @param {NonNullable<Miss["difference"]>} difference */
export function difference({ place, before, after }) {
  const [old, now] = [before.split(/(\s+)/), after.split(/(\s+)/)];
  const [kept, same] = common(old, now);
  return h(
    "figure.difference",
    {},
    h("figcaption.quiet", {}, sentence(place)),
    h("dl", {}, side("Before", "del", old, kept), side("After", "ins", now, same)),
  );
}

/**
 * @param {string} name
 * @param {string} mark
 * @param {string[]} words
 * @param {Set<number>} shared
 */
function side(name, mark, words, shared) {
  // Two long lines are cut off at different words, so what they end with is no difference.
  const last = Math.max(-1, ...[...shared].filter((at) => words[at]?.trim()));
  const end = words.at(-1)?.endsWith("…") && shared.size > words.length / 2 ? last : words.length;
  const marked = words.map((word, at) => (shared.has(at) || at > end ? word : h(mark, {}, word)));
  return [h("dt.quiet", {}, name), h("dd", {}, marked)];
}

/**
 * The places, in each list, of a longest common subsequence.
 * @param {string[]} one
 * @param {string[]} other
 * @returns {[Set<number>, Set<number>]}
 */
function common(one, other) {
  const width = other.length + 1;
  const table = new Uint16Array((one.length + 1) * width);
  /** @type {(i: number, j: number) => number} */
  const longest = (i, j) => table[i * width + j] ?? 0;
  for (let i = one.length - 1; i >= 0; i--) {
    for (let j = other.length - 1; j >= 0; j--) {
      const isSame = one[i] === other[j];
      table[i * width + j] = isSame ? longest(i + 1, j + 1) + 1 : Math.max(longest(i + 1, j), longest(i, j + 1));
    }
  }
  const [first, second] = [new Set(), new Set()];
  for (let [i, j] = [0, 0]; i < one.length && j < other.length; ) {
    if (one[i] === other[j]) {
      first.add(i++);
      second.add(j++);
    } else if (longest(i + 1, j) >= longest(i, j + 1)) i++;
    else j++;
  }
  return [first, second];
}
