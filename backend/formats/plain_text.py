"""Plain text: each file is one verbatim passage, whose id is the file's stem."""

from collections.abc import Iterable, Iterator

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import (
    Format,
    Part,
    ReadContext,
    Record,
    Warn,
    WarningCollector,
    filter_representable,
    locate_errors,
)
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.packing import FileNamer
from whenwhy.backend.labels.schema import MAX_TEXT_LENGTH, Document


def read_plain_text(file: InputFile, _: ReadContext) -> Iterator[Record]:
    """Yield `file` as one unlabelled document."""
    with file.open_text() as stream:
        text = stream.read(MAX_TEXT_LENGTH + 1)
    if len(text) > MAX_TEXT_LENGTH:
        raise UserError(f"a passage may have {MAX_TEXT_LENGTH:,} characters. Split the file, or make it a table.")
    if "\0" in text:
        raise UserError("it is not UTF-8 text. Save the file as UTF-8.")
    if not text.strip():
        raise UserError("the file is empty")
    with locate_errors("its name"):
        document = Document(id=file.stem, text=text)
    yield Record(document, location="the text")


def write_plain_text(records: Iterable[Record], warn: Warn) -> Iterator[Part]:
    """Yield a .txt file for each of `records` that has a passage."""
    warnings, file_namer = WarningCollector(), FileNamer()
    for record in filter_representable(records, warnings, "text"):
        document = record.document
        if document.text:
            name = file_namer.get_name(document.id)
            warnings.record_change("Renamed", "document", "whose id cannot be a file's name", name != document.id)
            yield f"{name}.txt", document.text
        else:
            warnings.record_omission("document", "with no passage")
    warnings.emit_warnings(warn)


FORMAT = Format(
    "text",
    "Plain text",
    lambda file: file.suffix in (".txt", ".md"),
    read_plain_text,
    write_plain_text,
    suffix=".zip",
    aliases=("txt",),
)
