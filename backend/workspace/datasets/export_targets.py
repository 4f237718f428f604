"""Writing an export to disk without replacing the workspace's files or, unless forced, the user's."""

import io
import zipfile
from pathlib import Path

from whenwhy.backend import atomic
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import Export


def require_outside_workspace(path: Path, home: Path) -> None:
    """Raise a UserError if `path` is in the workspace `home`, or is a link to or from one of its files."""
    target = path.resolve()
    # Files are compared by inode, and the workspace's entries may be symbolic links to another disk.
    roots = [root for root in (home, *home.iterdir()) if root.exists()]
    ancestors = [ancestor for ancestor in (target, *target.parents) if ancestor.exists()]
    is_inside = any(ancestor.samefile(root) for ancestor in ancestors for root in roots)
    if not is_inside and target.is_file() and target.stat().st_nlink > 1:
        is_inside = any(file.is_file() and target.samefile(file) for file in home.rglob("*"))
    if is_inside:
        raise UserError(f"{path} belongs to the workspace {home}. Export to a path outside it.")


def save_export(export: Export, path: Path, home: Path, *, force: bool = False) -> None:
    """Write `export` to `path`. A format of several files goes into a directory, unless `path` names a zip."""
    if export.is_directory and path.suffix.lower() != ".zip":
        _save_directory(export, path, home, force=force)
    else:
        _save_file(export.data, path / export.name if path.is_dir() else path, home, force=force)


def _has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _save_file(content: bytes, path: Path, home: Path, *, force: bool) -> None:
    require_outside_workspace(path, home)
    if _has_content(path, content):
        return
    if path.is_file() and path.stat().st_size and not force:
        raise UserError(f"{path} already exists with different content. Pass --force to replace it.")
    atomic.write_file(path, content)


def _save_directory(export: Export, path: Path, home: Path, *, force: bool) -> None:
    require_outside_workspace(path, home)
    with zipfile.ZipFile(io.BytesIO(export.data)) as archive:
        atomic.remove_orphaned_staging(path)
        if not (path.is_dir() and any(path.iterdir())):
            with atomic.create_directory(path) as staged:
                archive.extractall(staged)
            return
        changed_names = [name for name in archive.namelist() if not _has_content(path / name, archive.read(name))]
        if not changed_names:
            return
        conflicts = [name for name in changed_names if (path / name).exists()]
        if not force:
            cause = f"already has a different {conflicts[0]}" if conflicts else "is not empty"
            raise UserError(f"{path} {cause}. Name a new directory, or pass --force to write into this one.")
        for name in conflicts:
            target = path / name
            if target.is_symlink() or target.stat().st_nlink > 1 or target.is_dir():
                require_outside_workspace(target, home)
            if target.is_dir():
                raise UserError(f"{target} is a directory, so the export cannot write a file of that name.")
        with atomic.update_directory(path) as staged:
            archive.extractall(staged, changed_names)
