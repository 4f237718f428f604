// The graph pane: what the two graphs share, and which commands apply to what is selected.
// Its `editor` says what a gesture does to the graph that is shown.

import { CausalEditor, asOrder } from "./causal_editor.js";
import { randomId } from "./dom.js";
import { listDrawnLinks } from "./drawn_links.js";
import { listenForDrags } from "./graph_drag.js";
import { GraphView, describeLink, describeState } from "./graph_view.js";
import { fitted, layOut, neighbour, placed, withoutEmptyRows } from "./layout.js";
import * as order from "./order.js";
import { OrderEditor } from "./order_editor.js";
import { inTextOrder, linkKey, nameOf } from "./patch.js";
import { getGraph, isRelating } from "./temporal_graph.js";

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** Both graphs are drawn on the order's layout, so that nothing moves between them. Without an order, on the causes'. */
const backbone = ({ temporal, causal }) => (temporal?.some(isRelating) ? getGraph(temporal).reduceLinks(temporal) : asOrder(causal ?? []));

export class Graph {
  showRemoved = true;
  /** Whether a dense order is drawn with the links that the others imply. */
  showImplied = false;
  /** Links with less confidence than this are hidden. */
  least = 0;
  /** While a command waits for its second event: {from, prompt, cursor, then}. */
  picking = null;
  /** The layers that have been on screen. */
  seen = new Set();

  constructor(bench) {
    this.bench = bench;
    this.editors = [new OrderEditor(this), new CausalEditor(this)];
    if (this.editors.some(({ layer }) => bench.allows(layer))) this.editors = this.editors.filter(({ layer }) => bench.allows(layer));
    else this.editors.pop();
    this.showWhatThereIs();
    this.view = new GraphView(!!bench.store.view.text);
    this.element = this.view.element;
    listenForDrags(this);
    this.element.addEventListener("dblclick", ({ target }) => target.closest(".node") && bench.editable && bench.allows("events") && this.rename());
    this.element.addEventListener("focusin", ({ target }) => {
      const byKeyboard = target.matches(".node:focus-visible") && !this.picking && !bench.selected.link;
      if (byKeyboard && bench.selected.event !== target.dataset.event) bench.select({ event: target.dataset.event });
    });
  }

  get editable() {
    return this.bench.editable && this.bench.allows(this.editor.layer);
  }

  get links() {
    return this.editor.links;
  }

  /** The order, unless there are only causes to see, or the run on screen proposes only those. */
  showWhatThereIs() {
    const { labels, view } = this.bench.store;
    const source = view.proposal.temporal || view.proposal.causal ? view.proposal : labels;
    this.editor = this.editors[0];
    if (!source.temporal && source.causal) this.show("causal");
  }

  show(layer) {
    this.editor = this.editors.find((editor) => editor.layer === layer) ?? this.editor;
  }

  isHidden = (link) => isRelating(link) && link.confidence < this.least;

  #signature({ temporal, causal }) {
    return temporal?.some(isRelating) ? backbone({ temporal }).map(linkKey).sort().join() : causal?.some(isRelating) ? `causes of ${this.bench.store.view.run}` : "";
  }

  draw(highlighted) {
    const { labels, store, selected } = this.bench;
    const events = inTextOrder(labels.events ?? []);
    // Places belong to the links that they were made for. Links from elsewhere, such as a new run, are laid out anew.
    const mark = this.#signature(labels);
    const kept = this.bench.editable && store.scene.signature === mark && (!!mark || !this.bench.passage);
    this.places = kept ? fitted(new Map(store.scene.places), events) : layOut(events, backbone(labels));
    if (this.bench.editable) store.scene = { ...store.scene, places: [...this.places], signature: mark };

    this.seen.add(this.editor.layer);
    Object.assign(this, listDrawnLinks(this, highlighted));
    this.view.draw({
      events, places: this.places, links: this.drawn, selected, highlighted, asked: this.bench.asked, editable: this.editable, editor: this.editor,
      name: (id) => this.bench.name(id), detail: (id) => this.bench.detail(id), cursor: this.picking?.cursor,
    });
  }

  focus() {
    const { event, from } = this.bench.selected;
    (this.view.nodes.get(this.picking?.cursor ?? event ?? from) ?? this.element).focus();
  }

  // Gestures

  clickedEvent(id) {
    if (this.picking) this.#picked(id);
    else this.bench.select({ event: id });
  }

  clickedLink(key) {
    this.picking = null;
    this.bench.select({ link: key });
  }

  dragging(id, drop) {
    this.bench.hint(id && this.editor.dragHint(id, drop));
  }

  describe(link) {
    return describeLink(link, (id) => this.bench.quoted(id));
  }

  /** With null for `places`, the graph is laid out anew. `options` are those of `Store.commit`. */
  commit(action, changes, places = this.places, options = {}) {
    const labels = { ...this.bench.labels, ...changes };
    this.bench.store.commit(action, labels, { places: [...(places ?? layOut(labels.events, backbone(labels)))], signature: this.#signature(labels) }, undefined, options);
    this.bench.pane.focus();
  }

  unlink(link) {
    this.bench.selected = { event: link.source };
    this.commit("unlink", { [this.editor.layer]: order.without(this.links, link) });
  }

  pick(prompt, then) {
    const from = this.bench.selected.event;
    const cursor = neighbour(this.places, from, [1, 0]) ?? [...this.places.keys()].find((id) => id !== from);
    this.picking = { from, cursor, then, prompt: `${this.bench.quoted(from)} ${prompt}… Click it, or use the arrows and Enter.` };
    this.bench.draw();
    this.focus();
  }

  #picked(id) {
    const { from, then } = this.picking;
    this.picking = null;
    if (id === from) this.bench.draw();
    else then(from, id);
  }

  #walk(direction) {
    const from = this.picking?.cursor ?? this.bench.selected.event ?? this.bench.selected.from;
    const to = this.places.has(from) ? (neighbour(this.places, from, direction) ?? from) : [...this.places.keys()][0];
    if (this.picking) this.picking.cursor = to;
    else this.bench.selected = { event: to };
    this.bench.draw();
    this.focus();
  }

  #nextLink() {
    const { event, from = event, link } = this.bench.selected;
    const keys = this.drawn.filter((drawn) => order.touches(drawn.link, from)).map((drawn) => linkKey(drawn.link));
    if (keys.length) this.bench.select({ link: keys[(keys.indexOf(link) + 1) % keys.length], from });
  }

  /** Why an event cannot have this name, if it cannot. */
  #nameProblem(name, id) {
    const same = (event) => event.id !== id && !event.span && [event.text, nameOf(event)].some((text) => text.toLowerCase() === name.toLowerCase());
    if (!name) return "An event needs a name.";
    if (this.bench.labels.events?.find((event) => event.id === id)?.span) return undefined; // its span tells it apart
    const taken = (this.bench.labels.events ?? []).find(same);
    return taken && `${this.bench.quoted(taken.id)} already is, or began as, that event.`;
  }

  #add() {
    const after = this.editable && this.editor.move && this.bench.selected.event;
    const prompt = after ? `New event after ${this.bench.quoted(after)}` : "New event";
    this.bench.askText(prompt, "", (text) => this.#nameProblem(text), (text) => {
      const id = `e-${randomId(4)}`;
      const events = [...(this.bench.labels.events ?? []), { id, text }];
      this.bench.selected = { event: id };
      if (!after) return this.commit("add event", { events });
      this.commit("add event", { events, temporal: order.move(this.links, id, "after", after) }, placed(this.places, id, "after", after), { moved: id });
    });
  }

  rename() {
    const id = this.bench.selected.event;
    this.bench.askText("Rename the event", this.bench.name(id), (text) => this.#nameProblem(text, id), (text) => {
      const renamed = (event) => (event.id === id ? { ...event, label: text === event.text ? undefined : text } : event);
      this.commit("rename event", { events: this.bench.labels.events.map(renamed) });
    });
  }

  remove() {
    const id = this.bench.selected.event;
    this.bench.selected = { event: neighbour(this.places, id, [1, 0]) ?? neighbour(this.places, id, [-1, 0]) };
    const places = new Map([...this.places].filter(([other]) => other !== id));
    this.commit("remove event", order.removeEvent(this.bench.labels, id), withoutEmptyRows(places));
  }

  merge() {
    this.bench.pane = this;
    this.pick("is the same event as", (id, into) => {
      this.bench.selected = { event: into };
      this.commit("merge events", order.mergeEvents(this.bench.labels, id, into), null);
    });
  }

  // Commands: {label, keys, run, when, group}. The bars, the keyboard and the list of keys all come from these.

  /** What is selected, in words, or what the editor is waiting for. */
  get status() {
    const drawn = this.drawn.find(({ link }) => linkKey(link) === this.bench.selected.link);
    const { event } = this.bench.selected;
    if (this.picking || drawn) return this.picking?.prompt ?? [this.describe(drawn.link), ...describeState(drawn)].join(", ");
    if (this.places.has(event)) return this.bench.quoted(event);
    if (!this.editable) return "";
    return this.editor.status(this.drawn.some(({ flag }) => flag));
  }

  /** These apply whichever pane is in use. */
  get tabs() {
    const show = (editor) => () => {
      [this.editor, this.picking, this.bench.pane] = [editor, null, this];
      this.bench.select({ event: this.bench.selected.event });
    };
    return this.editors.length < 2 ? [] : [
      ...this.editors.map((editor) => ({ label: editor.title, group: "tabs", when: true, pressed: editor === this.editor, run: show(editor) })),
      { help: "Show the other graph", keys: ["G"], when: true, run: show(this.editors.find((editor) => editor !== this.editor)) },
    ];
  }

  get commands() {
    const { selected } = this.bench;
    const ready = this.bench.editable && !this.picking;
    const onEvent = ready && this.places.has(selected.event);
    const { link, state } = (ready && this.drawn.find((drawn) => linkKey(drawn.link) === selected.link)) || {};
    const live = !!link && !["removed", "disputed"].includes(state);
    const cancel = () => ((this.picking = null), this.bench.draw(), this.focus());
    return [
      { label: "Add event", keys: ["N"], layer: "events", group: "tools", when: ready, run: () => this.#add() },
      { label: "Tidy", help: "Lay the graph out anew", keys: ["T"], group: "tools", when: ready && this.places.size > 0, run: () => this.commit("tidy", {}, null) },
      ...Object.entries(ARROWS).map(([key, direction]) => ({ help: "Go to another event", keys: [key], when: true, run: () => this.#walk(direction) })),
      { keys: ["Enter", "Space"], when: !!this.picking, run: () => this.#picked(this.picking.cursor) },
      { label: "Cancel", keys: ["Escape"], group: "selection", when: !!this.picking, run: cancel },
      ...this.editor.commands({ ready, withOthers: onEvent && this.places.size > 1, link: live ? link : undefined }).map((command) => ({ ...command, layer: this.editor.layer })),
      { label: "Rename", help: "Rename the event", keys: ["F2", "Enter"], layer: "events", group: "selection", when: onEvent, run: () => this.rename() },
      { label: "Merge…", help: "Make the event one with another mention of it", keys: ["M"], layer: "events", group: "selection", when: onEvent && this.places.size > 1, run: () => this.merge() },
      { label: "Remove", help: "Remove the event", keys: ["Delete", "Backspace"], layer: "events", group: "selection", when: onEvent, run: () => this.remove() },
      { help: "Select the event's next link", keys: ["E"], when: onEvent || (!!link && !!selected.from), run: () => this.#nextLink() },
      { label: "Delete", help: "Delete the link", keys: ["Delete", "Backspace"], group: "selection", when: live, run: () => this.unlink(link) },
      { label: "Restore", help: "Restore a removed link", keys: ["Enter"], group: "selection", when: !!link && !live, run: () => this.editor.link(link.source, link.target, link.relation) },
    ];
  }
}
