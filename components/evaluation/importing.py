"""Importing predictions that were made elsewhere, as a run."""

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.workspace.datasets.importing import ImportOptions
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.data.importer import render_add_documents_checkbox, render_import_preview
from whenwhy.components.data.parts import render_data_style, render_notice
from whenwhy.components.evaluation.query_params import EvaluationQueryParams


def render_import_form(workspace: Workspace, params: EvaluationQueryParams) -> None:
    """Render the form that imports predictions as a run on `params.dataset`."""
    state = st.session_state
    render_data_style()
    text.render_note(
        "A file in any format that the Data page reads. Its predictions attach to this dataset's documents by id."
    )
    import_count = state.get("prediction_import_count", 0)  # new keys clear the fields after an import
    uploads = st.file_uploader("Predictions", accept_multiple_files=True, key=f"predictions-{import_count}")
    name = st.text_input("Name of the run", max_chars=100, live=True, key=f"imported-run-{import_count}").strip()
    add_documents = render_add_documents_checkbox(f"add-documents-{import_count}")
    if message := state.pop("imported", None):
        render_notice(message, is_success=True)
    if not uploads:
        state.pop("dropped", None)
        return
    if not name:
        render_notice("Give the name of the run.")
        return
    with text.display_errors():
        options = ImportOptions(params.dataset, f"{SourceKind.RUN}:{name}", add_documents=add_documents)
        if plan := render_import_preview(workspace, uploads, options):
            state.imported = f"Imported {format_count(plan.new_labels, 'prediction')}. The Data page can undo it."
            state.prediction_import_count = import_count + 1
            st.rerun()
