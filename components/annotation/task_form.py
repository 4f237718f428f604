"""The dialogs that create and close annotation tasks."""

from collections.abc import Callable
from typing import get_args

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.labels.schema import LAYERS, Layer
from whenwhy.backend.workspace import users
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.documents import get_dataset_sizes
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.pickers import render_picker

LAYER_NAMES = {
    "events": "Events",
    "temporal": "Order",
    "causal": "Causes",
    "context": "Time and place",
    "answers": "Questions",
}
_MIN_MAJORITY_ANNOTATORS = 3
"""With fewer annotators, a majority is the same as unanimity."""
_ORDER_TITLES = {
    "file": "As in the file",
    "random": "At random",
    "doubt": "Where the model is least sure",
    "disagreement": "Where runs disagree most",
}


@st.dialog("New task", width="medium")
def show_new_task_dialog(workspace: Workspace, on_created: Callable[[str], None]) -> None:
    """Show the form for a new task, and call `on_created` with its name."""
    dataset_sizes = get_dataset_sizes(workspace)
    if not dataset_sizes:
        text.render_note("A task works through a dataset, and there is none yet. Bring one in on the Data page.")
        return
    left, right = st.columns(2)
    with left:
        dataset_labels = {name: f"{name} ({format_count(size, 'document')})" for name, size in dataset_sizes.items()}
        dataset = render_picker("Dataset", dataset_labels, key="task_dataset") or next(iter(dataset_sizes))
    name = right.text_input("Name", max_chars=100, placeholder=tasks.suggest_task_name(workspace, dataset))
    selected_layers = st.pills(
        "What to annotate", LAYERS, selection_mode="multi", default=["temporal"], format_func=LAYER_NAMES.__getitem__
    )
    layers = tuple(layer for layer in LAYERS if layer in selected_layers)
    left, right = st.columns(2)
    run_labels = {name: f"The proposals of {name}" for name in tasks.list_proposing_runs(workspace, dataset, layers)}
    with left:
        run = render_picker(
            "Start from",
            {"": "Nothing (blind)"} | run_labels,
            key="task_run",
            help="Proposals save gestures, but people lean toward them. "
            "To have some, run a method on the Evaluate page.",
        )
    order = right.selectbox("Order of the queue", get_args(tasks.QueueOrder), format_func=_ORDER_TITLES.__getitem__)
    annotators = left.number_input(
        "Annotators for each document", 1, 100, help="With two or more, Review shows agreement."
    )
    names = [user.name for user in users.list_users(workspace) if user.digest]
    people = right.multiselect("Who may work on it", names, placeholder="Anyone") if names else []
    by_majority = annotators >= _MIN_MAJORITY_ANNOTATORS and st.checkbox(
        "A majority decides",
        help="What more than half of the annotators agree on is gold, without review. Otherwise all must agree.",
    )
    guidelines = st.text_area("Guidelines", max_chars=20_000, placeholder="Annotators see these first.")
    include_missing_proposals = bool(run) and _render_coverage_field(workspace, run or "", layers)
    if render_debounced_button("Create task", key="create_task", type="primary"):
        with text.display_errors():
            name = name.strip() or tasks.suggest_task_name(workspace, dataset)
            settings = tasks.TaskSettings(
                layers=layers,
                guidelines=guidelines,
                annotators=annotators,
                by_majority=by_majority,
                people=tuple(people),
                run=run or None,
                order=order,
            )
            tasks.create_task(workspace, name, dataset, settings, include_missing_proposals=include_missing_proposals)
            on_created(name)
            st.rerun()


def _render_coverage_field(workspace: Workspace, run_name: str, layers: tuple[Layer, ...]) -> bool:
    """Show how many documents have no proposal, and return whether the curator includes them."""
    coverage = tasks.get_proposal_coverage(workspace, run_name, layers)
    if coverage.pending:
        text.render_note(
            "The run is still going. "
            f"Included, with no proposal yet: {format_count(len(coverage.pending), 'document')}."
        )
    if not coverage.missing:
        return False
    is_included = st.checkbox(f"Include the {format_count(len(coverage.missing), 'document')} with no proposal")
    document_count = len(coverage.proposed) + len(coverage.pending)
    if is_included:
        document_count += len(coverage.missing)
    text.render_note(f"The task will have {format_count(document_count, 'document')}.")
    return is_included


@st.dialog("Close this task?")
def show_close_task_dialog(workspace: Workspace, task: tasks.Task) -> None:
    """Ask for confirmation, and close `task`."""
    text.render_note(
        f"“{task.name}” leaves everyone's queue. Its submissions, flags and history stay on the Review page."
    )
    if st.button("Close the task", type="primary"):
        tasks.close_task(workspace, task.name)
        st.rerun()
