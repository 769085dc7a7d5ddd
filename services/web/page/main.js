// Keeps the page up to date, and answers its visitor.

import { drawCentre, drawRing, drawTrace } from "./drawing.js";
import { part } from "./elements.js";
import { showAsking, showChange, showFailure, showRing, showTrace, showTrouble } from "./panels.js";
import { assignTones, changes } from "./ring.js";

/** @import { Ring, Trace } from "./ring.js" */

const CALM_POLL_MS = 700;
const CHANGING_POLL_MS = 200;
const ANSWER_WAIT_MS = 15_000;

/** @type {Ring | undefined} */
let ring;
/** @type {number | undefined} */
let pointedId;
let lookups = 0;

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T | string>} the answer, or why there is none
 */
async function ask(path) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(ANSWER_WAIT_MS) });
    return response.ok ? await response.json() : (await response.text()).trim() || response.statusText;
  } catch {
    return "this server does not answer";
  }
}

/** @param {Ring} latest */
function show(latest) {
  // Redrawing what has not changed would drop the visitor's selection.
  const isNew = JSON.stringify(latest) !== JSON.stringify(ring) || !part("trouble").hidden;
  if (!isNew) return;
  if (ring) changes(ring, latest).forEach(showChange);
  ring = latest;
  assignTones(ring);
  drawRing(ring);
  drawCentre(ring, pointedId);
  showRing(ring);
  showTrouble(undefined);
}

async function poll() {
  if (!document.hidden) {
    /** @type {Ring | string} */
    const answer = await ask("api/ring");
    if (typeof answer === "string") showTrouble(answer);
    else show(answer);
  }
  const isChanging = ring?.servers.some((server) => server.phase !== "Serving");
  setTimeout(poll, isChanging ? CHANGING_POLL_MS : CALM_POLL_MS);
}

part("lookup").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [name, turn] = [/** @type {HTMLInputElement} */ (part("name")).value, ++lookups];
  drawTrace(undefined);
  showAsking(name);
  /** @type {Trace | string} */
  const answer = await ask(`api/lookup?${new URLSearchParams({ name })}`);
  if (turn !== lookups) return;
  if (typeof answer === "string") return showFailure(answer);
  drawTrace(answer);
  showTrace(answer);
});

document.addEventListener("pointerover", ({ target }) => {
  const id = target instanceof Element ? target.closest("[data-server]")?.getAttribute("data-server") : undefined;
  pointedId = id ? Number(id) : undefined;
  if (ring) drawCentre(ring, pointedId);
});

await poll();
