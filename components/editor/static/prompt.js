// The strip that asks one thing after another, while the editor stays in use: a guided question, or a difference.

import { fillBar } from "./commands.js";
import { el, write } from "./dom.js";

const AROUND = 45;

export class Prompt {
  constructor() {
    this.title = el("b", { dir: "auto" });
    this.note = el("span", { class: "remark", "aria-live": "polite" });
    this.answers = el("div", { class: "answers" });
    this.quotes = el("div", { class: "quotes" });
    this.element = el("div", { class: "prompt", role: "group", "aria-label": "Question for you", hidden: true },
      this.title, this.answers, this.note, this.quotes);
  }

  /** The spans are quoted with their surroundings, since in a long text they may not be in view together. */
  draw(prompt, text, spans) {
    this.element.hidden = !prompt;
    if (!prompt) return;
    for (const part of ["title", "note"]) write(this[part], prompt[part] ?? "");
    fillBar(this.answers, prompt.commands);
    this.quotes.replaceChildren(...(text?.length > 10 * AROUND ? spans : []).slice(0, 2).map(([start, end]) => el("span", { dir: "auto" },
      `…${text.slice([Math.max(0, start - AROUND), start])}`, el("mark", {}, text.slice([start, end])), `${text.slice([end, Math.min(text.length, end + AROUND)])}…`)));
  }
}
