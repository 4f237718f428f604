"""Exported and displayed scores keep their coverage, their warnings and one rounding."""

import csv
import io

import pytest

from tests.integration.test_score_coverage import CHAIN
from tests.support.helpers import execute_sql
from tests.support.samples import make_document
from whenwhy.backend.scoring.metrics import format_number, format_score
from whenwhy.backend.workspace.evaluation import score_tables
from whenwhy.backend.workspace.evaluation.coverage import read_coverages
from whenwhy.backend.workspace.evaluation.score_cache import load_count_matrices
from whenwhy.backend.workspace.evaluation.score_tables import escape_latex, format_csv, format_latex, format_markdown
from whenwhy.backend.workspace.evaluation.score_warnings import list_score_warnings
from whenwhy.backend.workspace.runs.runs import list_runs
from whenwhy.components.evaluation.widgets import make_score_column


@pytest.fixture
def export_table(import_documents, cli, workspace, home):
    """Return a function that exports a complete run and one that was cancelled after 1 of 3 documents."""
    documents = [make_document(name, CHAIN) for name in "xyz"]
    import_documents(*documents)
    import_documents(*documents, source="run:whole")
    cli("run", "order/random", "--dataset", "d", "--name", "stopped")
    execute_sql(home, "DELETE FROM predictions WHERE id > 4")
    execute_sql(home, "UPDATE jobs SET state = 'cancelled'")
    matrices, metrics = load_count_matrices(workspace, ["whole", "stopped"]), ["temporal.f1"]
    coverages = read_coverages(workspace, matrices)
    score_rows = list(
        score_tables.build_score_table(list_runs(workspace), matrices, metrics, None, coverages=coverages)
    )
    return lambda writer: writer(score_rows, metrics, "A caption.", list_score_warnings(workspace, matrices, "gold"))


@pytest.mark.parametrize("writer", [format_markdown, format_latex])
@pytest.mark.parametrize("expected", ["stopped (cancelled)", "1 of 3 documents, 2 missing", "cover different items"])
def test_formatted_table_includes_state_coverage_and_warnings(export_table, writer, expected):
    assert expected in export_table(writer)


def test_csv_has_columns_for_state_coverage_and_warnings(export_table):
    row = next(csv.DictReader(io.StringIO(export_table(format_csv))))
    assert (row["name"], row["state"], row["missing"]) == ("stopped", "cancelled", "2")
    assert row["coverage"].startswith("1 of 3 documents") and "cover different items" in row["cautions"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a---b", "a-{}-{}-b"), ("≥", r"\ensuremath{\geq}"), ("β", r"\ensuremath{\beta}"), ("[日本]", "{[}日本]")],
)
def test_latex_typesets_names_literally(text, expected):
    assert escape_latex(text) == expected


def test_tables_and_text_round_a_tie_alike():
    assert (format_score("temporal.f1", 0.5625), make_score_column("temporal.f1", [0.5625])[0]) == ("56.3", [56.3])


def test_a_tiny_negative_difference_has_no_minus_sign():
    assert format_number(-1e-7, 3, signed=True) == "+0.000"


def test_score_output_notes_that_ged_ignores_labels(import_documents, cli):
    import_documents(make_document("x", CHAIN))
    import_documents(make_document("x", "c>b b>a"), source="run:r")
    assert "ignores event labels" in cli("score", "r").out
