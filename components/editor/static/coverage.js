// @ts-check
// What a Submit of one graph layer covers: the possible modes, their pair counts, and the default.

import { makeAuthorLookup, makeLinkTest } from "./decisions.js";
import { counted } from "./dom.js";
import { pairKey } from "./patch.js";
import { TemporalGraph, isPartial, isRelating, listTimelineIds } from "./temporal_graph.js";

/**
 * @typedef {import("./temporal_graph.js").Link} Link
 * @typedef {import("./temporal_graph.js").Labels} Labels
 * @typedef {import("./temporal_graph.js").GraphLayer} GraphLayer
 * @typedef {"skip" | "decisions" | "partial" | "complete"} Mode `partial` and `complete` submit the graph as shown.
 * @typedef {{judgedCount: number, openCount: number}} PairCounts
 * @typedef {object} GraphCoverage
 * @property {GraphLayer} layer
 * @property {number} linkCount The number of links that relate their events.
 * @property {Record<Exclude<Mode, "skip">, PairCounts>} counts
 * @property {"partial" | "complete"} shownMode The mode that the labels on screen have.
 * @property {boolean} hasModelLinks
 * @property {boolean} hasUncheckedProposal Whether it has model links that Submit must not assume were checked.
 * @property {Mode} defaultMode
 * @property {boolean} isInGold Whether gold has every link.
 */

export const GRAPH_NAMES = { temporal: "the order", causal: "the causes" };

/** @param {string[]} ids */
const countAllPairs = (ids) => (ids.length * Math.max(0, ids.length - 1)) / 2;

/**
 * Count the pairs that `layer` of `labels` judges, and the pairs on the timeline that it leaves open.
 * @param {Labels} labels
 * @param {GraphLayer} layer
 * @param {string[]} completeIds In a partial layer, the events between which every pair is judged.
 * @returns {PairCounts}
 */
export function countPairs(labels, layer, completeIds = []) {
  const timelineIds = listTimelineIds(labels);
  if (layer === "temporal") {
    const graph = isPartial(labels, layer) ? new TemporalGraph(labels.temporal ?? [], completeIds) : TemporalGraph.fromLabels(labels);
    return { judgedCount: graph.countJudgedPairs(), openCount: countAllPairs(timelineIds) - graph.countJudgedPairs(timelineIds) };
  }
  const [timeline, complete] = [new Set(timelineIds), new Set(isPartial(labels, layer) ? completeIds : timelineIds)];
  const pairs = [...new Map(labels.causal?.map((link) => [pairKey(link), link])).values()];
  const otherPairs = pairs.filter((link) => !complete.has(link.source) || !complete.has(link.target));
  const timelineCount = countAllPairs(timelineIds.filter((id) => complete.has(id))) + otherPairs.filter((link) => timeline.has(link.source) && timeline.has(link.target)).length;
  return { judgedCount: countAllPairs([...complete]) + otherPairs.length, openCount: countAllPairs(timelineIds) - timelineCount };
}

/** @param {PairCounts} counts */
export const describePairs = ({ judgedCount, openCount }) => `${counted(judgedCount, "pair")}, ${openCount || "none"} left open`;

/**
 * Return the links of `layer` on screen, and one for each pair that the person ruled out.
 * @param {any} store
 * @param {GraphLayer} layer
 * @returns {Link[]}
 */
function listJudgments({ labels, decisions }, layer) {
  return [...(labels[layer] ?? []), ...decisions[layer].filter((/** @type {Link} */ link) => !isRelating(link))];
}

/** @type {WeakMap<object, Partial<Record<GraphLayer, GraphCoverage["counts"]>>>} By `Store.decisions`, which changes with the labels. */
const countsCache = new WeakMap();

/**
 * @param {any} store
 * @param {GraphLayer} layer
 */
function getCounts(store, layer) {
  const { labels: { events }, decisions } = store;
  const completeIds = decisions[`${layer}_covers`];
  const cached = countsCache.get(decisions) ?? {};
  countsCache.set(decisions, cached);
  return (cached[layer] ??= {
    decisions: countPairs({ events, [layer]: decisions[layer], partial_layers: [layer] }, layer, completeIds),
    partial: countPairs({ events, [layer]: listJudgments(store, layer), partial_layers: [layer] }, layer, completeIds),
    complete: countPairs({ events, [layer]: store.labels[layer] ?? [] }, layer),
  });
}

/**
 * Work out how `layer` can be submitted. It is selected as shown only if the person has worked on what is shown.
 * @param {any} bench The `Workbench`.
 * @param {GraphLayer} layer
 * @returns {GraphCoverage}
 */
export function getGraphCoverage({ store }, layer) {
  const { labels, view } = store;
  /** @type {Link[]} */
  const links = (labels[layer] ?? []).filter(isRelating);
  const counts = getCounts(store, layer);
  const getAuthor = makeAuthorLookup(store, layer);
  const hasModelLinks = links.some((link) => getAuthor(link) === "model");
  const shownMode = isPartial(labels, layer) ? "partial" : "complete";
  const editedProposal = store.editedProposals[layer];
  const isEditedOnThisProposal = editedProposal === view.proposal_id;
  const hasUncheckedProposal = hasModelLinks && (!!view.text || (!!editedProposal && !isEditedOnThisProposal));
  /** @type {Mode} */
  let defaultMode = counts.decisions.judgedCount ? "decisions" : "skip";
  if (store.touched.has(layer) && !hasUncheckedProposal && (!hasModelLinks || isEditedOnThisProposal)) defaultMode = shownMode;
  const isInGold = !!view.gold[layer] && links.every(makeLinkTest(layer, view.gold[layer]));
  return { layer, linkCount: links.length, counts, shownMode, hasModelLinks, hasUncheckedProposal, defaultMode, isInGold };
}

/**
 * Describe what a Submit of the graph as shown covers.
 * @param {GraphCoverage} coverage
 */
export const describeCoverage = ({ layer, counts, shownMode }) => `${GRAPH_NAMES[layer]} (${describePairs(counts[shownMode])})`;

/**
 * Find the parts of the order that no link joins, if some pair across two of them has not been judged.
 * @param {any} store
 * @returns {{parts: string[][], isUnjudged: (link: Link) => boolean} | null} The event ids of each part, largest first.
 */
export function findUnlinkedParts(store) {
  const timelineIds = listTimelineIds(store.labels);
  /** @type {Link[]} */
  const links = (store.labels.temporal ?? []).filter(isRelating);
  // With every link read as `simultaneous`, two events are related exactly if they are connected.
  const ties = links.map(({ source, target }) => ({ source, target, relation: "simultaneous" }));
  const graph = new TemporalGraph([...ties, ...listJudgments(store, "temporal").filter((link) => !isRelating(link))], store.decisions.temporal_covers);
  if (graph.countJudgedPairs(timelineIds) === countAllPairs(timelineIds)) return null;
  return { parts: graph.groupByComponent(timelineIds).sort((a, b) => b.length - a.length), isUnjudged: (link) => !graph.getRelation(link.source, link.target) };
}

/**
 * Return the fields of a `submit` edit that say how its graphs are submitted.
 * @param {Labels} labels
 * @param {Partial<Record<GraphLayer, Mode>>} modes
 */
export function buildSubmitOptions(labels, modes) {
  const listLayers = (/** @type {Mode} */ mode) => /** @type {GraphLayer[]} */ (Object.keys(modes)).filter((layer) => modes[layer] === mode);
  const [decisionLayers, partialLayers] = [listLayers("decisions"), listLayers("partial")];
  const isAsOnScreen = partialLayers.every((layer) => isPartial(labels, layer)) && !listLayers("complete").some((layer) => isPartial(labels, layer));
  return { decisions_only: decisionLayers.length ? decisionLayers : undefined, partial_layers: isAsOnScreen ? undefined : partialLayers };
}
