"""Keeps a worker process running beside the app."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.storage import FILE_MODE
from whenwhy.backend.workspace.workspace import HOME_VARIABLE, Workspace

COMMAND = [sys.executable, "-P", "-m", "whenwhy", "worker"]
_CHECK_SECONDS = 0.2
_ORPHAN_SECONDS = 5
_MAX_FAILED_STARTS = 3
_START_SECONDS = 10
_RETRY_SECONDS = 2


@contextmanager
def supervise_worker(workspace: Workspace) -> Iterator[None]:
    """Keep a worker process running for `workspace` until the context exits."""
    stop_event = threading.Event()
    thread = threading.Thread(target=_run_supervisor, args=(workspace, stop_event), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _run_supervisor(workspace: Workspace, stop_event: threading.Event) -> None:
    """Retry after an OSError, such as a full disk. The pages get the same error, and report it."""
    while not stop_event.is_set():
        try:
            _run_workers(workspace, stop_event)
        except OSError:
            stop_event.wait(_RETRY_SECONDS)


def _run_workers(workspace: Workspace, stop_event: threading.Event) -> None:
    """Start a worker. After it exits, recover its jobs, and start another once a job is queued."""
    log_path = workspace.home / "worker.log"
    environment = os.environ | {HOME_VARIABLE: str(workspace.home)}
    job_queue.recover_jobs(workspace)
    failed_starts = 0
    while not stop_event.is_set():
        start_time = last_recovery = time.monotonic()
        with (
            open(log_path, "ab", opener=lambda path, flags: os.open(path, flags, FILE_MODE)) as output,
            # A new session does not receive Ctrl-C, so that a running job is resumed later and not cancelled.
            subprocess.Popen(
                COMMAND,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            ) as worker,
        ):
            while worker.poll() is None:
                if stop_event.wait(_CHECK_SECONDS):
                    worker.kill()
                    return
                # The worker of an app that was killed may outlive it for a moment, so its job is orphaned only later.
                if time.monotonic() - last_recovery > _ORPHAN_SECONDS and worker.poll() is None:
                    last_recovery = time.monotonic()
                    with suppress(OSError):
                        job_queue.recover_jobs(workspace)
        cause = "it was killed, which often means too little memory" if worker.returncode == -9 else f"see {log_path}"
        message = f"The worker stopped unexpectedly (exit code {worker.returncode}): {cause}."
        job_queue.recover_jobs(workspace, crash=message)
        failed_starts = failed_starts + 1 if time.monotonic() - start_time < _START_SECONDS else 0
        if failed_starts >= _MAX_FAILED_STARTS:
            job_queue.fail_queued_jobs(workspace, message)
        while not job_queue.has_queued_job(workspace) and not stop_event.wait(_CHECK_SECONDS):
            pass
