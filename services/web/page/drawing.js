// Draws the ring, what is in its centre, and a name's path.

import { part, svg } from "./elements.js";
import { POSITIONS, arc, length, line, point, spread, steps } from "./geometry.js";
import { counted, ownsArc, size, tone, wantedCopies } from "./ring.js";

/** @import { Ring, Server, Trace } from "./ring.js" */

// Radii, from the outside in.
const TAGS = 350;
const HAND_OFF = 313;
const BAND = 282;
const FIRST_COPY = 252;
const PATH = 218;

const HALF_BAND = 23;
const ROOMY_ARC = 90;
const COPY_PITCH = 7;
const TAG_WIDTH = 50;
const DIGIT_WIDTH = 9.5;
const STOP_RADIUS = 7;
// In positions.
const ARROW_LENGTH = 8;
const STOP_CLEARANCE = 6.5;
const HOP_SECONDS = 0.35;
const LONGEST_TRACE_SECONDS = 2;

const compact = new Intl.NumberFormat("en", { notation: "compact" });

/** @param {Ring} ring */
export function drawRing(ring) {
  const tagPositions = (TAG_WIDTH + 6) / length(1, TAGS);
  const gap = Math.min(tagPositions, POSITIONS / ring.servers.length);
  const places = spread(ring.servers.map((server) => server.id), gap);
  const servers = ring.servers.map((server, index) => {
    const state = server.up ? (server.phase === "Serving" ? "" : "changing") : "down";
    const parts = ownsArc(server) ? band(server, ring) : [];
    parts.push(...tag(server.id, places[index], gap / tagPositions));
    return svg("g", { class: `server ${tone(server.id)} ${state}`, "data-server": server.id }, ...parts);
  });
  part("arcs").replaceChildren(...handOff(ring), ...servers);
}

/** @type {(server: Server, ring: Ring) => SVGElement[]} */
function band({ range, copies, names }, ring) {
  const margin = Math.min(0.7, size(range) / 4);
  /** @param {number} radius */
  const along = (radius) => arc(range.after + margin, size(range) - 2 * margin, radius);
  const tracks = Array.from({ length: wantedCopies(ring) }, (_, index) => {
    const look = index < copies.length ? tone(copies[index]) : "missing";
    return svg("path", { class: `copy ${look}`, d: along(FIRST_COPY - index * COPY_PITCH) });
  });
  const count = names === null ? "?" : names < 10_000 ? String(names) : compact.format(names);
  const isRoomy = length(size(range), BAND) > ROOMY_ARC;
  const lines = [svg("text", { class: "count", y: isRoomy ? -6 : 0 }, count)];
  if (isRoomy) lines.push(svg("text", { class: "count unit", y: 8 }, names === 1 ? "name" : "names"));
  const { x, y } = point(range.after + size(range) / 2, BAND);
  const fits = length(size(range), BAND) > count.length * DIGIT_WIDTH + 4;
  const label = svg("g", { transform: `translate(${x} ${y})` }, ...(fits ? lines : []));
  return [svg("path", { class: "band", d: along(BAND) }), ...tracks, label];
}

/** @type {(id: number, place: number, scale: number) => SVGElement[]} */
function tag(id, place, scale) {
  const { x, y } = point(place, TAGS);
  // A tag that was pushed aside is reached around the ring, clear of the other tags.
  const shares = Array.from({ length: 25 }, (_, index) => index / 24);
  const detour = shares.map((share) => point(id + (place - id) * share, HAND_OFF - 3 + 14 * share));
  const stem = line(point(id, BAND + HALF_BAND), ...detour, { x, y });
  const pill = svg("rect", { x: -TAG_WIDTH / 2, y: -12, width: TAG_WIDTH, height: 24, rx: 12 });
  return [
    svg("path", { class: "stem", d: stem }),
    svg("g", { class: "tag", transform: `translate(${x} ${y}) scale(${scale})` }, pill, svg("text", {}, String(id))),
  ];
}

/** @param {Ring} ring */
function handOff({ transfer }) {
  if (!transfer) return [];
  const { range, positions_moved: moved } = transfer;
  return [
    svg("path", { class: "to-move", d: arc(range.after, size(range), HAND_OFF) }),
    svg("path", { class: "moved", d: arc(range.after, moved, HAND_OFF) }),
  ];
}

/**
 * Fills the centre with the whole ring's figures, or with those of the server that is pointed at.
 * @type {(ring: Ring, pointedId: number | undefined) => void}
 */
export function drawCentre(ring, pointedId) {
  const pointed = ring.servers.find((server) => server.id === pointedId);
  for (const group of part("arcs").querySelectorAll(".server")) {
    const id = Number(group.getAttribute("data-server"));
    group.classList.toggle("dimmed", pointed !== undefined && id !== pointed.id && !pointed.copies.includes(id));
  }
  const [headline, ...captions] = pointed ? serverFigures(pointed) : ringFigures(ring);
  const lines = captions.map((text) => ({ text, look: "caption" }));
  if (ring.transfer && !pointed) {
    const { giver, taker, range, positions_moved: moved } = ring.transfer;
    const progress = [`Moving from ${giver} to ${taker}`, `${moved} of ${counted(size(range), "position")}`];
    lines.push(...progress.map((text) => ({ text, look: "caption moving" })));
  }
  const top = -6 - 13 * lines.length;
  part("centre").replaceChildren(
    svg("text", { class: "headline", y: top }, headline),
    ...lines.map(({ text, look }, index) => svg("text", { class: look, y: top + 46 + 27 * index }, text)),
  );
}

/** @param {Ring} ring */
function ringFigures({ servers }) {
  const total = servers.reduce((sum, server) => sum + (server.names ?? 0), 0);
  const isPartial = servers.some((server) => ownsArc(server) && server.names === null);
  const noun = total === 1 && !isPartial ? "name" : "names";
  return [total.toLocaleString("en") + (isPartial ? "+" : ""), `${noun} on ${counted(servers.length, "server")}`];
}

/** @param {Server} server */
function serverFigures({ id, range_text: range, names, copies }) {
  const held = copies.length > 0 ? `copies on ${copies.join(", ")}` : "no copy answers for it";
  return [`Server ${id}`, range, ...(names === null ? [] : [counted(names, "name")]), held];
}

/** @param {Trace | undefined} trace */
export function drawTrace(trace) {
  part("trace").replaceChildren();
  if (!trace) return;
  const pace = Math.min(HOP_SECONDS, LONGEST_TRACE_SECONDS / trace.path.length);
  const hops = trace.path.slice(1).map((to, index) => {
    const hop = svg("g", {}, ...arrow(trace.path[index], to), stop(to));
    hop.style.setProperty("--pace", `${pace}s`);
    hop.style.setProperty("--delay", `${index * pace}s`);
    return hop;
  });
  // A position is the step that ends at its number.
  const [middle, edge] = [trace.position - 0.5, BAND + HALF_BAND];
  const pin = line(point(middle, edge - 9), point(middle - 4.5, edge + 11), point(middle + 4.5, edge + 11));
  part("trace").append(...hops, stop(trace.path[0]), svg("path", { class: "pin", d: `${pin}Z` }));
}

/** @param {number} id */
function stop(id) {
  const { x: cx, y: cy } = point(id, PATH);
  return svg("circle", { class: `stop ${tone(id)}`, cx, cy, r: STOP_RADIUS });
}

/** @type {(from: number, to: number) => SVGElement[]} */
function arrow(from, to) {
  const shaft = steps(from, to) - STOP_CLEARANCE - ARROW_LENGTH;
  if (shaft <= STOP_CLEARANCE) return [];
  const head = line(point(from + shaft, PATH - 5.5), point(to - STOP_CLEARANCE, PATH), point(from + shaft, PATH + 5.5));
  return [
    svg("path", { class: "hop", d: arc(from + STOP_CLEARANCE, shaft - STOP_CLEARANCE + 1, PATH), pathLength: 1 }),
    svg("path", { class: "head", d: `${head}Z` }),
  ];
}
