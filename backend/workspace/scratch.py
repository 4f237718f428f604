"""Scratch mode: the app works on a temporary copy of the workspace."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlmodel import col, update

from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.backup import create_backup
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.workspace import HOME_VARIABLE, ORIGIN_FILE, Workspace
from whenwhy.db.tables import JobRow

_START_VARIABLE = "WHENWHY_SCRATCH_START"


@contextmanager
def use_scratch_copy(workspace: Workspace) -> Iterator[None]:
    """Make a copy of `workspace` current, for this process and its children. A second copy is the reset baseline."""
    with TemporaryDirectory(prefix="whenwhy-scratch-", ignore_cleanup_errors=True) as directory:
        baseline = Workspace(create_backup(workspace, Path(directory, "start")))
        with (
            baseline.db.write() as session
        ):  # unfinished runs would keep the models busy, for results that nobody keeps
            unfinished = update(JobRow).where(col(JobRow.state).in_(job_queue.ACTIVE_STATES))
            session.exec(unfinished.values(state=JobState.CANCELLED, owner=None))
        copy_home = create_backup(baseline, Path(directory, "workspace"))
        baseline.replace_file(copy_home / ORIGIN_FILE, str(workspace.home))  # access links stay in the real workspace
        os.environ[HOME_VARIABLE] = str(copy_home)
        os.environ[_START_VARIABLE] = str(baseline.home)
        yield


def is_scratch_mode() -> bool:
    """Return whether this process works on a scratch copy."""
    return _START_VARIABLE in os.environ


def reset_scratch_copy(workspace: Workspace) -> None:
    """Restore the scratch copy `workspace` in place, so that the worker keeps its models. A running job is lost."""
    baseline = Workspace(Path(os.environ[_START_VARIABLE]))
    with workspace.db.read() as copy_session, baseline.db.write() as baseline_session:
        # Ids must not be reused: open pages and the worker still hold the old ones.
        last_ids = copy_session.connection().exec_driver_sql("SELECT name, seq FROM sqlite_sequence").all()
        baseline_session.connection().exec_driver_sql("DELETE FROM sqlite_sequence")
        for table_name, last_id in last_ids:
            baseline_session.connection().exec_driver_sql(
                "INSERT INTO sqlite_sequence VALUES (?, ?)", (table_name, last_id)
            )
    baseline.db.copy_to(workspace.db.path)
    workspace.replace_file(workspace.config_file, baseline.config_file.read_text(encoding="utf-8"))
    shutil.rmtree(workspace.models)
    shutil.copytree(baseline.models, workspace.models)
