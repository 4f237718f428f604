"""The log of imports."""

from sqlmodel import Field

from whenwhy.db.tables.core import Row


class ImportRow(Row, table=True):
    """What one import stored, so that it can be undone. Ids are never reused, and one import's are consecutive."""

    __tablename__ = "imports"

    dataset_id: int = Field(foreign_key="datasets.id", ondelete="CASCADE", index=True)
    run_id: int | None = Field(default=None, foreign_key="runs.id", ondelete="SET NULL")
    source: str
    file_names: str
    """For display only."""
    created_dataset: bool
    created_run: bool
    last_document_id: int
    """The highest id in the table after the import. Its own rows are the `document_count` ids up to this one."""
    document_count: int
    last_claim_id: int
    claim_count: int
    last_prediction_id: int
    prediction_count: int
    previous_values: str
    """For each document that the import extended: its id, title, questions and meta before the import."""
    checksums: str
    """By id, a checksum of the title and the questions of each new or extended document, to detect later changes."""
