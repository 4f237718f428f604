"""What the context methods share: one request per event, and alignment of the replies to spans of the passage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field

from whenwhy.backend.engines.protocols import Reply, Request
from whenwhy.backend.errors import UserError, format_count, truncate_text
from whenwhy.backend.labels.predictions import Call, Prediction, Status
from whenwhy.backend.labels.schema import Context, ContextKind, Document, Event, Labels, Span
from whenwhy.backend.labels.units import Unit
from whenwhy.backend.methods.base import Item, Options, Session, record
from whenwhy.backend.text.spans import locate_value
from whenwhy.backend.text.windows import WINDOW_SIZE, EventWindow

Values = list[tuple[ContextKind, str]]
_MIN_WINDOW_SIZE = 100


class WindowOptions(Options):
    """The size of the window around each event."""

    window: int = Field(WINDOW_SIZE, ge=_MIN_WINDOW_SIZE, le=100_000, description="Characters read around each event")


@dataclass
class EventContext:
    """The outcome for one event."""

    spans: list[tuple[ContextKind, Span]] = field(default_factory=list)
    status: Status = "ok"
    message: str | None = None
    call: Call | None = None
    window: Span | None = None
    """The part of the passage that was read, if not all of it."""
    unaligned: list[str] = field(default_factory=list)


def require_mentions(document: Document, labels: Labels) -> None:
    """Raise `UserError` unless there is a passage and an event with a span."""
    if not document.text:
        raise UserError("Times and places are found in a passage, and there is none.")
    if not any(event.span for event in labels.events or ()):
        raise UserError("No event is marked in the passage. Select a phrase in it first.")


def list_target_events(item: Item) -> list[tuple[Event, Span]]:
    """Return the events that have a span, restricted to the input's `context_covers` if that is set."""
    covered_ids = item.labels.context_covers
    return [
        (event, event.span)
        for event in item.labels.events or ()
        if event.span and (covered_ids is None or event.id in covered_ids)
    ]


def ask_model(
    items: Sequence[Item],
    session: Session[Any],
    build_request: Callable[[EventWindow], Request],
    parse_reply: Callable[[str], Values | None],
) -> list[Prediction]:
    """Request each target event's context. A window that is too long for the model is halved until it fits.

    Replies are reused, so that when the user marks an event in the editor, only that event needs a model call.
    """
    event_windows = [
        EventWindow(item.document.text, span, session.options.window)
        for item in items
        for _, span in list_target_events(item)
    ]
    replies: dict[int, Reply] = {}
    pending = list(range(len(event_windows)))
    while pending:
        requests = [replace(build_request(event_windows[index]), reuse=True) for index in pending]
        replies.update(zip(pending, session.generate(requests, show=False), strict=True))
        pending = [
            index
            for index in pending
            if replies[index].status == "too_long" and event_windows[index].size > _MIN_WINDOW_SIZE
        ]
        for index in pending:
            event_windows[index] = replace(
                event_windows[index], size=min(event_windows[index].size, len(event_windows[index].passage)) // 2
            )
    results = (
        _align_reply(event_window, replies[index], parse_reply) for index, event_window in enumerate(event_windows)
    )
    return [build_prediction(item, [next(results) for _ in list_target_events(item)]) for item in items]


def _align_reply(event_window: EventWindow, reply: Reply, parse: Callable[[str], Values | None]) -> EventContext:
    start, end = event_window.window
    result = EventContext(
        call=record(reply, "context"), window=(start, end) if end - start < len(event_window.passage) else None
    )
    values = parse(reply.text) if reply.status == "ok" else None
    if values is None:
        status = "unparsable" if reply.status == "ok" else reply.status
        return replace(result, status=status, message=reply.message or "The reply is not a list of times and places.")
    for kind, text in values:
        span = locate_value(
            text, event_window.passage[start:end], (event_window.event[0] - start, event_window.event[1] - start)
        )
        if span:
            result.spans.append((kind, (span[0] + start, span[1] + start)))
        else:
            result.unaligned.append(text)
    if values and not result.spans:  # distinct from a reply that reports no value
        return replace(result, status="unparsable", message="Nothing in the reply is in the passage.")
    return result


def build_prediction(item: Item, results: Sequence[EventContext]) -> Prediction:
    """Combine the `results` for `list_target_events(item)`. An event that failed is left uncovered."""
    text = item.document.text
    outcomes = list(zip((event for event, _ in list_target_events(item)), results, strict=True))
    covered = tuple(event.id for event, result in outcomes if result.status == "ok")
    values = tuple(
        Context(event=event.id, kind=kind, text=text[span[0] : span[1]], span=span)
        for event, result in outcomes
        for kind, span in dict.fromkeys(result.spans)
    )
    failures = [(event, result) for event, result in outcomes if result.status != "ok"]
    windows = {event.id: result.window for event, result in outcomes if result.window}
    unaligned = [value for result in results for value in result.unaligned]
    messages = [f"“{truncate_text(event.name, 40)}”: {result.message}" for event, result in failures[:3]]
    if windows:
        messages.append(
            f"The passage is long, so for {format_count(len(windows), 'event')} only the part around it was read."
        )
    if unaligned:
        messages.append(f"Left out, as not in the passage: {truncate_text('; '.join(unaligned), 200)}.")
    return Prediction(
        labels=Labels(events=item.labels.events, context=values if covered else None, context_covers=covered or None),
        status=failures[0][1].status if failures else "ok",
        message=" ".join(messages) or None,
        statuses={Unit.for_context(event.id): result.status for event, result in outcomes},
        notes={name: note for name, note in (("windows", windows), ("unaligned", unaligned)) if note},
        calls=tuple(
            result.call.model_copy(update={"stage": Unit.for_context(event.id)})
            for event, result in outcomes
            if result.call
        ),
    )
