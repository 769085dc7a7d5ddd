// What the server says about the ring (see src/ring.rs), and what follows from it.

import { steps } from "./geometry.js";

/**
 * @typedef {{after: number, last: number}} Range
 * @typedef {{giver: number, taker: number, range: Range, positions_moved: number}} Transfer
 * @typedef {{viewer: number, healthy: boolean, servers: Server[], transfer: Transfer | null}} Ring
 * @typedef {{name: string, position: number, path: number[], value: string | null, omitted_bytes: number}} Trace
 *
 * @typedef {object} Server
 * @property {number} id
 * @property {string} address
 * @property {boolean} up
 * @property {boolean} evicted
 * @property {"Entering" | "Serving" | "Exiting" | "Leaving"} phase
 * @property {Range} range
 * @property {string} range_text
 * @property {number | null} names
 * @property {number | null} leader
 * @property {number[]} copies
 */

const COPIES = 3;
const TONES = 8;
const PHASES = { Entering: "entering", Serving: "up", Exiting: "exiting", Leaving: "exiting" };

/** @type {Map<number, number>} */
let tones = new Map();

/** @param {Server} server */
export function state(server) {
  if (server.evicted) return "evicted";
  return server.up ? PHASES[server.phase] : "down";
}

/** @param {Server} server */
export const ownsArc = (server) => server.phase === "Serving" || server.phase === "Exiting";

/** @param {Range} range */
export const size = (range) => steps(range.after, range.last);

/** @param {Ring} ring */
export const wantedCopies = (ring) =>
  Math.min(COPIES, ring.servers.filter((server) => !server.evicted && server.phase !== "Leaving").length);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/**
 * The class that gives a server's colour.
 * @param {number} id
 */
export const tone = (id) => `tone-${tones.get(id) ?? 0}`;

/**
 * A server keeps its colour. A new one takes the colour whose nearest wearer is farthest away.
 * @param {Ring} ring
 */
export function assignTones({ servers }) {
  tones = new Map([...tones].filter(([id]) => servers.some((server) => server.id === id)));
  servers.forEach(({ id }, index) => {
    if (tones.has(id)) return;
    const distances = Array.from({ length: TONES }, () => Infinity);
    servers.forEach((other, place) => {
      const [worn, apart] = [tones.get(other.id), Math.abs(place - index)];
      if (worn !== undefined) distances[worn] = Math.min(distances[worn], apart, servers.length - apart);
    });
    tones.set(id, distances.indexOf(Math.max(...distances)));
  });
}

/**
 * A sentence for each change, so that one that was over in a moment can still be read.
 * @type {(before: Ring, after: Ring) => string[]}
 */
export function changes(before, after) {
  const ids = new Set([...before.servers, ...after.servers].map((server) => server.id));
  return [...ids].flatMap((id) => {
    const [old, now] = [before, after].map((ring) => ring.servers.find((each) => each.id === id && ownsArc(each)));
    if (now && !old) return [`Server ${id} entered and took ${now.range_text}`];
    if (old && !now) return [`Server ${id} left and gave up ${old.range_text}`];
    if (old && now && old.up !== now.up) return [`Server ${id} ${now.up ? "is back" : "went down"}`];
    return [];
  });
}
