// What each gesture does to a list of temporal links. Pure: every function returns a new list.

import { contextKey, linkKey, pairKey } from "./patch.js";
import { getGraph, isRelating } from "./temporal_graph.js";

export const before = (source, target) => ({ source, target, relation: "before" });
export const touches = (link, id) => link.source === id || link.target === id;
export const without = (links, link) => links.filter((other) => linkKey(other) !== linkKey(link));
const otherEnd = (link, id) => (link.source === id ? link.target : link.source);
const isBefore = (link) => link.relation === "before";

/** For each event, the links that lead to an event that starts no earlier. */
function outgoing(links) {
  const out = new Map();
  const add = (id, link) => out.set(id, [...(out.get(id) ?? []), link]);
  for (const link of links) {
    if (link.relation !== "unordered") add(link.source, link);
    if (link.relation === "simultaneous") add(link.target, link);
  }
  return out;
}

/** The shortest path of links, or null. A strict path has at least one `before` in it. */
function search(out, from, to, strict) {
  const seen = [new Set(), new Set()];
  const queue = [{ at: from, met: !strict }];
  for (const step of queue) {
    if (step.at === to && step.met && step.link) {
      const path = [];
      for (let back = step; back.link; back = back.from) path.unshift(back.link);
      return path;
    }
    for (const link of out.get(step.at) ?? []) {
      const next = { at: otherEnd(link, step.at), met: step.met || isBefore(link), link, from: step };
      if (seen[+next.met].has(next.at)) continue;
      seen[+next.met].add(next.at);
      queue.push(next);
    }
  }
  return null;
}

/** A path to show. To test whether there is one, use `getGraph`. */
export const findPath = (links, from, to, strict = false) => search(outgoing(links), from, to, strict);

/** The path that a link contradicts, or null if it fits. */
export function contradiction(links, link) {
  const { source, target, relation } = link;
  if (!getGraph(links).contradictsLink(link)) return null;
  if (relation === "before") return findPath(links, target, source);
  return findPath(links, source, target, true) ?? findPath(links, target, source, true);
}

/** The links that lie on a cycle. */
export function cyclic(links) {
  const graph = getGraph(links);
  return graph.hasCycle ? links.filter((link) => graph.contradictsLink(link)) : [];
}

/** The links, less each that closes a cycle with those before it. */
export function dropClosingLinks(links) {
  const tangle = cyclic(links);
  const kept = new Set(tangle.reduce((fitting, link) => (getGraph(fitting).contradictsLink(link) ? fitting : [...fitting, link]), []));
  const closing = new Set(tangle.filter((link) => !kept.has(link)));
  return links.filter((link) => !closing.has(link));
}

/** `links`, less the `unordered` marks that no longer hold: their pair has gained a link, or a path that `previous` lacks. */
function dropStaleMarks(links, previous) {
  if (links.every(isRelating)) return links;
  const previousKeys = new Set(previous.map(linkKey));
  const newPairs = new Set(links.filter((link) => isRelating(link) && !previousKeys.has(linkKey(link))).map(pairKey));
  const isNewPath = (from, to) => getGraph(links).hasPath(from, to) && !getGraph(previous).hasPath(from, to);
  return links.filter((link) => isRelating(link) || !(newPairs.has(pairKey(link)) || isNewPath(link.source, link.target) || isNewPath(link.target, link.source)));
}

/** Add a link that fits. It replaces any `unordered` mark that no longer holds. */
export function withLink(links, link) {
  if (links.some((other) => linkKey(other) === linkKey(link))) return links;
  return dropStaleMarks([...links, link], links);
}

/** An imported link says more than its relation, so it is kept even where the others imply it. */
const hasDetails = (link) => !!(link.interval ?? link.original);

/** Add those of the links that neither follow from the rest nor contradict them. The order had the paths of `previous`. */
export function offer(links, offered, previous = links) {
  const follows = (rest, { source, target, relation }) => getGraph(rest)[relation === "before" ? "hasStrictPath" : "hasPath"](source, target);
  const [keys, added] = [new Set(links.map(linkKey)), []];
  let result = links;
  for (const link of offered) {
    if (link.source === link.target || keys.has(linkKey(link)) || getGraph(result).contradictsLink(link)) continue;
    if (!hasDetails(link) && follows(result, link)) continue;
    result = [...result, link];
    keys.add(linkKey(link));
    added.push(link);
  }
  for (const link of added.filter((link) => !hasDetails(link))) {
    const rest = result.filter((other) => other !== link);
    if (follows(rest, link)) result = rest;
  }
  return dropStaleMarks(result, previous);
}

/** The event and those that start with it. */
export function peers(links, id) {
  const group = new Set([id]);
  const together = links.filter((link) => link.relation === "simultaneous");
  for (const member of group) for (const link of together) if (touches(link, member)) group.add(otherEnd(link, member));
  return group;
}

/** The `before` links into and out of an event and its peers. */
export function around(links, id) {
  const group = peers(links, id);
  const crossing = links.filter((link) => isBefore(link) && group.has(link.source) !== group.has(link.target));
  return {
    into: crossing.filter((link) => group.has(link.target)),
    outOf: crossing.filter((link) => group.has(link.source)),
  };
}

/** Take an event out of the order, which the others keep. */
export function detach(links, id) {
  const own = links.filter((link) => touches(link, id) && link.relation !== "unordered");
  const rest = links.filter((link) => !touches(link, id));
  const peer = own.find((link) => !isBefore(link));
  if (peer) {
    const heir = (end) => (end === id ? otherEnd(peer, id) : end);
    return offer(rest, own.map((link) => ({ source: heir(link.source), target: heir(link.target), relation: link.relation })), links);
  }
  const { into, outOf } = around(links, id);
  return offer(rest, into.flatMap((first) => outOf.map((second) => before(first.source, second.target))), links);
}

/** Put an event `before`, `after` or `beside` another. Links that end up as they were keep their details. */
export function move(links, id, where, target) {
  let rest = detach(links.filter(isRelating), id);
  const { into, outOf } = around(rest, target);
  const [earlier, later] = [into.map((link) => link.source), outOf.map((link) => link.target)];
  const [first, then] = { before: [earlier, [target]], after: [[target], later], beside: [earlier, later] }[where];
  const replaced = { before: into, after: outOf, beside: [] }[where];
  rest = rest.filter((link) => !replaced.includes(link));
  const [wanted, inherited] = [first.map((end) => before(end, id)), then.map((end) => before(id, end))];
  const moved = offer(rest, where === "before" ? [...inherited, ...wanted] : [...wanted, ...inherited]);
  const known = new Map(links.map((link) => [linkKey(link), link]));
  const movedKeys = new Set(moved.map(linkKey));
  const stillTrue = links.filter((link) => !isRelating(link) || (hasDetails(link) && !movedKeys.has(linkKey(link)) && getGraph(moved).confirmsLink(link)));
  const isOverruled = (link) => !isRelating(link) && where !== "beside" && touches(link, id) && touches(link, target);
  return dropStaleMarks([...moved.map((link) => known.get(linkKey(link)) ?? link), ...stillTrue.filter((link) => !isOverruled(link))], links);
}

/** The events without `id`. Its other mentions become mentions of `heir`, unless there is none or that would loop. */
function withoutMention(events, id, heir) {
  const targets = new Map(events.map((event) => [event.id, event.same_as]));
  const chain = new Set();
  for (let at = heir; at !== undefined && at !== id && !chain.has(at); at = targets.get(at)) chain.add(at);
  const redirect = (event) => ({ ...event, same_as: chain.has(event.id) ? undefined : heir });
  return events.filter((event) => event.id !== id).map((event) => (event.same_as === id ? redirect(event) : event));
}

/** The labels with an event gone from every layer. */
export function removeEvent(labels, id) {
  return {
    ...labels,
    events: withoutMention(labels.events, id, labels.events.find((event) => event.id === id)?.same_as),
    temporal: labels.temporal && detach(labels.temporal, id),
    causal: labels.causal?.filter((link) => !touches(link, id)),
    context: labels.context?.filter((value) => value.event !== id),
    context_covers: labels.context_covers?.filter((other) => other !== id),
  };
}

/** The labels with two mentions made one event, which keeps the links, times and places of both. Its own order wins. */
export function mergeEvents(labels, id, into) {
  const heir = (end) => (end === id ? into : end);
  const inherited = (links) => links.filter((link) => touches(link, id) && !touches(link, into))
    .map((link) => ({ ...link, source: heir(link.source), target: heir(link.target) }));
  const merged = removeEvent(labels, id);
  const isNew = (link) => !merged.causal.some((other) => isRelating(other) && other.source === link.source && other.target === link.target);
  const isOpen = (order) => (link) => !isRelating(link) && !getGraph(order).getRelation(link.source, link.target);
  const ownMarks = new Set(merged.temporal?.filter((link) => !isRelating(link)).map(pairKey));
  const offered = inherited(labels.temporal ?? []).filter((link) => isRelating(link) && !ownMarks.has(pairKey(link)));
  // An inherited link has more fields than the bridge that removing the event left for the same pair.
  const byKey = new Map([...offered, ...(labels.temporal ?? [])].map((link) => [linkKey(link), link]));
  const temporal = labels.temporal && offer(merged.temporal.map((link) => byKey.get(linkKey(link)) ?? link), offered);
  const causal = labels.causal && [...merged.causal.filter(isRelating), ...inherited(labels.causal).filter((link) => isRelating(link) && isNew(link))];
  const causalPairs = new Set(causal?.map(pairKey));
  const noneLinks = labels.causal && [...inherited(labels.causal), ...merged.causal].filter((link) => !causalPairs.has(pairKey(link)) && !isRelating(link));
  const values = new Map();
  for (const value of labels.context ?? []) {
    const moved = { ...value, event: heir(value.event) };
    const known = values.get(contextKey(moved));
    values.set(contextKey(moved), value.event === id ? { ...moved, ...known } : { ...known, ...moved });
  }
  return {
    ...merged,
    events: withoutMention(labels.events, id, into),
    temporal: temporal && [...temporal, ...inherited(labels.temporal).filter(isOpen(temporal))],
    causal: causal && [...causal, ...new Map(noneLinks.map((link) => [pairKey(link), link])).values()],
    context: labels.context && [...values.values()],
    context_covers: labels.context_covers && [...new Set(labels.context_covers.map(heir))],
  };
}
