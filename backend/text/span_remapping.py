"""Remapping spans from one version of a text to the next."""

import re
from bisect import bisect_left, bisect_right
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate
from typing import Any

from whenwhy.backend.labels.layers import Items, LayerSpec, map_layers
from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.schema import Context, Event, Labels, Span
from whenwhy.backend.text.sentences import get_sentence_index, split_sentences

_Block = tuple[bool, int, int, int, int]
"""Whether a stretch is unchanged, its start and end in the old text, and its start and end in the new."""


def remap_spans(labels: Labels, old: str, new: str) -> Labels:
    """Move the spans of `labels` from the text `old` to `new`. An item whose words are all gone keeps only its text.

    What was derived from words that have changed is dropped: an event's label, and a time's normalized value.
    """

    def remap_items(spec: LayerSpec, items: Items) -> Items:
        if not spec.has_spans:
            return items
        remapped_items, occupied = {}, set()
        for item in items:
            span = remap_span(item.span, old, new) if item.span else None
            slot = (span, item.key[:2] if isinstance(item, Context) else None)
            if span and slot not in occupied:
                remapped = _move_item(item, span, old, new)
            else:
                remapped = item.model_copy(update={"span": None})
            remapped_items[remapped.key] = remapped
            occupied.add(slot)
        return tuple(remapped_items.values())

    return map_layers(labels, remap_items)


def _move_item(item: Event | Context, span: Span, old: str, new: str) -> Event | Context:
    """Return `item` at `span` of the text `new`, without the fields that the change of text has outdated."""
    changes: dict[str, Any] = {"span": span, "text": new[span[0] : span[1]]}
    if normalize_text(changes["text"]) != normalize_text(item.text):
        changes["label" if isinstance(item, Event) else "value"] = None
    elif isinstance(item, Event) and item.label and item.span:
        # A label also quotes its sentence's subject and object.
        deleted_words = _find_deleted_words(old, new).get(get_sentence_index(old, item.span[0]))
        if deleted_words and (quoted_words := deleted_words & _split_words(item.label)):
            start, end = split_sentences(new)[get_sentence_index(new, span[0])]
            changes["label"] = item.label if quoted_words <= _split_words(new[start:end]) else None
    return item.model_copy(update=changes)


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


@lru_cache(maxsize=32)
def _find_deleted_words(old: str, new: str) -> dict[int, set[str]]:
    """Return the words of `old` that `new` replaces or deletes, by the index of their sentence."""
    deleted_words: dict[int, set[str]] = {}
    for is_unchanged, start, end, _, _ in _diff_texts(old, new):
        if not is_unchanged:
            for word in re.finditer(r"\w+", old[start:end]):
                deleted_words.setdefault(get_sentence_index(old, start + word.start()), set()).add(word[0].casefold())
    return deleted_words


def is_similar_text(old: str, new: str) -> bool:
    """Return whether `new` could be a correction of `old`: at least a third of their words are the same."""
    return bool(old and new) and SequenceMatcher(None, old.split(), new.split()).quick_ratio() >= 1 / 3


@lru_cache(maxsize=32)
def _diff_texts(old: str, new: str) -> list[_Block]:
    """Compare word by word, and only between the first change and the last, so that long texts are quick."""
    old_words, new_words = (re.findall(r"\w+|\W", text) for text in (old, new))
    head = _count_common_prefix(old_words, new_words)
    tail = _count_common_prefix(old_words[head:][::-1], new_words[head:][::-1])
    middle = SequenceMatcher(
        None,
        old_words[head : len(old_words) - tail],
        new_words[head : len(new_words) - tail],
        autojunk=len(old_words) - head - tail > 5000,
    )
    opcodes = [
        ("equal", 0, head, 0, head),
        *((tag, i + head, j + head, k + head, m + head) for tag, i, j, k, m in middle.get_opcodes()),
        ("equal", len(old_words) - tail, len(old_words), len(new_words) - tail, len(new_words)),
    ]
    old_offsets, new_offsets = ([0, *accumulate(map(len, words))] for words in (old_words, new_words))
    return [
        (tag == "equal", old_offsets[i], old_offsets[j], new_offsets[k], new_offsets[m])
        for tag, i, j, k, m in opcodes
        if i < j
    ]


def _count_common_prefix(a: list[str], b: list[str]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def remap_span(span: Span, old: str, new: str) -> Span | None:
    """Return where the words at `span` of the text `old` are in `new`, or None if they were all deleted."""
    blocks = _diff_texts(old, new)
    is_unchanged, first, _, new_offset, _ = blocks[bisect_right(blocks, span[0], key=lambda block: block[2])]
    start = new_offset + span[0] - first if is_unchanged else new_offset
    is_unchanged, _, last, _, new_offset = blocks[bisect_left(blocks, span[1], key=lambda block: block[2])]
    end = new_offset - (last - span[1]) if is_unchanged else new_offset
    words = new[start:end]
    start += len(words) - len(words.lstrip())
    return (start, start + len(words.strip())) if words.strip() else None
