"""Cached scores, frozen gold, former run names and notes."""

from sqlmodel import Field, Index, UniqueConstraint, col, text

from whenwhy.db.tables.core import DocumentVersionRow, PredictionRow, Row

Index("ix_predictions_failed", col(PredictionRow.run_id), sqlite_where=text("status != 'ok'"))


class ScoreBlockRow(Row, table=True):
    """A run's counts for a block of documents. They are derived, so any row may be deleted."""

    __tablename__ = "sheets"
    __table_args__ = (UniqueConstraint("run_id", "source", "block"),)

    run_id: int = Field(foreign_key="runs.id", ondelete="CASCADE")
    source: str
    """What the run was scored against."""
    block: int
    scorer: str
    """A digest of the scoring code."""
    totals: bytes
    details: bytes
    """Separate from `totals`, so that a table of runs need not read them."""


class FrozenRow(Row, table=True):
    """A named snapshot of a dataset's gold."""

    __tablename__ = "frozen"
    __table_args__ = (UniqueConstraint("dataset_id", "name"),)

    dataset_id: int = Field(foreign_key="datasets.id", ondelete="CASCADE")
    name: str


class FrozenLabelsRow(DocumentVersionRow, table=True):
    """One document's labels in a snapshot of gold."""

    __tablename__ = "frozen_labels"
    __table_args__ = (
        UniqueConstraint("frozen_id", "document_id"),
        Index("ix_frozen_labels_document_id", "document_id"),
    )

    frozen_id: int = Field(foreign_key="frozen.id", ondelete="CASCADE")
    labels: str


class FormerNameRow(Row, table=True):
    """A name that a run had until this row was made. Annotations, tasks and links still use it."""

    __tablename__ = "former_names"

    run_id: int = Field(foreign_key="runs.id", ondelete="CASCADE")
    name: str


class NoteRow(Row, table=True):
    """A tag that a researcher has put on a document."""

    __tablename__ = "notes"

    document_id: int = Field(foreign_key="documents.id", ondelete="CASCADE", index=True)
    tag: str
    text: str
    author: str
    run_name: str | None = None
    """The run that was being studied. A name, so that the note outlives the run."""
