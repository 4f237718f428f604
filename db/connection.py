"""Opening the database: WAL mode, migrations on open, and transactions that never deadlock."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, event
from sqlalchemy.engine import ExceptionContext
from sqlmodel import Session, create_engine

MIGRATIONS = Path(__file__).parent / "migrations"
_BUSY_TIMEOUT_SECONDS = 120
_FILE_MODE = 0o600
_SQLITE_ERROR_CAUSES = {
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_READONLY: "read-only",
    sqlite3.SQLITE_CORRUPT: "damaged",
    sqlite3.SQLITE_NOTADB: "damaged",
    sqlite3.SQLITE_BUSY: "busy",
    sqlite3.SQLITE_CANTOPEN: "unreachable",
    sqlite3.SQLITE_IOERR: "unreachable",
}

ErrorFactory = Callable[[Path, str], Exception]
"""Creates the exception for a path and a cause: a value of `_SQLITE_ERROR_CAUSES`, `newer`, `missing` or `replaced`."""


class Database:
    """A SQLite database file, migrated to the current schema."""

    def __init__(
        self,
        path: Path,
        make_error: ErrorFactory,
        before_upgrade: Callable[["Database"], None],
        *,
        must_exist: bool = False,
    ) -> None:
        """Open `path`, creating it unless `must_exist`. `before_upgrade` runs before an existing file is migrated."""
        self.path, self._make_error = path, make_error
        self._revisions = sorted(script.name[:4] for script in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        if not self.get_revision():  # refuses a later version's file before anything is written beside it
            if must_exist:
                raise make_error(path, "missing")
            if not path.exists():
                path.touch(mode=_FILE_MODE)  # SQLite gives the -wal and -shm files the same mode
        url = URL.create("sqlite", database=str(path))
        self.engine = create_engine(url, connect_args={"timeout": _BUSY_TIMEOUT_SECONDS}, max_overflow=-1)
        event.listen(self.engine, "connect", _configure_connection)
        event.listen(self.engine, "begin", _begin_transaction)
        event.listen(self.engine, "handle_error", self._translate_error)
        self._writer = self.engine.execution_options(begin="BEGIN IMMEDIATE")
        # Switching a new file to WAL does not wait for other processes, so a file lock serializes the opening.
        with FileLock(path.with_suffix(".lock"), mode=_FILE_MODE):
            if self.get_revision() != self._revisions[-1]:
                self._run_migrations(before_upgrade)
        self._inode = path.stat().st_ino

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Yield a session on a consistent snapshot. It neither waits for writers nor blocks them."""
        self.check_file()
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Yield a write transaction. It takes the write lock first, as SQLite cannot wait to upgrade a read lock."""
        self.check_file()
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def check_file(self) -> None:
        """Raise if the file is not the one that was opened. SQLite would write to a deleted file, or create it anew."""
        if not self.path.exists() or not self.path.stat().st_size:
            raise self._make_error(self.path, "missing" if self.path.parent.is_dir() else "replaced")
        if self.path.stat().st_ino != self._inode:
            raise self._make_error(self.path, "replaced")

    def query(self, sql: str) -> list[Any]:
        """Return the rows of a read-only statement. Unlike `read`, this works before the file is migrated."""
        with self._connect_raw(self.path) as connection:
            return connection.execute(sql).fetchall()

    def is_backup(self) -> bool:
        """Return whether `copy_to` wrote this file, and no migration has run on it since.

        SQLite's backup API sets a new file's schema cookie to 1, whereas every CREATE statement increments it.
        """
        return self.query("PRAGMA schema_version") == [(1,)]

    def get_revision(self) -> str | None:
        """Return the last migration applied to the file, if any."""
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        with self._connect_raw(self.path) as connection:
            has_version_table = connection.execute(
                "SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'"
            ).fetchone()
            row = has_version_table and connection.execute("SELECT version_num FROM alembic_version").fetchone()
        if row and row[0] not in self._revisions:
            raise self._make_error(self.path, "newer")
        return row[0] if row else None

    def copy_to(self, target: Path) -> None:
        """Write a consistent snapshot to `target` without blocking writers, and check its integrity."""
        with self._connect_raw(self.path) as original, self._connect_raw(target) as copy:
            original.backup(copy)
            if copy.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
                raise self._make_error(self.path, "damaged")

    @contextmanager
    def _connect_raw(self, path: Path) -> Iterator[sqlite3.Connection]:
        """Yield a sqlite3 connection to `path` that changes no setting of the file."""
        try:
            with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)) as connection:
                yield connection
        except sqlite3.Error as error:
            if cause := _classify_error(error):
                raise self._make_error(self.path if cause == "damaged" else path, cause) from error
            raise

    def _translate_error(self, context: ExceptionContext) -> Exception | None:
        cause = _classify_error(context.original_exception)
        return self._make_error(self.path, cause) if cause else None

    def _run_migrations(self, before_upgrade: Callable[["Database"], None]) -> None:
        from alembic import command
        from alembic.config import Config

        with self._writer.connect() as connection:
            # A migration that copies a table drops the old one, which must not cascade to the rows that point at it.
            connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            with connection.begin():
                if self.get_revision():
                    before_upgrade(self)
                command.upgrade(config, "head")
        self.engine.dispose()


def _classify_error(error: BaseException) -> str | None:
    """Return the cause of `error` if it concerns the file or the disk, and None for an error in a statement."""
    return _SQLITE_ERROR_CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)


def _configure_connection(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # transactions start in _begin_transaction, so that they cover schema changes too
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # a commit outlasts a power cut, however SQLite was built
    connection.execute("PRAGMA journal_size_limit = 67108864")  # the log shrinks again after a large import
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_transaction(connection: Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))
