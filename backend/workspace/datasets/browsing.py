"""Browsing, renaming and deleting datasets and their documents."""

import json
from dataclasses import dataclass, field
from typing import Any

from sqlmodel import Session, col, delete, func, select, union

from whenwhy.backend.errors import UserError, format_count
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.workspace.datasets.dependencies import count_rows, list_blockers, list_tasks, require_no_blockers
from whenwhy.backend.workspace.documents import (
    GALLERY,
    PLAYGROUND,
    build_search_condition,
    filter_by_documents,
    get_dataset_id,
    load_document,
    load_documents,
)
from whenwhy.backend.workspace.evaluation import frozen_gold
from whenwhy.backend.workspace.kinds import AnnotationKind
from whenwhy.backend.workspace.sources import load_annotations
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.db.tables import AnnotationRow, DatasetRow, DocumentRow, DraftRow, EditRow, PredictionRow, RunRow
from whenwhy.db.tables.evaluation import FrozenLabelsRow, FrozenRow, NoteRow
from whenwhy.db.tables.team import TaskItemRow, TaskRow

PAGE_SIZE = 25
_DOCUMENT_KEY = col(DocumentRow.id)
_ANNOTATIONS = select(AnnotationRow.id).where(AnnotationRow.document_id == _DOCUMENT_KEY)
_HAS_WORK = (
    _ANNOTATIONS.where(AnnotationRow.kind != AnnotationKind.REFERENCE).exists()
    | select(DraftRow.id).where(DraftRow.document_id == _DOCUMENT_KEY).exists()
)
FILTERS: dict[str, list[Any]] = {
    "All documents": [],
    "Worked on": [_HAS_WORK],
    "Not worked on": [~_HAS_WORK],
    "With reference labels": [_ANNOTATIONS.where(AnnotationRow.kind == AnnotationKind.REFERENCE).exists()],
    "With no labels": [~_ANNOTATIONS.exists(), ~_HAS_WORK],
}


@dataclass(frozen=True)
class DocumentSummary:
    """A document with its labels and the annotators who have worked on it."""

    document: Document
    labels: Labels
    annotators: tuple[str, ...] = ()


@dataclass(frozen=True)
class DocumentPage:
    """One page of search results. `matches` counts the documents on all `pages`."""

    matches: int
    number: int
    pages: int
    documents: list[DocumentSummary]
    """The documents of this page, each with its gold labels."""


@dataclass(frozen=True)
class DatasetRowCounts:
    """The rows that would be deleted with a dataset or a document, counted by their display noun."""

    imported: dict[str, int]
    by_models: dict[str, int]
    by_people: dict[str, int]
    dependents: list[str] = field(default_factory=list)
    """The runs, closed tasks and frozen gold versions that it is part of, by name."""
    blockers: list[str] = field(default_factory=list)
    """The open tasks and unfinished runs that forbid deleting it."""

    @property
    def lines(self) -> list[str]:
        counts = self.imported | self.by_people | self.by_models
        return [format_count(number, noun) for noun, number in counts.items() if number]

    @property
    def has_work(self) -> bool:
        return any(self.by_people.values())


def browse_documents(
    workspace: Workspace, dataset: str, *, search: str = "", only: str = "All documents", page: int = 1
) -> DocumentPage:
    """Return a `page` of the documents that match `search` and the filter `only`.

    They are in import order, or newest first in the playground.
    """
    with workspace.db.read() as session:
        where = (
            DocumentRow.dataset_id == get_dataset_id(session, dataset),
            build_search_condition(search),
            *FILTERS[only],
        )
        # One pass over the dataset gives both the count and the page.
        keys_json = session.exec(select(func.json_group_array(_DOCUMENT_KEY)).where(*where)).one()
        keys = sorted(json.loads(keys_json), reverse=dataset == PLAYGROUND)
        page_count = max(1, -(-len(keys) // PAGE_SIZE))
        page_number = min(max(page, 1), page_count)
        documents = load_documents(
            session, _DOCUMENT_KEY.in_(keys[(page_number - 1) * PAGE_SIZE : page_number * PAGE_SIZE])
        )
        annotations = load_annotations(session, documents)
        drafts = select(DraftRow.document_id, DraftRow.annotator).where(
            filter_by_documents(DraftRow.document_id, documents)
        )
        annotator_pairs = {
            *session.exec(drafts),
            *((key, annotator) for key, history in annotations.items() for _, annotator, _ in history.rows),
        }
    summaries = []
    for stored in documents[::-1] if dataset == PLAYGROUND else documents:
        annotators = sorted(annotator for key, annotator in annotator_pairs if key == stored.key and annotator)
        summaries.append(DocumentSummary(stored.document, annotations[stored.key].derive_gold(), tuple(annotators)))
    return DocumentPage(len(keys), page_number, page_count, summaries)


def list_sources(workspace: Workspace, dataset: str) -> list[str]:
    """Return every label source of `dataset` that can be exported."""
    with workspace.db.read() as session:
        dataset_key = get_dataset_id(session, dataset)
        annotator_queries = (
            select(table.annotator).join(DocumentRow).where(DocumentRow.dataset_id == dataset_key)
            for table in (AnnotationRow, DraftRow)
        )
        annotators = sorted(filter(None, session.connection().scalars(union(*annotator_queries))))
        runs = session.exec(
            select(RunRow.name).where(RunRow.dataset_id == dataset_key).order_by(col(RunRow.id).desc())
        ).all()
    named_sources = (*(f"annotator:{name}" for name in annotators), *(f"run:{name}" for name in runs))
    return ["gold", "reference", *frozen_gold.list_frozen_sources(workspace, dataset), *named_sources]


def rename_dataset(workspace: Workspace, dataset: str, name: str) -> None:
    """Rename `dataset` to `name`, or raise a UserError if `name` is invalid or in use."""
    with workspace.db.write() as session:
        row = session.get_one(DatasetRow, get_dataset_id(session, dataset))
        if name != dataset and session.exec(select(DatasetRow).where(DatasetRow.name == name)).first():
            raise UserError(f"There is already a dataset '{name}'.")
        row.name = validate_name("A dataset's", name)


def count_dataset_rows(workspace: Workspace, dataset: str) -> DatasetRowCounts:
    """Return what deleting `dataset` would delete with it, and what forbids that."""
    with workspace.db.read() as session:
        return _count_dataset_rows(session, get_dataset_id(session, dataset))


def delete_dataset(workspace: Workspace, dataset: str, confirmed_counts: DatasetRowCounts) -> None:
    """Delete `dataset` with all its rows, unless users have changed it since `confirmed_counts`."""
    with workspace.db.write() as session:
        key = get_dataset_id(session, dataset)
        _require_deletable(_count_dataset_rows(session, key), confirmed_counts, "dataset")
        session.exec(delete(DatasetRow).where(col(DatasetRow.id) == key))


def count_document_rows(workspace: Workspace, key: int) -> DatasetRowCounts:
    """Return what deleting the document would delete with it, and what forbids that."""
    with workspace.db.read() as session:
        return _count_document_rows(session, key)


def delete_document(workspace: Workspace, key: int, confirmed_counts: DatasetRowCounts | None = None) -> None:
    """Delete a document with all its rows, unless users have changed it since `confirmed_counts`."""
    with workspace.db.write() as session:
        if count_rows(session, DocumentRow, DocumentRow.id == key):
            current = _count_document_rows(session, key)
            _require_deletable(current, confirmed_counts or current, "document")
            session.exec(delete(DocumentRow).filter_by(id=key))


def _require_deletable(current: DatasetRowCounts, confirmed_counts: DatasetRowCounts, noun: str) -> None:
    require_no_blockers(current.blockers)
    if (current.imported, current.by_people) != (confirmed_counts.imported, confirmed_counts.by_people):
        raise UserError(f"Nothing was deleted, because the {noun} has just changed. Check the new counts.")


def _list_dependents(session: Session, run_condition: Any, frozen_condition: Any) -> list[str]:
    run_names = session.exec(select(RunRow.name).where(run_condition)).all()
    frozen_names = session.exec(select(FrozenRow.name).where(frozen_condition)).all()
    return [f"the run '{name}'" for name in run_names] + [f"the frozen gold '{name}'" for name in frozen_names]


def _count_document_rows(session: Session, key: int) -> DatasetRowCounts:
    def count_dependent_rows(table: Any, *where: Any) -> int:
        return count_rows(session, table, table.document_id == key, *where)

    dataset_key = load_document(session, key).dataset_id
    is_reference = col(AnnotationRow.kind) == AnnotationKind.REFERENCE
    dependents = _list_dependents(
        session,
        col(RunRow.id).in_(select(PredictionRow.run_id).where(PredictionRow.document_id == key)),
        col(FrozenRow.id).in_(select(FrozenLabelsRow.frozen_id).where(FrozenLabelsRow.document_id == key)),
    )
    if session.get_one(DatasetRow, dataset_key).name == GALLERY:  # resetting an example also discards its live run
        blockers = list_tasks(session, dataset_key, [key], closed=False)
    else:
        blockers = list_blockers(session, dataset_key, [key])
    return DatasetRowCounts(
        {"reference label set": count_dependent_rows(AnnotationRow, is_reference)},
        {"prediction": count_dependent_rows(PredictionRow)},
        {
            "submission": count_dependent_rows(AnnotationRow, ~is_reference),
            "edit": count_dependent_rows(EditRow),
            "task item": count_dependent_rows(TaskItemRow),
            "frozen label set": count_dependent_rows(FrozenLabelsRow),
            "note": count_dependent_rows(NoteRow),
        },
        dependents + list_tasks(session, dataset_key, [key], closed=True),
        blockers,
    )


def _count_dataset_rows(session: Session, dataset_key: int) -> DatasetRowCounts:
    def count_dependent_rows(table: Any, *where: Any) -> int:
        query = select(func.count()).select_from(table).where(*where)
        if hasattr(table, "dataset_id"):
            return session.exec(query.where(table.dataset_id == dataset_key)).one()
        return session.exec(query.join(DocumentRow).where(DocumentRow.dataset_id == dataset_key)).one()

    is_reference = col(AnnotationRow.kind) == AnnotationKind.REFERENCE
    return DatasetRowCounts(
        {
            "document": count_dependent_rows(DocumentRow),
            "reference label set": count_dependent_rows(AnnotationRow, is_reference),
        },
        {"run": count_dependent_rows(RunRow), "prediction": count_dependent_rows(PredictionRow)},
        {
            "submission": count_dependent_rows(AnnotationRow, ~is_reference),
            "edit": count_dependent_rows(EditRow),
            "task": count_dependent_rows(TaskRow),
            "frozen gold version": count_dependent_rows(FrozenRow),
            "note": count_dependent_rows(NoteRow),
        },
        _list_dependents(session, RunRow.dataset_id == dataset_key, FrozenRow.dataset_id == dataset_key)
        + list_tasks(session, dataset_key, None, closed=True),
        list_blockers(session, dataset_key),
    )
