"""The registry of file formats, with the entry points that read records from files and write them to an export."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from whenwhy.backend.errors import UserError, make_unknown_name_error, truncate_text
from whenwhy.backend.formats import jsonl, plain_text, training_rows
from whenwhy.backend.formats.base import Format, ReadContext, Record, Warn
from whenwhy.backend.formats.corpora import proscript, question_sets, scenario_context, steps, torquestra
from whenwhy.backend.formats.graphs import drawing, graphml, html_page
from whenwhy.backend.formats.io.files import SUFFIXES, InputFile, collect_files, name_file_in_errors
from whenwhy.backend.formats.io.packing import Export, pack_export
from whenwhy.backend.formats.tables import reader
from whenwhy.backend.formats.tables.columns import MAIN_ROLES, ROLES, ColumnMappingError
from whenwhy.backend.formats.tables.reader import TableView, describe_table
from whenwhy.backend.formats.tools import brat, label_studio, timeml

__all__ = [
    "MAIN_ROLES",
    "READERS",
    "ROLES",
    "SUFFIXES",
    "WRITERS",
    "ColumnMappingError",
    "Export",
    "InputFile",
    "TableView",
    "collect_files",
    "describe_table",
    "detect_format",
    "read_records",
    "write_export",
]

FORMATS = (
    jsonl.FORMAT,
    plain_text.FORMAT,
    reader.CSV,
    reader.TSV,
    reader.XLSX,
    timeml.FORMAT,
    brat.FORMAT,
    label_studio.FORMAT,
    label_studio.CONFIG,
    steps.FORMAT,
    proscript.FORMAT,
    scenario_context.FORMAT,
    torquestra.FORMAT,
    question_sets.TRACIE,
    question_sets.TEMPEVAL_QA,
    question_sets.MCTACO,
    graphml.GRAPHML,
    drawing.DOT,
    drawing.SVG,
    drawing.PNG,
    html_page.HTML,
    training_rows.FORMAT,
)
"""All formats, in menu order."""
READERS = [file_format for file_format in FORMATS if file_format.read]
WRITERS = [file_format for file_format in FORMATS if file_format.write]
_DETECTED_FIRST = [reader.XLSX, timeml.FORMAT]
_DETECTED_LAST = [jsonl.FORMAT, reader.TSV, reader.CSV, plain_text.FORMAT]
_DETECTION_ORDER = [
    *_DETECTED_FIRST,
    *(file_format for file_format in READERS if file_format not in _DETECTED_FIRST + _DETECTED_LAST),
    *_DETECTED_LAST,
]
"""Formats that need not be UTF-8 come first. Those that would also match another format's files come last."""


def _find_format(name: str, direction: str, choices: list[Format]) -> Format:
    """Return the format in `choices` with this `name` or alias. `direction` is "import" or "export"."""
    for file_format in choices:
        if name.lower() in (file_format.name, *file_format.aliases):
            return file_format
    raise make_unknown_name_error(f"{direction} format", name, [file_format.name for file_format in choices])


def detect_format(file: InputFile, format_name: str | None = None) -> Format:
    """Return the reader called `format_name`, or else the first that matches the content of `file`."""
    if format_name:
        return _find_format(format_name, "import", READERS)
    with name_file_in_errors(file):
        for file_format in _DETECTION_ORDER:
            if file_format.matches_file and file_format.matches_file(file):
                return file_format
        if not file.head.strip():
            raise UserError("the file is empty")
        raise UserError(
            f"it starts with '{truncate_text(file.head[:200], 20)}', and has no documents in a known format "
            f"({', '.join(file_format.name for file_format in READERS)})"
        )


def read_records(
    files: Iterable[InputFile],
    format_name: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    source: str = "reference",
    limit: int | None = None,
    warn: Warn = lambda _: None,
) -> Iterator[Record]:
    """Yield the records of the first `limit` documents in `files`.

    A later file may add to those documents, such as the rest of a question group. `columns` maps roles to the
    columns of a table, and `source` is the label source that is being imported.
    """
    context = ReadContext(columns=columns or {}, source=source)
    document_ids: set[str] = set()
    try:
        for file in files:
            read = detect_format(file, format_name).read
            assert read
            with name_file_in_errors(file):
                for record in read(file, context):
                    if limit is not None:
                        if record.document.id not in document_ids and len(document_ids) == limit:
                            break
                        document_ids.add(record.document.id)
                    yield replace(record, location=f"{file.name}: {record.location}")
    except GeneratorExit:
        pass  # A preview that stops early still gets the warnings for the records that it has read.
    context.warnings.emit_warnings(warn)


def read_file(path: Path, format_name: str | None = None, warn: Warn = lambda _: None) -> Iterator[Record]:
    """Yield the records in `path`, which is a file, a directory or a zip archive."""
    return read_records(collect_files([path], warn), format_name, warn=warn)


def find_writer(format_name: str) -> Format:
    """Return the export format called `format_name`, or raise `UserError` with the valid names."""
    return _find_format(format_name, "export", WRITERS)


def write_export(records: Iterable[Record], format_name: str, name: str, warn: Warn) -> Export:
    """Serialize `records` to one file, whose name is `name` plus the format's suffix."""
    file_format = find_writer(format_name)
    assert file_format.write
    return pack_export(file_format.write(records, warn), name, file_format.suffix)


def write_records(records: Iterable[Record], format_name: str, warn: Warn) -> Iterator[str]:
    """Yield `records` serialized as text. `format_name` must be a format of one text file."""
    yield write_export(records, format_name, "", warn).data.decode()
