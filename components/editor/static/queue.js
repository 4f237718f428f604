// A task's queue. The next document is fetched ahead, so it shows as soon as this one is submitted or skipped.

import { fillBar } from "./commands.js";
import { deskSubmit } from "./desk_submit.js";
import { counted, el, randomId, write } from "./dom.js";
import { outbox, pause } from "./outbox.js";
import { refusedStore } from "./refused_store.js";
import { Workbench } from "./workbench.js";

const HOW = {
  events: "Events: click a word or drag over a phrase, then press E.",
  temporal: "Order: time runs down. Drag an event to where it belongs, or press Q to be asked about one pair at a time.",
  causal: "Causes: drag from a cause to its effect.",
  context: "Time and place: click an event, select words, then press T or P.",
  answers: "Questions: press Y or N for each.",
};

export class Queue {
  place = {};
  #steps = Promise.resolve();
  /** The keys of the submitted documents that have later edits. */
  #changed = new Set();
  /** The error message of the latest step, if it failed. */
  #error = null;
  #listeners = new AbortController();

  constructor(parent, data) {
    this.data = data;
    this.title = el("h2", { dir: "auto" });
    this.progress = el("progress", { "aria-label": "Your progress" });
    this.counts = el("span", { class: "counts", role: "status" });
    this.buttons = el("div", { class: "tools" });
    this.flag = el("p", { class: "flagged", dir: "auto", hidden: true });
    this.end = el("div", { class: "end", hidden: true });
    this.element = el("div", { class: "queue" }, el("div", { class: "bar" }, this.title, this.progress, this.counts, this.buttons), this.flag, this.end);
    parent.append(this.element);
    // A reapplied Submit or flag changes the counts.
    const refresh = ({ detail }) => detail.isReapplied && this.step("open");
    outbox.addEventListener("answer", refresh, { signal: this.#listeners.signal });
    this.step("open", { document: +new URL(location).searchParams.get("item") || null })
      .then(() => this.bench && !this.place.can_go_back && !this.bench.store.view.position && this.#guidelines());
  }

  close() {
    this.closed = true;
    this.#listeners.abort();
    this.bench?.close();
    this.element.remove();
  }

  step(action, more) {
    const { annotator, task } = this.data;
    const body = { desk: task.desk, action, document: this.bench?.store.view.document, ...more };
    const isForward = ["next", "skip"].includes(action);
    const previous = { place: this.place, view: this.bench?.store.view, editIds: this.bench?.store.unsaved.map(({ id }) => id) ?? [] };
    if (isForward && this.upcoming) {
      this.place = { ...this.place, state: "open", comment: null, can_go_back: true };
      this.#show(this.upcoming);
    }
    if (action !== "open" || more) this.upcoming = null;
    const send = async () => {
      await outbox.saved(annotator);
      // Return to a document whose edits or Submit were refused.
      const isRefused = refusedStore.listBatches(annotator).some(({ edits }) => edits.some(({ id }) => previous.editIds.includes(id)));
      if (isForward && isRefused) body.action = "open";
      while (!this.closed) {
        try {
          const { place, view, upcoming, changed } = await outbox.post("queue", annotator, body);
          if (this.#steps !== sent || this.closed) return; // a later step will say where they are
          // The server counts changed documents as open. drawProgress does that itself, to include unsent edits.
          const submitted = { submitted: place.submitted + changed.length, left: place.left - changed.length };
          const state = changed.includes(place.document) ? "submitted" : place.state;
          [this.place, this.upcoming, this.#changed, this.#error] = [{ ...place, ...submitted, state }, upcoming, new Set(changed), null];
          return this.#show(view);
        } catch (error) {
          this.#error = error.message;
          if (error.isFinal && isForward && previous.view && this.#steps === sent && !this.closed) {
            this.place = previous.place;
            this.#show(previous.view);
          }
          this.drawProgress();
          if (error.isFinal) return;
          await pause();
        }
      }
    };
    const sent = (this.#steps = this.#steps.then(send));
    return sent;
  }

  #show(view) {
    const isNew = view?.document !== this.bench?.store.view.document;
    if (isNew) {
      this.bench?.close();
      this.bench = view && new Workbench(this.element, { ...this.data, view }, this);
    }
    this.bench?.update({ view });
    const address = new URL(location);
    view ? address.searchParams.set("item", view.document) : address.searchParams.delete("item");
    history.replaceState(history.state, "", address);
    this.#draw(view);
    if (isNew) this.bench?.pane.focus();
  }

  /** Whether the document on screen was submitted and has later edits. */
  get #isChanged() {
    const store = this.bench?.store;
    return !!store && this.place.state === "submitted" && !store.submitted && !store.hasPendingSubmit;
  }

  drawProgress() {
    const { submitted, skipped, left } = this.place;
    const view = this.bench?.store.view;
    if (this.#isChanged) this.#changed.add(view.document);
    else this.#changed.delete(view?.document);
    const changedCount = this.#changed.size;
    Object.assign(this.progress, { max: submitted + skipped + left || 1, value: submitted - changedCount || 0 });
    const counts = [`${submitted - changedCount} submitted`, changedCount && `${changedCount} changed since Submit`, skipped && `${skipped} skipped`, `${left} left`];
    write(this.counts, this.#error ?? counts.filter(Boolean).join(" · "));
    this.flag.hidden = !this.#comment;
    this.flag.textContent = `⚑ Flagged: ${this.#comment}`;
  }

  get #comment() {
    return (this.bench && outbox.getPendingFlag(this.bench.store.view)) ?? this.place.comment;
  }

  #saveFlag(comment) {
    const { view, labels } = this.bench.store;
    outbox.push(view, { id: randomId(16), action: "flag", comment }, labels);
    this.bench.draw();
    this.step("open");
  }

  /** Run the step `action`. If the document has edits since its Submit, ask first. */
  #leaveDocument(action) {
    if (!this.#isChanged) return this.step(action);
    this.bench.ask({
      title: "You changed this document after submitting it. The changes count only once you submit them.",
      choices: [
        { label: "Submit the changes", look: "primary", run: () => ((this.bench.source = "labels"), deskSubmit(this.bench)) },
        { label: "Leave them unsubmitted", run: () => this.step(action) },
      ],
    });
  }

  #draw(view) {
    const { skipped, held } = this.place;
    this.title.textContent = view ? view.title || view.name : "";
    this.drawProgress();
    fillBar(this.buttons, this.commands);
    this.end.hidden = !!view;
    if (view) return;
    const button = (action, label, more) => el("button", { type: "button", onclick: () => this.step(action, more) }, label);
    const [changedDocument] = this.#changed;
    const isAllSaved = !changedDocument && !refusedStore.countEdits(this.data.annotator);
    this.end.replaceChildren(el("div", {},
      el("h2", {}, "You have reached the end of this task."),
      el("p", {}, held ? `${counted(held, "document")} that others have open may come to you if they are left for half an hour.` : isAllSaved ? "All that you submitted is saved." : "Some of your changes are not submitted."),
      changedDocument && button("open", "Return to your unsubmitted changes", { document: changedDocument }),
      skipped > 0 && button("skipped", "Return to those that you skipped"), held > 0 && button("next", "Look again")));
    (this.end.querySelector("button") ?? this.buttons.firstChild).focus();
  }

  #guidelines() {
    const how = [...this.bench.store.view.layers.map((layer) => HOW[layer]), "Every change is saved. Submit when it is right. Press ? for all the keys."];
    const body = el("div", { class: "guidelines" }, this.data.task.guidelines && el("div", { dir: "auto" }, this.data.task.guidelines), el("ul", {}, how.map((line) => el("li", {}, line))));
    this.bench.ask({ title: "Guidelines", body });
  }

  get commands() {
    const [open, { state, can_go_back }] = [!!this.bench, this.place];
    const flag = () => this.bench.askText("What should the curator know?", this.#comment ?? "", () => undefined, (comment) => this.#saveFlag(comment));
    return [
      { label: "Back", help: "Go back to the document before", keys: ["Shift+B"], when: !!can_go_back, run: () => this.#leaveDocument("back") },
      { label: state === "submitted" ? "Next" : "Skip", help: "Go on without submitting", keys: ["Shift+S"], once: true, when: open, run: () => this.#leaveDocument("skip") },
      { label: "Flag", help: "Flag the document with a comment", keys: ["F"], when: open, run: flag },
      { label: "Guidelines", help: "Show the guidelines", keys: ["H"], when: open, run: () => this.#guidelines() },
    ];
  }
}
