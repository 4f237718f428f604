"""Restoring a step from History, and undoing that."""

from playwright.sync_api import expect

from tests.support.helpers import EditorClient
from tests.support.samples import format_links, make_document


def test_a_restore_is_one_edit_that_undo_reverts(import_documents, screen, workspace):
    import_documents(make_document("x", "a>b b>c c>d"), source="run:r")
    client = EditorClient(workspace)
    screen.open_path(dataset="d", doc="x", run="r")
    screen.drag_event("event d", "above", "event b")
    screen.wait_until_saved()
    moved_state = client.state
    screen.get_button("History").click()
    screen.select_option("The state after", "1. me · start")
    screen.page.get_by_role("dialog").get_by_role("button", name="Restore").click()
    expect(screen.page.locator(".link.added")).to_have_count(0)
    assert (format_links(client.state.labels.temporal), client.state.decisions.temporal) == ("a>b b>c c>d", None)
    screen.get_button("Undo").click()
    screen.wait_until_saved()
    assert (client.state.labels, client.state.decisions) == (moved_state.labels, moved_state.decisions)
