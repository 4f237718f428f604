"""Reads delimited text as spreadsheets save it, and escapes cells that they would evaluate as formulas."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.labels.schema import MAX_TEXT_LENGTH

Row = tuple[str, list[str]]
"""The location of a row, and its cells."""
SEPARATORS = ",;\t|"
_CODE_FENCE = re.compile(r"```\w*")
"""A table pasted from a chat is enclosed in code fences."""
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def normalize_header(name: str) -> str:
    """Return the column `name` without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet could evaluate it, so that it is read as text."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` added to `cell`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _parse_rows(lines: Iterable[str], separator: str, *, quoted: bool = True, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(2 * MAX_TEXT_LENGTH)
    quote, line = '"' if quoted else None, 1
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=quoted, strict=strict)
    try:
        for row in reader:
            if any(map(str.strip, row)) and not (len(row) == 1 and _CODE_FENCE.fullmatch(row[0])):
                yield f"line {line}", row
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise UserError(f"line {line}: a cell has more than {MAX_TEXT_LENGTH:,} characters") from None
        raise UserError(
            f'line {line}: a cell that opens with a quote (") must close with one, and quotes inside it must be doubled'
        ) from None


def read_head_rows(file: InputFile, separator: str) -> list[Row]:
    """Return the rows in the head of `file`, for format detection. The last row may be truncated."""
    return list(_parse_rows(re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", file.head)[:400], separator, strict=False))


def read_delimited_rows(file: InputFile, separator: str) -> Iterator[Row]:
    """Yield each non-empty row of `file`.

    Programs write tab-separated text without quoting and spreadsheets with it, so both are accepted.
    """
    quoted = True
    if separator == "\t":
        try:
            with file.open_text() as stream:
                deque(_parse_rows(stream, separator), maxlen=0)
        except UserError:
            quoted = False
    with file.open_text() as stream:
        yield from _parse_rows(stream, separator, quoted=quoted)
