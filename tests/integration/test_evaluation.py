"""The score cache, run comparison, frozen gold, score warnings and run management."""

import json
import sqlite3
from hashlib import sha256

import numpy as np
import pytest
from scipy.stats import bootstrap

from tests.support.samples import FLOOD, make_document, make_visit_passages
from whenwhy.backend.errors import UserError
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.labels.schema import Document
from whenwhy.backend.scoring.intervals import divide_safely, estimate_from_counts
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document, fix_text
from whenwhy.backend.workspace.evaluation import score_cache
from whenwhy.backend.workspace.runs import managing, runs
from whenwhy.backend.workspace.runs.grids import PRESETS, RunGrid


@pytest.fixture
def two_runs(import_documents):
    import_documents(*(make_document(name, "a>b b>c") for name in "xyz"))
    import_documents(
        make_document("x", "a>b b>c"), make_document("y", "c>b b>a"), make_document("z", "a>b a>c"), source="run:one"
    )
    import_documents(make_document("x", "a>b a>c"), make_document("y", "a>b b>c"), source="run:two")


@pytest.fixture
def scored_cases(monkeypatch):
    """Return a list that records each case passed to `count_document`."""
    cases, count_document = [], score_cache.count_document
    monkeypatch.setattr(
        score_cache, "count_document", lambda case, *a, **k: cases.append(case) or count_document(case, *a, **k)
    )
    return cases


def get_f1(cli, *arguments):
    return cli("score", *arguments, "--json").get_metric("temporal.f1")


def test_only_changed_documents_are_rescored(two_runs, cli, import_documents, scored_cases, monkeypatch):
    def score_and_count(*arguments):
        scored_cases.clear()
        return get_f1(cli, "one", *arguments), len(scored_cases)

    assert [score_and_count(), score_and_count()] == [(0.5, 3), (0.5, 0)]
    import_documents(make_document("y", "c>b b>a"), source="gold")
    assert score_and_count() == (pytest.approx(2.5 / 3), 1)
    assert score_and_count("--against", "reference") == (0.5, 1), "the other two are as they were against gold"
    import_documents(make_document("w", "a>b"))
    assert score_and_count()[1] == 0
    import_documents(make_document("w", "b>a"), source="run:one")
    assert score_and_count() == (2.5 / 4, 1)
    monkeypatch.setattr(score_cache, "SCORER_FINGERPRINT", "another version")
    assert score_and_count() == (2.5 / 4, 4)


def test_cached_scores_span_blocks_and_drop_deleted_documents(two_runs, cli, home, monkeypatch):
    monkeypatch.setattr(score_cache, "BLOCK_SIZE", 2)
    assert get_f1(cli, "one") == 0.5
    with sqlite3.connect(home / "whenwhy.db") as connection:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("DELETE FROM documents WHERE name = 'x'")
    assert get_f1(cli, "one") == 0.25


def test_corrected_text_is_rescored(import_documents, cli, workspace, scored_cases):
    import_documents(FLOOD)
    import_documents(FLOOD, source="run:r")
    cli("score", "r")
    fix_text(workspace, find_document(workspace, "d", "flood-1"), Document(id="flood-1", text="Then " + FLOOD["text"]))
    assert (get_f1(cli, "r"), len(scored_cases)) == (1, 2)


def test_compare_is_paired_on_the_shared_documents(two_runs, cli, import_documents):
    result = cli("compare", "one", "two", "--json")
    assert result.json["documents"] == 2 and "cover different items" in result.err
    assert result.json["metrics"]["temporal.f1"] == {"value": 0.25, "low": -0.5, "high": 1}
    assert "+0.250" in cli("compare", "one", "two").out
    assert {n for m in cli("compare", "one", "one", "--json").json["metrics"].values() for n in m.values()} == {0}
    import_documents(make_document("z", "a>b b>c"), source="run:three")
    cli("compare", "two", "three", fails="share no items")
    import_documents(make_document("x", "a>b"), dataset="other", source="run:far")
    cli("compare", "one", "far", fails="different datasets")


def test_compare_is_paired_on_the_shared_questions(import_documents, cli):
    def make_answered_document(**answers):
        return FLOOD | {"labels": {"answers": [{"question": q, "answer": a} for q, a in answers.items()]}}

    import_documents(FLOOD)
    import_documents(make_answered_document(q1="yes", q2="yes"), source="run:both")
    import_documents(make_answered_document(q2="yes"), source="run:second")
    result = cli("compare", "both", "second", "--json")
    assert (result.json["questions"], result.get_metric("answers.accuracy")) == (1, 0)
    assert "answers.inconsistency" not in result.json["metrics"]


@pytest.mark.parametrize("size", [40, 3_000])
def test_intervals_match_scipy(size):
    """The larger `size` exceeds `MAX_BUCKETS`, and its alternating rates would expose round-robin bucketing."""
    denominators = np.random.default_rng(1).integers(1, 9, size)
    numerators = np.random.default_rng(2).binomial(denominators, np.resize([0.2, 0.9], size))
    counts = [{"part": a, "whole": b} for a, b in zip(numerators, denominators, strict=True)]
    estimate = estimate_from_counts(counts, lambda n: divide_safely(n["part"], n["whole"]), interval=True)
    low, high = bootstrap(
        (numerators, denominators),
        lambda a, b, axis: a.sum(axis) / b.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=3_000,
        rng=3,
    ).confidence_interval
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=0.07 * (high - low))


def test_frozen_gold_gives_the_same_score_later(two_runs, cli, import_documents):
    import_documents(make_document("y", "c>b b>a"), source="gold")
    assert "3 documents" in cli("freeze", "v1", "--dataset", "d").out
    published, labels = cli("score", "one", "--json").json, cli("export", "--dataset", "d").out
    import_documents(make_document("x", "c>b b>a"), source="gold")
    assert cli("score", "one", "--against", "gold:v1", "--json").json == published != cli("score", "one", "--json").json
    assert cli("export", "--dataset", "d", "--labels", "gold:v1").out == labels
    assert cli("compare", "one", "two", "--against", "gold:v1", "--json").get_metric("temporal.f1") == -0.75
    cli("freeze", "v1", "--dataset", "d", fails="never changes")
    cli("score", "one", "--against", "gold:v2", fails="Choose from: v1")
    import_documents(make_document("x", "a>b b>c"), source="gold:v1", fails="never changes")


def test_proposal_warning_follows_renamed_run(two_runs, cli, import_documents, workspace):
    key = find_document(workspace, "d", "y").key
    submit = {
        "id": "1",
        "action": "submit",
        "covers": ["temporal"],
        "run": "one",
        "version": 1,
        "proposed": ["events", "temporal"],
    }
    cli("freeze", "early", "--dataset", "d")
    assert not save_edits(workspace, key, "me", [submit])
    assert load_editor_state(workspace, key, "me").gold.temporal[0].source == "c"
    assert "For 1 of the 3 documents" in cli("score", "one").err
    managing.rename_run(workspace, "one", "first")
    assert "“first” is scored on, gold was made from" in cli("score", "first").err
    assert managing.get_current_name(workspace, "one") == "first"
    import_documents(make_document("y", "a>b b>c"), source="run:one")
    for arguments in (["one"], ["two"], ["first", "--against", "reference"], ["first", "--against", "gold:early"]):
        assert "gold was made from" not in cli("score", *arguments).err


def test_warns_when_model_was_trained_on_scored_documents(import_documents, cli, workspace):
    from whenwhy.backend.workspace.models.versions import load_training_data, start_training

    passages = make_visit_passages(30)
    import_documents(*passages)
    start_training(workspace, "mine", ["d"], {})
    trained_count = load_training_data(workspace, ["d"])[1].train
    settings = {"method": "context/t5", "model": "mine", "layers": ["context"]}
    import_documents(*passages, dataset="copy")
    import_documents(*(passage | {"run": settings} for passage in passages), dataset="copy", source="run:r")
    assert (
        0 < trained_count < 30 and f"mine was trained on {trained_count} of the 30 documents" in cli("score", "r").err
    )


def test_a_grid_starts_every_run_or_none(two_runs, workspace):
    grid = RunGrid(["order/random", "order/not"], {"shots": ["0", "3"], "grammar": ["false"]}, ["org/a", "org/b"])
    names = runs.start_runs(workspace, grid.list_requests(), "d", limit=2)
    assert names == ["random", "not-shots0-a", "not-shots3-a", "not-shots0-b", "not-shots3-b"]
    last = runs.list_runs(workspace, dataset="d")[0]
    assert (last.settings.model, last.settings.options["shots"], last.limit, last.state) == ("org/b", 3, 2, "queued")
    assert runs.start_runs(workspace, grid.list_requests()[:1], "d", None) == ["random-2"]
    with pytest.raises(UserError, match="shots"):
        RunGrid(["order/not"], {"shots": ["3", "many"]}).list_requests()
    with pytest.raises(UserError, match="more than 100"):
        RunGrid(["order/random", "order/cot"], {"shuffles": range(1, 100)}).list_requests()


def test_every_preset_is_a_grid_of_distinct_runs():
    sizes = {}
    for title, grid in PRESETS.items():
        stems = [stem for stem, _ in grid.list_requests()]
        assert len(set(stems)) == len(stems) and grid.options.keys() <= {
            k for _, r in grid.list_requests() for k in r.options
        }
        sizes[title] = len(stems)
    assert (sizes["TAG-EQA: the nine configurations"], sizes["Narrative-of-Thought: main table"]) == (9, 6)


def test_failed_items_are_retried_as_new_attempts(import_documents, cli, install_scripted_engine, workspace):
    valid_output = '"stepA -> stepB"'
    import_documents(make_document("x", "a>b"), make_document("y", "a>b"))
    install_scripted_engine(valid_output, "no graph here")
    cli("run", "order/standard", "--dataset", "d", "--name", "r", "--set", "grammar=false")
    assert cli("score", "r", "--json").json["failed"] == 1
    install_scripted_engine(valid_output)
    managing.retry_failed(workspace, "r")
    assert Worker(workspace).run_job(job_queue.acquire_job(workspace)) == ("done", None)
    [run] = runs.list_runs(workspace)
    assert (run.predictions, run.failed, cli("score", "r", "--json").json["failed"]) == (2, 0, 0)


def test_renaming_and_deleting_a_run_preserves_inputs_and_gold(two_runs, cli, workspace):
    cli("run", "order/random", "--dataset", "d", "--name", "reader", "--input", "run:one")
    with pytest.raises(UserError, match="already a run 'two'"):
        managing.rename_run(workspace, "one", "two")
    managing.rename_run(workspace, "one", "first")
    assert runs.list_runs(workspace)[0].settings.input == "run:first"
    gold = cli("export", "--dataset", "d").out
    cli("score", "first")
    managing.delete_run(workspace, "first")
    assert [run["name"] for run in json.loads(cli("list", "runs", "--json").out)] == ["reader", "two"]
    assert cli("export", "--dataset", "d").out == gold


def test_remaining_time_follows_throughput(two_runs, workspace, monkeypatch):
    _, job = runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d")
    report, seconds_left = job_queue.ProgressReporter(workspace, job), []
    for now, done in ((100, 10), (105, 10), (110, 20), (115, 20), (130, 40)):
        monkeypatch.setattr(job_queue, "monotonic", lambda now=now: now)
        report(job_queue.Progress(message="Ordering", done=done, total=100))
        seconds_left.append(job_queue.get_job(workspace, job.id).progress.seconds_left)
    assert seconds_left == [None, None, 80, 75, 60]


def test_warns_about_near_copies_of_training_passages(import_documents, cli, workspace):
    from whenwhy.backend.workspace.models.versions import load_training_data, start_training

    # Near copies are found by 40-character shingles, so each passage gets a long suffix of its own.
    passages = [
        visit | {"text": f"{visit['text']} {sha256(visit['id'].encode()).hexdigest()}"}
        for visit in make_visit_passages(30)
    ]
    import_documents(*passages)
    start_training(workspace, "mine", ["d"], {})
    trained_count = load_training_data(workspace, ["d"])[1].train
    copies = [passage | {"id": f"copy-{passage['id']}", "text": passage["text"] + " The end."} for passage in passages]
    settings = {"method": "context/t5", "model": "mine", "layers": ["context"]}
    import_documents(*copies, dataset="copy")
    import_documents(*(copy | {"run": settings} for copy in copies), dataset="copy", source="run:r")
    assert f"mine was trained on {trained_count} of the 30 documents" in cli("score", "r").err
