// Guided questions. The server picks the pair, and orders the rest around each answer; that comes back as one edit.

import { counted } from "./dom.js";
import { outbox } from "./outbox.js";
import { listTimelineIds } from "./temporal_graph.js";

export class Guide {
  /** The server's last answer, and the revision that it is for. */
  #state = null;
  #busy = false;
  isOn = false;

  constructor(bench) {
    this.bench = bench;
  }

  #toggle() {
    const { bench } = this;
    [this.isOn, this.#state, bench.pane] = [!this.isOn, null, bench.graph];
    bench.graph.show("temporal");
    bench.select({});
    bench.pane.focus();
  }

  async #consult(verdict) {
    const { bench } = this;
    const { store } = bench;
    this.#busy = true;
    try {
      await store.saved();
      const { document, desk, run, sample, annotator } = store.view;
      const { revision } = store;
      const state = await outbox.post("guide", annotator, { document, desk, run, sample, verdict });
      if (revision === store.revision && !store.isClosed) {
        const decides = verdict?.relation === "unsure" ? [] : [verdict];
        if (verdict) store.commit("judge", { ...store.labels, temporal: state.temporal }, {}, state.verdicts, { decides });
        this.#state = { ...state, revision: store.revision };
      }
    } catch (error) {
      this.isOn = false;
      bench.complain(error.message);
    }
    this.#busy = false;
    if (!store.isClosed) bench.draw();
  }

  /** What to ask now, if anything: {events, title, note, commands}. */
  get prompt() {
    const { bench } = this;
    if (!this.isOn || !bench.editable || bench.graph.editor.layer !== "temporal") return null;
    const isFresh = this.#state?.revision === bench.store.revision;
    if (!isFresh && !this.#busy) this.#consult();
    const stop = { label: "Done", help: "Stop the questions", keys: ["Q"], when: true, run: () => this.#toggle() };
    const { question, open, doubts } = this.#state ?? {};
    const { places } = bench.graph;
    if (!question?.every((id) => places.has(id))) return { events: [], title: isFresh ? "Nothing is left to ask. Look it over, and submit." : "…", commands: [stop] };

    const [a, b] = question.toSorted((x, y) => places.get(x)[0] - places.get(y)[0]);
    const size = listTimelineIds(bench.labels).length;
    const answer = (label, key, source, target, relation) => ({
      label, keys: [key], showKey: true, when: true,
      run: () => isFresh && !this.#busy && this.#consult({ source, target, relation }),
    });
    const expected = bench.store.view.proposal.temporal && doubts >= 0.5 ? ` About ${Math.round(doubts)} may be wrong.` : "";
    return {
      events: [a, b],
      title: "Which starts first?",
      note: `${open} of ${counted((size * (size - 1)) / 2, "pair")} still open.${expected}`,
      commands: [
        answer(bench.quoted(a), "1", a, b, "before"), answer(bench.quoted(b), "2", b, a, "before"),
        answer("Together", "3", a, b, "simultaneous"), answer("Either may", "4", a, b, "unordered"), answer("Unsure", "5", a, b, "unsure"),
        stop,
      ],
    };
  }

  get commands() {
    const { bench } = this;
    const when = bench.editable && !this.isOn && bench.allows("temporal") && !bench.store.view.differences && listTimelineIds(bench.labels).length > 1;
    return [{ label: "Next question", help: "Be asked about the pair whose order settles the most", keys: ["Q"], group: "toggles", when, run: () => this.#toggle() }];
  }
}
