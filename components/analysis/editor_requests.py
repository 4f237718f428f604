"""Handling of the requests that the editor sends to the page."""

import streamlit as st

from whenwhy.backend.errors import UserError
from whenwhy.backend.methods import find_method
from whenwhy.backend.workspace.annotation.answer_cards import AnswerCard
from whenwhy.backend.workspace.annotation.editor_state import EditorState, load_editor_state
from whenwhy.backend.workspace.runs import questions, runs
from whenwhy.backend.workspace.runs.corrections import run_with_corrections
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import trace
from whenwhy.components.common.query_params import update_query_params
from whenwhy.components.editor import acknowledge_request
from whenwhy.components.editor.protocol import EditorRequest


def handle_editor_request(
    workspace: Workspace,
    editor_state: EditorState,
    request: EditorRequest,
    graph_request: runs.RunRequest,
    question_request: runs.RunRequest,
) -> None:
    """Handle `request`, running `graph_request` for graphs and `question_request` for questions."""
    acknowledge_request(request)
    if request.kind == "trace":
        _show_trace(workspace, editor_state, request)
        return
    try:
        if request.kind == "ask again":
            cards = [card for card in editor_state.cards if isinstance(card, AnswerCard) and (card.given or card.grid)]
            questions.ask_again(
                workspace,
                question_request,
                editor_state.stored,
                editor_state.labels,
                answered=[card.id for card in cards],
                proposal=editor_state.proposal,
                stale=[card.id for card in cards if any(answer.text_changed for answer in card.answers)],
            )
        elif request.kind == "ask" and request.question:
            questions.ask_questions(
                workspace, question_request, editor_state.stored, editor_state.labels, [request.question]
            )
        elif request.kind == "ask":
            questions.ask_new_question(
                workspace, question_request, editor_state.stored, editor_state.labels, request.text
            )
        elif run_name := _start_rerun(workspace, editor_state, request, graph_request):
            update_query_params(run=run_name, sample=0)
    except UserError as error:
        acknowledge_request(request, str(error))
    st.rerun()


def _start_rerun(
    workspace: Workspace, editor_state: EditorState, request: EditorRequest, graph_request: runs.RunRequest
) -> str | None:
    """Start the run that a `reorder` or `marked` request needs, if any, and return its name."""
    method = find_method(graph_request.method)
    if request.kind == "reorder":
        return run_with_corrections(
            workspace, graph_request if "temporal" in method.keeps else runs.RunRequest("order/pairwise"), editor_state
        )
    # Marking an event requests its time and location immediately.
    unjudged_events = (
        event for event in editor_state.labels.events or () if event.id not in editor_state.labels.judged_events
    )
    if "context" not in method.writes or not any(event.span for event in unjudged_events):
        return None
    if method.keeps:
        return run_with_corrections(workspace, graph_request, editor_state)
    return runs.start_on_screen(workspace, graph_request, editor_state.stored, editor_state.labels)


def _show_trace(workspace: Workspace, editor_state: EditorState, request: EditorRequest) -> None:
    prediction = load_editor_state(
        workspace, editor_state.stored.key, editor_state.draft.annotator, request.run, calls=True
    ).prediction
    for run in runs.list_runs(workspace, document=editor_state.stored):
        if prediction and run.name == request.run:
            trace.show_calls_dialog(prediction, run.settings, request.question)
