"""Loading the gold that a trainer can use, with each document's side of the split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement
from sqlmodel import col, func, or_, select

from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import FrozenModel, Layer
from whenwhy.backend.training.split import Side
from whenwhy.backend.training.trainers import Trainer
from whenwhy.backend.workspace.documents import StoredDocument, get_dataset_id, load_documents
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.models.splits import qualify_id, split_records
from whenwhy.backend.workspace.sources import Source, load_source_labels
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, DocumentRow


class TrainingDataSummary(FrozenModel):
    """The counts of a version's data, in its trainer's unit. The documents are in the version's directory."""

    datasets: tuple[str, ...]
    train: int
    test: int
    unused: int
    """Near copies of held-out documents, other splits, graphs with no ordered pair, and values outside their window."""
    asked_for: int = 0
    """The number of model-made passages requested from the writer."""
    kept: int = 0
    """The number of those whose spans were valid."""


@dataclass(frozen=True)
class TrainingData:
    """A trainer's records, and the stored documents that they came from."""

    records: list[Record]
    documents: list[StoredDocument]
    summary: TrainingDataSummary


def filter_by_layers(layers: Sequence[Layer]) -> ColumnElement[bool]:
    """Return an SQL condition for the documents that have an annotation in any of `layers`."""
    has_layer = or_(*(func.json_type(AnnotationRow.labels, f"$.{layer}").is_not(None) for layer in layers))
    return col(DocumentRow.id).in_(select(AnnotationRow.document_id).where(has_layer))


def filter_by_split(records: Sequence[Record], side: Side) -> list[Record]:
    """Return the `records` that are on `side`."""
    return [record for record in records if record.document.meta["split"] == side]


def collect_training_data(workspace: Workspace, datasets: Sequence[str], trainer: Trainer) -> TrainingData:
    """Load the gold of `datasets` that `trainer` can use, and split it by document. Ids are qualified by dataset."""
    with workspace.db.read() as session:
        dataset_names = {get_dataset_id(session, name): name for name in datasets}
        in_datasets = col(DocumentRow.dataset_id).in_(dataset_names)
        candidates = load_documents(session, in_datasets, filter_by_layers(trainer.layers))
        gold = load_source_labels(session, Source(SourceKind.GOLD), candidates)
    selected = {key: labels for key, all_labels in gold.items() if (labels := trainer.select_labels(all_labels))}
    documents = [
        _qualify_document(stored, dataset_names[stored.dataset_id]) for stored in candidates if stored.key in selected
    ]
    records = split_records([Record(s.document, selected[s.key]) for s in documents], documents, workspace)
    return TrainingData(records, documents, _summarize_records(records, datasets, trainer))


def _qualify_document(stored: StoredDocument, dataset: str) -> StoredDocument:
    return replace(stored, document=stored.document.model_copy(update={"id": qualify_id(dataset, stored.document.id)}))


def _summarize_records(records: Sequence[Record], datasets: Sequence[str], trainer: Trainer) -> TrainingDataSummary:
    train_count = trainer.count_usable(filter_by_split(records, "train"))
    test_count = sum(trainer.count_units(record.labels) for record in filter_by_split(records, "test"))
    unused_count = sum(trainer.count_units(record.labels) for record in records) - train_count - test_count
    return TrainingDataSummary(datasets=tuple(datasets), train=train_count, test=test_count, unused=unused_count)
