"""The id of an annotation context: the workbench, a task, or the review of one document."""

import secrets
from enum import StrEnum

_MAX_COUNT_DIGITS = 9


class ContextKind(StrEnum):
    """The kinds of annotation context."""

    WORKBENCH = "workbench"
    TASK = "task"
    REVIEW = "review"


class ContextId(str):
    """`""` for the workbench, `task TOKEN` for a task, or `review N` for the review of the first N submissions.

    `review N M` is that review when it starts from M adjudications.
    It is a `str`, so it is stored and sent to the editor unchanged, in the column and the key `desk`.
    """

    __slots__ = ()

    @classmethod
    def for_new_task(cls) -> "ContextId":
        """Generate a random id for a task."""
        return cls(f"{ContextKind.TASK} {secrets.token_hex(8)}")

    @classmethod
    def for_review(cls, submission_count: int, adjudication_count: int = 0) -> "ContextId":
        """Return the id of the review of `submission_count` submissions after `adjudication_count` adjudications."""
        suffix = f" {adjudication_count}" if adjudication_count else ""
        return cls(f"{ContextKind.REVIEW} {submission_count}{suffix}")

    @property
    def kind(self) -> ContextKind | None:
        """The kind of context, or None if the id is malformed."""
        if not self:
            return ContextKind.WORKBENCH
        prefix, separator, suffix = self.partition(" ")
        if prefix == ContextKind.TASK and separator:
            return ContextKind.TASK
        if prefix == ContextKind.REVIEW and all(count.isdecimal() for count in suffix.split(" ", 1)):
            return ContextKind.REVIEW
        return None

    @property
    def submission_count(self) -> int:
        """The N of `review N`. A client supplies the id, so only its leading digits are parsed."""
        return int(self.split(" ")[1][:_MAX_COUNT_DIGITS])


WORKBENCH = ContextId("")
