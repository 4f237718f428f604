"""The worker: runs jobs and keeps models loaded. The app starts one; a command runs its job in the same way."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from whenwhy.backend.engines.protocols import EnginePool
from whenwhy.backend.engines.router import EngineRouter
from whenwhy.backend.errors import Cancelled, UserError, truncate_text
from whenwhy.backend.formats.base import Warn
from whenwhy.backend.jobs.prediction import PredictionJob
from whenwhy.backend.jobs.warm_up import warm_up_models
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.job_queue import Job, Progress, ProgressReporter
from whenwhy.backend.workspace.kinds import JobKind, JobState
from whenwhy.backend.workspace.models.engines import publish_status
from whenwhy.backend.workspace.models.versions import find_version_directory
from whenwhy.backend.workspace.workspace import Workspace

_IDLE_SECONDS, _STATUS_SECONDS = 0.05, 3
_GetPool = Callable[[], EnginePool]
log = logging.getLogger(__name__)


def _run_prediction_job(workspace: Workspace, job: Job, pool: _GetPool, report: ProgressReporter, warn: Warn) -> None:
    PredictionJob(workspace, job, pool, report).run_predictions(warn)


def _run_training_job(workspace: Workspace, job: Job, pool: _GetPool, report: ProgressReporter, _warn: Warn) -> None:
    report(Progress(message="Starting the trainer"))
    from whenwhy.backend.jobs.training import TrainingJob  # importing torch and transformers takes seconds

    TrainingJob(workspace, job, pool, report).run_training()


def _run_warm_up_job(workspace: Workspace, _job: Job, pool: _GetPool, report: ProgressReporter, _warn: Warn) -> None:
    warm_up_models(workspace, pool(), report)


_HANDLERS: dict[JobKind, Callable[[Workspace, Job, _GetPool, ProgressReporter, Warn], None]] = {
    JobKind.RUN: _run_prediction_job,
    JobKind.TRAIN: _run_training_job,
    JobKind.WARM_UP: _run_warm_up_job,
}


def _describe_os_error(error: OSError) -> str:
    cause = error.strerror or truncate_text(str(error), 300)
    return f"{error.filename}: {cause}." if error.filename else f"{cause}."


class Worker:
    """Runs jobs one at a time, with one engine pool for all of them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._unsaved_states: dict[int, tuple[JobState, str | None]] = {}
        self._router = EngineRouter(
            workspace.home, lambda: workspace.config, partial(find_version_directory, workspace)
        )

    def get_pool(self) -> EnginePool:
        """Return the pool from which jobs get their engines."""
        return self._router

    def run_job(
        self, job: Job, watch: Callable[[Progress], None] | None = None, warn: Warn = log.warning
    ) -> tuple[JobState, str | None]:
        """Run an acquired `job`, then store and return its state and error. `watch` receives its progress."""
        state, error = JobState.CANCELLED, None
        try:
            report = ProgressReporter(self._workspace, job, watch)
            _HANDLERS[job.kind](self._workspace, job, self.get_pool, report, warn)
            state = JobState.DONE
        except Cancelled:
            pass
        except job_queue.JobPreempted:
            state = JobState.QUEUED
        except UserError as user_error:
            state, error = JobState.FAILED, str(user_error)
            self._router.reset_connections()
        except OSError as os_error:
            state, error = JobState.FAILED, _describe_os_error(os_error)
        except Exception as unexpected_error:
            log.exception("Job %d failed", job.id)
            state, error = (
                JobState.FAILED,
                f"An unexpected {type(unexpected_error).__name__}: {truncate_text(str(unexpected_error), 300)}",
            )
        finally:
            self._unsaved_states[job.id] = (state, error)
            with suppress(OSError):  # `run_next_job` retries, and a command's job counts as cancelled once it exits
                self._save_states()
        return state, error

    def _save_states(self) -> None:
        for job_id, (state, error) in list(self._unsaved_states.items()):
            job_queue.set_state(self._workspace, job_id, state, error)
            del self._unsaved_states[job_id]

    def run_next_job(self) -> bool:
        """Run the next queued job. Return False if there is none, or if the workspace cannot be written."""
        try:
            self._save_states()
            job = job_queue.acquire_job(self._workspace)
        except OSError:
            return False
        if job:
            self.run_job(job)
        return job is not None

    def serve_forever(self) -> None:
        """Run jobs until standard input closes, which happens however the parent process exits."""

        def exit_with_parent() -> None:
            os.read(sys.stdin.fileno(), 1)
            os._exit(0)

        threading.Thread(target=exit_with_parent, daemon=True).start()
        self._publish_status()  # this imports torch before the first request arrives
        threading.Thread(target=self._publish_periodically, daemon=True).start()
        while True:
            if not self.run_next_job():
                time.sleep(_IDLE_SECONDS)

    def _publish_status(self) -> None:
        with suppress(UserError, OSError):  # a job will report it
            publish_status(self._workspace, self._router.get_status())

    def _publish_periodically(self) -> None:
        while True:
            time.sleep(_STATUS_SECONDS)
            self._publish_status()
