// What frames the panes: the buttons, the status line, whether edits are saved, the legend and the notice.

import { fillBar } from "./commands.js";
import { counted, el, write } from "./dom.js";
import { AUTHOR_WORDS } from "./graph_view.js";
import { outbox } from "./outbox.js";
import { refusedStore } from "./refused_store.js";
import { isAllInGold } from "./submit.js";
import { isRelating } from "./temporal_graph.js";

export class Bars {
  constructor(bench) {
    this.bench = bench;
    const part = (name, attributes) => (this[name] = el("div", { class: name, ...attributes }));
    this.slider = el("input", { type: "range", min: 0, max: 1, step: 0.05, value: 0, oninput: () => bench.hideBelow(+this.slider.value) });
    this.doubt = el("label", { class: "doubt" }, el("span"), this.slider);
    this.top = [
      el("div", { class: "bar" }, part("tools"), part("sources", { role: "group", "aria-label": "Whose labels" }), part("saving", { role: "status" }), part("finish")),
      el("div", { class: "bar context" }, part("status", { "aria-live": "polite", dir: "auto" }), part("selection"), part("tabs", { role: "group", "aria-label": "Which graph" })),
    ];
    this.foot = el("div", { class: "foot" }, el("div", { class: "bar" }, part("toggles"), this.doubt), el("div", { class: "bar summary" }, part("legend"), part("covers")));
    part("notice", { role: "alert", hidden: true });
  }

  draw() {
    const { commands, editable, graph, summary } = this.bench;
    for (const bar of ["tools", "sources", "tabs", "finish"]) fillBar(this[bar], commands.filter(({ group }) => group === bar));
    for (const bar of ["selection", "toggles"]) fillBar(this[bar], commands.filter(({ group, when }) => group === bar && when));
    this.drawStatus();
    this.#drawSaving();
    this.#drawLegend();
    this.covers.textContent = this.covers.title = editable ? summary : "";
    this.slider.value = graph.least;
    this.doubt.hidden = !graph.links.some((link) => isRelating(link) && link.confidence != null);
    this.doubt.firstChild.textContent = graph.least ? `Below ${Math.round(graph.least * 100)}%: ${graph.links.filter(graph.isHidden).length} hidden` : "Hide doubtful links";
  }

  drawStatus() {
    write(this.status, this.bench.status);
  }

  complain(problem) {
    const dismiss = () => ((this.notice.hidden = true), this.bench.pane.focus());
    this.notice.replaceChildren(problem, el("button", { onclick: dismiss }, "Dismiss"));
    this.notice.hidden = false;
  }

  /** What has become of the work, once every edit is saved. */
  get #savedStatus() {
    const { store, queue } = this.bench;
    if (!store.submitted && !store.view.position) return "";
    if (queue) return store.submitted ? "✓ Submitted" : "✓ Saved, not submitted";
    if (store.goldStatus === "superseded") return "✓ Saved. Gold has changed since your Submit";
    if (store.goldStatus !== "gold") return store.isLastSubmitGold && !store.view.desk ? "✓ Submitted in part" : "✓ Saved";
    return store.view.desk || isAllInGold(this.bench) ? "✓ Submitted as gold" : "✓ Submitted in part";
  }

  #drawSaving() {
    const { store } = this.bench;
    const waiting = outbox.countOf(store.view.annotator);
    const refusedCount = refusedStore.countEdits(store.view.annotator);
    write(this.saving, outbox.failing && waiting ? `${outbox.failing} ${counted(waiting, "edit")} kept in this browser, not saved`
      : waiting ? "Saving…" : refusedCount ? `${counted(refusedCount, "edit")} not saved` : this.#savedStatus);
    this.saving.title = this.saving.textContent;
    this.saving.dataset.waiting = waiting;
  }

  #drawLegend() {
    const { store: { view }, graph: { drawn }, source, editable, compared } = this.bench;
    const authors = Object.keys(AUTHOR_WORDS).filter((author) => drawn.some((entry) => entry.author === author));
    const legend = authors.map((author) => (author === "person" ? ["added", `+ ${AUTHOR_WORDS.person}`] : ["kept", AUTHOR_WORDS[author]]));
    if (drawn.some(({ state }) => state === "removed")) legend.push(["removed", "× removed"]);
    const lettered = source === "compared" || (editable && view.differences?.length);
    const entries = lettered ? [["kept", "shared"], ...compared.letters.map(([name, letter], n) => [n ? "second" : "disputed", `${letter}: ${name}`])]
      : editable ? legend : [];
    this.legend.hidden = !entries.length;
    this.legend.replaceChildren(...entries.map(([look, words]) => el("span", { class: look }, words)));
  }
}
