"""The upload form, and the preview of what an import would store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from whenwhy.backend import formats
from whenwhy.backend.errors import UserError, format_count
from whenwhy.backend.formats import InputFile
from whenwhy.backend.formats.base import Format
from whenwhy.backend.formats.io.files import MAX_BYTES
from whenwhy.backend.workspace.datasets import importing
from whenwhy.backend.workspace.datasets.browsing import DocumentSummary
from whenwhy.backend.workspace.datasets.import_plan import ImportPlan
from whenwhy.backend.workspace.kinds import SourceKind
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.pickers import disambiguate_labels
from whenwhy.components.data.columns import render_column_fields
from whenwhy.components.data.parts import navigate_to_dataset, render_document_table, render_notice

_SOURCE_TITLES: dict[str, str] = {
    SourceKind.REFERENCE: "The reference",
    SourceKind.ANNOTATOR: "An annotator's work",
    SourceKind.RUN: "A run's predictions",
    SourceKind.GOLD: "Gold, over all other labels",
}
_LAYER_NOUNS = {
    "events": "event",
    "temporal": "order link",
    "causal": "causal link",
    "context": "time or place value",
    "answers": "answer",
}


@dataclass
class _UploadState:
    """The parsed uploads and their plan, kept between script runs so that a large file is read once."""

    ids: tuple[list[str], str | None]
    files: list[InputFile]
    notes: list[str]
    file_formats: list[Format]
    options: importing.ImportOptions | None = None
    plan: ImportPlan | None = None
    button: str = ""
    """Each plan has a button of its own, so that a click can never store one that was not shown."""


def render_importer(workspace: Workspace, dataset_names: Sequence[str]) -> None:
    """Render the form that imports files into a new dataset, or into one of `dataset_names`."""
    controls, main = st.columns([3, 7], gap="medium")
    with controls:
        uploads = _render_uploader()
        dataset = _render_dataset_field(dataset_names, uploads)
        source = st.selectbox(
            "The labels in the files are", _SOURCE_TITLES, format_func=lambda kind: _SOURCE_TITLES[kind]
        )
        needs_name = source in (SourceKind.ANNOTATOR, SourceKind.RUN)
        name = st.text_input(f"Name of the {source}", live=True).strip() if needs_name else None
        titles = {None: "Recognise it"} | {reader.name: reader.title for reader in formats.READERS}
        format_name = st.selectbox("Format", titles, format_func=lambda name: titles[name])
        add_documents = source == SourceKind.RUN and dataset in dataset_names and render_add_documents_checkbox()

    with main, text.display_errors():
        if not uploads:
            st.session_state.pop("dropped", None)
            _render_introduction()
            return
        text.render_heading(f"{'Add to' if dataset in dataset_names else 'New dataset'} “{dataset}”")
        if name == "":
            render_notice(f"Give the name of the {source}.")
            return
        full_source = f"{source}:{name}" if name else source
        options = importing.ImportOptions(dataset, full_source, format_name, add_documents=add_documents)
        if plan := render_import_preview(workspace, uploads, options, is_new=dataset not in dataset_names):
            documents = format_count(len(plan.new_documents), "new document")
            navigate_to_dataset(plan.dataset, f"Imported {documents} and {format_count(plan.new_labels, 'label set')}.")


def render_add_documents_checkbox(key: str | None = None) -> bool:
    """Render the choice for `ImportOptions.add_documents`, and return it."""
    return st.checkbox("Add documents for ids that the dataset lacks", key=key)


def render_import_preview(
    workspace: Workspace, uploads: Sequence[UploadedFile], options: importing.ImportOptions, *, is_new: bool = False
) -> ImportPlan | None:
    """Render what importing `uploads` would store, with an Import button. Return the plan once it is stored.

    `is_new` says that `options.dataset` does not exist yet.
    """
    upload_state = _load_uploads(uploads, options.format_name)
    format_counts = Counter(kind.title for kind in upload_state.file_formats)
    text.render_note("; ".join(f"{title}: {format_count(count, 'file')}" for title, count in format_counts.items()))
    table = next(
        (file for file, kind in zip(upload_state.files, upload_state.file_formats, strict=True) if kind.is_table), None
    )
    columns = render_column_fields(table, f"{uploads[0].file_id}-{table.name}") if table else {}
    if not upload_state.files:
        render_notice("There is nothing to read.", upload_state.notes)
        return None
    try:
        return _render_plan(workspace, upload_state, replace(options, columns=columns), is_new=is_new)
    except formats.ColumnMappingError as error:
        if not (table and str(error).startswith(f"{table.name}:")):
            raise UserError(f"{error} On this page, import that table by itself.") from None
        render_notice("Choose the column that holds the text, the events, both ends of a link, or the question.")
        return None


def _render_uploader() -> list[UploadedFile]:
    kinds = ("Files or a zip", "A folder")
    upload_kind = st.segmented_control(
        "What", kinds, default=kinds[0], required=True, label_visibility="collapsed", width="stretch"
    )
    with st.container(key="drop"):
        return st.file_uploader(
            "Files to import",
            accept_multiple_files="directory" if upload_kind == "A folder" else True,
            key=f"uploads-{upload_kind}",
            max_upload_size=MAX_BYTES // 10**6,
            label_visibility="collapsed",
        )


def _render_dataset_field(dataset_names: Sequence[str], uploads: Sequence[UploadedFile]) -> str:
    labels = disambiguate_labels(
        {name: name or "A new dataset" for name in (None, *sorted(dataset_names, key=str.casefold))}
    )
    if dataset_names and (selected := st.selectbox("Into", labels, format_func=labels.__getitem__)):
        return selected
    first_path = PurePosixPath(uploads[0].name if uploads else "")
    suggested = (first_path.parts[0] if len(first_path.parts) > 1 else first_path.stem)[:100].strip()
    return (
        st.text_input("Name of the dataset", key="new_dataset", placeholder=suggested, live=True).strip() or suggested
    )


def _render_introduction() -> None:
    text.render_heading("Bring in a corpus")
    st.markdown(
        "Drop in files, a folder or a zip. You see what was recognised, and all that would be skipped or changed, "
        "**before anything is stored**. An import can be undone."
    )
    text.render_note(f"Formats: {'; '.join(reader.title for reader in formats.READERS)}.")


def _load_uploads(uploads: Sequence[UploadedFile], format_name: str | None) -> _UploadState:
    """Return the state of `uploads`, reading them only if they or `format_name` have changed."""
    ids = [upload.file_id for upload in uploads], format_name
    upload_state: _UploadState | None = st.session_state.get("dropped")
    if upload_state is None or upload_state.ids != ids:
        warnings: list[str] = []
        with st.spinner("Looking at the files"):
            sorted_uploads = sorted(uploads, key=lambda upload: upload.name)  # they arrive in order of completion
            files = formats.collect_files(
                [InputFile.from_bytes(upload.name, upload.getvalue()) for upload in sorted_uploads], warnings.append
            )
            file_formats = [formats.detect_format(file, format_name) for file in files]
        upload_state = st.session_state.dropped = _UploadState(ids, files, warnings, file_formats)
    return upload_state


def _render_progress(placeholder: DeltaGenerator, record_count: int, completed: int, total: int) -> None:
    placeholder.progress(min(completed / total, 1), f"Checked {format_count(record_count, 'record')}")


def _render_plan(
    workspace: Workspace, upload_state: _UploadState, options: importing.ImportOptions, *, is_new: bool
) -> ImportPlan | None:
    """Render the plan for `options`, with an Import button. Return the plan once it is stored."""
    if is_new and upload_state.plan and upload_state.plan.dataset_key is None and upload_state.options:
        # What goes into a new dataset does not depend on its name.
        upload_state.plan.dataset = validate_name("A dataset's", options.dataset)
        upload_state.options = replace(upload_state.options, dataset=options.dataset)
    # One placeholder for the bar and the result, so that the previous preview's button is gone during planning.
    placeholder = st.empty()
    if upload_state.plan is None or upload_state.options != options:
        upload_state.plan = None
        placeholder.progress(0, "Reading")
        try:
            upload_state.plan = importing.preview_import(
                workspace, upload_state.files, options, partial(_render_progress, placeholder)
            )
        finally:
            placeholder.empty()
        upload_state.options, upload_state.button = options, uuid4().hex
    plan = upload_state.plan
    with placeholder.container():
        _render_plan_summary(plan, upload_state.notes)
        if not plan.adds_anything:
            render_notice("All of this is in the dataset already, so there is nothing to import.", is_success=True)
        elif render_debounced_button("Import", key=upload_state.button, type="primary"):
            upload_state.plan = None
            try:
                importing.store_import(workspace, plan)
            except importing.StalePlanError as error:
                st.button("Preview again")
                raise UserError(error) from None
            del st.session_state.dropped
            return plan
    return None


def _render_plan_summary(plan: ImportPlan, upload_warnings: Sequence[str]) -> None:
    new_count = len(plan.new_documents)
    with st.container(horizontal=True):
        st.metric("New documents", f"{new_count:,}")
        st.metric("Already here", f"{len(plan.documents) - new_count:,}")
        st.metric("New label sets", f"{plan.new_labels:,}", help="One source's labels for one document")
    sizes = [format_count(size, _LAYER_NOUNS[layer]) for layer, size in plan.sizes.items() if size]
    text.render_note(f"The files hold {', '.join(sizes) or 'no labels'}. The first of their records:")
    render_document_table([DocumentSummary(record.document, record.labels) for record in plan.first])
    if warnings := [*upload_warnings, *plan.notes]:
        render_notice("Skipped or changed", warnings)
    else:
        text.render_note("Nothing is skipped or changed.")
