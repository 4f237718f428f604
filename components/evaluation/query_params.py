"""The Evaluate page's query parameters, which give every view a link that reopens it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import streamlit as st

from whenwhy.backend.errors import truncate_text
from whenwhy.backend.workspace.documents import GALLERY, PLAYGROUND
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.runs.managing import get_current_name
from whenwhy.backend.workspace.runs.runs import list_datasets_with_runs
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import query_params, text
from whenwhy.components.common.query_params import encode_run_names, read_run_names, report_deleted_runs

_MULTI_VALUE_FIELDS = ("slice", "voter")
_RUN_FIELDS = ("run", "versus", "voter", "trial")


@dataclass(frozen=True)
class EvaluationQueryParams:
    """The view that the Evaluate page's URL identifies."""

    dataset: str = ""
    view: str = ""
    against: str = ""
    metric: str = ""
    by: str = ""
    """The option that scores are charted by."""
    run: str = ""
    versus: str = ""
    slice: tuple[str, ...] = ()
    search: str = ""
    page: str = ""
    voter: tuple[str, ...] = ()
    doc: str = ""
    sample: str = ""
    trial: str = ""
    annotator: str = ""
    """With no login, this keeps the visitor's name over a reload."""

    @property
    def source(self) -> str:
        return self.against or SourceKind.GOLD


def get_query_params() -> EvaluationQueryParams:
    """Parse the current URL."""
    url_params = st.query_params
    values: dict[str, Any] = {
        key: tuple(url_params.get_all(key)) if key in _MULTI_VALUE_FIELDS else url_params[key]
        for key in asdict(EvaluationQueryParams())
        if key in url_params
    }
    for field in _RUN_FIELDS:
        names = read_run_names(field)
        values[field] = names if field in _MULTI_VALUE_FIELDS else next(iter(names), "")
    return EvaluationQueryParams(**values)


def restore_query_params(workspace: Workspace, datasets: Sequence[str]) -> EvaluationQueryParams:
    """Parse the URL, and resolve datasets and runs that have since been renamed or deleted.

    Streamlit clears the URL on a change of page. An empty one opens a newly imported dataset, or the previous
    view.
    """
    state = st.session_state
    has_new_dataset = datasets[0] not in (*state.get("evaluable", datasets), PLAYGROUND, GALLERY)
    state.evaluable = datasets
    if not st.query_params:
        st.query_params.from_dict({"dataset": datasets[0]} if has_new_dataset else state.get("evaluating", {}))
    report_deleted_runs(_RUN_FIELDS)
    params = get_query_params()
    if params.dataset not in datasets:
        if params.dataset:
            text.render_error(f"There is no dataset '{truncate_text(params.dataset)}'.")
        params = EvaluationQueryParams(_choose_default_dataset(workspace, datasets), params.view)
    annotator = query_params.get_query_params().annotator
    names = {"run": "", "versus": "", "annotator": "" if annotator == "me" else annotator}
    for field in (field for field in ("run", "versus") if getattr(params, field)):
        with text.display_errors():
            names[field] = get_current_name(workspace, getattr(params, field))
    return sync_query_params(**asdict(params) | names)


def _choose_default_dataset(workspace: Workspace, datasets: Sequence[str]) -> str:
    """Return the dataset with the newest run. The playground and the gallery come last."""
    candidates = [*list_datasets_with_runs(workspace), *datasets]
    return min(candidates, key=lambda name: name in (PLAYGROUND, GALLERY))


def sync_query_params(**changes: Any) -> EvaluationQueryParams:
    """Apply `changes`, write all parameters to the URL, and return them."""
    params = replace(get_query_params(), **changes)
    parameters = encode_run_names({key: value for key, value in asdict(params).items() if value}, _RUN_FIELDS)
    st.session_state.evaluating = parameters
    expected = {key: [value] if isinstance(value, str) else list(value) for key, value in parameters.items()}
    if expected != {key: st.query_params.get_all(key) for key in st.query_params}:
        st.query_params.from_dict(parameters)
    return params


def update_query_params(**changes: Any) -> None:
    """Navigate by applying `changes`, and clear selections. In a callback, the next script run sees the change."""
    st.session_state.moves = st.session_state.get("moves", 0) + 1
    sync_query_params(**changes)


def parse_index(digits: str) -> int:
    """Parse `digits` from a URL as a non-negative integer, or return 0."""
    return int(digits[:9]) if digits.isdecimal() else 0


def bind_query_param(field: str, value: Any, reset: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the arguments that make a widget show `value`, and write a new value to the URL's `field`.

    A change also returns to the first page of a list, or applies the changes in `reset`.
    """
    key = f"evaluate:{field}"
    st.session_state[key] = value

    def handle_change() -> None:
        new_value = st.session_state[key]
        update_query_params(
            **{
                **(reset or {"page": ""}),
                field: tuple(new_value)
                if field in _MULTI_VALUE_FIELDS
                else ""
                if new_value is None
                else str(new_value),
            }
        )

    return {"key": key, "on_change": handle_change}


def make_selection_key(name: str) -> str:
    """Return a key for a clickable table or chart. It changes at each navigation, which clears the selection."""
    return f"{name}-{st.session_state.get('moves', 0)}"
