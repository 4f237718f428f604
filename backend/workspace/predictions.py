"""Reading and writing a run's predictions."""

import json
from collections import defaultdict
from collections.abc import Sequence
from time import time
from typing import Any

from sqlalchemy import insert, literal
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select, text

from whenwhy.backend.errors import UserError, make_unknown_name_error
from whenwhy.backend.labels.predictions import Call, Prediction, RunSettings
from whenwhy.backend.workspace.documents import StoredDocument, filter_by_documents
from whenwhy.db.tables import PredictionRow, RunRow
from whenwhy.db.tables.evaluation import FormerNameRow


def find_run(session: Session, name: str | int) -> RunRow:
    """Find a run by name, or by id if `name` is an int. A former name finds it until another run takes that name."""
    if isinstance(name, int):
        if run := session.get(RunRow, name):
            return run
        raise UserError(f"The run with id {name} has been deleted, or is in another workspace.")
    renamed = select(RunRow).join(FormerNameRow).where(FormerNameRow.name == name)
    for query in (select(RunRow).where(RunRow.name == name), renamed.order_by(col(FormerNameRow.id).desc())):
        if run := session.exec(query).first():
            return run
    raise make_unknown_name_error("run", name, session.exec(select(RunRow.name).order_by(col(RunRow.id).desc())))


def get_run_settings(run: RunRow) -> RunSettings:
    """Parse the stored settings of `run`."""
    return RunSettings.model_validate_json(run.settings)


def load_latest_predictions(
    session: Session, run: RunRow, documents: Sequence[StoredDocument], *, calls: bool = False
) -> dict[int, list[Prediction]]:
    """Return the last attempt at each sample, by document key. Prompts and outputs are read only with `calls`."""
    row = PredictionRow
    query = (
        select(row.document_id, row.version, row.body, row.calls if calls else literal("[]"))
        .where(row.run_id == run.id, filter_by_documents(row.document_id, documents))
        .order_by(col(row.document_id), col(row.sample), col(row.attempt))
    )
    by_key = {stored.key: stored for stored in documents}
    predictions_by_key: dict[int, dict[int, Prediction]] = defaultdict(dict)
    for key, version, body, calls_json in session.exec(query):
        stored, prediction = by_key[key], Prediction.model_validate_json(body)
        if calls or version != stored.version:
            prediction = prediction.model_copy(
                update={
                    "labels": stored.remap_labels(prediction.labels, version),
                    "input": stored.remap_labels(prediction.input, version),
                    "calls": tuple(Call(**call) for call in json.loads(calls_json)),
                }
            )
        predictions_by_key[key][prediction.sample] = prediction
    return {key: list(samples.values()) for key, samples in predictions_by_key.items()}


def load_attempts(session: Session, run: RunRow) -> dict[tuple[int, int], tuple[int, str]]:
    """Return the number and status of the last attempt, by document key and sample."""
    row = PredictionRow
    query = select(row.document_id, row.sample, row.attempt, row.status).where(row.run_id == run.id)
    return {(key, sample): (n, status) for key, sample, n, status in session.exec(query.order_by(col(row.attempt)))}


def count_predictions(session: Session, run: RunRow) -> tuple[int, int]:
    """Return the number of predictions, and of those whose last attempt failed. Both queries use indexes."""
    row, later = PredictionRow, aliased(PredictionRow)
    same_sample = (later.run_id == row.run_id, later.document_id == row.document_id, later.sample == row.sample)
    retried = select(later.id).where(*same_sample, later.attempt > row.attempt).exists()
    count_query = select(func.count()).where(row.run_id == run.id)
    total_query, failed_query = count_query.where(row.attempt == 1), count_query.where(text("status != 'ok'"), ~retried)
    return session.exec(total_query).one(), session.exec(failed_query).one()


def prediction_to_columns(stored: StoredDocument, prediction: Prediction, attempt: int) -> dict[str, Any]:
    """Return the column values that store `prediction` as attempt number `attempt` on `stored`."""
    return {
        "document_id": stored.key,
        "version": stored.version,
        "sample": prediction.sample,
        "attempt": attempt,
        "status": prediction.status,
        "body": prediction.model_dump_json(exclude_none=True, exclude={"calls"}),
        "calls": json.dumps([call.to_dict() for call in prediction.calls], ensure_ascii=False),
    }


def add_predictions(session: Session, run: RunRow, attempts: Sequence[tuple[StoredDocument, Prediction, int]]) -> None:
    """Insert `attempts`, each a document, a prediction and an attempt number that starts at 1."""
    if rows := [prediction_to_columns(*entry) | {"created": time(), "run_id": run.id} for entry in attempts]:
        session.exec(insert(PredictionRow), params=rows)
