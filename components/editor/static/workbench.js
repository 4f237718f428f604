// The workbench: the labels, the selection and the commands that its panes share.

import { Bars } from "./bars.js";
import { keyList, keyName } from "./commands.js";
import { deskSubmit, deskSummary } from "./desk_submit.js";
import { Dialog } from "./dialog.js";
import { counted, el, randomId } from "./dom.js";
import { Graph } from "./graph.js";
import { Guide } from "./guide.js";
import { preventRepeatedEnter, recordKeyPress } from "./key_debounce.js";
import { Passage } from "./passage.js";
import { diff, explicit, nameOf, valueWords } from "./patch.js";
import { Prompt } from "./prompt.js";
import { Questions } from "./questions.js";
import { Settling } from "./settle.js";
import { Store } from "./store.js";
import { submit, summary } from "./submit.js";

const SOURCES = { labels: "Yours", proposal: "Model's", gold: "Gold", compared: "Differences" };

export class Workbench {
  selected = {};
  source = "labels";
  #hint = null;
  /** The sources that the page wants laid over each other. */
  #compared;
  /** What has been asked of the page and not yet answered: {request, resolve}. It takes one at a time. */
  #requests = [];

  /** What is being asked of the person: {events, spans, title, note, commands}. */
  #prompt = null;

  /** In a task, the `queue` stands in for the page. */
  constructor(parent, data, queue) {
    this.queue = queue;
    this.#compared = data.compared;
    if (data.compared) this.source = "compared";
    this.store = new Store(data.workspace, data.view, {
      onChange: () => this.draw(),
      // The rest of the page shows the events and the scores, so it needs to hear when those change.
      onSaved: (edits) => {
        if (queue) return;
        if (!data.view.desk && edits.some(({ action }) => action === "mark event")) this.request({ kind: "marked" });
        else if (edits.some((edit) => edit.covers || edit.add?.events || edit.remove?.events)) this.page.setTriggerValue("saved", true);
      },
    });
    this.graph = new Graph(this);
    this.guide = new Guide(this);
    this.settling = new Settling(this);
    this.strip = new Prompt();
    this.passage = data.view.text ? new Passage(this) : null;
    this.questions = (data.view.text && !data.view.desk) || data.view.cards.length ? new Questions(this) : null;
    /** The pane whose commands the keys and the selection bar give. */
    this.pane = ((this.allows("events") || !this.graph.editable) && this.passage) || this.graph;
    this.graph.element.hidden = !!this.passage && !["events", "temporal", "causal"].some((layer) => this.allows(layer));
    for (const pane of [this.passage, this.graph]) {
      const enter = () => this.pane !== pane && !this.graph.picking && ((this.pane = pane), this.bars.draw());
      for (const type of ["pointerdown", "focusin"]) pane?.element.addEventListener(type, enter);
    }
    this.dialog = new Dialog(() => (this.draw(), this.pane.focus()));
    this.bars = new Bars(this);
    const left = (this.passage || this.questions) && el("div", { class: "left" }, this.passage?.element, this.questions?.element);
    this.element = el("div", { class: "workbench", tabindex: -1, onkeydown: (key) => this.#onKey(key) },
      this.bars.top, this.strip.element, el("div", { class: "panes" }, left, this.graph.element, this.dialog.element, this.bars.notice), this.bars.foot);
    this.element.addEventListener("keydown", preventRepeatedEnter, { capture: true });
    parent.append(this.element);
    new ResizeObserver(() => requestAnimationFrame(() => this.store.isClosed || this.draw())).observe(this.element);
  }

  update(data, page) {
    const { run, sample, proposed } = this.store.view;
    [this.page, this.#compared] = [page, data.compared];
    if (run !== data.view.run || sample !== data.view.sample || !this.#labelsOf(this.source)) this.source = data.compared ? "compared" : "labels";
    this.element.classList.toggle("stage", !!data.stage);
    this.store.show(data.view);
    if (!proposed.length && data.view.proposed.length > 1) this.graph.showWhatThereIs();
    if (data.answer?.id && data.answer.id === this.#requests[0]?.request.id) this.#answered(data.answer.problem);
    this.draw();
  }

  /** Ask something of the page, which reads the saved labels. Resolves to why it could not be done, if it could not. */
  async request(request, { quiet } = {}) {
    await this.store.saved();
    const problem = await new Promise((resolve) => {
      // The page does not run again to answer for a dialog, so nothing waits for one.
      const named = { ...request, id: randomId(8) };
      if (!this.#requests.length) this.page.setStateValue("request", named);
      if (request.kind !== "trace") this.#requests.push({ request: named, resolve });
    });
    if (problem && !quiet) this.complain(problem);
    return problem;
  }

  #answered(problem) {
    this.#requests.shift().resolve(problem);
    if (this.#requests.length) this.page.setStateValue("request", this.#requests[0].request);
  }

  close() {
    this.store.close();
    this.element.remove();
  }

  // What the panes use

  get editable() {
    return this.source === "labels";
  }

  /** Whether a layer is part of the work here. */
  allows(layer) {
    return this.store.view.layers?.includes(layer) ?? true;
  }

  /** The ids of the events that are being asked about. */
  get asked() {
    return this.#prompt?.events ?? [];
  }

  get askedSpans() {
    const events = this.asked.map((id) => this.labels.events?.find((event) => event.id === id)?.span);
    return [...events, ...(this.#prompt?.spans ?? [])].filter(Boolean);
  }

  complain(problem) {
    this.bars.complain(problem);
    this.draw();
  }

  name(id) {
    const event = this.labels.events?.find((event) => event.id === id);
    return event ? nameOf(event) : "";
  }

  quoted(id) {
    const letters = [...this.name(id)];
    return `“${letters.length > 40 ? `${letters.slice(0, 39).join("")}…` : letters.join("")}”`;
  }

  valuesOf(id) {
    return (this.labels.context ?? []).filter((value) => value.event === id);
  }

  /** An event's times and places, in a line. */
  detail(id) {
    const { only } = this.labels.events.find((event) => event.id === id);
    if (only) return `only in ${only}`;
    if (!this.labels.context_covers?.includes(id)) return "";
    return this.valuesOf(id).map(valueWords).join(" · ") || "no time or place";
  }

  select(selected) {
    [this.selected, this.#hint] = [selected, null];
    this.dialog.close();
    this.draw();
  }

  hideBelow(least) {
    this.graph.least = least;
    this.draw();
  }

  hint(text) {
    this.#hint = text;
    this.bars.drawStatus();
  }

  ask(question) {
    this.dialog.ask(question);
    this.draw();
  }

  askText(...question) {
    this.dialog.askText(...question);
  }

  /** The labels that are shown. */
  get labels() {
    return this.editable ? this.store.labels : this.#other;
  }

  #other = {};

  get compared() {
    return this.#compared ?? this.store.view.compared;
  }

  #labelsOf(source) {
    return source === "compared" ? this.compared?.labels : this.store.view[source];
  }

  draw() {
    if (!this.editable) this.#other = explicit(this.#labelsOf(this.source));
    this.#prompt = this.settling.prompt ?? this.guide.prompt;
    this.passage?.draw();
    this.strip.draw(this.#prompt, this.passage?.text, this.askedSpans);
    this.questions?.draw();
    this.graph.draw(this.dialog.highlighted);
    this.bars.draw();
    this.queue?.drawProgress();
    this.dialog.onDraw?.();
  }

  /** What Submit would do, in a line. */
  get summary() {
    return (this.store.view.desk ? deskSummary : summary)(this);
  }

  get status() {
    if (this.editable) return this.#hint ?? this.pane.status;
    return this.source === "compared" ? "A letter marks what only some have. To correct it, choose Yours." : `${SOURCES[this.source]} labels, to look at only.`;
  }

  /** The labels on screen, with whatever the source that is shown says of the graphs, times and places. */
  get #adopted() {
    const [mine, theirs] = [this.store.labels, this.labels];
    const known = (id) => mine.events?.some((event) => event.id === id);
    const links = (layer) => theirs[layer]?.filter((link) => known(link.source) && known(link.target)) ?? mine[layer];
    const judged = new Set(theirs.context_covers?.filter(known));
    return {
      ...mine,
      temporal: links("temporal"),
      causal: links("causal"),
      context: [...(mine.context ?? []).filter((v) => !judged.has(v.event)), ...(theirs.context ?? []).filter((v) => judged.has(v.event))],
      context_covers: [...new Set([...(mine.context_covers ?? []), ...judged])],
    };
  }

  #adopt() {
    const labels = this.#adopted;
    this.source = "labels";
    this.store.commit("adopt", labels);
  }

  get commands() {
    const { store, graph, editable } = this;
    const show = (source) => () => ((this.source = source), (graph.picking = null), this.select({}));
    const has = (source) => source === "labels" || ["temporal", "causal", "context", ...(source === "compared" ? ["events", "answers"] : [])].some((layer) => this.#labelsOf(source)?.[layer]);
    const sources = Object.entries(SOURCES).filter(([source]) => has(source) || (!store.view.desk && source !== "compared"));
    const travel = (direction) => () => ((graph.picking = null), store[direction](), this.pane.focus());
    const toggleRemoved = () => ((graph.showRemoved = !graph.showRemoved), this.draw());
    const toggleImplied = () => ((graph.showImplied = !graph.showImplied), this.draw());
    const canSubmit = editable && !!this.summary && !store.hasPendingSubmit;
    const hasGraph = ["temporal", "causal"].some((layer) => store.labels[layer] && this.allows(layer));
    const chooseAndSubmit = () => (store.view.desk ? deskSubmit(this, { alwaysAsk: true }) : submit(this, true));
    return [
      ...(this.#prompt?.commands ?? []),
      ...(this.questions?.commands ?? []),
      { label: "Undo", keys: ["Mod+Z"], group: "tools", when: editable && store.canUndo, run: travel("undo") },
      { label: "Redo", keys: ["Mod+Shift+Z", "Mod+Y"], group: "tools", when: editable && store.canRedo, run: travel("redo") },
      ...this.pane.commands,
      ...graph.tabs,
      ...this.guide.commands,
      ...(this.queue?.commands ?? []),
      { label: "?", help: "List the keys", keys: ["?"], group: "tools", when: true, run: () => this.ask({ title: "Keys", body: keyList(this.commands) }) },
      ...(sources.length > 1 ? sources : []).map(([source, label]) => ({ label, group: "sources", when: has(source), pressed: source === this.source, run: show(source) })),
      { label: "Use these as yours", group: "selection", when: !editable && this.source !== "compared" && !!diff(store.labels, this.#adopted), run: () => this.#adopt() },
      { label: "Submit", help: this.queue ? "Submit, and go to the next document" : "Submit as gold", keys: ["Mod+Enter"], group: "finish", look: "primary", once: true, when: canSubmit, run: () => (store.view.desk ? deskSubmit : submit)(this) },
      { keys: ["Escape"], when: true, run: () => this.select({}) },
      { label: graph.showRemoved ? "Hide removed" : "Show removed", group: "toggles", when: graph.removedCount > 0, run: toggleRemoved },
      { label: graph.showImplied ? "Hide implied" : `Show ${counted(graph.impliedCount, "implied link")}`, group: "toggles", when: graph.impliedCount > 0, run: toggleImplied },
      { label: "Submit as…", help: "Choose between the graph as shown and only your decisions", keys: ["Mod+Shift+Enter"], group: "toggles", when: canSubmit && hasGraph, run: chooseAndSubmit },
    ].filter(({ layer }) => !layer || this.allows(layer));
  }

  #onKey(key) {
    key.stopPropagation(); // Streamlit has shortcuts of its own
    const name = keyName(key);
    if (key.target.matches("button") && ["Enter", "Space"].includes(name)) return;
    if (key.target === this.bars.slider && name.startsWith("Arrow")) return;
    const command = this.commands.find(({ keys, when }) => when && keys?.includes(name));
    if (command) key.preventDefault();
    if (command && recordKeyPress(name, key.timeStamp) && command.once) return;
    // A held key must not answer or submit what has not been seen yet.
    if (!key.repeat || /Arrow|Mod\+(Shift\+)?[ZY]/.test(name)) command?.run();
  }
}
