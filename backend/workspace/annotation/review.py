"""The data of the Review page: agreement, the documents to adjudicate, and annotator statistics."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from statistics import median

from sqlmodel import Session, col, func, select

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.labels.comparison import SourceComparison
from whenwhy.backend.labels.units import overlay_annotations
from whenwhy.backend.scoring.agreement import (
    Agreement,
    DocumentSubmissions,
    compute_agreement,
    compute_agreement_metrics,
    count_overlap,
)
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.workspace.annotation.context_id import ContextId, ContextKind
from whenwhy.backend.workspace.annotation.tasks import get_task_settings
from whenwhy.backend.workspace.documents import StoredDocument, get_dataset_id, load_documents
from whenwhy.backend.workspace.kinds import AnnotationKind, AssignmentState
from whenwhy.backend.workspace.predictions import get_run_settings, load_latest_predictions
from whenwhy.backend.workspace.sources import DocumentAnnotations, find_dataset_run, load_annotations
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, DatasetRow, DocumentRow, DraftRow, EarlierTextRow, RunRow
from whenwhy.db.tables.team import AssignmentRow, TaskItemRow, TaskRow

_BATCH_SIZE = 5_000
_IS_SUBMITTED = col(DocumentRow.id).in_(
    select(AnnotationRow.document_id).where(AnnotationRow.kind == AnnotationKind.SUBMISSION)
)


@dataclass(frozen=True)
class ReviewItem:
    """A document that has been submitted or flagged."""

    id: str
    title: str
    annotators: list[str]
    state: str
    """`differs`, `agreed`, `settled`, or `waiting` for more annotators."""
    flags: dict[str, str]


@dataclass(frozen=True)
class AnnotatorStatistics:
    """One annotator's document counts and speed in a dataset's tasks."""

    annotator: str
    submitted: int
    skipped: int
    seconds: float | None
    """The median for a submitted document."""
    assisted: int
    unchanged: int
    """Of the `assisted` documents, those whose proposal was submitted as it was."""


@dataclass(frozen=True)
class AnchoringBias:
    """The agreement between a run's proposals and either the blind or the assisted submissions."""

    submissions: int
    seconds: float | None
    metrics: dict[str, Estimate]


def list_reviewable_datasets(workspace: Workspace) -> dict[str, tuple[int, ...]]:
    """Return each dataset that has submissions or tasks, with a fingerprint of the annotations and texts."""
    with workspace.db.read() as session:
        with_submissions = select(DocumentRow.dataset_id).where(_IS_SUBMITTED)
        is_reviewable = col(DatasetRow.id).in_(with_submissions) | col(DatasetRow.id).in_(select(TaskRow.dataset_id))
        annotation_totals = session.exec(select(func.max(AnnotationRow.id), func.count(col(AnnotationRow.id)))).one()
        earlier_text_count = session.exec(select(func.count()).select_from(EarlierTextRow)).one()
        return {
            row.name: (row.id, *annotation_totals, earlier_text_count)
            for row in session.exec(select(DatasetRow).where(is_reviewable))
        }


def _load_submitted_documents(session: Session, dataset: str) -> list[StoredDocument]:
    return load_documents(session, DocumentRow.dataset_id == get_dataset_id(session, dataset), _IS_SUBMITTED)


def compute_dataset_agreement(workspace: Workspace, dataset: str, *, pair_intervals: bool = True) -> Agreement:
    """Compute inter-annotator agreement on `dataset`. Raise UserError if no document has two annotators."""

    def collect_submissions(stored: StoredDocument, annotations: DocumentAnnotations) -> DocumentSubmissions:
        submissions = dict(sorted(annotations.build_review_case().group_submissions().items()))
        event_annotators = frozenset(
            name for name in submissions if any(annotation.events is not None for annotation in submissions[name])
        )
        return DocumentSubmissions(
            stored.document.text,
            {name: overlay_annotations(*submissions[name]) for name in submissions},
            event_annotators,
        )

    with workspace.db.read() as session:
        documents = _load_submitted_documents(session, dataset)
        annotations = load_annotations(session, documents)
    agreement = compute_agreement(
        (collect_submissions(stored, annotations[stored.key]) for stored in documents), pair_intervals=pair_intervals
    )
    if not agreement.documents:
        raise UserError(f"No document in '{dataset}' has been submitted by two annotators yet.")
    return agreement


def _get_review_state(annotations: DocumentAnnotations) -> str:
    case = annotations.build_review_case()
    if case.has_differences():
        return "differs"
    if case.is_adjudicated():
        return "settled"
    return "waiting" if annotations.is_awaiting_submitters() else "agreed"


def list_review_items(
    workspace: Workspace, dataset: str, cache: dict[int, tuple[tuple[int, int], ReviewItem]]
) -> list[ReviewItem]:
    """List the submitted or flagged documents in file order. `cache` keeps an item until its labels or text change."""
    with workspace.db.read() as session:
        in_dataset = DocumentRow.dataset_id == get_dataset_id(session, dataset)
        flags: dict[int, dict[str, str]] = defaultdict(dict)
        flag_query = (
            select(TaskItemRow.document_id, AssignmentRow.annotator, AssignmentRow.comment)
            .join(AssignmentRow)
            .join(DocumentRow)
        )
        for key, annotator, comment in session.exec(
            flag_query.where(in_dataset, col(AssignmentRow.comment).is_not(None))
        ):
            flags[key][annotator] = "\n".join(filter(None, (flags[key].get(annotator), comment)))
        is_listed = _IS_SUBMITTED | col(DocumentRow.id).in_(flags)
        fingerprint_query = select(DocumentRow.id, DocumentRow.version, func.max(AnnotationRow.id)).outerjoin(
            AnnotationRow
        )
        rows = session.exec(
            fingerprint_query.where(in_dataset, is_listed).group_by(col(DocumentRow.id)).order_by(col(DocumentRow.id))
        )
        fingerprints = {key: (version, annotation_id) for key, version, annotation_id in rows}
        stale_keys = [
            key for key, fingerprint in fingerprints.items() if key not in cache or cache[key][0] != fingerprint
        ]
        for start in range(0, len(stale_keys), _BATCH_SIZE):
            documents = load_documents(session, col(DocumentRow.id).in_(stale_keys[start : start + _BATCH_SIZE]))
            annotations = load_annotations(session, documents)
            for stored in documents:
                document, document_annotations = stored.document, annotations[stored.key]
                title = document.title or truncate_text(document.text) or document.id
                annotators = sorted(document_annotations.build_review_case().group_submissions())
                state = _get_review_state(document_annotations) if annotators else "waiting"
                item = ReviewItem(document.id, title, annotators, state, {})
                cache[stored.key] = (fingerprints[stored.key], item)
    return [replace(cache[key][1], flags=flags[key]) if key in flags else cache[key][1] for key in fingerprints]


def find_review_context_id(workspace: Workspace, stored: StoredDocument, curator: str | None = None) -> ContextId:
    """Return the id of the context that starts from the document's current gold and submissions.

    With `curator`, return the context of their last review if it has unsubmitted edits, or if its Submit is current.
    """
    with workspace.db.read() as session:
        annotations = load_annotations(session, [stored])[stored.key]
        submission_count, adjudication_count = (
            len(annotations.filter_by_kind(kind)) for kind in (AnnotationKind.SUBMISSION, AnnotationKind.ADJUDICATION)
        )
        draft_query = select(DraftRow).filter_by(document_id=stored.key, annotator=curator)
        draft_query = draft_query.where(col(DraftRow.desk).startswith(ContextKind.REVIEW))
        if draft := session.exec(draft_query.order_by(col(DraftRow.id).desc())).first():
            context_id = ContextId(draft.desk)
            newest_query = select(AnnotationRow.desk, AnnotationRow.annotator).filter_by(document_id=stored.key)
            newest = session.exec(newest_query.order_by(col(AnnotationRow.id).desc())).first()
            is_current = newest == (context_id, curator) and context_id.submission_count == submission_count
            if is_current or not draft.submitted:
                return context_id
    return ContextId.for_review(submission_count, adjudication_count)


def is_review_outdated(workspace: Workspace, stored: StoredDocument, context_id: ContextId) -> bool:
    """Return whether the document has had a submission, or an adjudication elsewhere, since `context_id` began."""
    with workspace.db.read() as session:
        is_elsewhere = AnnotationRow.desk != context_id
        query = select(AnnotationRow.kind).where(AnnotationRow.document_id == stored.key, is_elsewhere)
        counts = Counter(session.exec(query))
    return context_id != ContextId.for_review(counts[AnnotationKind.SUBMISSION], counts[AnnotationKind.ADJUDICATION])


def _load_assignments(session: Session, dataset: str) -> list[tuple[int, str, AssignmentRow]]:
    query = select(TaskItemRow.document_id, TaskRow.desk, AssignmentRow).select_from(AssignmentRow).join(TaskItemRow)
    query = query.join(TaskRow, col(TaskRow.id) == AssignmentRow.task_id)
    return list(session.exec(query.where(TaskRow.dataset_id == get_dataset_id(session, dataset))))


def compute_annotator_statistics(workspace: Workspace, dataset: str) -> list[AnnotatorStatistics]:
    """Compute the statistics of each annotator of `dataset`, sorted by name."""
    with workspace.db.read() as session:
        by_annotator = defaultdict(list)
        for _, _, assignment in _load_assignments(session, dataset):
            by_annotator[assignment.annotator].append(assignment)
    return [_summarize_assignments(name, assignments) for name, assignments in sorted(by_annotator.items())]


def _summarize_assignments(annotator: str, assignments: list[AssignmentRow]) -> AnnotatorStatistics:
    submitted = [assignment for assignment in assignments if assignment.state == AssignmentState.SUBMITTED]
    return AnnotatorStatistics(
        annotator=annotator,
        submitted=len(submitted),
        skipped=sum(assignment.state == AssignmentState.SKIPPED for assignment in assignments),
        seconds=median(assignment.seconds for assignment in submitted) if submitted else None,
        assisted=sum(assignment.unchanged is not None for assignment in submitted),
        unchanged=sum(bool(assignment.unchanged) for assignment in submitted),
    )


def compute_anchoring_bias(workspace: Workspace, dataset: str, run: str) -> tuple[dict[str, AnchoringBias], bool]:
    """Compare `blind` and `assisted` submissions with `run`. Also return whether they are of the same documents.

    If any document was annotated under both conditions, only such documents are counted.
    """
    with workspace.db.read() as session:
        documents = {stored.key: stored for stored in _load_submitted_documents(session, dataset)}
        run_row = find_dataset_run(session, run, list(documents.values()))
        proposals = load_latest_predictions(session, run_row, list(documents.values()))
        seconds = {
            (key, context_id, assignment.annotator): assignment.seconds
            for key, context_id, assignment in _load_assignments(session, dataset)
        }
        tasks = session.exec(select(TaskRow).where(TaskRow.dataset_id == run_row.dataset_id)).all()
        conditions = {task.desk: "assisted" for task in tasks if task.run_id == run_row.id}
        conditions |= {task.desk: "blind" for task in tasks if not get_task_settings(task).run}
        annotation_rows = session.exec(
            select(AnnotationRow).where(col(AnnotationRow.desk).in_(conditions)).order_by(col(AnnotationRow.id))
        )
        latest = {
            (row.document_id, row.desk, row.annotator or ""): row
            for row in annotation_rows
            if row.document_id in proposals
        }
    shared_keys = set.intersection(
        *(
            {key for key, context_id, _ in latest if conditions[context_id] == condition}
            for condition in ("blind", "assisted")
        )
    )
    counts: dict[str, dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    durations = defaultdict(list)
    for (key, context_id, annotator), annotation_row in latest.items():
        if key in shared_keys or not shared_keys:
            sources = {
                "run": proposals[key][0].labels,
                "person": documents[key].parse_labels(annotation_row.labels, annotation_row.version),
            }
            compares_events = "events" in get_run_settings(run_row).layers and "events" in json.loads(
                annotation_row.covers or "[]"
            )
            counts[conditions[context_id]][key] += count_overlap(
                *SourceComparison(sources).sources.values(), events=compares_events
            )
            durations[conditions[context_id]].append(seconds.get((key, context_id, annotator), 0))
    bias_by_condition = {
        condition: AnchoringBias(
            len(durations[condition]),
            median(durations[condition]),
            compute_agreement_metrics(list(counts[condition].values()), intervals=True),
        )
        for condition in sorted(counts, reverse=True)
    }
    return bias_by_condition, bool(shared_keys)


def list_assisting_runs(workspace: Workspace, dataset: str) -> list[str]:
    """List the names of the runs that tasks on `dataset` start from."""
    with workspace.db.read() as session:
        query = select(RunRow.name).join(TaskRow).where(TaskRow.dataset_id == get_dataset_id(session, dataset))
        return sorted(set(session.exec(query)))
