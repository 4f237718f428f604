"""Refused edits are rebased onto the current draft and text."""

from uuid import uuid4

import pytest

from tests.support.samples import FLOOD, format_links, make_link_dicts
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.edits import Edit
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.annotation.reapply import reapply_edits, resolve_document_key
from whenwhy.backend.workspace.documents import find_document, fix_text

RIVER = {"id": "new", "text": "river", "span": [31, 36]}


def make_edit(action="edit", **fields):
    return Edit.model_validate({"id": uuid4().hex, "action": action} | fields)


@pytest.fixture
def load_state(import_documents, workspace):
    import_documents(FLOOD)
    key = find_document(workspace, "d", "flood-1").key
    return lambda: load_editor_state(workspace, key, "me")


@pytest.fixture
def save_edit(load_state, workspace):
    def save_new_edit(**fields):
        assert not save_edits(workspace, load_state().stored.key, "me", [make_edit(**fields).to_dict()])

    return save_new_edit


def test_spans_and_submit_follow_a_fixed_text(load_state, workspace):
    stored = load_state().stored
    fix_text(workspace, stored, stored.document.model_copy(update={"text": f"Heavy {stored.document.text}"}))
    edits = [make_edit(add={"events": [RIVER]}), make_edit("submit", covers=["events"])]
    reapply_edits(workspace, load_state(), edits)
    assert (37, 42) in [event.span for event in load_state().gold.events]


def test_submit_is_skipped_when_the_draft_has_diverged(load_state, save_edit, workspace):
    save_edit(remove={"temporal": make_link_dicts("e1>e2")})
    edits = [make_edit(add={"events": [RIVER]}), make_edit("submit", covers=["events"])]
    assert reapply_edits(workspace, load_state(), edits).needs_submit
    assert "new" in load_state().labels.event_ids and "new" not in load_state().gold.event_ids


def test_event_marked_in_both_tabs_is_merged(load_state, save_edit, workspace):
    save_edit(add={"events": [RIVER | {"id": "other"}]})
    edits = [make_edit(add={"events": [RIVER]}), make_edit(add={"temporal": make_link_dicts("e2>new")})]
    reapply_edits(workspace, load_state(), edits)
    assert format_links(load_state().labels.temporal) == "e1>e2 e2>other"


def test_link_to_a_missing_event_is_counted_as_a_conflict(load_state, workspace):
    edit = make_edit(
        remove={"temporal": make_link_dicts("e1>e2")}, add={"temporal": make_link_dicts("e2>e1 e1>removed")}
    )
    assert reapply_edits(workspace, load_state(), [edit]).conflict_count == 1
    assert format_links(load_state().labels.temporal) == "e2>e1"


def test_reapplying_twice_saves_once(load_state, workspace):
    edits = [make_edit(add={"events": [RIVER]})]
    for _ in range(2):
        reapply_edits(workspace, load_state(), edits)
    assert load_state().draft.position == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"version": 7}, "no version 7"), ({"add": {"events": [RIVER | {"span": [90, 95]}]}}, "span outside")],
)
def test_edit_that_does_not_fit_the_text_is_refused(load_state, workspace, fields, message):
    with pytest.raises(UserError, match=message):
        reapply_edits(workspace, load_state(), [make_edit(**fields)])


def test_key_of_another_document_is_refused(load_state, workspace):
    with pytest.raises(UserError, match="no longer in this workspace"):
        resolve_document_key(workspace, load_state().stored.key, "deleted")
