"""Routing each model to its engine: a configured server, vLLM, or this process."""

import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from whenwhy.backend.config import Config, ServerSettings
from whenwhy.backend.engines.catalog import GB, select_chat_model
from whenwhy.backend.engines.protocols import Engine, EngineStatus, Notify, Reply
from whenwhy.backend.errors import make_unknown_name_error

if TYPE_CHECKING:  # torch and openai each take a second or more to import, and a job may need neither
    from whenwhy.backend.engines.local.loading import ModelFiles
    from whenwhy.backend.engines.local.pool import LocalPool
    from whenwhy.backend.engines.remote.vllm_server import VllmServer

_MIN_VLLM_MODEL_BYTES = 2 * GB
"""Smaller chat models run in this process, beside the model that vLLM serves."""
_RESERVED_GPU_BYTES = 3 * GB
"""GPU memory that vLLM leaves to local models, subtracted when selecting the default chat model."""


class EngineRouter:
    """The worker's `EnginePool`. It owns the local pool, the server connections and the vLLM process."""

    def __init__(
        self, home: Path, get_config: Callable[[], Config], find_directory: Callable[[str], Path | None]
    ) -> None:
        """`find_directory` returns the directory of a built-in or trained model, or None for any other name."""
        self._home, self._get_config, self._find_directory = home, get_config, find_directory
        self._lock = threading.RLock()
        self._remote_engines: dict[tuple[ServerSettings, str], Engine] = {}
        self._pending_replies: dict[Hashable, Reply] = {}
        self._vllm: VllmServer | None = None
        self._vllm_engines: dict[str, Engine] = {}
        self._vllm_files: ModelFiles | None = None

    @cached_property
    def local(self) -> "LocalPool":
        from whenwhy.backend.engines.local.pool import LocalPool

        config = self._get_config()
        return LocalPool(config.device, config.batch_size, self._find_directory, config.int8, reuse=config.reuse)

    def get_default_model(self) -> str:
        """Return the default chat model for this machine's accelerator memory."""
        memory, settings = self.local.accelerator_memory, self._get_config().vllm
        return select_chat_model(
            (memory - _RESERVED_GPU_BYTES) * settings.tensor_parallel_size if self._uses_vllm() else memory
        )

    def get_engine(self, model: str, notify: Notify) -> Engine:
        """Return the engine of `model`, connecting or loading it if necessary. `notify` receives the progress."""
        config, (name, separator, served_model) = self._get_config(), model.partition(":")
        with self._lock:
            if server := config.get_server(model):
                return self._get_remote_engine(name, server, served_model, notify)
            if separator and len(name) > 1 and not Path(model).expanduser().is_dir():
                raise make_unknown_name_error("server", name, config.servers)
            if self._vllm and not (self._vllm.is_running and self._vllm.settings == config.vllm):
                self._stop_vllm()
            engine = self._vllm_engines.get(model)
            if engine and self._vllm_files and not self._vllm_files.has_revision(engine.revision):
                self._stop_vllm()
            return (
                self._vllm_engines.get(model)
                or self._get_vllm_engine(model, notify)
                or self.local.get_engine(model, notify)
            )

    def _get_remote_engine(self, name: str, server: ServerSettings, served_model: str, notify: Notify) -> Engine:
        if (server, f"{name}:{served_model}") not in self._remote_engines:
            from whenwhy.backend.engines.remote.connection import Connection
            from whenwhy.backend.engines.remote.engine import RemoteEngine

            notify(f"Connecting to {server.host}", 0, 0)
            engine = RemoteEngine(Connection(name, server), served_model, self._pending_replies)
            self._remote_engines |= {(server, f"{name}:{served_model}"): engine, (server, engine.model): engine}
        return self._remote_engines[server, f"{name}:{served_model}"]

    def _uses_vllm(self) -> bool:
        settings = self._get_config().vllm
        if settings.enabled is not None or self.local.device.type != "cuda":
            return bool(settings.enabled)
        from whenwhy.backend.engines.remote.vllm_server import find_vllm_command

        return bool(find_vllm_command(settings))

    def _get_vllm_engine(self, model: str, notify: Notify) -> Engine | None:
        """Return a vLLM engine for `model`, or None if it should run locally. vLLM serves one model at a time."""
        if model in self.local.loaded or not self._uses_vllm():
            return None
        from whenwhy.backend.engines.remote import vllm_server
        from whenwhy.backend.engines.remote.engine import RemoteEngine

        files, settings = self.local.find_files(model, notify), self._get_config().vllm
        if not files.is_chat_model or (files.stored_size < _MIN_VLLM_MODEL_BYTES and not settings.enabled):
            return None
        if self._vllm and (self._vllm.model, self._vllm.revision) != (model, files.revision):
            self._stop_vllm()
        if self._vllm or not (
            connection := vllm_server.find_running_server(self._home, settings, model, files.revision)
        ):
            memory = self.local.accelerator_memory
            self._vllm = self._vllm or vllm_server.VllmServer(
                self._home, settings, files.base, model, memory, files.revision
            )
            connection = self._vllm.wait_until_ready(notify)
        engine = RemoteEngine(connection, model, self._pending_replies, "vllm")
        engine.model, engine.revision = model, files.revision
        self._vllm_engines, self._vllm_files = {model: engine}, files
        return engine

    def _stop_vllm(self) -> None:
        if self._vllm:
            self._vllm.stop_server()
        self._vllm, self._vllm_engines = None, {}

    def free_memory(self, required_bytes: int) -> None:
        """Free `required_bytes` for training by unloading models and, if that is not enough, stopping vLLM."""
        with self._lock:
            if not self.local.unload_models(required_bytes):
                self._stop_vllm()

    def reset_connections(self) -> None:
        """Discard the connections, so that each server is probed again: after a failure its capabilities may differ."""
        self._remote_engines = {}
        self._vllm_engines = self._vllm_engines if self._vllm else {}

    def get_status(self) -> EngineStatus:
        """Return the state of the device, the loaded models and vLLM."""
        local = self.local
        if self._vllm and self._vllm.is_running:
            vllm_status = f"{'Serving' if self._vllm_engines else 'Loading'} {self._vllm.model}"
        elif self._uses_vllm():
            vllm_status = "Stopped; it starts when a chat model is first needed"
        else:
            vllm_status = (
                "Switched off"
                if self._get_config().vllm.enabled is False
                else "Not in use: it needs a CUDA GPU and the vllm extra"
            )
        loaded = {model: engine.name for model, engine in (local.loaded | self._vllm_engines).items()}
        return EngineStatus(
            **local.describe_hardware(), loaded=loaded, vllm=vllm_status, chat_model=self.get_default_model()
        )
