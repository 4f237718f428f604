// Where events stand: a grid in which time runs down and parallel branches stand side by side.
// Places are a Map from event id to [row, column]. A graph is laid out once, and edits then keep its places.

import { before, dropClosingLinks } from "./order.js";
import { getGraph, isRelating } from "./temporal_graph.js";

const COLUMNS = [1, 2, 0];
const MIDDLE = 1;

const isFree = (places, row, column) => ![...places.values()].some(([r, c]) => r === row && c === column);
export const rowCount = (places) => Math.max(-1, ...[...places.values()].map(([row]) => row)) + 1;

export function layOut(events, links) {
  const ids = new Set(events.map((event) => event.id));
  const relating = links.filter((link) => isRelating(link) && ids.has(link.source) && ids.has(link.target));
  const ends = new Set(relating.flatMap((link) => [link.source, link.target]));
  const linked = [...ids].filter((id) => ends.has(id));
  const peerGroups = getGraph(relating.filter((link) => link.relation === "simultaneous")).groupByComponent(linked.toSorted());
  const groups = new Map(peerGroups.flatMap((group) => group.map((id) => [id, group])));
  const leader = (id) => groups.get(id)[0];

  // Of a cycle's links, the one that closes it is left to point upward.
  const arrows = relating.map((link) => before(leader(link.source), leader(link.target))).filter(({ source, target }) => source !== target);
  const [predecessors, successors] = [0, 1].map(() => new Map(linked.map((id) => [id, []])));
  for (const { source, target } of dropClosingLinks(arrows)) predecessors.get(target).push(source), successors.get(source).push(target);
  const [earlier, later] = [(id) => predecessors.get(id), (id) => successors.get(id)];
  const [depth, height] = [longestPath(earlier), longestPath(later)];
  // An event that nothing leads to waits just above its successors, rather than far away at the top.
  const rank = (id) => (depth(id) || !later(id).length ? depth(id) : Math.min(...later(id).map(depth)) - 1);

  const places = new Map();
  for (const id of [...new Set(linked.map(leader))].sort((a, b) => rank(a) - rank(b) || height(b) - height(a))) {
    const above = earlier(id).map((other) => places.get(other));
    const columns = above.map(([, column]) => column);
    const wanted = !columns.length || columns.includes(MIDDLE) ? MIDDLE : columns[0];
    const choices = [wanted, ...COLUMNS.filter((column) => column !== wanted)];
    let row = Math.max(rank(id), ...above.map(([row]) => row + 1));
    const open = () => choices.filter((column) => isFree(places, row, column));
    while (open().length < Math.min(groups.get(id).length, COLUMNS.length)) row++;
    const free = open();
    groups.get(id).forEach((member, n) => places.set(member, [row, free[n] ?? n]));
  }
  return fitted(withoutEmptyRows(places), events);
}

function longestPath(next) {
  const known = new Map();
  return function length(id) {
    if (!known.has(id)) known.set(id, Math.max(-1, ...next(id).map(length)) + 1);
    return known.get(id);
  };
}

/** Places for exactly these events. Those that have none yet go at the bottom. */
export function fitted(places, events) {
  let row = rowCount(places);
  return new Map(events.map(({ id }) => [id, places.get(id) ?? [row++, MIDDLE]]));
}

export function withoutEmptyRows(places) {
  const rows = [...new Set([...places.values()].map(([row]) => row))].sort((a, b) => a - b);
  return new Map([...places].map(([id, [row, column]]) => [id, [rows.indexOf(row), column]]));
}

/** Put an event next to another. The rest keep their columns and slide a row at most. */
export function placed(places, id, where, target, side = 1) {
  const [row, column] = places.get(target);
  const result = new Map(places);
  result.delete(id);
  if (where === "beside") {
    const nearest = [...Array(places.size + 1).keys()].flatMap((n) => [column + side * (n + 1), column - side * (n + 1)]);
    result.set(id, [row, nearest.find((other) => other >= 0 && isFree(result, row, other))]);
  } else {
    const opened = where === "before" ? row : row + 1;
    for (const [other, [r, c]] of result) if (r >= opened) result.set(other, [r + 1, c]);
    result.set(id, [opened, column]);
  }
  return withoutEmptyRows(result);
}

/** The event to go to from `id` with an arrow key. */
export function neighbour(places, id, [down, right]) {
  const [row, column] = places.get(id);
  const cost = ([r, c]) => (down ? Math.abs(r - row) * 100 + Math.abs(c - column) : Math.abs(c - column) + Math.abs(r - row) * 100);
  const ahead = [...places].filter(([, [r, c]]) => (r - row) * down + (c - column) * right > 0);
  return ahead.sort((a, b) => cost(a[1]) - cost(b[1]))[0]?.[0];
}
