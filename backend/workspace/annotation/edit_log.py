"""The edit log: validating and appending edits, and replaying them as a document's history."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from pydantic import ValidationError
from sqlmodel import Session, col, select

from whenwhy.backend.errors import UserError, format_validation_error, truncate_text
from whenwhy.backend.labels.comparison import SourceComparison
from whenwhy.backend.labels.decisions import Decisions, record_layer
from whenwhy.backend.labels.edits import Edit, build_submission, select_submitted_labels, subtract_labels
from whenwhy.backend.labels.matching import match_events, rename_events
from whenwhy.backend.labels.schema import GRAPH_LAYERS, LAYERS, Context, Event, Labels, Link
from whenwhy.backend.labels.units import Annotation, Unit, split_units
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.workspace.annotation.assignments import find_assignment, find_task, record_activity
from whenwhy.backend.workspace.annotation.context_id import WORKBENCH, ContextId, ContextKind
from whenwhy.backend.workspace.annotation.decision_log import DraftRecord, EditEffect, find_reverted_effect, replay_log
from whenwhy.backend.workspace.annotation.edit_resolution import Resolution, resolve_gesture, resolve_revert
from whenwhy.backend.workspace.annotation.editor_state import (
    EditorState,
    build_context_state,
    build_workbench_state,
    load_verdicts,
)
from whenwhy.backend.workspace.documents import StoredDocument, load_document
from whenwhy.backend.workspace.kinds import AnnotationKind, AssignmentState
from whenwhy.backend.workspace.sources import annotation_to_columns
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, DocumentRow, DraftRow, EditRow
from whenwhy.db.tables.team import TaskRow

_STALE_MESSAGE = "the document was changed in another tab"
_MAX_LISTED_CHANGES = 3
"""The number of changes that the description of a history step lists."""


@dataclass(frozen=True)
class _PreparedEdit:
    """The rows that store an edit. They are computed before the write lock is taken."""

    revision: str | None
    """The draft's revision that they were computed from."""
    edit_row: EditRow
    draft_columns: dict[str, Any]
    annotation_row: AnnotationRow | None
    is_unchanged: bool | None
    """Whether a submission in a task equals the proposal, if there is one."""


def save_edits(
    workspace: Workspace, key: int, annotator: str, edits: Sequence[dict[str, Any]], context_id: str = WORKBENCH
) -> dict[str, str]:
    """Append edits to the log, and return why any were rejected, by id. One that is already there is skipped."""
    rejected = {}
    for raw_edit in edits:
        with workspace.db.read() as session:
            stored = load_document(session, key)
            try:
                edit = Edit.model_validate(raw_edit)
                if _is_saved(session, edit.id):
                    continue
                prepared = _prepare_edit(session, stored, annotator, ContextId(context_id), edit)
                session.close()
                _write_edit(workspace, prepared)
            except ValidationError as error:
                rejected[str(raw_edit.get("id"))] = format_validation_error(error)
            except UserError as error:
                rejected[str(raw_edit["id"])] = str(error)
    return rejected


def _is_saved(session: Session, edit_id: str) -> bool:
    return session.exec(select(EditRow.id).where(EditRow.client_id == edit_id)).first() is not None


def _prepare_edit(
    session: Session, stored: StoredDocument, annotator: str, context_id: ContextId, edit: Edit
) -> _PreparedEdit:
    """Apply `edit` to the state that the client displayed. Raise UserError if it is refused."""
    if context_id != WORKBENCH:
        editor_state = build_context_state(session, stored, annotator, context_id, proposed=bool(edit.proposed))
    else:
        editor_state = build_workbench_state(
            session, stored, annotator, edit.run, edit.sample, received_layers=edit.proposed
        )
    if (edit.revision, edit.version) != (editor_state.draft.revision, stored.version):
        raise UserError(_STALE_MESSAGE)
    if _is_proposal_missing(editor_state, edit):
        raise UserError("the run whose proposal was on screen has been deleted or renamed")
    if not (reverted := find_reverted_effect(session, editor_state.draft, edit)):
        return _build_rows(editor_state, edit, resolve_gesture(editor_state, edit))
    effect, is_submitted = reverted
    resolution = resolve_revert(editor_state, edit, effect, is_submitted=is_submitted)
    if effect.previous_verdicts is None:
        return _build_rows(editor_state, edit, resolution)
    edit = edit.model_copy(update={"verdicts": effect.previous_verdicts})
    return _build_rows(editor_state, edit, resolution, load_verdicts(session, editor_state.draft))


def _build_rows(
    editor_state: EditorState, edit: Edit, resolution: Resolution, previous_verdicts: dict[str, str] | None = None
) -> _PreparedEdit:
    """Build the rows that store `edit`. `previous_verdicts` are those that the server, not the client, replaces."""
    stored, draft, context, record = editor_state.stored, editor_state.draft, editor_state.context, editor_state.record
    before, after, decisions, initial = (
        resolution.before,
        resolution.after,
        resolution.decisions,
        editor_state.decisions,
    )
    before_units, after_units = split_units(before), split_units(after)
    changed_units = {unit for unit in {*before_units, *after_units} if before_units.get(unit) != after_units.get(unit)}
    # An order that changes only to follow a cause is still the model's.
    if before.causal != after.causal and edit.action != "restore" and not (edit.remove.temporal or edit.add.temporal):
        changed_units.discard("temporal")
    changed_units -= {Unit.for_context(id_) for id_ in {*before.event_ids} - {*after.event_ids}}
    changed_units.update(layer for layer in GRAPH_LAYERS if getattr(decisions, layer) != getattr(initial, layer))
    annotation = None
    if edit.action in ("submit", "answer"):
        annotation = build_submission(select_submitted_labels(after, decisions, edit), edit.covers)
        changed_units.update(edit.covers)
        for layer in edit.list_shown_layers():
            decisions = record_layer(decisions, annotation.labels, layer)
    if context and context.assignment and (forbidden := {Unit(u).layer for u in changed_units} - {*context.layers}):
        raise UserError(f"the {min(forbidden)} layer is not part of this task")

    continues_draft = draft.version == stored.version and before_units == split_units(editor_state.draft_labels)
    needs_screens = after != resolution.patched or before.layers != after.layers
    initial, decisions = (value.model_copy(update={"events": None}) for value in (initial, decisions))
    effect = EditEffect(
        removed=initial.subtract_decisions(decisions),
        added=decisions.subtract_decisions(initial),
        initial=None if initial == record.decisions and (draft.decisions or not draft.position) else initial,
        proposal_hashes=resolution.proposal_hashes,
        before=before if needs_screens else None,
        after=after if needs_screens else None,
        previous_verdicts=previous_verdicts,
    )
    edit_row = EditRow(
        client_id=edit.id,
        document_id=stored.key,
        version=stored.version,
        annotator=draft.annotator,
        desk=draft.desk,
        position=draft.position + 1,
        action=edit.action,
        body=edit.to_json(),
        copied=None if continues_draft else before.to_json(),
        decisions=effect.to_column(),
        run_name=editor_state.run,
    )
    has_diverged = record.has_diverged or after != resolution.patched or bool(editor_state.earlier_screens)
    draft_columns = {
        "position": edit_row.position,
        "revision": edit.id,
        "version": stored.version,
        "labels": after.to_json(),
        "touched": json.dumps(sorted(changed_units | editor_state.touched)),
        "decisions": DraftRecord(
            decisions=decisions, proposal_hashes=resolution.proposal_hashes, has_diverged=has_diverged
        ).to_column(),
        # An answer becomes gold immediately, and does not change whether the rest of the draft is submitted.
        "submitted": edit.action == "submit" or (edit.action == "answer" and (draft.submitted or not draft.position)),
    }
    is_unchanged = None
    if annotation and context and context.assignment and context.run:
        start = context.initial_labels.model_copy(update={"partial_layers": None})
        end = annotation.labels.model_copy(update={"partial_layers": None})
        is_unchanged = not SourceComparison({"start": start, "end": end}).has_differences()
    annotation_row = _build_annotation_row(editor_state, annotation) if annotation else None
    return _PreparedEdit(draft.revision, edit_row, draft_columns, annotation_row, is_unchanged)


def _build_annotation_row(editor_state: EditorState, annotation: Annotation) -> AnnotationRow:
    draft, context = editor_state.draft, editor_state.context
    kind = AnnotationKind.SUBMISSION if ContextId(draft.desk).kind is ContextKind.TASK else AnnotationKind.ADJUDICATION
    annotation = context.unmask_ids(annotation) if context else annotation
    return AnnotationRow(
        **annotation_to_columns(editor_state.stored, kind, annotation, draft.annotator, editor_state.run),
        desk=draft.desk,
        needed=context.required_annotators if context else 1,
        by_majority=bool(context and context.by_majority),
    )


def _write_edit(workspace: Workspace, prepared: _PreparedEdit) -> None:
    """Store `prepared`. Raise UserError if the draft, the text or the task has changed since it was computed."""
    row = prepared.edit_row
    draft_key: dict[str, Any] = {"document_id": row.document_id, "annotator": row.annotator, "desk": row.desk}
    with workspace.db.write() as session:
        draft = session.exec(select(DraftRow).filter_by(**draft_key)).first() or DraftRow(**draft_key, version=1)
        version = session.exec(select(DocumentRow.version).filter_by(id=row.document_id)).first()
        if (draft.revision, version) != (prepared.revision, row.version):
            if _is_saved(session, row.client_id):
                return
            raise UserError(_STALE_MESSAGE)
        if ContextId(row.desk).kind is ContextKind.TASK:
            _update_assignment(session, prepared)
        draft.sqlmodel_update(prepared.draft_columns)
        session.add_all(filter(None, (prepared.annotation_row, draft, row)))


def _is_proposal_missing(editor_state: EditorState, edit: Edit) -> bool:
    """Return whether `edit` was made on proposed layers that neither the run nor the draft can still supply."""
    if editor_state.context:
        return editor_state.context.is_run_deleted and bool(edit.proposed) and not editor_state.draft.position
    if not edit.run or editor_state.run:
        return False
    draft_layers = {"events", *json.loads(editor_state.draft.touched)} if editor_state.draft.position else set()
    return bool(set(edit.proposed) - draft_layers)


def _update_assignment(session: Session, prepared: _PreparedEdit) -> None:
    """Record the edit or the submission in the annotator's assignment."""
    row = prepared.edit_row
    task = find_task(session, ContextId(row.desk), row.annotator)
    if not (assignment := find_assignment(session, task, row.annotator, row.document_id)):
        raise UserError("This document is not in your queue.")
    record_activity(assignment)
    if prepared.annotation_row:
        assignment.state, assignment.unchanged = AssignmentState.SUBMITTED, prepared.is_unchanged
    elif assignment.state != AssignmentState.SUBMITTED:
        assignment.state = AssignmentState.OPEN


@dataclass(frozen=True)
class HistoryStep:
    """One import or edit of a document, with the resulting labels."""

    time: float
    who: str
    where: str
    action: str
    change: str
    labels: Labels
    """With spans remapped to the current text."""
    decisions: Decisions = field(default_factory=Decisions)
    verdicts: dict[str, str] = field(default_factory=dict)
    draft_key: tuple[str, str] | None = None
    """The annotator and the context id of the step's draft. An import has none."""


def load_history(workspace: Workspace, stored: StoredDocument) -> list[HistoryStep]:
    """Load the document's history, newest first. The labels that a draft started from are a separate step."""
    with workspace.db.read() as session:
        task_names = dict(session.exec(select(TaskRow.desk, TaskRow.name)).all())
        edit_rows = session.exec(select(EditRow).filter_by(document_id=stored.key).order_by(col(EditRow.id))).all()
        annotation_rows = session.exec(select(AnnotationRow).filter_by(document_id=stored.key)).all()
    # Only imported annotations are steps of their own. The others were created by an edit.
    steps = [
        HistoryStep(
            row.created, row.annotator or "", "import", row.kind, "", stored.parse_labels(row.labels, row.version)
        )
        for row in annotation_rows
        if row.desk == WORKBENCH and not (row.kind == AnnotationKind.ADJUDICATION and row.annotator)
    ]
    logs = defaultdict(list)
    for edit_row in edit_rows:
        logs[edit_row.annotator, edit_row.desk].append(edit_row)
    for draft_key, log in logs.items():
        annotator, desk = draft_key
        context_name = task_names.get(desk, str(ContextKind.WORKBENCH if desk == WORKBENCH else ContextKind.REVIEW))
        verdicts: dict[str, str] = {}
        for entry in replay_log(log):
            names = {event.id: event.name for event in (*(entry.before.events or ()), *(entry.after.events or ()))}
            change = _describe_edit(entry.edit, names)
            states = [(entry.row.action, change, entry.after, entry.decisions_after, entry.verdicts)]
            if entry.row.copied:
                origin = f"from {entry.row.run_name}" if entry.row.run_name else ""
                states.insert(0, ("start", origin, entry.before, entry.decisions_before, verdicts))
            for action, change, labels, decisions, verdicts in states:
                labels = stored.remap_labels(labels, entry.row.version)
                description = (entry.row.created, annotator, context_name, action, change)
                steps.append(HistoryStep(*description, labels, decisions, verdicts, draft_key))
    return sorted(steps, key=lambda step: step.time)[::-1]


def _describe_edit(edit: Edit, names: dict[str, str]) -> str:
    def get_name(event_id: str) -> str:
        return truncate_text(names.get(event_id, event_id), 30)

    def describe_item(item: object) -> str:
        if isinstance(item, Link):
            return f"“{get_name(item.source)}” {item.relation} “{get_name(item.target)}”"
        if isinstance(item, Context):
            return f"{item.kind} “{truncate_text(item.text, 30)}” of “{get_name(item.event)}”"
        return f"event “{truncate_text(item.name, 30)}”" if isinstance(item, Event) else ": ".join(item.key)  # type: ignore[attr-defined]

    removed, added = (
        [describe_item(item) for layer in LAYERS for item in getattr(patch, layer) or ()]
        for patch in (edit.remove, edit.add)
    )
    unchanged = {*removed} & {*added}
    changes = [f"+ {description}" for description in added if description not in unchanged]
    changes += [f"− {description}" for description in removed if description not in unchanged]
    if len(changes) > _MAX_LISTED_CHANGES:
        changes[_MAX_LISTED_CHANGES:] = [f"and {len(changes) - _MAX_LISTED_CHANGES} more"]
    return "; ".join(changes)


def restore_step(workspace: Workspace, editor_state: EditorState, step: HistoryStep) -> None:
    """Restore the labels and the decisions of `step` as one edit. They become gold only when they are submitted."""
    current, draft = editor_state.labels, editor_state.draft
    is_same_draft = step.draft_key == (draft.annotator, draft.desk)
    ids = {id_: id_ for id_ in step.labels.event_ids} if is_same_draft else _map_event_ids(step.labels, current)
    restored = rename_events(step.labels, ids)
    decisions = step.decisions.restrict_events(step.labels.events).rename_events(ids)
    verdicts = step.verdicts if is_same_draft else {}
    changes_verdicts = verdicts != editor_state.verdicts
    edit = Edit(
        id=uuid4().hex,
        revision=draft.revision,
        version=editor_state.stored.version,
        action="restore",
        remove=subtract_labels(current, restored),
        add=subtract_labels(restored, current),
        run=editor_state.run,
        sample=editor_state.sample,
        verdicts=verdicts if changes_verdicts else None,
    )
    hashes = editor_state.record.proposal_hashes | editor_state.proposal_hashes
    resolution = Resolution(current, None, restored, decisions, hashes)
    try:
        validate_labels(editor_state.stored.document, restored)
        prepared = _build_rows(editor_state, edit, resolution, editor_state.verdicts if changes_verdicts else None)
        _write_edit(workspace, prepared)
    except UserError as error:
        raise UserError(f"That state could not be restored: {str(error).rstrip('.')}.") from error


def _map_event_ids(labels: Labels, screen: Labels) -> dict[str, str]:
    """Map each event of `labels` to the id of its match on `screen`, or to an id that `screen` does not use."""
    ids, screen_ids = match_events(labels.events or (), screen.events or ()), set(screen.event_ids)
    return {id_: ids.get(id_) or (uuid4().hex[:10] if id_ in screen_ids else id_) for id_ in labels.event_ids}
