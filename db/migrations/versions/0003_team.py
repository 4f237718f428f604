"""Users and tasks, and a desk for each piece of work."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _table(name: str, *parts: Any, **parents: str) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created", sa.Float(), nullable=False),
        *(sa.Column(column, sa.Integer(), nullable=False) for column in parents),
        *parts,
        *(
            sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=f"fk_{name}_{column}", ondelete="CASCADE")
            for column, parent in parents.items()
        ),
        sa.PrimaryKeyConstraint("id", name=f"pk_{name}"),
    )


def upgrade() -> None:
    _table(
        "users",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("curator", sa.Boolean(), nullable=False),
        sa.Column("digest", sa.String(), nullable=True),
        sa.UniqueConstraint("name", name="uq_users_name"),
        sa.UniqueConstraint("digest", name="uq_users_digest"),
    )
    _table(
        "tasks",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("desk", sa.String(), nullable=False),
        sa.Column("settings", sa.String(), nullable=False),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_tasks_run_id", ondelete="SET NULL"),
        sa.UniqueConstraint("name", name="uq_tasks_name"),
        sa.UniqueConstraint("desk", name="uq_tasks_desk"),
        dataset_id="datasets",
    )
    _table(
        "task_items",
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.UniqueConstraint("task_id", "document_id", name="uq_task_items_task_id"),
        task_id="tasks",
        document_id="documents",
    )
    op.create_index("ix_task_items_rank", "task_items", ["task_id", "rank"])
    op.create_index("ix_task_items_document_id", "task_items", ["document_id"])
    _table(
        "turns",
        sa.Column("annotator", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("active", sa.Float(), nullable=False),
        sa.Column("comment", sa.String(), nullable=True),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.Column("unchanged", sa.Boolean(), nullable=True),
        sa.UniqueConstraint("item_id", "annotator", name="uq_turns_item_id"),
        task_id="tasks",
        item_id="task_items",
    )
    op.create_index("ix_turns_task_id", "turns", ["task_id", "annotator"])

    op.add_column("claims", sa.Column("needed", sa.Integer(), nullable=False, server_default="1"))
    for table in ("claims", "edits", "drafts"):
        op.add_column(table, sa.Column("desk", sa.String(), nullable=False, server_default=""))
    for table, more in (("edits", ["position"]), ("drafts", [])):
        with op.batch_alter_table(table) as batch:
            batch.drop_constraint(f"uq_{table}_document_id")
            batch.create_unique_constraint(f"uq_{table}_document_id", ["document_id", "annotator", "desk", *more])
    # The copy of a table has none of its triggers.
    op.execute(
        "CREATE TRIGGER edits_never_change BEFORE UPDATE ON edits BEGIN SELECT RAISE(ABORT, 'edits never change'); END"
    )
