// What Submit covers. Correcting one event's place approves nothing else, so what is not yet reviewed is asked about.

import { GRAPH_NAMES, buildSubmitOptions, describeCoverage, getGraphCoverage } from "./coverage.js";
import { counted, el } from "./dom.js";
import { contextKey, inTextOrder } from "./patch.js";
import { ModePicker, askAboutUnlinked, askForModes } from "./submit_dialog.js";

/** The units on screen: {unit, reviewed}, with the `coverage` of a graph or the `words` of an event's times and places. */
function units(bench) {
  const { labels, touched, view } = bench.store;
  const judged = inTextOrder(labels.events ?? []).filter(({ id }) => labels.context_covers?.includes(id));
  const keys = (source, id) => (source.context ?? []).filter((value) => value.event === id).map(contextKey).sort().join();
  const inGold = (id) => !!view.gold.context && (view.gold.context_covers?.includes(id) ?? view.gold.events.some((event) => event.id === id));
  const coverages = Object.keys(GRAPH_NAMES).filter((layer) => labels[layer]).map((layer) => getGraphCoverage(bench, layer));
  return [
    ...coverages.map((coverage) => ({ unit: coverage.layer, coverage, reviewed: coverage.defaultMode === coverage.shownMode })),
    ...judged.map(({ id }) => ({
      unit: `context:${id}`,
      words: `${bench.quoted(id)}: ${bench.detail(id)}`,
      reviewed: touched.has(`context:${id}`),
      settled: inGold(id) && keys(view.gold, id) === keys(labels, id),
    })),
  ].filter((found) => found.reviewed || !found.settled);
}

const hasChangedEvents = ({ labels, touched, view }) => touched.has("events") || (view.gold.events?.length ?? 0) < (labels.events?.length ?? 0);

/** Gold mentions only its own events, so the events go in too unless gold has just these. */
function withEvents({ store }, chosen) {
  return store.labels.events && (hasChangedEvents(store) || chosen.some((unit) => unit in GRAPH_NAMES)) ? ["events", ...chosen] : chosen;
}

function needsAsking(bench, found) {
  const isUnchecked = ({ unit, coverage }) => coverage && (coverage.hasUncheckedProposal || !bench.graph.seen.has(unit));
  return found.some((entry) => !entry.reviewed && (found.length > 1 || isUnchecked(entry)));
}

/** Whether gold has everything on screen, and not only the part that was submitted. */
export const isAllInGold = (bench, found = units(bench)) => found.every(({ coverage, reviewed, settled }) => (coverage ? coverage.isInGold : reviewed && settled));

/** A line that says what Submit would do. Empty if it would do nothing. */
export function summary(bench) {
  const { store } = bench;
  const found = units(bench);
  if (store.goldStatus === "gold" && isAllInGold(bench, found)) return "";
  if (needsAsking(bench, found)) return "Submit asks what to cover";
  const context = found.filter(({ coverage }) => !coverage).length;
  const parts = [
    withEvents(bench, found.map(({ unit }) => unit)).includes("events") && counted(store.labels.events.length, "event"),
    ...found.filter(({ coverage }) => coverage).map(({ coverage }) => describeCoverage(coverage)),
    context && `the times and places of ${counted(context, "event")}`,
  ].filter(Boolean);
  return parts.length ? `Submit covers ${parts.join(", ")}` : "";
}

/** Nothing becomes gold unseen. */
function askAboutHidden(bench, layers, then) {
  const { graph, labels } = bench;
  const hidden = layers.flatMap((layer) => labels[layer].filter(graph.isHidden));
  const drop = () => graph.commit("unlink", Object.fromEntries(layers.map((layer) => [layer, labels[layer].filter((link) => !hidden.includes(link))])));
  bench.ask({
    title: `The slider hides ${counted(hidden.length, "link")}.`,
    choices: [{ label: "Delete what is hidden, and submit", run: () => (drop(), then()) }, { label: "Show every link", run: () => bench.hideBelow(0) }],
  });
}

/** Ask about the hidden links or the cycle of a graph that `modes` submits as shown, and return whether it asked. */
export function askAboutShownGraphs(bench, modes, then) {
  const { graph, labels } = bench;
  const layers = Object.keys(modes).filter((layer) => labels[layer] && ["partial", "complete"].includes(modes[layer]));
  if (layers.some((layer) => labels[layer].some(graph.isHidden))) return askAboutHidden(bench, layers, then), true;
  return layers.includes("temporal") && graph.editors[0].offerRepairs();
}

/** Submit the graphs in `modes` and the `contextUnits`. `isOrderConfirmed` says that the person chose what unlinked pairs mean. */
function send(bench, modes, contextUnits, isOrderConfirmed) {
  if (askAboutShownGraphs(bench, modes, () => send(bench, modes, contextUnits, isOrderConfirmed))) return;
  const submitAs = (temporal) => send(bench, { ...modes, temporal }, contextUnits, true);
  if (modes.temporal === "complete" && !isOrderConfirmed && askAboutUnlinked(bench, submitAs)) return;
  const covers = withEvents(bench, [...Object.keys(modes).filter((layer) => modes[layer] !== "skip"), ...contextUnits]);
  if (covers.length) bench.store.submit(covers, buildSubmitOptions(bench.store.labels, modes));
}

/** With `alwaysAsk`, the dialog opens even if everything has been reviewed. */
export function submit(bench, alwaysAsk = false) {
  const { store } = bench;
  const found = units(bench);
  const coverages = found.filter(({ coverage }) => coverage).map(({ coverage }) => coverage);
  const contexts = found.filter(({ coverage }) => !coverage);
  const sendAll = () => send(bench, Object.fromEntries(coverages.map(({ layer, shownMode }) => [layer, shownMode])), contexts.map(({ unit }) => unit));
  if (!alwaysAsk && !needsAsking(bench, found)) return sendAll();

  const pickers = coverages.map((coverage) => new ModePicker(coverage, true));
  const boxes = contexts.map(({ reviewed }) => el("input", { type: "checkbox", checked: reviewed }));
  const eventsBox = hasChangedEvents(store) && el("input", { type: "checkbox", checked: store.touched.has("events") });
  const sendTicked = () => {
    const modes = Object.fromEntries(pickers.map(({ layer, mode }) => [layer, mode]));
    const contextUnits = contexts.filter((_, n) => boxes[n].checked).map(({ unit }) => unit);
    if (!contextUnits.length && !eventsBox.checked && pickers.every(({ mode }) => mode === "skip")) return bench.complain("Nothing was ticked, so nothing was submitted.");
    const order = coverages.find(({ layer }) => layer === "temporal");
    send(bench, modes, contextUnits, modes.temporal !== order?.defaultMode);
  };
  askForModes(bench, {
    title: "Tick what you have checked. Only that becomes gold, with the events themselves.",
    pickers,
    rows: [
      eventsBox && el("label", {}, eventsBox, `The ${counted(store.labels.events.length, "event")}, even if nothing else is ticked`),
      contexts.length && el("fieldset", {}, el("legend", {}, "Times and places"), contexts.map(({ words }, n) => el("label", { dir: "auto" }, boxes[n], words))),
    ].filter(Boolean),
    choices: [{ label: "Submit what is ticked", look: "primary", run: sendTicked }, { label: "Submit all of it", run: sendAll }],
    getCoverage: (layer) => getGraphCoverage(bench, layer),
    reopen: () => submit(bench, true),
  });
}
