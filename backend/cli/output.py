"""Command output. Results go to standard output; progress and warnings go to standard error."""

import os
import select
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whenwhy.backend import atomic
from whenwhy.backend.errors import UserError

if TYPE_CHECKING:
    from whenwhy.backend.formats import Export
    from whenwhy.backend.workspace.job_queue import Progress


def _escape_control_characters(text: str) -> str:
    """Escape the control characters in `text`. An imported name may hold some, which a terminal would interpret."""
    return "".join(repr(char)[1:-1] if char < " " or "\x7f" <= char < "\xa0" else char for char in text)


def print_result(line: str) -> None:
    """Print `line` to standard output, with control characters escaped."""
    _write_stdout((_escape_control_characters(line) + os.linesep).encode(sys.stdout.encoding, "backslashreplace"))


def print_note(line: str) -> None:
    """Print `line` to standard error, with control characters escaped."""
    print(_escape_control_characters(line), file=sys.stderr)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print `rows` in left-aligned columns under the keys of the first row. No rows print nothing."""
    from tabulate import tabulate

    if not rows:
        return
    # The header is an ordinary row, since tabulate adds padding to `headers`. Escaping changes widths, so it is first.
    cells = [
        ["" if value is None else _escape_control_characters(str(value)) for value in values]
        for values in [list(rows[0]), *(list(row.values()) for row in rows)]
    ]
    for line in tabulate(cells, tablefmt="plain", disable_numparse=True, preserve_whitespace=True).split("\n"):
        print_result(line)


def _write_stdout(data: bytes) -> None:
    """Write all of `data`, or raise an OSError. No buffer keeps a remainder that would fail again at exit."""
    with atomic.name_errors("Standard output"):
        sys.stdout.flush()
        stream, remaining = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer), memoryview(data)
        while remaining:
            written_count = stream.write(remaining)
            if written_count is None:  # a non-blocking pipe is full
                select.select([], [stream], [])
            else:
                remaining = remaining[written_count:]


def write_output(data: bytes, path: Path | None) -> None:
    """Write `data` to the file `path`, replacing it, or with None or `-` to standard output."""
    if path is None or str(path) == "-":
        _write_stdout(data)
    else:
        atomic.write_file(path, data)


def save_export(export: "Export", path: Path | None, *, force: bool = False) -> None:
    """Write `export` to `path`, or with None or `-` to standard output. `force` allows replacing a different file."""
    from whenwhy.backend.workspace.datasets.export_targets import save_export
    from whenwhy.backend.workspace.workspace import get_workspace

    if path is None or str(path) == "-":
        if sys.stdout.isatty() and not export.is_text:
            raise UserError(f"This format is not text. Name a file for it, as in -o {shlex.quote(export.name)}")
        _write_stdout(export.data)
    else:
        save_export(export, path, get_workspace().home, force=force)


@contextmanager
def show_progress() -> Iterator[Callable[["Progress"], None]]:
    """Yield a callback that draws a bar for each job phase that has a total, and prints a line for any other."""
    from tqdm import tqdm

    bar: tqdm[Any] | None = None
    phase = ""

    def update_progress(progress: "Progress") -> None:
        nonlocal bar, phase
        if progress.message != phase:
            phase = progress.message
            if bar is not None:
                bar.close()
            bar = None
            if progress.total:
                bar = tqdm(
                    desc=_escape_control_characters(phase),
                    total=progress.total,
                    initial=progress.done,
                    unit=progress.unit,
                    unit_scale=progress.unit == "B",
                    mininterval=0.1 if sys.stderr.isatty() else 10,
                )
            else:
                print_note(f"{phase}…")
        if bar is not None:
            bar.update(progress.done - bar.n)

    try:
        yield update_progress
    finally:
        if bar is not None:
            bar.close()
