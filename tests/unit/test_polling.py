"""The patch that removes browser state from polling ticks."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import pytest
from streamlit.proto.ClientState_pb2 import ClientState
from streamlit.runtime.app_session import AppSession

from whenwhy.components.common.polling import install_tick_patch, supports_tick_patch

IMPORT_ALL_MODULES = """
import importlib, os, pkgutil
from streamlit.runtime.app_session import AppSession
import whenwhy.components, whenwhy.pages
before = dict(vars(AppSession)), dict(os.environ)
for package in (whenwhy.components, whenwhy.pages):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
assert (dict(vars(AppSession)), dict(os.environ)) == before
"""


@pytest.fixture
def rerun_requests(monkeypatch):
    """The requests that reach Streamlit. Its own `request_rerun` is restored after the test."""
    requests = []
    monkeypatch.setattr(AppSession, "request_rerun", lambda self, client_state: requests.append(client_state))
    return requests


def make_session(script_runner=None):
    client_state = ClientState(query_string="doc=new", page_script_hash="new")
    return SimpleNamespace(id="session", _scriptrunner=script_runner, _client_state=client_state)


def make_tick():
    tick = ClientState(is_auto_rerun=True, fragment_id="fragment", query_string="doc=old", page_script_hash="old")
    tick.widget_states.widgets.add(id="title", string_value="old")
    return tick


def test_installed_streamlit_supports_the_patch():
    assert supports_tick_patch()


@pytest.mark.parametrize(
    ("name", "replacement"), [("request_rerun", lambda self, state, reason: None), ("__init__", lambda self: None)]
)
def test_changed_private_api_is_not_patched(monkeypatch, caplog, name, replacement):
    monkeypatch.setattr(AppSession, name, replacement)
    original = AppSession.request_rerun
    assert not install_tick_patch()
    assert AppSession.request_rerun is original and "polling patch" in caplog.text


def test_missing_private_module_is_not_patched(monkeypatch):
    monkeypatch.setitem(sys.modules, "streamlit.runtime.app_session", None)
    assert not install_tick_patch()


def test_patch_is_installed_once(rerun_requests):
    assert install_tick_patch()
    patched = AppSession.request_rerun
    assert install_tick_patch() and AppSession.request_rerun is patched


def test_user_input_passes_unchanged(rerun_requests):
    install_tick_patch()
    AppSession.request_rerun(make_session(script_runner=object()), ClientState(query_string="doc=typed"))
    assert rerun_requests == [ClientState(query_string="doc=typed")]


def test_ticks_during_a_script_run_become_one_tick_without_browser_state(rerun_requests):
    install_tick_patch()
    session = make_session(script_runner=object())

    async def send_ticks():
        for _ in range(2):
            AppSession.request_rerun(session, make_tick())
        assert not rerun_requests
        session._scriptrunner = None
        await asyncio.sleep(0.2)

    asyncio.run(send_ticks())
    assert rerun_requests == [
        ClientState(is_auto_rerun=True, fragment_id="fragment", query_string="doc=new", page_script_hash="new")
    ]


def test_importing_pages_and_components_changes_no_global_state():
    subprocess.run([sys.executable, "-c", IMPORT_ALL_MODULES], check=True)
