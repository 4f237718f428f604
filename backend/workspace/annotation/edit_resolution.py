"""Computing the screen and the decisions that result from an edit."""

from dataclasses import dataclass

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.decisions import Decisions, decode_labels, record_gesture
from whenwhy.backend.labels.edits import Edit, apply_edit, make_temporal_link, merge_patch, subtract_labels
from whenwhy.backend.labels.schema import GRAPH_LAYERS, Labels, TemporalLink
from whenwhy.backend.labels.units import UnitValue, join_units, split_units
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.workspace.annotation.decision_log import EditEffect, derive_decisions
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.annotation.proposed_graphs import (
    decode_proposal,
    get_proposal_id,
    mark_partial_graphs,
    parse_proposal_id,
    replace_graphs,
)


@dataclass(frozen=True)
class Resolution:
    """The result of an edit."""

    before: Labels
    """The screen that the edit was applied to."""
    patched: Labels | None
    """`before` with the edit's patch, or None if the patch does not fit it."""
    after: Labels
    decisions: Decisions
    proposal_hashes: dict[str, str]
    """By layer, the hash of the proposal that `after` includes."""


def resolve_gesture(editor_state: EditorState, edit: Edit) -> Resolution:
    """Apply `edit` to the screen that it was made on, record what it decides, and make every decision hold."""
    stored = editor_state.stored
    before, hashes = _select_screen(editor_state, edit)
    patched: Labels | None
    try:
        after = patched = apply_edit(before, edit)
        after = _drop_overridden_links(after, edit)
        validate_labels(stored.document, after)
    except UserError:
        if not (editor_state.earlier_screens or editor_state.record.has_diverged):
            raise
        # No proposal changes the draft's events, so that part of the patch must fit.
        event_patch = {"remove": Labels(events=edit.remove.events), "add": Labels(events=edit.add.events)}
        apply_edit(before, edit.model_copy(update=event_patch))
        after, patched = _drop_overridden_links(merge_patch(before, edit.remove, edit.add), edit), None
        if subtract_labels(edit.add.model_copy(update={"context_covers": ()}), after).layers:
            raise
        validate_labels(stored.document, after)
    _validate_references(after, edit)
    after = mark_partial_graphs(stored, after, set(after.layers) - set(before.layers))
    if patched is None:
        answers = _list_patch_answers(after, edit) if edit.decides is None else edit.decides
        decisions = record_gesture(editor_state.decisions, before, after, answers=answers)
    else:
        decisions = derive_decisions(editor_state.decisions, before, after, edit)
    if edit.decides is not None or (before.temporal, before.causal) != (after.temporal, after.causal):
        after = _enforce_decisions(editor_state, after, decisions)
    return Resolution(before, patched, after, decisions, hashes)


def _select_screen(editor_state: EditorState, edit: Edit) -> tuple[Labels, dict[str, str]]:
    """Return the screen that `edit` was made on, and the hashes of its proposal.

    That is an earlier screen if the run delivered a new proposal while the edit was in transit. The draft then stays on
    the earlier proposal, so that the client's next edits fit too, and loading it decodes the new one.
    """
    labels, earlier_hashes = editor_state.labels, editor_state.record.proposal_hashes
    hashes = earlier_hashes | editor_state.proposal_hashes
    if not editor_state.earlier_screens or edit.proposal_id == get_proposal_id(editor_state.proposal_hashes):
        return labels, hashes
    if edit.proposal_id is None and _fits_graphs(labels, edit):
        return labels, hashes
    screens, seen_hashes = editor_state.earlier_screens, parse_proposal_id(edit.proposal_id or "")
    if not seen_hashes.items() <= earlier_hashes.items():  # the draft predates the proposal that was on screen
        screens = screens[::-1]
    for screen in screens:
        candidate = replace_graphs(labels, screen, GRAPH_LAYERS)
        if _fits_graphs(candidate, edit):
            is_draft = screen is editor_state.draft_labels
            return candidate, earlier_hashes if is_draft else seen_hashes
    return labels, hashes


def _fits_graphs(labels: Labels, edit: Edit) -> bool:
    """Return whether `labels` has each link that `edit` removes, with its confidence, and none that it only adds."""
    for layer in GRAPH_LAYERS:
        links = {link.key: link for link in getattr(labels, layer) or ()}
        removed = {link.key: link for link in getattr(edit.remove, layer) or ()}
        if any(links.get(key) != link for key, link in removed.items()):
            return False
        if any(link.key in links and link.key not in removed for link in getattr(edit.add, layer) or ()):
            return False
    return True


def _drop_overridden_links(labels: Labels, edit: Edit) -> Labels:
    """Return `labels` without the `none` link of any pair to which `edit` adds a cause."""
    pairs = {frozenset(link.key[:2]) for link in edit.add.causal or () if link.relation != "none"}
    if not pairs:
        return labels
    links = (link for link in labels.causal or () if link.relation != "none" or frozenset(link.key[:2]) not in pairs)
    return labels.model_copy(update={"causal": tuple(links)})


def _validate_references(after: Labels, edit: Edit) -> None:
    """Raise a UserError unless `edit.moved` and `edit.decides` name events of `after`."""
    event_ids = set(after.event_ids)
    if edit.moved and edit.moved not in event_ids:
        raise UserError(f"'moved' names the event '{edit.moved}', which is not listed")
    for link in edit.decides or ():
        if unknown_ids := {link.source, link.target} - event_ids:
            raise UserError(f"'decides' names the event '{min(unknown_ids)}', which is not listed")
        if link.source == link.target:
            raise UserError(f"'decides' joins the event '{link.source}' to itself")


def _list_patch_answers(after: Labels, edit: Edit) -> tuple[TemporalLink, ...]:
    """Return the pairs that the patch of `edit` decides by itself, for when its screen is unknown."""
    if edit.remove.events or edit.action == "adopt":
        return ()
    added = [link for link in edit.add.temporal or () if link.confidence is None]
    if edit.moved:
        return tuple(link for link in added if edit.moved in (link.source, link.target))
    removed = () if added else edit.remove.temporal or ()
    event_ids = set(after.event_ids)
    return (
        *added,
        *(make_temporal_link(k.source, k.target, "unordered") for k in removed if {k.source, k.target} <= event_ids),
    )


def _enforce_decisions(editor_state: EditorState, labels: Labels, decisions: Decisions) -> Labels:
    """Decode the editable graphs of `labels`. A cause changes a model's order, but not gold's."""
    layers = editor_state.context.layers if editor_state.context else GRAPH_LAYERS
    decoded = decode_labels(labels, decisions, layers, order_by_causes=editor_state.proposal.temporal is not None)
    return mark_partial_graphs(editor_state.stored, decoded, set(decoded.layers) - set(labels.layers))


def resolve_revert(editor_state: EditorState, edit: Edit, effect: EditEffect, *, is_submitted: bool) -> Resolution:
    """Apply an undo or a redo of the edit that had `effect`. `is_submitted` says that a graph was submitted since."""
    stored, before, hashes = editor_state.stored, editor_state.labels, editor_state.proposal_hashes
    after = merge_patch(before, edit.remove, edit.add)
    if effect.before and effect.after:
        after = _revert_units(before, after, effect.before, effect.after)
    validate_labels(stored.document, after)
    decisions = editor_state.decisions.apply_change(effect.added, effect.removed).restrict_events(after.events)
    if is_submitted:
        # The submitted graph is decided as a whole, so changing it is a decision too.
        decisions = derive_decisions(editor_state.decisions, before, after, edit)
    else:
        # An edit of format 0005 has no hashes, and is taken to have been made on the proposal that the draft includes.
        edit_hashes = editor_state.record.proposal_hashes if effect.proposal_hashes is None else effect.proposal_hashes
        new_layers = [layer for layer in GRAPH_LAYERS if layer in hashes and hashes[layer] != edit_hashes.get(layer)]
        after = decode_proposal(stored, after, editor_state.proposal, decisions, new_layers)
        after = decode_labels(after, decisions, order_by_causes=False)
    try:
        patched = apply_edit(before, edit)
    except UserError:
        patched = None
    if patched and _has_same_units(patched, after):
        after = patched
    return Resolution(before, patched, after, decisions, editor_state.record.proposal_hashes | hashes)


def _is_same_unit(first: UnitValue | None, second: UnitValue | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.items == second.items or set(first.items) == set(second.items)


def _has_same_units(first: Labels, second: Labels) -> bool:
    first_units, second_units = split_units(first), split_units(second)
    return (first.events, first.partial_layers) == (second.events, second.partial_layers) and all(
        _is_same_unit(first_units.get(unit), second_units.get(unit)) for unit in first_units.keys() | second_units
    )


def _revert_units(screen: Labels, merged: Labels, old: Labels, new: Labels) -> Labels:
    """Return `merged` with each unit as it is in `old`, if `screen` still has it as it is in `new`."""
    units, screen_units, old_units, new_units = map(split_units, (merged, screen, old, new))
    if not _is_same_unit(screen_units.get("events"), new_units.get("events")):
        return merged
    for unit in (*old_units, *new_units):
        if _is_same_unit(screen_units.get(unit), new_units.get(unit)):
            units.pop(unit, None)
            if unit in old_units:
                units[unit] = old_units[unit]
    return join_units(units)
