"""Reads the worksheets of an xlsx file as rows of strings, and writes xlsx workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.io.files import MAX_BYTES, InputFile, open_zip
from whenwhy.backend.formats.io.spreadsheets import Row

MAX_ROWS = 1_048_576
MAX_CELL_LENGTH = 32_767
"""Both limits are Excel's."""
_XLSX_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_NEEDS_XLSX_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_UNEVALUATED_FORMULA = re.compile(rb"</f>\s*(?:<v\s*/>|<v></v>|</c>)")


@contextmanager
def _convert_workbook_errors() -> Iterator[None]:
    """Raise any error as `UserError`: openpyxl has no exception type for a corrupt file."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"it is damaged, or is not an xlsx workbook ({truncate_text(str(error))})") from None


def read_sheets(file: InputFile) -> dict[str, Any]:
    """Return the visible worksheets of `file`, by name. A formula cell has its cached value."""
    from openpyxl import load_workbook

    archive = open_zip(file, MAX_BYTES)
    with (
        _convert_workbook_errors(),
        warnings.catch_warnings(action="ignore"),
    ):  # about styles and extensions, which are unused
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            data = archive.read(name)
            for formula in _UNEVALUATED_FORMULA.finditer(data):
                cell = data[
                    max(data.rfind(b"<c ", max(formula.start() - 9000, 0), formula.start()), 0) : formula.start()
                ]
                if b't="str"' not in cell:  # t="str" marks a formula whose value is the empty string
                    raise UserError("a formula has no saved value. Open the workbook in a spreadsheet and save it.")
        with file.open() as stream:
            workbook = load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True, keep_links=False)
        return {sheet.title: sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"}


def read_sheet_rows(sheet: Any) -> Iterator[Row]:
    """Yield each non-empty row of the openpyxl worksheet `sheet`."""
    with _convert_workbook_errors():
        sheet.reset_dimensions()  # Some programs declare wrong dimensions.
        for row_number, values in enumerate(islice(sheet.values, MAX_ROWS), start=1):
            if values and any(map(str.strip, row := [_format_cell(value) for value in values])):
                yield f"sheet '{sheet.title}', row {row_number}", row


def _format_cell(value: object) -> str:
    if isinstance(value, str):
        return _XLSX_ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def write_sheets(tables: Mapping[str, Iterable[Sequence[object]]]) -> bytes:
    """Return a workbook with a sheet for each of `tables`, whose first row is its header. No text becomes a formula."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    escaped_tables = {name: [[_escape_cell(value) for value in row] for row in table] for name, table in tables.items()}
    if any(len(table) > MAX_ROWS for table in escaped_tables.values()):
        raise UserError(f"A sheet holds {MAX_ROWS:,} rows, and this needs more. Export CSV.")
    workbook = Workbook(write_only=True)
    for name, table in escaped_tables.items():
        sheet = workbook.create_sheet(name)
        sheet.freeze_panes = "A2"
        for column_index, column in enumerate(zip(*table[:200], strict=True), start=1):
            width = max(len(str(value or "")) for value in column)
            sheet.column_dimensions[get_column_letter(column_index)].width = min(width + 3, 60)
        for row in table:
            cells = list(row)
            for column_index, value in enumerate(row):
                if isinstance(value, str) and (row is table[0] or value.startswith(("=", "#"))):
                    cell = cells[column_index] = WriteOnlyCell(sheet, value)
                    cell.data_type, cell.quotePrefix = "s", row is not table[0]
                    cell.font = Font(bold=row is table[0], name="Calibri", size=11)
            sheet.append(cells)
    workbook.save(buffer := io.BytesIO())
    return _remove_timestamps(buffer)


def _remove_timestamps(buffer: io.BytesIO) -> bytes:
    """Return the workbook without the time at which it was saved, so that equal tables give equal bytes."""
    output = io.BytesIO()
    with zipfile.ZipFile(buffer) as original, zipfile.ZipFile(output, "w") as archive:
        for name in original.namelist():
            content = original.read(name)
            if name == "docProps/core.xml":
                content = re.sub(rb"<dcterms:(created|modified)\b.*?</dcterms:\1>", b"", content)
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return output.getvalue()


def _escape_cell(value: object) -> Any:
    if not isinstance(value, str):
        return value
    text = _NEEDS_XLSX_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    if len(text) > MAX_CELL_LENGTH:
        raise UserError(
            f"A cell holds {MAX_CELL_LENGTH:,} characters, and '{truncate_text(value, 30)}' has more. Export CSV."
        )
    return text or None
