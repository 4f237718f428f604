"""Input files from disk, a directory, a zip archive or an upload. Nothing is extracted to disk."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from whenwhy.backend.errors import UserError, format_count

MAX_BYTES = 500 * 10**6
MAX_UNCOMPRESSED_BYTES = 2 * 10**9
MAX_FILES = 250_000
MAX_DEPTH = 50
"""The nesting limit for JSON and XML."""
SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".txt", ".ann", ".tml", ".xml", ".zip")
_IGNORED_NAMES = ("readme", "license", "licence", "annotation.conf", "visual.conf", "thumbs.db", "desktop.ini")
_HEAD_LENGTH = 64_000
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)

Warn = Callable[[str], None]


@dataclass(frozen=True)
class InputFile:
    """A named source of bytes that can be opened repeatedly."""

    name: str
    """The name that messages show."""
    size: int
    open: Callable[[], IO[bytes]]
    passage: "InputFile | None" = None
    """The text that a file of standoff annotations points into."""

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "InputFile":
        """Wrap in-memory `data` as a file called `name`."""
        return cls(name, len(data), partial(io.BytesIO, data))

    @cached_property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name.replace("\\", "/")).stem

    def open_text(self) -> IO[str]:
        """Open the file as UTF-8 text, without newline translation."""
        return io.TextIOWrapper(self.open(), encoding="utf-8-sig", newline="")

    def read_text(self) -> str:
        """Return the whole text, without newline translation."""
        with self.open_text() as stream:
            return stream.read()

    @cached_property
    def head(self) -> str:
        """The start of the text, for format detection."""
        with self.open_text() as stream:
            return stream.read(_HEAD_LENGTH)


@contextmanager
def name_file_in_errors(file: InputFile) -> Iterator[None]:
    """Raise I/O, zip, decoding and user errors as `UserError`, prefixed with the name of `file`."""
    try:
        with _convert_errors(file.name):
            yield
    except UnicodeDecodeError:
        with _convert_errors(file.name), io.TextIOWrapper(file.open(), "utf-8", "surrogateescape") as lines:
            invalid_line_numbers = (
                number for number, line in enumerate(lines, start=1) if re.search("[\udc80-\udcff]", line)
            )
            raise UserError(
                f"line {next(invalid_line_numbers, 1)}: the text is not UTF-8. Save the file as UTF-8."
            ) from None


@contextmanager
def _convert_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{name}: {error.strerror or error}") from None
    except _ZIP_ERRORS as error:
        raise UserError(f"{name}: the zip is damaged, or is not a zip ({error})") from None
    except UserError as error:
        raise type(error)(f"{name}: {error}") from None


def collect_files(inputs: Iterable[Path | InputFile], warn: Warn = lambda _: None) -> list[InputFile]:
    """Return the files in `inputs`, with directories and zip archives expanded.

    A .txt file with an .ann file of the same stem becomes that file's `passage`.
    """
    files_by_name: dict[str, InputFile] = {}
    skipped_names: list[str] = []
    for item in inputs:
        for file in _expand_input(item, skipped_names):
            name, copy_number = PurePosixPath(file.name), 1
            while isinstance(item, InputFile) and file.name in files_by_name:  # uploads may share a name
                copy_number += 1
                file = replace(file, name=f"({copy_number})/{name}")
            files_by_name[file.name] = file
    if oversized := next((file for file in files_by_name.values() if file.size > MAX_BYTES), None):
        raise UserError(f"{oversized.name}: the file is larger than {MAX_BYTES // 10**6} MB; split it")
    if skipped_names:
        examples = ", ".join(skipped_names[:3]) + (", …" if len(skipped_names) > 3 else "")
        warn(f"Passed over {format_count(len(skipped_names), 'file')} of a type that holds no documents: {examples}")
    return _attach_passages(list(files_by_name.values()))


def _expand_input(item: Path | InputFile, skipped_names: list[str]) -> Iterator[InputFile]:
    """Yield the files that `item` contains or needs, and append those of unsupported types to `skipped_names`."""

    def should_read(name: str) -> bool:
        path = PurePosixPath(name.replace("\\", "/").lower())
        is_hidden = any(part.startswith((".", "~$", "__macosx")) and part != ".." for part in path.parts)
        if is_hidden or path.stem in _IGNORED_NAMES or path.name in _IGNORED_NAMES:
            return False
        if path.suffix not in SUFFIXES or path.suffix == ".zip":
            skipped_names.append(name)
            return False
        return True

    if isinstance(item, Path) and item.is_dir():
        paths = (path for path in sorted(item.rglob("*")) if path.is_file())
        yield from (_wrap_path(path) for path in paths if should_read(str(path.relative_to(item))))
        return
    if isinstance(item, InputFile) and "/" in item.name and not should_read(item.name):  # from an uploaded directory
        return
    file = _wrap_path(item) if isinstance(item, Path) else item
    if file.suffix == ".zip":
        with name_file_in_errors(file):
            archive = open_zip(file)
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if member.filename and not member.is_dir() and should_read(member.filename):
                yield InputFile(
                    f"{file.name}/{member.filename}", member.file_size, partial(_open_member, archive, member)
                )
        return
    yield file
    if isinstance(item, Path) and (companion_suffix := {".ann": ".txt", ".txt": ".ann"}.get(file.suffix)):
        companions = (
            path for path in map(item.with_suffix, (companion_suffix, companion_suffix.upper())) if path.is_file()
        )
        yield from map(_wrap_path, list(companions)[:1])


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(member)
    except UnicodeDecodeError as error:  # raised for the name in the member's header, not for its content
        raise zipfile.BadZipFile(error) from None


def _wrap_path(path: Path) -> InputFile:
    with _convert_errors(str(path)):
        if path.is_file():
            return InputFile(str(path), path.stat().st_size, lambda: path.open("rb"))
        with path.open("rb") as pipe:  # a pipe can be read only once
            return InputFile.from_bytes(str(path), pipe.read(MAX_BYTES + 1))


def open_zip(file: InputFile, max_uncompressed_bytes: int = MAX_UNCOMPRESSED_BYTES) -> zipfile.ZipFile:
    """Open `file` as an in-memory zip archive, and check its limits.

    Python stops inflating a member at its declared size, so the declared sizes bound what is read.
    """
    if file.size > MAX_BYTES:
        raise UserError(f"the file is larger than {MAX_BYTES // 10**6} MB; split it")
    with file.open() as stream:
        buffer = io.BytesIO(stream.read())
    try:
        archive = zipfile.ZipFile(buffer)
    except ValueError as error:
        raise zipfile.BadZipFile(error) from None
    members = archive.infolist()
    if len(members) > MAX_FILES:
        raise UserError(f"it holds more than {MAX_FILES:,} files; split it")
    if sum(member.file_size for member in members) > max_uncompressed_bytes:
        raise UserError(f"it unpacks to more than {max_uncompressed_bytes // 10**6:,} MB; split it")
    for member in members:
        if member.flag_bits & 1:
            raise UserError("it has a password. Unpack it first.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError("it is not packed in the usual way (Deflate). Unpack it first.")
        if not 0 <= member.header_offset < file.size:
            raise zipfile.BadZipFile("a file lies outside it")
    return archive


def _attach_passages(files: list[InputFile]) -> list[InputFile]:
    """Return `files`, with each annotated .txt file moved into the `passage` of its .ann file."""
    text_files = {file.name[:-4]: file for file in files if file.suffix == ".txt"}
    annotated_stems = {file.name[:-4] for file in files if file.suffix == ".ann"}
    return [
        replace(file, passage=file.passage or text_files.get(file.name[:-4])) if file.suffix == ".ann" else file
        for file in files
        if not (file.suffix == ".txt" and file.name[:-4] in annotated_stems)
    ]
