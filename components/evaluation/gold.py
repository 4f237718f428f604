"""Gold: what the corrections changed, and freezing gold under a name."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.scoring.metrics import GED_NOTE, METRIC_TITLES, METRICS, format_interval, list_available_metrics
from whenwhy.backend.workspace.evaluation import frozen_gold
from whenwhy.backend.workspace.evaluation.coverage import read_coverages
from whenwhy.backend.workspace.evaluation.error_analysis import CORRECTED, count_corrected
from whenwhy.backend.workspace.evaluation.scoring import restrict_to_shared_documents
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.runs.runs import Run
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.evaluation.query_params import EvaluationQueryParams
from whenwhy.components.evaluation.widgets import (
    LazyScores,
    make_score_column,
    make_text_column,
    navigate_to_error_analysis,
    render_clickable_table,
    render_metric_field,
)


def render_gold_view(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    """Render how corrections changed the scores of `runs`, and the form that freezes gold."""
    left, right = st.columns([2, 1], gap="large")
    with right:
        _render_freeze_form(workspace, params)
    with left:
        _render_corrections(workspace, params, runs)


def _render_corrections(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    text.render_subheading("What the corrections changed")
    if not (corrected_count := count_corrected(workspace, params.dataset)):
        text.render_note("Nobody has corrected this dataset, so its gold is its reference.")
        return
    source = SourceKind.GOLD if params.source == SourceKind.REFERENCE else params.source
    text.render_note(
        f"People have submitted labels for {format_count(corrected_count, 'document')}. Click a run to see those."
    )
    after = LazyScores(workspace, runs, source)
    after.score_pending()
    before = LazyScores(workspace, runs, SourceKind.REFERENCE)
    before.score_pending()
    if not (available_metrics := list_available_metrics(*after.matrices.values())):
        return
    metric = render_metric_field(params, available_metrics)
    metric_definition = METRICS[metric]
    names = [name for name, matrix in after.matrices.items() if matrix[metric_definition.required_column].any()]
    pairs = [restrict_to_shared_documents([before.matrices[name], after.matrices[name]]) for name in names]
    differences = [metric_definition.estimate_difference(old, new) for old, new in pairs]
    coverages = read_coverages(workspace, {name: after.matrices[name] for name in names}, source)
    columns: dict[str, Sequence[Any]] = {"Run": [coverages[name].mark_name(name) for name in names]}
    column_config = {}
    for against, lazy_scores in ((SourceKind.REFERENCE, before), (source, after)):
        title = f"{METRIC_TITLES[metric]}, {against}"
        columns[title], column_config[title] = make_score_column(
            metric, [metric_definition.estimate_score(lazy_scores.matrices[name], interval=False) for name in names]
        )
    columns["Change"], column_config["Change"] = make_score_column(metric, differences, signed=True)
    columns["95% interval"] = [
        difference and format_interval(metric, difference, signed=True) for difference in differences
    ]
    old_coverages = read_coverages(workspace, {name: before.matrices[name] for name in names}, SourceKind.REFERENCE)
    for against, by_run in ((source, coverages), (SourceKind.REFERENCE, old_coverages)):
        title = f"Coverage of {against}"
        columns[title] = [by_run[name].describe() for name in names]
        column_config[title] = make_text_column(columns[title])
    render_clickable_table(
        "corrections",
        names,
        columns,
        lambda row_index: navigate_to_error_analysis(names[row_index], CORRECTED),
        column_config=column_config,
        alt="Changes",
    )
    text.render_note("The change is paired: it is on the documents that both cover.")
    if metric == "temporal.ged":
        text.render_note(GED_NOTE)


def _render_freeze_form(workspace: Workspace, params: EvaluationQueryParams) -> None:
    text.render_subheading("Freeze gold")
    text.render_note(
        "Keep gold as it is now under a name, so that a published score can be had again after later corrections."
    )
    with st.form("freeze", border=False), text.display_errors():
        name = st.text_input("Name", placeholder="paper-v1", max_chars=100).strip()
        if st.form_submit_button("Freeze", icon=":material/ac_unit:"):
            frozen_gold.freeze_gold(workspace, params.dataset, name)
            st.rerun()
    if names := frozen_gold.list_frozen_sources(workspace, params.dataset):
        text.render_note(f"Frozen so far, and offered under “Against”: {', '.join(names)}.")
