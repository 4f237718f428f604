"""Resolving a `RunRequest` to a stored run: a new one, or the existing run of that name."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from sqlmodel import Session, col, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import RunSettings
from whenwhy.backend.methods import find_method, templates
from whenwhy.backend.methods.base import Method
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState, SourceKind
from whenwhy.backend.workspace.predictions import find_run, get_run_settings
from whenwhy.backend.workspace.runs import pinning, selection
from whenwhy.backend.workspace.runs.dependents import find_dependents
from whenwhy.backend.workspace.sources import Source
from whenwhy.backend.workspace.workspace import Workspace, resolve_model_path, validate_name
from whenwhy.db.tables import JobRow, PredictionRow, RunRow

SCREEN_INPUT = "screen"
"""The `input` of a run that reads the labels that were on screen, and no stored source."""


@dataclass(frozen=True)
class RunRequest:
    """The settings requested for a run. Unset ones come from the defaults, or from the run that is being resumed."""

    method: str
    options: Mapping[str, Any] = field(default_factory=dict)
    model: str | None = None
    seed: int | None = None
    input: str | None = None
    prompts: Path | None = None


def get_or_create_run(
    workspace: Workspace,
    session: Session,
    request: RunRequest,
    dataset_id: int,
    name: str | None,
    default_input: str = SourceKind.GOLD.value,
) -> RunRow:
    """Return the run `name` for `request`, creating it if necessary. With None, the name is generated.

    A run that has predictions must match the request. In one that has none, requested values replace the stored ones.
    """
    method = find_method(request.method)
    name = make_unique_name(session, method.name.replace("/", "-")) if name is None else validate_name("A run's", name)
    run = _find_resumable_run(session, name, method, dataset_id)
    if request.prompts and not request.prompts.is_dir():
        raise UserError(f"There is no folder of prompts at {request.prompts}.")
    input_run = _find_input_run(session, request)
    if input_run and input_run is run:
        raise UserError(f"The run '{name}' cannot be its own input.")
    prompts = _load_prompts(workspace, request, method, run)
    base_settings = get_run_settings(run) if run else RunSettings(method=method.name, input=default_input)
    settings = _merge_settings(base_settings, request, method, prompts, input_run)

    if run and has_predictions(session, run):
        _require_unchanged(run, settings, input_run)
        return run
    if run:
        _replace_settings(workspace, session, run, settings, prompts, request.model)
    else:
        run = _build_run_row(workspace, name, dataset_id, settings, prompts)
    if request.input:
        run.input_run_id = input_run.id if input_run else None
    session.add(run)
    session.flush()
    return run


def _find_resumable_run(session: Session, name: str, method: Method[Any], dataset_id: int) -> RunRow | None:
    """Return the run `name` if it can be resumed, and cancel its queued job. Delete an unused run that cannot."""
    run = session.exec(select(RunRow).where(RunRow.name == name)).first()
    if not run:
        return None
    job = job_queue.get_latest_job(session, run.id)
    if job and job.state == JobState.RUNNING:
        raise UserError(f"The run '{name}' is already running.")
    if job and job.is_active:  # it waits for the app's worker, and the app may be closed
        session.get_one(JobRow, job.id).state = JobState.CANCELLED
    settings = get_run_settings(run)
    if job and run.dataset_id == dataset_id and settings.method == method.name and settings.input != SCREEN_INPUT:
        return run
    if not delete_if_unused(session, run):
        raise UserError(f"There is already a run '{name}', of {settings.method} on other input. Use a new name.")
    return None


def _find_input_run(session: Session, request: RunRequest) -> RunRow | None:
    source = Source.from_string(request.input) if request.input else None
    return find_run(session, source.name) if source and source.kind == SourceKind.RUN else None


def _load_prompts(workspace: Workspace, request: RunRequest, method: Method[Any], run: RunRow | None) -> dict[str, str]:
    """Return the templates by name. An existing `run` keeps its own, unless `request` names a directory."""
    if run and not request.prompts:
        return dict(json.loads(run.prompts))
    directories = [directory for directory in (request.prompts, workspace.prompts) if directory]
    return templates.load_templates(method.prompts, directories)


def _merge_settings(
    base: RunSettings, request: RunRequest, method: Method[Any], prompts: Mapping[str, str], input_run: RunRow | None
) -> RunSettings:
    """Return `base` with the values that `request` sets."""
    options = method.parse_options(base.options | dict(request.options))
    # `SERVER:` is an alias of that server's configured model, whose full name the run has stored.
    is_alias = bool(request.model and request.model.endswith(":") and (base.model or "").startswith(request.model))
    changes = {
        "layers": tuple(layer for layer in method.writes if layer not in options.skipped_layers),
        "options": options.model_dump(mode="json"),
        "model": resolve_model_path(request.model) if request.model and method.model and not is_alias else None,
        "seed": request.seed,
        "input": str(Source(SourceKind.RUN, input_run.name)) if input_run else request.input,
        "prompt_version": templates.hash_templates(prompts),
    }
    return base.model_copy(update={key: value for key, value in changes.items() if value is not None})


def _require_unchanged(run: RunRow, settings: RunSettings, input_run: RunRow | None) -> None:
    """Raise UserError if `settings` or `input_run` differ from those that `run` was started with."""
    old, new = (each.options | each.model_dump(exclude={"options"}) for each in (get_run_settings(run), settings))
    if key := next((key for key in old if old[key] != new[key]), None):
        raise UserError(
            f"The run '{run.name}' was started with {key}={old[key]}, not {new[key]}. "
            "Leave that out to go on with it, or use a new name."
        )
    if input_run and input_run.id != run.input_run_id:
        raise UserError(f"The input of '{run.name}' was an earlier run called '{input_run.name}'. Use a new name.")


def _replace_settings(
    workspace: Workspace,
    session: Session,
    run: RunRow,
    settings: RunSettings,
    prompts: Mapping[str, str],
    requested_model: str | None,
) -> None:
    """Update the settings, prompts, pins and selection of a `run` that has no predictions."""
    previous_seed = get_run_settings(run).seed
    if requested_model and find_method(settings.method).model:
        identity = {"model": resolve_model_path(requested_model), "revision": None, "engine": None}
        settings = settings.model_copy(update=identity)
    run.settings, run.prompts = settings.to_json(), json.dumps(prompts)
    pinning.repin_model(workspace, run, requested_model)
    if settings.seed != previous_seed:
        selection.store_selection(session, run, selection.parse_scope(job_queue.get_latest_job(session, run.id)))


def _build_run_row(
    workspace: Workspace, name: str, dataset_id: int, settings: RunSettings, prompts: Mapping[str, str]
) -> RunRow:
    """Build the row of a new run, pinned to the current default models and servers."""
    pins, role = pinning.create_pins(workspace, settings.options.values()), find_method(settings.method).model
    if role and not settings.model:
        settings = settings.model_copy(update={"model": pins.default_models.get(role)})
    return RunRow(
        name=name, dataset_id=dataset_id, settings=settings.to_json(), prompts=json.dumps(prompts), pins=pins.to_json()
    )


def has_predictions(session: Session, run: RunRow) -> bool:
    """Return whether `run` has stored at least one prediction."""
    return session.exec(select(PredictionRow.id).where(PredictionRow.run_id == run.id).limit(1)).first() is not None


def delete_if_unused(session: Session, run: RunRow) -> bool:
    """Delete `run` if it has no predictions and no dependents, and return whether it was deleted."""
    if has_predictions(session, run) or find_dependents(session, run):
        return False
    session.delete(run)
    session.flush()
    return True


def make_unique_name(session: Session, stem: str, *, allow_stem: bool = False) -> str:
    """Return the first unused run name `stem-N`. With `allow_stem`, `stem` itself replaces `stem-1`."""
    used_names = set(session.exec(select(RunRow.name).where(col(RunRow.name).startswith(stem, autoescape=True))))
    if allow_stem and stem not in used_names:
        return stem
    candidates = (f"{stem}-{number}" for number in count(2 if allow_stem else 1))
    return next(name for name in candidates if name not in used_names)
