"""Lists of ordered steps, as chains: the JSON of WikiHow Script (Lyu et al., 2021), or numbered lines."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, ConfigDict

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import (
    Format,
    ReadContext,
    Record,
    Warn,
    WarningCollector,
    filter_representable,
    locate_errors,
    name_document_in_errors,
)
from whenwhy.backend.formats.document_fields import DOCUMENT_FIELDS, extract_document_fields
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.json_objects import iterate_objects, lower_keys, read_first_object
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import MAX_EVENTS, Document, Event, Labels, TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import count_bits
from whenwhy.backend.text.typed_input import make_content_id, strip_bullet

_TITLE_KEYS = ("title", "goal", "scenario", "task")
_NUMBERED_LINE = re.compile(r"\s*(?:step )?\(?(\d{1,4})[.):]\s+(\S.*)", re.IGNORECASE)


class _Section(BaseModel):
    """A run of consecutive steps."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="ignore")

    steps: list[str] = []


class _Script(_Section):
    """A titled list of steps, given directly or in sections."""

    id: str | None = None
    title: str = ""
    sections: list[_Section] = []
    ordered: bool = True
    predicted_by: str | None = None


def _build_record(location: str, script: _Script, meta: dict[str, Any]) -> Record:
    lines = script.steps or [step for section in script.sections for step in section.steps]
    if not (steps := [step for line in lines if (step := strip_bullet(line))]):
        raise UserError("there are no steps")
    if len(steps) > MAX_EVENTS:
        raise UserError(f"there are more than {MAX_EVENTS:,} steps")
    events = tuple(Event(id=f"e{number}", text=step) for number, step in enumerate(steps, start=1))
    chain = tuple(TemporalLink(source=earlier.id, target=later.id) for earlier, later in pairwise(events))
    title = " ".join(script.title.split())
    document_id = script.id or make_content_id(title, *steps)
    document_fields, meta = extract_document_fields(meta)
    with name_document_in_errors(document_id):
        document = Document(id=document_id, title=title, meta=meta, **document_fields)
    labels = Labels(events=events, temporal=chain if script.ordered else None)
    return Record(document, labels, Prediction() if script.predicted_by else None, location=location)


def read_steps(file: InputFile, context: ReadContext) -> Iterator[Record]:
    """Yield a record for each list of steps in `file`, which is JSON or numbered lines."""
    if read_first_object(file) is None:
        for location, script in _parse_numbered_lists(file.read_text()):
            with locate_errors(location):
                record = _build_record(location, script.model_copy(update={"title": script.title or file.stem}), {})
            yield record
        return
    for location, item in iterate_objects(file):
        fields = {key: value for key, value in lower_keys(item).items() if value is not None}
        fields["title"] = next((fields.pop(key) for key in _TITLE_KEYS if key in fields), "")
        with locate_errors(location):
            script = _Script.model_validate(fields)
            record = _build_record(
                location, script, {key: value for key, value in fields.items() if key not in _Script.model_fields}
            )
        context.warnings.record_change("Stored no order for", "list", "marked as not ordered", not script.ordered)
        yield record


def _parse_numbered_lists(text: str) -> Iterator[tuple[str, _Script]]:
    """Yield each list in `text` with its location. A title, or a step numbered 1, starts a list."""
    location, script = "line 1", _Script()
    for line_number, line in enumerate(text.splitlines(), start=1):
        step = _NUMBERED_LINE.fullmatch(line)
        if not line.strip():
            continue
        if script.steps and (not step or int(step[1]) == 1):
            yield location, script
            location, script = f"line {line_number}", _Script()
        if step and int(step[1]) == len(script.steps) + 1:
            script.steps.append(step[2])
        elif step or script.title:
            raise UserError(f"line {line_number}: expected a step that starts with '{len(script.steps) + 1}.'")
        else:
            script.title = line.strip("#: \t")
    yield location, script


def _matches_file(file: InputFile) -> bool:
    if (first := read_first_object(file)) is not None:
        return isinstance(first.get("steps", first.get("sections")), list) and not first.keys() & {"labels", "text"}
    if file.suffix != ".txt":
        return False
    try:
        lists = [script for _, script in _parse_numbered_lists(file.head)]
    except UserError:
        return False
    # A passage with numbered paragraphs or headings is not a list.
    is_short = all(len(line) < 300 for script in lists for line in (script.title, *script.steps))
    return is_short and all(len(script.steps) > 1 for script in lists[: -1 if file.size > len(file.head) * 4 else None])


def _find_chain(labels: Labels) -> Sequence[Event] | None:
    """Return the events of `labels` in order if every pair is ordered, and otherwise None."""
    graph, events = TemporalGraph.from_labels(labels), labels.events or ()
    if count_bits(graph.later) != len(events) * (len(events) - 1) // 2:
        return None
    return sorted(events, key=lambda event: graph.earlier[graph.indexes[event.id]].bit_count())


def write_steps(records: Iterable[Record], warn: Warn) -> Iterator[str]:
    """Yield one JSON line for each of `records` whose events form a single chain."""
    warnings = WarningCollector()
    # A chain judges every pair, so it loses nothing without its partial mark.
    supported_features = ("events", "temporal", "title", "label", "partial_layers", *DOCUMENT_FIELDS)
    for record in filter_representable(records, warnings, *supported_features):
        if record.labels.events and (chain := _find_chain(record.labels)):
            line = {"id": record.document.id, "title": record.document.title, "steps": [event.name for event in chain]}
            line |= record.document.model_dump(include=set(DOCUMENT_FIELDS), exclude_none=True)
            if record.predicted_by:
                line["predicted_by"] = record.predicted_by
            yield json.dumps(line) + "\n"
        else:
            warnings.record_omission("document", "whose events are not one chain")
    warnings.emit_warnings(warn)


FORMAT = Format("steps", "Ordered steps", _matches_file, read_steps, write_steps, suffix=".jsonl", aliases=("wikihow",))
