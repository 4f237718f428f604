"""Seeded random samples of documents."""

import heapq
from collections.abc import Iterable
from hashlib import sha256


def sample_ids(document_ids: Iterable[str], size: int, seed: int = 0) -> set[str]:
    """Return a random sample of `size` ids.

    The sample does not depend on the order of `document_ids`, and contains every smaller sample of the same `seed`.
    """
    return set(heapq.nsmallest(size, document_ids, key=lambda id_: sha256(f"{seed}:{id_}".encode()).digest()))
