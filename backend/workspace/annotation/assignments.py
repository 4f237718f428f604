"""Task queues: assigning documents to annotators, and the flags that annotators set until a curator clears them."""

from dataclasses import dataclass
from time import time
from typing import Any, Literal

from sqlmodel import Session, and_, col, func, or_, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.messages import Message
from whenwhy.backend.workspace.annotation.tasks import get_task_settings
from whenwhy.backend.workspace.kinds import AssignmentState
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DraftRow
from whenwhy.db.tables.team import AssignmentRow, TaskItemRow, TaskRow

HOLD_SECONDS = 1800
"""The idle time after which an open document may also be assigned to another annotator."""
PAUSE_SECONDS = 180
"""The maximum that one interval between two actions adds to the time spent on a document."""

QueueAction = Literal["open", "next", "skip", "back", "skipped", "flag"]


class QueueStatus(Message):
    """An annotator's position and progress in a queue. Documents are identified by their keys."""

    document: int | None
    upcoming: int | None
    state: str | None
    """The state of the assignment of `document`."""
    comment: str | None
    can_go_back: bool
    submitted: int
    """Excludes documents that were edited after their last Submit, which count in `left`."""
    skipped: int
    left: int
    """The number of documents that are still available, including the current one if it is open."""
    held: int
    """The number of documents that are unavailable only because other annotators have them open."""


def list_changed_documents(workspace: Workspace, context_id: str, annotator: str) -> list[int]:
    """Return the keys of the documents that `annotator` submitted in the task and edited afterwards."""
    with workspace.db.read() as session:
        task = session.exec(select(TaskRow).where(TaskRow.desk == context_id)).first()
        if not task:
            return []
        query = _Queue(session, task, annotator).edited_after_submit.with_only_columns(col(TaskItemRow.document_id))
        return list(session.scalars(query.order_by(col(AssignmentRow.id))))


def find_task(session: Session, context_id: str, annotator: str) -> TaskRow:
    """Return the task `context_id`. Raise UserError unless it is open and admits `annotator`."""
    task = session.exec(select(TaskRow).where(TaskRow.desk == context_id)).first()
    if not task or task.closed or not get_task_settings(task).admits_annotator(annotator):
        raise UserError("This task is closed, or is not yours.")
    return task


def find_assignment(session: Session, task: TaskRow, annotator: str, document_key: int | None) -> AssignmentRow | None:
    """Return the assignment of the document to `annotator` in `task`, if there is one."""
    query = (
        select(AssignmentRow)
        .join(TaskItemRow)
        .where(TaskItemRow.task_id == task.id, TaskItemRow.document_id == document_key)
    )
    return session.exec(query.where(AssignmentRow.annotator == annotator)).first()


def record_activity(assignment: AssignmentRow) -> None:
    """Add the time since the last action to the time spent on `assignment`."""
    now = time()
    if assignment.state == AssignmentState.OPEN:
        assignment.seconds += min(now - assignment.active, PAUSE_SECONDS)
    assignment.active = now


def advance_queue(
    workspace: Workspace,
    context_id: str,
    annotator: str,
    action: QueueAction,
    document_key: int | None = None,
    comment: str = "",
) -> QueueStatus:
    """Apply `action` to the displayed document. If that is not assigned to `annotator`, move to their next one."""
    with workspace.db.write() as session:
        if action == "flag":
            return _save_flag(session, context_id, annotator, document_key, comment)
        queue = _Queue(session, find_task(session, context_id, annotator), annotator)
        assignment = find_assignment(session, queue.task, annotator, document_key)
        if (
            assignment
            and action == "skip"
            and assignment.state not in (AssignmentState.SUBMITTED, AssignmentState.RELEASED)
        ):
            record_activity(assignment)
            assignment.state = AssignmentState.SKIPPED

        if action == "back":
            assignment = queue.find_previous(assignment) or assignment
        elif action == "skipped":
            for skipped in session.exec(
                queue.assignments_query.where(AssignmentRow.state == AssignmentState.SKIPPED, queue.has_capacity)
            ).all():
                skipped.state = AssignmentState.WAITING
            assignment = queue.acquire_next()
        elif not assignment or assignment.state == AssignmentState.RELEASED or action in ("next", "skip"):
            assignment = queue.acquire_next()
        if assignment:
            assignment.active = time()
            if assignment.state == AssignmentState.WAITING:
                assignment.state = AssignmentState.OPEN
        return queue.get_status(assignment, assignment and queue.acquire_next(excluded=assignment))


def _save_flag(
    session: Session, context_id: str, annotator: str, document_key: int | None, comment: str
) -> QueueStatus:
    """Flag a document that `annotator` was given at any time, even in a closed task. An empty `comment` is a no-op."""
    task = session.exec(select(TaskRow).where(TaskRow.desk == context_id)).first()
    assignment = find_assignment(session, task, annotator, document_key) if task else None
    if not task or not assignment:
        raise UserError("The flag was not saved, because this document was never in your queue.")
    assignment.comment = comment.strip() or assignment.comment
    queue = _Queue(session, task, annotator)
    if task.closed:
        return queue.get_status(None, None)
    return queue.get_status(assignment, queue.acquire_next(excluded=assignment))


class _Queue:
    """The queries on one annotator's queue in one task."""

    def __init__(self, session: Session, task: TaskRow, annotator: str) -> None:
        self.session, self.task, self.annotator = session, task, annotator
        self.required_annotators = get_task_settings(task).annotators
        self.assignments_query = (
            select(AssignmentRow)
            .join(TaskItemRow)
            .where(AssignmentRow.task_id == task.id, AssignmentRow.annotator == annotator)
        )
        self.has_capacity = self._count_other_annotators(AssignmentState.OPEN) < self.required_annotators
        unsubmitted_draft = select(DraftRow.id).where(
            DraftRow.document_id == TaskItemRow.document_id,
            DraftRow.annotator == annotator,
            DraftRow.desk == task.desk,
            ~col(DraftRow.submitted),
        )
        self.edited_after_submit = self.assignments_query.where(
            AssignmentRow.state == AssignmentState.SUBMITTED, unsubmitted_draft.exists()
        )

    def _count_other_annotators(self, *holding_states: AssignmentState) -> Any:
        """Build a subquery that counts, per item, others' submissions and recent assignments in `holding_states`."""
        other = AssignmentRow.__table__.alias()  # type: ignore[attr-defined]
        is_recent = and_(other.c.state.in_(holding_states), other.c.active > time() - HOLD_SECONDS)
        conditions = [other.c.item_id == TaskItemRow.id, other.c.annotator != self.annotator]
        return (
            select(func.count())
            .where(*conditions, or_(other.c.state == AssignmentState.SUBMITTED, is_recent))
            .scalar_subquery()
        )

    def _get_availability_conditions(self, *holding_states: AssignmentState) -> list[Any]:
        """Return the conditions for an item that this annotator has not had and that needs more annotators."""
        previous_assignments = select(AssignmentRow.id).where(
            AssignmentRow.item_id == TaskItemRow.id, AssignmentRow.annotator == self.annotator
        )
        previous_assignments = previous_assignments.where(AssignmentRow.state != AssignmentState.RELEASED)
        return [
            TaskItemRow.task_id == self.task.id,
            ~previous_assignments.exists(),
            self._count_other_annotators(*holding_states) < self.required_annotators,
        ]

    def acquire_next(self, excluded: AssignmentRow | None = None) -> AssignmentRow | None:
        """Return an unfinished assignment, or else assign a document, preferring one that nobody has prefetched.

        When none is left, return a document that was edited after its last Submit, least recently shown first.
        """
        session = self.session
        unfinished = self.assignments_query.where(
            col(AssignmentRow.state).in_((AssignmentState.OPEN, AssignmentState.WAITING)),
            AssignmentRow.id != (excluded and excluded.id),
        )
        for assignment, has_capacity in session.execute(
            unfinished.add_columns(self.has_capacity).order_by(col(AssignmentRow.id))
        ).all():
            if assignment.state == AssignmentState.OPEN or has_capacity:
                return assignment  # type: ignore[no-any-return]
            assignment.state = AssignmentState.RELEASED
        for holding_states in (
            [(AssignmentState.OPEN, AssignmentState.WAITING)]
            if excluded
            else [(AssignmentState.OPEN, AssignmentState.WAITING), (AssignmentState.OPEN,)]
        ):
            query = (
                select(TaskItemRow.id)
                .where(*self._get_availability_conditions(*holding_states))
                .order_by(col(TaskItemRow.rank))
                .limit(1)
            )
            if item_id := session.exec(query).first():
                return self._assign_item(item_id)
        edited = self.edited_after_submit.where(AssignmentRow.id != (excluded and excluded.id))
        return session.exec(edited.order_by(col(AssignmentRow.active)).limit(1)).first()

    def _assign_item(self, item_id: int) -> AssignmentRow:
        """Give the item to the annotator, reusing their released assignment on it if there is one."""
        assignment = self.session.exec(self.assignments_query.where(AssignmentRow.item_id == item_id)).first()
        if assignment:
            assignment.state, assignment.active = AssignmentState.WAITING, time()
        else:
            assignment = AssignmentRow(task_id=self.task.id, item_id=item_id, annotator=self.annotator, active=time())
            self.session.add(assignment)
        self.session.flush()
        return assignment

    def find_previous(self, assignment: AssignmentRow | None) -> AssignmentRow | None:
        """Return the last assignment that was displayed before `assignment`."""
        query = self.assignments_query.where(
            col(AssignmentRow.state).not_in((AssignmentState.WAITING, AssignmentState.RELEASED))
        )
        if assignment:
            query = query.where(AssignmentRow.id < assignment.id)
        return self.session.exec(query.order_by(col(AssignmentRow.id).desc()).limit(1)).first()

    def get_status(self, assignment: AssignmentRow | None, upcoming: AssignmentRow | None) -> QueueStatus:
        session = self.session
        conditions = (AssignmentRow.task_id == self.task.id, AssignmentRow.annotator == self.annotator)
        state_counts = dict(
            session.exec(
                select(AssignmentRow.state, func.count()).where(*conditions).group_by(AssignmentRow.state)
            ).all()
        )
        available_count = session.exec(
            select(func.count())
            .select_from(TaskItemRow)
            .where(*self._get_availability_conditions(AssignmentState.OPEN))
        ).one()
        held_count = (
            0
            if assignment
            else session.exec(
                select(func.count()).select_from(TaskItemRow).where(*self._get_availability_conditions())
            ).one()
        )
        current_key, upcoming_key = (
            session.get_one(TaskItemRow, row.item_id).document_id if row else None for row in (assignment, upcoming)
        )
        edited_ids = {edited.id for edited in session.exec(self.edited_after_submit)}
        state = assignment.state if assignment else None
        if assignment and assignment.id in edited_ids:
            state = AssignmentState.OPEN
        return QueueStatus(
            document=current_key,
            upcoming=upcoming_key,
            state=state,
            comment=assignment.comment if assignment else None,
            can_go_back=self.find_previous(assignment) is not None,
            submitted=state_counts.get(AssignmentState.SUBMITTED, 0) - len(edited_ids),
            skipped=state_counts.get(AssignmentState.SKIPPED, 0),
            left=available_count
            + state_counts.get(AssignmentState.OPEN, 0)
            + state_counts.get(AssignmentState.WAITING, 0)
            + len(edited_ids),
            held=held_count,
        )


@dataclass(frozen=True)
class Flag:
    """An annotator's comment on a document."""

    assignment_id: int
    annotator: str
    comment: str


def list_flags(workspace: Workspace, document_key: int) -> list[Flag]:
    """Return the document's flags from all tasks, open or closed."""
    query = select(AssignmentRow).join(TaskItemRow).where(TaskItemRow.document_id == document_key)
    with workspace.db.read() as session:
        assignments = session.exec(query.order_by(col(AssignmentRow.id)))
        return [
            Flag(assignment.id, assignment.annotator, assignment.comment)
            for assignment in assignments
            if assignment.comment
        ]


def clear_flag(workspace: Workspace, flag: Flag) -> None:
    """Clear `flag`. Raise UserError if its comment has changed since it was listed."""
    with workspace.db.write() as session:
        assignment = session.get(AssignmentRow, flag.assignment_id)
        if assignment is None or assignment.comment is None:
            return
        if assignment.comment != flag.comment:
            raise UserError(f"The flag was not cleared, because '{flag.annotator}' has changed its comment.")
        assignment.comment = None
