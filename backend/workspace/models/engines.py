"""Editing the servers and default models in config.toml, and reading the engines' status."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import tomlkit
from pydantic import ValidationError

from whenwhy.backend.atomic import write_file
from whenwhy.backend.config import Config, ServerSettings
from whenwhy.backend.engines.protocols import EngineStatus
from whenwhy.backend.engines.remote.vllm_log import read_log_tail
from whenwhy.backend.errors import UserError, format_validation_error, make_unknown_name_error
from whenwhy.backend.workspace.storage import translate_write_errors
from whenwhy.backend.workspace.workspace import Workspace

_STATUS_FILE = "engines.json"
_config_lock = threading.Lock()
SERVER_FIELD_LABELS = {"name": "Name", "url": "Address", "model": "Its model", "key_variable": "Key's variable"}
"""The labels of the form that adds a server, which its error messages use too."""


def _update_config(workspace: Workspace, changes: Mapping[tuple[str, ...], Any]) -> None:
    """Set or, with None, remove keys of config.toml. Its comments stay, and it is never left invalid."""
    with _config_lock:
        _ = workspace.config  # a file that is already broken gets its own message
        document = tomlkit.parse(workspace.config_file.read_text(encoding="utf-8-sig"))
        for (*sections, key), value in changes.items():
            table: Any = document
            for section in sections:
                table = table.setdefault(section, tomlkit.table(is_super_table=True))
            if value is None:
                table.pop(key, None)
            else:
                table[key] = value
        try:
            Config.model_validate(document.unwrap())
        except ValidationError as error:
            raise UserError(f"{format_validation_error(error, quote=False)}.") from None
        with translate_write_errors(workspace.config_file):
            write_file(workspace.config_file, tomlkit.dumps(document))


def add_server(workspace: Workspace, name: str, **settings: Any) -> None:
    """Add the server `name` to config.toml. It gets no request until it is tested or one of its models is used."""
    if name in workspace.config.servers:
        raise UserError(f"There is already a server '{name}'.")
    values = {key: value for key, value in settings.items() if value}
    try:
        Config.model_validate({"servers": {name: values}})
    except ValidationError as error:
        first_error = error.errors()[0]
        field = str(first_error["loc"][-1])
        label = (
            SERVER_FIELD_LABELS.get(field, field)
            if field in ServerSettings.model_fields
            else SERVER_FIELD_LABELS["name"]
        )
        reason = (
            "it is required" if first_error["type"] == "missing" else first_error["msg"].removeprefix("Value error, ")
        )
        raise UserError(f"{label}: {reason}.") from None
    _update_config(workspace, {("servers", name): values})


def find_server_defaults(workspace: Workspace, name: str) -> dict[str, str]:
    """Return the default models that are on the server `name`, by their keys in config.toml."""
    config = workspace.config
    defaults = {"chat_model": config.chat_model, "scorer_model": config.scorer_model}
    return {key: model for key, model in defaults.items() if model and model.startswith(f"{name}:")}


def remove_server(workspace: Workspace, name: str) -> None:
    """Remove the server, and clear the defaults that are on it."""
    cleared: dict[tuple[str, ...], None] = {(key,): None for key in find_server_defaults(workspace, name)}
    _update_config(workspace, {("servers", name): None, **cleared})


def set_default_models(workspace: Workspace, *, chat: str | None, scorer: str | None) -> None:
    """Set the default `chat` and `scorer` models in config.toml. None clears a default."""
    _update_config(workspace, {("chat_model",): chat or None, ("scorer_model",): scorer or None})


def check_server(workspace: Workspace, name: str) -> str:
    """Probe the server `name`, and return a summary of its capabilities."""
    from whenwhy.backend.engines.remote.capabilities import probe_server
    from whenwhy.backend.engines.remote.connection import Connection

    if not (server := workspace.config.servers.get(name)):
        raise make_unknown_name_error("server", name, workspace.config.servers)
    return probe_server(Connection(name, server.model_copy(update={"retries": 1, "timeout": 60})), "").summary


def list_remote_hosts(workspace: Workspace, models: Iterable[object]) -> list[str]:
    """Return the host of each server that a value in `models` names."""
    config = workspace.config
    servers = (config.get_server(model) for model in models if isinstance(model, str))
    return list(dict.fromkeys(server.host for server in servers if server))


def publish_status(workspace: Workspace, status: EngineStatus) -> None:
    """Write the worker's `status` to the workspace, for other processes to read."""
    write_file(workspace.home / _STATUS_FILE, status.model_dump_json())


def read_status(workspace: Workspace) -> EngineStatus | None:
    """Return the status that the worker last published. Only the worker imports torch and knows the device."""
    path = workspace.home / _STATUS_FILE
    return EngineStatus.model_validate_json(path.read_bytes()) if path.is_file() else None


def read_vllm_log(workspace: Workspace) -> str:
    """Return the end of the vLLM server's log."""
    return read_log_tail(workspace.home)
