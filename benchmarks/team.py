"""A task of 10,000 documents: how soon the next one appears, and ten annotators editing at once while a run writes."""

import json
import sqlite3
import subprocess
import sys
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
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.workspace import get_workspace

DOCUMENT_COUNT, ANNOTATOR_COUNT, EDIT_COUNT = 10_000, 10, 30
SCRIPT_PRELUDE = """const press = (key) => queue.querySelector(".graph").dispatchEvent(
        new KeyboardEvent("keydown", {...key, bubbles: true}));
    const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
    const until = async (holds) => { while (!holds()) await sleep(2); };
    const times = [];"""
NEXT_DOCUMENT_SCRIPT = f"""async (queue, rounds) => {{
    {SCRIPT_PRELUDE}
    const title = () => queue.querySelector("h2").textContent;
    for (let n = 0; n < rounds; n++) {{
        const [before, start] = [title(), performance.now()];
        press({{key: "Enter", ctrlKey: true}});
        await until(() => title() !== before && queue.querySelector(".node"));
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        times.push(performance.now() - start);
        await sleep(500);
    }}
    return times;
}}"""
EDIT_SCRIPT = f"""(queue, rounds) => void (window.editing = (async () => {{
    {SCRIPT_PRELUDE}
    press({{key: "ArrowDown"}});
    for (let n = 0; n < rounds; n++) {{
        await sleep(500 + 1000 * Math.random());
        const start = performance.now();
        press({{key: n % 2 ? "ArrowUp" : "ArrowDown", shiftKey: true}});
        const isSaved = () => queue.querySelector(".saving").dataset.waiting === "0";
        if (isSaved()) continue; // the event was already at that end, so there was no edit
        await until(isSaved);
        times.push(performance.now() - start);
    }}
    return times;
}})())"""


def main():
    with use_temporary_workspace() as home, open_chromium_page() as first_page:
        run_command(
            "import",
            write_lines(home / "d.jsonl", [make_chain_document(f"d{n}", 8) for n in range(DOCUMENT_COUNT)]),
            "--dataset",
            "d",
        )
        run_command("run", "order/random", "--dataset", "d", "--name", "r")
        start = time.perf_counter()
        tasks.create_task(get_workspace(), "t", "d", tasks.TaskSettings(run="r", annotators=2))
        print(f"Making the task: {time.perf_counter() - start:.2f} s")
        server, writer = AppServer(home).start_server(), None
        try:
            pages = [first_page.context.browser.new_page() for _ in range(ANNOTATOR_COUNT)]
            for n, page in enumerate(pages):
                PageDriver(page, server).open_path("annotate", task="t", annotator=f"a{n}").get_button("Close").click()
            print(
                f"Next document: {format_latencies(pages[0].locator('.queue').evaluate(NEXT_DOCUMENT_SCRIPT, 30))}",
                flush=True,
            )

            run = ["run", "order/random", "--dataset", "d", "--name", "w", "--set", "shuffles=50"]
            writer = subprocess.Popen([sys.executable, "-m", "whenwhy", *run], stderr=subprocess.DEVNULL)
            database = sqlite3.connect(home / "whenwhy.db")

            def count_rows(table):
                return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

            while count_rows("predictions") == DOCUMENT_COUNT:
                time.sleep(0.2)
            before, start = (count_rows("edits"), count_rows("predictions")), time.perf_counter()
            for page in pages:
                page.locator(".queue").evaluate(EDIT_SCRIPT, EDIT_COUNT)
            times = [milliseconds for page in pages for milliseconds in page.evaluate("window.editing")]
            assert writer.poll() is None, "the run ended before the annotators"
            rate = (count_rows("predictions") - before[1]) / (time.perf_counter() - start)
            print(f"{ANNOTATOR_COUNT} annotators: confirmed {format_latencies(times)}, at worst {max(times):.0f} ms")
            print(f"{count_rows('edits') - before[0]} of {len(times)} edits stored; the run wrote {rate:.0f} a second")
        finally:
            server.stop_server()
            if writer:
                writer.kill()

    with use_temporary_workspace() as home:
        for name in ("one", "two"):
            documents = [make_chain_document(f"d{n}", 8) for n in range(DOCUMENT_COUNT)]
            for line in documents[:: 3 if name == "one" else 2]:
                line["labels"]["temporal"].pop(0)
            run_command(
                "import", write_lines(home / "d.jsonl", documents), "--dataset", "d", "--as", f"annotator:{name}"
            )
        report, seconds = run_command("agreement", "--dataset", "d", "--json")
        print(f"Agreement on {json.loads(report)['documents']} documents: {seconds:.1f} s")


if __name__ == "__main__":
    main()
