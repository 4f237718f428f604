// @ts-check
// Persists refused outbox entries in localStorage until they are reapplied or discarded.

/**
 * @typedef {{document: number, annotator: string, desk: string}} DraftKey
 * @typedef {{id: string, action: string, revision?: string | null, comment?: string, run?: string | null, sample?: number}} Edit
 * @typedef {DraftKey & {order: number, edit: Edit}} Entry An outbox entry. A flag has the action "flag".
 * @typedef {{id: string, title: string, text: string, questions: object[], labels: object}} Snapshot
 *   The document after its latest edit, in the JSONL import format.
 * @typedef {DraftKey & {id: string, order: number, reason: string, edits: Edit[], snapshot: Snapshot | null}} RefusedBatch
 */

/**
 * Write `value` to localStorage as JSON.
 * @param {string} key
 * @param {unknown} value
 * @returns {boolean} False if the storage quota is exceeded.
 */
function writeItem(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** @param {string} key */
const readItem = (key) => JSON.parse(localStorage.getItem(key) ?? "null");

/** Emits "change" when a batch is added, updated or removed, in this tab or in another. */
class RefusedStore extends EventTarget {
  #prefix = "";
  /** @type {Map<string, RefusedBatch>} */
  #batches = new Map();
  /** @type {Map<string, Snapshot>} */
  #snapshots = new Map();

  constructor() {
    super();
    window.addEventListener("storage", ({ key, newValue }) => {
      if (!key?.startsWith(this.#getBatchKey(""))) return;
      if (newValue) this.#batches.set(key, JSON.parse(newValue));
      else this.#batches.delete(key);
      this.dispatchEvent(new Event("change"));
    });
  }

  /**
   * Load the stored batches of `workspace`.
   * @param {string} workspace
   */
  load(workspace) {
    this.#prefix = `whenwhy:${workspace}:`;
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.#getBatchKey("")));
    this.#batches = new Map(keys.map((key) => [key, readItem(key)]));
  }

  /**
   * List the batches of `annotator`, oldest first.
   * @param {string} annotator
   */
  listBatches(annotator) {
    return [...this.#batches.values()].filter((batch) => batch.annotator === annotator).sort((a, b) => a.order - b.order);
  }

  /** @param {string} annotator */
  countEdits(annotator) {
    return this.listBatches(annotator).reduce((count, batch) => count + batch.edits.length, 0);
  }

  /**
   * Store the document of a draft that has pending entries. A refusal may come when the server no longer serves it.
   * @param {DraftKey} draft
   * @param {{name: string, title: string, text: string, cards: {id: string, text: string}[]}} view
   * @param {object} labels
   */
  saveSnapshot(draft, { name, title, text, cards }, labels) {
    const snapshot = { id: name, title, text, questions: cards.map(({ id, text }) => ({ id, text })), labels };
    const key = this.#getSnapshotKey(draft);
    this.#snapshots.set(key, snapshot);
    if (!writeItem(key, snapshot)) localStorage.removeItem(key); // the previous snapshot lacks the latest edit
  }

  /** @param {DraftKey} draft */
  deleteSnapshot(draft) {
    this.#snapshots.delete(this.#getSnapshotKey(draft));
    localStorage.removeItem(this.#getSnapshotKey(draft));
  }

  /**
   * Store refused `entries` of one draft. They extend the batch that holds their parent revision, if there is one.
   * @param {Entry[]} entries
   * @param {string} reason
   * @returns {boolean} Whether the batch was written to localStorage.
   */
  addEntries(entries, reason) {
    const [{ document, annotator, desk, order, edit }] = entries;
    const parent = this.listBatches(annotator).find(({ edits }) => edits.some(({ id }) => id === edit.revision || id === edit.id));
    const batch = parent ?? { id: edit.id, document, annotator, desk, order, reason, edits: [], snapshot: null };
    const edits = new Map([...batch.edits, ...entries.map((entry) => entry.edit)].map((item) => [item.id, item]));
    const key = this.#getSnapshotKey(batch);
    const snapshot = this.#snapshots.get(key) ?? readItem(key) ?? batch.snapshot;
    return this.saveBatch({ ...batch, edits: [...edits.values()], snapshot });
  }

  /**
   * @param {RefusedBatch} batch
   * @returns {boolean} Whether `batch` was written to localStorage. It is held in memory in either case.
   */
  saveBatch(batch) {
    const key = this.#getBatchKey(batch.id);
    this.#batches.set(key, batch);
    const isWritten = writeItem(key, batch);
    this.dispatchEvent(new Event("change"));
    return isWritten;
  }

  /** @param {RefusedBatch} batch */
  deleteBatch({ id, edits }) {
    this.#batches.delete(this.#getBatchKey(id));
    localStorage.removeItem(this.#getBatchKey(id));
    // The outbox leaves its entries in localStorage when the batch exceeds the quota.
    for (const edit of edits) localStorage.removeItem(`${this.#prefix}edit:${edit.id}`);
    this.dispatchEvent(new Event("change"));
  }

  /** @param {string} id */
  #getBatchKey(id) {
    return `${this.#prefix}refused:${id}`;
  }

  /** @param {DraftKey} draft */
  #getSnapshotKey({ document, annotator, desk }) {
    return `${this.#prefix}snapshot:${JSON.stringify([document, annotator, desk])}`;
  }
}

export const refusedStore = new RefusedStore();
