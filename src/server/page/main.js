// Picks the scene from the address, and keeps it up to date while the tab can be seen.

import { ask, complaint, isSilence, Locked } from "./api.js";
import { expectAnswer, heard, lost } from "./contact.js";
import { conversation } from "./conversation.js";
import { h, part, render } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { sentence } from "./format.js";
import { steer } from "./keys.js";
import { lock } from "./lock.js";
import { allMisses } from "./misses.js";
import { dismiss, notices } from "./notice.js";
import { overview } from "./overview.js";
import { arrive, leave, putBack } from "./place.js";

const PAUSE_MS = 1000;
const LATE_MS = { pulse: 2500, scene: 6000 };
/** A connection that has died says nothing, so it is given up for a new one. */
const PATIENCE_MS = 10_000;

/** @type {Shell} */
const shell = { refresh, paint, ...notices(refresh, paint) };
let [visit, scene] = [0, sceneAt(location.hash)];
/** What the scene was last drawn with, once it has been. @type {Pulse | null} */
let drawnWith = null;
let queue = Promise.resolve();
let timer = 0;

/** @param {string} hash */
function sceneAt(hash) {
  const [, path = "", rest] = hash.match(/^#\/([^?]*)\??(.*)/) ?? [];
  const [id, query] = [path.match(/^c\/(\w+)/)?.[1], new URLSearchParams(rest)];
  if (id) return conversation(shell, id, query);
  return path === "misses" ? allMisses(shell, query) : overview(shell, query);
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
  let isAnswering = false;
  try {
    expectAnswer(LATE_MS.pulse);
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const [{ revision }, activity, backends, caches] = await Promise.all(
      ["revision", "activity", "backends", "caches"].map((route) => ask(route, { signal })),
    );
    isAnswering = true;
    expectAnswer(LATE_MS.scene);
    const pulse = { revision, activity, backends, caches };
    await drawing.update(pulse);
    heard();
    if (drawing !== scene) return;
    const isFirst = drawnWith === null;
    drawnWith = pulse;
    paint();
    if (isFirst) putBack();
    drawing.drawn?.();
  } catch (error) {
    if (!(error instanceof Locked) && (!isAnswering || isSilence(error))) return lost(complaint(error));
    heard();
    if (drawing !== scene) return;
    drawnWith = null;
    render(part("main"), error instanceof Locked ? lock(error.message, refresh) : refusal(error));
  }
}

function paint() {
  const view = drawnWith && h("div.scene", { key: visit }, scene.view(drawnWith));
  if (view) keepingFocus(part("main"), () => render(part("main"), view));
}

/** @param {unknown} error */
function refusal(error) {
  const back = h("a", { href: "#/" }, "Back to the overview");
  return h("section.card", {}, h("p", { role: "alert" }, sentence(complaint(error))), back);
}

addEventListener("hashchange", () => {
  leave();
  arrive();
  [visit, scene, drawnWith] = [visit + 1, sceneAt(location.hash), null];
  dismiss();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  refresh();
});
addEventListener("pagehide", leave);
document.addEventListener("visibilitychange", refresh);
document.addEventListener("keydown", steer);
refresh();
