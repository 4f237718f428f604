"""Starting, resuming, cancelling and preempting runs."""

import subprocess
import sys

import pytest

from tests.support.fakes import ScriptedEngine, reply_alphabetically
from tests.support.samples import make_document, make_graph
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs

RUN = ("run", "order/not", "--dataset", "d", "--name", "r")


@pytest.fixture(autouse=True)
def five_documents(import_documents):
    import_documents(*(make_document(f"x{n}", "a>b b>c") for n in range(5)))


def raise_interrupt(prompt):
    raise KeyboardInterrupt


def test_resumed_run_skips_stored_predictions(cli, install_scripted_engine):
    install_scripted_engine(reply_alphabetically, reply_alphabetically, raise_interrupt)
    assert cli(*RUN, "--set", "shots=1", fails="--name r").code == 130
    assert [(run["state"], run["predictions"]) for run in cli("list", "runs", "--json").json] == [("cancelled", 2)]
    cli(*RUN, "--set", "shots=2", fails="started with shots=1, not 2")
    cli(*RUN, "--model", "other", fails=f"started with model={ScriptedEngine.model}")

    engine = install_scripted_engine(reply_alphabetically, reply_alphabetically, reply_alphabetically)
    assert "5 predictions" in cli(*RUN).out
    assert all(request.prompt.count("\nclass ") == 2 for request in engine.requests)
    assert "5 predictions" in cli(*RUN).out


def test_resume_retries_errors_but_not_unparsable_replies(cli, install_scripted_engine):
    install_scripted_engine({"status": "error", "message": "It broke."}, "Sorry.")
    assert "It broke." in cli(*RUN, "--limit", 2).err
    install_scripted_engine(reply_alphabetically)
    assert "2 predictions, 1 failed" in cli(*RUN, "--limit", 2).out
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 0.5


def test_a_correction_rescores_with_no_model_and_no_proposal_becomes_gold(
    cli, import_documents, install_scripted_engine
):
    import_documents(make_document("new", None, "abc"))
    install_scripted_engine(*[reply_alphabetically] * 6)
    cli(*RUN)
    assert "temporal" not in cli("export", "--dataset", "d").lines[-1]["labels"]
    assert "Not scored: 1 document" in cli("score", "r").err
    import_documents(make_document("x0", "c>b b>a"), source="annotator:ann")
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 0.8
    assert cli("score", "r", "--against", "reference", "--json").get_metric("temporal.f1") == 1
    assert cli("score", "r", "--against", "annotator:ann", "--json").json["documents"] == 1


def test_skipped_documents_are_reported(cli, import_documents, install_scripted_engine):
    install_scripted_engine(reply_alphabetically, repeat=True)
    import_documents(make_document("big", None, [f"n{n}" for n in range(101)]))
    assert "Skipped 1 document, such as 'big': There are 101 events" in cli(*RUN).err
    import_documents(make_document("lone", None, "a"), dataset="e")
    cli("run", "order/random", "--dataset", "e", fails="at least two events")
    assert len(cli("list", "runs", "--json").json) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "order/nope", "--dataset", "d"), "no method 'order/nope'. Choose from: analyze,"),
        (("run", "order/not", "--dataset", "nope"), "no dataset 'nope'. Choose from: d."),
        ((*RUN, "--set", "shot=1"), "no order/not option 'shot'"),
        ((*RUN, "--set", "shots=many"), "'shots'"),
        ((*RUN, "--set", "shots"), "KEY=VALUE"),
        ((*RUN, "--limit", "0"), "--limit"),
        ((*RUN, "--input", "silver"), "not a source"),
        ((*RUN, "--input", "annotator:nobody"), "no annotator 'nobody'"),
        (("score", "nope"), "no run 'nope'"),
        (("import", "missing.jsonl", "--dataset", "d"), "missing.jsonl: No such file"),
        (("export", "--dataset", "d", "--format", "doc"), "Choose from: jsonl"),
        (("export", "--dataset", "d", "-o", "missing/folder/out"), "No such file"),
        (("frobnicate",), "No such command"),
    ],
)
def test_usage_error_prints_one_line(cli, arguments, message):
    assert len(cli(*arguments, fails=message).err.splitlines()) == 1


def test_invalid_config_key_is_reported(cli, home):
    (home / "config.toml").write_text("batch_size = 0")
    cli("list", "models", fails="config.toml: 'batch_size'")


def test_listing_methods_shows_their_options(cli):
    assert "shots=5" in cli("list", "methods").out
    assert {"order/not", "order/random"} <= {row["name"] for row in cli("list", "methods", "--json").json}


def test_interactive_request_preempts_batch(workspace, install_scripted_engine, monkeypatch):
    def start_interactive_run(prompt):
        runs.start_on_screen(
            workspace, runs.RunRequest("order/random"), find_document(workspace, "d", "x0"), make_graph(None, "ab")
        )
        return reply_alphabetically(prompt)

    monkeypatch.setattr(job_queue, "_REPORT_SECONDS", 0)
    install_scripted_engine(
        reply_alphabetically, reply_alphabetically, start_interactive_run, *[reply_alphabetically] * 3
    )
    _, batch = runs.start_on_dataset(workspace, runs.RunRequest("order/not"), "d")
    history = []
    while job := job_queue.acquire_job(workspace):
        history.append((job.id == batch.id, Worker(workspace).run_job(job)[0]))
    assert history == [(True, JobState.QUEUED), (False, JobState.DONE), (True, JobState.DONE)]
    assert [run.predictions for run in runs.list_runs(workspace)] == [1, 5]


def test_cancel_stops_a_running_job_and_resume_finishes_it(workspace, install_scripted_engine, monkeypatch):
    monkeypatch.setattr(job_queue, "_REPORT_SECONDS", 0)
    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/not"), "d", name="r")
    install_scripted_engine(
        reply_alphabetically,
        reply_alphabetically,
        lambda _: job_queue.cancel_job(workspace, job.id) or "",
        *[reply_alphabetically] * 3,
    )
    assert Worker(workspace).run_job(job_queue.acquire_job(workspace)) == (JobState.CANCELLED, None)
    job_queue.resume_job(workspace, job.id)
    assert Worker(workspace).run_job(job_queue.acquire_job(workspace)) == (JobState.DONE, None)
    assert runs.list_runs(workspace)[0].predictions == 5


def test_command_resumes_queued_run_but_not_running_run(cli, workspace, install_scripted_engine):
    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/not"), "d", name="r")
    job_queue.acquire_job(workspace)
    cli(*RUN, fails="already running")
    job_queue.set_state(workspace, job.id, JobState.QUEUED)
    install_scripted_engine(reply_alphabetically, repeat=True)
    assert "5 predictions" in cli(*RUN).out and not job_queue.has_queued_job(workspace)


def test_crashed_job_is_retried_once(cli, workspace):
    script = (
        "from whenwhy.backend.workspace import job_queue, workspace; "
        "assert job_queue.acquire_job(workspace.get_workspace())"
    )
    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/not"), "d", name="r")
    for state in (JobState.QUEUED, JobState.FAILED):
        subprocess.run([sys.executable, "-c", script], check=True)
        job_queue.recover_jobs(workspace, crash="It died.")
        assert (job_queue.get_job(workspace, job.id).state, job_queue.get_job(workspace, job.id).error) == (
            state,
            "It died.",
        )
