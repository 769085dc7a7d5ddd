// Places on the ring as points and SVG paths. Position 0 is at the top, and positions grow clockwise.

export const POSITIONS = 1024;

/** @typedef {{x: number, y: number}} Point */

/** @type {(position: number, radius: number) => Point} */
export function point(position, radius) {
  const angle = (2 * Math.PI * position) / POSITIONS;
  return { x: radius * Math.sin(angle), y: -radius * Math.cos(angle) };
}

/**
 * Clockwise steps. With equal ends it is the whole ring.
 * @type {(from: number, to: number) => number}
 */
export const steps = (from, to) => (to - from + POSITIONS) % POSITIONS || POSITIONS;

/** @type {(positions: number, radius: number) => number} */
export const length = (positions, radius) => (2 * Math.PI * radius * positions) / POSITIONS;

/** @type {(...points: Point[]) => string} */
export const line = (...points) => `M${points.map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;

/** @type {(from: number, size: number, radius: number) => string} */
export function arc(from, size, radius) {
  // One SVG arc cannot be a whole circle, so there are two halves.
  const halves = [size / 2, size].map((offset) => point(from + offset, radius));
  return line(point(from, radius)) + halves.map(({ x, y }) => `A${radius} ${radius} 0 0 1 ${x} ${y}`).join("");
}

/**
 * Moves rising positions apart until neighbours are `gap` from each other, or nearly.
 * @type {(positions: number[], gap: number) => number[]}
 */
export function spread(positions, gap) {
  const places = [...positions];
  for (let round = 0, crowded = true; crowded && round < 2000; round++) {
    crowded = false;
    for (let index = 0; index < places.length; index++) {
      const next = (index + 1) % places.length;
      const overlap = gap - (places[next] + (next === 0 ? POSITIONS : 0) - places[index]);
      if (overlap < 0.01) continue;
      places[index] -= overlap / 2;
      places[next] += overlap / 2;
      crowded = true;
    }
  }
  return places;
}
