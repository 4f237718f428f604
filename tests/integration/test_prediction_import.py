"""Predictions are imported only as a run, and only for the dataset's own documents."""

import json

import pytest

from tests.support.helpers import dump_tables
from tests.support.samples import make_document
from whenwhy.backend.workspace.documents import get_dataset_sizes

FORMATS = ["jsonl", "csv", "tsv", "xlsx", "brat", "timeml", "label-studio", "steps"]


@pytest.fixture
def export_run(cli, import_documents, tmp_path):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", "b>a"), source="run:r")

    def export_as(format_name):
        (output_directory := tmp_path / "exported").mkdir()
        cli("export", "--dataset", "d", "--labels", "run:r", "--format", format_name, "-o", output_directory)
        return output_directory

    return export_as


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_exported_run_is_refused_by_non_run_sources(cli, workspace, export_run, format_name):
    path, expected = export_run(format_name), dump_tables(workspace)
    for source in ("reference", "gold", "annotator:ann"):
        cli("import", path, "--dataset", "d", "--as", source, fails="are a model's predictions")
    assert dump_tables(workspace) == expected


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_exported_run_is_imported_as_a_run(cli, export_run, format_name):
    assert (
        "1 new run:copy label set" in cli("import", export_run(format_name), "--dataset", "e", "--as", "run:copy").out
    )


def test_annotations_made_on_an_exported_run_in_label_studio_are_imported(cli, export_run):
    [path] = export_run("label-studio").iterdir()
    [task] = json.loads(path.read_text())
    path.write_text(json.dumps([task | {"annotations": [{"result": task["predictions"][0]["result"]}]}]))
    assert "1 new annotator:ann label set" in cli("import", path, "--dataset", "d", "--as", "annotator:ann").out


def test_predictions_with_unknown_ids_are_refused(import_documents, workspace):
    import_documents(make_document("x", "a>b"))
    expected = dump_tables(workspace)
    message = "line 2: the dataset 'd' lacks 1 id of these predictions, such as 'typo'"
    import_documents(make_document("x", "a>b"), make_document("typo", "a>b"), source="run:r", fails=message)
    assert dump_tables(workspace) == expected


def test_unknown_ids_become_documents_on_request(cli, import_documents, workspace, tmp_path):
    import_documents(make_document("x", "a>b"))
    (path := tmp_path / "predictions.jsonl").write_text(json.dumps(make_document("y", "a>b")))
    cli("import", path, "--dataset", "d", "--as", "run:r", "--add-documents")
    assert get_dataset_sizes(workspace) == {"d": 2}
