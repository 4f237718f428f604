"""GraphML. All the documents share one graph, since most tools read only a file's first."""

import json
from collections.abc import Iterable, Iterator

from whenwhy.backend.formats.base import ITEM_FIELDS, Format, Record, Warn, WarningCollector, filter_representable
from whenwhy.backend.formats.graphs.items import group_context, list_edges
from whenwhy.backend.formats.io.xml_text import escape_xml_text
from whenwhy.backend.labels.schema import CONTEXT_KINDS, TemporalLink

_ATTRIBUTE_NAMES = {
    "node": (
        *("label", "document", "title", "date", "split", "partial_layers", "event", "text", "start", "end"),
        *(*CONTEXT_KINDS, "time_value", "attributes", "same_as", "confidence"),
    ),
    "edge": ("label", "layer", "interval", "original", "confidence"),
}
_ATTRIBUTE_TYPES = {"start": "int", "end": "int", "confidence": "double"}


def write_graphml(records: Iterable[Record], warn: Warn) -> Iterator[str]:
    """Yield `records` as GraphML. The output is streamed, since networkx would hold the dataset in memory twice."""
    warnings = WarningCollector()

    def format_attributes(element: str, *values: object) -> str:
        pairs = (
            (key, value)
            for key, value in zip(_ATTRIBUTE_NAMES[element], values, strict=True)
            if value not in (None, "")
        )
        return "".join(
            f'<data key="{element}_{key}">{escape_xml_text(str(value), warnings)}</data>' for key, value in pairs
        )

    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for element, key in ((element, key) for element, keys in _ATTRIBUTE_NAMES.items() for key in keys):
        attribute_type = _ATTRIBUTE_TYPES.get(key, "string")
        yield f'<key id="{element}_{key}" for="{element}" attr.name="{key}" attr.type="{attribute_type}"/>\n'
    yield '<graph id="events" edgedefault="directed">\n'
    supported_features = (
        *("events", "temporal", "causal", "context", "title", "date", "split", "partial_layers", "confidence"),
        *ITEM_FIELDS,
    )
    for document_index, record in enumerate(filter_representable(records, warnings, *supported_features)):
        document, labels = record.document, record.labels
        node_ids = {event_id: f"d{document_index}n{index}" for index, event_id in enumerate(labels.event_ids)}
        warnings.record_omission("document", "with no events", not node_ids)
        context_by_event = group_context(labels)
        document_values = (
            document.id,
            document.title,
            document.date,
            document.split,
            " ".join(labels.partial_layers or ()),
        )
        for event in labels.events or ():
            context = context_by_event[event.id]
            fields = format_attributes(
                "node",
                event.name,
                *document_values,
                event.id,
                event.text,
                *(event.span or (None, None)),
                *("; ".join(item.text for item in context if item.kind == kind) for kind in CONTEXT_KINDS),
                "; ".join(item.value for item in context if item.value),
                json.dumps(event.attributes, ensure_ascii=False) if event.attributes else None,
                event.same_as,
                event.confidence,
            )
            yield f'<node id="{node_ids[event.id]}">{fields}</node>\n'
        for link in list_edges(labels, warnings):
            layer, interval = ("temporal", link.interval) if isinstance(link, TemporalLink) else ("causal", None)
            fields = format_attributes("edge", link.relation, layer, interval, link.original, link.confidence)
            yield f'<edge source="{node_ids[link.source]}" target="{node_ids[link.target]}">{fields}</edge>\n'
    yield "</graph>\n</graphml>\n"
    warnings.emit_warnings(warn)


GRAPHML = Format("graphml", "GraphML", write=write_graphml, suffix=".graphml")
