"""Merging several sources' temporal and causal graphs, pair by pair."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from whenwhy.backend.labels.schema import CausalLink, Labels, Link, TemporalLink
from whenwhy.backend.temporal.builder import extend_order
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import (
    Rows,
    count_bits,
    intersect_rows,
    iterate_pairs,
    make_pair_rows,
    subtract_rows,
    unite_rows,
)

MAX_LISTED_PAIRS = 50_000
"""A partial layer lists each unrelated pair, or above this count, only those that an adjudication states."""

PairTable = Mapping[Hashable, Rows]
"""The pairs that one source puts in each relation."""
UNRELATED: frozenset[tuple[str, bool]] = frozenset()
"""The key, in a `PairTable`, of the pairs that are judged to have no order, or no causal link."""


class Quorum(NamedTuple):
    """When annotators' judgments of a pair become gold."""

    annotator_count: int = 1
    """How many must have judged it."""
    by_majority: bool = False
    """Whether more than half of them suffice. Otherwise all must agree."""


class GraphSources(NamedTuple):
    """The labels that judge one graph layer, under the ids of gold's events, in order of precedence."""

    adjudications: Sequence[Labels]
    submissions: Sequence[Labels]
    """One for each annotator."""
    references: Sequence[Labels]
    review_index: int | None = None
    """The index in `adjudications` of the latest review. The sources after it supply only unrelated pairs."""

    def is_superseded(self, index: int) -> bool:
        """Return whether a review precedes the source at `index`. Submissions and references follow adjudications."""
        return self.review_index is not None and index > self.review_index

    def are_all_partial(self, layer: str) -> bool:
        return all(labels.is_partial(layer) for labels in (*self.adjudications, *self.submissions, *self.references))


class MergedLayer(NamedTuple):
    links: tuple[TemporalLink, ...] | tuple[CausalLink, ...]
    is_partial: bool


def get_linked_pairs(links: Iterable[Link], indexes: Mapping[str, int]) -> Rows:
    """Return the symmetric set of the pairs that `links` state."""
    return make_pair_rows(len(indexes), ((indexes[link.source], indexes[link.target]) for link in links))


def _count_votes(votes: Sequence[Rows], size: int) -> list[Rows]:
    """Return, at index n, the pairs that are in at least n of `votes`."""
    at_least = [[-1] * size, *([0] * size for _ in range(2 * len(votes) + 1))]
    for vote_count, rows in enumerate(votes, start=1):
        for count in range(vote_count, 0, -1):
            at_least[count] = unite_rows(at_least[count], intersect_rows(at_least[count - 1], rows))
    return at_least


def elect_relations(tables: Sequence[PairTable], quorum: Quorum, size: int) -> tuple[dict[Hashable, Rows], Rows]:
    """Return the pairs that reach `quorum` in each relation, and all pairs that any of `tables` judges."""
    no_pairs = [0] * size
    judges = _count_votes([unite_rows(no_pairs, *table.values()) for table in tables], size)
    has_quorum = judges[quorum.annotator_count] if quorum.annotator_count <= len(tables) else no_pairs
    elected = {}
    for relation in dict.fromkeys(relation for table in tables for relation in table):
        supporters = _count_votes([table.get(relation, no_pairs) for table in tables], size)
        winning_pairs = (
            subtract_rows(supporters[count], judges[2 * count if quorum.by_majority else count + 1])
            for count in range(1, len(tables) + 1)
        )
        elected[relation] = intersect_rows(unite_rows(*winning_pairs), has_quorum)
    return elected, judges[1]


def _list_agreed_links(sources: Sequence[Labels]) -> list[TemporalLink]:
    """Return the first source's links, and the others' that have an interval, if no source states another."""
    links: dict[tuple[str, ...], list[TemporalLink]] = defaultdict(list)
    for labels in sources:
        for link in labels.temporal or ():
            if labels is sources[0] or link.interval:
                links[link.key].append(link)
    return [
        first.model_copy(update={"interval": None, "original": None})
        if any(other.interval not in (None, first.interval) for other in others)
        else first
        for first, *others in links.values()
    ]


def tabulate_order(graph: TemporalGraph) -> PairTable:
    """Return the pairs of `graph` by relation."""
    return {
        "before": graph.later,
        "after": graph.earlier,
        "simultaneous": graph.simultaneous,
        UNRELATED: graph.unordered,
    }


def _elect_order(submissions: Sequence[Labels], event_ids: Sequence[str], quorum: Quorum) -> tuple[TemporalGraph, Rows]:
    """Return the acyclic graph that the submissions elect, and the pairs that they judge and do not settle."""
    tables = [tabulate_order(TemporalGraph.from_labels(labels, event_ids)) for labels in submissions]
    elected, judged = elect_relations(tables, quorum, len(event_ids))
    relations = (elected["before"], elected["after"], elected["simultaneous"], elected[UNRELATED])
    graph = TemporalGraph(event_ids, *relations, [0] * len(event_ids))
    # Majorities can form a cycle, and agreed pairs of partial graphs can imply a disputed one.
    graph = graph.exclude_pairs(TemporalGraph.from_links(graph.build_links(), event_ids, partial=True).cyclic)
    links = extend_order((), graph, (), subtract_rows(judged, graph.judged))
    consistent = graph.intersect_graph(TemporalGraph.from_links(links, event_ids, partial=True))
    graph = graph.select_pairs(unite_rows(consistent.related, graph.unordered))
    return graph, subtract_rows(judged, graph.judged)


def merge_orders(sources: GraphSources, all_events: Labels, quorum: Quorum) -> MergedLayer | None:
    """Take each pair from the first source that judges it, as far as that makes no cycle.

    A pair that submitters judge and do not settle stays unjudged, unless an adjudication states or implies it.
    Return None if no pair is judged and some are in dispute.
    """
    event_ids = all_events.event_ids
    no_pairs = [0] * len(event_ids)
    links: list[TemporalLink] = []
    unordered, disputed = no_pairs, no_pairs

    def add_graph(graph: TemporalGraph, stated_links: Sequence[TemporalLink], index: int) -> None:
        nonlocal links, unordered, disputed
        related = TemporalGraph.from_links(links, event_ids, partial=True).related if links else no_pairs
        graph = graph.exclude_pairs(unite_rows(related, unordered, disputed))
        if sources.is_superseded(index):
            disputed = unite_rows(disputed, graph.related)
        else:
            links = extend_order(links, graph, stated_links, subtract_rows(unite_rows(disputed, unordered), related))
        unordered = unite_rows(unordered, graph.unordered)

    adjudication_count = len(sources.adjudications)
    for index, labels in enumerate(sources.adjudications):
        add_graph(TemporalGraph.from_labels(labels, event_ids), labels.temporal or (), index)
    if sources.submissions:
        elected, unsettled = _elect_order(sources.submissions, event_ids, quorum)
        add_graph(elected, _list_agreed_links(sources.submissions), adjudication_count)
        disputed = unite_rows(disputed, unsettled)
    for labels in sources.references:
        add_graph(TemporalGraph.from_labels(labels, event_ids), labels.temporal or (), adjudication_count)

    graph = TemporalGraph.from_links(links, event_ids, partial=True)
    judged = unite_rows(graph.related, unordered)
    if any(disputed) and not any(judged):
        return None
    complete_graph = TemporalGraph.from_labels(all_events.model_copy(update={"temporal": tuple(links)}))
    is_partial = complete_graph.judged != judged or sources.are_all_partial("temporal")
    if not is_partial:
        unordered = intersect_rows(unordered, graph.related)
    elif count_bits(unordered) > 2 * MAX_LISTED_PAIRS:
        stated_links = (link for labels in sources.adjudications for link in labels.temporal or ())
        unordered = intersect_rows(unordered, unite_rows(graph.related, get_linked_pairs(stated_links, graph.indexes)))
    pairs = graph.iterate_pair_ids(unordered)
    return MergedLayer(
        (*links, *(TemporalLink(source=a, target=b, relation="unordered") for a, b in pairs)), is_partial
    )


def tabulate_causes(labels: Labels, indexes: Mapping[str, int]) -> PairTable:
    """Return the pairs (a, b), a < b, by their set of (relation, whether it runs from a to b)."""
    relations: dict[tuple[int, int], set[tuple[str, bool]]] = defaultdict(set)
    for link in labels.causal or ():
        source, target = indexes[link.source], indexes[link.target]
        pair_relations = relations[min(source, target), max(source, target)]
        if link.relation != "none":
            pair_relations.add((link.relation, source < target))
    table: dict[Hashable, Rows] = defaultdict(lambda: [0] * len(indexes))
    if labels.causal is not None and not labels.is_partial("causal"):
        table[UNRELATED] = _get_ascending_pairs(labels, indexes)
    for (a, b), pair_relations in relations.items():
        table[UNRELATED][a] &= ~(1 << b)
        table[frozenset(pair_relations)][a] |= 1 << b
    return table


def _get_ascending_pairs(labels: Labels, indexes: Mapping[str, int]) -> Rows:
    members = sum(1 << indexes[event_id] for event_id in labels.event_ids)
    return [members >> (index + 1) << (index + 1) if members >> index & 1 else 0 for index in range(len(indexes))]


def merge_causes(sources: GraphSources, all_events: Labels, quorum: Quorum) -> MergedLayer | None:
    """Take each pair from the first source that judges it. Return None if no pair is judged and some are in dispute."""
    event_ids = all_events.event_ids
    size, indexes = len(event_ids), {event_id: index for index, event_id in enumerate(event_ids)}
    elections = [
        *(([labels], Quorum()) for labels in sources.adjudications),
        (sources.submissions, quorum),
        *(([labels], Quorum()) for labels in sources.references),
    ]
    links: dict[tuple[str, ...], CausalLink] = {}
    claimed, judged, unrelated = [0] * size, [0] * size, [0] * size
    for index, (voters, rule) in enumerate(elections):
        elected, voted_pairs = elect_relations([tabulate_causes(labels, indexes) for labels in voters], rule, size)
        if sources.is_superseded(index):
            elected = {relations: rows for relations, rows in elected.items() if relations == UNRELATED}
        elected = {relations: subtract_rows(rows, claimed) for relations, rows in elected.items()}
        for link in (link for labels in voters for link in labels.causal or ()):
            source, target = indexes[link.source], indexes[link.target]
            if any(
                (link.relation, source < target) in relations and rows[min(source, target)] >> max(source, target) & 1  # type: ignore[operator]
                for relations, rows in elected.items()
            ):
                links.setdefault(link.key, link)
        unrelated = unite_rows(unrelated, elected.get(UNRELATED, unrelated))
        claimed, judged = unite_rows(claimed, voted_pairs), unite_rows(judged, *elected.values())
    if any(claimed) and not any(judged):
        return None
    is_partial = judged != _get_ascending_pairs(all_events, indexes) or sources.are_all_partial("causal")
    if count_bits(unrelated) > MAX_LISTED_PAIRS:
        stated_links = (link for labels in sources.adjudications for link in labels.causal or ())
        unrelated = intersect_rows(unrelated, get_linked_pairs(stated_links, indexes))
    listed_pairs = iterate_pairs(unrelated) if is_partial else ()
    none_links = (CausalLink(source=event_ids[a], target=event_ids[b], relation="none") for a, b in listed_pairs)
    return MergedLayer((*links.values(), *none_links), is_partial)
