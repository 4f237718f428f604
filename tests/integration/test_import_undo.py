"""Importing labels again, and undoing imports."""

import pytest

from tests.support.helpers import dump_tables, make_add_event_edit, make_files
from tests.support.samples import FLOOD, format_links, make_document
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Document
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.datasets.import_log import get_last_import, undo_last_import
from whenwhy.backend.workspace.datasets.importing import (
    ImportOptions,
    StalePlanError,
    import_records,
    preview_import,
    store_import,
)
from whenwhy.backend.workspace.documents import find_document, fix_text, get_dataset_sizes
from whenwhy.backend.workspace.evaluation import frozen_gold
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.sources import Source


def export_order(cli, source):
    return format_links(cli("export", "--dataset", "d", "--labels", source).lines[0]["labels"]["temporal"])


def dump_rows(workspace):
    return [statement for statement in dump_tables(workspace) if "sqlite_sequence" not in statement]


@pytest.mark.parametrize("source", ["reference", "gold", "annotator:ann"])
def test_reimporting_earlier_labels_makes_them_current(cli, import_documents, source):
    for order in ("a>b", "b>a", "a>b"):
        import_documents(make_document("x", order), source=source)
        assert export_order(cli, source) == order


def test_reimporting_a_submission_replaces_a_later_imported_draft(cli, import_documents):
    for line in (
        make_document("x", "a>b"),
        make_document("x", "b>a") | {"submitted": False},
        make_document("x", "a>b"),
    ):
        import_documents(line, source="annotator:ann")
    assert export_order(cli, "annotator:ann") == "a>b"


def test_reimporting_labels_that_are_still_current_adds_nothing(import_documents):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", None, "ab"))
    assert "0 new reference label sets" in import_documents(make_document("x", "a>b")).out


def test_each_undo_restores_the_database_from_before_that_import(cli, import_documents, workspace):
    import_documents(FLOOD, dataset="other")
    extension = {"id": "x", "title": "Added", "meta": {"a": 1}, "questions": [{"id": "q", "text": "Why?"}]}
    imports = [
        ("reference", [make_document("x", "a>b") | {"title": ""}, make_document("z", "a>b")]),
        ("reference", [make_document("x", "b>a") | {"title": ""}, make_document("y", "a>b")]),
        ("reference", [extension]),
        ("annotator:ann", [make_document("y", "b>a")]),
        ("gold", [make_document("y", "a>b")]),
        ("run:r", [make_document("y", "b>a")]),
        ("run:r", [make_document("z", "b>a")]),
    ]
    snapshots = []
    for source, lines in imports:
        snapshots.append(dump_rows(workspace))
        import_documents(*lines, source=source)
    for expected in reversed(snapshots):
        cli("undo-import", "--dataset", "d")
        assert dump_rows(workspace) == expected


def test_undo_reports_what_it_removed(cli, import_documents):
    import_documents(FLOOD)
    expected = "Undid the import of documents.jsonl as reference. Removed 1 document, 1 label set.\n"
    assert cli("undo-import", "--dataset", "d").out == expected


def test_undo_keeps_a_later_import_to_another_dataset(cli, import_documents):
    import_documents(make_document("x", "a>b"))
    import_documents(FLOOD, dataset="other")
    cli("undo-import", "--dataset", "d")
    assert cli("export", "--dataset", "other").lines == [FLOOD]


def test_undo_keeps_edits_on_a_document_that_the_import_only_relabelled(cli, import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", "b>a"))
    save_edits(workspace, find_document(workspace, "d", "x").key, "ann", [make_add_event_edit(0)])
    expected = cli("export", "--dataset", "d", "--labels", "annotator:ann").out
    undo_last_import(workspace, "d")
    assert export_order(cli, "reference") == "a>b"
    assert cli("export", "--dataset", "d", "--labels", "annotator:ann").out == expected


def change_title(cli, workspace):
    stored = find_document(workspace, "d", "x")
    fix_text(workspace, stored, stored.document.model_copy(update={"title": "Changed"}))


LATER_WORK = {
    "1 edit": lambda cli, workspace: save_edits(
        workspace, find_document(workspace, "d", "x").key, "ann", [make_add_event_edit(0)]
    ),
    "predictions of the run 'later'": lambda cli, _: cli("run", "order/random", "--dataset", "d", "--name", "later"),
    "the unfinished run 'order-random-1'": lambda _, workspace: runs.start_on_dataset(
        workspace, runs.RunRequest("order/random"), "d"
    ),
    "the open task 't'": lambda cli, workspace: tasks.create_task(workspace, "t", "d", tasks.TaskSettings()),
    "the frozen gold 'v1'": lambda cli, workspace: frozen_gold.freeze_gold(workspace, "d", "v1"),
    "1 changed title": change_title,
}


@pytest.mark.parametrize("dependent", LATER_WORK)
def test_undo_is_refused_when_later_work_depends_on_the_documents(cli, import_documents, workspace, dependent):
    import_documents(make_document("x", "a>b"))
    LATER_WORK[dependent](cli, workspace)
    expected = dump_tables(workspace)
    cli("undo-import", "--dataset", "d", fails=dependent)
    assert dump_tables(workspace) == expected


def test_undo_is_refused_when_an_open_task_uses_the_imported_run(cli, import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", "b>a"), source="run:r")
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings(run="r"))
    cli("undo-import", "--dataset", "d", fails="the open task 't'")


def test_the_apps_own_imports_cannot_be_undone(cli, workspace):
    import_records(workspace, [Record(Document(id="x", text="Rain fell."))], "d", Source(SourceKind.REFERENCE))
    cli("undo-import", "--dataset", "d", fails="has no import to undo")


def test_undo_is_refused_when_the_expected_import_is_not_the_last(import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    summary = get_last_import(workspace, "d")
    import_documents(make_document("y", "a>b"))
    with pytest.raises(UserError, match="Nothing was undone"):
        undo_last_import(workspace, "d", summary.key)
    assert get_dataset_sizes(workspace) == {"d": 2}


def test_undo_makes_an_import_plan_stale(import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", "b>a"))
    plan = preview_import(
        workspace, make_files(make_document("x", "b>a"), make_document("y", "a>b")), ImportOptions("d")
    )
    undo_last_import(workspace, "d")
    with pytest.raises(StalePlanError):
        store_import(workspace, plan)


def test_cached_scores_follow_a_prediction_that_is_undone_and_replaced(cli, import_documents):
    import_documents(make_document("x", "a>b"), make_document("y", "a>b"))
    import_documents(make_document("x", "a>b"), source="run:r")
    import_documents(make_document("y", "b>a"), source="run:r")
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 0.5
    cli("undo-import", "--dataset", "d")
    import_documents(make_document("y", "a>b"), source="run:r")
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 1
