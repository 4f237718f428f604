"""Pinning a run's models, so that no change of the defaults, a server's URL or a model's weights alters the run."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

from pydantic import Field
from sqlmodel import Session

from whenwhy.backend.config import ServerSettings
from whenwhy.backend.engines import catalog
from whenwhy.backend.engines.integrity import list_weight_files
from whenwhy.backend.engines.protocols import Engine, EnginePool, Notify
from whenwhy.backend.errors import Cancelled, UserError
from whenwhy.backend.labels.schema import FrozenModel
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.base import ModelRole
from whenwhy.backend.workspace.models.registry import get_configured_model
from whenwhy.backend.workspace.predictions import get_run_settings
from whenwhy.backend.workspace.workspace import Workspace, resolve_model_path
from whenwhy.db.tables import RunRow


class Pins(FrozenModel):
    """What a run's model names stand for. It is stored apart from the settings, which exports contain."""

    default_models: dict[str, str] = Field(default_factory=dict)
    """By role. A role that is absent takes its built-in default, which is always a local model."""
    server_urls: dict[str, str] = Field(default_factory=dict)
    """By server name."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """The full name of each `SERVER:` and of each relative directory."""
    revisions: dict[str, str | None] = Field(default_factory=dict)
    """Of each model that the run has loaded."""


def create_pins(workspace: Workspace, option_values: Iterable[object]) -> Pins:
    """Pin the configured defaults and servers, and any directory among `option_values`."""
    servers = workspace.config.servers
    directories = {value: resolve_model_path(value) for value in option_values if value and isinstance(value, str)}
    return Pins(
        default_models={
            role: resolve_model_path(model)
            for role in get_args(ModelRole)
            if (model := get_configured_model(workspace, role))
        },
        server_urls={name: server.url for name, server in servers.items()},
        aliases={value: path for value, path in directories.items() if path != value}
        | {f"{name}:": f"{name}:{server.model}" for name, server in servers.items() if server.model},
    )


def read_pins(workspace: Workspace, run: RunRow) -> Pins:
    """Return the run's pins. A run that has none stored may reach only the servers that it names itself."""
    if run.pins:
        return Pins.model_validate_json(run.pins)
    pins, config = create_pins(workspace, get_run_settings(run).options.values()), workspace.config
    local_defaults = {role: model for role, model in pins.default_models.items() if not config.get_server(model)}
    return pins.model_copy(update={"default_models": local_defaults})


def accept_server_url(workspace: Workspace, run: RunRow, url: str) -> None:
    """Pin the run to `url` for each server that config.toml has at that URL."""
    servers = workspace.config.servers
    try:
        normalized_url = ServerSettings(url=url).url
    except ValueError:
        normalized_url = None
    accepted_urls = {name: server.url for name, server in servers.items() if server.url == normalized_url}
    if not accepted_urls:
        known_urls = ", ".join(server.url for server in servers.values()) or "none"
        raise UserError(f"No server in config.toml has that URL. The configured URLs are: {known_urls}.")
    pins = read_pins(workspace, run)
    run.pins = pins.model_copy(update={"server_urls": pins.server_urls | accepted_urls}).to_json()


def repin_model(workspace: Workspace, run: RunRow, model: str | None) -> None:
    """Update the pins of a run without predictions for a new request, which names `model` or keeps the stored one."""
    pins, current_pins = read_pins(workspace, run), create_pins(workspace, get_run_settings(run).options.values())
    server_urls, aliases, revisions = current_pins.server_urls | pins.server_urls, pins.aliases, pins.revisions
    if model:
        name, revisions = model.partition(":")[0], {}
        aliases = {alias: target for alias, target in aliases.items() if alias != model}
        if workspace.config.get_server(model):
            server_urls[name] = current_pins.server_urls[name]
    changes = {"server_urls": server_urls, "aliases": current_pins.aliases | aliases, "revisions": revisions}
    run.pins = pins.model_copy(update=changes).to_json()


def get_existing_run(session: Session, run_id: int | None) -> RunRow:
    """Return the run that a job works on. Raise `Cancelled` if it has been deleted."""
    if run := session.get(RunRow, run_id):
        return run
    raise Cancelled


class PinnedModels:
    """Gives a job the engines that its run is pinned to, and stores each pin that only loading can determine."""

    def __init__(self, workspace: Workspace, run: RunRow, pool: Callable[[], EnginePool]) -> None:
        self._workspace, self._run, self._pool = workspace, run, pool
        self._pins, self._settings = read_pins(workspace, run), get_run_settings(run)
        self._lock = threading.RLock()  # concurrent batches request engines from several threads
        if not run.pins:
            self._save_pins()

    def get_default_model(self, role: ModelRole) -> str:
        """Return the run's default model for `role`."""
        with self._lock:
            if role not in self._pins.default_models:
                self._pins.default_models[role] = catalog.get_builtin_model(
                    role, lambda: self._pool().get_default_model()
                )
                self._save_pins()
            return self._pins.default_models[role]

    def get_engine(self, model: str | None, notify: Notify) -> Engine:
        """Return the engine of `model`, or with None of the run's own model."""
        role = None if model else find_method(self._settings.method).model
        if role and not self._settings.engine:
            notify("Starting the engine", 0, 0)
        requested = (self._settings.model or self.get_default_model(role)) if role else model or ""
        requested = self._pins.aliases.get(requested, requested)
        self._check_server_url(requested)
        engine = self._pool().get_engine(requested, notify)
        self._check_server_url(requested)  # the pool reads config.toml again
        with self._lock:
            is_first_load = engine.model not in self._pins.revisions
            if not self._has_same_weights(engine, is_own=bool(role)):
                raise UserError(f"{engine.model} has changed since the run '{self._run.name}' began. Start a new run.")
            self._pins.revisions[engine.model] = engine.revision
            if requested.endswith(":"):
                self._pins.aliases[requested] = engine.model
            previous_settings = self._settings
            if role:
                identity = {"model": engine.model, "revision": engine.revision, "engine": engine.name}
                self._settings = previous_settings.model_copy(update=identity)
            if is_first_load or self._settings != previous_settings:
                self._save_pins()
        return engine

    def _check_server_url(self, model: str) -> None:
        name, colon, _ = model.partition(":")
        server = self._workspace.config.servers.get(name) if colon else None
        pinned_url = self._pins.server_urls.get(name)
        if server and server.url != pinned_url:
            before = f"was at {pinned_url}" if pinned_url else "did not exist"
            raise UserError(
                f"The server '{name}' {before} when the run '{self._run.name}' was created, and is now at "
                f"{server.url}. Nothing was sent there. Start a new run, or resume with `whenwhy run` and "
                f"--accept-url {server.url}"
            )

    def _has_same_weights(self, engine: Engine, *, is_own: bool) -> bool:
        if engine.model in self._pins.revisions:
            return self._pins.revisions[engine.model] == engine.revision
        if not (is_own and self._settings.engine) or self._settings.revision == engine.revision:
            return True
        # The run was stored without pins. Its revision lacks the fingerprint of a local directory.
        if self._settings.revision:
            return (engine.revision or "").endswith(f"+{self._settings.revision}")
        return all(file.stat().st_mtime <= self._run.created for file in list_weight_files(Path(engine.model)))

    def _save_pins(self) -> None:
        identity = self._settings.model_dump(include={"model", "revision", "engine"})
        with self._workspace.db.write() as session:
            run = get_existing_run(session, self._run.id)
            run.pins, run.settings = self._pins.to_json(), get_run_settings(run).model_copy(update=identity).to_json()
