"""Deleting documents and datasets that tasks and runs depend on."""

import pytest
from sqlmodel import update

from tests.support.helpers import make_files
from tests.support.samples import make_document
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.datasets.import_log import undo_last_import
from whenwhy.backend.workspace.datasets.importing import ImportOptions, StalePlanError, preview_import, store_import
from whenwhy.backend.workspace.documents import find_document, get_dataset_sizes
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs
from whenwhy.db.tables import JobRow


def delete_document(workspace):
    browsing.delete_document(workspace, find_document(workspace, "d", "x").key)


def delete_dataset(workspace):
    browsing.delete_dataset(workspace, "d", browsing.count_dataset_rows(workspace, "d"))


for_each_deletion = pytest.mark.parametrize("delete", [delete_document, delete_dataset])


@pytest.fixture(autouse=True)
def imported_dataset(import_documents):
    import_documents(make_document("x", "a>b"), make_document("y", "a>b"))


@for_each_deletion
def test_deletion_waits_until_a_task_is_closed(workspace, delete):
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings())
    with pytest.raises(UserError, match="the open task 't'"):
        delete(workspace)
    tasks.close_task(workspace, "t")
    delete(workspace)
    assert get_dataset_sizes(workspace) != {"d": 2}


@for_each_deletion
@pytest.mark.parametrize("inline", [False, True])
def test_deletion_waits_until_a_run_has_ended(workspace, delete, inline):
    name, job = runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d", inline=inline)
    with pytest.raises(UserError, match=f"the unfinished run '{name}'"):
        delete(workspace)
    job_queue.set_state(workspace, job.id, JobState.CANCELLED)
    delete(workspace)
    assert get_dataset_sizes(workspace) != {"d": 2}


def test_a_killed_command_does_not_block_deletion(workspace):
    runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d", inline=True)
    with workspace.db.write() as session:
        session.exec(update(JobRow).values(owner="4194305:0"))  # above Linux's highest process id
    delete_document(workspace)
    assert get_dataset_sizes(workspace) == {"d": 1}


def test_the_runs_that_depend_on_a_document_are_named(import_documents, workspace):
    import_documents(make_document("x", "b>a"), source="run:with-x")
    import_documents(make_document("y", "b>a"), source="run:without-x")
    assert browsing.count_document_rows(workspace, find_document(workspace, "d", "x").key).dependents == [
        "the run 'with-x'"
    ]


def test_deletion_is_refused_if_row_counts_are_stale(import_documents, workspace):
    key = find_document(workspace, "d", "x").key
    row_counts = browsing.count_document_rows(workspace, key)
    import_documents(make_document("x", "b>a"), source="annotator:ann")
    with pytest.raises(UserError, match="has just changed"):
        browsing.delete_document(workspace, key, row_counts)


def test_document_deletion_makes_an_import_plan_stale(workspace):
    plan = preview_import(workspace, make_files(make_document("x", "b>a")), ImportOptions("d"))
    delete_document(workspace)
    with pytest.raises(StalePlanError):
        store_import(workspace, plan)


def test_an_import_can_be_undone_after_one_of_its_documents_was_deleted(workspace):
    delete_document(workspace)
    undo_last_import(workspace, "d")
    assert get_dataset_sizes(workspace) == {}
