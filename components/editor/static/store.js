// One annotator's work on one document: the server's view, the edits not yet confirmed, and undo.

import { estimateDecisions } from "./decisions.js";
import { randomId } from "./dom.js";
import { outbox, workOf } from "./outbox.js";
import { applyPatch, diff, explicit, linkKey } from "./patch.js";
import { refusedStore } from "./refused_store.js";
import { getGraph } from "./temporal_graph.js";

const UNDO_DEPTH = 200;
const MAX_STORED_REMOVED_KEYS = 1000;
const GRAPH_LAYERS = ["temporal", "causal"];

export class Store {
  /** What the panes keep beside the labels, such as where nodes are. Undo restores it too. */
  scene = {};
  /** The keys of the links that the person's edits in this tab have removed. */
  removedLinkKeys = new Set();
  /** For each graph layer, the id of the proposal that was on screen at its last edit in this tab. */
  editedProposals = {};
  /** Each entry is {id, patch, scene, verdicts, proposal}, where `id` is that of the edit to revert. */
  #undo = [];
  #redo = [];
  /** The ids of the undo and redo edits that revert an edit made on an earlier proposal. */
  #staleRevertIds = new Set();
  #submitId;

  constructor(workspace, view, { onChange, onSaved }) {
    this.view = view;
    this.onChange = onChange;
    this.key = `whenwhy:${workspace}:history:${workOf(view)}`;
    this.#derive();
    const kept = JSON.parse(sessionStorage.getItem(this.key));
    if (kept?.revision === this.revision && kept.version === view.version) {
      [this.#undo, this.#redo, this.scene] = [kept.undo, kept.redo, kept.scene];
    } else if (kept) this.refresh();
    [this.removedLinkKeys, this.editedProposals, this.#submitId] = [new Set(kept?.removedLinkKeys), kept?.editedProposals ?? {}, kept?.submitId];
    if (!this.canUndo && !this.canRedo) this.#pushRestore(view);

    this.listening = new AbortController();
    const { signal } = this.listening;
    window.addEventListener("focus", () => this.refresh(), { signal });
    refusedStore.addEventListener("change", () => this.onChange(), { signal });
    outbox.addEventListener("answer", ({ detail: { work, view, edits, rejected = {}, isReapplied } }) => {
      if (work === workOf(this.view)) {
        const isRefused = edits.some(({ id, action }) => id in rejected && action !== "flag");
        if (isRefused || (isReapplied && view)) {
          this.#forget();
          if (view) this.view = { ...this.view, position: view.position }; // the draft may have been reset
        }
        if (view) {
          this.#answered(view, edits);
          onSaved(edits.filter(({ id }) => !(id in rejected)));
        } else if (isRefused) this.#derive();
      }
      this.onChange();
    }, { signal });
  }

  close() {
    this.listening.abort();
  }

  get isClosed() {
    return this.listening.signal.aborted;
  }

  /** The person's answers to guided questions and to differences. */
  get verdicts() {
    return this.unsaved.findLast((edit) => edit.verdicts)?.verdicts ?? this.view.verdicts;
  }

  get unsaved() {
    return outbox.pending(this.view).map((entry) => entry.edit);
  }

  get revision() {
    return this.unsaved.at(-1)?.id ?? this.view.revision ?? null;
  }

  get submitted() {
    return this.view.submitted && !this.unsaved.length;
  }

  /** "gold" if the screen was submitted and gold holds that, "superseded" if gold has changed since, "waiting" or null. */
  get goldStatus() {
    const { gold_status: status } = this.view;
    return this.submitted || (status === "superseded" && !this.unsaved.length) ? status : null;
  }

  /** Whether the last edit is a Submit made in this tab, which gold holds. It may cover only a part of the screen. */
  get isLastSubmitGold() {
    return this.view.gold_status === "gold" && this.view.revision === this.#submitId && !this.unsaved.length;
  }

  get hasPendingSubmit() {
    return this.unsaved.at(-1)?.action === "submit";
  }

  /** The units that this annotator has changed or submitted. */
  get touched() {
    const units = ({ add = {}, remove = {}, covers = [] }) => [
      ...covers,
      ...[add, remove].flatMap((side) => [
        ...Object.keys(side),
        ...[...(side.context_covers ?? []), ...(side.context ?? []).map((value) => value.event)].map((id) => `context:${id}`),
      ]),
    ];
    return new Set([...this.view.touched, ...this.unsaved.flatMap(units)]);
  }

  get canUndo() {
    return this.#undo.length > 0;
  }

  get canRedo() {
    return this.#redo.length > 0;
  }

  /** A view from the page, which may have been read before our latest edits were saved. */
  show(view) {
    if (view.position >= this.view.position) return this.#accept(view);
    this.view = { ...this.view, run: view.run, sample: view.sample };
    this.refresh();
  }

  async refresh() {
    const { view } = await outbox.exchange(this.view).catch(() => ({}));
    if (view && !this.isClosed) this.#answered(view, []), this.onChange();
  }

  /**
   * Make these the labels on screen, as one edit. `moved` is the id of the event that the gesture moved, and
   * `decides` lists the temporal links that the person explicitly answered.
   */
  commit(action, labels, scene = {}, verdicts, { moved, decides } = {}) {
    const patch = verdicts || decides ? { ...diff(this.labels, labels), verdicts } : diff(this.labels, labels);
    const id = randomId(16);
    if (patch) this.#pushUndo(id, patch);
    this.scene = { ...this.scene, ...scene };
    this.#send(patch && { id, action, ...patch, moved, decides });
  }

  /** `options` has the fields `decisions_only` and `partial_layers`. */
  submit(covers, options) {
    this.#submitId = randomId(16);
    this.#send({ id: this.#submitId, action: "submit", covers, ...options });
  }

  /** Away from a desk an answer is gold at once, so it is changed by another answer and not by undo. */
  answer(question, answer) {
    const answers = [...(this.labels.answers ?? []).filter((given) => given.question !== question), { question, answer }];
    if (this.view.desk) return this.commit("set answer", { ...this.labels, answers });
    this.#send({ action: "answer", covers: [`answers:${question}`], ...diff(this.labels, { ...this.labels, answers }) });
  }

  /** Resolves once every edit so far has been saved. */
  saved() {
    return outbox.saved(this.view.annotator);
  }

  undo() {
    this.#revert("undo", this.#undo, this.#redo);
  }

  redo() {
    this.#revert("redo", this.#redo, this.#undo);
  }

  #revert(action, from, to) {
    const entry = from.pop();
    if (!entry) return;
    const patch = { remove: entry.patch.add, add: entry.patch.remove, verdicts: entry.verdicts };
    const id = randomId(16);
    to.push({ id, patch, scene: this.scene, verdicts: entry.verdicts && this.verdicts, proposal: entry.proposal });
    if (entry.proposal && entry.proposal !== this.view.proposal_id) this.#staleRevertIds.add(id);
    this.scene = entry.scene;
    this.#send({ id, action, ...patch, reverts: entry.id });
  }

  #send(edit) {
    const { version, run, sample, proposed, proposal_id } = this.view;
    if (edit) {
      this.labels = this.#applyEdit(this.labels, edit);
      outbox.push(this.view, { id: randomId(16), revision: this.revision, version, run, sample, proposed, proposal_id, ...edit }, this.labels);
      this.decisions = estimateDecisions(this.view.decisions, this.unsaved, this.labels);
      for (const layer of GRAPH_LAYERS) {
        for (const link of edit.remove?.[layer] ?? []) this.removedLinkKeys.add(linkKey(link));
        const isEdited = edit.remove?.[layer] || edit.add?.[layer] || (layer === "temporal" && edit.decides);
        if (isEdited && !edit.reverts) this.editedProposals[layer] = proposal_id;
      }
    }
    this.onChange();
    // The last few steps outlive a refresh. More would crowd out other documents' in sessionStorage.
    const removedLinkKeys = [...this.removedLinkKeys].slice(-MAX_STORED_REMOVED_KEYS);
    const kept = { revision: this.revision, version, scene: this.scene, removedLinkKeys, editedProposals: this.editedProposals, submitId: this.#submitId };
    const history = JSON.stringify({ ...kept, undo: this.#undo.slice(-25), redo: this.#redo.slice(-25) });
    try {
      sessionStorage.setItem(this.key, history);
    } catch {
      for (const key of Object.keys(sessionStorage)) if (key.startsWith("whenwhy:")) sessionStorage.removeItem(key);
    }
  }

  #answered(view, edits) {
    if (view.position < this.view.position) return this.#derive();
    const wanted = this.view;
    if (view.run === wanted.run && view.sample === wanted.sample) return this.#accept(view, edits);
    // The run on screen changed while these edits were on their way.
    this.#accept({ ...view, run: wanted.run, sample: wanted.sample }, edits);
    if (edits.length) this.refresh();
  }

  #accept(view, edits = []) {
    const ours = [this.view.revision, ...[...edits, ...this.unsaved].map((edit) => edit.id)];
    const isForeign = !ours.includes(view.revision);
    const isRestoreOfOurs = view.last_edit && view.position === this.view.position + 1 && !edits.length;
    if ((isForeign && !isRestoreOfOurs) || view.version !== this.view.version) this.#forget();
    this.view = view;
    if (isForeign) this.#pushRestore(view);
    this.#derive();
  }

  /** If the last edit of `view` is a restore from History, which the server made, let Undo revert it. */
  #pushRestore({ last_edit: edit }) {
    if (edit && edit.id === this.revision) this.#pushUndo(edit.id, { remove: edit.remove, add: edit.add });
  }

  #pushUndo(id, patch) {
    const entry = { id, patch, scene: this.scene, verdicts: patch.verdicts && this.verdicts, proposal: this.view.proposal_id };
    [this.#undo, this.#redo] = [[...this.#undo.slice(1 - UNDO_DEPTH), entry], []];
  }

  #forget() {
    [this.#undo, this.#redo] = [[], []];
  }

  #derive() {
    this.labels = this.unsaved.reduce((labels, edit) => this.#applyEdit(labels, edit), explicit(this.view.labels));
    this.decisions = estimateDecisions(this.view.decisions, this.unsaved, this.labels);
  }

  /** A patch made on an earlier proposal can close a cycle in this one. The order then waits for the server's view. */
  #applyEdit(labels, edit) {
    const result = applyPatch(labels, edit);
    // As on the server, a graph that starts blank on a passage is partial.
    const newLayers = this.view.text ? GRAPH_LAYERS.filter((layer) => result[layer] && !labels[layer]) : [];
    if (newLayers.length) result.partial_layers = [...(labels.partial_layers ?? []), ...newLayers];
    return this.#staleRevertIds.has(edit.id) && getGraph(result.temporal ?? []).hasCycle ? { ...result, temporal: labels.temporal } : result;
  }
}
