"""The Annotate page: an annotator's queue, or the list of tasks."""

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.workspace import users
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.workspace import Workspace, get_workspace
from whenwhy.components.annotation.task_form import LAYER_NAMES, show_close_task_dialog, show_new_task_dialog
from whenwhy.components.common import text
from whenwhy.components.common.access import get_current_user
from whenwhy.components.common.query_params import get_query_params
from whenwhy.components.editor import render_queue, render_refused_edits


def render_annotate_page() -> None:
    """Render the queue of the selected task, or else the list of tasks."""
    workspace, user = get_workspace(), get_current_user()
    visible_tasks = [
        task for task in tasks.list_tasks(workspace) if user.curator or task.settings.admits_annotator(user.name)
    ]
    task_name = st.query_params.get("task") or (
        visible_tasks[0].name if len(visible_tasks) == 1 and not user.curator else None
    )
    task = next(
        (task for task in visible_tasks if task.name == task_name and task.settings.admits_annotator(user.name)), None
    )
    if task:
        with st.container(horizontal=True, vertical_alignment="center"):
            if user.curator or len(visible_tasks) > 1:
                st.button(
                    "All tasks", icon=":material/arrow_back:", type="tertiary", on_click=_select_task, args=(None,)
                )
            text.render_note(f"{task.name} · working as {user.name}")
            if task.missing_proposal_count:
                text.render_note(f"{_describe_missing_proposals(task)}, to be labelled from scratch")
        render_queue(workspace, task, user.name)
    else:
        _render_task_list(workspace, visible_tasks, user)
        render_refused_edits(workspace, user.name)


def _describe_missing_proposals(task: tasks.Task) -> str:
    return f"{format_count(task.missing_proposal_count, 'document')} with no proposal"


def _select_task(task_name: str | None) -> None:
    st.query_params.pop("item", None)
    if task_name:
        st.query_params["task"] = task_name
    else:
        st.query_params.pop("task", None)


def _render_task_list(workspace: Workspace, visible_tasks: list[tasks.Task], user: users.User) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        text.render_heading("Tasks")
        if not users.are_links_required():
            st.text_input(
                "Your name",
                get_query_params().annotator,
                key="name",
                max_chars=100,
                width=200,
                on_change=_store_annotator_name,
            )
        if user.curator and st.button(
            "New task", icon=":material/add:", type="secondary" if visible_tasks else "primary"
        ):
            show_new_task_dialog(workspace, lambda _: _select_task(None))
    if not visible_tasks:
        text.render_note(
            "A task hands out a dataset's documents, to be labelled or corrected. Press New task to make one."
            if user.curator
            else "There is no task for you yet. Your curator makes them."
        )
    for task in visible_tasks:
        _render_task_card(workspace, task, user)


def _store_annotator_name() -> None:
    st.query_params["annotator"] = st.session_state.name.strip() or "me"


def _render_task_card(workspace: Workspace, task: tasks.Task, user: users.User) -> None:
    settings = task.settings
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        details = [", ".join(LAYER_NAMES[layer] for layer in settings.layers), format_count(task.documents, "document")]
        if task.missing_proposal_count:
            details.append(_describe_missing_proposals(task))
        if user.curator:
            origin = f"from {settings.run}" if settings.run else "blind"
            details += [
                f"{format_count(settings.annotators, 'annotator')} each",
                origin,
                task.dataset,
                ", ".join(settings.people),
            ]
        with st.container(gap=None):
            text.render_subheading(task.name)
            text.render_note(" · ".join(filter(None, details)))
        if user.curator:
            required_count = task.documents * settings.annotators
            st.progress(
                min(1.0, task.submitted / (required_count or 1)),
                f"{task.submitted:,} of {required_count:,} submitted",
                width=200,
            )
        is_admitted = settings.admits_annotator(user.name)
        st.button(
            "Annotate",
            key=task.context_id,
            type="primary",
            disabled=not is_admitted,
            on_click=_select_task,
            args=(task.name,),
        )
        if user.curator and st.button("Close", key=f"close {task.context_id}"):
            show_close_task_dialog(workspace, task)
