"""Comparison of several sources' labels for one document: their shared event ids, and their overlay."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import count
from string import ascii_uppercase
from typing import Any

from whenwhy.backend.labels.differences import Difference as Difference
from whenwhy.backend.labels.gold import get_agreement_key
from whenwhy.backend.labels.matching import match_events, rename_events
from whenwhy.backend.labels.schema import (
    LAYERS,
    Answer,
    CausalLink,
    Context,
    Event,
    FrozenModel,
    Labels,
    Layer,
    TemporalLink,
)
from whenwhy.backend.labels.units import split_units
from whenwhy.backend.temporal.graph import TemporalGraph


class _OverlayItem(FrozenModel):
    only: str | None = None
    """The letters of the sources that have this item, unless all of them do."""


class OverlayEvent(_OverlayItem, Event):
    """An event in an overlay."""


class OverlayTemporalLink(_OverlayItem, TemporalLink):
    """A temporal link in an overlay."""


class OverlayCausalLink(_OverlayItem, CausalLink):
    """A causal link in an overlay."""


class OverlayContext(_OverlayItem, Context):
    """A time or a location in an overlay."""


class OverlayAnswer(_OverlayItem, Answer):
    """An answer in an overlay."""


class Overlay(FrozenModel):
    """The union of several sources' labels. A layer that no source has is None."""

    events: tuple[OverlayEvent, ...] | None = None
    temporal: tuple[OverlayTemporalLink, ...] | None = None
    causal: tuple[OverlayCausalLink, ...] | None = None
    context: tuple[OverlayContext, ...] | None = None
    answers: tuple[OverlayAnswer, ...] | None = None
    context_covers: tuple[str, ...]


_OVERLAY_TYPES: dict[Layer, type[_OverlayItem]] = {
    "events": OverlayEvent,
    "temporal": OverlayTemporalLink,
    "causal": OverlayCausalLink,
    "context": OverlayContext,
    "answers": OverlayAnswer,
}


class ReviewSources(dict[str, Labels]):
    """The labels that a review compares, by source name, and the function that lists its open questions."""

    def __init__(self, sources: Mapping[str, Labels], list_differences: Callable[[], list[Difference]]) -> None:
        super().__init__(sources)
        self.list_differences = list_differences


class SourceComparison:
    """Sources whose matching events share one id. An event that matches one of `known_events` takes its id."""

    def __init__(self, sources: Mapping[str, Labels], known_events: Sequence[Event] = ()) -> None:
        self.events = {event.id: event for event in known_events}
        self.sources = {}
        self._list_differences = sources.list_differences if isinstance(sources, ReviewSources) else list
        self._original_ids: dict[str, tuple[str, str]] = {}
        for name, labels in sources.items():
            ids = match_events(labels.events or (), list(self.events.values()))
            for event in (event for event in labels.events or () if event.id not in ids):
                ids[event.id] = next(id_ for n in count() if (id_ := event.id + "'" * n) not in self.events)
                self.events[ids[event.id]] = event.model_copy(update={"id": ids[event.id]})
            self._original_ids = {new: (name, old) for old, new in ids.items()} | self._original_ids
            self.sources[name] = rename_events(labels, ids)
        self.letters = {name: ascii_uppercase[n % 26] + "'" * (n // 26) for n, name in enumerate(sources)}

    def get_sources_with_layer(self, layer: Layer) -> dict[str, Labels]:
        """Return the sources that have `layer`, by name."""
        return {name: labels for name, labels in self.sources.items() if layer in labels.layers}

    def build_overlay(self) -> Overlay:
        """Merge all sources' labels for the editor, and mark each item that some source lacks."""
        layers: dict[str, Any] = {}
        for layer in LAYERS:
            sources = self.get_sources_with_layer(layer)
            if not sources:
                continue
            letters_by_key: dict[object, tuple[Any, list[str]]] = {}
            for name, labels in reversed(sources.items()):  # the last source determines the layout
                for item in filter(_is_drawn, getattr(labels, layer)):
                    letters_by_key.setdefault(item.key, (item, []))[1].insert(0, self.letters[name])
            # The items are already valid, and a disambiguated event id may exceed the maximum length of a name.
            construct_item = _OVERLAY_TYPES[layer].model_construct
            layers[layer] = [
                construct_item(**vars(item), only="".join(letters) if len(letters) < len(sources) else None)
                for item, letters in letters_by_key.values()
            ]
        judged_ids = {event_id for labels in self.sources.values() for event_id in labels.judged_events}
        return Overlay(**layers, context_covers=tuple(sorted(judged_ids)))

    def has_differences(self) -> bool:
        """Return whether two sources differ on a unit that both cover. How an order is written does not count."""
        keys_by_unit: dict[str, set[Hashable]] = defaultdict(set)
        for labels in self.sources.values():
            for unit, value in split_units(labels).items():
                if unit == "temporal":
                    graph = TemporalGraph.from_links(value.items, list(self.events), partial=True)
                    keys_by_unit[unit].add((*graph.later, *graph.simultaneous, *graph.cyclic))
                else:
                    keys_by_unit[unit].add(get_agreement_key(unit, tuple(filter(_is_drawn, value.items))))
        return any(len(keys) > 1 for keys in keys_by_unit.values())

    def get_original_id(self, event_id: str) -> tuple[str, str]:
        """Return the name of the first source that has the event, and its id there."""
        return self._original_ids[event_id]

    def list_differences(self) -> list[Difference]:
        """List the open questions of the review that the sources belong to. Other sources have none."""
        return self._list_differences()


def _is_drawn(item: object) -> bool:
    return not isinstance(item, CausalLink) or item.relation != "none"
