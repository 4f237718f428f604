"""`run_method`, with no workspace."""

from dataclasses import replace

import pytest

from tests.support.fakes import ScriptedEngine, make_order_odds
from tests.support.samples import format_links, make_graph
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Document, Labels, TemporalLink
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.base import Item
from whenwhy.backend.methods.runner import MethodRequest, run_method

RANDOM_CHAIN = find_method("order/random")
WITHOUT_EVENTS = Item(Document(id="empty"), Labels())


def make_inputs(count):
    return [Item(Document(id=f"d{index}"), make_graph("a>b b>c")) for index in range(count)]


def test_method_without_model_runs_with_default_request():
    [[(input_index, prediction)]] = run_method(MethodRequest(RANDOM_CHAIN), make_inputs(1))
    assert (input_index, prediction.status, len(prediction.labels.temporal)) == (0, "ok", 2)
    assert prediction.input.layers == ["events"]


@pytest.mark.parametrize("max_concurrent_batches", [1, 3])
def test_engine_determines_batches_and_progress(max_concurrent_batches):
    engine = ScriptedEngine([], odds=make_order_odds("event c", "event a", "event b"), batch_size=2)
    engine.max_concurrent_batches = max_concurrent_batches
    request, updates = MethodRequest(find_method("order"), get_engine=lambda model: engine), []
    batches = list(run_method(request, make_inputs(5), on_progress=updates.append))
    assert [[index for index, _ in batch] for batch in batches] == [[0, 1], [2, 3], [4]]
    assert {format_links(prediction.labels.temporal) for batch in batches for _, prediction in batch} == {"a>b c>a"}
    assert {update.total for update in updates} == {5} and {0, 2} <= {update.done for update in updates}


def test_samples_of_one_document_share_a_batch_and_vote():
    request = MethodRequest(RANDOM_CHAIN, RANDOM_CHAIN.parse_options({"shuffles": 3}), batch_size=2)
    batches = list(run_method(request, make_inputs(2)))
    assert [[prediction.sample for _, prediction in batch] for batch in batches] == [[0, 1, 2], [0, 1, 2]]
    assert all(link.confidence for _, prediction in batches[0] for link in prediction.labels.temporal)


def test_finished_predictions_count_as_done():
    updates = []
    [[(input_index, _)]] = run_method(
        MethodRequest(RANDOM_CHAIN),
        make_inputs(3),
        should_predict=lambda index, sample: index == 1,
        on_progress=updates.append,
    )
    assert input_index == 1 and updates[0] == (2, 3, "")


def test_rejected_input_is_skipped_with_a_warning():
    skip_reasons, warnings = {}, []
    inputs = [WITHOUT_EVENTS, *make_inputs(1)]
    [batch] = run_method(MethodRequest(RANDOM_CHAIN), inputs, on_checked=skip_reasons.update, warn=warnings.append)
    assert [index for index, _ in batch] == [1] and list(skip_reasons) == [0]
    assert warnings == [f"Skipped 1 document, such as 'empty': {skip_reasons[0]}"]


def test_rejecting_every_input_is_an_error():
    with pytest.raises(UserError, match="can work on none of the documents"):
        list(run_method(MethodRequest(RANDOM_CHAIN), [WITHOUT_EVENTS]))


@pytest.mark.parametrize(("keep_context_covers", "expected_covers"), [(False, None), (True, ("event a",))])
def test_method_receives_only_declared_layers(keep_context_covers, expected_covers):
    received = []

    def predict(items, session):
        received.extend(item.labels for item in items)
        return [Prediction() for _ in items]

    labels = make_graph("a>b").model_copy(update={"context": (), "context_covers": ("a",)})
    request = MethodRequest(replace(RANDOM_CHAIN, predict=predict), keep_context_covers=keep_context_covers)
    list(run_method(request, [Item(Document(id="x"), labels)]))
    [masked] = received
    texts = {event.id: event.text for event in masked.events}
    assert masked.layers == ["events"] and sorted(texts.values()) == ["event a", "event b"]
    assert (masked.context_covers and tuple(map(texts.get, masked.context_covers))) == expected_covers


def test_invalid_prediction_is_rejected():
    labels = Labels(events=make_graph("a>b").events, temporal=[TemporalLink(source="a", target="unknown")])
    method = replace(RANDOM_CHAIN, predict=lambda items, session: [Prediction(labels=labels)])
    with pytest.raises(UserError, match="unknown"):
        list(run_method(MethodRequest(method), make_inputs(1)))
