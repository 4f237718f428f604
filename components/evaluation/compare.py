"""Compare: the table of runs, its charts, and two runs' paired difference."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.metrics import (
    GED_NOTE,
    LOWER_IS_BETTER,
    METRIC_TITLES,
    METRICS,
    format_interval,
    format_score,
    list_available_metrics,
)
from whenwhy.backend.scoring.published import PublishedResults
from whenwhy.backend.workspace.evaluation import score_tables
from whenwhy.backend.workspace.evaluation.coverage import Coverage, read_coverages
from whenwhy.backend.workspace.evaluation.score_cache import load_count_matrices
from whenwhy.backend.workspace.evaluation.score_tables import WRITERS, ScoreRow
from whenwhy.backend.workspace.evaluation.score_warnings import list_score_warnings
from whenwhy.backend.workspace.evaluation.scoring import restrict_to_shared_items
from whenwhy.backend.workspace.runs.runs import Run
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.evaluation import charts
from whenwhy.components.evaluation.query_params import EvaluationQueryParams, bind_query_param, update_query_params
from whenwhy.components.evaluation.widgets import (
    LazyScores,
    make_score_column,
    make_text_column,
    navigate_to_error_analysis,
    poll_runs,
    render_clickable_table,
    render_coverages,
    render_metric_field,
)


def render_compare_view(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    """Render the score table of `runs`, its charts, and the paired difference of two runs."""
    lazy_scores = LazyScores(workspace, runs, params.source)
    if available_metrics := list_available_metrics(*lazy_scores.matrices.values()):
        _render_scores(workspace, params, runs, lazy_scores.matrices, available_metrics)
    elif not lazy_scores.pending:
        text.render_note(
            f"No run has predictions that {params.source} covers yet. Start a run under Run, "
            "or add labels: submit some on the Analyze page, or import them on the Data page."
        )
    poll_runs(workspace, runs)
    lazy_scores.score_pending()


def _render_scores(
    workspace: Workspace,
    params: EvaluationQueryParams,
    runs: Sequence[Run],
    matrices: Mapping[str, CountMatrix],
    available_metrics: list[str],
) -> None:
    published = score_tables.find_dataset_results(workspace, params.dataset)
    coverages = read_coverages(workspace, matrices, params.source)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        metric = render_metric_field(params, available_metrics)
        metrics = score_tables.select_metric_columns(metric, available_metrics)
        score_rows = list(score_tables.build_score_table(runs, matrices, metrics, published, coverages=coverages))
        published = published if any(row.kind == "published" for row in score_rows) else None
        scores = {
            row.name: charts.Point("", row.scores[metric], row.name, row.coverage.describe())
            for row in score_rows
            if row.coverage
        }
        warnings = list_score_warnings(workspace, {name: matrices[name] for name in scores}, params.source)
        # The table's toolbar appears above its right corner, so Export stays on the left.
        _render_export_menu(params, runs, matrices, metrics, published, coverages, warnings)
        text.render_note("Click a run to find out where and why it fails.")
    _render_score_table([row for row in score_rows if row.kind != "published"], metrics)
    with st.container(gap="xsmall"):  # a poll changes the number of notes, which must not move the widgets below
        render_coverages({name: coverages[name] for name in scores if coverages[name].has_gaps})
        for warning in warnings:
            text.render_warning(warning)
        if unscored_names := [run.name for run in runs if run.name in matrices and run.name not in scores]:
            text.render_note(
                f"{format_count(len(unscored_names), 'run')} with no {METRIC_TITLES[metric]} to show: "
                f"{', '.join(unscored_names[:20])}."
            )
        if "temporal.ged" in metrics:
            text.render_note(GED_NOTE)

    left, right = st.columns(2, gap="large")
    with left:
        scored_runs = [run for run in runs if run.name in scores]
        _render_option_chart(params, metric, scored_runs, scores)
        _render_heat_maps(metric, scored_runs, scores)
    with right:
        if len(scores) > 1:
            _render_paired_difference(workspace, params, list(scores), metrics)
        if published:
            _render_published_results(published, [row for row in score_rows if row.kind == "published"], metrics)


def _render_score_table(score_rows: Sequence[ScoreRow], metrics: Sequence[str]) -> None:
    def format_name(row: ScoreRow) -> str:
        if row.kind == "baseline":
            return f"Baseline: {row.name.lower()}"
        return row.get_marked_name()

    def open_row(row_index: int) -> None:
        if score_rows[row_index].kind == "run":
            navigate_to_error_analysis(score_rows[row_index].name)

    primary_estimates = [row.scores.get(metrics[0]) for row in score_rows]
    columns: dict[str, Sequence[Any]] = {"Run": [format_name(row) for row in score_rows]}
    column_config: dict[str, Any] = {"Run": make_text_column(columns["Run"])}
    for metric in metrics:
        estimates = [row.scores.get(metric) for row in score_rows]
        columns[METRIC_TITLES[metric]], column_config[METRIC_TITLES[metric]] = make_score_column(
            metric, estimates, bar=metric == metrics[0]
        )
        columns.setdefault(
            "95% interval", [estimate and format_interval(metric, estimate) for estimate in primary_estimates]
        )
    columns["Coverage"] = [row.coverage.describe() if row.coverage else "" for row in score_rows]
    column_config["Coverage"] = make_text_column(columns["Coverage"])
    counts = {"Documents": "documents", "Failed": "failed", "Tokens": "tokens", "Seconds": "seconds"}
    for title, field in counts.items():
        columns[title] = [count and round(count) for count in (getattr(row, field) for row in score_rows)]
        column_config[title] = st.column_config.NumberColumn(format="localized")
    columns |= {
        "Method": [row.method for row in score_rows],
        "Model": [row.model for row in score_rows],
    }
    columns = {title: cells for title, cells in columns.items() if any(cell not in (None, "") for cell in cells)}
    row_ids = [(row.kind, row.name) for row in score_rows]
    render_clickable_table(
        "runs", row_ids, columns, open_row, column_config=column_config, alt="Runs with their scores"
    )


def _render_export_menu(
    params: EvaluationQueryParams,
    runs: Sequence[Run],
    matrices: Mapping[str, CountMatrix],
    metrics: Sequence[str],
    published: PublishedResults | None,
    coverages: Mapping[str, Coverage],
    warnings: Sequence[str],
) -> None:
    caption = f"Scores on {params.dataset} against {params.source}, with 95% bootstrap intervals over documents."
    caption += f" Published figures are from {published.source}." if published else ""
    if "temporal.ged" in metrics:
        warnings = [*warnings, GED_NOTE]

    def export_table(format_name: str) -> bytes:
        score_rows = list(
            score_tables.build_score_table(runs, matrices, metrics, published, coverages=coverages, every_interval=True)
        )
        return WRITERS[format_name][1](score_rows, metrics, caption, warnings).encode()

    with st.popover("Export", icon=":material/download:"):
        for format_name, (suffix, _) in WRITERS.items():
            st.download_button(
                format_name, partial(export_table, format_name), f"scores.{suffix}", on_click="ignore", width="stretch"
            )


def _render_option_chart(
    params: EvaluationQueryParams, metric: str, runs: Sequence[Run], scores: Mapping[str, charts.Point]
) -> None:
    options = [*score_tables.list_varied_parameters(runs), "run"]
    with st.container(horizontal=True, vertical_alignment="center"):
        text.render_subheading(f"{METRIC_TITLES[metric]} by option")
        by = params.by if params.by in options else options[0]
        st.selectbox("Option", options, label_visibility="collapsed", width=200, **bind_query_param("by", by))
    parameters_by_run = {run.name: score_tables.get_run_parameters(run) | {"run": run.name} for run in runs}
    runs = [run for run in runs if by in parameters_by_run[run.name]]
    other_parameters = [name for name in score_tables.list_varied_parameters(runs) if name != by and by != "run"]
    series: dict[str, list[charts.Point]] = defaultdict(list)
    for run in sorted(
        runs, key=lambda run: value if isinstance(value := parameters_by_run[run.name][by], int | float) else 0
    ):
        parameters = parameters_by_run[run.name]
        title = ", ".join(
            _format_parameter(name, parameters[name]) for name in other_parameters if parameters.get(name, "") != ""
        )
        label = str(parameters[by])
        if any(point.label == label for point in series[title]):
            title = run.name
        series[title].append(scores[run.name]._replace(label=label))
    titled_series = {title or "the others": points for title, points in series.items()}
    charts.render_score_chart("option", metric, titled_series, navigate_to_error_analysis, horizontal=by == "run")


def _format_parameter(name: str, value: object) -> str:
    return value if isinstance(value, str) else f"{name}={value}"


def _render_heat_maps(metric: str, runs: Sequence[Run], scores: Mapping[str, charts.Point]) -> None:
    """Render a heat map for each model. Of two runs in one cell, the later is shown."""
    by_model: dict[str, dict[tuple[str, str], charts.Point]] = defaultdict(dict)
    axes = ("text", "graph", "tag"), ("zero", "few", "cot")
    for run in runs:
        parameters = score_tables.get_run_parameters(run)
        if parameters.get("modality") in axes[0] and parameters.get("strategy") in axes[1]:
            by_model[parameters["model"]][parameters["modality"], parameters["strategy"]] = scores[run.name]
    for index, (model, cells) in enumerate(by_model.items()):
        if len(cells) > 1:
            title = f"TAG-EQA: {METRIC_TITLES[metric].lower()} by strategy and input"
            text.render_subheading(f"{title}, {model}" if model else title)
            charts.render_heat_map(f"heat{index}", metric, cells, axes, navigate_to_error_analysis)


def _render_paired_difference(
    workspace: Workspace, params: EvaluationQueryParams, names: list[str], metrics: Sequence[str]
) -> None:
    text.render_subheading("Paired difference")
    with st.container(horizontal=True):
        second, first = (
            st.selectbox(
                label,
                names,
                index=None,
                placeholder="Choose a run",
                **bind_query_param(field, name if name in names else None),
            )
            for label, field, name in (("This run", "run", params.run), ("minus this one", "versus", params.versus))
        )
    if not (first and second):
        return
    matrices = load_count_matrices(workspace, [first, second], params.source, details=True)
    first_matrix, second_matrix = restrict_to_shared_items(
        workspace, (first, matrices[first]), (second, matrices[second]), params.source
    )
    differences = {
        metric: difference
        for metric in metrics
        if (difference := METRICS[metric].estimate_difference(first_matrix, second_matrix))
    }
    if not differences:
        text.render_note("They share no items.")
        return
    rows = [
        (
            METRIC_TITLES[metric_key],
            format_score(metric_key, difference.value, signed=True),
            format_interval(metric_key, difference, signed=True),
            _describe_difference(metric_key, difference),
        )
        for metric_key, difference in differences.items()
    ]
    text.render_table(("Metric", "Difference", "95% interval", "Verdict"), rows)
    with st.container(horizontal=True, vertical_alignment="center"):
        question_count = second_matrix.sum_column("answers.size")
        questions = f", {format_count(question_count, 'question')}" if question_count else ""
        text.render_note(f"On what both were scored on: {format_count(len(second_matrix), 'document')}{questions}.")
        st.button(
            "See where they differ",
            on_click=update_query_params,
            kwargs={"view": "why", "slice": (), "search": "", "page": ""},
        )


def _describe_difference(metric: str, difference: Estimate) -> str:
    if difference.low <= 0 <= difference.high:
        return "no clear difference"
    return "better" if (difference.value > 0) != (metric in LOWER_IS_BETTER) else "worse"


def _render_published_results(
    published: PublishedResults, score_rows: Sequence[ScoreRow], metrics: Sequence[str]
) -> None:
    text.render_subheading("Published figures")
    text.render_note(f"Not measured here. From {published.source}.")
    published_metrics = [metric for metric in metrics if metric in score_rows[0].scores]
    rows = (
        [
            row.method,
            row.model,
            *(format_score(metric, row.scores[metric].value) for metric in published_metrics),
        ]
        for row in score_rows
    )
    text.render_table(("Method", "Model", *(METRIC_TITLES[metric] for metric in published_metrics)), rows)
