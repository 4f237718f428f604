"""A score states how much of what was expected it covers."""

import pytest

from tests.support.helpers import execute_sql
from tests.support.samples import FLOOD, make_document, make_visit_passages
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.evaluation import score_cache
from whenwhy.backend.workspace.runs import runs

CHAIN = "a>b b>c"


@pytest.fixture
def partial_run(import_documents):
    """Import 10 judged documents, one unjudged document, and the run `r` with predictions for 2."""
    import_documents(
        *(make_document(f"d{index}", CHAIN) for index in range(10)), {"id": "unjudged", "text": "No labels."}
    )
    import_documents(make_document("d0", CHAIN), make_document("d1", CHAIN), source="run:r")


def get_coverage(cli, name="r"):
    return cli("score", name, "--json").json["coverage"][name]


def build_answers(*question_ids):
    return FLOOD | {"labels": {"answers": [{"question": id_, "answer": "yes"} for id_ in question_ids]}}


def test_missing_counts_judged_documents_without_a_prediction(partial_run, cli):
    result = cli("score", "r", "--json")
    assert (result.json["documents"], result.json["missing"]) == (2, 8)
    assert "2 of 10 documents, 8 missing" in result.err and result.json["cautions"]


def test_text_output_states_coverage(partial_run, cli):
    assert "Coverage of r: 2 of 10 documents, 8 missing." in cli("score", "r").out


def test_compare_states_the_coverage_of_both_runs(partial_run, import_documents, cli):
    import_documents(make_document("d0", CHAIN), source="run:other")
    result = cli("compare", "r", "other", "--json").json
    assert [result["missing"], *(coverage["missing"] for coverage in result["coverage"].values())] == [17, 8, 9]


def test_missing_follows_the_source(partial_run, import_documents, cli):
    assert get_coverage(cli)["missing"] == 8
    cli("freeze", "v1", "--dataset", "d")
    import_documents(make_document("new", CHAIN), source="gold")
    sources = ("gold", "reference", "gold:v1", "run:r")
    assert [cli("score", "r", "--against", source, "--json").json["missing"] for source in sources] == [9, 8, 8, 0]


def test_unpredicted_documents_are_read_once(partial_run, cli, monkeypatch):
    get_coverage(cli)
    monkeypatch.setattr(score_cache, "load_documents", None)
    assert get_coverage(cli)["missing"] == 8


def test_documents_outside_the_limit_are_not_missing(import_documents, cli):
    import_documents(*(make_document(f"d{index}", CHAIN) for index in range(10)))
    cli("run", "order/random", "--dataset", "d", "--name", "r", "--limit", 3)
    result = cli("score", "r")
    assert "3 of 3 documents, limited to 3 of the dataset's 10." in result.out and not result.err


def test_a_cancelled_run_is_marked(partial_run, cli, workspace):
    name, job = runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d")
    job_queue.cancel_job(workspace, job.id)
    assert "0 of 10 documents, 10 missing, run cancelled" in cli("score", name).out


def test_unanswered_questions_are_counted(import_documents, cli):
    import_documents(FLOOD)
    import_documents(build_answers("q1"), source="run:r")
    assert "are partial: 1 of 1 document, 1 of 2 questions" in cli("score", "r").err


def test_questions_outside_the_groups_option_are_a_limit(import_documents, cli):
    import_documents(FLOOD)
    settings = {"method": "qa/standard", "layers": ["answers"], "options": {"groups": 1}}
    import_documents(build_answers("q1") | {"run": settings}, source="run:r")
    result = cli("score", "r")
    assert "1 of 2 questions, limited to 1 question group per document" in result.out and not result.err


def test_events_without_predicted_context_are_counted(import_documents, cli):
    passages = make_visit_passages(4)
    import_documents(*passages)
    import_documents(passages[0], source="run:r")
    coverage = get_coverage(cli)
    assert 0 < 4 * coverage["events"] == coverage["judged_events"]


def test_missing_shuffles_are_counted(import_documents, cli, home):
    import_documents(make_document("x", CHAIN), make_document("y", CHAIN))
    cli("run", "order/random", "--dataset", "d", "--name", "r", "--set", "shuffles=3")
    execute_sql(home, "DELETE FROM predictions WHERE sample = 2")
    assert get_coverage(cli)["missing_shuffles"] == 2


def test_cached_scores_follow_a_replaced_prediction(partial_run, import_documents, cli, home):
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 1
    execute_sql(home, "DELETE FROM predictions WHERE id = (SELECT max(id) FROM predictions)")
    import_documents(make_document("d1", "c>b b>a"), source="run:r")
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 0.5


def test_cached_scores_follow_a_deleted_annotation(partial_run, import_documents, cli, home):
    import_documents(make_document("d1", "c>b b>a"), source="gold")
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 0.5
    execute_sql(home, "DELETE FROM claims WHERE kind != 'reference'")
    assert cli("score", "r", "--json").get_metric("temporal.f1") == 1


def test_a_run_of_links_alone_does_not_miss_documents_with_only_events(import_documents, cli):
    import_documents(make_document("x", CHAIN), make_document("events-only", None, "abc"))
    import_documents(
        {"id": "x", "labels": {"temporal": make_document("x", CHAIN)["labels"]["temporal"]}}, source="run:r"
    )
    assert get_coverage(cli)["missing"] == 0
