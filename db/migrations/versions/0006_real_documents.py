"""Add the import log, training splits, runs' stored requests, documents' dates and splits, and people's decisions.

Orders that were imported from TimeML become partial. A migration describes a fixed format, so this one imports none of
the product's rules.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import networkx as nx
import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Labels = dict[str, Any]
_ISO_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d\S*)?)?")
_TLINK_TYPES = re.compile(
    r"I?BEFORE|I?AFTER|INCLUDES|IS_INCLUDED|ENDS|ENDED_BY|BEGINS|BEGUN_BY|SIMULTANEOUS|IDENTITY|DURING(?:_INV)?"
    r"|VAGUE|NONE|UNKNOWN"
)


def upgrade() -> None:
    _create_imports()
    _create_splits()
    _add_run_requests()
    _add_label_columns()
    _move_meta_fields()
    _mark_timeml_orders()


def _create_imports() -> None:
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("created", sa.Float, nullable=False),
        sa.Column("dataset_id", sa.Integer, sa.ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id", ondelete="SET NULL")),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("file_names", sa.String, nullable=False),
        sa.Column("created_dataset", sa.Boolean, nullable=False),
        sa.Column("created_run", sa.Boolean, nullable=False),
        sa.Column("last_document_id", sa.Integer, nullable=False),
        sa.Column("document_count", sa.Integer, nullable=False),
        sa.Column("last_claim_id", sa.Integer, nullable=False),
        sa.Column("claim_count", sa.Integer, nullable=False),
        sa.Column("last_prediction_id", sa.Integer, nullable=False),
        sa.Column("prediction_count", sa.Integer, nullable=False),
        sa.Column("previous_values", sa.String, nullable=False),
        sa.Column("checksums", sa.String, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_imports_dataset_id", "imports", ["dataset_id"])


def _create_splits() -> None:
    op.create_table(
        "splits",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("created", sa.Float, nullable=False),
        sa.Column("document_id", sa.Integer, nullable=False),
        sa.Column("side", sa.String, nullable=False),
        sa.Column("content_key", sa.String, nullable=False),
        sa.ForeignKeyConstraint(["document_id"], ["documents.id"], name="fk_splits_document_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_splits"),
    )
    op.create_index("ix_splits_document_id", "splits", ["document_id"])


def _create_run_document_table(name: str, *columns: sa.Column[str]) -> None:
    op.create_table(
        name,
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("document_id", sa.Integer(), nullable=False),
        *columns,
        sa.PrimaryKeyConstraint("run_id", "document_id", name=f"pk_{name}"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=f"fk_{name}_run_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["document_id"], ["documents.id"], name=f"fk_{name}_document_id", ondelete="CASCADE"),
    )
    op.create_index(f"ix_{name}_document_id", name, ["document_id"])


def _add_run_requests() -> None:
    op.add_column("runs", sa.Column("pins", sa.String(), nullable=True))
    op.add_column("runs", sa.Column("input_run_id", sa.Integer(), nullable=True))
    _create_run_document_table("selected_documents")
    _create_run_document_table("skipped_documents", sa.Column("reason", sa.String(), nullable=False))

    execute = op.get_bind().exec_driver_sql
    # An input run is older than its reader. A newer run of that name has only reused the name.
    execute(
        """
        UPDATE runs SET input_run_id = coalesce(
            (SELECT id FROM runs AS source
             WHERE 'run:' || source.name = json_extract(runs.settings, '$.input') AND source.id < runs.id),
            (SELECT run_id FROM former_names
             WHERE 'run:' || former_names.name = json_extract(runs.settings, '$.input') AND run_id < runs.id
             ORDER BY former_names.id DESC)
        )
        """
    )
    limited_runs = execute(
        """
        SELECT runs.id, runs.dataset_id, json_extract(jobs.payload, '$.limit') AS document_limit
        FROM runs JOIN jobs ON jobs.id = (SELECT max(id) FROM jobs WHERE run_id = runs.id)
        WHERE document_limit IS NOT NULL
        """
    ).all()
    for limited_run in limited_runs:
        execute(
            "INSERT INTO selected_documents SELECT ?, id FROM documents WHERE dataset_id = ? ORDER BY id LIMIT ?",
            tuple(limited_run),
        )


def _add_label_columns() -> None:
    for table, column in (
        ("documents", "date"),
        ("documents", "split"),
        ("drafts", "decisions"),
        ("edits", "decisions"),
    ):
        op.add_column(table, sa.Column(column, sa.String(), nullable=True))
    op.add_column("claims", sa.Column("by_majority", sa.Boolean(), nullable=False, server_default=sa.false()))


def _is_real_date(value: object) -> bool:
    if not isinstance(value, str) or not _ISO_DATE.fullmatch(value):
        return False
    try:
        datetime.fromisoformat(f"{value}-01" if value.count("-") == 1 else value)
    except ValueError:
        return False
    return True


def _is_split_name(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and len(value) <= 100 and value.isprintable()


def _move_meta_fields() -> None:
    """Move each meta `date` that is a real date, and each meta `split` that is a name, to its column."""
    execute = op.get_bind().exec_driver_sql
    for column, is_valid in (("date", _is_real_date), ("split", _is_split_name)):
        for key, meta_json in execute("SELECT id, meta FROM documents WHERE meta LIKE ?", (f'%"{column}"%',)).all():
            meta = json.loads(meta_json)
            if name := next((name for name in meta if name.lower() == column and is_valid(meta[name])), None):
                value = meta.pop(name)
                execute(f"UPDATE documents SET {column} = ?, meta = ? WHERE id = ?", (value, json.dumps(meta), key))


@contextmanager
def _suspend_triggers() -> Iterator[None]:
    """Drop the triggers that keep tables append-only, and create them again. A failure rolls the transaction back."""
    execute = op.get_bind().exec_driver_sql
    triggers = execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").all()
    for name, _ in triggers:
        execute(f'DROP TRIGGER "{name}"')
    yield
    for _, statement in triggers:
        execute(statement)


def _mark_timeml_orders() -> None:
    """Make partial each order that was imported from TimeML, and each stored copy that still states that order."""
    execute = op.get_bind().exec_driver_sql
    candidates = execute(
        """
        SELECT id, meta FROM documents WHERE text != '' AND (
            instr(meta, '"creation_time"') OR id IN (SELECT document_id FROM claims WHERE instr(labels, '"original"'))
        )
        """
    ).all()
    with _suspend_triggers():
        for key, meta in candidates:
            if orders := _load_timeml_orders(key, has_creation_time="creation_time" in json.loads(meta)):
                _mark_document_orders(key, orders)
    execute("DELETE FROM sheets")  # cached scores


def _load_timeml_orders(document_key: int, *, has_creation_time: bool) -> list[Labels]:
    """Return the document's references that came from TimeML, or if it has none, its other imports that did."""
    query = "SELECT kind, labels FROM claims WHERE document_id = ? AND covers IS NULL"
    imports = [(kind, json.loads(labels)) for kind, labels in op.get_bind().exec_driver_sql(query, (document_key,))]
    references = [
        labels
        for kind, labels in imports
        if kind == "reference" and _is_timeml_order(labels, has_creation_time=has_creation_time)
    ]
    return references or [labels for _, labels in imports if _is_timeml_order(labels, has_creation_time=False)]


def _is_timeml_order(labels: Labels, *, has_creation_time: bool) -> bool:
    """Return whether `labels` have the traces of the TimeML reader. Format 0005 did not record an import's format."""
    events, links = labels.get("events", ()), labels.get("temporal")
    if links is None or not all("span" in event for event in events):
        return False
    original_labels = {link["original"] for link in links if "original" in link}
    if has_creation_time:
        return all(_TLINK_TYPES.fullmatch(label.upper()) for label in original_labels)
    has_timeml_ids = all(re.fullmatch(r"e\d+", event["id"]) for event in events)  # brat's are T1, T2 and so on
    return has_timeml_ids and bool(original_labels) and all(map(_TLINK_TYPES.fullmatch, original_labels))


def _mark_document_orders(document_key: int, orders: list[Labels]) -> None:
    """Make partial the document's stored labels that equal one of `orders`, and its drafts that are not submitted."""
    execute = op.get_bind().exec_driver_sql
    for table, column, is_open_expression in (
        ("claims", "labels", "0"),
        ("frozen_labels", "labels", "0"),
        ("edits", "copied", "0"),
        ("drafts", "labels", "NOT submitted"),
    ):
        query = f"SELECT id, {column}, {is_open_expression} FROM {table} WHERE document_id = ? AND {column} NOT NULL"
        for key, labels_json, is_open_draft in execute(query, (document_key,)).all():
            labels = json.loads(labels_json)
            if "temporal" in labels and (is_open_draft or any(_is_same_order(labels, order) for order in orders)):
                labels["partial_layers"] = ["temporal"]
                updated_json = json.dumps(labels, ensure_ascii=False, separators=(",", ":"))
                execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", (updated_json, key))


def _is_same_order(first: Labels, second: Labels) -> bool:
    """Return whether both orders imply the same relations. Format 0005 stored a submitted order reduced."""
    # A corrected text shifts the spans, and a task masks the ids.
    for identity_field in ("id", "span"):
        first_links, second_links = _list_links(first, identity_field), _list_links(second, identity_field)
        if _implies_links(first_links, second_links) and _implies_links(second_links, first_links):
            return True
    return False


def _list_links(labels: Labels, identity_field: str) -> set[tuple[str, str, str]]:
    """Return (source, target, relation) for each temporal link, with events identified by `identity_field`."""
    identities = {event["id"]: str(event.get(identity_field, event["id"])) for event in labels.get("events", ())}
    links = set()
    for link in labels["temporal"]:
        source, target, relation = (
            identities[link["source"]],
            identities[link["target"]],
            link.get("relation", "before"),
        )
        links.add((source, target, relation))
        if relation != "before":
            links.add((target, source, relation))
    return links


def _implies_links(links: set[tuple[str, str, str]], other_links: set[tuple[str, str, str]]) -> bool:
    """Return whether reducing `other_links` could have dropped each of them that `links` lack."""
    graph: nx.DiGraph[str] = nx.DiGraph(
        (source, target) for source, target, relation in links if relation != "unordered"
    )

    def has_path(source: str, target: str) -> bool:
        return source in graph and target in graph and nx.has_path(graph, source, target)

    for source, target, relation in other_links - links:
        forward, backward = has_path(source, target), has_path(target, source)
        if not {
            "before": forward and not backward,
            "simultaneous": forward and backward,
            "unordered": forward or backward,
        }[relation]:
            return False
    return True
