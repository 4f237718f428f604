"""Error analysis of one run or a pair: slices, their scores, and their documents."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sqlmodel import Session, col, func, select

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.scoring import slices
from whenwhy.backend.scoring.error_types import ERROR_TYPES
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.matrix import CountMatrix, Mask
from whenwhy.backend.scoring.metrics import METRICS, list_available_metrics
from whenwhy.backend.scoring.report import split_by_category
from whenwhy.backend.scoring.slices import CATEGORY, ConfidenceBin, Slice
from whenwhy.backend.workspace.documents import build_search_condition, get_dataset_id, load_document
from whenwhy.backend.workspace.evaluation.coverage import Coverage, read_coverages
from whenwhy.backend.workspace.evaluation.notes import list_notes
from whenwhy.backend.workspace.evaluation.score_cache import load_count_matrices
from whenwhy.backend.workspace.evaluation.scoring import restrict_to_shared_items
from whenwhy.backend.workspace.kinds import AnnotationKind
from whenwhy.backend.workspace.runs.runs import Run
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, DocumentRow

CORRECTED = "Gold: corrected"


class SliceScores(NamedTuple):
    """A slice's document count, each run's score on it, and the paired difference if there are two runs."""

    documents: int
    runs: list[Estimate | None]
    gain: Estimate | None


class ScoredDocument(NamedTuple):
    """A document with each run's score and a summary of the analyzed run's errors."""

    key: int
    id: str
    title: str
    scores: list[float]
    errors: str


@dataclass(frozen=True)
class ErrorAnalysis:
    """The counts and slices of one run or a pair, with the current selection of documents."""

    names: list[str]
    """The run names. The analyzed run comes last, after any that it is compared with."""
    matrices: list[CountMatrix]
    metric: str
    metrics: list[str]
    """The metrics that all the runs have."""
    slices: dict[str, Slice]
    bins: list[ConfidenceBin]
    chosen: list[str]
    rows: Mask
    """The documents that are in every chosen slice, and match the search."""
    coverages: dict[str, Coverage]
    """The coverage of each whole run, before any pairing or slicing."""

    @cached_property
    def _by_category(self) -> dict[str, list[CountMatrix]]:
        splits = [split_by_category(matrix) for matrix in self.matrices]
        return {
            name: [split[name] for split in splits] for name in splits[-1] if all(name in split for split in splits)
        }

    def _select_matrices(self, slice_names: Sequence[str]) -> list[CountMatrix]:
        """Return the runs' matrices, limited to the questions of the last category in `slice_names`, if any."""
        categories = (self.slices[name] for name in reversed(slice_names) if self.slices[name].facet == CATEGORY)
        return next(
            (self._by_category[slice_.value] for slice_ in categories if slice_.value in self._by_category),
            self.matrices,
        )

    def compute_scores(self, also: Slice | None = None) -> SliceScores:
        """Score the selected documents, or only those that are in the slice `also` too."""
        matrices, metric = self._select_matrices([*self.chosen, *([also.name] if also else [])]), METRICS[self.metric]
        rows = self.rows & also.rows if also else self.rows
        gain = metric.estimate_difference(matrices[0], matrices[1], rows) if len(matrices) > 1 else None
        return SliceScores(int(rows.sum()), [metric.estimate_score(matrix, rows) for matrix in matrices], gain)

    def rank_slices(self) -> list[Slice]:
        """Rank the slices that are not selected, within the selected documents."""
        others = (slice_ for name, slice_ in self.slices.items() if name not in self.chosen)
        return slices.rank_slices(self.metric, others, self._select_matrices(self.chosen), self._by_category, self.rows)

    def count_errors(self) -> dict[str, list[tuple[int, int]]]:
        """Return, by error type, each run's number of selected documents with that error and its number of errors."""
        present = (name for name in ERROR_TYPES if any(f"error:{name}" in matrix.names for matrix in self.matrices))
        columns = {name: [matrix[f"error:{name}"][self.rows] for matrix in self.matrices] for name in present}
        return {
            name: [(int(np.count_nonzero(column)), round(column.sum())) for column in run_columns]
            for name, run_columns in columns.items()
            if np.any(run_columns)
        }

    @cached_property
    def order(self) -> list[int]:
        """The chosen rows, worst first, or for two runs those on which they differ most."""
        rows = np.flatnonzero(self.rows)
        ranking = np.argsort(
            -slices.compute_sort_keys(self.metric, self._select_matrices(self.chosen))[rows], kind="stable"
        )
        return list(rows[ranking].tolist())

    @property
    def keys(self) -> list[int]:
        return list(self.matrices[-1].keys[self.order].tolist())

    def list_documents(self, workspace: Workspace, start: int, count: int) -> list[ScoredDocument]:
        """Return `count` of the selected documents, from the index `start` in `order`."""
        rows, matrix = self.order[start : start + count], self.matrices[-1]
        scores = [slices.score_documents(self.metric, matrix) for matrix in self._select_matrices(self.chosen)]
        keys = matrix.keys[rows].tolist()
        with workspace.db.read() as session:
            titles = load_titles(session, keys)
        return [
            ScoredDocument(
                key,
                *titles[key],
                [float(run_scores[row]) for run_scores in scores],
                slices.describe_errors(matrix, row),
            )
            for row, key in zip(rows, keys, strict=True)
            if key in titles
        ]


def load_error_analysis(
    workspace: Workspace,
    runs: Sequence[Run],
    against: str = "gold",
    *,
    metric: str = "",
    chosen: Sequence[str] = (),
    search: str = "",
    text_only: str | None = None,
) -> ErrorAnalysis:
    """Load the analysis of one or two `runs`, limited to the slices in `chosen` and the matches of `search`.

    `text_only` names the last run's counterpart without a graph. A slice in `chosen` that no longer exists is
    empty.
    """
    names = [run.name for run in runs]
    matrices_by_name = load_count_matrices(
        workspace, [*names, *([text_only] if text_only else [])], against, details=True
    )
    matrices = [matrices_by_name[name] for name in names]
    if text_only:
        matrices[-1] = slices.add_graph_effect(matrices[-1], matrices_by_name[text_only])
    if len(runs) > 1:
        matrices = restrict_to_shared_items(workspace, (names[0], matrices[0]), (names[1], matrices[1]), against)
    shared_metrics = [
        name
        for name in list_available_metrics(*matrices)
        if all(matrix[METRICS[name].required_column].any() for matrix in matrices)
    ]
    if not shared_metrics:
        problem = f"“{names[0]}” has no predictions" if len(runs) == 1 else "The two runs share no items"
        raise UserError(f"{problem} that {against} covers.")
    metric, matrix = metric if metric in shared_metrics else shared_metrics[0], matrices[-1]

    confidence_slices, bins = slices.slice_by_confidence(matrix, metric.partition(".")[0])
    all_slices = [
        *slices.slice_by_error(matrix).values(),
        *slices.slice_by_trait(matrix),
        *confidence_slices,
        *(bin_.slice for bin_ in bins),
    ]
    if len(runs) > 1:
        all_slices += slices.slice_by_change(metric, matrices[0], matrix, names[0])
        all_slices += (
            slice_._replace(value=f"{slice_.value}, in {names[0]}")
            for slice_ in slices.slice_by_error(matrices[0]).values()
        )
    rows = np.logical_and.reduce([matrix[METRICS[metric].required_column] > 0 for matrix in matrices])
    with workspace.db.read() as session:
        dataset_id = get_dataset_id(session, runs[0].dataset)
        for field, values in _load_meta_fields(session, dataset_id).items():
            all_slices += slices.slice_by_field(matrix, f"Field {field}", values)
        all_slices.append(Slice("Gold", "corrected", matrix.mask_keys(_list_corrected_keys(session, dataset_id))))
        if search.strip():
            matches = select(DocumentRow.id).where(DocumentRow.dataset_id == dataset_id, build_search_condition(search))
            rows &= matrix.mask_keys(session.exec(matches).all())
    tags = defaultdict(list)
    for note in list_notes(workspace, dataset_id):
        tags[note.tag].append(note.document)
    all_slices += (Slice("Tag", tag, matrix.mask_keys(keys)) for tag, keys in tags.items())

    by_name = {slice_.name: slice_ for slice_ in all_slices if slice_.rows.any()}
    for name in chosen:
        facet, _, value = name.partition(": ")
        rows &= by_name.setdefault(name, Slice(facet, value, np.zeros(len(matrix), bool))).rows
    coverages = read_coverages(workspace, {name: matrices_by_name[name] for name in names}, against)
    return ErrorAnalysis(names, matrices, metric, shared_metrics, by_name, bins, list(chosen), rows, coverages)


def find_text_only_run(run: Run, others: Sequence[Run]) -> str | None:
    """Return the name of the run in `others` that differs from `run` only in having no causal graph as input."""
    if run.settings.options.get("modality") not in ("graph", "tag"):
        return None
    expected_settings = (run.settings.method, run.settings.model, run.settings.options | {"modality": "text"})
    return next(
        (
            other.name
            for other in others
            if (other.settings.method, other.settings.model, other.settings.options) == expected_settings
        ),
        None,
    )


def count_corrected(workspace: Workspace, dataset: str) -> int:
    """Count the documents of `dataset` that have a submission or an adjudication."""
    with workspace.db.read() as session:
        return len(_list_corrected_keys(session, get_dataset_id(session, dataset)))


def get_document_id(workspace: Workspace, key: int) -> str:
    """Return the user-visible id of the document with this `key`."""
    with workspace.db.read() as session:
        return load_document(session, key).document.id


def _list_corrected_keys(session: Session, dataset_id: int) -> list[int]:
    """Return the keys of the documents that have a submission or an adjudication."""
    query = select(AnnotationRow.document_id).join(DocumentRow).where(DocumentRow.dataset_id == dataset_id)
    return list(
        session.exec(
            query.where(
                col(AnnotationRow.kind).in_((AnnotationKind.SUBMISSION, AnnotationKind.ADJUDICATION))
            ).distinct()
        )
    )


def load_titles(session: Session, keys: Sequence[int]) -> dict[int, tuple[str, str]]:
    """Return the id and the display title of each document in `keys`."""
    row = DocumentRow
    query = select(row.id, row.name, row.title, func.substr(row.text, 1, 200)).where(col(row.id).in_(keys))
    return {key: (name, truncate_text(title or text or name, 90)) for key, name, title, text in session.exec(query)}


def _load_meta_fields(session: Session, dataset_id: int) -> dict[str, list[tuple[int, Any]]]:
    """Return the (document key, scalar value) pairs of the date, the split and each meta field, without NaN."""
    row = DocumentRow
    fields: dict[str, list[tuple[int, Any]]] = defaultdict(list)
    for key, meta in session.exec(select(row.id, row.meta).where(row.dataset_id == dataset_id, row.meta != "{}")).all():
        for field, field_value in json.loads(meta).items():
            values = field_value if isinstance(field_value, list) else [field_value]
            fields[field] += (
                (key, value) for value in values if isinstance(value, str | int | float) and value == value
            )
    for name in ("date", "split"):
        column = col(getattr(row, name))
        query = select(row.id, column).where(row.dataset_id == dataset_id, column.is_not(None))
        for key, value in session.exec(query):
            fields[name].append((key, value))
    return fields
