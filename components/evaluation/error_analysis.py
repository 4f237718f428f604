"""The error analysis view: a run's error types and worst slices, down to its documents."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.scoring.error_types import ERROR_TYPES
from whenwhy.backend.scoring.metrics import GED_NOTE, METRIC_TITLES, format_estimate, format_interval
from whenwhy.backend.scoring.slices import CATEGORY, ERROR
from whenwhy.backend.workspace.evaluation.error_analysis import ErrorAnalysis, find_text_only_run, load_error_analysis
from whenwhy.backend.workspace.evaluation.score_warnings import list_score_warnings
from whenwhy.backend.workspace.runs.runs import Run
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.pickers import render_picker
from whenwhy.components.evaluation import charts
from whenwhy.components.evaluation.query_params import (
    EvaluationQueryParams,
    bind_query_param,
    get_query_params,
    parse_index,
    sync_query_params,
    update_query_params,
)
from whenwhy.components.evaluation.widgets import (
    LazyScores,
    make_score_column,
    render_clickable_table,
    render_coverages,
    render_metric_field,
    render_task_form,
)

_PAGE_SIZE = 100
_MAX_RANKED_SLICES, _MAX_CATEGORIES = 8, 30


def get_selected_runs(params: EvaluationQueryParams, runs: Sequence[Run]) -> list[Run]:
    """Return the `versus` run if there is one, then the URL's run or else the newest with predictions."""
    by_name = {run.name: run for run in runs}
    run = by_name.get(params.run) or next((run for run in reversed(runs) if run.predictions), runs[-1])
    return [*([by_name[params.versus]] if params.versus in by_name and params.versus != run.name else []), run]


def load_selected_analysis(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> ErrorAnalysis:
    """Load the error analysis for the runs, metric, slices and search in `params`."""
    selected_runs = get_selected_runs(params, runs)
    text_only_run = find_text_only_run(selected_runs[-1], runs)
    return load_error_analysis(
        workspace,
        selected_runs,
        params.source,
        metric=params.metric,
        chosen=params.slice,
        search=params.search,
        text_only=text_only_run,
    )


def render_error_analysis_view(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    """Render the filters, error counts, slices and documents of the selected runs."""
    selected_runs, names = get_selected_runs(params, runs), [run.name for run in runs]
    if not params.run:
        sync_query_params(run=selected_runs[-1].name)  # otherwise the next run to finish would replace this default
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    with toolbar:
        st.selectbox("Run", names, width=210, **bind_query_param("run", selected_runs[-1].name))
        other_names, versus = (
            [name for name in names if name != selected_runs[-1].name],
            selected_runs[0].name if selected_runs[1:] else None,
        )
        st.selectbox(
            "Compared with",
            other_names,
            index=None,
            placeholder="No other run",
            width=210,
            **bind_query_param("versus", versus),
        )
    LazyScores(workspace, selected_runs, params.source).score_pending()
    analysis = load_selected_analysis(workspace, params, runs)
    with toolbar:
        render_metric_field(params, analysis.metrics)
        st.multiselect(
            "Slices",
            list(analysis.slices),
            placeholder="All documents",
            select_all=False,
            **bind_query_param("slice", analysis.chosen),
        )
        st.text_input(
            "Search", placeholder="Words in a document", width=190, **bind_query_param("search", params.search)
        )

    with st.container(gap="xsmall"):
        render_coverages(analysis.coverages)
        for warning in list_score_warnings(
            workspace, dict(zip(analysis.names, analysis.matrices, strict=True)), params.source
        ):
            text.render_warning(warning)
        if analysis.metric == "temporal.ged":
            text.render_note(GED_NOTE)
    left, right = st.columns([9, 11], gap="large")
    with left:
        _render_error_counts(analysis)
        _render_slice_ranking(analysis)
        _render_category_scores(analysis)
    with right:
        _render_summary(analysis)
        _render_documents(workspace, params, analysis)
        if analysis.bins:
            text.render_subheading("Confidence against correctness")
            charts.render_calibration_chart(analysis.bins, _add_slice_filter)


def _add_slice_filter(name: str) -> None:
    update_query_params(slice=tuple(dict.fromkeys((*get_query_params().slice, name))), page="")


def _render_summary(analysis: ErrorAnalysis) -> None:
    scores, metric = analysis.compute_scores(), analysis.metric
    text.render_subheading(
        " and ".join(analysis.chosen)
        or ("Documents, by how much the runs differ" if analysis.names[1:] else "Documents, worst first")
    )
    parts = [format_count(scores.documents, "document")]
    parts += (
        f"{name}: {METRIC_TITLES[metric]} {format_estimate(metric, estimate)}"
        for name, estimate in zip(analysis.names, scores.runs, strict=True)
        if estimate
    )
    if scores.gain:
        parts.append(f"difference {format_estimate(metric, scores.gain, signed=True)}")
    text.render_note(" · ".join(parts))


def _render_documents(workspace: Workspace, params: EvaluationQueryParams, analysis: ErrorAnalysis) -> None:
    page_count = max(1, -(-len(analysis.order) // _PAGE_SIZE))
    page = min(max(parse_index(params.page), 1), page_count)
    documents = analysis.list_documents(workspace, (page - 1) * _PAGE_SIZE, _PAGE_SIZE)
    if not documents:
        text.render_note("No document is in all of these slices.")
        return
    columns: dict[str, Sequence[Any]] = {"Document": [document.title for document in documents]}
    column_config: dict[str, Any] = {"Document": st.column_config.TextColumn(width=230)}
    for index, title in enumerate(_list_score_titles(analysis)):
        columns[title], column_config[title] = make_score_column(
            analysis.metric, [document.scores[index] for document in documents]
        )
    columns["Errors"] = [document.errors for document in documents]

    def open_document(row_index: int) -> None:
        store_document_order(analysis.keys)
        update_query_params(run=analysis.names[-1], doc=documents[row_index].id)

    render_clickable_table(
        "documents",
        [document.key for document in documents],
        columns,
        open_document,
        column_config=column_config,
        height=min(38 + 35 * len(documents), 528),
        alt="Documents",
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if page_count > 1:
            render_picker(
                "Page",
                {number: f"Page {number} of {page_count}" for number in range(1, page_count + 1)},
                label_visibility="collapsed",
                width=170,
                **bind_query_param("page", page),
            )
        render_task_form(
            workspace,
            params,
            analysis.keys,
            [analysis.metric.partition(".")[0]],
            " and ".join(analysis.chosen) or analysis.names[-1],
        )


def store_document_order(keys: Sequence[int]) -> None:
    """Store `keys` as the order for Next and Previous. It is kept when a fix removes a document from a slice."""
    st.session_state.listed = list(keys)


def _list_score_titles(analysis: ErrorAnalysis) -> list[str]:
    """Return the score columns' titles. They include the metric, since a run's name could equal another title."""
    return (
        [f"{METRIC_TITLES[analysis.metric]}, {name}" for name in analysis.names]
        if analysis.names[1:]
        else [METRIC_TITLES[analysis.metric]]
    )


def _render_error_counts(analysis: ErrorAnalysis) -> None:
    if not (counts := analysis.count_errors()):
        return

    def filter_by_error(run: str, title: str) -> None:
        _add_slice_filter(f"{ERROR}: {title}" if run == analysis.names[-1] else f"{ERROR}: {title}, in {run}")

    text.render_subheading("Errors")
    series = {name: [run_counts[index] for run_counts in counts.values()] for index, name in enumerate(analysis.names)}
    charts.render_error_chart(series, [ERROR_TYPES[name] for name in counts], filter_by_error)


def _render_slice_ranking(analysis: ErrorAnalysis) -> None:
    if not (slices := analysis.rank_slices()[:_MAX_RANKED_SLICES]):
        return
    text.render_subheading("Where the runs differ most" if analysis.names[1:] else "Where it is worst")
    scores, metric, signed = (
        [analysis.compute_scores(data_slice) for data_slice in slices],
        analysis.metric,
        bool(analysis.names[1:]),
    )
    estimates = [slice_scores.gain if signed else slice_scores.runs[0] for slice_scores in scores]
    title = "Difference" if signed else METRIC_TITLES[metric]
    numbers, score_config = make_score_column(metric, estimates, signed=signed)
    columns: dict[str, Sequence[Any]] = {
        "Slice": [data_slice.name for data_slice in slices],
        "Documents": [slice_scores.documents for slice_scores in scores],
        title: numbers,
        "95% interval": [estimate and format_interval(metric, estimate, signed=signed) for estimate in estimates],
    }
    render_clickable_table(
        "slices",
        columns["Slice"],
        columns,
        lambda row_index: _add_slice_filter(slices[row_index].name),
        column_config={title: score_config},
        alt="Slices",
    )


def _render_category_scores(analysis: ErrorAnalysis) -> None:
    slices = [
        data_slice
        for data_slice in analysis.slices.values()
        if data_slice.facet == CATEGORY and analysis.metric.startswith("answers.")
    ]
    largest = sorted(slices, key=lambda data_slice: -data_slice.rows.sum())[:_MAX_CATEGORIES]
    scores = [(data_slice, analysis.compute_scores(data_slice)) for data_slice in largest]
    series = {
        name: [
            charts.Point(data_slice.value, score, data_slice.name, format_count(slice_scores.documents, "document"))
            for data_slice, slice_scores in scores
            if (score := slice_scores.runs[index])
        ]
        for index, name in reversed(list(enumerate(analysis.names)))
    }
    if any(series.values()):
        text.render_subheading(f"{METRIC_TITLES[analysis.metric]} by category")
        charts.render_score_chart("category", analysis.metric, series, _add_slice_filter, horizontal=True)
