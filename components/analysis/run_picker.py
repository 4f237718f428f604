"""The picker for the run whose prediction is displayed."""

import streamlit as st

from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.runs.runs import Run, describe_settings, get_run
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.common.pickers import render_picker
from whenwhy.components.common.query_params import update_query_params


def render_run_picker(editor_state: EditorState, runs: list[Run]) -> None:
    """Render an option for each of `runs`, and for each shuffle of the displayed run."""
    labels, selected = {}, None
    for run in runs:
        samples = [prediction.sample for prediction in editor_state.predictions] if run.name == editor_state.run else []
        for sample in samples or [0]:
            shuffle = f", shuffle {sample + 1}" if len(samples) > 1 else ""
            labels[run.id, sample] = f"{run.name}{shuffle} ({describe_settings(run.settings)})"
            if (run.name, sample) == (editor_state.run, editor_state.sample):
                selected = (run.id, sample)

    def open_selected_run() -> None:
        choice = st.session_state.run_picker
        run = get_run(get_workspace(), choice[0]) if isinstance(choice, tuple) else None
        update_query_params(run=run.name if run else None, sample=choice[1] if run else 0)

    st.session_state.run_picker = selected
    render_picker(
        "Run",
        labels,
        index=None,
        key="run_picker",
        on_change=open_selected_run,
        placeholder="No run on screen",
        label_visibility="collapsed",
        width=360,
    )
