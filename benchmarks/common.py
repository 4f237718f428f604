"""Shared benchmark helpers. Run each benchmark from the checkout, on an idle machine: python -m benchmarks.NAME"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.browser.driver import CHROMIUM_FLAGS
from whenwhy.backend.formats import jsonl
from whenwhy.backend.sampling import sample_ids


@contextmanager
def use_temporary_workspace():
    """Point WHENWHY_HOME at an empty temporary directory, and yield its path."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["WHENWHY_HOME"] = directory
        yield Path(directory)


@contextmanager
def open_chromium_page():
    """Yield a page in a headless Chromium."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        yield browser.new_page(viewport={"width": 1366, "height": 900})


def run_command(*arguments):
    """Run a command, and return its output and its seconds."""
    start = time.perf_counter()
    process = subprocess.run([sys.executable, "-m", "whenwhy", *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout, time.perf_counter() - start


def sample_records(records, size):
    """Return the records that `whenwhy run --sample SIZE` selects with seed 0."""
    by_id = {record.document.id: record for record in records}
    sampled_ids = sample_ids(by_id, size)
    return [record for document_id, record in by_id.items() if document_id in sampled_ids]


def import_dataset(home, dataset, records):
    """Import records as a dataset."""
    path = home / f"{dataset}.jsonl"
    path.write_text("".join(jsonl.write(records, print)), encoding="utf-8")
    run_command("import", path, "--dataset", dataset)


def run_and_score(name, dataset, method, *arguments, keys):
    """Run a method, print some of its scores, and return them all."""
    seconds = run_command("run", method, "--dataset", dataset, "--name", name, *arguments)[1]
    report = json.loads(run_command("score", name, "--json")[0])
    size = f"{report['documents']} documents, {report['questions']} questions, {report['failed']} with a failure"
    print(f"{name}: {seconds:.0f} s, {size}\n   ", format_scores(report["metrics"], keys), flush=True)
    return report


def format_scores(metrics, keys):
    """Format the `metrics` named in `keys` as percentages with their intervals."""
    selected = ((key, metrics[key]) for key in keys if key in metrics)
    return "; ".join(
        f"{key} {100 * metric['value']:.1f} ({100 * metric['low']:.0f}–{100 * metric['high']:.0f})"
        for key, metric in selected
    )


def write_lines(path, lines):
    """Write `lines` to `path` as JSONL, and return `path`."""
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def make_chain_document(name, size):
    """Return a document of `size` events, marked in a passage and linked in a random order."""
    words = [f"event{n}" for n in range(size)]
    text = " ".join(words)
    events = [
        {"id": word, "text": word, "span": [start := f"{text} ".index(f"{word} "), start + len(word)]} for word in words
    ]
    order = random.Random(name).sample(words, size)
    links = [{"source": a, "target": b} for a, b in pairwise(order)]
    return {"id": name, "title": name, "text": text, "labels": {"events": events, "temporal": links}}


def format_latencies(milliseconds):
    """Format the median and the 95th percentile of `milliseconds`."""
    ordered = sorted(milliseconds)
    return f"median {statistics.median(ordered):.0f} ms, 95% {ordered[round(0.95 * (len(ordered) - 1))]:.0f} ms"
