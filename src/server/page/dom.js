// Describes elements, and brings the document into line with a description. A string only ever becomes a text node.
// Elements are kept from one drawing to the next, so that focus, selection and scrolling survive a live update.

/** In one text. */
const MOST_MARKS = 200;

/** @type {WeakMap<Node, {name: string, props: Props}>} */
const drawn = new WeakMap();

/**
 * `tag` may carry classes, as in `p.quiet`. A prop is an attribute, an `on…` handler, a `--custom` style property, or
 * the `key` that tells an element from its siblings.
 * @param {string} tag
 * @param {Props} props
 * @param {Child[]} children
 * @returns {Tag}
 */
export function h(tag, props = {}, ...children) {
  const [name = "div", ...classes] = tag.split(".");
  return { tag: name, props: { ...props, class: [...classes, props.class || ""].join(" ").trim() || null }, children };
}

/**
 * One that is `disabled` does nothing, but keeps the focus.
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Props} [props]
 */
export function button(label, onclick, { disabled, ...props } = {}) {
  const state = disabled ? { "aria-disabled": "true" } : { onclick };
  return h("button", { type: "button", ...state, ...props }, label);
}

/**
 * @param {string} heading
 * @param {Child[]} content
 */
export function card(heading, ...content) {
  return h("section.card", { key: heading }, h("h2", {}, heading), content);
}

/**
 * A text with each of the words marked, in any case.
 * @param {string} text
 * @param {string} words
 * @returns {Child}
 */
export function marked(text, words) {
  const literal = (/** @type {string} */ word) => word.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&");
  const wanted = words
    .split(/\s+/)
    .filter(Boolean)
    .sort((one, other) => other.length - one.length);
  if (wanted.length === 0) return text;
  const pieces = text.split(new RegExp(`(${wanted.map(literal).join("|")})`, "iu"));
  const rest = pieces.splice(2 * MOST_MARKS).join("");
  return [pieces.map((piece, index) => (index % 2 ? h("mark", {}, piece) : piece)), rest];
}

/**
 * One of keepwarm's own sentences, with what is between backticks set as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

/**
 * A bar that is filled by `share`, from 0 to 1. It is for the eye only, so give the figure beside it.
 * @param {string} look
 * @param {number} share
 */
export function bar(look, share) {
  return h(`span.bar.${look}`, { "--share": share, "aria-hidden": "true" });
}

/**
 * @param {Element} parent
 * @param {Child} children
 */
export function render(parent, children) {
  const old = new Map([...parent.childNodes].map((node, index) => [drawn.get(node)?.name ?? index, node]));
  const wanted = named(flattened(children)).map(({ child, name }) => {
    const node = old.get(name) ?? (typeof child === "string" ? new Text() : document.createElement(child.tag));
    old.delete(name);
    update(node, child, name);
    return node;
  });
  for (const stale of old.values()) stale.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Child} child
 * @returns {(Tag | string)[]}
 */
function flattened(child) {
  if (Array.isArray(child)) return child.flatMap(flattened);
  return child ? [child] : [];
}

/** @param {(Tag | string)[]} children */
function named(children) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return children.map((child) => {
    const kind = typeof child === "string" ? "" : `${child.tag} ${child.props.key ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return { child, name: `${kind} ${counts.get(kind)}` };
  });
}

/**
 * @param {Node} node
 * @param {Tag | string} child
 * @param {string} name
 */
function update(node, child, name) {
  const before = drawn.get(node)?.props ?? {};
  drawn.set(node, { name, props: typeof child === "string" ? {} : child.props });
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
  } else if (node instanceof HTMLElement) {
    for (const prop of Object.keys({ ...before, ...child.props })) {
      if (prop !== "key" && before[prop] !== child.props[prop]) set(node, prop, child.props[prop]);
    }
    render(node, child.children);
  }
}

/**
 * @param {HTMLElement} element
 * @param {string} prop
 * @param {Props[string]} value
 */
function set(element, prop, value) {
  if (prop.startsWith("on")) Reflect.set(element, prop, value ?? null);
  else if (prop.startsWith("--")) element.style.setProperty(prop, String(value ?? ""));
  else if (value === false || value === null || value === undefined) element.removeAttribute(prop);
  else element.setAttribute(prop, value === true ? "" : String(value));
}

/** @param {string} selector */
export function part(selector) {
  const element = document.querySelector(selector);
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}
