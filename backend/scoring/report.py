"""Score reports: of one run's counts, and of the paired difference between two runs."""

from collections.abc import Collection, Iterable, Mapping

from pydantic import BaseModel

from whenwhy.backend.labels.schema import Layer
from whenwhy.backend.scoring.counts import ScoringCase, count_document, get_category_prefix
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.metrics import METRICS, build_majority_metrics

__all__ = [
    "CategoryReport",
    "Report",
    "ScoringCase",
    "build_difference_report",
    "build_report",
    "score_cases",
    "split_by_category",
]


class CategoryReport(BaseModel):
    """The scores on the questions of one category."""

    questions: int
    metrics: dict[str, Estimate]


class Report(BaseModel):
    """The scores of a run, or the differences between two, with the numbers of items that they are based on."""

    documents: int = 0
    """Documents that were scored."""
    predictions: int = 0
    failed: int = 0
    """Scored predictions whose status is not `ok`."""
    stale: int = 0
    """Scored predictions whose input events have changed since."""
    unscored: int = 0
    """Documents left out because the other source does not cover what was predicted."""
    missing: int = 0
    """Judged documents within the run's limit that have no prediction. The caller sets it: they have no matrix row."""
    questions: int = 0
    metrics: dict[str, Estimate] = {}
    categories: dict[str, CategoryReport] = {}


def score_cases(cases: Iterable[ScoringCase], layers: Collection[Layer], *, intervals: bool = True) -> Report:
    """Score the `layers` of `cases` in memory."""
    document_counts = (count_document(case, layers) for case in cases)
    return build_report(
        CountMatrix.from_counts(
            {index: counts.totals | counts.details for index, counts in enumerate(document_counts)}
        ),
        intervals=intervals,
    )


def split_by_category(matrix: CountMatrix) -> dict[str, CountMatrix]:
    """Return a matrix for each question category, with the counts of its questions alone."""
    category_columns = matrix.select_prefix("category:")
    names = sorted({name.rpartition("\0")[0] for name in category_columns.names})
    matrices = {
        name: category_columns.select_prefix(get_category_prefix(name).removeprefix("category:")) for name in names
    }
    return {name: submatrix for name, submatrix in matrices.items() if len(submatrix.values)}


def build_report(matrix: CountMatrix, *, intervals: bool = True) -> Report:
    """Estimate every metric that is defined on `matrix`, overall and by category."""

    def estimate_metrics(submatrix: CountMatrix) -> dict[str, Estimate]:
        majority_metrics = {
            name.replace(".", ".majority."): metric for name, metric in build_majority_metrics(submatrix).items()
        }
        return _drop_undefined(
            {
                name: metric.estimate_score(submatrix, interval=intervals)
                for name, metric in (METRICS | majority_metrics).items()
            }
        )

    by_category = {
        name: CategoryReport(questions=submatrix.sum_column("answers.size"), metrics=estimate_metrics(submatrix))
        for name, submatrix in split_by_category(matrix).items()
    }
    return _build_count_report(matrix).model_copy(
        update={"metrics": estimate_metrics(matrix), "categories": by_category}
    )


def build_difference_report(first: CountMatrix, second: CountMatrix) -> Report:
    """Report the scores of `second` minus those of `first`.

    They must have the same keys. Predictions count over both.
    """

    def estimate_differences(a: CountMatrix, b: CountMatrix) -> dict[str, Estimate]:
        return _drop_undefined({name: metric.estimate_difference(a, b) for name, metric in METRICS.items()})

    report, first_categories = _build_count_report(second), split_by_category(first)
    for name in ("predictions", "failed", "stale"):
        setattr(report, name, first.sum_column(name) + second.sum_column(name))
    report.metrics = estimate_differences(first, second)
    report.categories = {
        name: CategoryReport(
            questions=submatrix.sum_column("answers.size"),
            metrics=estimate_differences(first_categories[name], submatrix),
        )
        for name, submatrix in split_by_category(second).items()
        if name in first_categories
    }
    return report


def _build_count_report(matrix: CountMatrix) -> Report:
    documents = int((matrix["predictions"] > 0).sum())
    return Report(
        documents=documents,
        predictions=matrix.sum_column("predictions"),
        failed=matrix.sum_column("failed"),
        stale=matrix.sum_column("stale"),
        unscored=len(matrix) - documents,
        questions=matrix.sum_column("answers.size"),
    )


def _drop_undefined(estimates: Mapping[str, Estimate | None]) -> dict[str, Estimate]:
    return {name: estimate for name, estimate in estimates.items() if estimate}
