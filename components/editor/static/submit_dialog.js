// @ts-check
// The questions that Submit asks about graphs: how much of each to cover, and what to store for unlinked events.

import { GRAPH_NAMES, describePairs, findUnlinkedParts } from "./coverage.js";
import { counted, el, write } from "./dom.js";
import { before, offer } from "./order.js";

/**
 * @typedef {import("./coverage.js").GraphCoverage} GraphCoverage
 * @typedef {import("./coverage.js").Mode} Mode
 */

const UNRELATED_WORDS = { temporal: "have no order", causal: "have no causal link" };

/** The radio buttons for how one graph is submitted. */
export class ModePicker {
  /** @type {Map<Mode, {row: HTMLElement, input: HTMLInputElement, label: HTMLElement, note: HTMLElement}>} */
  #options = new Map();
  #legend = el("legend");

  /**
   * @param {GraphCoverage} coverage
   * @param {boolean} canSkip False in a task, where Submit covers every layer.
   */
  constructor(coverage, canSkip) {
    this.layer = coverage.layer;
    this.canSkip = canSkip;
    for (const mode of /** @type {Mode[]} */ (["decisions", "partial", "complete", "skip"])) {
      const [input, label, note] = [el("input", { type: "radio", name: coverage.layer, value: mode }), el("span"), el("small")];
      this.#options.set(mode, { row: el("label", {}, input, el("span", {}, label, " ", note)), input, label, note });
    }
    this.element = el("fieldset", {}, this.#legend, [...this.#options.values()].map(({ row }) => row));
    this.update(coverage);
  }

  /** @returns {Mode} */
  get mode() {
    return [...this.#options].find(([, { input }]) => input.checked)?.[0] ?? "skip";
  }

  /**
   * Display the counts of `coverage`. Its default is selected if no displayed option is.
   * @param {GraphCoverage} coverage
   */
  update({ layer, linkCount, counts, shownMode, hasModelLinks, defaultMode }) {
    const { openCount } = counts.partial;
    write(this.#legend, `${GRAPH_NAMES[layer]} (${counted(linkCount, "link")})`);
    const asShown = hasModelLinks ? "As shown: I checked every link" : "As shown";
    const labels = {
      decisions: (counts.decisions.judgedCount > 0 || !this.canSkip) && "Only my decisions",
      partial: (openCount > 0 || shownMode === "partial") && asShown,
      complete: openCount > 0 ? `As shown, and the other pairs ${UNRELATED_WORDS[layer]}` : shownMode === "complete" && asShown,
      skip: this.canSkip && "Leave it out",
    };
    for (const [mode, { row, input, label, note }] of this.#options) {
      row.hidden = !labels[mode];
      if (row.hidden) input.checked = false;
      write(label, labels[mode] || "");
      write(note, mode === "skip" ? "" : describePairs(counts[mode]));
    }
    const fallback = this.#options.get(labels[defaultMode] ? defaultMode : "decisions");
    if (fallback && !this.element.querySelector(":checked")) fallback.input.checked = true;
  }
}

/**
 * Open the dialog of `pickers`. It follows the counts as edits are saved, and calls `reopen` if a run changes the labels.
 * @param {any} bench The `Workbench`.
 * @param {{title: string, pickers: ModePicker[], rows?: HTMLElement[], choices: object[], getCoverage: (layer: GraphCoverage["layer"]) => GraphCoverage, reopen: () => void}} question
 */
export function askForModes(bench, { title, pickers, rows = [], choices, getCoverage, reopen }) {
  const getProposalState = () => JSON.stringify([bench.store.view.proposal_id, bench.store.view.proposed, bench.store.view.run, bench.store.revision]);
  const proposalState = getProposalState();
  const onDraw = () => {
    if (getProposalState() === proposalState) return pickers.forEach((picker) => picker.update(getCoverage(picker.layer)));
    bench.dialog.close();
    reopen();
  };
  bench.ask({ title, body: el("div", { class: "ticks" }, pickers.map(({ element }) => element), rows), choices, onDraw });
}

/**
 * Return a `before` link from each event to each event in the next row.
 * @param {Map<string, [number, number]>} positions The row and the column of each event.
 * @param {string[]} eventIds
 */
function listRowLinks(positions, eventIds) {
  /** @type {Map<number, string[]>} */
  const idsByRow = new Map();
  for (const id of eventIds) {
    const [row] = positions.get(id) ?? [Infinity];
    idsByRow.set(row, [...(idsByRow.get(row) ?? []), id]);
  }
  const rows = [...idsByRow].sort(([a], [b]) => a - b).map(([, ids]) => ids);
  return rows.slice(1).flatMap((targets, index) => rows[index].flatMap((source) => targets.map((target) => before(source, target))));
}

/**
 * Ask what to store for the events that no link joins to the rest of the order, if there are any.
 * @param {any} bench The `Workbench`.
 * @param {(mode: Mode) => void} submitAs Continues the Submit with the order in `mode`.
 * @returns {boolean} Whether it asked.
 */
export function askAboutUnlinked(bench, submitAs) {
  const { store, graph } = bench;
  const unlinked = findUnlinkedParts(store);
  if (!unlinked) return false;
  const [mainPart, ...otherParts] = unlinked.parts;
  const otherIds = otherParts.flat();
  const rowLinks = listRowLinks(graph.places, unlinked.parts.flat()).filter(unlinked.isUnjudged);
  const linkRows = () => {
    graph.commit("link", { temporal: offer(store.labels.temporal ?? [], rowLinks) });
    submitAs("complete");
  };
  const asRows = rowLinks.length && !store.view.text ? [{ label: "Order them from top to bottom, as shown: submit", run: linkRows }] : [];
  const asUnordered = { label: "They have no order: submit", run: () => submitAs("complete") };
  const asOpen = { label: "Leave their pairs open: submit", run: () => submitAs("partial") };
  const isEmpty = mainPart.length === 1;
  const [first, ...rest] = isEmpty ? [asUnordered, ...asRows, asOpen] : [...asRows, asUnordered, asOpen];
  const subject = otherIds.length > 1 ? `${bench.quoted(otherIds[0])} and ${counted(otherIds.length - 1, "other event")} have` : `${bench.quoted(otherIds[0])} has`;
  graph.show("temporal");
  bench.selected = isEmpty ? {} : { event: otherIds[0] };
  bench.ask({ title: isEmpty ? "No event is before another yet." : `${subject} no link to the rest of the order.`, choices: [{ ...first, look: "primary" }, ...rest] });
  return true;
}
