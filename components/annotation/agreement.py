"""The Review page's tables: agreement, annotator statistics and anchoring bias."""

from collections.abc import Mapping

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.scoring.agreement import Agreement
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.metrics import format_number
from whenwhy.backend.workspace.annotation import review
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.annotation.task_form import LAYER_NAMES
from whenwhy.components.common import text

_MEASURE_TITLES = {
    "kappa": "Cohen's κ",
    "alpha": "Krippendorff's α",
    "f1": "F1",
    "closure_f1": "closure F1",
    "accuracy": "same answer",
    "time.span_f1": "F1 of times",
    "location.span_f1": "F1 of places",
}


def _get_metric_title(metric: str) -> str:
    layer, _, measure = metric.partition(".")
    return f"{LAYER_NAMES[layer]}: {_MEASURE_TITLES[measure]}"


def _format_estimate(metrics: Mapping[str, Estimate], key: str, *, interval: bool = True) -> str:
    if not (estimate := metrics.get(key)):
        return "–"
    value, low, high = (format_number(number, 2) for number in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})" if interval and estimate.low < estimate.high else value


def _format_share(count: int, total: int) -> str:
    return f"{format_number(100 * count / total, 0)}% ({count} of {total})"


def _format_seconds(seconds: float | None) -> str:
    return "–" if seconds is None else f"{seconds:.0f} s"


@st.cache_resource(max_entries=8, show_spinner="Comparing the annotators…")
def _compute_cached_agreement(_workspace: Workspace, dataset: str, fingerprint: tuple[int, ...]) -> Agreement:
    return review.compute_dataset_agreement(_workspace, dataset, pair_intervals=False)


def render_agreement(workspace: Workspace, dataset: str, fingerprint: tuple[int, ...]) -> None:
    """Render the agreement on `dataset`. `fingerprint` is the cache key, which changes with the labels."""
    agreement = _compute_cached_agreement(workspace, dataset, fingerprint)
    text.render_note(
        f"On the {format_count(agreement.documents, 'document')} that two or more submitted, with 95% intervals. "
        "Orders are compared by all that follows from them, however they were drawn."
    )
    text.render_table(
        ["Overall", "Agreement"],
        [[_get_metric_title(key), _format_estimate(agreement.metrics, key)] for key in agreement.metrics],
    )
    if len(agreement.pairs) > 1:
        keys = [key for key in agreement.metrics if not key.endswith("alpha")]
        rows = (
            [
                " and ".join(pair.annotators),
                str(pair.documents),
                *(_format_estimate(pair.metrics, metric, interval=False) for metric in keys),
            ]
            for pair in agreement.pairs
        )
        text.render_table(["Pair", "Documents", *map(_get_metric_title, keys)], rows)


@st.cache_resource(max_entries=8, show_spinner="Comparing with the proposals…")
def _compute_cached_bias(
    _workspace: Workspace, dataset: str, run: str, fingerprint: tuple[int, ...]
) -> tuple[dict[str, review.AnchoringBias], bool]:
    return review.compute_anchoring_bias(_workspace, dataset, run)


def render_annotator_statistics(workspace: Workspace, dataset: str, fingerprint: tuple[int, ...]) -> None:
    """Render each annotator's statistics, and the anchoring bias of assisted tasks."""
    rows = [
        [
            statistics.annotator,
            str(statistics.submitted),
            str(statistics.skipped),
            _format_seconds(statistics.seconds),
            _format_share(statistics.unchanged, statistics.assisted) if statistics.assisted else "–",
        ]
        for statistics in review.compute_annotator_statistics(workspace, dataset)
    ]
    if not rows:
        text.render_note("Nobody has worked in a task on this dataset yet. Tasks are made on the Annotate page.")
        return
    text.render_table(
        ["Annotator", "Submitted", "Skipped", "Median time a document", "Proposals accepted unchanged"], rows
    )

    text.render_subheading("Anchoring bias")
    runs = review.list_assisting_runs(workspace, dataset)
    run = st.selectbox("Proposals", runs, width=360) if len(runs) > 1 else next(iter(runs), None)
    bias_by_condition, are_same_documents = (
        _compute_cached_bias(workspace, dataset, run, fingerprint) if run else ({}, False)
    )
    if len(bias_by_condition) < 2:
        text.render_note(
            "To see it, give some of the same documents to a blind task and to one that starts from proposals."
        )
    else:
        caveat = (
            "on the documents that were done both ways"
            if are_same_documents
            else "on different documents, which may explain it"
        )
        text.render_note(
            f"How close submissions are to {run}, {caveat}. Assisted work that is closer leans on the model."
        )
    if bias_by_condition:
        keys = dict.fromkeys(key for bias in bias_by_condition.values() for key in bias.metrics)
        text.render_table(
            ["Work", "Submissions", "Median time", *map(_get_metric_title, keys)],
            (
                [
                    name.capitalize(),
                    str(bias.submissions),
                    _format_seconds(bias.seconds),
                    *(_format_estimate(bias.metrics, metric) for metric in keys),
                ]
                for name, bias in bias_by_condition.items()
            ),
        )
