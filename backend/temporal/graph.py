"""`TemporalGraph`: the relation of every pair of events, and whether anyone has judged it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from whenwhy.backend.labels.schema import Labels, TemporalLink
from whenwhy.backend.temporal.reachability import (
    Rows,
    compute_reachability,
    count_bits,
    intersect_rows,
    iterate_pairs,
    make_pair_rows,
    reduce_rows,
    subtract_rows,
    unite_rows,
)

Relation = Literal["before", "after", "simultaneous", "unordered"]


@dataclass(frozen=True)
class TemporalGraph:
    """The relations between events' start points.

    Each field of type `Rows` has a bit set for each event, over the indexes of `event_ids`. A pair is in at most one
    relation, and is not judged if it is in none. Two graphs can be combined only if their `event_ids` are equal.
    """

    event_ids: Sequence[str]
    later: Rows
    earlier: Rows
    simultaneous: Rows
    unordered: Rows
    cyclic: Rows
    """The pairs that the links order both ways. They are not judged."""

    @classmethod
    def from_links(
        cls, links: Sequence[TemporalLink], event_ids: Sequence[str] | None = None, *, partial: bool = False
    ) -> "TemporalGraph":
        """Build the closure of `links`. An `unordered` link outranks what the other links imply for its pair.

        A pair that the links leave unrelated is `unordered`, or in a `partial` graph not judged. `event_ids` defaults
        to the events that the links mention.
        """
        if event_ids is None:
            event_ids = list(dict.fromkeys(end for link in links for end in (link.source, link.target)))
        size, indexes = len(event_ids), {event_id: index for index, event_id in enumerate(event_ids)}
        pairs: dict[str, list[tuple[int, int]]] = {"before": [], "simultaneous": [], "unordered": []}
        for link in links:
            pairs[link.relation].append((indexes[link.source], indexes[link.target]))
        edges = [*pairs["before"], *pairs["simultaneous"], *((b, a) for a, b in pairs["simultaneous"])]
        forward, backward = compute_reachability(size, edges), compute_reachability(size, ((b, a) for a, b in edges))
        components, cycle_members = intersect_rows(forward, backward), 0
        for a, b in pairs["before"]:
            if components[a] >> b & 1:
                cycle_members |= components[a]
        stated_unordered, all_events = make_pair_rows(size, pairs["unordered"]), (1 << size) - 1
        later, earlier, simultaneous, unordered, cyclic = [], [], [], [], []
        for index, (component, stated) in enumerate(zip(components, stated_unordered, strict=True)):
            excluded = stated | 1 << index
            later.append(forward[index] & ~(component | excluded))
            earlier.append(backward[index] & ~(component | excluded))
            simultaneous.append(component & ~(cycle_members | excluded))
            cyclic.append(component & cycle_members & ~excluded)
            unordered.append(
                stated if partial else stated | all_events & ~(forward[index] | backward[index] | excluded)
            )
        return cls(event_ids, later, earlier, simultaneous, unordered, cyclic)

    @classmethod
    def from_labels(cls, labels: Labels, event_ids: Sequence[str] | None = None) -> "TemporalGraph":
        """Build the graph of `labels`, over `event_ids` if given, which must include all of its events.

        No pair is judged if the temporal layer is absent, nor is a pair with an event that `labels` lacks. An unlinked
        event that is off the timeline has no judged pairs, even in a complete layer.
        """
        event_ids = labels.event_ids if event_ids is None else event_ids
        links = labels.temporal or ()
        if labels.temporal is None or labels.is_partial("temporal"):
            return cls.from_links(links, event_ids, partial=True)
        graph = cls.from_links(links, event_ids)
        covered_ids = {event.id for event in labels.events or () if event.is_on_timeline}
        if len(covered_ids) == len(event_ids):
            return graph
        covered_ids.update(end for link in links for end in (link.source, link.target))
        return graph.select_pairs(graph.get_pairs_among(covered_ids))

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {event_id: index for index, event_id in enumerate(self.event_ids)}

    @cached_property
    def related(self) -> Rows:
        """The pairs that are in order or simultaneous."""
        return unite_rows(self.later, self.earlier, self.simultaneous)

    @cached_property
    def judged(self) -> Rows:
        return unite_rows(self.related, self.unordered)

    @cached_property
    def direct(self) -> Rows:
        """The transitive reduction of `later`. It does not depend on how the links were written."""
        return reduce_rows(self.later)

    @property
    def has_cycle(self) -> bool:
        return any(self.cyclic)

    def get_relation(self, first_id: str, second_id: str) -> Relation | None:
        """Return how the first event stands to the second, or None if the pair is not judged."""
        if first_id not in self.indexes or second_id not in self.indexes:
            return None
        first, bit = self.indexes[first_id], 1 << self.indexes[second_id]
        if self.later[first] & bit:
            return "before"
        if self.earlier[first] & bit:
            return "after"
        if self.simultaneous[first] & bit:
            return "simultaneous"
        return "unordered" if self.unordered[first] & bit else None

    def is_judged(self, first_id: str, second_id: str) -> bool:
        return self.get_relation(first_id, second_id) is not None

    def confirms_link(self, link: TemporalLink) -> bool:
        """Return whether the pair of `link` has its relation here."""
        return self.get_relation(link.source, link.target) == link.relation

    def count_judged_pairs(self) -> int:
        return count_bits(self.judged) // 2

    def count_related_pairs(self) -> int:
        return count_bits(self.later) + count_bits(self.simultaneous) // 2

    def get_pairs_among(self, event_ids: Sequence[str] | set[str]) -> Rows:
        """Return all pairs of two different events in `event_ids`."""
        members = sum(1 << self.indexes[event_id] for event_id in set(event_ids))
        return [members & ~(1 << index) if members >> index & 1 else 0 for index in range(len(self.event_ids))]

    def select_pairs(self, pairs: Rows) -> "TemporalGraph":
        """Return the graph in which only the symmetric set `pairs` is judged."""
        relations = (self.later, self.earlier, self.simultaneous, self.unordered, self.cyclic)
        return TemporalGraph(self.event_ids, *(intersect_rows(rows, pairs) for rows in relations))

    def exclude_pairs(self, pairs: Rows) -> "TemporalGraph":
        """Return the graph in which the symmetric set `pairs` is not judged."""
        return self.select_pairs([~row for row in pairs])

    def intersect_graph(self, other: "TemporalGraph") -> "TemporalGraph":
        """Return the graph of the pairs that have the same relation in both."""
        return TemporalGraph(
            self.event_ids,
            intersect_rows(self.later, other.later),
            intersect_rows(self.earlier, other.earlier),
            intersect_rows(self.simultaneous, other.simultaneous),
            intersect_rows(self.unordered, other.unordered),
            [0] * len(self.event_ids),
        )

    def find_disagreements(self, other: "TemporalGraph") -> Rows:
        """Return the pairs that both graphs judge, with different relations."""
        return subtract_rows(intersect_rows(self.judged, other.judged), self.intersect_graph(other).judged)

    def drop_unordered(self) -> "TemporalGraph":
        """Return the graph in which only the related pairs are judged."""
        return replace(self, unordered=[0] * len(self.event_ids))

    def iterate_pair_ids(self, pairs: Rows) -> Iterator[tuple[str, str]]:
        """Yield each pair of the symmetric set `pairs` once. The cost is that of listing them."""
        return ((self.event_ids[a], self.event_ids[b]) for a, b in iterate_pairs(pairs) if a < b)

    def build_links(self) -> list[TemporalLink]:
        """Return `simultaneous` and `before` links that imply every related pair, without those that others imply."""
        links, ids, representatives = [], self.event_ids, list(range(len(self.event_ids)))
        for a, b in iterate_pairs(self.simultaneous):
            if a < b and representatives[a] != representatives[b]:
                links.append(TemporalLink(source=ids[a], target=ids[b], relation="simultaneous"))
                representatives[b] = representatives[a]
        group_edges = {(representatives[a], representatives[b]): (a, b) for a, b in iterate_pairs(self.direct)}
        return links + [TemporalLink(source=ids[a], target=ids[b]) for a, b in group_edges.values()]

    def build_unordered_links(self) -> list[TemporalLink]:
        """Return an `unordered` link for each such pair."""
        pairs = self.iterate_pair_ids(self.unordered)
        return [TemporalLink(source=first, target=second, relation="unordered") for first, second in pairs]
