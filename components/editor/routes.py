"""The editor's HTTP routes: its script files, and the endpoints for edits, guided questions and queues.

They bypass Streamlit, because its reruns are coalesced and take 0.1 s or more. `protocol` defines their JSON.
"""

import mimetypes
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from itsdangerous import BadData, URLSafeSerializer
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from whenwhy.backend.errors import StorageError, UserError, format_validation_error
from whenwhy.backend.labels.messages import Message
from whenwhy.backend.workspace.annotation.assignments import advance_queue, list_changed_documents
from whenwhy.backend.workspace.annotation.context_id import ContextId, ContextKind
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import EditorState, load_editor_state
from whenwhy.backend.workspace.annotation.reapply import reapply_edits, resolve_document_key
from whenwhy.backend.workspace.runs.corrections import get_next_question
from whenwhy.backend.workspace.users import User
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.editor.protocol import (
    DocumentRequest,
    EditsRequest,
    EditsResponse,
    ErrorResponse,
    GuideRequest,
    GuideResponse,
    QueueRequest,
    QueueResponse,
    ReapplyRequest,
    ReapplyResponse,
    RouteRequest,
)


def sign_annotator_token(annotator: str) -> str:
    """Return the token that authorizes writes as `annotator`. Only the app's page has it, which prevents CSRF."""
    return URLSafeSerializer(get_workspace().secret).dumps(annotator)


def _load_state(request: DocumentRequest, annotator: str) -> EditorState:
    return load_editor_state(
        get_workspace(), request.document, annotator, request.run, request.sample, context_id=request.desk
    )


def _handle_edits(request: EditsRequest, annotator: str) -> EditsResponse:
    try:
        rejected = {}
        if request.edits:
            rejected = save_edits(get_workspace(), request.document, annotator, request.edits, request.desk)
        return EditsResponse(rejected=rejected, view=_load_state(request, annotator).build_view())
    except UserError as error:
        return EditsResponse(rejected={str(edit.get("id")): str(error) for edit in request.edits})


def _handle_reapply(request: ReapplyRequest, annotator: str) -> ReapplyResponse:
    if request.name is not None:
        request.document = resolve_document_key(get_workspace(), request.document, request.name)
    result = reapply_edits(get_workspace(), _load_state(request, annotator), request.edits)
    view = _load_state(request, annotator).build_view()
    return ReapplyResponse(conflict_count=result.conflict_count, needs_submit=result.needs_submit, view=view)


def _handle_guide(request: GuideRequest, annotator: str) -> GuideResponse:
    guidance = get_next_question(_load_state(request, annotator), request.verdict)
    return GuideResponse(
        temporal=guidance.temporal,
        verdicts=guidance.verdicts,
        question=guidance.question,
        open=len(guidance.information_gain),
        doubts=guidance.doubts,
    )


def _handle_queue(request: QueueRequest, annotator: str) -> QueueResponse:
    workspace = get_workspace()
    status = advance_queue(workspace, request.desk, annotator, request.action, request.document, request.comment)
    if request.action == "flag" and status.document != request.document:
        raise UserError("This document is not in your queue.")
    view, upcoming_view = (
        load_editor_state(workspace, key, annotator, context_id=request.desk).build_view() if key else None
        for key in (status.document, status.upcoming)
    )
    changed_keys = list_changed_documents(workspace, request.desk, annotator)
    return QueueResponse(place=status, view=view, upcoming=upcoming_view, changed=changed_keys)


def _is_authorized(user: User, annotator: str, context_id: ContextId) -> bool:
    return annotator == user.name and (user.curator or context_id.kind is ContextKind.TASK)


@dataclass(frozen=True)
class Endpoint:
    """A POST route under /workbench. `handler` takes the parsed request and the annotator's name."""

    request_type: type[RouteRequest]
    response_type: type[Message]
    handler: Callable[[Any, str], Message]

    def process_request(self, token: str, user: User | None, body: bytes) -> tuple[int, Message]:
        """Return the HTTP status and the response. `user` owns the request's access link, if links are required."""
        try:
            annotator = URLSafeSerializer(get_workspace().secret).loads(token)
            request = self.request_type.model_validate_json(body)
            if user and not _is_authorized(user, annotator, ContextId(request.desk)):
                return 403, ErrorResponse(error="Your link does not open this.")
            return 200, self.handler(request, annotator)
        except BadData:
            return 403, ErrorResponse(error="This page has no access. Reload it.")
        except ValidationError as error:
            return 400, ErrorResponse(error=format_validation_error(error))
        except UserError as error:
            return 400, ErrorResponse(error=str(error))
        except StorageError as error:
            return 503, ErrorResponse(error=str(error))

    async def serve_request(self, request: Request) -> Response:
        """Process `request` in a worker thread."""
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        user, body = request.scope.get("user"), await request.body()
        status, message = await run_in_threadpool(self.process_request, token, user, body)
        return Response(message.model_dump_json(), status_code=status, media_type="application/json")


class _RevalidatedStaticFiles(StaticFiles):
    """Static files that browsers must revalidate, so that an upgraded server never runs with cached scripts."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


mimetypes.add_type("text/javascript", ".js")  # Windows can register another type, and browsers then reject the module
ENDPOINTS = {
    "edits": Endpoint(EditsRequest, EditsResponse, _handle_edits),
    "reapply": Endpoint(ReapplyRequest, ReapplyResponse, _handle_reapply),
    "guide": Endpoint(GuideRequest, GuideResponse, _handle_guide),
    "queue": Endpoint(QueueRequest, QueueResponse, _handle_queue),
}
ROUTES = [
    *(Route(f"/workbench/{name}", endpoint.serve_request, methods=["POST"]) for name, endpoint in ENDPOINTS.items()),
    Mount("/workbench/static", _RevalidatedStaticFiles(directory=Path(__file__).parent / "static")),
]
