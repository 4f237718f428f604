"""Authentication. Where access links are required, nothing is served without one."""

from dataclasses import dataclass
from html import escape
from http import HTTPStatus

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whenwhy.backend.errors import StorageError, UserError
from whenwhy.backend.workspace import users
from whenwhy.backend.workspace.users import User
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.common.query_params import get_query_params

_COOKIE_NAME = "whenwhy_key"
_COOKIE_SECONDS = 180 * 24 * 3600
_POLICY_VIOLATION = 1008
_NO_LINK_MESSAGE = (
    "This WhenWhy needs a personal access link, and yours is missing, revoked or not yet confirmed. "
    "Ask your curator for one. If you started WhenWhy, open the link that it printed in the terminal."
)
_FOREIGN_ORIGIN_MESSAGE = "WhenWhy accepts WebSocket connections only from its own pages."
_PROXY_MESSAGE = "WhenWhy has no login here, so it does not answer through a proxy. Start it with --public-host."


def get_current_user() -> User:
    """Return the visitor. With no login, every visitor is a curator, under the name that they entered."""
    if not users.are_links_required():
        return User(get_query_params().annotator, curator=True)
    if user := users.find_user_by_key(get_workspace(), st.context.cookies.get(_COOKIE_NAME, "")):
        return user
    raise UserError(_NO_LINK_MESSAGE)


@dataclass(frozen=True)
class _Refusal:
    """The message and HTTP status of a rejected request."""

    message: str
    status: HTTPStatus = HTTPStatus.FORBIDDEN


class AuthMiddleware:
    """Checks the access key on every request and WebSocket message, since callbacks and fragments run no page."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        if scope["type"] == "websocket" and _has_foreign_origin(connection):
            await _send_refusal(scope, receive, send, _Refusal(_FOREIGN_ORIGIN_MESSAGE))
            return
        url_key = connection.query_params.get("key") if scope["type"] == "http" else None
        key = url_key or connection.cookies.get(_COOKIE_NAME, "")

        async def receive_authorized() -> Message:
            message = await receive()
            is_page_message = message["type"] == "websocket.receive"
            if is_page_message and isinstance(await run_in_threadpool(_authorize_request, scope, key), _Refusal):
                await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
                return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}
            return message

        result = await run_in_threadpool(_authorize_request, scope, key)
        if isinstance(result, _Refusal):
            await _send_refusal(scope, receive, send, result)
        elif url_key and (result or users.is_owner_key(key)):
            # The owner gets a cookie even where there is no login, in case a link is added while the server runs.
            await _build_login_redirect(connection, users.exchange_key(key))(scope, receive, send)
        else:
            await self.app({**scope, "user": result}, receive_authorized, send)


def _authorize_request(scope: Scope, key: str) -> User | _Refusal | None:
    """Return the user who holds `key`, a refusal, or None where the workspace has no login."""
    try:
        if not users.are_links_required():
            return _Refusal(_PROXY_MESSAGE) if _is_forwarded(scope) else None
        if users.is_owner_key(key) and not _is_local(scope):  # it is printed, so it may be in a service's log
            return _Refusal(_NO_LINK_MESSAGE)
        return users.find_user_by_key(get_workspace(), key) or _Refusal(_NO_LINK_MESSAGE)
    except StorageError as error:
        return (
            _Refusal(str(error), HTTPStatus.SERVICE_UNAVAILABLE)
            if key or _is_local(scope)
            else _Refusal(_NO_LINK_MESSAGE)
        )


def _is_local(scope: Scope) -> bool:
    """Return whether the request comes from the server's own machine, and not through a proxy."""
    client, server = scope.get("client"), scope.get("server")
    return bool(client and server and client[0] == server[0]) and not _is_forwarded(scope)


def _has_foreign_origin(connection: HTTPConnection) -> bool:
    """Compare Origin with Host. Streamlit's own check asks an outside host for this machine's address on a mismatch."""
    origin = connection.headers.get("origin")
    if origin is None:
        return False
    origin_host = origin.partition("://")[2]
    if origin_host == connection.headers.get("host"):
        return False
    # A proxy may drop the port from Host. Streamlit accepts --public-host without a lookup.
    is_public_host = origin_host.partition(":")[0] == st.get_option("browser.serverAddress")
    return not (is_public_host and _is_forwarded(connection.scope))


def _is_forwarded(scope: Scope) -> bool:
    """Return whether the request came through a proxy, which would expose a workspace that has no login."""
    return any(name in (b"forwarded", b"x-forwarded-for", b"x-forwarded-proto") for name, _ in scope["headers"])


def _build_login_redirect(connection: HTTPConnection, key: str) -> Response:
    """Return a redirect that moves `key` from the URL to an HttpOnly cookie."""
    response = RedirectResponse("./", status_code=303)
    is_secure = connection.headers.get("x-forwarded-proto", connection.url.scheme) == "https"
    response.set_cookie(_COOKIE_NAME, key, max_age=_COOKIE_SECONDS, httponly=True, samesite="lax", secure=is_secure)
    return response


async def _send_refusal(scope: Scope, receive: Receive, send: Send, refusal: _Refusal) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
    elif scope["method"] == "GET":
        style = "font: 18px/1.5 sans-serif; max-width: 30em; margin: 20vh auto"
        page = f'<!doctype html><html lang="en"><title>WhenWhy</title><main style="{style}">{escape(refusal.message)}'
        await HTMLResponse(f"{page}</main>", refusal.status)(scope, receive, send)
    else:
        await JSONResponse({"error": refusal.message}, refusal.status)(scope, receive, send)
