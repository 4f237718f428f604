"""Analyze: open an example or enter a document, run a method, ask questions, and correct what is proposed."""

from dataclasses import dataclass
from importlib import import_module

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from whenwhy.backend.errors import truncate_text
from whenwhy.backend.gallery import Example
from whenwhy.backend.workspace.annotation.editor_state import EditorState, load_editor_state
from whenwhy.backend.workspace.documents import GALLERY, PLAYGROUND, find_document
from whenwhy.backend.workspace.gallery import find_open_example
from whenwhy.backend.workspace.models import warm_up
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.runs.staleness import is_run_stale
from whenwhy.backend.workspace.workspace import Workspace, get_workspace
from whenwhy.components.analysis import gallery, presentation
from whenwhy.components.analysis.dataset_run import render_dataset_run_form
from whenwhy.components.analysis.editor_requests import handle_editor_request
from whenwhy.components.analysis.form import (
    clear_document,
    render_analysis_form,
    render_document_buttons,
    render_question_form,
    render_reopened_notice,
)
from whenwhy.components.analysis.run_picker import render_run_picker
from whenwhy.components.analysis.scores import render_scores
from whenwhy.components.common import text, trace
from whenwhy.components.common.access import get_current_user
from whenwhy.components.common.job_status import render_job_status
from whenwhy.components.common.query_params import get_query_params, restore_query_params
from whenwhy.components.editor import render_editor


@dataclass(frozen=True)
class _OpenDocument:
    """The open document, and the runs on it."""

    editor_state: EditorState
    example: Example | None
    run: runs.Run | None
    selectable_runs: list[runs.Run]
    question_runs: list[runs.Run]

    @property
    def title(self) -> str:
        document = self.editor_state.stored.document
        return document.title or truncate_text(document.text, 30) or "Untitled"


def render_analyze_page() -> None:
    workspace, params = get_workspace(), restore_query_params()
    if params.stage:
        _render_presentation_view(workspace)
    else:
        _render_standard_view(workspace)
    # Streamlit needs pandas for the first editor or table. Importing it takes 0.5 s, so do it while the user reads.
    import_module("pandas")


def _load_open_document(workspace: Workspace) -> _OpenDocument | None:
    """Load the document that the URL names. Return None if it names none, or after rendering an error."""
    params = get_query_params()
    if params.doc:
        with text.display_errors():
            stored = find_document(workspace, params.dataset, params.doc)
            # List the runs before reading the prediction, so that polling detects a job that ends in between.
            document_runs = runs.list_runs(workspace, document=stored, also=params.run)
            editor_state = load_editor_state(
                workspace, stored.key, get_current_user().name, params.run, params.sample, calls=True
            )
            run = next((run for run in document_runs if run.name == params.run), None)
            question_runs = [other for other in document_runs if other.is_question_run and other is not run]
            selectable_runs = [other for other in document_runs if other not in question_runs]
            return _OpenDocument(
                editor_state, find_open_example(params.dataset, stored), run, selectable_runs, question_runs
            )
    return None


def _render_standard_view(workspace: Workspace) -> None:
    controls, main = st.columns([3, 7], gap="medium")
    with main:
        open_document = _load_open_document(workspace)
    with controls:
        render_document_buttons(workspace, open_document.editor_state if open_document else None)
    if not open_document:
        with main:
            _render_introduction(workspace)
        with controls:
            render_analysis_form(workspace, None, None)
            _render_warm_up_status(workspace)
        return

    editor_state = open_document.editor_state
    with main, st.container(horizontal=True, vertical_alignment="center"):
        text.render_heading(open_document.title)
        if open_document.selectable_runs:
            render_run_picker(editor_state, open_document.selectable_runs)
        _render_trace_button(open_document)
    if open_document.example:
        with controls:
            with st.container(horizontal=True, vertical_alignment="center"):
                _render_live_controls(workspace, open_document, open_document.example)
                st.button("All examples", on_click=clear_document)
                gallery.render_discard_button(workspace, open_document.example, editor_state)
            gallery.render_live_download_note(workspace, open_document.example)
            if gallery.is_stored(open_document.example, editor_state):
                gallery.render_mistakes(open_document.example)
            _render_run_scores(workspace, open_document)
    _render_editor_and_forms(workspace, open_document, editor=main, controls=controls, status_area=controls)
    if not open_document.example:
        with controls:
            _render_run_scores(workspace, open_document)


def _render_presentation_view(workspace: Workspace) -> None:
    presentation.render_presentation_style()
    toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    main, status_area = st.container(), st.container(key="news")
    with main:
        open_document = _load_open_document(workspace)
    with toolbar:
        text.render_heading(open_document.title if open_document else "What does a model think happened?")
        if open_document and open_document.example:
            _render_live_controls(workspace, open_document, open_document.example)
            if gallery.is_stored(open_document.example, open_document.editor_state):
                with st.popover("Mistakes"):
                    gallery.render_mistakes(open_document.example)
            gallery.render_example_navigation(workspace, open_document.example)
        # A new key closes the popover, so that it does not cover the run that it started.
        controls = st.popover("Controls", key=f"controls:{get_query_params().doc}:{get_query_params().run}").container(
            width=420
        )
        presentation.render_presentation_button()
    with controls:
        if open_document:
            _render_run_scores(workspace, open_document)
        render_document_buttons(workspace, open_document.editor_state if open_document else None)
    if not open_document:
        with main:
            gallery.render_gallery_cards(workspace)
        with controls:
            render_analysis_form(workspace, None, None)
        return

    if open_document.example:
        with main:
            gallery.render_live_download_note(workspace, open_document.example)
    _render_editor_and_forms(workspace, open_document, editor=main, controls=controls, status_area=status_area)
    with controls:
        _render_trace_button(open_document)


def _render_introduction(workspace: Workspace) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        text.render_heading("What does a model think happened, when, where and why?")
        presentation.render_presentation_button()
    st.markdown(
        "Open an example, or paste your own passage and press **Analyze**. Correct what is wrong, then **Submit**: "
        "your labels become gold, which scores every run and can train a model."
    )
    gallery.render_gallery_cards(workspace)


def _render_warm_up_status(workspace: Workspace) -> None:
    if job := warm_up.find_warm_up_job(workspace):
        render_job_status(workspace, job)


def _render_live_controls(workspace: Workspace, open_document: _OpenDocument, example: Example) -> None:
    run = open_document.run
    gallery.render_origin_badge(example, open_document.editor_state, run.settings.model if run else None)
    gallery.render_live_button(
        workspace, example, open_document.editor_state, is_busy=bool(run and run.job and run.job.is_active)
    )


def _render_run_scores(workspace: Workspace, open_document: _OpenDocument) -> None:
    if open_document.run:
        render_scores(workspace, open_document.editor_state, open_document.run, open_document.selectable_runs)
    elif not open_document.selectable_runs:
        text.render_note("No model has run on this document. Press Analyze, or label it yourself.")


def _render_trace_button(open_document: _OpenDocument) -> None:
    prediction = open_document.editor_state.prediction
    if (
        st.button("Prompt and output", disabled=not (prediction and prediction.calls))
        and prediction
        and open_document.run
    ):
        trace.show_calls_dialog(prediction, open_document.run.settings)


def _render_editor_and_forms(
    workspace: Workspace,
    open_document: _OpenDocument,
    *,
    editor: DeltaGenerator,
    controls: DeltaGenerator,
    status_area: DeltaGenerator,
) -> None:
    """Render the editor, the forms that start runs on its document, and their status, in the given containers."""
    editor_state, run, params = open_document.editor_state, open_document.run, get_query_params()
    with editor:
        request = render_editor(workspace, editor_state, stage=params.stage)
    with controls:
        analysis_request = render_analysis_form(workspace, editor_state, run)
    with status_area:
        render_reopened_notice(workspace, editor_state, analysis_request)
        if run and is_run_stale(workspace, editor_state.stored, run.id):
            text.render_warning("This run read an earlier version of the text. Press Analyze to run on this one.")
        if run and run.job:
            render_job_status(workspace, run.job)
    with controls:
        question_request = render_question_form(workspace, editor_state, open_document.question_runs)
        if params.dataset not in (PLAYGROUND, GALLERY):
            render_dataset_run_form(workspace, editor_state, analysis_request, question_request)
    with status_area:
        if question_jobs := [other.job for other in open_document.question_runs if other.job]:
            render_job_status(
                workspace, next((job for job in reversed(question_jobs) if job.is_active), question_jobs[0])
            )
        if request:
            handle_editor_request(workspace, editor_state, request, analysis_request, question_request)
    if run and editor_state.prediction:
        with controls if editor_state.prediction.status == "ok" else status_area:
            trace.render_prediction_summary(editor_state.prediction)
