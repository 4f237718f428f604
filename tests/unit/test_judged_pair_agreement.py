"""Agreement compares two annotators only on the items that both judged."""

import re
from collections import Counter
from itertools import pairwise, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.metrics.agreement import AnnotationTask

from tests.support.samples import arbitrary_links, make_graph
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.scoring.agreement import DocumentSubmissions, compute_agreement
from whenwhy.backend.scoring.ratings import collect_ratings
from whenwhy.backend.temporal.graph import TemporalGraph

TEXT = "Rain fell, on  Leeds in May."
SPANS = st.lists(st.integers(0, len(TEXT)), min_size=2, max_size=2, unique=True).map(sorted)


def compute_metrics(*annotator_labels, text=""):
    by_name = {str(index): labels for index, labels in enumerate(annotator_labels)}
    agreement = compute_agreement([DocumentSubmissions(text, by_name, frozenset(by_name) if text else frozenset())])
    return {name: estimate.value for name, estimate in agreement.metrics.items()}


def make_partial_order(order):
    return make_graph(order, "abcde").set_partial("temporal")


def test_temporal_pairs_that_one_annotator_left_open_are_not_compared():
    metrics = compute_metrics(make_partial_order("a>b b>c a|e"), make_graph("a>b b>d d>c", "abcde"))
    assert metrics == {f"temporal.{name}": 1 for name in ("kappa", "alpha", "f1", "closure_f1")}
    assert compute_metrics(make_partial_order("a>b"), make_partial_order("c>d")) == {}
    assert compute_metrics(make_partial_order("a>b c|d"), make_partial_order("a>b c>d"))["temporal.f1"] == 2 / 3


def test_causal_pairs_that_one_annotator_left_open_are_not_compared():
    def make_causes(*triples):
        links = [{"source": a, "target": b, "relation": relation} for a, relation, b in map(str.split, triples)]
        return Labels(events=make_graph(None, "abcd").events, causal=links, partial_layers=["causal"])

    first = make_causes("a enables b", "c none d", "a blocks c")
    assert set(compute_metrics(first, make_causes("a enables b", "d none c", "b enables d")).values()) == {1}
    metrics = compute_metrics(first, make_causes("a enables b", "d blocks c"))
    # Of 4 directed pairs 3 agree, and the chance agreement is (3 * 2 + 1) / 16.
    assert (metrics["causal.f1"], metrics["causal.kappa"]) == pytest.approx((2 / 3, (12 - 7) / (16 - 7)))


@given(st.lists(st.tuples(arbitrary_links("abcd"), st.booleans()), min_size=3, max_size=3))
def test_alpha_on_partial_orders_matches_nltk(examples):
    annotator_labels = [
        Labels(events=make_graph(None, "abcd").events, temporal=links).set_partial("temporal", is_partial)
        for links, is_partial in examples
    ]
    ratings = [
        (index, pair, relation)
        for index, graph in enumerate(map(TemporalGraph.from_labels, annotator_labels))
        for pair in permutations("abcd", 2)
        if (relation := graph.get_relation(*pair))
    ]
    rater_counts = Counter(pair for _, pair, _ in ratings)
    ratings = [rating for rating in ratings if rater_counts[rating[1]] > 1]
    expected = pytest.approx(AnnotationTask(ratings).alpha()) if ratings else None
    assert compute_metrics(*annotator_labels).get("temporal.alpha") == expected


@given(st.lists(st.lists(st.tuples(SPANS, st.sampled_from(["time", "location"])), max_size=4), min_size=2, max_size=3))
def test_word_ratings_equal_those_from_listing_every_word(annotator_values):
    annotator_labels = [
        Labels(
            events=make_graph(None, "a").events,
            context=[{"event": "a", "kind": kind, "text": "x", "span": span} for span, kind in values],
        )
        for values in annotator_values
    ]
    expected = Counter(
        tuple(
            sum(
                {
                    1 if kind == "time" else 2
                    for (start, end), kind in values
                    if start < word.end() and word.start() < end
                }
            )
            for values in annotator_values
        )
        for word in re.finditer(r"\w+", TEXT)
    )
    graphs = [TemporalGraph.from_labels(labels) for labels in annotator_labels]
    assert collect_ratings(TEXT, annotator_labels, graphs, [False] * len(graphs))["context"] == expected


def test_long_chains_are_compared_without_listing_their_closures():
    event_count = 5_000
    events = [{"id": f"e{n}", "text": "ran", "span": (7 * n + 3, 7 * n + 6)} for n in range(event_count)]
    first, second = (
        Labels(events=events, temporal=[{"source": f"e{a}", "target": f"e{b}"} for a, b in pairwise(order)])
        for order in (range(event_count), [1, 0, *range(2, event_count)])
    )
    metrics = compute_metrics(first, second, text="We ran " * event_count)
    pair_count = event_count * (event_count - 1) // 2
    assert (metrics["events.kappa"], metrics["temporal.f1"]) == (1, 4_997 / 4_999)
    assert metrics["temporal.kappa"] == pytest.approx(1 - 2 / pair_count, abs=1e-12)
