"""Ordering, events and causes: python -m benchmarks.order DATA [lists|trained|stories...]"""

import json
import statistics
import sys
from itertools import pairwise
from pathlib import Path

from benchmarks.common import (
    format_scores,
    import_dataset,
    run_and_score,
    run_command,
    sample_records,
    use_temporary_workspace,
)
from tests.support.samples import list_closure
from whenwhy.backend.formats import read_file
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CausalLink, Labels, TemporalLink
from whenwhy.backend.scoring.report import ScoringCase, score_cases

METRIC_KEYS = [
    "temporal.f1",
    "temporal.paper_f1",
    "temporal.closure_f1",
    "temporal.consistency",
    "causal.f1",
    "events.f1",
]


def load_predictions(dataset, run):
    lines = run_command("export", "--dataset", dataset, "--labels", f"run:{run}")[0].splitlines()
    return {line["id"]: Labels(**line["labels"]) for line in map(json.loads, lines)}


def print_calibration(records, predictions):
    """Print how often the gold closure contains a predicted link, by confidence bin."""
    outcomes = [
        (link.confidence, link.key in gold_closure)
        for record in records
        for gold_closure in [list_closure(record.labels.temporal)]
        for link in predictions[record.document.id].temporal
    ]
    for low, high in pairwise((0, 0.6, 0.7, 0.8, 0.9, 1.01)):
        if bin_outcomes := [pair for pair in outcomes if low <= pair[0] < high]:
            confidence, accuracy = map(statistics.fmean, zip(*bin_outcomes, strict=True))
            print(f"    {len(bin_outcomes)} links with a mean confidence of {confidence:.2f}: {accuracy:.2f} confirmed")


def import_proscript(home, data):
    """Import a seeded random sample of 200 dev items. The file is not shuffled, and its first items are easier."""
    records = sample_records(read_file(data / "proscript/dev.json"), 200)
    import_dataset(home, "proscript", records)
    run_command("import", data / "schema11", "--dataset", "schema11")
    return records


def benchmark_lists(home, data):
    records = import_proscript(home, data)
    run_and_score("proscript", "proscript", "order", keys=METRIC_KEYS)
    run_and_score("schema11", "schema11", "order", "--set=shuffles=3", keys=METRIC_KEYS)
    print_calibration(records, load_predictions("proscript", "proscript"))


def benchmark_training(home, data):
    """Train on ProScript and score the result. No training item shares a title with a scored one."""
    titles = {record.document.title.casefold() for record in import_proscript(home, data)}
    training_records = read_file(data / "proscript/train_simplified.json")
    import_dataset(
        home, "train", [record for record in training_records if record.document.title.casefold() not in titles]
    )
    options = ("--set=compared=8", "--set=most_examples=3200")
    report, seconds = run_command("train", "order", "--dataset", "train", "--name", "mine", *options)
    print(f"Training: {seconds:.0f} s\n{report}", flush=True)
    run_and_score("default", "proscript", "order", "--sample=50", keys=METRIC_KEYS)
    run_and_score("trained", "proscript", "order", "--sample=50", "--model=mine", keys=METRIC_KEYS)
    run_and_score("schema11", "schema11", "order", "--model=mine", keys=METRIC_KEYS)


def benchmark_stories(home, data):
    """Score on CaTeRS dev. The methods were tuned on its train split."""
    records = list(read_file(data / "caters/dev"))
    import_dataset(home, "caters", records)
    run_and_score("events", "caters", "events", keys=METRIC_KEYS)
    run_and_score("order", "caters", "order", keys=METRIC_KEYS)
    run_and_score("causal", "caters", "causal", "--input=run:order", keys=METRIC_KEYS)
    run_and_score("analyze", "caters", "analyze", "--set=context=false", keys=METRIC_KEYS)

    def link_in_text_order(record):
        endpoints = [{"source": a, "target": b} for a, b in pairwise(record.labels.event_ids)]
        temporal = tuple(TemporalLink(**pair) for pair in endpoints)
        causal = tuple(CausalLink(**pair, relation="enables") for pair in endpoints)
        return Labels(events=record.labels.events, temporal=temporal, causal=causal)

    def is_out_of_order(record):
        get_index = record.labels.event_ids.index
        return any(
            get_index(link.source) > get_index(link.target)
            for link in record.labels.temporal or ()
            if link.relation == "before"
        )

    predictions = load_predictions("caters", "order")
    records = [record for record in records if record.document.id in predictions]
    for subset_name, subset in (("All", records), ("Out of order", list(filter(is_out_of_order, records)))):
        for name, labels, layers in (
            ("each to the next", link_in_text_order, ["temporal", "causal"]),
            ("ours", lambda record: predictions[record.document.id], ["temporal"]),
        ):
            cases = (
                ScoringCase([Prediction(labels=labels(r), input=Labels(events=r.labels.events))], r.labels)
                for r in subset
            )
            print(
                f"{subset_name}, {len(subset)} stories, {name}:",
                format_scores(score_cases(cases, layers).model_dump()["metrics"], METRIC_KEYS),
            )


if __name__ == "__main__":
    parts = {"lists": benchmark_lists, "trained": benchmark_training, "stories": benchmark_stories}
    for name in sys.argv[2:] or parts:
        with use_temporary_workspace() as home:
            parts[name](home, Path(sys.argv[1]))
