"""Paired scoring: a question and its counterfactual compete, so the two cannot both be answered yes."""

import re
from collections.abc import Sequence

from pydantic import Field

from whenwhy.backend.engines.protocols import Reply
from whenwhy.backend.methods.base import Session, find_failed_reply, log_odds, logit_to_probability
from whenwhy.backend.methods.order.evidence import BEFORE_AFTER, YES_NO
from whenwhy.backend.methods.qa.pipeline import (
    AskOptions,
    QuestionState,
    Verdict,
    define_qa_method,
    format_question,
    send_requests,
)
from whenwhy.backend.text.questions import OrderQuestion, parse_order_question
from whenwhy.backend.text.sentences import get_word_stems, split_sentences

_CALIBRATION_SCALE = 0.45
"""Turns the difference between the two directions into calibrated log-odds."""
_SIMULTANEOUS_THRESHOLD, _NEGATED_THRESHOLD, _UNMENTIONED_THRESHOLD = 1.0, -1.5, -2.5
"""The log-odds past which the events coincide, or one did not happen: it is denied, or is not in the passage."""
_SIMULTANEITY_CUE = re.compile(
    r"\b(?:same (?:time|moment|instant)|very moment|simultaneous\w*|just as|at once)\b", re.IGNORECASE
)
_NEGATION_CUE = re.compile(
    r"\b(?:not|no|never|nobody|without|cancell?ed|called off|prevented|failed|planned|almost|nearly)\b|n['’]t\b",
    re.IGNORECASE,
)
Pairs = Sequence[tuple[QuestionState, OrderQuestion]]


class Options(AskOptions):
    """The common options, with a shorter default passage."""

    passage_size: int = Field(1200, ge=0, le=10**6, description=AskOptions.model_fields["passage_size"].description)


def answer_with_paired_scoring(states: list[QuestionState], session: Session[Options]) -> None:
    """Score each before/after question against its counterfactual, and every other question on its own."""
    pairs = [(state, order_question) for state in states if (order_question := parse_order_question(state.question))]
    _assign_order_verdicts(pairs, session)
    _reject_unordered_pairs(
        [(state, order_question) for state, order_question in pairs if state.verdict.answer], session
    )
    unpaired = [state for state in states if not parse_order_question(state.question)]

    def send_batch(indices: list[int]) -> list[Reply]:
        values = (
            {"passage": unpaired[index].passage, "question": format_question(unpaired[index].question)}
            for index in indices
        )
        return session.score([session.render_prompt("qa/alone", **value) for value in values], YES_NO)

    for state, reply in zip(unpaired, send_requests(unpaired, "answer", send_batch, YES_NO), strict=True):
        state.verdict = _find_failure([reply]) or _make_verdict(logit_to_probability(log_odds(reply)))


def _score_pairs(pairs: Pairs, session: Session[Options], asks: str, *, swapped: bool = False) -> list[Reply]:
    """Score each pair. No prompt holds the question's relation, so its counterfactual gets the same scores."""
    answers = BEFORE_AFTER if asks == "order" else YES_NO

    def build_prompt(state: QuestionState, order_question: OrderQuestion) -> str:
        first, second = (
            (order_question.second, order_question.first) if swapped else (order_question.first, order_question.second)
        )
        return session.render_prompt("qa/paired", passage=state.passage, asks=asks, first=first, second=second)

    def send_batch(indices: list[int]) -> list[Reply]:
        return session.score([build_prompt(*pairs[index]) for index in indices], answers)

    return send_requests([state for state, _ in pairs], f"{asks}, swapped" if swapped else asks, send_batch, answers)


def _assign_order_verdicts(pairs: Pairs, session: Session[Options]) -> None:
    orders = zip(
        _score_pairs(pairs, session, "order"), _score_pairs(pairs, session, "order", swapped=True), strict=True
    )
    for (state, order_question), (forward, backward) in zip(pairs, orders, strict=True):
        if failure := _find_failure([forward, backward]):
            state.verdict = failure
            continue
        before = logit_to_probability(_CALIBRATION_SCALE * (log_odds(forward) - log_odds(backward)))
        verdicts = {"before": _make_verdict(before), "after": _make_verdict(1 - before, tie_answer="no")}
        state.verdict = verdicts.pop(order_question.relation)
        _note_counterfactual(state, order_question, *verdicts.values())


def _reject_unordered_pairs(pairs: Pairs, session: Session[Options]) -> None:
    """Answer no to both orders if the events coincide or one never happened. A cue and the model must both agree."""

    def reject_both(state: QuestionState, order_question: OrderQuestion, odds: float, reason: str) -> None:
        if odds > 0:
            state.verdict, state.notes["neither"] = Verdict("no", logit_to_probability(odds)), reason
            _note_counterfactual(state, order_question, state.verdict)

    cued_pairs = [
        (state, order_question)
        for state, order_question in pairs
        if _SIMULTANEITY_CUE.search(state.passage) and not order_question.ends
    ]
    for (state, order_question), reply in zip(cued_pairs, _score_pairs(cued_pairs, session, "together"), strict=True):
        if reply.scores:
            reject_both(state, order_question, log_odds(reply) - _SIMULTANEOUS_THRESHOLD, "the two events coincide")
    for swapped in (False, True):
        pairs_with_event = [
            (state, order_question, order_question.second if swapped else order_question.first)
            for state, order_question in pairs
        ]
        uncertain_pairs = [
            (state, order_question, event)
            for state, order_question, event in pairs_with_event
            if _is_negated_or_absent(event, state.passage)
        ]
        replies = _score_pairs(
            [(state, order_question) for state, order_question, _ in uncertain_pairs],
            session,
            "happened",
            swapped=swapped,
        )
        for (state, order_question, event), reply in zip(uncertain_pairs, replies, strict=True):
            if reply.scores:
                threshold = (
                    _NEGATED_THRESHOLD
                    if get_word_stems(event) & get_word_stems(state.passage)
                    else _UNMENTIONED_THRESHOLD
                )
                reject_both(state, order_question, threshold - log_odds(reply), f"“{event}” did not happen")


def _is_negated_or_absent(event: str, passage: str) -> bool:
    """Return whether `passage` has no word of `event`, or has a negation in a sentence with half of its words."""
    words = get_word_stems(event)
    if not (words and passage) or _NEGATION_CUE.search(event):
        return False
    sentences = (passage[start:end] for start, end in split_sentences(passage))
    return not words & get_word_stems(passage) or any(
        _NEGATION_CUE.search(sentence) and 2 * len(words & get_word_stems(sentence)) >= len(words)
        for sentence in sentences
    )


def _note_counterfactual(state: QuestionState, order_question: OrderQuestion, verdict: Verdict) -> None:
    counterfactual = {"text": order_question.counterfactual, "answer": verdict.answer, "confidence": verdict.confidence}
    state.notes["counterfactuals"] = [counterfactual]


def _make_verdict(yes_probability: float, tie_answer: str = "yes") -> Verdict:
    return Verdict(
        tie_answer if yes_probability == 0.5 else "yes" if yes_probability > 0.5 else "no",
        round(max(yes_probability, 1 - yes_probability), 3),
    )


def _find_failure(replies: Sequence[Reply]) -> Verdict | None:
    failed_reply = find_failed_reply(replies)
    return Verdict(status=failed_reply.status, message=failed_reply.message) if failed_reply else None


METHOD = define_qa_method(
    "qa/paired",
    "Paired scoring",
    "A before/after question competes with its counterfactual, so never both get a yes. Others are scored alone.",
    Options,
    answer_with_paired_scoring,
    prompts=("qa/paired", "qa/alone"),
    model="scorer",
    default=True,
)
