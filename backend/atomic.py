"""Atomic writes: a file or a directory appears at its path complete, or not at all."""

import os
import shutil
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from whenwhy.backend.errors import UserError

_STAGING_PREFIX = ".unfinished-"


def _get_host_prefix() -> str:
    """Return the prefix of this host's staging directories. A process id has no meaning on another host."""
    return f"{_STAGING_PREFIX}{zlib.crc32(socket.gethostname().encode()):x}-"


def remove_orphaned_staging(directory: Path) -> None:
    """Remove the staging directories that killed processes left in `directory`."""
    prefix = _get_host_prefix()
    for path in directory.glob(f"{prefix}*"):
        process_id = path.name.removeprefix(prefix).partition("-")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def name_errors(target: Path | str) -> Iterator[None]:
    """Make an OSError that names no path, or a staging path, name `target`."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _STAGING_PREFIX in str(error.filename)):
            error.filename = str(target)
        raise


@contextmanager
def _create_staging_path(directory: Path, target: Path) -> Iterator[Path]:
    """Yield an unused path in a private directory under `directory`. An OSError about that path names `target`."""
    remove_orphaned_staging(directory)
    prefix = f"{_get_host_prefix()}{os.getpid()}-"
    with name_errors(target), TemporaryDirectory(prefix=prefix, dir=directory, ignore_cleanup_errors=True) as staging:
        yield Path(staging, "content")


def _move_children(staged: Path, target: Path) -> None:
    """Move the entries of `staged` into `target`, replacing those of the same name. An exception restores `target`."""
    replaced = staged.with_name("replaced")
    replaced.mkdir()
    # The database moves last, so that an interrupted backup cannot be opened as a workspace.
    names = [child.name for child in sorted(staged.iterdir(), key=lambda child: child.suffix == ".db")]
    try:
        for name in names:
            with suppress(FileNotFoundError):
                shutil.copymode(target / name, staged / name)
            with suppress(FileNotFoundError):
                (target / name).rename(replaced / name)
            (staged / name).rename(target / name)
    except BaseException:
        for name in names:
            if not os.path.lexists(staged / name):
                (target / name).rename(staged / name)
            if os.path.lexists(replaced / name):
                (replaced / name).rename(target / name)
        raise


def write_file(path: Path, content: bytes | str, *, mode: int | None = None) -> None:
    """Create or replace the file at `path`, following symbolic links. A `str` is written as UTF-8.

    Without a `mode`, a replaced file keeps its permissions and a new file follows the umask.
    A pipe or a device cannot be replaced, so it is written directly.
    """
    data = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():
        with name_errors(path):
            path.write_bytes(data)
        return
    target = path.resolve()
    with _create_staging_path(target.parent, path) as staged:
        with staged.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if mode is not None:
            staged.chmod(mode)
        else:
            with suppress(FileNotFoundError):
                shutil.copymode(target, staged)
        staged.replace(target)


@contextmanager
def create_directory(path: Path) -> Iterator[Path]:
    """Yield an empty directory to fill, and move it to `path` on success. `path` must be absent or empty."""
    target = path.resolve()
    remove_orphaned_staging(target)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"There is already something at {path}. Name a new or empty folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    # A mount point, the working directory and a child of a read-only directory cannot be replaced by a rename.
    fill_in_place = target.exists() and (
        os.path.ismount(target) or target == Path.cwd() or not os.access(target.parent, os.W_OK)
    )
    with _create_staging_path(target if fill_in_place else target.parent, path) as staged:
        staged.mkdir()
        yield staged
        if fill_in_place:
            _move_children(staged, target)
        else:
            if target.exists():
                shutil.copymode(target, staged)
                target.rmdir()
            staged.rename(target)


@contextmanager
def update_directory(path: Path) -> Iterator[Path]:
    """Yield an empty directory to fill, and on success move its entries into the existing directory `path`.

    An exception leaves `path` as it was. A kill during the moves leaves an `.unfinished-*` directory in it.
    """
    with _create_staging_path(path, path) as staged:
        staged.mkdir()
        yield staged
        _move_children(staged, path)
