"""The Analyze page, from typed events to scores."""

import time
from itertools import pairwise

import psutil
import pytest
import requests
from playwright.sync_api import expect

from tests.support.samples import CHAT_MODEL, T5_MODEL, make_document
from whenwhy.backend.workspace.runs.runs import list_runs

TEA_EVENTS = ["fill the kettle", "boil the water", "pour the tea", "drink the tea"]
MODEL_TIMEOUT = 600_000


@pytest.fixture
def use_model(home, workspace):
    return lambda model: (home / "config.toml").write_text(f'chat_model = "{model}"')


def test_corrected_graph_is_rescored_and_survives_a_restart(cli, screen, server, use_model):
    use_model(CHAT_MODEL)
    page = screen.open_path().page
    screen.list_events("Narrative-of-Thought")
    screen.analyze_events("make tea", sorted(TEA_EVENTS))
    screen.wait_for_text("Cancel", ".ww-quote", MODEL_TIMEOUT)  # the narrative, while it is being written
    expect(page.get_by_text("No gold to score against")).to_be_visible(timeout=MODEL_TIMEOUT)
    expect(page.locator(".link")).not_to_have_count(0)
    proposed = set(screen.list_links())

    screen.get_button("Prompt and output").click()
    expect(page.get_by_role("dialog")).to_contain_text("class MakeTea:")
    expect(page.get_by_role("dialog")).to_contain_text("<|im_start|>assistant")
    screen.press_keys("Escape")

    for earlier, later in pairwise(TEA_EVENTS):
        screen.get_node(later).click()
        screen.press_keys("a")
        screen.get_node(earlier).click()
    expected = sorted(f"{earlier} before {later}" for earlier, later in pairwise(TEA_EVENTS))
    assert screen.list_links() == expected != sorted(proposed)
    screen.submit_labels()
    report = cli("score", "order-not-1", "--json")
    f1, paper_f1 = report.get_metric("temporal.f1"), report.get_metric("temporal.paper_f1")
    stray_link_count = (
        cli("export", "--dataset", "playground", "--labels", "run:order-not-1").lines[0]["notes"].get("stray_links", 0)
    )
    assert paper_f1 == pytest.approx(2 * len(proposed & set(expected)) / (len(proposed) + stray_link_count + 3))
    expect(screen.get_metric("F1")).to_have_text(f"{f1:.0%}")

    assert server.process.memory_info().rss < 400e6
    assert not any("libtorch" in mapping.path for mapping in server.process.memory_maps())
    [worker] = server.process.children()
    for restart in (False, True):
        if restart:
            server.stop_server()
            assert not psutil.wait_procs([worker], timeout=20)[1] or worker.status() == psutil.STATUS_ZOMBIE
            server.start_server()
        page.reload()
        expect(screen.get_metric("F1")).to_have_text(f"{f1:.0%}")
        expect(page.locator(".saving")).to_contain_text("Submitted")
        assert screen.list_links() == expected

    screen.get_button("New").click()
    expect(page.locator(".workbench")).to_have_count(0)
    screen.get_button("Documents").click()
    screen.select_option("Document", "make tea")
    expect(screen.get_metric("F1")).to_have_text(f"{f1:.0%}")


def test_invalid_input_shows_an_error_and_keeps_the_fields(cli, screen, use_model, tmp_path):
    page = screen.open_path().page
    screen.list_events("Narrative-of-Thought")
    cases = [
        ([], "There are no events"),
        (["alone"], "at least two events"),
        (["eat", "nap", "Eat"], "Lines 1 and 3 are the same event"),
        ([f"event {n}" for n in range(101)], "at most 100"),
        (["a", "b"], "neither a folder nor a model name"),
        (["c", "d"], "The prompt is too long"),
    ]
    for events, message in cases:
        use_model(T5_MODEL if "too long" in message else tmp_path / "no-such-model")
        screen.analyze_events("my title", events)
        expect(page.locator(".ww-error")).to_contain_text(message, timeout=MODEL_TIMEOUT)
        screen.wait_until_idle()
        expect(page.locator("textarea")).to_have_value("\n".join(events))
    assert cli("list", "datasets", "--json").json == [{"name": "playground", "documents": 2}]


def test_worker_crash_is_reported_and_the_job_can_be_retried(screen, server, use_model, workspace):
    use_model(CHAT_MODEL)
    page = screen.open_path().page
    screen.list_events("Narrative-of-Thought")
    screen.analyze_events("make tea", TEA_EVENTS)
    deadline = time.monotonic() + 120
    for message in ("Trying once more", "The worker stopped unexpectedly"):
        while [run.state for run in list_runs(workspace)] != ["running"]:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        server.process.children()[0].kill()
        expect(page.locator(".ww-error")).to_contain_text(message)
    screen.get_button("Try again").click()
    screen.get_button("Cancel").click()
    screen.get_button("Resume").click(timeout=MODEL_TIMEOUT)
    expect(page.locator(".link")).not_to_have_count(0, timeout=MODEL_TIMEOUT)


def test_a_run_on_a_whole_dataset_is_rescored_by_one_correction(import_documents, screen):
    import_documents(make_document("x", "a>b"), make_document("y", "a>b"))
    page = screen.open_path(dataset="d", doc="x").page
    screen.select_option("Method", "Random chain")
    page.get_by_text("Whole dataset").click()
    page.wait_for_function("!document.getAnimations().some(animation => animation.playState === 'running')")
    screen.get_button("Run on the dataset").click()
    run_summary = page.get_by_text("The whole run, on 2 documents")
    expect(run_summary).to_be_visible()
    before, is_correct = run_summary.inner_text(), screen.get_metric("F1").inner_text() == "100%"
    if is_correct:
        screen.drag_event("event a", "below", "event b")
    screen.submit_labels()
    expect(screen.get_metric("F1")).to_have_text("0%" if is_correct else "100%")
    expect(run_summary).not_to_have_text(before)


def test_markup_is_escaped(cli, screen, tmp_path):
    markup = "<b>rose</b> & *fell* $5$ :smile: ![x](y.png) </script>"
    page = screen.open_path().page
    screen.list_events("Random chain")
    screen.analyze_events(markup, [markup, markup])
    expect(page.locator(".ww-error")).to_contain_text(markup)
    screen.analyze_events(markup, [markup, "plain"])
    expect(page.locator("h1")).to_have_text(markup)
    expect(screen.get_node(markup)).to_be_visible()
    screen.get_button("Documents").click()
    page.get_by_role("combobox", name="Document").click()
    expect(page.get_by_role("option")).to_have_text(markup)

    cli("export", "--dataset", "playground", "--format", "html", "-o", tmp_path / "graph.html")
    page.goto((tmp_path / "graph.html").as_uri())
    expect(page.locator("h1")).to_have_text(markup)
    expect(page.locator("canvas")).to_be_visible()
    assert " ".join(page.evaluate("data.nodes[0].label").split()) == markup


def test_only_loopback_is_served_and_only_the_page_may_save(screen, server):
    page = screen.open_path().page
    listening = [
        connection.laddr.ip
        for connection in server.process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening == ["127.0.0.1"]
    assert requests.post(f"{server.url}/workbench/edits", json={"document": 1, "edits": []}).status_code == 403
    page.goto(f"{server.url}/?doc=missing&sample=x")
    expect(page.locator(".ww-error")).to_contain_text("no dataset 'playground'")
