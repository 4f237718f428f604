"""The graph of one document as a stand-alone HTML page, which pyvis draws offline."""

import json
from collections.abc import Iterable, Iterator
from importlib.resources import files

from jinja2 import Environment

from whenwhy.backend.formats.base import Format, Record, Warn, WarningCollector
from whenwhy.backend.formats.graphs.drawing import (
    CAUSAL_COLOURS,
    FILL_COLOUR,
    LINE_COLOUR,
    build_captions,
    get_single_record,
    render_graph,
)
from whenwhy.backend.formats.graphs.items import group_context, list_reduced_edges

# pyvis's own template loads files from a CDN and leaves text unescaped, so only its data and its library are used.
_HTML_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<body style="margin: 0; font-family: sans-serif">
<h1 style="margin: 0; padding: 0 1rem; font-size: 1.4rem; line-height: 3.5rem; white-space: nowrap">{{ title }}</h1>
<div id="graph" style="height: calc(100vh - 3.5rem)"></div>
<script>{{ library | safe }}</script>
<script>
const data = {nodes: {{ nodes | tojson }}, edges: {{ edges | tojson }}};
const network = new vis.Network(document.getElementById("graph"), data, {physics: false, edges: {smooth: false}});
</script>
</html>
"""


def write_html(records: Iterable[Record], warn: Warn) -> Iterator[str]:
    """Yield a self-contained interactive page for the only document in `records`."""
    from pyvis.network import Network

    warnings = WarningCollector()
    record = get_single_record(records, warnings)
    document, labels = record.document, record.labels
    # Graphviz computes the layout, since the library's own layered layout fails on cycles.
    positions = {
        node["name"]: node.get("pos")
        for node in json.loads(render_graph(record, WarningCollector(), "json0"))["objects"]
    }
    network, context_by_event = Network(directed=True), group_context(labels)
    for index, event in enumerate(labels.events or ()):
        x, y = map(float, positions[f"n{index}"].split(","))
        caption = "\n".join(line for lines in build_captions(event, context_by_event[event.id]) for line in lines)
        colour = {"background": FILL_COLOUR, "border": LINE_COLOUR}
        network.add_node(event.id, caption or " ", "box", colour, margin=10, x=2.4 * x, y=-1.8 * y)
    for link in list_reduced_edges(labels, warnings):
        style: dict[str, object] = {} if link.relation == "before" else {"label": link.relation}
        if link.relation in CAUSAL_COLOURS:
            style |= {"smooth": {"enabled": True, "type": "curvedCW", "roundness": 0.4}}
        elif link.relation != "before":
            style |= {"dashes": True, "arrows": ""}
        network.add_edge(link.source, link.target, color=CAUSAL_COLOURS.get(link.relation, LINE_COLOUR), **style)
    warnings.emit_warnings(warn)
    library = (files("pyvis") / "templates/lib/vis-9.1.2/vis-network.min.js").read_text(encoding="utf-8")
    yield (
        Environment(autoescape=True)
        .from_string(_HTML_TEMPLATE)
        .render(title=document.title or document.id, library=library, nodes=network.nodes, edges=network.edges)
    )


HTML = Format("html", "Interactive HTML page", write=write_html, suffix=".html", one_document=True)
