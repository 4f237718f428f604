"""Scores for the open document, and for the run as a whole."""

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.scoring.metrics import METRIC_TITLES, format_number
from whenwhy.backend.scoring.report import Report
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.evaluation.scoring import evaluate_run, score_run
from whenwhy.backend.workspace.runs.runs import Run, describe_settings
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text

_MAIN_METRICS = ("temporal.f1", "temporal.precision", "temporal.recall", "events.f1", "causal.f1", "answers.accuracy")
_HEADLINE_TITLES = (
    {key: METRIC_TITLES[key] for key in _MAIN_METRICS}
    | {"answers.majority.accuracy": "Majority"}
    | {key: METRIC_TITLES[key] for key in ("context.time.span_f1", "context.location.span_f1")}
)
_COMPARISON_TITLES = {key: name for key, name in _HEADLINE_TITLES.items() if key.endswith(("f1", "answers.accuracy"))}
_DETAIL_TITLES = {
    "temporal.closure_f1": "closure F1",
    "temporal.consistency": "consistency",
    "answers.balanced_accuracy": "balanced accuracy",
    "answers.inconsistency": "inconsistency",
}
_GRAPH_NAMES = {"temporal": "order", "causal": "causes"}
_MAX_COMPARED_RUNS = 8
_MAX_AUTO_SCORED_PREDICTIONS = 5_000


def _format_percentage(report: Report, key: str) -> str:
    return f"{format_number(100 * report.metrics[key].value, 0)}%"


def _format_metrics(report: Report, titles: dict[str, str]) -> str:
    return ", ".join(
        f"{name} {_format_percentage(report, key)}" for key, name in titles.items() if key in report.metrics
    )


def describe_given_layers(editor_state: EditorState, run: Run, report: Report) -> str | None:
    """Return why the layers that `run` both received and predicted have no score, or None if there are none."""
    input_layers = editor_state.prediction.input.layers if editor_state.prediction else []
    given_layers = [layer for layer in run.settings.layers if layer in input_layers]
    if graph_names := [name for layer, name in _GRAPH_NAMES.items() if layer in given_layers]:
        return f"This run was given your links, so it is not scored on {' or '.join(graph_names)}."
    if "events" in given_layers and editor_state.gold.events and not report.documents:
        return "This run was given your events, and gold has nothing else that it predicts."
    return None


def render_scores(workspace: Workspace, editor_state: EditorState, run: Run, runs: list[Run]) -> None:
    """Render the scores of `run` and of the other `runs` on the open document, then those of the whole run."""
    stored = editor_state.stored

    def score_document(name: str) -> Report:
        return score_run(workspace, name, only=[stored], intervals=False)

    report = score_document(run.name)
    if report.documents:
        with st.container(horizontal=True):
            for key in (key for key in _HEADLINE_TITLES if key in report.metrics):
                st.metric(_HEADLINE_TITLES[key], _format_percentage(report, key), width=100)
        scope = f", over {report.predictions} shuffles" if report.predictions > 1 else ""
        if report.questions:
            asked_count = report.questions // report.predictions
            scope += (
                f", on {asked_count:,} of the document's {format_count(len(stored.document.questions), 'question')}"
            )
        stale_note = " The events have changed since, so it is scored on those that remain." if report.stale else ""
        parts = (f"This run against gold{scope}", _format_metrics(report, _DETAIL_TITLES))
        text.render_note(f"{' · '.join(filter(None, parts))}.{stale_note}")
    if given_note := describe_given_layers(editor_state, run, report):
        text.render_note(given_note)
    elif report.unscored and not report.documents:
        text.render_note("No gold to score against yet. Correct what is wrong, then press Submit.")

    latest = {other.settings.to_json(): other for other in reversed(runs)}  # of runs that have the same settings
    compared_runs = [other for other in runs if other in latest.values()][:_MAX_COMPARED_RUNS]
    reports = [(other, score_document(other.name)) for other in compared_runs if len(compared_runs) > 1]
    rows = [
        (f"{other.name} ({describe_settings(other.settings)})", _format_metrics(other_report, _COMPARISON_TITLES))
        for other, other_report in reports
        if other_report.documents
    ]
    if rows:
        text.render_table(("Run", "On this document"), rows)
    if run.predictions > report.predictions and run.settings.input != "screen":
        if run.predictions > _MAX_AUTO_SCORED_PREDICTIONS and not st.button("Score the whole run"):
            return
        run_report, coverages, warnings = evaluate_run(workspace, run.name, intervals=False)
        if run_report.documents:
            size = format_count(run_report.documents, "document")
            text.render_note(
                f"The whole run, on {size}: {_format_metrics(run_report, _HEADLINE_TITLES)}; "
                f"{run_report.failed:,} failed. Coverage: {coverages[run.name].describe()}."
            )
            for warning in warnings:
                text.render_warning(warning)
