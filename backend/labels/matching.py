"""Event identity across sources: the one matcher that gold, scores and the workbench share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from whenwhy.backend.labels.layers import Items, LayerSpec, map_layers
from whenwhy.backend.labels.schema import Event, Labels, Span
from whenwhy.backend.temporal.links import restrict_links


def normalize_text(text: str) -> str:
    """Fold case and white space."""
    return " ".join(text.casefold().split())


def get_event_identity(event: Event) -> Span | str:
    """Return the event's span, or without one its normalized text, which renaming does not change."""
    return event.span or normalize_text(event.text)


def match_events(events: Sequence[Event], other_events: Sequence[Event]) -> dict[str, str]:
    """Match `events` to `other_events` one to one, and return the ids. Sources number freely, so ids only break
    ties.
    """
    pairs: dict[str, str] = {}
    unmatched_events = {event.id: event for event in other_events}

    def pair_by(key: Callable[[Event], Hashable], *, unless_both_have_spans: bool = False) -> None:
        candidates = defaultdict(list)
        for event in unmatched_events.values():
            candidates[key(event)].append(event)
        for event in (event for event in events if event.id not in pairs):
            for other in candidates[key(event)]:
                if other.id in unmatched_events and not (unless_both_have_spans and event.span and other.span):
                    pairs[event.id] = unmatched_events.pop(other.id).id
                    break

    pair_by(lambda event: (get_event_identity(event), event.id))
    if len(pairs) == min(len(events), len(other_events)):
        return pairs
    pair_by(get_event_identity)
    overlaps = [
        (overlap, event.id, other.id)
        for event in events
        if event.span and event.id not in pairs
        for other in unmatched_events.values()
        if other.span and (overlap := _compute_overlap(event.span, other.span)) > 0
    ]
    for _, event_id, other_id in sorted(overlaps, reverse=True):
        if event_id not in pairs and other_id in unmatched_events:
            pairs[event_id] = unmatched_events.pop(other_id).id
    pair_by(lambda event: normalize_text(event.text), unless_both_have_spans=True)
    pair_by(lambda event: normalize_text(event.name), unless_both_have_spans=True)
    return pairs


def _compute_overlap(a: Span, b: Span) -> float:
    return (min(a[1], b[1]) - max(a[0], b[0])) / (max(a[1], b[1]) - min(a[0], b[0]))


def rename_events(labels: Labels, ids: Mapping[str, str]) -> Labels:
    """Rename the events of `labels` by `ids` (old id to new id), and drop those that it omits with all their items."""
    if all(ids.get(event_id) == event_id for event_id in labels.event_ids):
        return labels

    def rename_items(spec: LayerSpec, items: Items) -> Items:
        id_fields = (*spec.event_fields, *spec.optional_event_fields)
        if spec.name == "temporal":
            items = restrict_links(items, ids)
        return tuple(
            item.model_copy(update={name: ids.get(getattr(item, name)) for name in id_fields})
            for item in items
            if all(getattr(item, name) in ids for name in spec.event_fields)
        )

    covers = labels.context_covers and tuple(ids[event_id] for event_id in labels.context_covers if event_id in ids)
    return map_layers(labels, rename_items, context_covers=covers)


def align_labels(labels: Labels, events: Sequence[Event]) -> Labels:
    """Restrict `labels` to the events that match `events`, under the ids of those."""
    return rename_events(labels, match_events(labels.events or (), events))
