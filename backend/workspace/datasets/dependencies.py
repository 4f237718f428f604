"""The tasks and runs that depend on documents, for the operations that delete documents."""

import json
from collections.abc import Collection
from typing import Any

from sqlmodel import Session, col, func, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.documents import among_keys
from whenwhy.backend.workspace.job_queue import ACTIVE_STATES, Job
from whenwhy.backend.workspace.runs.selection import get_requested_keys
from whenwhy.db.tables import JobRow, RunRow
from whenwhy.db.tables.team import TaskItemRow, TaskRow


def load_unfinished_runs(session: Session, dataset_key: int) -> list[tuple[RunRow, Job]]:
    """Return each queued or running job of the dataset's runs, with its run. A killed command's job has ended."""
    query = (
        select(RunRow, JobRow)
        .join(JobRow)
        .where(RunRow.dataset_id == dataset_key, col(JobRow.state).in_(ACTIVE_STATES))
    )
    return [(run, job) for run, row in session.exec(query).all() if (job := Job.from_row(row)).is_active]


def list_unfinished_runs(session: Session, dataset_key: int, keys: Collection[int] | None) -> list[str]:
    """Describe the queued or running runs that need any of the documents `keys`, or with None the dataset."""
    names = []
    for run, job in load_unfinished_runs(session, dataset_key):
        # A run may have several jobs at once, each on one document.
        document_key = json.loads(job.payload).get("document")
        requested_keys = [document_key] if document_key else get_requested_keys(session, run)
        if keys is None or (keys and (requested_keys is None or not set(keys).isdisjoint(requested_keys))):
            names.append(f"the unfinished run '{run.name}'")
    return list(dict.fromkeys(names))


def list_tasks(session: Session, dataset_key: int, keys: Collection[int] | None, *, closed: bool) -> list[str]:
    """Describe the open or the closed tasks that hold any of the documents `keys`, or with None all of them."""
    query = select(TaskRow.name).where(TaskRow.dataset_id == dataset_key, TaskRow.closed == closed)
    if keys is not None:
        task_ids = select(TaskItemRow.task_id).where(among_keys(TaskItemRow.document_id, keys))
        query = query.where(col(TaskRow.id).in_(task_ids))
    return [f"the {'closed' if closed else 'open'} task '{name}'" for name in session.exec(query)]


def list_blockers(session: Session, dataset_key: int, keys: Collection[int] | None = None) -> list[str]:
    """Describe the open tasks and unfinished runs that forbid deleting the documents `keys`, or the dataset."""
    return list_tasks(session, dataset_key, keys, closed=False) + list_unfinished_runs(session, dataset_key, keys)


def require_no_blockers(blockers: list[str]) -> None:
    """Raise a UserError that names the `blockers`, if there are any."""
    if blockers:
        raise UserError(
            f"It cannot be deleted while it is needed by {', '.join(blockers)}. "
            "Close tasks on Annotate, and cancel runs on Evaluate."
        )


def count_rows(session: Session, table: Any, *where: Any) -> int:
    """Return how many rows of `table` meet the conditions."""
    return session.exec(select(func.count()).select_from(table).where(*where)).one()
