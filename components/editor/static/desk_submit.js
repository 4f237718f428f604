// Submit in a task or on the Review page, where it covers the desk's layers whole. What looks unfinished is asked about first.

import { GRAPH_NAMES, buildSubmitOptions, describeCoverage, getGraphCoverage } from "./coverage.js";
import { counted } from "./dom.js";
import { inTextOrder } from "./patch.js";
import { askAboutShownGraphs } from "./submit.js";
import { ModePicker, askAboutUnlinked, askForModes } from "./submit_dialog.js";
import { listTimelineIds } from "./temporal_graph.js";

const NAMES = { events: "the events", ...GRAPH_NAMES, context: "times and places", answers: "the answers" };

export function deskSummary(bench) {
  const { store, queue } = bench;
  // Submitting again can change gold on Review, but not in a task.
  if (store.submitted && (queue || store.goldStatus !== "superseded")) return "";
  const coverages = new Map(store.view.layers.filter((layer) => layer in GRAPH_NAMES).map((layer) => [layer, getGraphCoverage(bench, layer)]));
  if ([...coverages.values()].some(({ hasUncheckedProposal }) => hasUncheckedProposal)) return "Submit asks what to cover";
  return `Submit covers ${store.view.layers.map((layer) => (coverages.has(layer) ? describeCoverage(coverages.get(layer)) : NAMES[layer])).join(", ")}`;
}

/** `accepted` names the doubts that the person has already waved through, and `chosen` has the mode that they chose for each graph. */
export function deskSubmit(bench, { accepted = [], chosen = {}, alwaysAsk = false } = {}) {
  const { store, graph, labels } = bench;
  const { layers, cards, differences } = store.view;
  const graphs = graph.editors.map(({ layer }) => layer).filter((layer) => bench.allows(layer));
  const again = (doubt, modes) => () => deskSubmit(bench, { accepted: [...accepted, doubt], chosen: { ...chosen, ...modes } });
  const confirm = (doubt, title, label, first) => {
    bench.ask({ title, choices: [{ label, look: "primary", run: () => (first?.(), again(doubt)()) }] });
  };
  const doubts = (doubt, holds) => holds && !accepted.includes(doubt);
  const several = listTimelineIds(labels).length > 1;

  const unseen = several && !differences && graphs.find((layer) => !graph.seen.has(layer));
  if (unseen) return graph.show(unseen), (bench.pane = graph), bench.select({}), bench.hint(`Now check ${NAMES[unseen]}, and submit again.`), graph.focus();

  const coverages = Object.fromEntries(graphs.filter((layer) => labels[layer]).map((layer) => [layer, getGraphCoverage(bench, layer)]));
  const modes = { ...Object.fromEntries(Object.values(coverages).map(({ layer, shownMode }) => [layer, shownMode])), ...chosen };
  if (doubts("modes", alwaysAsk || Object.values(coverages).some(({ hasUncheckedProposal }) => hasUncheckedProposal))) {
    const pickers = Object.values(coverages).map((coverage) => new ModePicker(coverage, false));
    return askForModes(bench, {
      title: "Tick what you have checked. Only that is submitted.",
      pickers,
      choices: [
        { label: "Submit what is ticked", look: "primary", run: () => again("modes", Object.fromEntries(pickers.map(({ layer, mode }) => [layer, mode])))() },
        { label: "Submit all of it", run: again("modes") },
      ],
      getCoverage: (layer) => getGraphCoverage(bench, layer),
      reopen: () => deskSubmit(bench, { alwaysAsk: true }),
    });
  }
  if (askAboutShownGraphs(bench, modes, again())) return;

  const unsettled = bench.settling.openCount;
  if (doubts("differences", unsettled)) return confirm("differences", `${counted(unsettled, "difference")} not settled. Gold will hold only what is on screen.`, "Submit as it is");
  // A partial graph with no judged pair would submit nothing.
  const isEmpty = (layer) => modes[layer] === "partial" && !coverages[layer].counts.partial.judgedCount;
  const asksAbout = (layer) => several && !differences && !(layer in chosen);
  const submitOrderAs = (temporal) => again("order", { temporal })();
  if (asksAbout("temporal") && (modes.temporal === "complete" || isEmpty("temporal")) && askAboutUnlinked(bench, submitOrderAs)) return;
  if (asksAbout("causal") && isEmpty("causal")) {
    const choices = [
      { label: "There are no causes: submit", look: "primary", run: again("causes", { causal: "complete" }) },
      { label: "Leave the pairs open: submit", run: again("causes", { causal: "partial" }) },
    ];
    return bench.ask({ title: "No event causes another yet.", choices });
  }
  // An adjudicator settles only the times, places and answers that someone gave.
  const unjudged = bench.allows("context") && !differences ? inTextOrder(labels.events ?? []).filter(({ id }) => !labels.context_covers?.includes(id)) : [];
  if (unjudged.length) {
    bench.selected = { event: unjudged[0].id };
    const none = () => store.commit("none", { ...labels, context_covers: labels.events.map(({ id }) => id) });
    return confirm("context", `No time or place is marked for ${counted(unjudged.length, "event")}, starting with ${bench.quoted(unjudged[0].id)}.`, "They have none: submit", none);
  }
  const unanswered = differences ? 0 : cards.length - (labels.answers?.length ?? 0);
  if (doubts("answers", unanswered > 0)) return confirm("answers", `${counted(unanswered, "question")} not answered.`, "Submit without them");

  const covers = [
    ...["events", "temporal", "causal"].filter((layer) => layers.includes(layer) && labels[layer]),
    ...(bench.allows("context") ? labels.context_covers ?? [] : []).map((id) => `context:${id}`),
    ...(labels.answers ?? []).map(({ question }) => `answers:${question}`),
  ];
  if (!covers.length) return bench.complain("There is nothing to submit here. Skip it, or flag it for the curator.");
  store.submit(covers, buildSubmitOptions(labels, modes));
  bench.queue?.step("next");
}
