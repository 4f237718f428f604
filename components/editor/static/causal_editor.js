// What gestures do to the causal graph. Cycles are legal here, and so is going against the order: both are flagged.

import { Editor } from "./editor.js";
import * as order from "./order.js";
import { linkKey, pairKey } from "./patch.js";
import { getGraph, isRelating } from "./temporal_graph.js";

export const asOrder = (links) => links.filter(isRelating).map(({ source, target }) => order.before(source, target));

export class CausalEditor extends Editor {
  layer = "causal";
  title = "Causes";
  label = "Causal graph. An arrow enables, and a bar blocks.";
  handle = "Drag to an event that this one enables";

  /** A blocked event may never happen, so only `enables` can run against the order. */
  get flags() {
    const [links, arrows] = [this.links.filter(isRelating), asOrder(this.links)];
    const [cycle, temporal] = [new Set(order.cyclic(arrows)), this.bench.labels.temporal ?? []];
    const against = (link) => link.relation === "enables" && getGraph(temporal).hasStrictPath(link.target, link.source);
    const words = (link, n) => [cycle.has(arrows[n]) && "on a cycle", against(link) && "against the order"].filter(Boolean).join(" and ");
    return new Map(links.map((link, n) => [link, words(link, n)]).filter(([, flag]) => flag));
  }

  status(flagged) {
    return flagged ? "The links marked ! are on a cycle or run against the order. Click one to see which."
      : "Drag from a cause to its effect. Click a link to make it block, or to delete it.";
  }

  dragHint(id, drop) {
    return drop ? `${this.bench.quoted(id)} enables ${this.bench.quoted(drop.target)}` : "Drop on the event that it enables. Esc cancels.";
  }

  /** It takes the place of any link from the same source to the same target, and of a `none` on the pair. */
  link(source, target, relation = "enables", links = this.links, action = "link") {
    const known = links.find((other) => linkKey(other) === linkKey({ source, target, relation }));
    const link = { ...known, source, target, relation, confidence: undefined };
    const isReplaced = (other) => (isRelating(other) ? other.source === source && other.target === target : pairKey(other) === pairKey(link));
    this.bench.selected = { link: linkKey(link), from: source };
    this.graph.commit(action, { causal: [...links.filter((other) => !isReplaced(other)), link] });
  }

  commands({ withOthers, link }) {
    const linker = (relation) => () => this.graph.pick(relation, (id, target) => this.link(id, target, relation));
    const other = link?.relation === "blocks" ? "enables" : "blocks";
    return [
      { label: "Enables…", help: "Link the event to one that it enables", keys: ["L"], group: "selection", when: withOthers, run: linker("enables") },
      { label: "Blocks…", help: "Link the event to one that it blocks", keys: ["B"], group: "selection", when: withOthers, run: linker("blocks") },
      { label: `Make it ${other.slice(0, -1)}`, help: "Switch the link between enables and blocks", keys: ["S"], group: "selection", when: !!link, run: () => this.link(link.source, link.target, other, this.links, "change relation") },
      { label: "Reverse", help: "Reverse the link", keys: ["X"], group: "selection", when: !!link, run: () => this.link(link.target, link.source, link.relation, order.without(this.links, link), "reverse") },
    ];
  }
}
