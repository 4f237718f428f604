"""Workspaces of released versions open in the current one."""

import json
import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.helpers import EditorClient, query_database
from tests.support.snapshots import SNAPSHOT_DIRECTORY, count_rows, dump_contents
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.db.tables.core import Row


def drop_new_keys(actual, expected):
    """Return `actual` without the dictionary keys that `expected` lacks, since a later version may add keys."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: drop_new_keys(value, expected[key]) for key, value in actual.items() if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(drop_new_keys, actual, expected))
    return actual


def test_current_revision_has_a_snapshot(workspace):
    assert (SNAPSHOT_DIRECTORY / workspace.db.get_revision()).is_dir(), "Run: python -m tests.support.snapshots"


@pytest.mark.parametrize("revision", sorted(directory.name for directory in SNAPSHOT_DIRECTORY.iterdir()))
def test_snapshot_upgrades_without_data_loss_and_stays_usable(cli, home, revision):
    shutil.copytree(SNAPSHOT_DIRECTORY / revision, home)
    rows, expected = count_rows(home / "whenwhy.db"), json.loads((home / "contents.json").read_text())
    workspace = get_workspace()
    with workspace.db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Row.metadata) == []
    del rows["sheets"]  # derived, so a migration may drop them
    assert drop_new_keys(count_rows(workspace.db.path), rows) == rows
    assert query_database(workspace.db.path, "PRAGMA foreign_key_check") == []
    assert drop_new_keys(dump_contents(workspace), expected) == expected
    assert workspace.config

    assert EditorClient(workspace, "flood-1").send_edit("submit", covers=["events"], version=2) is None
    cli("run", "order/random", "--dataset", "d")
    tasks.close_task(workspace, "t")
    browsing.delete_dataset(workspace, "d", browsing.count_dataset_rows(workspace, "d"))
    assert {table for table, count in count_rows(workspace.db.path).items() if count} - {"imports", "splits"} == {
        *("alembic_version", "datasets", "documents", "claims", "jobs", "versions", "promotions", "users")
    }
