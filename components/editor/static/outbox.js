// Edits on their way to the server. Each stays in localStorage until the server has answered for it,
// so it survives a change of document, a refresh, a closed tab and a server that is down.

import { refusedStore } from "./refused_store.js";

const RETRY_MS = 1000;
const BATCH = 100;

export const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));
/** Names one person's work on one document at one desk. */
export const workOf = ({ document, annotator, desk }) => JSON.stringify([document, annotator, desk]);
const isFlag = (entry) => entry.edit.action === "flag";

class Outbox extends EventTarget {
  entries = [];
  tokens = new Map();
  /** Why edits are not getting through, if they are not. */
  failing = null;
  #prefix = null;
  #sending = false;

  /** `token` lets this page write as `annotator`. */
  connect(workspace, annotator, token) {
    this.tokens.set(annotator, token);
    const prefix = `whenwhy:${workspace}:edit:`;
    if (prefix !== this.#prefix) {
      this.#prefix = prefix;
      refusedStore.load(workspace);
      this.entries = Object.keys(localStorage)
        .filter((key) => key.startsWith(prefix))
        .map((key) => JSON.parse(localStorage.getItem(key)))
        .sort((a, b) => a.order - b.order);
    }
    this.#flush();
  }

  pending(view) {
    return this.entries.filter((entry) => workOf(entry) === workOf(view) && !isFlag(entry));
  }

  /** Return the comment of the latest unsent flag on the document of `view`, or undefined if there is none. */
  getPendingFlag(view) {
    return this.entries.findLast((entry) => workOf(entry) === workOf(view) && isFlag(entry))?.edit.comment;
  }

  countOf(annotator) {
    return this.entries.filter((entry) => entry.annotator === annotator).length;
  }

  /** Resolves once the server has answered for every edit of theirs so far. */
  async saved(annotator) {
    while (this.countOf(annotator)) await new Promise((resolve) => this.addEventListener("answer", resolve, { once: true }));
  }

  /** `labels` are those on screen after `edit`. */
  push(view, edit, labels) {
    const { document, annotator, desk } = view;
    const order = Math.max(Date.now(), (this.entries.at(-1)?.order ?? 0) + 1);
    const entry = { document, annotator, desk, order, edit };
    this.entries.push(entry);
    this.#flush();
    try {
      localStorage.setItem(this.#prefix + edit.id, JSON.stringify(entry));
    } catch {
      // The browser's storage is full. The edit is still on its way, and is not shown as saved until it is.
    }
    refusedStore.saveSnapshot(entry, view, labels);
  }

  /** An error that `isFinal` is a refusal, which trying again would not change. */
  async post(route, annotator, body) {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${this.tokens.get(annotator)}` };
    const response = await fetch(new URL(`../${route}`, import.meta.url), { method: "POST", headers, body: JSON.stringify(body) }).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (response?.ok && answer) return answer;
    const refusal = { 400: "The server refused the request.", 403: "Your access link is no longer valid.", 413: "The request is too large." }[response?.status];
    throw Object.assign(new Error(answer?.error ?? refusal ?? "Server unreachable."), { isFinal: !!refusal });
  }

  /** Save edits, if any, and get the view that follows them. */
  exchange({ document, annotator, desk, run, sample }, edits = []) {
    return this.post("edits", annotator, { document, desk, run, sample, edits });
  }

  /** Send a refused batch again. The server rebases its edits onto the current revision and text. */
  async reapply(batch) {
    const { document, annotator, desk, edits, snapshot } = batch;
    if (isFlag({ edit: edits[0] })) return this.#sendFlag(batch, edits[0]).then(() => this.#emitAnswer(batch, { edits, isReapplied: true }));
    if (this.pending(batch).length) throw new Error("Later edits to this document are still being saved.");
    const { run, sample } = edits.at(-1);
    const answer = await this.post("reapply", annotator, { document, desk, run, sample, edits, name: snapshot?.id });
    return this.#emitAnswer(answer.view, { ...answer, edits, isReapplied: true });
  }

  async #sendFlag({ document, annotator, desk }, { comment }) {
    await this.post("queue", annotator, { desk, action: "flag", document, comment });
    return {};
  }

  #emitAnswer(draft, answer) {
    this.dispatchEvent(new CustomEvent("answer", { detail: { ...answer, work: workOf(draft) } }));
    return answer;
  }

  /** Remove answered `entries`. Those with a reason in `rejected` move to the refused store. */
  #dequeue(entries, rejected = {}) {
    this.entries = this.entries.filter((entry) => !entries.includes(entry));
    const refused = entries.filter(({ edit }) => edit.id in rejected);
    const isStored = !refused.length || refusedStore.addEntries(refused, rejected[refused[0].edit.id]);
    for (const entry of entries) if (isStored || !refused.includes(entry)) localStorage.removeItem(this.#prefix + entry.edit.id);
    if (isStored && !this.entries.some((entry) => workOf(entry) === workOf(entries[0]))) refusedStore.deleteSnapshot(entries[0]);
  }

  async #flush() {
    if (this.#sending) return;
    this.#sending = true;
    for (let first; (first = this.entries.find((entry) => this.tokens.has(entry.annotator))); ) {
      const entries = isFlag(first) ? [first] : this.pending(first).slice(0, BATCH);
      const edits = entries.map((entry) => entry.edit);
      let answer = {};
      try {
        answer = await (isFlag(first) ? this.#sendFlag(first, first.edit) : this.exchange({ ...first, ...edits.at(-1) }, edits));
        this.failing = null;
      } catch (error) {
        this.failing = error.isFinal ? null : error.message;
        if (error.isFinal) answer = { rejected: Object.fromEntries(edits.map(({ id }) => [id, error.message])) };
      }
      if (!this.failing) this.#dequeue(entries, answer.rejected);
      this.#emitAnswer(first, { ...answer, edits: this.failing ? [] : edits });
      if (this.failing) await pause();
    }
    this.#sending = false;
  }
}

export const outbox = new Outbox();
