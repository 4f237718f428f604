"""English part-of-speech tagging: TextBlob's lexicon, with corrections from the neighbouring words."""

import re
from dataclasses import dataclass
from itertools import pairwise

from whenwhy.backend.labels.schema import Span

BE = frozenset({"be", "am", "is", "are", "was", "were", "been", "being", "'m", "'re"})
HAVE = frozenset({"have", "has", "had", "having", "'ve", "'d"})
DO = frozenset({"do", "does", "did"})
SUBJECTS = frozenset({"i", "he", "she", "we", "they", "who"})
_TOKEN = re.compile(r"\w+(?=n['’]t\b)|n['’]t\b|(?<=\w)['’](?:s|m|re|ve|d|ll)\b|\w+(?:[-.]\w+)*|\S", re.IGNORECASE)
_BEFORE_NOUN = ("DT", "PRP$", "POS", "JJ")


@dataclass
class Word:
    """A token, with its span and tag."""

    text: str
    span: Span
    tag: str
    """A Penn Treebank tag."""

    @property
    def lower(self) -> str:
        return self.text.lower().replace("’", "'")

    @property
    def is_verb(self) -> bool:
        return self.tag.startswith("VB")

    @property
    def is_noun(self) -> bool:
        return self.tag.startswith("NN")


BOUNDARY_WORD = Word("", (0, 0), "")
"""The sentinel for indices outside a sentence."""


def tag_words(text: str, sentence: Span) -> list[Word]:
    """Tokenize and tag the span `sentence` of `text`."""
    from textblob.en import parser  # takes most of a second

    tokens = list(_TOKEN.finditer(text, *sentence))
    tags = parser.find_tags([token[0].replace("’", "'") for token in tokens])
    words = [Word(token[0], token.span(), tag) for token, (_, tag) in zip(tokens, tags, strict=True)]
    for index, word in enumerate(words):
        before = next(
            (w for w in reversed(words[max(index - 4, 0) : index]) if w.tag != "RB" or w.lower == "n't"), BOUNDARY_WORD
        )
        word.tag = _correct_tag(word, before, words[index + 1] if index + 1 < len(words) else BOUNDARY_WORD)
    if not any(word.is_verb for word in words):  # "Measles spread": the lexicon gives a word's commonest use
        for before, word in pairwise(words):
            if before.is_noun and word.tag in ("NN", "NNS") and can_be_verb(word.lower.removesuffix("s")):
                word.tag = "VBD"
                break
    return words


def can_be_verb(word: str) -> bool:
    """Return whether the lexicon tags an inflected form of `word` as a verb."""
    from textblob.en import lexicon

    forms = (word + "ed", word + "d", word + word[-1:] + "ed", word + "ing", word[:-1] + "ied")
    return any(lexicon.get(form, "").startswith("VB") for form in forms)


def _correct_tag(word: Word, before: Word, after: Word) -> str:
    if word.lower == "'s" and before.tag in ("PRP", "EX", "DT", "WP"):
        return "VBZ"
    if word.lower in ("all", "both", "each") and before.tag in ("PRP", "NNS"):
        return "RB"
    if word.is_verb and word.lower not in BE | HAVE | DO:
        modified = before.tag in _BEFORE_NOUN and before.lower not in ("that", "this", "her", "all")
        if modified and before.tag != "JJ":
            return "JJ" if after.is_noun else "NN"
        if word.tag in ("VB", "VBP", "VBZ") and (modified or before.lower in ("of", "in", "on", "for", "at", "with")):
            return "NN"
    elif word.tag in ("NN", "NNS", "JJ", "IN") and word.text.islower():
        takes_object = after.tag in ("DT", "PRP", "PRP$")
        if before.tag == "MD" or before.lower in SUBJECTS or (before.lower in ("to", "n't") and takes_object):
            if can_be_verb(word.lower) or word.lower.endswith("ed"):
                return "VB"
        elif word.lower.endswith("ed") and len(word.lower) > 4 and before.tag in ("CC", "NN", "NNS", "NNP", "PRP"):
            return word.tag if after.is_noun else "VBD"
        elif word.lower.endswith("ing") and word.tag == "NN" and can_be_verb(word.lower[:-3]):
            return "VBG" if before.lower in BE or (takes_object and before.tag not in _BEFORE_NOUN) else "NN"
    return word.tag
