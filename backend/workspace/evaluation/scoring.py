"""Scoring a run, and comparing two. Scores come from stored predictions and the labels as they are now."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlmodel import bindparam, col

from whenwhy.backend.errors import UserError
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.report import Report, build_difference_report, build_report
from whenwhy.backend.workspace.documents import StoredDocument, load_documents
from whenwhy.backend.workspace.evaluation.coverage import Coverage, describe_gaps, read_coverages
from whenwhy.backend.workspace.evaluation.score_cache import (
    ScoringProgressCallback,
    count_documents,
    load_count_matrices,
)
from whenwhy.backend.workspace.evaluation.score_warnings import list_score_warnings
from whenwhy.backend.workspace.predictions import find_run
from whenwhy.backend.workspace.sources import Source
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DocumentRow


class Evaluation(NamedTuple):
    """A report, with the coverage of each run in it and its warnings."""

    report: Report
    coverages: dict[str, Coverage]
    cautions: list[str]


def evaluate_run(
    workspace: Workspace,
    name: str,
    against: str = "gold",
    *,
    intervals: bool = True,
    watch: ScoringProgressCallback = lambda fraction: None,
) -> Evaluation:
    """Score the whole run `name` against the source `against`."""
    matrices = load_count_matrices(workspace, [name], against, details=True, watch=watch)
    return _build_evaluation(workspace, build_report(matrices[name], intervals=intervals), matrices, against)


def _build_evaluation(
    workspace: Workspace, report: Report, matrices: dict[str, CountMatrix], against: str
) -> Evaluation:
    coverages = read_coverages(workspace, matrices, against)
    report.missing = sum(coverage.missing for coverage in coverages.values())
    return Evaluation(
        report, coverages, [*describe_gaps(coverages), *list_score_warnings(workspace, matrices, against)]
    )


def score_run(
    workspace: Workspace,
    name: str,
    *,
    against: str = "gold",
    only: Sequence[StoredDocument] | None = None,
    intervals: bool = True,
) -> Report:
    """Return the report of the run `name`. If `only` lists documents, score just those, without the cache."""
    if not only:
        return evaluate_run(workspace, name, against, intervals=intervals).report
    with workspace.db.read() as session:
        matrix = count_documents(session, find_run(session, name), Source.from_string(against), only, {})
    return build_report(matrix, intervals=intervals)


def compare_runs(
    workspace: Workspace, first: str, second: str, against: str, watch: ScoringProgressCallback
) -> Evaluation:
    """Evaluate the scores of `second` minus those of `first`, on the items that both were scored on."""
    with workspace.db.read() as session:
        if find_run(session, first).dataset_id != find_run(session, second).dataset_id:
            raise UserError(f"'{first}' and '{second}' are on different datasets, so they share no items.")
    matrices = load_count_matrices(workspace, [first, second], against, details=True, watch=watch)
    report = build_difference_report(
        *restrict_to_shared_items(workspace, (first, matrices[first]), (second, matrices[second]), against)
    )
    if not report.metrics:
        raise UserError(f"'{first}' and '{second}' share no items that {against} covers.")
    return _build_evaluation(workspace, report, matrices, against)


def restrict_to_shared_items(
    workspace: Workspace, first: tuple[str, CountMatrix], second: tuple[str, CountMatrix], against: str
) -> list[CountMatrix]:
    """Restrict two runs' detailed matrices to the documents and questions that both were scored on.

    `first` and `second` are (run name, matrix) pairs.
    """
    matrices = restrict_to_shared_documents([first[1], second[1]])
    question_hashes = [matrix["answers.asked"] for matrix in matrices]
    questions_differ = (question_hashes[0] != question_hashes[1]) & (question_hashes[0] > 0) & (question_hashes[1] > 0)
    if not questions_differ.any():
        return matrices
    question_cells = [
        matrix.select_rows(questions_differ).select_prefix("question:").list_nonzero_cells() for matrix in matrices
    ]
    with workspace.db.read() as session:
        keys: Any = bindparam(
            "keys", matrices[0].keys[questions_differ].tolist(), literal_execute=True
        )  # too many to bind
        documents = load_documents(session, col(DocumentRow.id).in_(keys))
        question_ids = {
            stored.key: {
                question.id
                for index, question in enumerate(stored.document.questions)
                if all((stored.key, str(index)) in subset for subset in question_cells)
            }
            for stored in documents
        }
        recounted = [
            count_documents(session, find_run(session, name), Source.from_string(against), documents, question_ids)
            for name, _ in (first, second)
        ]
    return restrict_to_shared_documents(
        [
            CountMatrix.concatenate_parts([matrix.select_rows(~questions_differ), subset])
            for matrix, subset in zip(matrices, recounted, strict=True)
        ]
    )


def restrict_to_shared_documents(matrices: list[CountMatrix]) -> list[CountMatrix]:
    """Restrict two `matrices` to the documents that both were scored on."""
    first_keys, second_keys = (matrix.keys[matrix["predictions"] > 0] for matrix in matrices)
    keys = np.intersect1d(first_keys, second_keys, assume_unique=True)
    return [matrix.select_rows(matrix.mask_keys(keys)) for matrix in matrices]
