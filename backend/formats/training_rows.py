"""One flat JSON line for each event with gold context, which Hugging Face `datasets` loads as it is."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from whenwhy.backend.errors import format_count
from whenwhy.backend.formats.base import (
    UNSUPPORTED_REASON,
    Format,
    Record,
    Warn,
    WarningCollector,
    count_field_values,
)
from whenwhy.backend.formats.graphs.items import group_context
from whenwhy.backend.labels.schema import CONTEXT_KINDS, Context, Document, Event, Span
from whenwhy.backend.text.windows import EventWindow

MAX_WHOLE_PASSAGE_LENGTH = 10_000
"""Characters. The rows of a longer passage hold only the window around their event."""
_NO_SPAN = (-1, -1)
"""The span of a value that has none, so that every column has one type on every line."""


def write_training_rows(records: Iterable[Record], warn: Warn) -> Iterator[str]:
    """Yield one JSON line for each event in `records` that has a span and judged context."""
    warnings = WarningCollector()
    unjudged_count = omitted_count = 0
    for record in records:
        document, labels = record.document, record.labels
        omitted_count += len(labels.temporal or ()) + len(labels.causal or ()) + len(labels.answers or ())
        mentions, context_by_event = labels.judged_mentions, group_context(labels)
        unjudged_count += len(labels.event_ids) - len(mentions)
        for event, span in mentions:
            yield json.dumps(_build_row(document, event, span, context_by_event[event.id], warnings)) + "\n"
        for noun, count in {
            "document date": bool(document.date),
            "event attribute": count_field_values(labels.events or (), "attributes"),
            "same_as reference": count_field_values(labels.events or (), "same_as"),
            "normalized time value": count_field_values(labels.context or (), "value"),
        }.items():
            warnings.record_omission(noun, UNSUPPORTED_REASON, count)
    if unjudged_count:
        warn(
            f"Left out {format_count(unjudged_count, 'event')} with no span, or whose time and place nobody has judged."
        )
    if omitted_count:
        warn(f"Training rows hold times and places alone: links and answers ({omitted_count:,} in all) were left out.")
    warnings.emit_warnings(warn)


def _build_row(
    document: Document, event: Event, event_span: Span, values: Sequence[Context], warnings: WarningCollector
) -> dict[str, Any]:
    """Return the row of `event`. Its spans are offsets into the row's own `passage`."""
    start, end = 0, len(document.text)
    if end > MAX_WHOLE_PASSAGE_LENGTH:
        start, end = EventWindow(document.text, event_span).window
        warnings.record_change("Cut a long passage to the window around the event in", "row", "")

    def shift_span(span: Span | None) -> Span:
        if span and start <= span[0] and span[1] <= end:
            return span[0] - start, span[1] - start
        warnings.record_change("Left out the span of", "value", "outside its row's window", bool(span))
        return _NO_SPAN

    values_by_kind = {kind: [value for value in values if value.kind == kind] for kind in CONTEXT_KINDS}
    return {
        "document": document.id,
        "passage": document.text[start:end],
        "event": event.text,
        "event_span": shift_span(event_span),
        **{f"{kind}s": [value.text for value in items] for kind, items in values_by_kind.items()},
        **{f"{kind}_spans": [shift_span(value.span) for value in items] for kind, items in values_by_kind.items()},
        "split": document.meta["split"],
        "model_made": bool(document.meta.get("model_made")),
    }


FORMAT = Format("training", "Training rows for times and places", write=write_training_rows, suffix=".jsonl")
