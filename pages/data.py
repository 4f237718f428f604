"""Data: import with a preview, then browse, search, export, rename, delete and back up."""

import streamlit as st

from whenwhy.backend.workspace.backup import create_backup
from whenwhy.backend.workspace.documents import get_dataset_sizes
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.data.browser import render_dataset_browser
from whenwhy.components.data.importer import render_importer
from whenwhy.components.data.parts import render_data_style, render_notice


def render_data_page() -> None:
    workspace, state = get_workspace(), st.session_state
    sizes = get_dataset_sizes(workspace)
    if message := state.pop("data_news", None):
        state.data_view = "Datasets"
    render_data_style()
    view: str | None = "Import"
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        if sizes:
            state.setdefault("data_view", "Datasets")
            views = ("Datasets", "Import")
            view = st.segmented_control("View", views, key="data_view", required=True, label_visibility="collapsed")
            if st.button("Back up the workspace", type="tertiary", icon=":material/backup:"):
                message = f"Copied the workspace to {create_backup(workspace)}"
    with st.container():
        if message:
            render_notice(message, is_success=True)
    if view == "Datasets":
        render_dataset_browser(workspace, sizes)
    else:
        render_importer(workspace, list(sizes))
