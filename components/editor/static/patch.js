// Labels as the server sends them, and edits as the items removed and added between two of them.

const SYMMETRIC = new Set(["simultaneous", "unordered", "none"]);

export function linkKey({ source, target, relation }) {
  return JSON.stringify([...(SYMMETRIC.has(relation) ? [source, target].sort() : [source, target]), relation]);
}

export const pairKey = ({ source, target }) => JSON.stringify([source, target].sort());
export const contextKey = (value) => JSON.stringify([value.event, value.kind, value.span ?? value.text]);
export const nameOf = (event) => event.label || event.text;
/** How an item that only some sources have is drawn: in the first source's colour, or in the others'. */
export const lookOf = ({ only }) => only && (only.includes("A") ? "disputed" : "second");
export const valueWords = ({ text, only }) => (only ? `${text} (${only})` : text);
export const inTextOrder = (events) => events.toSorted((a, b) => (a.span?.[0] ?? 1e9) - (b.span?.[0] ?? 1e9));

const KEYS = {
  events: (event) => event.id,
  temporal: linkKey,
  causal: linkKey,
  context: contextKey,
  context_covers: (id) => id,
  answers: (answer) => answer.question,
};

/** The same labels, with `context_covers` spelled out. */
export function explicit(labels) {
  if (!labels.context || labels.context_covers) return labels;
  return { ...labels, context_covers: labels.events.map(KEYS.events) };
}

/** The patch from one to the other, or null if they are the same. */
export function diff(before, after) {
  const missing = (items, others) => {
    const present = new Set(others.map((item) => JSON.stringify(item)));
    return items.filter((item) => !present.has(JSON.stringify(item)));
  };
  const patch = { remove: {}, add: {} };
  for (const layer of Object.keys(KEYS)) {
    if (before[layer] === after[layer]) continue;
    const [old, now] = [before[layer] ?? [], after[layer] ?? []];
    const [remove, add] = [missing(old, now), missing(now, old)];
    if (remove.length) patch.remove[layer] = remove;
    if (add.length) patch.add[layer] = add;
  }
  return Object.keys({ ...patch.remove, ...patch.add }).length ? patch : null;
}

export function applyPatch(labels, { remove = {}, add = {} }) {
  const result = { ...labels };
  for (const layer of Object.keys({ ...remove, ...add })) {
    const key = KEYS[layer];
    if (!key) continue;
    const items = new Map((labels[layer] ?? []).map((item) => [key(item), item]));
    const added = new Map((add[layer] ?? []).map((item) => [key(item), item]));
    for (const item of remove[layer] ?? []) if (!added.has(key(item))) items.delete(key(item));
    result[layer] = [...new Map([...items, ...added]).values()];
  }
  return result;
}
