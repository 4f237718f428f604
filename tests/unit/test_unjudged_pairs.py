"""Methods and training read judged pairs only, and a `none` link is not a cause."""

import re

import pytest

from tests.support.fakes import ScriptedEngine, reply_alphabetically
from tests.support.samples import make_graph
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import Record
from whenwhy.backend.gallery import select_true_statements
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CausalLink, Document, Event, Labels, Question
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.base import Item
from whenwhy.backend.methods.causal.pairwise import list_candidate_pairs
from whenwhy.backend.methods.qa.tag_eqa import verbalize_graph
from whenwhy.backend.methods.runner import MethodRequest, run_method
from whenwhy.backend.text.questions import answer_from_order
from whenwhy.backend.training.options import OrderOptions
from whenwhy.backend.training.trainers import ORDER_TRAINER

CAUSES = (CausalLink(source="a", target="b", relation="none"), CausalLink(source="b", target="c", relation="enables"))


def make_partial_graph(order, events=None):
    return make_graph(order, events).set_partial("temporal")


def make_record(labels, name="x"):
    return Record(Document(id=name), ORDER_TRAINER.select_labels(labels))


def test_none_link_has_no_sentence():
    labels = make_graph(None, "abc").model_copy(update={"causal": CAUSES})
    assert verbalize_graph(labels) == ['The event "event b" enables the event "event c".']


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (make_graph("a>b", "abc"), {"ab"}),
        (make_partial_graph("a>b", "abc"), {"ab", "ac", "ca", "bc", "cb"}),
        (make_partial_graph("a>b a|c", "abc"), {"ab", "bc", "cb"}),
    ],
)
def test_causal_candidates_include_unjudged_pairs(labels, expected):
    assert {"abc"[a] + "abc"[b] for a, b in list_candidate_pairs(labels.events, labels)} == expected


def run_with_demonstration(gold):
    method, engine = find_method("order/standard"), ScriptedEngine([reply_alphabetically])
    request = MethodRequest(
        method,
        method.parse_options({"shots": 1, "demonstrations": "d"}),
        get_engine=lambda model: engine,
        load_gold=lambda dataset: [(Document(id="shown"), gold)],
    )
    list(run_method(request, [Item(Document(id="x"), make_graph(None, "xy"))]))
    return engine.requests[0].prompt


@pytest.mark.parametrize("gold", [make_partial_graph("a>b a>c"), make_graph("a>b b>c a|c"), make_graph("a|b")])
def test_demonstration_that_would_misstate_a_pair_is_not_used(gold):
    with pytest.raises(UserError, match="every pair judged"):
        run_with_demonstration(gold)


def test_demonstration_omits_events_off_the_timeline():
    gold = make_partial_graph("a>b a>c b|c")
    negated = Event(id="d", text="event d", attributes={"factuality": "negated"})
    prompt = run_with_demonstration(gold.model_copy(update={"events": (*gold.events, negated)}))
    assert "event c" in prompt and "event d" not in prompt


def test_gallery_statements_need_a_judged_pair_or_a_cause():
    labels = make_graph("a>b b>c c>d a|c").model_copy(update={"causal": CAUSES})
    expected = {"event b before event d", "event b enables event c"}
    assert select_true_statements({*expected, "event a before event c", "event a none event b"}, labels) == expected


@pytest.mark.parametrize(
    ("order", "expected"),
    [("a>b b>c", {"q": "yes"}), ("a=c", {"q": "no"}), ("a>b b>c a|c", {}), ("a>b", {}), ("a>c c>a", {})],
)
def test_order_answers_only_for_related_pairs(order, expected):
    events = [{"id": name, "text": text} for name, text in zip("abc", ["rain", "flood", "rescue"], strict=True)]
    labels = Labels(events=events, temporal=make_graph(order).temporal, partial_layers=["temporal"])
    assert answer_from_order([Question(id="q", text="Was the rain before the rescue?")], "", labels) == expected


@pytest.mark.parametrize(
    ("order", "expected"),
    [("a>b b>c a|c", {"ab", "bc"}), ("a>b b>a b>c c>d", {"ac", "ad", "bc", "bd", "cd"}), ("a>b c>d", {"ab", "cd"})],
)
def test_training_rows_hold_judged_pairs_only(order, expected):
    record = make_record(make_partial_graph(order))
    rows = ORDER_TRAINER.build_rows([record], OrderOptions(), {"order/pair": "{{ first }} {{ second }}"}, {}).rows
    pairs = {"".join(re.findall(r"event (\w)", text))[:: 1 if answer == "before" else -1] for text, answer in rows}
    assert pairs == expected and ORDER_TRAINER.count_usable([record]) == 1 and record.labels.is_partial("temporal")


def test_graph_that_is_one_cycle_is_neither_trained_nor_tested_on():
    records = [make_record(make_graph("a>b b>a"))]
    assert ORDER_TRAINER.count_usable(records) == 0 and not ORDER_TRAINER.select_test_records(records, OrderOptions())


def test_comparison_ignores_unjudged_pairs():
    record = make_record(make_partial_graph("a>b c>d"))
    old, new, wrong = (
        Prediction(labels=make_graph(order), input=make_graph(None, "abcd"))
        for order in ("a>b b>c c>d", "c>d d>a a>b", "b>a a>c c>d")
    )
    comparison = ORDER_TRAINER.compare_models("old", [record], [old], [new])
    assert not comparison.changes and comparison.new.metrics["temporal.f1"].value == 1
    [change] = ORDER_TRAINER.compare_models("old", [record], [old], [wrong]).changes
    assert (change.verdict, change.gold) == ("worse", "event a → event b; event c → event d")
