"""Gold, derived from adjudications, submissions and the reference: the graphs pair by pair, the rest unit by unit."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from whenwhy.backend.labels.layers import Items
from whenwhy.backend.labels.matching import get_event_identity
from whenwhy.backend.labels.schema import GRAPH_LAYERS, Event, Labels
from whenwhy.backend.labels.units import (
    Annotation,
    Unit,
    Units,
    UnitValue,
    join_units,
    overlay_annotations,
    split_units,
)
from whenwhy.backend.labels.voting import GraphSources, Quorum, merge_causes, merge_orders

_MERGERS = {"temporal": merge_orders, "causal": merge_causes}


@dataclass(frozen=True)
class ReviewAnnotation(Annotation):
    """An adjudication that was made on Review, where gold was on screen.

    A link or a submitted unit that it lacks was removed or left open there, so no earlier source supplies it. Earlier
    sources still supply the pairs that they judge unrelated, which Review does not draw.
    """

    submission_count: int = 0
    """The number of the document's submissions that were under review."""


def get_covered_layers(annotation: Annotation) -> set[str]:
    """Return the layers in which `annotation` covers at least one unit."""
    units = split_units(annotation.labels) if annotation.covers is None else annotation.covers
    return {Unit(unit).layer for unit in units}


def derive_gold(
    *,
    adjudications: Sequence[Annotation] = (),
    submissions: Sequence[Sequence[Annotation]] = (),
    references: Sequence[Annotation] = (),
    needed: int | Mapping[str, int] = 1,
    majority_layers: Sequence[str] = (),
) -> Labels:
    """Take each pair or unit from the latest adjudication that judges it, else the submitters, else the reference.

    Annotations come newest first, and `submissions` holds one list for each annotator. What submitters judge is gold
    once `needed` of them have, and all agree, or in `majority_layers` more than half. Until then it is not judged.
    `needed` is one count for all layers, or a count by layer that defaults to 1.
    """
    if not adjudications and not submissions:
        return overlay_annotations(*references)

    def get_quorum(layer: str) -> Quorum:
        return Quorum(needed if isinstance(needed, int) else needed.get(layer, 1), layer in majority_layers)

    event_sources = [_get_latest_events(annotations) for annotations in (adjudications, references, *submissions)]
    adjudicated_events, reference_events, *submitted_events = event_sources
    votes = [value for value in submitted_events if value]
    events = adjudicated_events or (_elect_value("events", votes, get_quorum("events")) if votes else reference_events)
    event_items = events.items if events else None

    adjudicated_units = _align_adjudications(adjudications, event_items)
    submitted_units = [get_latest_units(annotations, event_items) for annotations in submissions]
    reference_units = get_latest_units(references, event_items)

    review_indexes = [index for index, other in enumerate(adjudications) if isinstance(other, ReviewAnnotation)]
    reviewed_layers = {layer for index in review_indexes for layer in get_covered_layers(adjudications[index])}

    gold_units: Units = {"events": events} if events else {}
    for unit in dict.fromkeys(u for units in (reference_units, *submitted_units, *adjudicated_units) for u in units):
        adjudicated, submitted, reference = (
            [units[unit] for units in source_units if unit in units]
            for source_units in (adjudicated_units, submitted_units, [reference_units])
        )
        quorum = get_quorum(Unit(unit).layer)
        if unit in GRAPH_LAYERS:
            indexes = [index for index, units in enumerate(adjudicated_units) if unit in units]
            review_index = next((rank for rank, index in enumerate(indexes) if index in review_indexes), None)
            value = _merge_graph_unit(unit, adjudicated, submitted, reference, event_items or (), quorum, review_index)
        elif submitted and not adjudicated:
            value = None if Unit(unit).layer in reviewed_layers else _elect_value(unit, submitted, quorum)
        else:
            value = (adjudicated or reference)[0]
        if value:
            gold_units[unit] = value
    return join_units(gold_units)


def _align_adjudications(adjudications: Sequence[Annotation], events: Sequence[Event] | None) -> list[Units]:
    """Return each adjudication's units, without those that a later one by its author replaces.

    Another author's adjudication fills the pairs that a later one leaves open, and so does a review.
    """
    replaced_units: dict[str | None, set[str]] = defaultdict(set)
    aligned_units = []
    for annotation in adjudications:
        units = annotation.align_units(events)
        if not isinstance(annotation, ReviewAnnotation):
            units = {unit: value for unit, value in units.items() if unit not in replaced_units[annotation.author]}
            replaced_units[annotation.author].update(units)
        aligned_units.append(units)
    return aligned_units


def _merge_graph_unit(
    layer: str,
    adjudicated: Sequence[UnitValue],
    submitted: Sequence[UnitValue],
    reference: Sequence[UnitValue],
    events: Sequence[Event],
    quorum: Quorum,
    review_index: int | None,
) -> UnitValue | None:
    """Merge one graph layer. A source that decides it alone is returned as it was stated."""
    first, *others = (*adjudicated, *submitted, *reference)
    is_decisive = bool(adjudicated) or not submitted or len(submitted) == quorum.annotator_count == 1
    if is_decisive and (
        (first.is_partial and not others) or (not first.is_partial and len(first.origin.event_ids) == len(events))
    ):
        return first
    origins = [[value.origin for value in values] for values in (adjudicated, submitted, reference)]
    sources = GraphSources(origins[0], origins[1], origins[2], review_index)
    merged = _MERGERS[layer](sources, Labels(events=tuple(events)), quorum)
    return UnitValue(merged.links, first.origin, merged.is_partial) if merged else None


def _get_latest_events(annotations: Sequence[Annotation]) -> UnitValue | None:
    return next((UnitValue(a.events, a.labels) for a in annotations if a.events is not None), None)


def get_latest_units(annotations: Sequence[Annotation], events: Sequence[Event] | None) -> Units:
    """Return each unit from the first of `annotations` that covers it, under the ids of `events`."""
    units: Units = {}
    for annotation in reversed(annotations):
        units |= annotation.align_units(events)
    return units


def _elect_value(unit: str, values: Sequence[UnitValue], quorum: Quorum) -> UnitValue | None:
    """Return the first of the `values` that reach `quorum`, if any do."""
    supporters = defaultdict(list)
    for value in values:
        supporters[get_agreement_key(unit, value.items)].append(value)
    leading = max(supporters.values(), key=len)
    is_elected = 2 * len(leading) > len(values) if quorum.by_majority else len(supporters) == 1
    return leading[0] if is_elected and len(values) >= quorum.annotator_count else None


def get_agreement_key(unit: str, items: Items) -> Hashable:
    """Return the value that is equal for two annotators exactly when they agree on `unit`."""
    if unit == "events":
        return tuple(sorted(str(get_event_identity(event)) for event in items))
    return frozenset(item.key for item in items)
