// What gestures do to the temporal graph.

import { counted, el } from "./dom.js";
import { Editor } from "./editor.js";
import { neighbour, placed } from "./layout.js";
import * as order from "./order.js";
import { linkKey } from "./patch.js";
import { repairs } from "./repairs.js";
import { getGraph, isPartial } from "./temporal_graph.js";

const PLACES = { before: "before", after: "after", beside: "in parallel with" };

export class OrderEditor extends Editor {
  layer = "temporal";
  title = "Order";
  label = "Temporal graph. Time runs downward.";
  handle = "Drag to an event that comes later";

  /** What is wrong with which links. */
  get flags() {
    return new Map(order.cyclic(this.links).map((link) => [link, "on a cycle"]));
  }

  status(flagged) {
    return flagged ? "The links marked ! form a cycle. Move an event, delete a link, or press Repair."
      : "Drag an event to move it in the order, or drag the dot under it to add a link.";
  }

  dragHint(id, drop) {
    const { bench } = this;
    return drop ? `${bench.quoted(id)} ${PLACES[drop.where ?? "before"]} ${bench.quoted(drop.target)}` : "Drop above, below or beside another event. Esc cancels.";
  }

  move(id, where, target, side) {
    const { graph } = this;
    this.bench.selected = { event: id };
    let temporal = order.move(this.#untangled(id), id, where, target);
    // In a partial order, a pair with no link would be open and not parallel.
    if (where === "beside" && isPartial(this.bench.labels, "temporal") && !getGraph(temporal).getRelation(id, target)) {
      temporal = [...temporal, { source: id, target, relation: "unordered" }];
    }
    graph.commit("move", { temporal }, placed(graph.places, id, where, target, side), { moved: id });
  }

  /** Taking an event off a cycle opens the cycle. It opens at the links that point upward, so the picture holds. */
  #untangled(id) {
    const { places } = this.graph;
    const upward = (link) => link.relation === "before" && places.get(link.source)[0] > places.get(link.target)[0];
    const reaches = (from, to) => getGraph(this.links).hasPath(from, to);
    return this.links.filter((link) => !(upward(link) && reaches(link.target, id) && reaches(id, link.source)));
  }

  /** Add a link. If it would close a cycle, ask which link to drop, until it fits; all of that is one edit. */
  link(source, target, relation = "before", links = this.links, action = "link") {
    const link = { source, target, relation };
    const path = order.contradiction(links, link);
    if (path) {
      const title = `${this.graph.describe(link)} contradicts this path. Drop one link to make room:`;
      return this.#askToDrop(title, path, (dropped) => this.link(source, target, relation, order.without(links, dropped), action));
    }
    this.bench.selected = { link: linkKey(link), from: source };
    const temporal = order.withLink(links, link);
    // Drawing a link that is already there changes no label, and makes it the person's.
    this.graph.commit(action, { temporal }, undefined, { decides: temporal === this.links ? [link] : undefined });
  }

  /** Offer the smallest ways to be rid of the cycles, if there are any, and say whether there were. */
  offerRepairs() {
    const { graph, links } = this;
    const found = repairs(links);
    if (!found.repairs.length) return false;
    graph.editor = this;
    const words = (link) => graph.describe(link) + (link.confidence == null ? "" : ` (${Math.round(link.confidence * 100)}% sure)`);
    const choices = found.repairs.map((dropped) => ({
      label: `Drop ${dropped.length > 4 ? `the ${counted(dropped.length, "link")} shown` : dropped.map(words).join(" and ")}`,
      run: () => graph.commit("repair", { temporal: links.filter((link) => !dropped.includes(link)) }),
    }));
    const title = `An order with a cycle cannot be submitted. ${found.smallest ? "The smallest repairs, best first" : "A repair with no link to spare"}:`;
    this.bench.ask({ title, choices, highlighted: found.repairs.flat().map(linkKey) });
    return true;
  }

  /** Show the path that puts one of two events before the other. */
  #explain(a, b) {
    const { bench, links } = this;
    if (getGraph(links).getRelation(a, b) === "unordered") return bench.ask({ title: `${bench.quoted(a)} and ${bench.quoted(b)} were judged to have no order.` });
    const [from, to] = getGraph(links).hasPath(a, b) ? [a, b] : [b, a];
    const path = order.findPath(links, from, to);
    if (!path) return bench.ask({ title: `Nothing puts ${bench.quoted(a)} and ${bench.quoted(b)} in order.` });
    const relation = path.some((link) => link.relation === "before") ? "before" : "simultaneous";
    const body = el("ol", {}, path.map((link) => el("li", {}, this.graph.describe(link))));
    bench.ask({ title: `${this.graph.describe({ source: from, target: to, relation })}, by this path:`, body, highlighted: path.map(linkKey) });
  }

  #askToDrop(title, path, drop) {
    const choices = path.map((link) => ({ label: `Drop ${this.graph.describe(link)}`, run: () => drop(link) }));
    this.bench.ask({ title, choices, highlighted: path.map(linkKey) });
  }

  /** One step earlier or later: past the nearest event that it is linked to, or else the nearest on screen. */
  #step(down) {
    const [id, { places }] = [this.bench.selected.event, this.graph];
    const { into, outOf } = order.around(this.links, id);
    const linked = down > 0 ? outOf.map((link) => link.target) : into.map((link) => link.source);
    const distance = (other) => Math.abs(places.get(other)[0] - places.get(id)[0]);
    const target = linked.sort((a, b) => distance(a) - distance(b))[0] ?? neighbour(places, id, [down, 0]);
    if (target !== undefined) this.move(id, down > 0 ? "after" : "before", target);
  }

  /** `withOthers` says that an event is selected and there are others. `link` is the selected link, if it is live. */
  commands({ ready, withOthers, link }) {
    const { graph, bench } = this;
    const mover = (where) => () => graph.pick(`goes ${PLACES[where]}`, (id, target) => this.move(id, where, target));
    const linker = (prompt, relation) => () => graph.pick(prompt, (id, target) => this.link(id, target, relation));
    const reverse = () => this.link(link.target, link.source, "before", order.without(this.links, link), "reverse");
    const corrected = ready && !bench.store.view.desk && graph.places.size > 1 && bench.store.touched.has("temporal");
    return [
      { label: "Repair", help: "Offer the smallest repairs for a cycle", keys: ["R"], group: "toggles", when: ready && graph.drawn.some(({ flag }) => flag), run: () => this.offerRepairs() },
      { label: "Re-order the rest", help: "Keep the links that you drew, and let the model order the rest", keys: ["O"], group: "toggles", when: corrected, run: () => bench.request({ kind: "reorder" }) },
      { label: "↑", help: "Move the event one step earlier", keys: ["Shift+ArrowUp"], group: "selection", when: withOthers, run: () => this.#step(-1) },
      { label: "↓", help: "Move the event one step later", keys: ["Shift+ArrowDown"], group: "selection", when: withOthers, run: () => this.#step(1) },
      { help: "Move the event to just before another", keys: ["B"], when: withOthers, run: mover("before") },
      { help: "Move the event to just after another", keys: ["A"], when: withOthers, run: mover("after") },
      { label: "Parallel to…", help: "Move the event beside another, as a parallel branch", keys: ["P"], group: "selection", when: withOthers, run: mover("beside") },
      { label: "Link to…", help: "Link the event to a later one", keys: ["L"], group: "selection", when: withOthers, run: linker("comes before", "before") },
      { label: "Simultaneous with…", help: "Mark the event simultaneous with another", keys: ["S"], group: "selection", when: withOthers, run: linker("starts at the same time as", "simultaneous") },
      { label: "Why…", help: "Show the path that orders the event and another", keys: ["W"], group: "selection", when: withOthers, run: () => graph.pick("and which other event", (a, b) => this.#explain(a, b)) },
      { label: "Reverse", help: "Reverse the link", keys: ["X"], group: "selection", when: link?.relation === "before", run: reverse },
    ];
  }
}
