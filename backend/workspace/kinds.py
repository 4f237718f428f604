"""The kinds and states that the workspace stores. Each member is a `str`, and is stored as its value."""

from enum import StrEnum


class JobKind(StrEnum):
    """What a job does."""

    RUN = "run"
    TRAIN = "train"
    WARM_UP = "warm"


class JobState(StrEnum):
    """The stage of a job's life cycle."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class AnnotationKind(StrEnum):
    """The origin of a stored annotation, which decides its precedence in gold."""

    REFERENCE = "reference"
    SUBMISSION = "submission"
    ADJUDICATION = "adjudication"
    DRAFT = "draft"
    """Imported work that was never submitted."""


class AssignmentState(StrEnum):
    """The stage of an annotator's work on an assigned document."""

    WAITING = "waiting"
    """The browser has prefetched the document, and has not shown it."""
    OPEN = "open"
    SUBMITTED = "submitted"
    SKIPPED = "skipped"
    RELEASED = "released"
    """It was prefetched, and its document has since gone to other annotators."""


class SourceKind(StrEnum):
    """The kind of a label source, such as `run` in `run:NAME`."""

    REFERENCE = "reference"
    GOLD = "gold"
    FROZEN = "frozen"
    ANNOTATOR = "annotator"
    RUN = "run"
