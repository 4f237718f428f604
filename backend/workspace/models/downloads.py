"""Finding the models that a request would download, before it runs and without importing torch."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import get_args

from whenwhy.backend.engines import catalog, download
from whenwhy.backend.errors import UserError
from whenwhy.backend.methods import analyze, find_method
from whenwhy.backend.methods.base import ModelRole
from whenwhy.backend.workspace.models.engines import read_status
from whenwhy.backend.workspace.models.registry import find_model_error, resolve_default_model
from whenwhy.backend.workspace.models.versions import find_version_error, get_own_directory
from whenwhy.backend.workspace.runs.runs import RunRequest
from whenwhy.backend.workspace.workspace import Workspace

Downloads = dict[str, int | None]
"""Each model's download size in bytes, or None if it is unknown."""


def guess_default_model(workspace: Workspace, role: ModelRole) -> str:
    """Return the default model for `role`. Until the worker has published its hardware, a CPU is assumed."""
    status = read_status(workspace)
    return resolve_default_model(workspace, role, lambda: (status and status.chat_model) or catalog.CPU_CHAT_MODEL)


def list_default_models(workspace: Workspace, chat_model: str) -> list[str]:
    """Return every model that methods use by default. `chat_model` is the one that suits the hardware."""
    return list(
        dict.fromkeys(
            [
                *(resolve_default_model(workspace, role, lambda: chat_model) for role in get_args(ModelRole)),
                catalog.READER_MODEL,
            ]
        )
    )


def list_request_models(workspace: Workspace, request: RunRequest, *, on_list: bool) -> list[str]:
    """Return the models that a run of `request` loads. `on_list` means a document has events and no text."""
    method, get_default = find_method(request.method), partial(guess_default_model, workspace)
    options = {name: field.default for name, field in method.options.model_fields.items()} | dict(request.options)
    main_model = method.model and (request.model or get_default(method.model))
    models = [main_model, options.get("narrator"), options.get("judge") and options.get("judge_model")]
    if on_list:
        models.append(options.get("reader"))
    if method is analyze.METHOD:
        models.append(
            options["causes"] and main_model and get_own_directory(workspace, main_model) and get_default("scorer")
        )
        models.append(options["context"] and (options["context_model"] or get_default("context")))
    return [str(model) for model in models if model]


def get_model_directory(workspace: Workspace, model: str) -> Path:
    """Return the directory of a built-in or trained `model`, or else `model` as a path."""
    return get_own_directory(workspace, model) or Path(model).expanduser()


def require_known(workspace: Workspace, models: Iterable[str]) -> None:
    """Raise UserError if one of `models` is neither on a server, a directory nor a valid Hugging Face name."""
    for model in models:
        if not (workspace.config.get_server(model) or get_model_directory(workspace, model).is_dir()):
            download.require_hub_name(model)


def require_intact(workspace: Workspace, models: Iterable[str]) -> None:
    """Raise UserError with the damage and the remedy for each of `models` that is damaged."""
    if errors := dict.fromkeys(filter(None, (find_model_error(workspace, model) for model in models))):
        raise UserError(" ".join(errors))


def get_hub_name(workspace: Workspace, model: str) -> str | None:
    """Return the Hugging Face name of `model` or of its adapter's base. A server's model or a directory has none."""
    if workspace.config.get_server(model) or find_version_error(workspace, model):
        return None
    directory = get_model_directory(workspace, model)
    if not directory.is_dir():
        return model if download.is_hub_name(model) else None
    base = download.read_adapter_base(directory)
    return get_hub_name(workspace, base) if base and base != model else None


def find_missing_models(workspace: Workspace, models: Iterable[str]) -> Downloads:
    """Return the downloads that `models` need."""
    names = filter(None, (get_hub_name(workspace, model) for model in models))
    return {name: download.get_download_size(name) for name in names if not download.find_cached_model(name)}


def find_missing_for_requests(workspace: Workspace, requests: Iterable[RunRequest], *, on_list: bool) -> Downloads:
    """Return the downloads that runs of `requests` need."""
    return find_missing_models(
        workspace, (model for request in requests for model in list_request_models(workspace, request, on_list=on_list))
    )


def describe_downloads(downloads: Downloads) -> str:
    """Format `downloads`, such as `4.1 GB: google/flan-t5-large (3.1 GB), google/flan-t5-base (1.0 GB)`."""
    listing = ", ".join(
        f"{name} ({download.format_bytes(size) if size else 'size unknown'})" for name, size in downloads.items()
    )
    sizes = [size for size in downloads.values() if size]
    return f"{download.format_bytes(sum(sizes))}: {listing}" if len(sizes) == len(downloads) > 1 else listing
