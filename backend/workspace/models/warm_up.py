"""Queueing and finding the warm-up job, which loads the default models before the first request."""

from sqlmodel import col, select

from whenwhy.backend.labels.schema import FrozenModel
from whenwhy.backend.methods.base import Item
from whenwhy.backend.text import typed_input
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobKind
from whenwhy.backend.workspace.models import downloads
from whenwhy.backend.workspace.runs.runs import RunRequest
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import JobRow

WARM_UP_INPUTS = {
    "order": Item(*typed_input.parse_event_list("tea", "boil water\npour tea")),
    "analyze": Item(*typed_input.parse_passage("", "Rain fell in May. The river rose.")),
}
"""The input on which the warm-up runs each default method, by task."""


def find_missing_warm_up_models(workspace: Workspace) -> downloads.Downloads:
    """Return the models that the warm-up would download."""
    return downloads.find_missing_for_requests(workspace, map(RunRequest, WARM_UP_INPUTS), on_list=True)


def start_warm_up(workspace: Workspace) -> job_queue.Job:
    """Queue a warm-up job."""
    with workspace.db.write() as session:
        return job_queue.add_job(session, JobKind.WARM_UP, FrozenModel())


def find_warm_up_job(workspace: Workspace) -> job_queue.Job | None:
    """Return the queued or running warm-up job, if there is one."""
    with workspace.db.read() as session:
        row = session.exec(
            select(JobRow).where(col(JobRow.state).in_(job_queue.ACTIVE_STATES), JobRow.kind == JobKind.WARM_UP)
        ).first()
        return job_queue.Job.from_row(row) if row else None
