"""Small workspaces as each released format wrote them, which every later migration must open whole.

`python -m tests.support.snapshots` writes the one for the current format, through the product's own functions, with a
record of what it holds and without the trained model's files. Never write one again once its format is released.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.helpers import EditorClient, QueueClient, make_files
from tests.support.samples import FLOOD, make_document, make_visit_passages
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.workspace import confirmed_links, users
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.annotation.edit_log import load_history
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.datasets.exporting import export_file
from whenwhy.backend.workspace.datasets.importing import ImportOptions, import_files
from whenwhy.backend.workspace.documents import find_document, fix_text, get_dataset_sizes
from whenwhy.backend.workspace.evaluation import frozen_gold, notes
from whenwhy.backend.workspace.evaluation.scoring import score_run
from whenwhy.backend.workspace.models import versions
from whenwhy.backend.workspace.runs import managing, runs
from whenwhy.backend.workspace.workspace import get_workspace

SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "workspaces"


def populate_workspace(workspace, scratch):
    from tests.support import tiny_models

    import_files(
        workspace,
        make_files(FLOOD | {"meta": {"topic": "🌧"}}, *(make_document(n, "a>b b>c") for n in "xy")),
        ImportOptions("d"),
    )
    import_files(
        workspace, make_files(make_document("x", "b>a") | {"submitted": False}), ImportOptions("d", "annotator:cy")
    )
    import_files(
        workspace, make_files(FLOOD | {"calls": [{"prompt": "p", "output": "o"}]}), ImportOptions("d", "run:elsewhere")
    )
    Worker(workspace).run_job(
        runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d", name="old", inline=True)[1]
    )
    managing.rename_run(workspace, "old", "r")
    import_files(workspace, make_files(make_document("single", None, "a")), ImportOptions("d"))
    _, job = runs.start_on_dataset(
        workspace, runs.RunRequest("order/random"), "d", name="sampled", sample=4, inline=True
    )
    Worker(workspace).run_job(job)
    frozen_gold.freeze_gold(workspace, "d", "first")

    tab = EditorClient(workspace, "flood-1")
    assert not tab.send_edit(add={"events": [{"id": "e3", "text": "Rain", "span": [0, 4]}]}) and not tab.submit_labels()
    stored = find_document(workspace, "d", "flood-1")
    fix_text(workspace, stored, stored.document.model_copy(update={"text": f"Heavy {FLOOD['text']}"}))
    notes.add_note(workspace, stored, "weather", "A note.", "me", "r")

    users.add_user(workspace, "me", curator=True)
    users.add_user(workspace, "ann", curator=False)
    keys = [find_document(workspace, "d", name).key for name in "xy"]
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings(run="r"), documents=keys)
    ann = QueueClient(workspace, "ann", tasks.list_tasks(workspace)[0].context_id)
    ann.advance_queue()
    ann.submit_order("c>a a>b")
    ann.advance_queue("flag", "Unclear.")

    tiny_models.build_model("t5", scratch / "t5")
    versions.BUILT_IN_ADAPTER = scratch / "t5"
    import_files(workspace, make_files(*make_visit_passages(14)), ImportOptions("visits"))
    job = versions.start_training(workspace, "m", ["visits"], {"epochs": 1}, inline=True)
    assert Worker(workspace).run_job(job) == ("done", None)
    versions.promote_version(workspace, "m")


def dump_contents(workspace):
    """All that a user can get out of it, as JSON data."""

    def export_lines(dataset, source):
        return list(map(json.loads, export_file(workspace, dataset, source=source, warn=print).data.splitlines()))

    contents = {
        "labels": {
            f"{dataset} {source}": export_lines(dataset, source)
            for dataset in get_dataset_sizes(workspace)
            for source in browsing.list_sources(workspace, dataset)
        },
        "runs": {run.name: [run.state, run.predictions] for run in runs.list_runs(workspace)},
        "score": round(score_run(workspace, "r").metrics["temporal.f1"].value, 6),
        "history": {
            name: len(load_history(workspace, find_document(workspace, "d", name))) for name in ("flood-1", "x")
        },
        "notes": [
            note._asdict() for note in notes.list_notes(workspace, find_document(workspace, "d", "x").dataset_id)
        ],
        "users": [asdict(user) for user in users.list_users(workspace)],
        "tasks": [
            asdict(task) | {"settings": None, "desk": task.context_id, "plan": task.settings.to_dict()}
            for task in tasks.list_tasks(workspace)
        ],
        "models": {v.name: [v.is_ready, v.data.to_dict(), v.curve] for v in versions.list_versions(workspace)},
        "default": versions.get_default_version(workspace, "context"),
    }
    return json.loads(json.dumps(contents))


def count_rows(path):
    with closing(sqlite3.connect(path)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        return {name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in list(tables)}


def main():
    with TemporaryDirectory() as scratch:
        os.environ["WHENWHY_HOME"] = scratch
        populate_workspace(workspace := get_workspace(), Path(scratch))
        record, directory = dump_contents(workspace), SNAPSHOT_DIRECTORY / workspace.db.get_revision()
        assert all(count_rows(workspace.db.path).values()), f"A table is empty: {count_rows(workspace.db.path)}"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        with closing(sqlite3.connect(workspace.db.path)) as connection:
            connection.execute("VACUUM INTO ?", (str(directory / "whenwhy.db"),))
        shutil.copy(workspace.config_file, directory)
        shutil.copy(workspace.home / confirmed_links.FILE_NAME, directory)
        (directory / "contents.json").write_text(json.dumps(record, sort_keys=True) + "\n")
        print(directory)


if __name__ == "__main__":
    main()
