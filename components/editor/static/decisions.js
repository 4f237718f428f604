// @ts-check
// The person's decisions in the browser: whose each link is, and the effect of edits that the server has not yet recorded.

import { linkKey, pairKey } from "./patch.js";
import { getGraph, isRelating } from "./temporal_graph.js";

/**
 * @typedef {import("./temporal_graph.js").Link} Link
 * @typedef {import("./temporal_graph.js").Labels} Labels
 * @typedef {import("./temporal_graph.js").GraphLayer} GraphLayer
 * @typedef {{temporal: Link[], causal: Link[], temporal_covers?: string[], causal_covers?: string[]}} Decisions
 *   The covers are the events of a layer that was submitted as complete. Their unrelated pairs are ruled out without a link.
 * @typedef {{remove?: Labels, add?: Labels, moved?: string, decides?: Link[], reverts?: string}} Edit
 * @typedef {{proposal: Labels, gold: Labels, run: string | null, differences?: unknown[]}} View
 * @typedef {"person" | "model" | "gold" | "shared"} Author In a review, `shared` is what the annotators agree on.
 */

const UNRELATED = { temporal: "unordered", causal: "none" };

/**
 * Return a test of whether `links` state a link of `layer`, or in the temporal layer imply it.
 * @param {GraphLayer} layer
 * @param {Link[]} links
 * @returns {(link: Link) => boolean}
 */
export function makeLinkTest(layer, links = []) {
  const keys = new Set(links.map(linkKey));
  return (link) => keys.has(linkKey(link)) || (layer === "temporal" && getGraph(links).confirmsLink(link));
}

/**
 * Return a function that gives the author of a link of `layer` on screen.
 * @param {{view: View, decisions: Decisions}} store
 * @param {GraphLayer} layer
 * @returns {(link: Link) => Author}
 */
export function makeAuthorLookup({ view, decisions }, layer) {
  const isDecided = makeLinkTest(layer, decisions[layer]);
  const isInGold = makeLinkTest(layer, view.gold[layer]);
  return (link) => {
    if (isDecided(link)) return "person";
    if (view.differences) return "shared";
    // Until a run delivers `layer`, the screen can still hold an earlier run's links.
    return view.proposal[layer] || (view.run && !isInGold(link)) ? "model" : "gold";
  };
}

/**
 * Return the links that `edit` evidently decides in `layer`.
 * @param {Edit} edit
 * @param {GraphLayer} layer
 * @param {Labels} labels The labels on screen.
 */
function listDecidedLinks(edit, layer, labels) {
  if (edit.reverts) return [];
  if (layer === "temporal" && edit.decides) return edit.decides;
  if (edit.remove?.events && !edit.add?.events) return [];
  const linkedPairs = new Set(labels[layer]?.map(pairKey));
  const isRuledOut = (/** @type {Link} */ link) =>
    isRelating(link) && !linkedPairs.has(pairKey(link)) && (layer === "causal" || !getGraph(labels.temporal ?? []).getRelation(link.source, link.target));
  return [
    ...(edit.remove?.[layer] ?? []).filter(isRuledOut).map(({ source, target }) => ({ source, target, relation: UNRELATED[layer] })),
    ...(edit.add?.[layer] ?? []).filter((link) => !edit.moved || link.source === edit.moved || link.target === edit.moved),
  ];
}

/**
 * Estimate the decisions after the unsaved `edits`. The server's next view replaces the estimate.
 * @param {Partial<Decisions> | undefined} saved
 * @param {Edit[]} edits
 * @param {Labels} labels The labels on screen after `edits`.
 * @returns {Decisions}
 */
export function estimateDecisions(saved, edits, labels) {
  const eventIds = new Set(labels.events?.map(({ id }) => id));
  const estimateLayer = (/** @type {GraphLayer} */ layer) => {
    let links = saved?.[layer] ?? [];
    if (!edits.length) return links;
    for (const edit of edits) {
      const decided = listDecidedLinks(edit, layer, labels);
      const replacedPairs = new Set((edit.reverts ? [...(edit.remove?.[layer] ?? []), ...(edit.add?.[layer] ?? [])] : decided).map(pairKey));
      links = [...links.filter((link) => !replacedPairs.has(pairKey(link))), ...decided];
    }
    const isOnScreen = makeLinkTest(layer, labels[layer]);
    return links.filter((link) => eventIds.has(link.source) && eventIds.has(link.target) && (!isRelating(link) || isOnScreen(link)));
  };
  const [temporal_covers, causal_covers] = [saved?.temporal_covers, saved?.causal_covers].map((ids) => ids?.filter((id) => eventIds.has(id)));
  return { temporal: estimateLayer("temporal"), causal: estimateLayer("causal"), temporal_covers, causal_covers };
}
