"""Metrics and error types for temporal graphs whose event ids are already matched. Only judged pairs count."""

from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from operator import and_
from statistics import fmean
from typing import NamedTuple

from whenwhy.backend.labels.matching import align_labels
from whenwhy.backend.labels.schema import Event, Labels, TemporalLink
from whenwhy.backend.scoring.edit_distance import compute_edit_distance
from whenwhy.backend.scoring.prf import PRFScore, compute_prf, compute_set_prf
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import (
    Pair,
    Rows,
    compute_components,
    count_bits,
    intersect_rows,
    unite_rows,
)


class OverlapCounts(NamedTuple):
    """The number of items in both of two sets, and in each."""

    shared: int
    first: int
    second: int


def count_graph_overlap(
    first: TemporalGraph, second: TemporalGraph, reductions: tuple[Rows, Rows] | None = None
) -> tuple[OverlapCounts, OverlapCounts]:
    """Count the overlap of the transitive reductions, and that of the closures. Both include simultaneous pairs.

    `reductions` are the two graphs' `direct` rows, if those are already computed.
    """
    shared_ties = first_ties = second_ties = 0
    if any(first.simultaneous) or any(second.simultaneous):
        shared_ties, first_ties, second_ties = (
            count_bits(rows) // 2
            for rows in (
                intersect_rows(first.simultaneous, second.simultaneous),
                first.simultaneous,
                second.simultaneous,
            )
        )

    def count_rows(first_rows: Rows, second_rows: Rows) -> OverlapCounts:
        return OverlapCounts(
            sum(map(int.bit_count, map(and_, first_rows, second_rows))) + shared_ties,
            count_bits(first_rows) + first_ties,
            count_bits(second_rows) + second_ties,
        )

    return count_rows(*(reductions or (first.direct, second.direct))), count_rows(first.later, second.later)


def _reduce_graph(graph: TemporalGraph, edges: set[Pair], is_closure_of_edges: bool) -> Rows:
    """Return `graph.direct`. If `graph` is exactly the acyclic closure of `edges`, one pass over them suffices."""
    if not is_closure_of_edges or graph.has_cycle:
        return graph.direct
    later, rows = graph.later, [0] * len(graph.later)
    for a, b in edges:
        rows[a] |= 1 << b
    for a, b in edges:
        rows[a] &= ~later[b]
    return rows


def _select_links(links: Iterable[TemporalLink], graph: TemporalGraph, pairs: Rows) -> list[TemporalLink]:
    """Return the `links` on the symmetric set `pairs`, whose indexes are those of `graph`."""
    indexes = graph.indexes
    return [link for link in links if pairs[indexes[link.source]] >> indexes[link.target] & 1]


def _restrict_prediction(
    links: Sequence[TemporalLink], closure: TemporalGraph, expected: TemporalGraph
) -> TemporalGraph:
    """Return the relations that `links`, whose whole graph is `closure`, give the pairs that `expected` judges.

    The links on judged pairs take precedence, so no link on an unjudged pair can invalidate them. Next are the links
    on a cycle of `expected`, through which it may imply judged pairs.
    """
    scopes = [expected.judged, *([unite_rows(expected.judged, expected.cyclic)] if expected.has_cycle else [])]
    restricted = closure
    for scope in reversed(scopes):
        if len(scoped_links := _select_links(links, expected, scope)) == len(links):
            continue
        preferred = TemporalGraph.from_links(scoped_links, expected.event_ids, partial=True)
        decided_pairs = unite_rows(preferred.judged, preferred.cyclic)
        remaining = restricted.exclude_pairs(decided_pairs)
        restricted = TemporalGraph(
            expected.event_ids,
            later=unite_rows(preferred.later, remaining.later),
            earlier=unite_rows(preferred.earlier, remaining.earlier),
            simultaneous=unite_rows(preferred.simultaneous, remaining.simultaneous),
            unordered=unite_rows(preferred.unordered, remaining.unordered),
            cyclic=unite_rows(preferred.cyclic, remaining.cyclic),
        )
    return restricted.select_pairs(expected.judged)


def _index_links(links: Iterable[TemporalLink], indexes: dict[str, int]) -> tuple[set[Pair], set[Pair]]:
    """Return the `before` links and the `simultaneous` links, as pairs of indexes."""
    pairs: dict[str, set[Pair]] = {"before": set(), "simultaneous": set(), "unordered": set()}
    for link in links:
        pairs[link.relation].add((indexes[link.source], indexes[link.target]))
    return pairs["before"], pairs["simultaneous"]


class GraphPair:
    """A predicted and an expected temporal graph, restricted to the pairs that the expected one judges.

    `stray_count` is the number of predicted links to unknown events. Those links, and the links of an event that only
    `predicted` has, are wrong if the expected layer is complete, and unjudged if it is partial.
    """

    def __init__(self, predicted: Labels, expected: Labels, stray_count: int = 0) -> None:
        expected_ids, predicted_ids = expected.event_ids, predicted.event_ids
        event_ids = list(dict.fromkeys(expected_ids + predicted_ids))
        extra_ids = event_ids[len(expected_ids) :]
        self._expected_node_count, self._stray_count = len(expected_ids), stray_count
        # As in the NoT paper, a prediction that failed has no nodes and no components.
        self._has_failed = predicted.temporal is None
        self._all_node_count = self._predicted_node_count = node_count = 0 if self._has_failed else len(predicted_ids)
        if expected.is_partial("temporal"):
            self._stray_count, self._predicted_node_count = 0, max(node_count - len(extra_ids), 0)
        elif extra_ids:
            extra_events = (Event.model_construct(id=event_id, text=event_id) for event_id in extra_ids)
            expected = expected.model_copy(update={"events": (*(expected.events or ()), *extra_events)})
        self.expected = TemporalGraph.from_labels(expected, event_ids)
        self._indexes = indexes = self.expected.indexes
        judged_pair_count = self.expected.count_judged_pairs()
        self.has_judged_pairs = judged_pair_count > 0
        self.is_partial = 2 * judged_pair_count < len(event_ids) * (len(event_ids) - 1)
        """Whether some pair is not judged."""

        self.predicted_links: Sequence[TemporalLink] = predicted.temporal or ()
        """The predicted links on judged pairs."""
        self.predicted = self._closure = TemporalGraph.from_links(self.predicted_links, event_ids, partial=True)
        self._all_edges, self._all_ties = self._edges, self._ties = _index_links(self.predicted_links, indexes)
        self._component_count = self._count_components(self._edges | self._ties, node_count) if node_count else 0
        expected_links: Sequence[TemporalLink] = expected.temporal or ()
        if self.is_partial:
            self.predicted = _restrict_prediction(self.predicted_links, self._closure, self.expected)
            self.predicted_links = _select_links(self.predicted_links, self.expected, self.expected.judged)
            self._edges, self._ties = _index_links(self.predicted_links, indexes)
            expected_links = _select_links(expected_links, self.expected, self.expected.judged)
        self._expected_edges, self._expected_ties = _index_links(expected_links, indexes)

        expected_bits = (1 << len(expected_ids)) - 1
        self.has_branches = any(map(expected_bits.__and__, self.expected.unordered[: len(expected_ids)]))
        """Whether the expected graph judges some pair of its own events to be unordered."""
        self._predicted_direct, self._expected_direct = reductions = (
            _reduce_graph(
                self.predicted, self._edges, not self.is_partial and len(self._edges) == len(self.predicted_links)
            ),
            _reduce_graph(
                self.expected,
                self._expected_edges,
                not self.is_partial and len(self._expected_edges) == len(expected_links),
            ),
        )
        self._reduction_counts, self._closure_counts = count_graph_overlap(self.predicted, self.expected, reductions)

    @property
    def shape(self) -> str:
        """`branching` if a pair is judged unordered, else `partial` if a pair is not judged, else `chain`."""
        if self.has_branches:
            return "branching"
        return "partial" if self.is_partial else "chain"

    def _count_components(self, edges: set[Pair], node_count: int) -> int:
        event_count = len(self._indexes)
        return len(set(compute_components(event_count, edges))) - (event_count - node_count)

    def _score_overlap(self, counts: OverlapCounts, invalid_count: int) -> PRFScore:
        """Score `counts`, with `invalid_count` more predicted items that earn nothing. Two empty graphs score 1."""
        predicted_count = counts.first + invalid_count + self._stray_count
        if not (predicted_count or counts.second or self._has_failed):
            return PRFScore(1.0, 1.0, 1.0)
        return compute_prf(counts.shared, predicted_count, counts.second)

    def compute_metrics(self) -> dict[str, float]:
        """Return the `temporal.` metrics, without that prefix."""
        edges, expected_edges, stray_count = self._edges, self._expected_edges, self._stray_count
        cyclic_link_count = cyclic_pair_count = 0
        if self.predicted.has_cycle:
            cyclic_link_count = len(_select_links(self.predicted_links, self.expected, self.predicted.cyclic))
            cyclic_pair_count = count_bits(self.predicted.cyclic)  # in both directions
        precision, recall, f1 = self._score_overlap(self._reduction_counts, cyclic_link_count)
        has_no_edges = self.is_partial and not (edges or expected_edges)
        distance = compute_edit_distance(edges, self._predicted_node_count, expected_edges, self._expected_node_count)
        return {
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "paper_f1": f1 if has_no_edges else compute_set_prf(edges, expected_edges, stray=stray_count).f1,
            "closure_f1": self._score_overlap(self._closure_counts, cyclic_pair_count).f1,
            "ged": distance.value + stray_count,
            "ged_bounded": float(not distance.exact),
            "edits": len(edges ^ expected_edges) + stray_count,
            "components": self._component_count,
            "cyclic": float(self._closure.has_cycle),
        }

    def score_random_chain(self) -> dict[str, float]:
        """Return the mean scores of a random chain of the n expected events.

        It has a given link with probability 1/n, and a given ordered pair with 1/2. On a partial graph its number of
        scored links varies, so `paper_f1` is the F1 of the mean counts, and the metrics of the reduction are omitted.
        """
        node_count, edge_count = self._expected_node_count, len(self._expected_edges)
        pair_count = node_count * (node_count - 1) // 2
        if self.is_partial:
            expected_bits = (1 << node_count) - 1
            pair_count = count_bits([row & expected_bits for row in self.expected.judged[:node_count]]) // 2
        scores = {
            "paper_f1": compute_prf(edge_count / node_count, 2 * pair_count / node_count, edge_count).f1,
            "closure_f1": compute_prf(count_bits(self.expected.later) / 2, pair_count, self._closure_counts.second).f1,
        }
        if not self.is_partial:
            scores["precision"], scores["recall"], scores["f1"] = compute_prf(
                count_bits(self._expected_direct) / node_count, node_count - 1, self._reduction_counts.second
            )
        return scores

    def count_errors(self, input_orders: Iterable[Sequence[str]] = ()) -> dict[str, int]:
        """Count errors by type.

        `input_orders` are the event orders in the method's input. A failed prediction has none.
        """
        node_count, counts = self._all_node_count, self._closure_counts
        if not node_count:
            return {}
        errors = self._count_link_errors()
        errors["cyclic"] = self.predicted.has_cycle
        if self._component_count > 1 and not self.is_partial:
            expected_count = self._count_components(
                self._expected_edges | self._expected_ties, self._expected_node_count
            )
            errors["disconnected"] = self._component_count > expected_count
        if self.has_branches and errors["spurious"] and not self._all_ties:
            errors["flattened"] = 2 * count_bits(self._closure.later) == node_count * (node_count - 1)
        errors["spurious"] += self._stray_count
        if 2 <= len(self._all_edges) < len(self._indexes) and not counts.shared == counts.first == counts.second:
            indexes = self._indexes
            index_orders = ([indexes[event] for event in order if event in indexes] for order in input_orders)
            errors["copied"] = any(len(order) > 2 and self._all_edges == set(pairwise(order)) for order in index_orders)
        return {name: count for name, count in errors.items() if count}

    def _count_link_errors(self) -> dict[str, int]:
        """Classify the predicted links that the expected graph lacks, and count its links that are missing."""
        predicted, expected, edges = self.predicted, self.expected, self._edges
        errors = {"implied": 0, "reversed": 0, "spurious": 0, "missing": 0}
        for a, b in edges - self._expected_edges:
            if expected.later[a] >> b & 1:
                errors["implied"] += 1
            else:
                errors["reversed" if expected.earlier[a] >> b & 1 else "spurious"] += 1
        for a, b in self._ties - self._expected_ties:
            errors["spurious"] += expected.unordered[a] >> b & 1
        for a, b in self._expected_edges - edges:
            if (b, a) not in edges:
                errors["missing"] += (self._expected_direct[a] & ~self._predicted_direct[a]) >> b & 1
        for a, b in self._expected_ties - edges:
            if (b, a) not in edges:
                errors["missing"] += (expected.simultaneous[a] & ~predicted.simultaneous[a]) >> b & 1
        return errors


def compute_temporal_metrics(predicted: Labels, expected: Labels) -> dict[str, float]:
    """Score the temporal graph of `predicted` against that of `expected`, which has the same event ids."""
    return GraphPair(predicted, expected).compute_metrics()


def compute_consistency(samples: Sequence[Labels]) -> float:
    """Return the mean Jaccard overlap of the edges of each pair of `samples`. Two graphs with no edges score 0."""
    events = next((sample.events for sample in samples if sample.events), ())
    edges = [
        {
            (link.source, link.target)
            for link in align_labels(sample, events).temporal or ()
            if link.relation == "before"
        }
        for sample in samples
    ]
    return fmean(len(a & b) / len(a | b) if a | b else 0.0 for a, b in combinations(edges, 2))
