"""The editor's card for each question: its latest answers, what they contradict, and what has changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import JsonValue
from sqlmodel import Session, col, func, select

from whenwhy.backend.labels.messages import Message, Omittable
from whenwhy.backend.labels.predictions import Prediction, RunSettings, Status
from whenwhy.backend.labels.schema import Answer, Labels, Question
from whenwhy.backend.labels.units import Unit
from whenwhy.backend.methods import list_methods
from whenwhy.backend.methods.qa import tag_eqa
from whenwhy.backend.text.questions import answer_from_order, are_opposites, diff_words
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.predictions import get_run_settings
from whenwhy.backend.workspace.runs.questions import list_question_jobs
from whenwhy.backend.workspace.runs.selection import RunScope
from whenwhy.backend.workspace.runs.staleness import has_text_changed
from whenwhy.db.tables import PredictionRow, RunRow

_MAX_PREDICTIONS = 120
"""The number of recent predictions that are searched for answers."""
_NO_GRAPH_REMARK = "There is no causal graph to read yet. Press Analyze, or draw one under Causes."

YesOrNo = Literal["yes", "no"]
WordDiff = list[tuple[str, bool]]
"""The segments of a text, each with whether the compared text lacks it."""


class PredictedAnswer(Message):
    """A model's latest answer to one question."""

    answer: YesOrNo | None
    confidence: float | None
    status: Status | None
    run: str
    earlier: YesOrNo | None
    """The previous answer that was produced with the same settings."""
    stale: bool
    """Whether the passage or the causal graph that the model read has been edited since."""
    text_changed: bool = False
    """Whether it is stale because of the passage."""


class PendingAnswer(Message):
    """A cell of the TAG-EQA grid whose job is active."""

    pending: Literal[True]


class Counterfactual(Message):
    """A variant of a question. Its values come from a run's notes, which can hold any JSON if they were imported."""

    pieces: WordDiff
    answer: JsonValue
    confidence: JsonValue


class QuestionCard(Message):
    """A question without any model output, for an annotator to answer."""

    id: str
    text: str
    flags: list[str]


class AnswerCard(Message):
    """A question in the workbench. If it has been asked, it has either `grid` or `given`."""

    id: str
    text: str
    pending: bool
    flags: list[str]
    """The contradictions that were detected."""
    method: Omittable[str] = None
    grid: Omittable[dict[str, PredictedAnswer | PendingAnswer]] = None
    """TAG-EQA's answers, by `STRATEGY/MODALITY`."""
    given: Omittable[PredictedAnswer] = None
    pieces: Omittable[WordDiff] = None
    counterfactuals: Omittable[list[Counterfactual]] = None
    remark: Omittable[str] = None
    gold: YesOrNo | None

    @property
    def answers(self) -> list[PredictedAnswer]:
        """The model's answers on the card."""
        cells = self.grid.values() if self.grid else [self.given]
        return [cell for cell in cells if isinstance(cell, PredictedAnswer)]


Card = AnswerCard | QuestionCard


@dataclass(frozen=True)
class _RunPrediction:
    """A prediction that has answers, with the run that produced it."""

    run_name: str
    settings: RunSettings
    prediction: Prediction
    is_text_changed: bool
    """Whether the document's text has been corrected since the prediction was made."""

    def find_answer(self, question_id: str) -> Answer | None:
        return next((answer for answer in self.prediction.labels.answers or () if answer.question == question_id), None)

    def get_status(self, question_id: str) -> Status | None:
        return self.prediction.statuses.get(Unit.for_answer(question_id))

    def covers_question(self, question_id: str) -> bool:
        return bool(self.find_answer(question_id) or self.get_status(question_id))

    def get_notes(self, question_id: str) -> dict[str, Any]:
        """Return the notes on one question. An imported run's notes can have any structure."""
        notes = self.prediction.notes.get("questions")
        question_notes = notes.get(question_id) if isinstance(notes, dict) else None
        return question_notes if isinstance(question_notes, dict) else {}


def build_question_cards(questions: Sequence[Question]) -> list[QuestionCard]:
    """Build a card without model output for each of `questions`."""
    return [QuestionCard(id=question.id, text=_format_question(question), flags=[]) for question in questions]


def build_answer_cards(
    session: Session, stored: StoredDocument, labels: Labels, gold: Labels, run_name: str | None
) -> list[AnswerCard]:
    """Build a card for each of the document's questions, the most recently asked first.

    `labels` and `run_name` are the labels and the run that the editor displays.
    """
    questions = stored.document.questions
    if not questions:
        return []
    predictions = _load_recent_predictions(session, stored, run_name)
    pending_requests = [
        (question_id, _get_grid_cell(get_run_settings(session.get_one(RunRow, job.run_id))))
        for job in list_question_jobs(session, stored, *job_queue.ACTIVE_STATES)
        for question_id in RunScope.model_validate_json(job.payload).questions or ()
    ]
    gold_answers = {answer.question: answer.answer for answer in gold.answers or ()}
    implied_answers = answer_from_order(questions, stored.document.text, labels)
    graph = tag_eqa.verbalize_graph(labels)
    keyed_cards = []
    for index, question in enumerate(questions):
        history = [prediction for prediction in predictions if prediction.covers_question(question.id)]
        pending_cells = [cell for question_id, cell in pending_requests if question_id == question.id]
        make_card = partial(
            AnswerCard,
            id=question.id,
            text=_format_question(question),
            pending=bool(pending_cells),
            flags=[],
            gold=gold_answers.get(question.id),
        )
        if any(pending_cells) or (history and not pending_cells and _get_grid_cell(history[0].settings)):
            card = make_card(
                method=tag_eqa.METHOD.title,
                grid=_build_grid(question.id, history, pending_cells, graph),
                remark=_NO_GRAPH_REMARK if labels.causal is None else None,
            )
        elif history:
            card = make_card(**_build_answer_fields(question, history, graph, implied_answers.get(question.id)))
        else:
            card = make_card()
        recency = (predictions.index(history[0]), -index) if history else (len(predictions), index)
        keyed_cards.append(((not pending_cells, *recency), card))
    return [card for _, card in sorted(keyed_cards, key=lambda pair: pair[0])]


def _get_grid_cell(settings: RunSettings) -> str | None:
    """Return `STRATEGY/MODALITY` for a TAG-EQA run, and None for any other."""
    if settings.method != tag_eqa.METHOD.name:
        return None
    return f"{settings.options.get('strategy')}/{settings.options.get('modality')}"


def _load_recent_predictions(session: Session, stored: StoredDocument, run_name: str | None) -> list[_RunPrediction]:
    """Load predictions with answers: those of later workbench runs, then `run_name`'s, then the rest, newest first."""
    has_answers = func.json_extract(RunRow.settings, "$.layers").contains("answers")
    rows = session.exec(
        select(RunRow, PredictionRow.body, PredictionRow.version)
        .join(PredictionRow)
        .where(PredictionRow.document_id == stored.key, has_answers)
        .order_by((col(RunRow.name) == run_name).desc(), col(PredictionRow.id).desc())
        .limit(_MAX_PREDICTIONS)
    ).all()
    displayed_id = next((run.id for run, _, _ in rows if run.name == run_name), None)
    predictions = [
        (
            run.id,
            _RunPrediction(
                run.name, get_run_settings(run), Prediction.model_validate_json(body), has_text_changed(stored, version)
            ),
        )
        for run, body, version in rows
    ]
    predictions.sort(
        key=lambda pair: not (displayed_id and pair[0] > displayed_id and pair[1].settings.input == "screen")
    )
    return [prediction for _, prediction in predictions]


def _build_grid(
    question_id: str, history: Sequence[_RunPrediction], pending_cells: Sequence[str | None], graph: list[str]
) -> dict[str, PredictedAnswer | PendingAnswer]:
    history_by_cell: dict[str, list[_RunPrediction]] = {}
    for prediction in history:
        if cell := _get_grid_cell(prediction.settings):
            history_by_cell.setdefault(cell, []).append(prediction)
    answers = {cell: _build_answer(question_id, predictions, graph) for cell, predictions in history_by_cell.items()}
    return {**answers, **{cell: PendingAnswer(pending=True) for cell in pending_cells if cell}}


def _build_answer_fields(
    question: Question, history: Sequence[_RunPrediction], graph: list[str], implied_answer: str | None
) -> dict[str, Any]:
    """Return the fields of an `AnswerCard` with one answer. `implied_answer` follows from the displayed order."""
    latest, text = history[0], _format_question(question)
    notes = latest.get_notes(question.id)
    predicted = _build_answer(question.id, history, graph)
    method = list_methods().get(latest.settings.method)
    counterfactuals = [
        (Question(id="other", text=str(note["text"]), candidate=note.get("candidate")), note)
        for note in notes.get("counterfactuals") or ()
        if isinstance(note, dict) and note.get("text")
    ]
    flags = []
    if predicted.answer and not notes.get("neither"):
        for variant, note in counterfactuals:
            if note.get("answer") == predicted.answer and are_opposites(question, variant):
                flags.append(f"Contradiction: both are answered {predicted.answer}.")
    if implied_answer and not predicted.stale and predicted.answer not in (None, implied_answer):
        flags.append(f"Contradicts the order on screen, which says {implied_answer}.")
    remarks = [
        notes.get("message"),
        notes.get("neither") and f"Neither holds: {notes['neither']}.",
        notes.get("mended") and "The model wrote no opposite, so this one was made by rule.",
        notes.get("passage_read") and "Only the sentences nearest the question were read.",
    ]
    return {
        "method": method.title if method else latest.run_name,
        "given": predicted,
        "pieces": diff_words(text, _format_question(counterfactuals[0][0]) if counterfactuals else text),
        "counterfactuals": [
            Counterfactual(
                pieces=diff_words(_format_question(variant), text),
                answer=note.get("answer"),
                confidence=predicted.confidence and note.get("confidence"),
            )
            for variant, note in counterfactuals
        ],
        "flags": flags[-2:],
        "remark": " ".join(map(str, filter(None, remarks))),
    }


def _build_answer(question_id: str, history: Sequence[_RunPrediction], graph: list[str]) -> PredictedAnswer:
    """Build the latest answer in `history`, which is newest first. `graph` is the current verbalized graph."""
    latest = history[0]
    answer = latest.find_answer(question_id)
    previous = next(
        (other.find_answer(question_id) for other in history[1:] if other.settings == latest.settings), None
    )
    modality = latest.settings.options.get("modality")
    is_text_changed = latest.is_text_changed and modality != "graph"
    is_graph_changed = modality in ("graph", "tag") and tag_eqa.verbalize_graph(latest.prediction.input) != graph
    return PredictedAnswer(
        answer=answer.answer if answer else None,
        confidence=answer.confidence if answer else None,
        status=latest.get_status(question_id),
        run=latest.run_name,
        earlier=previous.answer if previous else None,
        stale=is_text_changed or is_graph_changed,
        text_changed=is_text_changed,
    )


def _format_question(question: Question) -> str:
    return question.text if question.candidate is None else f"{question.text} — {question.candidate}"
