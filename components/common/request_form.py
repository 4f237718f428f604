"""The fields of a run request (method, model, options, documents and input), and the notice of its downloads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import streamlit as st

from whenwhy.backend.labels.predictions import RunSettings
from whenwhy.backend.methods import list_methods
from whenwhy.backend.training.trainers import TRAINERS
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.models import downloads
from whenwhy.backend.workspace.models.registry import list_known_models
from whenwhy.backend.workspace.runs.runs import Run, RunRequest, get_hosts
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.pickers import disambiguate_labels, render_picker

_RANDOM_SAMPLE, _FIRST_DOCUMENTS = "Random sample", "The first"


def render_download_note(
    workspace: Workspace, requests: Iterable[RunRequest], *, on_list: bool, subject: str = "This"
) -> None:
    """Render the downloads that `requests` need, if any. `on_list` means the input has events and no text."""
    render_missing_models(downloads.find_missing_for_requests(workspace, requests, on_list=on_list), subject)


def render_missing_models(missing: downloads.Downloads, subject: str) -> None:
    """Render a warning that `subject` first downloads the `missing` models, if there are any."""
    if missing:
        text.render_warning(f"{subject} first downloads {downloads.describe_downloads(missing)}.")


def render_request_fields(
    workspace: Workspace,
    tasks: list[str],
    initial_settings: RunSettings | None,
    labels: tuple[str, str] = ("Method", "Options"),
) -> RunRequest:
    """Render a choice among the methods of `tasks`, with the model and options that the method declares.

    A new session starts from `initial_settings`. `labels` are those of the method field and the options popover.
    """
    methods = {name: method for task in tasks for name, method in list_methods().items() if method.task == task}
    key = f"method:{tasks}"
    if key not in st.session_state and initial_settings and initial_settings.method in methods:
        st.session_state[key] = initial_settings.method
        if (
            role := methods[initial_settings.method].model
        ) not in TRAINERS:  # a model that can be trained follows promotions
            st.session_state[f"model:{labels[0]}:{role}"] = initial_settings.model
        st.session_state.update(
            {f"{initial_settings.method}:{name}": value for name, value in initial_settings.options.items()}
        )

    with st.container(horizontal=True, vertical_alignment="bottom"):
        titles = disambiguate_labels({name: method.title for name, method in methods.items()})
        name = st.selectbox(labels[0], methods, format_func=titles.__getitem__, key=key, persist_state="session")
        method, model = methods[name], None
        with st.popover(labels[1]):
            st.caption(method.summary)
            if method.model:
                model = render_model_field(workspace, method.model, f"model:{labels[0]}:{method.model}")
            options = render_option_fields(method.options.model_json_schema(), prefix=name)
    request = RunRequest(name, options, model)
    text.render_remote_hosts(get_hosts(workspace, [request]))
    return request


def render_model_field(workspace: Workspace, role: str, key: str) -> str | None:
    """Render a choice among the models that suit `role`. Return the model's name, or None for the default."""
    selected_model = st.session_state.get(key)
    names = [model.name for model in list_known_models(workspace) if model.role in (role, None)]
    model: str | None = st.selectbox(
        "Model",
        dict.fromkeys([*names, *([selected_model] if selected_model else [])]),
        index=None,
        key=key,
        placeholder="The default",
        accept_new_options=True,
        help="Pick one, or type a Hugging Face name or a folder. A model is downloaded on first use.",
        persist_state="session",
    )
    return model and model.strip()


def render_option_fields(schema: Mapping[str, Any], *, prefix: str) -> dict[str, Any]:
    """Render a widget for each field of an options model's JSON `schema`, and return the values by name."""
    values: dict[str, Any] = {}
    for name, field in schema.get("properties", {}).items():
        label, key = name.replace("_", " ").capitalize(), f"{prefix}:{name}"
        st.session_state.setdefault(key, field["default"])
        widget_options: dict[str, Any] = {"key": key, "help": field["description"], "persist_state": "session"}
        if "enum" in field:
            values[name] = st.selectbox(label, field["enum"], **widget_options)
        elif field["type"] == "boolean":
            values[name] = st.toggle(label, **widget_options)
        elif field["type"] == "integer":
            values[name] = st.number_input(label, field.get("minimum"), field.get("maximum"), step=1, **widget_options)
        elif field["type"] == "number":
            values[name] = st.number_input(label, format="%g", **widget_options)
        else:
            values[name] = st.text_input(label, **widget_options).strip()
    return values


def render_limit_fields(key: str) -> tuple[int | None, int | None]:
    """Render the number of documents and how they are selected. Return `(limit, sample)`, at most one set."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        document_count = st.number_input(
            "Number of documents", 1, 10**9, value=None, placeholder="All", key=f"{key}:count", persist_state="session"
        )
        mode = st.selectbox(
            "Selection",
            (_RANDOM_SAMPLE, _FIRST_DOCUMENTS),
            key=f"{key}:mode",
            help="Runs with the same seed get the same sample.",
            persist_state="session",
        )
    return (None, document_count) if mode == _RANDOM_SAMPLE else (document_count, None)


def render_input_field(label: str, sources: Sequence[str], runs: Sequence[Run], *, key: str) -> str:
    """Render a choice among `sources` and `runs`, which are identified by id. Return the chosen source."""
    labels = {source: source for source in sources} | {
        f"run-id:{run.id}": f"{SourceKind.RUN}:{run.name}" for run in runs
    }
    return labels.get(render_picker(label, labels, key=key, persist_state="session") or "", sources[0])
