"""The score table of a dataset's runs, baselines and published figures, and its export to CSV, Markdown and LaTeX.

Names are user input, and are escaped in every format.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pylatexenc.latexencode import RULE_DICT, RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from whenwhy.backend.formats.io.spreadsheets import escape_formula
from whenwhy.backend.labels.schema import Document
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.metrics import (
    METRIC_TITLES,
    METRICS,
    Metric,
    build_baselines,
    format_estimate,
    format_score,
)
from whenwhy.backend.scoring.published import PublishedResults, find_published_results
from whenwhy.backend.workspace.documents import get_dataset_id, load_documents
from whenwhy.backend.workspace.evaluation.coverage import Coverage, describe_coverages
from whenwhy.backend.workspace.runs.runs import Run
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DocumentRow

_SAMPLE_SIZE = 20
_MAIN_METRICS = {
    "temporal": ("f1", "closure_f1", "paper_f1", "ged", "components", "consistency"),
    "answers": ("accuracy", "balanced_accuracy", "f1", "inconsistency"),
    "context": ("time.span_f1", "location.span_f1", "time.paper_span_f1", "location.paper_span_f1"),
    "causal": ("f1", "precision", "recall"),
    "events": ("f1",),
}
_LATEX_OVERRIDES = {
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    # These two would be read as part of the line break before them.
    "[": "{[}",
    "*": "{*}",
}
_LATEX_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[
        # TeX joins a doubled hyphen, apostrophe or comma into one glyph.
        UnicodeToLatexConversionRule(RULE_REGEX, [(re.compile(r"([-',])(?=\1)"), r"\1{}")]),
        UnicodeToLatexConversionRule(RULE_DICT, {ord(char): macro for char, macro in _LATEX_OVERRIDES.items()}),
        "defaults",
    ],
    replacement_latex_protection="braces-after-macro",
    unknown_char_warning=False,
)
_COUNT_FIELDS = ("documents", "failed", "tokens", "seconds")


class ScoreRow(NamedTuple):
    """One row of the score table."""

    kind: Literal["run", "baseline", "published"]
    name: str
    method: str
    model: str
    scores: dict[str, Estimate]
    documents: int | None = None
    failed: int | None = None
    tokens: int | None = None
    seconds: float | None = None
    coverage: Coverage | None = None
    """None for a baseline or a published figure."""

    def get_counts(self) -> list[float | None]:
        return [getattr(self, field) for field in _COUNT_FIELDS]

    def get_marked_name(self) -> str:
        return self.coverage.mark_name(self.name) if self.coverage else self.name


def format_csv(
    score_rows: Sequence[ScoreRow], metrics: Sequence[str], _caption: str, warnings: Sequence[str] = ()
) -> str:
    """Format the table as CSV. Each run's row repeats the `warnings`.

    Proportions range from 0 to 1, and a published figure has no interval.
    """
    writer = csv.writer(output := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    bounds = (f"{metric}{suffix}" for metric in metrics for suffix in ("", ".low", ".high"))
    writer.writerow([*ScoreRow._fields[:4], *bounds, *_COUNT_FIELDS, "state", "missing", "coverage", "cautions"])
    for score_row in score_rows:
        numbers: list[float | None] = []
        for estimate in map(score_row.scores.get, metrics):
            interval = (estimate.low, estimate.high) if estimate and score_row.kind != "published" else (None, None)
            numbers += (estimate.value if estimate else None, *interval)
        row = [*map(escape_formula, score_row[:4]), *(n and round(n, 6) for n in (*numbers, *score_row.get_counts()))]
        if coverage := score_row.coverage:
            row += (coverage.state, coverage.missing, coverage.describe(), escape_formula(" ".join(warnings)))
        else:
            row += [None] * 4
        writer.writerow(row)
    return output.getvalue()


def _format_cells(score_rows: Sequence[ScoreRow], metrics: Sequence[str]) -> list[list[str]]:
    def format_cell(score_row: ScoreRow, metric: str) -> str:
        if not (estimate := score_row.scores.get(metric)):
            return ""
        return (
            format_score(metric, estimate.value) if score_row.kind == "published" else format_estimate(metric, estimate)
        )

    header = ["Run", "Method", "Model", *(METRIC_TITLES[metric] for metric in metrics), *map(str.title, _COUNT_FIELDS)]
    body = (
        [
            score_row.get_marked_name(),
            score_row.method,
            score_row.model,
            *(format_cell(score_row, metric) for metric in metrics),
            *("" if count is None else f"{count:,.0f}" for count in score_row.get_counts()),
        ]
        for score_row in score_rows
    )
    return [[" ".join(cell.split()) for cell in row] for row in (header, *body)]


def _build_caption(score_rows: Sequence[ScoreRow], caption: str, warnings: Sequence[str]) -> str:
    """Return `caption` with every run's coverage and the `warnings`, on one line."""
    coverages = describe_coverages(
        {score_row.name: score_row.coverage for score_row in score_rows if score_row.coverage}
    )
    return " ".join(" ".join([caption, *coverages, *warnings]).split())


def format_markdown(
    score_rows: Sequence[ScoreRow], metrics: Sequence[str], caption: str, warnings: Sequence[str] = ()
) -> str:
    """Format the table as Markdown, followed by `caption`, the coverages and the `warnings`."""

    def escape_markdown(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~$&]", r"\\\g<0>", text)

    header, *body = ([escape_markdown(cell) for cell in row] for row in _format_cells(score_rows, metrics))
    rule = ["---"] * 3 + ["---:"] * (len(header) - 3)
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))
    return f"{table}\n{escape_markdown(_build_caption(score_rows, caption, warnings))}\n"


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` literally. Characters that have no macro, such as Chinese, stay as they are."""
    return str(_LATEX_ENCODER.unicode_to_latex(text))


def format_latex(
    score_rows: Sequence[ScoreRow], metrics: Sequence[str], caption: str, warnings: Sequence[str] = ()
) -> str:
    """Format the table as LaTeX, which needs the booktabs package."""
    cells = _format_cells(score_rows, metrics)
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in cells)
    ruled_rows = (
        f"\\midrule\n{row}" if not index or score_rows[index].kind != score_rows[index - 1].kind else row
        for index, row in enumerate(body)
    )
    tabular = [
        rf"\begin{{tabular}}{{lll{'r' * (len(cells[0]) - 3)}}}",
        r"\toprule",
        header,
        *ruled_rows,
        r"\bottomrule",
    ]
    caption = escape_latex(_build_caption(score_rows, caption, warnings))
    return "\n".join([r"\begin{table*}", *tabular, r"\end{tabular}", rf"\caption{{{caption}}}", "\\end{table*}\n"])


WRITERS = {"CSV": ("csv", format_csv), "Markdown": ("md", format_markdown), "LaTeX": ("tex", format_latex)}


def select_metric_columns(metric: str, available: Sequence[str]) -> list[str]:
    """Return `metric`, followed by the main metrics of its layer that are in `available`."""
    layer = metric.partition(".")[0]
    return list(
        dict.fromkeys([metric, *(f"{layer}.{name}" for name in _MAIN_METRICS[layer] if f"{layer}.{name}" in available)])
    )


def load_first_documents(workspace: Workspace, dataset: str) -> list[Document]:
    """Load the first `_SAMPLE_SIZE` documents of `dataset`."""
    with workspace.db.read() as session:
        sample = load_documents(session, DocumentRow.dataset_id == get_dataset_id(session, dataset), limit=_SAMPLE_SIZE)
    return [stored.document for stored in sample]


def find_dataset_results(workspace: Workspace, dataset: str) -> PublishedResults | None:
    """Return the published results for `dataset`, if it is recognized as a benchmark."""
    return find_published_results(load_first_documents(workspace, dataset))


def get_run_parameters(run: Run) -> dict[str, Any]:
    """Return the method, model, seed and options of `run`."""
    settings = run.settings
    return {
        "method": settings.method,
        "model": Path(settings.model or "").name,
        "seed": settings.seed,
    } | settings.options


def list_varied_parameters(runs: Sequence[Run]) -> list[str]:
    """Return the names of the parameters that differ between `runs`, in descending order of distinct values."""
    values: dict[str, set[str]] = {}
    for name, value in (item for run in runs for item in get_run_parameters(run).items()):
        values.setdefault(name, set()).update([str(value)] if value != "" else [])
    return sorted(
        (name for name, distinct_values in values.items() if len(distinct_values) > 1),
        key=lambda name: -len(values[name]),
    )


def build_score_table(
    runs: Sequence[Run],
    matrices: Mapping[str, CountMatrix],
    metrics: Sequence[str],
    paper: PublishedResults | None,
    *,
    coverages: Mapping[str, Coverage],
    every_interval: bool = False,
) -> Iterator[ScoreRow]:
    """Yield the rows of the `runs` that have the first of `metrics`, then of the baselines, then of `paper`.

    Only the first metric gets an interval, unless `every_interval`.
    """

    def estimate_scores(matrix: CountMatrix, definitions: Mapping[str, Metric]) -> dict[str, Estimate]:
        estimates = {
            name: definitions[name].estimate_score(matrix, interval=every_interval or name == metrics[0])
            for name in metrics
            if name in definitions
        }
        return {name: estimate for name, estimate in estimates.items() if estimate}

    def count_scored(matrix: CountMatrix) -> int:
        return int((matrix[METRICS[metrics[0]].required_column] > 0).sum())

    scored_runs = [run for run in runs if run.name in matrices and count_scored(matrices[run.name])]
    options = [name for name in list_varied_parameters(scored_runs) if name not in ("method", "model")]
    for run in scored_runs:
        matrix, parameters = matrices[run.name], get_run_parameters(run)
        method = ", ".join(
            [run.settings.method, *(f"{name}={parameters[name]}" for name in options if name in parameters)]
        )
        tokens, seconds = (
            matrix.sum_column("prompt_tokens") + matrix.sum_column("output_tokens"),
            float(matrix["seconds"].sum()),
        )
        costs = (tokens or None, seconds or None)
        yield ScoreRow(
            "run",
            run.name,
            method,
            parameters["model"],
            estimate_scores(matrix, METRICS),
            count_scored(matrix),
            matrix.sum_column("failed"),
            *costs,
            coverage=coverages[run.name],
        )
    if scored_runs:
        largest_matrix = max((matrices[run.name] for run in scored_runs), key=count_scored)
        for name, definitions in build_baselines(largest_matrix).items():
            if estimates := estimate_scores(largest_matrix, definitions):
                yield ScoreRow("baseline", name, "no model", "", estimates, count_scored(largest_matrix))
    for method, model, figures in paper.iterate_scores() if paper else ():
        if estimates := {
            name: Estimate(value=figure, low=figure, high=figure) for name, figure in figures.items() if name in metrics
        }:
            yield ScoreRow("published", "Published", method, model, estimates)
