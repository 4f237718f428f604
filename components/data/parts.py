"""Elements that the Data page's views share. All text in them is escaped."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import urlencode

import streamlit as st

from whenwhy.backend.workspace.datasets.browsing import DocumentSummary
from whenwhy.backend.workspace.documents import split_search

_LAYER_TITLES = {"events": "Events", "temporal": "Order", "causal": "Causes", "context": "Time, place"}
_EXCERPT_LENGTH, _PREFIX_LENGTH = 300, 25


def render_data_style() -> None:
    st.html(Path(__file__).with_name("data.css"))


def render_notice(title: str, lines: Sequence[str] = (), *, is_success: bool = False) -> None:
    """Render `title` as a status message, with `lines` as a list."""
    items = "".join(f'<li dir="auto">{escape(line)}</li>' for line in lines)
    body = f"<strong>{escape(title)}</strong>" + (f"<ul>{items}</ul>" if items else "")
    css_class = "ww-notice good" if is_success else "ww-notice"
    st.html(f'<div class="{css_class}" role="status">{body}</div>')


def navigate_to_dataset(name: str | None, message: str) -> None:
    """Navigate to the dataset `name`, and show `message` there."""
    st.query_params.from_dict({"dataset": name} if name else {})
    st.session_state.data_news = message
    st.rerun()


def render_document_table(documents: Sequence[DocumentSummary], dataset: str | None = None, search: str = "") -> None:
    """Render `documents`. With `dataset`, each id links to Analyze. A dash marks a layer that is not annotated."""
    header_cells = ['<th class="id">Id</th>', "<th>Document</th>"]
    header_cells += [f'<th class="count">{title}</th>' for title in (*_LAYER_TITLES.values(), "Questions")]
    if dataset:
        header_cells.append('<th class="people">Annotators</th>')
    rows = "".join(f"<tr>{_format_cells(summary, dataset, search)}</tr>" for summary in documents)
    st.html(f'<table class="ww-table ww-documents"><thead><tr>{"".join(header_cells)}</tr></thead>{rows}</table>')


def _format_excerpt(text: str, search: str) -> str:
    """Return as HTML the first match of `search` in `text` with its context, or else the start of `text`."""
    pattern = "|".join(map(re.escape, split_search(search)))
    if not (match := pattern and re.search(pattern, text, re.IGNORECASE)):
        return escape(text[:_EXCERPT_LENGTH])
    start, end = match.span()
    before = text[:start] if start <= _PREFIX_LENGTH else f"…{text[start - _PREFIX_LENGTH : start]}"
    return f"{escape(before)}<mark>{escape(match[0])}</mark>{escape(text[end : end + _EXCERPT_LENGTH])}"


def _format_cells(summary: DocumentSummary, dataset: str | None, search: str) -> str:
    document, labels = summary.document, summary.labels
    name = escape(document.id)
    link = f'<a href="./?{escape(urlencode({"dataset": dataset, "doc": document.id}))}">{name}</a>'
    excerpt = _format_excerpt(document.text or " · ".join(event.name for event in labels.events or ()), search)
    content = f'{escape(document.title)} <span class="faint">{excerpt}</span>' if document.title else excerpt
    layers = (*(getattr(labels, layer) for layer in _LAYER_TITLES), document.questions or None)
    return "".join(
        [
            f'<td title="{name}"><bdi>{link if dataset else name}</bdi></td>',
            f'<td dir="auto">{content}</td>',
            *(f'<td class="count">{"–" if items is None else f"{len(items):,}"}</td>' for items in layers),
            f'<td class="people"><bdi>{escape(", ".join(summary.annotators))}</bdi></td>' if dataset else "",
        ]
    )
