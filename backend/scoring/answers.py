"""Counts and metrics for yes/no answers. They are pooled over questions, and a failed answer is a wrong one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels, Question
from whenwhy.backend.labels.units import Unit
from whenwhy.backend.scoring.intervals import Statistic, divide_safely
from whenwhy.backend.text.questions import are_opposites


class AnswerOutcome(NamedTuple):
    """A question with its predicted answer (None for a failure) and its expected answer."""

    question: Question
    predicted: str | None
    expected: str
    group: tuple[int, str] | None
    """The sample index and group name, if every question of the group that has an expected answer was asked."""


def collect_outcomes(
    predictions: Sequence[Prediction],
    questions: Sequence[Question],
    expected: Labels,
    question_ids: Collection[str] | None = None,
) -> list[AnswerOutcome]:
    """Return one document's outcomes, limited to `question_ids` if given.

    A question that was never asked is omitted.
    """
    expected_answers = {answer.question: answer.answer for answer in expected.answers or ()}
    judged_questions, outcomes = [question for question in questions if question.id in expected_answers], []
    for prediction in predictions:
        predicted_answers = {answer.question: answer.answer for answer in prediction.labels.answers or ()}
        all_failed = prediction.status != "ok" and not prediction.statuses
        asked_ids = {
            q.id
            for q in judged_questions
            if q.id in predicted_answers or Unit.for_answer(q.id) in prediction.statuses or all_failed
        }
        asked_ids = asked_ids if question_ids is None else asked_ids.intersection(question_ids)
        incomplete_groups = {question.group for question in judged_questions if question.id not in asked_ids}
        outcomes += [
            AnswerOutcome(
                q,
                predicted_answers.get(q.id),
                expected_answers[q.id],
                (prediction.sample, q.group) if q.group and q.group not in incomplete_groups else None,
            )
            for q in judged_questions
            if q.id in asked_ids
        ]
    return outcomes


def count_outcomes(outcomes: Sequence[AnswerOutcome]) -> dict[str, float]:
    """Count `outcomes`. Keys that end in `_if_yes` or `_if_no` are the counts for that constant answer."""
    by_group = defaultdict(list)
    for outcome in (outcome for outcome in outcomes if outcome.group):
        by_group[outcome.group].append(outcome)
    counts = defaultdict(float, _count_confusion(outcomes), size=len(outcomes))
    for group in by_group.values():
        confusion_counts, size = _count_confusion(group), len(group)
        counts_by_suffix = {"": confusion_counts} | {
            f"_if_{answer}": _count_constant_confusion(answer, confusion_counts) for answer in ("yes", "no")
        }
        is_choice = all(outcome.question.candidate is not None for outcome in group)
        counts["groups"] += size > 1
        counts["choices"] += is_choice
        for suffix, sums in counts_by_suffix.items():
            all_correct = sums["right_yes"] + sums["right_no"] == size
            counts[f"inconsistent{suffix}"] += size > 1 and not all_correct
            if is_choice:
                counts[f"exact{suffix}"] += all_correct
                counts[f"choice_f1{suffix}"] += _compute_f1(sums)
        if size == 2 and confusion_counts["yes"] == 1 and group[0].question.candidate is None:
            counts["pairs"] += 1
            counts["contradictory"] += group[0].predicted is not None and group[0].predicted == group[1].predicted
    return counts


def _count_confusion(outcomes: Sequence[AnswerOutcome]) -> dict[str, float]:
    counts: dict[str, float] = dict.fromkeys(("yes", "no", "right_yes", "right_no"), 0)
    for outcome in outcomes:
        counts[outcome.expected] += 1
        counts[f"right_{outcome.expected}"] += outcome.predicted == outcome.expected
    return counts


def _count_constant_confusion(answer: str, sums: Any) -> dict[str, Any]:
    """Return the confusion counts of giving `answer` to every question."""
    yes, no = sums["yes"], sums["no"]
    return {"yes": yes, "no": no, "right_yes": yes if answer == "yes" else 0, "right_no": no if answer == "no" else 0}


def _compute_f1(sums: Any) -> Any:
    """Compute the F1 of "yes". As in MC-TACO's scorer, it is 1 if none is predicted and none expected."""
    return divide_safely(
        2 * sums["right_yes"], sums["right_yes"] + sums["yes"] + sums["no"] - sums["right_no"], default=1
    )


def _compute_balanced_accuracy(sums: Any) -> Any:
    """Compute the mean recall of the answers that occur."""
    recalls = divide_safely(sums["right_yes"], sums["yes"]) + divide_safely(sums["right_no"], sums["no"])
    return divide_safely(recalls, np.where(sums["yes"] > 0, 1, 0) + np.where(sums["no"] > 0, 1, 0))


def build_answer_statistics(constant_answer: str | None = None) -> dict[str, tuple[str, Statistic]]:
    """Return each metric's required column and statistic: for the predictions, or for `constant_answer` if given."""
    suffix = f"_if_{constant_answer}" if constant_answer else ""

    def get_confusion(sums: Any) -> Any:
        confusion_counts = {name: sums[f"answers.{name}"] for name in ("yes", "no", "right_yes", "right_no")}
        return _count_constant_confusion(constant_answer, confusion_counts) if constant_answer else confusion_counts

    def compute_accuracy(sums: Any) -> Any:
        confusion_counts = get_confusion(sums)
        return divide_safely(
            confusion_counts["right_yes"] + confusion_counts["right_no"],
            confusion_counts["yes"] + confusion_counts["no"],
        )

    def build_ratio(numerator: str, denominator: str) -> tuple[str, Statistic]:
        return f"answers.{denominator}", lambda sums: divide_safely(
            sums[f"answers.{numerator}"], sums[f"answers.{denominator}"]
        )

    return {
        "accuracy": ("answers.size", compute_accuracy),
        "balanced_accuracy": ("answers.size", lambda sums: _compute_balanced_accuracy(get_confusion(sums))),
        "f1": ("answers.size", lambda sums: _compute_f1(get_confusion(sums))),
        "inconsistency": build_ratio(f"inconsistent{suffix}", "groups"),
        "contradictions": build_ratio("pairs" if constant_answer else "contradictory", "pairs"),
        "exact_match": build_ratio(f"exact{suffix}", "choices"),
        "question_f1": build_ratio(f"choice_f1{suffix}", "choices"),
    }


def count_answer_errors(outcomes: Sequence[AnswerOutcome], predictions: Sequence[Prediction]) -> Counter[str]:
    """Count wrong answers and wrong counterfactuals.

    A counterfactual is wrong if it was not an opposite, or if its answer is not the one that gold gives or
    implies.
    """
    errors = Counter(wrong=sum(outcome.predicted not in (None, outcome.expected) for outcome in outcomes))
    outcomes_by_id = {outcome.question.id: outcome for outcome in outcomes}
    expected_answers = {(normalize_text(o.question.text), o.question.candidate): o.expected for o in outcomes}
    for prediction in predictions:
        for question_id, note in _coerce_to_dict(prediction.notes.get("questions")).items():
            counterfactuals = _coerce_to_dict(note).get("counterfactuals")
            if question_id in outcomes_by_id and isinstance(counterfactuals, list):
                is_wrong = any(
                    _is_counterfactual_wrong(
                        outcomes_by_id[question_id], _coerce_to_dict(counterfactual), expected_answers
                    )
                    for counterfactual in counterfactuals
                )
                errors["counterfactual"] += is_wrong or bool(note.get("mended"))
    return +errors


def _is_counterfactual_wrong(
    outcome: AnswerOutcome, counterfactual: dict[str, Any], expected_answers: dict[tuple[str, str | None], str]
) -> bool:
    text, candidate = str(counterfactual.get("text", "")), counterfactual.get("candidate")
    expected = expected_answers.get((normalize_text(text), None if candidate is None else str(candidate)))
    if expected is None and outcome.expected == "yes" and are_opposites(outcome.question, Question(id="q", text=text)):
        expected = "no"  # after a "no", the opposite may be false as well
    return expected is not None and counterfactual.get("answer") != expected


def _coerce_to_dict(note: object) -> dict[str, Any]:
    """Return `note` if it is a dict, and otherwise an empty one. An imported run's notes may hold any JSON value."""
    return note if isinstance(note, dict) else {}
