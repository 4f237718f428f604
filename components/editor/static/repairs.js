// The smallest sets of links whose removal leaves an order with no cycle. Pure.

import { contradiction, cyclic, dropClosingLinks } from "./order.js";

const BUDGET = 1500;
const UNRATED = 1;

const weight = (links) => links.reduce((sum, link) => sum + (link.confidence ?? UNRATED), 0);
const less = (links, dropped) => links.filter((link) => !dropped.includes(link));

function aCycle(links) {
  const [link] = cyclic(links);
  return link ? [link, ...contradiction(links, link)] : null;
}

/**
 * Up to `most` repairs, those that lose the least confidence first: {repairs, smallest}.
 * Every repair takes a link from each cycle, so trying each link of one cycle after another finds them all.
 * A tangle too large for that gets one repair that has no link to spare, and `smallest` is false.
 */
export function repairs(links, most = 5) {
  const tangle = cyclic(links);
  let [level, budget] = [[[]], BUDGET * Math.min(1, 40 / tangle.length) ** 2];
  while (tangle.length && (budget -= level.length) > 0) {
    const cycles = level.map((dropped) => aCycle(less(tangle, dropped)));
    const done = level.filter((_, n) => !cycles[n]);
    if (done.length) return { repairs: done.sort((a, b) => weight(a) - weight(b)).slice(0, most), smallest: true };
    const longer = level.flatMap((dropped, n) => cycles[n].map((link) => [...dropped, link]));
    level = [...new Map(longer.map((dropped) => [dropped.map((link) => tangle.indexOf(link)).sort().join(), dropped])).values()];
  }
  const kept = dropClosingLinks(tangle.toSorted((a, b) => weight([b]) - weight([a])));
  return { repairs: tangle.length ? [less(tangle, kept)] : [], smallest: !tangle.length };
}
