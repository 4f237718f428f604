// The panel that asks one thing: a choice, a name, or just to be read.

import { el } from "./dom.js";

export class Dialog {
  element = el("div", { class: "dialog", role: "dialog", hidden: true });
  /** Keys of the links that the question is about. */
  highlighted = new Set();

  constructor(onClose) {
    this.onClose = onClose;
    this.element.addEventListener("keydown", (key) => {
      key.stopPropagation();
      if (key.key === "Escape") return this.close();
      const step = { ArrowDown: 1, ArrowUp: -1 }[key.key];
      const buttons = [...this.element.querySelectorAll("button")];
      if (step && buttons.includes(key.target)) {
        key.preventDefault();
        buttons.at((buttons.indexOf(key.target) + step) % buttons.length).focus();
      }
    });
  }

  get isOpen() {
    return !this.element.hidden;
  }

  close() {
    if (!this.isOpen) return;
    this.element.hidden = true;
    this.onDraw = undefined;
    this.highlighted = new Set();
    this.onClose();
  }

  /** `onDraw` is called whenever the workbench is drawn, until the dialog closes. */
  ask({ title, body, choices = [], highlighted = [], onDraw }) {
    const button = ({ label, run, look }) => el("button", { type: "button", class: look, onclick: () => (this.close(), run?.()) }, label);
    this.highlighted = new Set(highlighted);
    this.#open(title, body, el("div", { class: "choices" }, [...choices, { label: choices.length ? "Cancel" : "Close" }].map(button)));
    this.onDraw = onDraw;
    this.element.querySelector(".choices button").focus({ preventScroll: true });
  }

  /** `problem` says what is wrong with a text, if anything. */
  askText(title, value, problem, then) {
    this.highlighted = new Set();
    const input = el("input", { value, maxlength: 500, dir: "auto", "aria-label": title });
    const alert = el("div", { role: "alert", class: "problem" });
    const onsubmit = (submit) => {
      submit.preventDefault();
      const text = input.value.toWellFormed().replace(/\s+/g, " ").trim();
      alert.textContent = problem(text) ?? "";
      if (!alert.textContent) this.close(), then(text);
    };
    const cancel = el("button", { type: "button", onclick: () => this.close() }, "Cancel");
    this.#open(title, el("form", { onsubmit }, input, el("button", { class: "primary" }, "OK"), cancel), alert);
    input.select();
    input.focus({ preventScroll: true });
  }

  #open(title, ...content) {
    this.onDraw = undefined;
    this.element.classList.toggle("beside", this.highlighted.size > 0); // it must not cover what it is about
    this.element.setAttribute("aria-label", title);
    this.element.replaceChildren(el("p", {}, title), ...content.filter(Boolean));
    this.element.hidden = false;
  }
}
