// @ts-check
// Which of a graph's stored links are drawn, and in which state.

import { makeAuthorLookup } from "./decisions.js";
import { linkKey } from "./patch.js";
import { getGraph, isPartial, isRelating } from "./temporal_graph.js";

/**
 * @typedef {import("./temporal_graph.js").Link & {only?: string}} Link `only` names the compared sources that have it.
 * @typedef {{link: Link, state: "kept" | "added" | "removed" | "disputed", author?: import("./decisions.js").Author, flag?: string}} DrawnLink
 */

/** An order with more implied links than this is dense, and is drawn without them. */
const MAX_DRAWN_IMPLIED_LINKS = 4;
/** @type {Record<string, import("./decisions.js").Author>} */
const SOURCE_AUTHORS = { proposal: "model", gold: "gold", compared: "shared" };

/**
 * Return those of the temporal `links` that the others imply, or none if the order is sparse.
 * @param {Link[]} links
 */
function listImpliedLinks(links) {
  const directLinks = new Set(getGraph(links).reduceLinks(links));
  const impliedLinks = links.filter((link) => isRelating(link) && !directLinks.has(link));
  return impliedLinks.length > MAX_DRAWN_IMPLIED_LINKS ? impliedLinks : [];
}

/**
 * List what the graph pane draws. A selected or highlighted link is drawn even if it is implied or below the slider.
 * @param {any} graph The `Graph` pane.
 * @param {Set<string>} highlightedKeys
 * @returns {{drawn: DrawnLink[], removedCount: number, impliedCount: number}}
 */
export function listDrawnLinks(graph, highlightedKeys) {
  const { labels, store, source, selected, settling } = graph.bench;
  const { layer } = graph.editor;
  const hasEnds = (/** @type {Link} */ link) => graph.places.has(link.source) && graph.places.has(link.target);
  /** @type {Link[]} */
  const links = graph.links.filter(hasEnds);
  // The few `unordered` marks of a complete order are drawn. In a partial order there can be one for every pair.
  const drawsUnordered = !isPartial(labels, "temporal") && links.filter((link) => !isRelating(link)).length <= graph.places.size;
  const isDrawable = (/** @type {Link} */ link) => isRelating(link) || (drawsUnordered && link.relation === "unordered");

  const reducible = layer === "temporal" ? links.filter((link) => !link.only && !graph.isHidden(link)) : [];
  const impliedLinks = new Set(listImpliedLinks(reducible));
  const isVisible = (/** @type {Link} */ link) => {
    if (highlightedKeys.has(linkKey(link))) return true;
    return !graph.isHidden(link) && (graph.showImplied || !impliedLinks.has(link) || linkKey(link) === selected.link);
  };

  const screenKeys = new Set(links.map(linkKey));
  /** @type {Link[]} */
  const proposed = graph.editable ? (store.view.proposal[layer] ?? []) : [];
  // A proposed link that gave way to a decision before it was ever displayed was not removed by the person.
  const removed = proposed.filter((link) => isRelating(link) && hasEnds(link) && !screenKeys.has(linkKey(link)) && store.removedLinkKeys.has(linkKey(link)));
  /** @type {Link[]} */
  const disputed = graph.editable ? settling.links(layer) : [];
  const flags = source === "compared" ? new Map() : graph.editor.flags; // two orders together may well have a cycle
  const getAuthor = source in SOURCE_AUTHORS ? () => SOURCE_AUTHORS[source] : makeAuthorLookup(store, layer);

  /** @type {DrawnLink[]} */
  const drawn = [];
  for (const link of links.filter(isDrawable)) {
    const author = link.only ? undefined : getAuthor(link);
    drawn.push({ link, author, state: link.only ? "disputed" : author === "person" ? "added" : "kept", flag: flags.get(link) });
  }
  for (const link of disputed) if (link.relation !== "none" && hasEnds(link)) drawn.push({ link, state: "disputed" });
  if (graph.showRemoved) for (const link of removed) drawn.push({ link, state: "removed" });
  return { drawn: drawn.filter(({ link }) => isVisible(link)), removedCount: removed.length, impliedCount: impliedLinks.size };
}
