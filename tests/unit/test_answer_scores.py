"""Metrics of answers and causal links."""

import pytest

from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels, Question
from whenwhy.backend.scoring.report import ScoringCase, score_cases

ANSWERS_BY_LETTER = {"y": "yes", "n": "no"}


def make_case(predicted, expected, groups, *, candidate=None, category=None):
    """Build a case from one letter per question. In `predicted`, ! is a failure and - was not asked."""

    def make_labels(letters):
        return Labels(
            answers=[
                {"question": str(n), "answer": ANSWERS_BY_LETTER[a]}
                for n, a in enumerate(letters)
                if a in ANSWERS_BY_LETTER
            ]
        )

    questions = [
        Question(id=str(n), text="?", group=g, candidate=candidate, category=category) for n, g in enumerate(groups)
    ]
    statuses = {f"answers:{n}": "unparsable" if a == "!" else "ok" for n, a in enumerate(predicted) if a != "-"}
    return ScoringCase([Prediction(labels=make_labels(predicted), statuses=statuses)], make_labels(expected), questions)


def get_values(metrics):
    return {key.removeprefix("answers."): estimate.value for key, estimate in metrics.items()}


def test_pooled_and_majority_baseline_metrics():
    report = score_cases(
        [make_case("ynyy", "ynyn", "aabb", category="A"), make_case("!nn-", "ynnn", "ccdd", category="B")], ["answers"]
    )
    # Of three "yes" two are found, and of four "no" three. Group d was not asked whole.
    expected = {"accuracy": 5 / 7, "balanced_accuracy": (2 / 3 + 3 / 4) / 2, "f1": 2 / 3}
    expected |= {"inconsistency": 2 / 3, "contradictions": 1 / 3}
    majority = {"accuracy": 4 / 7, "balanced_accuracy": 0.5, "f1": 0, "inconsistency": 1, "contradictions": 1}
    assert get_values(report.metrics) == pytest.approx(expected | {f"majority.{k}": v for k, v in majority.items()})
    assert {name: (c.questions, c.metrics["answers.accuracy"].value) for name, c in report.categories.items()} == {
        "A": (4, 3 / 4),
        "B": (3, 2 / 3),
    }
    accuracy = report.metrics["answers.accuracy"]
    assert (accuracy.low, accuracy.high) == (2 / 3, 3 / 4)


def test_failure_is_wrong_when_expected_answer_is_no():
    assert get_values(score_cases([make_case("!", "n", "a")], ["answers"]).metrics)["accuracy"] == 0


def test_mc_taco_exact_match_and_question_f1():
    scores = get_values(score_cases([make_case("yynnnn", "ynnnny", "aaabbc", candidate="x")], ["answers"]).metrics)
    assert (scores["exact_match"], scores["question_f1"]) == pytest.approx((1 / 3, (2 / 3 + 1 + 0) / 3))
    assert "contradictions" not in scores


def test_causal_links_are_pooled_and_matched_through_overlapping_spans():
    def make_labels(spans, links):
        events = [{"id": name, "text": "x", "span": span} for name, span in spans.items()]
        return Labels(
            events=events, causal=[{"source": a, "target": b, "relation": r} for a, r, b in map(str.split, links)]
        )

    gold = make_labels({"a": (0, 4), "b": (5, 9), "c": (10, 14)}, ["a enables b", "b blocks c", "a enables c"])
    predicted = make_labels({"x": (0, 2), "y": (5, 9), "z": (20, 24)}, ["x enables y", "y blocks z"])
    no_links = make_labels({"a": (0, 4), "b": (5, 9)}, [])
    scores = get_values(
        score_cases(
            [ScoringCase([Prediction(labels=predicted)], gold), ScoringCase([Prediction(labels=no_links)], no_links)],
            ["causal"],
        ).metrics
    )
    assert (scores["causal.precision"], scores["causal.recall"], scores["causal.f1"]) == pytest.approx(
        (1 / 2, 1 / 3, 2 / 5)
    )
    failed = Prediction(input=Labels(events=no_links.events), status="error")
    assert score_cases([ScoringCase([failed], no_links)], ["causal"]).metrics["causal.f1"].value == 0
