"""Never give a deleted row's id to another.

A browser's unsent edits name a document by its id, a worker holds those of its job and its run, and a claim or a
prediction with a higher id is taken to be newer.
"""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run = op.get_bind().exec_driver_sql
    for table in ("datasets", "documents", "claims", "runs", "predictions", "jobs", "tasks"):
        triggers = run("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?", (table,)).all()
        with op.batch_alter_table(table, recreate="always", table_kwargs={"sqlite_autoincrement": True}):
            pass
        for (trigger,) in triggers:  # the copy of a table has none
            run(trigger)
