"""What training stores about documents."""

from sqlmodel import Field

from whenwhy.db.tables.core import Row


class SplitRow(Row, table=True):
    """The side that a training or an export gave a document, with its content at that time. Append-only."""

    __tablename__ = "splits"

    document_id: int = Field(foreign_key="documents.id", ondelete="CASCADE", index=True)
    side: str
    """`train`, `test` or `unused`. The document's first row decides its side."""
    content_key: str
