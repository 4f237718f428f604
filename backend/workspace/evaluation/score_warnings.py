"""Warnings about scores: runs on different items, a model trained on the documents, and gold derived from the run."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import inf
from pathlib import Path

import numpy as np
from sqlmodel import Session, col, select

from whenwhy.backend.engines.catalog import CONTEXT_MODEL
from whenwhy.backend.errors import format_count, truncate_text
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.training.split import ShingleIndex, get_passage_key, is_held_out
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.models.splits import list_data_files
from whenwhy.backend.workspace.models.versions import TrainingPlan, find_version
from whenwhy.backend.workspace.predictions import find_run, get_run_settings
from whenwhy.backend.workspace.sources import Source, find_frozen
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, DocumentRow, RunRow
from whenwhy.db.tables.evaluation import FormerNameRow

_AUTHORS_MODEL = "enoriega/scenario_context"


def list_score_warnings(workspace: Workspace, matrices: Mapping[str, CountMatrix], against: str) -> list[str]:
    """Return the warnings for the runs in `matrices`, which are on one dataset and scored on the source `against`."""
    warnings = list(_iterate_item_mismatches(matrices))
    trained_keys: dict[str, list[int]] = {}
    with workspace.db.read() as session:
        runs = {name: find_run(session, name) for name in matrices}
        proposals = (
            _list_proposal_annotations(session, Source.from_string(against), runs[min(runs)].dataset_id) if runs else []
        )
        for name, run in runs.items():
            scored_keys = matrices[name].keys[matrices[name]["predictions"] > 0]
            suffix = f"of the {format_count(len(scored_keys), 'document')} that “{name}” is scored on"
            for model in _list_run_models(run):
                if model not in trained_keys:
                    trained_keys[model] = _list_trained_keys(workspace, session, model, run.dataset_id)
                if document_count := np.isin(scored_keys, trained_keys[model]).sum():
                    warnings.append(f"{model} was trained on {document_count:,} {suffix}.")
            if document_count := np.isin(scored_keys, _list_keys_from_proposals(session, run, proposals)).sum():
                warnings.append(
                    f"For {document_count:,} {suffix}, gold was made from that run's own proposal, which flatters it."
                )
    return warnings


def _iterate_item_mismatches(matrices: Mapping[str, CountMatrix]) -> Iterator[str]:
    """Yield one warning if runs of the same task were scored on different items."""
    for column in ("answers.asked", "temporal.size", "causal.size", "events.size", "context.size"):
        scored = {name: mask for name, matrix in matrices.items() if (mask := matrix[column] > 0).any()}
        items = {
            (matrices[name].keys[mask].tobytes(), matrices[name][column][mask].tobytes())
            for name, mask in scored.items()
        }
        if len(items) > 1:
            unit = "question" if column == "answers.asked" else "document"
            sizes = {
                name: matrices[name].sum_column("answers.size") if unit == "question" else int(mask.sum())
                for name, mask in scored.items()
            }
            smallest, *_, largest = sorted(sizes, key=sizes.__getitem__)
            detail = ""
            if sizes[smallest] < sizes[largest]:
                detail = (
                    f": “{truncate_text(smallest)}” has {format_count(sizes[smallest], unit)} "
                    f"and “{truncate_text(largest)}” {sizes[largest]:,}"
                )
            yield f"The runs cover different items{detail}. A paired difference uses the shared ones."
            return


def _list_run_models(run: RunRow) -> list[str]:
    settings = get_run_settings(run)
    models = (settings.model, settings.options.get("context_model"), json.loads(run.memo).get("context model"))
    return list(dict.fromkeys(str(model) for model in models if model))


def _list_trained_keys(workspace: Workspace, session: Session, model: str, dataset_id: int) -> list[int]:
    """Return the keys of the dataset's documents that `model`, or a model that it started from, was trained on."""
    training_identities: set[str] = set()
    while version := find_version(session, model):
        for path in list_data_files(workspace.models / model):
            training_identities |= _load_training_identities(path, version.created)
        if (model := TrainingPlan.model_validate_json(version.plan).options.start) == version.name:
            break
    if not training_identities and model not in (CONTEXT_MODEL, _AUTHORS_MODEL):
        return []
    row, keys = DocumentRow, []
    rows = session.exec(select(row.id, row.name, row.text, row.meta).where(row.dataset_id == dataset_id)).all()
    identities = {key: _get_document_identity(name, text) for key, name, text, _ in rows}
    trained_identities = _find_trained_identities(frozenset(identities.values()), frozenset(training_identities))
    for key, _, text, meta in rows:
        # The authors split their data by event, so their model has seen nearly every passage.
        is_authors_data = bool({"records", "original_records"} & json.loads(meta).keys())
        is_in_published_training_set = is_authors_data and (
            model == _AUTHORS_MODEL or (model == CONTEXT_MODEL and not is_held_out(get_passage_key(text)))
        )
        if is_in_published_training_set or identities[key] in trained_identities:
            keys.append(key)
    return keys


@lru_cache(maxsize=8)
def _find_trained_identities(identities: frozenset[str], training_identities: frozenset[str]) -> frozenset[str]:
    """Return the `identities` that are in `training_identities`, or are near copies of a passage in it."""
    passages, training_passages = (
        {key for key in keys if not key.startswith("id ")} for keys in (identities, training_identities)
    )
    if not training_passages:
        return identities & training_identities
    return (identities & training_identities) | ShingleIndex(passages | training_passages).find_near_copies(
        passages, training_passages
    )


def _get_document_identity(name: str, text: str) -> str:
    """Identify a document across datasets: by its passage, or by its id if it is only a list of events."""
    return get_passage_key(text) or f"id {name}"


@lru_cache(maxsize=8)
def _load_training_identities(path: Path, _created: float) -> frozenset[str]:
    """Return the identities of the training split in `path`. `_created` is only part of the cache key."""
    with path.open(encoding="utf-8") as lines:
        records = (line for line in map(json.loads, lines) if line["meta"]["split"] == "train")
        return frozenset(_get_document_identity(line["id"].partition("/")[2], line.get("text", "")) for line in records)


def _list_proposal_annotations(
    session: Session, source: Source, dataset_id: int
) -> list[tuple[str | None, float, int]]:
    """Return the run name, creation time and document key of each annotation of `source` made from a proposal."""
    query = select(AnnotationRow.run_name, AnnotationRow.created, AnnotationRow.document_id).where(
        col(AnnotationRow.run_name).is_not(None)
    )
    if source.kind == SourceKind.FROZEN:
        query = query.where(AnnotationRow.created <= find_frozen(session, source.name, dataset_id).created)
    elif source.kind == SourceKind.ANNOTATOR:
        query = query.where(AnnotationRow.annotator == source.name)
    return [] if source.kind in (SourceKind.REFERENCE, SourceKind.RUN) else list(session.exec(query))


def _list_keys_from_proposals(
    session: Session, run: RunRow, proposals: list[tuple[str | None, float, int]]
) -> list[int]:
    """Return the document keys of the `proposals` that came from `run`, under the name that it had at the time."""
    query = select(FormerNameRow.name, FormerNameRow.created).where(FormerNameRow.run_id == run.id)
    keys: list[int] = []
    since = run.created
    for name, until in [*session.exec(query.order_by(col(FormerNameRow.id))), (run.name, inf)]:
        keys += (key for run_name, created, key in proposals if run_name == name and since <= created <= until)
        since = until
    return keys
