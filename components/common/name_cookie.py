"""The cookie that keeps the annotator's name between visits, in a workspace that has no login."""

from urllib.parse import quote, unquote

import streamlit as st

from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace import scratch
from whenwhy.backend.workspace.workspace import validate_name

DEFAULT_ANNOTATOR = "me"
_COOKIE_NAME = "whenwhy_annotator"
_COOKIE_SECONDS = 365 * 24 * 3600


def resolve_annotator_name() -> str:
    """Return the name in the URL, else the session's, else the cookie's. The session keeps it for the other pages."""
    name: str = st.query_params.get("annotator") or st.session_state.get("my_name") or _read_cookie()
    st.session_state.my_name = name
    return name


def _read_cookie() -> str:
    """Return the name that was last entered in this browser, or the default if the cookie is absent or invalid."""
    try:
        return validate_name("An annotator's", unquote(st.context.cookies.get(_COOKIE_NAME, "")))
    except UserError:
        return DEFAULT_ANNOTATOR


def render_name_cookie() -> None:
    """Render a hidden element that writes the cookie once the name has been changed in this session.

    A name that only came with a link is not stored, nor is one entered in scratch mode. The element is always
    rendered, so that the later elements keep their index and are not mounted again.
    """
    name, script = resolve_annotator_name(), ""
    session_names: set[str] = st.session_state.setdefault("session_annotator_names", set())
    session_names.add(name)
    if len(session_names) > 1 and not scratch.is_scratch_mode():
        cookie = f"{_COOKIE_NAME}={quote(name, safe='')}; max-age={_COOKIE_SECONDS}; path=/; samesite=lax"
        script = f'<script>document.cookie = "{cookie}";</script>'
    st.html(f'<span class="ww-hidden"></span>{script}', unsafe_allow_javascript=True)
