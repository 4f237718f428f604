"""Deleting a trained version, after finding what depends on it."""

import shutil
from dataclasses import dataclass, field

from sqlmodel import col, delete, select

from whenwhy.backend.atomic import write_file
from whenwhy.backend.engines.download import read_adapter_base
from whenwhy.backend.errors import UserError, make_unknown_name_error
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.models import versions
from whenwhy.backend.workspace.models.splits import DATA_FILE, INHERITED_DATA, list_data_files
from whenwhy.backend.workspace.predictions import get_run_settings
from whenwhy.backend.workspace.runs.pinning import read_pins
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import JobRow, PromotionRow, RunRow


@dataclass
class Dependents:
    """The effects of deleting a version."""

    blockers: list[str] = field(default_factory=list)
    """Sentences that say why the version cannot be deleted."""
    consequences: list[str] = field(default_factory=list)
    """Sentences that say what its deletion would affect."""


def find_dependents(workspace: Workspace, name: str) -> Dependents:
    """Describe the defaults, versions and runs that depend on the version `name`."""
    all_versions = {version.name: version for version in versions.list_versions(workspace)}
    if name not in all_versions:
        raise make_unknown_name_error("version", name, all_versions)
    dependents, config, trainer = Dependents(), workspace.config, all_versions[name].trainer
    *earlier_defaults, default = versions.list_default_history(workspace, trainer.name)
    if name in (config.chat_model, config.scorer_model):
        dependents.blockers.append("It is a default in config.toml: choose another on the Models page.")
    elif name == default:
        dependents.blockers.append("It is the default: roll back, or promote another model.")
    elif name in earlier_defaults:
        dependents.consequences.append("A rollback will skip it.")
    if all_versions[name].job.is_active:
        dependents.blockers.append("It is being trained: cancel the training.")

    for other in all_versions.values():
        if other.name == name:
            continue
        if read_adapter_base(workspace.models / other.name) == name:
            dependents.blockers.append(f"The version '{other.name}' is an adapter on its weights: delete that first.")
        elif not other.is_ready and name in (other.plan.options.start, other.plan.old_model):
            dependents.blockers.append(f"The unfinished training '{other.name}' needs it: finish or delete that.")
        elif other.plan.options.start == name:
            dependents.consequences.append(f"The version '{other.name}' was trained from it, and keeps working.")
    with workspace.db.read() as session:
        for run in session.exec(select(RunRow)).all():
            if name not in _list_run_models(workspace, run):
                continue
            job = job_queue.get_latest_job(session, run.id)
            if job and job.state != JobState.DONE:
                dependents.blockers.append(f"The unfinished run '{run.name}' needs it: finish or delete that.")
            else:
                dependents.consequences.append(f"The run '{run.name}' keeps its predictions, and can make no more.")
    return dependents


def _list_run_models(workspace: Workspace, run: RunRow) -> list[object]:
    """Return every value that may name a model of `run`. Only `analyze` uses the defaults of other roles."""
    settings, pins = get_run_settings(run), read_pins(workspace, run)
    defaults = [pins.default_models.get(role) for role in ("context", "scorer")] if settings.method == "analyze" else []
    return [settings.model, *settings.options.values(), *pins.revisions, *defaults]


def require_deletable(workspace: Workspace, name: str) -> Dependents:
    """Return the dependents of the version `name`. Raise UserError if any of them blocks its deletion."""
    dependents = find_dependents(workspace, name)
    if dependents.blockers:
        raise UserError(f"'{name}' cannot be deleted. {' '.join(dependents.blockers)}")
    return dependents


def delete_version(workspace: Workspace, name: str) -> None:
    """Delete the version's weights, data and comparison. The name of a version that had weights stays reserved."""
    directory = workspace.models / name
    with workspace.db.write() as session:  # the write lock keeps a run or a promotion from starting after the check
        require_deletable(workspace, name)
        _copy_data_to_descendants(workspace, name)
        row = versions.find_version(session, name)
        assert row
        job = session.get_one(JobRow, row.job_id)
        session.delete(row)
        session.flush()
        if job.state == JobState.DONE or versions.has_weights(directory):
            job.state = JobState.DONE  # `list_reserved_names` reads the finished jobs
        else:
            session.delete(job)
        session.exec(delete(PromotionRow).where(col(PromotionRow.model) == name))
    if directory.exists():
        shutil.rmtree(directory)


def _copy_data_to_descendants(workspace: Workspace, name: str) -> None:
    """Keep the record of what `name` was trained on, since the versions trained from it have learned that too."""
    for version in versions.list_versions(workspace):
        if version.plan.options.start == name and (workspace.models / version.name).is_dir():
            target = workspace.models / version.name / INHERITED_DATA
            target.mkdir(exist_ok=True)
            for path in list_data_files(workspace.models / name):
                is_own = path == workspace.models / name / DATA_FILE
                write_file(target / (f"{name}.jsonl" if is_own else path.name), path.read_bytes())
