"""A person's decisions hold in the output of runs and of guided questions."""

import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fakes import ScriptedEngine, make_order_odds
from tests.support.samples import consistent_links, format_links, make_graph, make_links
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CausalLink, Document, Event, Labels, TemporalLink
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.base import Item
from whenwhy.backend.methods.order.guidance import compute_guidance
from whenwhy.backend.methods.runner import MethodRequest, run_method
from whenwhy.backend.temporal.graph import TemporalGraph

NAMES = "abcdefg"
ALPHABETICAL_ODDS = make_order_odds(*(f"event {name}" for name in NAMES))
PAIRS = st.lists(st.permutations(NAMES).map(lambda names: names[:2]), max_size=4, unique_by=frozenset)


def run_with_odds(name, item, odds, **options):
    method, engine = find_method(name), ScriptedEngine([], odds=odds)
    request = MethodRequest(method, method.parse_options(options), get_engine=lambda model: engine)
    [[(_, prediction)]] = run_method(request, [item])
    return prediction.labels


def make_cause(source, target, relation="enables"):
    return CausalLink(source=source, target=target, relation=relation)


def make_passage_events(names):
    events = tuple(Event(id=name, text=name, span=(2 * index, 2 * index + 1)) for index, name in enumerate(names))
    return Document(id="x", text=" ".join(names)), events


@pytest.mark.parametrize("method_name", ["order/pairwise", "analyze"])
@settings(max_examples=30)
@given(consistent_links(), PAIRS, PAIRS, PAIRS, st.sampled_from([NAMES, NAMES + "hijklmn"]), st.integers(0, 99))
def test_every_decision_holds(method_name, links, unordered_pairs, cause_pairs, none_pairs, names, seed):
    document, events = make_passage_events(names)
    decided = TemporalGraph.from_links(links, list(names), partial=True)
    unordered = [TemporalLink(source=a, target=b, relation="unordered") for a, b in unordered_pairs]
    unordered = [link for link in unordered if not decided.is_judged(link.source, link.target)]
    causes = [make_cause(a, b) for a, b in cause_pairs]
    causes += [make_cause(a, b, "none") for a, b in none_pairs if {a, b} not in map(set, cause_pairs)]
    fixed = Labels(events=events, temporal=(*links, *unordered[1:]), causal=causes)
    item = Item(document, Labels(events=events), fixed=fixed, refused=Labels(temporal=unordered[:1]))
    options = {"context": False} if method_name == "analyze" else {}
    labels = run_with_odds(method_name, item, lambda prompt: zlib.crc32(prompt.encode(), seed) % 40 - 20, **options)

    related_links = [link for link in labels.temporal if link.relation != "unordered"]
    graph = TemporalGraph.from_links(related_links, list(names))
    assert not graph.has_cycle and all(map(graph.confirms_link, (*links, *unordered)))
    for cause, effect in cause_pairs:
        assert graph.get_relation(cause, effect) != "after" or decided.get_relation(cause, effect) == "after"
    if method_name == "analyze":
        decided_pairs = [{link.source, link.target} for link in causes]
        assert [link for link in labels.causal if {link.source, link.target} in decided_pairs] == causes


def test_pairs_of_a_move_hold_without_redundant_links():
    item = Item(Document(id="x"), make_graph(None, "abcd"), fixed=Labels(temporal=make_links("b>a c>a d>a")))
    assert format_links(run_with_odds("order/pairwise", item, ALPHABETICAL_ODDS).temporal) == "b>c c>d d>a"


@pytest.mark.parametrize(("relation", "expected"), [("enables", "b>a"), ("blocks", "a>b"), ("none", "a>b")])
def test_only_an_enabling_cause_orders_its_pair(relation, expected):
    item = Item(Document(id="x"), make_graph(None, "ab"), fixed=Labels(causal=[make_cause("b", "a", relation)]))
    assert format_links(run_with_odds("order/pairwise", item, ALPHABETICAL_ODDS).temporal) == expected


def test_ruled_out_and_refused_causes_are_not_predicted():
    fixed, refused = Labels(causal=[make_cause("b", "a", "none")]), Labels(causal=[make_cause("b", "c")])
    item = Item(Document(id="x"), make_graph("a>b b>c"), fixed=fixed, refused=refused)
    links = run_with_odds("causal/pairwise", item, lambda prompt: 9).causal
    assert [link.key for link in links] == [("a", "b", "none"), ("a", "c", "enables")]


def list_open_pairs(guidance):
    return sorted("".join(sorted(pair)) for pair in guidance.information_gain)


def test_guidance_skips_decided_pairs():
    labels = make_graph("a>b b>c", "abcd")
    guidance = compute_guidance(labels, {}, Prediction(labels=labels), decided=make_links("a>b b>c c|d a>gone"))
    assert list_open_pairs(guidance) == ["ad", "bd"] and guidance.verdicts == {}


def test_guidance_asks_about_a_bridge_that_nobody_decided():
    prediction = Prediction(labels=make_graph("a>b b>c"))
    guidance = compute_guidance(make_graph("a>c c>b"), {}, prediction, decided=make_links("c>b"))
    assert list_open_pairs(guidance) == ["ab", "ac"]


def test_guided_answer_outranks_a_decision_and_respects_causes():
    labels = make_graph("a>b b>c")
    prediction = Prediction(labels=labels)
    guidance = compute_guidance(labels, {}, prediction, {'["b", "a"]': "before"}, make_links("a>b"))
    assert "b>a" in format_links(guidance.temporal)
    guidance = compute_guidance(labels, {}, prediction, decided=(), causes=[make_cause("c", "a")])
    assert TemporalGraph.from_links(guidance.temporal).get_relation("c", "a") == "before"


@pytest.mark.parametrize("fields", [{"attributes": {"factuality": "negated"}}, {"same_as": "a"}])
@pytest.mark.parametrize("order", ["", "a=c", "b=c"])
def test_guidance_ignores_events_off_the_timeline(fields, order):
    labels = make_graph(order, "ab")
    labels = labels.model_copy(update={"events": (*labels.events, Event(id="c", text="event c", **fields))})
    guidance = compute_guidance(labels, {}, None)
    assert list_open_pairs(guidance) == ["ab"] and guidance.doubts == pytest.approx(0.5)
