"""Precision, recall and F1 from counts."""

from collections.abc import Set
from typing import NamedTuple


class PRFScore(NamedTuple):
    """Precision, recall and F1."""

    precision: float
    recall: float
    f1: float


def compute_prf(correct: float, predicted: float, expected: float) -> PRFScore:
    """Compute the scores from the numbers of `correct`, `predicted` and `expected` items.

    With none correct, all are 0.
    """
    if not correct:
        return PRFScore(0.0, 0.0, 0.0)
    return PRFScore(correct / predicted, correct / expected, 2 * correct / (predicted + expected))


def compute_set_prf(predicted: Set[object], expected: Set[object], *, stray: int = 0) -> PRFScore:
    """Score the set `predicted`. `stray` counts predicted items that could not be represented, and so are wrong."""
    return compute_prf(len(predicted & expected), len(predicted) + stray, len(expected))
