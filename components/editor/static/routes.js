// From grid places to pixels, and a route for each link that never passes behind an event.

export const NODE = { width: 196, height: 50 };
const GUTTER = 52;
const GAP = 24;
const MARGIN = 22;
const LANE = 10;
export const PITCH = { x: NODE.width + GUTTER, y: NODE.height + GAP };

export const centre = ([row, column]) => ({
  x: GUTTER + column * PITCH.x + NODE.width / 2,
  y: MARGIN + row * PITCH.y + NODE.height / 2,
});

export const canvasSize = (rows, columns) => ({ width: GUTTER + columns * PITCH.x, height: 2 * MARGIN + rows * PITCH.y - GAP });

const between = (a, b) => Array.from({ length: Math.max(0, Math.abs(b - a) - 1) }, (_, n) => Math.min(a, b) + n + 1);

/** For each link, its SVG path and the point for its badge. Earlier links get the straighter routes. */
export function routeAll(links, places) {
  const taken = new Set([...places.values()].map(String));
  const lanes = new Map();
  const claim = (cells) => cells.every((cell) => !taken.has(String(cell))) && cells.every((cell) => taken.add(String(cell)));
  const freeLane = (gutter, top, bottom) => {
    const used = (lanes.get(gutter) ?? []).filter((lane) => lane.top <= bottom && lane.bottom >= top);
    return [...Array(used.length + 1).keys()].find((n) => !used.some((lane) => lane.n === n));
  };

  return links.map((link) => {
    const [[r1, c1], [r2, c2]] = [places.get(link.source), places.get(link.target)];
    const [a, b] = [centre([r1, c1]), centre([r2, c2])];
    const [side, down] = [Math.sign(c2 - c1), Math.sign(r2 - r1)];
    const [w, h] = [NODE.width / 2, NODE.height / 2];
    const along = (row) => between(c1, c2).map((column) => [row, column]);
    const through = (column) => between(r1, r2).map((row) => [row, column]);
    const pair = [link.source, link.target].sort();

    if (!side && down > 0 && claim([...through(c1), pair])) return polyline([a.x, a.y + h], [b.x, b.y - h]);
    if (!down && claim([...along(r1), pair])) return polyline([a.x + side * w, a.y], [b.x - side * w, b.y]);
    if (side && down > 0) {
      const sideways = () => claim([...along(r1), [r1, c2], ...through(c2)]) && polyline([a.x + side * w, a.y], [b.x, a.y], [b.x, b.y - h]);
      const downward = () => claim([...through(c1), [r2, c1], ...along(r2)]) && polyline([a.x, a.y + h], [a.x, b.y], [b.x - side * w, b.y]);
      const corner = sideways() || downward();
      if (corner) return corner;
    }

    // Otherwise along a gutter. Gutter n lies to the left of column n.
    const [top, bottom] = [Math.min(r1, r2) - +!down, Math.max(r1, r2)];
    const exit = side || (freeLane(c1, top, bottom) <= freeLane(c1 + 1, top, bottom) ? -1 : 1);
    const gutter = c1 + (exit > 0);
    const n = freeLane(gutter, top, bottom);
    lanes.set(gutter, [...(lanes.get(gutter) ?? []), { n, top, bottom }]);
    const x = a.x + exit * (w + 16 + ((n * LANE) % (GUTTER - 22)) + 3 * (Math.floor(n / 3) % 3));
    const start = [[a.x + exit * w, a.y + 11], [x, a.y + 11]];
    if (Math.abs(c2 - c1) <= 1) return polyline(...start, [x, b.y - 11], [b.x - (side || -exit) * w, b.y - 11]);
    const [lane, door] = [b.y - h - GAP / 2 - 4, b.x - side * w * 0.6];
    return polyline(...start, [x, lane], [door, lane], [door, b.y - h]);
  });
}

function polyline(...points) {
  const length = (p, q) => Math.hypot(q[0] - p[0], q[1] - p[1]);
  const toward = (p, q, distance) => p.map((value, axis) => value + ((q[axis] - value) * distance) / (length(p, q) || 1));
  let path = `M${points[0]}`;
  for (let n = 1; n < points.length - 1; n++) {
    const [from, corner, to] = points.slice(n - 1, n + 2);
    const radius = Math.min(10, length(from, corner) / 2, length(corner, to) / 2);
    path += `L${toward(corner, from, radius)}Q${corner} ${toward(corner, to, radius)}`;
  }
  const [p, q] = points.slice(1).map((point, n) => [points[n], point]).sort((s, t) => length(...t) - length(...s))[0];
  const [x, y] = toward(p, q, length(p, q) / 2);
  // A badge would hide a short upright link, so it stands beside it.
  return { path: `${path}L${points.at(-1)}`, badge: { x: length(p, q) <= GAP ? x + 16 : x, y } };
}
