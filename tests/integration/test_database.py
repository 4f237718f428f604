"""The schema, its migrations and concurrent opening."""

import json
import sqlite3
import subprocess
import sys

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlmodel import create_engine

from tests.support.samples import make_document
from whenwhy.backend.workspace import users
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.db import tables
from whenwhy.db.connection import MIGRATIONS


def test_the_migrations_build_the_tables_that_the_code_declares(workspace):
    with workspace.db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.DatasetRow.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1


def test_several_processes_can_open_a_new_workspace_at_once(home):
    add_user_command = [sys.executable, "-m", "whenwhy", "users", "add"]
    processes = [subprocess.Popen([*add_user_command, name], stdout=subprocess.DEVNULL) for name in "abcd"]
    assert [process.wait() for process in processes] == [0] * 4
    assert [user.name for user in users.list_users(get_workspace()) if user.confirmed] == list("abcd")


def test_predictions_and_annotations_are_immutable(import_documents, home):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", "a>b"), source="run:r")
    for table in ("predictions", "claims"):
        with (
            sqlite3.connect(home / "whenwhy.db") as connection,
            pytest.raises(sqlite3.IntegrityError, match="never change"),
        ):
            connection.execute(f"UPDATE {table} SET version = 2")


def test_first_revision_upgrades_without_data_loss(cli, home):
    home.mkdir()
    with create_engine(f"sqlite:///{home / 'whenwhy.db'}").begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        execute = connection.exec_driver_sql
        execute("INSERT INTO datasets (id, created, name) VALUES (1, 0, 'd')")
        columns = "id, created, dataset_id, name, title, text, version, questions, meta"
        execute(f"INSERT INTO documents ({columns}) VALUES (1, 0, 1, 'x', '', '', 1, '[]', '{{}}')")
        labels = json.dumps(make_document("x", "a>b")["labels"])
        execute(
            "INSERT INTO claims (created, document_id, version, kind, labels) VALUES (0, 1, 1, 'reference', ?)",
            (labels,),
        )
    assert cli("export", "--dataset", "d").lines[0]["labels"] == json.loads(labels)
    cli("rollback", fails="no promotion")
    [backup_path] = home.glob("backups/*-before-upgrade/whenwhy.db")
    with sqlite3.connect(backup_path) as connection:
        assert connection.execute("SELECT version_num, labels FROM alembic_version, claims").fetchall() == [
            ("0001", labels)
        ]


def test_migrations_keep_triggers_autoincrement_and_partial_indexes(workspace):
    with workspace.db.engine.connect() as connection:
        schema = dict(connection.exec_driver_sql("SELECT name, sql FROM sqlite_master").all())
    assert all(f"{table}_never_change" in schema for table in ("claims", "edits", "predictions", "earlier_texts"))
    for table in ("datasets", "documents", "claims", "runs", "predictions", "jobs", "tasks"):
        assert "AUTOINCREMENT" in schema[table]
    assert "WHERE" in schema["ix_predictions_failed"]
