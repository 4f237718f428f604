// Draws the passage: text cut at every span's ends, so that spans may overlap, and arcs from an event to its values.

import { el } from "./dom.js";

export class PassageView {
  constructor() {
    this.text = el("div", { class: "text" });
    this.arcs = el("svg", { class: "arcs", "aria-hidden": "true" });
    this.page = el("div", { class: "page", tabindex: 0, role: "group", "aria-label": "Passage" }, el("div", { class: "sheet" }, this.text, this.arcs));
    this.values = el("div", { class: "values", "aria-live": "polite" });
    this.element = el("div", { class: "passage" }, this.page, this.values);
  }

  /** Each mark is {span, classes}. Each arc is {from, to, kind}. */
  draw(text, marks, arcs) {
    const state = JSON.stringify(marks);
    if (state !== this.state || text !== this.drawn) {
      [this.state, this.drawn] = [state, text];
      const cuts = [...new Set([0, text.length, ...marks.flatMap((mark) => mark.span)])].sort((a, b) => a - b);
      this.text.replaceChildren(...cuts.slice(1).map((end, n) => {
        const over = marks.filter(({ span }) => span[0] < end && span[1] > cuts[n]);
        return el("span", { class: over.map((mark) => mark.classes).join(" ") || null, "data-start": cuts[n] }, text.slice([cuts[n], end]));
      }));
    }
    const origin = this.arcs.getBoundingClientRect();
    this.arcs.replaceChildren(...arcs.map(({ from, to, kind }) => {
      const [a, b] = [from, to].map((span) => this.#piece(span).getClientRects()[0] ?? origin);
      const [ax, bx] = [a, b].map((box) => box.left + box.width / 2 - origin.left);
      const side = Math.abs(a.top - b.top) < a.height / 2 ? 0 : Math.sign(b.top - a.top);
      const [ay, by] = [(side > 0 ? a.bottom : a.top) - origin.top, (side < 0 ? b.bottom : b.top) - origin.top];
      const [leave, arrive] = side ? [side * 14, -side * 14] : [-14, -14];
      return el("path", { class: kind, d: `M${ax},${ay}C${ax},${ay + leave} ${bx},${by + arrive} ${bx},${by}` });
    }));
  }

  #piece([start]) {
    return this.text.querySelector(`[data-start="${start}"]`);
  }

  reveal(span) {
    const [piece, page] = [this.#piece(span)?.getClientRects()[0], this.page.getBoundingClientRect()];
    if (piece && (piece.top < page.top || piece.bottom > page.bottom)) this.page.scrollBy(0, piece.top - page.top - page.height / 2);
  }

  /** The code point that a pointer is at, or undefined if it is off the passage. */
  pointAt({ clientX, clientY }) {
    const caret = document.caretPositionFromPoint(clientX, clientY, { shadowRoots: [this.element.getRootNode()] });
    const start = caret?.offsetNode.parentElement?.dataset.start;
    return start && this.drawn.point(this.drawn.units[start] + caret.offset);
  }
}
