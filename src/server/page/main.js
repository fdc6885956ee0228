// Picks the scene from the address, and keeps it up to date while the tab can be seen.

import { ask, complaint, Locked } from "./api.js";
import { conversation } from "./conversation.js";
import { button, h, part, render } from "./dom.js";
import { sentence } from "./format.js";
import { steer } from "./keys.js";
import { lock } from "./lock.js";
import { overview } from "./overview.js";

const PAUSE_MS = 1000;

/** @type {Shell} */
const shell = { refresh, act };
let [address, scene] = [location.hash, sceneAt(location.hash)];
let queue = Promise.resolve();
let timer = 0;

/** @param {string} hash */
function sceneAt(hash) {
  const [, id, query] = hash.match(/^#\/c\/(\w+)\??(.*)/) ?? [];
  return id ? conversation(shell, id, new URLSearchParams(query)) : overview(shell);
}

/** One at a time, so that a slow answer cannot overwrite a newer one. */
function refresh() {
  queue = queue.then(async () => {
    clearTimeout(timer);
    if (document.hidden) return;
    await draw(scene);
    timer = setTimeout(refresh, PAUSE_MS);
  });
  return queue;
}

/** @param {Scene} drawing */
async function draw(drawing) {
  /** @type {Pulse} */
  let pulse;
  try {
    const [{ revision }, activity, backends, caches] = await Promise.all(
      ["revision", "activity", "backends", "caches"].map((route) => ask(route)),
    );
    pulse = { revision, activity, backends, caches };
  } catch (error) {
    if (error instanceof Locked) return render(part("main"), lock(error.message, refresh));
    return render(part("#contact"), h("span.state.bad", {}, `${complaint(error)}; trying again`));
  }
  render(part("#contact"), h("span.state.good", {}, "Live"));
  try {
    await drawing.update(pulse);
    if (drawing !== scene) return;
    render(part("main"), h("div.scene", { key: address }, drawing.view(pulse)));
    drawing.drawn?.();
  } catch (error) {
    const back = h("a", { href: "#/" }, "Back to the overview");
    render(part("main"), h("section.card", {}, h("p", { role: "alert" }, sentence(complaint(error))), back));
  }
}

/** @type {Shell["act"]} */
async function act(doing, action) {
  const dismiss = button("Dismiss", () => render(part("#notice"), null), { class: "plain" });
  render(part("#notice"), h("p", {}, `${doing}…`));
  const [look, text] = await action().then(
    (done) => ["good", done],
    (error) => ["bad", complaint(error)],
  );
  await refresh();
  render(part("#notice"), [h("p", { class: look }, sentence(text ?? "")), dismiss]);
}

addEventListener("hashchange", () => {
  [address, scene] = [location.hash, sceneAt(location.hash)];
  render(part("#notice"), null);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  scrollTo(0, 0);
  refresh();
});
document.addEventListener("visibilitychange", refresh);
document.addEventListener("keydown", steer);
refresh();
