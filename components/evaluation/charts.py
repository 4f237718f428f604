"""The Plotly charts. A click on a bar, a cell or a point opens what is behind it."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import streamlit as st

from whenwhy.backend.errors import truncate_text
from whenwhy.backend.scoring.error_types import ErrorType
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.metrics import (
    METRIC_TITLES,
    UNBOUNDED_METRICS,
    format_estimate,
    format_number,
    format_score,
)
from whenwhy.backend.scoring.slices import ConfidenceBin
from whenwhy.components.evaluation.query_params import make_selection_key

Trace = dict[str, Any]
ClickHandler = Callable[[str], None]


class Point(NamedTuple):
    """One score in a chart."""

    label: str
    score: Estimate
    target: str
    """What a click passes to the chart's handler."""
    coverage: str = ""
    """What the score covers."""


def _escape_label(text: str, limit: int = 40) -> str:
    """Truncate `text` to `limit` characters and escape it, since Plotly parses labels as HTML."""
    return escape(truncate_text(text, limit), quote=False)


def _build_hover_text(metric: str, point: Point) -> str:
    score = format_estimate(metric, point.score)
    return f"{_escape_label(point.target, 80)}: {score}<br>{_escape_label(point.coverage, 200)}"


def _render_chart(
    name: str, title: str, traces: list[Trace], targets: list[list[str]], on_click: ClickHandler, **layout: Any
) -> None:
    """Render `traces`. A click calls `on_click` with `targets[trace_index][point_index]`.

    The browser reports only indexes, so the widget's key depends on `targets`.
    """
    key = make_selection_key(f"{name}-{hash(tuple(map(tuple, targets)))}")

    def handle_selection() -> None:
        if points := st.session_state[key].selection.points:
            on_click(targets[points[0]["curve_number"]][points[0]["point_index"]])

    for axis in ("xaxis", "yaxis"):
        layout[axis] = {"fixedrange": True, "automargin": True} | layout.get(axis, {})
    default_layout = {
        "margin": {"l": 0, "r": 10, "t": 10, "b": 0},
        "height": 300,
        "showlegend": sum("name" in trace for trace in traces) > 1,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0},
        "template": {},  # the default one takes a tenth of a second to check, and Streamlit's theme replaces it
    }
    figure = {"data": traces, "layout": default_layout | layout}
    st.plotly_chart(
        figure,
        key=key,
        on_select=handle_selection,
        selection_mode="points",
        config={"displayModeBar": False},
        alt=title,
    )


def _get_marker_colour(index: int) -> dict[str, str]:
    colours = st.get_option("theme.chartCategoricalColors")
    return {"color": colours[index % len(colours)]}


def _build_ticks(labels: Sequence[str]) -> dict[str, Any]:
    """Return an axis with `labels` at integer positions, so that labels that truncate alike stay separate."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [_escape_label(label) for label in labels],
        "zeroline": False,
    }


def render_score_chart(
    name: str, metric: str, series: Mapping[str, Sequence[Point]], on_click: ClickHandler, *, horizontal: bool = False
) -> None:
    """Render bars with confidence intervals, in one colour for each of `series`."""
    labels = list(dict.fromkeys(point.label for points in series.values() for point in points))
    scale = 1 if metric in UNBOUNDED_METRICS else 100
    label_axis, value_axis = ("y", "x") if horizontal else ("x", "y")
    traces = [
        {
            "type": "bar",
            "name": _escape_label(title, 60),
            "orientation": "h" if horizontal else "v",
            label_axis: [labels.index(point.label) for point in points],
            value_axis: [scale * point.score.value for point in points],
            f"error_{value_axis}": {
                "array": [scale * (point.score.high - point.score.value) for point in points],
                "arrayminus": [scale * (point.score.value - point.score.low) for point in points],
                "thickness": 1.2,
                "color": "#777",
            },
            "hovertext": [_build_hover_text(metric, point) for point in points],
            "hoverinfo": "text",
            "marker": _get_marker_colour(index),
        }
        for index, (title, points) in enumerate(series.items())
    ]
    layout: dict[str, Any] = {
        f"{label_axis}axis": _build_ticks(labels) | ({"autorange": "reversed"} if horizontal else {}),
        f"{value_axis}axis": {"title": {"text": METRIC_TITLES[metric]}},
        "height": 90 + len(labels) * (12 + 14 * len(series)) if horizontal else 320,
    }
    targets = [[point.target for point in points] for points in series.values()]
    _render_chart(name, f"{METRIC_TITLES[metric]} by {name}", traces, targets, on_click, **layout)


def render_error_chart(
    series: Mapping[str, Sequence[tuple[int, int]]],
    error_types: Sequence[ErrorType],
    on_click: Callable[[str, str], None],
) -> None:
    """Render each error type's document and occurrence counts. `on_click` gets the series name and the title."""
    titles = [error_type.title for error_type in error_types]
    traces = [
        {
            "type": "bar",
            "name": _escape_label(name),
            "orientation": "h",
            "y": list(range(len(titles))),
            "x": [documents for documents, _ in counts],
            "text": [f"{count:,} ({total:,} times)" if total > count else f"{count:,}" for count, total in counts],
            "textposition": "outside",
            "cliponaxis": False,
            "hovertext": [error_type.meaning for error_type in error_types],
            "hoverinfo": "text",
            "marker": _get_marker_colour(len(series) - 1 - index),
        }
        for index, (name, counts) in enumerate(series.items())
    ]
    layout: dict[str, Any] = {
        "yaxis": _build_ticks(titles) | {"autorange": "reversed"},
        "xaxis": {"title": {"text": "Documents"}, "range": [0, 1.45 * max(map(max, series.values()))[0]]},
        "height": 70 + len(titles) * (14 + 16 * len(series)),
    }
    targets = [[f"{name}\n{title}" for title in titles] for name in series]
    _render_chart(
        "errors", "Documents with each error", traces, targets, lambda target: on_click(*target.split("\n")), **layout
    )


def render_heat_map(
    name: str,
    metric: str,
    cells: Mapping[tuple[str, str], Point],
    axes: tuple[Sequence[str], Sequence[str]],
    on_click: ClickHandler,
) -> None:
    """Render `cells` on `axes`, which are the column and row labels.

    Streamlit reports no click on a heat map, so transparent markers overlay it.
    """
    x_labels, y_labels = axes
    values = [[cells[x, y].score.value if (x, y) in cells else None for x in x_labels] for y in y_labels]
    tiles = {
        "type": "heatmap",
        "z": values,
        "text": [["" if value is None else format_score(metric, value) for value in row] for row in values],
        "texttemplate": "%{text}",
        "textfont": {"size": 16},
        "colorscale": "Blues",
        "showscale": False,
        "hoverinfo": "skip",
        "xgap": 3,
        "ygap": 3,
    }
    markers = {
        "type": "scatter",
        "mode": "markers",
        "x": [x_labels.index(x) for x, _ in cells],
        "y": [y_labels.index(y) for _, y in cells],
        "marker": {"symbol": "square", "size": 80, "color": "rgba(0,0,0,0)"},
        "hovertext": [_build_hover_text(metric, point) for point in cells.values()],
        "hoverinfo": "text",
    }
    layout: dict[str, Any] = {
        "xaxis": _build_ticks(x_labels) | {"range": [-0.5, len(x_labels) - 0.5], "showgrid": False},
        "yaxis": _build_ticks(y_labels) | {"range": [len(y_labels) - 0.5, -0.5], "showgrid": False},
        "hoverdistance": 100,
    }
    targets = [[], [point.target for point in cells.values()]]
    _render_chart(name, f"{METRIC_TITLES[metric]} by strategy and input", [tiles, markers], targets, on_click, **layout)


def render_calibration_chart(bins: Sequence[ConfidenceBin], on_click: ClickHandler) -> None:
    """Render the accuracy of `bins` against their confidence. The diagonal is perfect calibration."""
    max_size = max(confidence_bin.size for confidence_bin in bins)
    points = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": [confidence_bin.confidence for confidence_bin in bins],
        "y": [confidence_bin.accuracy for confidence_bin in bins],
        "marker": _get_marker_colour(0)
        | {"size": [9 + 17 * (confidence_bin.size / max_size) ** 0.5 for confidence_bin in bins], "opacity": 1},
        "hovertext": [
            f"{confidence_bin.slice.value}: {format_number(100 * confidence_bin.accuracy, 0)}% "
            f"of {confidence_bin.size:,} are right"
            for confidence_bin in bins
        ],
        "hoverinfo": "text",
    }
    axis = {"tickformat": ".0%", "range": [-0.05, 1.07]}
    _render_chart(
        "calibration",
        "Confidence against correctness",
        [points],
        [[confidence_bin.slice.name for confidence_bin in bins]],
        on_click,
        xaxis=axis | {"title": {"text": "Confidence"}},
        yaxis=axis | {"title": {"text": "Right"}},
        shapes=[
            {"type": "line", "x0": 0, "y0": 0, "x1": 1, "y1": 1, "line": {"dash": "dot", "color": "#999", "width": 1}}
        ],
    )
