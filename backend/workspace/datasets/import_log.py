"""Recording what each import stored, and undoing a dataset's last import."""

import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, col, delete, func, select

from whenwhy.backend.errors import UserError, format_count
from whenwhy.backend.workspace.datasets.dependencies import count_rows, list_blockers, list_tasks, load_unfinished_runs
from whenwhy.backend.workspace.datasets.import_plan import EXTENSIBLE_COLUMNS, ImportPlan
from whenwhy.backend.workspace.documents import among_keys, get_dataset_id
from whenwhy.backend.workspace.predictions import get_run_settings
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.bulk import update_unchanged
from whenwhy.db.tables import AnnotationRow, DatasetRow, DocumentRow, EarlierTextRow, EditRow, PredictionRow, RunRow
from whenwhy.db.tables.evaluation import FrozenLabelsRow, FrozenRow, NoteRow, ScoreBlockRow
from whenwhy.db.tables.imports import ImportRow
from whenwhy.db.tables.team import TaskRow


@dataclass(frozen=True)
class ImportSummary:
    """An import, described for display."""

    key: int
    description: str
    changes: list[str]
    """What it added, as counts such as `2 documents`."""


def record_import(
    session: Session,
    plan: ImportPlan,
    dataset_key: int,
    document_keys: Mapping[str, int],
    run_key: int | None,
    *,
    created_dataset: bool,
    created_run: bool,
) -> None:
    """Log the import of `plan`, in the transaction that has just stored it. `document_keys` is by document id."""
    new_documents, extended_documents = plan.new_documents, plan.extended_documents
    previous_values = [
        {"id": columns["id"]} | {name: columns[f"old_{name}"] for name in EXTENSIBLE_COLUMNS}
        for columns in extended_documents
    ]
    checksums = {
        document_keys[columns["name"]]: _compute_checksum(columns["title"], columns["questions"])
        for columns in (*new_documents, *extended_documents)
    }
    session.add(
        ImportRow(
            dataset_id=dataset_key,
            run_id=run_key,
            source=str(plan.source),
            file_names=plan.file_names,
            created_dataset=created_dataset,
            created_run=created_run,
            last_document_id=_get_last_id(session, DocumentRow),
            document_count=len(new_documents),
            last_claim_id=_get_last_id(session, AnnotationRow),
            claim_count=0 if run_key else plan.new_labels,
            last_prediction_id=_get_last_id(session, PredictionRow),
            prediction_count=plan.new_labels if run_key else 0,
            previous_values=json.dumps(previous_values),
            checksums=json.dumps(checksums),
        )
    )


def get_last_import(workspace: Workspace, dataset: str) -> ImportSummary | None:
    """Return the import that `undo_last_import` would undo, if there is one."""
    with workspace.db.read() as session:
        row = _find_last_import(session, dataset)
        return _summarize_import(row) if row else None


def undo_last_import(workspace: Workspace, dataset: str, expected_key: int | None = None) -> ImportSummary:
    """Remove what the dataset's last import added, and restore the documents that it extended.

    Raises a UserError if later work depends on it, or if `expected_key` is given and names another import.
    """
    with workspace.db.write() as session:
        row = _find_last_import(session, dataset)
        if row is None:
            raise UserError(f"The dataset '{dataset}' has no import to undo.")
        if expected_key not in (None, row.id):
            raise UserError("Nothing was undone, because the dataset's last import is now another one.")
        summary = _summarize_import(row)
        if dependents := _list_dependents(session, row):
            raise UserError(
                f"Cannot undo {summary.description}, because later work depends on it: {', '.join(dependents)}."
            )
        _revert_import(session, row)
    return summary


def _compute_checksum(title: str, questions: str) -> int:
    return zlib.crc32(f"{title}\n{questions}".encode())


def _get_last_id(session: Session, table: Any) -> int:
    return session.exec(select(func.max(table.id))).one() or 0


def _get_id_range(last_id: int, row_count: int) -> range:
    return range(last_id - row_count + 1, last_id + 1)


def _find_last_import(session: Session, dataset: str) -> ImportRow | None:
    query = select(ImportRow).where(ImportRow.dataset_id == get_dataset_id(session, dataset))
    return session.exec(query.order_by(col(ImportRow.id).desc()).limit(1)).first()


def _summarize_import(row: ImportRow) -> ImportSummary:
    counts = {"document": row.document_count, "label set": row.claim_count, "prediction": row.prediction_count}
    changes = [format_count(count, noun) for noun, count in counts.items() if count]
    if extended_count := len(json.loads(row.previous_values)):
        documents = format_count(extended_count, "document")
        changes.append(f"the titles, dates, splits, questions or meta fields that it added to {documents}")
    return ImportSummary(row.id, f"the import of {row.file_names} as {row.source}", changes)


def _load_editable_columns(session: Session, keys: Collection[int]) -> dict[int, Any]:
    """Return the current `EXTENSIBLE_COLUMNS` of each of the documents `keys` that still exists."""
    query = select(DocumentRow.id).add_columns(*(getattr(DocumentRow, name) for name in EXTENSIBLE_COLUMNS))
    return {row.id: row for row in session.connection().execute(query.where(among_keys(DocumentRow.id, keys)))}


def _list_dependents(session: Session, row: ImportRow) -> list[str]:
    """Describe the later work that an undo would delete, or would leave without its questions or its run."""
    checksums = {int(key): checksum for key, checksum in json.loads(row.checksums).items()}
    current = _load_editable_columns(session, checksums)
    new_keys = list(_get_id_range(row.last_document_id, row.document_count))
    # Later work on a document that gained questions may answer them.
    keys = new_keys + [
        previous["id"]
        for previous in json.loads(row.previous_values)
        if previous["id"] in current and previous["questions"] != current[previous["id"]].questions
    ]

    def count_later(table: Any, document_keys: list[int]) -> int:
        return count_rows(session, table, among_keys(table.document_id, document_keys), table.created > row.created)

    counts = {
        "submission": count_rows(
            session, AnnotationRow, among_keys(AnnotationRow.document_id, keys), AnnotationRow.id > row.last_claim_id
        ),
        "edit": count_later(EditRow, keys),
        "note": count_later(NoteRow, new_keys),
        "corrected text": count_later(EarlierTextRow, new_keys),
        "changed title or question list": sum(
            _compute_checksum(columns.title, columns.questions) != checksums[key] for key, columns in current.items()
        ),
    }
    later_predictions = select(PredictionRow.run_id).where(
        PredictionRow.id > row.last_prediction_id,
        among_keys(PredictionRow.document_id, keys) | (col(PredictionRow.run_id) == row.run_id),
    )
    later_frozen = select(FrozenLabelsRow.frozen_id).where(
        among_keys(FrozenLabelsRow.document_id, keys), FrozenLabelsRow.created > row.created
    )
    run_names = session.exec(select(RunRow.name).where(col(RunRow.id).in_(later_predictions))).all()
    frozen_names = session.exec(select(FrozenRow.name).where(col(FrozenRow.id).in_(later_frozen))).all()
    dependents = [
        *(format_count(count, noun) for noun, count in counts.items() if count),
        *(f"predictions of the run '{name}'" for name in run_names),
        *(f"the frozen gold '{name}'" for name in frozen_names),
        *list_blockers(session, row.dataset_id, keys),
        *list_tasks(session, row.dataset_id, new_keys, closed=True),
        *_list_run_dependents(session, row),
    ]
    return list(dict.fromkeys(dependents))


def _list_run_dependents(session: Session, row: ImportRow) -> list[str]:
    """Describe the open tasks and the unfinished runs that use the run that the import added to."""
    if row.run_id is None:
        return []
    source = f"run:{session.get_one(RunRow, row.run_id).name}"
    task_names = session.exec(select(TaskRow.name).where(TaskRow.run_id == row.run_id, ~col(TaskRow.closed))).all()
    unfinished = load_unfinished_runs(session, row.dataset_id)
    return [f"the open task '{name}'" for name in task_names] + [
        f"the unfinished run '{run.name}'"
        for run, _ in unfinished
        if run.id == row.run_id or get_run_settings(run).input == source
    ]


def _revert_import(session: Session, row: ImportRow) -> None:
    previous_values = {previous["id"]: previous for previous in json.loads(row.previous_values)}
    restored = [
        previous_values[key] | {f"old_{name}": getattr(columns, name) for name in EXTENSIBLE_COLUMNS}
        for key, columns in _load_editable_columns(session, previous_values).items()
    ]
    update_unchanged(session, DocumentRow, restored, EXTENSIBLE_COLUMNS)
    id_ranges: dict[Any, range] = {
        PredictionRow: _get_id_range(row.last_prediction_id, row.prediction_count),
        AnnotationRow: _get_id_range(row.last_claim_id, row.claim_count),
        DocumentRow: _get_id_range(row.last_document_id, row.document_count),
    }
    for table, ids in id_ranges.items():
        session.exec(delete(table).where(table.id >= ids.start, table.id < ids.stop))

    # A cached score's fingerprint holds only the number of predictions and the length of the questions,
    # so it would still match after different ones were imported.
    stale_runs = select(RunRow.id).where(RunRow.dataset_id == row.dataset_id if restored else RunRow.id == row.run_id)
    session.exec(delete(ScoreBlockRow).where(col(ScoreBlockRow.run_id).in_(stale_runs)))

    session.exec(delete(ImportRow).filter_by(id=row.id))
    if row.created_run:
        session.exec(delete(RunRow).filter_by(id=row.run_id))
    content_tables = (DocumentRow, RunRow, TaskRow, FrozenRow)
    if row.created_dataset and not any(
        count_rows(session, content_table, content_table.dataset_id == row.dataset_id)
        for content_table in content_tables
    ):
        session.exec(delete(DatasetRow).filter_by(id=row.dataset_id))
