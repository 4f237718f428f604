"""The fields in which a document is typed. They follow the open document until the user changes them."""

import re
from dataclasses import astuple, dataclass
from typing import Any

import streamlit as st

from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.text.typed_input import parse_event_list, parse_passage
from whenwhy.backend.workspace.annotation.editor_state import EditorState

EVENTS, PASSAGE = "Events", "Passage"
_WIDGET_KEYS = ("entry_kind", "entry_title", "entry_events", "entry_passage")


@dataclass(frozen=True)
class DocumentInput:
    """The values of the input fields."""

    kind: str = PASSAGE
    title: str = ""
    events: str = ""
    passage: str = ""

    def parse_document(self) -> tuple[Document, Labels]:
        """Return the document and the labels that the fields describe."""
        return (
            parse_event_list(self.title, self.events)
            if self.kind == EVENTS
            else parse_passage(self.title, self.passage)
        )


def _read_input_fields() -> DocumentInput:
    return DocumentInput(
        *(
            st.session_state.get(key, default)
            for key, default in zip(_WIDGET_KEYS, astuple(DocumentInput()), strict=True)
        )
    )


def set_input_fields(document_input: DocumentInput) -> None:
    """Set the fields' widgets to `document_input`."""
    st.session_state.update(zip(_WIDGET_KEYS, astuple(document_input), strict=True))


def reload_input_fields() -> None:
    """Have the next script run fill the fields from the open document, whatever they hold."""
    st.session_state.pop("entry_shown", None)


def render_input_fields(editor_state: EditorState | None) -> tuple[DocumentInput, bool]:
    """Render the fields. Return their values, and whether those equal the open document."""
    key, stored_input = None, DocumentInput()
    if editor_state:
        key, document = editor_state.stored.key, editor_state.stored.document
        if document.text:  # a browser's text field holds no carriage return
            stored_input = DocumentInput(PASSAGE, document.title, passage=re.sub(r"\r\n?", "\n", document.text))
        else:
            stored_input = DocumentInput(
                EVENTS, document.title, "\n".join(event.name for event in editor_state.labels.events or ())
            )
    last_key, last_stored_input = st.session_state.get("entry_shown", (0, DocumentInput()))
    if key != last_key or (
        stored_input != last_stored_input and _read_input_fields() in (last_stored_input, stored_input)
    ):
        set_input_fields(stored_input)
        st.session_state.entry_shown = (key, stored_input)

    widget_options: dict[str, Any] = {"persist_state": "session"}
    kind = st.segmented_control(
        "Input", (PASSAGE, EVENTS), key="entry_kind", required=True, label_visibility="collapsed", **widget_options
    )
    st.text_input("Title", key="entry_title", placeholder="What it is about", **widget_options)
    if kind == EVENTS:
        st.text_area("Events, one on each line, in any order", key="entry_events", height=170, **widget_options)
    else:
        st.text_area("Passage", key="entry_passage", height=170, **widget_options)
    return _read_input_fields(), bool(editor_state) and _read_input_fields() == st.session_state.entry_shown[1]
