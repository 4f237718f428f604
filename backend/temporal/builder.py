"""Growing a consistent order link by link."""

from collections.abc import Iterable, Sequence

from whenwhy.backend.labels.schema import TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import Rows, intersect_rows, iterate_bits, subtract_rows, unite_rows

_MIN_BATCH_SIZE = 32


class OrderBuilder:
    """Starts from the acyclic `links`, and accepts a link unless it closes a cycle or relates a `forbidden` pair."""

    def __init__(self, event_ids: Sequence[str], links: Iterable[TemporalLink], forbidden: Rows) -> None:
        self.links = [link for link in links if link.relation != "unordered"]
        graph = TemporalGraph.from_links(self.links, event_ids, partial=True)
        self._ids, self._indexes = event_ids, graph.indexes
        self._forbidden = subtract_rows(forbidden, graph.related)
        self._load_graph(graph)

    def _load_graph(self, graph: TemporalGraph) -> None:
        own_bits = [1 << index for index in range(len(self._ids))]
        self._no_earlier = unite_rows(graph.later, graph.simultaneous, own_bits)
        self._no_later = unite_rows(graph.earlier, graph.simultaneous, own_bits)

    def add_links(self, links: Iterable[TemporalLink]) -> None:
        """Add each `before` and `simultaneous` link that fits, in order."""
        links = [link for link in links if link.relation != "unordered"]
        if len(links) < _MIN_BATCH_SIZE:
            for link in links:
                self.add_link(link)
            return
        # One closure for a batch costs about as much as a few single additions.
        graph = TemporalGraph.from_links([*self.links, *links], self._ids, partial=True)
        if graph.has_cycle or any(intersect_rows(graph.related, self._forbidden)):
            self.add_links(links[: len(links) // 2])
            self.add_links(links[len(links) // 2 :])
        else:
            self.links += links
            self._load_graph(graph)

    def add_link(self, link: TemporalLink) -> bool:
        """Add a `before` or `simultaneous` link if it fits, even if it is implied, and return whether it was added."""
        if fits := self._add_relation(
            self._indexes[link.source], self._indexes[link.target], link.relation == "before"
        ):
            self.links.append(link)
        return fits

    def add_pairs(self, graph: TemporalGraph) -> None:
        """Add a link for each related pair of `graph` that fits and is not implied, the nearest pairs first."""
        indexes = self._indexes
        self.add_links(k for k in graph.build_links() if not self._is_related(indexes[k.source], indexes[k.target]))
        depths = [row.bit_count() for row in graph.earlier]
        for a in sorted(range(len(depths)), key=lambda index: -depths[index]):
            candidates = (graph.later[a] | graph.simultaneous[a]) & ~(self._no_earlier[a] | self._no_later[a])
            for b in sorted(iterate_bits(candidates & ~self._forbidden[a]), key=depths.__getitem__):
                if not self._is_related(a, b):
                    is_before = graph.later[a] >> b & 1
                    self.add_link(
                        TemporalLink(
                            source=self._ids[a], target=self._ids[b], relation="before" if is_before else "simultaneous"
                        )
                    )

    def _is_related(self, a: int, b: int) -> bool:
        return bool((self._no_earlier[a] | self._no_later[a]) >> b & 1)

    def _add_relation(self, a: int, b: int, is_strict: bool) -> bool:
        reaches_b, reaches_a = bool(self._no_earlier[a] >> b & 1), bool(self._no_earlier[b] >> a & 1)
        if reaches_a or reaches_b:
            return not reaches_a if is_strict else reaches_a and reaches_b
        sources, targets = self._no_later[a], self._no_earlier[b]
        if not is_strict:
            sources, targets = sources | self._no_later[b], targets | self._no_earlier[a]
        if any(self._forbidden[source] & targets for source in iterate_bits(sources)):
            return False
        for source in iterate_bits(sources):
            self._no_earlier[source] |= targets
        for target in iterate_bits(targets):
            self._no_later[target] |= sources
        return True


def extend_order(
    links: Sequence[TemporalLink], candidate: TemporalGraph, stated_links: Iterable[TemporalLink], forbidden: Rows
) -> list[TemporalLink]:
    """Add to the acyclic `links` as many of the related pairs of `candidate` as fit.

    No addition closes a cycle or relates a `forbidden` pair. Those of `stated_links` that `candidate` confirms are
    used first and in their order, so that their other fields are kept. The result has no `unordered` link.
    """
    event_ids = candidate.event_ids
    base = {link.key: link for link in links if link.relation != "unordered"}
    additions: dict[tuple[str, ...], TemporalLink] = {}
    for link in stated_links:
        if link.relation != "unordered" and link.key not in base and candidate.confirms_link(link):
            additions.setdefault(link.key, link)
    builder = OrderBuilder(event_ids, base.values(), forbidden)
    builder.add_links(additions.values())
    builder.add_pairs(candidate)
    return builder.links
