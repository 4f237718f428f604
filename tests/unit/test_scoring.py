"""Temporal metrics, their intervals, and graph edit distance."""

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.samples import DATA, make_graph, needs_data
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.scoring.edit_distance import compute_edit_distance
from whenwhy.backend.scoring.report import ScoringCase, score_cases


def make_prediction(order, events=None, **fields):
    labels = make_graph(order, events)
    return Prediction(labels=labels, input=Labels(events=labels.events), **fields)


def score_predictions(expected, *predictions):
    report = score_cases([ScoringCase(predictions, expected)], ["events", "temporal"])
    return {name.removeprefix("temporal."): metric.value for name, metric in report.metrics.items()}, report


def test_edge_metrics():
    scores, _ = score_predictions(make_graph("a>b b>c c>d"), make_prediction("a>b b>c a>c", "abcd"))
    assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx((1, 2 / 3, 4 / 5))
    assert scores["paper_f1"] == pytest.approx(2 / 3)
    assert (scores["closure_f1"], scores["edits"], scores["components"]) == (pytest.approx(2 / 3), 2, 2)
    assert "events.f1" not in scores and "consistency" not in scores


def test_reversed_chain_has_zero_f1_and_zero_ged():
    scores, _ = score_predictions(make_graph("a>b b>c"), make_prediction("c>b b>a"))
    assert (scores["f1"], scores["ged"], scores["edits"]) == (0, 0, 4)


def test_simultaneous_pairs_count_except_in_paper_f1():
    scores, _ = score_predictions(make_graph("a>b b=c"), make_prediction("a>b", "abc"))
    assert (scores["f1"], scores["closure_f1"], scores["paper_f1"]) == (0.5, 0.5, 1)


def test_a_failure_is_counted_and_scored_as_wrong():
    scores, report = score_predictions(
        make_graph("a>b"), make_prediction("a>b"), make_prediction(None, "ab", status="unparsable")
    )
    assert (scores["f1"], scores["consistency"], report.failed) == (0.5, 0, 1)


def test_stray_links_lower_precision():
    assert score_predictions(make_graph("a>b"), make_prediction("a>b", notes={"stray_links": 1}))[0]["precision"] == 0.5


def test_consistency_is_the_mean_jaccard_overlap_of_shuffles():
    scores, _ = score_predictions(
        make_graph("a>b b>c"), make_prediction("a>b b>c"), make_prediction("a>b b>c"), make_prediction("a>b a>c")
    )
    assert scores["consistency"] == pytest.approx((1 + 1 / 3 + 1 / 3) / 3)


def test_a_stale_prediction_is_scored_on_the_events_that_remain():
    scores, report = score_predictions(make_graph("a>c c>new new>d"), make_prediction("a>b b>c c>d"))
    assert (scores["f1"], scores["events.shared"], report.stale) == (1, 0.6, 1)


def test_missing_and_spurious_events_lower_link_scores():
    scores, report = score_predictions(make_graph("a>b b>c"), Prediction(labels=make_graph("a>b b>x")))
    assert (scores["precision"], scores["recall"], scores["events.f1"], report.stale) == (0.5, 0.5, 2 / 3, 0)


def test_unannotated_layer_is_unscored():
    scores, report = score_predictions(make_graph(None, "ab"), make_prediction("a>b"))
    assert (scores, report.documents, report.unscored) == ({}, 0, 1)


def test_intervals_are_over_documents_and_repeatable():
    cases = [([make_prediction("a>b" if n % 2 else "b>a")], make_graph("a>b")) for n in range(100)]
    f1 = score_cases([ScoringCase(*case) for case in cases], ["temporal"]).metrics["temporal.f1"]
    assert (f1.value, f1.low, f1.high) == pytest.approx((0.5, 0.4, 0.6), abs=0.021)
    assert score_cases([ScoringCase(*case) for case in cases], ["temporal"]).metrics["temporal.f1"] == f1


EDGES = st.sets(st.tuples(st.integers(0, 4), st.integers(0, 4)).filter(lambda edge: edge[0] != edge[1]), max_size=7)


@settings(max_examples=60)
@given(EDGES, EDGES)
def test_ged_equals_that_of_networkx(first_edges, second_edges):
    a, b = nx.DiGraph(list(first_edges)), nx.DiGraph(list(second_edges))
    assert compute_edit_distance(first_edges, len(a), second_edges, len(b)) == (nx.graph_edit_distance(a, b), True)


def test_ged_of_large_graphs_is_an_inexact_upper_bound():
    a, b = (nx.gnm_random_graph(60, 90, seed=seed, directed=True).edges for seed in (1, 2))
    distance = compute_edit_distance(list(a), 60, list(b), 60)
    assert not distance.exact and 0 < distance.value < 180


@needs_data
@pytest.mark.parametrize(
    ("path", "published"),
    [
        ("proscript/dev.json", {"paper_f1": 0.140, "consistency": 0.078}),
        ("schema11", {"paper_f1": 0.194, "consistency": 0.078, "ged": 3.91}),
    ],
)
def test_random_chain_matches_published_scores(cli, path, published):
    cli("import", DATA / path, "--dataset", "d")
    cli("run", "order/random", "--dataset", "d", "--name", "r", "--set", "shuffles=3")
    scores = cli("score", "r", "--json").json["metrics"]
    for name, value in published.items():
        metric = scores[f"temporal.{name}"]
        # The published figure is a sample too, so the two may differ by √2 times our margin.
        assert abs(metric["value"] - value) <= 2**0.5 * (metric["high"] - metric["low"]) / 2
