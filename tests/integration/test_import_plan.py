"""Import previews, and imports that run concurrently with other writes."""

import pytest

from tests.support.helpers import dump_tables, make_add_event_edit, make_files
from tests.support.samples import FLOOD, format_links, make_document
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.datasets.importing import (
    ImportOptions,
    StalePlanError,
    import_files,
    preview_import,
    store_import,
)
from whenwhy.backend.workspace.documents import find_document, fix_text


def test_preview_reports_all_changes_and_stores_nothing(cli, import_documents, workspace, tmp_path):
    import_documents(FLOOD | {"meta": {"kept": 1}}, make_document("x", "a>b"))
    before = dump_tables(workspace)
    files = make_files(
        FLOOD | {"title": "Another", "meta": {"kept": 2, "added": 3}},
        make_document("x", "b>a"),
        *[make_document("y", "a>b b>c")] * 2,
    )
    plan = preview_import(workspace, files, ImportOptions("d"))
    assert (len(plan.documents), len(plan.new_documents), plan.new_labels) == (3, 1, 2)
    assert plan.sizes == {"events": 7, "temporal": 4, "causal": 1, "context": 2, "answers": 2}
    assert plan.notes == [
        "Left out 1 title where the document already has another.",
        "Left out 1 meta field where the document already has another value.",
        "Left out 1 exact repeat of an earlier record.",
        "Laid new labels over the earlier ones of 1 document.",
        "Added a title, questions or meta fields to 1 document.",
    ]
    (tmp_path / "f.jsonl").write_text(files[0].read_text())
    assert cli("import", tmp_path / "f.jsonl", "--dataset", "d", "--dry-run").err.splitlines() == plan.notes
    assert dump_tables(workspace) == before

    store_import(workspace, plan)
    flood, x, y = cli("export", "--dataset", "d").lines
    assert flood == FLOOD | {"meta": {"kept": 1, "added": 3}} and y == make_document("y", "a>b b>c")
    assert format_links(x["labels"]["temporal"]) == "b>a"
    assert not preview_import(workspace, files, ImportOptions("d")).adds_anything


@pytest.mark.parametrize("source", ["reference", "gold", "annotator:ann", "run:r"])
def test_multi_batch_import_keeps_labels_and_is_idempotent(cli, workspace, source):
    lines = [make_document(f"x{n}", f"a{n}>b") for n in range(4000)]
    import_files(workspace, make_files(*lines[1000:1010]), ImportOptions("d", source))
    import_files(workspace, make_files(*lines), ImportOptions("d", source, add_documents=True))
    exported = cli("export", "--dataset", "d", "--labels", source).lines
    assert {line["id"]: line["labels"] for line in exported} == {line["id"]: line["labels"] for line in lines}
    before = dump_tables(workspace)
    import_files(workspace, make_files(*lines[::4]), ImportOptions("d", source))
    assert dump_tables(workspace) == before


def test_error_in_a_late_batch_stores_nothing(import_documents, workspace):
    import_documents(FLOOD)
    before = dump_tables(workspace)
    lines = [FLOOD | {"meta": {"added": 1}}, *(make_document(f"x{n}", "a>b") for n in range(600)), {"id": "empty"}]
    assert "line 602" in import_documents(*lines, fails="needs a text").err
    assert dump_tables(workspace) == before


def test_planning_reports_progress_without_blocking_edits(import_documents, workspace):
    import_documents(FLOOD)
    key, progress_calls = find_document(workspace, "d", "flood-1").key, []

    def record_progress(*progress):
        assert not save_edits(workspace, key, "ann", [make_add_event_edit(len(progress_calls))])
        progress_calls.append(progress)

    files = make_files(*(make_document(f"x{n}", "a>b") | {"text": "word " * 200} for n in range(1200)))
    assert len(import_files(workspace, files, ImportOptions("d"), watch=record_progress).new_documents) == 1200
    [(first, first_bytes, total), (second, second_bytes, _)] = progress_calls
    assert (first, second, total) == (500, 1000, files[0].size) and 0 < first_bytes < second_bytes <= total


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("reference", make_document("new", "a>b")),
        ("reference", make_document("x", "b>a")),
        ("reference", {"id": "x", "meta": {"added": 1}}),
        ("annotator:ann", make_document("x", "a>b")),
        ("run:r", make_document("x", "a>b")),
    ],
)
def test_two_previews_of_one_file_store_it_once(import_documents, workspace, source, line):
    import_documents(make_document("x", "a>b"))
    first, second = (preview_import(workspace, make_files(line), ImportOptions("d", source)) for _ in range(2))
    store_import(workspace, first)
    before = dump_tables(workspace)
    with pytest.raises(StalePlanError):
        store_import(workspace, second)
    assert dump_tables(workspace) == before


def test_dataset_deletion_makes_an_import_plan_stale(import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    plan = preview_import(workspace, make_files(make_document("x", "b>a")), ImportOptions("d"))
    browsing.delete_dataset(workspace, "d", browsing.count_dataset_rows(workspace, "d"))
    import_documents(make_document("other", "a>b"))
    with pytest.raises(StalePlanError):
        store_import(workspace, plan)


def test_import_replans_after_a_concurrent_import(cli, workspace):
    lines = [make_document(f"x{n}", "a>b") for n in range(600)]
    plan = import_files(
        workspace,
        make_files(*lines),
        ImportOptions("d"),
        watch=lambda *_: import_files(workspace, make_files(lines[0]), ImportOptions("d")),
    )
    assert len(plan.new_documents) == 599 and cli("export", "--dataset", "d").lines == lines


def test_import_of_an_earlier_text_version_remaps_spans(cli, import_documents, workspace):
    import_documents(FLOOD)
    stored = find_document(workspace, "d", "flood-1")
    fix_text(workspace, stored, stored.document.model_copy(update={"text": f"Heavy {FLOOD['text']}"}))
    assert "0 new documents, and 0 new reference label sets" in import_documents(FLOOD).out
    import_documents(FLOOD, source="annotator:ann")
    [line] = cli("export", "--dataset", "d", "--labels", "annotator:ann").lines
    assert line["text"].startswith("Heavy") and line["labels"]["events"][0]["span"] == [11, 15]
