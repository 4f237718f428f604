"""The controls of the Analyze page: choosing a document, and starting a run on it."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import streamlit as st

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods import find_method
from whenwhy.backend.text.list_diff import ListDiff, diff_event_list
from whenwhy.backend.text.span_remapping import is_similar_text
from whenwhy.backend.workspace import users
from whenwhy.backend.workspace.annotation.editor_state import EditorState, load_editor_state
from whenwhy.backend.workspace.annotation.input_fixes import apply_input_fix
from whenwhy.backend.workspace.annotation.typed_documents import add_unedited_document, is_edited_copy
from whenwhy.backend.workspace.datasets.importing import add_typed_document
from whenwhy.backend.workspace.documents import GALLERY, PLAYGROUND
from whenwhy.backend.workspace.gallery import run_on_screen
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.analysis.entry import (
    EVENTS,
    DocumentInput,
    reload_input_fields,
    render_input_fields,
    set_input_fields,
)
from whenwhy.components.analysis.library import show_document_dialog
from whenwhy.components.analysis.presentation import render_presentation_button, render_reset_button
from whenwhy.components.annotation.history import render_history_button
from whenwhy.components.common import text
from whenwhy.components.common.access import get_current_user
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.name_cookie import DEFAULT_ANNOTATOR
from whenwhy.components.common.query_params import get_query_params, navigate_to, update_query_params
from whenwhy.components.common.request_form import render_download_note, render_request_fields

_MAX_LISTED_CHANGES = 12


@dataclass(frozen=True)
class _ReopenedDocument:
    """An edited document that was opened because `document_input` is what it was first typed as."""

    key: int
    document_input: DocumentInput


@dataclass(frozen=True)
class _Navigation:
    """The URL changes that follow a press of Analyze, and the reason if no run was started."""

    location: dict[str, Any]
    error: str | None = None
    reopened: _ReopenedDocument | None = None
    reloads_input: bool = False
    """Whether to replace the typed input with the open document's, whose lines may be in another order."""


def render_document_buttons(workspace: Workspace, editor_state: EditorState | None) -> None:
    """Render New, Documents and the other buttons above the form."""
    with st.container(horizontal=True, gap="xsmall"):
        st.button("New", on_click=clear_document, icon=":material/add:")
        if st.button("Documents", icon=":material/folder_open:"):
            show_document_dialog(workspace)
        if not users.are_links_required():  # or the name comes with the link
            _render_annotator_field()
        if editor_state:
            render_history_button(workspace, editor_state)
        if editor_state and not get_query_params().stage:
            render_presentation_button()
        render_reset_button(workspace)


def _render_annotator_field() -> None:
    with st.popover("You", icon=":material/person:"):
        st.text_input(
            "Annotator",
            get_query_params().annotator,
            key="annotator",
            max_chars=100,
            help="Edits are kept under this name.",
            on_change=lambda: update_query_params(annotator=st.session_state.annotator.strip() or DEFAULT_ANNOTATOR),
        )


def render_analysis_form(
    workspace: Workspace, editor_state: EditorState | None, run: runs.Run | None
) -> runs.RunRequest:
    """Render the input and method fields and Analyze, initialized from `run`. Return the selected request."""
    with st.expander("Input", expanded=not editor_state or bool(run and run.state == JobState.FAILED)):
        document_input, is_unchanged = render_input_fields(editor_state)
    tasks = (
        ["order", "causal"] if document_input.kind == EVENTS else ["analyze", "events", "order", "causal", "context"]
    )
    request = render_request_fields(workspace, tasks, run.settings if run else None)
    is_example = bool(editor_state) and get_query_params().dataset == GALLERY
    annotator = get_current_user().name

    def start_analysis() -> _Navigation | DocumentInput:
        """Start a run, or return the input if it may be a fix to the open document."""
        if editor_state and is_unchanged:
            return _start_run(workspace, request, editor_state)
        if editor_state and editor_state.labels.events and not is_example:  # an example's text stays as it is shipped
            document, (typed_document, typed_labels) = editor_state.stored.document, document_input.parse_document()
            if is_similar_text(document.text, typed_document.text):
                return document_input
            if not document.text and (diff := _diff_lists(editor_state, typed_labels)).is_similar:
                if diff.has_changes or typed_document.title != document.title:
                    return document_input
                return replace(_start_run(workspace, request, editor_state), reloads_input=True)
        return _start_on_typed_document(workspace, request, document_input, annotator)

    with text.display_errors():
        result = render_debounced_button(
            "Analyze",
            start_analysis,
            key="analyze",
            form_input=None if is_unchanged else document_input,
            type="secondary" if is_example else "primary",
            width="stretch",
        )
        if isinstance(result, _Navigation):
            _apply_navigation(result)
        elif editor_state and result:
            title = "The list has changed" if result.kind == EVENTS else "The passage has changed"
            st.dialog(title)(_render_fix_choice)(workspace, request, editor_state, result)
    if error := st.session_state.pop("analysis_error", None):
        text.render_error(error)
    with text.display_errors():
        render_download_note(workspace, [request], on_list=document_input.kind == EVENTS, subject="Analyze")
    return request


def render_question_form(
    workspace: Workspace, editor_state: EditorState, question_runs: list[runs.Run]
) -> runs.RunRequest:
    """Render the method fields for questions, initialized from `question_runs`. Return the selected request."""
    if not (editor_state.stored.document.text or editor_state.stored.document.questions):
        return runs.RunRequest("qa")
    request = render_request_fields(
        workspace, ["qa"], question_runs[0].settings if question_runs else None, ("For questions", "Settings")
    )
    render_download_note(workspace, [request], on_list=False, subject="Asking")
    return request


def render_reopened_notice(workspace: Workspace, editor_state: EditorState, request: runs.RunRequest) -> None:
    """If Analyze opened an edited copy of what was typed, say so, and offer to run `request` on a new copy."""
    reopened: _ReopenedDocument | None = st.session_state.get("reopened_document")
    if not reopened or reopened.key != editor_state.stored.key:
        st.session_state.pop("reopened_document", None)
        return
    annotator = editor_state.draft.annotator
    text.render_warning("This was entered before, so that document was opened, with the edits made to it since.")
    with text.display_errors(), st.container(horizontal=True):
        navigation = render_debounced_button(
            "Start anew",
            lambda: _start_on_typed_document(workspace, request, reopened.document_input, annotator, unedited=True),
            key="start_anew",
            help="Open a new document with what you typed. This one is kept.",
        )
        st.button("Keep the edits", on_click=st.session_state.pop, args=("reopened_document", None), type="tertiary")
        if navigation:
            _apply_navigation(navigation)


def _diff_lists(editor_state: EditorState, typed_labels: Labels) -> ListDiff:
    return diff_event_list(editor_state.labels.events or (), [event.name for event in typed_labels.events or ()])


def _start_on_typed_document(
    workspace: Workspace,
    request: runs.RunRequest,
    document_input: DocumentInput,
    annotator: str,
    *,
    unedited: bool = False,
) -> _Navigation:
    """Store the typed document and start a run. If none can start, the document still opens, to be marked by hand.

    The same input opens the same document again. With `unedited`, it does so only if that document has no edits.
    """
    (document, labels), method = document_input.parse_document(), find_method(request.method)
    if labels.events:
        method.require(document, labels)
    if unedited:
        stored = add_unedited_document(workspace, document, labels, annotator)
    else:
        stored = add_typed_document(workspace, document, labels)
    is_edited = is_edited_copy(workspace, stored, document, annotator)
    navigation = _try_start_run(workspace, request, load_editor_state(workspace, stored.key, annotator))
    return _Navigation(
        {"dataset": PLAYGROUND, "doc": stored.document.id, "run": None, "sample": 0} | navigation.location,
        navigation.error,
        _ReopenedDocument(stored.key, document_input) if is_edited else None,
        reloads_input=True,
    )


def _start_on_fixed_document(
    workspace: Workspace, request: runs.RunRequest, editor_state: EditorState, document_input: DocumentInput
) -> _Navigation:
    """Apply `document_input` to the open document, and start a run. The fix is kept even if none can start."""
    fixed_state = apply_input_fix(workspace, editor_state, *document_input.parse_document())
    return replace(_try_start_run(workspace, request, fixed_state), reloads_input=True)


def _try_start_run(workspace: Workspace, request: runs.RunRequest, editor_state: EditorState) -> _Navigation:
    try:
        return _start_run(workspace, request, editor_state)
    except UserError as error:
        return _Navigation({}, str(error))


def _start_run(workspace: Workspace, request: runs.RunRequest, editor_state: EditorState) -> _Navigation:
    return _Navigation({"run": run_on_screen(workspace, request, editor_state), "sample": 0})


def _apply_navigation(navigation: _Navigation) -> NoReturn:
    st.session_state.analysis_error = navigation.error
    st.session_state.reopened_document = navigation.reopened
    if navigation.reloads_input:
        reload_input_fields()
    navigate_to(**navigation.location)


def _render_fix_choice(
    workspace: Workspace, request: runs.RunRequest, editor_state: EditorState, document_input: DocumentInput
) -> None:
    """Ask whether `document_input` corrects the open document, or is a new document. Both start `request`."""
    if document_input.kind == EVENTS:
        st.markdown("Is this a fix to the open document? A reworded event keeps its links.")
        _render_list_changes(_diff_lists(editor_state, document_input.parse_document()[1]))
    else:
        st.markdown(
            "Is this a fix to the open document? Its events, times and places will follow their words. "
            "New and changed sentences get events, and an event whose words are gone is removed."
        )
    annotator = editor_state.draft.annotator
    with text.display_errors(), st.container(horizontal=True):
        navigation = render_debounced_button(
            f"Fix the {'list' if document_input.kind == EVENTS else 'text'} and keep the labels",
            lambda: _start_on_fixed_document(workspace, request, editor_state, document_input),
            key="fix_input",
            form_input=document_input,
            type="primary",
        ) or render_debounced_button(
            "Start a new document",
            lambda: _start_on_typed_document(workspace, request, document_input, annotator, unedited=True),
            key="start_new_document",
            form_input=document_input,
        )
        if navigation:
            _apply_navigation(navigation)


def _render_list_changes(diff: ListDiff) -> None:
    rows = [
        *(("Reworded", f"{truncate_text(event.name)} → {truncate_text(name)}") for event, name in diff.reworded),
        *(("Removed", truncate_text(event.name)) for event in diff.removed),
        *(("Added", truncate_text(name)) for name in diff.added),
    ]
    if rows:
        text.render_table(("Change", "Event"), rows[:_MAX_LISTED_CHANGES])
    if len(rows) > _MAX_LISTED_CHANGES:
        text.render_note(f"And {len(rows) - _MAX_LISTED_CHANGES:,} more.")


def clear_document() -> None:
    """Close the open document, and empty the input fields."""
    update_query_params(dataset=PLAYGROUND, doc=None, run=None, sample=0)
    set_input_fields(DocumentInput())
    st.session_state.pop("reopened_document", None)
