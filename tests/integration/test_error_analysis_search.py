"""Evaluate searches documents as the Data page does."""

import pytest

from tests.support.samples import make_document
from whenwhy.backend.workspace.evaluation.error_analysis import load_error_analysis
from whenwhy.backend.workspace.runs.runs import list_runs


@pytest.mark.parametrize("search", ["alpha about", "harbour", "ALPHA harbour"])
def test_search_matches_words_in_any_order_and_in_meta_fields(import_documents, workspace, search):
    documents = [make_document("alpha", "a>b") | {"meta": {"topic": "harbour"}}, make_document("beta", "a>b")]
    import_documents(*documents)
    import_documents(*documents, source="run:r")
    analysis = load_error_analysis(workspace, list_runs(workspace), search=search)
    assert [document.id for document in analysis.list_documents(workspace, 0, 10)] == ["alpha"]


def test_date_and_split_can_be_searched_and_sliced(import_documents, workspace):
    fields = {"alpha": {"date": "2024-06-14", "split": "test"}, "beta": {"split": "train"}, "gamma": {"split": "train"}}
    documents = [make_document(name, "a>b") | values for name, values in fields.items()]
    import_documents(*documents)
    import_documents(*documents, source="run:r")
    analysis = load_error_analysis(workspace, list_runs(workspace), search="2024-06")
    assert [document.id for document in analysis.list_documents(workspace, 0, 10)] == ["alpha"]
    assert analysis.slices["Field split: train"].rows.sum() == 2
