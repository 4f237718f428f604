"""Every field of every label type survives every transformation. The fields are found from the models."""

from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError, create_model

from whenwhy.backend.labels.edits import Edit, apply_edit, build_submission
from whenwhy.backend.labels.gold import derive_gold
from whenwhy.backend.labels.layers import LAYER_SPECS
from whenwhy.backend.labels.matching import align_labels, rename_events
from whenwhy.backend.labels.schema import LAYERS, Event, FrozenModel, Labels
from whenwhy.backend.labels.units import Annotation, join_units, overlay_annotations, split_units
from whenwhy.backend.text.span_remapping import remap_spans

TEXT = "It rained on Monday and the river rose."
STRUCTURE = {
    "events": [
        {"id": "a", "text": "rained", "span": (3, 9), "same_as": None},
        {"id": "b", "text": "rose", "span": (34, 38), "same_as": "a"},
    ],
    "temporal": [{"source": "a", "target": "b", "relation": "before"}],
    "causal": [{"source": "a", "target": "b", "relation": "enables"}],
    "context": [{"event": "a", "kind": "time", "text": "Monday", "span": (13, 19)}],
    "answers": [{"question": "q", "answer": "yes"}],
}
"""The values that must be consistent with each other. Every other field gets one of `CANDIDATES`."""
CANDIDATES = ["2024", "2025-06", 0.25, 0.75, 3, True, {"name": "value"}, ("causal",), ("temporal", "causal")]

ExtendedLabels = create_model("ExtendedLabels", __base__=Labels, future_field=(str | None, None))


def iterate_type_arguments(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from iterate_type_arguments(argument)


def get_item_type(layer):
    arguments = iterate_type_arguments(Labels.model_fields[layer].annotation)
    return next(kind for kind in arguments if isinstance(kind, type) and issubclass(kind, FrozenModel))


def is_valid(model, fields):
    try:
        TypeAdapter(model).validate_python(fields)
    except ValidationError:
        return False
    return True


def fill_fields(draw, model, fields):
    """Return a `model` with `fields`, in which every other field has a value that is not its default."""
    for name, field in model.model_fields.items():
        if name not in fields:
            literals = [value for value in iterate_type_arguments(field.annotation) if isinstance(value, str)]
            candidates = [value for value in (*literals, *CANDIDATES) if value != field.default]
            valid_values = [value for value in candidates if is_valid(model, fields | {name: value})]
            assert valid_values, f"Add a value for {model.__name__}.{name} to CANDIDATES"
            fields = fields | {name: draw(st.sampled_from(valid_values))}
    return model(**fields)


@st.composite
def draw_populated_labels(draw):
    layers = {layer: [fill_fields(draw, get_item_type(layer), item) for item in STRUCTURE[layer]] for layer in LAYERS}
    return fill_fields(draw, ExtendedLabels, layers | {"context_covers": ["a"]})


def annotate_all_units(labels):
    return Annotation(labels, set(split_units(labels)))


def remove_and_restore(labels):
    layers = Labels(**{name: getattr(labels, name) for name in Labels.model_fields})
    emptied = apply_edit(labels, Edit(id="1", action="remove", remove=layers))
    return apply_edit(emptied, Edit(id="2", action="undo", add=layers))


def rename_and_align(labels):
    return align_labels(rename_events(labels, {"a": "x", "b": "y"}), labels.events)


def add_and_drop_event(labels):
    extended = labels.model_copy(update={"events": (*labels.events, Event(id="c", text="other"))})
    return rename_events(extended, {"a": "a", "b": "b"})


TRANSFORMATIONS = {
    "json": lambda labels: type(labels).model_validate_json(labels.to_json()),
    "split_and_join": lambda labels: join_units(split_units(labels)),
    "rename_and_align": rename_and_align,
    "drop_event": add_and_drop_event,
    "empty_edit": lambda labels: apply_edit(labels, Edit(id="1", action="none")),
    "edit_and_undo": remove_and_restore,
    "remap_spans": lambda labels: remap_spans(remap_spans(labels, TEXT, f"So. {TEXT}"), f"So. {TEXT}", TEXT),
    "overlay": lambda labels: overlay_annotations(annotate_all_units(labels), Annotation(Labels())),
    "adjudicated_gold": lambda labels: derive_gold(adjudications=[annotate_all_units(labels)]),
    "agreed_gold": lambda labels: derive_gold(submissions=[[annotate_all_units(labels)]] * 2),
}


def test_the_registry_has_every_layer():
    assert tuple(spec.name for spec in LAYER_SPECS) == LAYERS


@pytest.mark.parametrize("name", TRANSFORMATIONS)
@settings(max_examples=10)
@given(labels=draw_populated_labels())
def test_transformation_keeps_every_field(name, labels):
    assert TRANSFORMATIONS[name](labels) == labels


@settings(max_examples=10)
@given(labels=draw_populated_labels())
def test_submission_drops_only_confidences(labels):
    without_confidences = {layer: {"__all__": {"confidence"}} for layer in LAYERS}
    submitted = build_submission(labels, tuple(split_units(labels))).labels
    assert submitted.model_dump(exclude=without_confidences) == labels.model_dump(exclude=without_confidences)
