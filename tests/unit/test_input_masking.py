"""A method cannot read the answer off the ids or the order of its input."""

from dataclasses import replace
from itertools import pairwise
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.samples import DATA, FLOOD, consistent_links, format_links, make_graph, make_links, needs_data
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import read_file
from whenwhy.backend.labels.matching import rename_events
from whenwhy.backend.labels.predictions import Call, Prediction
from whenwhy.backend.labels.schema import LAYERS, Document, Event, Labels, TemporalLink
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.base import Item
from whenwhy.backend.methods.masking import InputMask
from whenwhy.backend.methods.runner import MethodRequest, run_method

DOCUMENT = Document(id="x")
FLOOD_DOCUMENT = Document(**{key: value for key, value in FLOOD.items() if key != "labels"})
FLOOD_LABELS = Labels(**FLOOD["labels"])


def run_own_method(predict_item, items, reads=("events",), **callbacks):
    def predict(batch, session):
        return [predict_item(item, session) for item in batch]

    method = replace(find_method("order/random"), predict=predict, reads=reads, require=lambda document, labels: None)
    return [prediction for batch in run_method(MethodRequest(method), items, **callbacks) for _, prediction in batch]


def make_chaining_method(sort_events):
    def predict_chain(item, session):
        links = [TemporalLink(source=a.id, target=b.id) for a, b in pairwise(sort_events(item.labels.events))]
        return Prediction(labels=Labels(events=item.labels.events, temporal=links))

    return predict_chain


def compute_mean_f1(predict_item, items):
    scores = []
    for item, prediction in zip(items, run_own_method(predict_item, items), strict=True):
        predicted, expected = ({link.key for link in labels.temporal} for labels in (prediction.labels, item.labels))
        scores.append(2 * len(predicted & expected) / (len(predicted) + len(expected)))
    return fmean(scores)


CHAINING_METHODS = pytest.mark.parametrize(
    "predict_item",
    [make_chaining_method(list), make_chaining_method(lambda events: sorted(events, key=lambda event: event.id))],
    ids=["as given", "by id"],
)


@CHAINING_METHODS
def test_chaining_listed_steps_scores_at_chance(predict_item):
    items = []
    for number in range(40):
        events = [Event(id=f"e{index}", text=f"step {index} of {number}") for index in range(8)]
        links = [TemporalLink(source=a.id, target=b.id) for a, b in pairwise(events)]
        items.append(Item(Document(id=str(number)), Labels(events=events, temporal=links)))
    assert compute_mean_f1(predict_item, items) == pytest.approx(1 / 8, abs=0.06)


@needs_data
@CHAINING_METHODS
def test_chaining_schema11_scores_no_better_than_chance(predict_item):
    items = [Item(record.document, record.labels) for record in read_file(DATA / "schema11" / "test_raw.json")]
    assert compute_mean_f1(predict_item, items) < 0.2


@settings(max_examples=30)
@given(consistent_links("abcde"), st.permutations("abcde"), st.randoms())
def test_masked_input_depends_only_on_content(links, new_ids, rng):
    def make_item(labels):
        covered = labels.model_copy(update={"context": (), "context_covers": tuple(labels.event_ids)})
        return Item(DOCUMENT, covered, fixed=labels, refused=Labels(temporal=labels.temporal))

    labels = make_graph(format_links(links), "abcde")
    renamed = rename_events(labels, dict(zip("abcde", new_ids, strict=True)))
    flipped_links = [
        link if link.relation == "before" else link.model_copy(update={"source": link.target, "target": link.source})
        for link in renamed.temporal
    ]
    shuffled = Labels(events=rng.sample(renamed.events, 5), temporal=rng.sample(flipped_links, len(links)))
    mask = InputMask(make_item(shuffled))
    assert mask.item == InputMask(make_item(labels)).item
    assert mask.unmask_labels(mask.item.labels) == make_item(shuffled).labels


def test_passage_events_are_in_order_of_mention():
    labels = Labels(events=FLOOD_LABELS.events[::-1])
    assert [event.text for event in InputMask(Item(FLOOD_DOCUMENT, labels)).item.labels.events] == ["fell", "rose"]


def test_questions_are_masked_independently_of_their_ids_and_order():
    def mask_questions(questions, asked_id):
        item = Item(FLOOD_DOCUMENT.model_copy(update={"questions": questions}), Labels(), asked=(asked_id,))
        return InputMask(item).item

    first, second = FLOOD_DOCUMENT.questions
    renamed = (
        second.model_copy(update={"id": "yes", "group": "h"}),
        first.model_copy(update={"id": "no", "group": "h"}),
    )
    assert mask_questions(renamed, "no") == mask_questions((first, second), "q1")


def test_gold_only_details_are_hidden_and_restored():
    labels = Labels(
        events=[
            {"id": "a", "text": "mix", "attributes": {"step": 1, "factuality": "generic"}},
            {"id": "b", "text": "bake"},
            {"id": "c", "text": "bake", "same_as": "b"},
        ],
        temporal=[
            {"source": "a", "target": "b", "original": "CAUSE_BEFORE"},
            {"source": "a", "target": "c", "relation": "simultaneous", "interval": "starts"},
        ],
    )
    mask = InputMask(Item(DOCUMENT, labels))
    masked = mask.item.labels
    assert "CAUSE" not in masked.to_json() and "step" not in masked.to_json() and "generic" in masked.to_json()
    assert {event.same_as for event in masked.events} - {None} < set(masked.event_ids)
    assert mask.unmask_labels(masked) == labels
    rated_events = tuple(event.model_copy(update={"confidence": 0.5}) for event in masked.events)
    assert mask.unmask_labels(Labels(events=rated_events)).drop_confidences().events == labels.events


@pytest.mark.parametrize(("source", "target"), ["ab", "ba"])
def test_reoriented_link_keeps_its_meaning(source, target):
    link = TemporalLink(source=source, target=target, relation="simultaneous", interval="starts")
    masked = InputMask(Item(DOCUMENT, Labels(events=make_graph(None, "ab").events, temporal=[link]))).item.labels
    [masked_link], texts = masked.temporal, {event.id: event.text for event in masked.events}
    assert masked_link.interval == ("starts" if texts[masked_link.source] == f"event {source}" else "started_by")


def test_output_notes_statuses_and_stages_get_real_ids():
    def echo_input(item, session):
        event_id, question_id = item.labels.event_ids[0], item.asked[0]
        session.deliver("next", item.labels)
        return Prediction(
            labels=item.labels,
            message=f"{event_id} failed",
            statuses={f"context:{event_id}": "ok", f"answers:{question_id}": "ok"},
            notes={"questions": {question_id: [f"{event_id}!"]}},
            calls=[Call(prompt="p", output="o", stage=f"answers:{question_id} answer")],
        )

    stages, item = [], Item(FLOOD_DOCUMENT, FLOOD_LABELS, asked=("q2",))
    [prediction] = run_own_method(echo_input, [item], LAYERS, on_stage=lambda _, labels: stages.append(labels))
    assert prediction.labels == prediction.input == FLOOD_LABELS and stages == [FLOOD_LABELS]
    assert prediction.statuses == {"context:e1": "ok", "answers:q2": "ok"}
    assert (prediction.message, prediction.notes) == ("e1 failed", {"questions": {"q2": ["e1!"]}})
    assert prediction.calls[0].stage == "answers:q2 answer"


def test_stage_is_unmasked_with_its_own_document():
    def deliver_input(item, session):
        session.deliver("next", item.labels)
        return Prediction()

    stages, items = [], [Item(DOCUMENT, make_graph(None, names)) for names in ("ab", "cd")]
    run_own_method(deliver_input, items, on_stage=lambda _, labels: stages.append(labels))
    assert stages == [item.labels for item in items]


def test_added_event_does_not_collide_with_a_real_id():
    def add_event(item, session):
        events = (*item.labels.events, Event(id="a", text="new"))
        return Prediction(labels=Labels(events=events, temporal=[TemporalLink(source="a", target=events[0].id)]))

    [prediction] = run_own_method(add_event, [Item(DOCUMENT, make_graph(None, "a"))])
    assert prediction.labels.event_ids == ["a", "a-2"] and format_links(prediction.labels.temporal) == "a-2>a"


def test_partial_layers_are_kept_for_read_layers():
    def record_input(item, session):
        return Prediction(notes={"partial": item.labels.partial_layers})

    labels = make_graph("a>b").model_copy(update={"causal": (), "partial_layers": ("temporal", "causal")})
    item = Item(DOCUMENT, labels)
    [prediction] = run_own_method(record_input, [item], ("events", "temporal"))
    assert prediction.notes["partial"] == prediction.input.partial_layers == ("temporal",)
    fixed = Labels(temporal=make_links("a>b"), partial_layers=("temporal",))
    [prediction] = run_own_method(record_input, [replace(item, fixed=fixed)])
    assert prediction.notes["partial"] is None and prediction.input.is_partial("temporal")


def test_wrong_prediction_count_is_an_error():
    method = replace(find_method("order/random"), predict=lambda items, session: [])
    with pytest.raises(UserError, match="returned 0 predictions for 1 item"):
        list(run_method(MethodRequest(method), [Item(DOCUMENT, make_graph("a>b"))]))
