"""The form that starts a grid of runs."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.methods import list_methods
from whenwhy.backend.workspace.evaluation.score_tables import load_first_documents
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.models.registry import list_known_models
from whenwhy.backend.workspace.runs.grids import PRESETS, RunGrid
from whenwhy.backend.workspace.runs.runs import Run, get_hosts, start_runs
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.request_form import render_download_note, render_input_field, render_limit_fields
from whenwhy.components.evaluation.query_params import EvaluationQueryParams

_METHODS_KEY, _MODELS_KEY, _OPTION_KEY_PREFIX = "grid:methods", "grid:models", "grid:option:"


def render_grid_form(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    """Render the form that starts a run for each combination of methods, models and option values."""
    methods = list_methods()
    st.selectbox(
        "Preset", PRESETS, index=None, placeholder="A paper's table", key="grid:preset", on_change=_apply_preset
    )
    selected_methods = st.multiselect(
        "Methods", methods, placeholder="One or several", key=_METHODS_KEY, select_all=False, persist_state="session"
    )
    if not selected_methods:
        return
    roles, models = [role for name in selected_methods if (role := methods[name].model)], []
    if roles:
        suitable_models = [model.name for model in list_known_models(workspace) if model.role in (*roles, None)]
        models = st.multiselect(
            "Models",
            list(dict.fromkeys([*suitable_models, *st.session_state.get(_MODELS_KEY, ())])),
            key=_MODELS_KEY,
            persist_state="session",
            placeholder="Each method's default",
            accept_new_options=True,
            select_all=False,
            help="Pick some, or type a Hugging Face name or a folder. A model is downloaded on first use.",
        )
    fields = {
        option_name: option_schema
        for name in selected_methods
        for option_name, option_schema in methods[name].options.model_json_schema().get("properties", {}).items()
    }
    start_area, options, columns = st.container(), {}, st.columns(2)
    for index, (name, field) in enumerate(fields.items()):
        with columns[index % 2]:
            options[name] = _render_option_values(name, field)
    with st.container(horizontal=True):
        seed = st.number_input("Seed", value=0, key="grid:seed", persist_state="session")
        sources = [SourceKind.GOLD, SourceKind.REFERENCE]
        source = render_input_field("Read events from", sources, runs, key=f"grid:input:{params.dataset}")

    with start_area, text.display_errors():
        limit, sample = render_limit_fields("grid:limit")
        named_requests = RunGrid(
            selected_methods, options, [model.strip() for model in models], seed, source
        ).list_requests()
        requests = [request for _, request in named_requests]
        text.render_remote_hosts(get_hosts(workspace, requests))
        label = f"Start {format_count(len(requests), 'run')}"
        start = partial(start_runs, workspace, named_requests, params.dataset, limit, sample)
        if render_debounced_button(label, start, key="grid:start", type="primary", icon=":material/play_arrow:"):
            st.rerun()
        text.render_note(", ".join(stem for stem, _ in named_requests))
        on_list = not all(document.text for document in load_first_documents(workspace, params.dataset))
        render_download_note(workspace, requests, on_list=on_list)


def _format_option_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _render_option_values(name: str, field: dict[str, Any]) -> list[str]:
    """Render a multiselect for the option `name`, and return its values as they would be typed after --set."""
    key = _OPTION_KEY_PREFIX + name
    allowed_values = field.get("enum") or (["true", "false"] if field["type"] == "boolean" else None)
    suggested = [_format_option_value(field["default"]), *st.session_state.get(key, ())]
    return st.multiselect(
        name.replace("_", " ").capitalize(),
        allowed_values or list(dict.fromkeys(filter(None, suggested))),
        key=key,
        placeholder=_format_option_value(field["default"]) or "None",
        accept_new_options=not allowed_values,
        select_all=False,
        help=f"{field['description']}. Each value that you give makes another run.",
        persist_state="session",
    )


def _apply_preset() -> None:
    if preset := PRESETS.get(st.session_state["grid:preset"]):
        st.session_state[_METHODS_KEY] = list(preset.methods)
        for name in {name for method in list_methods().values() for name in method.options.model_fields}:
            st.session_state[_OPTION_KEY_PREFIX + name] = [
                _format_option_value(value) for value in preset.options.get(name, ())
            ]
