"""Backups. A backup can be opened as a workspace."""

import shutil
from contextlib import suppress
from pathlib import Path

from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.storage import create_backup_directory, make_backup_path
from whenwhy.backend.workspace.workspace import Workspace


def create_backup(workspace: Workspace, target: Path | None = None) -> Path:
    """Copy a snapshot of the database, the settings, prompts and trained models to `target`, and return its path.

    `target` defaults to a dated directory in the workspace. The secret is omitted, so that a browser's unsent
    edits to the original are never sent to the copy. So is the allowlist, so that the copy's links work only once
    they are confirmed.
    """
    workspace.db.check_file()
    target = (target or make_backup_path(workspace.home)).resolve()
    directories = (workspace.models, workspace.prompts)
    if any(target.is_relative_to(directory.resolve()) for directory in directories):
        raise UserError(f"{target} is inside a folder that is backed up. Name another.")
    with create_backup_directory(target) as staging_directory:
        # The database is copied first: a model's files are complete before its row is marked ready.
        workspace.db.copy_to(staging_directory / workspace.db.path.name)
        shutil.copy2(workspace.config_file, staging_directory)
        for path in (path for directory in directories for path in directory.rglob("*") if path.is_file()):
            destination = staging_directory / path.relative_to(workspace.home)
            destination.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # a running training job replaces its checkpoints
                shutil.copy2(path, destination)
    return target
