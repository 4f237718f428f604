// @ts-check
// Lists an annotator's refused edits, with buttons to reapply, download or discard them.

import { counted, el } from "./dom.js";
import { outbox } from "./outbox.js";
import { refusedStore } from "./refused_store.js";

/** @typedef {import("./refused_store.js").RefusedBatch} RefusedBatch */

/**
 * Capitalize `message` and end it with exactly one full stop.
 * @param {string} message
 */
const formatSentence = (message) => message.charAt(0).toUpperCase() + message.slice(1).replace(/\.*$/, ".");

/** @param {RefusedBatch} batch */
const getTitle = ({ snapshot, document }) => (snapshot ? `“${snapshot.title || snapshot.id}”` : `document ${document}`);

/** @param {RefusedBatch} batch */
function describeBatch(batch) {
  const { edits } = batch;
  if (edits[0].action === "flag") return `The flag “${edits[0].comment}” on ${getTitle(batch)}`;
  const editCount = edits.filter(({ action }) => action !== "submit").length;
  const parts = [editCount > 0 && counted(editCount, "edit"), editCount < edits.length && "Submit"];
  return `${parts.filter(Boolean).join(" and ")} on ${getTitle(batch)}`;
}

/**
 * Download `batch` as one line of importable JSONL, or as the raw edits if it has no snapshot.
 * @param {RefusedBatch} batch
 */
function downloadBatch(batch) {
  const { snapshot, edits: [first] } = batch;
  const meta = first.action === "flag" ? { flag: first.comment } : undefined;
  const content = `${JSON.stringify(snapshot ? { ...snapshot, meta } : batch)}\n`;
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  el("a", { href: url, download: `unsaved-${batch.id.slice(0, 8)}.${snapshot ? "jsonl" : "json"}` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

export class RefusedPanel {
  #listeners = new AbortController();
  #summary = el("summary");
  #list = el("div", { role: "alert" });
  /** @type {string | null} The id of the batch whose Discard awaits confirmation. */
  #confirmingId = null;
  /** The result of the last reapplied batch, if it needs the annotator's attention. */
  #message = "";
  #isBusy = false;

  /**
   * @param {ParentNode} parent
   * @param {string} annotator
   */
  constructor(parent, annotator) {
    this.annotator = annotator;
    this.element = el("details", { class: "refused", open: true }, this.#summary, this.#list);
    parent.append(this.element);
    refusedStore.addEventListener("change", () => {
      this.element.open = true;
      this.#render();
    }, { signal: this.#listeners.signal });
    this.#render();
  }

  close() {
    this.#listeners.abort();
    this.element.remove();
  }

  #render() {
    const batches = refusedStore.listBatches(this.annotator);
    this.element.hidden = !batches.length && !this.#message;
    this.#summary.textContent = batches.length ? "Not saved, but kept in this browser" : "Applied again";
    this.#list.replaceChildren(...batches.map((batch) => this.#renderBatch(batch)));
    if (this.#message) {
      this.#list.append(el("section", {}, el("p", { dir: "auto" }, this.#message), this.#createButton("OK", () => (this.#message = ""))));
    }
  }

  /** @param {RefusedBatch} batch */
  #renderBatch(batch) {
    const buttons = this.#confirmingId === batch.id ? [
      this.#createButton("Discard for good", () => refusedStore.deleteBatch(batch)),
      this.#createButton("Keep", () => (this.#confirmingId = null)),
    ] : [
      this.#createButton("Apply again", () => this.#reapplyBatch(batch)),
      this.#createButton("Download", () => downloadBatch(batch)),
      this.#createButton("Discard…", () => (this.#confirmingId = batch.id)),
    ];
    const description = el("p", { dir: "auto" }, el("b", {}, `${describeBatch(batch)}. `), formatSentence(batch.reason));
    return el("section", {}, description, buttons);
  }

  /**
   * Create a button that runs `action` and renders the panel again. The second click of a double click is ignored.
   * @param {string} label
   * @param {() => unknown} action
   */
  #createButton(label, action) {
    /** @param {MouseEvent} event */
    const onclick = async (event) => {
      if (event.detail > 1 || this.#isBusy) return;
      this.#isBusy = true;
      try {
        await action();
      } finally {
        this.#isBusy = false;
      }
      this.#render();
      this.#list.querySelector("section:last-child button:last-child")?.focus();
    };
    return el("button", { type: "button", onclick }, label);
  }

  /**
   * Send `batch` again, and delete it only if all of it was saved.
   * @param {RefusedBatch} batch
   */
  async #reapplyBatch(batch) {
    try {
      const { view, conflict_count: conflictCount, needs_submit: needsSubmit } = await outbox.reapply(batch);
      if (needsSubmit) this.#message = `The edits on ${getTitle(batch)} were merged with later changes. Check the document and submit it again.`;
      const reason = `Applied, except for ${counted(conflictCount, "label")} whose event or question no longer exists`;
      if (conflictCount) refusedStore.saveBatch({ ...batch, reason });
      else refusedStore.deleteBatch(batch);
      // The document was created again under a new key, and the editor may still show the deleted one.
      if (view && view.document !== batch.document) location.reload();
    } catch (error) {
      refusedStore.saveBatch({ ...batch, reason: `Could not apply again. ${formatSentence(/** @type {Error} */ (error).message)}` });
    }
  }
}
