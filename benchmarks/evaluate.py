"""The Evaluate page with 20 runs of 10,000 documents, and how scoring grows.

python -m benchmarks.evaluate page|scoring [FOLDER]. A workspace that is built in FOLDER is used again the next time.
"""

import os
import random
import sys
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.common import format_latencies, open_chromium_page, run_command, use_temporary_workspace, write_lines
from tests.browser.driver import AppServer, PageDriver
from tests.browser.evaluate_page import click_row, read_rows, read_run_scores
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.scoring.report import ScoringCase, score_cases
from whenwhy.backend.workspace.evaluation.score_cache import load_count_matrices
from whenwhy.backend.workspace.runs.runs import list_runs
from whenwhy.backend.workspace.workspace import get_workspace

RUN_COUNT, DOCUMENT_COUNT, REPEAT_COUNT = 20, 10_000, 8


def make_document(number, size=None):
    """Return a document of `size` events, or five to ten. A third of the graphs have a branch."""
    rng = random.Random(number)
    names = [f"step {n}" for n in range(size or rng.randint(5, 10))]
    pairs = list(pairwise(names))
    if rng.random() < 1 / 3:
        pairs[1:2] = [(names[0], names[2]), (names[1], names[3])]
    events = [{"id": name, "text": name} for name in rng.sample(names, len(names))]
    labels = {"events": events, "temporal": [{"source": a, "target": b} for a, b in pairs]}
    meta = {"topic": f"topic {rng.randrange(12)}", "year": rng.randint(1950, 2025)}
    return {"id": f"d{number}", "title": f"script {number}", "meta": meta, "labels": labels}


def make_prediction(document, run):
    """Return a chain with some events out of order, more of them for a higher `run`."""
    rng, events = random.Random(f"{document['id']} {run}"), document["labels"]["events"]
    order = sorted((e["id"] for e in events), key=lambda name: int(name[5:]) + rng.gauss(0, 0.5 + run / 10))
    links = [{"source": a, "target": b, "confidence": round(rng.uniform(0.5, 1), 2)} for a, b in pairwise(order)]
    calls = [{"prompt": "Order these. " * 40, "output": "x", "prompt_tokens": 150, "output_tokens": 40, "seconds": 0.2}]
    return {"id": document["id"], "labels": {"temporal": links}, "calls": calls}


def build_workspace(home):
    documents = [make_document(number) for number in range(DOCUMENT_COUNT)]
    existing_runs = {run.name for run in list_runs(get_workspace())}
    if not existing_runs:
        run_command("import", write_lines(home / "in.jsonl", documents), "--dataset", "d")
    for run in (run for run in range(RUN_COUNT) if f"r{run}" not in existing_runs):
        lines = write_lines(home / "in.jsonl", (make_prediction(document, run) for document in documents))
        run_command("import", lines, "--dataset", "d", "--as", f"run:r{run}")


def measure_milliseconds(action, wait):
    start = time.perf_counter()
    action()
    wait()
    return 1000 * (time.perf_counter() - start)


def benchmark_page(home):
    build_workspace(home)
    names = [f"r{run}" for run in range(RUN_COUNT)]
    milliseconds = measure_milliseconds(lambda: load_count_matrices(get_workspace(), names), lambda: None)
    print(f"scoring what is new: {milliseconds / 1000:.1f} s")
    for command in (("score", "r3"), ("compare", "r3", "r4")):
        print(f"whenwhy {command[0]}: {run_command(*command)[1]:.1f} s")
    server, times = AppServer(home).start_server(), {}
    try:
        with open_chromium_page() as page:
            for _ in range(REPEAT_COUNT + 1):
                for step, milliseconds in _measure_page_steps(PageDriver(page, server)):
                    times.setdefault(step, []).append(milliseconds)
    finally:
        server.stop_server()
    for step, (first, *later) in times.items():
        print(f"{step}: {format_latencies(later)}; the first after the server started, {first:.0f} ms")


def _measure_page_steps(driver):
    page = driver.page

    def make_script_wait(script):
        return lambda: page.wait_for_function(script, polling=10)

    def make_heading_wait(prefix):
        return make_script_wait(f"[...document.querySelectorAll('h2')].some(h => h.textContent.startsWith({prefix!r}))")

    def make_table_wait(table):
        return make_script_wait(f"document.querySelectorAll('[data-testid=stDataFrame] canvas td').length > {table}")

    yield (
        "open, until the table is drawn",
        measure_milliseconds(lambda: driver.open_path("evaluate", dataset="d"), make_table_wait(0)),
    )
    driver.wait_until_idle()
    yield (
        "a run",
        measure_milliseconds(click_row(page, "Runs with their scores", 5), make_heading_wait("Where it is worst")),
    )
    driver.wait_until_idle()
    wait_for_slice = make_script_wait(
        "location.search.includes('slice=') && !document.querySelector('[data-stale=true]')"
    )
    row, (name, *_) = max(enumerate(read_rows(page, "Slices")), key=lambda pair: int(pair[1][1].replace(",", "")))
    wait_for_heading = make_heading_wait(name)
    yield (
        "the largest ranked slice",
        measure_milliseconds(click_row(page, "Slices", row), lambda: (wait_for_heading(), wait_for_slice())),
    )
    driver.wait_until_idle()
    yield (
        "a document",
        measure_milliseconds(click_row(page, "Documents", random.randrange(10)), page.locator(".node").first.wait_for),
    )
    driver.wait_until_idle()
    driver.get_button("Yours").click()
    first, *_, last = sorted(page.locator(".node").all(), key=lambda node: node.bounding_box()["y"])
    driver.drag_event(*(node.inner_text().strip() if node else "above" for node in (last, None, first)))
    driver.wait_until_saved()
    page.wait_for_timeout(1500)
    driver.wait_until_idle()
    before = read_run_scores(page)

    def wait_for_score_change():
        while read_run_scores(page) == before:
            pass

    yield (
        "a correction, until the runs' scores change",
        measure_milliseconds(driver.get_button("Submit").click, wait_for_score_change),
    )


def benchmark_scoring(home):
    for size in (1_000, 10_000, 100_000):
        documents = [make_document(number) for number in range(size)]
        run_command("import", write_lines(home / "in.jsonl", documents), "--dataset", size)
        lines = write_lines(home / "in.jsonl", (make_prediction(document, 5) for document in documents))
        run_command("import", lines, "--dataset", size, "--as", f"run:{size}")
        cold_seconds, cached_seconds = (run_command("score", size)[1] for _ in range(2))
        print(f"{size:,} documents: {cold_seconds:.1f} s, and again {cached_seconds:.1f} s")
    document = make_document(0, 5_000)
    gold = Labels(**document["labels"])
    for name, events in (("the same events", gold.events), ("a tenth of its events unknown", gold.events[500:])):
        links = make_prediction({"id": "", "labels": {"events": [e.to_dict() for e in events]}}, 19)["labels"][
            "temporal"
        ]
        case = ScoringCase(
            [Prediction(labels=Labels(events=events, temporal=links), input=Labels(events=events))], gold
        )
        milliseconds = measure_milliseconds(lambda case=case: score_cases([case], ["temporal"]), lambda: None)
        print(f"one graph of 5,000 events, {name}: {milliseconds / 1000:.1f} s")


if __name__ == "__main__":
    with use_temporary_workspace() as scratch:
        directory = Path(sys.argv[2]) if sys.argv[2:] else scratch
        os.environ["WHENWHY_HOME"] = str(directory)
        {"page": benchmark_page, "scoring": benchmark_scoring}[sys.argv[1]](get_workspace().home)
