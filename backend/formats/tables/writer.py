"""Writes a row for each document, event, link, context value and question: in one table, or one sheet per kind."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from whenwhy.backend.formats.base import ITEM_FIELDS, Record, Warn, WarningCollector, filter_representable
from whenwhy.backend.formats.io import workbooks
from whenwhy.backend.formats.io.spreadsheets import escape_formula
from whenwhy.backend.formats.tables.records import normalize_event_name
from whenwhy.backend.formats.tools.relations import get_relation_label
from whenwhy.backend.labels.schema import LAYERS, TemporalLink

_SHEET_COLUMNS = {
    "Documents": ("document", "title", "text", "date", "split", "judged", "partial_layers", "predicted_by", "meta"),
    "Events": (
        "document",
        "event_id",
        "event",
        "label",
        "start",
        "end",
        "attributes",
        "same_as",
        "judged",
        "confidence",
    ),
    "Links": ("document", "source", "relation", "target", "interval", "original", "confidence"),
    "Times and places": ("document", "event_id", "time", "location", "time_value", "start", "end", "confidence"),
    "Questions": ("document", "question_id", "question", "candidate", "category", "group", "answer", "confidence"),
}
_REQUIRED_COLUMNS = ("document", "text", "judged")
_COLUMNS = sorted(
    dict.fromkeys(name for names in _SHEET_COLUMNS.values() for name in names),
    key=("confidence", "judged", "partial_layers", "predicted_by", "meta").__contains__,
)
_Row = tuple[str, tuple[object, ...]]
"""A sheet's name, and a value for each of its columns."""


def _build_rows(records: Iterable[Record], warn: Warn) -> Iterator[_Row]:
    warnings = WarningCollector()
    for record in filter_representable(
        records,
        warnings,
        *LAYERS,
        "title",
        "text",
        "questions",
        "meta",
        "confidence",
        "date",
        "split",
        "partial_layers",
        *ITEM_FIELDS,
    ):
        document, labels = record.document, record.labels
        document_id, events, judged_ids = document.id, labels.events or (), set(labels.judged_events)
        meta = json.dumps(document.meta, ensure_ascii=False) if document.meta else None
        yield (
            "Documents",
            (
                document_id,
                document.title,
                document.text,
                document.date,
                document.split,
                " ".join(labels.layers),
                " ".join(labels.partial_layers or ()) or None,
                record.predicted_by,
                meta,
            ),
        )
        for event in events:
            event_cells = (
                event.id,
                event.text,
                event.label,
                *(event.span or (None, None)),
                json.dumps(event.attributes, ensure_ascii=False) if event.attributes else None,
                event.same_as,
                "context" if event.id in judged_ids else "",
                event.confidence,
            )
            yield "Events", (document_id, *event_cells)
        # A link refers to an event by its text if that is unambiguous, and otherwise by its id.
        name_counts = Counter(
            [
                *(normalize_event_name(event.text) for event in events),
                *(normalize_event_name(event.id) for event in events),
            ]
        )
        link_names = {
            event.id: event.text if name_counts[normalize_event_name(event.text)] == 1 else event.id for event in events
        }
        for link in (*(labels.temporal or ()), *(labels.causal or ())):
            yield (
                "Links",
                (
                    document_id,
                    link_names[link.source],
                    get_relation_label(link.relation),
                    link_names[link.target],
                    link.interval if isinstance(link, TemporalLink) else None,
                    link.original,
                    link.confidence,
                ),
            )
        for value in labels.context or ():
            value_cells = (value.text, None) if value.kind == "time" else (None, value.text)
            yield (
                "Times and places",
                (document_id, value.event, *value_cells, value.value, *(value.span or (None, None)), value.confidence),
            )
        answers = {answer.question: (answer.answer, answer.confidence) for answer in labels.answers or ()}
        for question in document.questions:
            yield (
                "Questions",
                (
                    document_id,
                    question.id,
                    question.text,
                    question.candidate,
                    question.category,
                    question.group,
                    *answers.get(question.id, (None, None)),
                ),
            )
    warnings.emit_warnings(warn)


def _select_columns(rows: Sequence[_Row], names: Iterable[str]) -> list[str]:
    """Return the column `names` that are required or that have a value in `rows`."""
    filled = {
        name
        for sheet, row in rows
        for name, value in zip(_SHEET_COLUMNS[sheet], row, strict=True)
        if value or value == 0
    }
    return [name for name in names if name in filled or name in _REQUIRED_COLUMNS]


def _build_table(rows: Sequence[_Row], names: Sequence[str]) -> Iterator[Sequence[object]]:
    yield names
    for sheet, row in rows:
        yield list(map(dict(zip(_SHEET_COLUMNS[sheet], row, strict=True)).get, names))


def write_delimited(separator: str, records: Iterable[Record], warn: Warn) -> Iterator[str]:
    """Yield `records` as text delimited by `separator`. The byte order mark tells Excel that it is UTF-8."""
    rows, buffer = list(_build_rows(records, warn)), io.StringIO()
    # All text is quoted, or a spreadsheet that splits at another separator could find a formula inside a cell.
    writer = csv.writer(buffer, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    yield "\ufeff"
    for row in _build_table(rows, _select_columns(rows, _COLUMNS)):
        writer.writerow([escape_formula(value) if isinstance(value, str) else value for value in row])
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def write_workbook(records: Iterable[Record], warn: Warn) -> Iterator[bytes]:
    """Yield `records` as an xlsx workbook, with a sheet for each kind of row."""
    rows = list(_build_rows(records, warn))
    rows_by_sheet = {sheet: [row for row in rows if row[0] == sheet] for sheet in _SHEET_COLUMNS}
    yield workbooks.write_sheets(
        {
            sheet: _build_table(sheet_rows, _select_columns(sheet_rows, _SHEET_COLUMNS[sheet]))
            for sheet, sheet_rows in rows_by_sheet.items()
            if sheet_rows or sheet == "Documents"
        }
    )
