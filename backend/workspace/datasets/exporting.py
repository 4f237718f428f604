"""Exporting a dataset with the labels of one source."""

from collections.abc import Iterator, Sequence

from sqlmodel import Session, col

from whenwhy.backend import formats
from whenwhy.backend.formats import Export, training_rows
from whenwhy.backend.formats.base import Record, Warn, WarningCollector
from whenwhy.backend.workspace.documents import StoredDocument, find_document, get_dataset_id, load_documents
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.models.versions import add_splits
from whenwhy.backend.workspace.predictions import get_run_settings, load_latest_predictions
from whenwhy.backend.workspace.sources import Source, find_dataset_run, load_annotator_labels, load_source_labels
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DocumentRow

_BATCH_SIZE = 500
_OMISSION_REASONS: dict[str, str] = {
    **dict.fromkeys((SourceKind.GOLD, SourceKind.FROZEN, SourceKind.REFERENCE), "with no text and no {} events"),
    **dict.fromkeys((SourceKind.RUN, SourceKind.ANNOTATOR), "with no labels from {}"),
}


def export_file(
    workspace: Workspace,
    dataset: str,
    *,
    source: str = "gold",
    format_name: str = "jsonl",
    document: str | None = None,
    warn: Warn,
) -> Export:
    """Export `dataset`, or only its `document`, with the labels of `source`. `warn` is called for each omission."""
    label_source, writer, warnings = Source.from_string(source), formats.find_writer(format_name), WarningCollector()
    with workspace.db.read() as session:
        # The training split is drawn over the whole dataset. Any other format needs only a batch in memory.
        is_split = writer is training_rows.FORMAT
        dataset_key = get_dataset_id(session, dataset)
        batches = (
            [[find_document(workspace, dataset, document)]]
            if document
            else _iterate_batches(session, dataset_key, single_batch=is_split)
        )

        def iterate_records() -> Iterator[Record]:
            for documents in batches:
                records = _load_records(session, label_source, documents)
                omitted_count = len(documents) - len({record.document.id for record in records})
                warnings.record_omission("document", _OMISSION_REASONS[label_source.kind].format(source), omitted_count)
                yield from add_splits(records, documents, workspace) if is_split else records

        export = formats.write_export(
            iterate_records(), writer.name, f"{document or dataset}-{label_source.name or label_source.kind}", warn
        )
    warnings.emit_warnings(warn)
    return export


def export_text(workspace: Workspace, dataset: str, *, warn: Warn, **options: str) -> Iterator[str]:
    """Yield the decoded export of a single-file text format. `options` are those of `export_file`."""
    yield export_file(workspace, dataset, warn=warn, **options).data.decode()


def _iterate_batches(session: Session, dataset_key: int, *, single_batch: bool) -> Iterator[list[StoredDocument]]:
    last_key, batch_size = 0, None if single_batch else _BATCH_SIZE
    while batch := load_documents(
        session, DocumentRow.dataset_id == dataset_key, col(DocumentRow.id) > last_key, limit=batch_size
    ):
        yield batch
        last_key = batch[-1].key


def _load_records(session: Session, source: Source, documents: Sequence[StoredDocument]) -> list[Record]:
    if source.kind == SourceKind.RUN:
        run = find_dataset_run(session, source.name, documents)
        predictions, settings = load_latest_predictions(session, run, documents, calls=True), get_run_settings(run)
        return [
            Record(stored.document, prediction.labels, prediction, settings)
            for stored in documents
            for prediction in predictions.get(stored.key, ())
        ]
    if source.kind == SourceKind.ANNOTATOR:
        annotator_labels = load_annotator_labels(session, source.name, documents)
        return [
            Record(stored.document, annotator_labels[stored.key][0], submitted=annotator_labels[stored.key][1])
            for stored in documents
            if stored.key in annotator_labels
        ]
    labels = load_source_labels(session, source, documents)
    return [
        Record(stored.document, labels[stored.key])
        for stored in documents
        if stored.document.text or labels[stored.key].events
    ]
