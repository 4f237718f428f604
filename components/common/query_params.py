"""The Analyze page's query parameters, and the encoding of runs in any page's URL.

A reload or a pasted link restores the view. The app writes a run's id, since names can be reused.
A hand-written link may give a name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NoReturn

import streamlit as st

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.workspace.documents import PLAYGROUND
from whenwhy.backend.workspace.runs.managing import get_current_name, get_run_id
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.common import text
from whenwhy.components.common.name_cookie import DEFAULT_ANNOTATOR, resolve_annotator_name

_MAX_ID_DIGITS = 18


def _get_run_name(run_id: str) -> str | None:
    if not run_id.isdecimal() or len(run_id) > _MAX_ID_DIGITS:
        return None
    try:
        return get_current_name(get_workspace(), int(run_id))
    except UserError:
        return None


def read_run_names(field: str) -> tuple[str, ...]:
    """Return the names in the URL's `field`, then the current names of the existing runs in `FIELD_id`."""
    names_from_ids = map(_get_run_name, st.query_params.get_all(f"{field}_id"))
    return tuple(filter(None, (*st.query_params.get_all(field), *names_from_ids)))


def report_deleted_runs(fields: Sequence[str]) -> None:
    """Show an error for each run id in the URL that belongs to no run."""
    for run_id in dict.fromkeys(run_id for field in fields for run_id in st.query_params.get_all(f"{field}_id")):
        if _get_run_name(run_id) is None:
            text.render_error(
                f"The linked run (id {truncate_text(run_id)}) has been deleted, or is in another workspace."
            )


def encode_run_names(parameters: Mapping[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    """Return `parameters` with the run names in `fields` moved to `FIELD_id` as ids. An unknown name stays."""
    encoded = {key: value for key, value in parameters.items() if key not in fields}
    for field in fields:
        names = parameters.get(field) or ()
        for name in [names] if isinstance(names, str) else names:
            try:
                key, value = f"{field}_id", str(get_run_id(get_workspace(), name))
            except UserError:
                key, value = field, name
            encoded.setdefault(key, []).append(value)
    return encoded


@dataclass(frozen=True)
class AnalyzeQueryParams:
    """The view that the Analyze page's URL identifies. `stage` selects the presentation view."""

    dataset: str = PLAYGROUND
    doc: str | None = None
    run: str | None = None
    sample: int = 0
    annotator: str = DEFAULT_ANNOTATOR
    stage: bool = False


def get_query_params() -> AnalyzeQueryParams:
    """Parse the current URL."""
    values: dict[str, Any] = {
        key: st.query_params[key] for key in asdict(AnalyzeQueryParams()) if st.query_params.get(key)
    }
    values["run"] = next(iter(read_run_names("run")), None)
    values["annotator"] = resolve_annotator_name()
    sample, stage = values.pop("sample", ""), values.pop("stage", "").lower() in ("true", "1")
    return AnalyzeQueryParams(**values, stage=stage, sample=int(sample[:6]) if sample.isdecimal() else 0)


def restore_query_params() -> AnalyzeQueryParams:
    """Parse the URL, after restoring the previous one if Streamlit cleared it on a change of page."""
    if not st.query_params and "location" in st.session_state:
        annotator = get_query_params().annotator
        st.query_params.from_dict(
            st.session_state.location | ({} if annotator == DEFAULT_ANNOTATOR else {"annotator": annotator})
        )
    report_deleted_runs(["run"])
    location = get_query_params()
    st.session_state.location = _encode_location(replace(location, annotator=DEFAULT_ANNOTATOR))
    return location


def _encode_location(location: AnalyzeQueryParams) -> dict[str, Any]:
    defaults = asdict(AnalyzeQueryParams())
    return encode_run_names({key: value for key, value in asdict(location).items() if value != defaults[key]}, ["run"])


def update_query_params(**changes: Any) -> None:
    """Apply `changes` to the URL. In a callback, the script run that follows sees them."""
    location = replace(get_query_params(), **changes)
    st.session_state.my_name = location.annotator
    st.session_state.location = _encode_location(replace(location, annotator=DEFAULT_ANNOTATOR))
    st.query_params.from_dict(_encode_location(location))


def navigate_to(**changes: Any) -> NoReturn:
    """Apply `changes` to the URL, and rerun the page."""
    update_query_params(**changes)
    st.rerun()
