"""The context methods and their scores."""

import json

import pytest

from tests.support.samples import CHAT_MODEL, DATA, make_passage, needs_data
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods.context.baselines import parse_json_reply
from whenwhy.backend.scoring.context import classify_context_error, compute_context_metrics
from whenwhy.backend.scoring.report import ScoringCase, score_cases
from whenwhy.backend.workspace.documents import find_document, fix_text

LIMA = "Cases [1 fell] in {l1 Lima} in {t1 May}. Later, schools in {l2 Lima} [2 reopened]."


@pytest.fixture
def run_context_method(cli, import_documents):
    def start_run(marked, method, *arguments):
        import_documents(make_passage("x", marked))
        cli("run", method, "--dataset", "d", "--name", "r", *arguments)
        return cli("export", "--dataset", "d", "--labels", "run:r").lines[0]

    return start_run


def list_context_values(line):
    return [(v["event"], v["kind"], line["text"][slice(*v["span"])]) for v in line["labels"]["context"]]


def test_prompt_marks_mention_and_reply_aligns_to_nearest_span(cli, run_context_method, install_scripted_engine):
    engine = install_scripted_engine("time: may; location: Lima | Atlantis", "time: none; location: lima")
    line = run_context_method(LIMA, "context")
    assert "Cases « fell » in Lima" in engine.requests[0].prompt and "Lima « reopened »" in engine.requests[1].prompt
    assert [v["span"] for v in line["labels"]["context"]] == [[22, 25], [14, 18], [45, 49]]
    assert line["notes"]["unaligned"] == ["Atlantis"] and "context" not in line["input"]
    assert cli("score", "r", "--json").get_metric("context.location.span_f1") == 1


@pytest.mark.parametrize("reply", ["I think Lima", "time: none; location: Atlantis", {"status": "truncated"}])
def test_failed_event_is_uncovered(cli, run_context_method, install_scripted_engine, reply):
    install_scripted_engine("time: May; location: Lima", reply)
    line = run_context_method(LIMA, "context")
    assert line["labels"]["context_covers"] == ["e1"] and line["statuses"]["context:e2"] == line["status"] != "ok"
    assert cli("score", "r", "--json").get_metric("context.time.span_f1") == 0.5


def test_window_shrinks_to_fit_and_is_reported(run_context_method, install_scripted_engine):
    filler = "Nothing much was said. " * 200
    engine = install_scripted_engine({"status": "too_long"}, "time: May; location: Oslo")
    line = run_context_method(f"Oslo. {filler}It [1 snowed] in {{t1 May}}. {filler}", "context")
    first, second = (len(request.prompt) for request in engine.requests)
    start, end = line["notes"]["windows"]["e1"]
    assert 1300 < first < 1500 and second < 800 and end - start <= 700 and "only the part around it" in line["message"]
    assert list_context_values(line) == [("e1", "time", "May")]


def test_the_authors_checkpoint_gets_its_own_format(run_context_method, install_scripted_engine):
    engine = install_scripted_engine("time: May;location: Lima", "")
    engine.model = "enoriega/scenario_context"
    line = run_context_method(LIMA, "context", "--model", engine.model)
    assert engine.requests[0].prompt == f"Text:\nfell\n\nContext:\n{line['text']}"
    assert list_context_values(line) == [("e1", "time", "May"), ("e1", "location", "Lima")] and line["status"] == "ok"


def test_the_prompted_baseline_reads_json(run_context_method, install_scripted_engine):
    engine = install_scripted_engine('Sure! ```{"times": ["May"], "locations": []}```', '{"locations": "Lima"}')
    line = run_context_method(LIMA, "context/llm")
    assert "<event>reopened</event>" in engine.requests[1].prompt
    assert list_context_values(line) == [("e1", "time", "May")] and line["statuses"]["context:e2"] == "unparsable"


def test_pretrained_adapter_finds_context(run_context_method):
    line = run_context_method("👩‍🔬 The band [1 played]\r\nin {l1 Oslo} {t1 yesterday}.", "context")
    assert ("e1", "location", "Oslo") in list_context_values(line) and (
        "e1",
        "time",
        "yesterday",
    ) in list_context_values(line)
    assert line["run"]["model"] == "whenwhy-context"


def test_prompted_baseline_on_pretrained_model(run_context_method):
    line = run_context_method(LIMA, "context/llm", "--model", CHAT_MODEL)
    assert [set(json.loads(call["output"])) for call in line["calls"]] == [{"locations", "times"}] * 2


def test_nearest_with_pretrained_tagger(run_context_method):
    line = run_context_method(
        "It [1 rained] in Oslo on 3 May 2020. " + "Nothing much was said. " * 150 + "Last week it [2 snowed] in Lima.",
        "context/nearest",
    )
    assert list_context_values(line) == [
        ("e1", "time", "3 May 2020"),
        ("e1", "location", "Oslo"),
        ("e2", "time", "Last week"),
        ("e2", "location", "Lima"),
    ]


def test_fixing_a_typo_keeps_gold_predictions_and_scores(cli, run_context_method, install_scripted_engine, workspace):
    install_scripted_engine("time: May; location: Lima", "time: none; location: Lima")
    run_context_method(LIMA, "context")
    stored = find_document(workspace, "d", "x")
    text = "New cases fell in Lima in June. Later, schools in Lima re-opened."
    fix_text(workspace, stored, stored.document.model_copy(update={"text": text}))
    for source in ("gold", "run:r"):
        [line] = cli("export", "--dataset", "d", "--labels", source).lines
        assert line["text"] == text and [event["text"] for event in line["labels"]["events"]] == ["fell", "re-opened"]
        assert sorted(list_context_values(line)) == [
            ("e1", "location", "Lima"),
            ("e1", "time", "June"),
            ("e2", "location", "Lima"),
        ]
    assert cli("score", "r", "--json").json["stale"] == 0


def test_span_and_token_metrics():
    metrics = compute_context_metrics(["July 1987", "the Spring"], ["July 5, 1987", "the  spring"])
    assert (metrics["span_f1"], metrics["token_precision"], metrics["token_recall"]) == (0.5, 1, 0.75)
    assert compute_context_metrics([], [])["span_f1"] == 1 and compute_context_metrics(None, [])["span_f1"] == 0
    assert "paper_span_f1" not in compute_context_metrics(["Oslo"], []) and metrics["paper_span_f1"] == 0.5


@pytest.mark.parametrize(
    ("predicted", "expected", "error"),
    [
        (["oslo"], ["Oslo,"], None),
        (["Oslo"], [], "spurious"),
        ([], ["Oslo"], "missing"),
        (["Lima"], ["Oslo"], "mistaken"),
        (["Western Europe"], ["Western Europe", "Peru"], "partial"),
        (["early May"], ["May"], "overprediction"),
        (["early May"], ["May 2020"], "other"),
    ],
)
def test_error_types(predicted, expected, error):
    assert classify_context_error(predicted, expected) == error


def test_scores_average_over_covered_events():
    def make_case(gold, predicted, covers=None):
        labels = Labels(**make_passage("x", predicted)["labels"] | {"context_covers": covers})
        return [Prediction(labels=labels, input=Labels(events=labels.events))], Labels(
            **make_passage("x", gold)["labels"]
        )

    cases = [
        make_case("[1 a] [2 b] [3 c]", "[1 a] [2 b] [3 c]"),
        make_case("[1 a] {l1 b}", "[1 a] b"),
        make_case("[1 a] [2 b] {l2 c}", "[1 a] [2 b] c", ["e1"]),
    ]
    metrics = score_cases([ScoringCase(*make_case) for make_case in cases], ["context"]).metrics
    assert (metrics["context.location.span_f1"].value, metrics["context.location.paper_span_f1"].value) == (0.8, 0)


def test_authors_format_import_groups_by_passage(cli, tmp_path):
    entries = [
        {
            "id": "a",
            "pre_context": "On May 3,\\n2020 cases ",
            "text": "rose",
            "post_context": " in New York. Tests began.",
            "contents": "time: may 3 2020;location: New\\nYork, Mars",
        },
        {
            "id": "b",
            "pre_context": "On May 3,\n2020  cases rose in New York. Tests",
            "text": " began",
            "post_context": ".",
            "contents": "",
        },
    ]
    (tmp_path / "a.json").write_text(json.dumps(entries))
    cli("import", tmp_path / "a.json", "--dataset", "d")
    [line] = cli("export", "--dataset", "d").lines
    assert [event["text"] for event in line["labels"]["events"]] == ["rose", "began"]
    assert [(v["text"], "span" in v) for v in line["labels"]["context"]] == [
        ("May 3,\n2020", True),
        ("New York", True),
        ("Mars", False),
    ]


@needs_data
def test_the_published_files_import(cli):
    cli("import", DATA / "scenario-context", "--dataset", "d")
    lines = cli("export", "--dataset", "d").lines
    assert {line["meta"].get("model_made") for line in lines} == {None, "paraphrase", "generated"}
    assert sum(len(line["meta"].get("records", ())) for line in lines) >= 780


def test_deeply_nested_reply_is_unparsable():
    assert parse_json_reply('{"locations": ' + "[" * 5000 + "}") is None
