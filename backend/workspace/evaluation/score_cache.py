"""A cache of each run's counts, so that only changed documents are scored again.

There is no explicit invalidation. Each cached row has a fingerprint of its inputs, in the column `stamp`, and
each block has one of the scoring code. Every read compares them with the current database and code.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from sqlalchemy import text, true
from sqlmodel import Session, col, delete, func, select

from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.scoring.counts import DocumentCounts, ScoringCase, count_document, count_judged
from whenwhy.backend.scoring.matrix import CountMatrix, Mask, Numbers
from whenwhy.backend.workspace.documents import StoredDocument, filter_by_documents, load_documents
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.predictions import find_run, get_run_settings, load_latest_predictions
from whenwhy.backend.workspace.sources import Source, find_frozen, load_source_labels
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, DocumentRow, PredictionRow, RunRow
from whenwhy.db.tables.evaluation import ScoreBlockRow

BLOCK_SIZE = 512
"""Rows are stored in blocks of this many document keys."""
COSTS = ("prompt_tokens", "output_tokens", "seconds")
_CACHED_SOURCE_KINDS = (SourceKind.GOLD, SourceKind.REFERENCE, SourceKind.FROZEN)
_FALLBACK_SOURCES: dict[str, str] = {SourceKind.GOLD: SourceKind.REFERENCE, SourceKind.REFERENCE: SourceKind.GOLD}
"""Until a document is corrected, its gold is its reference, and one count serves both."""

ScoringProgressCallback = Callable[[float], object]
BlockMatrices = tuple[CountMatrix, CountMatrix]
"""Totals and details."""


def _compute_scorer_fingerprint() -> str:
    """Hash the source files that the counts depend on."""
    backend = Path(__file__).parents[2]
    readers = (backend / "workspace" / f"{name}.py" for name in ("documents", "predictions", "sources"))
    paths = sorted(
        [
            *backend.glob("scoring/*.py"),
            *(path for name in ("labels", "temporal", "text") for path in backend.glob(f"{name}/*.py")),
            *readers,
            Path(__file__),
        ]
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


SCORER_FINGERPRINT = _compute_scorer_fingerprint()


def load_count_matrices(
    workspace: Workspace,
    names: Sequence[str],
    against: str = "gold",
    *,
    details: bool = False,
    max_documents: int | None = None,
    watch: ScoringProgressCallback = lambda fraction: None,
) -> dict[str, CountMatrix]:
    """Return the current counts of the runs `names`, on one dataset. `watch` receives the fraction of scoring done.

    With `max_documents`, and a cached source, the stalest runs are omitted until at most about that many
    documents need scoring. With `details`, the matrices include the columns that slices read.
    """
    if not names:
        return {}
    source = Source.from_string(against)
    with workspace.db.read() as session:
        runs = {name: find_run(session, name) for name in names}
        cache = ScoreCache(session, source, runs[names[0]].dataset_id)
        blocks = {name: cache.load_blocks(run, details) for name, run in runs.items()}
        stale_blocks = {name: cache.find_stale_blocks(run, blocks[name]) for name, run in runs.items()}
        while (
            max_documents is not None
            and source.kind in _CACHED_SOURCE_KINDS
            and sum(sum(counts.values()) for counts in stale_blocks.values()) > max_documents
        ):
            del stale_blocks[max(stale_blocks, key=lambda name: sum(stale_blocks[name].values()))]
        block_indices = sorted({block_index for counts in stale_blocks.values() for block_index in counts})
        for position, block_index in enumerate(block_indices):
            watch(position / len(block_indices))
            recounted = cache.recount_block(
                block_index, {name: runs[name] for name in stale_blocks if block_index in stale_blocks[name]}
            )
            cache.store_block(workspace, block_index, [(runs[name], parts) for name, parts in recounted.items()])
            for name, parts in recounted.items():
                blocks[name][block_index] = parts if details else parts[:1]
    return {
        name: CountMatrix.concatenate_parts(part for parts in blocks[name].values() for part in parts)
        for name in stale_blocks
    }


def read_judged_counts(
    workspace: Workspace, session: Session, dataset_id: int, against: str, keys: Numbers
) -> CountMatrix:
    """Return the `judged.LAYER` counts of the source `against` for the documents in `keys`, which must be sorted."""
    if not len(keys):
        return CountMatrix.from_counts({})
    return ScoreCache(session, Source.from_string(against), dataset_id).read_judged_counts(workspace, keys)


def _get_scorer_id(run: RunRow) -> str:
    """Identify the scoring code and the run's layers, which an import or its undo can change."""
    return " ".join([SCORER_FINGERPRINT, *get_run_settings(run).layers])


def count_documents(
    session: Session,
    run: RunRow,
    source: Source,
    documents: Sequence[StoredDocument],
    question_ids: dict[int, set[str]],
) -> CountMatrix:
    """Count `documents` without the cache. `question_ids` limits a document, by key, to some of its questions."""
    document_counts = _iterate_document_counts(
        session, run, documents, load_source_labels(session, source, documents), question_ids
    )
    return CountMatrix.from_counts({stored.key: counts.totals | counts.details for stored, counts in document_counts})


def _iterate_document_counts(
    session: Session,
    run: RunRow,
    documents: Sequence[StoredDocument],
    expected: dict[int, Labels],
    question_ids: dict[int, set[str]],
) -> Iterator[tuple[StoredDocument, DocumentCounts]]:
    predictions, settings = load_latest_predictions(session, run, documents), get_run_settings(run)
    for stored in (stored for stored in documents if stored.key in predictions):
        case = ScoringCase(
            predictions[stored.key], expected[stored.key], stored.document.questions, question_ids.get(stored.key)
        )
        counts = count_document(case, settings.layers, imported=settings.method == "imported")
        counts.details["trait:words"] = len(stored.document.text.split())
        yield stored, counts


class ScoreCache:
    """The cached counts for one dataset and one source, checked against one database snapshot."""

    def __init__(self, session: Session, source: Source, dataset_id: int) -> None:
        self._session, self._source, self._dataset_id = session, source, dataset_id
        fingerprints = self._read_fingerprints()
        self._keys = np.array([0, *fingerprints], np.int64)
        self._fingerprints = np.array([-1, *fingerprints.values()], np.float64)
        self._block_indices = sorted({key // BLOCK_SIZE for key in fingerprints})

    def _read_fingerprints(self) -> dict[int, int]:
        """Fingerprint each document with its annotations.

        Creation times are included, as a deleted row's id is reused.
        """
        source, document, join_condition = self._source, DocumentRow, col(AnnotationRow.document_id) == DocumentRow.id
        frozen_at = (
            find_frozen(self._session, source.name, self._dataset_id).created if source.kind == SourceKind.FROZEN else 0
        )
        if source.kind != SourceKind.GOLD:
            join_condition &= col(AnnotationRow.kind) == source.kind
        query = (
            select(document.id, document.created, document.version, document.questions)
            .add_columns(func.count(col(AnnotationRow.id)), func.total(AnnotationRow.created))
            .outerjoin(AnnotationRow, join_condition)
            .where(col(document.dataset_id) == self._dataset_id)
            .group_by(col(document.id))
            .order_by(col(document.id))
        )
        rows = self._session.connection().execute(query).all()
        return {
            key: 1 + hash((frozen_at, key, created, version, crc32(questions.encode()), count, time_sum)) % 2**52
            for key, created, version, questions, count, time_sum in rows
        }

    def _get_fingerprint(self, key: int) -> float:
        return float(self._fingerprints[np.searchsorted(self._keys, key)])

    def read_judged_counts(self, workspace: Workspace, keys: Numbers) -> CountMatrix:
        """Return what the source judges in the documents in `keys`, counting only those that are not cached.

        The counts belong to no run, but a stored block needs one, so they are cached under the dataset's oldest.
        """
        runs = select(RunRow).where(RunRow.dataset_id == self._dataset_id).order_by(col(RunRow.id))
        oldest_run, cache_key = self._session.exec(runs.limit(1)).one(), f"judged by {self._source}"
        blocks = {
            block_index: parts[0] for block_index, parts in self.load_blocks(oldest_run, False, cache_key).items()
        }
        blocks = {block_index: block.select_rows(self._is_current(block)) for block_index, block in blocks.items()}
        uncached = keys[~np.isin(keys, CountMatrix.concatenate_parts(blocks.values()).keys)]
        for block_index in np.unique(uncached // BLOCK_SIZE).tolist():
            documents = load_documents(
                self._session, col(DocumentRow.id).in_(uncached[uncached // BLOCK_SIZE == block_index].tolist())
            )
            expected = load_source_labels(self._session, self._source, documents)
            counts = {
                stored.key: count_judged(expected[stored.key], stored.document.questions)
                | {"stamp": self._get_fingerprint(stored.key)}
                for stored in documents
            }
            blocks[block_index] = CountMatrix.concatenate_parts(
                [blocks.get(block_index, CountMatrix.from_counts({})), CountMatrix.from_counts(counts)]
            )
            self.store_block(
                workspace, block_index, [(oldest_run, (blocks[block_index], CountMatrix.from_counts({})))], cache_key
            )
        return CountMatrix.concatenate_parts(blocks.values())

    def _is_current(self, matrix: CountMatrix) -> Mask:
        """Return a mask of the rows of `matrix` whose document exists and has the same fingerprint."""
        indices = np.searchsorted(self._keys, matrix.keys, side="right") - 1
        return np.asarray((self._keys[indices] == matrix.keys) & (self._fingerprints[indices] == matrix["stamp"]))

    def load_blocks(
        self, run: RunRow, details: bool, cache_key: str | None = None, block_index: int | None = None
    ) -> dict[int, tuple[CountMatrix, ...]]:
        """Load the cached blocks of `run`, including stale ones. `cache_key` defaults to the source's name."""
        row = ScoreBlockRow
        query = select(row.block, row.totals).add_columns(*([col(row.details)] if details else []))
        query = query.filter_by(run_id=run.id, source=cache_key or str(self._source), scorer=_get_scorer_id(run))
        rows = self._session.connection().execute(query if block_index is None else query.filter_by(block=block_index))
        return {block: tuple(map(CountMatrix.from_bytes, parts)) for block, *parts in rows}

    def find_stale_blocks(self, run: RunRow, blocks: dict[int, tuple[CountMatrix, ...]]) -> dict[int, int]:
        """Return the approximate number of stale documents in each stale block, by block index.

        Deleting predictions lowers a block's count, and adding any changes its newest row, so those two are compared.
        """
        block_indices = json.dumps(sorted({*self._block_indices, *blocks}))
        in_block = (
            "FROM predictions WHERE run_id = :run "
            "AND document_id >= value * :size AND document_id < (value + 1) * :size"
        )
        # The unary plus keeps SQLite on the run's index, and off a backward scan of the primary key.
        query = text(
            f"SELECT value, (SELECT count(*) {in_block}), "
            f"(SELECT created FROM predictions WHERE id = (SELECT max(+id) {in_block})) FROM json_each(:numbers)"
        )
        stale_blocks = {}
        for block_index, prediction_count, newest_time in self._session.connection().execute(
            query, {"run": run.id, "size": BLOCK_SIZE, "numbers": block_indices}
        ):
            cached = blocks[block_index][0] if block_index in blocks else CountMatrix.from_counts({})
            changed_count = int((~self._is_current(cached)).sum())
            if stale_count := changed_count + abs(prediction_count - cached.sum_column("attempts")):
                stale_blocks[block_index] = stale_count
            elif prediction_count and newest_time not in cached["predicted_at"]:
                stale_blocks[block_index] = prediction_count
        return stale_blocks

    def recount_block(self, block_index: int, runs: dict[str, RunRow]) -> dict[str, BlockMatrices]:
        """Rebuild one block of each of `runs`, reusing the current cached rows and scoring the other documents."""
        cached = {name: self._load_current_rows(run, block_index) for name, run in runs.items()}
        keys = {key for _, missing in cached.values() for key in missing}
        documents = load_documents(self._session, col(DocumentRow.id).in_(keys))
        expected = load_source_labels(self._session, self._source, documents)
        recounted = {}
        for name, (parts, missing) in cached.items():
            uncached_documents = [stored for stored in documents if stored.key in missing]
            counts_by_key = {
                stored.key: counts
                for stored, counts in _iterate_document_counts(
                    self._session, runs[name], uncached_documents, expected, {}
                )
            }
            for key, costs in self._sum_costs(runs[name], uncached_documents).items():
                counts_by_key[key].totals.update(costs)
            for key, counts in counts_by_key.items():
                attempt_count, predicted_at = missing[key]
                counts.totals.update(
                    attempts=attempt_count, predicted_at=predicted_at, stamp=self._get_fingerprint(key)
                )
            totals, details = (
                CountMatrix.concatenate_parts(
                    [
                        *(part[part_index] for part in parts),
                        CountMatrix.from_counts({key: counts[part_index] for key, counts in counts_by_key.items()}),
                    ]
                )
                for part_index in (0, 1)
            )
            recounted[name] = (totals, details)
        return recounted

    def _load_current_rows(
        self, run: RunRow, block_index: int
    ) -> tuple[list[BlockMatrices], dict[int, tuple[int, float]]]:
        """Return a block's current cached rows, and each other document's attempt count and latest prediction time."""
        key = col(PredictionRow.document_id)
        # Beside max(), SQLite takes a bare column from the row that has the maximum.
        query = select(key, func.count(), PredictionRow.created, func.max(PredictionRow.id)).where(
            PredictionRow.run_id == run.id, key.between(block_index * BLOCK_SIZE, (block_index + 1) * BLOCK_SIZE - 1)
        )
        missing = {key: (count, created) for key, count, created, _ in self._session.exec(query.group_by(key))}
        parts = []
        for source in filter(None, (str(self._source), _FALLBACK_SOURCES.get(self._source.kind))):
            for totals, details in self.load_blocks(run, True, source, block_index).values():
                attempts, times = np.reshape([missing.get(key, (0, 0)) for key in totals.keys.tolist()], (-1, 2)).T
                is_current = (
                    self._is_current(totals) & (totals["attempts"] == attempts) & (totals["predicted_at"] == times)
                )
                parts.append((totals.select_rows(is_current), details.select_rows(is_current)))
                for cached_key in totals.keys[is_current].tolist():
                    del missing[cached_key]
        return parts, missing

    def _sum_costs(self, run: RunRow, documents: Sequence[StoredDocument]) -> dict[int, dict[str, float]]:
        """Sum each document's `COSTS` over all attempts. SQLite does it, so that the prompts need not be loaded."""
        row, calls = PredictionRow, func.json_each(PredictionRow.calls).table_valued("value")
        sums = [func.total(func.json_extract(calls.c.value, f"$.{cost}")) for cost in COSTS]
        query = select(row.document_id).add_columns(*sums).join(calls, true())
        query = query.where(col(row.run_id) == run.id, filter_by_documents(row.document_id, documents)).group_by(
            col(row.document_id)
        )
        return {key: dict(zip(COSTS, costs, strict=True)) for key, *costs in self._session.connection().execute(query)}

    def store_block(
        self,
        workspace: Workspace,
        block_index: int,
        recounted: Sequence[tuple[RunRow, BlockMatrices]],
        cache_key: str | None = None,
    ) -> None:
        """Store one block of each run.

        Two processes may store the same block: either's rows match their fingerprints.
        """
        if self._source.kind not in _CACHED_SOURCE_KINDS:
            return
        block_key: dict[str, Any] = {"source": cache_key or str(self._source), "block": block_index}
        with workspace.db.write() as session:
            existing_runs = set(
                session.exec(select(RunRow.id, RunRow.created).where(RunRow.dataset_id == self._dataset_id))
            )
            for run, (totals, details) in recounted:
                if (run.id, run.created) in existing_runs:
                    session.exec(delete(ScoreBlockRow).filter_by(run_id=run.id, **block_key))
                    row = ScoreBlockRow(
                        run_id=run.id,
                        scorer=_get_scorer_id(run),
                        totals=totals.to_bytes(),
                        details=details.to_bytes(),
                        **block_key,
                    )
                    session.add(row)
