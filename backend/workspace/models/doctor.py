"""The diagnostics of `whenwhy doctor`: software, hardware, servers and models."""

import os
import platform
import shutil
from collections.abc import Iterator
from importlib.metadata import version

from whenwhy.backend.engines import catalog, download
from whenwhy.backend.engines.protocols import EngineStatus
from whenwhy.backend.engines.router import EngineRouter
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.schema import FrozenModel
from whenwhy.backend.methods import list_methods
from whenwhy.backend.workspace.models import downloads, engines
from whenwhy.backend.workspace.models.registry import find_model_error
from whenwhy.backend.workspace.workspace import Workspace

_MIN_FREE_MEMORY = 6 * catalog.GB
"""The free memory needed to hold the default models for a passage and for an event list at once."""


class Finding(FrozenModel):
    """The result of one diagnostic check."""

    topic: str
    found: str
    remedy: str | None = None
    """What to do, if something is missing."""
    broken: bool = False
    """Whether runs fail until that is done."""


def run_diagnostics(workspace: Workspace, *, ask_servers: bool) -> Iterator[Finding]:
    """Yield the findings for `workspace`. Servers are contacted only with `ask_servers`."""
    versions = ", ".join(f"{name} {version(name)}" for name in ("whenwhy", "torch", "transformers", "streamlit"))
    yield Finding(topic="Software", found=f"{versions}, Python {platform.python_version()}")
    yield Finding(topic="Workspace", found=str(workspace.home))
    try:
        yield Finding(topic="Methods", found=str(len(list_methods())))
        status = EngineRouter(workspace.home, lambda: workspace.config, lambda _: None).get_status()
    except UserError as error:
        yield Finding(topic="Settings", found=str(error), remedy="Correct that, and run this again.", broken=True)
        return
    yield from _check_hardware(workspace, status)
    yield from (_check_server(workspace, name, connect=ask_servers) for name in workspace.config.servers)
    yield from _check_models(workspace, status.chat_model)


def _check_hardware(workspace: Workspace, status: EngineStatus) -> Iterator[Finding]:
    config, has_cuda = workspace.config, "CUDA" in status.device
    is_gpu_undetected = shutil.which("nvidia-smi") and not has_cuda and config.device == "auto"
    remedy = "NVIDIA's tools are here, but torch sees no GPU. Check nvidia-smi, and install a CUDA build of torch."
    yield Finding(topic="Device", found=status.device, remedy=remedy if is_gpu_undetected else None)
    yield Finding(
        topic="Memory",
        found=f"{download.format_bytes(status.free)} of {download.format_bytes(status.memory)} free",
        remedy="Close other programs, or choose smaller models or a server."
        if status.free < _MIN_FREE_MEMORY
        else None,
    )
    yield Finding(topic="Local engine", found="Ready")
    from whenwhy.backend.engines.remote.vllm_server import find_vllm_command

    is_enabled = has_cuda if config.vllm.enabled is None else config.vllm.enabled
    is_missing = is_enabled and not find_vllm_command(config.vllm)
    yield Finding(
        topic="vLLM",
        found="Not installed" if is_missing else status.vllm,
        remedy="Install WhenWhy with its vllm extra." if is_missing else None,
        broken=bool(is_missing and config.vllm.enabled),
    )


def _check_server(workspace: Workspace, name: str, *, connect: bool) -> Finding:
    server, topic = workspace.config.servers[name], f"Server {name}"
    if server.key_variable and not os.environ.get(server.key_variable):
        return Finding(
            topic=topic, found=f"{server.url}, with no key", remedy=f"Set {server.key_variable}.", broken=True
        )
    if not connect:
        return Finding(topic=topic, found=f"{server.url}, not contacted; --servers tests it")
    try:
        return Finding(topic=topic, found=engines.check_server(workspace, name))
    except UserError as error:
        return Finding(topic=topic, found=str(error), remedy="Start it, or correct config.toml.", broken=True)


def _check_models(workspace: Workspace, chat_model: str) -> Iterator[Finding]:
    models = downloads.list_default_models(workspace, chat_model)
    for model in models:
        if error := find_model_error(workspace, model):
            description, _, remedy = error.rpartition(". ")
            yield Finding(
                topic="Model", found=description or error, remedy=remedy if description else None, broken=True
            )
        elif missing := downloads.find_missing_models(workspace, [model]):
            description = f"{downloads.describe_downloads(missing)} is not downloaded"
            yield Finding(
                topic="Model", found=description, remedy="Run `whenwhy download`, or it is fetched on first use."
            )
        elif source := downloads.get_hub_name(workspace, model):
            yield Finding(topic="Model", found=f"{source} is downloaded")
        elif workspace.config.get_server(model):
            yield Finding(topic="Model", found=f"{model} is on a server")
        elif downloads.get_model_directory(workspace, model).is_dir():
            yield Finding(topic="Model", found=f"{model} is in a folder")
        else:
            description = f"'{model}' is no folder, model name or known server"
            yield Finding(topic="Model", found=description, remedy="Correct it in config.toml.", broken=True)
    needed_bytes = sum(filter(None, downloads.find_missing_models(workspace, models).values()))
    cache, free_bytes = download.get_cache_space()
    yield Finding(
        topic="Disk",
        found=f"{download.format_bytes(free_bytes)} free for models in {cache}",
        remedy=f"Free {download.format_bytes(needed_bytes - free_bytes)} more, or set HF_HOME."
        if needed_bytes > free_bytes
        else None,
    )
