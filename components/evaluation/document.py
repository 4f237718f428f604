"""The Evaluate page's document view: a prediction overlaid on gold or another run, with its trace and notes."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from whenwhy.backend.errors import format_count, truncate_text
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.scoring.metrics import METRIC_TITLES, METRICS, format_score, list_available_metrics
from whenwhy.backend.scoring.slices import describe_errors
from whenwhy.backend.workspace.annotation.answer_cards import Card
from whenwhy.backend.workspace.annotation.editor_state import EditorState, load_editor_state
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.evaluation import notes
from whenwhy.backend.workspace.evaluation.coverage import read_coverages
from whenwhy.backend.workspace.evaluation.error_analysis import get_document_id
from whenwhy.backend.workspace.runs import trials
from whenwhy.backend.workspace.runs.corrections import run_with_corrections
from whenwhy.backend.workspace.runs.runs import Run, RunRequest, list_runs
from whenwhy.backend.workspace.runs.staleness import is_run_stale
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.analysis.editor_requests import handle_editor_request
from whenwhy.components.annotation.history import render_history_button
from whenwhy.components.common import text, trace
from whenwhy.components.common.access import get_current_user
from whenwhy.components.common.job_status import render_job_status
from whenwhy.components.editor import acknowledge_request, render_editor
from whenwhy.components.editor.protocol import EditorRequest
from whenwhy.components.evaluation.error_analysis import get_selected_runs, load_selected_analysis, store_document_order
from whenwhy.components.evaluation.query_params import (
    EvaluationQueryParams,
    bind_query_param,
    parse_index,
    update_query_params,
)
from whenwhy.components.evaluation.trial_dialog import render_trial_button
from whenwhy.components.evaluation.widgets import LazyScores, render_coverages


def render_document_view(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    """Render the document and the runs that `params` selects."""
    stored, (*other_runs, run) = find_document(workspace, params.dataset, params.doc), get_selected_runs(params, runs)
    # Listed before the predictions are read, so a job that ends in between is seen to end.
    document_runs = list_runs(workspace, document=stored) if params.trial or stored.document.questions else []
    trial = next((listed_run for listed_run in document_runs if listed_run.name == params.trial), None)
    # The editor starts from gold, so that a Submit changes only what was fixed.
    editor_state = load_editor_state(workspace, stored.key, get_current_user().name)
    samples_by_run = {
        listed_run.name: trials.load_document_predictions(workspace, stored, listed_run.name)
        for listed_run in (run, *other_runs, *filter(None, [trial]))
    }
    sample = min(parse_index(params.sample), max(len(samples_by_run[run.name]) - 1, 0))
    predictions = {name: samples[min(sample, len(samples) - 1)] for name, samples in samples_by_run.items() if samples}
    expected = trials.load_expected_labels(workspace, stored, params.source)
    if stored.document.questions:
        cards = load_editor_state(workspace, stored.key, get_current_user().name, run.name).cards
        editor_state = replace(
            editor_state, cards=_sort_errors_first(cards, predictions.get(run.name, Prediction()).labels, expected)
        )
    sources = {name: prediction.labels for name, prediction in predictions.items()}
    # A run may have the source's name, such as "gold".
    expected_name = f"{params.source} itself" if params.source in sources else params.source
    sources[expected_name] = expected

    main, side = st.columns([7, 3], gap="medium")
    with main:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button(
                "Back",
                icon=":material/arrow_back:",
                on_click=update_query_params,
                kwargs={"doc": "", "sample": "", "trial": ""},
            )
            text.render_heading(truncate_text(stored.document.title or stored.document.text or stored.document.id, 45))
            if (sample_count := len(samples_by_run[run.name])) > 1:
                st.selectbox(
                    "Shuffle",
                    range(sample_count),
                    format_func=lambda index: f"Shuffle {index + 1}",
                    label_visibility="collapsed",
                    width=120,
                    **bind_query_param("sample", sample),
                )
            render_history_button(workspace, editor_state)
        request = render_editor(workspace, editor_state, compare=sources)
    with side:
        _render_navigation(workspace, params, runs, stored.key)
        with st.container():  # a job that ends removes elements, which must not move the tag form below
            for job in (
                listed_run.job
                for listed_run in document_runs
                if listed_run.is_question_run and listed_run.job and listed_run.job.is_active
            ):
                render_job_status(workspace, job)
            for listed_run in (*filter(None, [trial]), run, *other_runs):
                _render_run_summary(
                    workspace, params, editor_state, listed_run, predictions.get(listed_run.name), expected
                )
        with st.container(horizontal=True):
            render_trial_button(workspace, editor_state, trial or run)
            _render_tag_form(workspace, editor_state, run)
        _render_notes(workspace, editor_state)
        lazy_scores = _render_scores(workspace, params, runs, stored.key)
    if request:
        _handle_request(workspace, editor_state, request, run)
    lazy_scores.score_pending()


def _sort_errors_first(cards: Sequence[Card], predicted: Labels, expected: Labels) -> list[Card]:
    """Sort `cards` so that the correctly answered questions come last."""
    predicted_keys, expected_keys = (
        {answer.key for answer in labels.answers or ()} for labels in (predicted, expected)
    )
    correct_ids = {question for question, _ in predicted_keys & expected_keys}
    return sorted(cards, key=lambda card: card.id in correct_ids)


def _render_navigation(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run], key: int) -> None:
    if key not in st.session_state.get("listed", ()):
        with text.display_errors():
            keys = load_selected_analysis(workspace, params, runs).keys
            store_document_order(keys if key in keys else [key])
    keys = st.session_state.listed if key in st.session_state.get("listed", ()) else [key]
    index = keys.index(key)

    def go_to_document(target_index: int) -> None:
        update_query_params(doc=get_document_id(workspace, keys[target_index]), sample="", trial="")

    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Previous", on_click=go_to_document, args=(index - 1,), disabled=not index)
        st.button("Next", on_click=go_to_document, args=(index + 1,), disabled=index + 1 == len(keys))
        text.render_note(f"{index + 1:,} of {len(keys):,}")


def _render_run_summary(
    workspace: Workspace,
    params: EvaluationQueryParams,
    editor_state: EditorState,
    run: Run,
    prediction: Prediction | None,
    expected: Labels,
) -> None:
    with st.container(border=True, gap="xsmall"):
        text.render_subheading(f"The new try, {run.name}" if run.name == params.trial else run.name)
        if run.name == params.trial and run.job:
            render_job_status(workspace, run.job)
        if not prediction:
            if run.state == "done":
                text.render_note("It has no prediction for this document.")
            return
        matrix = trials.count_prediction(prediction, run, editor_state.stored, expected)
        metrics = (
            [params.metric] if params.metric in list_available_metrics(matrix) else list_available_metrics(matrix)[:1]
        )
        score = [
            f"{METRIC_TITLES[metric]} {format_score(metric, estimate.value)}"
            for metric in metrics
            if (estimate := METRICS[metric].estimate_score(matrix, interval=False))
        ]
        if question_count := matrix.sum_column("answers.questions"):
            score.append(f"{question_count:,} of {format_count(matrix.sum_column('judged.answers'), 'question')}")
        text.render_note(
            " · ".join(filter(None, [*score, describe_errors(matrix, 0)])) or f"{params.source} does not cover it."
        )
        if is_run_stale(workspace, editor_state.stored, run.id):
            text.render_warning("It read an earlier version of the text.")
        trace.render_prediction_summary(prediction)
        if prediction.calls and st.button("Prompt and output", key=f"calls:{run.name}"):
            trace.show_calls_dialog(prediction, run.settings)


def _render_scores(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run], key: int) -> LazyScores:
    """Render every run's current score, so that the effect of a correction is visible."""
    lazy_scores = LazyScores(workspace, runs, params.source)
    metrics = list_available_metrics(
        *(matrix for name, matrix in lazy_scores.matrices.items() if name == params.run)
    ) or list_available_metrics(*lazy_scores.matrices.values())
    if metrics:
        metric, rows = params.metric if params.metric in metrics else metrics[0], []
        for name, matrix in lazy_scores.matrices.items():
            document_score, run_score = (
                METRICS[metric].estimate_score(matrix, row_mask, interval=False)
                for row_mask in (matrix.keys == key, None)
            )
            if run_score:
                rows.append(
                    (
                        name,
                        format_score(metric, document_score.value) if document_score else "",
                        format_score(metric, run_score.value, finer=True),
                    )
                )
        text.render_table((METRIC_TITLES[metric], "Here", "Whole run"), rows)
        render_coverages(
            read_coverages(workspace, {name: lazy_scores.matrices[name] for name, *_ in rows}, params.source)
        )
    return lazy_scores


def _render_tag_form(workspace: Workspace, editor_state: EditorState, run: Run) -> None:
    existing_tags = sorted({note.tag for note in notes.list_notes(workspace, editor_state.stored.dataset_id)})
    with (
        st.popover("Tag", icon=":material/label:", key=f"tagging:{st.session_state.get('moves')}"),
        st.form("note", border=False),
    ):
        # A selectbox that accepts new options discards the typed text when it loses the focus.
        typed_tag = st.text_input("Tag", placeholder="Such as “gold is doubtful”").strip()
        existing_tag = st.selectbox("Or an existing tag", existing_tags, index=None) if existing_tags else None
        note = st.text_area("Note", max_chars=notes.MAX_NOTE_LENGTH)
        if st.form_submit_button("Add the tag", type="primary"):
            with text.display_errors():
                for tag in dict.fromkeys([typed_tag or existing_tag or "", existing_tag or typed_tag]):
                    notes.add_note(workspace, editor_state.stored, tag, note, editor_state.draft.annotator, run.name)
                update_query_params()
                st.rerun()


def _render_notes(workspace: Workspace, editor_state: EditorState) -> None:
    for note in notes.list_notes(workspace, editor_state.stored.dataset_id):
        if note.document == editor_state.stored.key:
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                text.render_quote(f"{note.tag} ({note.author}, on {note.run})\n{note.text}".strip())
                st.button(
                    "Remove",
                    key=f"note:{note.id}",
                    type="tertiary",
                    on_click=notes.remove_note,
                    args=(workspace, note.id),
                )


def _handle_request(workspace: Workspace, editor_state: EditorState, request: EditorRequest, run: Run) -> None:
    """Handle the editor's `request`. On this page, marking an event does not start a run."""
    if request.kind not in ("marked", "reorder"):
        handle_editor_request(workspace, editor_state, request, RunRequest("order"), trials.derive_request(run, "qa"))
        return
    acknowledge_request(request)
    if request.kind == "reorder":
        update_query_params(trial=run_with_corrections(workspace, RunRequest("order/pairwise"), editor_state))
    st.rerun()
