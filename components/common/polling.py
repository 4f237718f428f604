"""A patch to Streamlit, so that the ticks of `st.fragment(run_every=...)` cannot change the URL or a widget's value.

Streamlit's browser client sends its query string and all widget values with each `run_every` tick. A tick that is
sent during a rerun is executed after it, with the values from before it. The server takes those for user input:
it restores the old query string and calls `on_change` callbacks. No public API sees a tick before that happens.

The patch uses private APIs. `app.py` installs it; without it, fragments poll as in plain Streamlit.
"""

import asyncio
import inspect
import logging
from functools import wraps
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamlit.proto.ClientState_pb2 import ClientState
    from streamlit.runtime.app_session import AppSession

_RETRY_SECONDS = 0.05
_PATCH_MARKER = "_whenwhy_defers_ticks"
_SESSION_ATTRIBUTES = {"id", "_scriptrunner", "_client_state"}
_CLIENT_STATE_FIELDS = {
    "is_auto_rerun",
    "fragment_id",
    "query_string",
    "page_script_hash",
    "widget_states",
    "cached_message_hashes",
}


def supports_tick_patch() -> bool:
    """Return whether the installed Streamlit has every private API that `install_tick_patch` uses."""
    try:
        from streamlit.proto.ClientState_pb2 import ClientState
        from streamlit.runtime.app_session import AppSession

        return (
            list(inspect.signature(AppSession.request_rerun).parameters) == ["self", "client_state"]
            and _SESSION_ATTRIBUTES.issubset(AppSession.__init__.__code__.co_names)
            and _CLIENT_STATE_FIELDS.issubset(ClientState.DESCRIPTOR.fields_by_name)
        )
    except (ImportError, AttributeError):
        return False


def install_tick_patch() -> bool:
    """Wrap `AppSession.request_rerun` once, if Streamlit supports it. Return whether the patch is installed."""
    if not supports_tick_patch():
        logging.getLogger(__name__).warning(
            "This Streamlit version lacks the private APIs of WhenWhy's polling patch. "
            "While a job runs, a poll may revert a change of the URL or of a widget."
        )
        return False
    from streamlit.runtime.app_session import AppSession

    original_request_rerun = AppSession.request_rerun
    if hasattr(original_request_rerun, _PATCH_MARKER):
        return True
    # The session id and fragment id of each deferred tick. Only the server's event loop accesses it.
    pending_ticks: set[tuple[str, str]] = set()

    def run_tick_when_idle(session: "AppSession", tick: "ClientState") -> None:
        """Wait until no script is running, then run `tick` with the page and query string that the last run left."""
        if session._scriptrunner is not None:
            tick.ClearField("cached_message_hashes")  # the browser may evict these in the meantime
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, run_tick_when_idle, session, tick)
            return
        pending_ticks.discard((session.id, tick.fragment_id))
        tick.query_string = session._client_state.query_string
        tick.page_script_hash = session._client_state.page_script_hash
        tick.ClearField("widget_states")
        original_request_rerun(session, tick)

    @wraps(original_request_rerun)
    def request_rerun(self: "AppSession", client_state: "ClientState | None") -> None:
        """Defer a tick, and pass on every other request unchanged."""
        if client_state is None or not client_state.is_auto_rerun:
            original_request_rerun(self, client_state)
        elif (self.id, client_state.fragment_id) not in pending_ticks:
            pending_ticks.add((self.id, client_state.fragment_id))
            run_tick_when_idle(self, client_state)

    setattr(request_rerun, _PATCH_MARKER, True)
    AppSession.request_rerun = request_rerun  # type: ignore[method-assign]
    return True
