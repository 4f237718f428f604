"""The owner's browser, when the first link is added to a server on loopback."""

import sys

from playwright.sync_api import expect

from tests.browser.driver import AppServer, PageDriver
from whenwhy.backend.workspace import users

PRINT_BROWSER_URL = """
import runpy, streamlit.cli_util
streamlit.cli_util.open_browser = lambda url: print(f"Browser: {url}", flush=True)
import sys; sys.argv.remove("--no-browser")
runpy.run_module("tests.browser.launch", run_name="__main__")
"""


def test_launched_browser_keeps_access_when_links_become_required(browser, workspace, capfd, request):
    server = AppServer(
        workspace.home, (sys.executable, "-c", PRINT_BROWSER_URL), cwd=request.config.rootpath
    ).start_server()
    try:
        with browser.new_context() as owner_context, browser.new_context() as visitor_context:
            visitor = PageDriver(visitor_context.new_page(), server).open_path()
            expect(visitor.get_button("Analyze")).to_be_visible()
            owner = PageDriver(owner_context.new_page(), server)
            owner.page.goto(capfd.readouterr().out.partition("Browser: ")[2].split()[0])
            users.add_user(workspace, "ann", curator=False)
            expect(owner.open_path().get_button("Analyze")).to_be_visible()
            expect(visitor.open_path().page.get_by_text("needs a personal access link")).to_be_visible()
    finally:
        server.stop_server()
