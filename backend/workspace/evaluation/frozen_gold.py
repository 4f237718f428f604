"""Named snapshots of a dataset's gold, which keep a published score reproducible."""

from time import time

from sqlalchemy import insert
from sqlmodel import col, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.documents import get_dataset_id, load_documents
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.sources import Source, load_source_labels
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.db.tables import DocumentRow
from whenwhy.db.tables.evaluation import FrozenLabelsRow, FrozenRow


def freeze_gold(workspace: Workspace, dataset: str, name: str) -> int:
    """Store the gold of `dataset` as the source `gold:NAME`, and return the number of documents that have gold."""
    validate_name("Frozen gold's", name)
    with workspace.db.read() as session:
        dataset_id, now = get_dataset_id(session, dataset), time()
        documents = load_documents(session, DocumentRow.dataset_id == dataset_id)
        gold = load_source_labels(session, Source(SourceKind.GOLD), documents)
    rows = [
        {"created": now, "document_id": stored.key, "version": stored.version, "labels": gold[stored.key].to_json()}
        for stored in documents
        if gold[stored.key].layers
    ]
    if not rows:
        raise UserError(f"The dataset '{dataset}' has no gold to freeze.")
    with workspace.db.write() as session:
        if session.exec(select(FrozenRow.id).filter_by(dataset_id=get_dataset_id(session, dataset), name=name)).first():
            raise UserError(f"'{dataset}' already has gold frozen as '{name}', and that never changes. Use a new name.")
        session.add(frozen := FrozenRow(dataset_id=dataset_id, name=name, created=now))
        session.flush()
        session.exec(insert(FrozenLabelsRow).values(frozen_id=frozen.id), params=rows)
    return len(rows)


def list_frozen_sources(workspace: Workspace, dataset: str) -> list[str]:
    """Return the source names of the frozen gold of `dataset`, newest first."""
    with workspace.db.read() as session:
        query = select(FrozenRow.name).where(FrozenRow.dataset_id == get_dataset_id(session, dataset))
        return [f"gold:{name}" for name in session.exec(query.order_by(col(FrozenRow.id).desc()))]
