"""The train/test split, in which a document's `split` field decides its side, or else it keeps its first side.

Near copies are detected by shared character shingles, in time linear in the corpus.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Document

Side = Literal["train", "test", "unused"]
_SIDES_BY_SPLIT: dict[str, Side] = {"train": "train", "dev": "test", "test": "test"}
SHINGLE_LENGTH = 40
"""Letters and digits: about eight words."""
_MAX_RARE_COUNT = 8
"""A shingle in more passages than this is frequent: boilerplate, or part of a passage with many copies."""
_RARE_THRESHOLD = 0.25
"""The fraction of the shorter passage, in rare shingles, that makes two passages near copies."""
_TOTAL_THRESHOLD = 0.4
"""The same fraction with frequent shingles included. It is higher, so that a common footer makes no near copies."""


class ShingleIndex:
    """The shingles of a set of content keys, for finding near copies among them."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._shingles = {key: _hash_shingles(key) for key in set(keys)}
        self._counts = Counter(shingle for shingles in self._shingles.values() for shingle in shingles)

    def find_near_copies(self, keys: set[str], references: set[str]) -> set[str]:
        """Return the `keys` that are in `references`, or are near copies of one. Both must be in the index."""
        postings: dict[int, list[str]] = defaultdict(list)
        # A frequent shingle keeps only its shortest reference's size: an upper bound that needs no pairwise counts.
        min_sizes: dict[int, int] = {}
        for reference in references:
            size = len(self._shingles[reference])
            for shingle in self._shingles[reference]:
                if self._counts[shingle] <= _MAX_RARE_COUNT:
                    postings[shingle].append(reference)
                else:
                    min_sizes[shingle] = min(size, min_sizes.get(shingle, size))

        def is_near_copy(key: str) -> bool:
            shingles = self._shingles[key]
            size = len(shingles)
            shared = Counter(reference for shingle in shingles for reference in postings.get(shingle, ()))
            rare = max((count / min(size, len(self._shingles[other])) for other, count in shared.items()), default=0)
            frequent = sum(1 / min(size, min_sizes[shingle]) for shingle in shingles if shingle in min_sizes)
            return rare >= _RARE_THRESHOLD or rare + frequent >= _TOTAL_THRESHOLD

        return {key for key in keys if references and (key in references or is_near_copy(key))}


def _hash_shingles(key: str) -> set[int]:
    return {hash(key[start : start + SHINGLE_LENGTH]) for start in range(max(len(key) - SHINGLE_LENGTH, 0) + 1)}


@dataclass(frozen=True)
class Candidate:
    """A document to assign to a side."""

    document: Document
    keys: tuple[str, ...]
    """Its content keys. The hash of the first decides the side of a document that has none yet."""
    recorded_side: str | None = None

    @property
    def declared_side(self) -> Side | None:
        """The side that the document's `split` field names, or None if it has none."""
        return _SIDES_BY_SPLIT.get(self.document.split, "unused") if self.document.split else None


@dataclass
class SplitHistory:
    """The content that earlier trainings and exports put on each side."""

    train_keys: set[str] = field(default_factory=set)
    test_keys: set[str] = field(default_factory=set)
    paraphrased_records: set[str] = field(default_factory=set)
    """The `original_records` of the model-made passages that were trained on."""

    def add_keys(self, side: str, keys: Sequence[str]) -> None:
        """Record that the content `keys` are on `side`. Unused content is not recorded."""
        if side == "train":
            self.train_keys.update(keys)
        elif side == "test":
            self.test_keys.update(keys)


def get_passage_key(text: str) -> str:
    """Return the word characters of `text` in lower case."""
    return re.sub(r"\W+", "", text).lower()


def is_held_out(key: str) -> bool:
    """Return whether the hash of `key` falls in the test fifth."""
    return int(hashlib.sha256(key.encode()).hexdigest(), 16) % 10 < 2


def get_content_keys(record: Record, first_text: str = "") -> tuple[str, ...]:
    """Return the keys of a passage's `first_text` and current text, or of an event list's title and events."""
    document = record.document
    if first_text or document.text:
        return tuple(dict.fromkeys(get_passage_key(text) for text in (first_text, document.text) if text))
    events = get_passage_key(" ".join(sorted(event.text for event in record.labels.events or ())))
    keys = [get_passage_key(document.title) if document.title else events]
    if len(events) >= SHINGLE_LENGTH:
        # A digest matches only an identical list. Unrelated lists often share some of their steps.
        keys.append(hashlib.sha256(events.encode()).hexdigest()[:32])
    return tuple(keys)


def assign_splits(documents: Sequence[Document], first_texts: Sequence[str]) -> list[Side]:
    """Assign sides with no history. `first_texts` are the texts before any typo was fixed."""
    candidates = [Candidate(d, (get_passage_key(text),)) for d, text in zip(documents, first_texts, strict=True)]
    return assign_sides(candidates, SplitHistory())


def assign_sides(candidates: Sequence[Candidate], history: SplitHistory) -> list[Side]:
    """Return each candidate's side. A candidate whose own side would leak content to the other side is unused.

    A declared side outranks a recorded one and the hash, but content that was trained on is never tested on.
    Model-made passages are never tested on, and those made from a held-out passage are unused.
    """
    all_keys = {key for candidate in candidates for key in candidate.keys}
    index = ShingleIndex(all_keys | history.train_keys | history.test_keys)
    held_flags = [_is_test_candidate(candidate, history) for candidate in candidates]
    held_keys = {key for c, is_held in zip(candidates, held_flags, strict=True) if is_held for key in c.keys}
    declared_keys = {
        side: {key for c in candidates if c.declared_side == side for key in c.keys} for side in ("train", "test")
    }
    # A document that is declared `train` gives way to a declared test document, or to other content tested earlier.
    protected_keys = declared_keys["test"] | (history.test_keys - declared_keys["train"])
    blocked_keys = index.find_near_copies(declared_keys["train"] - history.train_keys, protected_keys)
    declared_train_keys = {
        key for c in candidates if c.declared_side == "train" and blocked_keys.isdisjoint(c.keys) for key in c.keys
    }
    untestable = index.find_near_copies(held_keys, history.train_keys | declared_train_keys)
    unclaimed_keys = all_keys - history.train_keys - declared_train_keys
    untrainable = blocked_keys | index.find_near_copies(unclaimed_keys, held_keys | history.test_keys)
    keys_by_record = {record: c.keys for c in candidates for record in get_record_ids(c.document, "records")}

    def choose_side(candidate: Candidate, is_held: bool) -> Side:
        document = candidate.document
        if (candidate.declared_side or candidate.recorded_side) == "unused":
            return "unused"
        if candidate.declared_side == "test" and not is_held:  # it is model-made
            return "unused"
        if is_held:
            was_paraphrased = history.paraphrased_records.intersection(get_record_ids(document, "records"))
            return "unused" if was_paraphrased or untestable.intersection(candidate.keys) else "test"
        originals = get_record_ids(document, "original_records")
        family_keys = {*candidate.keys, *(key for record in originals for key in keys_by_record.get(record, ()))}
        return "unused" if untrainable & family_keys else "train"

    return [choose_side(candidate, is_held) for candidate, is_held in zip(candidates, held_flags, strict=True)]


def _is_test_candidate(candidate: Candidate, history: SplitHistory) -> bool:
    if candidate.document.meta.get("model_made"):
        return False
    if candidate.declared_side:
        return candidate.declared_side == "test"
    if candidate.recorded_side in ("train", "test"):
        return candidate.recorded_side == "test"
    if history.train_keys.issuperset(candidate.keys) and not is_held_out(candidate.keys[0]):
        return False
    return is_held_out(candidate.keys[0]) or not history.test_keys.isdisjoint(candidate.keys)


def get_record_ids(document: Document, meta_field: str) -> list[str]:
    """Return the source record ids that `document` lists in `meta_field`."""
    value = document.meta.get(meta_field)
    return [str(record) for record in value] if isinstance(value, list) else []
