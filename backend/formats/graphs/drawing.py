"""Graph drawings: DOT source, and the SVG and PNG images that Graphviz renders from it."""

import html
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import Format, Record, Warn, WarningCollector, filter_representable
from whenwhy.backend.formats.graphs.items import group_context, list_reduced_edges
from whenwhy.backend.formats.io.xml_text import replace_illegal_characters
from whenwhy.backend.labels.schema import CONTEXT_KINDS, Context, Event

MAX_DRAWN_EVENTS = 300
MAX_DRAWN_LINKS = 1_000
LINE_COLOUR, FILL_COLOUR = "#44546a", "#e8f0f9"
CAUSAL_COLOURS = {"enables": "#00805e", "blocks": "#c8470a"}
_SUPPORTED_FEATURES = ("events", "temporal", "causal", "context", "label", "value", "title", "text", "meta")
# Links have a legend instead of labels: Graphviz crashes on some graphs with labelled links within a row.
_RELATION_STYLES = {
    "before": ("", "→"),
    "simultaneous": ("dir=none, style=dashed, constraint=false", "– –"),
    "enables": (f'arrowhead=empty, penwidth=1.6, color="{CAUSAL_COLOURS["enables"]}"', "–▷"),
    "blocks": (f'arrowhead=tee, penwidth=1.6, color="{CAUSAL_COLOURS["blocks"]}"', "–|"),
}
"""Each relation's attributes, and its symbol in the legend. Shapes differ too, for monochrome print."""
_LAYOUT_TIMEOUT_SECONDS = 60
_RENDER_SCRIPT = """import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))"""


def get_single_record(records: Iterable[Record], warnings: WarningCollector) -> Record:
    """Return the only document in `records`. Raise `UserError` unless there is exactly one, of a drawable size."""
    remaining = filter_representable(records, warnings, *_SUPPORTED_FEATURES)
    if (record := next(remaining, None)) is None or next(remaining, None):
        raise UserError("A drawing holds one graph. Choose its document with --document ID.")
    if not record.labels.events:
        raise UserError(f"The document '{record.document.id}' has no events from this source to draw.")
    if (
        len(record.labels.events) > MAX_DRAWN_EVENTS
        or len(list_reduced_edges(record.labels, WarningCollector())) > MAX_DRAWN_LINKS
    ):
        raise UserError(
            f"A drawing holds {MAX_DRAWN_EVENTS} events and {MAX_DRAWN_LINKS:,} links. Export GraphML or DOT."
        )
    return record


def build_captions(event: Event, context: Sequence[Context]) -> tuple[list[str], list[str]]:
    """Return the wrapped lines of the name of `event`, and those of the times and locations in its `context`."""
    context_lines = []
    for kind in CONTEXT_KINDS:
        if texts := [
            f"{item.text} ({item.value})" if item.value else item.text for item in context if item.kind == kind
        ]:
            context_lines.append(f"{kind}: {'; '.join(texts)}")
    return _wrap_text(event.name), [line for value in context_lines for line in _wrap_text(value, 34)]


def _wrap_text(text: str, width: int = 28) -> list[str]:
    return textwrap.wrap(" ".join(text.split()), width, max_lines=20, placeholder=" …", break_on_hyphens=False)


def build_dot(record: Record, warnings: WarningCollector) -> str:
    """Return the DOT source of `record`. Nodes are named n0, n1 and so on, so user text is never an identifier."""

    def format_lines(texts: list[str]) -> str:
        # Graphviz expands escapes such as \N even in HTML-like labels.
        return (
            "<br/>".join(
                html.escape(replace_illegal_characters(text, warnings)).replace("\\", "\\\\") for text in texts
            )
            or " "
        )

    labels, title = record.labels, record.document.title
    node_ids = {name: f"n{index}" for index, name in enumerate(labels.event_ids)}
    edges, context_by_event = list_reduced_edges(labels, warnings), group_context(labels)
    used_relations = {link.relation for link in edges}
    legend_entries = (
        f'<font color="{CAUSAL_COLOURS.get(name, LINE_COLOUR)}">{_RELATION_STYLES[name][1]} {name}</font>'
        for name in _RELATION_STYLES
        if name in used_relations
    )
    legend = (
        [f'<font point-size="10">{"&#160;&#160;&#160; ".join(legend_entries)}</font>']
        if used_relations - {"before"}
        else []
    )
    header_html = "<br/>".join(([format_lines(_wrap_text(title, 60))] if title.strip() else []) + legend)
    label_attributes = f"label=<{header_html}>, labelloc=t, " if header_html else ""
    statements = [
        f"digraph {{  // {record.document.id!a}.",
        f'graph [{label_attributes}fontname="Helvetica", fontsize=14, pad=0.1, ranksep=0.4, nodesep=0.4]',
        f'node [shape=box, style="rounded,filled", color="{LINE_COLOUR}", fillcolor="{FILL_COLOUR}"]',
        'node [fontname="Helvetica", fontsize=12]',
        f'edge [color="{LINE_COLOUR}", arrowsize=0.7]',
    ]
    for event in labels.events or ():
        name, context_lines = build_captions(event, context_by_event[event.id])
        context_html = (
            f'<br/><font point-size="9" color="{LINE_COLOUR}">{format_lines(context_lines)}</font>'
            if context_lines
            else ""
        )
        statements.append(f"{node_ids[event.id]} [label=<{format_lines(name)}{context_html}>]")
    ordered_ids = {name for link in labels.temporal or () if link.relation == "before" for name in link.key[:2]}
    for link in edges:
        # Ranks follow temporal order, so a causal link must not constrain events that are already ordered.
        constraint = (
            ", constraint=false"
            if link.relation in CAUSAL_COLOURS and {link.source, link.target} <= ordered_ids
            else ""
        )
        statements.append(
            f"{node_ids[link.source]} -> {node_ids[link.target]} [{_RELATION_STYLES[link.relation][0]}{constraint}]"
        )
        if link.relation == "simultaneous":
            statements.append(f"{{rank=same; {node_ids[link.source]}; {node_ids[link.target]}}}")
    return "\n  ".join(statements) + "\n}\n"


def render_graph(record: Record, warnings: WarningCollector, output_format: str) -> bytes:
    """Render `record` with Graphviz in `output_format`, such as "svg".

    It runs in a subprocess: Graphviz is not thread-safe, and a crash in it must not terminate the app. A PNG has
    300 dpi, and is scaled down to at most 20 inches.
    """
    scale = '\n  graph [dpi=300, size="20,20"]' if output_format == "png" else ""
    source = build_dot(record, warnings).removesuffix("\n}\n") + f"{scale}\n}}"
    command = [sys.executable, "-P", "-c", _RENDER_SCRIPT, output_format]
    try:
        return subprocess.run(
            command, input=source.encode(), capture_output=True, check=True, timeout=_LAYOUT_TIMEOUT_SECONDS
        ).stdout
    except subprocess.TimeoutExpired:
        raise UserError(
            f"Graphviz could not lay out this graph in {_LAYOUT_TIMEOUT_SECONDS} s. Export GraphML or DOT."
        ) from None
    except subprocess.CalledProcessError as error:
        error_lines = [line for line in error.stderr.decode(errors="replace").splitlines() if "Fontconfig" not in line]
        cause = error_lines[-1] if error_lines else f"status {error.returncode}"
        raise UserError(
            f"Graphviz could not draw this graph ({truncate_text(cause, 100)}). Export GraphML or DOT."
        ) from None


def _write_dot(records: Iterable[Record], warn: Warn) -> Iterator[str]:
    warnings = WarningCollector()
    for record in filter_representable(records, warnings, *_SUPPORTED_FEATURES):
        if record.labels.events:
            yield build_dot(record, warnings)
        else:
            warnings.record_omission("document", "with no events")
    warnings.emit_warnings(warn)


def _write_image(output_format: str, records: Iterable[Record], warn: Warn) -> Iterator[bytes]:
    warnings = WarningCollector()
    yield render_graph(get_single_record(records, warnings), warnings, output_format)
    warnings.emit_warnings(warn)


DOT = Format("dot", "Graphviz DOT", write=_write_dot, suffix=".dot", aliases=("graphviz", "gv"))
SVG = Format("svg", "SVG picture", write=partial(_write_image, "svg"), suffix=".svg", one_document=True)
PNG = Format("png", "PNG picture", write=partial(_write_image, "png"), suffix=".png", one_document=True)
