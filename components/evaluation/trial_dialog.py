"""The dialog that reruns one document with another prompt, model or options."""

import streamlit as st

from whenwhy.backend.methods import list_methods
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.runs import trials
from whenwhy.backend.workspace.runs.runs import Run, RunRequest, get_hosts
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.request_form import render_download_note, render_model_field, render_option_fields
from whenwhy.components.evaluation.query_params import (
    update_query_params,
)


def render_trial_button(workspace: Workspace, editor_state: EditorState, run: Run) -> None:
    """Render the button that opens the dialog, with the settings of `run` as defaults."""
    if st.button(
        "Try again", icon=":material/replay:", help="This document alone, with another prompt or other options"
    ):
        _show_trial_dialog(workspace, editor_state, run)


@st.dialog("Try this document again", width="large")
def _show_trial_dialog(workspace: Workspace, editor_state: EditorState, run: Run) -> None:
    methods = {
        name: method for name, method in list_methods().items() if {*method.writes} & {*run.settings.layers}
    } or list_methods()
    left, right = st.columns([1, 2], gap="medium")
    with left:
        names = list(methods)
        method = methods[
            st.selectbox("Method", names, names.index(run.settings.method) if run.settings.method in names else 0)
        ]
        prefix, defaults, model = f"try:{run.id}:{method.name}", trials.derive_request(run, method.name), None
        for name, value in {"model": defaults.model, **defaults.options}.items():
            st.session_state.setdefault(f"{prefix}:{name}", value)
        if method.model:
            model = render_model_field(workspace, method.model, f"{prefix}:model")
        options = render_option_fields(method.options.model_json_schema(), prefix=prefix)
    with right:
        prompts = trials.load_trial_prompts(workspace, method.name, run.id)
        for tab, name in zip(st.tabs(list(prompts)) if prompts else (), list(prompts), strict=True):
            prompts[name] = tab.text_area(
                "Template", prompts[name], height=400, key=f"{prefix}:{name}", label_visibility="collapsed"
            )
        text.render_note("The result is laid over the others. The run that you are studying stays as it is.")
        request = RunRequest(method.name, options, model, run.settings.seed)
        text.render_remote_hosts(get_hosts(workspace, [request]))
        render_download_note(workspace, [request], on_list=not editor_state.stored.document.text)
        with text.display_errors():
            if render_debounced_button("Run on this document", key="try:start", type="primary"):
                update_query_params(trial=trials.start_trial(workspace, request, prompts, editor_state))
                st.rerun()
