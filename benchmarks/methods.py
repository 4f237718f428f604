"""Every method, on the page and on the command line, for one document and for eight.

python -m benchmarks.methods DATA [METHOD...]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.common import import_dataset, open_chromium_page, run_command, sample_records, use_temporary_workspace
from tests.browser.driver import AppServer, PageDriver
from whenwhy.backend.engines.catalog import READER_MODEL
from whenwhy.backend.formats import read_file
from whenwhy.backend.labels.schema import Question
from whenwhy.backend.methods import list_methods
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs.runs import list_runs
from whenwhy.backend.workspace.workspace import get_workspace

BATCH_SIZE = 8


def sample_stories(data):
    """Yield a random sample of CaTeRS dev, each story with a question about its first and last event."""
    candidates = (record for record in read_file(data / "caters/dev") if len(record.labels.events) >= 2)
    for record in sample_records(candidates, BATCH_SIZE):
        first, *_, last = sorted(record.labels.events, key=lambda event: event.span)
        question = Question(id="q", text=f"Did “{first.text}” happen before “{last.text}”?")
        yield replace(record, document=record.document.model_copy(update={"questions": (question,)}))


def measure_run(driver, method, button):
    previous_runs, start = {run.name for run in list_runs(get_workspace())}, time.perf_counter()
    driver.get_button(button).click()
    while True:
        time.sleep(0.05)
        new_runs = [run for run in list_runs(get_workspace()) if run.name not in previous_runs]
        assert all(run.state != JobState.FAILED and run.settings.method == method.name for run in new_runs)
        if new_runs and all(run.state == JobState.DONE for run in new_runs) and not driver.get_button("Cancel").count():
            return time.perf_counter() - start


def benchmark_page(driver, method, document, *, is_loaded):
    """Return the seconds for one document and for the dataset. Unless `is_loaded`, a first run loads the model."""
    is_question = method.task == "qa"
    driver.open_path(dataset="d", doc=document).wait_until_idle()
    driver.select_option("For questions" if is_question else "Method", method.title)
    single_button, batch_button = (
        ("Ask this", "Answer the dataset's questions") if is_question else ("Analyze", "Run on the dataset")
    )
    times = []
    for button in [single_button, batch_button] if is_loaded else [single_button, single_button, batch_button]:
        driver.page.wait_for_timeout(500)
        driver.wait_until_idle()
        if button == batch_button:
            driver.page.get_by_text("Whole dataset").click()
            driver.page.wait_for_timeout(600)
        times.append(measure_run(driver, method, button))
    return times[-2:]


def main(data, *names):
    methods = [method for method in list_methods().values() if method.name in names or not names]
    with use_temporary_workspace() as home, open_chromium_page() as page:
        get_workspace().config_file.write_text(f'reuse = false\nchat_model = "{READER_MODEL}"')
        import_dataset(home, "d", records := list(sample_stories(Path(data))))
        server, role = AppServer(home).start_server(), ""
        try:
            for method in methods:
                times = benchmark_page(
                    PageDriver(page, server), method, records[0].document.id, is_loaded=method.model == role
                )
                role = method.model
                times += (
                    run_command("run", method.name, "--dataset", "d", "--limit", size)[1] for size in (1, BATCH_SIZE)
                )
                print(f"| `{method.name}` | {' | '.join(f'{seconds:.1f}' for seconds in times)} |", flush=True)
        finally:
            server.stop_server()


if __name__ == "__main__":
    main(*sys.argv[1:])
