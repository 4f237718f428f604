// Adjudication: stepping through what annotators differ on. The server sends a page of the open differences with each
// view, and each choice is an edit.

import * as order from "./order.js";
import { applyPatch } from "./patch.js";
import { getGraph, isRelating } from "./temporal_graph.js";

const NOTHING = { events: "Not an event", unordered: "No order", none: "No link", context: "Has none" };
const MAX_WITHDRAWALS = 8;
const joins = (link, [a, b]) => (link.source === a && link.target === b) || (link.source === b && link.target === a);

/** The links of `others` that cannot all hold together with `link`, or null if it fits. */
function findClash(others, link) {
  const findEitherPath = (links, { source, target }) => order.findPath(links, source, target) || order.findPath(links, target, source);
  if (!isRelating(link)) return findEitherPath(others, link) || null;
  const path = order.contradiction(others, link);
  if (path) return path;
  const [oldLinks, newLinks] = [others, [...others, link]].map((links) => links.filter(isRelating));
  const relates = (links, { source, target }) => getGraph(links).getRelation(source, target);
  const unordered = others.find((other) => !isRelating(other) && relates(newLinks, other) && !relates(oldLinks, other));
  return unordered ? [unordered, ...order.without(findEitherPath(newLinks, unordered), link)] : null;
}

export class Settling {
  #at = 0;
  /** A choice that is not applied yet, the links that it clashes with, and the revision that it was made on. */
  #clash = null;
  #open = {};

  constructor(bench) {
    this.bench = bench;
  }

  /** The differences of the server's page that the edits it has not seen yet leave open. */
  get open() {
    const { labels, view, unsaved } = this.bench.store;
    if (!unsaved.length) return view.differences ?? [];
    if (this.#open.labels !== labels) this.#open = { labels, differences: (view.differences ?? []).filter((difference) => this.#isOpen(difference)) };
    return this.#open.differences;
  }

  /** The number of open differences, including those beyond the page. */
  get openCount() {
    const { differences = [] } = this.bench.store.view;
    return (differences[0]?.total ?? 0) - differences.length + this.open.length;
  }

  #isOpen({ id, layer, reason, events, detail, options }) {
    const { labels, verdicts } = this.bench.store;
    const ids = events.map((event) => event.id);
    const items = labels[layer] ?? [];
    if (layer !== "events" && !ids.every((eventId) => labels.events?.some((event) => event.id === eventId))) return false;
    if (reason === "contested") return !(id in verdicts);
    if (reason === "clash") return options.every(({ replaces: [link] }) => items.some((other) => joins(other, [link.source, link.target])));
    if (layer === "context") return !labels.context_covers?.includes(ids[0]);
    if (layer === "answers") return !items.some(({ question }) => question === detail);
    if (items.some((link) => joins(link, ids))) return false;
    return layer === "causal" || !getGraph(items).getRelation(...ids);
  }

  #letters(who) {
    const letters = new Map(this.bench.store.view.compared.letters);
    return who.map((name) => letters.get(name)).join("");
  }

  /** The links of the difference that is being asked about, each with `only` who has it. */
  links(layer) {
    const disputed = this.open.filter((difference) => difference.id === this.shown && difference.layer === layer);
    const links = disputed.flatMap(({ options }) => options.flatMap(({ who, items }) => items.map((link) => ({ ...link, only: this.#letters(who) }))));
    return links.filter((link) => link.only && isRelating(link));
  }

  /** Apply `option` without the `withdrawn` links, or if it clashes with the rest, ask which one to withdraw. */
  #choose(difference, option, withdrawn = []) {
    const { id, layer, reason, events } = difference;
    const { who, items, replaces, bridges } = option;
    const { store } = this.bench;
    const ids = new Set(store.labels.events?.map((event) => event.id));
    const validBridges = bridges.filter(({ source, target }) => ids.has(source) && ids.has(target));
    // An event's `same_as` may name one that has not been accepted.
    const added = items.map(({ same_as, ...item }) => (ids.has(same_as) ? { ...item, same_as } : item));
    let labels = applyPatch(store.labels, { remove: { [layer]: replaces }, add: { [layer]: [...added, ...validBridges] } });
    if (layer === "temporal" && items.length) {
      labels = applyPatch(labels, { remove: { temporal: withdrawn } });
      const links = findClash(order.without(labels.temporal, items[0]), items[0]);
      this.#clash = links && { difference, option, withdrawn, links, revision: store.revision };
      if (links) return this.bench.draw();
    }
    if (layer === "events" && !items.length) labels = order.removeEvent(store.labels, events[0].id);
    if (layer === "context") labels = applyPatch(labels, { add: { context_covers: [events[0].id] } });
    const verdicts = reason === "clash" ? store.verdicts : { ...store.verdicts, [id]: who.join(", ") };
    this.#open = {};
    // `adopt` retracts the decisions that no longer hold, and leaves the pair of a withdrawn link unjudged.
    if (withdrawn.length || reason === "clash") return store.commit("adopt", labels, {}, verdicts);
    store.commit("settle", labels, {}, verdicts, layer === "temporal" ? { decides: items } : {});
  }

  #getTitle({ layer, reason, events, detail }) {
    const { bench } = this;
    const [first, second] = events.map(({ id }) => (layer === "events" ? "" : bench.quoted(id)));
    if (reason === "clash") return "These cannot all hold. Which do you withdraw?";
    if (layer === "context") return `${{ time: "When", location: "Where" }[detail] ?? "When and where"} is ${first}?`;
    if (layer === "answers") return bench.store.view.cards.find((card) => card.id === detail)?.text;
    if (layer === "events") return "Is this an event?";
    return layer === "temporal" ? `What is the order of ${first} and ${second}?` : `Does one of ${first} and ${second} cause the other?`;
  }

  #getLabel({ layer, reason, detail }, { who, items, replaces }) {
    const describe = (item) => (item.relation ? this.bench.graph.describe(item) : item.answer ?? `“${item.text}”`);
    const shownItems = items.filter(({ kind }) => !kind || !detail || kind === detail);
    const answer = shownItems.map((item) => (!isRelating(item) ? NOTHING[item.relation] : describe(item))).join(", ");
    const nothing = layer === "context" && items.length ? "None" : NOTHING[layer];
    return (reason === "clash" ? describe(replaces[0]) : answer || nothing) + (who.length ? ` (${who.join(", ")})` : "");
  }

  #getClashPrompt() {
    const { bench } = this;
    const { difference, option, withdrawn, links } = this.#clash;
    const withdrawals = links.map((link) => [`Withdraw ${bench.graph.describe(link)}`, () => this.#choose(difference, option, [...withdrawn, link])]);
    const choices = [["Keep them, and choose again", () => ((this.#clash = null), bench.draw())], ...withdrawals.slice(0, MAX_WITHDRAWALS)];
    return {
      events: difference.events.map(({ id }) => id),
      title: `${bench.graph.describe(option.items[0])} clashes with the order so far.`,
      commands: choices.map(([label, run], n) => ({ label, keys: [String(n + 1)], showKey: true, when: true, run })),
    };
  }

  get prompt() {
    const { bench, open } = this;
    const { store } = bench;
    if (!bench.editable || !store.view.differences) return null;
    if (this.#clash && this.#clash.revision === store.revision) return this.#getClashPrompt();
    if (!open.length) {
      if (store.submitted || !Object.keys(store.verdicts).length) return null;
      // Only the server knows what the next page holds.
      const title = store.unsaved.length ? "Saving your choices…" : "Every difference is settled. Look it over, and submit it as gold.";
      return { events: [], title, commands: [] };
    }
    const difference = open[0].reason === "clash" ? open[0] : open[this.#at % open.length];
    const { id, layer, reason, events, options } = difference;
    if (id !== this.shown) (this.shown = id), bench.graph.show(layer);

    const choices = options.map((option, n) => ({
      label: this.#getLabel(difference, option),
      keys: n < 9 ? [String(n + 1)] : [], showKey: true, when: true, run: () => this.#choose(difference, option),
    }));
    const canPostpone = open.length > 1 && reason !== "clash";
    return {
      events: events.map(({ id }) => id),
      spans: options.flatMap(({ items }) => items.map(({ span }) => span)).filter(Boolean),
      title: this.#getTitle(difference),
      note: `${this.openCount.toLocaleString("en")} to settle.`,
      commands: [...choices, { label: "Later", help: "Go to the next difference", keys: ["J"], when: canPostpone, run: () => (this.#at++, bench.draw()) }],
    };
  }
}
