"""Starting, resuming and listing runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlmodel import Session, col, func, select

from whenwhy.backend.errors import UserError, format_count, truncate_text
from whenwhy.backend.labels.predictions import Prediction, RunSettings
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods import find_method
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.documents import StoredDocument, get_dataset_id
from whenwhy.backend.workspace.kinds import JobKind, JobState
from whenwhy.backend.workspace.models.engines import list_remote_hosts
from whenwhy.backend.workspace.models.registry import get_configured_model
from whenwhy.backend.workspace.models.versions import find_version_directory
from whenwhy.backend.workspace.predictions import count_predictions, find_run, get_run_settings
from whenwhy.backend.workspace.runs import pinning, selection
from whenwhy.backend.workspace.runs.creation import (
    SCREEN_INPUT,
    delete_if_unused,
    get_or_create_run,
    has_predictions,
    make_unique_name,
)
from whenwhy.backend.workspace.runs.creation import RunRequest as RunRequest
from whenwhy.backend.workspace.runs.selection import RunScope, parse_scope
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DatasetRow, JobRow, PredictionRow, RunRow

_IS_BATCH = func.json_extract(RunRow.settings, "$.input") != SCREEN_INPUT


@dataclass(frozen=True)
class Run:
    """A stored run, with its counts and its latest job."""

    name: str
    dataset: str
    settings: RunSettings
    predictions: int
    failed: int
    job: job_queue.Job | None
    id: int
    skipped: int
    """The number of requested documents that the method cannot work on."""

    @property
    def state(self) -> JobState:
        return self.job.state if self.job else JobState.DONE

    @property
    def limit(self) -> int | None:
        """The requested limit on the number of documents."""
        return parse_scope(self.job).limit

    @property
    def sample_size(self) -> int | None:
        """The requested size of the random sample."""
        return parse_scope(self.job).sample

    @property
    def is_question_run(self) -> bool:
        """Whether it answers questions that were asked in the workbench."""
        return self.settings.input == SCREEN_INPUT and "answers" in self.settings.layers


def start_on_dataset(
    workspace: Workspace,
    request: RunRequest,
    dataset: str,
    *,
    name: str | None = None,
    limit: int | None = None,
    sample: int | None = None,
    whole_dataset: bool = False,
    accepted_url: str | None = None,
    inline: bool = False,
) -> tuple[str, job_queue.Job]:
    """Start a run, or resume the run called `name`.

    `limit` selects the first documents and `sample` a seeded random sample. A resumed run keeps its selection unless
    one of those differs, or `whole_dataset` is set. `accepted_url` lets it use a server that has moved to that URL.
    """
    if sum(map(bool, (limit, sample, whole_dataset))) > 1:
        raise UserError("Give only one of --limit, --sample and --all.")
    scope = RunScope(limit=limit, sample=sample) if limit or sample or whole_dataset else None
    with workspace.db.write() as session:
        run = get_or_create_run(workspace, session, request, get_dataset_id(session, dataset), name)
        if accepted_url:
            pinning.accept_server_url(workspace, run, accepted_url)
        return run.name, _add_dataset_job(session, run, scope, inline=inline)


def extend_to_dataset(workspace: Workspace, run_id: int) -> None:
    """Queue a limited run for the rest of its dataset, with its stored request."""
    with workspace.db.write() as session:
        run = find_run(session, run_id)
        if (job := job_queue.get_latest_job(session, run.id)) and not job.is_active:
            _add_dataset_job(session, run, RunScope())


def _add_dataset_job(session: Session, run: RunRow, scope: RunScope | None, *, inline: bool = False) -> job_queue.Job:
    """Add a job for `scope`, or with None for the run's stored selection."""
    previous = parse_scope(job_queue.get_latest_job(session, run.id))
    stored_scope = RunScope(limit=previous.limit, sample=previous.sample)
    if scope and scope != stored_scope:
        if scope.sample and not previous.sample and has_predictions(session, run):
            raise UserError(
                f"The run '{run.name}' has predictions that were not sampled at random. Use a new name for a sample."
            )
        selection.store_selection(session, run, scope)
    return job_queue.add_job(session, JobKind.RUN, scope or stored_scope, run_id=run.id, inline=inline)


def start_runs(
    workspace: Workspace,
    requests: Sequence[tuple[str, RunRequest]],
    dataset: str,
    limit: int | None,
    sample: int | None = None,
) -> list[str]:
    """Queue all `requests` in one transaction. Each is named by its stem, with a number if that is taken."""
    names = []
    with workspace.db.write() as session:
        for stem, request in requests:
            dataset_id = get_dataset_id(session, dataset)
            run = get_or_create_run(
                workspace, session, request, dataset_id, make_unique_name(session, stem, allow_stem=True)
            )
            _add_dataset_job(session, run, RunScope(limit=limit, sample=sample))
            names.append(run.name)
    return names


def start_on_screen(
    workspace: Workspace, request: RunRequest, stored: StoredDocument, screen: Labels, **scope_fields: Any
) -> str:
    """Queue a run on `stored` with the labels in `screen`, ahead of any batch. `scope_fields` go to `RunScope`."""
    method = find_method(request.method)
    method.check_input(method.parse_options(request.options), stored.document, screen)
    with workspace.db.write() as session:
        run = get_or_create_run(workspace, session, request, stored.dataset_id, None, default_input=SCREEN_INPUT)
        scope = RunScope(document=stored.key, version=stored.version, screen=screen, **scope_fields)
        job_queue.add_job(session, JobKind.RUN, scope, run_id=run.id, priority=job_queue.INTERACTIVE_PRIORITY)
        return run.name


def discard_if_empty(workspace: Workspace, run_id: int) -> None:
    """Delete the run if it exists, has no predictions and has no dependents."""
    with workspace.db.write() as session:
        if run := session.get(RunRow, run_id):
            delete_if_unused(session, run)


def _build_run(session: Session, row: RunRow, dataset: str) -> Run:
    prediction_count, failed_count = count_predictions(session, row)
    job, skipped_count = job_queue.get_latest_job(session, row.id), selection.count_skipped(session, row)
    return Run(row.name, dataset, get_run_settings(row), prediction_count, failed_count, job, row.id, skipped_count)


def get_run(workspace: Workspace, run_id: int) -> Run | None:
    """Return the run with this id, or None if it has been deleted."""
    query = select(RunRow, DatasetRow.name).join(DatasetRow).where(RunRow.id == run_id)
    with workspace.db.read() as session:
        result = session.exec(query).first()
        return _build_run(session, *result) if result else None


def get_skip_reasons(workspace: Workspace, run_id: int, limit: int | None = None) -> dict[str, str]:
    """Return the reason for each of the run's first `limit` skipped documents, by document id."""
    with workspace.db.read() as session:
        return selection.list_skipped(session, run_id, limit)


def list_runs(
    workspace: Workspace, *, document: StoredDocument | None = None, also: str | None = None, dataset: str | None = None
) -> list[Run]:
    """Return the runs, newest first.

    `document` selects the runs that predicted it or were started on it, and the run named `also`.
    `dataset` selects the runs on it, except for those started on one document in the workbench.
    """
    query = select(RunRow, DatasetRow.name).join(DatasetRow).order_by(col(RunRow.id).desc())
    if document:
        predicted = select(PredictionRow.run_id).where(PredictionRow.document_id == document.key)
        started = select(JobRow.run_id).where(func.json_extract(JobRow.payload, "$.document") == document.key)
        condition = col(RunRow.id).in_(predicted) | col(RunRow.id).in_(started) | (col(RunRow.name) == also)
        query = query.where(condition, RunRow.dataset_id == document.dataset_id)
    if dataset:
        query = query.where(DatasetRow.name == dataset, _IS_BATCH)
    with workspace.db.read() as session:
        return [_build_run(session, row, dataset_name) for row, dataset_name in session.exec(query)]


def list_datasets_with_runs(workspace: Workspace) -> list[str]:
    """Return the names of the datasets that have a batch run, ordered by their newest run."""
    query = select(DatasetRow.name).join(RunRow).where(_IS_BATCH).order_by(col(RunRow.id).desc())
    with workspace.db.read() as session:
        return list(dict.fromkeys(session.exec(query)))


def get_hosts(workspace: Workspace, requests: Sequence[RunRequest]) -> list[str]:
    """Return the hosts that new runs of `requests` would send text to."""
    models: list[object] = []
    for request in requests:
        method = find_method(request.method)
        model = (request.model or get_configured_model(workspace, method.model)) if method.model else None
        models += [model, *request.options.values()]
        # `analyze` finds causes with the default scorer if its own model was trained only to order.
        if method.name == "analyze" and model and _is_local_directory(workspace, model):
            models.append(get_configured_model(workspace, "scorer"))
    return list_remote_hosts(workspace, models)


def _is_local_directory(workspace: Workspace, model: str) -> bool:
    return bool(find_version_directory(workspace, model)) or Path(model).expanduser().is_dir()


def describe_settings(settings: RunSettings) -> str:
    """Return the method's name, with the model's if there is one."""
    return settings.method + (f" · {truncate_text(Path(settings.model).name)}" if settings.model else "")


def describe_counts(run: Run) -> str:
    """Return a summary such as "2 predictions, 0 failed, 2 documents skipped"."""
    summary = f"{format_count(run.predictions, 'prediction')}, {run.failed:,} failed"
    return f"{summary}, {format_count(run.skipped, 'document')} skipped" if run.skipped else summary


def get_first_failure(workspace: Workspace, name: str | int) -> str:
    """Return the status and message of the first failed prediction of the run `name`."""
    with workspace.db.read() as session:
        failures = select(PredictionRow.body).where(
            PredictionRow.run_id == find_run(session, name).id, PredictionRow.status != "ok"
        )
        prediction = Prediction.model_validate_json(session.exec(failures).first() or "{}")
    return f"{prediction.status}. {prediction.message or ''}"
