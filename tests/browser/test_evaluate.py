"""The Evaluate page, from a score to a fixed graph, and from a grid of runs to another try at one document."""

import json
import sqlite3

from playwright.sync_api import expect

from tests.browser.evaluate_page import click_row, read_rows, read_run_scores
from tests.support.mock_server import make_choice
from tests.support.samples import make_document
from whenwhy.backend.workspace.annotation import tasks

RUNS_TABLE, MARKUP = "Runs with their scores", "<b>x</b> & *y* $5$"


def wait_for_rows(page, name, predicate):
    """Wait until the rows of the table `name` satisfy `predicate`, and return them."""
    for _ in range(300):
        if predicate(rows := read_rows(page, name)):
            return rows
        page.wait_for_timeout(100)
    raise AssertionError(rows)


def test_correction_reached_from_a_slice_updates_every_score(import_documents, screen, home):
    # Gold has the first document's last two events the wrong way round, and both runs flatten the branches.
    gold = [make_document("wrong", "a>b b>d d>c"), *(make_document(f"branch{n}", "a>b a>c b>d c>d") for n in range(3))]
    gold += [make_document(f"chain{n}", "a>b b>c") | {"meta": {"kind": MARKUP}} for n in range(4)]
    import_documents(*gold)
    for name, chain in (("sure", "a>b b>c"), (MARKUP, "b>a a>c")):
        predictions = (
            make_document(document["id"], chain if "chain" in document["id"] else "a>b b>c c>d") for document in gold
        )
        import_documents(*predictions, source=f"run:{name}")
    page = screen.open_path("evaluate").page
    before = [row[:2] for row in read_rows(page, RUNS_TABLE)]
    assert [name for name, _ in before] == ["sure", MARKUP, "Baseline: random chain"]

    click_row(page, RUNS_TABLE, 0)()
    worst = [row[0] for row in read_rows(page, "Slices")]
    assert worst == ["Shape: branching"]
    page.locator(".bars .point").first.click(force=True)
    expect(page.get_by_role("heading", name="Error: Reversed link")).to_be_visible()
    wait_for_rows(page, "Documents", lambda rows: [row[0] for row in rows] == ["about wrong"])
    click_row(page, "Documents", 0)()
    expect(page.locator(".workbench")).to_contain_text("A: sure")
    expect(page.locator(".ww-table td")).to_have_text(["sure", "33.3", "75.595", MARKUP, "33.3", "25.595"])

    screen.get_button("Yours").click()
    screen.drag_event("event d", "below", "event c")
    screen.submit_labels()
    expect(page.locator(".ww-table td").nth(1)).to_have_text("100.0")
    assert read_run_scores(page) == ["83.929", "33.929"]
    with sqlite3.connect(home / "whenwhy.db") as connection:
        assert connection.execute("SELECT count(*) FROM jobs").fetchone() == (0,), "no model was asked"

    page.reload()
    expect(page.locator(".workbench")).to_contain_text("A: sure")
    screen.get_button("Back").click()
    expect(page.get_by_text("No document is in all of these slices.")).to_be_visible()
    page.get_by_role("radio", name="Compare").click()
    after = [row[:2] for row in read_rows(page, RUNS_TABLE)]
    assert all(float(new[1]) > float(old[1]) for old, new in zip(before[:2], after[:2], strict=True))
    screen.select_option("minus this one", MARKUP)
    expect(page.get_by_role("row", name="F1 +50.0").first).to_contain_text("better")
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        screen.get_button("LaTeX").click()
    assert "sure & imported &  & 83.9 (" in download.value.path().read_text()
    screen.press_keys("Escape")

    page.get_by_role("radio", name="Gold").click()
    assert [round(float(n), 1) for n in read_rows(page, "Changes")[0][1:4]] == [75.6, 83.9, 8.3]
    page.get_by_role("textbox", name="Name").fill("v1")
    page.get_by_role("button", name="Freeze").click()
    expect(page.get_by_text("offered under “Against”: gold:v1")).to_be_visible()
    screen.select_option("Against", "reference")
    page.get_by_role("radio", name="Label errors").click()
    expect(page.get_by_text("1 run can vote, and it takes 2.")).to_be_visible()
    screen.open_path("evaluate", dataset="d", view="errors", against="reference", voter="sure")
    screen.select_option("Runs that vote", MARKUP)
    assert read_rows(page, "Likely label errors") == [["2 of 2", "about wrong", "“event c” is before “event d”"]]


def test_grid_runs_can_be_managed_and_one_document_retried(import_documents, start_mock_server, screen, workspace):
    server = start_mock_server(
        lambda body: make_choice('"stepA -> stepB"' if "TRY THIS" in json.dumps(body) else "no graph")
    )
    import_documents(*(make_document(f"d{n}", "a>b") for n in range(3)))
    page = screen.open_path("evaluate").page
    for label, value in (
        ("Methods", "order/standard"),
        ("Models", "lab:m"),
        ("Shots", "0"),
        ("Shots", "1"),
        ("Grammar", "false"),
    ):
        screen.select_option(label, value)
        screen.press_keys("Escape")
        screen.wait_until_idle()
    expect(page.get_by_text("Your text is sent to 127.0.0.1")).to_be_visible()
    page.get_by_role("button", name="Start 2 runs").click()
    expect(page.get_by_text("3 predictions, 3 failed · F1 0.0 (0.0 to 0.0)", exact=False)).to_have_count(2)
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)

    screen.get_button("Manage").first.click()
    page.get_by_role("dialog").get_by_role("textbox", name="Name").fill("mine")
    screen.get_button("Rename").click()
    expect(page.get_by_role("heading", name="mine")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    screen.get_button("Manage").last.click()
    page.get_by_text("for good").click()
    page.get_by_role("button", name="Delete").click()
    expect(screen.get_button("Manage")).to_have_count(1)

    page.get_by_text("Import predictions made elsewhere").click()
    lines = json.dumps(make_document("d0", "a>b")).encode()
    page.locator("input[type=file]").set_input_files({"name": "p.jsonl", "mimeType": "text/plain", "buffer": lines})
    page.get_by_role("textbox", name="Name of the run").fill("theirs")
    screen.get_button("Import").click()
    expect(page.get_by_text("imported · 1 prediction, 0 failed · F1 100.0")).to_be_visible()

    screen.open_path("evaluate", dataset="d", view="why", run="standard-shots1", slice="Error: Unparsable")
    page.get_by_role("button", name="Send to a task").click()
    screen.get_button("Create the task").click()
    expect(page.get_by_text("has 3 documents")).to_be_visible()
    assert [(task.documents, task.settings.run) for task in tasks.list_tasks(workspace)] == [(3, None)]
    screen.press_keys("Escape")
    click_row(page, "Documents", 0)()
    expect(page.get_by_text("The reply could not be read")).to_be_visible()
    page.get_by_role("button", name="Try again").click()
    template = page.get_by_role("textbox", name="Template").first
    template.fill("{% if %}")
    screen.get_button("Run on this document").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("order/")
    template.fill("TRY THIS")
    page.wait_for_timeout(1000)  # a click within the debounce interval counts as a double click
    screen.get_button("Run on this document").click()
    expect(page.locator(".workbench")).to_contain_text("B: order-standard-1")
    assert len(server.bodies) == 7

    page.get_by_role("button", name="Tag").click()
    page.get_by_role("textbox", name="Tag").fill(MARKUP)
    page.get_by_role("textbox", name="Note").fill("the prompt")
    screen.get_button("Add the tag").click()
    expect(page.locator("blockquote")).to_contain_text(f"{MARKUP} (me, on mine)")
    screen.get_button("Next").click()
    expect(page.get_by_role("heading", name="about d1")).to_be_visible()

    page.get_by_role("link", name="Data", exact=True).click()
    expect(page.get_by_role("searchbox")).to_be_visible()
    import_documents(make_document("n", "a>b"), dataset="new")
    page.get_by_role("link", name="Evaluate").click()
    expect(page.get_by_role("heading", name="Runs on new")).to_be_visible()
