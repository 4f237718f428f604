"""The app as `whenwhy` starts it, but its worker waits for the first job. Most tests have none, and need no torch."""

import threading
import time
from contextlib import ExitStack, contextmanager

from whenwhy.backend import cli
from whenwhy.backend.jobs import supervisor
from whenwhy.backend.workspace import job_queue

original_supervise_worker = supervisor.supervise_worker


@contextmanager
def supervise_worker_lazily(workspace):
    def start_on_first_job():
        while not job_queue.has_queued_job(workspace):
            time.sleep(0.1)
        stack.enter_context(original_supervise_worker(workspace))

    with ExitStack() as stack:
        threading.Thread(target=start_on_first_job, daemon=True).start()
        yield


if __name__ == "__main__":
    supervisor.supervise_worker = supervise_worker_lazily
    cli.main()
