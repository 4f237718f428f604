"""Annotation contexts: the editable layers and the initial labels of a document in a task or a review.

A draft in one context is never displayed in another, so that no labels leak into a blind task.
"""

import json
from dataclasses import dataclass, field
from hashlib import sha256

from sqlmodel import Session, col, func, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.comparison import ReviewSources
from whenwhy.backend.labels.differences import Difference
from whenwhy.backend.labels.matching import align_labels, rename_events
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.review_case import keep_layers
from whenwhy.backend.labels.schema import GRAPH_LAYERS, LAYERS, Event, Labels, Layer
from whenwhy.backend.labels.units import Annotation, Unit, overlay_annotations
from whenwhy.backend.methods.order.evidence import sort_canonically
from whenwhy.backend.workspace.annotation.assignments import find_assignment, find_task
from whenwhy.backend.workspace.annotation.context_id import ContextId, ContextKind
from whenwhy.backend.workspace.annotation.tasks import get_task_settings
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.kinds import AnnotationKind
from whenwhy.backend.workspace.predictions import load_latest_predictions
from whenwhy.backend.workspace.sources import load_annotations
from whenwhy.db.tables import AnnotationRow, DraftRow, EditRow, RunRow
from whenwhy.db.tables.team import AssignmentRow


@dataclass(frozen=True)
class AnnotationContext:
    """The configuration of the editor for one document in a task or a review."""

    layers: tuple[Layer, ...]
    """The editable layers, which Submit covers."""
    initial_labels: Labels
    """The labels that are displayed before the first edit."""
    proposal: Labels = field(default_factory=Labels)
    prediction: Prediction | None = None
    run: str | None = None
    gold: Labels = field(default_factory=Labels)
    """Empty in a task."""
    annotator_labels: dict[str, Labels] = field(default_factory=dict)
    """On the Review page, each annotator's labels."""
    is_settled: bool = False
    """Whether there is nothing to review."""
    assignment: AssignmentRow | None = None
    required_annotators: int = 1
    by_majority: bool = False
    """Whether the task accepts what more than half of its annotators agree on."""
    is_run_deleted: bool = False
    """Whether the task starts from a run that no longer exists."""
    original_ids: dict[str, str] = field(default_factory=dict)
    """The original id for each masked event id, in the events' original order."""

    def unmask_ids(self, annotation: Annotation) -> Annotation:
        """Return `annotation` with the original ids and order of its events, in which submissions are stored."""
        indexes = {id_: index for index, id_ in enumerate(self.original_ids)}
        events = annotation.labels.events and tuple(
            sorted(annotation.labels.events, key=lambda event: indexes.get(event.id, len(indexes)))
        )
        ids = {id_: self.original_ids.get(id_, id_) for id_ in annotation.labels.event_ids}
        units: dict[str, str] = {
            Unit.for_context(id_): Unit.for_context(original_id) for id_, original_id in ids.items()
        }
        labels = rename_events(annotation.labels.model_copy(update={"events": events}), ids)
        return Annotation(labels, [units.get(unit, unit) for unit in annotation.covers or ()], annotation.author)


def load_context(
    session: Session, context_id: ContextId, stored: StoredDocument, annotator: str, *, proposed: bool = True
) -> AnnotationContext:
    """Load the task or review `context_id`. If `proposed` is False, omit the proposal, as if it were not ready."""
    if context_id.kind is ContextKind.TASK:
        return _load_task_context(session, context_id, stored, annotator, proposed)
    if context_id.kind is ContextKind.REVIEW:
        return _load_review_context(session, context_id, stored, annotator)
    raise UserError("There is no such place to work in. Reload the page.")


def _load_task_context(
    session: Session, context_id: ContextId, stored: StoredDocument, annotator: str, proposed: bool
) -> AnnotationContext:
    task = find_task(session, context_id, annotator)
    settings, assignment = get_task_settings(task), find_assignment(session, task, annotator, stored.key)
    if not assignment:
        raise UserError("This document is not in your queue.")
    run = session.get(RunRow, task.run_id) if task.run_id and proposed else None
    prediction = next(iter(load_latest_predictions(session, run, [stored]).get(stored.key, [])), None) if run else None
    proposal = keep_layers(prediction.labels if prediction else Labels(), settings.layers)

    # Events are provided unless the task covers them. If the document has none, the task must cover them.
    existing_events = _load_provided_events(session, context_id, stored, annotator)
    layers = set(settings.layers)
    if layers - {"answers"} and not existing_events:
        layers.add("events")
    masked_ids = {}
    if "events" in layers and stored.document.text:
        events = proposal.events or ()
    elif layers == {"answers"} and stored.document.text:
        events = None
    else:  # The ids and the order of a list of events often reveal their temporal order, so both are masked.
        event_list = Labels(events=existing_events or proposal.events or ()).drop_confidences()
        masked_ids = {id_: sha256(f"{context_id}{id_}".encode()).hexdigest()[:10] for id_ in event_list.event_ids}
        events = tuple(sort_canonically(rename_events(event_list, masked_ids).events or ()))
    proposal = align_labels(proposal, events or ()).model_copy(update={"events": events})
    initial_labels = proposal
    for layer in (layer for layer in GRAPH_LAYERS if layer in layers):
        initial_labels = initial_labels.model_copy(update={layer: getattr(proposal, layer) or ()})
        if stored.document.text:
            initial_labels = initial_labels.set_partial(layer)
    return AnnotationContext(
        layers=tuple(layer for layer in LAYERS if layer in layers),
        initial_labels=initial_labels,
        proposal=proposal if prediction else Labels(),
        prediction=prediction,
        run=run.name if run and prediction else None,
        assignment=assignment,
        required_annotators=settings.annotators,
        by_majority=settings.by_majority,
        is_run_deleted=bool(settings.run) and task.run_id is None,
        original_ids={masked_id: original_id for original_id, masked_id in masked_ids.items()},
    )


def _load_provided_events(
    session: Session, context_id: ContextId, stored: StoredDocument, annotator: str
) -> tuple[Event, ...] | None:
    """Return the events that exist apart from the task `context_id`, or None if `annotator` marked their own in it."""
    annotations = load_annotations(session, [stored], AnnotationRow.desk != context_id)[stored.key]
    reference_events = overlay_annotations(*annotations.filter_by_kind(AnnotationKind.REFERENCE)).events
    if not reference_events:
        is_own = (AnnotationRow.desk == context_id, AnnotationRow.annotator == annotator)
        own_rows = load_annotations(session, [stored], *is_own)[stored.key].rows
        if any(row.annotation.events is not None for row in own_rows):
            return None
    return annotations.derive_gold().events or reference_events


def _load_review_context(
    session: Session, context_id: ContextId, stored: StoredDocument, annotator: str
) -> AnnotationContext:
    annotations = load_annotations(session, [stored])[stored.key]
    case = annotations.build_review_case(context_id.submission_count)
    draft_key = {"document_id": stored.key, "annotator": annotator, "desk": context_id}
    draft = session.exec(select(DraftRow).filter_by(**draft_key)).first()
    verdicts = func.json_extract(EditRow.body, "$.verdicts")
    verdict_query = select(verdicts).select_from(EditRow).filter_by(**draft_key).where(verdicts.is_not(None))
    verdict_json = session.exec(verdict_query.order_by(col(EditRow.position).desc()).limit(1)).first()
    draft_columns = (draft.labels, draft.version) if draft and draft.position else None

    def list_differences() -> list[Difference]:
        screen = stored.parse_labels(*draft_columns) if draft_columns else case.initial_labels
        return case.list_differences(screen, json.loads(verdict_json or "{}"))

    return AnnotationContext(
        layers=case.editable_layers,
        initial_labels=case.initial_labels,
        gold=annotations.derive_gold(),
        annotator_labels=ReviewSources(case.source_labels, list_differences),
        is_settled=not case.submissions,
    )
