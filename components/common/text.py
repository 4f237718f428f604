"""Rendering of text from users or models. It is escaped HTML, since Streamlit's elements would parse it as Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path

import streamlit as st

from whenwhy.backend.errors import StorageError, UserError
from whenwhy.backend.workspace import scratch
from whenwhy.components.common.name_cookie import render_name_cookie

ICON = str(Path(__file__).with_name("icon.svg"))


def render_page_style() -> None:
    """Render the style sheets, the logo and the name cookie that every page has."""
    st.html(Path(__file__).with_name("page.css"))
    if scratch.is_scratch_mode():
        st.html(Path(__file__).with_name("scratch.css"))
    st.logo(str(Path(__file__).with_name("logo.svg")), size="large")
    render_name_cookie()


def render_heading(text: str) -> None:
    st.html(f'<h1 class="ww-heading" dir="auto">{escape(text)}</h1>')


def render_subheading(text: str) -> None:
    st.html(f'<h2 class="ww-subheading" dir="auto">{escape(text)}</h2>')


def render_note(text: str) -> None:
    st.html(f'<p class="ww-note" dir="auto">{escape(text)}</p>')


def render_warning(text: str) -> None:
    st.html(f'<p class="ww-note ww-caution">{escape(text)}</p>')


def render_badge(text: str) -> None:
    st.html(f'<span class="ww-badge">{escape(text)}</span>', width="content")


def render_quote(text: str) -> None:
    st.html(f'<blockquote class="ww-quote" dir="auto">{escape(text)}</blockquote>')


def render_error(text: str) -> None:
    st.html(f'<div class="ww-error" role="alert">{escape(text)}</div>')


def render_remote_hosts(hosts: Sequence[str]) -> None:
    """Render a warning that text is sent to `hosts`, if there are any."""
    if hosts:
        st.html(f'<p class="ww-note ww-caution ww-sent">Your text is sent to {escape(" and ".join(hosts))}.</p>')


def render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    def format_row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} dir="auto">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    st.html(
        f'<table class="ww-table">{format_row("th", header)}{"".join(format_row("td", row) for row in rows)}</table>'
    )


@contextmanager
def display_errors() -> Iterator[None]:
    """Catch a `UserError` or `StorageError` from the block, and render its message."""
    try:
        yield
    except (UserError, StorageError) as error:
        render_error(str(error))
