"""The database access of a prediction job: its run, its inputs, and its results."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlmodel import Session, select

from whenwhy.backend.engines.protocols import EnginePool
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.methods.base import Item
from whenwhy.backend.workspace.documents import (
    StoredDocument,
    filter_by_documents,
    get_dataset_id,
    load_document,
    load_documents,
)
from whenwhy.backend.workspace.job_queue import Job
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.predictions import add_predictions, get_run_settings, load_attempts
from whenwhy.backend.workspace.runs.pinning import PinnedModels, get_existing_run
from whenwhy.backend.workspace.runs.selection import load_requested_documents, parse_scope, store_skipped
from whenwhy.backend.workspace.sources import Source, load_source_labels
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DocumentRow, RunRow

_NO_ATTEMPT = (0, "error")
"""The attempt number and status of a prediction that does not exist yet."""


class PredictionStore:
    """Loads what the run of `job` needs and stores what it produces. Raises `Cancelled` once the run is deleted."""

    def __init__(self, workspace: Workspace, job: Job) -> None:
        self._workspace = workspace
        self.scope = parse_scope(job)
        with workspace.db.read() as session:
            self._run = get_existing_run(session, job.run_id)
            self._last_attempts = load_attempts(session, self._run)
        self.settings = get_run_settings(self._run)
        self.prompts: dict[str, str] = json.loads(self._run.prompts)
        self.memo: dict[str, Any] = json.loads(self._run.memo)
        """Updated in place by the method, and stored with each batch."""

    def create_pinned_models(self, get_pool: Callable[[], EnginePool]) -> PinnedModels:
        """Return the provider of the engines that the run is pinned to."""
        return PinnedModels(self._workspace, self._run, get_pool)

    def load_inputs(self) -> tuple[list[StoredDocument], list[Item]]:
        """Load the documents in the job's scope, and for each an item with all its input labels."""
        scope = self.scope
        with self._workspace.db.read() as session:
            if scope.document:
                stored = load_document(session, scope.document)
                documents, fixed = [stored], stored.remap_labels(scope.fixed, scope.version)
                labels_by_key = {stored.key: stored.remap_labels(scope.screen, scope.version)}
            else:
                documents, fixed = load_requested_documents(session, self._run, scope), scope.fixed
                labels_by_key = load_source_labels(session, self._resolve_input(session), documents)
        return documents, [
            Item(stored.document, labels_by_key[stored.key], fixed=fixed, refused=scope.refused, asked=scope.questions)
            for stored in documents
        ]

    def load_gold(self, dataset_name: str) -> list[tuple[Document, Labels]]:
        """Load the documents of a dataset with their gold labels, for demonstrations."""
        with self._workspace.db.read() as session:
            documents = load_documents(session, DocumentRow.dataset_id == get_dataset_id(session, dataset_name))
            gold = load_source_labels(session, Source(SourceKind.GOLD), documents)
        return [(stored.document, gold[stored.key]) for stored in documents]

    def is_pending(self, stored: StoredDocument, sample: int) -> bool:
        """Return whether the status of the prediction is in the scope's `redo`. A missing one counts as `error`."""
        _, status = self._last_attempts.get((stored.key, sample), _NO_ATTEMPT)
        return status in self.scope.redo

    def store_skip_reasons(self, documents: Sequence[StoredDocument], reasons: Mapping[int, str]) -> None:
        """Replace the run's skipped documents. The keys of `reasons` are indices into `documents`."""
        if self.scope.document:
            return
        reasons_by_key = {documents[index].key: reason for index, reason in reasons.items()}
        with self._workspace.db.write() as session:
            existing_keys = _get_existing_keys(session, [documents[index] for index in reasons])
            run = get_existing_run(session, self._run.id)
            store_skipped(session, run, {key: reasons_by_key[key] for key in existing_keys})

    def store_batch(self, batch: Sequence[tuple[StoredDocument, Prediction]]) -> None:
        """Store the memo and each prediction as a new attempt, in one transaction. Deleted documents are omitted."""
        with self._workspace.db.write() as session:
            run = get_existing_run(session, self._run.id)
            run.memo = json.dumps(self.memo)
            existing_keys = _get_existing_keys(session, [stored for stored, _ in batch])
            attempts = [
                (stored, prediction, self._last_attempts.get((stored.key, prediction.sample), _NO_ATTEMPT)[0] + 1)
                for stored, prediction in batch
                if stored.key in existing_keys
            ]
            add_predictions(session, run, attempts)

    def _resolve_input(self, session: Session) -> Source:
        """Return the run's input source. An input run is found by id, since its name may have been reused."""
        source = Source.from_string(self.settings.input)
        if source.kind != SourceKind.RUN:
            return source
        input_run = session.get(RunRow, self._run.input_run_id) if self._run.input_run_id else None
        if input_run is None:
            raise UserError(f"The input of '{self._run.name}', the run '{source.name}', has been deleted.")
        return Source(SourceKind.RUN, input_run.name)


def _get_existing_keys(session: Session, documents: list[StoredDocument]) -> set[int]:
    """Return the keys of the `documents` that have not been deleted since they were loaded."""
    return set(session.exec(select(DocumentRow.id).where(filter_by_documents(DocumentRow.id, documents))))
