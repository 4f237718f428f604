"""Defaults, verdicts, damage, resumption and deletion of trained versions."""

import json
import shutil

import pytest

from tests.support import tiny_models
from tests.support.fakes import ScriptedEngine
from tests.support.samples import make_document, make_visit_passages
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import read_file
from whenwhy.backend.jobs.training import TrainingJob
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.sampling import sample_ids
from whenwhy.backend.training.comparison import ModelComparison
from whenwhy.backend.training.trainers import CONTEXT_TRAINER, ORDER_TRAINER
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.models import engines, registry, versions
from whenwhy.backend.workspace.models.doctor import run_diagnostics
from whenwhy.backend.workspace.models.training_data import filter_by_split
from whenwhy.backend.workspace.runs import runs

LAB_URL = "http://127.0.0.1:9/v1"
"""Only stored in config.toml. No test connects to it."""


@pytest.fixture
def add_version(import_documents, workspace):
    """Return a function that adds a finished version with the built-in adapter's weights, with no training."""
    import_documents(*make_visit_passages(20))

    def add_finished_version(name, **settings):
        job = versions.start_training(workspace, name, ["d"], settings, inline=True)
        shutil.copytree(versions.BUILT_IN_ADAPTER, workspace.models / name, dirs_exist_ok=True)
        job_queue.set_state(workspace, job.id, JobState.DONE)

    return add_finished_version


@pytest.fixture
def graphs(import_documents):
    import_documents(*(make_document(f"x{index}", "a>b b>c") for index in range(60)))


def test_the_configured_scorer_is_the_default_order_model_everywhere(graphs, cli, workspace):
    engines.set_default_models(workspace, chat=None, scorer="lab/small")
    versions.start_training(workspace, "m", ["d"], {}, task=ORDER_TRAINER)
    [version] = versions.list_versions(workspace)
    assert (
        version.plan.options.start
        == version.plan.old_model
        == registry.get_configured_model(workspace, "order")
        == "lab/small"
    )
    listed = cli("list", "models", "--json").json
    assert [model["name"] for model in listed if "default for order" in model["note"]] == ["lab/small"]
    cli("promote", ORDER_TRAINER.built_in)
    assert registry.get_configured_model(workspace, "order") == ORDER_TRAINER.built_in
    assert cli("rollback", "order").out == "The default is lab/small.\n"


def test_a_default_on_a_server_is_neither_trained_nor_compared_with(graphs, workspace):
    engines.add_server(workspace, "lab", url=LAB_URL)
    engines.set_default_models(workspace, chat=None, scorer="lab:")
    with pytest.raises(UserError, match="default model 'lab:' is on the server"):
        versions.start_training(workspace, "m", ["d"], {}, task=ORDER_TRAINER)
    versions.start_training(workspace, "m", ["d"], {"start": "owner/t5"}, task=ORDER_TRAINER)
    assert versions.list_versions(workspace)[0].plan.old_model == "owner/t5"


@pytest.mark.parametrize(
    ("document_count", "old_correct", "new_correct", "expected"),
    [
        (20, range(10), range(20), "better"),
        (20, range(20), range(10), "worse"),
        (20, range(10), range(8, 19), "no clear difference"),
        (1, (), (0,), "no clear difference"),
    ],
)
def test_the_verdict_comes_from_the_paired_interval(
    import_documents, workspace, document_count, old_correct, new_correct, expected
):
    import_documents(*make_visit_passages(document_count))
    records, _ = versions.load_training_data(workspace, ["d"])

    def predict(correct):
        return [
            Prediction(labels=r.labels if index in correct else Labels(events=r.labels.events, context=()))
            for index, r in enumerate(records)
        ]

    comparison = CONTEXT_TRAINER.compare_models("old", records, predict(old_correct), predict(new_correct))
    assert comparison.outcome == expected and comparison.paired_gain.value != 0
    without_interval = ModelComparison.model_validate_json(comparison.model_dump_json(exclude={"paired_gain"}))
    assert without_interval.outcome == "no clear difference"


def test_the_compared_graphs_are_a_seeded_sample(graphs, workspace):
    job = versions.start_training(workspace, "m", ["d"], {"compared": 4}, task=ORDER_TRAINER)
    records = list(read_file(workspace.models / "m" / "data.jsonl", "jsonl"))
    test_ids = [record.document.id for record in filter_by_split(records, "test")]
    selected = TrainingJob(workspace, job, list, print)._select_test_records(records)
    assert {record.document.id for record in selected} == sample_ids(test_ids, 4) != set(test_ids[:4])


@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_a_damaged_default_is_reported_alike_everywhere(add_version, cli, workspace, damage):
    add_version("m")
    cli("promote", "m")
    if damage == "missing":
        shutil.rmtree(workspace.models / "m")
    else:
        weights = workspace.models / "m" / "adapter_model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-1])
    remedy = "whenwhy rollback context"
    [listed] = [model for model in cli("list", "models", "--json").json if model["name"] == "m"]
    assert listed["state"] == "damaged" and remedy in listed["note"]
    assert any(finding.broken and remedy in finding.remedy for finding in run_diagnostics(workspace, ask_servers=False))
    cli("download", "m", fails=remedy)
    cli("run", "context", "--dataset", "d", "--limit", 1, fails=remedy)
    cli("rollback", "context")
    cli("delete-model", "m", "--yes")


def test_deletion_needs_confirmation_and_names_dependents(add_version, cli, workspace):
    add_version("parent")
    add_version("child", start="parent")
    assert "'child' was trained from it" in cli("delete-model", "parent", fails="add --yes").err
    cli("delete-model", "parent", "--yes")
    assert [path.name for path in workspace.models.iterdir()] == ["child"]
    assert [version.name for version in versions.list_versions(workspace)] == ["child"]
    assert (workspace.models / "child" / "inherited" / "parent.jsonl").is_file()
    cli("train", "context", "--dataset", "d", "--name", "parent", fails="name of a deleted model")


def test_a_version_in_use_cannot_be_deleted(add_version, cli, workspace):
    add_version("m")
    cli("promote", "m")
    versions.start_training(workspace, "next", ["d"], {})
    runs.start_on_dataset(workspace, runs.RunRequest(CONTEXT_TRAINER.method.name, model="m"), "d")
    message = cli("delete-model", "m", "--yes", fails="cannot be deleted").err
    assert all(reason in message for reason in ("is the default", "unfinished training 'next'", "unfinished run"))


def test_a_resumed_training_keeps_its_writer(import_documents, workspace, monkeypatch, tmp_path):
    tiny_models.build_model("t5", tmp_path / "t5")
    import_documents(*make_visit_passages(20))
    engines.set_default_models(workspace, chat="owner/local", scorer=None)
    job = versions.start_training(workspace, "m", ["d"], {"generated": 1, "start": str(tmp_path / "t5")}, inline=True)
    engines.add_server(workspace, "lab", url=LAB_URL)
    engines.set_default_models(workspace, chat="lab:", scorer=None)

    def refuse_engine(self, model, notify):
        raise UserError(f"requested {model}")

    monkeypatch.setattr(ScriptedEngine, "get_engine", refuse_engine)
    monkeypatch.setattr(Worker, "get_pool", lambda self: ScriptedEngine([]))
    assert Worker(workspace).run_job(job) == (JobState.FAILED, "requested owner/local")


def test_a_damaged_checkpoint_resumes_from_the_one_before(import_documents, workspace, monkeypatch, tmp_path):
    tiny_models.build_model("t5", tmp_path / "t5")
    monkeypatch.setattr(versions, "BUILT_IN_ADAPTER", tmp_path / "t5")
    monkeypatch.setattr(job_queue, "_REPORT_SECONDS", 0)
    import_documents(*make_visit_passages(20))
    job = versions.start_training(workspace, "m", ["d"], {"steps": 6}, inline=True)

    def run_until(step):
        steps = []

        def on_progress(progress):
            if progress.message == "Training":
                steps.append(progress.done)
                if progress.done == step:
                    job_queue.cancel_job(workspace, job.id)

        assert Worker(workspace).run_job(job_queue.resume_job(workspace, job.id, inline=True), on_progress) == (
            JobState.CANCELLED,
            None,
        )
        job_queue.set_state(workspace, job.id, JobState.CANCELLED)
        return steps

    job_queue.set_state(workspace, job.id, JobState.CANCELLED)
    run_until(2)
    run_until(4)
    state_path = workspace.models / "m/checkpoints/checkpoint-4/trainer_state.json"
    assert json.loads(state_path.read_bytes())["global_step"] == 4
    state_path.write_bytes(b"")
    assert run_until(5) == [3, 4, 5]


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("", {"url": LAB_URL}, "Name: a server's name has"),
        ("lab", {"url": ""}, "Address: it is required"),
        ("lab", {"url": LAB_URL, "key_variable": "sk-1"}, "Key's variable: it must name"),
    ],
)
def test_server_errors_use_the_forms_labels(workspace, name, settings, expected):
    with pytest.raises(UserError, match=f"^{expected}"):
        engines.add_server(workspace, name, **settings)
