"""How CPU time and peak memory grow from 500 to 5,000 events in one chain, and from 200 to 2,000 questions.

Each operation runs in a process of its own. Its time excludes Python's start and the imports, and its memory includes
them. The exit status is 1 if a figure is over its limit.
"""

import json
import resource
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks.common import use_temporary_workspace, write_lines
from whenwhy.backend.environment import configure_environment
from whenwhy.backend.labels.edits import Edit
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.review import compute_dataset_agreement
from whenwhy.backend.workspace.datasets.exporting import export_file
from whenwhy.backend.workspace.datasets.importing import ImportOptions, import_files
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.evaluation.scoring import score_run
from whenwhy.backend.workspace.workspace import get_workspace

EVENT_COUNTS = (500, 5_000)
MAX_GROWTH, MAX_SECONDS, MAX_MEGABYTES = 15, 2, 500


def make_chain(event_count, *, swap_interval=None):
    """Return a chain in which every event has a span and a time. Every `swap_interval`-th pair is swapped."""
    words = [f"event{number:05} day{number:05}" for number in range(event_count)]
    starts = range(0, 20 * event_count, 20)
    events = [
        {"id": word[:10], "text": word[:10], "span": [start, start + 10]}
        for word, start in zip(words, starts, strict=True)
    ]
    context = [
        {"event": word[:10], "kind": "time", "text": word[11:], "span": [start + 11, start + 19]}
        for word, start in zip(words, starts, strict=True)
    ]
    order = [event["id"] for event in events]
    for index in range(0, event_count - 1, swap_interval) if swap_interval else ():
        order[index], order[index + 1] = order[index + 1], order[index]
    links = [{"source": source, "target": target} for source, target in pairwise(order)]
    return {"id": "chain", "text": " ".join(words), "labels": {"events": events, "temporal": links, "context": context}}


def make_question_lines(question_count):
    """Return one line for each question, all on one passage of about 1,000 characters."""
    return [
        {
            "id": "passage",
            "text": "The river rose after heavy rain. " * 30,
            "questions": [{"id": f"q{number}", "text": f"Did event {number} happen?", "group": f"g{number // 2}"}],
            "labels": {"answers": [{"question": f"q{number}", "answer": "yes"}]},
        }
        for number in range(question_count)
    ]


def import_questions(workspace):
    import_files(workspace, [workspace.home / "questions.jsonl"], ImportOptions("questions"))


def submit_chain(workspace):
    edit = Edit(id="submit", action="submit", covers=("events", "temporal"))
    errors = save_edits(workspace, find_document(workspace, "d", "chain").key, "me", [edit.to_dict()])
    assert not errors, errors


def export_gold(format_name, workspace):
    assert export_file(workspace, "d", format_name=format_name, warn=lambda _: None).data


def compute_agreement(workspace):
    assert compute_dataset_agreement(workspace, "d").metrics


OPERATIONS = {
    "Import, one question a line": import_questions,
    **{f"Export as {name}": partial(export_gold, name) for name in ("jsonl", "dot", "graphml", "training")},
    "Score": partial(score_run, name="r"),
    "Agreement of two": compute_agreement,
    "Submit": submit_chain,
}
"""In the order in which they run. The exports and the score see one submission."""


def measure_operation(name):
    """Run one operation on the workspace of WHENWHY_HOME, and print its CPU seconds and the peak megabytes."""
    workspace = get_workspace()
    start = time.process_time()
    OPERATIONS[name](workspace)
    seconds = time.process_time() - start
    # On Linux, ru_maxrss starts at the parent's peak. VmHWM does not.
    status = Path("/proc/self/status")
    if status.exists():
        megabytes = int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    else:
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
    print(json.dumps([seconds, megabytes]))


def measure_size(event_count):
    """Return the CPU seconds and the peak megabytes of each operation, by name."""
    results = {}
    with use_temporary_workspace() as home:
        workspace = get_workspace()
        write_lines(home / "questions.jsonl", make_question_lines(event_count * 2 // 5))
        reference = write_lines(home / "reference.jsonl", [make_chain(event_count)])
        variant = write_lines(home / "variant.jsonl", [make_chain(event_count, swap_interval=10)])
        import_files(workspace, [reference], ImportOptions("d"))
        import_files(workspace, [reference], ImportOptions("d", "annotator:ann"))
        import_files(workspace, [variant], ImportOptions("d", "run:r"))
        for name, operation in OPERATIONS.items():
            if operation is compute_agreement:
                import_files(workspace, [variant], ImportOptions("d", "annotator:bo"))
            command = [sys.executable, "-m", "benchmarks.large_graphs", name]
            results[name] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return results


def main():
    small_results, large_results = map(measure_size, EVENT_COUNTS)
    print(
        "| Operation | 500 events, 200 questions | 5,000 events, 2,000 questions | Growth in time |\n|---|---|---|---|"
    )
    failed_names = []
    for name in OPERATIONS:
        (small_seconds, small_megabytes), (seconds, megabytes) = small_results[name], large_results[name]
        growth = seconds / small_seconds
        print(
            f"| {name} | {small_seconds:.2f} s, {small_megabytes:.0f} MB | {seconds:.2f} s, {megabytes:.0f} MB "
            f"| {growth:.1f} |"
        )
        if max(growth, megabytes / small_megabytes) > MAX_GROWTH or seconds > MAX_SECONDS or megabytes > MAX_MEGABYTES:
            failed_names.append(name)
    sys.exit(f"Over a limit: {'; '.join(failed_names)}" if failed_names else 0)


if __name__ == "__main__":
    configure_environment()
    measure_operation(sys.argv[1]) if sys.argv[1:] else main()
