"""The scenario context data (Noriega-Atala et al., 2024), with one entry per event, grouped here by passage."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from pydantic import BaseModel

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import Format, ReadContext, Record, locate_errors
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.json_objects import iterate_objects, lower_keys, read_first_keys
from whenwhy.backend.labels.schema import Context, ContextKind, Document, Event, Labels, Span
from whenwhy.backend.text.spans import locate_value
from whenwhy.backend.text.typed_input import make_content_id


class _Entry(BaseModel):
    """One entry of the published files: an event mention, the text around it, and its times and locations."""

    pre_context: str
    text: str
    post_context: str
    contents: str
    id: str | None = None
    original: str | None = None


@dataclass
class _Passage:
    """The entries of one passage, with the events and the context values read from them."""

    location: str
    events: dict[Span, Event] = field(default_factory=dict)
    values: dict[object, Context] = field(default_factory=dict)
    entries: list[_Entry] = field(default_factory=list)


def read_scenario_context(file: InputFile, _: ReadContext) -> Iterator[Record]:
    """Yield a record for each distinct passage in `file`."""
    passages: dict[str, _Passage] = {}
    for location, item in iterate_objects(file):
        with locate_errors(location):
            entry = _Entry.model_validate(lower_keys(item))
            passage_text, span = _locate_mention(entry)
            passage = passages.setdefault(passage_text, _Passage(location))
            new_event = Event(id=f"e{len(passage.events) + 1}", text=passage_text[span[0] : span[1]], span=span)
            event = passage.events.setdefault(span, new_event)
            passage.entries.append(entry)
            for kind, value in _parse_contents(entry.contents):
                value_span = locate_value(value, passage_text, span)
                context = Context(
                    event=event.id,
                    kind=kind,
                    text=passage_text[value_span[0] : value_span[1]] if value_span else value,
                    span=value_span,
                )
                passage.values[context.key] = context
    for passage_text, passage in passages.items():
        with locate_errors(passage.location):
            document = Document(
                id=make_content_id(truncate_text(passage_text, 30), passage_text),
                text=passage_text,
                meta=_build_meta(passage.entries),
            )
        labels = Labels(events=tuple(passage.events.values()), context=tuple(passage.values.values()))
        yield Record(document, labels, location=passage.location)


def _normalize_whitespace(text: str) -> str:
    """Collapse the whitespace in `text`.

    Entries of one passage differ in their whitespace, and many spell a newline as a backslash and n.
    """
    return re.sub(r"\s+", lambda match: "\n" if "\n" in match[0] else " ", text.replace("\\n", "\n")).strip()


def _locate_mention(entry: _Entry) -> tuple[str, Span]:
    """Return the passage of `entry`, and the span of its event."""
    if not _normalize_whitespace(entry.text):
        raise UserError("the event ('text') is empty")
    end = len(_normalize_whitespace(entry.pre_context + entry.text))
    return _normalize_whitespace(entry.pre_context + entry.text + entry.post_context), (
        end - len(_normalize_whitespace(entry.text)),
        end,
    )


def _parse_contents(contents: str) -> list[tuple[ContextKind, str]]:
    """Parse `contents`, such as "location: Lima; time: May, 2020", into (kind, value) pairs."""
    head, *parts = re.split(r"(?:^|;)\s*(time|location):", _normalize_whitespace(contents), flags=re.IGNORECASE)
    if head.strip():
        raise UserError(f"'contents' must start with 'time:' or 'location:', not '{truncate_text(head)}'")
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [
        (cast(ContextKind, kind.lower()), text.strip())
        for kind, texts in pairs
        for text in texts.split(",")
        if text.strip()
    ]


def _build_meta(entries: list[_Entry]) -> dict[str, object]:
    """Return the provenance of `entries`. A paraphrase has its original's id, and a generated passage has none."""
    ids = list(dict.fromkeys(entry.id for entry in entries if entry.id))
    if any(entry.original for entry in entries):
        return {"model_made": "paraphrase", "original_records": ids}
    return {"records": ids} if ids else {"model_made": "generated"}


FORMAT = Format(
    "scenario-context",
    "Scenario context",
    matches_file=lambda file: {"pre_context", "contents"} <= read_first_keys(file),
    read=read_scenario_context,
)
