// Draws the graph. Nodes are kept between drawings, so they glide when their place changes.

import { el } from "./dom.js";
import { rowCount } from "./layout.js";
import { touches } from "./order.js";
import { linkKey, lookOf, nameOf } from "./patch.js";
import { NODE, PITCH, canvasSize, centre, routeAll } from "./routes.js";

const WORDS = { before: "before", simultaneous: "at the same time as", unordered: "in no order with", enables: "enables", blocks: "blocks", none: "has no causal link with" };
export const AUTHOR_WORDS = { person: "yours", model: "the model's", gold: "gold's", shared: "shared" };
const BADGES = { added: "+", removed: "×", simultaneous: "=", unordered: "≠" };
const ENDS = { before: "arrow", enables: "arrow", blocks: "bar" };
const SHAPES = { arrow: "M0,0.5L10,5L0,9.5z", bar: "M6.5,-3h3v16h-3z" };
const DOUBTFUL = 0.65;
const CROWDED = 15;
const SMALLEST = 0.7;
const ON_STAGE = 1.5;

export const describeLink = (link, name) => `${name(link.source)} ${WORDS[link.relation]} ${name(link.target)}`;
export const describeState = ({ link, state, author, flag }) => [AUTHOR_WORDS[author] ?? state, link.only && `only in ${link.only}`, link.confidence != null && `${Math.round(link.confidence * 100)}% sure`, flag].filter(Boolean);

export class GraphView {
  nodes = new Map();

  constructor(narrow) {
    this.narrow = narrow;
    const ends = (look) => Object.entries(SHAPES).map(([end, d]) =>
      el("marker", { id: `${look}-${end}`, class: look, viewBox: "0 0 10 10", refX: end === "bar" ? 13 : 9, refY: 5, markerWidth: 11, markerHeight: 11, markerUnits: "userSpaceOnUse", orient: "auto" },
        el("path", { d })));
    this.links = el("g");
    this.rubber = el("path", { class: "rubber" });
    this.svg = el("svg", {}, el("defs", {}, ["kept", "added", "removed", "cycle", "disputed", "second"].flatMap(ends)), this.links, this.rubber);
    this.slot = el("div", { class: "slot", hidden: true });
    this.canvas = el("div", { class: "canvas" }, this.svg, this.slot);
    this.frame = el("div", { class: "frame" }, this.canvas);
    this.element = el("div", { class: "graph", role: "group", tabindex: -1 }, this.frame);
  }

  /** Each of `links` is {link, state, author, flag}: state is added (the person's), kept, removed or disputed, and a flag says what is wrong with it. */
  draw({ events, places, links, name, detail, selected, cursor, highlighted, asked, editable, editor }) {
    const columns = Math.max(3, ...[...places.values()].map(([, column]) => column + 1));
    const size = canvasSize(rowCount(places), columns);
    Object.assign(this.canvas.style, { width: `${size.width}px`, height: `${size.height}px` });
    // Beside a passage there is little room, so columns that hold nothing are left out of view.
    const used = [...places.values()].map(([, column]) => column);
    const [left, right] = this.narrow && used.length ? [Math.min(...used), columns - 1 - Math.max(...used)] : [0, 0];
    const width = size.width - (left + right) * PITCH.x;
    this.element.classList.toggle("forked", columns - left - right === 2);
    this.element.classList.toggle("wide", columns - left - right > 2);
    // A small graph shrinks to show whole. That goes by its events and not its rows, so no move changes the scale.
    const tall = this.element.offsetHeight / canvasSize(events.length, columns).height;
    const largest = this.element.closest(".stage") ? ON_STAGE : 1;
    this.zoom = Math.max(SMALLEST, Math.min(largest, (this.element.clientWidth || width) / width, tall < 0.8 * SMALLEST ? largest : tall));
    Object.assign(this.frame.style, { width: `${width * this.zoom}px` });
    this.canvas.style.marginLeft = `${-left * PITCH.x}px`;
    this.canvas.style.zoom = this.zoom;
    this.element.classList.toggle("editable", editable);
    this.element.ariaLabel = editor.label;
    this.#drawNodes(events, places, detail, selected.event, cursor);
    for (const [id, node] of this.nodes) (node.lastChild.title = editor.handle), node.classList.toggle("asked", asked.includes(id));
    if (String(asked) !== this.asked) this.#reveal(asked);
    this.asked = String(asked);

    const routes = routeAll(links.map(({ link }) => link), places);
    const followed = selected.event ? [selected.event] : asked;
    const focus = events.length > CROWDED && followed.length;
    this.links.replaceChildren(...links.map(({ link, state, author, flag }, n) => {
      const [key, { path, badge }] = [linkKey(link), routes[n]];
      const doubtful = state === "kept" && link.confidence < DOUBTFUL;
      const look = flag || highlighted.has(key) ? "cycle" : (lookOf(link) ?? state);
      const mark = [link.only, BADGES[link.relation], BADGES[state], flag && "!", doubtful && "?"].filter(Boolean).join("");
      const classes = [
        "link", state, look, link.relation, doubtful && "doubtful",
        (selected.link === key || highlighted.has(key)) && "selected",
        !followed.some((id) => touches(link, id)) ? focus && "far" : (selected.event || focus) && "near",
      ];
      const words = `${describeLink(link, name)} (${describeState({ link, state, author, flag }).join(", ")})`;
      return el("g", { class: classes.filter(Boolean).join(" "), "data-link": key, role: "img", "aria-label": words },
        el("title", {}, words),
        el("path", { class: "hit", d: path }),
        el("path", { class: "line", d: path, "marker-end": link.relation in ENDS && `url(#${look}-${ENDS[link.relation]})` }),
        link.relation === "blocks" && el("text", { class: "word", x: badge.x + (mark ? 14 : -2), y: badge.y }, "blocks"),
        mark && el("g", { class: "badge", transform: `translate(${badge.x},${badge.y})` },
          el("circle", { r: 6 + 2 * mark.length }), el("text", {}, mark)));
    }));
  }

  #reveal([id]) {
    const top = this.nodes.has(id) && new DOMMatrix(this.nodes.get(id).style.transform).f * this.zoom;
    const { scrollTop, clientHeight } = this.element;
    if (top !== false && (top < scrollTop || top > scrollTop + clientHeight * 0.7)) this.element.scrollTop = top - 30;
  }

  #drawNodes(events, places, detail, selected, cursor) {
    for (const [id, node] of this.nodes) if (!places.has(id)) node.remove(), this.nodes.delete(id);
    const tabStop = cursor ?? selected ?? [...places].sort((a, b) => a[1][0] - b[1][0])[0]?.[0];
    for (const event of events) {
      if (!this.nodes.has(event.id)) {
        const parts = [el("span", { class: "name", dir: "auto" }), el("span", { class: "detail", dir: "auto" }),
          el("span", { class: "handle" })];
        const node = el("div", { class: "node", role: "button", "data-event": event.id }, parts);
        Object.assign(node.style, { width: `${NODE.width}px`, height: `${NODE.height}px` });
        this.nodes.set(event.id, this.canvas.appendChild(node));
      }
      const [node, { x, y }] = [this.nodes.get(event.id), centre(places.get(event.id))];
      const texts = [nameOf(event), detail(event.id)];
      texts.forEach((text, n) => node.children[n].textContent !== text && (node.children[n].textContent = text));
      node.title = texts.filter(Boolean).join("\n");
      node.style.transform = `translate(${x - NODE.width / 2}px, ${y - NODE.height / 2}px)`;
      node.tabIndex = event.id === tabStop ? 0 : -1;
      node.setAttribute("aria-pressed", event.id === selected);
      for (const look of ["disputed", "second"]) node.classList.toggle(look, lookOf(event) === look);
      node.classList.toggle("cursor", event.id === cursor);
    }
  }

  /** A pointer's position on the canvas. */
  point({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return { x: (clientX - box.left) / this.zoom, y: (clientY - box.top) / this.zoom };
  }
}
