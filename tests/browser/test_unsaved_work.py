"""Refused and offline work is kept, and the queue submits exactly what the annotator meant to."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.samples import FLOOD, format_links, make_document
from whenwhy.backend.workspace import gallery
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.documents import GALLERY, find_document, fix_text

API_ROUTES = "**/workbench/{edits,queue}"


@pytest.fixture
def queue(import_documents, screen, workspace):
    import_documents(*(make_document(name, None, "abc") for name in "xyz"))
    import_documents(*(make_document(name, "a>b b>c") for name in "xyz"), source="run:r")
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings(run="r"))
    screen.open_path("annotate", task="t").get_button("Close").click()
    return screen


def block_api_routes(screen):
    screen.page.route(API_ROUTES, lambda route: route.abort())


def export_labels(cli, source="annotator:me", dataset="d"):
    return cli("export", "--dataset", dataset, "--labels", source).lines[0]["labels"]


def test_edit_refused_by_a_text_fix_survives_a_reload_and_is_reapplied(import_documents, cli, screen, workspace):
    import_documents(FLOOD)
    screen.open_path(dataset="d", doc="flood-1")
    block_api_routes(screen)
    screen.mark_words("river", "Event")
    stored = find_document(workspace, "d", "flood-1")
    fix_text(workspace, stored, stored.document.model_copy(update={"text": f"Heavy {stored.document.text}"}))
    screen.page.unroute(API_ROUTES)
    expect(screen.page.locator(".saving")).to_have_text("1 edit not saved")
    screen.page.reload()
    screen.get_button("Apply again").click()
    expect(screen.page.locator(".refused")).to_be_hidden()
    expect(screen.get_node("river")).to_be_visible()
    assert [37, 42] in [event["span"] for event in export_labels(cli)["events"]]


def test_edit_to_a_discarded_example_is_reapplied_to_the_new_copy(screen, workspace):
    example = next(example for example in gallery.load_examples().values() if not example.record.document.text)
    name, run = gallery.open_example(workspace, example)
    screen.open_path(dataset=GALLERY, doc=name, run=run)
    screen.page.locator(".node").first.dblclick()
    gallery.discard_edits(workspace, example, find_document(workspace, GALLERY, name))
    screen.page.keyboard.type("renamed")
    screen.press_keys("Enter")
    screen.get_button("Apply again").click()
    expect(screen.page.locator(".saving")).to_have_text("✓ Saved")
    expect(screen.get_node("renamed")).to_be_visible()


def test_submit_to_a_closed_task_stays_on_its_document_and_can_be_imported(cli, queue, tmp_path, workspace):
    block_api_routes(queue)
    queue.drag_event("event c", "above", "event a")
    expected_links = queue.list_links()
    queue.get_button("Submit").click()
    expect(queue.page.locator(".queue h2")).to_have_text("about y")
    tasks.close_task(workspace, "t")
    queue.page.unroute(API_ROUTES)
    expect(queue.page.locator(".queue h2")).to_have_text("about x")
    expect(queue.page.locator(".saving")).to_have_text("2 edits not saved")
    expect(queue.page.locator(".refused p")).to_have_text(
        "1 edit and Submit on “about x”. This task is closed, or is not yours."
    )
    queue.page.reload()  # the task no longer opens
    with queue.page.expect_download() as download:
        queue.get_button("Download").click()
    download.value.save_as(tmp_path / "unsaved.jsonl")
    cli("import", tmp_path / "unsaved.jsonl", "--dataset", "recovered")
    labels = export_labels(cli, "reference", "recovered")
    names = {event["id"]: event["text"] for event in labels["events"]}
    assert (
        sorted(f"{names[link['source']]} before {names[link['target']]}" for link in labels["temporal"])
        == expected_links
    )


def test_forbidden_batch_does_not_block_later_edits_and_can_be_discarded(queue):
    queue.page.route("**/workbench/edits", lambda route: route.fulfill(status=403, body="Forbidden"))
    queue.drag_event("event c", "above", "event a")
    expect(queue.page.locator(".refused")).to_contain_text("access link is no longer valid")
    queue.page.unroute("**/workbench/edits")
    queue.get_button("Submit").click()
    expect(queue.page.locator(".counts")).to_have_text("1 submitted · 2 left")
    queue.get_button("Discard…").click()
    queue.get_button("Discard for good").click()
    expect(queue.page.locator(".refused")).to_be_hidden()
    assert not [key for key in queue.page.evaluate("Object.keys(localStorage)") if key.startswith("whenwhy:")]


def test_stored_entry_without_a_snapshot_is_sent(import_documents, cli, screen):
    import_documents(make_document("x", "a>b"))
    screen.open_path(dataset="d", doc="x")
    block_api_routes(screen)
    screen.drag_event("event b", "above", "event a")
    items = screen.page.evaluate("({...localStorage})")
    [entry] = [json.loads(value) for key, value in items.items() if ":edit:" in key]
    assert entry.keys() == {"document", "annotator", "desk", "order", "edit"}
    screen.page.evaluate("key => localStorage.removeItem(key)", next(key for key in items if ":snapshot:" in key))
    screen.page.reload()
    screen.page.unroute(API_ROUTES)
    screen.wait_until_saved()
    assert format_links(export_labels(cli)["temporal"]) == "b>a"


def test_offline_flag_reaches_the_flagged_document_after_a_reload(queue):
    block_api_routes(queue)
    queue.press_keys("Control+Enter", "f")
    queue.page.get_by_role("textbox").fill("Unclear")
    queue.press_keys("Enter")
    expect(queue.page.locator(".flagged")).to_contain_text("Unclear")
    queue.page.reload()
    queue.page.unroute(API_ROUTES)
    expect(queue.page.locator(".counts")).to_have_text("1 submitted · 2 left")
    expect(queue.page.locator(".queue h2")).to_have_text("about y")
    expect(queue.page.locator(".flagged")).to_contain_text("Unclear")


@pytest.mark.parametrize("is_held", [False, True])
def test_repeated_submit_key_submits_one_document(queue, is_held):
    session = queue.page.context.new_cdp_session(queue.page)
    start = queue.page.evaluate("Date.now() / 1000")
    for offset, is_repeat in ((0, False), (0.6 if is_held else 0.12, is_held)):
        event = {"type": "rawKeyDown", "key": "Enter", "modifiers": 2, "autoRepeat": is_repeat}
        session.send("Input.dispatchKeyEvent", event | {"timestamp": start + offset})
    expect(queue.page.locator(".counts")).to_have_text("1 submitted · 2 left")
    expect(queue.page.locator(".queue h2")).to_have_text("about y")


def test_edit_after_back_is_counted_as_changed_until_it_is_submitted(cli, queue):
    counts = queue.page.locator(".counts")
    queue.get_button("Submit").click()
    expect(counts).to_have_text("1 submitted · 2 left")
    queue.get_button("Back").click()
    expect(queue.page.locator(".saving")).to_have_text("✓ Submitted")
    queue.drag_event("event c", "above", "event a")
    queue.get_button("Next").click()
    queue.get_button("Leave them unsubmitted").click()
    expect(queue.page.locator(".queue h2")).to_have_text("about y")
    queue.page.reload()
    expect(counts).to_have_text("0 submitted · 1 changed since Submit · 2 left")
    queue.get_button("Back").click()
    queue.get_button("Next").click()
    with queue.page.expect_response("**/workbench/queue"):
        queue.get_button("Submit the changes").click()
    expect(counts).to_have_text("1 submitted · 2 left")
    assert format_links(export_labels(cli, "gold")["temporal"]) == "a>b c>a"


def test_selection_and_edits_do_not_move_the_panes(import_documents, screen):
    import_documents(FLOOD)
    import_documents(FLOOD, source="run:r")
    screen.open_path(dataset="d", doc="flood-1", run="r")
    get_boxes = """elements => elements.map((element) => {
        const {top, height} = element.getBoundingClientRect();
        return [top - element.closest(".workbench").getBoundingClientRect().top, height];
    })"""
    regions = screen.page.locator(".bar, .panes, .values")
    for width in (1280, 1024, 800, 600):
        screen.page.set_viewport_size({"width": width, "height": 800})
        expected = regions.evaluate_all(get_boxes)
        screen.drag_event("rose", "above", "fell")
        screen.get_node("fell").click()
        assert regions.evaluate_all(get_boxes) == expected
        screen.page.locator(".chip.time").click()
        assert regions.evaluate_all(get_boxes) == expected
        screen.get_button("Remove").click()
        expect(screen.get_node("fell")).to_be_visible()
        for _ in range(2):
            screen.get_button("Undo").click()
