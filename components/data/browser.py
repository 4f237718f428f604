"""A dataset's documents, a page at a time."""

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.datasets.import_log import get_last_import
from whenwhy.backend.workspace.documents import MAX_SEARCH_LENGTH
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.data.dialogs import (
    render_delete_document_dialog,
    render_undo_dialog,
    show_delete_dialog,
    show_export_dialog,
    show_rename_dialog,
)
from whenwhy.components.data.parts import render_document_table

_DEFAULT_FILTER = next(iter(browsing.FILTERS))


def _write_query_params(page_key: str | None = None) -> None:
    """Write the fields to the URL, with the page number of the widget `page_key`, if given."""
    state = st.session_state
    params = {
        "dataset": state.data_dataset,
        "search": state.search,
        "show": state.show != _DEFAULT_FILTER and state.show,
    }
    params["page"] = page_key and state[page_key]
    st.query_params.from_dict({name: value for name, value in params.items() if value})


def _read_query_params(dataset_names: list[str]) -> None:
    """Set the fields from the URL. A field that already matches is not assigned, since the user may be typing in it."""
    url, state = st.query_params, st.session_state
    values = {
        "data_dataset": next(
            name for name in (url.get("dataset"), state.get("data_dataset"), *dataset_names) if name in dataset_names
        ),
        "search": url.get("search", "")[:MAX_SEARCH_LENGTH],
        "show": url["show"] if url.get("show") in browsing.FILTERS else _DEFAULT_FILTER,
    }
    state.update({key: value for key, value in values.items() if state.get(key) != value})


def render_dataset_browser(workspace: Workspace, sizes: dict[str, int]) -> None:
    """Render a page of documents. The URL holds the dataset, search and page, so a reload or Back restores them."""
    _read_query_params(dataset_names := list(sizes))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        dataset = st.selectbox(
            "Dataset",
            dataset_names,
            key="data_dataset",
            width=280,
            on_change=_write_query_params,
            persist_state="session",
        )
        search = st.text_input(
            "Search",
            key="search",
            type="search",
            placeholder="Ids, titles, texts, events, questions, meta",
            live=True,
            on_change=_write_query_params,
        )
        filter_name = st.selectbox("Show", browsing.FILTERS, key="show", width=210, on_change=_write_query_params)
        if st.button("Export", icon=":material/download:"):
            show_export_dialog(workspace, dataset)
        if st.button("Rename", icon=":material/edit:"):
            show_rename_dialog(workspace, dataset)
        if st.button("Delete", icon=":material/delete:"):
            st.session_state.agreed = None
            show_delete_dialog(workspace, dataset)

    page_parameter = st.query_params.get("page", "")
    page = browsing.browse_documents(
        workspace,
        dataset,
        search=search,
        only=filter_name,
        page=int(page_parameter[:9]) if page_parameter.isdecimal() else 1,
    )
    total_text = format_count(sizes[dataset], "document")
    with st.container(horizontal=True, vertical_alignment="center"):
        text.render_note(
            (total_text if page.matches == sizes[dataset] else f"{page.matches:,} of {total_text}")
            + (". The counts are of gold. Click an id to open it." if page.matches else ".")
        )
        if st.button("Undo the last import", type="tertiary", icon=":material/undo:"):
            render_undo_dialog(workspace, dataset, get_last_import(workspace, dataset))
        if st.button("Delete a document", type="tertiary", icon=":material/delete:", disabled=not page.documents):
            render_delete_document_dialog(workspace, dataset, [summary.document.id for summary in page.documents])
        if page.pages > 1:
            key = f"page-{page.number}-of-{page.pages}"
            st.pagination(
                page.pages, default=page.number, width=400, key=key, on_change=_write_query_params, args=(key,)
            )
    if page.documents:
        render_document_table(page.documents, dataset, search.strip())
