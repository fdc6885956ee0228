// Keeps the keyboard's place when the control that has it goes away.

const CONTROLS = "a[href], button, input, textarea, summary, [tabindex]";

/**
 * If `change` takes the focus away, what now stands in that control's place gets it.
 * @param {Element} scope
 * @param {() => void} change
 */
export function keepingFocus(scope, change) {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLElement) || !scope.contains(focused)) return change();
  const [before, scene] = [[...scope.querySelectorAll(CONTROLS)], scope.firstChild];
  change();
  if (document.activeElement === focused || scope.firstChild !== scene) return;
  const after = [...scope.querySelectorAll(CONTROLS)];
  const earlier = before.slice(0, before.indexOf(focused)).findLast((control) => control.isConnected);
  const heir = focused.isConnected ? focused : (after[earlier ? after.indexOf(earlier) + 1 : 0] ?? earlier);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
