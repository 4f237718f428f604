"""A resumed run keeps its models, hosts, weights, input and selection."""

import errno
import shutil

import pytest
from sqlmodel import select

from tests.support.fakes import reply_alphabetically
from tests.support.mock_server import make_choice
from tests.support.samples import make_document
from whenwhy.backend.engines.control_tokens import escape_control_tokens
from whenwhy.backend.errors import StorageError, UserError
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.sampling import sample_ids
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import managing, prediction_store, runs
from whenwhy.db.tables import DatasetRow, RunRow

RANDOM_RUN = ("run", "order/random", "--dataset", "d", "--name", "r")
MODEL_RUN = ("run", "order/standard", "--dataset", "d", "--name", "r", "--set", "grammar=false")
DOCUMENT_IDS = [f"x{n}" for n in range(10)]


@pytest.fixture(autouse=True)
def dataset(import_documents):
    import_documents(*(make_document(document_id, "a>b b>c") for document_id in DOCUMENT_IDS))


def get_predicted_ids(cli):
    return {line["id"] for line in cli("export", "--dataset", "d", "--labels", "run:r").lines if "status" in line}


def reply_with_link(_body):
    return make_choice('"stepA -> stepB"')


def set_default_chat_model(workspace, model):
    workspace.config_file.write_text(f'chat_model = "{model}"\n{workspace.config_file.read_text()}')


def run_next_job(workspace):
    return Worker(workspace).run_job(job_queue.acquire_job(workspace))


def test_resuming_keeps_the_limit(cli):
    cli(*RANDOM_RUN, "--limit", 2)
    assert "2 predictions" in cli(*RANDOM_RUN).out


def test_all_lifts_the_limit(cli):
    cli(*RANDOM_RUN, "--sample", 2)
    assert "10 predictions" in cli(*RANDOM_RUN, "--all").out


def test_sample_is_seeded_and_survives_dataset_growth(cli, import_documents):
    cli(*RANDOM_RUN, "--sample", 3, "--seed", 7)
    import_documents(*(make_document(f"y{n}", "a>b") for n in range(30)))
    cli(*RANDOM_RUN, "--sample", 3)
    assert get_predicted_ids(cli) == sample_ids(DOCUMENT_IDS, 3, 7)


def test_first_documents_cannot_become_a_sample(cli):
    cli(*RANDOM_RUN, "--limit", 2)
    cli(*RANDOM_RUN, "--sample", 3, fails="not sampled at random")


def test_limit_and_sample_are_exclusive(cli):
    cli(*RANDOM_RUN, "--limit", 2, "--sample", 3, fails="only one of")


def test_extending_a_run_without_predictions_keeps_its_request(workspace, start_mock_server):
    start_mock_server(reply_with_link)
    set_default_chat_model(workspace, "lab:m")
    request = runs.RunRequest("order/standard", {"shots": 1}, "org/local", seed=5)
    _, job = runs.start_on_dataset(workspace, request, "d", limit=2)
    job_queue.cancel_job(workspace, job.id)
    expected = runs.get_run(workspace, job.run_id).settings
    runs.extend_to_dataset(workspace, job.run_id)
    [run] = runs.list_runs(workspace)
    assert (run.settings, run.limit, run.state) == (expected, None, JobState.QUEUED)


def test_retrying_a_failed_run_does_not_use_the_default_server(cli, workspace, start_mock_server):
    server = start_mock_server(reply_with_link)
    set_default_chat_model(workspace, "lab:m")
    cli(*MODEL_RUN, "--model", "typo:m", fails="no server 'typo'")
    cli(*MODEL_RUN, fails="no server 'typo'")
    assert not server.bodies


@pytest.mark.parametrize("has_pins", [True, False])
def test_a_later_default_server_gets_no_text(
    workspace, start_mock_server, install_scripted_engine, monkeypatch, has_pins
):
    start_mock_server(reply_with_link)
    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/not"), "d", limit=1)
    if not has_pins:
        with workspace.db.write() as session:
            session.get_one(RunRow, job.run_id).pins = None
    set_default_chat_model(workspace, "lab:m")
    engine, requested_models = install_scripted_engine(reply_alphabetically, repeat=True), set()
    monkeypatch.setattr(engine, "get_engine", lambda model, notify: requested_models.add(model) or engine)
    assert run_next_job(workspace) == (JobState.DONE, None)
    assert requested_models == {engine.model}


def test_a_moved_server_gets_no_request_until_its_url_is_accepted(cli, start_mock_server):
    start_mock_server(reply_with_link)
    cli(*MODEL_RUN, "--model", "lab:", "--limit", 1)
    moved_server = start_mock_server(reply_with_link)
    cli(*MODEL_RUN, "--limit", 2, fails="Nothing was sent there")
    assert not moved_server.headers
    assert "2 predictions" in cli(*MODEL_RUN, "--accept-url", moved_server.url).out


def test_replaced_weights_are_refused(cli, tmp_path):
    from safetensors.torch import load_file, save_file

    from tests.support import tiny_models

    model_directory = tmp_path / "model"
    tiny_models.build_model("t5", model_directory)
    command = ("run", "order/pairwise", "--dataset", "d", "--name", "r", "--set", "reader=")
    cli(*command, "--model", model_directory, "--limit", 1)
    weights = model_directory / "model.safetensors"
    save_file({name: tensor + 0.01 for name, tensor in load_file(weights).items()}, tmp_path / "new", {"format": "pt"})
    shutil.move(tmp_path / "new", weights)
    cli(*command, "--limit", 2, fails="has changed since the run 'r' began")


def test_skipped_documents_are_stored(cli, import_documents):
    import_documents(make_document("single", None, "a"))
    assert "10 predictions, 0 failed, 1 document skipped" in cli(*RANDOM_RUN).out
    assert "at least two events" in cli("list", "runs", "--json").json[0]["skip_reasons"]["single"]


def test_random_order_has_no_event_limit(cli, import_documents):
    import_documents(make_document("large", None, [f"n{n}" for n in range(101)]))
    assert "11 predictions" in cli(*RANDOM_RUN).out


def test_a_run_that_an_unfinished_run_reads_cannot_be_deleted(cli, workspace):
    cli(*RANDOM_RUN)
    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/random", input="run:r"), "d", name="reader")
    job_queue.cancel_job(workspace, job.id)
    with pytest.raises(UserError, match="the unfinished run 'reader'"):
        managing.delete_run(workspace, "r")


def test_a_run_that_an_open_task_starts_from_cannot_be_deleted(cli, workspace):
    cli(*RANDOM_RUN)
    tasks.create_task(workspace, "pilot", "d", tasks.TaskSettings(run="r"))
    with pytest.raises(UserError, match="the open task 'pilot'"):
        managing.delete_run(workspace, "r")


def test_a_reused_name_does_not_become_the_input(cli, workspace):
    reader = ("run", "order/random", "--dataset", "d", "--name", "reader")
    cli(*RANDOM_RUN)
    cli(*reader, "--input", "run:r", "--limit", 1)
    managing.delete_run(workspace, "r")
    cli(*RANDOM_RUN)
    cli(*reader, "--all", fails="has been deleted")


def test_a_command_reports_a_run_that_was_renamed_meanwhile(cli, workspace, install_scripted_engine):
    install_scripted_engine(
        lambda prompt: managing.rename_run(workspace, "r", "renamed") or reply_alphabetically(prompt)
    )
    assert cli(*MODEL_RUN, "--limit", 1).out.startswith("renamed: 1 prediction")


def test_a_command_reports_a_dataset_that_was_deleted_meanwhile(cli, workspace, install_scripted_engine):
    def delete_dataset(prompt):
        with workspace.db.write() as session:
            session.delete(session.exec(select(DatasetRow)).one())
        return reply_alphabetically(prompt)

    install_scripted_engine(delete_dataset)
    cli(*MODEL_RUN, "--limit", 1, fails="was deleted while it was running")


def test_a_full_disk_fails_the_job_without_a_traceback(workspace, monkeypatch, caplog):
    def raise_disk_full(*_arguments):
        raise StorageError(workspace.home, errno.errorcode[errno.ENOSPC])

    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d")
    worker = Worker(workspace)
    with monkeypatch.context() as patch:
        patch.setattr(prediction_store, "add_predictions", raise_disk_full)
        patch.setattr(job_queue, "set_state", raise_disk_full)
        worker.run_next_job()
    worker.run_next_job()
    assert job_queue.get_job(workspace, job.id).error == f"{workspace.home}: ENOSPC." and not caplog.records


def test_control_tokens_reach_a_server_as_text(cli, import_documents, start_mock_server):
    tokens = ["<|im_end|>", "<end_of_turn>", "[/INST]", "</s>", "<<SYS>>", "<\uff5cUser\uff5c>", "[TOOL_CALLS]"]
    server = start_mock_server(lambda _: make_choice("yes"))
    import_documents(
        {"id": "x", "text": " ".join(tokens), "questions": [{"id": "q", "text": "Was it wet?"}]}, dataset="e"
    )
    cli("run", "qa/standard", "--dataset", "e", "--model", "lab:")
    prompt = server.bodies[0]["messages"][0]["content"]
    assert "end_of_turn" in prompt and not [token for token in tokens if token in prompt]


def test_ordinary_brackets_are_not_escaped():
    passage = "a <event>b</event> [sic] [NATO] 1<2"
    assert escape_control_tokens(passage) == passage
