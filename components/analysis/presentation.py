"""The controls of the presentation view and of scratch mode."""

from dataclasses import asdict
from pathlib import Path

import streamlit as st

from whenwhy.backend.workspace import scratch
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.analysis.entry import DocumentInput, set_input_fields
from whenwhy.components.common.query_params import AnalyzeQueryParams, get_query_params, update_query_params


def render_presentation_style() -> None:
    st.html(Path(__file__).with_name("presentation.css"))


def render_presentation_button() -> None:
    """Render the button that enters or leaves the presentation view."""
    if get_query_params().stage:
        st.button("Leave", on_click=lambda: update_query_params(stage=False), help="Leave the presentation view")
    else:
        st.button("Present", on_click=lambda: update_query_params(stage=True), icon=":material/slideshow:")


def render_reset_button(workspace: Workspace) -> None:
    """Render, in scratch mode only, the button that resets the scratch copy of `workspace`."""

    def reset_workspace() -> None:
        scratch.reset_scratch_copy(workspace)
        update_query_params(
            **asdict(AnalyzeQueryParams(annotator=get_query_params().annotator, stage=get_query_params().stage))
        )
        set_input_fields(DocumentInput())

    if scratch.is_scratch_mode():
        help_text = "Throw away all that was done since the app started"
        st.button("Start over", on_click=reset_workspace, help=help_text, icon=":material/restart_alt:")
