"""Splitting a passage into sentences, and selecting the sentences of a long passage that a model is shown."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache

from sentencex import get_sentence_boundaries

from whenwhy.backend.labels.schema import Event, Span

GAP = " … "
SHORT = 500
"""A passage of at most this many characters is shown whole for every pair of events."""
_MARGIN = 200
_FALSE_BOUNDARY = re.compile(r"(?<=\bMs\.)|(?<=[A-Z]\.)\w")
"""Where sentencex ends a sentence by mistake: after "Ms.", and inside an abbreviation such as "G.D.P."."""
_STOP_WORDS = frozenset(
    {"a", "an", "the", "to", "of", "in", "on", "for", "and", "with", "at", "up", "out", "from", "into", "it", "some"}
    | {"go", "get", "my", "your", "did", "is", "was", "were", "that", "before", "after"}
)


def get_word_stems(text: str) -> frozenset[str]:
    """Return the first four letters of each word that is not a stop word."""
    return frozenset(word[:4] for word in re.findall(r"\w+", text.casefold()) if word not in _STOP_WORDS)


@lru_cache(maxsize=64)
def split_sentences(text: str) -> tuple[Span, ...]:
    """Return the sentences' spans, which hold all of `text` but the white space between them."""
    sentences = get_sentence_boundaries("en", text)
    boundaries = (sentence["start_index"] + len(sentence["text"].rstrip()) for sentence in sentences)
    ends = [end for end in boundaries if not _FALSE_BOUNDARY.match(text, end)]
    spans = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        part = text[start:end]
        if part.strip():
            spans.append((end - len(part.lstrip()), start + len(part.rstrip())))
    return tuple(spans)


def get_sentence_index(text: str, offset: int) -> int:
    """Return the index of the sentence that contains `offset`, or of the one before it."""
    return max(bisect_right(split_sentences(text), offset, key=lambda span: span[0]) - 1, 0)


def select_related_sentences(text: str, phrase: str, size: int) -> str:
    """Return the sentences that share most stems with `phrase`, in text order, up to about `size` characters."""
    if len(text) <= size:
        return text
    phrase_stems = get_word_stems(phrase)
    selected_spans: list[Span] = []
    for start, end in sorted(
        split_sentences(text), key=lambda span: -len(phrase_stems & get_word_stems(text[span[0] : span[1]]))
    ):
        if end - start <= size or not selected_spans:
            selected_spans.append((start, min(end, start + size)))
            size -= end - start
    return _join_spans(text, selected_spans)


def select_surrounding_sentences(text: str, *events: Event) -> str:
    """Return a short passage whole, and of a long one the sentences that mention `events`."""
    if len(text) <= SHORT:
        return " ".join(text.split())
    if not all(event.span for event in events):
        return " ".join(select_related_sentences(text, " ".join(event.name for event in events), SHORT).split())
    spans = []
    for first, last in (event.span for event in events if event.span):
        start, end = split_sentences(text)[get_sentence_index(text, first)]
        spans.append((max(start, first - _MARGIN), min(end, last + _MARGIN)))
    return " ".join(_join_spans(text, spans).split())


def _join_spans(text: str, spans: Iterable[Span]) -> str:
    parts, previous_end = [], None
    for start, end in sorted(spans):
        if previous_end is not None and start > previous_end:
            parts.append(GAP if text[previous_end:start].strip() else " ")
        parts.append(text[max(start, previous_end or 0) : end])
        previous_end = max(end, previous_end or 0)
    return "".join(parts)
