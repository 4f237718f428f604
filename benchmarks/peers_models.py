"""Our engine beside a plain `generate` loop and llama-server, on the same prompts, weights and precision.

One side runs at a time. `ours` comes first: it leaves its prompts in FOLDER for the peers to replay.
`untuned` is the same method on transformers' own `generate`, a prompt at a time, for comparing scores.
"""

import argparse
import json
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product
from pathlib import Path
from unittest.mock import patch

import httpx2
import psutil

from benchmarks.common import format_scores, import_dataset, run_command, sample_records, use_temporary_workspace
from whenwhy.backend.environment import configure_environment
from whenwhy.backend.formats import jsonl, read_file
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.methods.qa.tag_eqa import MODALITIES, STRATEGIES
from whenwhy.backend.workspace.datasets import exporting
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.workspace import get_workspace

SETTINGS = {
    "order/not": [{}],
    "qa/ccp": [{"groups": 1}],
    "qa/tag-eqa": [{"strategy": s, "modality": m, "groups": 4} for s, m in product(STRATEGIES, MODALITIES)],
}
METRIC_KEYS = ["temporal.f1", "temporal.paper_f1", "answers.accuracy"]
SLOTS = 8


def load_candidates(data, method):
    """Return every record that `method` can be timed on."""
    if method == "order/not":
        return list(read_file(data / "proscript/dev.json"))
    if method == "qa/ccp":
        return list(read_file(data / "tracie/tracie_train_uniform_prior.txt"))
    news = read_file(next((data / "torquestra").glob("*.json")))
    return [record for record in news if record.labels.causal and record.labels.answers]


def select_records(candidates, count, skip):
    """Return a seeded random sample of `count` candidates that is disjoint from the sample of size `skip`."""
    skipped_ids = {record.document.id for record in sample_records(candidates, skip)}
    return [record for record in sample_records(candidates, skip + count) if record.document.id not in skipped_ids]


def run_methods(worker, dataset, method, model):
    """Run each configuration of `method`, and return the seconds, each document's calls, and the run names."""
    workspace, start, names = get_workspace(), time.perf_counter(), []
    for options in SETTINGS[method]:
        name, job = runs.start_on_dataset(workspace, runs.RunRequest(method, options, model), dataset, inline=True)
        assert worker.run_job(job) == (JobState.DONE, None)
        names.append(name)
    seconds = time.perf_counter() - start
    exports = [
        jsonl.read("".join(exporting.export_text(workspace, dataset, source=f"run:{n}", warn=print))) for n in names
    ]
    calls = [
        [call.to_dict() for r in document_records for call in r.prediction.calls]
        for document_records in zip(*exports, strict=True)
    ]
    return seconds, calls, names


def benchmark_whenwhy(arguments, config=""):
    """Time WhenWhy's engine, and save its calls for the peers. The first record is only a warm-up."""
    records = select_records(load_candidates(arguments.data, arguments.method), arguments.documents + 1, arguments.skip)
    parts = {"warm": records[:1], "one": records[1:2], "all": records[1:]}
    with use_temporary_workspace() as home:
        get_workspace().config_file.write_text(f"reuse = false\n{config}")
        worker, seconds, calls = Worker(get_workspace()), {}, {}
        for part in ["all"] if config else parts:
            import_dataset(home, part, parts[part])
            seconds[part], calls[part], names = run_methods(worker, part, arguments.method, arguments.model)
        get_calls_path(arguments, arguments.side).write_text(json.dumps(calls))
        print_timings(seconds.get("one"), seconds["all"], len(parts["all"]), get_peak_gigabytes())
        for name in names:
            print(
                f"  {name}:", format_scores(json.loads(run_command("score", name, "--json")[0])["metrics"], METRIC_KEYS)
            )


def benchmark_untuned(arguments):
    with patch("whenwhy.backend.engines.local.engine.can_pack", return_value=False):
        benchmark_whenwhy(arguments, "batch_size = 1\nint8 = false")


def benchmark_generate_loop(arguments):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from whenwhy.backend.engines.local.hardware import pick_dtype

    network = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=pick_dtype(torch.device("cpu")))
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)

    def generate_tokens(prompt, tokens):
        ids = tokenizer.encode(prompt, add_special_tokens=False, return_tensors="pt")
        network.generate(ids, do_sample=False, min_new_tokens=tokens, max_new_tokens=tokens)

    print_timings(*replay_calls(arguments, generate_tokens, concurrency=1), get_peak_gigabytes())


def benchmark_llama_server(arguments):
    from tests.support.llama_server import run_llama_server, write_gguf

    def generate_tokens(prompt, tokens):
        body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True, "temperature": 0}
        client.post(url.removesuffix("v1") + "completion", json=body).raise_for_status()

    weights = write_gguf(arguments.model, arguments.directory / "model.gguf")
    with (
        run_llama_server(weights, "--parallel", str(SLOTS), "--ctx-size", str(4096 * SLOTS)) as (url, process),
        httpx2.Client(trust_env=False, timeout=None) as client,
    ):
        print_timings(
            *replay_calls(arguments, generate_tokens, concurrency=SLOTS),
            psutil.Process(process.pid).memory_info().rss / 1e9,
        )


def replay_calls(arguments, generate_tokens, concurrency):
    """Time a peer on the saved prompts, unchanged, generating as many tokens as WhenWhy did, with no grammar."""

    def measure_calls(documents, concurrency):
        calls, start = list(chain(*documents)), time.perf_counter()
        with ThreadPoolExecutor(concurrency) as threads:
            list(
                (threads.map if concurrency > 1 else map)(
                    lambda call: generate_tokens(call["prompt"], call["output_tokens"] or 1), calls
                )
            )
        return time.perf_counter() - start

    calls = json.loads(get_calls_path(arguments, "ours").read_text())
    sample = calls["all"][: arguments.documents]
    for call in calls["warm"][0][:3]:  # each of a server's slots keeps its own copy of the demonstrations
        measure_calls([[call | {"output_tokens": 2}]] * concurrency, concurrency)
    single_seconds = measure_calls(sample[:1], 1)
    return (
        single_seconds,
        single_seconds + measure_calls(sample[1:], 1) if concurrency == 1 else measure_calls(sample, concurrency),
        len(sample),
    )


def get_calls_path(arguments, side):
    return arguments.directory / f"{arguments.method.replace('/', '-')}-{side}.json"


def get_peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def print_timings(single_seconds, batch, count, memory):
    single_summary = f"One document: {single_seconds:.2f} s. " if single_seconds else ""
    print(f"{single_summary}Each of {count}: {batch / count:.2f} s. Memory: {memory:.1f} GB", flush=True)


if __name__ == "__main__":
    sides = {
        "ours": benchmark_whenwhy,
        "untuned": benchmark_untuned,
        "plain": benchmark_generate_loop,
        "llama": benchmark_llama_server,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers_models", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("directory", type=Path, metavar="folder")
    parser.add_argument("side", choices=sides)
    parser.add_argument("method", choices=SETTINGS)
    parser.add_argument("documents", type=int)
    parser.add_argument("--skip", type=int, default=0, help="exclude a sample of this size, to tune on other documents")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    configure_environment()
    if arguments.side in ("plain", "llama"):
        del os.environ["GOMP_SPINCOUNT"]  # our own setting, which would slow a peer on a quiet machine
    sides[arguments.side](arguments)
