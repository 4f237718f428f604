"""Evaluate: start runs, compare them, and go from a score to the failures behind it."""

from dataclasses import asdict

import streamlit as st

from whenwhy.backend.workspace.documents import get_dataset_sizes
from whenwhy.backend.workspace.evaluation import frozen_gold
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.runs.runs import list_runs
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.common import text
from whenwhy.components.evaluation import widgets
from whenwhy.components.evaluation.compare import render_compare_view
from whenwhy.components.evaluation.document import render_document_view
from whenwhy.components.evaluation.error_analysis import render_error_analysis_view
from whenwhy.components.evaluation.gold import render_gold_view
from whenwhy.components.evaluation.label_errors import render_label_errors_view
from whenwhy.components.evaluation.query_params import (
    EvaluationQueryParams,
    bind_query_param,
    restore_query_params,
    sync_query_params,
)
from whenwhy.components.evaluation.runs import render_runs_view

_VIEWS = {
    "run": render_runs_view,
    "compare": render_compare_view,
    "why": render_error_analysis_view,
    "errors": render_label_errors_view,
    "gold": render_gold_view,
}
_VIEW_TITLES = {"run": "Run", "compare": "Compare", "why": "Find out why", "errors": "Label errors", "gold": "Gold"}


def render_evaluate_page() -> None:
    workspace = get_workspace()
    widgets.render_evaluation_style()
    datasets = list(get_dataset_sizes(workspace))
    if not datasets:
        text.render_heading("Evaluate")
        text.render_note("There is no dataset yet. Import one on the Data page, then come back to run methods on it.")
        return
    params = restore_query_params(workspace, datasets)
    dataset = params.dataset
    runs = list_runs(workspace, dataset=dataset)[::-1]
    view = params.view if params.view in _VIEWS else "compare" if runs else "run"
    params = sync_query_params(view=view)
    if params.doc and runs:
        render_document_view(workspace, params, runs)
        return

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.segmented_control(
            "View",
            _VIEWS,
            format_func=_VIEW_TITLES.__getitem__,
            required=True,
            label_visibility="collapsed",
            **bind_query_param("view", view),
        )
        st.space("stretch")
        st.selectbox(
            "Dataset",
            datasets,
            width=220,
            **bind_query_param("dataset", dataset, asdict(EvaluationQueryParams(view=view))),
        )
        sources = dict.fromkeys(
            [SourceKind.GOLD, SourceKind.REFERENCE, *frozen_gold.list_frozen_sources(workspace, dataset), params.source]
        )
        st.selectbox("Against", sources, width=180, **bind_query_param("against", params.source))
    if runs or view in ("run", "gold"):
        _VIEWS[view](workspace, params, runs)
    else:
        text.render_note("This dataset has no runs yet. Start some under Run.")
