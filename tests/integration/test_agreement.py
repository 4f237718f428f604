"""Inter-annotator agreement, and the comparison of sources."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk.metrics.agreement import AnnotationTask

from tests.support.samples import (
    FLOOD,
    consistent_links,
    format_links,
    list_closure,
    make_document,
    make_graph,
    make_passage,
)
from whenwhy.backend.labels.comparison import SourceComparison
from whenwhy.backend.labels.review_case import ReviewCase
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.labels.units import Annotation
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.scoring.agreement import DocumentSubmissions, compute_agreement


def test_temporal_agreement_uses_closures(import_documents, cli):
    import_documents(make_document("x", "a>b b>c"), make_document("y", "a>b", "abc"), source="annotator:one")
    cli("agreement", "--dataset", "d", fails="two annotators")
    import_documents(make_document("x", "a>b b>c a>c"), source="annotator:two")
    identical_result = cli("agreement", "--dataset", "d", "--json")
    assert identical_result.json["documents"] == 1 and {
        metric["value"] for metric in identical_result.json["metrics"].values()
    } == {1}

    import_documents(make_document("y", "b>a", "abc"), source="annotator:two")
    result = cli("agreement", "--dataset", "d", "--json")
    # Of 12 directed pairs 10 agree, and each uses before, after and none four times: chance is a third.
    assert result.get_metric("temporal.kappa") == pytest.approx((10 / 12 - 1 / 3) / (2 / 3))
    assert (result.get_metric("temporal.f1"), result.get_metric("temporal.closure_f1")) == pytest.approx((2 / 3, 3 / 4))
    assert "temporal.alpha" in cli("agreement", "--dataset", "d").out


def test_agreement_on_spans_causes_and_answers(import_documents, cli):
    import_documents(
        make_passage("p", "Rain [1 fell] on {l1 Leeds} in {t1 May}. The river [2 rose]."), FLOOD, source="annotator:one"
    )
    other = FLOOD["labels"] | {"causal": [], "answers": [{"question": q, "answer": "yes"} for q in ("q1", "q2")]}
    import_documents(
        make_passage("p", "Rain [1 fell] on Leeds {t1 in May}. The river rose."),
        FLOOD | {"labels": other},
        source="annotator:two",
    )
    result = cli("agreement", "--dataset", "d", "--json")
    expected = {"events.f1": 6 / 7, "causal.f1": 0, "context.time.span_f1": 0.5, "context.location.span_f1": 2 / 3}
    expected |= {"answers.accuracy": 0.5, "answers.kappa": 0, "events.kappa": 2 * 3 * 14 / (4 * 15 + 3 * 14)}
    assert {key: result.get_metric(key) for key in expected} == pytest.approx(expected)
    assert 0 < result.get_metric("context.kappa") < 1


@settings(max_examples=25)
@given(st.lists(st.tuples(consistent_links("abcd"), st.sampled_from(["abcd", "abc"])), min_size=3, max_size=3))
def test_kappa_and_alpha_match_nltk(examples):
    labels_by_annotator, ratings = {}, []
    for name, (links, events) in zip("pqr", examples, strict=True):
        labels_by_annotator[name] = make_graph(
            format_links(link for link in links if {link.source, link.target} <= {*events}), events
        )
        relations = {(a, b): relation for a, b, relation in list_closure(labels_by_annotator[name].temporal)}
        for a, b in permutations(events, 2):
            ratings.append(
                (name, a + b, relations.get((a, b)) or relations.get((b, a), "none").replace("before", "after"))
            )
    agreement = compute_agreement([DocumentSubmissions("", labels_by_annotator, frozenset())])
    assert agreement.metrics["temporal.alpha"].value == pytest.approx(AnnotationTask(ratings).alpha())
    shared = [
        rating for rating in ratings if rating[0] in "pq" and {*rating[1]} <= {*examples[0][1]} & {*examples[1][1]}
    ]
    if len({label for _, _, label in shared}) > 1:
        assert agreement.pairs[0].metrics["temporal.kappa"].value == pytest.approx(AnnotationTask(shared).kappa())


def make_review_case(labels_by_annotator):
    submissions = [Annotation(labels, author=name) for name, labels in labels_by_annotator.items()]
    return ReviewCase(submissions, adjudications=(), references=(), needed={}, majority_layers=())


@given(st.lists(consistent_links("abcde"), min_size=2, max_size=3))
def test_agreed_order_is_intersection_of_closures(orders):
    case = make_review_case({str(n): make_graph(format_links(links), "abcde") for n, links in enumerate(orders)})
    assert list_closure(case.initial_labels.temporal) == frozenset.intersection(*map(list_closure, orders))
    assert case.has_differences() == (len({*map(list_closure, orders)}) > 1)


def test_differing_events_are_in_the_overlay_and_not_in_the_agreed_labels():
    first = make_passage("p", "Rain [1 fell] on {l1 Leeds} in {t1 May}. The river [2 rose].")
    second = make_passage("p", "[1 Rain fell] on {l1 Leeds} {t1 in May}. The [2 river] rose.")
    case = make_review_case({"one": Labels(**first["labels"]), "two": Labels(**second["labels"])})
    agreed = case.initial_labels
    validate_labels(Document(id="p", text=first["text"]), agreed)
    assert [event.text for event in agreed.events] == ["fell"]
    comparison = SourceComparison(case.source_labels)
    assert {e["text"]: e.get("only") for e in comparison.build_overlay().to_dict()["events"]} == {
        "Rain fell": None,
        "rose": "A",
        "river": "B",
    }
