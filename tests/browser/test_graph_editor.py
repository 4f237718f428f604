"""Editing the temporal graph by mouse and keyboard."""

import sqlite3

import pytest
from playwright.sync_api import expect

from tests.browser.driver import PageDriver
from tests.support.samples import format_links, make_document


@pytest.fixture
def editor(import_documents, screen):
    import_documents(make_document("x", None, "abcd"), make_document("y", "p>q"))
    import_documents(make_document("x", "a>b b>c c>d"), source="run:r")
    return screen.open_path(dataset="d", doc="x", run="r")


@pytest.fixture
def export_order(cli, editor):
    def export_links(source="annotator:me"):
        editor.wait_until_saved()
        return format_links(cli("export", "--dataset", "d", "--labels", source).lines[0]["labels"]["temporal"])

    return export_links


def test_dragging_an_event_moves_it_and_its_links_follow(editor, export_order):
    editor.drag_event("event d", "above", "event b")
    assert export_order() == "a>d b>c d>b"
    assert editor.list_links(".added") == ["event a before event d", "event d before event b"]
    assert editor.list_links(".removed") == ["event a before event b", "event c before event d"]
    assert editor.page.locator(".link .badge").all_text_contents() == ["+", "+", "×", "×"]
    editor.drag_event("event b", "beside", "event d")
    assert export_order() == "a>b a>d b>c d>c"
    editor.drag_event("event a", "below", "event c")
    assert export_order() == "b>c c>a d>c"


def test_link_edits_keep_the_layout_and_undo_survives_a_reload(editor, export_order):
    positions = editor.get_node_positions()
    editor.drag_event("event a", "link", "event d")
    assert export_order() == "a>b a>d b>c c>d"
    box = editor.get_node("event b").bounding_box()
    editor.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] + 8)
    editor.get_button("Reverse").click()
    assert export_order() == "a>b a>d c>b c>d"
    editor.get_button("Delete").click()
    assert export_order() == "a>b a>d c>d"
    editor.page.reload()
    for _ in range(2):
        editor.get_button("Undo").click()
    assert export_order() == "a>b a>d b>c c>d"
    editor.get_button("Redo").click()
    assert (export_order(), editor.get_node_positions()) == ("a>b a>d c>b c>d", positions)


def test_a_link_that_would_close_a_cycle_shows_its_path_and_is_one_edit(editor, export_order):
    editor.drag_event("event a", "link", "event c")
    editor.drag_event("event c", "link", "event a")
    assert editor.list_links(".cycle") == ["event a before event c"]
    editor.get_button("Drop “event a” before “event c”").click()
    assert editor.list_links(".cycle") == ["event a before event b", "event b before event c"]
    editor.get_button("Drop “event b” before “event c”").click()
    assert export_order() == "a>b c>a c>d"
    editor.press_keys("Control+z")
    assert export_order() == "a>b a>c b>c c>d"


def test_a_models_cycle_is_marked_and_must_be_broken_before_submit(import_documents, editor, export_order):
    import_documents(make_document("x", "a>b b>c c>d d>a"), source="run:loop")
    editor.open_path(dataset="d", doc="x", run="loop")
    expect(editor.page.locator(".link.cycle")).to_have_count(4)
    editor.get_button("Submit").click()
    expect(editor.page.get_by_role("dialog")).to_contain_text("cannot be submitted")
    editor.press_keys("Escape")
    editor.drag_event("event b", "below", "event c")
    editor.submit_labels()
    assert export_order("gold") == "a>c b>d c>b"


def test_all_edits_are_possible_by_keyboard(cli, editor, export_order):
    editor.get_button("Submit").focus()
    editor.press_keys("Tab", "Tab", "Tab", "ArrowDown", "Shift+ArrowDown")  # past the two graphs' buttons
    assert export_order() == "a>c b>d c>b"
    editor.press_keys("p", "ArrowUp", "ArrowUp", "Enter")
    assert export_order() == "a>b a>c b>d c>d"
    editor.press_keys("s", "ArrowUp", "ArrowUp", "ArrowDown", "Enter")
    assert "b=c" in export_order()
    editor.press_keys("Delete", "e", "x", "Control+z", "Control+z", "ArrowUp", "ArrowUp", "F2")
    editor.page.keyboard.type("react, crash")
    editor.press_keys("Enter", "n")
    editor.page.keyboard.type("event d")
    editor.press_keys("Enter")
    expect(editor.page.get_by_role("dialog")).to_contain_text("already is")
    editor.page.keyboard.type("awn")
    editor.press_keys("Enter", "ArrowDown", "Delete", "?")
    expect(editor.page.get_by_role("dialog")).to_contain_text("Reverse the link")
    editor.press_keys("Escape", "Control+Enter")
    expect(editor.page.locator(".saving")).to_contain_text("Submitted")
    events = cli("export", "--dataset", "d").lines[0]["labels"]["events"]
    assert events[0] == {"id": "a", "text": "event a", "label": "react, crash"}
    assert len(events) == 4 and events[-1]["text"] == "event dawn"


def test_removing_an_event_takes_its_links_in_one_undoable_edit(editor, export_order):
    editor.get_node("event b").click()
    editor.get_button("Remove").click()
    assert export_order() == "a>c c>d"
    editor.get_button("Undo").click()
    assert export_order() == "a>b b>c c>d"


def test_20_of_20_rapid_edits_are_stored(editor, export_order, home):
    editor.get_node("event a").click()
    editor.page.locator(".graph").evaluate(
        """graph => {
            for (let n = 0; n < 20; n++) {
                const key = n % 6 < 3 ? "ArrowDown" : "ArrowUp";
                graph.dispatchEvent(new KeyboardEvent("keydown", {key, shiftKey: true, bubbles: true}));
            }
        }"""
    )
    assert export_order() == "a>d b>c c>a"
    with sqlite3.connect(home / "whenwhy.db") as connection:
        assert connection.execute("SELECT action, run_name FROM edits").fetchall() == [("move", "r")] * 20


@pytest.mark.parametrize("close_tab", [False, True])
def test_offline_edits_are_saved_after_a_server_restart(cli, editor, server, close_tab):
    server.stop_server()
    editor.drag_event("event d", "above", "event a")
    expect(editor.page.locator(".saving")).to_contain_text("1 edit kept in this browser")
    if close_tab:
        editor.page.goto("about:blank")
    server.start_server()
    if close_tab:
        editor.open_path(dataset="d", doc="x", run="r")
    editor.wait_until_saved()
    assert (
        format_links(cli("export", "--dataset", "d", "--labels", "annotator:me").lines[0]["labels"]["temporal"])
        == "a>b b>c d>a"
    )


def test_stale_tab_reports_the_refusal_and_reapplies(browser, editor, server, export_order):
    other_editor = PageDriver(browser.new_page(), server).open_path(dataset="d", doc="x", run="r")
    other_editor.drag_event("event b", "above", "event a")
    other_editor.wait_until_saved()
    other_editor.page.close()
    editor.drag_event("event d", "above", "event a")
    expect(editor.page.locator(".refused")).to_contain_text("changed in another tab")
    expect(editor.page.locator(".saving")).to_have_text("1 edit not saved")
    assert "event b before event a" in editor.list_links()
    editor.get_button("Apply again").click()
    assert export_order() == "a>c b>a d>a"


def test_proposal_can_be_displayed_and_adopted(editor, export_order):
    editor.drag_event("event d", "above", "event a")
    editor.get_button("Model's").click()
    assert editor.list_links() == ["event a before event b", "event b before event c", "event c before event d"]
    editor.get_button("Use these as yours").click()
    assert export_order() == "a>b b>c c>d"
