"""Clients and queries that several test modules use."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from uuid import uuid4

from tests.support.samples import format_links, make_link_dicts
from whenwhy.backend.formats import InputFile
from whenwhy.backend.workspace.annotation import assignments
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document


class EditorClient:
    """Sends edits as the editor does."""

    def __init__(self, workspace, name="x", run="r", annotator="me", desk=""):
        self.workspace, self.run, self.annotator, self.desk = workspace, run, annotator, desk
        self.key = find_document(workspace, "d", name).key
        self.revision = self.state.draft.revision

    @property
    def state(self):
        return load_editor_state(self.workspace, self.key, self.annotator, self.run, context_id=self.desk)

    def send_edit(self, action="edit", **fields):
        edit = {"id": uuid4().hex, "revision": self.revision, "action": action, "run": self.run} | fields
        self.revision, self.last = edit["id"], edit
        return save_edits(self.workspace, self.key, self.annotator, [edit], self.desk).get(edit["id"])

    def replace_links(self, remove="", add=""):
        return self.send_edit(remove={"temporal": make_link_dicts(remove)}, add={"temporal": make_link_dicts(add)})

    def submit_labels(self):
        return self.send_edit("submit", covers=["events", "temporal"])


@dataclass
class QueueClient:
    """Goes through a queue as the editor does. Events go by their last letter, since a task hides their ids."""

    workspace: object
    name: str
    context_id: str
    status: object = None

    def advance_queue(self, action="next", comment=""):
        on = self.status and self.status.document
        self.status = assignments.advance_queue(self.workspace, self.context_id, self.name, action, on, comment)
        return self.status.document and self.state.stored.document.id

    @property
    def state(self):
        return load_editor_state(self.workspace, self.status.document, self.name, context_id=self.context_id)

    @property
    def editor(self):
        return EditorClient(self.workspace, self.state.stored.document.id, None, self.name, self.context_id)

    def submit_order(self, order=None):
        tab, labels = self.editor, self.state.labels
        if order is not None:
            ids = {ord(event.text[-1]): event.id for event in labels.events}
            assert tab.replace_links(format_links(labels.temporal), order.translate(ids)) is None
        assert tab.send_edit("submit", covers=["temporal"]) is None
        return self.advance_queue()


def export_gold(cli, n=0):
    labels = cli("export", "--dataset", "d").lines[n]["labels"]
    return format_links(labels["temporal"]) if "temporal" in labels else None


def make_files(*documents):
    return [InputFile.from_bytes("d.jsonl", "\n".join(map(json.dumps, documents)).encode())]


def dump_tables(workspace):
    with closing(sqlite3.connect(workspace.db.path)) as connection:
        return list(connection.iterdump())


def query_database(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql).fetchall()


def list_file_contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def make_add_event_edit(number, size=1):
    """An edit that follows the one with the number before."""
    add = {"events": [{"id": f"n{number}", "text": f"{number} {'x' * size}"}]}
    return {"id": f"edit{number}", "revision": f"edit{number - 1}" if number else None, "action": "add", "add": add}


def execute_sql(home, statement):
    with sqlite3.connect(home / "whenwhy.db") as connection:
        connection.execute(statement)
