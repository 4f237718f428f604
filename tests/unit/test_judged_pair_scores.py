"""Scores, error types, calibration and label errors count only the pairs that gold judges."""

from itertools import combinations, pairwise, permutations
from statistics import fmean

import networkx as nx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.samples import arbitrary_links, consistent_links, list_closure, make_graph, make_links
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CausalLink, Labels, TemporalLink
from whenwhy.backend.scoring.counts import ScoringCase, count_document
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.metrics import beats_baseline, build_baselines
from whenwhy.backend.scoring.report import score_cases
from whenwhy.backend.scoring.slices import slice_by_trait
from whenwhy.backend.scoring.temporal import GraphPair
from whenwhy.backend.temporal.graph import TemporalGraph

EVENTS = "abcdef"
GRAPH_METRICS = ("precision", "recall", "f1", "closure_f1")


def make_order(links, events=EVENTS, *, partial=False):
    links = make_links(links) if isinstance(links, str) else tuple(links)
    return Labels(events=make_graph(None, events).events, temporal=links).set_partial("temporal", partial)


def make_causes(triples, events=EVENTS, *, partial=False):
    links = [CausalLink(source=a, target=b, relation=relation) for a, relation, b in map(str.split, triples)]
    return Labels(events=make_graph(None, events).events, causal=links).set_partial("causal", partial)


def make_case(predicted, expected, *, finds_events=False, **fields):
    method_input = Labels(events=None if finds_events else predicted.events)
    return ScoringCase([Prediction(labels=predicted, input=method_input, **fields)], expected)


def compute_scores(predicted, expected, layer="temporal", **options):
    metrics = score_cases([make_case(predicted, expected, **options)], [layer], intervals=False).metrics
    return {name.removeprefix(f"{layer}."): metric.value for name, metric in metrics.items()}


def get_details(case, layer, prefix):
    details = count_document(case, [layer]).details
    return {name.removeprefix(prefix): count for name, count in details.items() if name.startswith(prefix) and count}


def make_closure_links(links):
    return [TemporalLink(source=a, target=b, relation=relation) for a, b, relation in sorted(list_closure(links))]


@given(arbitrary_links(EVENTS, 8), arbitrary_links(EVENTS + "x", 20), st.booleans(), st.booleans())
def test_correct_judged_pairs_score_one_with_any_other_links(gold_links, other_links, is_partial, finds_events):
    gold = make_order(gold_links, partial=True)
    graph = TemporalGraph.from_labels(gold)
    assume(graph.count_judged_pairs())
    unjudged_links = [link for link in other_links if not graph.is_judged(link.source, link.target)]
    if graph.has_cycle:  # a run that differs from gold on the cycle has to state the pairs that follow from it
        gold_links = [
            TemporalLink(source=a, target=b, relation=relation)
            for a, b in permutations(EVENTS, 2)
            if (relation := graph.get_relation(a, b)) not in (None, "after")
        ]
    predicted = make_order([*gold_links, *unjudged_links], EVENTS + "x", partial=is_partial)
    options = {"finds_events": finds_events, "notes": {"stray_links": 2}}
    scores = compute_scores(predicted, gold, **options)
    assert [scores[name] for name in GRAPH_METRICS] == [1, 1, 1, 1]
    if not graph.has_cycle:
        assert (scores["paper_f1"], scores["ged"], scores["edits"]) == (1, 0, 0)
        assert not get_details(make_case(predicted, gold, **options), "temporal", "error:")


def test_pairs_implied_through_a_gold_cycle_ignore_unjudged_links():
    gold = "a>b b>c c>b c>d"
    scores = compute_scores(make_order(f"{gold} d>e e>a"), make_order(gold, partial=True))
    assert [scores[name] for name in GRAPH_METRICS] == [1, 1, 1, 1]


def test_a_judged_pair_without_a_link_is_read_from_the_whole_closure():
    gold = make_order("a>b", partial=True)
    assert compute_scores(make_order("a>c c>b"), gold)["f1"] == 1
    assert compute_scores(make_order("b>c c>a"), gold)["f1"] == 0
    assert compute_scores(make_order("a>c c>b a|b"), gold)["f1"] == 0
    assert compute_scores(make_order("a>c c>b b>d d>a"), gold)["closure_f1"] == 0


@given(consistent_links(EVENTS), consistent_links(EVENTS).filter(bool), st.booleans())
def test_scores_do_not_depend_on_how_an_order_is_written(predicted_links, gold_links, is_partial):
    gold, rewritten_gold = (make_order(k, partial=is_partial) for k in (gold_links, make_closure_links(gold_links)))
    first = compute_scores(make_order(predicted_links), gold)
    second = compute_scores(make_order(make_closure_links(predicted_links)), rewritten_gold)
    assert [first[name] for name in GRAPH_METRICS] == [second[name] for name in GRAPH_METRICS]


@given(consistent_links(EVENTS), consistent_links(EVENTS))
def test_f1_equals_that_of_the_networkx_transitive_reductions(predicted_links, gold_links):
    orders = [[link for link in links if link.relation == "before"] for links in (predicted_links, gold_links)]
    assume(any(orders))
    predicted, expected = (set(nx.transitive_reduction(nx.DiGraph(k.key[:2] for k in links)).edges) for links in orders)
    f1 = GraphPair(*map(make_order, orders)).compute_metrics()["f1"]
    assert f1 == 2 * len(predicted & expected) / (len(predicted) + len(expected))


def test_a_cycle_earns_nothing_and_counts_as_predicted():
    every_link = " ".join(map(">".join, permutations("abc", 2)))
    scores = compute_scores(make_order(every_link, "abc"), make_order("a>b b>c", "abc"))
    assert [scores[name] for name in (*GRAPH_METRICS, "paper_f1", "cyclic")] == [0, 0, 0, 0, 0.5, 1]
    scores = compute_scores(make_order("a>b c>d d>c"), make_order("a>b c>d"))
    assert (scores["precision"], scores["recall"]) == (1 / 3, 1 / 2)


@pytest.mark.parametrize("gold", [make_order("a|b", partial=True), make_order("")])
def test_gold_without_related_pairs_rewards_only_a_prediction_without_them(gold):
    assert compute_scores(make_order(""), gold)["f1"] == 1
    assert compute_scores(make_order("a>b"), gold)["f1"] == 0
    assert compute_scores(make_graph(None, EVENTS), gold, status="unparsable")["f1"] == 0


@pytest.mark.parametrize(
    ("layer", "predicted", "gold"),
    [
        ("temporal", make_order("a>b"), make_order("", partial=True)),
        ("temporal", make_order("a>b"), make_order("a>b b>a", partial=True)),
        ("causal", make_causes(["a enables b"]), make_causes([], partial=True)),
    ],
)
def test_a_layer_without_judged_pairs_is_unscored(layer, predicted, gold):
    case = make_case(predicted, gold)
    assert score_cases([case], [layer]).unscored == 1
    assert not count_document(case, [layer]).totals[f"judged.{layer}"]


def test_links_of_an_unlinked_event_off_the_timeline_are_not_scored():
    gold = make_order("a>b", "abc")
    negated = gold.events[2].model_copy(update={"attributes": {"factuality": "negated"}})
    gold = gold.model_copy(update={"events": (*gold.events[:2], negated)})
    assert compute_scores(make_order("a>b b>c", "abc"), gold)["f1"] == 1


def test_calibration_errors_and_disputes_skip_unjudged_pairs():
    links = [link.model_copy(update={"confidence": 0.95}) for link in make_links("a>b d>c e>f b>f")]
    case = make_case(make_order(links), make_order("a>b c>d e|f", partial=True))
    assert get_details(case, "temporal", "confidence:temporal:9:") == pytest.approx(
        {"size": 3, "right": 1, "sum": 2.85}
    )
    assert get_details(case, "temporal", "error:temporal.") == {"reversed": 1, "spurious": 1}
    assert list(get_details(case, "temporal", "dispute:")) == ["temporal 3 2"]


@given(
    st.dictionaries(
        st.sampled_from(list(combinations(EVENTS, 2))),
        st.tuples(st.sampled_from(["enables", "blocks", "none"]), st.booleans(), st.booleans()),
    )
)
def test_correct_judged_causes_score_one_with_any_other_links(pairs):
    is_judged_by_triple = {
        f"{b} {relation} {a}" if is_reversed else f"{a} {relation} {b}": is_judged
        for (a, b), (relation, is_reversed, is_judged) in pairs.items()
    }
    assume(any(is_judged_by_triple.values()))
    gold = make_causes(filter(is_judged_by_triple.get, is_judged_by_triple), partial=True)
    predicted = make_causes(is_judged_by_triple)
    scores = compute_scores(predicted, gold, "causal")
    assert (scores["precision"], scores["recall"], scores["f1"]) == (1, 1, 1)
    assert not get_details(make_case(predicted, gold), "causal", "error:")
    assert not get_details(make_case(predicted, gold), "causal", "dispute:")


def test_none_is_a_judged_pair_and_not_a_cause():
    gold = make_causes(["a enables b", "c none d", "e blocks f", "a blocks c"], partial=True)
    predicted = make_causes(["a enables b", "d enables c", "e none f", "c blocks a", "b enables f"])
    assert compute_scores(predicted, gold, "causal")["f1"] == pytest.approx(1 / 3)
    errors = get_details(make_case(predicted, gold), "causal", "error:causal.")
    assert errors == {"spurious": 1, "missing": 1, "reversed": 1}


def test_random_chain_closure_f1_is_exact_on_partial_gold():
    gold = make_order("a>b b=c a|d", "abcde", partial=True)
    chains = (make_order(" ".join(map(">".join, pairwise(order))), "abcde") for order in permutations("abcde"))
    mean_score = fmean(GraphPair(chain, gold).compute_metrics()["closure_f1"] for chain in chains)
    assert GraphPair(gold, gold).score_random_chain()["closure_f1"] == pytest.approx(mean_score)


def test_partial_gold_has_its_own_shape_and_baselines():
    gold = make_order("a>b c>d", partial=True)
    counts = count_document(make_case(gold, gold), ["temporal"])
    matrix = CountMatrix.from_counts({1: counts.totals | counts.details})
    assert [slice_.value for slice_ in slice_by_trait(matrix) if slice_.facet == "Shape" and slice_.rows[0]] == [
        "partial"
    ]
    assert list(build_baselines(matrix)["Random chain"]) == ["temporal.paper_f1", "temporal.closure_f1"]
    assert beats_baseline(matrix)
