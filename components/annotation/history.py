"""A document's history, from which an earlier state can be restored."""

from datetime import datetime

import streamlit as st

from whenwhy.backend.workspace.annotation.edit_log import load_history, restore_step
from whenwhy.backend.workspace.annotation.editor_state import EditorState, load_editor_state
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.pickers import render_picker


@st.dialog("History", width="large")
def show_history_dialog(workspace: Workspace, editor_state: EditorState) -> None:
    """List the document's history, and restore the selected step."""
    # Kept as it was when the dialog opened, so that a chosen row stays the same step while others edit.
    steps = st.session_state.history_steps
    if not steps:
        text.render_note("Nobody has labelled this document yet.")
        return
    rows = [
        {
            "Step": len(steps) - index,
            "When": datetime.fromtimestamp(step.time).strftime("%Y-%m-%d %H:%M:%S"),
            "Who": step.who,
            "Where": step.where,
            "Action": step.action,
            "Change": step.change,
        }
        for index, step in enumerate(steps)
    ]
    st.dataframe(
        rows, hide_index=True, height=min(320, 38 + 35 * len(rows)), column_config={"Change": {"width": "large"}}
    )
    labels = {
        index: f"{len(steps) - index}. {' · '.join(filter(None, (step.who, step.action, step.change)))}"
        for index, step in enumerate(steps)
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        step_index = render_picker("The state after", labels, key="history_step") or 0
        is_clicked = st.button("Restore", type="primary")
    text.render_note("Restoring puts that state on your screen. Undo reverts it, and it is gold once you submit it.")
    if is_clicked:
        with text.display_errors():
            draft = editor_state.draft
            restore_step(
                workspace,
                load_editor_state(
                    workspace,
                    editor_state.stored.key,
                    draft.annotator,
                    editor_state.run,
                    editor_state.sample,
                    context_id=draft.desk,
                ),
                steps[step_index],
            )
            st.rerun()


def render_history_button(workspace: Workspace, editor_state: EditorState) -> None:
    """Render the button that opens the history dialog."""
    if st.button("History", icon=":material/history:"):
        st.session_state.history_steps = load_history(workspace, editor_state.stored)
        show_history_dialog(workspace, editor_state)
