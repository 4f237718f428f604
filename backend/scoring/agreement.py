"""Inter-annotator agreement.

Each layer is split into items that get one label from each annotator, such as event pairs. Two annotators
are compared only on the items that both judged.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from pydantic import BaseModel

from whenwhy.backend.labels.comparison import SourceComparison
from whenwhy.backend.labels.schema import CONTEXT_KINDS, Labels
from whenwhy.backend.scoring.causal import select_judged_causes
from whenwhy.backend.scoring.intervals import Counts, Estimate, divide_safely, estimate_from_counts
from whenwhy.backend.scoring.ratings import LABEL_COUNTS, Ratings, collect_ratings
from whenwhy.backend.scoring.temporal import count_graph_overlap
from whenwhy.backend.temporal.graph import TemporalGraph


@dataclass(frozen=True)
class DocumentSubmissions:
    """What annotators submitted for one document."""

    text: str
    labels: Mapping[str, Labels]
    found_events: frozenset[str]
    """The annotators whose submission covers the events. The others received the events as input."""


class PairAgreement(BaseModel):
    """The agreement metrics of two annotators, on the documents that both submitted."""

    annotators: tuple[str, str]
    documents: int
    metrics: dict[str, Estimate]


class Agreement(BaseModel):
    """The agreement metrics of all annotators, and of each pair."""

    documents: int
    """The number of documents that at least two annotators submitted."""
    failed: int = 0
    annotators: list[str]
    metrics: dict[str, Estimate]
    pairs: list[PairAgreement]


def compute_agreement(documents: Iterable[DocumentSubmissions], *, pair_intervals: bool = True) -> Agreement:
    """Compute agreement on the `documents` with two submissions or more. Pairs get intervals if `pair_intervals`."""
    overall: list[Counter[str]] = []
    by_pair: dict[tuple[str, str], list[Counter[str]]] = defaultdict(list)
    for submissions in documents:
        if len(submissions.labels) < 2:
            continue
        names = sorted(submissions.labels)
        aligned_labels = list(SourceComparison({name: submissions.labels[name] for name in names}).sources.values())
        covers_events = [name in submissions.found_events for name in names]
        graphs = _build_graphs(aligned_labels)
        ratings = collect_ratings(submissions.text, aligned_labels, graphs, covers_events)
        overall.append(Counter())
        for a, b in combinations(range(len(names)), 2):
            overlap = count_overlap(
                aligned_labels[a],
                aligned_labels[b],
                events=covers_events[a] and covers_events[b],
                graphs=(graphs[a], graphs[b]),
            )
            by_pair[names[a], names[b]].append(overlap + _count_table_cells(ratings, a, b, pair_only=True))
            overall[-1] += overlap + _count_table_cells(ratings, a, b, pair_only=False)
    return Agreement(
        documents=len(overall),
        annotators=sorted({name for pair in by_pair for name in pair}),
        metrics=compute_agreement_metrics(overall, intervals=True),
        pairs=[
            PairAgreement(
                annotators=pair,
                documents=len(counts),
                metrics=compute_agreement_metrics(counts, intervals=pair_intervals),
            )
            for pair, counts in sorted(by_pair.items())
        ],
    )


def _build_graphs(sources: Sequence[Labels]) -> list[TemporalGraph]:
    """Build the temporal graph of each of `sources`, over the union of their events."""
    event_ids = list(dict.fromkeys(event_id for labels in sources for event_id in labels.event_ids))
    return [TemporalGraph.from_labels(labels, event_ids) for labels in sources]


def _count_table_cells(ratings: Mapping[str, Ratings], a: int, b: int, *, pair_only: bool) -> Counter[str]:
    """Count the contribution of annotators `a` and `b` to Cohen's table and to Krippendorff's.

    In Krippendorff's, an item's weight is divided by its number of other raters, unless `pair_only`.
    """
    cells: dict[str, float] = defaultdict(float)
    for layer, layer_ratings in ratings.items():
        for labels, item_count in layer_ratings.items():
            if labels[a] is not None and labels[b] is not None:
                other_rater_count = 1 if pair_only else sum(label is not None for label in labels) - 1
                cells[f"{layer}.kappa {labels[a]} {labels[b]}"] += item_count
                for first, second in ((a, b), (b, a)):
                    cells[f"{layer}.alpha {labels[first]} {labels[second]}"] += item_count / other_rater_count
    return Counter(cells)


def count_overlap(a: Labels, b: Labels, *, events: bool, graphs: Sequence[TemporalGraph] | None = None) -> Counter[str]:
    """Count the terms of F1 for `a` and `b`, whose events are matched, on the pairs and items that both judge.

    `graphs` are their two temporal graphs over the same event ids, if those are already built.
    """
    counts: Counter[str] = Counter()

    def add_counts(metric: str, shared_count: int, first_count: int, second_count: int) -> None:
        counts[f"{metric} both"], counts[f"{metric} all"] = shared_count, first_count + second_count

    shared_ids = {*a.event_ids} & {*b.event_ids}
    if events:
        add_counts("events.f1", len(shared_ids), len(a.event_ids), len(b.event_ids))
    if a.temporal is not None and b.temporal is not None:
        first, second = graphs or _build_graphs([a, b])
        if first.judged != second.judged:
            first, second = first.select_pairs(second.judged), second.select_pairs(first.judged)
        reduction_counts, closure_counts = count_graph_overlap(first, second)
        add_counts("temporal.f1", *reduction_counts)
        add_counts("temporal.closure_f1", *closure_counts)
    if a.causal is not None and b.causal is not None:
        causes_a, causes_b = (
            {link.key for link in select_judged_causes(links, a, b) if {link.source, link.target} <= shared_ids}
            for links in (a.causal, b.causal)
        )
        add_counts("causal.f1", len(causes_a & causes_b), len(causes_a), len(causes_b))
    event_ids = {*a.judged_events} & {*b.judged_events}
    question_ids = {answer.question for answer in a.answers or ()} & {answer.question for answer in b.answers or ()}
    items_a, items_b = (dict(_iterate_item_sets(labels, event_ids, question_ids)) for labels in (a, b))
    for name, items in items_a.items():
        add_counts(name, len(items & items_b[name]), len(items), len(items_b[name]))
    return counts


def _iterate_item_sets(
    labels: Labels, event_ids: set[str], question_ids: set[str]
) -> Iterator[tuple[str, set[Hashable]]]:
    for kind in CONTEXT_KINDS:
        yield (
            f"context.{kind}.span_f1",
            {v.key for v in labels.context or () if v.kind == kind and v.event in event_ids},
        )
    answers = [answer for answer in labels.answers or () if answer.question in question_ids]
    yield "answers.accuracy", {answer.key for answer in answers}
    yield "answers.f1", {answer.key for answer in answers if answer.answer == "yes"}


def compute_agreement_metrics(documents: Sequence[Counts], *, intervals: bool) -> dict[str, Estimate]:
    """Estimate each metric from counts pooled over `documents`. A metric with no counts is omitted."""
    keys = sorted({key for counts in documents for key, count in counts.items() if count})
    estimates = {}
    for name in dict.fromkeys(key.split()[0] for key in keys):
        metric_keys = [key for key in keys if key.split()[0] == name]
        is_chance_corrected = name.endswith(("kappa", "alpha"))
        columns = metric_keys if is_chance_corrected else [f"{name} both", f"{name} all"]
        rows = [row for counts in documents if any((row := {key: counts.get(key, 0) for key in columns}).values())]

        def compute_statistic(
            sums: Any, name: str = name, columns: list[str] = columns, is_corrected: bool = is_chance_corrected
        ) -> Any:
            return (
                _compute_kappa_or_alpha(name, {key: sums[key] for key in columns})
                if is_corrected
                else divide_safely(2 * sums[columns[0]], sums[columns[1]])
            )

        estimates[name] = estimate_from_counts(rows, compute_statistic, intervals)
    return dict(sorted(estimates.items(), key=lambda item: _get_sort_key(item[0])))


def _get_sort_key(metric: str) -> tuple[int, bool]:
    layer, _, measure = metric.partition(".")
    return [*LABEL_COUNTS].index(layer), measure != "kappa"


def _compute_kappa_or_alpha(name: str, cells: Mapping[str, Any]) -> Any:
    """Compute kappa or alpha.

    Alpha is kappa on the symmetric coincidence table, with Krippendorff's size correction. The `cells` may be
    arrays, so that all bootstrap resamples are computed at once.
    """
    size, shape = LABEL_COUNTS[name.split(".")[0]], np.shape(next(iter(cells.values())))
    tables = np.zeros((*shape, size, size))
    for key, count in cells.items():
        _, row, column = key.split()
        tables[..., int(row), int(column)] = count
    total = tables.sum(axis=(-2, -1))
    is_mismatch = 1 - np.eye(size)
    observed = (tables * is_mismatch).sum(axis=(-2, -1))
    marginal_products = tables.sum(axis=-1)[..., :, None] * tables.sum(axis=-2)[..., None, :]
    # With a single label in use, both disagreements are 0, and the result is 1.
    by_chance = (marginal_products * is_mismatch).sum(axis=(-2, -1))
    return 1 - divide_safely(observed * (total if name.endswith("kappa") else total - 1), by_chance)
