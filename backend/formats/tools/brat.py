"""brat standoff: a .txt file, and its annotations in an .ann file of the same stem. CaTeRS uses this format."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import (
    Format,
    Part,
    ReadContext,
    Record,
    Warn,
    WarningCollector,
    filter_representable,
    locate_errors,
    name_document_in_errors,
)
from whenwhy.backend.formats.io.files import InputFile, name_file_in_errors
from whenwhy.backend.formats.io.packing import FileNamer
from whenwhy.backend.formats.tools import relations
from whenwhy.backend.formats.tools.standoff import (
    STANDOFF_FEATURES,
    Mention,
    StandoffBuilder,
    StandoffDocument,
    StandoffMetadata,
    convert_to_standoff,
    resolve_offsets,
)
from whenwhy.backend.labels.schema import Document, Span

_STORY_BREAK = re.compile(r"(?<![^\r\n])[ \t]*\*\*\*[ \t]*(?![^\r\n])")
_ENTITY = re.compile(r"(T\S*)\s+(\S+) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)(?:\s(.*))?")
_RELATION = re.compile(r"R\S*\s+(\S+) ([^\s:]+):(\S+) [^\s:]+:(\S+)\s*")
_EVENT = re.compile(r"(E\S*)\s+[^\s:]+:(\S+)((?: [^\s:]+:\S+)*)\s*")
_EQUIVALENCE = re.compile(r"\*\s+(\S+)((?: \S+)+)\s*")
_WHENWHY_NOTE = re.compile(r"#\S*\t(Label|WhenWhy) (\S+)\t(.*)")
# brat reads lines as Python's splitlines does.
_LINE = re.compile(r"[^\n\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]+")
_CONFIG_TEMPLATE = """[entities]
Event
Time
Location

[relations]
{}has_time\tArg1:Event, Arg2:Time
has_location\tArg1:Event, Arg2:Location
<OVERLAP>\tArg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>

[events]

[attributes]
"""


@dataclass
class _Annotations:
    """The parsed lines of an .ann file."""

    entities: list[tuple[str, str, Mention]] = field(default_factory=list)
    """The id, type and offsets of each entity."""
    triggers: dict[str, str] = field(default_factory=dict)
    """The id of the trigger entity of each event line."""
    links: list[tuple[str, str, str, str]] = field(default_factory=list)
    """The location, label, source and target of each link."""
    labels: dict[str, str] = field(default_factory=dict)
    metadata: StandoffMetadata | None = None


def _parse_annotations(lines: str, warnings: WarningCollector) -> _Annotations:
    annotations = _Annotations()
    for line_number, line in enumerate(re.split(r"\r\n|\r|\n", lines), start=1):
        location, line = f"line {line_number}", line.lstrip()
        if entity := _ENTITY.fullmatch(line):
            parts = [(int(start), int(end)) for start, end in (part.split() for part in entity[3].split(";"))]
            annotations.entities.append((entity[1], entity[2], Mention(location, parts, entity[4] or None)))
        elif link := _RELATION.fullmatch(line):
            endpoints = (link[4], link[3]) if link[2].lower() == "arg2" else (link[3], link[4])
            annotations.links.append((location, link[1], *endpoints))
        elif event := _EVENT.fullmatch(line):
            annotations.triggers[event[1]] = event[2]
            for role, _, name in (argument.partition(":") for argument in event[3].split()):
                # An event's Cause argument is what causes it.
                role = role.rstrip("0123456789")
                annotations.links.append((location, role, *((name, event[1]) if role == "Cause" else (event[1], name))))
        elif equivalence := _EQUIVALENCE.fullmatch(line):
            label = "IDENTITY" if equivalence[1] == "Equiv" else equivalence[1]
            annotations.links += [(location, label, *pair) for pair in pairwise(equivalence[2].split())]
        elif (note := _WHENWHY_NOTE.fullmatch(line)) and note[1] == "Label":
            annotations.labels[note[2]] = note[3]
        elif note:
            with locate_errors(location):
                annotations.metadata = StandoffMetadata.model_validate_json(note[3])
        elif re.match(r"[AMN#]\S*\s", line):
            warnings.record_omission("attribute or note")
        elif line:
            raise UserError(f"{location}: '{truncate_text(line, 40)}' is not a brat annotation")
    return annotations


def _split_stories(text: str) -> list[Span]:
    """Return the spans of `text` between lines of ***, without their outer whitespace."""
    breaks = [line.span() for line in _STORY_BREAK.finditer(text)]
    stories = zip([0, *(end for _, end in breaks)], [*(start for start, _ in breaks), len(text)], strict=True)
    return [(end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())) for start, end in stories]


def read_brat(file: InputFile, context: ReadContext) -> Iterator[Record]:
    """Yield a record for each story that the .ann `file` annotates.

    A link layer that the file never uses was not judged, and neither was a story with no events.
    """
    if file.suffix != ".ann" or not file.passage:
        raise UserError("brat needs a .txt file and an .ann file of the same name, side by side")
    with name_file_in_errors(file.passage):
        text = file.passage.read_text()
    annotations = _parse_annotations(file.read_text(), context.warnings)
    has_story_breaks = bool(annotations.entities and not annotations.metadata and _STORY_BREAK.search(text))
    stories = _split_stories(text) if has_story_breaks else [(0, len(text))]
    builders = _collect_story_annotations(annotations, text, stories, context.warnings)
    used_relations = {relation for _, label, _, _ in annotations.links for relation, _ in relations.map_label(label)}
    relations_by_layer = {
        "temporal": used_relations - relations.CAUSAL_RELATIONS,
        "causal": used_relations & relations.CAUSAL_RELATIONS,
    }
    metadata = annotations.metadata or StandoffMetadata.model_validate(
        {"layers": [layer for layer in relations_by_layer if relations_by_layer[layer]]}
    )
    for story_number, story in enumerate(builders, start=1):
        if story.text or not has_story_breaks:
            location = f"story {story_number}" if has_story_breaks else "the text"
            document_id = metadata.id or (f"{file.stem}-{story_number}" if has_story_breaks else file.stem)
            with locate_errors(location), name_document_in_errors(document_id):
                document = Document(
                    id=document_id,
                    title=metadata.title or "",
                    text="" if metadata.listed else story.text,
                    date=metadata.date,
                    split=metadata.split,
                )
                record = Record(document, story.build_labels(metadata), metadata.prediction, location=location)
            yield record


def _collect_story_annotations(
    annotations: _Annotations, text: str, stories: list[Span], warnings: WarningCollector
) -> list[StandoffBuilder]:
    """Return a builder for each of `stories`, with the spans and the links that lie in it."""
    builders = [StandoffBuilder(text[start:end], warnings) for start, end in stories]
    starts, builders_by_id = [start for start, _ in stories], dict[str, StandoffBuilder]()
    mentions = [mention for _, _, mention in annotations.entities]
    for (span_id, tag, mention), (start, end) in zip(
        annotations.entities, resolve_offsets(text, mentions), strict=True
    ):
        story_index = max(bisect_right(starts, start) - 1, 0)
        story_start, story_end = stories[story_index]
        with locate_errors(mention.location):
            if span_id in builders_by_id:
                raise UserError(f"the id {span_id} is used twice")
            if not story_start <= start < end <= story_end:
                raise UserError("the span is not within one story")
            builders_by_id[span_id] = builders[story_index]
            builders_by_id[span_id].add_span(
                span_id, tag, (start - story_start, end - story_start), annotations.labels.get(span_id)
            )
        gaps = (text[gap_start:gap_end].strip() for (_, gap_start), (gap_end, _) in pairwise(mention.parts))
        warnings.record_change("Joined the parts of", "discontinuous span", "with the words between them", any(gaps))
    for location, label, *endpoints in annotations.links:
        source, target = (annotations.triggers.get(span_id, span_id) for span_id in endpoints)
        if unknown_ids := [span_id for span_id in (source, target) if span_id not in builders_by_id]:
            raise UserError(f"{location}: there is no annotation {unknown_ids[0]}")
        if builders_by_id[source] is builders_by_id[target]:
            builders_by_id[source].add_link(label, source, target)
        else:
            warnings.record_omission(f"{label} link", "between two stories")
    return builders


def write_brat(records: Iterable[Record], warn: Warn) -> Iterator[Part]:
    """Yield a .txt and an .ann file for each of `records`, and then annotation.conf."""
    warnings, file_namer, used_labels = (
        WarningCollector(),
        FileNamer(),
        {"before", "simultaneous", "unordered", "enables", "blocks"},
    )
    for record in filter_representable(records, warnings, *STANDOFF_FEATURES):
        document, name = record.document, file_namer.get_name(record.document.id)
        standoff = convert_to_standoff(record, warnings, ("T", "T"))
        lines = list(_format_annotations(standoff, warnings, used_labels))
        if events := standoff.labels.events:
            document_fields = {
                "id": document.id if name != document.id else None,
                "title": document.title or None,
                "date": document.date,
                "split": document.split,
            }
            metadata = standoff.metadata.model_copy(update=document_fields).model_dump(
                mode="json", exclude_defaults=True
            )
            lines.append(f"#{len(events) + 1}\tWhenWhy {events[0].id}\t{json.dumps(metadata)}")
        else:  # A brat note needs a target annotation.
            for noun, value in {"title": document.title, "date": document.date, "split name": document.split}.items():
                warnings.record_omission(noun, "of a document with no marked event", bool(value))
            warnings.record_omission(
                "judged layer", "of a document with no marked event", len(standoff.metadata.layers)
            )
            warnings.record_change("Renamed", "document", "whose id cannot be a file's name", name != document.id)
        # An import strips one byte order mark, so a text that starts with U+FEFF needs a second.
        prefix = "\ufeff" if standoff.text.startswith("\ufeff") else ""
        yield f"{name}.txt", prefix + standoff.text
        yield f"{name}.ann", "".join(f"{line}\n" for line in lines)
    yield (
        "annotation.conf",
        _CONFIG_TEMPLATE.format("".join(f"{label}\tArg1:Event, Arg2:Event\n" for label in sorted(used_labels))),
    )
    warnings.emit_warnings(warn)


def _format_annotations(standoff: StandoffDocument, warnings: WarningCollector, used_labels: set[str]) -> Iterator[str]:
    """Yield the .ann lines of `standoff`, and add its relation labels to `used_labels`."""

    def format_entity(span_id: str, tag: str, span: Span | None) -> str:
        """Format an entity line. A multi-line `span` has one part per line."""
        assert span
        parts = list(_LINE.finditer(standoff.text, *span))
        warnings.record_change(
            "Took a line break off the end of", "span", "", (parts[0].start(), parts[-1].end()) != span
        )
        offsets = ";".join(f"{part.start()} {part.end()}" for part in parts)
        return f"{span_id}\t{tag} {offsets}\t{' '.join(part[0] for part in parts)}"

    events = standoff.labels.events or ()
    yield from (format_entity(event.id, "Event", event.span) for event in events)
    yield from (format_entity(span_id, kind.title(), span) for (kind, span), span_id in standoff.values.items())
    links = [(label, source, target) for label, source, target, _ in relations.label_links(standoff.labels, warnings)]
    used_labels.update(label for label, _, _ in links)
    links += [
        (f"has_{value.kind}", value.event, standoff.values[value.kind, value.span])
        for value in standoff.labels.context or ()
    ]
    yield from (
        f"R{number}\t{label} Arg1:{source} Arg2:{target}"
        for number, (label, source, target) in enumerate(links, start=1)
    )
    for number, event in enumerate(events, start=1):
        if event.label:
            yield f"#{number}\tLabel {event.id}\t{' '.join(_LINE.findall(event.label))}"


FORMAT = Format(
    "brat",
    "brat standoff",
    lambda file: file.suffix == ".ann",
    read_brat,
    write_brat,
    suffix=".zip",
    aliases=("caters",),
)
