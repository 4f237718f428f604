"""A workspace and its copies are readable by their owner only, and leave no staging directories."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.snapshots import SNAPSHOT_DIRECTORY
from whenwhy.backend.workspace import scratch, users
from whenwhy.backend.workspace.workspace import Workspace, get_workspace
from whenwhy.db.connection import Database

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def permissive_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def list_exposed_paths(directory):
    return [path for path in (directory, *directory.rglob("*")) if path.stat().st_mode & 0o077]


def test_a_new_workspace_is_private(cli, home, monkeypatch):
    monkeypatch.setattr("whenwhy.backend.workspace.workspace.Database", Database)
    assert get_workspace().secret
    for command in ("prompts", "users add ann", "backup"):
        cli(*command.split())
    assert list_exposed_paths(home) == []


def test_an_upgraded_workspace_is_private(home):
    shutil.copytree(SNAPSHOT_DIRECTORY / "0005", home, ignore=shutil.ignore_patterns("contents.json"))
    (home / "backups" / "earlier").mkdir(parents=True)
    for name in ("worker.log", "backups/earlier/config.toml"):
        (home / name).touch()
    Workspace(home)
    assert list_exposed_paths(home) == []


def test_other_files_in_the_workspace_directory_keep_their_modes(home):
    home.mkdir()
    (home / "notes.txt").touch()
    users.add_user(Workspace(home), "ann", curator=False)
    assert list_exposed_paths(home) == [home, home / "notes.txt"]


def test_a_backup_elsewhere_is_private(cli, workspace, tmp_path):
    (workspace.models / "weights").touch()
    cli("backup", tmp_path / "copy")
    assert list_exposed_paths(tmp_path / "copy") == []


def test_a_scratch_copy_is_private(workspace, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    with scratch.use_scratch_copy(workspace):
        assert list_exposed_paths(get_workspace().home.parent) == []


def test_staging_directory_of_a_killed_backup_is_removed(workspace, home):
    script = "import os, shutil; from whenwhy.backend.cli import main; shutil.copy2 = lambda *_: os._exit(9); main()"
    assert subprocess.run([sys.executable, "-c", script, "backup"]).returncode == 9
    assert list(home.glob("backups/.unfinished-*"))
    Workspace(home)
    assert not list(home.glob("backups/*"))
