"""Browsing, renaming and deleting datasets."""

import pytest

from tests.support.helpers import make_add_event_edit, query_database
from tests.support.samples import FLOOD, make_document
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.documents import find_document


def list_document_ids(workspace, **options):
    return [summary.document.id for summary in browsing.browse_documents(workspace, "d", **options).documents]


def test_search_is_literal_and_case_insensitive(import_documents, workspace):
    with_question = {"id": "asked", "text": "t", "questions": [{"id": "q", "text": 'Did "Zoë" leave?'}]}
    import_documents(
        FLOOD, make_document("list", "a>b"), {"id": "odd", "text": "École: 100% [ß*] Москва"}, with_question
    )
    import_documents(make_document("elsewhere", "a>b"), dataset="e")
    for search, expected in {
        "leeds": ["flood-1"],
        " FLOOD-1 ": ["flood-1"],
        "EVENT B": ["list"],
        "river rise": ["flood-1"],
        '"ZOË"': ["asked"],
        "éCOLE": ["odd"],
        "[ß*] москва": ["odd"],
        "é*": [],
        "%": ["odd"],
        "_": [],
        "temporal": [],
    }.items():
        assert list_document_ids(workspace, search=search) == expected, search


def test_browsing_paginates_and_filters(import_documents, workspace):
    import_documents(*(make_document(f"x{n}", "a>b") for n in range(60)), {"id": "bare", "text": "No labels."})
    import_documents(make_document("x3", "b>a"), source="annotator:ann")
    save_edits(workspace, find_document(workspace, "d", "x5").key, "bo", [make_add_event_edit(0)])
    last_page = browsing.browse_documents(workspace, "d", page=99)
    assert (last_page.matches, last_page.number, last_page.pages, len(last_page.documents)) == (61, 3, 3, 11)
    assert list_document_ids(workspace, page=2)[0] == "x25"
    annotated = browsing.browse_documents(workspace, "d", only="Worked on").documents
    assert [(summary.document.id, summary.annotators) for summary in annotated] == [("x3", ("ann",)), ("x5", ("bo",))]
    assert annotated[0].labels.temporal[0].source == "b"
    assert list_document_ids(workspace, only="With no labels") == ["bare"]
    assert list_document_ids(workspace, only="Not worked on", search="x5") == [f"x5{n}" for n in range(10)]
    assert browsing.browse_documents(workspace, "d", only="With reference labels").matches == 60
    assert browsing.list_sources(workspace, "d") == ["gold", "reference", "annotator:ann", "annotator:bo"]


def test_renaming_keeps_labels_and_runs(cli, import_documents, workspace):
    import_documents(FLOOD)
    import_documents(FLOOD, source="run:r")
    import_documents(FLOOD, dataset="e")
    for name, message in (("e", "already a dataset 'e'"), ("", "needs 1 to 100")):
        with pytest.raises(UserError, match=message):
            browsing.rename_dataset(workspace, "d", name)
    browsing.rename_dataset(workspace, "d", "floods")
    assert cli("export", "--dataset", "floods").lines == [FLOOD]
    assert cli("list", "runs", "--json").json[0]["dataset"] == "floods"


def test_deletion_requires_current_row_counts(cli, import_documents, workspace):
    import_documents(FLOOD, dataset="kept")
    import_documents(FLOOD, make_document("x", "a>b"))
    cli("run", "order/random", "--dataset", "d")
    row_counts = browsing.count_dataset_rows(workspace, "d")
    assert (
        row_counts.lines == ["2 documents", "2 reference label sets", "1 run", "2 predictions"]
        and not row_counts.has_work
    )

    save_edits(workspace, find_document(workspace, "d", "x").key, "ann", [make_add_event_edit(0)])
    with pytest.raises(UserError, match="Nothing was deleted"):
        browsing.delete_dataset(workspace, "d", row_counts)
    row_counts = browsing.count_dataset_rows(workspace, "d")
    assert "1 edit" in row_counts.lines and row_counts.has_work
    browsing.delete_dataset(workspace, "d", row_counts)
    for table, expected_count in {
        "documents": 1,
        "claims": 1,
        "runs": 0,
        "jobs": 0,
        "predictions": 0,
        "edits": 0,
    }.items():
        assert query_database(workspace.db.path, f"SELECT count(*) FROM {table}") == [(expected_count,)]
    assert cli("export", "--dataset", "kept").lines == [FLOOD]


def test_edit_to_deleted_document_is_not_applied_to_another(import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    key = find_document(workspace, "d", "x").key
    browsing.delete_dataset(workspace, "d", browsing.count_dataset_rows(workspace, "d"))
    import_documents(make_document("y", "a>b"))
    with pytest.raises(UserError, match="no longer in this workspace"):
        save_edits(workspace, key, "ann", [make_add_event_edit(0)])


def test_deleting_reaches_every_table_through_an_index(workspace):
    """Without one, each deleted document would scan the whole table while annotators wait."""
    unindexed_tables_query = """SELECT t.name FROM sqlite_master t, pragma_foreign_key_list(t.name) k
        WHERE t.type = 'table' AND k."table" IN ('documents', 'task_items', 'claims', 'predictions')
        AND (k.on_delete != 'CASCADE' OR NOT EXISTS (
            SELECT 1 FROM pragma_index_list(t.name) i, pragma_index_info(i.name) c
            WHERE c.seqno = 0 AND c.name = k."from"))"""
    assert query_database(workspace.db.path, unindexed_tables_query) == []
