"""Backups, and failures of the disk or the database file."""

import os
import shutil
import subprocess
import sys
import threading
from itertools import count

import pytest
from alembic import command
from sqlalchemy import event

from tests.support.helpers import list_file_contents, make_add_event_edit, query_database
from tests.support.samples import FLOOD, make_document
from whenwhy.backend.errors import StorageError
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.workspace import Workspace


def test_backup_during_edits_is_a_consistent_workspace(cli, import_documents, workspace, home, tmp_path):
    import_documents(FLOOD)
    cli("prompts")
    (home / "models" / "m").mkdir()
    (home / "models" / "m" / "weights").write_text("0.5")
    key, stop, started = find_document(workspace, "d", "flood-1").key, threading.Event(), threading.Event()

    def edit_until_stopped():
        for number in count():
            assert not save_edits(workspace, key, "ann", [make_add_event_edit(number)])
            started.set()
            if stop.is_set():
                return

    (tmp_path / "copy").mkdir()
    (editor := threading.Thread(target=edit_until_stopped)).start()
    try:
        started.wait()
        copies = [cli("backup").out.strip() for _ in range(3)] + [cli("backup", tmp_path / "copy").out.strip()]
    finally:
        stop.set()
        editor.join()
    assert len(set(copies)) == 4
    for copy in copies:
        [(edits, position)] = query_database(
            f"{copy}/whenwhy.db", "SELECT (SELECT count(*) FROM edits), position FROM drafts"
        )
        assert edits == position > 0
    assert list_file_contents(tmp_path / "copy" / "prompts") == list_file_contents(home / "prompts") != {}
    assert (tmp_path / "copy" / "models" / "m" / "weights").read_text() == "0.5"
    cli("backup", tmp_path / "copy", fails="already something at")
    cli("backup", home / "config.toml" / "copy", fails="a file stands where a folder is needed")
    cli("backup", home / "models" / "copy", fails="inside a folder that is backed up")
    assert cli("export", "--dataset", "d", "--workspace", tmp_path / "copy").lines == [FLOOD]


def test_a_later_versions_workspace_is_refused_untouched(cli, home):
    home.mkdir()
    query_database(home / "whenwhy.db", "CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    before = list_file_contents(home)
    cli("list", "datasets", fails="a later WhenWhy")
    cli("backup", fails="a later WhenWhy")
    assert list_file_contents(home) == before


def test_a_migration_that_fails_changes_nothing(home, monkeypatch):
    upgrade = command.upgrade
    home.mkdir()
    (home / "whenwhy.db").touch()
    monkeypatch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0001"))
    Workspace(home)
    before = query_database(home / "whenwhy.db", "SELECT * FROM sqlite_master, alembic_version")
    monkeypatch.setattr(command, "upgrade", lambda config, _: upgrade(config, "head") or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Workspace(home)
    assert query_database(home / "whenwhy.db", "SELECT * FROM sqlite_master, alembic_version") == before


def test_full_disk_is_reported_and_the_edit_can_be_retried(cli, import_documents, workspace):
    import_documents(FLOOD)
    key, edit = find_document(workspace, "d", "flood-1").key, make_add_event_edit(0, size=50_000)

    def forbid_new_pages(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite reports this as it does a full disk

    event.listen(workspace.db.engine, "checkout", forbid_new_pages)
    with pytest.raises(StorageError, match="the disk is full"):
        save_edits(workspace, key, "ann", [edit])
    import_documents({"id": "long", "text": "x" * 50_000}, dataset="e", fails="the disk is full")
    assert load_editor_state(workspace, key, "ann").draft.position == 0
    assert cli("list", "datasets", "--json").json == [{"name": "d", "documents": 1}]

    event.remove(workspace.db.engine, "checkout", forbid_new_pages)
    workspace.db.engine.dispose()
    assert not save_edits(workspace, key, "ann", [edit])
    assert load_editor_state(workspace, key, "ann").draft.position == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("exists", [False, True])
def test_read_only_directory_is_reported(home, exists):
    # Permissions apply to root only without the CAP_DAC_OVERRIDE capability.
    unprivileged_prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if unprivileged_prefix and not shutil.which("setpriv"):
        pytest.skip("root may write anywhere")
    if exists:
        Workspace(home).db.engine.dispose()
    else:
        home.mkdir()
    home.chmod(0o555)
    before = list_file_contents(home)
    result = subprocess.run(
        [*unprivileged_prefix, sys.executable, "-m", "whenwhy", "prompts"], capture_output=True, text=True
    )
    home.chmod(0o755)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and str(home) in line and "it is read-only" in line
    assert list_file_contents(home) == before


def test_corrupt_database_is_reported_and_not_backed_up(cli, import_documents, workspace, home):
    import_documents(*(make_document(f"x{n}", "a>b") for n in range(50)))
    copy, key = cli("backup").out.strip(), find_document(workspace, "d", "x1").key
    workspace.db.engine.dispose()
    [(page,)] = query_database(workspace.db.path, "SELECT rootpage FROM sqlite_master WHERE name = 'claims'")
    with workspace.db.path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    assert copy in cli("export", "--dataset", "d", fails="the database is damaged").err
    with pytest.raises(StorageError, match="damaged"):
        save_edits(workspace, key, "ann", [make_add_event_edit(0)])
    cli("backup", fails="the database is damaged")
    assert [str(path) for path in (home / "backups").iterdir()] == [copy]


def test_non_database_file_is_reported_and_unchanged(cli, home):
    home.mkdir()
    (home / "whenwhy.db").write_text("not a database, but long enough to have a header")
    before = list_file_contents(home)
    cli("list", "datasets", fails="whenwhy.db: the database is damaged")
    assert list_file_contents(home) == before


def test_write_to_a_deleted_database_fails(import_documents, workspace, home):
    import_documents(FLOOD)
    key = find_document(workspace, "d", "flood-1").key
    shutil.rmtree(home)
    with pytest.raises(StorageError, match="moved, deleted or replaced"):
        save_edits(workspace, key, "ann", [make_add_event_edit(0)])
