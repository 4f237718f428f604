"""WhenWhy's native JSONL format: one document per line, lossless."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import Format, Record, Warn, locate_errors, name_document_in_errors
from whenwhy.backend.formats.document_fields import DOCUMENT_FIELDS, extract_document_fields
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.json_objects import iterate_objects, read_first_object
from whenwhy.backend.labels.predictions import Prediction, RunSettings
from whenwhy.backend.labels.schema import Document, FrozenModel, Labels

# JSON allows these inside a string, but many line readers would split on them.
_LINE_BREAK_ESCAPES = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class _RecordFields(FrozenModel):
    """The fields of a line that belong to neither `Document` nor `Prediction`."""

    labels: Labels = Labels()
    run: RunSettings | None = None
    submitted: bool = True


_KNOWN_FIELDS = {*Document.model_fields, *Prediction.model_fields, *_RecordFields.model_fields} - DOCUMENT_FIELDS.keys()


def read(text: str) -> Iterator[Record]:
    """Parse the JSONL `text` into records."""
    return _read_file(InputFile.from_bytes("", text.encode()))


def _read_file(file: InputFile) -> Iterator[Record]:
    for location, line in iterate_objects(file):
        document_id = next((value for key, value in line.items() if key.lower() == "id"), None)
        with locate_errors(location), name_document_in_errors(document_id):
            record = _parse_record(line, location)
        yield record


def _parse_record(line: dict[str, Any], location: str) -> Record:
    """Build a record from one `line`. Keys are case-insensitive, and unknown keys move to `Document.meta`."""
    known_fields = {
        key.lower(): value for key, value in line.items() if key.lower() in _KNOWN_FIELDS and value is not None
    }
    document_fields, extra_fields = extract_document_fields(
        {key: value for key, value in line.items() if key.lower() not in _KNOWN_FIELDS}
    )
    known_fields |= document_fields
    if layers := extra_fields.keys() & Labels.model_fields.keys():
        raise UserError(f"'{min(layers)}' belongs inside 'labels'")

    def pop_fields(model: type[FrozenModel]) -> dict[str, Any]:
        return {key: known_fields.pop(key) for key in model.model_fields if key in known_fields}

    document, record_fields = Document(**pop_fields(Document)), _RecordFields(**pop_fields(_RecordFields))
    if extra_fields:
        document = document.model_copy(update={"meta": extra_fields | document.meta})
    prediction = Prediction(**known_fields, labels=record_fields.labels) if known_fields else None
    return Record(document, record_fields.labels, prediction, record_fields.run, record_fields.submitted, location)


def write(records: Iterable[Record], _: Warn) -> Iterator[str]:
    """Yield one JSON line for each of `records`."""
    for record in records:
        line = record.document.model_dump(mode="json", exclude_defaults=True) | {"labels": record.labels.to_dict()}
        if record.prediction:
            line |= {key: value for key, value in record.prediction.to_dict().items() if value != {}}
        if record.run:
            line["run"] = record.run.to_dict()
        if not record.submitted:
            line["submitted"] = False
        yield json.dumps(line, ensure_ascii=False).translate(_LINE_BREAK_ESCAPES) + "\n"


FORMAT = Format(
    "jsonl",
    "WhenWhy JSONL",
    matches_file=lambda file: read_first_object(file) is not None,
    read=lambda file, _: _read_file(file),
    write=write,
    suffix=".jsonl",
)
