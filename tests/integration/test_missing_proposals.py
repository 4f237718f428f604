"""Tasks and edits whose run has no proposal for a document, or was deleted."""

import pytest
from sqlmodel import delete

from tests.support.helpers import EditorClient, QueueClient, export_gold
from tests.support.samples import make_document
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.runs import runs
from whenwhy.db.tables import RunRow


@pytest.fixture(autouse=True)
def partial_run(import_documents):
    import_documents(*(make_document(name, "a>b b>c") for name in "wxyz"))
    import_documents(make_document("w", "a>c c>b"), source="run:r")


def create_task(workspace, run="r", **options):
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings(run=run), **options)
    return tasks.list_tasks(workspace)[0]


def delete_runs(workspace):
    with workspace.db.write() as session:
        session.exec(delete(RunRow))


def test_assisted_task_omits_documents_without_a_proposal(workspace):
    task = create_task(workspace)
    assert (task.documents, task.missing_proposal_count) == (1, 0)


def test_included_documents_without_a_proposal_are_counted(workspace):
    task = create_task(workspace, include_missing_proposals=True)
    assert (task.documents, task.missing_proposal_count) == (4, 3)


def test_task_includes_the_documents_that_an_active_run_will_predict(workspace):
    run_name, _ = runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d", limit=3)
    task = create_task(workspace, run_name)
    assert (task.documents, task.missing_proposal_count) == (3, 3)


def test_task_submit_is_refused_after_its_run_is_deleted(cli, workspace):
    annotator = QueueClient(workspace, "first", create_task(workspace).context_id)
    annotator.advance_queue("open")
    editor = annotator.editor
    delete_runs(workspace)
    assert "deleted" in editor.send_edit("submit", covers=["temporal"])
    assert export_gold(cli) == "a>b b>c"


def test_workbench_submit_is_refused_after_its_run_is_deleted(workspace):
    editor = EditorClient(workspace, "w")
    delete_runs(workspace)
    assert "deleted" in editor.submit_labels()


def test_edited_layer_can_be_submitted_after_its_run_is_deleted(cli, workspace):
    editor = EditorClient(workspace, "w")
    editor.replace_links("c>b", "b>a")
    delete_runs(workspace)
    assert editor.send_edit("submit", covers=["temporal"], proposed=["events", "temporal"]) is None
    assert export_gold(cli) == "a>c b>a"
