"""Label errors: where confident runs agree with each other and not with gold."""

from collections.abc import Sequence

import streamlit as st

from whenwhy.backend.errors import format_count
from whenwhy.backend.scoring.counts import CONFIDENCE_THRESHOLD
from whenwhy.backend.scoring.metrics import beats_baseline
from whenwhy.backend.workspace.evaluation.label_errors import MIN_AGREEING_RUNS, describe_disputes, find_disputes
from whenwhy.backend.workspace.runs.runs import Run
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.evaluation.error_analysis import store_document_order
from whenwhy.components.evaluation.query_params import EvaluationQueryParams, bind_query_param, update_query_params
from whenwhy.components.evaluation.widgets import LazyScores, render_clickable_table, render_task_form

_MAX_LISTED_DISPUTES = 200


def render_label_errors_view(workspace: Workspace, params: EvaluationQueryParams, runs: Sequence[Run]) -> None:
    """Render the items on which the selected `runs` outvote the labels of `params.source`."""
    text.render_subheading("Likely label errors")
    text.render_note(
        f"At least {MIN_AGREEING_RUNS} runs, and over half of those that were scored on the document, say the same "
        f"against {params.source}. A run votes where its confidence is {CONFIDENCE_THRESHOLD:.0%} or more, or where it "
        "gives none. Runs of one model share its mistakes, so read before you change anything."
    )
    selected_names = [run.name for run in runs if run.name in params.voter]
    placeholder = "Those that clearly beat the trivial baseline"
    st.multiselect(
        "Runs that vote",
        [run.name for run in runs],
        placeholder=placeholder,
        **bind_query_param("voter", selected_names),
    )
    lazy_scores = LazyScores(
        workspace, [run for run in runs if run.name in selected_names] or runs, params.source, details=True
    )
    lazy_scores.score_pending()
    voters = {name: matrix for name, matrix in lazy_scores.matrices.items() if selected_names or beats_baseline(matrix)}
    if not (disputes := find_disputes(voters)):
        if len(voters) < MIN_AGREEING_RUNS:
            voter_count = format_count(len(voters), "run")
            text.render_note(f"{voter_count} can vote, and it takes {MIN_AGREEING_RUNS}. Choose some, or start more.")
        else:
            text.render_note("The runs agree on nothing against gold.")
        return
    keys = list(dict.fromkeys(dispute.key for dispute in disputes))
    described_disputes = describe_disputes(workspace, disputes[:_MAX_LISTED_DISPUTES], params.source)

    def open_dispute(row_index: int) -> None:
        store_document_order(keys)
        update_query_params(
            run=described_disputes[row_index].dispute.run, versus="", doc=described_disputes[row_index].id
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        truncation_note = (
            f" The first {_MAX_LISTED_DISPUTES} are listed." if len(disputes) > _MAX_LISTED_DISPUTES else ""
        )
        text.render_note(
            f"{format_count(len(disputes), 'item')} in {format_count(len(keys), 'document')}.{truncation_note}"
        )
        render_task_form(workspace, params, keys, list({dispute.layer for dispute in disputes}), "likely label errors")
    columns: dict[str, Sequence[str]] = {
        "Runs": [f"{item.dispute.votes} of {item.dispute.voters}" for item in described_disputes],
        "Document": [item.title for item in described_disputes],
        "What they say, and gold does not": [item.description for item in described_disputes],
    }
    render_clickable_table(
        "disputes",
        [item.dispute for item in described_disputes],
        columns,
        open_dispute,
        column_config={"Runs": st.column_config.TextColumn(width=40)},
        height=min(38 + 35 * len(described_disputes), 528),
        alt="Likely label errors",
    )
