"""The app and its worker run from each kind of installation, outside the checkout."""

import time

import pytest
from playwright.sync_api import expect

from tests.browser.driver import AppServer, PageDriver
from tests.integration.test_own_method import CODE
from tests.support.packaging import build_distribution, build_wheel_from_sdist, copy_checkout, create_environment
from tests.support.samples import T5_MODEL, make_document
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs

MODEL_TIMEOUT = 600_000
JOB_TIMEOUT_SECONDS = 240


@pytest.fixture
def start_installed_app(browser, home, workspace, tmp_path, monkeypatch):
    """Yield a function that installs WhenWhy in the way that `installation` names, serves it and opens a page."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    page, servers = browser.new_page(), []

    def start_app(installation):
        distribution = copy_checkout(tmp_path / "checkout", symlinks=installation != "checkout-without-symlinks")
        if installation == "wheel":
            distribution = build_distribution(distribution, "wheel", tmp_path / "wheel")
        elif installation == "sdist":
            distribution = build_wheel_from_sdist(distribution, tmp_path)
        interpreter = create_environment(tmp_path / "venv", distribution)
        servers.append(AppServer(home, (interpreter, "-m", "whenwhy"), cwd=tmp_path).start_server())
        return PageDriver(page, servers[-1]).open_path()

    yield start_app
    page.close()
    for server in servers:
        server.stop_server()


@pytest.mark.parametrize("installation", ["wheel", "sdist", "checkout-without-symlinks"])
def test_installed_app_serves_and_its_worker_runs_a_method(
    start_installed_app, import_documents, workspace, installation
):
    import_documents(make_document("x", "a>b b>c"))
    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d")
    screen = start_installed_app(installation)
    screen.get_button("A news story").click()
    expect(screen.page.locator(".node")).to_have_count(5)

    deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
    while (job := job_queue.get_job(workspace, job.id)).is_active and time.monotonic() < deadline:
        time.sleep(0.1)
    assert job.state == JobState.DONE, (workspace.home / "worker.log").read_text()
    assert runs.get_run(workspace, job.run_id).predictions == 1


def test_wheel_runs_pretrained_models_and_a_user_method(start_installed_app, workspace, tmp_path, monkeypatch):
    (tmp_path / "earliest.py").write_text(CODE, encoding="utf-8")
    monkeypatch.setenv("WHENWHY_METHODS", "earliest.py")
    workspace.config_file.write_text(f'scorer_model = "{T5_MODEL}"')

    screen = start_installed_app("wheel")
    page = screen.page
    screen.get_button("A news story").click()
    expect(page.locator(".node")).to_have_count(5)
    screen.get_button("Run it live").click()
    expect(page.locator(".ww-badge")).to_have_text("Live · flan-t5-small", timeout=MODEL_TIMEOUT)
    expect(screen.get_node("ferry sailed to Mull")).to_contain_text("Monday")

    screen.get_button("All examples").click()
    expect(page.locator(".workbench")).to_have_count(0)
    screen.paste_passage("Rain fell on Leeds in May. The river rose.")
    expect(screen.get_node("Rain fell on Leeds").locator(".detail")).to_contain_text("May", timeout=MODEL_TIMEOUT)

    page.get_by_role("button", name="New").click()
    expect(page.locator(".workbench")).to_have_count(0)
    screen.list_events("earliest first")
    screen.analyze_events("lunch", ["cook", "eat"])
    expect(page.locator(".link")).to_have_count(1)
    screen.submit_labels()
    expect(screen.get_metric("F1")).to_have_text("100%")
