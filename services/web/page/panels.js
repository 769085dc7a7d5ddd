// The text around the drawing: health, the table of servers, changes, and a lookup's answer.

import { html, part } from "./elements.js";
import { counted, ownsArc, state, tone, wantedCopies } from "./ring.js";

/** @import { Ring, Server, Trace } from "./ring.js" */

const SHOWN_CHANGES = 4;

/** @type {(id: number, isUp?: boolean) => HTMLElement} */
const chip = (id, isUp = true) => html("span", { class: `chip ${isUp ? tone(id) : "gone"}` }, String(id));

/** @type {(text: string, look: string) => void} */
function showHealth(text, look) {
  // Screen readers announce every write.
  if (part("health").textContent !== text) part("health").textContent = text;
  part("health").className = look;
}

/** @type {(ring: Ring) => [text: string, look: string]} */
function health({ healthy, servers }) {
  if (healthy) return ["Healthy", "good"];
  const down = servers.filter((server) => state(server) === "down").length;
  if (down > 0) return [`${counted(down, "server")} down`, "bad"];
  const changing = servers.find((server) => server.phase !== "Serving");
  return [changing ? `Server ${changing.id} is ${state(changing)}` : "Settling", "warn"];
}

/** @param {Ring} ring */
export function showRing(ring) {
  document.title = `Server ${ring.viewer} · namering`;
  part("viewer").textContent = `as server ${ring.viewer} sees it`;
  showHealth(...health(ring));
  part("servers").replaceChildren(...ring.servers.map((server) => row(server, wantedCopies(ring))));
}

/** @type {(server: Server, wanted: number) => HTMLElement} */
function row(server, wanted) {
  const { id, up, leader, copies } = server;
  const service = leader === null ? "not served" : `served by ${leader}`;
  const remark = server.phase === "Serving" && leader !== id ? html("small", {}, service) : "";
  const look = !up ? "bad" : remark || server.phase !== "Serving" ? "warn" : "good";
  const holders = copies.map((holder) => html("span", { class: `holder ${tone(holder)}` }, String(holder)));
  const missing = ownsArc(server) ? wanted - copies.length : 0;
  return html(
    "tr",
    { "data-server": id },
    html("td", {}, chip(id, up)),
    html("td", { class: look }, state(server), remark),
    html("td", {}, server.range_text),
    html("td", { class: "number" }, server.names?.toLocaleString("en") ?? "?"),
    html("td", {}, ...holders, missing > 0 ? html("span", { class: "bad" }, `${missing} short`) : ""),
    html("td", { class: "faint" }, server.address),
  );
}

/** @param {string | undefined} cause why the ring cannot be shown as it is now */
export function showTrouble(cause) {
  document.body.classList.toggle("stale", cause !== undefined);
  part("trouble").hidden = cause === undefined;
  if (cause === undefined) return;
  const text = `Cannot show the ring as it is now: ${cause}`;
  if (part("trouble").textContent !== text) part("trouble").textContent = text;
  showHealth("Unknown", "bad");
}

/** @param {string} sentence */
export function showChange(sentence) {
  const events = part("events");
  events.prepend(html("li", {}, html("time", {}, new Date().toLocaleTimeString()), sentence));
  events.children.item(SHOWN_CHANGES)?.remove();
  part("changes").hidden = false;
}

/** @param {Record<string, HTMLElement>} rows */
function showAnswer(rows) {
  const cells = Object.entries(rows).flatMap(([label, content]) => [html("dt", {}, label), content]);
  part("answer").replaceChildren(...cells);
}

/** @param {Trace} trace */
export function showTrace({ name, position, path, value, omitted_bytes: omitted }) {
  const rest = html("span", { class: "faint" }, omitted > 0 ? ` and ${counted(omitted, "more byte")}` : "");
  const found = value === null ? [html("span", { class: "warn" }, "Key not found")] : [html("samp", {}, value), rest];
  showAnswer({
    Name: html("dd", {}, html("samp", {}, name), html("span", { class: "faint" }, ` at position ${position} ▾`)),
    Value: html("dd", { id: "value" }, ...found),
    Path: html("dd", { id: "path" }, ...path.flatMap((id) => [" → ", chip(id)]).slice(1)),
  });
}

/** @param {string} name */
export const showAsking = (name) => showAnswer({ Asking: html("dd", {}, html("samp", {}, name)) });

/** @param {string} cause */
export const showFailure = (cause) => showAnswer({ Error: html("dd", { class: "bad" }, cause) });
