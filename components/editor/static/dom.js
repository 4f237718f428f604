// Building elements. Text only ever goes in as text nodes.

const SVG_TAGS = new Set(["svg", "g", "path", "circle", "text", "title", "defs", "marker"]);

export function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child));
  return node;
}

/** A live region is read aloud whenever it is written to, so the same text is left alone. */
export const write = (element, text) => element.textContent !== text && (element.textContent = text);

export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

// crypto.randomUUID is missing on plain HTTP to another machine.
export const randomId = (bytes) =>
  Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join("");
