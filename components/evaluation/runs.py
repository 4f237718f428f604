"""The Run view: starting, monitoring and managing runs."""

from collections.abc import Callable, Sequence

import streamlit as st

from whenwhy.backend.errors import UserError, format_count
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.metrics import METRIC_TITLES, METRICS, format_estimate, list_available_metrics
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.evaluation.coverage import Coverage, read_coverages
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs.managing import delete_run, list_dependents, rename_run, retry_failed
from whenwhy.backend.workspace.runs.runs import (
    Run,
    describe_counts,
    describe_settings,
    extend_to_dataset,
    get_run,
    get_skip_reasons,
)
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.job_status import render_job_status
from whenwhy.components.evaluation.grid_form import render_grid_form
from whenwhy.components.evaluation.importing import render_import_form
from whenwhy.components.evaluation.query_params import EvaluationQueryParams
from whenwhy.components.evaluation.widgets import LazyScores, navigate_to_error_analysis, poll_runs

_MAX_LISTED_RUNS = 20
_MAX_LISTED_SKIPS = 20


def render_runs_view(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    """Render the forms that start or import runs, and a card for each of `runs`."""
    left, right = st.columns([9, 11], gap="large")
    with left:
        text.render_subheading("Start runs")
        with text.display_errors():
            render_grid_form(workspace, params, runs)
        with st.expander("Import predictions made elsewhere"), text.display_errors():
            render_import_form(workspace, params)
    with right:
        text.render_subheading(f"Runs on {params.dataset}")
        active_runs = [run for run in runs if run.job and run.job.is_active]
        if not runs:
            text.render_note("None yet. Choose a preset or some methods. For passages with no labels, choose analyze.")
        if len(active_runs) > 1 and st.button(f"Cancel all {len(active_runs)}"):
            for run in active_runs:
                job_queue.cancel_job(workspace, run.job.id if run.job else 0)
            st.rerun()
        listed_runs = [*active_runs, *(run for run in reversed(runs) if run not in active_runs)]
        if len(listed_runs) > _MAX_LISTED_RUNS and not st.toggle(f"Show all {len(listed_runs)}"):
            listed_runs = listed_runs[:_MAX_LISTED_RUNS]
        lazy_scores = LazyScores(workspace, listed_runs, params.source)
        coverages = read_coverages(workspace, lazy_scores.matrices, params.source)
        for run in listed_runs:
            with st.container(border=True, gap="xsmall"):
                _render_run_card(workspace, run, lazy_scores.matrices.get(run.name), coverages.get(run.name))
    poll_runs(workspace, runs)
    lazy_scores.score_pending()


def _render_run_card(workspace: Workspace, run: Run, matrix: CountMatrix | None, coverage: Coverage | None) -> None:
    details = [describe_settings(run.settings), describe_counts(run)]
    if run.sample_size:
        details.insert(1, f"random sample, seed {run.settings.seed}")
    metric = next(iter(list_available_metrics(matrix)), None) if matrix else None
    if matrix and metric and (score := METRICS[metric].estimate_score(matrix)):
        suffix = "" if run.state == JobState.DONE else " so far"
        details.append(f"{METRIC_TITLES[metric]} {format_estimate(metric, score)}{suffix}")
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            text.render_subheading(run.name)
            text.render_note(" · ".join(details))
            if metric and coverage:
                (text.render_warning if coverage.has_gaps else text.render_note)(f"Scored on {coverage.describe()}")
        st.button(
            "Why", key=f"why:{run.id}", on_click=_open_error_analysis, args=(workspace, run.id), disabled=not metric
        )
        if st.button("Manage", key=f"manage:{run.id}"):
            st.session_state.managing = run.id
    if run.skipped:
        _render_skipped(workspace, run)
    if run.job and run.state == JobState.QUEUED:
        with st.container(horizontal=True, vertical_alignment="center"):
            text.render_note("Waiting for its turn")
            st.button("Cancel", key=f"cancel:{run.job.id}", on_click=job_queue.cancel_job, args=(workspace, run.job.id))
    elif run.job:
        render_job_status(workspace, run.job)
    if st.session_state.get("managing") == run.id:
        _show_manage_dialog(workspace, run)


def _open_error_analysis(workspace: Workspace, run_id: int) -> None:
    if run := get_run(workspace, run_id):
        navigate_to_error_analysis(run.name)


def _render_skipped(workspace: Workspace, run: Run) -> None:
    with st.expander("Skipped documents"):
        reasons = get_skip_reasons(workspace, run.id, _MAX_LISTED_SKIPS)
        text.render_table(("Document", "Reason"), reasons.items())
        if run.skipped > len(reasons):
            text.render_note(f"And {run.skipped - len(reasons):,} more.")


def _close_manage_dialog() -> None:
    st.session_state.pop("managing", None)


@st.dialog("Manage the run", on_dismiss=_close_manage_dialog)
def _show_manage_dialog(workspace: Workspace, run: Run) -> None:
    def apply_action(action: Callable[..., object], *arguments: object, **keywords: object) -> None:
        try:
            action(workspace, *arguments, **keywords)
        except UserError as error:
            text.render_error(str(error))
        else:
            _close_manage_dialog()
            st.rerun()

    with st.form("rename", border=False):
        name = st.text_input("Name", run.name, max_chars=100).strip()
        if st.form_submit_button("Rename"):
            apply_action(rename_run, run.id, name)
    if run.job and not run.job.is_active:
        if run.failed and render_debounced_button(
            f"Retry the {run.failed:,} that failed",
            key=f"retry:{run.id}",
            help="Each is a new attempt. The old ones are kept.",
        ):
            apply_action(retry_failed, run.id)
        if (run.limit or run.sample_size) and render_debounced_button(
            "Go on with the rest of the dataset", key=f"extend:{run.id}"
        ):
            apply_action(extend_to_dataset, run.id)
    st.divider()
    with text.display_errors():
        dependents = list_dependents(workspace, run.id)
        if blockers := [dependent.description for dependent in dependents if dependent.blocks_deletion]:
            text.render_warning(f"This run cannot be deleted while it is needed by {', '.join(blockers)}.")
            return
        if dependents:
            text.render_warning(
                f"Its predictions were used by {', '.join(dependent.description for dependent in dependents)}."
            )
        is_confirmed = st.checkbox(
            f"Delete its {format_count(run.predictions, 'prediction')} for good. Gold and notes stay."
        )
        if st.button("Delete", disabled=not is_confirmed, icon=":material/delete:"):
            apply_action(delete_run, run.id)
