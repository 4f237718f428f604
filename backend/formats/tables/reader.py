"""Reads CSV, TSV and xlsx: passages, event lists, links and questions, in one table or on several sheets."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import Format, ReadContext, Record, WarningCollector
from whenwhy.backend.formats.document_fields import DOCUMENT_FIELDS
from whenwhy.backend.formats.io import spreadsheets, workbooks
from whenwhy.backend.formats.io.files import InputFile, name_file_in_errors
from whenwhy.backend.formats.io.spreadsheets import Row, normalize_header
from whenwhy.backend.formats.tables import records, writer
from whenwhy.backend.formats.tables.columns import ITEM_ROLES, KNOWN_NAMES, Header, find_header, require_usable
from whenwhy.backend.formats.tables.records import Cells, normalize_event_name

_SAMPLE_ROW_COUNT = 200
_KEY_ROLES = ("id", "text", "title")
_DocumentKey = tuple[str, str]


@dataclass(frozen=True)
class _Table:
    """A delimited file or a worksheet. Each call of `rows` reads it from the start."""

    header: Header
    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None


@dataclass(frozen=True)
class TableView:
    """A preview of a table: its column names, its first rows and its inferred roles."""

    names: list[str]
    rows: list[list[str]]
    columns: dict[str, str]
    """The column name inferred for each role."""


def _is_workbook(file: InputFile) -> bool:
    with file.open() as stream:
        return file.suffix == ".xlsx" or stream.read(4) == b"PK\3\4"


def _open_delimited_table(file: InputFile, columns: Mapping[str, str]) -> _Table:
    """Open `file` with the separator that yields the most roles, or else the most rows as wide as the header."""

    def score_separator(separator: str) -> tuple[int, int]:
        rows = spreadsheets.read_head_rows(file, separator)[:_SAMPLE_ROW_COUNT]
        header = find_header(rows, {})
        matched_names = {normalize_header(name) for name in columns.values()} & set(map(normalize_header, header.names))
        consistent_row_count = sum(len(row) == len(header.names) > 1 for _, row in rows)
        role_count = len(header.roles) if header.is_usable else 0
        return (role_count + len(matched_names), consistent_row_count)

    separator = max(("\t" if file.suffix in (".tsv", ".txt") else ",") + spreadsheets.SEPARATORS, key=score_separator)
    rows = partial(spreadsheets.read_delimited_rows, file, separator)
    return _Table(find_header(list(islice(rows(), _SAMPLE_ROW_COUNT)), columns), rows)


def _open_tables(file: InputFile, columns: Mapping[str, str]) -> list[_Table]:
    """Return the non-empty tables of `file`. The mapping `columns` applies to the sheets that have those columns."""
    if not _is_workbook(file):
        tables = [_open_delimited_table(file, columns)]
    else:
        tables, errors = [], []
        for name, sheet in workbooks.read_sheets(file).items():
            sample = list(islice(workbooks.read_sheet_rows(sheet), _SAMPLE_ROW_COUNT))
            try:
                header = find_header(sample, columns)
            except UserError as error:
                errors.append(error)
                header = find_header(sample, {})
            tables.append(_Table(header, partial(workbooks.read_sheet_rows, sheet), name))
        if errors and len(errors) >= sum(bool(table.header.names) for table in tables):
            raise errors[0]
    if not (tables := [table for table in tables if table.header.names]):
        raise UserError("the file is empty")
    return tables


def describe_table(file: InputFile) -> TableView:
    """Return a preview of `file`. Of a workbook, it shows the first usable sheet, or else the first sheet."""
    with name_file_in_errors(file):
        table = max(_open_tables(file, {}), key=lambda table: table.header.is_usable)
        names, data_start = table.header.names, table.header.data_start
        rows = [(row + [""] * len(names))[: len(names)] for _, row in islice(table.rows(), data_start, data_start + 5)]
    return TableView(names, rows, {role: names[index] for role, index in table.header.roles.items()})


def _iterate_cells(
    table: _Table, warnings: WarningCollector, verbatim_roles: Collection[str]
) -> Iterator[tuple[str, Cells]]:
    """Yield the location and the non-empty cells of each data row. Only `verbatim_roles` keep outer whitespace."""
    header = table.header
    keys = [(role, index) for role, index in header.roles.items()]
    keys += [
        (f":{name}", index) for index, name in enumerate(header.names) if name and index not in header.roles.values()
    ]
    unnamed_indices = [
        index for index, name in enumerate(header.names) if not name and index not in header.roles.values()
    ]
    is_causal = "source" in header.roles and normalize_header(header.names[header.roles["source"]]) == "cause"
    implied_relation = "" if "relation" in header.roles else "enables" if is_causal else "before"
    warnings.record_change("Passed over", "row", "above the header", header.title_row_count)
    for location, row in islice(table.rows(), header.data_start, None):
        if extra_cell := next(filter(str.strip, row[len(header.names) :]), None):
            raise UserError(
                f"{location}: '{truncate_text(extra_cell, 30)}' lies past the last of the header's columns. "
                "A cell that holds the separator needs quotes around it."
            )
        if (
            header.data_start
            and row[0].strip() == header.names[0]
            and [cell.strip() for cell in row[: len(header.names)]] == header.names
        ):
            warnings.record_change("Passed over", "repeated header", "")
            continue
        cells = {}
        for key, cell in [(key, row[index]) for key, index in keys if index < len(row) and row[index]]:
            cell = cell if table.sheet else spreadsheets.unescape_formula(cell)
            if stripped := cell.strip():
                is_meta = key in DOCUMENT_FIELDS and not DOCUMENT_FIELDS[key](stripped)
                value = cell if key in verbatim_roles else stripped
                cells[f":{header.names[header.roles[key]]}" if is_meta else key] = value
        if unnamed_indices and any(index < len(row) and row[index].strip() for index in unnamed_indices):
            warnings.record_omission("row's cell", "in a column with no name")
        if implied_relation and "source" in cells:
            warnings.record_change("Read", "link", f"as '{implied_relation}', since no column names the relation")
            cells["relation"] = implied_relation
        if cells:
            yield location, cells


def _iterate_keyed_rows(
    table: _Table, warnings: WarningCollector, verbatim_roles: Collection[str]
) -> Iterator[tuple[_DocumentKey, str, Cells]]:
    """Yield each row with its document's key. A row without a key inherits the previous one, as merged cells do."""
    key, first_cells = ("sheet", table.sheet or ""), Cells()
    for location, cells in _iterate_cells(table, warnings, verbatim_roles):
        role = next((role for role in _KEY_ROLES if role in cells), None)
        if role and first_cells.get(role) != cells[role]:
            key, first_cells = (
                (role, normalize_event_name(cells[role]) if role == "title" else cells[role]),
                dict(cells),
            )
        elif "text" in cells and cells["text"] == first_cells.get("text"):
            del cells["text"]  # One copy is enough to keep.
        yield key, location, cells


def _group_rows_by_document(
    tables: Sequence[_Table], warnings: WarningCollector, verbatim_roles: Collection[str]
) -> Iterator[list[tuple[str, Cells]]]:
    """Yield the rows of each document, which need not be adjacent.

    In a delimited file, a first pass finds each document's last row, so that few rows stay in memory.
    """
    if len(tables) == 1 and not ITEM_ROLES & tables[0].header.roles.keys():
        for location, cells in _iterate_cells(tables[0], warnings, verbatim_roles):
            if "text" not in cells:
                raise UserError(f"{location}: the text is empty")
            yield [(location, cells)]
        return
    first_pass = () if tables[0].sheet else _iterate_keyed_rows(tables[0], WarningCollector(), verbatim_roles)
    last_locations = {key: location for key, location, _ in first_pass}
    documents: dict[_DocumentKey, list[tuple[str, Cells]]] = {}
    for table in tables:
        for key, location, cells in _iterate_keyed_rows(table, warnings, verbatim_roles):
            documents.setdefault(key, []).append((location, cells))
            if last_locations.get(key) == location:
                yield documents.pop(key)
    for key in list(documents):
        yield documents.pop(key)


def read_table(file: InputFile, context: ReadContext) -> Iterator[Record]:
    """Yield a record for each document in the tables of `file`."""
    tables = _open_tables(file, context.columns)
    usable = [table for table in tables if table.header.is_usable or "judged" in table.header.roles] or tables[:1]
    for table in tables:
        if table not in usable:
            context.warnings.record_omission("sheet", f"whose columns do not say what they hold ('{table.sheet}')")
        elif "judged" not in table.header.roles:
            require_usable(table.header)
    is_exact = any(table.header.roles.keys() & {"start", "judged"} for table in usable)
    verbatim_roles = {"text"} if is_exact else set()  # Offsets count white space.
    if any("judged" in table.header.roles for table in usable):  # In a WhenWhy export, it is part of an id too.
        verbatim_roles |= {"id", "event_id", "question_id", "group", "source", "target", "same_as", "split"}
    for rows in _group_rows_by_document(usable, context.warnings, verbatim_roles):
        sheet = rows[0][0].partition("'")[2].rpartition("'")[0] if len(usable) > 1 else ""
        yield records.build_record(rows, context.warnings, is_exact=is_exact, fallback_title=sheet or file.stem)


def _is_csv(file: InputFile) -> bool:
    """Return whether `file` has the suffix .csv, or a header in which several names have a role."""
    return file.suffix == ".csv" or _has_header(file, ",;")


def _has_header(file: InputFile, separators: str) -> bool:
    first_lines = "".join(file.head[:2000].strip().splitlines(keepends=True)[:4])
    for separator in separators:
        cells = first_lines.replace("\n", separator).split(separator) if separator in first_lines else ()
        if sum(normalize_header(cell) in KNOWN_NAMES for cell in cells if len(cell) < 40) > 1:
            header = find_header(
                spreadsheets.read_head_rows(InputFile.from_bytes("", first_lines.encode()), separator), {}
            )
            if header.is_usable and len(header.roles) > 1 and max(map(len, header.names)) < 40:
                return True
    return False


CSV = Format("csv", "CSV table", _is_csv, read_table, partial(writer.write_delimited, ","), ".csv", is_table=True)
TSV = Format(
    "tsv",
    "TSV table",
    lambda file: file.suffix == ".tsv" or (file.suffix != ".csv" and _has_header(file, "\t")),
    read_table,
    partial(writer.write_delimited, "\t"),
    ".tsv",
    is_table=True,
)
XLSX = Format(
    "xlsx", "Excel workbook", _is_workbook, read_table, writer.write_workbook, ".xlsx", ("excel",), is_table=True
)
