"""Annotation tasks: their settings, their creation, and the order of their queues."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from statistics import fmean
from time import time
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import insert
from sqlmodel import Session, col, func, or_, select

from whenwhy.backend.errors import UserError, make_unknown_name_error
from whenwhy.backend.labels.comparison import SourceComparison
from whenwhy.backend.labels.schema import FrozenModel, Labels, Layer
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation.context_id import ContextId
from whenwhy.backend.workspace.documents import StoredDocument, get_dataset_id, load_documents
from whenwhy.backend.workspace.kinds import AssignmentState
from whenwhy.backend.workspace.predictions import find_run, get_run_settings, load_latest_predictions
from whenwhy.backend.workspace.runs.selection import get_requested_keys
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.db.tables import DatasetRow, DocumentRow, PredictionRow, RunRow
from whenwhy.db.tables.team import AssignmentRow, TaskItemRow, TaskRow

QueueOrder = Literal["file", "random", "doubt", "disagreement"]
_MAX_COMPARED_RUNS = 4


class TaskSettings(FrozenModel):
    """The settings that a curator chooses for a task."""

    layers: tuple[Layer, ...] = ("temporal",)
    guidelines: Annotated[str, Field(max_length=20_000)] = ""
    annotators: Annotated[int, Field(ge=1, le=100)] = 1
    """The number of annotators per document."""
    by_majority: bool = False
    """Whether what more than half of the annotators agree on is gold. Otherwise all must agree."""
    people: tuple[str, ...] = ()
    """The annotators who are admitted. If it is empty, all are."""
    run: str | None = None
    """The name, when the task was created, of the run whose proposals it starts from. None for a blind task."""
    order: QueueOrder = "file"

    def admits_annotator(self, annotator: str) -> bool:
        """Return whether `annotator` may work on the task."""
        return not self.people or annotator in self.people


@dataclass(frozen=True)
class Task:
    """An open task and its progress."""

    name: str
    dataset: str
    context_id: ContextId
    settings: TaskSettings
    documents: int
    submitted: int
    """The number of submissions. The task requires `documents` times `settings.annotators`."""
    missing_proposal_count: int = 0
    """The number of documents that have no proposal. It is 0 for a blind task."""


@dataclass(frozen=True)
class ProposalCoverage:
    """The keys of a dataset's documents, partitioned by whether a run has a proposal for them."""

    proposed: set[int]
    pending: set[int]
    """Documents that the run's active job has yet to predict."""
    missing: set[int]


def get_task_settings(task: TaskRow) -> TaskSettings:
    """Parse the stored settings of `task`."""
    return TaskSettings.model_validate_json(task.settings)


def create_task(
    workspace: Workspace,
    name: str,
    dataset: str,
    settings: TaskSettings,
    *,
    documents: Collection[int] | None = None,
    include_missing_proposals: bool = False,
) -> None:
    """Create a task on the documents with the keys `documents`, or on all that the dataset has now.

    An assisted task omits documents with no existing or pending proposal, unless `include_missing_proposals` is set.
    """
    if not settings.layers:
        raise UserError("A task needs at least one layer to annotate.")
    if 0 < len(settings.people) < settings.annotators:
        raise UserError(
            f"Each document is to get {settings.annotators} annotators, but only {len(settings.people)} are named."
        )
    with workspace.db.read() as session:
        dataset_id = get_dataset_id(session, dataset)
        run = find_run(session, settings.run) if settings.run else None
        if run and run.dataset_id != dataset_id:
            raise UserError(f"The run '{run.name}' is on another dataset.")
        if run and not {*get_run_settings(run).layers} & {*settings.layers}:
            raise UserError(f"The run '{run.name}' proposes nothing for these layers.")
        key_query = select(DocumentRow.id).where(DocumentRow.dataset_id == dataset_id).order_by(col(DocumentRow.id))
        requested_keys = None if documents is None else set(documents)
        keys = [key for key in session.exec(key_query) if requested_keys is None or key in requested_keys]
        if run and keys and not include_missing_proposals:
            missing_keys = _compute_coverage(session, run, settings.layers).missing
            keys = [key for key in keys if key not in missing_keys]
            if not keys:
                raise UserError(f"The run '{run.name}' has no proposal for any of these documents.")
        keys = _sort_queue(session, dataset_id, keys, settings, run)
    if not keys:
        raise UserError("There are no documents for this task.")
    with workspace.db.write() as session:
        if session.exec(select(TaskRow).where(TaskRow.name == name)).first():
            raise UserError(f"There is already a task '{name}'. Use a new name.")
        context_id, name = ContextId.for_new_task(), validate_name("A task's", name)
        task = TaskRow(
            name=name,
            dataset_id=dataset_id,
            run_id=run.id if run else None,
            desk=context_id,
            settings=settings.to_json(),
        )
        session.add(task)
        session.flush()
        rows = [
            {"created": time(), "task_id": task.id, "document_id": key, "rank": rank} for rank, key in enumerate(keys)
        ]
        session.exec(insert(TaskItemRow), params=rows)


def get_proposal_coverage(workspace: Workspace, run_name: str, layers: Collection[Layer]) -> ProposalCoverage:
    """Return which documents of the run's dataset have a proposal for any of `layers`."""
    with workspace.db.read() as session:
        return _compute_coverage(session, find_run(session, run_name), layers)


def _compute_coverage(session: Session, run: RunRow, layers: Collection[Layer]) -> ProposalCoverage:
    all_keys = set(session.exec(select(DocumentRow.id).where(DocumentRow.dataset_id == run.dataset_id)))
    proposed = set(session.exec(_select_proposed_keys(run.id, layers)))
    pending: set[int] = set()
    job = job_queue.get_latest_job(session, run.id)
    if job and job.is_active:
        requested_keys = get_requested_keys(session, run)
        pending = (all_keys if requested_keys is None else set(requested_keys)) - proposed
    return ProposalCoverage(proposed, pending, all_keys - proposed - pending)


def _select_proposed_keys(run_id: int | None, layers: Collection[Layer]) -> Any:
    """Build a query for the documents whose prediction succeeded, or has items in `layers` despite failing."""
    has_items = (func.json_array_length(PredictionRow.body, f"$.labels.{layer}") > 0 for layer in layers)
    is_proposal = or_(PredictionRow.status == "ok", *has_items)
    return select(PredictionRow.document_id).where(PredictionRow.run_id == run_id, is_proposal)


def _count_missing_proposals(session: Session, task: TaskRow) -> int:
    settings = get_task_settings(task)
    if not settings.run:
        return 0
    is_missing = col(TaskItemRow.document_id).not_in(_select_proposed_keys(task.run_id, settings.layers))
    return session.exec(select(func.count()).where(TaskItemRow.task_id == task.id, is_missing)).one()


def _sort_queue(
    session: Session, dataset_id: int, keys: list[int], settings: TaskSettings, run: RunRow | None
) -> list[int]:
    """Return the document `keys` in the order that `settings.order` selects."""
    if settings.order in ("file", "random"):
        return keys if settings.order == "file" else random.sample(keys, len(keys))
    other_runs = [other for other in _load_proposing_runs(session, dataset_id, settings.layers) if other is not run]
    required_run_count = 1 if settings.order == "doubt" else 2
    runs = ([run, *other_runs] if run else other_runs)[: 1 if settings.order == "doubt" else _MAX_COMPARED_RUNS]
    if len(runs) < required_run_count:
        raise UserError(
            f"Ordering by {settings.order} needs {'a run' if required_run_count == 1 else 'two runs'} of these layers."
        )
    documents: Sequence[StoredDocument] = load_documents(session, DocumentRow.dataset_id == dataset_id)
    predictions_by_run = [load_latest_predictions(session, compared_run, documents) for compared_run in runs]
    compute_priority = _compute_uncertainty if settings.order == "doubt" else _compute_disagreement
    scores = {
        key: compute_priority(
            [predictions[key][0].labels for predictions in predictions_by_run if key in predictions], settings.layers
        )
        for key in keys
    }
    if not any(scores.values()) and settings.order == "doubt":
        raise UserError("The run gives no confidences, so there is no doubt to order by.")
    return sorted(keys, key=lambda key: -scores[key])


def _load_proposing_runs(session: Session, dataset_id: int, layers: Collection[Layer]) -> list[RunRow]:
    """Load the dataset's runs that propose any of `layers`, newest first."""
    runs = session.exec(select(RunRow).where(RunRow.dataset_id == dataset_id).order_by(col(RunRow.id).desc()))
    return [
        run for run in runs if (settings := get_run_settings(run)).input != "screen" and {*settings.layers} & {*layers}
    ]


def list_proposing_runs(workspace: Workspace, dataset: str, layers: Collection[Layer]) -> list[str]:
    """List the names of the runs on `dataset` that propose any of `layers`, newest first."""
    with workspace.db.read() as session:
        return [run.name for run in _load_proposing_runs(session, get_dataset_id(session, dataset), layers)]


def suggest_task_name(workspace: Workspace, dataset: str) -> str:
    """Return an unused task name of the form `DATASET N`."""
    with workspace.db.read() as session:
        existing_names = set(session.exec(select(TaskRow.name)))
    return next(name for number in count(1) if (name := f"{dataset[:90]} {number}") not in existing_names)


def _compute_uncertainty(proposals: Sequence[Labels], layers: Sequence[Layer]) -> float:
    items = (item for labels in proposals for layer in layers for item in getattr(labels, layer) or ())
    return fmean([1 - item.confidence for item in items if item.confidence is not None] or [0])


def _compute_disagreement(proposals: Sequence[Labels], layers: Sequence[Layer]) -> float:
    """Return the mean Jaccard distance between the items of each pair of `proposals`."""
    aligned_labels = SourceComparison({str(index): labels for index, labels in enumerate(proposals)}).sources.values()
    keys = [
        {(layer, item.key) for layer in layers for item in getattr(source_labels, layer) or ()}
        for source_labels in aligned_labels
    ]
    return fmean(
        [len(first ^ second) / len(first | second) for first, second in combinations(keys, 2) if first | second] or [0]
    )


def list_tasks(workspace: Workspace) -> list[Task]:
    """List the open tasks, newest first."""
    item_count = select(func.count()).where(TaskItemRow.task_id == TaskRow.id).scalar_subquery()
    submission_count = (
        select(func.count())
        .where(AssignmentRow.task_id == TaskRow.id, AssignmentRow.state == AssignmentState.SUBMITTED)
        .scalar_subquery()
    )
    query = (
        select(TaskRow, DatasetRow.name, item_count, submission_count)
        .join(DatasetRow)
        .where(~col(TaskRow.closed))
        .order_by(col(TaskRow.id).desc())
    )
    with workspace.db.read() as session:
        return [
            Task(
                row.name,
                dataset,
                ContextId(row.desk),
                get_task_settings(row),
                document_count,
                submitted,
                _count_missing_proposals(session, row),
            )
            for row, dataset, document_count, submitted in session.exec(query).all()
        ]


def close_task(workspace: Workspace, name: str) -> None:
    """Remove the task `name` from all queues. Its submissions, flags and history are kept."""
    with workspace.db.write() as session:
        task = session.exec(select(TaskRow).where(TaskRow.name == name)).first()
        if not task:
            raise make_unknown_name_error("task", name, session.exec(select(TaskRow.name)))
        task.closed = True
