"""A streaming reader of JSON objects: JSON Lines, one array, or concatenated multi-line objects.

Values are decoded by the standard library. ijson is not used: it reports no line numbers, and rejects NaN and
code fences.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import locate_errors
from whenwhy.backend.formats.io.files import MAX_DEPTH, InputFile

MAX_OBJECT_SIZE = 100 * 10**6
_CHUNK_SIZE = 1 << 18
_WHITESPACE = re.compile(r"(?:\s+|```\w*|//.*)*+")
"""Includes the code fences and comment lines that surround pasted JSON."""
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_WRAPPER = re.compile(r'\{\s*"(train|dev|validation|test|data|documents|items|records|tasks)"\s*:\s*\[(?=\s*\{)')
_NEXT_LIST = re.compile(r'"(\w+)"\s*:\s*\[(?=\s*[{\]])')
_SPLITS = ("train", "dev", "validation", "test")
_TOO_DEEP_MESSAGE = f"the JSON is nested too deeply (over {MAX_DEPTH} levels), or has too long a number"
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes a missing value as NaN


class _Cursor:
    """A position in a text stream. Its buffer holds little more than the current value."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._buffer, self._offset, self.line = stream, "", 0, 1

    def _read_more(self) -> bool:
        chunk = self._stream.read(max(_CHUNK_SIZE, len(self._buffer) - self._offset))
        if chunk:
            self._buffer, self._offset = self._buffer[self._offset :] + chunk, 0
        return bool(chunk)

    def _advance_cursor(self, offset: int) -> None:
        self.line += self._buffer.count("\n", self._offset, offset)
        self._offset = offset

    def peek_character(self) -> str:
        """Return the next character that is not whitespace, or "" at the end of the stream."""
        while True:
            self._advance_cursor(_WHITESPACE.match(self._buffer, self._offset).end())  # type: ignore[union-attr]
            if self._offset < len(self._buffer) or not self._read_more():
                return self._buffer[self._offset : self._offset + 1]

    def skip_character(self, character: str) -> bool:
        """Consume `character` if it is next, and return whether it was."""
        is_next = self.peek_character() == character
        if is_next:
            self._offset += 1
        return is_next

    def consume_pattern(self, pattern: re.Pattern[str]) -> str | None:
        """Consume a short match of `pattern` if one is next, and return its first group."""
        if self.peek_character() and len(self._buffer) - self._offset < 200:
            self._read_more()
        if match := pattern.match(self._buffer, self._offset):
            self._advance_cursor(match.end())
        return match[1] if match else None

    def decode_value(self) -> Any:
        """Decode and consume the next JSON value, reading chunks until it is complete."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._offset)
                break
            except json.JSONDecodeError as error:
                is_truncated = error.pos > len(self._buffer) - 20 or error.msg.startswith("Unterminated")
                if len(self._buffer) - self._offset > MAX_OBJECT_SIZE:
                    raise UserError(f"an object has more than {MAX_OBJECT_SIZE:,} characters") from None
                if not (is_truncated and self._read_more()):
                    line = self.line + self._buffer.count("\n", self._offset, error.pos)
                    excerpt = truncate_text(self._buffer[error.pos : error.pos + 20])
                    location = f"line {line}, at '{excerpt}'" if excerpt else "the end of the file"
                    raise UserError(f"not valid JSON ({error.msg}: {location})") from None
            except (RecursionError, ValueError):
                raise UserError(_TOO_DEEP_MESSAGE) from None
        bracket_count = self._buffer.count("{", self._offset, end) + self._buffer.count("[", self._offset, end)
        if bracket_count > MAX_DEPTH and _is_too_deep(value):
            raise UserError(_TOO_DEEP_MESSAGE)
        if _SURROGATE_ESCAPE.search(self._buffer, self._offset, end):
            try:
                json.dumps(value, ensure_ascii=False).encode()
            except UnicodeEncodeError:
                raise UserError("a \\u escape gives half of a character") from None
        self._advance_cursor(end)
        return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (
            item for container in level for item in (container.values() if type(container) is dict else container)
        )
        if not (level := [item for item in children if type(item) in (dict, list)]):
            return False
    return True


def iterate_objects(file: InputFile) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object in `file` with its location. A wrapper such as {"train": [...], "test": [...]} is unwrapped."""
    with file.open_text() as stream:
        cursor = _Cursor(stream)
        name = cursor.consume_pattern(_WRAPPER)
        while name:
            for location, item in _iterate_array(cursor):
                yield location, {"published_split": name} | item if name in _SPLITS else item
            name = cursor.consume_pattern(_NEXT_LIST) if cursor.skip_character(",") else None
            if not name and not cursor.skip_character("}"):
                raise UserError(f"line {cursor.line}: the outer object must hold only lists of documents")
        while cursor.peek_character():
            if cursor.skip_character("["):
                yield from _iterate_array(cursor)
            else:
                yield _read_object(cursor, f"line {cursor.line}")
                cursor.skip_character(",")


def _iterate_array(cursor: _Cursor) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the objects of an array whose opening bracket `cursor` has consumed."""
    item_number = 0
    while not cursor.skip_character("]"):
        item_number += 1
        yield _read_object(cursor, f"line {cursor.line} (item {item_number})")
        if not cursor.skip_character(",") and cursor.peek_character() != "]":
            raise UserError(f"line {cursor.line}: not valid JSON (expected ',' or ']' after item {item_number})")


def _read_object(cursor: _Cursor, location: str) -> tuple[str, dict[str, Any]]:
    with locate_errors(location):
        item = cursor.decode_value()
        if not isinstance(item, dict):
            raise UserError(f"expected an object in braces, and found {truncate_text(json.dumps(item))}")
    return location, item


def lower_keys(item: dict[str, Any]) -> dict[str, Any]:
    """Return `item` with its keys stripped and in lower case."""
    return {key.strip().lower(): value for key, value in item.items()}


def read_first_object(file: InputFile) -> dict[str, Any] | None:
    """Return the first object in `file` with lower-case keys, or None if the file is not JSON.

    Plain text may start with a bracket too, so a file without a JSON suffix needs a more specific opening.
    """
    opening = r"[\[{]" if "json" in file.suffix else r'(?:\[\s*)?\{\s*"|\[\s*\]|\[{3}'
    if not re.match(f"{_WHITESPACE.pattern}(?:{opening})", file.head):
        return None
    return lower_keys(next(iterate_objects(file), ("", {}))[1])


def read_first_keys(file: InputFile) -> set[str]:
    """Return the lower-case keys of the first object in `file`, or an empty set if it is not JSON."""
    return set(read_first_object(file) or ())
