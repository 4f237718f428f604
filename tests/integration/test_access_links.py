"""When access links are required, and that a revoked link stays invalid after a restore."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest
from starlette.responses import PlainTextResponse
from streamlit import net_util
from streamlit.web.server.starlette.starlette_websocket import _is_origin_allowed

from tests.support.snapshots import SNAPSHOT_DIRECTORY
from whenwhy.backend import server
from whenwhy.backend.workspace import scratch, users
from whenwhy.backend.workspace.workspace import Workspace, get_workspace
from whenwhy.components.common.access import AuthMiddleware

HOST = "127.0.0.1:8501"


def call_middleware(app, scope_type, headers, *, query="", message=None):
    """Pass one loopback request through the middleware, in process, and return the ASGI messages that it sent."""
    sent_messages = []
    scope = {
        "type": scope_type,
        "method": "GET",
        "path": "/",
        "query_string": query.encode(),
        "headers": [(name.encode(), value.encode()) for name, value in {"host": HOST, **headers}.items()],
        "client": ("127.0.0.1", 50000),
        "server": ("127.0.0.1", 8501),
    }

    async def receive():
        return message

    async def send(sent_message):
        sent_messages.append(sent_message)

    asyncio.run(AuthMiddleware(app)(scope, receive, send))
    return sent_messages


def get_visitor(key="", headers=None):
    """Return the name that the app sees for the cookie `key`, or the status of the refusal."""

    async def app(scope, receive, send):
        await PlainTextResponse(scope["user"].name if scope.get("user") else "no login")(scope, receive, send)

    start, body = call_middleware(app, "http", {"cookie": f"whenwhy_key={key}", **(headers or {})})
    return body["body"].decode() if start["status"] == 200 else start["status"]


def open_link(key):
    """Return the key in the cookie that opening a link sets, or None."""
    start, _ = call_middleware(PlainTextResponse(""), "http", {}, query=f"key={key}")
    return dict(start["headers"]).get(b"set-cookie", b"").decode().split(";")[0].partition("=")[2] or None


def test_links_are_required_on_loopback_once_one_exists(workspace):
    assert get_visitor() == "no login"
    key = users.add_user(workspace, "ann", curator=False)
    assert (get_visitor(), get_visitor(key)) == (403, "ann")


def test_links_stay_required_when_all_are_revoked(workspace):
    key = users.add_user(workspace, "ann", curator=False)
    users.revoke_link(workspace, "ann")
    assert get_visitor() == get_visitor(key) == 403


def test_an_open_page_is_disconnected_when_the_first_link_is_added(workspace):
    async def app(scope, receive, send):
        assert (await receive())["type"] == "websocket.receive"
        users.add_user(workspace, "ann", curator=False)
        await receive()

    sent_messages = call_middleware(app, "websocket", {}, message={"type": "websocket.receive"})
    assert [message["type"] for message in sent_messages] == ["websocket.close"]


def test_owner_link_stays_valid_when_a_link_is_added(workspace, capsys):
    server.announce_owner_link("127.0.0.1", 8501)
    cookie = open_link(capsys.readouterr().out.strip().partition(f"http://{HOST}/?key=")[2])
    users.add_user(workspace, "ann", curator=False)
    assert get_visitor(cookie) == "me" and users.find_user_by_key(workspace, cookie).curator


def test_the_owners_link_does_not_work_through_a_proxy(workspace):
    users.add_user(workspace, "ann", curator=False)
    assert get_visitor(users.create_owner_key(), {"x-forwarded-proto": "https"}) == 403


def test_the_link_in_the_browsers_command_line_works_once(workspace):
    users.add_user(workspace, "ann", curator=False)
    key = users.create_owner_key(single_use=True)
    assert get_visitor(open_link(key)) == "me"
    assert open_link(key) is None


def test_an_annotator_cannot_take_the_owners_name(cli):
    cli("users", "add", "me", fails="the workspace's owner")


def test_a_link_revoked_during_scratch_mode_stops_at_once(workspace, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    key = users.add_user(workspace, "ann", curator=False)
    with scratch.use_scratch_copy(workspace):
        assert get_visitor(key) == "ann"
        users.revoke_link(workspace, "ann")
        assert get_visitor(key) == 403


def test_links_in_a_backup_work_only_once_confirmed(cli, workspace):
    keys = {name: users.add_user(workspace, name, curator=False) for name in ("ann", "bo")}
    cli("users", "list", "--workspace", cli("backup").out.strip())
    assert get_workspace().home != workspace.home
    assert [get_visitor(key) for key in keys.values()] == [403, 403]
    cli("users", "confirm", "bo")
    assert [get_visitor(key) for key in keys.values()] == [403, "bo"]
    assert [user["link"] for user in cli("users", "list", "--json").json] == ["unconfirmed", "active"]


def test_copying_a_backup_over_the_database_does_not_undo_a_revocation(cli, workspace):
    keys = {name: users.add_user(workspace, name, curator=False) for name in ("ann", "bo")}
    backup = Path(cli("backup").out.strip())
    users.revoke_link(workspace, "ann")
    workspace.db.engine.dispose()
    shutil.copyfile(backup / "whenwhy.db", workspace.db.path)
    assert [get_visitor(key) for key in keys.values()] == [403, "bo"]


def test_a_revoked_link_cannot_be_confirmed(cli):
    cli("users", "add", "ann")
    cli("users", "revoke", "ann")
    cli("users", "confirm", "ann", fails="is revoked")


def list_working_links(workspace):
    return [user.name for user in users.list_users(workspace) if users.find_user_by_digest(workspace, user.digest)]


def test_upgrading_a_live_workspace_keeps_its_links(home):
    shutil.copytree(SNAPSHOT_DIRECTORY / "0005", home)
    assert list_working_links(Workspace(home)) == ["ann", "me"]


def test_upgrading_a_backup_leaves_its_links_unconfirmed(home, tmp_path):
    shutil.copytree(SNAPSHOT_DIRECTORY / "0005", tmp_path / "live")
    home.mkdir()
    with (
        closing(sqlite3.connect(tmp_path / "live" / "whenwhy.db")) as source,
        closing(sqlite3.connect(home / "whenwhy.db")) as target,
    ):
        source.backup(target)
    assert list_working_links(Workspace(home)) == []


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (f"http://{HOST}", "accept"),
        ("https://other.invalid", "close"),
        ("http://127.0.0.1:9", "close"),
        ("null", "close"),
    ],
)
def test_a_foreign_origin_is_refused_without_an_address_lookup(workspace, monkeypatch, origin, expected):
    look_up_address = Mock(return_value=None)
    monkeypatch.setattr(net_util, "get_external_ip", look_up_address)
    monkeypatch.setattr(net_util, "get_internal_ip", look_up_address)

    async def check_origin_as_streamlit(scope, receive, send):
        await send({"type": "websocket.accept" if _is_origin_allowed(origin, HOST) else "websocket.close"})

    [message] = call_middleware(check_origin_as_streamlit, "websocket", {"origin": origin})
    assert message["type"] == f"websocket.{expected}"
    look_up_address.assert_not_called()
