// Where the reader is, so that Back and a reload return there. A scene keeps its choices in the address; how far it
// was scrolled, which `details` were open and what had the focus are remembered here, by address.

/** @typedef {{address: string, scroll: number, open: string[], focus: string | null, nth: number}} Place */

const [PLACES, MOST_PLACES] = ["keepwarm-places", 50];

let address = location.hash || "#/";
let isShown = false;
history.scrollRestoration = "manual";

/**
 * @param {string} path
 * @param {Record<string, string | number | false | null | undefined>} choices Those that are empty are left out.
 */
export function addressOf(path, choices) {
  const made = Object.entries(choices).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `#/${path}${made.length > 0 ? `?${new URLSearchParams(made)}` : ""}`;
}

/**
 * Changes the address within a scene.
 * @param {string} next
 * @param {boolean} isStep Back is to return to the old one.
 */
export function move(next, isStep = false) {
  if (next === address) return;
  if (isStep) leave();
  history[isStep ? "pushState" : "replaceState"](null, "", next);
  address = next;
}

/** The overview as it was left. */
export function overviewAddress() {
  return places().findLast((place) => /^#\/(\?|$)/.test(place.address))?.address ?? "#/";
}

export function leave() {
  if (!isShown) return;
  const open = [...document.querySelectorAll("main details[open]")].flatMap((each) => selectorOf(each) ?? []);
  const focused = document.activeElement?.closest("main a[href], [data-row]");
  const focus = focused ? selectorOf(focused) : null;
  const nth = focus && focused ? [...document.querySelectorAll(focus)].indexOf(focused) : 0;
  const place = { address, scroll: scrollY, open, focus, nth };
  const others = places().filter((other) => other.address !== address);
  sessionStorage.setItem(PLACES, JSON.stringify([...others, place].slice(-MOST_PLACES)));
}

/** The address has changed to another scene's. */
export function arrive() {
  [address, isShown] = [location.hash || "#/", false];
}

/** Call once the scene has been drawn. */
export function putBack() {
  const place = places().find((each) => each.address === address);
  for (const selector of place?.open ?? []) document.querySelector(selector)?.setAttribute("open", "");
  const focused = place?.focus && document.querySelectorAll(place.focus)[place.nth];
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  scrollTo(0, place?.scroll ?? 0);
  isShown = true;
}

/** @returns {Place[]} */
function places() {
  return JSON.parse(sessionStorage.getItem(PLACES) ?? "[]");
}

/** @param {Element} element */
function selectorOf(element) {
  const name = ["data-name", "data-row", "href"].find((each) => element.hasAttribute(each));
  return name ? `main [${name}="${CSS.escape(element.getAttribute(name) ?? "")}"]` : null;
}
