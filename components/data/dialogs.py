"""Exporting, renaming and deleting a dataset, deleting a document, and undoing an import."""

import streamlit as st

from whenwhy.backend import formats
from whenwhy.backend.workspace.datasets import browsing, import_log
from whenwhy.backend.workspace.datasets.dependencies import require_no_blockers
from whenwhy.backend.workspace.datasets.exporting import export_file
from whenwhy.backend.workspace.documents import find_document, get_dataset_sizes, list_headings
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.data.parts import navigate_to_dataset, render_notice

_CONFIG_FORMAT = "label-studio-config"
_MAX_AUTO_EXPORT_DOCUMENTS = 2_000
"""A dataset up to this size is exported as soon as the choices are made."""


@st.dialog("Export")
def show_export_dialog(workspace: Workspace, dataset: str) -> None:
    """Show the choice of labels and format for `dataset`, and a download button."""
    with text.display_errors():
        source = st.selectbox("Whose labels", browsing.list_sources(workspace, dataset))
        writers = sorted(formats.WRITERS, key=lambda writer: writer.name != "jsonl")
        titles = {writer.name: writer.title for writer in writers if writer.name != _CONFIG_FORMAT}
        selected_writer = formats.find_writer(st.selectbox("Format", titles, format_func=lambda name: titles[name]))
        document = None
        if selected_writer.one_document:
            headings = list_headings(workspace, dataset, "", search=st.session_state.get("search", ""), count=200)
            document = st.selectbox(
                "Document",
                [heading.id for heading in headings],
                accept_new_options=True,
                help="The first that match the search are listed. You can type any other id.",
            )
        elif get_dataset_sizes(workspace).get(dataset, 0) > _MAX_AUTO_EXPORT_DOCUMENTS and not st.button(
            "Prepare the file", type="primary"
        ):
            return
        warnings: list[str] = []
        with st.spinner("Writing", show_time=True):
            exported = export_file(
                workspace,
                dataset,
                source=source,
                format_name=selected_writer.name,
                document=document,
                warn=warnings.append,
            )
        if warnings:
            render_notice("Not in this file", warnings)
        text.render_note(exported.name if document else f"{exported.name} has the whole dataset.")
        with st.container(horizontal=True):
            st.download_button(
                "Download", exported.data, exported.name, exported.mime, on_click="ignore", type="primary"
            )
            if selected_writer.name == "label-studio":
                config = formats.write_export([], _CONFIG_FORMAT, "labelling-config", warnings.append)
                st.download_button("Its labelling config", config.data, config.name, config.mime, on_click="ignore")


@st.dialog("Rename the dataset")
def show_rename_dialog(workspace: Workspace, dataset: str) -> None:
    """Ask for a new name, and rename `dataset`."""
    with text.display_errors(), st.form("rename", border=False):
        name = st.text_input("New name", dataset).strip()
        text.render_note(
            "Its labels, runs and tasks stay with it. Links and scripts that use the old name stop working."
        )
        if st.form_submit_button("Save the name", type="primary"):
            browsing.rename_dataset(workspace, dataset, name)
            navigate_to_dataset(name, f"Renamed '{dataset}' to '{name}'.")


def _render_deletion_summary(name: str, row_counts: browsing.DatasetRowCounts) -> None:
    """Render what goes with the dataset or document `name`. Raises a UserError if it cannot be deleted."""
    require_no_blockers(row_counts.blockers)
    render_notice(f"This deletes '{name}' for good{', with:' if row_counts.lines else '.'}", row_counts.lines)
    if row_counts.dependents:
        text.render_note(f"What depends on it: {', '.join(row_counts.dependents)}.")


@st.dialog("Delete a document")
def render_delete_document_dialog(workspace: Workspace, dataset: str, listed_ids: list[str]) -> None:
    """Ask for a document, of `listed_ids` or any other, and delete it once the user has seen what goes with it."""
    with text.display_errors():
        name = st.selectbox(
            "Document",
            listed_ids,
            index=0 if len(listed_ids) == 1 else None,
            accept_new_options=True,
            placeholder="Choose one of this page, or type any id",
        )
        if name is None:
            return
        key, state = find_document(workspace, dataset, name).key, st.session_state
        # A click agrees to the counts that were on screen, which are those of the script run before.
        row_counts = browsing.count_document_rows(workspace, key)
        confirmed_counts, state.agreed_document = (
            state.get("agreed_document", {}).get(key, row_counts),
            {key: row_counts},
        )
        _render_deletion_summary(name, row_counts)
        with st.container(key="danger"):
            if st.button("Delete the document", key=f"delete-document-{key}"):
                browsing.delete_document(workspace, key, confirmed_counts)
                state.data_news = f"Deleted '{name}'."
                st.rerun()


@st.dialog("Undo the last import")
def render_undo_dialog(workspace: Workspace, dataset: str, last_import: import_log.ImportSummary | None) -> None:
    """Show what undoing `last_import` removes, and undo that import and no other."""
    with text.display_errors():
        if last_import is None:
            text.render_note("This dataset has no import to undo.")
            return
        render_notice(f"Undoing {last_import.description} removes:", last_import.changes)
        text.render_note("Labels that it replaced become current again.")
        if render_debounced_button("Undo the import", key=f"undo-import-{last_import.key}", type="primary"):
            import_log.undo_last_import(workspace, dataset, last_import.key)
            navigate_to_dataset(
                dataset if dataset in get_dataset_sizes(workspace) else None, f"Undid {last_import.description}."
            )


@st.dialog("Delete the dataset")
def show_delete_dialog(workspace: Workspace, dataset: str) -> None:
    """List what `dataset` contains, and delete it on confirmation."""
    with text.display_errors():
        # A click agrees to the counts that were on screen, which are those of the run before.
        row_counts = browsing.count_dataset_rows(workspace, dataset)
        confirmed_counts, st.session_state.agreed = st.session_state.get("agreed") or row_counts, row_counts
        _render_deletion_summary(dataset, row_counts)
        text.render_note("Trained models and backups are kept.")
        with st.form("delete", border=False):
            typed_name = (
                st.text_input("People have worked on it. Type its name to go on.") if row_counts.has_work else dataset
            )
            if not st.form_submit_button("Delete it all", key="danger"):
                return
        if typed_name.strip() != dataset:
            text.render_error("Nothing was deleted, because that is not the dataset's name.")
            return
        with st.spinner("Deleting"):
            browsing.delete_dataset(workspace, dataset, confirmed_counts)
        navigate_to_dataset(None, f"Deleted '{dataset}'.")
