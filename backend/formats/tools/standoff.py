"""The span-based document model that brat, TimeML and Label Studio share.

`StandoffBuilder` converts a file's spans and links to labels, and `convert_to_standoff` prepares a record for
export.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count
from typing import Any

from pydantic import Field

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import ITEM_FIELDS, Record, WarningCollector, count_field_values
from whenwhy.backend.formats.tools import relations
from whenwhy.backend.labels.matching import rename_events
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import (
    CONTEXT_KINDS,
    INTERVALS,
    MAX_EVENTS,
    CausalLink,
    Context,
    ContextKind,
    Event,
    FrozenModel,
    GraphLayer,
    Interval,
    Labels,
    Layer,
    Link,
    Name,
    Span,
    TemporalLink,
)

STANDOFF_FEATURES = (
    *("events", "temporal", "causal", "context", "text", "title", "date", "split", "partial_layers"),
    *ITEM_FIELDS,
)
"""The features that every standoff format holds, natively or in `StandoffMetadata`."""
_CONTEXT_TAGS: dict[str, ContextKind] = {
    **dict.fromkeys(("time", "timex", "timex3", "date", "datetime"), "time"),
    **dict.fromkeys(("location", "place", "loc", "gpe"), "location"),
}
_ENTITY_TAGS = ("person", "per", "people", "organization", "organisation", "org", "entity", "misc", "money", "signal")


@dataclass(frozen=True)
class Mention:
    """The offsets of an annotation as its file gives them, with the text that the file quotes for it."""

    location: str
    parts: Sequence[Span]
    quote: str | None


def _iterate_offset_conventions(text: str) -> Iterator[Callable[[int], int]]:
    """Yield converters from a file's offsets to indices in `text`, one for each counting convention.

    The conventions are: code points, CRLF as one character, LF as two, UTF-16 code units, and a counted BOM.
    """
    yield lambda offset: offset
    for pattern, shift in ((r"\r\n", -1), (r"(?<!\r)\n|\r(?!\n)", 1), ("[\U00010000-\U0010ffff]", 1)):
        starts = [match.start() + index * shift for index, match in enumerate(re.finditer(pattern, text))]
        if starts:
            yield lambda offset, starts=starts, shift=shift: offset - shift * bisect_left(starts, offset)  # type: ignore[misc]
    yield lambda offset: offset - 1


def _remove_whitespace(text: str) -> str:
    """Remove the whitespace from `text`, including newlines that Label Studio quotes as a backslash and n."""
    return "".join(text.replace("\\n", "").replace("\\r", "").split())


def _find_span_error(text: str, mention: Mention, convert_offset: Callable[[int], int]) -> str | None:
    """Return why `mention` does not match `text` under `convert_offset`, or None if it matches."""
    parts = [(convert_offset(start), convert_offset(end)) for start, end in mention.parts]
    offsets = ";".join(f"{start} {end}" for start, end in mention.parts[:9])
    total_length = sum(end - start for start, end in parts)
    if total_length > len(text) or not all(0 <= start < end <= len(text) for start, end in parts):
        return f"the span {offsets} does not fit a text of {len(text):,} characters"
    span_text = " ".join(text[start:end] for start, end in parts)
    if not span_text.strip():
        return f"the span {offsets} holds only white space"
    if mention.quote is not None and _remove_whitespace(span_text) != _remove_whitespace(mention.quote):
        return f"the span {offsets} holds '{truncate_text(span_text)}', not '{truncate_text(mention.quote)}'"
    return None


def resolve_offsets(text: str, mentions: Sequence[Mention]) -> list[Span]:
    """Return the span in `text` of each of `mentions`, by the first convention under which all quotes match.

    The parts of a discontinuous mention merge into one span.
    """
    first_error = None
    for convert_offset in _iterate_offset_conventions(text):
        error = next(
            (
                f"{mention.location}: {message}"
                for mention in mentions
                if (message := _find_span_error(text, mention, convert_offset))
            ),
            None,
        )
        if not error:
            return [
                (convert_offset(min(mention.parts)[0]), convert_offset(max(end for _, end in mention.parts)))
                for mention in mentions
            ]
        first_error = first_error or error
        if text.startswith("\ufeff") or any(mention.quote is None for mention in mentions):
            break
    raise UserError(first_error)


class StandoffMetadata(FrozenModel):
    """What these formats cannot represent, stored in a field that their tools preserve. It is optional on import."""

    id: Name | None = None
    title: str | None = None
    layers: tuple[Layer, ...] = ()
    """The layers that were judged, including empty ones."""
    ids: dict[str, Name] = Field(default_factory=dict)
    """The original id of each event whose exported id differs, by exported id."""
    context_covers: tuple[str, ...] | None = None
    listed: bool = False
    """The document has no passage: the text only lists its events."""
    predicted: bool = False
    """The labels are a run's predictions."""
    date: str | None = None
    split: str | None = None
    partial_layers: tuple[GraphLayer, ...] | None = None
    """None selects the format's default."""
    attributes: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By exported event id."""
    same_as: dict[str, str] = Field(default_factory=dict)
    """By exported event id."""
    intervals: dict[str, Interval] = Field(default_factory=dict)
    """By `_get_link_key`."""
    values: dict[str, str] = Field(default_factory=dict)
    """Normalized time values, by the exported ids of the event and the time, separated by a space."""

    @property
    def prediction(self) -> Prediction | None:
        """The value for `Record.prediction`."""
        return Prediction() if self.predicted else None


def _get_link_key(link: Link) -> str:
    """Return a key that, unlike `Link.key`, keeps the direction, on which an interval depends."""
    return f"{link.source} {link.target} {link.relation}"


@dataclass
class StandoffBuilder:
    """Collects the spans and the links of one document, and builds its labels."""

    text: str
    warnings: WarningCollector
    events: dict[str, Event] = field(default_factory=dict)
    _values: dict[str, tuple[ContextKind, Span, object]] = field(default_factory=dict)
    _canonical_ids: dict[str, str | None] = field(default_factory=dict)
    """For each id, the first id of the same kind on the same span, or None if the span was omitted."""
    _ids_by_span: dict[tuple[ContextKind | None, Span], str] = field(default_factory=dict)
    _links: dict[tuple[str, ...], Link] = field(default_factory=dict)
    _context: dict[tuple[str, str], Context] = field(default_factory=dict)

    def __contains__(self, span_id: str) -> bool:
        return span_id in self._canonical_ids

    def add_span(self, span_id: str, tag: str, span: Span, label: str | None = None, confidence: object = None) -> None:
        """Add `span` as an event, unless `tag` is that of a time, a location or another named entity."""
        if span_id in self._canonical_ids:
            raise UserError(f"the id {span_id} is used twice")
        tag = tag.strip()
        if tag.lower() in _ENTITY_TAGS:
            self._canonical_ids[span_id] = None
            self.warnings.record_omission(f"{tag} span", "of no event, time or place")
            return
        kind = _CONTEXT_TAGS.get(tag.lower())
        self._canonical_ids[span_id] = self._ids_by_span.setdefault((kind, span), span_id)
        if self._canonical_ids[span_id] != span_id:
            return
        if kind:
            self._values[span_id] = (kind, span, confidence)
            return
        fields = {"id": span_id, "text": self.text[span[0] : span[1]], "span": span, "label": label}
        self.events[span_id] = Event.model_validate(fields | {"confidence": confidence})
        if len(self.events) > MAX_EVENTS:
            raise UserError(f"there are more than {MAX_EVENTS:,} events; split the document")

    def add_alias(self, alias: str, span_id: str) -> None:
        """Let links refer to `span_id` as `alias`."""
        self._canonical_ids[alias] = self._canonical_ids[span_id]

    def add_link(
        self, label: str, source: str, target: str, scheme: relations.Scheme = relations.map_label, score: object = None
    ) -> None:
        """Add a link. Between an event and a time or location it is context, unless `label` means before or after."""
        source_id, target_id = self._canonical_ids[source], self._canonical_ids[target]
        if source_id and target_id and (source_id in self.events) != (target_id in self.events):
            event, value = (source_id, target_id) if source_id in self.events else (target_id, source_id)
            kind, span, confidence = self._values[value]
            if label.upper() not in ("BEFORE", "AFTER", "IBEFORE", "IAFTER", "VAGUE", "NONE", "UNKNOWN"):
                fields = {"event": event, "kind": kind, "text": self.text[span[0] : span[1]], "span": span}
                self._context[event, value] = Context.model_validate(
                    fields | {"confidence": confidence if score is None else score}
                )
            else:
                self.warnings.record_omission("link", "putting an event before or after a time")
        elif source_id not in self.events or target_id not in self.events or source_id == target_id:
            self.warnings.record_omission("link", "not between two events")
        elif links := relations.build_links(label, source_id, target_id, scheme, score):
            for link in links:
                self._links.setdefault(link.key, link)
        else:
            self.warnings.record_omission(f"{label or 'unlabelled'} link", "of no known order or cause")

    def build_labels(self, metadata: StandoffMetadata) -> Labels:
        """Build the labels. A layer, or an event's context, was judged if it is non-empty or `metadata` lists it."""
        unlinked_count = len(self._values) - len({value for _, value in self._context})
        self.warnings.record_change("Left out", "time or place span", "linked to no event", unlinked_count)
        if not self.events and "events" not in metadata.layers:
            return Labels()
        self._restore_item_fields(metadata)
        events = sorted(self.events.values(), key=lambda event: event.span or (0, 0))
        covered_ids = {value.event for value in self._context.values()}
        if "context" in metadata.layers:
            covered_ids.update(self.events if metadata.context_covers is None else metadata.context_covers)
        covers = tuple(event.id for event in events if event.id in covered_ids)
        temporal = tuple(link for link in self._links.values() if isinstance(link, TemporalLink))
        causal = tuple(link for link in self._links.values() if isinstance(link, CausalLink))
        labels = Labels(
            events=tuple(event.model_copy(update={"span": None}) if metadata.listed else event for event in events),
            temporal=temporal if temporal or "temporal" in metadata.layers else None,
            causal=causal if causal or "causal" in metadata.layers else None,
            context=tuple(self._context.values()) if covers else None,
            context_covers=covers if 0 < len(covers) < len(events) else None,
        )
        for layer in metadata.partial_layers or ():
            labels = labels.set_partial(layer, layer in labels.layers)
        if metadata.listed and labels.context:
            values = (value.model_copy(update={"span": None}) for value in labels.context)
            labels = labels.model_copy(update={"context": tuple({value.key: value for value in values}.values())})
        ids = {event_id: metadata.ids.get(event_id, event_id) for event_id in self.events}
        return rename_events(labels, ids) if len(set(ids.values())) == len(ids) else labels

    def _restore_item_fields(self, metadata: StandoffMetadata) -> None:
        """Copy the fields in `metadata` to their items. An item may have been deleted or changed since the export."""
        for event_id in self.events.keys() & (metadata.attributes.keys() | metadata.same_as.keys()):
            same_as = metadata.same_as.get(event_id)
            if same_as and same_as not in self.events:
                self.warnings.record_omission("same_as reference", "to a deleted event")
                same_as = None
            fields = {"attributes": metadata.attributes.get(event_id), "same_as": same_as}
            self.events[event_id] = Event.model_validate(dict(self.events[event_id]) | fields)
        restored_keys = set()
        for key, link in self._links.items():
            if (interval := metadata.intervals.get(_get_link_key(link))) in INTERVALS.get(link.relation, ()):
                self._links[key] = link.model_copy(update={"interval": interval})
                restored_keys.add(key)
        self.warnings.record_omission(
            "interval", "whose link was changed or deleted", len(metadata.intervals) - len(restored_keys)
        )
        for context_key, context in self._context.items():
            if value := metadata.values.get(" ".join(context_key)):
                self._context[context_key] = Context.model_validate(dict(context) | {"value": value})


@dataclass(frozen=True)
class StandoffDocument:
    """A record prepared for export: every item has a span, and events have ids in the format's syntax."""

    text: str
    labels: Labels
    values: dict[tuple[ContextKind, Span | None], str]
    """The id of each time or location. Several events may share one."""
    metadata: StandoffMetadata


def convert_to_standoff(
    record: Record,
    warnings: WarningCollector,
    prefixes: tuple[str, str],
    kinds: Collection[str] = CONTEXT_KINDS,
    accept_span: Callable[[Span], bool] | None = None,
) -> StandoffDocument:
    """Prepare `record` for export, and count in `warnings` the items that are dropped.

    `prefixes` start the ids of events and of context values. `kinds` are the context kinds that the format
    supports. `accept_span` is called once for each span, events first.
    """
    document, labels = record.document, record.labels
    text, is_listed = document.text, not document.text and bool(labels.events)
    if is_listed:
        text, labels = _build_event_list_text(labels)

    def keep_span(noun: str, span: Span | None) -> bool:
        if span and (not accept_span or accept_span(span)):
            return True
        warnings.record_omission(noun, "overlapping another" if span else "with no span")
        return False

    event_ids = [event.id for event in labels.events or () if keep_span("event", event.span)]
    reusable_ids = {
        event_id
        for event_id in event_ids
        if event_id.startswith(prefixes[0]) and _is_number(event_id[len(prefixes[0]) :])
    }
    unused_ids = (event_id for number in count(1) if (event_id := f"{prefixes[0]}{number}") not in reusable_ids)
    ids = {event_id: event_id if event_id in reusable_ids else next(unused_ids) for event_id in event_ids}
    for noun, links in (("order link", labels.temporal), ("causal link", labels.causal)):
        omitted_count = sum(not {link.source, link.target} <= ids.keys() for link in links or ())
        warnings.record_omission(noun, "of events that were left out", omitted_count)
    same_as_count = count_field_values((event for event in labels.events or () if event.id in ids), "same_as")
    original_context, labels = labels.context or (), rename_events(labels, ids)
    events = labels.events or ()
    warnings.record_omission(
        "same_as reference", "to an event that was left out", same_as_count - count_field_values(events, "same_as")
    )
    warnings.record_omission(
        "context value", "of events that were left out", len(original_context) - len(labels.context or ())
    )

    values: dict[tuple[ContextKind, Span | None], str] = {}
    unused_ids = unused_ids if prefixes[0] == prefixes[1] else (f"{prefixes[1]}{number}" for number in count(1))
    context, incomplete_ids = [], set()
    for value in labels.context or ():
        if value.kind not in kinds:
            warnings.record_omission("place", "that this format cannot mark")
        elif (value.kind, value.span) in values or keep_span("context value", value.span):
            values[value.kind, value.span] = values.get((value.kind, value.span)) or next(unused_ids)
            context.append(value)
            continue
        incomplete_ids.add(value.event)
    covers = tuple(event_id for event_id in labels.judged_events if event_id not in incomplete_ids)
    metadata = StandoffMetadata(
        layers=tuple(layer for layer in labels.layers if layer != "answers"),
        ids={exported_id: original_id for original_id, exported_id in ids.items() if exported_id != original_id},
        context_covers=covers if labels.context is not None and len(covers) < len(ids) else None,
        listed=is_listed,
        predicted=record.prediction is not None,
        partial_layers=labels.partial_layers or None,
        attributes={event.id: event.attributes for event in events if event.attributes},
        same_as={event.id: event.same_as for event in events if event.same_as},
        intervals={_get_link_key(link): link.interval for link in labels.temporal or () if link.interval},
        values={f"{item.event} {values[item.kind, item.span]}": item.value for item in context if item.value},
    )
    return StandoffDocument(text, labels.model_copy(update={"context": tuple(context)}), values, metadata)


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 9 and not text.startswith("0")


def _build_event_list_text(labels: Labels) -> tuple[str, Labels]:
    """Return a text with a line for each event and then each context value, and `labels` with spans into it."""
    events, context = labels.events or (), labels.context
    lines = [event.text for event in events] + [value.text for value in context or ()]
    starts = accumulate((len(line) + 1 for line in lines), initial=0)
    spans = ((start, start + len(line)) for start, line in zip(starts, lines, strict=False))
    layers = {
        "events": tuple(event.model_copy(update={"span": next(spans)}) for event in events),
        "context": context and tuple(value.model_copy(update={"span": next(spans)}) for value in context),
    }
    return "\n".join(lines) + "\n", labels.model_copy(update=layers)
