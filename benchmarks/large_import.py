"""A large corpus: the import's time and memory, how long it holds up a save, and the Data page in the browser.

Documents have a passage of about 1,000 characters with an emoji, and eight events in a chain.
"""

import json
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener
from uuid import uuid4

from benchmarks.common import (
    format_latencies,
    make_chain_document,
    open_chromium_page,
    run_command,
    use_temporary_workspace,
    write_lines,
)
from tests.browser.driver import AppServer, PageDriver
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.editor.routes import sign_annotator_token

WORDS = "the river rose after heavy rain and crews closed a bridge while people left their homes near Malmö".split()  # noqa: SIM905
SEARCHES = ("no such words", "Bridge", "d9999", "MALMÖ NEAR")
SEARCH_SCRIPT = """async ([search, value]) => {
    const note = () => document.querySelector(".ww-note").innerText, before = note(), start = performance.now();
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(search, value);
    search.dispatchEvent(new Event("input", {bubbles: true}));
    search.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
    while (note() === before) await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def make_story(number):
    line = make_chain_document(f"d{number}", 8)
    return line | {"text": f"{line['text']} 🌧 {' '.join(random.Random(number).choices(WORDS, k=165))}"}


@contextmanager
def measure_concurrent_saves(server):
    """Save ten edits a second through `server`, and yield the list that collects their durations in seconds."""
    key, annotator, stop, times = find_document(get_workspace(), "small", "d0").key, uuid4().hex, threading.Event(), []
    headers = {"Authorization": f"Bearer {sign_annotator_token(annotator)}"}

    def save_edits():
        revision = None
        while not stop.wait(0.1):
            edit, start = {"id": uuid4().hex, "revision": revision, "action": "nothing"}, time.perf_counter()
            request = Request(
                f"{server.url}/workbench/edits", json.dumps({"document": key, "edits": [edit]}).encode(), headers
            )
            assert not json.load(build_opener(ProxyHandler({})).open(request))["rejected"]
            times.append(time.perf_counter() - start)
            revision = edit["id"]

    with ThreadPoolExecutor() as pool:
        future = pool.submit(save_edits)
        try:
            yield times
        finally:
            stop.set()
        future.result()
    print(f"        saves meanwhile: median {median(times):.2f} s, slowest {max(times):.2f} s")


def benchmark_cli_import(server, path, name):
    with measure_concurrent_saves(server):
        start, command = time.perf_counter(), [sys.executable, "-m", "whenwhy", "import", path, "--dataset", "d"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(f"    {name}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")


def benchmark_page_import(driver, path):
    page = driver.open_path("data").page
    page.get_by_role("radio", name="Import").click()
    page.get_by_role("textbox", name="Name of the dataset").fill("dropped")
    driver.wait_until_idle()
    with measure_concurrent_saves(driver.server):
        start = time.perf_counter()
        page.locator("input[type=file]").set_input_files(path)
        page.get_by_role("button", name="Import").wait_for(timeout=200_000)
        preview_end = time.perf_counter()
        page.get_by_role("button", name="Import").click()
        page.get_by_text("Imported").wait_for(timeout=200_000)
        peak = Path(f"/proc/{driver.server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        print(
            f"    on the page: preview {preview_end - start:.1f} s, store {time.perf_counter() - preview_end:.1f} s, ",
            end="",
        )
        print(f"the whole app {int(peak) / 1024:.0f} MB")


def benchmark_search(driver):
    page, loads = driver.page, []
    for _ in range(6):
        start = time.perf_counter()
        driver.open_path("data", dataset="d", search="bridge", page=7)
        page.wait_for_function("document.querySelector('.ww-documents')", polling=10)
        loads.append(1000 * (time.perf_counter() - start))
    print(f"    a link to a filtered page, whole load: {format_latencies(loads[1:])}")
    search_box = page.get_by_role("searchbox").element_handle()
    for search in SEARCHES:
        times = []
        for _ in range(5):
            page.evaluate(SEARCH_SCRIPT, [search_box, "d10"])
            driver.wait_until_idle()
            times.append(page.evaluate(SEARCH_SCRIPT, [search_box, search]))
            driver.wait_until_idle()
        print(f"    search '{search}', Enter to page: {format_latencies(times)}")


def main(*sizes):
    for size in sizes or (10_000, 100_000):
        with use_temporary_workspace() as home, open_chromium_page() as page:
            run_command("import", write_lines(home / "small.jsonl", [make_story(0)]), "--dataset", "small")
            with (path := home / "d.jsonl").open("w") as file:
                file.writelines(json.dumps(make_story(number)) + "\n" for number in range(size))
            print(f"{size:,} documents, {path.stat().st_size / 1e6:.0f} MB")
            server = AppServer(home, (sys.executable, "-m", "tests.browser.launch")).start_server()  # with no worker
            try:
                benchmark_cli_import(server, path, "import")
                benchmark_cli_import(server, path, "the same again")
                print(f"    backup: {run_command('backup')[1]:.1f} s")
                benchmark_search(driver := PageDriver(page, server))
                start = time.perf_counter()
                browsing.delete_dataset(get_workspace(), "d", browsing.count_dataset_rows(get_workspace(), "d"))
                print(f"    delete: {time.perf_counter() - start:.1f} s", flush=True)
                benchmark_page_import(driver, path)
            finally:
                server.stop_server()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
