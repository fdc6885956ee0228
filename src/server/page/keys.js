// The keyboard. A key presses the control that names it in `aria-keyshortcuts`: the focused row's, or else the page's.

/** @type {Record<string, number>} */
const STEPS = { j: 1, k: -1, ArrowDown: 1, ArrowUp: -1 };

/** @param {KeyboardEvent} event */
export function steer(event) {
  const { key, target } = event;
  const isTaken = event.ctrlKey || event.metaKey || event.altKey;
  if (isTaken || !(target instanceof Element) || target.closest("input, textarea, select, dialog")) return;
  const row = target.closest("[data-row]");
  const step = STEPS[key];
  // Outside the rows the arrows scroll, and on a control Enter presses that control.
  if (step && (row || key.length === 1)) {
    const rows = [...document.querySelectorAll("[data-row]")];
    const next = row ? rows[rows.indexOf(row) + step] : rows.at(step > 0 ? 0 : -1);
    if (next instanceof HTMLElement) next.focus();
    event.preventDefault();
  } else if (key !== "Enter" || target === row) {
    const named = `[aria-keyshortcuts="${CSS.escape(key)}"]`;
    const control = row?.querySelector(named) ?? document.querySelector(`.toolbar ${named}`);
    if (!(control instanceof HTMLElement)) return;
    event.preventDefault();
    control.click();
  }
}
