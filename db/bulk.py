"""Bulk writes, which minimize the time for which the write lock is held.

Each statement carries thousands of rows. `executemany` would release the GIL after every row,
and wait milliseconds to reacquire it whenever another thread is busy.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from time import time
from typing import Any

from sqlmodel import Session, SQLModel

Rows = Sequence[Mapping[str, Any]]
_MAX_BOUND_PARAMETERS = 30_000


def insert_all(session: Session, table: type[SQLModel], rows: Rows, **shared: int) -> int:
    """Insert `rows` in order, each with the `shared` columns. Return how many were inserted; conflicts are skipped.

    A `bytes` value is stored as UTF-8 text.
    """
    if not rows:
        return 0
    names, shared_columns = list(rows[0]), {"created": time(), **shared}
    expressions = (
        f"CAST(column{index} AS TEXT)" if isinstance(value, bytes) else f"column{index}"
        for index, value in enumerate(rows[0].values(), 1)
    )
    target = f"{table.__tablename__} ({', '.join([*shared_columns, *names])})"
    prefix = f"INSERT INTO {target} SELECT {'?, ' * len(shared_columns)}{', '.join(expressions)} FROM"
    execute = session.connection().exec_driver_sql
    return sum(
        execute(
            f"{prefix} ({values}) WHERE true ON CONFLICT DO NOTHING", (*shared_columns.values(), *parameters)
        ).rowcount
        for values, parameters in _iterate_chunks(rows, names)
    )


def update_unchanged(session: Session, table: type[SQLModel], rows: Rows, names: Sequence[str]) -> int:
    """Set each `NAME` in the row of that `id`, if it still holds `old_NAME`. Return how many rows did.

    NULL counts as equal to NULL.
    """
    table_name = table.__tablename__
    assignments = ", ".join(f"{name} = given.column{2 + index}" for index, name in enumerate(names))
    conditions = " AND ".join(
        f"{table_name}.{name} IS given.column{2 + len(names) + index}" for index, name in enumerate(names)
    )
    execute = session.connection().exec_driver_sql
    prefix = f"UPDATE {table_name} SET {assignments} FROM"
    suffix = f"AS given WHERE {table_name}.id = given.column1 AND {conditions}"
    return sum(
        execute(f"{prefix} ({values}) {suffix}", parameters).rowcount
        for values, parameters in _iterate_chunks(rows, ["id", *names, *(f"old_{name}" for name in names)])
    )


def _iterate_chunks(rows: Rows, names: Sequence[str]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield a VALUES clause and its parameters for each chunk of `rows`, within SQLite's parameter limit."""
    chunk_size, row_placeholder, get_values = (
        _MAX_BOUND_PARAMETERS // len(names),
        f"({', '.join('?' * len(names))})",
        itemgetter(*names),
    )
    for start in range(0, len(rows), chunk_size):
        chunk = rows[start : start + chunk_size]
        yield (
            f"VALUES {', '.join([row_placeholder] * len(chunk))}",
            tuple(value for row in chunk for value in get_values(row)),
        )
