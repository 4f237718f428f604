"""Users and their access links."""

from sqlmodel import Field

from whenwhy.db.tables.core import Row


class UserRow(Row, table=True):
    """An annotator or a curator who has or had an access link."""

    __tablename__ = "users"

    name: str = Field(unique=True)
    curator: bool
    digest: str | None = Field(unique=True)
    """The hash of the key in their access link. None once it is revoked."""
