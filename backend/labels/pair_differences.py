"""Review's questions about pairs of events. Pairs are bit sets, and a question is built only when it is sent."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any

from whenwhy.backend.labels.differences import (
    EARLIER_GOLD,
    Difference,
    DifferenceList,
    DifferenceOption,
    Reason,
    group_opinions,
    make_difference_id,
)
from whenwhy.backend.labels.layers import Items
from whenwhy.backend.labels.schema import CausalLink, GraphLayer, Labels, Link, TemporalLink
from whenwhy.backend.labels.voting import (
    MAX_LISTED_PAIRS,
    UNRELATED,
    PairTable,
    Quorum,
    elect_relations,
    get_linked_pairs,
    tabulate_causes,
    tabulate_order,
)
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import find_cycle
from whenwhy.backend.temporal.reachability import (
    Pair,
    Rows,
    count_bits,
    intersect_rows,
    iterate_pairs,
    make_pair_rows,
    reduce_rows,
    subtract_rows,
    unite_rows,
)

_MAX_RANKED_PAIRS = 2_000
"""The number of each annotator's open pairs that are sorted by distance."""
_MAX_CLASH_OPTIONS = 9


class SourceGraph:
    """One source's graph layer, over the events on screen."""

    def __init__(self, labels: Labels, layer: GraphLayer, indexes: Mapping[str, int]) -> None:
        self.labels, self.layer, self.indexes = labels, layer, indexes
        self.links: Sequence[Any] = getattr(labels, layer) or ()

    @cached_property
    def order(self) -> TemporalGraph:
        return TemporalGraph.from_labels(self.labels, list(self.indexes))

    @cached_property
    def table(self) -> PairTable:
        return tabulate_order(self.order) if self.layer == "temporal" else tabulate_causes(self.labels, self.indexes)

    @cached_property
    def judged(self) -> Rows:
        return unite_rows([0] * len(self.indexes), *self.table.values())

    @cached_property
    def related(self) -> Rows:
        return subtract_rows(self.judged, self.table[UNRELATED]) if UNRELATED in self.table else self.judged

    @cached_property
    def links_by_event(self) -> dict[str, list[Any]]:
        links = defaultdict(list)
        for link in self.links:
            links[link.source].append(link)
            links[link.target].append(link)
        return links

    @cached_property
    def implied_pairs(self) -> Rows:
        """The pairs that the temporal links relate, if the `unordered` ones are ignored."""
        links = [link for link in self.links if link.relation != "unordered"]
        return TemporalGraph.from_links(links, list(self.indexes), partial=True).related

    def find_agreements(self, other: "SourceGraph") -> Rows:
        """Return the pairs that have the same relation in both."""
        shared = (intersect_rows(rows, other.table[key]) for key, rows in self.table.items() if key in other.table)
        return unite_rows([0] * len(self.indexes), *shared)

    def get_stated_links(self, first_id: str, second_id: str) -> list[Any]:
        return [link for link in self.links_by_event[first_id] if second_id in (link.source, link.target)]

    def get_opinion(self, first_id: str, second_id: str) -> Items | None:
        """Return the links that state the pair's relation, or None if it is not judged."""
        a, b = sorted((self.indexes[first_id], self.indexes[second_id]))
        if not self.judged[a] >> b & 1:
            return None
        stated_links = self.get_stated_links(first_id, second_id)
        if self.layer == "causal":
            causes = tuple(link for link in stated_links if link.relation != "none")
            return causes or (_make_unrelated_link("causal", first_id, second_id),)
        if link := next(filter(self.order.confirms_link, stated_links), None):
            return (link,)
        relation = self.order.get_relation(first_id, second_id) or "unordered"
        if relation == "after":
            return (TemporalLink(source=second_id, target=first_id),)
        return (TemporalLink(source=first_id, target=second_id, relation=relation),)


def _make_unrelated_link(layer: GraphLayer, first_id: str, second_id: str) -> Link:
    if layer == "temporal":
        return TemporalLink(source=first_id, target=second_id, relation="unordered")
    return CausalLink(source=first_id, target=second_id, relation="none")


@dataclass(frozen=True)
class PairReview:
    """The review of one graph layer, for one state of the screen."""

    screen: SourceGraph
    outcome: SourceGraph
    """Gold, if the screen were submitted."""
    gold: SourceGraph
    annotators: Mapping[str, SourceGraph]
    quorum: Quorum
    earlier_rounds: Sequence[tuple[SourceGraph, Mapping[str, SourceGraph]]]
    """Each adjudication, newest first, with the annotators' graphs as they were when it was made."""
    answered_pairs: Collection[tuple[str, str]]
    """The pairs that have a verdict."""

    def list_differences(self) -> DifferenceList:
        """Return the open questions: a clash if there is one, then pairs from the nearest to the farthest."""
        clash = self._find_clash() if self.screen.layer == "temporal" else None
        if clash and self.screen.order.has_cycle:
            return DifferenceList(1, iter([clash]))
        contested = intersect_rows(self._find_contested_pairs(), self._askable_pairs)
        unjudged = subtract_rows(intersect_rows(self._find_unjudged_pairs(), self._askable_pairs), contested)
        open_pairs = unite_rows(unjudged, contested)
        differences = (
            self._build_difference(a, b, "contested" if contested[a] >> b & 1 else "unjudged")
            for a, b in self._iterate_nearest_pairs(open_pairs)
        )
        return DifferenceList(count_bits(open_pairs) + bool(clash), chain([clash] if clash else [], differences))

    @property
    def _no_pairs(self) -> Rows:
        return [0] * len(self.screen.indexes)

    @cached_property
    def _askable_pairs(self) -> Rows:
        """The pairs (a, b), a < b. The order of an event that is off the timeline is not asked about."""
        events, is_causal = self.screen.labels.events or (), self.screen.layer == "causal"
        members = sum(1 << index for index, event in enumerate(events) if is_causal or event.is_on_timeline)
        return [members >> (index + 1) << (index + 1) if members >> index & 1 else 0 for index in range(len(events))]

    @cached_property
    def _agreed_unrelated_pairs(self) -> Rows:
        tables = [graph.table for graph in self.annotators.values()]
        return elect_relations(tables, self.quorum, len(self.screen.indexes))[0].get(UNRELATED, self._no_pairs)

    def _find_unjudged_pairs(self) -> Rows:
        submitted = unite_rows(self._no_pairs, *(graph.judged for graph in self.annotators.values()))
        pairs = subtract_rows(submitted, self.outcome.judged)
        if len(pairs) * (len(pairs) - 1) > 2 * MAX_LISTED_PAIRS:  # gold may have too many unrelated pairs to list
            pairs = subtract_rows(pairs, self._agreed_unrelated_pairs)
        return pairs

    def _find_contested_pairs(self) -> Rows:
        """Return the judged pairs that a later submission contradicts, or whose agreed relation a choice overrides."""
        pairs, superseded = self._no_pairs, self._no_pairs
        for adjudication, earlier_graphs in self.earlier_rounds:
            adjudicated = subtract_rows(adjudication.judged, superseded)
            superseded = unite_rows(superseded, adjudicated)
            for name, graph in self.annotators.items():
                contradictions = subtract_rows(graph.judged, graph.find_agreements(self.gold))
                if name in earlier_graphs:
                    contradictions = subtract_rows(contradictions, graph.find_agreements(earlier_graphs[name]))
                pairs = unite_rows(pairs, intersect_rows(contradictions, adjudicated))
        if any(pairs):
            pairs = intersect_rows(pairs, self.outcome.find_agreements(self.gold))
        if not self.answered_pairs:
            return pairs
        indexes = self.screen.indexes
        answered = make_pair_rows(len(indexes), ((indexes[a], indexes[b]) for a, b in self.answered_pairs))
        if self.screen.layer == "temporal":
            chosen_links = [link for pair in self.answered_pairs for link in self.screen.get_opinion(*pair) or ()]
            chosen, with_gold = (
                TemporalGraph.from_links(links, list(indexes), partial=True)
                for links in (chosen_links, [*chosen_links, *filter(self.screen.order.confirms_link, self.gold.links)])
            )
            overridden = intersect_rows(
                subtract_rows(with_gold.related, self.gold.related), self._agreed_unrelated_pairs
            )
            pairs = unite_rows(subtract_rows(pairs, chosen.judged), intersect_rows(overridden, self.screen.related))
        return subtract_rows(pairs, answered)

    def _iterate_nearest_pairs(self, pairs: Rows) -> Iterator[Pair]:
        """Yield each of `pairs` once: by the number of events between them, then those that nobody relates."""
        graphs = self.annotators.values()
        distances: dict[Pair, int] = {}
        for order in (graph.order for graph in graphs if graph.layer == "temporal"):
            # `pairs` has only a < b, so each direction is reduced apart.
            for forward, backward in ((order.later, order.earlier), (order.earlier, order.later)):
                shortest = unite_rows(
                    reduce_rows(intersect_rows(forward, pairs)), intersect_rows(order.simultaneous, pairs)
                )
                for a, b in islice(iterate_pairs(shortest), _MAX_RANKED_PAIRS):
                    distance = (forward[a] & backward[b]).bit_count()
                    distances[a, b] = min(distance, distances.get((a, b), distance))
        yield from sorted(distances, key=lambda pair: (distances[pair], pair))
        related = unite_rows(self._no_pairs, *(graph.related for graph in graphs))
        for rows in (intersect_rows(pairs, related), subtract_rows(pairs, related)):
            yield from (pair for pair in iterate_pairs(rows) if pair not in distances)

    def _build_difference(self, a: int, b: int, reason: Reason) -> Difference:
        layer, events = self.screen.layer, self.screen.labels.events or ()
        ids = (events[a].id, events[b].id)
        sources = {
            **self.annotators,
            **({EARLIER_GOLD: self.gold} if self.earlier_rounds and reason == "contested" else {}),
        }
        opinions = group_opinions(
            {name: items for name, graph in sources.items() if (items := graph.get_opinion(*ids))}
        )
        for items in (self.screen.get_opinion(*ids), (_make_unrelated_link(layer, *ids),)):
            if items and all({link.key for link in items} != {link.key for link in other} for _, other in opinions):
                opinions.append(([], items))
        stated_links = self.screen.get_stated_links(*ids)
        options = []
        for names, items in opinions:
            replaced_links = [link for link in stated_links if link.key not in {item.key for item in items}]
            bridges = self._list_bridges(replaced_links, ids) if layer == "temporal" else []
            options.append(DifferenceOption(who=names, items=list(items), replaces=replaced_links, bridges=bridges))
        return Difference(
            id=make_difference_id(layer, ids),
            layer=layer,
            reason=reason,
            events=[events[a], events[b]],
            options=options,
        )

    def _list_bridges(self, removed_links: Iterable[TemporalLink], excluded_ids: Collection[str]) -> list[TemporalLink]:
        """Return links for gold's pairs that span one of `removed_links` and a neighbour not in `excluded_ids`."""
        bridges = {}
        for link in (link for link in removed_links if link.relation != "unordered"):
            for near_id, far_id in ((link.source, link.target), (link.target, link.source)):
                for other in self.screen.links_by_event[near_id]:
                    other_id = other.source if other.target == near_id else other.target
                    is_path = "simultaneous" in (link.relation, other.relation) or (
                        (other.target == near_id) == (link.source == near_id)
                    )
                    if other.relation == "unordered" or not is_path or other_id in excluded_ids:
                        continue
                    for bridge in self.gold.get_opinion(other_id, far_id) or ():
                        is_implied = bridge.relation != "unordered" and self.screen.order.confirms_link(bridge)
                        if is_implied and not self.screen.get_stated_links(other_id, far_id):
                            bridges[bridge.key] = bridge
        return list(bridges.values())

    def _find_clashing_path(self) -> list[str] | None:
        """Return the events of a cycle, or of a path between two events that the screen says have no order."""
        links, indexes = self.screen.links, self.screen.indexes
        if self.screen.order.has_cycle:
            return find_cycle(links)
        unordered_links = [link for link in links if link.relation == "unordered"]
        if not unordered_links:
            return None
        pairs = intersect_rows(get_linked_pairs(unordered_links, indexes), self.screen.implied_pairs)
        if not any(pairs):
            return None
        for graph in self.annotators.values():  # a corpus can call a pair vague although its other links order it
            pairs = subtract_rows(pairs, intersect_rows(graph.order.unordered, graph.implied_pairs))
        event_ids = list(indexes)
        cycles = (
            find_cycle([TemporalLink(source=event_ids[a], target=event_ids[b]), *links])
            for a, b in iterate_pairs(pairs)
        )
        return next(filter(None, cycles), None)

    def _find_clash(self) -> Difference | None:
        """Return a question that offers to withdraw each link of a clash, the curator's own choices first."""
        if not (path := self._find_clashing_path()):
            return None
        links = {link.key: link for pair in pairwise(path) for link in self.screen.get_stated_links(*pair)}
        options = [
            DifferenceOption(
                who=[name for name, graph in self.annotators.items() if graph.order.confirms_link(link)],
                items=[],
                replaces=[link],
                bridges=self._list_bridges([link], path),
            )
            for link in sorted(links.values(), key=self.gold.order.confirms_link)[:_MAX_CLASH_OPTIONS]
        ]
        events = self.screen.labels.events or ()
        return Difference(
            id=make_difference_id("temporal", path[:2], "clash"),
            layer="temporal",
            reason="clash",
            events=[events[self.screen.indexes[event_id]] for event_id in path[:2]],
            options=options,
        )
