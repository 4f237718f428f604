"""A simulated annotator who knows the gold: how many gestures or answers turn a run's proposals into it.

python -m benchmarks.gestures DATASET RUN, in the workspace that WHENWHY_HOME names.
"""

import json
import random
import sys
from collections import Counter, defaultdict
from math import comb
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import bootstrap

from benchmarks.common import open_chromium_page, run_command
from tests.support.samples import list_closure
from tests.support.simulation import GESTURES, answer_from_gold
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods.order.guidance import compute_guidance
from whenwhy.backend.temporal.links import reduce_links

STATIC_DIRECTORY = Path(__file__).parents[1] / "components" / "editor" / "static"


def count_questions(gold, prediction, choose):
    """Return how many answers it takes until the graph is first correct, and until no question remains."""
    gold_closure, labels = (
        list_closure(gold.temporal),
        prediction.labels if prediction else Labels(events=gold.events),
    )
    state, question_count, count_when_correct = compute_guidance(labels, {}, prediction), 0, None
    while True:
        count_when_correct = (
            question_count
            if count_when_correct is None and list_closure(labels.temporal or ()) == gold_closure
            else count_when_correct
        )
        if not state.question:
            assert list_closure(labels.temporal) == gold_closure
            return count_when_correct, question_count
        state, question_count = (
            compute_guidance(labels, state.verdicts, prediction, answer_from_gold(gold_closure, *choose(state))),
            question_count + 1,
        )
        labels = labels.model_copy(update={"temporal": state.temporal})


def main(dataset, run):
    gold, proposed = (
        {
            line["id"]: line
            for line in map(json.loads, run_command("export", "--dataset", dataset, "--labels", source)[0].splitlines())
        }
        for source in ("reference", f"run:{run}")
    )
    measurements, gesture_counts, rng = defaultdict(list), Counter(), random.Random(0)
    strategies = {
        "guided": lambda state: state.question,
        "random": lambda state: rng.choice(sorted(state.information_gain)),
    }
    with open_chromium_page() as page:
        page.route("**/*", lambda route: route.fulfill(path=STATIC_DIRECTORY / route.request.url.rpartition("/")[2]))
        page.goto("http://localhost/order.js")
        for name, line in proposed.items():
            expected = Labels(**gold[name]["labels"])
            prediction = Prediction(labels=line["labels"], notes=line.get("notes", {}))
            links = [line["labels"]["temporal"], gold[name]["labels"]["temporal"]]
            gestures, final_links = page.evaluate(GESTURES, [expected.event_ids, *links])
            assert list_closure(Labels(temporal=final_links).temporal) == list_closure(expected.temporal)
            gesture_counts.update(gestures)
            measurements["gestures from the proposal"].append(len(gestures))
            measurements["links to draw from scratch"].append(len(reduce_links(expected.temporal)))
            measurements["pairs to judge"].append(comb(len(expected.events), 2))
            for start, proposal in (("proposal", prediction), ("blind", None)):
                for strategy, choose in strategies.items():
                    until_correct, until_done = count_questions(expected, proposal, choose)
                    measurements[f"{start}, {strategy} questions until right"].append(until_correct)
                    measurements[f"{start}, {strategy} questions until none is open"].append(until_done)
    print(f"{len(proposed)} graphs; gestures: {dict(gesture_counts)}")
    for name, counts in measurements.items():
        low, high = bootstrap((counts,), np.mean, method="percentile", rng=0).confidence_interval
        print(f"{name}: {fmean(counts):.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
