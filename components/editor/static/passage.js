// The span editor: marks events, times and places in the passage.
// What is selected is {event, value, range}: an event, one of its values, and a stretch of text.

import { fillBar } from "./commands.js";
import { el, randomId } from "./dom.js";
import { Text } from "./offsets.js";
import { PassageView } from "./passage_view.js";
import { contextKey, inTextOrder, lookOf, valueWords } from "./patch.js";

const KINDS = { time: "time", location: "place" };
const FIRST_STEP = "Click a word or drag over a phrase, and mark it as an event.";
const same = (a, b) => String(a) === String(b);
const holds = (item, point) => item.span && item.span[0] <= point && point < item.span[1];
const overlaps = (a, b) => a[0] < b[1] && b[0] < a[1];

export class Passage {
  view = new PassageView();

  constructor(bench) {
    this.bench = bench;
    this.element = this.view.element;
    // The browser's own selection is not used: it does not snap to words, and dies when the text is drawn again.
    this.view.text.addEventListener("mousedown", (down) => down.button === 0 && (down.preventDefault(), this.#pressed(down)));
  }

  get #events() {
    return this.bench.labels.events ?? [];
  }

  get #context() {
    return this.bench.labels.context ?? [];
  }

  get #event() {
    return this.#events.find((event) => event.id === this.bench.selected.event);
  }

  get #value() {
    return this.#context.find((value) => contextKey(value) === this.bench.selected.value);
  }

  focus() {
    this.view.page.focus({ preventScroll: true });
  }

  draw() {
    const { bench } = this;
    if (this.text?.text !== bench.store.view.text) {
      this.text = new Text(bench.store.view.text);
      delete bench.selected.range;
    }
    const [event, value, { range }] = [this.#event, this.#value, bench.selected];
    const own = event ? bench.valuesOf(event.id) : [];
    const marks = [
      ...this.#events.map((other) => ({ span: other.span, classes: ["event", other === event && "on", lookOf(other)].filter(Boolean).join(" ") })),
      ...bench.askedSpans.map((span) => ({ span, classes: "asked" })),
      ...this.#context.map((other) => ({
        span: other.span,
        classes: [other.kind, own.includes(other) && `lit-${other.kind}`, other === value && "chosen", lookOf(other)].filter(Boolean).join(" "),
      })),
      { span: range, classes: "range" },
    ];
    const arcs = event?.span ? own.filter(({ span }) => span).map(({ span, kind }) => ({ from: event.span, to: span, kind })) : [];
    this.view.draw(this.text, marks.filter(({ span }) => span), arcs);
    this.#drawValues(event, own);

    const shown = range ?? value?.span ?? event?.span ?? bench.askedSpans[0];
    if (shown && !same(shown, this.shown)) this.view.reveal(shown);
    this.shown = shown;
  }

  #drawValues(event, own) {
    const judged = this.bench.labels.context_covers?.includes(event?.id);
    const state = JSON.stringify([event?.id, judged, own, this.bench.selected.value]);
    if (state === this.valuesState) return;
    this.valuesState = state;
    this.view.values.hidden = !this.bench.allows("context");
    if (!judged) return this.view.values.replaceChildren(event ? "Its time and place are not known yet." : "");
    this.view.values.replaceChildren(...Object.entries({ time: "When", location: "Where" }).flatMap(([kind, heading]) => {
      const chips = el("span", { class: "selection" });
      fillBar(chips, own.filter((value) => value.kind === kind).map((value) => ({
        label: valueWords(value),
        look: `chip ${kind}`,
        pressed: value === this.#value,
        run: () => (this.bench.select({ event: event.id, value: contextKey(value) }), this.focus()),
      })));
      return [el("b", {}, heading), chips.children.length ? chips : "none"];
    }));
  }

  // Selecting

  #pressed(down) {
    const { bench } = this;
    const [anchor, piece] = [this.view.pointAt(down), down.target.dataset.start];
    const listening = new AbortController();
    const on = (type, handler) => window.addEventListener(type, handler, { signal: listening.signal });
    let dragged = false;
    this.focus();
    on("mousemove", (move) => {
      const at = this.view.pointAt(move);
      if (anchor === undefined || at === undefined || !(dragged ||= Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) > 4)) return;
      const range = this.text.snap([Math.min(anchor, at), Math.max(anchor, at)], move.altKey);
      if (range && !same(range, bench.selected.range)) bench.select({ ...bench.selected, range });
    });
    on("mouseup", () => {
      listening.abort();
      if (!dragged) this.#clicked(+piece, anchor);
    });
  }

  /** `start` is that of the piece of text that was clicked, and `caret` the nearest gap between letters. */
  #clicked(start, caret) {
    const { bench } = this;
    const letter = [caret, caret - 1].find((at) => at >= 0 && at < this.text.length && /[\p{L}\p{N}]/u.test(this.text.slice([at, at + 1])));
    const word = Number.isNaN(start) || letter === undefined ? undefined : this.text.snap([letter, letter + 1]);
    // Clicks go through what lies there: events, the selected event's values, then other events' values to link.
    const { event } = bench.selected;
    const values = this.#context.filter((value) => holds(value, start));
    const choices = [
      ...this.#events.filter((other) => holds(other, start)).map(({ id }) => ({ event: id })),
      ...values.filter((value) => value.event === event).map((value) => ({ event, value: contextKey(value) })),
      ...values.filter((value) => value.event !== event).map((value) => (this.#event ? { event, range: value.span } : { event: value.event, value: contextKey(value) })),
    ];
    const current = choices.findIndex((choice) => JSON.stringify(choice) === JSON.stringify(bench.selected));
    const [choice = { event, value: bench.selected.value, range: word }] = choices.slice((current + 1) % (choices.length || 1));
    if (bench.graph.picking && !choice.value && !choice.range && choices.length) bench.graph.clickedEvent(choice.event);
    else bench.select(choice);
  }

  #walk(direction, extend) {
    const { range } = this.bench.selected;
    const from = range ?? this.#value?.span ?? this.#event?.span ?? [0, 0];
    const moved = extend && range ? this.text.nudge(range, 1, direction) : this.text.next(from[+(direction > 0)], direction);
    if (moved) this.bench.select({ ...this.bench.selected, range: moved });
  }

  #nextEvent(direction) {
    const events = inTextOrder(this.#events);
    const at = events.indexOf(this.#event);
    this.bench.select({ event: events.at(at < 0 ? Math.min(direction, 0) : (at + direction) % events.length).id });
  }

  #nextValue() {
    const [{ id }, keys] = [this.#event, this.bench.valuesOf(this.#event.id).map(contextKey)];
    this.bench.select({ event: id, value: keys[keys.indexOf(this.bench.selected.value) + 1] });
  }

  // Edits

  #commit(action, changes, selected) {
    this.bench.selected = selected;
    this.bench.store.commit(action, { ...this.bench.labels, ...changes });
    this.bench.draw();
    this.focus();
  }

  /** The same span is the same event, so marking one twice just selects it. */
  #markEvent() {
    const span = this.bench.selected.range;
    const known = this.#events.find((event) => same(event.span, span));
    const event = known ?? { id: `e-${randomId(4)}`, text: this.text.slice(span), span };
    this.#commit("mark event", { events: known ? this.#events : [...this.#events, event] }, { event: event.id });
  }

  /** Give the selected event these values, which also says that it has no others. */
  #setValues(action, values, chosen) {
    const { id } = this.#event;
    const context = [...this.#context.filter((value) => value.event !== id), ...new Map(values.map((v) => [contextKey(v), v])).values()];
    const covers = [...new Set([...(this.bench.labels.context_covers ?? []), id])];
    this.#commit(action, { context, context_covers: covers }, { event: id, value: chosen && contextKey(chosen) });
  }

  #put(action, kind, span, replaced) {
    // A normalized `value` belongs to its span: it is shared with another event, and dropped when the span changes.
    const known = this.#context.filter((other) => other.kind === kind && same(other.span, span));
    const own = known.find((other) => other.event === this.#event.id);
    const value = own ?? { event: this.#event.id, kind, text: this.text.slice(span), span, value: known.find((other) => other.value)?.value };
    const rest = this.bench.valuesOf(value.event).filter((other) => other !== replaced);
    this.#setValues(action, [...rest, value], replaced && value);
  }

  /** Give the selected value, or else the selected event, another span. */
  #resize(span) {
    const [event, value] = [this.#event, this.#value];
    if (value) return this.#put("resize value", value.kind, span, value);
    if (this.#events.some((other) => same(other.span, span))) return;
    const resized = { ...event, text: this.text.slice(span), span };
    this.#commit("resize event", { events: this.#events.map((other) => (other === event ? resized : other)) }, { event: event.id });
  }

  get status() {
    const [event, value, { range }] = [this.#event, this.#value, this.bench.selected];
    const name = event && this.bench.quoted(event.id);
    if (!this.bench.allows("context") && !range) return name ?? (this.bench.allows("events") ? FIRST_STEP : "");
    if (range) return `Mark “${this.text.slice(range)}” as${event ? ` a new event, or as a time or place of ${name}` : ""}:`;
    if (value) return `“${value.text}”, a ${KINDS[value.kind]} of ${name}`;
    return event ? `${name}: select text to add a time or a place.` : this.bench.allows("events") ? FIRST_STEP : "Click an event to give it a time or a place.";
  }

  get commands() {
    const { bench } = this;
    const [event, value] = [this.#event, this.#value];
    const range = bench.editable && bench.selected.range;
    const chosen = bench.editable && !range && (value ?? event);
    const span = (value ?? event)?.span;
    const own = event ? bench.valuesOf(event.id) : [];
    const none = bench.labels.context_covers?.includes(event?.id) && !own.length;
    const layer = value ? "context" : "events";
    const nudge = (label, key, side, direction) => ({
      label, help: `Move the span's ${side ? "end" : "start"} a word ${direction > 0 ? "on" : "back"}`, keys: [key], layer, group: "selection",
      when: !!chosen && !!span, run: () => this.#resize(this.text.nudge(span, side, direction)),
    });
    const remove = () => (value ? this.#setValues("remove value", own.filter((other) => other !== value)) : bench.graph.remove());
    return [
      ...[["ArrowLeft", -1], ["ArrowRight", 1]].flatMap(([key, direction]) => [
        { help: "Select the next word", keys: [key], when: bench.editable, run: () => this.#walk(direction, false) },
        { help: "Select a word more or less", keys: [`Shift+${key}`], when: bench.editable, run: () => this.#walk(direction, true) },
      ]),
      ...[["ArrowUp", -1], ["ArrowDown", 1]].map(([key, direction]) => ({ help: "Go to another event", keys: [key], when: this.#events.length > 0, run: () => this.#nextEvent(direction) })),
      { help: "Go to the event's next time or place", keys: ["V"], when: own.length > 0, run: () => this.#nextValue() },
      { label: "Event", help: "Mark the selected text as an event", keys: ["E", "Enter"], layer: "events", group: "selection", look: "primary", when: !!range, run: () => this.#markEvent() },
      { label: "Time", help: "Mark it as a time of the selected event", keys: ["T"], layer: "context", group: "selection", when: !!range && !!event, run: () => this.#put("add value", "time", range) },
      { label: "Place", help: "Mark it as a place of the selected event", keys: ["P"], layer: "context", group: "selection", when: !!range && !!event, run: () => this.#put("add value", "location", range) },
      { label: "Resize to this", help: "Give the selected span these ends", keys: ["R"], layer, group: "selection", when: !!range && !!span && overlaps(range, span), run: () => this.#resize(range) },
      nudge("←[", "[", 0, -1), nudge("[→", "]", 0, 1), nudge("←]", ",", 1, -1), nudge("]→", ".", 1, 1),
      { label: "Has none", help: "Say that the event has no time and no place", keys: ["0"], layer: "context", group: "selection", when: !!chosen && !value && !none, run: () => this.#setValues("none", []) },
      { label: "Remove", help: "Remove the selected time, place or event", keys: ["Delete", "Backspace"], layer, group: "selection", when: !!chosen, run: remove },
      { help: "Make the event one with another mention of it", keys: ["M"], layer: "events", when: !!chosen && !value && this.#events.length > 1, run: () => bench.graph.merge() },
      { label: "Rename", help: "Change the event's label", keys: ["F2"], layer: "events", group: "selection", when: !!chosen && !value, run: () => bench.graph.rename() },
    ];
  }
}
