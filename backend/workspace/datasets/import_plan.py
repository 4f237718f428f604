"""Planning an import from a database snapshot, without the write lock.

Records are validated as they are streamed, and kept only as column values, which take far less memory.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from sqlmodel import Session, col, func, select

from whenwhy.backend.errors import UserError, format_count, truncate_text
from whenwhy.backend.formats.base import PredictionsRefused, Record, WarningCollector, locate_errors
from whenwhy.backend.labels.predictions import Prediction, RunSettings
from whenwhy.backend.labels.schema import LAYERS, Document, Labels
from whenwhy.backend.labels.units import Annotation
from whenwhy.backend.workspace.datasets.import_rules import (
    changes_labels,
    describe_cycles,
    reconcile_documents,
    remap_to_current_text,
    validate_record,
)
from whenwhy.backend.workspace.datasets.question_merging import QuestionMerger
from whenwhy.backend.workspace.documents import (
    StoredDocument,
    document_from_columns,
    document_to_columns,
    load_documents,
)
from whenwhy.backend.workspace.kinds import AnnotationKind, SourceKind
from whenwhy.backend.workspace.predictions import get_run_settings, load_latest_predictions, prediction_to_columns
from whenwhy.backend.workspace.sources import DocumentAnnotations, Source, annotation_to_columns, load_annotations
from whenwhy.backend.workspace.workspace import validate_name
from whenwhy.db.tables import AnnotationRow, DatasetRow, DocumentRow, RunRow
from whenwhy.db.tables.imports import ImportRow

Columns = dict[str, Any]
EXTENSIBLE_COLUMNS = ("title", "questions", "meta", "date", "split")
_EXTENSION_NOTES = {
    "a title, questions or meta fields": ("title", "questions", "meta"),
    "a date or a split": ("date", "split"),
}
_BATCH_SIZE = 500
_EXAMPLE_COUNT = 5
_MAX_CYCLE_NOTES = 50
_ANNOTATION_KINDS: dict[str, AnnotationKind] = {
    SourceKind.REFERENCE: AnnotationKind.REFERENCE,
    SourceKind.GOLD: AnnotationKind.ADJUDICATION,
    SourceKind.ANNOTATOR: AnnotationKind.SUBMISSION,
}


@dataclass(frozen=True, slots=True)
class ImportEntry:
    """A record, ready to store."""

    location: str
    row: Columns | None
    """The columns of its annotation or prediction. None if it has no labels."""
    is_new: bool
    """Whether the workspace lacks that row."""
    supersedes: bool
    """Whether the source already has other labels for the document."""
    sizes: tuple[int | None, ...]
    """How many items each layer has."""


@dataclass
class ImportPlan:
    """The rows that an import would store, and the database state that they were planned against."""

    dataset: str
    source: Source
    dataset_key: int | None
    run_key: int | None
    last_annotation_id: int
    last_import_id: int | None = None
    """The id of the dataset's last import. Undoing that one makes this plan outdated."""
    file_names: str = ""
    """The files that were read, for display. The app's own imports have none, and cannot be undone."""
    settings: RunSettings | None = None
    documents: dict[str, Columns] = field(default_factory=dict)
    """By name. A stored document has an `id`, and `old_*` columns too if the import extends it."""
    entries: dict[tuple[str, int], ImportEntry] = field(default_factory=dict)
    """By document id and sample index."""
    first: list[Record] = field(default_factory=list)
    """The first few records, for the preview."""
    notes: list[str] = field(default_factory=list)
    """Warnings about all that is skipped or changed."""

    @property
    def new_documents(self) -> list[Columns]:
        return [columns for columns in self.documents.values() if "id" not in columns]

    @property
    def extended_documents(self) -> list[Columns]:
        return [columns for columns in self.documents.values() if "old_title" in columns]

    @property
    def new_labels(self) -> int:
        return sum(entry.is_new for entry in self.entries.values())

    @property
    def adds_anything(self) -> bool:
        return bool(self.new_labels or self.new_documents or self.extended_documents)

    @property
    def sizes(self) -> dict[str, int]:
        """How many items were read, by layer."""
        sizes = zip(*(entry.sizes for entry in self.entries.values()), strict=True)
        return {layer: sum(filter(None, layer_sizes)) for layer, layer_sizes in zip(LAYERS, sizes, strict=False)}


def plan_import(
    session: Session,
    records: Iterable[Record],
    dataset: str,
    source: Source,
    progress: Callable[[int], None] = lambda _: None,
    *,
    add_documents: bool = True,
) -> ImportPlan:
    """Plan the import of `records`. `progress` is called with how many have been read.

    Without `add_documents`, a run's records must have ids of the dataset, unless it has no documents yet.
    """
    planner = _ImportPlanner(session, validate_name("A dataset's", dataset), source, add_documents=add_documents)
    stream = iter(records)
    while batch := list(islice(stream, _BATCH_SIZE)):
        planner.add_batch(batch)
        if len(batch) == _BATCH_SIZE:
            progress(len(planner.plan.entries))
    return planner.finish_plan()


def find_target_run(session: Session, plan: ImportPlan, dataset_key: int | None) -> RunRow | None:
    """Return the existing run that `plan` adds to, if any. Raise a UserError if its dataset or settings differ."""
    run = session.exec(select(RunRow).where(RunRow.name == plan.source.name)).first()
    if run and (run.dataset_id != dataset_key or plan.settings not in (None, get_run_settings(run))):
        raise UserError(f"There is already a run '{run.name}', with another dataset, method or layers. Use a new name.")
    return run


class _ImportPlanner:
    """Builds an `ImportPlan` from batches of records."""

    def __init__(self, session: Session, dataset: str, source: Source, *, add_documents: bool) -> None:
        self._session, self._source, self._warnings = session, source, WarningCollector()
        key = session.exec(select(DatasetRow.id).where(DatasetRow.name == dataset)).first()
        last_annotation_id = session.exec(select(func.max(AnnotationRow.id))).one() or 0
        self.plan = ImportPlan(dataset, source, key, None, last_annotation_id)
        self._run = find_target_run(session, self.plan, key) if source.kind == SourceKind.RUN else None
        self.plan.run_key = self._run.id if self._run else None
        self.plan.last_import_id = session.exec(select(func.max(ImportRow.id)).where(ImportRow.dataset_id == key)).one()
        has_documents = session.exec(select(DocumentRow.id).where(DocumentRow.dataset_id == key).limit(1)).first()
        self._requires_known_ids = source.kind == SourceKind.RUN and bool(has_documents) and not add_documents
        self._unknown_ids: dict[str, str] = {}  # the location where each id was first read
        self._question_mergers: dict[str, QuestionMerger] = {}
        self._cycle_notes: list[str] = []

    def add_batch(self, batch: Sequence[Record]) -> None:
        """Validate the records of `batch` against the stored documents, and add them to the plan."""
        stored_by_id, annotations = self._load_stored({record.document.id for record in batch})
        stored_documents = list(stored_by_id.values())
        predictions = (
            load_latest_predictions(self._session, self._run, stored_documents, calls=True) if self._run else {}
        )
        for record in batch:
            stored = stored_by_id.get(record.document.id)
            if stored is None and self._requires_known_ids:
                self._unknown_ids.setdefault(record.document.id, record.location)
                continue
            with locate_errors(record.location):
                self._add_record(
                    record, stored, annotations[stored.key] if stored else DocumentAnnotations(), predictions
                )

    def _load_stored(self, names: Collection[str]) -> tuple[dict[str, StoredDocument], dict[int, DocumentAnnotations]]:
        """Load the dataset's documents that have the ids `names`, by id, and their annotations, by key."""
        conditions = (DocumentRow.dataset_id == self.plan.dataset_key, col(DocumentRow.name).in_(names))
        # Without the subquery, SQLite would scan the whole dataset for each batch, to avoid a sort.
        keys = select(DocumentRow.id).where(*conditions).correlate(None)
        documents = load_documents(self._session, col(DocumentRow.id).in_(keys))
        return {stored.document.id: stored for stored in documents}, load_annotations(self._session, documents)

    def finish_plan(self) -> ImportPlan:
        """Run the checks that need every record, and return the plan with its warnings."""
        plan, warnings = self.plan, self._warnings
        if unknown_ids := list(self._unknown_ids):
            examples = ", ".join(f"'{truncate_text(name)}'" for name in unknown_ids[:_EXAMPLE_COUNT])
            raise UserError(
                f"{self._unknown_ids[unknown_ids[0]]}: the dataset '{plan.dataset}' lacks "
                f"{format_count(len(unknown_ids), 'id')} of these predictions, such as {examples}. "
                "Check the dataset and the ids. To add them as documents, pass --add-documents, "
                "or on the page choose to add documents."
            )
        self._plan_merged_questions()
        if self._source.kind == SourceKind.RUN and plan.entries:
            settings = plan.first[0].run or RunSettings()
            sizes = zip(*(entry.sizes for entry in plan.entries.values()), strict=True)
            present_layers = tuple(
                layer for layer, layer_sizes in zip(LAYERS, sizes, strict=True) if set(layer_sizes) != {None}
            )
            plan.settings = settings.model_copy(update={"layers": settings.layers or present_layers})
            find_target_run(self._session, plan, plan.dataset_key)
        superseded_count = sum(entry.supersedes for entry in plan.entries.values())
        warnings.record_change("Laid new labels over the earlier ones of", "document", "", superseded_count)
        for description, names in _EXTENSION_NOTES.items():
            extended_count = sum(
                any(columns[name] != columns[f"old_{name}"] for name in names) for columns in plan.extended_documents
            )
            warnings.record_change(f"Added {description} to", "document", "", extended_count)
        plan.notes += self._cycle_notes[:_MAX_CYCLE_NOTES]
        unnamed_count = len(self._cycle_notes[_MAX_CYCLE_NOTES:])
        warnings.record_change("Stored", "more order", "with pairs on a cycle, which are not judged", unnamed_count)
        warnings.emit_warnings(plan.notes.append)
        return plan

    def _add_record(
        self,
        record: Record,
        existing: StoredDocument | None,
        annotations: DocumentAnnotations,
        predictions: dict[int, list[Prediction]],
    ) -> None:
        """Add `record` to the plan. A repeated id must be an exact duplicate, or only add questions."""
        plan, name, is_run = self.plan, record.document.id, self._source.kind == SourceKind.RUN
        if (record.prediction or record.run) and not is_run:
            raise PredictionsRefused.for_source(str(self._source))
        entry_key = name, record.prediction.sample if record.prediction and is_run else 0
        first_entry, planned_columns = plan.entries.get(entry_key), plan.documents.get(name)
        record = remap_to_current_text(record, existing) if existing else record
        if not is_run and self._merge_questions(record, existing):
            return
        base_document = (
            document_from_columns(planned_columns)
            if planned_columns and is_run
            else existing.document
            if existing
            else None
        )
        document = (
            reconcile_documents(base_document, record.document, self._warnings) if base_document else record.document
        )
        record = validate_record(record, document, annotations, self._source, is_new=base_document is None)
        stored = replace(existing, document=document) if existing else StoredDocument(0, 0, 1, document)
        columns, entry = (
            _build_document_columns(document, existing),
            self._build_entry(record, stored, annotations, predictions.get(stored.key, [])),
        )

        if first_entry is None or planned_columns is None:
            plan.documents[name], plan.entries[entry_key] = columns, entry
            if len(plan.first) < _EXAMPLE_COUNT:
                plan.first.append(replace(record, document=document))
            if not is_run and (note := describe_cycles(record)):
                self._cycle_notes.append(note)
        elif (columns, entry.row) == (planned_columns, first_entry.row):
            self._warnings.record_omission("exact repeat", "of an earlier record")
        else:
            raise UserError(f"the id '{name}' is also used at {first_entry.location}.")

    def _merge_questions(self, record: Record, existing: StoredDocument | None) -> bool:
        """Merge `record` with the earlier ones of its id, if all hold only questions and answers on one passage."""
        name = record.document.id
        if (first_entry := self.plan.entries.get((name, 0))) is None:
            return False
        first_layers = (layer for layer, size in zip(LAYERS, first_entry.sizes, strict=True) if size is not None)
        if not {*first_layers, *record.labels.layers} <= {"answers"}:
            return False
        if name not in self._question_mergers:
            labels = Labels.model_validate_json(first_entry.row["labels"] if first_entry.row else "{}")
            first = Record(document_from_columns(self.plan.documents[name]), labels, location=first_entry.location)
            self._question_mergers[name] = QuestionMerger(first, existing.document if existing else None)
        return self._question_mergers[name].merge_record(record, self._warnings)

    def _plan_merged_questions(self) -> None:
        """Replace the entry and the columns of each document that later records have added questions or answers to."""
        records = (merger.build_record() for merger in self._question_mergers.values() if merger.has_additions)
        while batch := list(islice(records, _BATCH_SIZE)):
            stored_by_id, annotations = self._load_stored({record.document.id for record in batch})
            for record in batch:
                name, document = record.document.id, record.document
                if existing := stored_by_id.get(name):
                    document = reconcile_documents(existing.document, document, WarningCollector())
                stored = replace(existing, document=document) if existing else StoredDocument(0, 0, 1, document)
                self.plan.documents[name] = _build_document_columns(document, existing)
                self.plan.entries[name, 0] = self._build_entry(
                    record, stored, annotations[existing.key] if existing else DocumentAnnotations(), []
                )

    def _build_entry(
        self, record: Record, stored: StoredDocument, annotations: DocumentAnnotations, predictions: list[Prediction]
    ) -> ImportEntry:
        labels, source = record.labels, self._source
        sizes = tuple(None if (items := getattr(labels, layer)) is None else len(items) for layer in LAYERS)
        if source.kind == SourceKind.RUN:
            prediction = (record.prediction or Prediction()).model_copy(update={"labels": labels})
            same_sample = [other for other in predictions if other.sample == prediction.sample]
            if same_sample not in ([], [prediction]):
                raise UserError(
                    f"the run '{source.name}' has a different prediction for '{stored.document.id}', "
                    "and predictions never change. Use a new name."
                )
            return ImportEntry(
                record.location,
                _encode_long_columns(prediction_to_columns(stored, prediction, 1)),
                not same_sample,
                False,
                sizes,
            )
        if not labels.layers:
            return ImportEntry(record.location, None, False, False, sizes)
        is_draft = source.kind == SourceKind.ANNOTATOR and not record.submitted
        kind = AnnotationKind.DRAFT if is_draft else _ANNOTATION_KINDS[source.kind]
        annotation, annotator = Annotation(labels), source.name or None
        history = annotations.filter_by_kind(kind, annotator=annotator)
        row, is_new = (
            _encode_long_columns(annotation_to_columns(stored, kind, annotation, annotator)),
            changes_labels(annotation, history),
        )
        if annotator and not is_new:  # a later annotation of another kind may hide it
            is_new = changes_labels(annotation, annotations.filter_by_annotator(annotator))
        return ImportEntry(record.location, row, is_new, is_new and bool(history), sizes)


def _encode_long_columns(columns: Columns) -> Columns:
    """Encode the long `columns` as UTF-8, in place. One emoji makes a `str` take four bytes per character."""
    for name in columns.keys() & {"text", "labels", "body", "calls"}:
        columns[name] = columns[name].encode()
    return columns


def _build_document_columns(document: Document, existing: StoredDocument | None) -> Columns:
    columns = _encode_long_columns(document_to_columns(document))
    if existing is None:
        return columns
    columns["id"] = existing.key
    if document != existing.document:
        previous_columns = document_to_columns(existing.document)
        columns |= {f"old_{name}": previous_columns[name] for name in EXTENSIBLE_COLUMNS}
    return columns
