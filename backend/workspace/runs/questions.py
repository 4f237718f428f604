"""Asking questions about the document on screen. Each request is a run."""

import json
from collections.abc import Sequence
from dataclasses import replace

from sqlmodel import Session, col, func, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.corpora.question_sets import make_short_id
from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.schema import Labels, Question
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.qa import tag_eqa
from whenwhy.backend.text.questions import MAX_QUESTION_LENGTH, YES_NO_HINT, is_yes_no
from whenwhy.backend.workspace.documents import StoredDocument, load_document
from whenwhy.backend.workspace.runs.runs import RunRequest, start_on_screen
from whenwhy.backend.workspace.runs.selection import RunScope
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DocumentRow, JobRow


def ask_new_question(
    workspace: Workspace, request: RunRequest, stored: StoredDocument, screen: Labels, text: str
) -> None:
    """Add the question `text` to the document unless it is already there, and ask it."""
    text = " ".join(text.split())
    question = Question(id=make_short_id("q", normalize_text(text)), text=text)
    if len(text) > MAX_QUESTION_LENGTH:
        raise UserError(f"The question has {len(text):,} characters; it may have {MAX_QUESTION_LENGTH:,}.")
    if not is_yes_no(question):
        raise UserError(YES_NO_HINT)
    with workspace.db.write() as session:
        existing = load_document(session, stored.key).document.questions
        question = next(
            (q for q in existing if normalize_text(q.text) == normalize_text(text) and q.candidate is None), question
        )
        questions = tuple(dict.fromkeys((*existing, question)))
        session.get_one(DocumentRow, stored.key).questions = json.dumps([q.to_dict() for q in questions])
    stored = replace(stored, document=stored.document.model_copy(update={"questions": questions}))
    ask_questions(workspace, request, stored, screen, [question.id])


def ask_questions(
    workspace: Workspace, request: RunRequest, stored: StoredDocument, screen: Labels, questions: Sequence[str]
) -> None:
    """Start a run for the ids in `questions`. TAG-EQA gets one for each configuration, the fastest first."""
    if not set(questions) <= {question.id for question in stored.document.questions}:
        raise UserError("The document has no such question.")
    is_grid = find_method(request.method) is tag_eqa.METHOD
    for variant in _build_tag_eqa_requests(request, tag_eqa.STRATEGIES, stored, screen) if is_grid else [request]:
        start_on_screen(workspace, variant, stored, screen, questions=tuple(questions))


def ask_again(
    workspace: Workspace,
    request: RunRequest,
    stored: StoredDocument,
    screen: Labels,
    *,
    answered: Sequence[str] = (),
    proposal: Labels | None = None,
    stale: Sequence[str] = (),
) -> None:
    """Ask every question that has been asked here, or else those that a run `answered` beside its `proposal`.

    No edit to the causal graph can change the answers of a method that does not read it. So after such an edit,
    zero-shot TAG-EQA replaces that method, first with the graph as it was and then as it is. It does not if
    there are `stale` questions, whose answers were made from an earlier text: `request` asks those too.
    """
    with workspace.db.read() as session:
        scopes = [RunScope.model_validate_json(job.payload) for job in list_question_jobs(session, stored)]
    if not scopes and answered:
        scopes = [RunScope(questions=tuple(answered), screen=proposal or screen, version=stored.version)]
    if not scopes:
        raise UserError("No question has been asked here yet.")
    question_ids = list(dict.fromkeys([*(name for scope in scopes for name in scope.questions or ()), *stale]))
    original_labels = stored.remap_labels(scopes[0].screen, scopes[0].version)
    is_edited = screen.causal is not None and tag_eqa.verbalize_graph(original_labels) != tag_eqa.verbalize_graph(
        screen
    )
    if stale or "causal" in find_method(request.method).reads or not is_edited:
        ask_questions(workspace, request, stored, screen, question_ids)
        return
    for graph in (original_labels.model_copy(update={"causal": original_labels.causal or ()}), screen):
        for variant in _build_tag_eqa_requests(
            RunRequest(tag_eqa.METHOD.name, model=request.model), ["zero"], stored, graph
        ):
            start_on_screen(workspace, variant, stored, graph, questions=tuple(question_ids))


def _build_tag_eqa_requests(
    request: RunRequest, strategies: Sequence[str], stored: StoredDocument, screen: Labels
) -> list[RunRequest]:
    """Return `request` for each of `strategies` and each modality that the document's text and graph allow."""
    modalities: Sequence[str]
    if not stored.document.text:
        modalities = ["graph"]
    elif screen.causal is None:
        modalities = ["text"]
    else:
        modalities = tag_eqa.MODALITIES
    return [
        replace(request, options={**request.options, "strategy": strategy, "modality": modality})
        for strategy in strategies
        for modality in modalities
    ]


def list_question_jobs(session: Session, stored: StoredDocument, *states: str) -> Sequence[JobRow]:
    """Return the jobs that ask questions about `stored`, newest first. `states` filters them."""
    query = select(JobRow).where(
        func.json_extract(JobRow.payload, "$.document") == stored.key,
        func.json_type(JobRow.payload, "$.questions").is_not(None),
    )
    if states:
        query = query.where(col(JobRow.state).in_(states))
    return session.exec(query.order_by(col(JobRow.id).desc())).all()
