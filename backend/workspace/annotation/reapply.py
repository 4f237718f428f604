"""Rebase refused edits onto the current revision of a draft and the current version of its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlmodel import select

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.edits import Edit, apply_edit, merge_patch, subtract_labels
from whenwhy.backend.labels.layers import LAYER_SPECS
from whenwhy.backend.labels.schema import LAYERS, Labels
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.documents import GALLERY, StoredDocument
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DatasetRow, DocumentRow

_EVENT_FIELDS: dict[str, tuple[str, ...]] = {spec.name: spec.event_fields for spec in LAYER_SPECS}


@dataclass(frozen=True)
class ReapplyResult:
    """What `reapply_edits` skipped."""

    conflict_count: int
    """The number of added items that were skipped because their event or question no longer exists."""
    needs_submit: bool
    """Whether a Submit was skipped because the merged labels are not the ones that the annotator submitted."""


def resolve_document_key(workspace: Workspace, key: int, document_id: str) -> int:
    """Return the current key of the document `document_id`, whose key was `key` when it was edited.

    Discarding the edits of a gallery example deletes the document and creates it again under another key.
    """
    by_id = select(DocumentRow.id).where(DocumentRow.name == document_id)
    with workspace.db.read() as session:
        current_key = session.exec(by_id.where(DocumentRow.id == key)).first()
        if current_key is None:
            current_key = session.exec(by_id.join(DatasetRow).where(DatasetRow.name == GALLERY)).first()
    if current_key is None:
        raise UserError("The document is no longer in this workspace.")
    return current_key


def reapply_edits(workspace: Workspace, editor_state: EditorState, edits: Sequence[Edit]) -> ReapplyResult:
    """Save `edits` on top of `editor_state`. They keep their ids, so repeating the call saves nothing twice.

    Raises:
        UserError: If the rebased edits are refused too.
    """
    stored, draft = editor_state.stored, editor_state.draft
    labels, revision = editor_state.labels, draft.revision
    has_diverged = revision not in (edits[0].revision, *(edit.id for edit in edits))
    question_ids = {question.id for question in stored.document.questions}
    event_aliases: dict[str, str] = {}
    rebased_edits, conflict_count, needs_submit = [], 0, False
    for edit in edits:
        if edit.action == "submit" and (has_diverged or conflict_count):
            needs_submit = True
            continue
        removed, added = (_remap_spans(stored, patch, edit.version) for patch in (edit.remove, edit.add))
        event_aliases |= _find_event_aliases(labels, removed, added)
        removed, added = (_rename_events(patch, event_aliases) for patch in (removed, added))
        merged = merge_patch(labels, removed, added)
        if merged.answers:
            answers = tuple(answer for answer in merged.answers if answer.question in question_ids)
            merged = merged.model_copy(update={"answers": answers})
        skipped = subtract_labels(added, merged)
        conflict_count += sum(len(getattr(skipped, layer)) for layer in skipped.layers)
        event_ids, moved_id = set(merged.event_ids), event_aliases.get(edit.moved or "", edit.moved)
        decides = _rename_events(Labels(temporal=edit.decides), event_aliases).temporal
        update = {
            "remove": subtract_labels(labels, merged),
            "add": subtract_labels(merged, labels),
            "moved": moved_id if moved_id in event_ids else None,
            "decides": decides and tuple(link for link in decides if {link.source, link.target} <= event_ids),
            "proposal_id": None,
            "revision": revision,
            "version": stored.version,
            "run": editor_state.run,
            "sample": editor_state.sample,
            "proposed": tuple(editor_state.proposal.layers),
            "verdicts": edit.verdicts and editor_state.verdicts | edit.verdicts,
        }
        rebased = edit.model_copy(update=update)
        labels, revision = apply_edit(labels, rebased), edit.id
        validate_labels(stored.document, labels)
        rebased_edits.append(rebased.to_dict())
    if rejected := save_edits(workspace, stored.key, draft.annotator, rebased_edits, draft.desk):
        raise UserError(next(iter(rejected.values())))
    return ReapplyResult(conflict_count, needs_submit)


def _remap_spans(stored: StoredDocument, patch: Labels, version: int) -> Labels:
    """Move the spans of `patch` from `version` of the text to the current version."""
    text = stored.document.text if version == stored.version else stored.earlier_texts.get(version)
    if text is None:
        raise UserError(f"The document has no version {version} of its text.")
    spans = [event.span for event in patch.events or ()] + [value.span for value in patch.context or ()]
    if any(span and not 0 <= span[0] < span[1] <= len(text) for span in spans):
        raise UserError(f"An edit has a span outside version {version} of the text.")
    return stored.remap_labels(patch, version)


def _find_event_aliases(labels: Labels, removed: Labels, added: Labels) -> dict[str, str]:
    """Map the id of each new event in `added` to the id of the event in `labels` that has the same span."""
    removed_ids = set(removed.event_ids)
    ids_by_span = {event.span: event.id for event in labels.events or () if event.span and event.id not in removed_ids}
    new_events = [event for event in added.events or () if event.id not in removed_ids]
    return {event.id: ids_by_span[event.span] for event in new_events if event.span in ids_by_span}


def _rename_events(patch: Labels, aliases: Mapping[str, str]) -> Labels:
    """Replace the event ids in `patch` that are keys of `aliases`, and keep the others."""
    fields = patch.to_dict()
    for name in LAYERS:
        for item in fields.get(name, ()):
            for key in _EVENT_FIELDS[name]:
                item[key] = aliases.get(item[key], item[key])
    fields["context_covers"] = [aliases.get(event_id, event_id) for event_id in patch.context_covers or ()]
    return Labels.model_validate(fields)
