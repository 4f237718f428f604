"""Guided questions about the order of events."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.samples import consistent_links, format_links, list_closure, make_graph
from tests.support.simulation import answer_from_gold
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.methods.order.guidance import compute_guidance
from whenwhy.backend.temporal.links import find_cycle

NAMES = "abcde"


@settings(max_examples=40)
@given(consistent_links(NAMES), st.none() | consistent_links(NAMES))
def test_gold_answers_converge_without_redundant_questions(gold_links, proposed):
    labels = make_graph(format_links(proposed or ()), NAMES)
    prediction = None if proposed is None else Prediction(labels=labels)
    guidance, answers = compute_guidance(labels, {}, prediction), {}
    while guidance.question:
        known = make_graph(
            " ".join(
                a + {"before": ">", "simultaneous": "=", "unordered": "|"}[relation] + b
                for key, relation in answers.items()
                for a, b in [json.loads(key)]
            ),
            NAMES,
        )
        assert {*guidance.question} not in [{*fact[:2]} for fact in list_closure(known.temporal)]
        answers |= (answer := answer_from_gold(list_closure(gold_links), *guidance.question))
        guidance = compute_guidance(labels, guidance.verdicts, prediction, answer)
        labels = labels.model_copy(update={"temporal": guidance.temporal})
        assert not find_cycle(labels.temporal)
    assert list_closure(labels.temporal) == list_closure(gold_links) and len(answers) <= 10


def test_most_uncertain_pair_is_asked_and_answer_reorders_rest():
    labels = make_graph("a>b b>c c>d")
    lead = [[0, 9, 9, 9], [-9, 0, 0.2, 0.1], [-9, -0.2, 0, 9], [-9, -0.1, -9, 0]]
    notes = {"evidence": {"events": [*"abcd"], "lead": lead, "follow": [[0] * 4] * 4, "least": 0}}
    prediction = Prediction(labels=labels, notes=notes)
    assert "b" in compute_guidance(labels, {}, prediction).question
    assert format_links(compute_guidance(labels, {}, prediction, {'["d", "b"]': "before"}).temporal) == "a>c c>d d>b"


def test_unsure_pair_is_closed_and_later_edit_overrides_verdict():
    assert compute_guidance(make_graph("", "ab"), {'["a", "b"]': "unsure"}, None).question is None
    guidance = compute_guidance(
        make_graph("b>a", "abc"), {'["a", "b"]': "before", '["a", "gone"]': "unsure", "junk": "x"}, None
    )
    assert guidance.verdicts == {'["b", "a"]': "before"} and len(guidance.information_gain) == 2
