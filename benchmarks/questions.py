"""The question methods on four datasets: python -m benchmarks.questions DATA [tracie|mctaco|tempeval|torquestra...]"""

import hashlib
import sys
from itertools import product
from pathlib import Path

from benchmarks.common import import_dataset, run_and_score, run_command, use_temporary_workspace
from whenwhy.backend.formats import read_file
from whenwhy.backend.methods.qa.tag_eqa import MODALITIES, STRATEGIES

METRICS = ("accuracy", "balanced_accuracy", "f1", "inconsistency", "contradictions", "exact_match", "question_f1")
METRIC_KEYS = [f"answers.{whose}{name}" for whose in ("", "majority.") for name in METRICS]


def compare_methods(dataset, *arguments):
    for method in ("standard", "ccp", "paired"):
        run_and_score(
            f"{dataset}-{method}", dataset, f"qa/{method}", "--set=passage_size=1200", *arguments, keys=METRIC_KEYS
        )


def benchmark_tracie(home, data):
    """The stories whose hash is even were tuned on."""
    records = list(read_file(data / "tracie/tracie_train_uniform_prior.txt"))
    import_dataset(home, "whole", records)
    import_dataset(home, "tracie", [r for r in records if hashlib.sha256(r.document.text.encode()).digest()[0] % 2])
    run_and_score("held-out-default", "tracie", "qa", keys=METRIC_KEYS)
    run_and_score("whole-default", "whole", "qa", keys=METRIC_KEYS)
    compare_methods("tracie", "--sample=28", "--set=groups=2")


def benchmark_mctaco(home, data):
    import_dataset(home, "mctaco", list(read_file(data / "mctaco/dev_3783.tsv"))[10::7])
    compare_methods("mctaco", "--set=groups=1")


def benchmark_tempeval(home, data):
    run_command("import", data / "tempevalqa-bi", "--dataset", "tempeval")
    compare_methods("tempeval")


def benchmark_torquestra(home, data):
    records = read_file(next((data / "torquestra").glob("*.json")))
    import_dataset(home, "t", [r for r in records if r.labels.causal and r.labels.answers][::16])

    def run_tag_eqa(name, strategy, modality, *arguments):
        options = (f"--set=strategy={strategy}", f"--set=modality={modality}", "--set=groups=2")
        run_and_score(name, "t", "qa/tag-eqa", *options, *arguments, keys=METRIC_KEYS[:3] + METRIC_KEYS[7:8])

    for strategy, modality in product(STRATEGIES, MODALITIES):
        run_tag_eqa(f"{strategy}-{modality}", strategy, modality)
    run_command("run", "analyze", "--dataset", "t", "--name", "ours", "--set=context=false")
    for modality in ("graph", "tag"):
        run_tag_eqa(f"zero-{modality}-our-graph", "zero", modality, "--input=run:ours")


if __name__ == "__main__":
    parts = {
        "tracie": benchmark_tracie,
        "mctaco": benchmark_mctaco,
        "tempeval": benchmark_tempeval,
        "torquestra": benchmark_torquestra,
    }
    for name in sys.argv[2:] or parts:
        with use_temporary_workspace() as home:
            parts[name](home, Path(sys.argv[1]))
