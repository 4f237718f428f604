"""Metrics for one event's times, or its places (Noriega-Atala et al., 2024)."""

import re
import string
from collections import Counter
from collections.abc import Collection, Iterable

from whenwhy.backend.scoring.prf import PRFScore, compute_prf

CONTEXT_ERRORS = ("spurious", "missing", "mistaken", "partial", "overprediction", "other")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_PERFECT, _WRONG = PRFScore(1.0, 1.0, 1.0), PRFScore(0.0, 0.0, 0.0)


def normalize_values(values: Iterable[str]) -> set[str]:
    """Return the distinct `values` in lower case, without commas or extra white space."""
    return {" ".join(value.lower().replace(",", "").split()) for value in values}


def _count_tokens(spans: Iterable[str]) -> Counter[str]:
    """Count the tokens of `spans` as SQuAD does, without punctuation or articles."""
    return Counter(re.sub(r"\b(a|an|the)\b", " ", " ".join(spans).translate(_NO_PUNCTUATION)).split())


def classify_context_error(predicted: Collection[str], expected: Collection[str]) -> str | None:
    """Return the member of `CONTEXT_ERRORS` that describes `predicted`, or None if it equals `expected`."""
    predicted_values, expected_values = normalize_values(predicted), normalize_values(expected)
    if predicted_values == expected_values:
        return None
    if not predicted_values or not expected_values:
        return "spurious" if predicted_values else "missing"
    predicted_tokens, expected_tokens = set(_count_tokens(predicted_values)), set(_count_tokens(expected_values))
    return (
        "mistaken"
        if not predicted_tokens & expected_tokens
        else "partial"
        if predicted_tokens < expected_tokens
        else "overprediction"
        if predicted_tokens > expected_tokens
        else "other"
    )


def compute_context_metrics(predicted: Collection[str] | None, expected: Collection[str]) -> dict[str, float]:
    """Score the `predicted` values. None is a failure, which is wrong even if `expected` is empty.

    The `paper_` metrics are omitted if `expected` is empty, so they do not penalize a spurious value there.
    """
    predicted_values, expected_values = normalize_values(predicted or ()), normalize_values(expected)
    predicted_tokens, expected_tokens = _count_tokens(predicted_values), _count_tokens(expected_values)
    span, token = (
        compute_prf(len(predicted_values & expected_values), len(predicted_values), len(expected_values)),
        compute_prf((predicted_tokens & expected_tokens).total(), predicted_tokens.total(), expected_tokens.total()),
    )
    if predicted_values == expected_values:
        span = token = _WRONG if predicted is None else _PERFECT
    metrics = {
        f"{level}_{name}": value
        for level, scores in (("span", span), ("token", token))
        for name, value in scores._asdict().items()
    }
    if expected_values:
        metrics |= {f"paper_{name}": value for name, value in metrics.items()}
    error = "other" if predicted is None else classify_context_error(predicted, expected)
    return metrics | {f"errors.{name}": float(name == error) for name in CONTEXT_ERRORS}
