"""The errors that the app and the command line display, and helpers for their messages."""

import errno
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

_DICT_KEY_MARKER = "[key]"  # pydantic appends this to the location of an invalid dictionary key


class UserError(Exception):
    """An error that the user can correct. The message names the cause and, where there is one, the remedy."""


class StorageError(OSError):
    """The workspace cannot be read or written, so nothing was stored.

    It is not a UserError, because the request was valid: the client keeps a failed edit and retries it.
    """

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(errno.EIO, cause, str(path))

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}."


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


def truncate_text(text: str, limit: int = 60) -> str:
    """Collapse the whitespace in `text`, and truncate it to `limit` characters, ellipsis included."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def format_count(number: int, noun: str) -> str:
    """Return `number` with `noun` in the singular or the plural, such as `1,200 documents`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def make_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """Return the error for a `name` that is not among `choices`. `kind` is a noun such as `dataset`."""
    names = list(choices)
    displayed_names = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    hint = f"Choose from: {displayed_names}." if names else "There are none yet."
    return UserError(f"There is no {kind} '{truncate_text(name)}'. {hint}")


def format_validation_error(error: ValidationError, *, quote: bool = True) -> str:
    """Describe the first failure in `error` on one line. Pass `quote=False` if the value may be a secret."""
    first_error = error.errors()[0]
    location = ".".join(str(part) for part in first_error["loc"] if part not in ("", _DICT_KEY_MARKER))
    if first_error["type"] == "missing":
        return f"'{location}' is missing"
    if first_error["type"] == "extra_forbidden":
        return f"'{location}' is not a known field"
    message = first_error["msg"].removeprefix("Value error, ")
    if quote:
        message += f" (got {truncate_text(repr(first_error['input']))})"
    return f"'{location}': {message}" if location else message
