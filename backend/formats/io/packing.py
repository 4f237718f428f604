"""Packs a writer's output into one file: its chunks concatenated, or its files in a zip archive."""

import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from whenwhy.backend.formats.base import Part

_MIME_TYPES = {
    ".jsonl": "application/jsonl",
    ".json": "application/json",
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".zip": "application/zip",
    ".xml": "application/xml",
    ".graphml": "application/xml",
    ".dot": "text/vnd.graphviz",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".html": "text/html",
}
_RESERVED_NAME = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d|readme|licen[sc]e)(?:\.|$)|__macosx", re.IGNORECASE)
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class Export:
    """The file name and the content of a finished export."""

    name: str
    data: bytes

    @property
    def mime(self) -> str:
        return _MIME_TYPES.get(PurePosixPath(self.name).suffix, "text/plain")

    @property
    def is_text(self) -> bool:
        return not self.name.endswith((".zip", ".xlsx", ".png"))

    @property
    def is_directory(self) -> bool:
        return self.name.endswith(".zip")


def sanitize_file_name(name: str) -> str:
    """Return `name` as a file name that is valid on every system, has no directory, and that an import does not
    skip.
    """
    sanitized = re.sub(r"[^\w. -]|^[. ]|[. ]$", "_", name).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return f"_{sanitized}" if not sanitized or _RESERVED_NAME.match(sanitized) else sanitized


class FileNamer:
    """Assigns file names that stay distinct on file systems that ignore case and Unicode normalization."""

    def __init__(self) -> None:
        self._used_names: set[str] = set()

    def get_name(self, document_id: str) -> str:
        """Reserve and return an unused file stem for `document_id`."""
        name = sanitize_file_name(document_id)
        while (key := unicodedata.normalize("NFD", name.casefold())) in self._used_names:
            name += f"-{len(self._used_names)}"
        self._used_names.add(key)
        return name


def pack_export(parts: Iterable[Part], name: str, suffix: str) -> Export:
    """Concatenate `parts`, or archive them if `suffix` is ".zip", as the file `name` plus `suffix`."""
    buffer = io.BytesIO()
    if suffix == ".zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            for part in parts:
                assert isinstance(part, tuple)
                member = zipfile.ZipInfo(part[0])  # no timestamp, so the output is reproducible
                member.external_attr = 0o644 << 16
                archive.writestr(member, part[1], zipfile.ZIP_DEFLATED)
    else:
        for part in parts:
            assert not isinstance(part, tuple)
            buffer.write(part.encode() if isinstance(part, str) else part)
    return Export(sanitize_file_name(name) + suffix, buffer.getvalue())
