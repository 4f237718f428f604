// The two drags: an event to another place in the order, and its handle to another event.

import { NODE, PITCH, centre } from "./routes.js";

const THRESHOLD = 5;
const SCROLL_ZONE = 36;

/** Where a drop at this point would put the event: {where, target, side}, or null for where it is. */
export function dropAt(places, id, { x, y }) {
  const offset = (other) => {
    const middle = centre(places.get(other));
    return { dx: (x - middle.x) / PITCH.x, dy: (y - middle.y) / PITCH.y };
  };
  const own = offset(id);
  if (Math.abs(own.dx) < 0.5 && Math.abs(own.dy) < 0.55) return null;
  // Rows count for more than columns, so the empty cell next to an event belongs to that event.
  const distance = (other) => Math.hypot(offset(other).dx * 0.6, offset(other).dy);
  const target = [...places.keys()].filter((other) => other !== id).sort((a, b) => distance(a) - distance(b))[0];
  if (target === undefined) return null;
  const { dx, dy } = offset(target);
  const beside = Math.abs(dx) > 0.42 && Math.abs(dy) <= 0.5;
  return { where: beside ? "beside" : dy < 0 ? "before" : "after", target, side: dx < 0 ? -1 : 1 };
}

/** `graph` gives the view and the places, and is told of each drop, link and click. */
export function listenForDrags(graph) {
  const { view } = graph;
  view.element.addEventListener("pointerdown", (down) => {
    if (down.button !== 0 || down.target.closest("input")) return;
    const node = down.target.closest(".node");
    if (!node) return graph.clickedLink(down.target.closest(".link")?.dataset.link);
    const [id, linking] = [node.dataset.event, down.target.matches(".handle") || !graph.editor.move];
    const listening = new AbortController();
    let last = null;
    let outcome = null;

    const track = (pointer) => {
      last = pointer;
      const [at, from] = [view.point(pointer), centre(graph.places.get(id))];
      if (linking) {
        const over = node.getRootNode().elementFromPoint(pointer.clientX, pointer.clientY)?.closest(".node");
        outcome = over && over !== node ? { target: over.dataset.event } : null;
        view.rubber.setAttribute("d", `M${from.x},${from.y + NODE.height / 2}L${at.x},${at.y}`);
      } else {
        outcome = dropAt(graph.places, id, at);
        node.classList.add("dragged");
        node.style.translate = `${at.x - from.x}px ${at.y - from.y}px`;
        showSlot(view.slot, outcome, graph.places);
      }
      graph.dragging(id, outcome);
    };
    const scrolling = setInterval(() => {
      if (!last) return;
      const { top, bottom } = view.element.getBoundingClientRect();
      const step = last.clientY < top + SCROLL_ZONE ? -14 : last.clientY > Math.min(bottom, innerHeight) - SCROLL_ZONE ? 14 : 0;
      if (step) view.element.scrollBy(0, step), track(last);
    }, 20);
    const stop = () => {
      listening.abort();
      clearInterval(scrolling);
      node.classList.remove("dragged");
      node.style.translate = "";
      view.slot.hidden = true;
      view.rubber.removeAttribute("d");
      graph.dragging(null);
    };

    const on = (type, handler) => window.addEventListener(type, handler, { signal: listening.signal, capture: true });
    on("pointermove", (pointer) => {
      const moved = Math.hypot(pointer.clientX - down.clientX, pointer.clientY - down.clientY) > THRESHOLD;
      if (graph.editable && (last || moved)) track(pointer);
    });
    on("pointercancel", stop);
    on("keydown", (key) => key.key === "Escape" && stop());
    on("pointerup", () => {
      stop();
      if (!last) graph.clickedEvent(id);
      else if (outcome && linking) graph.editor.link(id, outcome.target);
      else if (outcome) graph.editor.move(id, outcome.where, outcome.target, outcome.side);
    });
  });
}

function showSlot(slot, drop, places) {
  slot.hidden = !drop;
  if (!drop) return;
  const { x, y } = centre(places.get(drop.target));
  const box = drop.where === "beside"
    ? [x + drop.side * (NODE.width / 2 + 14) - 3, y - NODE.height / 2, 6, NODE.height]
    : [x - NODE.width / 2, y + (drop.where === "before" ? -0.5 : 0.5) * PITCH.y - 3, NODE.width, 6];
  ["left", "top", "width", "height"].forEach((side, n) => (slot.style[side] = `${box[n]}px`));
}
