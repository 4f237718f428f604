// @ts-check
// The relation of every pair of events, on bit sets. It mirrors backend/temporal/graph.py.

/**
 * @typedef {{source: string, target: string, relation: string, confidence?: number, interval?: string, original?: string}} Link
 * @typedef {{id: string, text: string, attributes?: Record<string, unknown>, same_as?: string}} Event
 * @typedef {"temporal" | "causal"} GraphLayer
 * @typedef {{events?: Event[], temporal?: Link[], causal?: Link[], partial_layers?: GraphLayer[]}} Labels
 * @typedef {bigint[]} Rows A set of pairs (a, b), as a bit set of the b for each a.
 */

const HEX_BIT_COUNTS = Object.fromEntries([..."0112122312232334"].map((count, digit) => [digit.toString(16), Number(count)]));

/** @param {number} index */
const makeBit = (index) => 1n << BigInt(index);

/** @param {Rows} rows */
function countBits(rows) {
  let bitCount = 0;
  for (const row of rows) for (const digit of row.toString(16)) bitCount += HEX_BIT_COUNTS[digit];
  return bitCount;
}

/**
 * Return whether the pairs of `event` count as open: it is actual, and not a second mention.
 * @param {Event} event
 */
export const isOnTimeline = (event) => !event.same_as && (event.attributes?.factuality ?? "actual") === "actual";

/** @param {Labels} labels */
export const listTimelineIds = (labels) => (labels.events ?? []).filter(isOnTimeline).map(({ id }) => id);

/**
 * @param {Labels} labels
 * @param {GraphLayer} layer
 */
export const isPartial = (labels, layer) => labels.partial_layers?.includes(layer) ?? false;

/**
 * Return whether `link` relates its events. An `unordered` or a `none` link states that they are unrelated.
 * @param {Link} link
 */
export const isRelating = (link) => link.relation !== "unordered" && link.relation !== "none";

/**
 * Return the strongly connected components, each after those that it reaches. This is Tarjan's algorithm, without recursion.
 * @param {number[][]} successors
 */
function listComponents(successors) {
  const visitOrder = successors.map(() => 0);
  const lowLinks = [...visitOrder];
  const edgeIndexes = [...visitOrder];
  const components = [];
  const pendingNodes = [];
  let visitCount = 0;
  for (const root of successors.keys()) {
    const stack = visitOrder[root] ? [] : [root];
    while (stack.length) {
      const node = stack[stack.length - 1];
      if (!visitOrder[node]) {
        visitOrder[node] = lowLinks[node] = ++visitCount;
        pendingNodes.push(node);
      }
      const child = successors[node][edgeIndexes[node]];
      if (child === undefined) {
        stack.pop();
        if (lowLinks[node] !== visitOrder[node]) continue;
        const component = pendingNodes.splice(pendingNodes.lastIndexOf(node));
        for (const member of component) lowLinks[member] = Infinity;
        components.push(component);
      } else if (visitOrder[child]) {
        lowLinks[node] = Math.min(lowLinks[node], lowLinks[child]);
        edgeIndexes[node]++;
      } else stack.push(child);
    }
  }
  return components;
}

/** The relations between events' start points. An `unordered` link outranks what the other links imply for its pair. */
export class TemporalGraph {
  /** @type {Map<string, number>} */
  #indexes;
  /** @type {Rows} Each event's strongly connected component, which includes the event. */
  #components = [];
  /** @type {Rows} The events outside its component that each event reaches. */
  #descendants = [];
  /** @type {Rows} The descendants that it reaches through a third component. */
  #indirect = [];
  /** @type {Rows} */
  #statedUnordered;
  /** The events whose component contains a `before` link. */
  #cycleMembers = 0n;
  /** The events between which an unrelated pair is `unordered`. Any other unrelated pair is not judged. */
  #completeMembers = 0n;

  /**
   * Build the closure of `links`. Between two of `completeIds`, a pair that the links leave unrelated is `unordered`.
   * @param {Link[]} links
   * @param {string[]} completeIds Empty for a partial graph.
   */
  constructor(links, completeIds = []) {
    const eventIds = [...new Set([...completeIds, ...links.flatMap((link) => [link.source, link.target])])];
    this.#indexes = new Map(eventIds.map((id, index) => [id, index]));
    this.#completeMembers = this.#makeMask(completeIds);
    this.#statedUnordered = eventIds.map(() => 0n);
    /** @type {number[][]} */
    const successors = eventIds.map(() => []);
    for (const link of links) {
      const [source, target] = [this.#getIndex(link.source), this.#getIndex(link.target)];
      if (link.relation === "unordered") {
        this.#statedUnordered[source] |= makeBit(target);
        this.#statedUnordered[target] |= makeBit(source);
      } else successors[source].push(target);
      if (link.relation === "simultaneous") successors[target].push(source);
    }
    for (const rows of [this.#components, this.#descendants, this.#indirect]) rows.push(...eventIds.map(() => 0n));
    for (const component of listComponents(successors)) {
      let [members, children, indirect] = [0n, 0n, 0n];
      // The rows of this component's own members are still empty.
      for (const node of component) {
        members |= makeBit(node);
        for (const child of successors[node]) {
          children |= this.#components[child];
          indirect |= this.#descendants[child];
        }
      }
      const descendants = children | indirect;
      for (const node of component) [this.#components[node], this.#descendants[node], this.#indirect[node]] = [members, descendants, indirect];
    }
    for (const { source, target, relation } of links) {
      if (relation === "before" && this.#hasPair(this.#components, source, target)) this.#cycleMembers |= this.#components[this.#getIndex(source)];
    }
  }

  /**
   * Build the graph of `labels`. An unlinked event that is off the timeline has no judged pairs, even in a complete layer.
   * @param {Labels} labels
   */
  static fromLabels(labels) {
    const links = labels.temporal ?? [];
    if (!labels.temporal || isPartial(labels, "temporal")) return new TemporalGraph(links);
    return new TemporalGraph(links, [...listTimelineIds(labels), ...links.flatMap((link) => [link.source, link.target])]);
  }

  /** @param {string} id */
  #getIndex(id) {
    return this.#indexes.get(id) ?? -1;
  }

  /** @param {string[]} ids */
  #makeMask(ids) {
    return [...new Set(ids)].reduce((mask, id) => (this.#indexes.has(id) ? mask | makeBit(this.#getIndex(id)) : mask), 0n);
  }

  /**
   * @param {bigint} mask
   * @param {string} id
   */
  #hasEvent(mask, id) {
    return this.#indexes.has(id) && (mask & makeBit(this.#getIndex(id))) !== 0n;
  }

  /**
   * @param {Rows} rows
   * @param {string} firstId
   * @param {string} secondId
   */
  #hasPair(rows, firstId, secondId) {
    return this.#hasEvent(rows[this.#getIndex(firstId)] ?? 0n, secondId);
  }

  get hasCycle() {
    return this.#cycleMembers !== 0n;
  }

  /**
   * Return whether a path of `before` and `simultaneous` links, possibly empty, leads from one event to the other.
   * @param {string} sourceId
   * @param {string} targetId
   */
  hasPath(sourceId, targetId) {
    return sourceId === targetId || this.#hasPair(this.#descendants, sourceId, targetId) || this.#hasPair(this.#components, sourceId, targetId);
  }

  /**
   * Return whether a path with at least one `before` link leads from one event to the other.
   * @param {string} sourceId
   * @param {string} targetId
   */
  hasStrictPath(sourceId, targetId) {
    if (this.#hasPair(this.#components, sourceId, targetId)) return this.#hasEvent(this.#cycleMembers, sourceId);
    return this.#hasPair(this.#descendants, sourceId, targetId);
  }

  /**
   * Return how the first event stands to the second, or null if the pair is not judged. A pair on a cycle is not.
   * @param {string} firstId
   * @param {string} secondId
   * @returns {"before" | "after" | "simultaneous" | "unordered" | null}
   */
  getRelation(firstId, secondId) {
    if (firstId === secondId) return null;
    if (this.#hasPair(this.#statedUnordered, firstId, secondId)) return "unordered";
    if (this.#hasPair(this.#descendants, firstId, secondId)) return "before";
    if (this.#hasPair(this.#descendants, secondId, firstId)) return "after";
    if (this.#hasPair(this.#components, firstId, secondId)) return this.#hasEvent(this.#cycleMembers, firstId) ? null : "simultaneous";
    return this.#hasEvent(this.#completeMembers, firstId) && this.#hasEvent(this.#completeMembers, secondId) ? "unordered" : null;
  }

  /**
   * Return whether the pair of `link` has its relation here.
   * @param {Link} link
   */
  confirmsLink(link) {
    return this.getRelation(link.source, link.target) === link.relation;
  }

  /**
   * Return whether `link` would close a cycle, or lies on one.
   * @param {Link} link
   */
  contradictsLink({ source, target, relation }) {
    if (relation === "unordered") return false;
    if (relation === "before") return this.hasPath(target, source);
    return this.hasStrictPath(source, target) || this.hasStrictPath(target, source);
  }

  /**
   * Return those of `links`, from which this graph was built, that the others do not imply. Links on a cycle are kept.
   * @param {Link[]} links
   */
  reduceLinks(links) {
    /** @type {Map<string, string[]>} The events that the `simultaneous` links kept so far join. */
    const groups = new Map();
    const joinedComponents = new Set();
    return links.filter(isRelating).filter((link) => {
      const { source, target } = link;
      if (this.contradictsLink(link)) return true;
      if (link.relation === "simultaneous") {
        const [smaller, larger] = [source, target].map((id) => groups.get(id) ?? [id]).sort((a, b) => a.length - b.length);
        if (smaller === larger) return false;
        larger.push(...smaller);
        for (const id of [...smaller, larger[0]]) groups.set(id, larger);
        return true;
      }
      if (this.#hasPair(this.#indirect, source, target)) return false;
      const key = [source, target].map((id) => this.#components[this.#getIndex(id)].toString(16)).join();
      if (joinedComponents.has(key)) return false;
      joinedComponents.add(key);
      return true;
    });
  }

  /**
   * Partition `eventIds` into groups that are simultaneous or on one cycle.
   * @param {string[]} eventIds
   */
  groupByComponent(eventIds) {
    /** @type {Map<string, string[]>} */
    const groups = new Map();
    for (const id of eventIds) {
      const key = this.#indexes.has(id) ? this.#components[this.#getIndex(id)].toString(16) : `unlinked ${id}`;
      const group = groups.get(key) ?? [];
      group.push(id);
      groups.set(key, group);
    }
    return [...groups.values()];
  }

  /**
   * Count the judged pairs, or only those between two of `eventIds`.
   * @param {string[]} eventIds
   */
  countJudgedPairs(eventIds = [...this.#indexes.keys()]) {
    const mask = this.#makeMask(eventIds);
    const completeMask = mask & this.#completeMembers;
    const [orderedRows, symmetricRows, cyclicRows] = /** @type {Rows[]} */ ([[], [], []]);
    for (const id of new Set(eventIds)) {
      if (!this.#indexes.has(id)) continue;
      const index = this.#getIndex(id);
      const stated = this.#statedUnordered[index];
      const peers = this.#components[index] & ~(stated | makeBit(index)) & mask;
      const isOnCycle = this.#hasEvent(this.#cycleMembers, id);
      // Pairs inside `completeMask` are counted at once below, and so are left out of these rows.
      const counted = this.#hasEvent(completeMask, id) ? completeMask : 0n;
      orderedRows.push(this.#descendants[index] & ~stated & mask & ~counted);
      symmetricRows.push((isOnCycle ? stated : stated | peers) & mask & ~counted);
      if (isOnCycle) cyclicRows.push(peers & counted);
    }
    const completeCount = countBits([completeMask]);
    return countBits(orderedRows) + (countBits(symmetricRows) + completeCount * (completeCount - 1) - countBits(cyclicRows)) / 2;
  }
}

/** @type {WeakMap<Link[], TemporalGraph>} */
const graphCache = new WeakMap();

/**
 * Return the partial graph of `links`. It is cached for the array, which must not be mutated afterwards.
 * @param {Link[]} links
 */
export function getGraph(links) {
  const graph = graphCache.get(links) ?? new TemporalGraph(links);
  graphCache.set(links, graph);
  return graph;
}
