"""The gallery and the presentation view, on a machine with no model and no network."""

import sys

import pytest
from playwright.sync_api import expect

from tests.browser.axe import list_serious_violations
from tests.browser.driver import AppServer
from tests.support.samples import make_passage
from whenwhy.backend.gallery import load_examples

PROJECTOR_VIEWPORT = {"width": 1280, "height": 720}


@pytest.fixture
def server(browser, home, import_documents, tmp_path, monkeypatch):
    import_documents(make_passage("x", "It [1 rained] in {l1 Leeds}."))  # Train is offered only where there is gold
    (tmp_path / "temporary").mkdir()
    for name, value in {
        "HF_HUB_CACHE": tmp_path / "empty",
        "HF_HUB_OFFLINE": 1,
        "TMPDIR": tmp_path / "temporary",
    }.items():
        monkeypatch.setenv(name, str(value))
    app_server = AppServer(home, (sys.executable, "-m", "whenwhy", "--scratch")).start_server()
    yield app_server
    app_server.stop_server()


def test_gallery_presentation_in_scratch_mode_leaves_no_data(cli, screen, server, tmp_path):
    page = screen.page
    page.set_viewport_size(PROJECTOR_VIEWPORT)
    screen.open_path()
    expect(page.locator(".ww-thumbnail")).to_have_count(len(load_examples()))
    expect(page.get_by_text("Analyze first downloads 4.1 GB")).to_be_visible()
    screen.get_button("A news story").click()
    expect(page.locator(".ww-badge")).to_contain_text("Stored output · flan-t5-large")
    expect(page.locator(".ww-mistakes")).to_contain_text(load_examples()["news"].mistakes[0].why)
    expect(page.get_by_text("Running it live first downloads 4.1 GB")).to_be_visible()
    screen.drag_event("tourists went home", "above", "storm had damaged the pier")
    screen.get_button("Submit").click()
    screen.get_button("Submit what is ticked").click()
    expect(screen.get_metric("F1")).to_be_visible()
    screen.get_button("Discard edits").click()
    screen.get_button("Discard").click()
    expect(page.locator(".link.added")).to_have_count(0)
    expect(page.get_by_text("No gold to score against")).to_be_visible()
    standard_height = page.locator(".node").first.bounding_box()["height"]

    page.get_by_role("button", name="Present").click()
    expect(page.get_by_role("link", name="Models")).to_be_hidden()
    expect(page.get_by_role("combobox", name="Method")).to_be_hidden()
    for example in load_examples().values():
        expect(page.locator("h1")).to_have_text(example.title)
        expect(page.locator(".stage")).to_contain_text((example.text or example.events[0])[:15])
        screen.wait_until_idle()
        assert page.locator(".workbench").bounding_box()["y"] < 120, "the bar has wrapped"
        for node in page.locator(".node").all():
            expect(node).to_be_in_viewport(ratio=0.9)
        screen.get_button("Next").click()
    expect(page.locator("h1")).to_have_text(load_examples()["news"].title)
    expect(screen.get_node("ferry sailed to Mull")).to_be_visible()
    assert page.locator(".node").first.bounding_box()["height"] > standard_height

    stored_links = screen.list_links()
    screen.drag_event("tourists went home", "above", "storm had damaged the pier")
    expect(page.locator(".saving")).to_contain_text("✓")
    page.reload()
    expect(page.locator(".stage .link.added")).not_to_have_count(0)
    screen.get_button("Run it live").click()
    expect(page.locator(".ww-error")).to_contain_text("Hugging Face cannot be reached", timeout=120_000)

    page.get_by_role("button", name="Controls").click()
    page.get_by_role("button", name="Start over").click()
    screen.get_button("A news story").click()
    expect(page.locator(".stage .link")).to_have_count(len(stored_links))
    assert screen.list_links() == stored_links

    assert list((tmp_path / "temporary").glob("whenwhy-scratch-*"))
    page.goto("about:blank")
    server.process.terminate()
    server.process.wait(30)
    assert not list((tmp_path / "temporary").glob("whenwhy-scratch-*"))
    assert cli("list", "datasets", "--json").json == [{"name": "d", "documents": 1}]


def test_both_themes_pass_axe_and_show_focus(screen):
    page, background_colours = screen.page, set()

    def assert_accessible(landmark):
        landmark.first.wait_for()
        screen.wait_until_idle()
        page.mouse.move(0, 0)
        page.wait_for_function("!document.getAnimations().some(a => a.playState === 'running')")
        assert not list_serious_violations(page)

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        screen.open_path()
        assert_accessible(page.locator(".ww-thumbnail"))
        background_colours.add(page.get_by_test_id("stApp").evaluate("app => getComputedStyle(app).backgroundColor"))
        screen.get_button("A how-to").focus()
        screen.press_keys("Tab")
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
        screen.get_button("A blocked event").press("Enter")
        assert_accessible(page.locator(".verdict"))
        screen.get_button("Causes").click()
        page.get_by_role("button", name="Present").click()
        assert_accessible(page.locator(".stage"))
        screen.get_button("Leave").click()
        page.get_by_role("link", name="Models").click()
        assert_accessible(page.get_by_role("cell", name="not downloaded"))
        page.get_by_role("radio", name="Training").click()
        assert_accessible(screen.get_button("Train"))
    assert len(background_colours) == 2
