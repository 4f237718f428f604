"""The Review page: inter-annotator agreement, and the adjudication of differences."""

from collections import Counter
from typing import Any

import streamlit as st

from whenwhy.backend.errors import truncate_text
from whenwhy.backend.workspace.annotation import review as reviewing
from whenwhy.backend.workspace.annotation.assignments import Flag, clear_flag, list_flags
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.workspace import Workspace, get_workspace
from whenwhy.components.annotation import agreement
from whenwhy.components.annotation.history import render_history_button
from whenwhy.components.common import text
from whenwhy.components.common.access import get_current_user
from whenwhy.components.common.pickers import render_picker
from whenwhy.components.editor import render_editor

_VIEW_TITLES = {"settle": "Settle", "agreement": "Agreement", "annotators": "Annotators"}
_STATE_TITLES = {
    "differs": "To settle",
    "flagged": "Flagged",
    "waiting": "Waiting",
    "agreed": "Agreed",
    "settled": "Settled",
}
_MAX_LISTED_DOCUMENTS = 200


def render_review_page() -> None:
    """Render the selected view of the selected dataset."""
    workspace, query_params = get_workspace(), st.query_params
    fingerprints = reviewing.list_reviewable_datasets(workspace)
    if not fingerprints:
        text.render_heading("Review")
        text.render_note(
            "Here you compare annotators and settle what they differ on. First make a task on the Annotate page."
        )
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        dataset = _render_url_choice(
            render_picker, "Dataset", "dataset", {name: name for name in fingerprints}, width=220
        )
        view = _render_url_choice(_render_segments, "View", "view", _VIEW_TITLES, required=True)
        toolbar = st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="right")
    if view == "agreement":
        agreement.render_agreement(workspace, dataset, fingerprints[dataset])
    elif view == "annotators":
        agreement.render_annotator_statistics(workspace, dataset, fingerprints[dataset])
    else:
        with st.spinner("Comparing the annotators…"):
            items = reviewing.list_review_items(workspace, dataset, _get_item_cache(str(workspace.home)))
        _render_adjudication(workspace, dataset, items, query_params.get("doc"), toolbar)


@st.cache_resource
def _get_item_cache(home: str) -> dict[int, Any]:
    return {}


def _render_segments(label: str, labels: dict[str, str], **options: Any) -> Any:
    return st.segmented_control(label, list(labels), format_func=labels.__getitem__, **options)


def _render_url_choice(widget: Any, label: str, name: str, choices: dict[str, str], **settings: Any) -> str:
    """Render `widget`, bound to the query parameter `name`. Changing it closes the open document."""
    key = f"review_{name}"

    def store_choice() -> None:
        st.query_params.pop("doc", None)
        st.query_params[name] = st.session_state[key]

    url_value = st.query_params.get(name, "")
    st.session_state[key] = url_value if url_value in choices else next(iter(choices))
    return str(widget(label, choices, key=key, on_change=store_choice, label_visibility="collapsed", **settings))


def _render_adjudication(
    workspace: Workspace, dataset: str, items: list[reviewing.ReviewItem], document_id: str | None, toolbar: Any
) -> None:
    state_counts = Counter(item.state for item in items) + Counter("flagged" for item in items if item.flags)
    with toolbar:
        states = {state: f"{name} ({state_counts[state]:,})" for state, name in _STATE_TITLES.items()}
        state = _render_url_choice(render_picker, "Show", "show", states, width=170)
        listed_items = [item for item in items if item.state == state or (state == "flagged" and item.flags)]
        # A document that has just been settled stays on screen, though it has left the list.
        item = next((item for item in items if item.id == document_id), listed_items[0] if listed_items else None)
        if item:
            st.query_params["doc"] = item.id
            titles = {
                other.id: truncate_text(other.title, 50) for other in (*listed_items[:_MAX_LISTED_DOCUMENTS], item)
            }
            _render_url_choice(render_picker, "Document", "doc", titles, width=300)
            later_ids = {other.id for other in items[items.index(item) + 1 :]}
            next_id = min(
                (other.id for other in listed_items if other != item),
                key=lambda name: name not in later_ids,
                default=None,
            )
            st.button("Next", disabled=not next_id, on_click=st.query_params.update, args=({"doc": next_id},))
    if not item:
        other_states = ", ".join(states[other] for other in states if state_counts[other])
        text.render_note(
            f"Nothing is in this list. The others hold: {other_states}." if items else "Nothing is submitted yet."
        )
        return
    stored = find_document(workspace, dataset, item.id)
    curator = get_current_user().name
    context_id = reviewing.find_review_context_id(workspace, stored, curator)
    restart_key = f"review_restarted:{stored.key}:{context_id}"
    if st.session_state.get(restart_key):
        context_id = reviewing.find_review_context_id(workspace, stored)
    editor_state = load_editor_state(workspace, stored.key, curator, context_id=context_id)
    with toolbar:
        render_history_button(workspace, editor_state)
    with st.container():
        if not st.session_state.get(restart_key) and reviewing.is_review_outdated(workspace, stored, context_id):
            with st.container(horizontal=True, vertical_alignment="center"):
                text.render_note(
                    "This document has changed since you began. Submit your choices, and you are asked what is new."
                )
                st.button(
                    "Start again from current gold", on_click=st.session_state.update, args=({restart_key: True},)
                )
        for flag in list_flags(workspace, stored.key):
            with st.container(horizontal=True, vertical_alignment="center"):
                text.render_quote(f"⚑ {flag.annotator}: {flag.comment}")
                if st.button("Clear flag", key=f"clear_flag:{flag.assignment_id}"):
                    _confirm_clear_flag(workspace, flag)
    render_editor(workspace, editor_state)


@st.dialog("Clear this flag?")
def _confirm_clear_flag(workspace: Workspace, flag: Flag) -> None:
    text.render_quote(f"⚑ {flag.annotator}: {flag.comment}")
    if st.button("Clear the flag and delete its comment", type="primary"):
        with text.display_errors():
            clear_flag(workspace, flag)
            st.rerun()
