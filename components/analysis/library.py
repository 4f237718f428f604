"""The dialog that opens a stored document."""

import streamlit as st

from whenwhy.backend.errors import format_count, truncate_text
from whenwhy.backend.workspace.documents import PLAYGROUND, find_document, get_dataset_sizes, list_headings
from whenwhy.backend.workspace.runs.runs import list_runs
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.pickers import render_picker
from whenwhy.components.common.query_params import get_query_params, navigate_to

_MAX_LISTED_DOCUMENTS = 200


@st.dialog("Open a document")
def show_document_dialog(workspace: Workspace) -> None:
    """Show pickers for a dataset and a document, and navigate to the selected document."""
    params, sizes = get_query_params(), get_dataset_sizes(workspace)
    if not sizes:
        text.render_note("Nothing here yet. Analyze some events, or import files on the Data page.")
        return
    names = sorted(sizes, key=lambda name: (name != params.dataset, name != PLAYGROUND, name))
    dataset_labels = {name: f"{name} ({format_count(sizes[name], 'document')})" for name in names}
    dataset = render_picker("Dataset", dataset_labels, key="library_dataset") or names[0]
    search = st.text_input("Search") if sizes[dataset] > _MAX_LISTED_DOCUMENTS else ""
    headings = {
        h.id: h for h in list_headings(workspace, dataset, params.annotator, search=search, count=_MAX_LISTED_DOCUMENTS)
    }
    labels = {
        document_id: " · ".join(filter(None, (truncate_text(heading.title), heading.progress))) or document_id
        for document_id, heading in headings.items()
    }
    selected_id = render_picker(
        "Document", labels, key=f"library_document:{dataset}", index=None, placeholder="Choose, or type to filter"
    )
    if len(headings) == _MAX_LISTED_DOCUMENTS:
        text.render_note(f"The first {_MAX_LISTED_DOCUMENTS} are listed. Search to reach the rest.")
    if selected_id:
        run_names = [run.name for run in list_runs(workspace, document=find_document(workspace, dataset, selected_id))]
        navigate_to(
            dataset=dataset,
            doc=selected_id,
            run=params.run if params.run in run_names else next(iter(run_names), None),
            sample=0,
        )
