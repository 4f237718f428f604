"""Few-shot question answering, shared by CCP and its baselines: selects demonstrations and prompts with them."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from whenwhy.backend.labels.schema import Question
from whenwhy.backend.methods.base import Session
from whenwhy.backend.methods.qa.pipeline import (
    DIRECT_TOKEN_LIMIT,
    REASONED_TOKEN_LIMIT,
    QuestionState,
    Stage,
    Verdict,
    format_question,
    generate_verdicts,
)

_KINDS = {
    "duration": r"\bhow long\b|\bhow much time\b|\b(?:last|lasted|take|took|for) (?:\w+ ){0,3}"
    r"(?:second|minute|hour|day|week|month|year|centur)",
    "frequency": r"\bhow (?:often|many times|frequently)\b|\b(?:every|once a|twice|times a|daily|weekly)\b",
    "event": r"^(?:what|who)\b.*\b(?:before|after|next|then)\b",
    "relation": r"\b(?:before|after)\b",
    "stationarity": r"\b(?:still|always|forever|any ?more|today|remain)\b",
    "time": r"^(?:when|what time|at what)\b|\b(?:morning|evening|night|noon|o'clock|later|[ap]\.?m)\b",
}
"""The kinds of counterfactual in the CCP paper's first table. A question is of the first kind that matches."""
TEMPLATE = "qa/answer"
EarlierAnswers = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class AnsweredQuestion:
    """A demonstration's question, with its reasoning and answer."""

    question: Question
    reasoning: str
    answer: str

    @property
    def text(self) -> str:
        return format_question(self.question)


@dataclass(frozen=True)
class Demonstration:
    """A passage with an answered question and its answered counterfactual."""

    passage: str
    original: AnsweredQuestion
    counterfactual: AnsweredQuestion


@cache
def load_bank() -> dict[str, Any]:
    """Load the built-in demonstrations."""
    return tomllib.loads(Path(__file__).with_name("bank.toml").read_text(encoding="utf-8"))


def classify_question(question: Question) -> str:
    """Return the kind of counterfactual that suits `question`, a key of `_KINDS`."""
    matching_kinds = (kind for kind, pattern in _KINDS.items() if re.search(pattern, question.text, re.IGNORECASE))
    kind = next(matching_kinds, "event" if question.candidate is not None else "stationarity")
    return "event" if kind == "relation" and question.candidate is not None else kind


def select_demonstrations(question: Question, shots: int) -> list[Demonstration]:
    """Return `shots` demonstrations in the form of `question`. Those of its kind are preferred, and come last."""
    kind, entries = classify_question(question), load_bank()["demonstration"]
    same_kind = [entry for entry in entries if entry["kind"] == kind]
    rest = [entry for offset in range(3) for entry in entries[offset::3] if entry not in same_kind]
    return [
        _build_demonstration(entry, as_candidate=question.candidate is not None)
        for entry in [*same_kind, *rest][:shots]
    ][::-1]


def _build_demonstration(entry: dict[str, Any], *, as_candidate: bool) -> Demonstration:
    def build_question(text: str, reasoning: str, answer: str) -> AnsweredQuestion:
        if as_candidate and "open" in entry:
            return AnsweredQuestion(Question(id="q", text=entry["open"], candidate=text), reasoning, answer)
        return AnsweredQuestion(Question(id="q", text=entry["question"].format(text)), reasoning, answer)

    return Demonstration(entry["passage"], build_question(*entry["original"]), build_question(*entry["counterfactual"]))


def answer_questions(
    session: Session[Any],
    states: Sequence[QuestionState],
    stage: Stage,
    *,
    reasoned: bool = True,
    sampled: bool = False,
    questions: Sequence[Question] = (),
    earlier: Sequence[EarlierAnswers] = (),
) -> list[Verdict]:
    """Answer each state's question, or the one in `questions`, given its `earlier` (speaker, reasoning) pairs."""

    def build_prompt(index: int) -> str:
        question = questions[index] if questions else states[index].question
        return session.render_prompt(
            TEMPLATE,
            demonstrations=select_demonstrations(question, session.options.shots),
            passage=states[index].passage,
            question=format_question(question),
            reasoned=reasoned,
            earlier=earlier[index] if earlier else (),
        )

    return generate_verdicts(
        session, states, stage, build_prompt, REASONED_TOKEN_LIMIT if reasoned else DIRECT_TOKEN_LIMIT, sampled=sampled
    )


def sample_answers(
    session: Session[Any],
    states: Sequence[QuestionState],
    stage_names: Sequence[str],
    earlier: Sequence[EarlierAnswers] = (),
) -> list[list[Verdict]]:
    """Sample one answer per state and stage name. They are requested together, so that one question fills a batch."""
    repeated = [state for state in states for _ in stage_names]
    verdicts = iter(answer_questions(session, repeated, [*stage_names] * len(states), sampled=True, earlier=earlier))
    return [[next(verdicts) for _ in stage_names] for _ in states]
