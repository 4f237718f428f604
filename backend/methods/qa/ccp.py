"""Counterfactual-consistency prompting (Kim and Hwang, 2025)."""

import re
from dataclasses import replace
from typing import Literal

from pydantic import Field

from whenwhy.backend.engines.protocols import strip_thinking
from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.schema import Question
from whenwhy.backend.methods.base import Session
from whenwhy.backend.methods.qa import few_shot
from whenwhy.backend.methods.qa.few_shot import classify_question, select_demonstrations
from whenwhy.backend.methods.qa.pipeline import (
    REASONED_TOKEN_LIMIT,
    QuestionState,
    ShotOptions,
    Verdict,
    assign_verdicts,
    define_qa_method,
    format_question,
    generate_replies,
    generate_verdicts,
    is_thinking,
    select_majority,
)
from whenwhy.backend.text.questions import are_opposites, parse_order_question

_RELATED = re.compile(r"Related question: (.+?)\s*Related answer: (yes|no)\b", re.IGNORECASE | re.DOTALL)
_OPPOSITE = {"yes": "no", "no": "yes"}


class Options(ShotOptions):
    """The number of counterfactuals, the ablation, and the rule-based repair."""

    counterfactuals: int = Field(1, ge=1, le=7, description="Counterfactuals to write; all but the first are sampled")
    variant: Literal["full", "direct", "retrieved", "one-call"] = Field(
        "full",
        description="An ablation: flip the counterfactual's answer (Dir.A), take it from the question's group (Ret.Q), "
        "or do all the steps in one call",
    )
    mend: bool = Field(True, description="Where the model fails to flip a before/after question, flip it by rule")


def answer_with_ccp(states: list[QuestionState], session: Session[Options]) -> None:
    """Generate counterfactual questions, answer them, and answer each original question given those answers."""
    variant = session.options.variant
    if variant == "one-call":
        return _answer_in_one_call(states, session)
    counterfactuals = (
        [_retrieve_counterfactuals(state, session) for state in states]
        if variant == "retrieved"
        else _generate_counterfactuals(states, session)
    )
    flat = [(state, other) for state, others in zip(states, counterfactuals, strict=True) for other in others]
    verdicts = iter(
        few_shot.answer_questions(
            session, [state for state, _ in flat], "counterfactual's answer", questions=[q for _, q in flat]
        )
    )
    related = [[(other, next(verdicts)) for other in others] for others in counterfactuals if others]
    states = [state for state, others in zip(states, counterfactuals, strict=True) if others]
    for state, answered in zip(states, related, strict=True):
        state.notes["counterfactuals"] = [
            {"text": q.text, "candidate": q.candidate, "answer": v.answer, "confidence": v.confidence}
            for q, v in answered
        ]
    if variant == "direct":
        return assign_verdicts(states, [_invert_verdict([verdict for _, verdict in answered]) for answered in related])

    def build_prompt(index: int) -> str:
        return _render_prompt(
            "qa/ccp", states[index], session, related=[(format_question(q), v.reasoning) for q, v in related[index]]
        )

    return assign_verdicts(states, generate_verdicts(session, states, "answer", build_prompt, REASONED_TOKEN_LIMIT))


def _render_prompt(template: str, state: QuestionState, session: Session[Options], **variables: object) -> str:
    demonstrations = select_demonstrations(state.question, session.options.shots)
    return session.render_prompt(
        template,
        demonstrations=demonstrations,
        passage=state.passage,
        question=format_question(state.question),
        **variables,
    )


def _generate_counterfactuals(states: list[QuestionState], session: Session[Options]) -> list[list[Question]]:
    """Generate each state's distinct counterfactuals. A state that gets none is given a failed verdict."""

    def build_prompt(index: int) -> str:
        question = states[index].question
        demonstrations = select_demonstrations(question, session.options.shots)
        values = {"question": question.text, "candidate": question.candidate, "kind": classify_question(question)}
        return session.render_prompt("qa/counterfactual", demonstrations=demonstrations, **values)

    counterfactuals: list[dict[str, Question]] = [{} for _ in states]
    max_tokens = 32 + max((len(state.question.text) // 2 for state in states), default=0)
    for sample in range(session.options.counterfactuals):
        replies = generate_replies(
            session, states, f"counterfactual {sample + 1}", build_prompt, max_tokens, sampled=sample > 0, stop="\n\n"
        )
        for state, reply, by_text in zip(states, replies, counterfactuals, strict=True):
            lines = [] if is_thinking(reply) else strip_thinking(reply.text).strip().splitlines()
            text = re.sub(r"^(?:Rewritten|Another answer):", "", lines[0]).strip() if lines else ""
            if text and (reply.status == "ok" or len(lines) > 1):
                field_name = "text" if state.question.candidate is None else "candidate"
                by_text.setdefault(normalize_text(text), state.question.model_copy(update={field_name: text}))
            elif not by_text:
                status = "unparsable" if reply.status == "ok" else reply.status
                state.verdict = Verdict(status=status, message=reply.message or "The model wrote no counterfactual.")
    return [
        _repair_counterfactuals(state, list(by_text.values()), session)
        for state, by_text in zip(states, counterfactuals, strict=True)
    ]


def _repair_counterfactuals(
    state: QuestionState, counterfactuals: list[Question], session: Session[Options]
) -> list[Question]:
    """Flip the relation by rule if no counterfactual does. Small models often repeat the question, or change more."""
    order_question = parse_order_question(state.question)
    if not (session.options.mend and order_question and counterfactuals) or any(
        are_opposites(state.question, q) for q in counterfactuals
    ):
        return counterfactuals
    state.notes["mended"] = True
    return [state.question.model_copy(update={"text": order_question.counterfactual}), *counterfactuals[1:]]


def _retrieve_counterfactuals(state: QuestionState, session: Session[Options]) -> list[Question]:
    question, document = state.question, state.item.document
    others = sorted(
        (q for q in document.questions if q != question and question.group and q.group == question.group),
        key=format_question,
    )
    if not others:
        state.verdict = Verdict(status="unparsable", message="Its group has no other question to retrieve.")
    return session.random(document.id, format_question(question)).sample(
        others, min(len(others), session.options.counterfactuals)
    )


def _invert_verdict(verdicts: list[Verdict]) -> Verdict:
    verdict = verdicts[0] if len(verdicts) == 1 else select_majority(verdicts)
    return replace(verdict, answer=_OPPOSITE.get(verdict.answer or ""), reasoning="")


def _answer_in_one_call(states: list[QuestionState], session: Session[Options]) -> None:
    verdicts = generate_verdicts(
        session,
        states,
        "all steps",
        lambda index: _render_prompt("qa/ccp-one-call", states[index], session),
        2 * REASONED_TOKEN_LIMIT,
    )
    for state, verdict in zip(states, verdicts, strict=True):
        state.verdict = verdict
        if related := _RELATED.search(verdict.reasoning):
            state.notes["counterfactuals"] = [{"text": related[1], "answer": related[2].lower()}]


def _get_notice(options: Options) -> str:
    return "Ret.Q: it read other questions of each group." if options.variant == "retrieved" else ""


METHOD = define_qa_method(
    "qa/ccp",
    "Counterfactual consistency (CCP)",
    "The model writes a counterfactual question, answers it, and answers the original in the light of both.",
    Options,
    answer_with_ccp,
    prompts=("qa/counterfactual", few_shot.TEMPLATE, "qa/ccp", "qa/ccp-one-call"),
    get_notice=_get_notice,
)
