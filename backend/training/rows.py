"""Training rows: the input and target texts that a trainer builds and that fine-tuning reads."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Row = tuple[str, str]
"""An input text and its target text."""
_BATCHES_PER_BUCKET = 24
"""Rows are sorted by length within this many batches, which reduces padding."""


@dataclass(frozen=True)
class TrainingRows:
    """The rows of one training, in training order."""

    rows: Sequence[Row]
    traits: Mapping[str, str]
    """Saved beside the weights, so that a method knows how the model was trained."""


def bucket_by_length(rows: Sequence[Row], batch_size: int, rng: random.Random) -> list[Row]:
    """Reorder `rows` locally, so that each batch of `batch_size` has inputs of similar length."""
    ordered, bucket_size = [], _BATCHES_PER_BUCKET * batch_size
    for bucket_start in range(0, len(rows), bucket_size):
        bucket = sorted(rows[bucket_start : bucket_start + bucket_size], key=lambda row: len(row[0]))
        batches = [bucket[start : start + batch_size] for start in range(0, len(bucket), batch_size)]
        rng.shuffle(batches)
        ordered += [row for batch in sorted(batches, key=len, reverse=True) for row in batch]
    return ordered
