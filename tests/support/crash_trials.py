"""kill -9 of the app or the worker at random moments, while edits, runs and imports are all under way.

The app is the real one, with its routes and its supervisor. To keep a trial cheap, it is forked from a process that has
done the imports, and its worker does not look for a GPU. Run many trials with: python -m benchmarks.kills
"""

import json
import multiprocessing
import os
import random
import socket
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count

import psutil

from tests.support.samples import make_document
from whenwhy.backend import server
from whenwhy.backend.formats import InputFile
from whenwhy.backend.jobs import supervisor
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.datasets.importing import ImportOptions, preview_import, store_import
from whenwhy.backend.workspace.documents import find_document, get_dataset_sizes
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.editor.routes import sign_annotator_token

RUN_DOCUMENT_COUNT = 1500
IMPORT_DOCUMENT_COUNT = 1000
WORKER_SCRIPT = """
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.workspace.workspace import get_workspace
Worker._publish_status = lambda self: None
Worker(get_workspace()).serve_forever()
"""


def make_corpus(size):
    return [
        InputFile.from_bytes(
            "d.jsonl", "\n".join(json.dumps(make_document(f"x{n}", "a>b")) for n in range(size)).encode()
        )
    ]


def serve_with_imports(home, port):
    """Serve the app, while a thread imports and deletes datasets. The journal records each confirmed step."""

    def import_repeatedly():
        workspace, files = get_workspace(), make_corpus(IMPORT_DOCUMENT_COUNT)
        with (home / "journal").open("a", buffering=1) as journal:
            while True:
                previous_datasets = get_dataset_sizes(workspace).keys() - {"d"}
                plan = preview_import(workspace, files, ImportOptions(name := f"i{time.time_ns()}"))
                print("storing", name, file=journal)
                store_import(workspace, plan)
                print("imported", name, file=journal)
                for dataset in previous_datasets:
                    browsing.delete_dataset(workspace, dataset, browsing.count_dataset_rows(workspace, dataset))
                print("idle", name, file=journal)
                time.sleep(0.1)

    os.environ["WHENWHY_HOME"] = str(home)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    supervisor.COMMAND[1:] = ["-c", WORKER_SCRIPT]
    threading.Timer(0.5, import_repeatedly).start()
    server.serve_app(
        host="127.0.0.1", port=port, public_host=None, browser=False, warm=False, scratch=False, warn=print
    )


def wait_until(condition, message):
    """Poll `condition` and return its first true result, or raise TimeoutError with `message`."""
    for _ in range(6000):
        if result := condition():
            return result
        time.sleep(0.02)
    raise TimeoutError(message)


class Trials:
    """Kills the app or the worker repeatedly, and checks the database after each kill."""

    def __init__(self, seed, port=0):
        self.workspace, self.rng, self.counts = get_workspace(), random.Random(seed), Counter()
        with socket.create_server(("127.0.0.1", port)) as probe:
            self.port = probe.getsockname()[1]
        self.process_context = multiprocessing.get_context("forkserver")
        self.process_context.set_forkserver_preload([__name__, "whenwhy.app", "streamlit.web.cli", "uvicorn"])
        store_import(
            self.workspace, preview_import(self.workspace, make_corpus(RUN_DOCUMENT_COUNT), ImportOptions("d"))
        )
        self.keys = [find_document(self.workspace, "d", f"x{n}").key for n in range(RUN_DOCUMENT_COUNT)]
        self.app, self.run_indexes, self.jobs, self.confirmed_edit_count, self.is_sending = None, count(), {}, 0, False

    def run(self, victims):
        """Run a trial for each of `victims` (`app` or `worker`), and return the event counts."""
        try:
            for victim in victims:
                self.run_trial(victim)
            self.start_app()
            wait_until(lambda: self.send_edit() and not self.maintain_runs(0), "the runs did not finish")
            self.verify_database()
        finally:
            if self.app:
                self.app.kill()
                self.app.join()
        return self.counts

    def start_app(self):
        if not self.app:
            self.app = self.process_context.Process(target=serve_with_imports, args=(self.workspace.home, self.port))
            self.app.start()

    def run_trial(self, victim):
        self.start_app()
        wait_until(
            lambda: self.send_edit() and self.maintain_runs(3) and self.has_running_job(), "the app did not get to work"
        )
        self.workspace.db.engine.dispose()  # so that after a kill, the next to open the database has to recover it
        [worker] = psutil.Process(self.app.pid).children()
        killer = threading.Timer(self.rng.uniform(0, 0.6), self.kill_process, [self.app if victim == "app" else worker])
        killer.start()
        while killer.is_alive():
            self.send_edit()
        if victim == "app":
            self.app.join()
            self.app = None
        wait_until(lambda: has_ended(worker), "the worker outlived the app")
        self.counts[f"kills of the {victim}"] += 1
        self.counts["kills during a run"] += any(
            json.loads(progress).get("total")
            for (progress,) in self.query_database("SELECT progress FROM jobs WHERE owner")
        )
        self.counts["kills of the app while it stored or deleted a dataset"] += victim == "app" and (
            self.read_journal()[-1][0] != "idle"
        )
        self.verify_database()

    def kill_process(self, process):
        process.kill()
        self.counts["kills with an edit on its way"] += self.is_sending

    def has_running_job(self):
        return any(job_queue.get_job(self.workspace, job).state == JobState.RUNNING for job in self.jobs.values())

    def send_edit(self):
        """Send the next edit, and return whether it was confirmed. As in the browser, an unanswered edit is resent."""
        assert self.app.exitcode in (None, -9), "the app ended by itself"
        edit_index = self.confirmed_edit_count
        edit = {
            "id": f"edit{edit_index}",
            "revision": f"edit{edit_index - 1}" if edit_index % 20 else None,
            "action": "add event",
            "add": {"events": [{"id": f"n{edit_index}", "text": f"event {edit_index}"}]},
        }
        body = json.dumps({"document": self.keys[edit_index // 20], "edits": [edit]})
        self.is_sending = True
        with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(
                "POST", "/workbench/edits", body, {"Authorization": f"Bearer {sign_annotator_token('ann')}"}
            )
            response = json.loads(connection.getresponse().read())
            assert response["rejected"] == {}, response
            self.confirmed_edit_count += 1
        self.is_sending = False
        return self.confirmed_edit_count > edit_index

    def maintain_runs(self, target_count):
        """Check and delete finished runs, resume failed ones, and queue new ones until there are `target_count`."""
        for name, job_id in list(self.jobs.items()):
            job = job_queue.get_job(self.workspace, job_id)
            if job.state == JobState.FAILED:
                assert "The worker stopped unexpectedly" in job.error, job.error
                job_queue.resume_job(self.workspace, job_id)
            elif job.state == JobState.DONE:
                count_query = (
                    f"SELECT count(*), count(DISTINCT document_id) FROM predictions WHERE run_id = {job.run_id}"
                )
                assert self.query_database(count_query) == [(RUN_DOCUMENT_COUNT, RUN_DOCUMENT_COUNT)]
                self.query_database(f"DELETE FROM runs WHERE id = {job.run_id}")
                self.counts["finished runs"] += 1
                del self.jobs[name]
        while len(self.jobs) < target_count:
            name = f"r{next(self.run_indexes)}"
            _, job = runs.start_on_dataset(self.workspace, runs.RunRequest("order/random"), "d", name=name)
            self.jobs[name] = job.id
        return self.jobs

    def read_journal(self):
        path = self.workspace.home / "journal"
        return [("idle", ""), *(line.split() for line in (path.read_text() if path.exists() else "").splitlines())]

    def query_database(self, sql):
        with closing(sqlite3.connect(self.workspace.db.path, timeout=120, isolation_level=None)) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            return connection.execute(sql).fetchall()

    def verify_database(self):
        assert self.query_database("PRAGMA integrity_check") == [("ok",)]
        assert self.query_database("PRAGMA foreign_key_check") == []

        edits = [name for (name,) in self.query_database("SELECT client_id FROM edits ORDER BY id")]
        assert edits == [f"edit{n}" for n in range(len(edits))] and len(edits) - self.confirmed_edit_count in (0, 1)
        drafts = "SELECT total(position), total(json_array_length(labels, '$.events') - 2) FROM drafts"
        assert self.query_database(drafts) == [(len(edits), len(edits))]
        assert not self.query_database("SELECT 1 FROM predictions GROUP BY run_id, document_id HAVING count(*) > 1")

        confirmed_imports = [name for event, name in self.read_journal() if event == "imported"]
        dataset_counts = self.query_database(
            """SELECT datasets.name, count(documents.id), count(claims.id) FROM datasets
            LEFT JOIN documents ON dataset_id = datasets.id LEFT JOIN claims ON document_id = documents.id
            WHERE datasets.name != 'd' GROUP BY datasets.name"""
        )
        assert all(sizes == [IMPORT_DOCUMENT_COUNT, IMPORT_DOCUMENT_COUNT] for _, *sizes in dataset_counts)
        assert (
            not confirmed_imports or max(dataset_counts)[0] >= confirmed_imports[-1]
        )  # a dataset is deleted only once a later one is in
        self.counts["confirmed edits"], self.counts["confirmed imports"] = (
            self.confirmed_edit_count,
            len(confirmed_imports),
        )


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
