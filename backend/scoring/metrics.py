"""Metrics as functions of a `CountMatrix`'s column sums, their baselines, and score formatting."""

from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

import numpy as np

from whenwhy.backend.labels.schema import CONTEXT_KINDS
from whenwhy.backend.scoring import answers
from whenwhy.backend.scoring.context import CONTEXT_ERRORS
from whenwhy.backend.scoring.intervals import Estimate, Statistic, divide_safely, estimate_from_matrices
from whenwhy.backend.scoring.matrix import CountMatrix, Mask
from whenwhy.backend.scoring.prf import PRFScore

METRIC_TITLES = {
    "temporal.f1": "F1",
    "temporal.closure_f1": "Closure F1",
    "temporal.paper_f1": "F1, as in the paper",
    "temporal.precision": "Precision",
    "temporal.recall": "Recall",
    "temporal.ged": "Unlabelled GED",
    "temporal.components": "Components",
    "temporal.consistency": "Consistency",
    "temporal.faithfulness": "Faithfulness",
    "answers.accuracy": "Accuracy",
    "answers.balanced_accuracy": "Balanced accuracy",
    "answers.f1": "F1 of yes",
    "answers.inconsistency": "Inconsistency",
    "answers.contradictions": "Contradictions",
    "answers.exact_match": "Exact match",
    "context.time.span_f1": "Time F1",
    "context.location.span_f1": "Place F1",
    "context.time.token_f1": "Time token F1",
    "context.location.token_f1": "Place token F1",
    "context.time.paper_span_f1": "Time F1, as in the paper",
    "context.location.paper_span_f1": "Place F1, as in the paper",
    "causal.f1": "Cause F1",
    "causal.precision": "Cause precision",
    "causal.recall": "Cause recall",
    "events.f1": "Event F1",
}
"""The metrics that pages offer, with each layer's main one first."""
LOWER_IS_BETTER = ("temporal.ged", "temporal.components", "answers.inconsistency", "answers.contradictions")
UNBOUNDED_METRICS = ("temporal.ged", "temporal.components")
GED_NOTE = "GED compares the graphs' shapes and ignores event labels, so any two chains of one length score 0."


class Metric(NamedTuple):
    """A statistic, with the column that selects the documents on which it is defined."""

    required_column: str
    """The metric is defined on the documents where this column is positive."""
    statistic: Statistic

    def estimate_score(
        self, matrix: CountMatrix, rows: Mask | None = None, *, interval: bool = True
    ) -> Estimate | None:
        """Estimate the metric on `rows` of `matrix` (default: all). Return None if it is defined on none of them."""
        rows = matrix[self.required_column] > 0 if rows is None else rows & (matrix[self.required_column] > 0)
        return estimate_from_matrices(self.statistic, [matrix], rows, interval) if rows.any() else None

    def estimate_difference(
        self, first: CountMatrix, second: CountMatrix, rows: Mask | None = None, *, interval: bool = True
    ) -> Estimate | None:
        """Estimate the score of `second` minus that of `first`, where both have one. They must have the same keys."""
        both = (first[self.required_column] > 0) & (second[self.required_column] > 0)
        rows, statistic = both if rows is None else rows & both, self.statistic
        return (
            estimate_from_matrices(lambda a, b: statistic(b) - statistic(a), [first, second], rows, interval)
            if rows.any()
            else None
        )


def _build_mean_metric(name: str, size_column: str) -> Metric:
    return Metric(size_column, lambda sums: divide_safely(sums[name], sums[size_column]))


def _iterate_mean_columns() -> Iterator[tuple[str, str]]:
    """Yield the numerator and denominator columns of each metric that is a mean."""
    yield "events.f1", "events.size"
    for name in (*PRFScore._fields, "paper_f1", "closure_f1", "ged", "ged_bounded", "edits", "components", "cyclic"):
        yield f"temporal.{name}", "temporal.size"
    for name in ("temporal.consistency", "temporal.faithfulness"):
        yield name, f"{name}.size"
    for kind in (f"context.{kind}" for kind in CONTEXT_KINDS):
        scores = [f"{level}_{name}" for level in ("span", "token") for name in PRFScore._fields]
        yield from ((f"{kind}.{name}", f"{kind}.size") for name in scores)
        yield from ((f"{kind}.paper_{name}", f"{kind}.paper.size") for name in scores)
        yield from ((f"{kind}.errors.{name}", f"{kind}.size") for name in CONTEXT_ERRORS)
    yield "events.shared", "events.shared.size"


# Many passages have no causal link or one, so links are pooled over documents and not averaged.
_CORRECT, _PREDICTED, _EXPECTED = "causal.right", "causal.predicted", "causal.expected"
_CAUSAL_STATISTICS: dict[str, Statistic] = {
    "causal.precision": lambda sums: divide_safely(
        sums[_CORRECT], sums[_PREDICTED], default=np.where(sums[_EXPECTED] == 0, 1.0, 0.0)
    ),
    "causal.recall": lambda sums: divide_safely(
        sums[_CORRECT], sums[_EXPECTED], default=np.where(sums[_PREDICTED] == 0, 1.0, 0.0)
    ),
    "causal.f1": lambda sums: divide_safely(2 * sums[_CORRECT], sums[_PREDICTED] + sums[_EXPECTED], default=1),
}
METRICS = (
    {name: _build_mean_metric(name, size) for name, size in _iterate_mean_columns()}
    | {name: Metric("causal.size", statistic) for name, statistic in _CAUSAL_STATISTICS.items()}
    | {f"answers.{name}": Metric(*parts) for name, parts in answers.build_answer_statistics().items()}
)


def build_majority_metrics(matrix: CountMatrix) -> dict[str, Metric]:
    """Return the metrics of always giving the most frequent expected answer in `matrix`."""
    majority_answer = "yes" if matrix.sum_column("answers.yes") > matrix.sum_column("answers.no") else "no"
    return {
        f"answers.{name}": Metric(*parts) for name, parts in answers.build_answer_statistics(majority_answer).items()
    }


def build_baselines(matrix: CountMatrix) -> dict[str, dict[str, Metric]]:
    """Return the metrics of each baseline that needs no model, by the baseline's name."""
    # The random chain's scores on the transitive reduction have a closed form only if every pair is judged.
    reduction_names = () if matrix["temporal.partial"].any() else PRFScore._fields
    chain_metrics = (f"temporal.{name}" for name in (*reduction_names, "paper_f1", "closure_f1"))

    def build_empty_context_metric(kind: str) -> Metric:
        return Metric(f"{kind}.size", lambda sums: 1 - divide_safely(sums[f"{kind}.paper.size"], sums[f"{kind}.size"]))

    return {
        "Random chain": {name: _build_mean_metric(f"baseline.{name}", "temporal.size") for name in chain_metrics},
        "Majority answer": build_majority_metrics(matrix),
        "No time or place": {
            f"context.{k}.{name}": build_empty_context_metric(f"context.{k}")
            for k in CONTEXT_KINDS
            for name in ("span_f1", "token_f1")
        },
        "No causes": dict.fromkeys(
            _CAUSAL_STATISTICS, Metric("causal.size", lambda sums: np.where(sums[_EXPECTED] == 0, 1.0, 0.0))
        ),
    }


def beats_baseline(matrix: CountMatrix) -> bool:
    """Return whether the whole interval of some main metric is at least five points above its baseline."""
    baselines = {name: metric for metrics in build_baselines(matrix).values() for name, metric in metrics.items()}
    main_metrics = (
        "temporal.f1" if "temporal.f1" in baselines else "temporal.closure_f1",
        "temporal.paper_f1",
        "answers.balanced_accuracy",
        "causal.f1",
        *(f"context.{kind}.span_f1" for kind in CONTEXT_KINDS),
    )
    scores = (
        (METRICS[name].estimate_score(matrix), baselines[name].estimate_score(matrix, interval=False))
        for name in main_metrics
    )
    return any(score and baseline and score.low >= baseline.value + 0.05 for score, baseline in scores)


def list_available_metrics(*matrices: CountMatrix) -> list[str]:
    """Return the keys of `METRIC_TITLES` that are defined on at least one of `matrices`."""
    return [name for name in METRIC_TITLES if any(matrix[METRICS[name].required_column].any() for matrix in matrices)]


def format_number(value: float, digits: int, *, signed: bool = False) -> str:
    """Round `value` to `digits` decimals, with ties away from zero. Every displayed score goes through this.

    It is first rounded to 9 decimals, so that floating-point error does not decide a tie.
    """
    rounded = Decimal(f"{value:.9f}").quantize(Decimal(10) ** -digits, ROUND_HALF_UP)
    return f"{rounded:{'+' if signed else ''}zf}"


def format_score(metric: str, value: float, *, signed: bool = False, finer: bool = False) -> str:
    """Format `value`, with proportions as percentages, as in the papers. `finer` resolves one document in 10,000."""
    scale, digits = (1, 2) if metric in UNBOUNDED_METRICS else (100, 1)
    return format_number(scale * value, digits + 2 if finer else digits, signed=signed)


def format_interval(metric: str, estimate: Estimate, *, signed: bool = False) -> str:
    """Format the bounds of `estimate`, as in "41.0 to 63.0"."""
    return " to ".join(format_score(metric, bound, signed=signed) for bound in (estimate.low, estimate.high))


def format_estimate(metric: str, estimate: Estimate, *, signed: bool = False) -> str:
    """Format `estimate` with its interval, as in "52.0 (41.0 to 63.0)"."""
    return f"{format_score(metric, estimate.value, signed=signed)} ({format_interval(metric, estimate, signed=signed)})"
