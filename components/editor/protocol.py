"""The JSON that the editor and the server exchange: the component's data, and each route's request and response.

Field names are the JSON keys. `desk` is always a `ContextId`.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, GetPydanticSchema

from whenwhy.backend.labels.edits import Edit
from whenwhy.backend.labels.messages import Compact, Message, Omittable
from whenwhy.backend.labels.schema import FrozenModel, TemporalLink
from whenwhy.backend.workspace.annotation.assignments import QueueAction, QueueStatus
from whenwhy.backend.workspace.annotation.editor_state import ComparisonView, EditorView
from whenwhy.backend.workspace.runs.corrections import PairAnswer

_DocumentKey = Annotated[int, Field(ge=0, lt=2**63)]
_UnvalidatedEdit = Annotated[
    dict[str, Any],
    GetPydanticSchema(get_pydantic_json_schema=lambda _, handler: handler(Edit.__pydantic_core_schema__)),
]
"""Has the JSON schema of `Edit`. `save_edits` validates each one, so that an invalid edit does not fail its batch."""


class ComponentData(Message):
    """The data that every instance of the component receives. With no other fields, it lists the refused edits."""

    workspace: str
    """Namespaces the browser's unsent edits, since one origin can serve different workspaces at different times."""
    annotator: str
    token: str


class TaskSummary(Message):
    """The task whose queue the component displays."""

    desk: str
    guidelines: str


class QueueData(ComponentData):
    """The component's data on the Annotate page."""

    task: TaskSummary


class EditorRequest(FrozenModel):
    """A request that the editor sends to the Streamlit page, through the component's state."""

    id: str
    kind: Literal["marked", "reorder", "ask", "ask again", "trace"]
    text: str = ""
    question: str | None = None
    run: str | None = None


class Acknowledgement(Message):
    """The page's reply to the `EditorRequest` with this id."""

    id: str
    problem: str | None


class NoAcknowledgement(Message):
    """An empty object, which is sent until the page has handled a request."""


class EditorData(ComponentData):
    """The component's data on a page that displays one document."""

    answer: Acknowledgement | NoAcknowledgement
    view: EditorView
    compared: ComparisonView | None
    stage: bool


class RouteRequest(BaseModel):
    """The body of a request to any route. Unknown keys are ignored."""

    desk: str = ""


class DocumentRequest(RouteRequest):
    """A request about one document, with the run and the sample whose proposal is displayed."""

    document: _DocumentKey
    run: str | None = None
    sample: int = 0


class EditsRequest(DocumentRequest):
    """Saves `edits`. With none, it only fetches the view."""

    edits: list[_UnvalidatedEdit]


class EditsResponse(Message):
    """The result of saving edits."""

    rejected: dict[str, str]
    """The reason for each refusal, by edit id."""
    view: Omittable[EditorView] = None
    """Absent if the annotator can no longer open the document."""


class ReapplyRequest(DocumentRequest):
    """Rebases refused `edits` onto the current draft, and saves them."""

    edits: list[Edit] = Field(min_length=1)
    name: str | None = None
    """The id of the document that was edited, if the browser has a snapshot of it."""


class ReapplyResponse(Message):
    """The fields of `ReapplyResult`, and the resulting view."""

    conflict_count: int
    needs_submit: bool
    view: EditorView


class GuideRequest(DocumentRequest):
    """Asks for the next guided question, after applying `verdict`."""

    verdict: PairAnswer | None = None


class GuideResponse(Message):
    """The order that the verdicts imply, and the next pair of event ids to ask about."""

    temporal: tuple[Compact[TemporalLink], ...]
    verdicts: dict[str, str]
    question: tuple[str, str] | None
    open: int
    """The number of undecided pairs."""
    doubts: float
    """The expected number of undecided pairs that the model has wrong."""


class QueueRequest(RouteRequest):
    """Applies `action` to the displayed `document` of a task's queue."""

    action: QueueAction
    document: _DocumentKey | None = None
    comment: str = Field("", max_length=2_000)


class QueueResponse(Message):
    """The queue's status, with the views of the current document and of the one to prefetch."""

    place: QueueStatus
    view: EditorView | None
    upcoming: EditorView | None
    changed: list[int]
    """The keys of the documents that were edited after their last Submit."""


class ErrorResponse(Message):
    """The body of any response whose status is not 200."""

    error: str
