"""Preparing a demo: downloads, diagnostics, warm-up and scratch mode."""

import os

import pytest
from huggingface_hub import constants

from tests.support.fakes import make_order_odds
from tests.support.mock_server import make_choice
from tests.support.samples import make_document
from whenwhy.backend.engines import catalog
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.workspace import job_queue, scratch, users
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.models import downloads, warm_up
from whenwhy.backend.workspace.models.doctor import run_diagnostics
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.runs.runs import RunRequest
from whenwhy.backend.workspace.workspace import get_workspace

BASE_MODEL = "google/flan-t5-base"


@pytest.fixture
def empty_model_cache(tmp_path, monkeypatch):
    """No model is downloaded, and there is no network."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_missing_models_are_listed_offline(empty_model_cache, workspace):
    def find_missing(method, on_list=False, model=None, **options):
        return downloads.find_missing_for_requests(workspace, [RunRequest(method, options, model)], on_list=on_list)

    assert (
        downloads.describe_downloads(find_missing("analyze"))
        == f"4.1 GB: {catalog.SCORER_MODEL} (3.1 GB), {BASE_MODEL} (1.0 GB)"
    )
    assert list(find_missing("analyze", context=False)) == list(find_missing("order")) == [catalog.SCORER_MODEL]
    assert list(find_missing("order", on_list=True)) == [catalog.SCORER_MODEL, catalog.READER_MODEL]
    assert list(find_missing("order/not")) == [catalog.CPU_CHAT_MODEL] and not find_missing("order/random")
    assert downloads.describe_downloads(find_missing("qa", model="lab/unheard-of")) == "lab/unheard-of (size unknown)"
    workspace.config_file.write_text('scorer_model = "lab:"\n[servers.lab]\nurl = "http://127.0.0.1:1"')
    assert list(find_missing("analyze")) == [BASE_MODEL]


def test_download_and_doctor_name_every_default_that_is_missing(empty_model_cache, cli, workspace):
    workspace.config_file.write_text('device = "cpu"')
    defaults = (catalog.SCORER_MODEL, catalog.READER_MODEL, catalog.TAGGER_MODEL, catalog.CPU_CHAT_MODEL, BASE_MODEL)
    output = cli("download", "--dry-run").out
    assert output.startswith("To download: 8.7 GB") and all(model in output for model in defaults)
    cli("download", fails="cannot be reached")
    cli("download", "./nowhere/at/all", fails="neither a folder nor a model name")
    findings = cli("doctor", "--json").json
    missing_models = [row["found"].split()[0] for row in findings if "whenwhy download" in (row["remedy"] or "")]
    assert sorted(missing_models) == sorted(defaults) and "CPU" in cli("doctor").out


def test_doctor_reports_broken_settings_and_contacts_servers_only_on_request(cli, start_mock_server, workspace):
    def list_broken_findings():
        return [finding.found for finding in run_diagnostics(workspace, ask_servers=False) if finding.broken]

    mock_server = start_mock_server(lambda _: make_choice("no", {"no": 0.8, "yes": 0.2}))
    assert "not contacted" in cli("doctor").out and not mock_server.headers
    assert "top 20" in cli("doctor", "--servers").out
    start_mock_server(lambda _: None, 'key_variable = "WHENWHY_TEST_UNSET_KEY"')
    assert "with no key" in list_broken_findings()[0]
    workspace.config_file.write_text('scorer_model = "nolab:x"')
    assert list_broken_findings() == ["'nolab:x' is no folder, model name or known server"]
    workspace.config_file.write_text("device = 3")
    assert "config.toml" in list_broken_findings()[0]
    with pytest.raises(AssertionError):  # the exit code is not 0
        cli("doctor")


def test_warm_up_loads_defaults_stores_nothing_and_is_preempted(
    cli, import_documents, workspace, install_scripted_engine
):
    odds = make_order_odds("boil", "pour", "Rain", "river")
    engine, loaded_models = install_scripted_engine("location: ; time:", repeat=True, odds=odds), set()
    engine.get_engine = lambda model, notify: loaded_models.add(model) or engine
    job = warm_up.start_warm_up(workspace)
    assert warm_up.find_warm_up_job(workspace).id == job.id
    assert Worker(workspace).run_job(job_queue.acquire_job(workspace)) == (JobState.DONE, None)
    assert loaded_models == {catalog.SCORER_MODEL, catalog.READER_MODEL, catalog.CONTEXT_MODEL}
    assert cli("list", "runs", "--json").json == cli("list", "datasets", "--json").json == []

    import_documents(make_document("x", "a>b"))
    warm_up.start_warm_up(workspace)
    job = job_queue.acquire_job(workspace)
    editor_state = load_editor_state(workspace, find_document(workspace, "d", "x").key, "me")
    runs.start_on_screen(workspace, RunRequest("order"), editor_state.stored, editor_state.labels)
    assert Worker(workspace).run_job(job) == (JobState.QUEUED, None)


def test_scratch_mode_isolates_the_workspace_and_resets(cli, import_documents, workspace, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    import_documents(make_document("x", "a>b"))
    runs.start_on_dataset(workspace, RunRequest("order/random"), "d")
    before, old_key = cli("export", "--dataset", "d").out, users.add_user(workspace, "one", curator=True)
    with scratch.use_scratch_copy(workspace):
        copy = get_workspace()
        assert scratch.is_scratch_mode() and not job_queue.has_queued_job(copy) and job_queue.has_queued_job(workspace)
        import_documents(make_document("x", "b>a"), make_document("y", "a>b"), source="gold")
        copy.config_file.write_text("batch_size = 3")
        (copy.models / "trained").mkdir()
        discarded_key = find_document(copy, "d", "y").key
        users.revoke_link(copy, "one")
        new_key = users.add_user(copy, "two", curator=False)
        scratch.reset_scratch_copy(copy)
        assert not users.find_user_by_key(copy, old_key) and users.find_user_by_key(copy, new_key).name == "two"
        assert cli("export", "--dataset", "d").out == before
        assert copy.config.batch_size is None and not any(copy.models.iterdir())
        import_documents(make_document("z", "a>b"))
        assert find_document(copy, "d", "z").key > discarded_key
    assert not copy.home.exists()
    assert cli("export", "--dataset", "d", "--workspace", workspace.home).out == before
