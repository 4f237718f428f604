"""How decisions are stored with a draft and its edits, and how they are derived from a log that has none."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field
from sqlmodel import Session, col, select

from whenwhy.backend.labels.decisions import (
    Decisions,
    infer_moved_event,
    keep_confirmed_decisions,
    record_gesture,
    record_layer,
)
from whenwhy.backend.labels.edits import Edit, apply_edit, make_temporal_link
from whenwhy.backend.labels.schema import FrozenModel, Labels, TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.db.tables import DraftRow, EditRow

REVERTING_ACTIONS = ("undo", "redo")


class _ColumnValue(FrozenModel):
    def to_column(self) -> str:
        """Return the model as JSON text, without the fields that have their default."""
        return self.model_dump_json(exclude_defaults=True)


class DraftRecord(_ColumnValue):
    """The value of `DraftRow.decisions`."""

    decisions: Decisions = Decisions()
    """Without events: the ids are those of the draft's labels."""
    proposal_hashes: dict[str, str] = Field(default_factory=dict)
    """By layer, the hash of the proposal that the draft's labels already include."""
    has_diverged: bool = False
    """Whether the server has changed the screen other than by a patch, so that a pending patch may not fit it."""


class EditEffect(_ColumnValue):
    """The value of `EditRow.decisions`: what is needed, beside the edit's patch, to replay or revert it exactly."""

    removed: Decisions = Decisions()
    added: Decisions = Decisions()
    initial: Decisions | None = None
    """The decisions before the edit, if they are not the result of the previous edit."""
    proposal_hashes: dict[str, str] | None = None
    """The `DraftRecord.proposal_hashes` after the edit."""
    before: Labels | None = None
    after: Labels | None = None
    """The screen before and after the edit, if the patch alone does not lead from each to the other."""
    previous_verdicts: dict[str, str] | None = None
    """The verdicts that the server replaced."""


def derive_decisions(decisions: Decisions, before: Labels, after: Labels, edit: Edit) -> Decisions:
    """Return `decisions` with what `edit` decides by changing the screen from `before` to `after`."""
    if edit.action == "adopt":
        # It copies another source's graphs, so a link that it removes is not ruled out, and a model's is not decided.
        decisions = keep_confirmed_decisions(decisions, after)
        temporal = tuple(link for link in edit.add.temporal or () if link.confidence is None)
        causal = tuple(link for link in edit.add.causal or () if link.confidence is None)
        return record_gesture(decisions, Labels(), Labels(events=after.events, causal=causal), answers=temporal)
    # An edit of format 0005 has neither `moved` nor `decides`.
    moved_id, answers = edit.moved, edit.decides
    if edit.action in ("move", *REVERTING_ACTIONS) and moved_id is None:
        moved_id = infer_moved_event(before, after)
    if edit.action == "judge" and answers is None:
        answers = _parse_verdicts(edit.verdicts or {}, after)
    decisions = record_gesture(decisions, before, after, moved_id, answers)
    if edit.action in REVERTING_ACTIONS:
        decisions = keep_confirmed_decisions(decisions, after)
    return decisions


def _parse_verdicts(verdicts: dict[str, str], screen: Labels) -> tuple[TemporalLink, ...]:
    """Return the answers to guided questions in `verdicts` that hold on `screen`."""
    links = []
    for key, relation in verdicts.items():
        with suppress(ValueError, TypeError):  # `unsure`, or a verdict that is not about a pair
            source, target = json.loads(key)
            links.append(make_temporal_link(source, target, relation))
    return tuple(filter(TemporalGraph.from_links(screen.temporal or (), screen.event_ids).confirms_link, links))


def is_inverse_edit(edit: Edit, other: Edit) -> bool:
    """Return whether the patch of `edit` reverts that of `other`."""
    is_swapped = (edit.remove, edit.add) == (other.add, other.remove)
    return is_swapped and (edit.verdicts is None) == (other.verdicts is None) and other.action != "submit"


@dataclass(frozen=True)
class ReplayedEdit:
    """An entry of a draft's log, with the screen and the decisions around it, on the text of `row.version`."""

    row: EditRow
    edit: Edit
    effect: EditEffect
    before: Labels
    after: Labels
    decisions_before: Decisions
    decisions_after: Decisions
    verdicts: dict[str, str]
    """The verdicts after the edit."""


def load_edit_rows(session: Session, draft: DraftRow) -> Sequence[EditRow]:
    """Load the log of `draft`, oldest first."""
    query = select(EditRow).filter_by(document_id=draft.document_id, annotator=draft.annotator, desk=draft.desk)
    return session.exec(query.order_by(col(EditRow.position))).all()


def replay_log(rows: Sequence[EditRow]) -> Iterator[ReplayedEdit]:
    """Replay the log of one draft. The effect of a row that stores none is derived from its patch."""
    labels, decisions = Labels(), Decisions()
    verdicts: dict[str, str] = {}
    revertible: list[tuple[Edit, EditEffect]] = []
    for row in rows:
        edit = Edit.model_validate_json(row.body)
        before = Labels.model_validate_json(row.copied) if row.copied else labels
        if row.decisions is None:
            labels, initial = apply_edit(before, edit), decisions.restrict_events(before.events)
            decisions = _derive_legacy_decisions(initial, before, labels, edit, revertible)
            effect = EditEffect(
                removed=initial.subtract_decisions(decisions), added=decisions.subtract_decisions(initial)
            )
            revertible = [] if edit.action == "submit" else [*revertible, (edit, effect)]
        else:
            effect = EditEffect.model_validate_json(row.decisions)
            labels = effect.after or apply_edit(before, edit)
            initial = (effect.initial or decisions).restrict_events(before.events)
            decisions = initial.apply_change(effect.removed, effect.added).restrict_events(labels.events)
        verdicts = verdicts if edit.verdicts is None else edit.verdicts
        yield ReplayedEdit(row, edit, effect, before, labels, initial, decisions, verdicts)


def _derive_legacy_decisions(
    decisions: Decisions, before: Labels, after: Labels, edit: Edit, revertible: Sequence[tuple[Edit, EditEffect]]
) -> Decisions:
    if edit.action in REVERTING_ACTIONS:
        for earlier, effect in reversed(revertible):
            if is_inverse_edit(edit, earlier):
                return decisions.apply_change(effect.added, effect.removed).restrict_events(after.events)
    decisions = derive_decisions(decisions, before, after, edit)
    for layer in edit.list_shown_layers():
        decisions = record_layer(decisions, after, layer)
    return decisions


def load_draft_record(session: Session, draft: DraftRow, labels: Labels) -> DraftRecord:
    """Load the record of `draft`, whose labels are `labels`. If it stores none, replay its log."""
    if draft.decisions is not None:
        return DraftRecord.model_validate_json(draft.decisions)
    if not draft.position:
        return DraftRecord()
    decisions = Decisions()
    for replayed in replay_log(load_edit_rows(session, draft)):
        decisions = replayed.decisions_after
    # Format 0005 did not enforce decisions, and the screen that it stored takes precedence.
    decisions = keep_confirmed_decisions(decisions, labels).model_copy(update={"events": None})
    return DraftRecord(decisions=decisions, has_diverged=True)


def find_reverted_effect(session: Session, draft: DraftRow, edit: Edit) -> tuple[EditEffect, bool] | None:
    """Return the effect of the edit that `edit` reverts, if any, and whether a graph was submitted after it."""
    if edit.action not in REVERTING_ACTIONS:
        return None
    query = select(EditRow).filter_by(document_id=draft.document_id, annotator=draft.annotator, desk=draft.desk)
    if edit.reverts:
        row = session.exec(query.filter_by(client_id=edit.reverts)).first()
    else:
        rows = reversed(load_edit_rows(session, draft))
        row = next((row for row in rows if is_inverse_edit(edit, Edit.model_validate_json(row.body))), None)
    if row is None:
        return None
    if row.decisions is None:
        effect = next(entry.effect for entry in replay_log(load_edit_rows(session, draft)) if entry.row.id == row.id)
    else:
        effect = EditEffect.model_validate_json(row.decisions)
    submits = session.exec(query.filter_by(action="submit").where(EditRow.position > row.position))
    return effect, any(Edit.model_validate_json(submit.body).list_shown_layers() for submit in submits)
