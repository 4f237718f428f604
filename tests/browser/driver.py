"""A server process, and a page object for the app."""

import os
import socket
import subprocess
import sys
import time
from urllib.parse import urlencode

import psutil
from playwright.sync_api import expect

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


class AppServer:
    """The app as a subprocess, on a free loopback port."""

    def __init__(self, home, command=(sys.executable, "-m", "whenwhy"), cwd=None):
        self.home, self.command, self.cwd = home, command, cwd
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start_server(self):
        command = [*self.command, "--port", str(self.port), "--no-browser"]
        self.process = psutil.Popen(command, env=os.environ | {"WHENWHY_HOME": str(self.home)}, cwd=self.cwd)
        for _ in range(1200):
            assert self.process.poll() is None, "the server ended"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.05)
        raise subprocess.TimeoutExpired(command, 60)

    def stop_server(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()


class PageDriver:
    """User actions and queries on a Playwright page."""

    def __init__(self, page, server):
        self.page, self.server = page, server

    def open_path(self, path="", **query_params):
        self.page.goto(f"{self.server.url}/{path}?{urlencode(query_params)}")
        if "doc" in query_params:
            self.page.locator(".workbench").wait_for()
        return self

    def wait_until_idle(self):
        expect(self.page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def select_option(self, label, option):
        box = self.page.get_by_role("combobox", name=label).first
        box.click()
        box.fill(option)
        self.page.get_by_role("option").filter(has_text=option).first.click()
        self.page.wait_for_timeout(100)
        self.wait_until_idle()  # what a choice redraws may move the next control from under the pointer

    def list_events(self, method):
        """Switch the input to a list of events, and select `method`."""
        self.page.get_by_role("radio", name="Events").click()
        self.page.get_by_role("textbox", name="Events").wait_for()
        self.wait_until_idle()
        self.select_option("Method", method)

    def analyze_events(self, title, events):
        self.page.get_by_role("textbox", name="Title").fill(title)
        self.page.get_by_role("textbox", name="Events").fill("\n".join(events))
        self.get_button("Analyze").click()

    def get_node(self, name):
        return self.page.locator(".node").filter(has=self.page.get_by_text(name, exact=True))

    def list_links(self, kind=":not(.removed)"):
        """Return the accessible label of each link that matches the selector `kind`, without its state."""
        labels = self.page.locator(f".link{kind}").evaluate_all("links => links.map(link => link.ariaLabel)")
        return sorted(label.rpartition(" (")[0] for label in labels)

    def get_link_states(self):
        """Return the state that a screen reader announces for each link, such as `yours`, by the link's label."""
        labels = self.page.locator(".link").evaluate_all("links => links.map(link => link.ariaLabel)")
        parts = (label.removesuffix(")").rpartition(" (") for label in labels)
        return {description: state.partition(",")[0] for description, _, state in parts}

    def get_node_positions(self):
        return self.page.locator(".node").evaluate_all("nodes => nodes.map(node => node.style.transform)")

    def drag_event(self, name, position, target_name):
        """Drag the event `name` to `target_name`. `position` is above, below, beside, or link for the handle."""
        (self.get_node(name).locator(".handle") if position == "link" else self.get_node(name)).hover()
        self.get_node(target_name).evaluate("node => Promise.all(node.getAnimations().map(a => a.finished))")
        box = self.get_node(target_name).bounding_box()
        x_fraction, y_fraction = {"above": (0.5, 0), "below": (0.5, 1), "beside": (1.3, 0.5), "link": (0.5, 0.5)}[
            position
        ]
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"], steps=4)
        self.page.mouse.up()

    def paste_passage(self, text, method=None):
        self.page.get_by_role("textbox", name="Passage").fill(text)
        if method:
            self.select_option("Method", method)
        self.get_button("Analyze").click()

    def ask_question(self, question):
        self.page.get_by_role("textbox", name="Question").fill(question)
        self.get_button("Ask").click()
        return self.page.get_by_role("group", name=question)

    def select_words(self, words, occurrence=0):
        """Drag the mouse over some words of the passage, from inside the first letter to inside the last."""
        first, last = self.page.locator(".text").evaluate(
            """(text, [words, occurrence]) => {
                let at = -1;
                for (let n = 0; n <= occurrence; n++) at = text.textContent.indexOf(words, at + 1);
                return [at, at + words.length - 1].map((index) => {
                    const piece = [...text.children].find((span) => (index -= span.textContent.length) < 0).firstChild;
                    const range = new Range();
                    range.setStart(piece, index + piece.length);
                    range.setEnd(piece, index + piece.length + 1);
                    const box = range.getBoundingClientRect();
                    return [box.left + box.width / 2, box.top + box.height / 2];
                });
            }""",
            [words, occurrence],
        )
        self.page.mouse.move(*first)
        self.page.mouse.down()
        self.page.mouse.move(*last, steps=3)
        self.page.mouse.up()

    def mark_words(self, words, kind, occurrence=0):
        self.select_words(words, occurrence)
        self.get_button(kind).click()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def wait_for_text(self, words, selector, timeout):
        """Wait for a state that may be brief: `words` on the page together with an element matching `selector`."""
        predicate = "([words, selector]) => document.body.innerText.includes(words) && document.querySelector(selector)"
        self.page.wait_for_function(predicate, arg=[words, selector], polling=20, timeout=timeout)

    def wait_until_saved(self):
        expect(self.page.locator(".saving")).to_contain_text("✓")

    def submit_labels(self):
        self.get_button("Submit").click()
        expect(self.page.locator(".saving")).to_contain_text("Submitted")

    def get_metric(self, name):
        label = self.page.get_by_text(name, exact=True)
        return self.page.get_by_test_id("stMetric").filter(has=label).get_by_test_id("stMetricValue")
