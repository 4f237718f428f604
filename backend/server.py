"""The launcher of the web app."""

import json
import os
import signal
import socket
import sys
import threading
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from whenwhy.backend.config import LOOPBACK_HOSTS
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import Warn
from whenwhy.backend.workspace import job_queue, users
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.workspace import Workspace, get_workspace

ROOT = Path(__file__).parents[1]
_POLL_SECONDS = 0.25
_BROWSER_VARIABLE = "WHENWHY_OPEN_BROWSER"


def serve_app(
    *, host: str, port: int | None, public_host: str | None, browser: bool, warm: bool, scratch: bool, warn: Warn
) -> None:
    """Run Streamlit in this process, on `host` and `port`. With no `port`, it takes the first free one from 8501.

    `public_host` is the host name of a reverse proxy. `warm` loads the default models, and `scratch` serves a
    temporary copy of the workspace.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port or 0), family=family).close()
    except OSError as error:
        raise UserError(f"Cannot listen on {host}{f', port {port}' if port else ''}: {error.strerror}.") from None

    # As flags, these settings override any Streamlit configuration that the user has for other apps.
    config = tomllib.loads((ROOT / ".streamlit" / "config.toml").read_text(encoding="utf-8"))
    settings = {
        f"{section}.{key}": value for section in ("server", "browser") for key, value in config[section].items()
    }
    # `announce_owner_link` prints and opens the address, since Streamlit's own would have no key.
    settings |= {"server.address": host, "server.port": port, "server.headless": True}
    settings["logger.hideWelcomeMessage"] = True
    if host not in LOOPBACK_HOSTS or public_host:
        warn(users.require_links(get_workspace()))
        binds_all_interfaces = host in ("0.0.0.0", "::")
        settings["server.allowedHosts"] += [public_host or ("*" if binds_all_interfaces else host)]
        # Without this setting, Streamlit would query an external service for the host's address.
        settings["browser.serverAddress"] = public_host or (socket.gethostname() if binds_all_interfaces else host)
        settings["client.showErrorDetails"] = "none"  # a traceback goes to the terminal, and not to every visitor
    flags = [
        f"--{key}={json.dumps(item) if isinstance(item, bool) else item}"
        for key, value in settings.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    from streamlit.web.cli import main

    os.environ[_BROWSER_VARIABLE] = "1" if browser else ""
    sys.argv = ["streamlit", "run", str(ROOT / "app.py"), *flags]
    with _run_in_scratch_mode(warn) if scratch else nullcontext():
        if warm:
            _start_warm_up(get_workspace(), warn)
        main()


def announce_owner_link(host: str | None, port: int) -> None:
    """Print the owner's link to the server on `host` and `port`, and open a browser if `serve` was asked to."""
    from streamlit.cli_util import open_browser

    if not host or host in ("0.0.0.0", "::"):
        host = "localhost"
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(f"Open WhenWhy on this machine: {url}/?key={users.create_owner_key()}", flush=True)
    if os.environ.get(_BROWSER_VARIABLE):
        # Every account can read a browser's command line, so the key in it works only once.
        browser_url = f"{url}/?key={users.create_owner_key(single_use=True)}"
        threading.Thread(target=open_browser, args=(browser_url,), daemon=True).start()


@contextmanager
def _run_in_scratch_mode(warn: Warn) -> Iterator[None]:
    """Make a scratch copy the current workspace, and remove it on exit or on a termination signal."""
    from whenwhy.backend.workspace.scratch import use_scratch_copy

    for name in ("SIGTERM", "SIGHUP"):  # by default these would end the process before the copy is removed
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda signal_number, _: sys.exit(128 + signal_number))
    with use_scratch_copy(get_workspace()):
        warn(f"Scratch mode: working on a copy at {get_workspace().home}, which goes when the app stops.")
        yield


def _start_warm_up(workspace: Workspace, warn: Warn) -> None:
    """Queue the job that loads the default models. The gallery works meanwhile, and a user's job preempts it."""
    from whenwhy.backend.workspace.models import downloads, warm_up

    if missing_models := warm_up.find_missing_warm_up_models(workspace):
        warn(f"To download: {downloads.describe_downloads(missing_models)}.")
    job_id = warm_up.start_warm_up(workspace).id

    def report_completion() -> None:
        while (job := job_queue.get_job(workspace, job_id)) and job.is_active:
            time.sleep(_POLL_SECONDS)
        if job and job.state != JobState.CANCELLED:
            warn(f"The models could not be loaded: {job.error}" if job.error else "The models are loaded.")

    threading.Thread(target=report_completion, daemon=True).start()
