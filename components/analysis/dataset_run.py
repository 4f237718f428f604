"""Running the chosen method on the open document's whole dataset."""

from dataclasses import replace

import streamlit as st

from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.query_params import get_query_params, navigate_to
from whenwhy.components.common.request_form import render_input_field, render_limit_fields


def render_dataset_run_form(
    workspace: Workspace,
    editor_state: EditorState,
    analysis_request: runs.RunRequest,
    question_request: runs.RunRequest,
) -> None:
    """Render the form that starts `analysis_request` or `question_request` on the open dataset."""
    dataset = get_query_params().dataset
    with st.expander("Whole dataset"), text.display_errors():
        limit, sample = render_limit_fields("dataset_run:limit")
        displayed_runs = [
            run for run in runs.list_runs(workspace, document=editor_state.stored) if run.name == editor_state.run
        ]
        source = render_input_field(
            "Read events and graphs from", [SourceKind.GOLD], displayed_runs, key="dataset_run:input"
        )

        def start_run(request: runs.RunRequest) -> None:
            name, _ = runs.start_on_dataset(
                workspace, replace(request, input=source), dataset, limit=limit, sample=sample
            )
            navigate_to(run=name, sample=0)

        if render_debounced_button("Run on the dataset", key="dataset_run:start"):
            start_run(analysis_request)
        has_questions = bool(editor_state.stored.document.questions)
        if has_questions and render_debounced_button("Answer the dataset's questions", key="dataset_run:answer"):
            start_run(question_request)
