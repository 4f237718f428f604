"""Managing a stored run: retrying its failed predictions, renaming it and deleting it."""

from sqlmodel import select

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import FAILURE_STATUSES
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobKind, JobState
from whenwhy.backend.workspace.predictions import find_run, get_run_settings
from whenwhy.backend.workspace.runs.dependents import Dependent, find_dependents, find_readers
from whenwhy.backend.workspace.runs.selection import parse_scope
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.db.tables import RunRow
from whenwhy.db.tables.evaluation import FormerNameRow


def get_current_name(workspace: Workspace, name: str | int) -> str:
    """Return the current name of the run with this name, former name or id."""
    with workspace.db.read() as session:
        return find_run(session, name).name


def get_run_id(workspace: Workspace, name: str) -> int:
    """Return the id of the run with this name or former name."""
    with workspace.db.read() as session:
        return find_run(session, name).id


def list_dependents(workspace: Workspace, run_id: int) -> list[Dependent]:
    """Return the tasks and the runs that use this run's predictions."""
    with workspace.db.read() as session:
        return find_dependents(session, find_run(session, run_id))


def retry_failed(workspace: Workspace, name: str | int) -> None:
    """Queue a new attempt at every prediction of the run `name` that is not `ok`."""
    with workspace.db.write() as session:
        run = find_run(session, name)
        job = job_queue.get_latest_job(session, run.id)
        if job is None:
            raise UserError(f"The run '{run.name}' was imported, so it cannot be tried again here.")
        if not job.is_active:
            scope = parse_scope(job).model_copy(update={"redo": FAILURE_STATUSES})
            job_queue.add_job(session, JobKind.RUN, scope, run_id=run.id)


def rename_run(workspace: Workspace, name: str | int, new_name: str) -> None:
    """Rename the run `name`, keep its former name as an alias, and update the runs that read it."""
    with workspace.db.write() as session:
        run = find_run(session, name)
        if validate_name("A run's", new_name) == run.name:
            return
        if session.exec(select(RunRow.id).where(RunRow.name == new_name)).first():
            raise UserError(f"There is already a run '{new_name}'.")
        session.add(FormerNameRow(run_id=run.id, name=run.name))
        for reader in find_readers(session, run):
            reader.settings = get_run_settings(reader).model_copy(update={"input": f"run:{new_name}"}).to_json()
        run.name = new_name


def delete_run(workspace: Workspace, name: str | int) -> None:
    """Delete a run and its predictions, unless an open task or an unfinished run needs it. Annotations stay."""
    with workspace.db.write() as session:
        run = find_run(session, name)
        if (job := job_queue.get_latest_job(session, run.id)) and job.state == JobState.RUNNING:
            raise UserError(f"The run '{run.name}' is running. Cancel it first.")
        blockers = [dependent.description for dependent in find_dependents(session, run) if dependent.blocks_deletion]
        if blockers:
            raise UserError(f"The run '{run.name}' cannot be deleted while it is needed by {', '.join(blockers)}.")
        session.delete(run)
