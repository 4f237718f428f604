"""From the command to a graph on screen, changes of page, and --help. With `warm`, the first live run instead."""

import sys
import time
from contextlib import contextmanager

from benchmarks.common import (
    format_latencies,
    make_chain_document,
    open_chromium_page,
    run_command,
    use_temporary_workspace,
    write_lines,
)
from tests.browser.driver import AppServer, PageDriver
from whenwhy.backend.workspace.models import warm_up
from whenwhy.backend.workspace.workspace import get_workspace

PAGES = ("Annotate", "Review", "Evaluate", "Data", "Models", "Analyze")
NAVIGATE_SCRIPT = """link => new Promise((done) => {
    const app = document.querySelector("[data-testid=stApp]"), start = performance.now();
    const drawn = () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    new MutationObserver(() => app.dataset.testScriptState === "notRunning" && drawn())
        .observe(app, {attributeFilter: ["data-test-script-state"]});
    link.click();
})"""


@contextmanager
def open_app(home, page, *options):
    """Start the app, and yield a driver in a new browser context, which has an empty cache, and a timer function."""
    context = page.context.browser.new_context(viewport=page.viewport_size)
    tab, start = context.new_page(), time.perf_counter()
    server = AppServer(home, (sys.executable, "-m", "whenwhy", *options)).start_server()
    try:
        yield PageDriver(tab, server).open_path(), lambda: time.perf_counter() - start
    finally:
        context.close()
        server.stop_server()


def wait_for_selector(driver, selector):
    """Poll for `selector` every 30 ms. Playwright's own waits back off to half a second."""
    while not driver.page.locator(selector).count():
        time.sleep(0.03)


def benchmark_first_graph(page):
    with use_temporary_workspace() as home, open_app(home, page) as (driver, get_elapsed_seconds):
        wait_for_selector(driver, ".ww-thumbnail")
        gallery = get_elapsed_seconds()
        driver.get_button("A news story").click()
        wait_for_selector(driver, ".node")
        print(f"A new workspace: the gallery at {gallery:.1f} s, an example's graph at {get_elapsed_seconds():.1f} s")


def benchmark_navigation(page, size):
    with use_temporary_workspace() as home:
        run_command(
            "import",
            write_lines(home / "d.jsonl", (make_chain_document(f"d{n}", 8) for n in range(size))),
            "--dataset",
            "d",
        )
        run_command("run", "order/random", "--dataset", "d")
        with open_app(home, page) as (driver, _):
            wait_for_selector(driver, ".ww-thumbnail")
            driver.page.wait_for_timeout(5000)
            times = {name: [] for name in PAGES}
            for name in PAGES * 5:
                times[name].append(
                    driver.page.get_by_role("link", name=name, exact=True).first.evaluate(NAVIGATE_SCRIPT)
                )
                driver.page.wait_for_timeout(200)
        for name, (first, *later) in times.items():
            print(f"{size:,} documents, {name}: first {first:.0f} ms, then {format_latencies(later)}")


def benchmark_first_run(page, *options):
    with use_temporary_workspace() as home, open_app(home, page, *options) as (driver, get_elapsed_seconds):
        driver.get_button("A news story").click()
        while warm_up.find_warm_up_job(get_workspace()) or get_elapsed_seconds() < 8:
            time.sleep(0.1)
        ready = get_elapsed_seconds()
        driver.get_button("Run it live").click()
        wait_for_selector(driver, ".ww-badge:has-text('Live ·')")
        print(f"{options}: clicked at {ready:.1f} s, and the run took {get_elapsed_seconds() - ready:.1f} s")


def main():
    with open_chromium_page() as page:
        if sys.argv[1:] == ["warm"]:
            benchmark_first_run(page)
            benchmark_first_run(page, "--warm")
            return
        print("--help:", format_latencies([1000 * run_command("--help")[1] for _ in range(10)]))
        for _ in range(3):
            benchmark_first_graph(page)
        for size in (10, 10_000):
            benchmark_navigation(page, size)


if __name__ == "__main__":
    main()
