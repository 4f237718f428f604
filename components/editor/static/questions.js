// The questions: a field to ask one, and a card for each with its answers. The server works out what the cards say.

import { counted, el } from "./dom.js";
import { valueWords } from "./patch.js";

const STRATEGIES = { zero: "Zero-shot", few: "Few-shot", cot: "Reasoning" };
const MODALITIES = { text: "Text", graph: "Graph", tag: "Both" };
const PAGE = 20;

const hasChanged = ({ answer, earlier }) => !!answer && !!earlier && answer !== earlier;
const answersOf = (card) => (card.grid ? Object.values(card.grid) : card.given ? [card.given] : []);
const marked = (pieces) => pieces.map(([text, changed]) => (changed ? el("mark", {}, text) : text));

function verdict(given, gold) {
  const { answer, confidence, status, earlier, pending } = given;
  if (pending) return [el("span", { class: "waiting" }, "…")];
  return [
    hasChanged(given) && el("s", {}, earlier),
    hasChanged(given) && " → ",
    el("b", {}, answer ?? status ?? "no answer"),
    confidence != null && el("small", {}, ` ${Math.round(confidence * 100)}%`),
    answer && gold && el("span", { title: answer === gold ? "Agrees with gold" : "Differs from gold" }, answer === gold ? " ✓" : " ✗"),
  ];
}

const look = (given) => ["verdict", given.answer, hasChanged(given) && "changed", given.stale && "stale"].filter(Boolean).join(" ");

export class Questions {
  #shown = PAGE;
  /** At a desk, the question that the keys answer. */
  #at = 0;

  constructor(bench) {
    this.bench = bench;
    const input = el("input", { maxlength: 2000, dir: "auto", placeholder: "Ask a yes/no question", "aria-label": "Question" });
    const onsubmit = async (submit) => {
      submit.preventDefault();
      const text = input.value.toWellFormed().trim();
      if (text && (await this.#request({ kind: "ask", text })) && input.value.trim() === text) input.value = "";
    };
    this.again = el("button", { type: "button", onclick: () => this.#request({ kind: "ask again" }) }, "Ask again");
    this.news = el("div", { class: "news", role: "status" });
    this.cards = el("div", { class: "cards" });
    this.element = el("div", { class: "questions", onkeydown: (key) => key.target === input && key.stopPropagation() },
      el("form", { onsubmit, hidden: !!bench.store.view.desk }, input, el("button", {}, "Ask"), this.again), this.news, this.cards);
  }

  async #request(request) {
    this.problem = await this.bench.request(request, { quiet: true });
    this.draw();
    this.cards.scrollTo(0, 0);
    return !this.problem;
  }

  draw() {
    const { cards, desk } = this.bench.store.view;
    const answers = cards.flatMap(answersOf);
    const [stale, repeated] = [answers.some(({ stale }) => stale), answers.filter(({ earlier }) => earlier)];
    const changed = repeated.filter(hasChanged).length;
    const waiting = cards.some(({ pending }) => pending);
    const outcome = changed ? `${counted(changed, "answer")} changed.` : repeated.length && !waiting ? "No answer changed." : "";
    const changedInput = answers.some(({ text_changed }) => text_changed) ? "text" : "causal graph";
    this.news.textContent = this.problem ?? (stale && !waiting ? `The ${changedInput} has changed since. Ask again to see what that does.` : outcome);
    this.news.className = `news ${this.problem ? "problem" : changed && !stale ? "changed" : ""}`;
    this.again.hidden = !answers.length;
    this.again.className = stale && !waiting ? "primary" : "";

    const state = JSON.stringify([cards, this.#shown, desk && [this.#at, this.bench.labels.answers]]);
    if (state === this.state) return;
    this.state = state;
    const focused = this.cards.querySelector(":focus")?.dataset.name;
    const more = cards.length > this.#shown && el("button", { onclick: () => ((this.#shown += PAGE), this.draw()) }, `Show more of the ${cards.length}`);
    this.cards.replaceChildren(...cards.slice(0, this.#shown).map((card, n) => (desk ? this.#toAnswer(card, n) : this.#card(card))), ...(more ? [more] : []));
    [...this.cards.querySelectorAll("button")].find((button) => focused && button.dataset.name === focused)?.focus();
  }

  #go(to) {
    this.#at = Math.max(0, Math.min(to, this.bench.store.view.cards.length - 1));
    this.#shown = Math.max(this.#shown, this.#at + 1);
    this.draw();
    this.cards.children[this.#at].scrollIntoView({ block: "nearest" });
  }

  #answer(n, answer) {
    this.bench.store.answer(this.bench.store.view.cards[n].id, answer);
    this.#go(n + 1);
  }

  get commands() {
    const when = this.bench.editable;
    return !this.bench.store.view.desk ? [] : [
      { help: "Answer yes", keys: ["Y"], when, run: () => this.#answer(this.#at, "yes") },
      { help: "Answer no", keys: ["N"], when, run: () => this.#answer(this.#at, "no") },
      { help: "Go to another question", keys: ["J"], when, run: () => this.#go(this.#at + 1) },
      { help: "Go to another question", keys: ["K"], when, run: () => this.#go(this.#at - 1) },
    ];
  }

  /** A question with nothing but the answer on screen. */
  #toAnswer({ id, text }, n) {
    const given = (this.bench.labels.answers ?? []).filter(({ question }) => question === id);
    const button = (answer, label) => {
      const chosen = given.find((one) => one.answer === answer);
      const attributes = { type: "button", "data-name": `${id} ${answer}`, "aria-pressed": String(!!chosen), disabled: !this.bench.editable };
      return el("button", { ...attributes, onclick: () => this.#answer(n, answer) }, valueWords({ ...chosen, text: label }));
    };
    return el("div", { class: `card plain ${n === this.#at ? "current" : ""}`, role: "group", "aria-label": text },
      el("p", { dir: "auto" }, text), el("span", { class: "sources" }, button("yes", "Yes"), button("no", "No")));
  }

  #card(card) {
    const { id, gold, given } = card;
    const button = (name, attributes, ...content) => el("button", { type: "button", "data-name": `${id} ${name}`, ...attributes }, ...content);
    const traced = (name, answer, label) => answer.run
      ? button(name, { class: look(answer), title: `${label}: see the prompt and the reasoning`, onclick: () => this.bench.request({ kind: "trace", question: id, run: answer.run }) }, verdict(answer, gold))
      : el("span", { class: "verdict" }, verdict(answer));
    const side = (text, answer) => el("div", { class: "side" }, el("p", { dir: "auto" }, text), answer);
    const cell = (name, label) => el("td", {}, card.grid[name] ? traced(name, card.grid[name], label) : "–");
    const rows = Object.entries(STRATEGIES).filter(([strategy]) => Object.keys(card.grid ?? {}).some((name) => name.startsWith(strategy)));
    const correct = (answer) => button(answer, { "aria-pressed": String(gold === answer), title: `Make ${answer} the gold answer`, onclick: () => this.bench.store.answer(id, answer) }, answer === "yes" ? "Yes" : "No");
    return el("div", { class: `card ${answersOf(card).some(hasChanged) ? "changed" : ""}`, role: "group", "aria-label": card.text },
      el("div", { class: "sides" },
        side(card.pieces ? marked(card.pieces) : card.text, !card.grid && (given || card.pending) && traced("given", card.pending ? { pending: true } : given, card.method)),
        (card.pending ? [] : (card.counterfactuals ?? [])).map((other) => side(marked(other.pieces), el("span", { class: look({ ...other, stale: given?.stale }) }, verdict(other))))),
      card.grid && el("table", {},
        el("tr", {}, el("td"), Object.values(MODALITIES).map((name) => el("th", { scope: "col" }, name))),
        rows.map(([strategy, name]) => el("tr", {}, el("th", { scope: "row" }, name),
          Object.entries(MODALITIES).map(([modality, reads]) => cell(`${strategy}/${modality}`, `${name}, ${reads}`))))),
      card.flags.map((flag) => el("p", { class: "flag" }, `! ${flag}`)),
      !card.pending && answersOf(card).some(({ text_changed }) => text_changed) && el("p", { class: "remark" }, "Answered from an earlier version of the text."),
      card.remark && el("p", { class: "remark", dir: "auto" }, card.remark),
      el("div", { class: "under" }, el("span", { class: "remark" }, card.method),
        !card.pending && button("ask", { title: "Ask this question with the chosen method", onclick: () => this.#request({ kind: "ask", question: id }) }, "Ask this"),
        "Gold:", el("span", { class: "sources" }, correct("yes"), correct("no"))));
  }
}
