"""The Streamlit component in which any document is displayed and corrected."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.annotation.tasks import Task
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.editor.protocol import (
    Acknowledgement,
    ComponentData,
    EditorData,
    EditorRequest,
    NoAcknowledgement,
    QueueData,
    TaskSummary,
)
from whenwhy.components.editor.routes import sign_annotator_token

_DIRECTORY = Path(__file__).parent


@st.cache_resource(show_spinner=False)
def _register_component() -> ComponentRenderer:
    script, style = ((_DIRECTORY / name).read_text(encoding="utf-8") for name in ("loader.js", "workbench.css"))
    return st.components.v2.component("workbench", js=script, css=style)


def _get_identity_fields(workspace: Workspace, annotator: str) -> dict[str, str]:
    """Return the fields of `ComponentData`."""
    workspace_id = hashlib.sha256(workspace.secret.encode()).hexdigest()[:12]
    return {"workspace": workspace_id, "annotator": annotator, "token": sign_annotator_token(annotator)}


def _mount_component(key: str, data: ComponentData) -> Any:
    # Either callback reruns the page, which updates its scores and its list of events. A request is state and
    # not a trigger, so that it survives an interrupted rerun.
    render = _register_component()
    return render(key=key, data=data.to_dict(), on_saved_change=lambda: None, on_request_change=lambda: None)


def render_queue(workspace: Workspace, task: Task, annotator: str) -> None:
    """Render the queue of `annotator` in `task`. The component fetches the documents itself."""
    summary = TaskSummary(desk=task.context_id, guidelines=task.settings.guidelines)
    _mount_component("queue", QueueData(task=summary, **_get_identity_fields(workspace, annotator)))


def render_refused_edits(workspace: Workspace, annotator: str) -> None:
    """Send the pending edits of `annotator` and list the refused ones, on a page that shows no editor."""
    _mount_component("refused_edits", ComponentData(**_get_identity_fields(workspace, annotator)))


def render_editor(
    workspace: Workspace, editor_state: EditorState, *, compare: Mapping[str, Labels] | None = None, stage: bool = False
) -> EditorRequest | None:
    """Render the editor, which saves through `routes`. Return its latest request, unless that was acknowledged.

    It opens on an overlay of the sources in `compare`, if there are any. `stage` selects the presentation layout.
    """
    acknowledgement = st.session_state.get("workbench_answer")
    data = EditorData(
        answer=acknowledgement or NoAcknowledgement(),
        view=editor_state.build_view(),
        compared=editor_state.compare_sources(compare) if compare else None,
        stage=stage,
        **_get_identity_fields(workspace, editor_state.draft.annotator),
    )
    component_state = _mount_component("workbench", data)
    if not component_state.request:
        return None
    request = EditorRequest.model_validate(component_state.request)
    return None if acknowledgement and acknowledgement.id == request.id else request


def acknowledge_request(request: EditorRequest, problem: str | None = None) -> None:
    """Mark `request` as handled. The editor receives that, and the error message `problem`, at the next rerun."""
    st.session_state.workbench_answer = Acknowledgement(id=request.id, problem=problem)
