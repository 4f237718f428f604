"""The output of `whenwhy score` and `whenwhy compare`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict

from pydantic_core import to_json
from tqdm import tqdm

from whenwhy.backend.cli import output
from whenwhy.backend.errors import format_count
from whenwhy.backend.scoring.intervals import Estimate
from whenwhy.backend.scoring.metrics import GED_NOTE, format_number
from whenwhy.backend.workspace.evaluation.coverage import describe_coverages
from whenwhy.backend.workspace.evaluation.scoring import Evaluation

_CATEGORY_METRICS = ("accuracy", "balanced_accuracy", "majority.accuracy")


@contextmanager
def show_scoring_progress() -> Iterator[Callable[[float], object]]:
    """Yield a callback that takes the completed fraction. The bar appears only if scoring is slow."""
    with tqdm(
        desc="Scoring", total=1, delay=3, leave=False, disable=None, bar_format="{l_bar}{bar}| {remaining}"
    ) as bar:
        yield lambda fraction: bar.update(fraction - bar.n)


def _format_metric_row(
    key: str, metrics: Mapping[str, Estimate], *, signed: bool, with_majority: bool
) -> dict[str, str]:
    metric, majority = metrics[key], metrics.get(key.replace("answers.", "answers.majority."))
    value, low, high = (format_number(number, 3, signed=signed) for number in (metric.value, metric.low, metric.high))
    row = {"metric": key, "value": value, "95% interval": f"{low} to {high}"}
    if with_majority:
        row["majority answer"] = format_number(majority.value, 3) if majority and majority is not metric else ""
    return row


def print_report(evaluation: Evaluation, against: str, *, as_json: bool, difference: str = "") -> None:
    """Print `evaluation` against the source `against`. For a comparison, `difference` is such as `b minus a`."""
    report, coverages, warnings = evaluation
    for warning in warnings:
        output.print_note(warning)
    if report.unscored:
        unscored = format_count(report.unscored, "document")
        output.print_note(f"Not scored: {unscored} where {against} does not cover what was predicted.")
    if (bounded := report.metrics.get("temporal.ged_bounded")) and bounded.value and not difference:
        percent = format_number(100 * bounded.value, 1)
        output.print_note(f"temporal.ged is an upper bound: the search was cut short for {percent}% of the graphs.")
    if as_json:
        coverage_by_run = {name: asdict(coverage) for name, coverage in coverages.items()}
        output.print_result(to_json(report.model_dump() | {"coverage": coverage_by_run, "cautions": warnings}).decode())
        return
    questions = f", {format_count(report.questions, 'question')}" if report.questions else ""
    prefix = f"{difference}, on the shared " if difference else ""
    output.print_result(
        f"{prefix}{format_count(report.documents, 'document')}, "
        f"{format_count(report.predictions, 'prediction')}{questions}: "
        f"{report.failed:,} failed, {report.stale:,} stale."
    )
    for sentence in describe_coverages(coverages):
        output.print_result(sentence)
    keys, signed = [key for key in report.metrics if ".majority." not in key], bool(difference)
    with_majority = len(keys) < len(report.metrics)
    output.print_table(
        [_format_metric_row(key, report.metrics, signed=signed, with_majority=with_majority) for key in keys]
    )
    if "temporal.ged" in report.metrics:
        output.print_result(GED_NOTE)
    if report.categories:
        output.print_result("")
    output.print_table(
        [
            {"category": name, "questions": category.questions}
            | {
                key: format_number(estimate.value, 3, signed=signed)
                for key in _CATEGORY_METRICS
                if (estimate := category.metrics.get(f"answers.{key}"))
            }
            for name, category in report.categories.items()
        ]
    )
