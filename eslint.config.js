import js from "@eslint/js";
import globals from "globals";

// Modules without JSDoc types. Every other module is linted, and starts with `// @ts-check` for tsc.
const UNTYPED_MODULES = [
  "bars", "causal_editor", "commands", "desk_submit", "dialog", "dom", "editor", "graph", "graph_drag", "graph_view",
  "guide", "layout", "mount", "offsets", "order", "order_editor", "outbox", "passage", "passage_view", "patch",
  "prompt", "questions", "queue", "repairs", "routes", "settle", "store", "submit", "workbench",
];

export default [
  { ignores: UNTYPED_MODULES.map((name) => `components/editor/static/${name}.js`) },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
];
