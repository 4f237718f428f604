"""Saving edits in the workbench."""

import json
import sqlite3
import subprocess
import sys

import pytest

from tests.support.helpers import EditorClient
from tests.support.samples import format_links, make_document
from whenwhy.backend.workspace.annotation.edit_log import save_edits


@pytest.fixture
def editor(import_documents, workspace):
    import_documents(make_document("x", None, "abc"))
    import_documents(make_document("x", "a>c c>b"), source="run:r")
    return EditorClient(workspace)


def export_labels(cli, source="gold"):
    return cli("export", "--dataset", "d", "--labels", source).lines[0]["labels"].get("temporal")


def test_edits_are_saved_immediately_and_submitted_as_stated(cli, editor):
    assert editor.replace_links("c>b", "a>b b>c") is None
    assert format_links(export_labels(cli, "annotator:me")) == "a>b a>c b>c"
    assert export_labels(cli) is None
    assert editor.submit_labels() is None
    assert format_links(export_labels(cli)) == format_links(export_labels(cli, "annotator:me")) == "a>b a>c b>c"
    assert format_links(export_labels(cli, "run:r")) == "a>c c>b"
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 0


def test_accepting_a_proposal_unchanged_counts_as_reviewed(cli, editor):
    editor.submit_labels()
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 1


def test_saving_an_edit_is_idempotent(editor):
    editor.replace_links("c>b")
    assert save_edits(editor.workspace, editor.key, "me", [editor.last, editor.last]) == {}
    assert editor.state.draft.position == 1


def test_every_edit_from_a_stale_client_is_rejected(editor, workspace):
    stale_editor = EditorClient(workspace)
    editor.replace_links("c>b")
    assert "another tab" in stale_editor.replace_links("a>c")
    assert "another tab" in stale_editor.replace_links(add="a>b")
    assert format_links(editor.state.labels.temporal) == "a>c"


def test_invalid_edit_is_rejected_without_side_effects(editor, workspace):
    assert "not listed" in EditorClient(workspace).replace_links(add="a>z")
    assert "no longer" in EditorClient(workspace).replace_links("b>a")
    assert "not listed" in EditorClient(workspace).send_edit(remove={"events": [{"id": "a", "text": "event a"}]})
    assert "add.temporal" in EditorClient(workspace).send_edit(add={"temporal": "nonsense"})
    assert "nothing to submit for 'causal'" in EditorClient(workspace).send_edit("submit", covers=["causal"])
    assert editor.state.draft.position == 0


def test_a_cycle_cannot_be_submitted(cli, editor, import_documents, workspace):
    import_documents(make_document("x", "a>c c>b b>a"), source="run:cyclic")
    editor = EditorClient(workspace, run="cyclic")
    assert "cycle" in editor.submit_labels()
    assert export_labels(cli) is None


def test_a_new_run_replaces_proposals_and_never_corrections(import_documents, editor, workspace):
    import_documents(make_document("x", "c>b b>a"), source="run:later")
    editor.send_edit(
        remove={"events": [{"id": "a", "text": "event a"}]},
        add={"events": [{"id": "a", "text": "event a", "label": "A"}]},
    )
    later_labels = EditorClient(workspace, run="later").state.labels
    assert (later_labels.events[0].name, format_links(later_labels.temporal)) == ("A", "b>a c>b")
    editor.replace_links("c>b")
    assert format_links(EditorClient(workspace, run="later").state.labels.temporal) == "b>a c>a"
    assert format_links(EditorClient(workspace, annotator="other").state.labels.temporal) == "a>c c>b"


def test_a_failed_run_shows_no_graph_even_where_gold_has_one(import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    import_documents(
        make_document("x", None, "ab") | {"status": "unparsable", "run": {"layers": ["temporal"]}}, source="run:r"
    )
    assert EditorClient(workspace).state.labels.temporal is None
    assert EditorClient(workspace, run=None).state.labels.temporal


def test_edit_log_keeps_the_proposal_of_a_deleted_run(editor, home):
    editor.replace_links("c>b")
    editor.replace_links(add="c>b")
    with sqlite3.connect(home / "whenwhy.db") as connection:
        connection.executescript("PRAGMA foreign_keys = ON; DELETE FROM runs")
        log = connection.execute("SELECT run_name, copied FROM edits ORDER BY position").fetchall()
    assert [(run, copied and format_links(json.loads(copied)["temporal"])) for run, copied in log] == [
        ("r", "a>c c>b"),
        ("r", None),
    ]
    assert format_links(editor.state.labels.temporal) == "a>c c>b"


def test_no_edit_is_lost_while_a_run_writes(import_documents, editor):
    import_documents(*(make_document(f"n{n}", "a>b b>c") for n in range(100)))
    command = [sys.executable, "-m", "whenwhy", "run", "order/random", "--dataset", "d", "--set", "shuffles=50"]
    edit_count = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            assert (editor.replace_links("c>b"), editor.replace_links(add="c>b")) == (None, None)
            edit_count += 2
    assert (run.returncode, editor.state.draft.position) == (0, edit_count)
