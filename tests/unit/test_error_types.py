"""Error types and graph metrics, tested on small examples and against networkx."""

from collections import Counter
from itertools import combinations, pairwise, permutations
from statistics import fmean

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import consistent_links, list_closure, make_graph, make_links
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels, Question
from whenwhy.backend.scoring.counts import ScoringCase, count_document
from whenwhy.backend.scoring.error_types import ERROR_TYPES
from whenwhy.backend.scoring.report import score_cases
from whenwhy.backend.scoring.temporal import GraphPair


def count_errors(case, layer, **kwargs):
    errors = {
        name.removeprefix("error:"): count
        for name, count in count_document(case, [layer], **kwargs).details.items()
        if "error:" in name and count
    }
    assert errors.keys() <= ERROR_TYPES.keys()
    return {name.removeprefix(f"{layer}."): count for name, count in errors.items()}


def make_ordering_case(predicted, gold, **fields):
    labels = make_graph(predicted, make_graph(gold).event_ids)
    return ScoringCase([Prediction(labels=labels, input=Labels(events=labels.events), **fields)], make_graph(gold))


@pytest.mark.parametrize(
    ("predicted", "gold", "expected"),
    [
        ("a>b b>c", "a>b b>c", {}),
        ("a>b c>b", "a>b b>c", {"reversed": 1}),
        ("a>b b>c a>c", "a>b b>c", {"implied": 1}),
        ("c>a a>b", "a>b b>c", {"reversed": 1, "missing": 1}),
        ("a>b", "a>b b>c", {"missing": 1, "disconnected": 1}),
        ("a>b c>d", "a>b c>d", {}),
        ("a>b b>c c>a", "a>b b>c", {"reversed": 1, "cyclic": 1}),
        ("a>b b>c c>d", "a>b a>c b>d c>d", {"spurious": 1, "missing": 2, "flattened": 1}),
        ("a>b b>c", "a>b b=c", {"spurious": 1}),
        ("a>b b>c", "a>b b>c a>c", {}),
        ("a>b a>c", "a>b b=c", {"implied": 1, "missing": 1}),
        ("a>b b=c", "a>b a>c", {"spurious": 1}),
    ],
)
def test_errors_of_links_and_graphs(predicted, gold, expected):
    assert count_errors(make_ordering_case(predicted, gold), "temporal") == expected


def test_copied_input_order_is_detected():
    steps = {"stepB": "c", "stepC": "a", "stepA": "b"}

    def is_copied(predicted, gold="a>b b>c", imported=False, **fields):
        return "copied" in count_errors(make_ordering_case(predicted, gold, **fields), "temporal", imported=imported)

    assert is_copied("c>a a>b", notes={"steps": steps}), "as the prompt lists them"
    assert is_copied("b>c c>a", notes={"steps": steps}), "by their letters"
    assert not is_copied("a>c c>b", notes={"steps": steps})
    assert not is_copied("c>a a>b", "c>a a>b", notes={"steps": steps}), "it is right"
    assert is_copied("a>b b>c", "c>b b>a", imported=True), "as the file lists them"
    assert not is_copied("a>b b>c", "c>b b>a"), "our methods never see that order"


def test_failure_counts_only_as_its_status():
    assert count_errors(make_ordering_case(None, "a>b", status="unparsable"), "temporal") == {"failed.unparsable": 1}
    assert count_errors(make_ordering_case("a>b", "a>b", notes={"stray_links": 2}), "temporal") == {"spurious": 2}
    assert count_errors(make_ordering_case("a>b", "a>b", notes={"faithfulness": "largely no"}), "temporal") == {
        "unfaithful": 1
    }
    assert (
        count_errors(
            make_ordering_case("a>b", "a>b", notes={"stray_links": "x", "steps": 3, "faithfulness": []}), "temporal"
        )
        == {}
    )


def test_errors_of_causes_and_events():
    def make_causal_labels(events, *triples):
        links = [{"source": a, "target": b, "relation": relation} for a, relation, b in map(str.split, triples)]
        return Labels(events=make_graph(None, events).events, causal=links)

    gold = make_causal_labels("abcde", "a enables b", "b enables c", "c blocks d", "d enables e")
    case = ScoringCase(
        [Prediction(labels=make_causal_labels("abcdx", "a enables b", "c enables b", "c enables d", "a blocks x"))],
        gold,
    )
    assert count_errors(case, "causal") == {"reversed": 1, "relation": 1, "spurious": 1, "missing": 1}
    assert count_errors(case, "events") == {"missing": 1, "spurious": 1}


@pytest.mark.parametrize(
    ("predicted", "gold", "name"),
    [
        (["Oslo"], [], "spurious"),
        ([], ["Oslo"], "missing"),
        (["Lima"], ["Oslo"], "mistaken"),
        (["Oslo"], ["east Oslo"], "partial"),
        (["Oslo", "Lima"], ["Oslo"], "overprediction"),
        (["west Oslo"], ["east Oslo"], "other"),
    ],
)
def test_span_error_types(predicted, gold, name):
    predicted_labels, gold_labels = (
        Labels(
            events=make_graph(None, "a").events, context=[{"event": "a", "kind": "location", "text": t} for t in texts]
        )
        for texts in (predicted, gold)
    )
    assert count_errors(ScoringCase([Prediction(labels=predicted_labels)], gold_labels), "context") == {
        f"location.{name}": 1
    }


def test_errors_of_answers():
    before, after = (f"Did the river rise {word} the rain fell?" for word in ("before", "after"))
    questions = [Question(id="0", text=before, group="g"), Question(id="1", text=after, group="g")]

    def count_answer_errors(answers, gold, notes=None):
        predicted_labels, gold_labels = (
            Labels(answers=[{"question": str(n), "answer": a} for n, a in enumerate(words.split()) if a != "-"])
            for words in (answers, gold)
        )
        return count_errors(
            ScoringCase([Prediction(labels=predicted_labels, notes={"questions": notes})], gold_labels, questions),
            "answers",
        )

    def make_counterfactual_note(text, answer, **kwargs):
        return {"counterfactuals": [{"text": text, "answer": answer}], **kwargs}

    assert count_answer_errors("yes no", "no yes") == {"wrong": 2}
    assert count_answer_errors("yes yes", "no yes") == {"wrong": 1, "contradictory": 1}
    assert count_answer_errors("no yes", "no yes", {"0": make_counterfactual_note(after, "no")}) == {
        "counterfactual": 1
    }, "gold answers it"
    assert count_answer_errors("- yes", "- yes", {"1": make_counterfactual_note(before, "yes")}) == {
        "counterfactual": 1
    }, "gold implies its answer"
    assert count_answer_errors("- no", "- no", {"1": make_counterfactual_note(before, "no")}) == {}, "neither need hold"
    assert count_answer_errors("- yes", "- yes", {"1": make_counterfactual_note(before, "no", mended=True)}) == {
        "counterfactual": 1
    }


PAIRS = list(permutations("abcdef", 2))
ANY_LINKS = st.dictionaries(st.sampled_from(PAIRS), st.sampled_from(">>>>=|"), max_size=10).map(
    lambda signs: tuple(
        {link.key: link for link in make_links(" ".join(a + sign + b for (a, b), sign in signs.items()))}.values()
    )
)


def make_labels(links):
    return Labels(events=make_graph(None, "abcdef").events, temporal=links)


def list_acyclic_closure(links):
    """Return the closure's keys on pairs that are neither on a cycle nor stated unordered, and the cyclic pairs."""
    graph = nx.DiGraph((link.source, link.target) for link in links if link.relation != "unordered")
    graph.add_edges_from((link.target, link.source) for link in links if link.relation == "simultaneous")
    cyclic_pairs = {
        frozenset(pair)
        for component in nx.strongly_connected_components(graph)
        if any(link.relation == "before" and {link.source, link.target} <= component for link in links)
        for pair in combinations(component, 2)
    }
    unordered_pairs = {frozenset(link.key[:2]) for link in links if link.relation == "unordered"}
    keys = {key for key in list_closure(links) if frozenset(key[:2]) not in cyclic_pairs | unordered_pairs}
    return keys, cyclic_pairs - unordered_pairs


@given(ANY_LINKS, consistent_links("abcdef").filter(bool))
def test_graph_metrics_equal_those_from_networkx(predicted, expected):
    metrics = GraphPair(make_labels(predicted), make_labels(expected)).compute_metrics()
    (predicted_closure, cyclic_pairs), expected_closure = list_acyclic_closure(predicted), list_closure(expected)
    undirected_graph = nx.Graph((link.source, link.target) for link in predicted if link.relation != "unordered")
    undirected_graph.add_nodes_from("abcdef")
    assert metrics["closure_f1"] == pytest.approx(
        2
        * len(predicted_closure & expected_closure)
        / (len(predicted_closure) + 2 * len(cyclic_pairs) + len(expected_closure))
    )
    assert (metrics["cyclic"], metrics["components"]) == (
        bool(cyclic_pairs),
        nx.number_connected_components(undirected_graph),
    )


@given(st.permutations("abcdef"), consistent_links("abcdef"))
def test_link_errors_equal_those_from_networkx(order, gold):
    gold = [link for link in gold if link.relation == "before"]
    gold_graph, chain = nx.DiGraph((link.source, link.target) for link in gold), list(pairwise(order))
    gold_graph.add_nodes_from(order)
    expected = Counter(
        "implied" if nx.has_path(gold_graph, a, b) else "reversed" if nx.has_path(gold_graph, b, a) else "spurious"
        for a, b in chain
        if not gold_graph.has_edge(a, b)
    )
    expected["missing"] = len(nx.difference(nx.transitive_reduction(gold_graph).to_undirected(), nx.Graph(chain)).edges)
    expected["flattened"] = bool(expected["spurious"])
    assert (
        GraphPair(make_labels(make_links(" ".join(map(">".join, chain)))), make_labels(gold)).count_errors()
        == +expected
    )


@pytest.mark.parametrize("gold", ["a>b b>c c>d", "a>b a>c b>d c>d", "a>b b=c c>d"])
def test_random_chain_baseline_is_mean_over_all_chains(gold):
    chains = (" ".join(map(">".join, pairwise(order))) for order in permutations("abcd"))
    scores = [GraphPair(make_graph(chain), make_graph(gold)).compute_metrics() for chain in chains]
    baseline = GraphPair(make_graph(gold), make_graph(gold)).score_random_chain()
    assert baseline == pytest.approx({name: fmean(metrics[name] for metrics in scores) for name in baseline})


def test_large_graph_is_scored_without_enumerating_closure():
    names = [f"e{n}" for n in range(5_000)]
    gold, input_names = make_graph(" ".join(map(">".join, pairwise(names)))), names[::2]
    swapped = [input_names[1], input_names[0], *input_names[2:]]
    predicted = make_graph(" ".join(map(">".join, pairwise(swapped))))
    report = score_cases(
        [ScoringCase([Prediction(labels=predicted, input=Labels(events=predicted.events))], gold)], ["temporal"]
    )
    pair_count = sum(1 for _ in combinations(input_names, 2))
    assert report.metrics["temporal.f1"].value == pytest.approx(2_497 / 2_499)
    assert report.metrics["temporal.closure_f1"].value == pytest.approx((pair_count - 1) / pair_count, abs=1e-12)
