"""Times and places on held-out passages, and seconds an event: python -m benchmarks.context ANNOTATED [METHOD...]"""

import json
import sys
import time
from pathlib import Path

from benchmarks.common import format_latencies, import_dataset, run_command, sample_records, use_temporary_workspace
from whenwhy.backend.engines.catalog import CONTEXT_MODEL
from whenwhy.backend.environment import configure_environment
from whenwhy.backend.formats import read_file
from whenwhy.backend.labels.schema import CONTEXT_KINDS, Labels
from whenwhy.backend.methods import find_method, templates
from whenwhy.backend.methods.base import Item, Session
from whenwhy.backend.training.everyday import load_everyday_records
from whenwhy.backend.training.split import get_passage_key, is_held_out
from whenwhy.backend.workspace.models.versions import BUILT_IN_ADAPTER


def print_scores(name, records, methods):
    held_out = [record for record in records if is_held_out(get_passage_key(record.document.text))]
    print(f"{name}: {sum(len(record.labels.events) for record in held_out)} events in {len(held_out)} passages")
    with use_temporary_workspace() as home:
        import_dataset(home, "d", held_out)
        for method in methods:
            seconds = run_command("run", method, "--dataset", "d", "--name", method)[1]
            report = json.loads(run_command("score", method, "--json")[0])
            print(f"  {method}: {seconds:.0f} s, {report['failed']} passages with a failure")
            for kind in CONTEXT_KINDS:
                metrics = {
                    key: report["metrics"][f"context.{kind}.{key}"] for key in ("span_f1", "token_f1", "paper_span_f1")
                }
                print(
                    f"    {kind}:",
                    *(
                        f"{key} {metric['value']:.3f} ({metric['low']:.2f} to {metric['high']:.2f})"
                        for key, metric in metrics.items()
                    ),
                )


def measure_latency(records):
    """Time `context` on one event of each of 31 sampled passages. The first is a warm-up."""
    from whenwhy.backend.engines.local.pool import LocalPool  # imports torch, so it follows configure_environment

    pool = LocalPool(find_directory={CONTEXT_MODEL: BUILT_IN_ADAPTER}.get)
    engine, method = pool.get_engine(CONTEXT_MODEL, lambda *_: None), find_method("context")
    candidates = [record for record in records if 180 <= len(record.document.text.split()) <= 220]
    session = Session(method.options(), 0, templates.load_templates(method.prompts, []), lambda _: engine, list)
    times = []
    for record in sample_records(candidates, 31):
        start = time.perf_counter()
        method.predict([Item(record.document, Labels(events=record.labels.events[:1]))], session)
        times.append(1000 * (time.perf_counter() - start))
    print(f"One event in a passage of 180 to 220 words, {len(times) - 1} times: {format_latencies(times[1:])}")


if __name__ == "__main__":
    configure_environment()
    annotated = list(read_file(Path(sys.argv[1])))
    measure_latency(annotated)
    for name, records in (("The authors' annotations", annotated), ("Everyday examples", load_everyday_records())):
        print_scores(name, records, sys.argv[2:] or ["context/t5"])
