"""Coverage: how many of the documents, questions and events requested of a run its scores include."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sqlmodel import Session, select

from whenwhy.backend.errors import format_count
from whenwhy.backend.labels.predictions import RunSettings
from whenwhy.backend.scoring.matrix import CountMatrix, Numbers
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.evaluation.score_cache import read_judged_counts
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.predictions import find_run, get_run_settings
from whenwhy.backend.workspace.runs.selection import get_requested_keys, parse_scope
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DocumentRow, RunRow


@dataclass(frozen=True)
class Coverage:
    """One run's coverage of one source. Questions and events are counted once, whatever the number of shuffles."""

    state: str
    """The state of the run's latest job. A killed command's is `cancelled`."""
    documents: int
    """Documents that were scored."""
    missing: int
    """Documents within the limit that the source has judged, in a predicted layer, and that have no prediction."""
    dataset_documents: int
    limit: int | None = None
    """The number of documents that the run was asked for, if that is less than `dataset_documents`."""
    questions: int = 0
    judged_questions: int = 0
    """Questions with an expected answer, in the predicted and the missing documents."""
    question_limit: str | None = None
    """Which questions the run was asked for, if not all."""
    events: int = 0
    judged_events: int = 0
    """Events with a judged time and place, in the predicted and the missing documents."""
    missing_shuffles: int = 0
    """Predictions that the scored documents lack, for a run of several shuffles."""

    @property
    def has_gaps(self) -> bool:
        """Whether the run is unfinished, or lacks an item that it was asked for."""
        lacks_questions = self.questions < self.judged_questions and not self.question_limit
        lacks_events = self.events < self.judged_events
        return bool(
            self.state != JobState.DONE or self.missing or self.missing_shuffles or lacks_questions or lacks_events
        )

    def mark_name(self, name: str) -> str:
        """Return the run's `name`, followed by its state if it is unfinished, or by "partial" or "limited"."""
        if self.state != JobState.DONE:
            return f"{name} ({self.state})"
        if self.has_gaps:
            return f"{name} (partial)"
        return f"{name} (limited)" if self.limit is not None or self.question_limit else name

    def describe(self) -> str:
        """Return one line, such as "10 of 100 documents, 90 missing, run cancelled"."""
        parts = [f"{self.documents:,} of {format_count(self.documents + self.missing, 'document')}"]
        if self.missing:
            parts.append(f"{self.missing:,} missing")
        if self.judged_questions:
            parts.append(f"{self.questions:,} of {format_count(self.judged_questions, 'question')}")
        if self.judged_events:
            parts.append(f"{self.events:,} of {format_count(self.judged_events, 'event')}")
        if self.missing_shuffles:
            parts.append(f"{format_count(self.missing_shuffles, 'shuffle')} missing")
        if self.limit is not None:
            parts.append(f"limited to {self.limit:,} of the dataset's {self.dataset_documents:,}")
        if self.question_limit:
            parts.append(f"limited to {self.question_limit}")
        if self.state != JobState.DONE:
            parts.append("still running" if self.state == JobState.RUNNING else f"run {self.state}")
        return ", ".join(parts)


def read_coverages(
    workspace: Workspace, matrices: Mapping[str, CountMatrix], against: str = "gold"
) -> dict[str, Coverage]:
    """Return each run's coverage of the source `against`.

    `matrices` maps the names of runs on one dataset to their results from `load_count_matrices`. Labels are
    read only for requested documents that have no prediction, so complete runs cost one index scan.
    """
    if not matrices:
        return {}
    with workspace.db.read() as session:
        runs = {name: find_run(session, name) for name in matrices}
        dataset_id = next(iter(runs.values())).dataset_id
        dataset_keys = np.array(session.exec(select(DocumentRow.id).filter_by(dataset_id=dataset_id)).all(), np.int64)
        requested = {name: _get_requested_keys(session, run, dataset_keys) for name, run in runs.items()}
        unpredicted = {name: keys[~np.isin(keys, matrices[name].keys)] for name, keys in requested.items()}
        keys = np.unique(np.concatenate(list(unpredicted.values())))
        judged = read_judged_counts(workspace, session, dataset_id, against, keys)
        return {
            name: _build_coverage(
                get_run_settings(run),
                job_queue.get_latest_job(session, run.id),
                matrices[name],
                judged.select_rows(judged.mask_keys(unpredicted[name])),
                len(requested[name]),
                len(dataset_keys),
            )
            for name, run in runs.items()
        }


def describe_coverages(coverages: Mapping[str, Coverage]) -> list[str]:
    """Return one sentence for each distinct coverage, naming the runs that have it."""
    names_by_description: dict[str, list[str]] = {}
    for name, coverage in coverages.items():
        names_by_description.setdefault(coverage.describe(), []).append(name)
    return [f"Coverage of {', '.join(names)}: {description}." for description, names in names_by_description.items()]


def describe_gaps(coverages: Mapping[str, Coverage]) -> list[str]:
    """Return a warning for each run that is unfinished or lacks items."""
    return [
        f"The scores of “{name}” are partial: {coverage.describe()}."
        for name, coverage in coverages.items()
        if coverage.has_gaps
    ]


def _get_requested_keys(session: Session, run: RunRow, dataset_keys: Numbers) -> Numbers:
    keys = get_requested_keys(session, run)
    return dataset_keys if keys is None else np.array(keys, np.int64)


def _build_coverage(
    settings: RunSettings,
    job: job_queue.Job | None,
    matrix: CountMatrix,
    unpredicted: CountMatrix,
    requested_count: int,
    dataset_count: int,
) -> Coverage:
    """Build a coverage from the run's `matrix` and the judged counts of its requested but `unpredicted` documents."""

    def count_judged(layer: str) -> int:
        column = f"judged.{layer}"
        return matrix.sum_column(column) + unpredicted.sum_column(column) if layer in settings.layers else 0

    layers = set(settings.layers)
    if matrix["judged.events"].any() and not matrix["events.size"].any():
        layers.discard("events")  # an imported run of links alone lists the events that it was given
    is_missing = np.zeros(len(unpredicted), bool)
    for layer in layers:
        is_missing |= unpredicted[f"judged.{layer}"] > 0
    is_scored = matrix["predictions"] > 0
    prediction_counts = matrix["predictions"][is_scored]
    # An imported run may name no shuffles, so the largest prediction count of a document is used.
    shuffle_count = prediction_counts.max(initial=_get_count_option(settings, "shuffles"))
    return Coverage(
        state=job.state if job else JobState.DONE,
        documents=len(prediction_counts),
        missing=int(is_missing.sum()),
        dataset_documents=dataset_count,
        limit=requested_count if requested_count < dataset_count else None,
        questions=matrix.sum_column("answers.questions"),
        judged_questions=count_judged("answers"),
        question_limit=_describe_question_limit(settings, job),
        events=round((matrix["context.time.size"][is_scored] / prediction_counts).sum()),
        judged_events=count_judged("context"),
        missing_shuffles=round((shuffle_count - prediction_counts).sum()),
    )


def _get_count_option(settings: RunSettings, name: str) -> int:
    """Return the option `name`, or 0 if it is absent or, as an imported run's may be, not a plausible count."""
    value = settings.options.get(name)
    return value if isinstance(value, int) and 0 < value <= 10**6 else 0


def _describe_question_limit(settings: RunSettings, job: job_queue.Job | None) -> str | None:
    if "answers" not in settings.layers:
        return None
    if question_ids := parse_scope(job).questions:
        return format_count(len(question_ids), "question")
    if group_count := _get_count_option(settings, "groups"):
        return f"{format_count(group_count, 'question group')} per document"
    return None
