"""Importing documents and labels. An import is planned without the write lock, then stored in one transaction."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

from sqlmodel import Session, col, func, select

from whenwhy.backend import formats
from whenwhy.backend.errors import UserError, format_count, truncate_text
from whenwhy.backend.formats import InputFile
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.workspace.datasets.dependencies import count_rows
from whenwhy.backend.workspace.datasets.import_log import record_import
from whenwhy.backend.workspace.datasets.import_plan import EXTENSIBLE_COLUMNS, ImportPlan, find_target_run, plan_import
from whenwhy.backend.workspace.documents import PLAYGROUND, StoredDocument, among_keys, get_dataset_id, load_documents
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.sources import Source
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.bulk import insert_all, update_unchanged
from whenwhy.db.tables import AnnotationRow, DatasetRow, DocumentRow, PredictionRow, RunRow
from whenwhy.db.tables.imports import ImportRow

ImportProgressCallback = Callable[[int, int, int], None]
"""Called with the number of records read, the number of bytes read and the total number of bytes."""
_MAX_RETRIES = 8


class StalePlanError(UserError):
    """The dataset changed between planning an import and storing it."""

    def __init__(self, plan: ImportPlan) -> None:
        super().__init__(f"The dataset '{plan.dataset}' changed while the files were read, so nothing was stored.")


@dataclass(frozen=True)
class ImportOptions:
    """The target dataset and source of an import, and how to read its files."""

    dataset: str
    source: str = "reference"
    format_name: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    add_documents: bool = False
    """Whether a run's import may add documents to a dataset that already has some."""


def preview_import(
    workspace: Workspace,
    files: Sequence[InputFile],
    options: ImportOptions,
    watch: ImportProgressCallback = lambda *_: None,
) -> ImportPlan:
    """Read and validate `files`, and return the plan without storing it. `watch` receives the progress."""
    source, tracked_files, notes = Source.parse_writable(options.source), _ReadProgress(files), list[str]()
    records = formats.read_records(
        tracked_files,
        options.format_name,
        columns=options.columns,
        limit=options.limit,
        source=options.source,
        warn=notes.append,
    )
    with workspace.db.read() as session:
        plan = plan_import(
            session,
            records,
            options.dataset,
            source,
            lambda record_count: watch(record_count, tracked_files.bytes_read, tracked_files.total_bytes),
            add_documents=options.add_documents,
        )
    if not plan.entries:
        location = f" in {truncate_text(', '.join(file.name for file in files[:5]), 300)}" if files else " to read"
        raise UserError(" ".join([f"There are no documents{location}.", *notes]))
    plan.notes[:0] = notes
    # A path that is not UTF-8 holds surrogates, which SQLite refuses.
    first_name = Path(files[0].name).name.encode(errors="replace").decode()
    plan.file_names = (
        first_name if len(files) == 1 else f"{first_name} and {format_count(len(files) - 1, 'other file')}"
    )
    return plan


def store_import(workspace: Workspace, plan: ImportPlan) -> ImportPlan:
    """Store `plan`. Raise StalePlanError if the rows that it depends on have changed since it was made."""
    if plan.adds_anything:
        with workspace.db.write() as session:
            _store_plan(session, plan)
    return plan


def import_files(
    workspace: Workspace,
    inputs: Iterable[Path | InputFile],
    options: ImportOptions,
    *,
    dry_run: bool = False,
    watch: ImportProgressCallback = lambda *_: None,
    warn: Callable[[str], None] = lambda _: None,
) -> ImportPlan:
    """Import `inputs`, planning again after a concurrent change. With `dry_run`, only return the plan."""
    create_plan = partial(preview_import, workspace, formats.collect_files(inputs, warn), options, watch)
    return create_plan() if dry_run else _store_with_retries(workspace, create_plan)


def import_records(workspace: Workspace, records: Sequence[Record], dataset: str, source: Source) -> ImportPlan:
    """Import `records` into `dataset` as `source`. The import is not logged, so it cannot be undone."""

    def create_plan() -> ImportPlan:
        with workspace.db.read() as session:
            return plan_import(session, records, dataset, source)

    return _store_with_retries(workspace, create_plan)


def _store_with_retries(workspace: Workspace, create_plan: Callable[[], ImportPlan]) -> ImportPlan:
    for _ in range(_MAX_RETRIES):
        with suppress(StalePlanError):
            return store_import(workspace, create_plan())
    return store_import(workspace, create_plan())


def add_typed_document(workspace: Workspace, document: Document, labels: Labels) -> StoredDocument:
    """Add `document` and its reference `labels` to the playground, or return the identical stored document."""
    with workspace.db.write() as session:
        dataset_key = get_dataset_id(session, PLAYGROUND, create=True)
        while True:
            matches = load_documents(session, DocumentRow.dataset_id == dataset_key, DocumentRow.name == document.id)
            if not matches:
                _store_plan(
                    session, plan_import(session, [Record(document, labels)], PLAYGROUND, Source(SourceKind.REFERENCE))
                )
            elif matches[0].document.text == document.text:
                return matches[0]
            else:  # the stored document's text has since been corrected
                document = document.model_copy(update={"id": f"{document.id}-again"})


def _store_plan(session: Session, plan: ImportPlan) -> None:
    """Write `plan` in the transaction of `session`, or raise StalePlanError."""
    created_dataset = not count_rows(session, DatasetRow, DatasetRow.name == plan.dataset)
    dataset_key = get_dataset_id(session, plan.dataset, create=True)
    new_documents, extended_documents = plan.new_documents, plan.extended_documents
    keys = {name: columns["id"] for name, columns in plan.documents.items() if "id" in columns}
    annotated_since_plan = select(AnnotationRow.document_id).where(
        col(AnnotationRow.id) > plan.last_annotation_id, AnnotationRow.annotator == (plan.source.name or None)
    )
    if (
        plan.dataset_key not in (None, dataset_key)
        or (plan.last_import_id and not count_rows(session, ImportRow, ImportRow.id == plan.last_import_id))
        or count_rows(session, DocumentRow, among_keys(DocumentRow.id, keys.values())) != len(keys)
        or (
            keys and plan.source.kind != SourceKind.RUN and set(session.exec(annotated_since_plan)) & set(keys.values())
        )
        or update_unchanged(session, DocumentRow, extended_documents, EXTENSIBLE_COLUMNS) != len(extended_documents)
        or insert_all(session, DocumentRow, new_documents, dataset_id=dataset_key, version=1) != len(new_documents)
    ):
        raise StalePlanError(plan)
    # Under the write lock, new rows get consecutive ids.
    last_key = session.exec(select(func.max(DocumentRow.id))).one()
    keys |= {columns["name"]: key for key, columns in enumerate(new_documents, last_key - len(new_documents) + 1)}
    rows = []
    for (name, _), entry in plan.entries.items():
        if entry.row and entry.is_new:
            entry.row["document_id"] = keys[name]
            rows.append(entry.row)
    run_key, created_run = None, False
    if plan.settings is None:
        insert_all(session, AnnotationRow, rows)
    else:
        existing_run = find_target_run(session, plan, dataset_key)
        run = existing_run or RunRow(name=plan.source.name, dataset_id=dataset_key, settings=plan.settings.to_json())
        session.add(run)
        session.flush()
        if plan.run_key not in (None, run.id) or insert_all(session, PredictionRow, rows, run_id=run.id) != len(rows):
            raise StalePlanError(plan)
        run_key, created_run = run.id, existing_run is None
    if plan.file_names:
        record_import(
            session, plan, dataset_key, keys, run_key, created_dataset=created_dataset, created_run=created_run
        )


class _ReadProgress:
    """An iterable of input files that tracks how many bytes have been read."""

    def __init__(self, files: Sequence[InputFile]) -> None:
        self._files, self._completed_bytes, self.total_bytes = files, 0, sum(file.size for file in files)
        self._stream: IO[bytes] | None = None

    def __iter__(self) -> Iterator[InputFile]:
        for file in self._files:
            yield replace(file, open=partial(self._open_file, file))
            self._completed_bytes, self._stream = self._completed_bytes + file.size, None

    def _open_file(self, file: InputFile) -> IO[bytes]:
        self._stream = file.open()
        return self._stream

    @property
    def bytes_read(self) -> int:
        return self._completed_bytes + (self._stream.tell() if self._stream and not self._stream.closed else 0)
