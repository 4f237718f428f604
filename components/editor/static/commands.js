// Commands as keys, as buttons, and as the list that "?" shows.

import { el } from "./dom.js";

const ARROWS = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→" };
const MODIFIER = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";
const pretty = (key) => key.replace(/Arrow\w+/, (arrow) => ARROWS[arrow]).replace("Mod", MODIFIER).replace("Escape", "Esc");

/** Such as "Mod+Shift+Z". Shift is left out where it only serves to type a sign. */
export function keyName({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const name = key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key;
  const shift = shiftKey && (key.length > 1 || /[a-z]/i.test(key));
  return [(ctrlKey || metaKey) && "Mod", altKey && "Alt", shift && "Shift", name].filter(Boolean).join("+");
}

/** Fill a bar with buttons. It is left alone if they are the same, so a click or the focus is never lost. */
export function fillBar(bar, commands) {
  bar.commands = commands;
  const state = JSON.stringify(commands);
  if (bar.state === state) return;
  bar.state = state;
  const focused = bar.querySelector(":focus")?.textContent;
  bar.replaceChildren(...commands.map(({ label, help, keys = [], when = true, pressed, look, showKey, once }, n) =>
    el("button", {
      type: "button",
      class: look,
      disabled: !when,
      title: [help, keys[0] && `(${pretty(keys[0])})`].filter(Boolean).join(" ") || null,
      "aria-label": !/[\p{L}\d]/u.test(label) && help,
      "aria-pressed": pressed === undefined ? null : String(pressed),
      // After a command that runs `once`, the next document is under the pointer, so a double click counts as one.
      onclick: ({ detail }) => (once && detail > 1) || bar.commands[n].run(),
    }, showKey && keys[0] && el("kbd", { "aria-hidden": "true" }, keys[0]), label)));
  // If the button that had the focus is gone, the keys must still reach the editor.
  if (focused !== undefined) ([...bar.children].find((button) => button.textContent === focused && !button.disabled) ?? bar.closest(".workbench"))?.focus();
}

export function keyList(commands) {
  const rows = new Map();
  for (const { label, help = label, keys } of commands) {
    if (help && keys?.length) rows.set(help, [...(rows.get(help) ?? []), pretty(keys[0])]);
  }
  return el("dl", { class: "keys" }, [...rows].map(([help, keys]) =>
    el("div", {}, el("dt", {}, keys.map((key) => el("kbd", {}, key))), el("dd", {}, help))));
}
