"""Widgets that the Evaluate page's views share: tables, the task form, deferred scoring and polling."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from math import isnan
from pathlib import Path
from time import monotonic
from typing import Any

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.labels.schema import LAYERS
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.metrics import METRIC_TITLES, UNBOUNDED_METRICS, format_score
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.evaluation.coverage import Coverage, describe_coverages
from whenwhy.backend.workspace.evaluation.score_cache import load_count_matrices
from whenwhy.backend.workspace.runs.runs import Run
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.annotation.task_form import LAYER_NAMES
from whenwhy.components.common import text
from whenwhy.components.evaluation.query_params import (
    EvaluationQueryParams,
    bind_query_param,
    make_selection_key,
    sync_query_params,
    update_query_params,
)

_MAX_EAGER_DOCUMENTS = 2_000
_POLL_SECONDS, _REDRAW_SECONDS = 2, 3


def render_evaluation_style() -> None:
    st.html(Path(__file__).with_name("evaluation.css"))


def navigate_to_error_analysis(run: str, *slices: str) -> None:
    """Navigate to the error analysis of `run`, filtered by `slices`."""
    update_query_params(view="why", run=run, versus="", slice=slices, search="", page="")


def render_metric_field(params: EvaluationQueryParams, choices: Sequence[str]) -> str:
    """Render a choice among the metrics `choices`, bound to the URL, and return the selected one."""
    metric = params.metric if params.metric in choices else choices[0]
    if not params.metric:
        sync_query_params(metric=metric)  # otherwise a run that finishes later could change the default
    st.selectbox(
        "Metric", choices, format_func=METRIC_TITLES.__getitem__, width=220, **bind_query_param("metric", metric)
    )
    return metric


def render_coverages(coverages: Mapping[str, Coverage]) -> None:
    """Render what each run's scores cover, as a warning for the runs that have gaps."""
    for render, has_gaps in ((text.render_warning, True), (text.render_note, False)):
        for sentence in describe_coverages(
            {name: coverage for name, coverage in coverages.items() if coverage.has_gaps == has_gaps}
        ):
            render(sentence)


def render_clickable_table(
    name: str,
    row_ids: Sequence[Hashable],
    columns: dict[str, Sequence[Any]],
    on_row: Callable[[int], None],
    **settings: Any,
) -> None:
    """Render a table of plain text, in which a click on any cell calls `on_row` with the row's index.

    The browser reports only an index, so the widget's key depends on `row_ids`: a click on rows that have since been
    reordered cannot open another row.
    """
    key = make_selection_key(f"{name}-{hash(tuple(row_ids))}")

    def handle_selection() -> None:
        for row_index, _ in st.session_state[key].selection.cells:
            on_row(row_index)

    settings.setdefault("height", "content")
    st.dataframe(
        columns,
        key=key,
        on_select=handle_selection,
        selection_mode="single-cell",
        hide_index=True,
        placeholder="",
        **settings,
    )


def make_text_column(cells: Sequence[str]) -> Any:
    """Return a column configuration that fits all `cells`. Streamlit measures only the first few."""
    return st.column_config.TextColumn(width=min(30 + 7 * max(map(len, cells)), 360))


def make_score_column(
    metric: str, scores: Sequence[Estimate | float | None], *, bar: bool = False, signed: bool = False
) -> tuple[list[float | None], Any]:
    """Return `scores` as rounded cell values, with proportions in per cent, and their column configuration."""
    scale, digits = (1, 2) if metric in UNBOUNDED_METRICS else (100, 1)
    values = (score.value if isinstance(score, Estimate) else score for score in scores)
    numbers = [None if value is None or isnan(value) else float(format_score(metric, value)) for value in values]
    number_format = f"%+.{digits}f" if signed else f"%.{digits}f"
    if bar and scale == 100:
        return numbers, st.column_config.ProgressColumn(format=number_format, min_value=0, max_value=100, width=130)
    return numbers, st.column_config.NumberColumn(format=number_format)


def render_task_form(
    workspace: Workspace, params: EvaluationQueryParams, keys: Sequence[int], layers: Sequence[str], description: str
) -> None:
    """Render the form that creates an annotation task for the documents `keys`.

    The task is blind, since gold that is made from a run's proposals would bias that run's scores.
    """
    with st.popover("Send to a task", icon=":material/assignment_add:"), st.form("task", border=False):
        text.render_note("Annotators label these afresh on the Annotate page, without seeing any run.")
        name = st.text_input("Task", f"{params.dataset}, {description}"[:100].strip(), max_chars=100).strip()
        selected_layers = st.multiselect(
            "What to annotate", LAYERS, [layer for layer in LAYERS if layer in layers], LAYER_NAMES.__getitem__
        )
        document_limit = st.number_input("First documents only", 1, len(keys), None, placeholder=f"All {len(keys):,}")
        annotator_count = st.number_input("Annotators for each document", 1, 100, 1)
        if st.form_submit_button("Create the task", type="primary"):
            with text.display_errors():
                settings = tasks.TaskSettings(layers=tuple(selected_layers), annotators=annotator_count)
                tasks.create_task(workspace, name, params.dataset, settings, documents=keys[:document_limit])
                text.render_note(f"The task “{name}” has {format_count(len(keys[:document_limit]), 'document')}.")


class LazyScores:
    """The count matrices of `runs`, except slow ones, which `score_pending` computes once the page is rendered."""

    def __init__(self, workspace: Workspace, runs: Sequence[Run], against: str, *, details: bool = False) -> None:
        self._workspace, self._against = workspace, against
        names = [run.name for run in runs]
        self.matrices: dict[str, CountMatrix] = load_count_matrices(
            workspace, names, against, details=details, max_documents=_MAX_EAGER_DOCUMENTS
        )
        self.pending = [name for name in names if name not in self.matrices]
        self._progress_bar = st.empty()  # always present, since Streamlit remounts the elements whose position changes

    def score_pending(self) -> None:
        """Score the pending runs, then rerun. Each finished block is cached, so an interruption loses nothing."""
        if not self.pending:
            return
        bar, start_time, run_count = self._progress_bar, monotonic(), len(self.pending)

        def report_progress(run_index: int, fraction: float) -> None:
            bar.progress(
                (run_index + fraction) / run_count,
                f"Scoring new predictions, once: {format_count(run_count - run_index, 'run')} to go",
            )

        for run_index, name in enumerate(self.pending):
            load_count_matrices(self._workspace, [name], self._against, watch=partial(report_progress, run_index))
            if monotonic() - start_time > _REDRAW_SECONDS:
                break
        st.rerun()


def poll_runs(workspace: Workspace, runs: Sequence[Run]) -> None:
    """Rerun the page whenever the job of one of `runs` makes progress."""
    if active := {run.job.id: _get_job_progress(run.job) for run in runs if run.job and run.job.is_active}:
        _poll_jobs(workspace, active)


def _get_job_progress(job: job_queue.Job | None) -> tuple[str, int] | None:
    return (job.state, job.progress.done if job.progress.unit != "B" else 0) if job else None


@st.fragment(run_every=_POLL_SECONDS)
def _poll_jobs(workspace: Workspace, progress_by_job: dict[int, tuple[str, int] | None]) -> None:
    if any(
        _get_job_progress(job_queue.get_job(workspace, job_id)) != progress
        for job_id, progress in progress_by_job.items()
    ):
        st.rerun()
