"""Which commands create a workspace, and what happens when its database is lost."""

import pytest

from tests.support.helpers import list_file_contents
from tests.support.samples import make_document
from whenwhy.backend.errors import StorageError
from whenwhy.backend.workspace.documents import get_dataset_sizes
from whenwhy.backend.workspace.workspace import _open_workspace


@pytest.mark.parametrize("is_deleted", [True, False])
@pytest.mark.parametrize("command", ["list datasets", "backup", "users add ann"])
def test_a_lost_database_is_reported_with_the_latest_backup(cli, workspace, home, is_deleted, command):
    backup = cli("backup").out.strip()
    workspace.db.engine.dispose()
    _open_workspace.cache_clear()
    if is_deleted:
        workspace.db.path.unlink()
    else:
        workspace.db.path.write_bytes(b"")
    files_before = list_file_contents(home)
    assert backup in cli(*command.split(), fails="the database is missing or empty").err
    assert list_file_contents(home) == files_before


def test_an_open_workspace_does_not_recreate_its_deleted_database(workspace):
    workspace.db.engine.dispose()
    workspace.db.path.unlink()
    with pytest.raises(StorageError, match="missing or empty"):
        get_dataset_sizes(workspace)
    assert not workspace.db.path.exists()


@pytest.mark.parametrize("command", ["backup copy", "export --dataset d", "users list", "users revoke ann", "rollback"])
def test_a_mistyped_workspace_is_refused(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    cli(*command.split(), "--workspace", "typo", fails="There is no workspace at")
    assert not (tmp_path / "typo").exists() and not (tmp_path / "copy").exists()


@pytest.mark.parametrize(
    "command", ["list methods", "list models", "doctor", "download --dry-run", "import a.txt --dataset d --dry-run"]
)
def test_setup_commands_work_without_a_workspace(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (tmp_path / "a.txt").write_text("Rain fell.")
    assert cli(*command.split(), "--workspace", "absent").out
    assert not (tmp_path / "absent").exists()


def test_listing_an_absent_workspace_says_that_it_is_absent(cli, tmp_path):
    outcome = cli("list", "datasets", "--json", "--workspace", tmp_path / "absent")
    assert outcome.json == [] and "There is no workspace at" in outcome.err


def test_import_creates_a_workspace_beside_prepared_settings(import_documents, home):
    home.mkdir()
    (home / "config.toml").write_text("batch_size = 3")
    import_documents(make_document("x", "a>b"))
    assert (home / "whenwhy.db").exists() and (home / "config.toml").read_text() == "batch_size = 3"
