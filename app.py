"""The app's entry point: its pages and their access rules, the editor's routes, and the worker's lifetime."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware

from whenwhy.backend.config import LOOPBACK_HOSTS
from whenwhy.backend.errors import StorageError, UserError
from whenwhy.backend.jobs.supervisor import supervise_worker
from whenwhy.backend.server import announce_owner_link
from whenwhy.backend.workspace import users
from whenwhy.backend.workspace.workspace import get_workspace
from whenwhy.components.common import text
from whenwhy.components.common.access import AuthMiddleware, get_current_user
from whenwhy.components.common.polling import install_tick_patch
from whenwhy.components.editor.routes import ROUTES
from whenwhy.pages.analyze import render_analyze_page
from whenwhy.pages.annotate import render_annotate_page
from whenwhy.pages.data import render_data_page
from whenwhy.pages.evaluate import render_evaluate_page
from whenwhy.pages.models import render_models_page
from whenwhy.pages.review import render_review_page


def main() -> None:
    """Render the current page, for one script run."""
    st.set_page_config(page_title="WhenWhy", page_icon=text.ICON, layout="wide")
    text.render_page_style()
    with text.display_errors():
        st.navigation(_list_pages(get_current_user()), position="top").run()


def _list_pages(user: users.User) -> list[st.Page]:
    """Return the pages that `user` may open. An unlisted page is unreachable, even by a direct link."""
    if not user.curator:
        return [
            st.Page(render_annotate_page, title="Annotate", url_path="queue", default=True),
            st.Page(render_annotate_page, title="Annotate", url_path="annotate", visibility="hidden"),
        ]
    other_pages = {
        "annotate": render_annotate_page,
        "review": render_review_page,
        "evaluate": render_evaluate_page,
        "data": render_data_page,
        "models": render_models_page,
    }
    return [
        st.Page(render_analyze_page, title="Analyze", url_path="analyze", default=True),
        *(st.Page(render, title=path.title(), url_path=path) for path, render in other_pages.items()),
    ]


def _handle_script_error(error: Exception) -> bool:
    """Render an expected `error` from a callback, fragment or dialog, and return whether it was handled."""
    if is_expected := isinstance(error, UserError | StorageError):
        text.render_error(str(error))
    return is_expected


@asynccontextmanager
async def manage_lifespan(_: st.App) -> AsyncIterator[None]:
    """Install the polling patch, and supervise the worker for as long as the server runs."""
    if st.get_option("server.address") not in LOOPBACK_HOSTS:  # also when Streamlit is started without our launcher
        users.require_links(get_workspace())
    install_tick_patch()
    with supervise_worker(get_workspace()):
        announce_owner_link(st.get_option("server.address"), st.get_option("server.port"))
        yield


app = st.App(
    main,
    lifespan=manage_lifespan,
    routes=ROUTES,
    middleware=[Middleware(AuthMiddleware)],
    on_script_error=_handle_script_error,
)
