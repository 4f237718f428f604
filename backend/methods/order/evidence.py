"""Evidence for the order of one document's events, as log-odds: model-free heuristics, and scores of event pairs."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whenwhy.backend.engines.protocols import Reply
from whenwhy.backend.labels.predictions import Call
from whenwhy.backend.labels.schema import Document, Event
from whenwhy.backend.methods.base import Session, find_failed_reply, log_odds, record
from whenwhy.backend.methods.events.verbs import build_event_phrases, normalize_phrase
from whenwhy.backend.methods.events.words import can_be_verb, tag_words
from whenwhy.backend.methods.masking import sort_canonically as sort_canonically
from whenwhy.backend.temporal.decoding import MAX_EXACT_EVENTS, Evidence, Floats, Pair, decode_order
from whenwhy.backend.text.sentences import (
    get_sentence_index,
    get_word_stems,
    select_surrounding_sentences,
    split_sentences,
)

CERTAIN_LOG_ODDS = 20.0
MAX_NEAR_DISTANCE = 2
"""Events this many mentions apart, or fewer, are compared directly."""
_ADJACENT_WEIGHT, _NEAR_WEIGHT, _FAR_WEIGHT = 2.5, 2.0, 0.3
"""The log-odds that the order of mention contributes, by the distance between two mentions."""
_PAST_PERFECT = re.compile(r"(?:\bhad|['’]d)(?:n['’]t)?(?: (?:not|never|just|already|been|\w+ly))* $")
_FLASHBACK = re.compile(r"\b(?:earlier|previously|beforehand|before that)\b|\bbefore[,.]", re.IGNORECASE)
_EARLIER_CLAUSE = re.compile(r"\b(?:after|since|once)\b(?: [\w'’]+){0,4} $")
_AMBIGUOUS_CLAUSE = re.compile(r"\b(?:because|when|while)\b(?: [\w'’]+){0,4} $")
_LATER_CLAUSE = re.compile(r"^\W*(?:Before|Until|By the time)\b(?! that)[^,]*$")
BEFORE_AFTER, YES_NO = ("before", "after"), ("yes", "no")
TEMPLATES = ("order/pair", "order/pair-check", "order/steps")
PAIRS_PER_EVENT = 8
"""The maximum number of scored pairs, per event."""
_MAX_REFINEMENT_ROUNDS = 4
# The weight of each kind of evidence in an order's score.
_PAIR_WEIGHT = 0.35
_PASSAGE_PAIR_WEIGHT = 0.25
_CHECK_WEIGHT = 0.5
_READER_LEAD_WEIGHT = 0.07
_READER_FOLLOW_WEIGHT = 0.12
_OVERLAP_WEIGHT = 1.3
_CHECK_THRESHOLD = 3.0
"""A pair is also scored with `order/pair-check` if its absolute log-odds, over both directions, are below this."""


def rank_goal_events(title: str, names: Sequence[str]) -> Floats:
    """Rank `names`: if `title` is an action, deciding on it is first (-1) and doing it last (1). Others are 0."""
    goal = title.casefold()
    ranks = {goal: 1, f"decide to {goal}": -1, f"decided to {goal}": -1}
    event_ranks = np.array([ranks.get(name.casefold(), 0) for name in names], dtype=float)
    return event_ranks if event_ranks.any() and _is_action(goal) else np.zeros(len(names))


def _is_action(title: str) -> bool:
    """Return whether `title` is an action, such as "cook dinner", and not a noun phrase, such as "oil spill"."""
    first, *rest = tag_words(title, (0, len(title)))
    if len(rest) == 1 and can_be_verb(first.lower) and not can_be_verb(rest[0].lower):
        return True  # the lexicon takes "cook" for a noun
    return first.is_verb or (first.tag != "DT" and len(rest) > 1)


def score_mention_order(text: str, events: Sequence[Event]) -> Floats:
    """Return the matrix of log-odds that one event precedes another, from the order of their mentions in `text`.

    The exceptions are "had left", "earlier", "after it left" and an opening "Before it left".
    The `events` that have a span must be sorted by it.
    """
    mentions = {index: _Mention.from_offset(text, event.span[0]) for index, event in enumerate(events) if event.span}
    odds = np.zeros((len(events), len(events)))
    for (a, first), (b, second) in combinations(enumerate(mentions), 2):
        odds[first, second] = mentions[first].score_precedence(mentions[second], b - a)
    return odds - odds.T


@dataclass(frozen=True)
class _Mention:
    """The tense and discourse cues around an event's mention."""

    sentence: int
    prefix: str
    """Up to 80 characters of its sentence that precede the mention."""
    is_perfect: bool
    is_flashback: bool

    @classmethod
    def from_offset(cls, text: str, offset: int) -> "_Mention":
        sentence = get_sentence_index(text, offset)
        start, end = split_sentences(text)[sentence]
        prefix = re.sub(r"\s+", " ", text[max(start, offset - 80) : offset])
        return cls(sentence, prefix, bool(_PAST_PERFECT.search(prefix)), bool(_FLASHBACK.search(text, start, end)))

    def score_precedence(self, later: "_Mention", distance: int) -> float:
        """Return the log-odds that this event precedes the one that is mentioned `distance` mentions `later`."""
        if distance > MAX_NEAR_DISTANCE:
            weight = _FAR_WEIGHT / (distance - MAX_NEAR_DISTANCE)
        else:
            weight = _ADJACENT_WEIGHT if distance == 1 else _NEAR_WEIGHT
        if later.is_flashback and not self.is_flashback and later.sentence == self.sentence + 1:
            return -weight
        if distance == 1 and later.sentence == self.sentence:
            if _EARLIER_CLAUSE.search(later.prefix) or _LATER_CLAUSE.search(self.prefix):
                return -weight
            if _AMBIGUOUS_CLAUSE.search(later.prefix):
                return 0
        return 0 if later.is_perfect and not self.is_perfect and distance <= MAX_NEAR_DISTANCE else weight


def score_word_overlap(names: Sequence[str]) -> Floats:
    """Return the pairwise word overlap of `names`, from 0 to 1. Steps that share words tend to be adjacent."""
    words = [get_word_stems(name) for name in names]
    return np.array([[len(a & b) / max(1, len(a) * len(b)) ** 0.5 for b in words] for a in words])


class ScoringFailed(Exception):
    """Raised with the first reply that an engine failed to score."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def get_topic(document: Document) -> str:
    """Return the document's title as a phrase for a prompt, or an empty string."""
    return normalize_phrase(document.title[:200]) if document.title.strip() else ""


def build_pair_variables(document: Document, first: Event, second: Event, names: Sequence[str]) -> dict[str, str]:
    """Return the template variables for a prompt about the events `first` and `second`."""
    return {
        "title": get_topic(document),
        "passage": select_surrounding_sentences(document.text, first, second),
        "first": names[0],
        "second": names[1],
    }


class PairwiseScorer:
    """Selects and scores pairs of one document's events, and accumulates the results in `evidence`."""

    def __init__(
        self, document: Document, events: Sequence[Event], forced: NDArray[np.bool_], session: Session[Any]
    ) -> None:
        self._document, self._events, self._session = document, events, session
        self._names, self._event_count = build_event_phrases(document.text, events), len(events)
        self._title = get_topic(document)
        self._all_have_spans = all(event.span for event in events)
        self._goal_ranks = np.zeros(self._event_count) if document.text else rank_goal_events(self._title, self._names)
        goal_odds = CERTAIN_LOG_ODDS * np.sign(self._goal_ranks - self._goal_ranks[:, None])
        lead = goal_odds + score_mention_order(document.text, events)
        follow = np.zeros_like(lead) if document.text else _OVERLAP_WEIGHT * score_word_overlap(self._names)
        self.evidence = Evidence(lead, follow, forced)
        self._is_unscored = ~(forced | forced.T) & (self._goal_ranks == self._goal_ranks[:, None])
        self._remaining_pair_count = PAIRS_PER_EVENT * self._event_count
        self.calls: list[Call] = []

    def score_and_decode(self) -> tuple[list[int], Floats]:
        """Score the initial pairs, then those close in the decoded chain. Return the chain and pair probabilities."""
        options, is_list = self._session.options, not self._document.text
        if is_list and options.reader and self._event_count <= MAX_EXACT_EVENTS:
            self._score_with_reader(options.reader)
        self._score_pairs(self._select_initial_pairs(), check=is_list and self._event_count <= MAX_EXACT_EVENTS)
        chain, before = decode_order(self.evidence)
        for _ in range(_MAX_REFINEMENT_ROUNDS):
            if not self._score_pairs(pair for step in (1, 2) for pair in zip(chain, chain[step:], strict=False)):
                break
            chain, before = decode_order(self.evidence)
        return chain, before

    def _select_initial_pairs(self) -> Iterable[Pair]:
        size = self._event_count
        if self._all_have_spans:
            return [(a, a + step) for step in range(1, MAX_NEAR_DISTANCE + 1) for a in range(size - step)]
        if size <= MAX_EXACT_EVENTS:
            return combinations(range(size), 2)
        return [(a, (a + step) % size) for step in (1, 3, round(size**0.7)) for a in range(size)]

    def _score_pairs(self, candidates: Iterable[Pair], *, check: bool = False) -> bool:
        """Score the `candidates` that are unscored and within the budget. Return whether there were any."""
        unscored = dict.fromkeys((min(pair), max(pair)) for pair in candidates if self._is_unscored[pair])
        pairs = list(unscored)[: self._remaining_pair_count]
        self._remaining_pair_count -= len(pairs)
        for a, b in pairs:
            self._is_unscored[a, b] = self._is_unscored[b, a] = False
        weight = _PASSAGE_PAIR_WEIGHT if self._all_have_spans else _PAIR_WEIGHT
        odds = self._score_both_directions("order/pair", BEFORE_AFTER, pairs, weight)
        if check:
            self._score_both_directions(
                "order/pair-check", YES_NO, [p for p in pairs if abs(odds[p]) < _CHECK_THRESHOLD], _CHECK_WEIGHT
            )
        return bool(pairs)

    def _score_both_directions(
        self, template: str, answers: Sequence[str], pairs: Collection[Pair], weight: float
    ) -> Floats:
        """Score `pairs` in both directions. The difference cancels the model's answer bias and position bias."""
        directed = [pair for a, b in pairs for pair in ((a, b), (b, a))]
        prompts = [
            self._session.render_prompt(
                template,
                **build_pair_variables(
                    self._document, self._events[a], self._events[b], (self._names[a], self._names[b])
                ),
            )
            for a, b in directed
        ]
        odds = np.zeros((self._event_count, self._event_count))
        replies = self._record_replies(self._session.score(prompts, answers), "order", answers)
        for pair, reply in zip(directed, replies, strict=True):
            odds[pair] = log_odds(reply)
        self.evidence.lead[:] += weight * (odds - odds.T)
        return odds - odds.T

    def _score_with_reader(self, model: str) -> None:
        """Add the likelihood under `model` of each step being first in a list, and directly after each other step."""
        steps = [f"{name[:1].upper()}{name[1:]}." for name in self._names]
        prompts = [self._session.render_prompt("order/steps", title=self._title, step=step) for step in ("", *steps)]
        replies = self._record_replies(
            self._session.score(prompts, steps, model=model, plain=True), "order: next step", steps
        )
        first, *rest = (reply.scores for reply in replies)
        sequence_scores = np.array(first)[:, None] + rest
        self.evidence.lead[:] += _READER_LEAD_WEIGHT * (sequence_scores - sequence_scores.T)
        self.evidence.follow[:] += _READER_FOLLOW_WEIGHT * np.array(rest)

    def _record_replies(self, replies: list[Reply], stage: str, answers: Sequence[str]) -> list[Reply]:
        """Append `replies` to `calls` and return them. Raise `ScoringFailed` if any failed."""
        self.calls += [record(reply, stage, answers) for reply in replies]
        if failed_reply := find_failed_reply(replies):
            raise ScoringFailed(failed_reply)
        return replies
