"""The comparison of two models on held-out documents."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, Literal

import numpy as np

from whenwhy.backend.errors import format_count
from whenwhy.backend.labels.schema import FrozenModel
from whenwhy.backend.scoring.intervals import Estimate, estimate_from_matrices
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.metrics import METRICS
from whenwhy.backend.scoring.report import Report

MIN_DOCUMENT_COUNT = 5
"""A bootstrap over fewer documents gives too narrow an interval: over one, a single point."""
Outcome = Literal["better", "worse", "no clear difference"]


def estimate_gain(old: CountMatrix, new: CountMatrix, metric_names: Sequence[str]) -> Estimate:
    """Estimate the mean of `new` minus `old` over these metrics, with its paired bootstrap interval."""
    metrics = [METRICS[name] for name in metric_names]
    rows = np.any([(old[metric.required_column] > 0) & (new[metric.required_column] > 0) for metric in metrics], axis=0)

    def compute_gain(old_sums: Any, new_sums: Any) -> Any:
        return sum(metric.statistic(new_sums) - metric.statistic(old_sums) for metric in metrics) / len(metrics)

    return estimate_from_matrices(compute_gain, [old, new], rows, interval=bool(rows.any()))


class PredictionChange(FrozenModel):
    """An event or a graph for which the two models answer differently."""

    excerpt: str
    gold: str
    old: str
    new: str
    verdict: str

    @classmethod
    def from_gain(cls, excerpt: str, gold: str, old: str, new: str, *, gain: float) -> "PredictionChange":
        """Create a change whose verdict follows the sign of `gain`."""
        verdict = "better" if gain > 0 else "worse" if gain < 0 else "no better"
        return cls(excerpt=excerpt, gold=gold, old=old, new=new, verdict=verdict)


class ModelComparison(FrozenModel):
    """The scores of an old and a new model on the same documents, and the predictions that differ."""

    old_model: str
    units: int
    """The events or graphs that were compared."""
    old: Report
    new: Report
    changes: tuple[PredictionChange, ...]
    paired_gain: Estimate | None = None
    """The gain in the task's headline metric. A stored comparison may have none."""

    @property
    def outcome(self) -> Outcome:
        if self.paired_gain and self.new.documents >= MIN_DOCUMENT_COUNT:
            if self.paired_gain.low > 0:
                return "better"
            if self.paired_gain.high < 0:
                return "worse"
        return "no clear difference"

    def compute_gain(self, keys: tuple[str, ...]) -> float:
        """Return the mean of new minus old over the metrics in `keys`."""
        return fmean(self.new.metrics[key].value - self.old.metrics[key].value for key in keys)

    def describe_outcome(self, headline: tuple[str, tuple[str, ...]], unit: str) -> str:
        """Return a sentence on the gain in `headline` (a name and its metric keys), counting the data in `unit`s."""
        metric_name, keys = headline
        tested = format_count(self.units, f"held-out {unit}")
        gain = f"{self.old_model}: {self.compute_gain(keys):+.3f} {metric_name} on {tested}"
        if not self.paired_gain:
            return f"Compared with {gain}. This version has no paired interval, so the difference may be chance."
        if self.new.documents < MIN_DOCUMENT_COUNT:
            return f"No clear difference from {gain}. A verdict needs {MIN_DOCUMENT_COUNT} held-out documents."
        prefix = {"better": "Better than", "worse": "Worse than"}.get(self.outcome, "No clear difference from")
        return f"{prefix} {gain} (95% interval {self.paired_gain.low:+.3f} to {self.paired_gain.high:+.3f})."

    def build_table(self, new_model: str, keys: Mapping[str, str]) -> list[dict[str, str]]:
        """Return a row with both models' intervals for each of `keys`, which maps a label to a metric key."""

        def format_cell(report: Report, key: str) -> str:
            metric = report.metrics[key]
            return f"{metric.value:.2f} ({metric.low:.2f} to {metric.high:.2f})"

        return [
            {
                "held out (95% interval)": name,
                f"old: {self.old_model}": format_cell(self.old, key),
                f"new: {new_model}": format_cell(self.new, key),
            }
            for name, key in keys.items()
        ]
