"""TimeML 1.2.1, with the CLINK of Causal-TimeBank and the VAGUE of TimeBank-Dense.

Each document is one file, with its events and times tagged inline.
"""

import json
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from xml.parsers import expat

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import (
    UNSUPPORTED_REASON,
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
from whenwhy.backend.formats.io.files import MAX_DEPTH, InputFile
from whenwhy.backend.formats.io.packing import FileNamer
from whenwhy.backend.formats.io.xml_text import escape_xml_text, quote_xml_attribute
from whenwhy.backend.formats.tools import relations
from whenwhy.backend.formats.tools.standoff import (
    STANDOFF_FEATURES,
    StandoffBuilder,
    StandoffDocument,
    StandoffMetadata,
    convert_to_standoff,
)
from whenwhy.backend.labels.schema import MAX_TEXT_LENGTH, Document, Link, Span, TemporalLink

CREATION_TIME_KEY = "creation_time"
"""The meta field that holds the document creation time."""
_CLINK_RELATIONS = {"": "enables", "PREVENT": "blocks"}
"""Causal-TimeBank gives a CLINK no type."""
_INTERVAL_LABELS = {
    "precedes": "BEFORE",
    "meets": "IBEFORE",
    "finished_by": "ENDED_BY",
    "contains": "INCLUDES",
    "equals": "SIMULTANEOUS",
    "starts": "BEGINS",
    "started_by": "BEGUN_BY",
}
"""The TLINK type of each interval. TimeML has none for `overlaps`."""
_UNKNOWN_TIME_VALUE = "XXXX-XX-XX"


def write_timeml(records: Iterable[Record], warn: Warn) -> Iterator[Part]:
    """Yield a .tml file for each of `records`."""
    warnings, file_namer = WarningCollector(), FileNamer()
    for record in filter_representable(records, warnings, *STANDOFF_FEATURES, "meta"):
        warnings.record_omission(
            "meta field", UNSUPPORTED_REASON, len(record.document.meta.keys() - {CREATION_TIME_KEY})
        )
        standoff = convert_to_standoff(record, warnings, ("e", "t"), ("time",), _make_overlap_filter())
        yield (
            f"{file_namer.get_name(record.document.id)}.tml",
            "".join(_format_document(record.document, standoff, warnings)),
        )
    warnings.emit_warnings(warn)


def _make_overlap_filter() -> Callable[[Span], bool]:
    """Return a predicate that accepts each span disjoint from those accepted before. Inline tags cannot overlap."""
    accepted_spans: list[Span] = []

    def accept_span(span: Span) -> bool:
        index = bisect(accepted_spans, span)
        is_disjoint = all(
            end <= span[0] or span[1] <= start for start, end in accepted_spans[max(index - 1, 0) : index + 1]
        )
        if is_disjoint:
            accepted_spans.insert(index, span)
        return is_disjoint

    return accept_span


def _format_document(document: Document, standoff: StandoffDocument, warnings: WarningCollector) -> Iterator[str]:
    """Yield the XML of `document`. The schema requires a class, a tense and a value, which get neutral defaults."""
    unnormalized_fields = {key: text for key in ("id", "title") if not _is_normalized(text := getattr(document, key))}
    # `partial_layers` is written even if it is empty, since a TimeML order is partial by default.
    fields = {"date": document.date, "split": document.split, "partial_layers": standoff.labels.partial_layers or ()}
    metadata = standoff.metadata.model_copy(update=unnormalized_fields | fields).model_dump(
        mode="json", exclude_defaults=True
    )
    instruction = json.dumps(metadata).replace(">", "\\u003e")
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<?whenwhy {instruction}?>\n<TimeML>\n'
    yield f"<DOCID>{escape_xml_text(document.id, WarningCollector())}</DOCID>\n"
    if creation_time := str(document.meta.get(CREATION_TIME_KEY) or document.date or ""):
        timex_type = _get_timex_type(creation_time)
        yield (
            f'<DCT><TIMEX3 tid="t0" type="{timex_type}" value={quote_xml_attribute(creation_time, warnings)} '
            f'functionInDocument="CREATION_TIME">{escape_xml_text(creation_time, warnings)}</TIMEX3></DCT>\n'
        )
    if document.title:
        yield f"<TITLE>{escape_xml_text(document.title, WarningCollector())}</TITLE>\n"
    yield f"<TEXT>{''.join(_format_inline_text(standoff, warnings))}</TEXT>\n"
    for event_id in standoff.labels.event_ids:
        yield f'<MAKEINSTANCE eiid="ei{event_id[1:]}" eventID="{event_id}" pos="OTHER" tense="NONE" aspect="NONE"/>\n'

    links = []
    for label, source, target, temporal_link in relations.label_links(
        standoff.labels.model_copy(update={"causal": ()}), warnings, relations.map_tlink_label
    ):
        links.append(("TLINK", _get_tlink_type(label, temporal_link, warnings), source, target))
    for link in standoff.labels.causal or ():
        if link.relation == "none":
            warnings.record_omission("'none' link", "as every CLINK states a cause")
            continue
        warnings.record_omission("original label", "beside the relation that it was mapped to", bool(link.original))
        links.append(("CLINK", "PREVENT" if link.relation == "blocks" else "", link.source, link.target))
    links += [
        ("TLINK", "IS_INCLUDED", value.event, standoff.values[value.kind, value.span])
        for value in standoff.labels.context or ()
    ]
    for number, (tag, label, source, target) in enumerate(links, start=1):
        type_attribute = f' relType="{label}"' if label else ""
        target_attribute = (
            f'relatedToTime="{target}"' if target[0] == "t" else f'relatedToEventInstance="ei{target[1:]}"'
        )
        yield f'<{tag} lid="l{number}"{type_attribute} eventInstanceID="ei{source[1:]}" {target_attribute}/>\n'
    yield "</TimeML>\n"


def _get_tlink_type(label: str, link: Link, warnings: WarningCollector) -> str:
    """Return the relType of `link`: its `label` if that is an imported one, and otherwise that of its interval."""
    if label == link.relation and isinstance(link, TemporalLink) and link.interval:
        warnings.record_change("Wrote", "'overlaps' interval", "as BEFORE", link.interval not in _INTERVAL_LABELS)
        return _INTERVAL_LABELS.get(link.interval, "BEFORE")
    return "VAGUE" if label == "unordered" else label.upper()


def _get_timex_type(value: str) -> str:
    if re.match(r"PT?[\dX]", value):
        return "DURATION"
    return "TIME" if re.search(r"(?:^|[\dX])T", value) else "DATE"


def _is_normalized(text: str) -> bool:
    return text.isprintable() and text == " ".join(text.split())


def _format_inline_text(standoff: StandoffDocument, warnings: WarningCollector) -> Iterator[str]:
    time_values = {time.span: time.value for time in standoff.labels.context or () if time.value}
    tags = {}
    for (_, span), time_id in standoff.values.items():
        value = time_values.get(span, _UNKNOWN_TIME_VALUE)
        tags[span] = ("TIMEX3", f'tid="{time_id}" type="{_get_timex_type(value)}" value="{value}"')
    for event in standoff.labels.events or ():
        comment = f" comment={quote_xml_attribute(event.label, warnings)}" if event.label else ""
        tags[event.span] = ("EVENT", f'eid="{event.id}" class="OCCURRENCE"{comment}')
    offset = 0
    for start, end in sorted(filter(None, tags)):
        tag, attributes = tags[start, end]
        yield escape_xml_text(standoff.text[offset:start], warnings)
        yield f"<{tag} {attributes}>{escape_xml_text(standoff.text[start:end], warnings)}</{tag}>"
        offset = end
    yield escape_xml_text(standoff.text[offset:], warnings)


@dataclass
class _Element:
    """An XML element, with the offsets of its content in the file's text."""

    location: str
    attributes: dict[str, str]
    start: int
    end: int = 0

    def get_attribute(self, *names: str) -> str:
        """Return the value of the first attribute in `names` that is present, or ""."""
        return next((self.attributes[name].strip() for name in names if name in self.attributes), "")


class _ParsedXml:
    """The text of an XML file, and its elements by tag. Tag and attribute names are in lower case."""

    def __init__(self, file: InputFile) -> None:
        self.elements: dict[str, list[_Element]] = defaultdict(list)
        self.metadata: StandoffMetadata | None = None
        self._open_elements: list[_Element] = []
        self._text_chunks: list[str] = []
        self._length = 0
        parser = self._parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._handle_start, self._handle_end
        parser.CharacterDataHandler, parser.ProcessingInstructionHandler = self._handle_text, self._handle_instruction
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._reject_entity
        with file.open() as stream:
            data = stream.read()
        try:
            parser.Parse(data.lstrip(b" \t\r\n"), True)
        except expat.ExpatError as error:
            raise UserError(f"line {error.lineno}: not valid XML ({expat.ErrorString(error.code)})") from None
        except (LookupError, ValueError):
            raise UserError("its encoding is not known. Save the file as UTF-8.") from None
        self.text = "".join(self._text_chunks)

    @property
    def _location(self) -> str:
        return f"line {self._parser.CurrentLineNumber}"

    def _handle_start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open_elements) == MAX_DEPTH:
            raise UserError(f"{self._location}: the XML is nested too deeply (over {MAX_DEPTH} levels)")
        self._open_elements.append(
            _Element(self._location, {name.lower(): value for name, value in attributes.items()}, self._length)
        )
        self.elements[tag.lower().rpartition(":")[2]].append(self._open_elements[-1])

    def _handle_end(self, _: str) -> None:
        self._open_elements.pop().end = self._length

    def _handle_text(self, text: str) -> None:
        self._text_chunks.append(text)
        self._length += len(text)
        if self._length > 3 * MAX_TEXT_LENGTH:
            raise UserError(f"the text has more than {MAX_TEXT_LENGTH:,} characters")

    def _handle_instruction(self, target: str, data: str) -> None:
        if target == "whenwhy":
            with locate_errors(self._location):
                self.metadata = StandoffMetadata.model_validate_json(data)

    def _reject_entity(self, name: str, *_: object) -> None:
        raise UserError(f"{self._location}: the XML entity '{truncate_text(name)}' is not allowed. Write out its text.")

    def get_element_text(self, *tags: str) -> str:
        """Return the whitespace-normalized text of the first element with one of `tags`, or ""."""
        first = next((element for tag in tags for element in self.elements[tag]), None)
        return " ".join(self.text[first.start : first.end].split()) if first else ""


def read_timeml(file: InputFile, context: ReadContext) -> Iterator[Record]:
    """Yield the one document in the TimeML `file`."""
    tree, warnings = _ParsedXml(file), context.warnings
    if not tree.elements["timeml"]:
        raise UserError("there is no TimeML element")
    if len(tree.elements["timeml"]) > 1 or len(tree.elements["text"]) > 1:
        raise UserError("there are several TimeML or TEXT elements. Give each document a file of its own.")
    [body] = tree.elements["text"] or tree.elements["timeml"]
    start, text = body.start, tree.text[body.start : body.end]
    if not tree.metadata:
        start, text = body.end - len(text.lstrip()), text.strip()
    builder = StandoffBuilder(text, warnings)
    for tag, key in (("event", "eid"), ("timex3", "tid")):
        for element in tree.elements[tag]:
            span = (max(element.start - start, 0), min(element.end - start, len(text)))
            if element.end > start and text[span[0] : span[1]].strip():
                with locate_errors(element.location):
                    if not element.get_attribute(key):
                        raise UserError(f"the {tag.upper()} has no {key}")
                    builder.add_span(
                        element.get_attribute(key),
                        tag,
                        span,
                        element.attributes.get("comment") if tree.metadata else None,
                    )
            elif tag == "event":
                warnings.record_omission("event", "outside the TEXT")
    _add_links(tree, builder)

    metadata = tree.metadata or StandoffMetadata()
    if metadata.partial_layers is None and not metadata.listed:
        metadata = metadata.model_copy(update={"partial_layers": ("temporal",)})
    creation_times = (
        timex.get_attribute("value")
        for timex in tree.elements["timex3"]
        if timex.get_attribute("functionindocument") == "CREATION_TIME"
    )
    creation_time = next(creation_times, "")
    document_id = metadata.id or tree.get_element_text("docid", "docno") or file.stem
    with locate_errors(body.location), name_document_in_errors(document_id):
        document = Document(
            id=document_id,
            title=metadata.title or tree.get_element_text("title", "headline", "hl"),
            text="" if metadata.listed else text,
            meta={CREATION_TIME_KEY: creation_time} if creation_time not in ("", metadata.date) else {},
            date=metadata.date,
            split=metadata.split,
        )
        labels = builder.build_labels(metadata)
    if not tree.metadata:
        warnings.record_change("Left out the class, tense and aspect of", "event", "", len(builder.events))
    # An event's time and location are judged together, so an event with a time is stored as having no location.
    fully_judged_count = (
        0
        if "context" not in metadata.layers
        else len(builder.events if metadata.context_covers is None else metadata.context_covers)
    )
    warnings.record_change(
        "Stored",
        "event",
        "with a time and no place, as TimeML marks no places",
        max(len(labels.judged_events) - fully_judged_count, 0),
    )
    yield Record(document, labels, metadata.prediction, location=body.location)


def _add_links(tree: _ParsedXml, builder: StandoffBuilder) -> None:
    """Add the TLINKs and CLINKs of `tree` to `builder`. They join instances, each of which is merged with its event."""
    instantiated_ids = set()
    for instance in tree.elements["makeinstance"] + tree.elements["event"]:
        if (event_id := instance.get_attribute("eventid", "eid")) in builder and (
            instance_id := instance.get_attribute("eiid")
        ):
            builder.warnings.record_change("Merged", "further instance", "with its event", event_id in instantiated_ids)
            builder.add_alias(instance_id, event_id)
            instantiated_ids.add(event_id)
    for tag, scheme in (("tlink", relations.map_tlink_label), ("clink", relations.map_label)):
        for link in tree.elements[tag]:
            source = link.get_attribute("eventinstanceid", "timeid", "eventid")
            target = link.get_attribute("relatedtoeventinstance", "relatedtotime", "relatedtoevent")
            if source in builder and target in builder:
                label = link.get_attribute("reltype")
                builder.add_link(
                    _CLINK_RELATIONS.get(label, label) if tag == "clink" else label, source, target, scheme
                )
            else:
                builder.warnings.record_omission(
                    "link", "to the creation time, or to something else that is not in the TEXT"
                )
    for tag in ("slink", "alink"):
        builder.warnings.record_omission(tag.upper(), count=len(tree.elements[tag]))


def _matches_file(file: InputFile) -> bool:
    """Return whether `file` is TimeML. It inspects bytes, since XML declares its own encoding."""
    if file.suffix in (".tml", ".xml"):
        return True
    with file.open() as stream:
        return bool(re.match(rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<[?!].*)?<TimeML\b", stream.read(2000)))


FORMAT = Format("timeml", "TimeML", _matches_file, read_timeml, write_timeml, suffix=".zip", aliases=("tml",))
