"""In the browser: how soon a document opens, and an edit is drawn, confirmed and scored."""

import time

from benchmarks.common import (
    format_latencies,
    make_chain_document,
    open_chromium_page,
    run_command,
    use_temporary_workspace,
    write_lines,
)
from tests.browser.driver import AppServer, PageDriver

EDIT_SCRIPT = """async (graph, key) => {
    const saving = graph.getRootNode().querySelector(".saving");
    const start = performance.now();
    graph.dispatchEvent(new KeyboardEvent("keydown", {key, shiftKey: true, bubbles: true}));
    const drawn = new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));
    const confirmed = new Promise((done) => new MutationObserver(
        () => saving.dataset.waiting === "0" && done(performance.now() - start)
    ).observe(saving, {attributes: true}));
    return Promise.all([drawn, confirmed]);
}"""


def main():
    with use_temporary_workspace() as home, open_chromium_page() as page:
        sizes = (10, 100)
        run_command(
            "import", write_lines(home / "d.jsonl", [make_chain_document(f"d{n}", n) for n in sizes]), "--dataset", "d"
        )
        run_command("run", "order/random", "--dataset", "d", "--name", "r")
        server = AppServer(home).start_server()
        try:
            driver = PageDriver(page, server).open_path(dataset="d", doc="d10", run="r")
            for size in sizes:
                load_times = []
                for _ in range(10):
                    start = time.perf_counter()
                    driver.open_path(dataset="d", doc=f"d{size}", run="r").get_node("event0").wait_for()
                    load_times.append(1000 * (time.perf_counter() - start))
                page.locator('.node[tabindex="0"]').click()
                times = []
                for n in range(60):
                    times.append(page.locator(".graph").evaluate(EDIT_SCRIPT, "ArrowDown" if n % 12 < 6 else "ArrowUp"))
                    page.wait_for_timeout(200)
                start = time.perf_counter()
                driver.get_button("Submit").click()
                page.wait_for_function(
                    "document.querySelector('[data-testid=stMetricValue]').innerText === '100%'", polling=10
                )
                score_time = 1000 * (time.perf_counter() - start)
                render_times, save_times = zip(*times, strict=True)
                print(f"{size} events: page load {format_latencies(load_times)}; ", end="")
                print(f"edit drawn {format_latencies(render_times)}; ", end="")
                print(f"confirmed {format_latencies(save_times)}; Submit to new score {score_time:.0f} ms")
            print(f"Streamlit process: {server.process.memory_info().rss / 1e6:.0f} MB")
        finally:
            server.stop_server()


if __name__ == "__main__":
    main()
