"""Rule-based event detection (main verbs, states, and nouns such as "explosion"), and event phrases for prompts."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import MAX_EVENTS, Document, Event, Labels, Span
from whenwhy.backend.methods import base
from whenwhy.backend.methods.base import Item, Method, Session
from whenwhy.backend.methods.events.words import BE, BOUNDARY_WORD, DO, HAVE, Word, tag_words
from whenwhy.backend.text.sentences import get_sentence_index, split_sentences

_PARTICLES = {"up", "out", "off", "down", "away", "back"}
_LINKING_VERBS = BE | {"'s", "get", "gets", "got", "felt", "feel", "feels", "became", "become", "seemed", "grew"}
_ASPECTUAL_STEMS = ("began", "begin", "start", "kept", "keep", "continu", "tried", "try")
"""Stems of verbs that, before another verb, only select a phase of its event."""
_IRREALIS_STEMS = (
    "want",
    "need",
    "hope",
    "going",
    "able",
    "like",
    "how",
    "plan",
    "ask",
    "told",
    "tried",
    "try",
    "ready",
)
"""Stems of words after which an infinitive does not report an actual event."""
_EVENT_NOUNS = {
    *("accident", "arrest", "attack", "blast", "bombing", "collapse", "collision", "crash", "earthquake", "election"),
    *("eruption", "evacuation", "explosion", "invasion", "landslide", "murder", "raid", "riot", "shooting"),
}
_CLAUSE_STARTS = {"when", "while", "because", "if", "although", "though", "that", "so", "but", "as", "until"}
_MAX_SENTENCE_WORDS = 400
"""A longer sentence is processed in chunks, which keeps the running time linear in the length of the text."""
_MAX_PHRASE_LENGTH = 300


class Options(base.Options):
    """Whether states count as events."""

    states: bool = Field(True, description='Count states such as "was tired" as events')


def find_events(text: str, *, states: bool = True) -> Iterator[tuple[Span, str]]:
    """Yield the span and a short label of each event in `text`."""
    for sentence in split_sentences(text):
        yield from find_sentence_events(text, sentence, states=states)


def find_sentence_events(text: str, sentence: Span, *, states: bool = True) -> Iterator[tuple[Span, str]]:
    """Yield the span and a short label of each event within the span `sentence`."""
    words = tag_words(text, sentence)
    for start in range(0, len(words), _MAX_SENTENCE_WORDS):
        yield from _Sentence(text, words[start : start + _MAX_SENTENCE_WORDS]).iterate_events(states)


class _Sentence:
    """A sentence's tagged words. An index out of range gives `BOUNDARY_WORD`."""

    def __init__(self, text: str, words: list[Word]) -> None:
        self._text, self._words = text, words

    def __getitem__(self, index: int) -> Word:
        return self._words[index] if 0 <= index < len(self._words) else BOUNDARY_WORD

    def iterate_events(self, states: bool) -> Iterator[tuple[Span, str]]:
        subject, last_consumed = "", -1
        for index, word in enumerate(self._words):
            if word.tag == "NN" and word.lower in _EVENT_NOUNS and not self[index + 1].is_noun:
                yield word.span, word.text
            if not word.is_verb or index <= last_consumed or self._is_auxiliary(index) or self._is_irrealis(index):
                continue
            has_particle = self[index + 1].lower in _PARTICLES or (
                self[index + 1].lower == "on" and self[index + 2].tag in ".,"
            )
            first, last = self._find_verb_group_start(index), index + 1 if has_particle else index
            if word.lower in _LINKING_VERBS and self[state := self._skip_adverbs(index)].tag.startswith(("JJ", "VBN")):
                last = last if self[state + 1].is_noun else state
            last_consumed = last
            is_infinitive = self[first - 1].tag == "TO"
            subject = subject if is_infinitive else self._find_subject(first) or subject
            if states or word.lower not in BE:
                parts = ("" if is_infinitive else subject, self._get_text(first, last), self._find_object(last))
                yield (word.span[0], self[last].span[1]), " ".join(filter(None, parts))

    def _get_text(self, first: int, last: int) -> str:
        return " ".join(self._text[self[first].span[0] : self[last].span[1]].split())

    def _skip_adverbs(self, index: int, step: int = 1) -> int:
        index += step
        while self[index].tag in ("RB", "RBR"):
            index += step
        return index

    def _is_auxiliary(self, index: int) -> bool:
        word, after = self[index].lower, self[self._skip_adverbs(index)]
        if word in BE | HAVE | DO | {"'s"}:
            return after.is_verb or (word in HAVE and after.tag == "TO")
        if word.startswith(_ASPECTUAL_STEMS):
            return after.tag == "VBG"
        return word == "going" and self[index + 2].tag == "VB"

    def _is_irrealis(self, index: int) -> bool:
        return self[index - 1].tag == "TO" and any(
            self[index - back].lower.startswith(_IRREALIS_STEMS) for back in (2, 3)
        )

    def _find_verb_group_start(self, index: int) -> int:
        """Return the index of the verb group's first word: of "had" in "had not been seen", given that of "seen"."""
        while self[before := self._skip_adverbs(index, -1)].tag == "MD" or (
            self[before].is_verb and self._is_auxiliary(before)
        ):
            index = before
        return index - 1 if self[index - 1].lower in ("never", "not") else index

    def _find_subject(self, verb_index: int) -> str:
        """Return the noun before the verb, skipping phrases such as "in Leeds". Empty if the verb has no subject."""
        index = self._skip_adverbs(verb_index, -1)
        if self[index].tag in ("WP", "WDT") or self[index].lower == "that":
            index -= 1
        if self[index].text == "," and self[index + 1].tag in ("WP", "WDT"):
            index -= 1
        subject = ""
        while self[index].is_noun or self[index].tag in ("PRP", "EX", "CD"):
            start = index
            while self[start].tag == self[start - 1].tag == "NNP" and index - start < 2:
                start -= 1
            subject = self._get_text(start, index)
            while self[start - 1].is_noun or self[start - 1].tag in ("DT", "JJ", "PRP$", "POS", "CD"):
                start -= 1
            if self[index].tag == "PRP" or self[start - 1].tag != "IN" or self[start - 1].lower in _CLAUSE_STARTS:
                break
            if self[start - 1].lower in ("after", "before", "since"):
                break
            index = start - 2
        return subject

    def _find_object(self, verb_index: int) -> str:
        """Return the head of the phrase after the verb, with its preposition."""
        index, preposition = verb_index + 1, ""
        if self[index].tag in ("IN", "TO") and self[index].lower not in _CLAUSE_STARTS | {"after", "before", "since"}:
            index, preposition = index + 1, f"{self[index].text} "
        if self[index].tag == "PRP" and not self[index + 1].is_verb:
            return preposition + self[index].text
        if preposition == "to " and self[index].is_verb:
            return preposition + self[index].text
        end = index
        while self[end].tag in ("DT", "JJ", "JJR", "JJS", "PRP$", "CD"):
            end += 1
        if not self[end].is_noun:
            return ""
        while self[end + 1].is_noun or (self[end + 1].tag == "POS" and self[end + 2].is_noun):
            end += 2 if self[end + 1].tag == "POS" else 1
        if self[end + 1].tag in ("VBD", "VBZ", "MD"):  # it is the next clause's subject
            return ""
        if end - index >= 3:  # a long phrase is reduced to its last one or two nouns
            index = end - 1 if self[end - 1].is_noun else end
        return preposition + self._get_text(index, end)


def require_passage(document: Document, labels: Labels) -> None:
    """Raise `UserError` if `document` has no text."""
    if not document.text.strip():
        raise UserError("Events are found in a passage, and there is none.")


def predict(items: Sequence[Item], session: Session[Options]) -> list[Prediction]:
    """Find the events of each item's passage."""
    return [_predict_events(item.document.text, session.options) for item in items]


def _predict_events(text: str, options: Options) -> Prediction:
    events: list[Event] = []
    for (start, end), label in find_events(text, states=options.states):
        if len(events) == MAX_EVENTS:
            return Prediction(status="too_long", message=f"The passage has over {MAX_EVENTS:,} events. Split it.")
        words = text[start:end]
        events.append(Event(id=f"e{start}", text=words, span=(start, end), label=label if label != words else None))
    message = None if events else "No event was found. This method reads English; you can also mark events yourself."
    return Prediction(labels=Labels(events=tuple(events)), message=message)


METHOD = Method(
    name="events/verbs",
    title="Events: verbs and states",
    summary="A part-of-speech tagger finds the main verbs and states of an English passage. It needs no download.",
    options=Options,
    predict=predict,
    writes=("events",),
    reads=(),
    require=require_passage,
    model=None,
    default=True,
)


def build_event_phrases(text: str, events: Sequence[Event]) -> list[str]:
    """Return each event's phrase. A bare word of `text`, such as "rose", gets its subject and object: "river rose"."""
    return [
        normalize_phrase(_get_phrase(text, event)) if not text else " ".join(_get_phrase(text, event).split())
        for event in events
    ]


def normalize_phrase(phrase: str) -> str:
    """Normalize the white space, capital and full stop of `phrase`, for use inside a sentence."""
    phrase = " ".join(phrase.split()).rstrip(".") or phrase
    return phrase[0].lower() + phrase[1:] if phrase[1:2].islower() else phrase


def _get_phrase(text: str, event: Event) -> str:
    if event.span and not event.label and len(event.text.split()) < 3:
        for (start, end), label in find_sentence_events(
            text, split_sentences(text)[get_sentence_index(text, event.span[0])]
        ):
            if start < event.span[1] and event.span[0] < end:
                return label
    return event.name[:_MAX_PHRASE_LENGTH]
