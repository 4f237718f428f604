"""The user's decisions about an order, as the matrices that the decoder takes."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from whenwhy.backend.labels.edits import require_consistent
from whenwhy.backend.labels.schema import CausalLink, Event, Labels, TemporalLink
from whenwhy.backend.methods.masking import sort_by_content
from whenwhy.backend.temporal.builder import OrderBuilder
from whenwhy.backend.temporal.decoding import Floats, Pair, build_partial_order
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import iterate_bits


class OrderConstraints:
    """The user's constraints, by event index.

    The `fixed` links hold, and the pairs of `refused` stay unordered. No event starts before one that enables it in
    `causes`, unless `fixed` says so.

    Attributes:
        events: One representative for each group of simultaneous events, sorted by content.
        forced: Whether `fixed` puts a before b.
        chain_forced: `forced`, extended with each cause before its effect. The decoded chain must respect it.
        unordered_pairs: The pairs that no predicted link may order, directly or transitively.
    """

    def __init__(
        self,
        events: Sequence[Event],
        fixed: Sequence[TemporalLink],
        refused: Sequence[TemporalLink] = (),
        causes: Sequence[CausalLink] = (),
    ) -> None:
        require_consistent(Labels(events=tuple(events), temporal=tuple(fixed)))
        candidates = sorted(sort_by_content(events), key=lambda event: not event.is_on_timeline)
        event_ids = [event.id for event in candidates]
        builder = OrderBuilder(event_ids, fixed, [0] * len(event_ids))
        graph = TemporalGraph.from_links(builder.links, event_ids, partial=True)
        # A group is represented by its first event on the timeline, so that a guided question can name it.
        representatives = {
            event.id: candidates[min(iterate_bits(graph.simultaneous[index] | 1 << index))]
            for index, event in enumerate(candidates)
        }
        self.events = sort_by_content(event for event in events if representatives[event.id] is event)
        indices = {event.id: index for index, event in enumerate(self.events)}
        self._index_by_id = {event_id: indices[event.id] for event_id, event in representatives.items()}
        self.forced = self.chain_forced = self.build_before_matrix(graph)

        unordered_links = [*(link for link in fixed if link.relation == "unordered"), *refused]
        for cause in causes:
            if cause.relation == "enables" and {cause.source, cause.target} <= self._index_by_id.keys():
                link = TemporalLink(source=cause.source, target=cause.target)
                if not builder.add_link(link):
                    unordered_links.append(link)  # on a causal cycle, neither event may start first
        if causes:
            self.chain_forced = self.build_before_matrix(TemporalGraph.from_links(builder.links, event_ids))
        self.unordered_pairs = self.index_pairs((link.source, link.target) for link in unordered_links)

    def build_before_matrix(self, graph: TemporalGraph) -> NDArray[np.bool_]:
        """Return whether `graph` puts an event of group a before one of group b. Unknown events are omitted."""
        matrix = np.zeros((len(self.events), len(self.events)), dtype=bool)
        indices = [self._index_by_id.get(event_id) for event_id in graph.event_ids]
        for index, row in zip(indices, graph.later, strict=True):
            if index is not None:
                matrix[index, [other for bit in iterate_bits(row) if (other := indices[bit]) is not None]] = True
        return matrix

    def index_pairs(self, pairs: Iterable[tuple[str, str]]) -> list[Pair]:
        """Convert `pairs` of event ids to indices into `events`. Pairs with an unknown id are omitted."""
        indices = self._index_by_id
        return [(indices[a], indices[b]) for a, b in pairs if a in indices and b in indices]

    def build_predicted_links(self, chain: list[int], before: Floats, threshold: float) -> list[TemporalLink]:
        """Return the links that `chain` adds. Pairs with a probability under `threshold` stay unordered."""
        return [
            TemporalLink(source=self.events[a].id, target=self.events[b].id, confidence=round(before[a, b], 3))
            for a, b in build_partial_order(chain, before >= threshold, self.forced, self.unordered_pairs)
            if not self.forced[a, b]
        ]
