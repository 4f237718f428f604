"""The workspace's record of the training split: the `splits` table, and the data in each version's directory."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sqlmodel import Session, col, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import read_file
from whenwhy.backend.formats.base import Record
from whenwhy.backend.training.split import (
    Candidate,
    ShingleIndex,
    SplitHistory,
    assign_sides,
    get_content_keys,
    get_record_ids,
)
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DatasetRow, DocumentRow, VersionRow
from whenwhy.db.tables.training import SplitRow

DATA_FILE = "data.jsonl"
INHERITED_DATA = "inherited"
"""A version's subdirectory for the data files of the deleted versions that it was trained from."""


class _DataEntry(NamedTuple):
    qualified_id: str
    side: str
    keys: tuple[str, ...]
    original_records: list[str]


def qualify_id(dataset: str, document_id: str) -> str:
    """Return an id that is unique across datasets."""
    return f"{dataset}/{document_id}"[:300]


def list_data_files(version_directory: Path) -> list[Path]:
    """Return the version's data file and those that it inherited."""
    return [*version_directory.glob(DATA_FILE), *sorted(version_directory.glob(f"{INHERITED_DATA}/*.jsonl"))]


@lru_cache(maxsize=64)
def _read_entries(path: Path, _modified_ns: int) -> list[_DataEntry]:
    try:
        return [
            _DataEntry(
                record.document.id,
                str(record.document.meta.get("split")),
                get_content_keys(record),
                get_record_ids(record.document, "original_records"),
            )
            for record in read_file(path, "jsonl")
        ]
    except UserError as error:
        raise UserError(f"The training data {path} is damaged: {error} Restore it, or delete its version.") from None


def _iterate_entries(workspace: Workspace, session: Session) -> Iterator[tuple[VersionRow, list[_DataEntry]]]:
    for version in session.exec(select(VersionRow).order_by(col(VersionRow.id))).all():
        for path in list_data_files(workspace.models / version.name):
            yield version, _read_entries(path, path.stat().st_mtime_ns)


def _load_history(workspace: Workspace, session: Session) -> tuple[SplitHistory, dict[int, str]]:
    """Return the content on each side, and the side of each document that has one, by the document's key."""
    history = SplitHistory()
    recorded_sides: dict[int, str] = {}
    for row in session.exec(select(SplitRow).order_by(col(SplitRow.id))):
        history.add_keys(row.side, [row.content_key])
        recorded_sides.setdefault(row.document_id, row.side)
    version_sides: dict[int, str] = {}
    resolver = _DocumentResolver(session)
    for version, entries in _iterate_entries(workspace, session):
        datasets = json.loads(version.data)["datasets"]
        for entry in entries:
            history.add_keys(entry.side, entry.keys)
            if entry.side == "train":
                history.paraphrased_records.update(entry.original_records)
            key = resolver.find_key(entry.qualified_id, datasets, version.created)
            # Versions may disagree on a document that has no row in `splits`. Once trained on, it stays in train.
            if key is not None and entry.side != "unused" and version_sides.get(key) != "train":
                version_sides[key] = entry.side
    return history, version_sides | recorded_sides


class _DocumentResolver:
    """Maps the qualified ids in a version's data to the documents that have no row in `splits`."""

    def __init__(self, session: Session) -> None:
        self._dataset_names = set(session.exec(select(DatasetRow.name)))
        self._documents: dict[str, list[tuple[int, str, float, bool]]] = defaultdict(list)
        last_created = session.exec(select(VersionRow.created).order_by(col(VersionRow.created).desc())).first() or 0
        query = (
            select(DocumentRow.name, DocumentRow.id, DocumentRow.created, col(DocumentRow.text) == "")
            .add_columns(col(DatasetRow.name))
            .join(DatasetRow)
            .where(col(DocumentRow.created) <= last_created, col(DocumentRow.id).not_in(select(SplitRow.document_id)))
        )
        for name, key, created, is_list, dataset in session.connection().execute(query):
            self._documents[name].append((key, dataset, created, is_list))

    def find_key(self, qualified_id: str, datasets: Sequence[str], version_created: float) -> int | None:
        """Find the document by its dataset and id. If the dataset was renamed, find a list by an unambiguous id."""
        for dataset in datasets:
            if not qualified_id.startswith(f"{dataset}/"):
                continue
            is_renamed = dataset not in self._dataset_names
            keys = [
                key
                for key, document_dataset, created, is_list in self._documents.get(qualified_id[len(dataset) + 1 :], ())
                if created <= version_created and (document_dataset == dataset or (is_renamed and is_list))
            ]
            if len(keys) == 1:
                return keys[0]
        return None


def split_records(
    records: Sequence[Record], documents: Sequence[StoredDocument], workspace: Workspace | None
) -> list[Record]:
    """Return the records with `split` in their meta fields, consistent with the `workspace`'s earlier splits."""
    history = SplitHistory()
    recorded_sides: dict[int, str] = {}
    if workspace:
        with workspace.db.read() as session:
            history, recorded_sides = _load_history(workspace, session)
    candidates = [
        Candidate(record.document, keys, recorded_sides.get(key))
        for record, key, keys in _pair_with_keys(records, documents)
    ]
    return [
        replace(record, document=record.document.model_copy(update={"meta": record.document.meta | {"split": side}}))
        for record, side in zip(records, assign_sides(candidates, history), strict=True)
    ]


def _pair_with_keys(
    records: Sequence[Record], documents: Sequence[StoredDocument]
) -> Iterator[tuple[Record, int, tuple[str, ...]]]:
    """Yield each record with its document's database key and its content keys."""
    stored_by_id = {stored.document.id: stored for stored in documents}
    for record in records:
        stored = stored_by_id[record.document.id]
        yield record, stored.key, get_content_keys(record, stored.earlier_texts.get(1, ""))


def record_sides(session: Session, records: Sequence[Record], documents: Sequence[StoredDocument]) -> None:
    """Store the sides that `split_records` gave `records`, so that later splits keep them."""
    existing_keys = set(session.exec(select(DocumentRow.id)))
    stored_rows = {
        tuple(row) for row in session.exec(select(SplitRow.document_id, SplitRow.side, SplitRow.content_key))
    }
    rows = dict.fromkeys(
        (key, record.document.meta["split"], content_key)
        for record, key, content_keys in _pair_with_keys(records, documents)
        for content_key in content_keys
        # A side that the `split` field left unused must not outlast that field.
        if key in existing_keys and not (record.document.split and record.document.meta["split"] == "unused")
    )
    session.add_all(
        SplitRow(document_id=key, side=side, content_key=content_key)
        for key, side, content_key in rows
        if (key, side, content_key) not in stored_rows
    )


def exclude_trained(workspace: Workspace, records: Sequence[Record]) -> list[Record]:
    """Return the `records` that no version was trained on, as they are or as near copies."""
    with workspace.db.read() as session:
        history, _ = _load_history(workspace, session)
    keys = {key for record in records for key in get_content_keys(record)}
    index = ShingleIndex(keys | history.train_keys | history.test_keys)
    trained_keys = index.find_near_copies(keys, history.train_keys)
    return [record for record in records if trained_keys.isdisjoint(get_content_keys(record))]
