"""Upgrading format 0005: TimeML orders become partial, and meta dates and splits move to their fields."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.helpers import query_database
from tests.support.samples import make_link_dicts
from tests.support.snapshots import SNAPSHOT_DIRECTORY
from whenwhy.backend.workspace.annotation.edit_log import load_history
from whenwhy.backend.workspace.documents import find_document
from whenwhy.backend.workspace.workspace import get_workspace

TEXT = "hit fell rose left"
CREATION_TIME = {"creation_time": "2020-05-04"}
TIMEML_ORDER = "e1>e2 e2>e3 e1>e3"


def make_labels(order, original=None, prefix="e"):
    events = [
        {"id": f"{prefix}{number}", "text": word, "span": [TEXT.index(word), TEXT.index(word) + len(word)]}
        for number, word in enumerate(TEXT.split(), start=1)
    ]
    links = make_link_dicts(order.replace("e", prefix))
    return {"events": events, "temporal": [links[0] | ({"original": original} if original else {}), *links[1:]]}


@pytest.fixture
def insert_row(home):
    """Copy the workspace of format 0005, and return a function that inserts a row into it."""
    shutil.copytree(SNAPSHOT_DIRECTORY / "0005", home)

    def insert(table, **columns):
        values = [json.dumps(value) if isinstance(value, dict | list) else value for value in columns.values()]
        statement = f"INSERT INTO {table} (created, version, {', '.join(columns)}) VALUES (0, 1{', ?' * len(values)})"
        with closing(sqlite3.connect(home / "whenwhy.db")) as connection, connection:
            return connection.execute(statement, values).lastrowid

    return insert


def insert_document(insert_row, meta, labels):
    key = insert_row("documents", dataset_id=1, name="storm", title="", text=TEXT, questions=[], meta=meta)
    insert_row("claims", document_id=key, kind="reference", labels=labels)
    return key


def export_document(cli, source):
    [line] = cli("export", "--dataset", "d", "--document", "storm", "--labels", source).lines
    return line


@pytest.mark.parametrize(
    ("meta", "labels", "is_timeml"),
    [
        (CREATION_TIME, make_labels(TIMEML_ORDER), True),
        ({}, make_labels(TIMEML_ORDER, "IS_INCLUDED"), True),
        ({}, make_labels(TIMEML_ORDER), False),
        ({}, make_labels(TIMEML_ORDER, "after"), False),
        ({}, make_labels(TIMEML_ORDER, "DURING", prefix="T"), False),
        (CREATION_TIME, make_labels(TIMEML_ORDER, "CAUSE_BEFORE"), False),
    ],
)
def test_only_a_timeml_reference_becomes_partial(cli, insert_row, meta, labels, is_timeml):
    insert_document(insert_row, meta, labels)
    expected = labels | ({"partial_layers": ["temporal"]} if is_timeml else {})
    assert export_document(cli, "reference")["labels"] == expected


def test_copies_of_a_timeml_order_become_partial_after_a_backup(cli, home, insert_row):
    reference, covers = make_labels(TIMEML_ORDER, "INCLUDES"), ["events", "temporal"]
    key = insert_document(insert_row, CREATION_TIME, reference)
    reduced, changed = make_labels("e1>e2 e2>e3", "INCLUDES"), make_labels("e1>e2 e2>e3 e3>e4", "INCLUDES")
    for annotator, labels in (("unchanged", reduced), ("changed", changed)):
        insert_row("claims", document_id=key, kind="submission", annotator=annotator, labels=labels, covers=covers)
    insert_row("frozen_labels", document_id=key, frozen_id=1, labels=reduced)
    draft_owner = {"document_id": key, "annotator": "drafter", "position": 1}
    edit = {"id": "edit-1", "action": "link", "add": {"temporal": make_link_dicts("e3>e4")}}
    insert_row("edits", **draft_owner, client_id="edit-1", action="link", body=edit, copied=reference)
    draft = reference | {"temporal": reference["temporal"] + edit["add"]["temporal"]}
    insert_row("drafts", **draft_owner, revision="edit-1", labels=draft, touched=["temporal"], submitted=False)
    trigger_query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' ORDER BY name"
    triggers, claims = (query_database(home / "whenwhy.db", sql) for sql in (trigger_query, "SELECT * FROM claims"))

    partial = {"partial_layers": ["temporal"]}
    expected_labels = {
        "annotator:unchanged": reduced | partial,
        "annotator:changed": changed,
        "annotator:drafter": draft | partial,
        "gold:first": reduced | partial,
    }
    assert {source: export_document(cli, source)["labels"] for source in expected_labels} == expected_labels
    workspace = get_workspace()
    history = load_history(workspace, find_document(workspace, "d", "storm"))
    assert [step.labels.to_dict() for step in history if step.who == "drafter"] == [
        draft | partial,
        reference | partial,
    ]
    assert query_database(workspace.db.path, trigger_query) == triggers
    [backup_path] = home.glob("backups/*-before-upgrade/whenwhy.db")
    assert query_database(backup_path, "SELECT * FROM claims") == claims


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        ({"Date": "2024-06-14", "split": "dev", "a": 1}, {"date": "2024-06-14", "split": "dev", "meta": {"a": 1}}),
        ({"date": "2024-06-31", "split": 3}, None),
        ({"date": "last spring", "split": " ", "other": {"date": "2024-06-14"}}, None),
    ],
)
def test_real_date_and_split_name_move_to_their_fields(cli, import_documents, insert_row, meta, expected):
    labels = make_labels("e1>e2")
    insert_document(insert_row, meta, labels)
    base = {"id": "storm", "text": TEXT, "labels": labels}
    assert export_document(cli, "reference") == base | (expected or {"meta": meta})
    import_documents(base | {"meta": meta})  # as format 0005 exported it
    assert export_document(cli, "reference") == base | (expected or {"meta": meta})
