"""A run's scope: the payload of its job, the documents that it selects, and those that its method skipped."""

from collections.abc import Mapping
from typing import Any

from pydantic import model_validator
from sqlalchemy import insert
from sqlmodel import Session, col, delete, func, select

from whenwhy.backend.labels.predictions import Status
from whenwhy.backend.labels.schema import FrozenModel, Labels
from whenwhy.backend.sampling import sample_ids
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.documents import StoredDocument, load_documents
from whenwhy.backend.workspace.job_queue import Job
from whenwhy.backend.workspace.predictions import get_run_settings
from whenwhy.db.tables import DocumentRow, RunRow
from whenwhy.db.tables.core import SelectedDocumentRow, SkippedDocumentRow


class RunScope(FrozenModel):
    """The whole dataset, its first `limit` documents, a random `sample` of it, or one document as it was on screen."""

    limit: int | None = None
    sample: int | None = None
    document: int | None = None
    version: int = 1
    screen: Labels = Labels()
    fixed: Labels = Labels()
    """The labels that the user has set, which the method must keep."""
    refused: Labels = Labels()
    questions: tuple[str, ...] | None = None
    redo: tuple[Status, ...] = ("error",)
    """The statuses of the predictions to make again."""

    @model_validator(mode="before")
    @classmethod
    def _drop_removed_fields(cls, payload: Any) -> Any:
        """Ignore `replaces`, which the payloads in a workspace of format 0005 can have."""
        if isinstance(payload, dict):
            return {name: value for name, value in payload.items() if name != "replaces"}
        return payload


def parse_scope(job: Job | None) -> RunScope:
    """Return the scope of `job`. An imported run has no job, and covers the whole dataset."""
    return RunScope.model_validate_json(job.payload) if job else RunScope()


def store_selection(session: Session, run: RunRow, scope: RunScope) -> None:
    """Replace the run's selection with the documents that `scope.limit` or `scope.sample` selects now."""
    session.exec(delete(SelectedDocumentRow).where(col(SelectedDocumentRow.run_id) == run.id))
    query = select(DocumentRow.name, DocumentRow.id).where(DocumentRow.dataset_id == run.dataset_id)
    keys: list[int] = []
    if scope.sample:
        keys_by_id = dict(session.exec(query).all())
        keys = [keys_by_id[id_] for id_ in sample_ids(keys_by_id, scope.sample, get_run_settings(run).seed)]
    elif scope.limit:
        keys = [key for _, key in session.exec(query.order_by(col(DocumentRow.id)).limit(scope.limit))]
    if keys:
        session.exec(insert(SelectedDocumentRow), params=[{"run_id": run.id, "document_id": key} for key in keys])


def _select_keys(run: RunRow) -> Any:
    return select(SelectedDocumentRow.document_id).where(SelectedDocumentRow.run_id == run.id)


def get_requested_keys(session: Session, run: RunRow) -> list[int] | None:
    """Return the keys of the documents within the run's limit or sample, or None if it is on the whole dataset."""
    scope = parse_scope(job_queue.get_latest_job(session, run.id))
    if scope.document:
        return [scope.document]
    if scope.limit or scope.sample:
        return sorted(session.exec(_select_keys(run)))
    return None


def load_requested_documents(session: Session, run: RunRow, scope: RunScope) -> list[StoredDocument]:
    """Load the documents of a run on a dataset."""
    if scope.limit or scope.sample:
        return load_documents(session, col(DocumentRow.id).in_(_select_keys(run)))
    return load_documents(session, DocumentRow.dataset_id == run.dataset_id)


def store_skipped(session: Session, run: RunRow, reasons: Mapping[int, str]) -> None:
    """Replace the run's skipped documents with `reasons`, which maps a document's key to why it was skipped."""
    session.exec(delete(SkippedDocumentRow).where(col(SkippedDocumentRow.run_id) == run.id))
    if rows := [{"run_id": run.id, "document_id": key, "reason": reason} for key, reason in reasons.items()]:
        session.exec(insert(SkippedDocumentRow), params=rows)


def count_skipped(session: Session, run: RunRow) -> int:
    """Return the number of documents that the run's latest job skipped."""
    return session.exec(select(func.count()).where(SkippedDocumentRow.run_id == run.id)).one()


def list_skipped(session: Session, run_id: int, limit: int | None = None) -> dict[str, str]:
    """Return the reason for each of the run's first `limit` skipped documents, by document id."""
    query = select(DocumentRow.name, SkippedDocumentRow.reason).join(SkippedDocumentRow)
    query = query.where(SkippedDocumentRow.run_id == run_id).order_by(col(SkippedDocumentRow.document_id))
    return dict(session.exec(query.limit(limit)).all())
