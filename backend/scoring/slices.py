"""Slices, which are subsets of documents with a common property, and their ranking."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

import numpy as np

from whenwhy.backend.errors import truncate_text
from whenwhy.backend.scoring.counts import BIN_COUNT, RIGHT, SHAPES, WRONG
from whenwhy.backend.scoring.error_types import ERROR_TYPES, get_short_title
from whenwhy.backend.scoring.intervals import ColumnSums
from whenwhy.backend.scoring.matrix import Column, CountMatrix, Mask
from whenwhy.backend.scoring.metrics import LOWER_IS_BETTER, METRICS
from whenwhy.backend.scoring.report import split_by_category

MIN_RANKED_SIZE = 3
MAX_FIELD_VALUES, MAX_DISTINCT_NUMBERS = 30, 10
"""Limits per imported field. Above them, only the most frequent values make slices, and numbers use quartiles."""
_HALF_WEIGHT_SIZE = 30
_BANDS = {
    "Events": ("trait:events", (1, 5, 7, 9, 13, 21, 51, inf)),
    "Words": ("trait:words", (1, 26, 51, 101, 201, 501, 1001, inf)),
}
_MEAN_CONFIDENCE_BOUNDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, inf)
CATEGORY, ERROR, CONFIDENCE, CHANGE = "Category", "Error", "Has a confidence of", "Score"
_OUTCOME_FACETS = (ERROR, CONFIDENCE, CHANGE)
"""These facets are defined by the prediction's outcome, not by the document, so they are not ranked."""


class Slice(NamedTuple):
    """A mask of the documents that have one value of a facet, such as "Shape: chain"."""

    facet: str
    value: str
    rows: Mask

    @property
    def name(self) -> str:
        return f"{self.facet}: {self.value}"


class ConfidenceBin(NamedTuple):
    """The predicted items whose confidence is in one tenth of the range."""

    slice: Slice
    size: int
    confidence: float
    accuracy: float


def score_documents(metric: str, matrix: CountMatrix) -> Column:
    """Return each document's score on `metric`, or NaN where it is undefined."""
    definition = METRICS[metric]
    return np.where(
        matrix[definition.required_column] > 0, definition.statistic(ColumnSums(matrix, lambda column: column)), np.nan
    )


def slice_by_error(matrix: CountMatrix) -> dict[str, Slice]:
    """Return a slice for each error type that has a column in `matrix`."""
    kinds = ((name, kind) for name, kind in ERROR_TYPES.items() if f"error:{name}" in matrix.names)
    return {name: Slice(ERROR, kind.title, matrix[f"error:{name}"] > 0) for name, kind in kinds}


def describe_errors(matrix: CountMatrix, row: int) -> str:
    """Return the error types of the document at `row` on one line, with any count above 1."""
    counts = ((name, matrix[f"error:{name}"][row]) for name in ERROR_TYPES if f"error:{name}" in matrix.names)
    return ", ".join(get_short_title(name) + (f" ×{count:.0f}" if count > 1 else "") for name, count in counts if count)


def slice_by_trait(matrix: CountMatrix) -> Iterator[Slice]:
    """Yield slices by event count, word count, graph shape and question category."""
    for facet, (column, starts) in _BANDS.items():
        for low, high in pairwise(starts):
            band = f"{low:,} or more" if high == inf else f"{low:,} to {high - 1:,}"
            yield Slice(facet, band, (low <= matrix[column]) & (matrix[column] < high))
    yield from (Slice("Shape", shape, matrix["trait:shape"] == code) for shape, code in SHAPES.items())
    yield from (
        Slice(CATEGORY, name, category_matrix["answers.size"] > 0)
        for name, category_matrix in split_by_category(matrix).items()
    )


def slice_by_confidence(matrix: CountMatrix, layer: str) -> tuple[list[Slice], list[ConfidenceBin]]:
    """Return slices of documents by mean confidence in `layer`, and bins of items by their confidence."""
    confidences = matrix.select_prefix(f"confidence:{layer}:")
    size, confidence_sum = (
        np.sum([confidences[f"{index}:{part}"] for index in range(BIN_COUNT)], axis=0) for part in ("size", "sum")
    )
    mean = np.round(confidence_sum / np.maximum(size, 1), 9)
    slices = [
        Slice("Mean confidence", _format_percent_range(low, min(high, 1)), (size > 0) & (low <= mean) & (mean < high))
        for low, high in pairwise(_MEAN_CONFIDENCE_BOUNDS)
    ]
    bins = []
    for index in range(BIN_COUNT):
        if item_count := confidences.sum_column(f"{index}:size"):
            slice_ = Slice(
                CONFIDENCE,
                _format_percent_range(index / BIN_COUNT, (index + 1) / BIN_COUNT),
                confidences[f"{index}:size"] > 0,
            )
            confidence, accuracy = (confidences[f"{index}:{part}"].sum() / item_count for part in ("sum", "right"))
            bins.append(ConfidenceBin(slice_, item_count, confidence, accuracy))
    return slices, bins


def _format_percent_range(low: float, high: float) -> str:
    return f"{100 * low:.0f} to {high:.0%}"


def slice_by_change(metric: str, first: CountMatrix, second: CountMatrix, first_name: str) -> Iterator[Slice]:
    """Yield the slices where `second` scores better than, worse than and the same as `first`."""
    difference = np.round(score_documents(metric, second) - score_documents(metric, first), 9) * _get_metric_sign(
        metric
    )
    for comparison, rows in (
        ("better than", difference > 0),
        ("worse than", difference < 0),
        ("the same as", difference == 0),
    ):
        yield Slice(CHANGE, f"{comparison} {first_name}", rows)


def slice_by_field(matrix: CountMatrix, facet: str, values: Iterable[tuple[int, Any]]) -> Iterator[Slice]:
    """Yield slices by a field's `values`, which are (document key, value) pairs. A key may occur several times."""
    keys_by_value = defaultdict(list)
    for key, value in values:
        keys_by_value[value].append(key)
    if len(keys_by_value) > MAX_DISTINCT_NUMBERS and all(isinstance(value, int | float) for value in keys_by_value):
        ordered = sorted(value for value, keys in keys_by_value.items() for _ in keys)
        starts = sorted({ordered[len(ordered) * quartile // 4] for quartile in range(4)})
        for low, high in pairwise([*starts, inf]):
            keys = [key for value, value_keys in keys_by_value.items() if low <= value < high for key in value_keys]
            yield Slice(
                facet, f"{low:g} or more" if high == inf else f"{low:g} to under {high:g}", matrix.mask_keys(keys)
            )
        return
    most_frequent = sorted(keys_by_value, key=lambda value: -len(keys_by_value[value]))[:MAX_FIELD_VALUES]
    for value in (
        value for value in most_frequent if len(keys_by_value) <= MAX_FIELD_VALUES or len(keys_by_value[value]) > 1
    ):
        yield Slice(
            facet,
            truncate_text(f"{value:g}" if isinstance(value, float) else str(value), 120),
            matrix.mask_keys(keys_by_value[value]),
        )


def add_graph_effect(matrix: CountMatrix, text_only: CountMatrix) -> CountMatrix:
    """Return `matrix` with counts of the questions that it gets right and `text_only` gets wrong, and the reverse."""
    graph_outcomes, text_outcomes = matrix.select_prefix("question:"), text_only.select_prefix("question:")
    names = {name: n for n, name in enumerate(graph_outcomes.names | text_outcomes.names)}

    def encode_cells(outcomes: CountMatrix, outcome: int) -> Any:
        """Encode the document key and question index of each cell that equals `outcome` as one integer."""
        column_map = np.array([names[name] for name in outcomes.names], np.int64)
        return (outcomes.keys[outcomes.rows] * len(names) + column_map[outcomes.columns])[outcomes.values == outcome]

    effects: dict[int, dict[str, float]] = defaultdict(dict)
    for effect, graph_outcome, text_outcome in (("helped", RIGHT, WRONG), ("harmed", WRONG, RIGHT)):
        changed = np.intersect1d(
            encode_cells(graph_outcomes, graph_outcome), encode_cells(text_outcomes, text_outcome), assume_unique=True
        )
        for key, count in zip(*np.unique(changed // max(len(names), 1), return_counts=True), strict=True):
            effects[key][f"error:answers.{effect}"] = count
    return CountMatrix.concatenate_parts([matrix, CountMatrix.from_counts(effects)])


def _get_metric_sign(metric: str) -> int:
    return -1 if metric in LOWER_IS_BETTER else 1


def compute_sort_keys(metric: str, matrices: Sequence[CountMatrix]) -> Column:
    """Return a priority for each document: how poor one run's score is, or how much two runs' scores differ."""
    scores = [score_documents(metric, matrix) for matrix in matrices]
    return np.abs(scores[1] - scores[0]) if len(scores) > 1 else -_get_metric_sign(metric) * scores[0]


def rank_slices(
    metric: str,
    slices: Iterable[Slice],
    matrices: Sequence[CountMatrix],
    by_category: Mapping[str, Sequence[CountMatrix]],
    within: Mask,
) -> list[Slice]:
    """Rank `slices` by how much worse one run is than on all of `within`, or by how much two runs differ.

    The difference on n documents is multiplied by n / (n + 30), which down-weights small samples.
    """
    definition, gaps = METRICS[metric], []

    def compute_gap(slice_matrices: Sequence[CountMatrix], rows: Mask) -> float:
        if len(slice_matrices) > 1:
            return (
                abs(difference.value)
                if (
                    difference := definition.estimate_difference(
                        slice_matrices[0], slice_matrices[1], rows, interval=False
                    )
                )
                else 0
            )
        score, overall = (
            definition.estimate_score(slice_matrices[0], rows, interval=False),
            definition.estimate_score(matrices[0], within, interval=False),
        )
        return _get_metric_sign(metric) * (overall.value - score.value) if score and overall else 0

    for slice_ in (slice_ for slice_ in slices if slice_.facet not in _OUTCOME_FACETS):
        slice_matrices, rows = (
            by_category.get(slice_.value, ()) if slice_.facet == CATEGORY else matrices,
            slice_.rows & within,
        )
        size = int(rows.sum())
        if slice_matrices and size >= MIN_RANKED_SIZE and (size < within.sum() or slice_matrices is not matrices):
            gaps.append((compute_gap(slice_matrices, rows) * size / (size + _HALF_WEIGHT_SIZE), slice_))
    return [slice_ for weight, slice_ in sorted(gaps, key=lambda pair: -pair[0]) if weight > 1e-9]
