"""Slices, their ranking, likely label errors, and the table of runs."""

import csv
import io

import pytest
from markdown_it import MarkdownIt

from tests.support.samples import DATA, FLOOD, make_document, needs_data
from whenwhy.backend.scoring.metrics import METRICS, build_baselines
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.evaluation import notes, score_tables
from whenwhy.backend.workspace.evaluation.coverage import read_coverages
from whenwhy.backend.workspace.evaluation.error_analysis import find_text_only_run, load_error_analysis
from whenwhy.backend.workspace.evaluation.label_errors import describe_disputes, find_disputes
from whenwhy.backend.workspace.evaluation.score_cache import load_count_matrices
from whenwhy.backend.workspace.evaluation.score_tables import format_csv, format_latex, format_markdown
from whenwhy.backend.workspace.runs.runs import list_runs

CHAIN, BRANCH = "a>b b>c", "a>b a>c b>d c>d d>e"


def analyze_runs(workspace, *names, **options):
    runs = {run.name: run for run in list_runs(workspace)}
    return load_error_analysis(workspace, [runs[name] for name in names], **options)


def list_document_ids(workspace, analysis):
    return [document.id for document in analysis.list_documents(workspace, 0, 100)]


@pytest.fixture
def graphs(import_documents):
    """`chains` gets every chain right and flattens every branch. `good` is right but for the first chain."""
    gold = [make_document(f"d{n}", BRANCH if n < 4 else CHAIN) for n in range(12)]
    gold[5]["title"] = "An ÉCLAIR"
    gold[6]["labels"]["events"][0]["text"] = "bake an éclair"
    import_documents(
        *(
            document | {"meta": {"odd": n % 2 == 1, "year": 2000 + n, "by": ["ann", "bo"][: n % 3]}}
            for n, document in enumerate(gold)
        )
    )

    def iterate_predictions(get_order):
        for n in range(12):
            yield {"id": f"d{n}", "labels": {"temporal": make_document("", get_order(n))["labels"]["temporal"]}}

    import_documents(*iterate_predictions(lambda n: "a>b b>c c>d d>e" if n < 4 else CHAIN), source="run:chains")
    import_documents(
        *iterate_predictions(lambda n: BRANCH if n < 4 else "c>b b>a" if n == 4 else CHAIN), source="run:good"
    )


def test_slices_of_one_run(graphs, workspace):
    analysis = analyze_runs(workspace, "chains")
    sizes = {name: slice_.rows.sum() for name, slice_ in analysis.slices.items()}
    expected = {"Shape: branching": 4, "Events: 1 to 4": 8, "Error: Branch flattened": 4, "Field odd: True": 6}
    expected |= {"Field year: 2003 to under 2006": 3, "Field by: ann": 8, "Field by: bo": 4}
    assert expected.items() <= sizes.items()
    assert analysis.count_errors()["temporal.missing"] == [(4, 8)]
    worst = analysis.rank_slices()
    assert {slice_.name for slice_ in worst[:2]} == {"Shape: branching", "Events: 5 to 6"}
    assert "Shape: chain" not in [slice_.name for slice_ in worst]
    assert analysis.compute_scores(worst[0]).runs[0].value == pytest.approx(2 * 3 / (4 + 5))
    assert list_document_ids(
        workspace, analyze_runs(workspace, "chains", chosen=["Shape: branching", "Field odd: True"])
    ) == ["d1", "d3"]
    assert list_document_ids(workspace, analyze_runs(workspace, "chains", search="éclair")) == ["d5", "d6"]
    assert list_document_ids(workspace, analyze_runs(workspace, "chains", chosen=["Tag: gone"])) == []
    notes.add_note(workspace, find_document(workspace, "d", "d7"), "doubtful", "see b", "me", "chains")
    assert list_document_ids(workspace, analyze_runs(workspace, "good", chosen=["Tag: doubtful"])) == ["d7"]


def test_slices_of_two_runs(graphs, workspace):
    analysis = analyze_runs(workspace, "chains", "good")
    assert list_document_ids(workspace, analysis)[:2] == ["d4", "d0"]
    assert analysis.compute_scores().gain.value == pytest.approx((4 / 3 - 1) / 12)
    assert analysis.slices["Score: better than chains"].rows.sum() == 4
    assert analysis.compute_scores(analysis.slices["Shape: branching"]).gain.value == pytest.approx(1 / 3)
    assert analysis.rank_slices()[0].rows.sum() == 4


def make_qa_document(name, answers, confidence=None, **fields):
    questions = [{"id": str(n), "text": f"Is it {n}?", "category": "AB"[n // 2]} for n in range(4)]
    answer_labels = [
        {"question": str(n), "answer": {"y": "yes", "n": "no"}[a], "confidence": confidence}
        for n, a in enumerate(answers)
    ]
    return {"id": name, "text": "It is.", "questions": questions, "labels": {"answers": answer_labels}, **fields}


def test_category_confidence_and_graph_effect_slices(import_documents, workspace):
    def make_run_settings(modality):
        return {"method": "qa/tag-eqa", "layers": ["answers"], "options": {"strategy": "zero", "modality": modality}}

    import_documents(make_qa_document("x", "yyyy"), make_qa_document("y", "yyyy"))
    import_documents(
        make_qa_document("x", "nnyy", run=make_run_settings("text")),
        make_qa_document("y", "yyyy", run=make_run_settings("text")),
        source="run:text",
    )
    import_documents(
        make_qa_document("x", "yyyn", 0.95, run=make_run_settings("tag")),
        make_qa_document("y", "yynn", 0.55, run=make_run_settings("tag")),
        source="run:tag",
    )
    runs = list_runs(workspace)
    assert [find_text_only_run(item, runs) for item in runs] == ["text", None]
    analysis = analyze_runs(workspace, "tag", text_only="text")
    assert analysis.count_errors() == {
        "answers.wrong": [(2, 3)],
        "answers.helped": [(1, 2)],
        "answers.harmed": [(2, 3)],
    }
    assert [(bin_.size, round(bin_.confidence, 2), bin_.accuracy) for bin_ in analysis.bins] == [
        (4, 0.55, 0.5),
        (4, 0.95, 0.75),
    ]
    assert [analysis.compute_scores(analysis.slices[f"Category: {name}"]).runs[0].value for name in "AB"] == [1, 0.25]
    documents = analyze_runs(workspace, "tag", chosen=["Category: B"]).list_documents(workspace, 0, 9)
    assert [(item.id, item.scores) for item in documents] == [("y", [0]), ("x", [0.5])]
    assert list_document_ids(workspace, analyze_runs(workspace, "tag", chosen=["Mean confidence: 90 to 100%"])) == ["x"]


def test_likely_label_errors_need_most_runs_to_agree_confidently(import_documents, workspace):
    def list_disputes(*names):
        descriptions = describe_disputes(
            workspace, find_disputes(load_count_matrices(workspace, names, details=True)), "gold"
        )
        return [(item.id, item.description, item.dispute.votes, item.dispute.voters) for item in descriptions]

    import_documents(make_qa_document("x", "yyyy"), make_document("g", "a>b b>c"))
    import_documents(make_qa_document("x", "nnny", 0.9), make_document("g", "b>a a>c"), source="run:a")
    import_documents(make_qa_document("x", "nnyy"), make_document("g", "b>a c>b"), source="run:b")
    import_documents(make_qa_document("x", "nyyy", 0.8), source="run:c")
    import_documents(make_qa_document("x", "nnny", 0.7), source="run:unsure")
    reversed_ = ("g", "“event b” is before “event a”", 2, 2)
    assert list_disputes("a", "b", "c", "unsure") == [("x", "“Is it 0?”: no", 3, 4), reversed_]
    assert len(list_disputes("a", "b")) == 3 and not list_disputes("a")
    import_documents(make_qa_document("x", "nyyy"), source="gold")
    assert list_disputes("a", "b", "c", "unsure") == [reversed_]


def test_baselines_equal_scores_of_equivalent_run(import_documents, workspace):
    import_documents(FLOOD, FLOOD | {"id": "bare", "labels": FLOOD["labels"] | {"causal": [], "context": []}})
    empty_labels = FLOOD["labels"] | {
        "causal": [],
        "context": [],
        "answers": [{"question": q, "answer": "no"} for q in ("q1", "q2")],
    }
    import_documents(FLOOD | {"labels": empty_labels}, FLOOD | {"id": "bare", "labels": empty_labels}, source="run:r")
    matrix = load_count_matrices(workspace, ["r"])["r"]
    baseline_metrics = {
        name: metric
        for title, metrics in build_baselines(matrix).items()
        if title != "Random chain"
        for name, metric in metrics.items()
    }
    assert baseline_metrics["context.time.span_f1"].estimate_score(matrix).value == 3 / 4
    assert {name: metric.estimate_score(matrix) for name, metric in baseline_metrics.items()} == {
        name: METRICS[name].estimate_score(matrix) for name in baseline_metrics
    }


def test_table_escapes_names_in_every_format(import_documents, workspace):
    name, call = (
        r"=a|b_c & 5% \x <i>",
        {"prompt": "p", "output": "o", "prompt_tokens": 7, "output_tokens": 2, "seconds": 3},
    )
    import_documents(make_document("x", CHAIN), make_document("y", CHAIN))
    import_documents(
        make_document("x", CHAIN) | {"calls": [call, call]},
        make_document("y", None, "abc") | {"status": "error"},
        source=f"run:{name}",
    )
    metrics = ["temporal.f1", "temporal.ged"]
    matrices = load_count_matrices(workspace, [name])
    coverages = read_coverages(workspace, matrices)
    score_rows = list(
        score_tables.build_score_table(list_runs(workspace), matrices, metrics, None, coverages=coverages)
    )
    run, baseline = csv.DictReader(io.StringIO(format_csv(score_rows, metrics, "")))
    assert [run[key] for key in ("name", "temporal.f1", "failed", "tokens", "seconds")] == [
        f"'{name}",
        "0.5",
        "1",
        "18",
        "6.0",
    ]
    assert (baseline["kind"], baseline["temporal.f1"], baseline["temporal.ged"]) == ("baseline", "0.333333", "")
    page = MarkdownIt().enable("table").render(format_markdown(score_rows, metrics, "A caption"))
    assert r"<td>=a|b_c &amp; 5% \x &lt;i&gt;</td>" in page and "50.0 (0.0 to 100.0)" in page
    assert r"=a\textbar{}b\_c \& 5\% \textbackslash{}x \textless{}i\textgreater{} & imported" in format_latex(
        score_rows, metrics, ""
    )


@needs_data
def test_published_figures_appear_only_for_their_own_dataset(cli, workspace):
    paths = {
        "proscript/dev.json": "ProScript",
        "schema11": "Schema-11",
        "tracie/tracie_train.txt": "TRACIE",
        "tempevalqa-bi": "TempEvalQA-Bi",
        "mctaco": "MC-TACO",
        "torquestra": "TORQUESTRA",
        "scenario-context/annotated.json": "Noriega-Atala",
        "caters": None,
    }
    for number, (path, name) in enumerate(paths.items()):
        cli("import", DATA / path, "--dataset", number, "--limit", 20)
        paper = score_tables.find_dataset_results(workspace, str(number))
        assert name in paper.source if name else paper is None
        assert not paper or all(figures.keys() <= METRICS.keys() for _, _, figures in paper.iterate_scores())
