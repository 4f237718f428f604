"""Annotation tasks and their queues."""

from sqlmodel import Field, Index, UniqueConstraint

from whenwhy.db.tables.core import Row


class TaskRow(Row, table=True):
    """An annotation task. `desk` is the id of its annotation context."""

    __tablename__ = "tasks"

    name: str = Field(unique=True)
    dataset_id: int = Field(foreign_key="datasets.id", ondelete="CASCADE")
    run_id: int | None = Field(default=None, foreign_key="runs.id", ondelete="SET NULL")
    desk: str = Field(unique=True)
    settings: str
    closed: bool = False


class TaskItemRow(Row, table=True):
    """A document's position in a task's queue."""

    __tablename__ = "task_items"
    __table_args__ = (UniqueConstraint("task_id", "document_id"), Index("ix_task_items_rank", "task_id", "rank"))

    task_id: int = Field(foreign_key="tasks.id", ondelete="CASCADE")
    document_id: int = Field(foreign_key="documents.id", ondelete="CASCADE", index=True)
    rank: int


class AssignmentRow(Row, table=True):
    """A document that has been assigned to an annotator."""

    __tablename__ = "turns"
    __table_args__ = (UniqueConstraint("item_id", "annotator"), Index("ix_turns_task_id", "task_id", "annotator"))

    task_id: int = Field(foreign_key="tasks.id", ondelete="CASCADE")
    item_id: int = Field(foreign_key="task_items.id", ondelete="CASCADE")
    annotator: str
    state: str = "waiting"
    """`waiting` while the browser has only prefetched it, then `open`, `submitted` or `skipped`.

    A waiting document that went to other annotators is `released`. The row is kept, with its flag.
    """
    active: float
    """When the annotator last requested or edited it. After a timeout, the document is also assigned to another."""
    comment: str | None = None
    """Why the annotator flagged it. Only a curator clears it."""
    seconds: float = 0
    unchanged: bool | None = None
    """Whether the annotator submitted the proposal unchanged. None if there was no proposal."""
