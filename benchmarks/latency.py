"""From the click to the result on screen: python -m benchmarks.latency [TIMEML_FOLDER]"""

import json
import re
import sys
import time
from pathlib import Path

from benchmarks.common import make_chain_document, open_chromium_page, run_command, use_temporary_workspace, write_lines
from tests.browser.driver import AppServer, PageDriver
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.workspace import get_workspace

# All model-written, and used for nothing else. The first of each kind loads the models and is not counted.
EVENT_LISTS = {
    "change a light bulb": "switch off the lamp,unscrew the old bulb,screw in the new bulb",
    "host a dinner": "serve the dessert,invite friends,buy groceries,wash the dishes,cook the meal,lay the table,"
    "greet the guests,plan a menu",
    "a court case": "the jury gives a verdict,police arrest a suspect,a crime is reported,the judge passes sentence,"
    "witnesses testify,charges are filed,the defendant appeals,a jury is chosen",
    "move house": "pack the boxes,sign the lease,view some flats,load the van,unpack the kitchen,hire a van,"
    "drive to the new flat,return the van",
}
PASSAGES = [
    "A tree fell on Monday. It cut the power in Cork.",
    "Nadia found a stray kitten behind the bakery on Tuesday. She took it to a vet, who treated its paw. Posters went "
    "up across Bristol. Nobody called for two weeks. Nadia kept the kitten and named it Crumb.",
    "A fire broke out at a warehouse in Lyon on Friday night. Neighbours called the fire brigade. Crews stopped the "
    "flames before dawn. Police said that a faulty heater had caused the blaze. The owner promised to rebuild it.",
    "The council closed the old bridge in March. Engineers had found cracks in two pillars. Traffic moved to the ring "
    "road, and shops lost customers. Workers replaced the pillars over the summer. The mayor reopened it in October.",
]
QUESTIONS = [
    "Did the power fail after the tree fell?",
    "Did the vet treat the paw before the posters went up?",
    "Did the neighbours call after the crews stopped the flames?",
    "Did the shops lose customers?",
]


def benchmark_preemption(home):
    """Time how long a single request waits for a batch of NoT, whose steps are the longest."""
    run_command(
        "import", write_lines(home / "d.jsonl", [make_chain_document(f"d{n}", 8) for n in range(32)]), "--dataset", "d"
    )
    workspace, waits = get_workspace(), []
    batch = runs.start_on_dataset(workspace, runs.RunRequest("order/not"), "d")[1]
    editor_state = load_editor_state(workspace, find_document(workspace, "d", "d0").key, "me")
    for pause in (0.3, 1.1, 2.7, 4.2, 6.5):
        while job_queue.get_job(workspace, batch.id).progress.message != "Narrative-of-Thought":
            time.sleep(0.05)
        time.sleep(pause)
        start_time, name = (
            time.perf_counter(),
            runs.start_on_screen(workspace, runs.RunRequest("order/random"), editor_state.stored, editor_state.labels),
        )
        while next(run for run in runs.list_runs(workspace) if run.name == name).state == JobState.QUEUED:
            time.sleep(0.05)
        waits.append(f"{time.perf_counter() - start_time:.1f}")
    print(f"A single request starts during a batch after: {', '.join(waits)} s")


def main():
    with use_temporary_workspace() as home, open_chromium_page() as page:
        server = AppServer(home).start_server()
        driver, result_note = PageDriver(page, server), page.get_by_text("No gold to score against")

        def measure_stages(name, start, *stages):
            start()
            start_time, times = time.perf_counter(), []
            for stage in stages:
                while not stage.count():  # Playwright's own waiting looks only twice a second
                    assert time.perf_counter() - start_time < 1800
                    time.sleep(0.1)
                times.append(f"{time.perf_counter() - start_time:.1f}")
            print(f"{name}: {', '.join(times)} s", flush=True)

        def measure_passage(text):
            driver.open_path().wait_until_idle()
            measure_stages(
                f"{len(text.split())} words: events, all",
                lambda: driver.paste_passage(text),
                page.locator(".node"),
                result_note,
            )
            print(f"    {page.locator('.node').count()} events")

        try:
            for number, (title, events) in enumerate(EVENT_LISTS.items(), start=1):
                driver.open_path().list_events("Order: pairwise")
                measure_stages(
                    f"{title}", lambda t=title, e=events: driver.analyze_events(t, e.split(",")), result_note
                )
                [line] = run_command("export", "--dataset", "playground", "--labels", f"run:order-pairwise-{number}")[
                    0
                ].splitlines()
                print(f"    in the models: {sum(call['seconds'] for call in json.loads(line)['calls']):.1f} s")
            for text, question in zip(PASSAGES, QUESTIONS, strict=True):
                measure_passage(text)
                measure_stages(
                    "    a question", lambda q=question: driver.ask_question(q), page.locator("button.verdict")
                )
            driver.get_button("Causes").click()
            driver.drag_event("mayor reopened it", "link", "shops lost customers")
            change_note = page.locator(".news").filter(has_text=re.compile(r"changed\.$"))
            measure_stages("    asking again after an edit", driver.get_button("Ask again").click, change_note)
            if sys.argv[1:]:
                story = (Path(sys.argv[1]) / "nyt_20130321_cyprus.tml").read_text(encoding="utf-8")
                measure_passage(" ".join(re.sub(r"<[^>]+>", "", story.partition("<TEXT>")[2]).split()[:500]))
            [worker] = server.process.children()
            peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
            print(f"The worker's peak memory: {int(peak[1]) / 1e6:.1f} GB", flush=True)
            benchmark_preemption(home)
        finally:
            server.stop_server()


if __name__ == "__main__":
    main()
