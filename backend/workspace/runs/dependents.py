"""The tasks and the runs that use a run's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, select

from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.db.tables import RunRow
from whenwhy.db.tables.team import TaskRow


@dataclass(frozen=True)
class Dependent:
    """A task or a run that uses another run's predictions."""

    description: str
    """Such as "the open task 'pilot'"."""
    blocks_deletion: bool
    """True for an open task and for an unfinished run."""


def find_readers(session: Session, run: RunRow) -> Sequence[RunRow]:
    """Return the runs whose input is `run`."""
    return session.exec(select(RunRow).where(RunRow.input_run_id == run.id).order_by(col(RunRow.id))).all()


def find_dependents(session: Session, run: RunRow) -> list[Dependent]:
    """Return the tasks that start from the run's proposals, then the runs whose input it is."""
    dependents = [
        Dependent(f"the {'closed' if task.closed else 'open'} task '{task.name}'", blocks_deletion=not task.closed)
        for task in session.exec(select(TaskRow).where(TaskRow.run_id == run.id).order_by(col(TaskRow.id)))
    ]
    for reader in find_readers(session, run):
        job = job_queue.get_latest_job(session, reader.id)
        is_unfinished = job is not None and job.state != JobState.DONE
        description = f"the {'unfinished' if is_unfinished else 'finished'} run '{reader.name}'"
        dependents.append(Dependent(description, blocks_deletion=is_unfinished))
    return dependents
