"""Trained models as named versions: planning one, listing them, and which is the default."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import SerializeAsAny, ValidationInfo, field_validator
from sqlmodel import Session, col, func, select

from whenwhy.backend.atomic import create_directory, write_file
from whenwhy.backend.engines.catalog import CONTEXT_MODEL
from whenwhy.backend.engines.integrity import describe_directory_problem, list_weight_files
from whenwhy.backend.errors import StorageError, UserError, format_count, make_unknown_name_error
from whenwhy.backend.formats import write_records
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import FrozenModel
from whenwhy.backend.methods import context, templates
from whenwhy.backend.training.comparison import ModelComparison, Outcome
from whenwhy.backend.training.options import TrainOptions
from whenwhy.backend.training.trainers import CONTEXT_TRAINER, TRAINERS, Trainer
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.kinds import JobKind, JobState
from whenwhy.backend.workspace.models.splits import DATA_FILE, record_sides, split_records
from whenwhy.backend.workspace.models.training_data import (
    TrainingData,
    TrainingDataSummary,
    collect_training_data,
    filter_by_layers,
)
from whenwhy.backend.workspace.workspace import Workspace, resolve_model_path
from whenwhy.db.tables import DatasetRow, DocumentRow, JobRow, PromotionRow, VersionRow

MIN_EXAMPLES = 8
BUILT_IN_ADAPTER = Path(context.__file__).parent / "adapter"


class TrainingPlan(FrozenModel):
    """A training job's payload."""

    name: str
    task: str
    options: SerializeAsAny[TrainOptions]
    old_model: str
    prompts: dict[str, str]
    writer: str | None = None
    """The model for augmentation. If no model was named or set as the default, the job stores a local one here."""
    writer_url: str | None = None
    """The address of the writer's server when the training was planned."""

    @field_validator("options", mode="before")
    @classmethod
    def _parse_options(cls, value: object, info: ValidationInfo) -> TrainOptions:
        """Parse the options with the class that the plan's trainer declares."""
        return TRAINERS[info.data["task"]].options.model_validate(value)


@dataclass(frozen=True)
class ModelVersion:
    """A trained or unfinished version, with its job and its results."""

    plan: TrainingPlan
    data: TrainingDataSummary
    created: float
    job: job_queue.Job
    curve: list[tuple[int, float]]
    comparison: ModelComparison | None

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def trainer(self) -> Trainer:
        return TRAINERS[self.plan.task]

    @property
    def gain(self) -> float:
        return self.comparison.compute_gain(self.trainer.headline[1]) if self.comparison else 0

    @property
    def table(self) -> list[dict[str, str]]:
        return self.comparison.build_table(self.name, self.trainer.metrics) if self.comparison else []

    @property
    def is_ready(self) -> bool:
        return self.job.state == JobState.DONE

    @property
    def summary(self) -> str:
        data = self.data
        summary = (
            f"From {self.plan.options.start}, on {format_count(data.train, self.trainer.unit)} "
            f"of {', '.join(data.datasets)}; {data.test:,} held out, {data.unused:,} unused."
        )
        if data.asked_for:
            summary += f" Of {data.asked_for:,} model-made passages asked for, {data.kept:,} checked out."
        return summary

    @property
    def outcome(self) -> Outcome:
        return self.comparison.outcome if self.comparison else "no clear difference"

    @property
    def verdict(self) -> str:
        if not self.comparison:
            return "No document is held out yet (about one in five is), so there is no comparison."
        return self.comparison.describe_outcome(self.trainer.headline, self.trainer.unit)


def get_own_directory(workspace: Workspace, name: str) -> Path | None:
    """Return the directory of a model that WhenWhy ships or has trained, whether or not it is intact."""
    if name == CONTEXT_MODEL:
        return BUILT_IN_ADAPTER
    with workspace.db.read() as session:
        return workspace.models / name if find_version(session, name) else None


def find_version_directory(workspace: Workspace, name: str) -> Path | None:
    """Return the directory to load a built-in or trained model from. Raise UserError if the version is unusable."""
    if error := find_version_error(workspace, name):
        raise UserError(error)
    return get_own_directory(workspace, name)


def has_weights(directory: Path) -> bool:
    """Return whether `directory` contains a model's or an adapter's weights."""
    return bool(list_weight_files(directory)) or any(directory.glob("adapter_model.*"))


def find_version_error(workspace: Workspace, name: str) -> str | None:
    """Describe why the version `name` cannot be loaded, with the remedy. Return None for any other model."""
    with workspace.db.read() as session:
        row = find_version(session, name)
        if not row:
            return f"The model '{name}' was deleted." if name in list_reserved_names(workspace) else None
        task, is_finished = row.task, session.get_one(JobRow, row.job_id).state == JobState.DONE
    if not (error := describe_directory_problem(workspace.models / name)):
        return None
    if not is_finished:
        return f"The model '{name}' has not finished training."
    remedy = f"delete it with `whenwhy delete-model {name}`"
    if name == get_default_version(workspace, task):
        remedy = f"run `whenwhy rollback {task}` to use the default before it"
    return f"The model '{name}' is damaged. {error} Restore it from a backup, or {remedy}."


def list_reserved_names(workspace: Workspace) -> set[str]:
    """Return the names of all finished versions, deleted ones included: runs and loaded engines refer to them."""
    query = select(func.json_extract(JobRow.payload, "$.name")).where(
        JobRow.state == JobState.DONE, JobRow.kind == JobKind.TRAIN
    )
    with workspace.db.read() as session:
        return set(session.exec(query))


def find_version(session: Session, name: str) -> VersionRow | None:
    """Return the row of the version `name`, or None."""
    return session.exec(select(VersionRow).where(VersionRow.name == name)).first()


def list_versions(workspace: Workspace) -> list[ModelVersion]:
    """Return all versions, newest first."""
    with workspace.db.read() as session:
        return [
            ModelVersion(
                TrainingPlan.model_validate_json(row.plan),
                TrainingDataSummary.model_validate_json(row.data),
                row.created,
                job_queue.Job.from_row(job),
                json.loads(row.curve),
                ModelComparison.model_validate_json(row.comparison) if row.comparison else None,
            )
            for row, job in session.exec(select(VersionRow, JobRow).join(JobRow).order_by(col(VersionRow.id).desc()))
        ]


def add_splits(
    records: Sequence[Record], documents: Sequence[StoredDocument], workspace: Workspace | None = None
) -> list[Record]:
    """Return the records with `split` in their meta fields, for an export. The `workspace` keeps those sides."""
    split = split_records(records, documents, workspace)
    if workspace:
        with suppress(StorageError), workspace.db.write() as session:  # a read-only workspace can still be exported
            record_sides(session, split, documents)
    return split


def list_labelled_datasets(workspace: Workspace, trainer: Trainer) -> set[str]:
    """Return the names of the datasets that have labels in any layer of `trainer`."""
    with workspace.db.read() as session:
        return set(
            session.exec(select(DatasetRow.name).join(DocumentRow).where(filter_by_layers(trainer.layers)).distinct())
        )


def load_training_data(
    workspace: Workspace, datasets: Sequence[str], trainer: Trainer = CONTEXT_TRAINER
) -> tuple[list[Record], TrainingDataSummary]:
    """Return the gold records of `datasets` that `trainer` can use, split by document, with their counts."""
    data = collect_training_data(workspace, datasets, trainer)
    return data.records, data.summary


def start_training(
    workspace: Workspace,
    name: str,
    datasets: Sequence[str],
    settings: Mapping[str, Any],
    *,
    task: Trainer = CONTEXT_TRAINER,
    inline: bool = False,
) -> job_queue.Job:
    """Plan the version `name` and start its job, or resume the unfinished version of that name."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,59}", name) or name == CONTEXT_MODEL:
        raise UserError("A model needs a name of its own: up to 60 letters, digits, dots, dashes and underscores.")
    options = task.parse_options(settings)
    if options.start and not get_own_directory(workspace, options.start):
        options = options.model_copy(update={"start": resolve_model_path(options.start)})
    if job := _find_resumable_job(workspace, name, datasets, task, options, has_settings=bool(settings)):
        return job_queue.resume_job(workspace, job.id, inline=inline)
    data = collect_training_data(workspace, datasets, task)
    _require_enough_examples(data.summary, task)
    return _create_version(workspace, _create_plan(workspace, name, task, options), data, inline=inline)


def _find_resumable_job(
    workspace: Workspace,
    name: str,
    datasets: Sequence[str],
    trainer: Trainer,
    options: TrainOptions,
    *,
    has_settings: bool,
) -> job_queue.Job | None:
    """Return the job of the unfinished version `name` if the request matches it, or None if `name` can be reused."""
    existing = next((version for version in list_versions(workspace) if version.name.lower() == name.lower()), None)
    if not existing:
        return None
    if existing.is_ready or existing.job.state == JobState.RUNNING or existing.name != name:
        raise UserError(f"There is already a model '{existing.name}'. Versions never change: use a new name.")
    stored_options = existing.plan.options
    options = options.model_copy(update={"start": options.start or stored_options.start})
    has_same_data = existing.trainer is trainer and set(datasets) == set(existing.data.datasets)
    if has_same_data and (not has_settings or options == stored_options):
        return existing.job
    if existing.job.state != JobState.FAILED:
        raise UserError(f"'{name}' was started with other data or settings. Repeat those, or use a new name.")
    return None


def _require_enough_examples(summary: TrainingDataSummary, trainer: Trainer) -> None:
    if summary.train < MIN_EXAMPLES:
        raise UserError(
            f"Training needs gold {trainer.needs} for at least {MIN_EXAMPLES} {trainer.unit}s, and there are "
            f"{summary.train}, with {summary.test + summary.unused} more held out or unusable. "
            f"Correct and submit more {trainer.unit}s on Analyze, or import some."
        )


def _create_version(workspace: Workspace, plan: TrainingPlan, data: TrainingData, *, inline: bool) -> job_queue.Job:
    """Store the version, its split and its data file in one transaction, and return its new job."""
    name, directory = plan.name, workspace.models / plan.name
    content = "".join(write_records(data.records, "jsonl", print))
    with workspace.db.write() as session:
        if existing := find_version(session, name):
            if session.get_one(JobRow, existing.job_id).state != JobState.FAILED:  # a concurrent call started it
                raise UserError(f"There is already a model '{name}'. Versions never change: use a new name.")
            session.delete(existing)  # the name of a failed version can be reused
            session.flush()
            shutil.rmtree(directory, ignore_errors=True)
        if name in list_reserved_names(workspace):
            raise UserError(f"'{name}' is the name of a deleted model, which runs may refer to. Use a new name.")
        if directory.exists():
            raise UserError(f"There is already something at {directory}. Use a new name.")
        record_sides(session, data.records, data.documents)
        job = job_queue.add_job(session, JobKind.TRAIN, plan, inline=inline)
        session.add(
            VersionRow(name=name, task=plan.task, job_id=job.id, plan=plan.to_json(), data=data.summary.to_json())
        )
        session.flush()
        with create_directory(directory) as staging_directory:
            write_file(staging_directory / DATA_FILE, content)
        return job


def resolve_models(workspace: Workspace, trainer: Trainer, start: str) -> tuple[str, str]:
    """Return the model that a training starts from, and the one that it is compared with. Both are local."""
    config, default = workspace.config, get_default_version(workspace, trainer.name)
    if server := config.get_server(start or default):
        raise UserError(
            f"{'The model' if start else 'The default model'} '{start or default}' is on the server {server.host}, "
            f"so it cannot be trained. Set the option start to a local T5, such as {trainer.built_in}."
        )
    start = start or default
    old_model = start if config.get_server(default) else default
    for model in (start, old_model):
        if error := find_version_error(workspace, model):
            raise UserError(error)
    return start, old_model


def _create_plan(workspace: Workspace, name: str, trainer: Trainer, options: TrainOptions) -> TrainingPlan:
    """Resolve every default now, so that a later change to config.toml does not affect a resumed job."""
    config, writer = workspace.config, None
    start, old_model = resolve_models(workspace, trainer, options.start)
    if (requested_writer := trainer.get_writer(options)) is not None:
        writer = requested_writer or config.chat_model
    server = config.get_server(writer)
    return TrainingPlan(
        name=name,
        task=trainer.name,
        options=options.model_copy(update={"start": start}),
        old_model=old_model,
        prompts=templates.load_templates(trainer.prompts, [workspace.prompts]),
        writer=resolve_model_path(writer) if writer else None,
        writer_url=server.url if server else None,
    )


def _load_promotions(session: Session, task: str) -> list[PromotionRow]:
    return list(session.exec(select(PromotionRow).where(PromotionRow.task == task).order_by(col(PromotionRow.id))))


def list_promoted(workspace: Workspace, task: str) -> list[str]:
    """Return the promoted models of `task`, oldest first."""
    with workspace.db.read() as session:
        return [row.model for row in _load_promotions(session, task)]


def get_configured_base_model(workspace: Workspace, task: str) -> str | None:
    """Return the model that config.toml sets for `task`. A promotion takes precedence over it."""
    return TRAINERS[task].get_configured_model(workspace.config)


def list_default_history(workspace: Workspace, task: str) -> list[str]:
    """Return the configured or else the built-in model, then each promoted one. The last is the default."""
    return [get_configured_base_model(workspace, task) or TRAINERS[task].built_in, *list_promoted(workspace, task)]


def get_default_version(workspace: Workspace, task: str) -> str:
    """Return the default model of `task`."""
    return list_default_history(workspace, task)[-1]


def promote_version(workspace: Workspace, name: str) -> None:
    """Make the model `name` the default for its task. Training never changes the default."""
    task_by_model = {trainer.built_in: trainer.name for trainer in TRAINERS.values()}
    task_by_model |= {version.name: version.trainer.name for version in list_versions(workspace) if version.is_ready}
    if name not in task_by_model:
        raise make_unknown_name_error("finished model", name, task_by_model)
    with workspace.db.write() as session:
        if error := find_version_error(workspace, name):
            raise UserError(error)
        if name != get_default_version(workspace, task_by_model[name]):
            session.add(PromotionRow(task=task_by_model[name], model=name))


def roll_back_promotion(workspace: Workspace, task: str | None = None) -> str:
    """Undo the last promotion, of this task or of any, and return the model that is the default again."""
    with workspace.db.write() as session:
        promotions = [row for name in ([task] if task else TRAINERS) for row in _load_promotions(session, name)]
        if not promotions:
            raise UserError("There is no promotion to roll back.")
        last = max(promotions, key=lambda row: row.id)
        session.delete(last)
    return get_default_version(workspace, last.task)
