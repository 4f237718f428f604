"""Kept scores, frozen gold, runs' former names, and notes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _table(table: str, parents: dict[str, str], /, *more: Any, **columns: Any) -> None:
    own = {"id": sa.Integer, "created": sa.Float} | dict.fromkeys(parents, sa.Integer) | columns
    links = [
        sa.ForeignKeyConstraint([key], [f"{parent}.id"], name=f"fk_{table}_{key}", ondelete="CASCADE")
        for key, parent in parents.items()
    ]
    required = [sa.Column(column, kind, nullable=False) for column, kind in own.items()]
    op.create_table(table, *required, *more, *links, sa.PrimaryKeyConstraint("id", name=f"pk_{table}"))


def upgrade() -> None:
    _table(
        "sheets",
        {"run_id": "runs"},
        sa.UniqueConstraint("run_id", "source", "block", name="uq_sheets_run_id"),
        source=sa.String,
        block=sa.Integer,
        scorer=sa.String,
        totals=sa.LargeBinary,
        details=sa.LargeBinary,
    )
    _table(
        "frozen",
        {"dataset_id": "datasets"},
        sa.UniqueConstraint("dataset_id", "name", name="uq_frozen_dataset_id"),
        name=sa.String,
    )
    _table(
        "frozen_labels",
        {"frozen_id": "frozen", "document_id": "documents"},
        sa.UniqueConstraint("frozen_id", "document_id", name="uq_frozen_labels_frozen_id"),
        version=sa.Integer,
        labels=sa.String,
    )
    _table("former_names", {"run_id": "runs"}, name=sa.String)
    _table(
        "notes",
        {"document_id": "documents"},
        sa.Column("run_name", sa.String(), nullable=True),
        tag=sa.String,
        text=sa.String,
        author=sa.String,
    )
    for table in ("frozen_labels", "notes"):
        op.create_index(f"ix_{table}_document_id", table, ["document_id"])
    op.create_index("ix_predictions_failed", "predictions", ["run_id"], sqlite_where=sa.text("status != 'ok'"))
    op.execute(
        "CREATE TRIGGER frozen_labels_never_change BEFORE UPDATE ON frozen_labels "
        "BEGIN SELECT RAISE(ABORT, 'frozen labels never change'); END"
    )
