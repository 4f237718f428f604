"""Units: the parts of a document's labels that are covered, submitted and agreed on separately.

They are named `events`, `temporal`, `causal`, `context:EVENT` and `answers:QUESTION`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from whenwhy.backend.labels.layers import LAYER_SPECS, Items
from whenwhy.backend.labels.matching import align_labels
from whenwhy.backend.labels.schema import GRAPH_LAYERS, Event, Labels


class Unit(str):
    """The name of a unit. It is a `str`, so it is stored and sent to the editor as its name."""

    __slots__ = ()

    @classmethod
    def for_context(cls, event_id: str) -> "Unit":
        """Return the unit of one event's times and places."""
        return cls(f"context:{event_id}")

    @classmethod
    def for_answer(cls, question_id: str) -> "Unit":
        """Return the unit of one question's answer."""
        return cls(f"answers:{question_id}")

    @property
    def layer(self) -> str:
        return self.partition(":")[0]

    @property
    def item_id(self) -> str:
        """The id of the event or the question. It is empty if the unit is a whole layer."""
        return self.partition(":")[2]


@dataclass(frozen=True, slots=True)
class UnitValue:
    """One unit's items, and the labels that they were taken from."""

    items: Items
    origin: Labels = field(compare=False, repr=False)
    is_partial: bool = False
    """Whether the unit is a partial graph layer."""


Units = dict[str, UnitValue]


def split_units(labels: Labels) -> Units:
    """Return the units that `labels` judges, by name."""
    items_by_unit: dict[str, list[Any]] = {}
    for spec in LAYER_SPECS:
        items = getattr(labels, spec.name)
        if spec.name == "context":  # an event can be judged to have no time or place
            items_by_unit.update((Unit.for_context(event_id), []) for event_id in labels.judged_events)
        if spec.unit_field:
            for item in items or ():
                items_by_unit.setdefault(Unit(f"{spec.name}:{getattr(item, spec.unit_field)}"), []).append(item)
        elif items is not None:
            items_by_unit[Unit(spec.name)] = items
    return {unit: UnitValue(tuple(items), labels, labels.is_partial(unit)) for unit, items in items_by_unit.items()}


def join_units(units: Mapping[str, UnitValue]) -> Labels:
    """Invert `split_units`. Without the events unit, every layer that refers to events is dropped.

    A field of `Labels` that belongs to no layer is copied from the origin of the events.
    """
    events = units.get("events")
    base = events.origin if events else next((value.origin for value in units.values()), Labels())
    event_ids = [event.id for event in events.items] if events else []
    judged_ids = tuple(event_id for event_id in event_ids if Unit.for_context(event_id) in units)
    fields: dict[str, Any] = {"context_covers": judged_ids if 0 < len(judged_ids) < len(event_ids) else None}
    for spec in LAYER_SPECS:
        if spec.event_fields and not events:
            layer_units = []
        elif spec.name == "context":
            layer_units = [units[Unit.for_context(event_id)] for event_id in judged_ids]
        else:
            layer_units = [value for unit, value in units.items() if Unit(unit).layer == spec.name]
        fields[spec.name] = tuple(item for value in layer_units for item in value.items) if layer_units else None
    partial_layers = tuple(layer for layer in GRAPH_LAYERS if events and layer in units and units[layer].is_partial)
    return base.model_copy(update=fields | {"partial_layers": partial_layers or None})


@dataclass(frozen=True)
class Annotation:
    """Labels whose author asserts the units in `covers`, or all of them. The events identify the other items."""

    labels: Labels
    covers: Collection[str] | None = None
    author: str | None = field(default=None, compare=False)

    @property
    def events(self) -> tuple[Event, ...] | None:
        """The events, if the annotation asserts that these are all of them."""
        return self.labels.events if self.covers is None or "events" in self.covers else None

    def align_units(self, events: Sequence[Event] | None) -> Units:
        """Return the covered units, other than the events unit, under the ids of `events`."""
        labels = self.labels
        if self.covers is not None:
            kept_units = {"events", *self.covers}
            labels = join_units({unit: value for unit, value in split_units(labels).items() if unit in kept_units})
        units = split_units(align_labels(labels, events or ()))
        units.pop("events", None)
        return units


def overlay_annotations(*annotations: Annotation) -> Labels:
    """Take each unit from the first of `annotations` that covers it."""
    if len(annotations) == 1 and annotations[0].covers is None:
        return annotations[0].labels
    candidates = [annotation for annotation in annotations if annotation.events is not None] or annotations
    origin = next((annotation.labels for annotation in candidates if annotation.labels.events is not None), Labels())
    units: Units = {} if origin.events is None else {"events": UnitValue(origin.events, origin)}
    for annotation in annotations:
        units = annotation.align_units(origin.events) | units
    return join_units(units)
