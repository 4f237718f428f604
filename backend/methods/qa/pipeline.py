"""What the question methods share: per-question state, batched requests, truncation, and parsing of yes or no."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field

from whenwhy.backend.engines.protocols import Reply, Request, strip_thinking
from whenwhy.backend.errors import UserError, format_count, truncate_text
from whenwhy.backend.labels.predictions import Call, Prediction, Status
from whenwhy.backend.labels.schema import Answer, Document, Labels, Question
from whenwhy.backend.labels.units import Unit
from whenwhy.backend.methods.base import Item, Method, Opt, Options, Session, record
from whenwhy.backend.text import sentences
from whenwhy.backend.text.questions import YES_NO_HINT, is_statement, is_yes_no

_WORD = r"(yes|no)(?![\w/'’-])(?! or (?:yes|no)\b)"
_NO_WORD_FOLLOWS = r"(?![ \t]+\w)"
_STATED_ANSWER = re.compile(
    rf"\banswer(?: to [^.:\n]{{1,60}}?)?(?: is| would be| should be| must be)?\W{{0,8}}{_WORD}"
    rf"(?:{_NO_WORD_FOLLOWS}|(?= (?:because|since|as|it|the|they|he|she|and|but)\b))",
    re.IGNORECASE,
)
_STANDALONE_ANSWER = re.compile(rf"(?:^|[.!?:,\n]|\bso)[\s*\"'“(\[]{{0,8}}{_WORD}{_NO_WORD_FOLLOWS}", re.IGNORECASE)
DIRECT_TOKEN_LIMIT, REASONED_TOKEN_LIMIT, _THINKING_TOKEN_LIMIT = 8, 160, 4096
"""Token limits for a bare answer, an answer with reasoning, and a reply with a thinking block."""
_MIN_PASSAGE_SIZE = 200
_SAMPLING_TEMPERATURE = 0.7
Stage = str | Sequence[str]
"""A stage name for all the question states, or one name for each."""


@dataclass(frozen=True)
class Verdict:
    """The answer parsed from a reply, or the reason that there is none."""

    answer: str | None = None
    confidence: float | None = None
    status: Status = "ok"
    message: str | None = None
    reasoning: str = ""


def is_thinking(reply: Reply) -> bool:
    """Return whether `reply` ends inside a thinking block, which the chat template may have opened."""
    return ("<think>" in reply.text or reply.prompt.rstrip().endswith("<think>")) and "</think>" not in reply.text


def parse_verdict(reply: Reply, *, direct: bool) -> Verdict:
    """Parse the last stated answer, or else the last standalone yes or no. The "no" in "no sign" is not standalone.

    A `direct` reply starts with the answer, so truncation after it is not a failure.
    """
    text = "" if is_thinking(reply) else strip_thinking(reply.text).strip()
    matches = _STATED_ANSWER.findall(text) or _STANDALONE_ANSWER.findall(text)
    if reply.status not in ("ok", "truncated") or (reply.status == "truncated" and not (direct and text)):
        return Verdict(status=reply.status, message=reply.message, reasoning=text)
    if not matches:
        return Verdict(status="unparsable", message="The reply has no yes or no in it.", reasoning=text)
    answer = matches[-1].lower()
    probabilities = [round(probability, 3) for word, probability in reply.watched if word == answer]
    return Verdict(answer, probabilities[-1] if probabilities else None, reasoning=text)


class AskOptions(Options):
    """The options of every question method."""

    passage_size: int = Field(
        0, ge=0, le=10**6, description="Show about this many characters, those nearest the question; 0 for all that fit"
    )
    groups: int = Field(
        0, ge=0, le=10**6, description="Ask only this many question groups of each document, at random; 0 for all"
    )

    @property
    def question_group_count(self) -> int:
        return self.groups


class ShotOptions(AskOptions):
    """The options of the few-shot question methods."""

    shots: int = Field(3, ge=0, le=12, description="Demonstrations in each prompt")


@dataclass
class QuestionState:
    """One question's inputs, calls and verdict. It is independent of the document's other questions."""

    item: Item
    question: Question
    passage: str
    graph: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    verdict: Verdict = field(default_factory=Verdict)

    def truncate_passage(self, size: int) -> None:
        """Reduce the passage to about `size` characters, keeping the sentences most related to the question."""
        if len(self.passage) > size:
            self.passage = sentences.select_related_sentences(
                self.item.document.text, format_question(self.question), size
            )
            self.notes["passage_read"] = len(self.passage)

    def shrink_input(self) -> bool:
        """Truncate the passage by a quarter, or the graph if the passage is short. Return whether either shrank."""
        if len(self.passage) > _MIN_PASSAGE_SIZE:
            self.truncate_passage(len(self.passage) * 3 // 4)
        elif len(self.graph) > 1:
            del self.graph[len(self.graph) * 3 // 4 :]
            self.notes["links_read"] = len(self.graph)
        else:
            return False
        return True


def format_question(question: Question) -> str:
    """Format `question`, which may be a statement or have a candidate answer, as a yes/no question."""
    text = " ".join(question.text.split())
    if question.candidate is not None:
        return f'{text} Is "{question.candidate}" a plausible answer?'
    return f'Is it true that "{text}"?' if is_statement(text) else text


def require_questions(document: Document, _: Labels) -> None:
    """Raise `UserError` if `document` has no question."""
    if not document.questions:
        raise UserError("There is no question to answer.")


def define_qa_method(
    name: str,
    title: str,
    summary: str,
    options: type[Opt],
    solve: Callable[[list[QuestionState], Session[Opt]], None],
    *,
    get_notice: Callable[[Opt], str] = lambda options: "",
    **method_fields: Any,
) -> Method[Opt]:
    """Build a method from `solve`, which sets each state's verdict. `get_notice` adds text to every message."""

    def predict(items: Sequence[Item], session: Session[Any]) -> list[Prediction]:
        states = [
            [_create_state(item, question, session.options) for question in _select_questions(item)] for item in items
        ]
        solve([state for item_states in states for state in item_states if state.verdict.status == "ok"], session)
        return [_build_prediction(item_states, get_notice(session.options)) for item_states in states]

    defaults: dict[str, Any] = {"reads": (), "model": "answerer", "require": require_questions}
    return Method(name, title, summary, options, predict, writes=("answers",), **(defaults | method_fields))


def _select_questions(item: Item) -> list[Question]:
    asked_ids = set(item.asked or ())
    return [question for question in item.document.questions if item.asked is None or question.id in asked_ids]


def _create_state(item: Item, question: Question, options: AskOptions) -> QuestionState:
    state = QuestionState(item, question, item.document.text)
    state.truncate_passage(options.passage_size or len(state.passage))
    if not is_yes_no(question):
        state.verdict = Verdict(status="unparsable", message=YES_NO_HINT)
    return state


def _get_stage_name(stage: Stage, index: int) -> str:
    return stage if isinstance(stage, str) else stage[index]


def send_requests(
    states: Sequence[QuestionState], stage: Stage, send: Callable[[list[int]], list[Reply]], answers: Sequence[str] = ()
) -> list[Reply]:
    """Return one reply per state. `send` takes state indices, and is called again for inputs that were truncated."""
    replies: dict[int, Reply] = {}
    pending = list(range(len(states)))
    while pending:
        replies.update(zip(pending, send(pending), strict=True))
        too_long = [index for index in pending if replies[index].status == "too_long"]
        shrunk = {
            key: state.shrink_input() for key, state in {id(states[index]): states[index] for index in too_long}.items()
        }
        pending = [index for index in too_long if shrunk[id(states[index])]]
    for index, state in enumerate(states):
        state.calls.append(
            record(replies[index], f"{Unit.for_answer(state.question.id)} {_get_stage_name(stage, index)}", answers)
        )
    return [replies[index] for index in range(len(states))]


def generate_replies(
    session: Session[Any],
    states: Sequence[QuestionState],
    stage: Stage,
    build_prompt: Callable[[int], str],
    max_tokens: int,
    *,
    sampled: bool = False,
    stop: str = "\nPassage:",
) -> list[Reply]:
    """Generate one stage's reply for each state. One that ends in a thinking block is retried with a higher limit."""

    def send_batch(indices: list[int]) -> list[Reply]:
        requests = [
            Request(build_prompt(index), max_tokens, stop=stop, reuse=not sampled, watch=("yes", "no"))
            for index in indices
        ]
        if sampled:
            names = (
                (states[index].item.document.id, format_question(states[index].question), _get_stage_name(stage, index))
                for index in indices
            )
            seeds = (session.random(*name).getrandbits(32) for name in names)
            requests = [
                replace(r, temperature=_SAMPLING_TEMPERATURE, seed=seed)
                for r, seed in zip(requests, seeds, strict=True)
            ]
        replies = session.generate(requests)
        thinking_indices = [index for index, reply in enumerate(replies) if is_thinking(reply)]
        retries = session.generate(
            [replace(requests[index], max_tokens=_THINKING_TOKEN_LIMIT, stop=None) for index in thinking_indices]
        )
        for index, reply in zip(thinking_indices, retries, strict=True):
            replies[index] = reply
        return replies

    return send_requests(states, stage, send_batch)


def generate_verdicts(
    session: Session[Any],
    states: Sequence[QuestionState],
    stage: Stage,
    build_prompt: Callable[[int], str],
    max_tokens: int,
    *,
    sampled: bool = False,
) -> list[Verdict]:
    """Generate and parse one stage's reply for each state."""
    replies = generate_replies(session, states, stage, build_prompt, max_tokens, sampled=sampled)
    return [parse_verdict(reply, direct=max_tokens == DIRECT_TOKEN_LIMIT) for reply in replies]


def assign_verdicts(states: Sequence[QuestionState], verdicts: Sequence[Verdict]) -> None:
    """Set the verdict of each of `states`."""
    for state, verdict in zip(states, verdicts, strict=True):
        state.verdict = verdict


def select_majority(verdicts: Sequence[Verdict]) -> Verdict:
    """Return the first verdict with the most frequent answer, with its share of the votes as the confidence."""
    votes = Counter(verdict.answer for verdict in verdicts if verdict.answer)
    if not votes:
        return verdicts[0]
    [(answer, count)] = votes.most_common(1)
    return replace(next(v for v in verdicts if v.answer == answer), confidence=round(count / votes.total(), 3))


def _build_prediction(states: Sequence[QuestionState], notice: str) -> Prediction:
    answers = tuple(
        Answer.model_validate(
            {"question": state.question.id, "answer": state.verdict.answer, "confidence": state.verdict.confidence}
        )
        for state in states
        if state.verdict.answer
    )
    failures = [state for state in states if not state.verdict.answer]
    messages = [
        notice,
        *(f"“{truncate_text(state.question.text, 40)}”: {state.verdict.message}" for state in failures[:3]),
    ]
    for note, description in (
        ("passage_read", "only the sentences that share most words with it were read"),
        ("links_read", "only the graph's first links were read"),
        ("mended", "the model's counterfactual was no opposite, so before and after were swapped by rule"),
    ):
        if question_count := sum(note in state.notes for state in states):
            messages.append(f"For {format_count(question_count, 'question')}, {description}.")
    notes = {}
    for state in states:
        question_notes = state.notes | {"reasoning": state.verdict.reasoning, "message": state.verdict.message}
        notes[state.question.id] = {key: value for key, value in question_notes.items() if value}
    return Prediction(
        labels=Labels(answers=answers or None),
        status=failures[0].verdict.status if failures else "ok",
        message=" ".join(filter(None, messages)) or None,
        statuses={Unit.for_answer(state.question.id): state.verdict.status for state in states},
        notes={"questions": notes},
        calls=tuple(call for state in states for call in state.calls),
    )
