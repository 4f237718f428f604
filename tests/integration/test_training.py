"""Training on a tiny T5, on the best device that the machine has."""

import json

import pyarrow.json
import pytest
from safetensors.torch import load_file

from tests.support import tiny_models
from tests.support.fakes import ScriptedEngine
from tests.support.samples import CHAT_MODEL, make_visit_passages
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import Record
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.methods import templates
from whenwhy.backend.methods.base import Options, Session
from whenwhy.backend.training import augment
from whenwhy.backend.training.context import build_schedule, iterate_examples
from whenwhy.backend.training.everyday import load_everyday_records, parse_example_line
from whenwhy.backend.training.split import assign_splits, get_passage_key, is_held_out
from whenwhy.backend.training.trainers import CONTEXT_TRAINER
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.models import versions

PROMPTS = templates.load_templates(templates.list_built_in_templates(), [])


@pytest.fixture
def tiny_settings(tmp_path, import_documents, monkeypatch):
    """Settings that start from a tiny T5, which also replaces the built-in model."""
    tiny_models.build_model("t5", tmp_path / "t5")
    monkeypatch.setattr(versions, "BUILT_IN_ADAPTER", tmp_path / "t5")
    import_documents(*make_visit_passages(20))
    return {"start": str(tmp_path / "t5"), "epochs": 2}


def run_train_command(cli, name, settings, **expectations):
    options = [argument for key, value in settings.items() for argument in ("--set", f"{key}={value}")]
    return cli("train", "context", "--dataset", "d", "--name", name, *options, **expectations)


def test_version_records_results_and_is_default_only_when_promoted(cli, tiny_settings, workspace):
    assert "held-out event" in run_train_command(cli, "one", tiny_settings).out
    [one] = versions.list_versions(workspace)
    assert one.data.train + one.data.test == 20 and one.comparison.units == one.data.test > 0
    assert len(one.curve) == -(-2 * one.data.train // 4)
    assert versions.get_default_version(workspace, "context") == "whenwhy-context"

    cli("promote", "one")
    cli("run", "context", "--dataset", "d", "--limit", 1)
    assert cli("list", "runs", "--json").json[0]["model"] == "one"
    run_train_command(cli, "two", {"epochs": 1})
    assert versions.list_versions(workspace)[0].plan.options.start == "one"
    cli("promote", "two")
    assert "is one" in cli("rollback").out and "whenwhy-context" in cli("rollback").out
    cli("rollback", fails="no promotion")
    cli("promote", "three", fails="no finished model 'three'")
    run_train_command(cli, "ONE", tiny_settings, fails="already a model")


def test_cancelled_job_resumes_to_same_weights(cli, tiny_settings, workspace, monkeypatch):
    monkeypatch.setattr(job_queue, "_REPORT_SECONDS", 0)
    run_train_command(cli, "whole", tiny_settings)
    job, steps = versions.start_training(workspace, "parts", ["d"], tiny_settings, inline=True), []

    def on_progress(progress):
        if progress.message == "Training":
            steps.append(progress)
            if progress.done == 3:
                job_queue.cancel_job(workspace, job.id)

    assert Worker(workspace).run_job(job, on_progress) == (JobState.CANCELLED, None)
    with pytest.raises(UserError, match="other data or settings"):
        versions.start_training(workspace, "parts", ["d"], tiny_settings | {"epochs": 3})
    assert Worker(workspace).run_job(
        versions.start_training(workspace, "parts", ["d"], tiny_settings, inline=True), on_progress
    ) == (
        JobState.DONE,
        None,
    )
    assert [progress.done for progress in steps[:5]] == [1, 2, 3, 4, 5] and steps[2].seconds_left is not None
    whole, parts = (load_file(workspace.models / name / "adapter_model.safetensors") for name in ("whole", "parts"))
    assert all((whole[key] - parts[key]).abs().max() < 2e-4 for key in whole) and any(
        whole[k].any() for k in whole if "lora_B" in k
    )


def test_paper_preset_trains_all_weights_in_authors_format(cli, tiny_settings, workspace):
    options = CONTEXT_TRAINER.parse_options({"preset": "paper"})
    assert (options.start, options.steps, options.learning_rate, options.batch_size, options.weight_decay) == (
        "google-t5/t5-base",
        10_000,
        3e-5,
        4,
        0.1,
    )
    run_train_command(cli, "paper", {"preset": "paper", "start": tiny_settings["start"], "steps": 11})
    assert versions.list_versions(workspace)[0].curve[-1][0] == 11
    run_train_command(cli, "more", {"start": "paper", "epochs": 1})
    cli("run", "context", "--dataset", "d", "--limit", 1, "--model", "more", "--name", "r")
    assert cli("export", "--dataset", "d", "--labels", "run:r").lines[0]["calls"][0]["prompt"].startswith("Text:\n")


def test_invalid_training_requests_are_rejected(cli, import_documents, tiny_settings, tmp_path):
    import_documents(*make_visit_passages(3), dataset="few")
    cli("train", "context", "--dataset", "few", "--name", "m", fails="at least 8 events")
    run_train_command(cli, "../m", tiny_settings, fails="needs a name")
    run_train_command(cli, "m", {"preset": "best"}, fails="no preset 'best'")
    tiny_models.build_model("llama", tmp_path / "llama")
    run_train_command(cli, "m", {"start": tmp_path / "llama"}, fails="is not a T5")
    run_train_command(cli, "m", tiny_settings)


def test_only_submitted_labels_are_training_data(import_documents, workspace):
    import_documents(*({"id": line["id"], "text": line["text"]} for line in make_visit_passages(12)))
    import_documents(*make_visit_passages(12), source="run:r")
    import_documents(*(line | {"submitted": False} for line in make_visit_passages(12)), source="annotator:ann")
    assert versions.load_training_data(workspace, ["d"])[0] == []


def test_the_split_is_stable_and_keeps_copies_with_their_originals():
    texts = [" ".join(f"w{n}x{word}" for word in range(40)) for n in range(60)]
    documents = [Document(id=str(n), text=text, meta={"records": [n]}) for n, text in enumerate(texts)]
    before = assign_splits(documents, texts)
    assert assign_splits(documents[:20], texts[:20]) == before[:20] and 5 <= before.count("test") <= 20
    test_index, train_index = before.index("test"), before.index("train")
    near = next(text for n in range(99) if not is_held_out(get_passage_key(text := f"{texts[test_index]} more {n}")))
    extra = [
        Document(id="near", text=near),
        Document(id="same", text=texts[test_index].upper().replace(" ", "\r\n")),
        *(
            Document(id=f"p{n}", text=f"other words {n}", meta={"model_made": "paraphrase", "original_records": [n]})
            for n in (test_index, train_index)
        ),
    ]
    assert assign_splits(documents + extra, texts + [d.text for d in extra]) == [
        *before,
        "unused",
        "test",
        "unused",
        "train",
    ]


def test_schedule_repeats_examples_per_epoch_and_drops_spanless_values():
    original = parse_example_line("It [1 rained] in {l1 Oslo}.")
    spanless_labels = original.labels.model_copy(
        update={"context": (original.labels.context[0].model_copy(update={"span": None}),)}
    )
    examples = list(
        iterate_examples(
            [
                Record(Document(id="x", text=original.document.text), original.labels),
                Record(original.document, spanless_labels),
                parse_example_line("It [1 is]."),
            ]
        )
    )
    rows = build_schedule(
        examples, CONTEXT_TRAINER.parse_options({"epochs": 3, "everyday_epochs": 2}), "marked", PROMPTS
    )
    assert (
        sorted(target for _, target in rows) == ["time: none; location: Oslo"] * 3 + ["time: none; location: none"] * 2
    )


def test_the_everyday_examples_are_well_formed():
    for record in load_everyday_records():
        validate_labels(record.document, record.labels)
    assert sum(1 for _ in iterate_examples(load_everyday_records())) > 400


def make_session(engine):
    return Session(Options(), 0, PROMPTS, lambda _: engine, lambda _: [])


def test_paraphrase_replaces_values_and_keeps_only_valid_events():
    original = parse_example_line("It [1 rained] in {l1 Oslo} in {t2 May}, and a bridge [2 fell].")
    engine = ScriptedEngine(["Lima", "June", "A bridge came down in June, when it rained in Lima."])
    [generated] = augment.paraphrase_records([original], make_session(engine), iteration=0)
    validate_labels(generated.document, generated.labels)
    assert (
        "It rained in Lima in June" in engine.requests[2].prompt
        and generated.document.meta["model_made"] == "paraphrase"
    )
    assert ([event.text for event in generated.labels.events], [value.text for value in generated.labels.context]) == (
        ["rained"],
        ["Lima"],
    )


def test_generated_passage_must_contain_its_facts():
    facts = "Event: Kite Fair\nPlace: Lima\nTime: May 2020\nOther place: Oslo\nOther time: 1999"
    engine = ScriptedEngine(
        [facts, facts, "no idea", "Unlike Oslo in 1999, Lima held the Kite Fair in May 2020.", "The Kite Fair was fun."]
    )
    [generated] = augment.generate_records(range(3), make_session(engine))
    assert [value.text for value in generated.labels.context] == ["Lima", "May 2020"] and generated.document.meta[
        "model_made"
    ] == "generated"


def test_both_augmentations_on_a_pretrained_model(cli, tiny_settings, workspace):
    result = run_train_command(cli, "m", tiny_settings | {"paraphrases": 1, "generated": 2, "writer": CHAT_MODEL})
    data = versions.list_versions(workspace)[0].data
    generated = [
        json.loads(line)
        for path in (workspace.models / "m/model-made").iterdir()
        for line in path.read_text().splitlines()
    ]
    assert data.asked_for == data.train + 2 and 0 < data.kept <= len(generated) and "checked out" in result.out
    for line in generated:
        validate_labels(Document(id="x", text=line["text"]), Labels(**line["labels"]))
        assert line["meta"]["model_made"]


def test_training_data_exports_as_a_table(cli, import_documents, tmp_path):
    import_documents(*make_visit_passages(20))
    cli("export", "--dataset", "d", "--format", "training", "-o", tmp_path / "rows.jsonl")
    rows = pyarrow.json.read_json(tmp_path / "rows.jsonl").to_pylist()
    assert {row["split"] for row in rows} == {"train", "test"}
    assert rows[0]["passage"][slice(*rows[0]["time_spans"][0])] == rows[0]["times"][0] == "on Monday"


def test_generated_passage_with_blank_event_is_dropped():
    engine = ScriptedEngine(["Event: \x85\nPlace: Cork\nTime: May\nOther place: Rome\nOther time: June"], repeat=True)
    prompts = templates.load_templates(("context/invent", "context/narrate"), ())
    assert augment.generate_records([0], Session(None, 0, prompts, lambda _: engine, list)) == []
