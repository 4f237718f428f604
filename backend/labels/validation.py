"""The validator that imports, predictions and edits all pass through."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.labels.schema import Context, Document, Event, Labels


def validate_labels(document: Document, labels: Labels) -> None:
    """Raise a UserError unless the labels are well formed and fit the document. Cycles are allowed."""
    _require_unique("question id", (question.id for question in document.questions))
    events = labels.events or ()
    ids = set(labels.event_ids)
    _require_unique("event id", labels.event_ids)
    _require_unique("event span", (event.span for event in events if event.span))
    quoted: list[Event | Context] = [*events, *(labels.context or ())]
    for item in quoted:
        _validate_quote(document.text, item)

    for layer, links in (("temporal", labels.temporal or ()), ("causal", labels.causal or ())):
        _require_unique(f"{layer} link", (" ".join(link.key) for link in links))
        for link in links:
            _require_listed(f"a {layer} link", "event", (link.source, link.target), ids)
            if link.source == link.target:
                raise UserError(f"a {layer} link joins the event '{link.source}' to itself")

    _validate_same_as(events)
    causal_pairs = {frozenset(link.key[:2]) for link in labels.causal or () if link.relation != "none"}
    for link in labels.causal or ():
        if link.relation == "none" and frozenset(link.key[:2]) in causal_pairs:
            raise UserError(f"the events '{link.source}' and '{link.target}' have both a causal link and 'none'")

    context = labels.context or ()
    _require_unique("context value", (value.key for value in context))
    _require_listed("the context", "event", (*labels.judged_events, *(value.event for value in context)), ids)
    if uncovered_ids := {value.event for value in context} - set(labels.judged_events):
        raise UserError(f"the event '{min(uncovered_ids)}' has context but is not in context_covers")

    answered = [answer.question for answer in labels.answers or ()]
    _require_unique("answer to the question", answered)
    _require_listed("an answer", "question", answered, {question.id for question in document.questions})


def _validate_same_as(events: Sequence[Event]) -> None:
    """Raise a UserError if a `same_as` names no listed event, or leads back to its own event."""
    targets, event_ids = {event.id: event.same_as for event in events if event.same_as}, {event.id for event in events}
    acyclic_ids: set[str] = set()
    for event_id, target_id in targets.items():
        _require_listed(f"'same_as' of the event '{event_id}'", "event", [target_id], event_ids)
        path: dict[str, None] = {}
        while event_id in targets and event_id not in acyclic_ids:
            if event_id in path:
                raise UserError(f"'same_as' loops: {truncate_text(' → '.join([*path, event_id]), 200)}")
            path[event_id] = None
            event_id = targets[event_id]
        acyclic_ids.update(path)


def _validate_quote(text: str, item: Event | Context) -> None:
    """Raise a UserError unless the item's text is not blank, and equals `text` at its span."""
    if not item.text.strip():
        raise UserError("an event or a context value has a blank text")
    if item.span is None:
        return
    start, end = item.span
    if not 0 <= start < end <= len(text):
        raise UserError(
            f"the span [{start}, {end}] of '{truncate_text(item.text)}' does not fit a text of {len(text):,} characters"
        )
    if text[start:end] != item.text:
        raise UserError(
            f"the span [{start}, {end}] holds '{truncate_text(text[start:end])}', not '{truncate_text(item.text)}' "
            "(offsets count Unicode code points)"
        )


def _require_unique(noun: str, keys: Iterable[Hashable]) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise UserError(f"the {noun} '{truncate_text(str(key))}' occurs {count} times")


def _require_listed(subject: str, noun: str, names: Iterable[str], listed_names: set[str]) -> None:
    for name in names:
        if name not in listed_names:
            raise UserError(f"{subject} names the {noun} '{name}', which is not listed")
