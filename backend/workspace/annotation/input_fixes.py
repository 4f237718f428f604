"""Applying a corrected passage or list of events to a document, so that its labels are kept and updated."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from uuid import uuid4

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.edits import Edit
from whenwhy.backend.labels.layers import Items, LayerSpec, map_layers
from whenwhy.backend.labels.matching import rename_events
from whenwhy.backend.labels.schema import MAX_EVENTS, Document, Event, Labels, Span
from whenwhy.backend.methods.events.verbs import find_sentence_events
from whenwhy.backend.text.list_diff import diff_event_list
from whenwhy.backend.text.sentences import get_sentence_index, split_sentences
from whenwhy.backend.text.span_remapping import remap_span
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import EditorState, load_editor_state
from whenwhy.backend.workspace.documents import fix_text
from whenwhy.backend.workspace.workspace import Workspace


def apply_input_fix(
    workspace: Workspace, editor_state: EditorState, typed_document: Document, typed_labels: Labels
) -> EditorState:
    """Give the open document the title and the text or the events that were typed, and return its new state.

    The changes to its events are saved as one edit of the annotator in `editor_state`.
    """
    old_state = _reload_state(workspace, editor_state)
    fix_text(workspace, editor_state.stored, typed_document)
    new_state = _reload_state(workspace, editor_state)
    if typed_document.text:
        action, events = "fix text", _update_passage_events(old_state, new_state)
    else:
        action, events = "fix list", _update_listed_events(new_state.labels.events or (), typed_labels.events or ())
    if tuple(events) == (new_state.labels.events or ()):
        return new_state
    _save_events(workspace, new_state, action, events)
    return _reload_state(workspace, editor_state)


def _reload_state(workspace: Workspace, editor_state: EditorState) -> EditorState:
    return load_editor_state(
        workspace, editor_state.stored.key, editor_state.draft.annotator, editor_state.run, editor_state.sample
    )


def _make_event_id() -> str:
    """Return an id that no event has had, so that the new event inherits nothing from a removed one."""
    return f"e{uuid4().hex[:8]}"


def _update_listed_events(events: Sequence[Event], typed_events: Sequence[Event]) -> list[Event]:
    """Return `events` with the names of `typed_events`. Rewording sets only the label, which keeps the identity."""
    diff = diff_event_list(events, [event.name for event in typed_events])
    labels_by_id = {event.id: None if name == event.text else name for event, name in diff.reworded}
    removed_ids = {event.id for event in diff.removed}
    return [
        *(
            event.model_copy(update={"label": labels_by_id.get(event.id, event.label)})
            for event in events
            if event.id not in removed_ids
        ),
        *(Event(id=_make_event_id(), text=name) for name in diff.added),
    ]


def _update_passage_events(old_state: EditorState, new_state: EditorState) -> list[Event]:
    """Return the events of `new_state`, updated for the sentences in which its text differs from `old_state`'s.

    An event is added if the tagger finds it in the new text and did not in the old, so a removed one stays removed.
    An event whose words were deleted is removed, unless the same words are an event in a changed sentence.
    """
    if new_state.labels.events is None:
        return []
    old_text, new_text = old_state.stored.document.text, new_state.stored.document.text
    old_found, new_found = _find_changed_sentence_events(old_text, new_text)
    old_events = {event.id: event for event in old_state.labels.events or ()}
    generated_labels = {(old_text[slice(*span)], label) for span, label in old_found.items()}
    declined_mentions = {(remap_span(span, old_text, new_text), old_text[slice(*span)]) for span in old_found}

    events = {event.id: event for event in new_state.labels.events}
    detached_events: dict[str, list[Event]] = defaultdict(list)
    events_by_sentence: dict[int, list[tuple[Span, Event]]] = defaultdict(list)
    for event in new_state.labels.events:
        if event.span:
            for index in _get_sentence_indexes(new_text, event.span):
                events_by_sentence[index].append((event.span, event))
        elif old_events.get(event.id, event).span:
            detached_events[event.text].append(events.pop(event.id))

    for span, found_label in new_found.items():
        words = new_text[slice(*span)]
        label = None if found_label == words else found_label
        neighbors = events_by_sentence[get_sentence_index(new_text, span[0])]
        overlapping = [event for (start, end), event in neighbors if start < span[1] and span[0] < end]
        for event in overlapping:
            old_event = old_events.get(event.id, event)
            is_label_lost = old_event.label is not None and event.label is None
            if is_label_lost or (old_event.text, old_event.name) in generated_labels:
                events[event.id] = event.model_copy(update={"label": label})
        if overlapping:
            continue
        if detached_events[words]:
            event = detached_events[words].pop(0)
            events[event.id] = event.model_copy(update={"span": span})
        elif (span, words) not in declined_mentions and len(events) < MAX_EVENTS:
            event = Event(id=_make_event_id(), text=words, span=span, label=label)
            events[event.id] = event
    return list(events.values())


def _get_sentence_indexes(text: str, span: Span) -> range:
    return range(get_sentence_index(text, span[0]), get_sentence_index(text, span[1] - 1) + 1)


def _find_changed_sentence_events(old_text: str, new_text: str) -> tuple[dict[Span, str], dict[Span, str]]:
    """Return the tagger's labels by span, for the changed sentences of `old_text` and for those of `new_text`."""
    new_sentences = set(split_sentences(new_text))
    unchanged_sentences = {
        old_span: new_span
        for old_span in split_sentences(old_text)
        if (new_span := remap_span(old_span, old_text, new_text))
        and new_span in new_sentences
        and old_text[slice(*old_span)] == new_text[slice(*new_span)]
    }

    def find_labels(text: str, skipped_sentences: Collection[Span]) -> dict[Span, str]:
        sentences = (sentence for sentence in split_sentences(text) if sentence not in skipped_sentences)
        return {span: label for sentence in sentences for span, label in find_sentence_events(text, sentence)}

    return find_labels(old_text, unchanged_sentences), find_labels(new_text, set(unchanged_sentences.values()))


def _save_events(workspace: Workspace, editor_state: EditorState, action: str, events: Sequence[Event]) -> None:
    """Save one edit that makes `events` the events on screen. The order is bridged over those that it removes."""
    before, draft = editor_state.labels, editor_state.draft
    event_ids = {event.id for event in events}
    restricted = rename_events(before, {event_id: event_id for event_id in before.event_ids if event_id in event_ids})
    new_events = (
        event.model_copy(update={"same_as": event.same_as if event.same_as in event_ids else None}) for event in events
    )
    after = restricted.model_copy(update={"events": tuple(new_events)})
    removed_covers = tuple(event_id for event_id in before.judged_events if event_id not in event_ids)
    edit = Edit(
        id=uuid4().hex,
        revision=draft.revision,
        version=editor_state.stored.version,
        action=action,
        remove=_subtract_labels(before, after).model_copy(update={"context_covers": removed_covers or None}),
        add=_subtract_labels(after, before),
        run=editor_state.run,
        sample=editor_state.sample,
        proposed=tuple(editor_state.proposal.layers),
    )
    if rejected := save_edits(workspace, editor_state.stored.key, draft.annotator, [edit.to_dict()]):
        raise UserError(f"The document's events could not be updated: {rejected[edit.id]}.")


def _subtract_labels(labels: Labels, other: Labels) -> Labels:
    """Return the items of `labels` that `other` lacks, as one side of an edit."""

    def subtract_items(spec: LayerSpec, items: Items) -> Items:
        other_items = set(getattr(other, spec.name) or ())
        return tuple(item for item in items if item not in other_items)

    difference = map_layers(labels, subtract_items)
    return Labels.model_validate({layer: getattr(difference, layer) or None for layer in difference.layers})
