"""The workspace's files: owner-only permissions, backup directories and storage errors."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from time import strftime

from whenwhy.backend import atomic
from whenwhy.backend.errors import StorageError
from whenwhy.db.connection import Database

FILE_MODE = 0o600
DIRECTORY_MODE = 0o700
BACKUP_DIRECTORY = "backups"
_MIN_FREE_BYTES = 2**20
_ERROR_MESSAGES = {
    "full": "the disk is full. Free some space; all that was saved before is safe",
    "read-only": "it is read-only. Allow writing to the workspace's folder and files, or copy it elsewhere",
    "damaged": "the database is damaged. Keep it, and open a backup with --workspace",
    "missing": "the database is missing or empty. Put it back, or open a backup with --workspace",
    "busy": "another program has kept the database locked for minutes. Close it and try again",
    "unreachable": "the disk failed to read or write. Check the drive and its quota",
    "not a directory": "a file stands where a folder is needed",
    "newer": "it was written by a later WhenWhy, and has been left as it is. Upgrade to open it",
    "replaced": "it was moved, deleted or replaced while in use. Start WhenWhy again",
}
_ERRNO_CAUSES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "full"),
    **dict.fromkeys((errno.EROFS, errno.EACCES), "read-only"),
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR), "not a directory"),
}


def restrict_to_owner(path: Path, *, recursive: bool = False) -> None:
    """Clear the group and other permission bits of `path`, if it exists and is not a symbolic link."""
    if path.is_symlink():
        return
    # chmod is refused for another account's files, and on file systems that have no modes.
    with suppress(FileNotFoundError, PermissionError):
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~(stat.S_IRWXG | stat.S_IRWXO))
    if recursive and path.is_dir():
        for child in path.iterdir():
            restrict_to_owner(child, recursive=True)


def find_latest_backup(database_path: Path) -> Path | None:
    """Return the directory of the most recent backup in the workspace of `database_path`."""
    copies = list(database_path.parent.glob(f"{BACKUP_DIRECTORY}/[!.]*/{database_path.name}"))
    return max(copies, key=lambda copy: copy.stat().st_mtime).parent if copies else None


def make_storage_error(path: Path, cause: str) -> StorageError:
    # SQLite reports no cause if it cannot create the -wal or the -shm file.
    """Return the error for a failure at `path`. `cause` is a key of `_ERROR_MESSAGES`."""
    if cause == "unreachable" and path.parent.is_dir():
        if not os.access(path.parent, os.W_OK):
            cause = "read-only"
        elif shutil.disk_usage(path.parent).free < _MIN_FREE_BYTES:
            cause = "full"
    message = _ERROR_MESSAGES[cause]
    if cause in ("damaged", "missing") and (backup := find_latest_backup(path)):
        message += f". The latest is {backup}"
    elif cause == "missing":
        message += (
            f". There is none in {path.parent / BACKUP_DIRECTORY}. To start a new workspace, name another directory"
        )
    return StorageError(path, message)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError about `path` to a StorageError, with the message that a database failure would have."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        cause = _ERRNO_CAUSES.get(error.errno or 0)
        raise (
            make_storage_error(path, cause) if cause else StorageError(path, error.strerror or str(error))
        ) from error


def make_backup_path(home: Path, suffix: str = "") -> Path:
    """Return an unused path in the backup directory of `home`, named by the current time and `suffix`."""
    with translate_write_errors(home / BACKUP_DIRECTORY):
        (home / BACKUP_DIRECTORY).mkdir(mode=DIRECTORY_MODE, exist_ok=True)
    stem = strftime("%Y-%m-%d-%H%M%S") + suffix
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(directory for name in names if not (directory := home / BACKUP_DIRECTORY / name).exists())


@contextmanager
def create_backup_directory(target: Path) -> Iterator[Path]:
    """Yield a directory to fill. It appears at `target` when it is complete, readable by its owner only."""
    with translate_write_errors(target), atomic.create_directory(target) as directory:
        yield directory
        restrict_to_owner(directory, recursive=True)


def back_up_before_upgrade(db: Database) -> None:
    """Back up `db` alone, since a migration changes nothing else."""
    with create_backup_directory(make_backup_path(db.path.parent, "-before-upgrade")) as directory:
        db.copy_to(directory / db.path.name)
