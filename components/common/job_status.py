"""A job's progress, with buttons to cancel and resume it."""

import streamlit as st

from whenwhy.backend.labels.schema import Layer
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button

_POLL_SECONDS = 0.2


def render_job_status(workspace: Workspace, job: job_queue.Job) -> None:
    """Render the progress or the failure of `job`. The page reruns when it ends or finishes a stage."""
    if job.is_active:
        _render_progress(workspace, job.id, _get_ready_layers(job))
    elif job.state != JobState.DONE:
        if job.state == JobState.FAILED:
            text.render_error(job.error or "The job failed.")
        else:
            text.render_note("Cancelled. What was finished is kept.")
        label = "Try again" if job.state == JobState.FAILED else "Resume"
        if render_debounced_button(label, key=f"resume:{job.id}"):
            job_queue.resume_job(workspace, job.id)
            st.rerun()


def _get_ready_layers(job: job_queue.Job) -> list[Layer]:
    return job.progress.ready.layers if job.progress.ready else []


@st.fragment(run_every=_POLL_SECONDS)
def _render_progress(workspace: Workspace, job_id: int, ready_layers: list[Layer]) -> None:
    job = job_queue.get_job(workspace, job_id)
    if job is None or not job.is_active or _get_ready_layers(job) != ready_layers:
        st.rerun()
    progress = job.progress
    progress_text = "…"
    if progress.unit == "B" and progress.total:
        progress_text = f": {progress.done / 1e6:,.0f} of {progress.total / 1e6:,.0f} MB"
    elif progress.total > 1:
        progress_text = f": {progress.done:,} of {progress.total:,}"
    if (seconds_left := progress.seconds_left) is not None:
        progress_text += (
            f", about {seconds_left // 60 + 1} min left" if seconds_left >= 60 else f", about {seconds_left} s left"
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        text.render_note("Cancelling…" if job.cancelling else progress.message + progress_text)
        st.button("Cancel", key=f"cancel:{job.id}", on_click=job_queue.cancel_job, args=(workspace, job.id))
    if progress.total > 1:
        st.progress(min(1.0, progress.done / progress.total))
    if job.crashes:
        text.render_error(f"{job.error} Trying once more.")
    if progress.text:
        text.render_quote(progress.text)
