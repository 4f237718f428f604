"""Locating a time or a place, as a model or an annotation spells it, in its passage."""

import re
import unicodedata
from collections.abc import Callable, Iterator

Span = tuple[int, int]

_LINE_END_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[ \t]*[\r\n]\s*[^\W\d])")
_MIN_PARTIAL_WORD_LENGTH = 4  # "Americ" may match in "America", but "US" may not match in "virus".


def locate_value(value: str, passage: str, event_span: Span) -> Span | None:
    """Return the mention of `value` nearest the event, in code points, or None if there is none.

    Whole words beat parts of words, a name ("May", "US") beats its lower-case twin, and a closer spelling
    beats a looser one. Distance decides among the rest.
    """
    ranked = []
    for looseness, fold in enumerate((_fold_typography, _fold_to_alphanumeric, _fold_to_ascii, _fold_to_unaccented)):
        folded_value, _ = _fold_text(value, fold)
        if not any(char.isalnum() for char in folded_value):
            continue
        lossy = fold in (_fold_to_ascii, _fold_to_unaccented)
        if lossy and 2 * len(folded_value) < len(_fold_text(value, _fold_to_alphanumeric)[0]):
            continue  # Too little of the value is left to recognise it by.
        for start, end in _find_mentions(folded_value, passage, fold):
            while lossy and start > 0 and _is_lost(passage, start - 1, start, fold):
                start -= 1
            while end < len(passage) and (_is_mark(passage[end]) or (lossy and _is_lost(passage, end, end, fold))):
                end += 1
            cuts = _is_inside_word(passage, start) + _is_inside_word(passage, end)
            if cuts == 2 or (cuts and (len(folded_value) < _MIN_PARTIAL_WORD_LENGTH or folded_value.isdigit())):
                continue
            lost_capital = value != value.lower() and passage[start:end].islower()
            distance = max(event_span[0] - end, start - event_span[1], 0)
            ranked.append((cuts, lost_capital, looseness, distance, start, end))
    return min(ranked)[-2:] if ranked else None


def _find_mentions(folded_value: str, passage: str, fold: Callable[[str], str]) -> Iterator[Span]:
    text, origins = _fold_text(passage, fold)
    index = text.find(folded_value)
    while index >= 0:
        yield origins[index], origins[index + len(folded_value) - 1] + 1
        index = text.find(folded_value, index + 1)


def _fold_text(text: str, fold: Callable[[str], str]) -> tuple[str, list[int]]:
    """Fold each character, and say where in `text` each character of the result came from."""
    text = _LINE_END_HYPHEN.sub(" ", text)
    pieces = []
    for index, char in enumerate(text):
        accented = index + 1 < len(text) and _is_mark(text[index + 1])
        pieces.append(fold(unicodedata.normalize("NFC", text[index : index + 2])[0] if accented else char))
    return "".join(pieces), [index for index, piece in enumerate(pieces) for _ in piece]


def _fold_typography(char: str) -> str:
    """Remove case, accents, ligatures, commas, white space and invisible characters."""
    parts = unicodedata.normalize("NFKD", char).casefold()
    return "".join(part for part in parts if part != "," and unicodedata.category(part)[0] not in "CMZ")


def _fold_to_alphanumeric(char: str) -> str:
    return "".join(part for part in _fold_typography(char) if part.isalnum())


def _fold_to_ascii(char: str) -> str:
    """What T5 keeps of text that had its accents taken off first: "Białołęka" comes back as "Biaoeka"."""
    return "".join(part for part in _fold_to_alphanumeric(char) if part.isascii())


def _fold_to_unaccented(char: str) -> str:
    """What T5 is sure to keep of raw text: "São Paulo" comes back as "So Paulo"."""
    return _fold_to_alphanumeric(char) if unicodedata.normalize("NFKC", char).isascii() else ""


def _is_lost(passage: str, index: int, boundary: int, fold: Callable[[str], str]) -> bool:
    """Whether the character at `index` continues the word at `boundary`, and `fold` cannot see it."""
    accented = index + 1 < len(passage) and _is_mark(passage[index + 1])
    return _is_inside_word(passage, boundary) and (accented or not fold(passage[index]))


def _is_mark(char: str) -> bool:
    return unicodedata.category(char).startswith("M")


def _is_inside_word(passage: str, boundary: int) -> bool:
    if not 0 < boundary < len(passage):
        return False
    pair = passage[boundary - 1 : boundary + 1]
    # Chinese and Japanese put no spaces between words, so any boundary there may end one.
    spaced = all(unicodedata.east_asian_width(char) != "W" for char in pair)
    return pair.isdigit() or (spaced and all(char.isalpha() or _is_accent(char) for char in pair))


def _is_accent(char: str) -> bool:
    return _is_mark(char) and char not in "\ufe0e\ufe0f\u20e3"  # These three belong to emoji.
