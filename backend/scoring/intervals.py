"""Estimates of a statistic over documents, with 95% intervals.

The interval is a seeded percentile bootstrap. scipy resamples for every statistic, which is too slow for a table
of runs, so here all statistics share one set of resamples. Tests compare the intervals with scipy's.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import BaseModel

from whenwhy.backend.scoring.matrix import Column, CountMatrix, Mask, Numbers

RESAMPLES = 2_000
MAX_BUCKETS = 500
"""Above this many documents, the bootstrap resamples this many random buckets to bound its cost."""

Counts = Mapping[str, float]
Statistic = Callable[[Any], Any]
"""A function of counts summed over documents. The sums may be arrays, so it must work elementwise."""


class Estimate(BaseModel):
    """A value with the bounds of its 95% interval."""

    value: float
    low: float
    high: float


class ColumnSums(dict[str, Any]):
    """The argument of a `Statistic`: column sums by name, each computed on first access."""

    def __init__(self, matrix: CountMatrix, sum_column: Callable[[Column], Any]) -> None:
        self._matrix, self._sum_column = matrix, sum_column

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._sum_column(self._matrix[name]))


def divide_safely(numerator: Any, denominator: Any, *, default: float | Column = 0) -> Any:
    """Divide elementwise. Where `denominator` is 0, `numerator` must be 0 too, and the result is `default`."""
    is_zero = denominator == 0
    return (numerator + np.where(is_zero, default, 0)) / (denominator + is_zero)


@lru_cache(maxsize=8)
def _draw_resample_weights(bucket_count: int) -> Column:
    """Return how often each resample draws each bucket."""
    draws = (
        np.random.default_rng(0).integers(bucket_count, size=(RESAMPLES, bucket_count))
        + bucket_count * np.arange(RESAMPLES)[:, None]
    )
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


@lru_cache(maxsize=32)
def _assign_buckets(document_count: int) -> Numbers:
    """Return a random bucket index for each document."""
    return np.random.default_rng(0).permutation(document_count) % MAX_BUCKETS


def _resample_sums(column: Column) -> Column:
    """Return the sum of `column` in each resample."""
    bucket_sums = np.bincount(_assign_buckets(len(column)), column)
    return _draw_resample_weights(len(bucket_sums)) @ bucket_sums


def estimate_from_matrices(
    statistic: Callable[..., Any], matrices: Sequence[CountMatrix], rows: Mask, interval: bool
) -> Estimate:
    """Estimate `statistic`, which takes one `ColumnSums` for each of `matrices`, on `rows`.

    All matrices use the same resamples, so a difference is paired. Without `interval`, both bounds equal the
    value.
    """
    value = float(statistic(*(ColumnSums(matrix, lambda column: column[rows].sum()) for matrix in matrices)))
    if not interval:
        return Estimate(value=value, low=value, high=value)
    resampled = statistic(*(ColumnSums(matrix, lambda column: _resample_sums(column[rows])) for matrix in matrices))
    low, high = (value if abs(bound - value) < 1e-12 else bound for bound in np.percentile(resampled, (2.5, 97.5)))
    return Estimate(value=value, low=low, high=high)


def estimate_from_counts(documents: Sequence[Counts], statistic: Statistic, interval: bool) -> Estimate:
    """Estimate `statistic` from one mapping of counts per document."""
    return estimate_from_matrices(
        statistic, [CountMatrix.from_counts(dict(enumerate(documents)))], np.full(len(documents), True), interval
    )
