"""The registry of label layers. Transformations copy labels through it, so that they drop no layer and no field."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from whenwhy.backend.labels.schema import Labels, Layer

Items = tuple[Any, ...]


@dataclass(frozen=True)
class LayerSpec:
    """What a transformation needs to know about one layer's items."""

    name: Layer
    event_fields: tuple[str, ...] = ()
    """The fields that hold an event's id. An item is dropped with its event."""
    optional_event_fields: tuple[str, ...] = ()
    """The fields that may hold an event's id, and are cleared if that event is dropped."""
    unit_field: str | None = None
    """The field that says which unit an item belongs to. Without one, the whole layer is one unit."""
    has_spans: bool = False


LAYER_SPECS = (
    LayerSpec("events", event_fields=("id",), optional_event_fields=("same_as",), has_spans=True),
    LayerSpec("temporal", event_fields=("source", "target")),
    LayerSpec("causal", event_fields=("source", "target")),
    LayerSpec("context", event_fields=("event",), unit_field="event", has_spans=True),
    LayerSpec("answers", unit_field="question"),
)


def map_layers(labels: Labels, transform: Callable[[LayerSpec, Items], Items], **other_fields: Any) -> Labels:
    """Return a copy of `labels` with `transform` applied to each judged layer, and with `other_fields` replaced."""
    layers: dict[str, Any] = {
        spec.name: transform(spec, items) for spec in LAYER_SPECS if (items := getattr(labels, spec.name)) is not None
    }
    return labels.model_copy(update={**layers, **other_fields})
