"""Starting and stopping `vllm serve` on this machine."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from whenwhy.backend.atomic import write_file
from whenwhy.backend.config import ServerSettings, VllmSettings
from whenwhy.backend.engines.catalog import GB
from whenwhy.backend.engines.protocols import Notify
from whenwhy.backend.engines.remote import process_watchdog
from whenwhy.backend.engines.remote.connection import Connection
from whenwhy.backend.engines.remote.vllm_log import LOG_FILE, read_log_tail
from whenwhy.backend.errors import UserError, truncate_text

_STATE_FILE = "vllm.json"
_RESERVED_GPU_BYTES = 4 * GB
"""Memory left free on each GPU for the T5 models and the reader."""
_POLL_SECONDS = 0.25
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"out of memory|less than desired GPU memory|No available memory for the cache|KV cache is needed", re.IGNORECASE
)


def find_vllm_command(settings: VllmSettings) -> list[str]:
    """Return the configured command, or else the `vllm` installed beside WhenWhy, or else an empty list."""
    return list(settings.command or filter(None, [shutil.which("vllm", path=sysconfig.get_path("scripts"))]))


def build_vllm_arguments(settings: VllmSettings, directory: Path, model: str, port: int, gpu_memory: int) -> list[str]:
    """Return the arguments of `vllm serve`. `settings.arguments` override all but the address and the model name."""
    memory_fraction = settings.gpu_memory_utilization or min(
        0.85, max(0.5, 1 - _RESERVED_GPU_BYTES / max(gpu_memory, 1))
    )
    return [
        *("serve", str(directory), "--enable-prefix-caching", "--disable-uvicorn-access-log"),
        "--generation-config=vllm",  # a checkpoint's own sampling settings must not apply
        "--max-model-len=auto",
        f"--gpu-memory-utilization={memory_fraction:.2f}",
        f"--tensor-parallel-size={settings.tensor_parallel_size}",
        f"--data-parallel-size={settings.data_parallel_size}",
        *settings.arguments,
        *(f"--served-model-name={model}", "--host=127.0.0.1", f"--port={port}"),
    ]


def _create_connection(
    settings: VllmSettings, port: int, key: str, describe_failure: Callable[[], str] = lambda: ""
) -> Connection:
    server = ServerSettings(url=f"http://127.0.0.1:{port}", concurrency=settings.concurrency, retries=2)
    return Connection("vllm", server, key=key, describe_failure=describe_failure)


def find_running_server(
    home: Path, settings: VllmSettings, model: str, revision: str | None = None
) -> Connection | None:
    """Connect to the vLLM that another process of the workspace `home` started, if any. Two would not fit on the
    GPU.
    """
    try:
        state = json.loads((home / _STATE_FILE).read_bytes())
        connection = _create_connection(settings, state["port"], state["key"])
        served_models = connection.list_models()
    except (OSError, ValueError, UserError):
        return None
    if model not in served_models:
        raise UserError(
            f"vLLM already holds {', '.join(served_models)} for the app or another command. Use that, or stop it."
        )
    if state.get("revision") != revision:
        raise UserError(f"vLLM holds other weights of {model} for the app or another command. Stop that process first.")
    return connection


class VllmServer:
    """A `vllm serve` subprocess on a loopback port, protected by a random key. The constructor starts it."""

    def __init__(
        self,
        home: Path,
        settings: VllmSettings,
        directory: Path,
        model: str,
        gpu_memory: int,
        revision: str | None = None,
    ) -> None:
        if not (command := find_vllm_command(settings)):
            raise UserError("vLLM is switched on, and not installed. Run: pip install 'whenwhy[vllm]'")
        self.model, self.revision, self.settings, self._home = model, revision, settings, home
        key = secrets.token_urlsafe()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        path = os.pathsep.join((sysconfig.get_path("scripts"), os.environ.get("PATH", "")))
        environment = {"VLLM_HOST_IP": "127.0.0.1", **os.environ, "PATH": path}
        (home / LOG_FILE).touch(mode=0o600)
        with (home / LOG_FILE).open("wb") as log:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-I",
                    process_watchdog.__file__,
                    *command,
                    *build_vllm_arguments(settings, directory, model, self._port, gpu_memory),
                ],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment | {"VLLM_API_KEY": key, "VLLM_NO_USAGE_STATS": "1"},
                start_new_session=True,
            )
        write_file(home / _STATE_FILE, json.dumps({"port": self._port, "key": key, "revision": revision}), mode=0o600)
        self._connection = _create_connection(settings, self._port, key, describe_failure=self._describe_failure)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self, notify: Notify) -> Connection:
        """Block until the server responds. If `notify` raises, the server keeps loading for the next caller."""
        while self.is_running:
            with socket.socket() as probe_socket:
                if probe_socket.connect_ex(("127.0.0.1", self._port)) == 0:
                    with suppress(UserError):  # it opens the port before it has loaded
                        self._connection.list_models()
                        return self._connection
            last_line = read_log_tail(self._home, 2_000).strip().rpartition("\n")[2]
            notify(
                f"Starting vLLM: {truncate_text(last_line.rpartition('] ')[2] or last_line, 100) or self.model}", 0, 0
            )
            time.sleep(_POLL_SECONDS)
        raise UserError(self._describe_failure())

    def stop_server(self) -> None:
        """Close the watchdog's standard input, which stops the server, and wait for it to exit."""
        self._process.communicate()
        (self._home / _STATE_FILE).unlink(missing_ok=True)

    def _describe_failure(self) -> str:
        """Return the cause of a failure from the log, or an empty string if the server appears healthy."""
        log = read_log_tail(self._home, 200_000)
        if _OUT_OF_MEMORY_PATTERN.search(log):
            return (
                f"vLLM ran out of GPU memory with {self.model}. Close other programs on the GPU, or choose a smaller "
                "model. Or, under [vllm] in config.toml, change gpu_memory_utilization or raise tensor_parallel_size."
            )
        if self.is_running:
            return ""
        errors = [line for line in log.splitlines() if re.search(r"Error\b|error:", line)] or log.splitlines() or [""]
        last_error = truncate_text(errors[-1], 200)
        return f"vLLM stopped (exit code {self._process.returncode}): {last_error} See {self._home / LOG_FILE}."
