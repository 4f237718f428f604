"""The gallery's cards and thumbnails, and the controls of an open example."""

from base64 import b64encode
from collections import defaultdict
from html import escape
from pathlib import Path

import streamlit as st

from whenwhy.backend.errors import format_count, truncate_text
from whenwhy.backend.gallery import Example, load_examples, load_stored_runs
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import iterate_bits, iterate_pairs
from whenwhy.backend.workspace import gallery
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.documents import GALLERY
from whenwhy.backend.workspace.runs.runs import RunRequest
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.query_params import navigate_to, update_query_params
from whenwhy.components.common.request_form import render_download_note

_WIDTH, _HEIGHT, _NODE_HEIGHT, _CHARACTER_WIDTH = 220, 132, 16, 6
_BLUE, _GREY = "#1f66b5", "#808891"


def _arrange_rows(graph: TemporalGraph, timeline_ids: set[str]) -> list[list[str]]:
    """Group the event ids by their longest chain of earlier events. Omit unrelated ones outside `timeline_ids`."""
    depths = [0] * len(graph.event_ids)
    rows: dict[int, list[str]] = defaultdict(list)
    for index in sorted(range(len(depths)), key=lambda index: graph.earlier[index].bit_count()):
        for later_index in iterate_bits(graph.direct[index]):
            depths[later_index] = max(depths[later_index], depths[index] + 1)
        if graph.related[index] or graph.event_ids[index] in timeline_ids:
            rows[depths[index]].append(graph.event_ids[index])
    return [sorted(rows[depth]) for depth in sorted(rows)]


def build_thumbnail(labels: Labels) -> str:
    """Return an `img` tag that shows the order in `labels`. Time runs down, and a cycle's events share a row."""
    names = {event.id: event.name for event in labels.events or ()}
    graph = TemporalGraph.from_labels(labels)
    rows = _arrange_rows(graph, {event.id for event in labels.events or () if event.is_on_timeline})
    positions, nodes = {}, []
    for level, row in enumerate(rows):
        cell_width = _WIDTH / len(row)
        for column, event in enumerate(row):
            x, y = positions[event] = cell_width * (column + 0.5), _HEIGHT * (level + 0.5) / len(rows)
            name = truncate_text(names[event], int(cell_width / _CHARACTER_WIDTH) - 2)
            width = _CHARACTER_WIDTH * len(name) + 10
            nodes.append(
                f'<rect x="{x - width / 2}" y="{y - _NODE_HEIGHT / 2}" width="{width}" height="{_NODE_HEIGHT}" rx="5" '
                f'fill="{_BLUE}"/><text x="{x}" y="{y + 4}" fill="white">{escape(name)}</text>'
            )
    edges = ((graph.event_ids[source], graph.event_ids[target]) for source, target in iterate_pairs(graph.direct))
    links = "".join("M{} {}L{} {}".format(*positions[source], *positions[target]) for source, target in edges)
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" '
        f'font-size="11" text-anchor="middle"><path d="{links}" stroke="{_GREY}" stroke-width="1.5"/>'
        f"{''.join(nodes)}</svg>"
    )
    return f'<img class="ww-thumbnail" alt="" src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}">'


def render_gallery_cards(workspace: Workspace) -> None:
    """Render a card that opens each example."""
    with st.container(horizontal=True, key="gallery"):
        for example in load_examples().values():
            outputs = list(load_stored_runs(example).values())
            mistake_count = len(example.find_known_errors(outputs))
            with st.container(border=True, key=f"card-{example.name}", gap=None):
                st.html(build_thumbnail(outputs[0].labels))
                st.button(example.kind, on_click=_open_example, args=(workspace, example), type="tertiary")
                text.render_note(f"Stored · {_list_model_names(example)[0]}")
                text.render_note(f"{format_count(mistake_count, 'mistake')} to spot" if mistake_count else "")
    text.render_note(
        "A language model wrote these texts. Each opens with the stored output of a real run, and needs no download."
    )


def _open_example(workspace: Workspace, example: Example) -> None:
    document, run = gallery.open_example(workspace, example)
    update_query_params(dataset=GALLERY, doc=document, run=run, sample=0)


def _list_model_names(example: Example) -> list[str]:
    outputs = load_stored_runs(example).values()
    main_models = (record.run.model for record in outputs if record.run and record.run.model)
    auxiliary_models = (
        m for record in outputs if record.prediction for m in record.prediction.notes.get("models", {}).values()
    )
    return list(dict.fromkeys(Path(model).name for model in (*main_models, *auxiliary_models)))


def is_stored(example: Example, editor_state: EditorState) -> bool:
    """Return whether the displayed run is one of the stored runs of `example`."""
    return editor_state.run in load_stored_runs(example)


def render_origin_badge(example: Example, editor_state: EditorState, model: str | None) -> None:
    """Render whether the displayed output is stored or live, and its model."""
    if is_stored(example, editor_state):
        text.render_badge(f"Stored output · {' + '.join(_list_model_names(example))}")
    elif editor_state.run:
        text.render_badge(f"Live · {Path(model).name}" if model else "Live")


def render_live_button(workspace: Workspace, example: Example, editor_state: EditorState, *, is_busy: bool) -> None:
    """Render the button that runs the methods of `example`, disabled if `is_busy`."""
    with text.display_errors():
        run_name = render_debounced_button(
            "Run it live",
            lambda: gallery.run_live(workspace, example, editor_state),
            key="run_live",
            type="primary",
            icon=":material/play_arrow:",
            disabled=is_busy,
        )
        if run_name:
            navigate_to(run=run_name, sample=0)


def render_discard_button(workspace: Workspace, example: Example, editor_state: EditorState) -> None:
    """Render the button that resets `example`, after a confirmation."""
    if st.button("Discard edits", help="Put this example back as it came", type="tertiary"):
        _show_discard_dialog(workspace, example, editor_state)


@st.dialog("Discard edits?")
def _show_discard_dialog(workspace: Workspace, example: Example, editor_state: EditorState) -> None:
    """List what would be deleted, and delete it on confirmation."""
    summary = gallery.summarize_discard(workspace, example, editor_state.stored)
    items = [f"{format_count(count, 'edit')} by {annotator}" for annotator, count in summary.edit_counts.items()]
    if summary.submission_count:
        items.append(f"its gold, from {format_count(summary.submission_count, 'submission')}")
    if summary.question_count:
        items.append(format_count(summary.question_count, "added question"))
    if summary.run_count:
        items.append(f"the output of {format_count(summary.run_count, 'live run')}")
    if items:
        list_items = "".join(f"<li>{escape(item)}</li>" for item in items)
        st.html(f"<p>This deletes the following from the example, and cannot be undone:</p><ul>{list_items}</ul>")
    else:
        text.render_note("This example has no edits, gold, added questions or live output.")
    with text.display_errors():
        with st.container(horizontal=True):
            is_confirmed = render_debounced_button("Discard", key="confirm_discard", type="primary")
            if st.button("Keep"):
                st.rerun()
        if is_confirmed:
            navigate_to(run=gallery.discard_edits(workspace, example, editor_state.stored)[1], sample=0)


def render_live_download_note(workspace: Workspace, example: Example) -> None:
    """Render the downloads that a live run of `example` needs, if any."""
    render_download_note(
        workspace, map(RunRequest, example.methods), on_list=not example.text, subject="Running it live"
    )


def render_mistakes(example: Example) -> None:
    """Render the known errors in the stored output of `example`."""
    explanations = example.find_known_errors(load_stored_runs(example).values())
    items = "".join(f"<li>{escape(explanation)}</li>" for explanation in explanations)
    heading = "Where the stored output goes wrong" if explanations else "No mistake is noted in the stored output."
    item_list = f"<ul>{items}</ul>" if explanations else ""
    st.html(f'<div class="ww-mistakes"><strong>{heading}</strong>{item_list}</div>')


def render_example_navigation(workspace: Workspace, example: Example) -> None:
    """Render Previous and Next, which cycle through the examples."""
    examples = list(load_examples().values())
    for label, step in (("Previous", -1), ("Next", 1)):
        st.button(
            label, on_click=_open_example, args=(workspace, examples[(examples.index(example) + step) % len(examples)])
        )
