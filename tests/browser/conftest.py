"""Fixtures for the browser tests: Chromium, a server, and a page driver."""

import os
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driver import CHROMIUM_FLAGS, AppServer, PageDriver

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH, and CHROMIUM does not name it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def server(browser, home, workspace, request):
    launcher = "whenwhy" if request.node.get_closest_marker("eager_worker") else "tests.browser.launch"
    app_server = AppServer(home, (sys.executable, "-m", launcher), cwd=request.config.rootpath).start_server()
    yield app_server
    app_server.stop_server()


@pytest.fixture
def screen(browser, server):
    """A page driver. The test fails if the page throws an exception, or sends a request to another host."""
    context = browser.new_context(viewport={"width": 1366, "height": 900})
    errors = []
    context.on("weberror", lambda web_error: errors.append(web_error.error))
    context.on(
        "request",
        lambda request: request.url.startswith((server.url, "data:", "blob:", "file:")) or errors.append(request.url),
    )
    page = context.new_page()
    yield PageDriver(page, server)
    exceptions = page.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert not errors and not exceptions
