"""The job queue: rows that a worker acquires and reports progress on, and that a user can cancel."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import psutil
from sqlmodel import Session, col, select, update

from whenwhy.backend.errors import Cancelled
from whenwhy.backend.labels.schema import FrozenModel, Labels
from whenwhy.backend.workspace.kinds import JobKind, JobState
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import JobRow

ACTIVE_STATES = (JobState.QUEUED, JobState.RUNNING)
INTERACTIVE_PRIORITY = 1
"""The priority of a user's request for one document. A batch has 0."""
_REPORT_SECONDS = 0.1


class Progress(FrozenModel):
    """The progress of a running job, as the pages and commands show it."""

    message: str = "Waiting for the worker"
    done: int = 0
    total: int = 0
    unit: str = "prediction"
    seconds_left: int | None = None
    text: str = ""
    """The reply that is being written."""
    ready: Labels | None = None
    """The labels from a run's finished stages."""


@dataclass(frozen=True)
class Job:
    """A snapshot of a row in the queue."""

    id: int
    kind: JobKind
    state: JobState
    payload: str
    progress: Progress
    run_id: int | None
    error: str | None
    crashes: int
    cancelling: bool

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE_STATES

    @classmethod
    def from_row(cls, row: JobRow) -> "Job":
        """Convert `row`. A running job whose process has exited counts as queued, or as cancelled if it was inline."""
        progress = Progress.model_validate_json(row.progress)
        state = JobState(row.state)
        if state == JobState.RUNNING and not _is_owner_alive(row.owner):
            state = JobState.CANCELLED if row.inline else JobState.QUEUED
        return cls(
            row.id, JobKind(row.kind), state, row.payload, progress, row.run_id, row.error, row.crashes, row.cancel
        )


class JobPreempted(Exception):
    """A job with a higher priority is queued, so the running job returns to the queue."""


def _get_owner_id(pid: int | None = None) -> str:
    """Return the process's id with its creation time, since ids are reused. It is empty for a zombie."""
    process = psutil.Process(pid)
    return "" if process.status() == psutil.STATUS_ZOMBIE else f"{process.pid}:{process.create_time()}"


def _is_owner_alive(owner: str | None) -> bool:
    try:
        return owner is not None and _get_owner_id(int(owner.partition(":")[0])) == owner
    except psutil.Error:
        return False


def add_job(
    session: Session,
    kind: JobKind,
    payload: FrozenModel,
    *,
    run_id: int | None = None,
    priority: int = 0,
    inline: bool = False,
) -> Job:
    """Queue a job for the worker, or with `inline` acquire it for this process at once."""
    row = JobRow(kind=kind, payload=payload.to_json(), run_id=run_id, priority=priority)
    _schedule_job(row, inline)
    session.add(row)
    session.flush()
    return Job.from_row(row)


def get_latest_job(session: Session, run_id: int) -> Job | None:
    """Return the newest job of the run `run_id`. An imported run has none."""
    row = session.exec(select(JobRow).where(JobRow.run_id == run_id).order_by(col(JobRow.id).desc())).first()
    return Job.from_row(row) if row else None


def get_job(workspace: Workspace, job_id: int) -> Job | None:
    """Return the job `job_id`, or None if it has been deleted."""
    with workspace.db.read() as session:
        row = session.get(JobRow, job_id)
        return Job.from_row(row) if row else None


def has_queued_job(workspace: Workspace) -> bool:
    """Return whether any job is waiting for the worker."""
    with workspace.db.read() as session:
        return session.exec(select(JobRow.id).where(JobRow.state == JobState.QUEUED)).first() is not None


def acquire_job(workspace: Workspace) -> Job | None:
    """Mark the oldest queued job of the highest priority as running in this process, and return it."""
    if not has_queued_job(workspace):
        return None
    query = select(JobRow).where(JobRow.state == JobState.QUEUED).order_by(col(JobRow.priority).desc(), col(JobRow.id))
    with workspace.db.write() as session:
        row = session.exec(query).first()
        if row:
            row.state, row.owner = JobState.RUNNING, _get_owner_id()
        return Job.from_row(row) if row else None


def set_state(workspace: Workspace, job_id: int, state: JobState, error: str | None = None) -> None:
    """Store the `state` and `error` of a job that has stopped running, and clear its owner."""
    with workspace.db.write() as session:
        session.exec(update(JobRow).where(col(JobRow.id) == job_id).values(state=state, error=error, owner=None))


def cancel_job(workspace: Workspace, job_id: int) -> None:
    """Cancel a queued job at once, and a running job at its next progress report."""
    with workspace.db.write() as session:
        if (row := session.get(JobRow, job_id)) and row.state in ACTIVE_STATES:
            row.cancel = True
            if row.state == JobState.QUEUED:
                row.state = JobState.CANCELLED


def resume_job(workspace: Workspace, job_id: int, *, inline: bool = False) -> Job:
    """Start a stopped job again. It skips what it has finished."""
    with workspace.db.write() as session:
        row = session.get_one(JobRow, job_id)
        if Job.from_row(row).state != JobState.RUNNING:
            row.cancel, row.crashes, row.error, row.progress = False, 0, None, "{}"
            _schedule_job(row, inline)
        return Job.from_row(row)


def _schedule_job(row: JobRow, inline: bool) -> None:
    row.inline = inline
    if inline:
        row.state, row.owner = JobState.RUNNING, _get_owner_id()
    else:
        row.state, row.owner = JobState.QUEUED, None


def recover_jobs(workspace: Workspace, crash: str | None = None) -> None:
    """Queue again the jobs whose worker is gone. After a `crash`, a job gets one more try and then fails."""
    with workspace.db.write() as session:
        for row in session.exec(select(JobRow).where(JobRow.state == JobState.RUNNING, ~col(JobRow.inline))):
            if not _is_owner_alive(row.owner):
                if crash is not None:
                    row.crashes += 1
                if row.cancel:
                    row.state = JobState.CANCELLED
                else:
                    row.state = JobState.FAILED if row.crashes > 1 else JobState.QUEUED
                row.error, row.owner, row.progress = crash, None, "{}"


def fail_queued_jobs(workspace: Workspace, error: str) -> None:
    """Mark every queued job as failed with `error`."""
    with workspace.db.write() as session:
        session.exec(
            update(JobRow).where(col(JobRow.state) == JobState.QUEUED).values(state=JobState.FAILED, error=error)
        )


class ProgressReporter:
    """Stores a running job's progress. Raises `Cancelled` or `JobPreempted` when the job must stop."""

    def __init__(self, workspace: Workspace, job: Job, watch: Callable[[Progress], None] | None = None) -> None:
        self._workspace, self._job, self._watch = workspace, job, watch
        self._last_write_time, self._message = 0.0, ""
        self._phase_start = ("", 0.0, 0)
        """The current phase's message, its start time, and its `done` count at that time."""
        self._last_advance = (0.0, 0)
        """The time at which `done` last changed, and its value."""

    def __call__(self, progress: Progress) -> None:
        if self._watch:
            self._watch(progress)
        if progress.message == self._message and monotonic() - self._last_write_time < _REPORT_SECONDS:
            return
        self._last_write_time, self._message = monotonic(), progress.message
        with self._workspace.db.write() as session:
            row = session.get(JobRow, self._job.id)
            if row is None or row.cancel:
                raise Cancelled
            urgent = select(JobRow.id).where(JobRow.state == JobState.QUEUED, JobRow.priority > row.priority)
            if not row.inline and session.exec(urgent).first():
                raise JobPreempted
            row.progress = self._estimate_time_left(progress).to_json()

    def _estimate_time_left(self, progress: Progress) -> Progress:
        """Return `progress` with `seconds_left` extrapolated from the current phase's rate."""
        now, (phase, start_time, start_done) = monotonic(), self._phase_start
        if progress.message != phase:
            self._phase_start, self._last_advance = (progress.message, now, progress.done), (now, progress.done)
        elif progress.done != self._last_advance[1]:
            self._last_advance = (now, progress.done)
        advance_time, done = self._last_advance
        if progress.seconds_left is not None or progress.message != phase or done <= start_done:
            return progress
        end_time = advance_time + (progress.total - done) * (advance_time - start_time) / (done - start_done)
        return progress.model_copy(update={"seconds_left": max(round(end_time - now), 1)})

    def report_loading(self, message: str, done: int, total: int) -> None:
        """Report the download or loading of a model, with `done` and `total` in bytes."""
        self(Progress(message=message, done=done, total=total, unit="B"))

    def report_completion(self, progress: Progress) -> None:
        """Pass the final `progress` to the watcher, without storing it or raising."""
        if self._watch:
            self._watch(progress)
