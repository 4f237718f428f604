"""The models that a workspace can use."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from whenwhy.backend.engines import catalog
from whenwhy.backend.engines.download import (
    CONTEXT_BASE_MODEL,
    describe_cache_damage,
    get_default_model_size,
    list_downloaded_models,
    read_adapter_base,
)
from whenwhy.backend.engines.integrity import describe_directory_problem
from whenwhy.backend.engines.protocols import EnginePool
from whenwhy.backend.labels.schema import FrozenModel
from whenwhy.backend.methods.base import ModelRole
from whenwhy.backend.training.trainers import TRAINERS
from whenwhy.backend.workspace.models.versions import (
    find_version_error,
    get_configured_base_model,
    get_default_version,
    get_own_directory,
    list_promoted,
    list_versions,
)
from whenwhy.backend.workspace.workspace import Workspace

_ModelState = Literal["downloaded", "not downloaded", "on a server", "damaged"]


class ModelInfo(FrozenModel):
    """One row of the list of models."""

    name: str
    role: ModelRole | None
    """Its role, if it can serve only one."""
    state: _ModelState
    gigabytes: float
    """The size on disk, or of the download. 0 if it is unknown or negligible."""
    note: str


def get_configured_model(workspace: Workspace, role: ModelRole) -> str | None:
    """Return the default for `role` that was set in config.toml or by promotion, or None."""
    if role in TRAINERS:
        is_chosen = list_promoted(workspace, role) or get_configured_base_model(workspace, role)
        return get_default_version(workspace, role) if is_chosen else None
    config = workspace.config
    return {"chat": config.chat_model, "answerer": config.chat_model, "scorer": config.scorer_model}.get(role)


def get_default_model(workspace: Workspace, role: ModelRole, pool: Callable[[], EnginePool]) -> str:
    """Return the default model for `role`. `pool` is called only if that depends on the hardware."""
    return resolve_default_model(workspace, role, lambda: pool().get_default_model())


def resolve_default_model(workspace: Workspace, role: ModelRole, get_chat_model: Callable[[], str]) -> str:
    """Return the default model for `role`. `get_chat_model` returns the chat model that suits the hardware."""
    return get_configured_model(workspace, role) or catalog.get_builtin_model(role, get_chat_model)


def find_model_error(workspace: Workspace, model: str) -> str | None:
    """Describe the damage to `model` or to the model under its adapter, with the remedy. Return None if intact."""
    if workspace.config.get_server(model):
        return None
    if error := find_version_error(workspace, model):
        return error
    directory = get_own_directory(workspace, model) or Path(model).expanduser()
    if not directory.is_dir():
        return describe_cache_damage(model)
    base = read_adapter_base(directory)
    return describe_directory_problem(directory) or (
        find_model_error(workspace, base) if base and base != model else None
    )


def _describe_defaults(workspace: Workspace) -> dict[str, str]:
    """Return, for each default model that does not depend on the hardware, a note that says what it is used for."""
    purposes: dict[ModelRole, str] = {
        "order": "order",
        "scorer": "causes and paired scoring",
        "context": "times and places",
        "tagger": "context/nearest",
    }
    uses: dict[str, list[str]] = {}
    for role, purpose in purposes.items():
        uses.setdefault(resolve_default_model(workspace, role, lambda: catalog.CPU_CHAT_MODEL), []).append(purpose)
    if chat_model := workspace.config.chat_model:
        uses.setdefault(chat_model, []).append("writing and questions")
    else:
        uses.setdefault(catalog.SCORER_MODEL, []).append("questions on a CPU")
    return {model: f"default for {', '.join(model_uses)}" for model, model_uses in uses.items()}


def list_known_models(workspace: Workspace) -> list[ModelInfo]:
    """Return the servers' models, the defaults, the trained versions and all other downloaded models."""
    config, sizes = workspace.config, list_downloaded_models(include_damaged=True)
    default_notes = _describe_defaults(workspace)
    models: dict[str, ModelInfo] = {}

    def add_model(name: str, role: ModelRole | None, note: str = "", *, is_own: bool = False) -> None:
        """Add the model `name`, unless it is already listed."""
        if name in models:
            return
        is_local = is_own or name in sizes or Path(name).expanduser().is_dir()
        server, error = config.get_server(name), find_model_error(workspace, name)
        notes = (server and f"text goes to {server.host}", note, default_notes.get(name), error)
        state: _ModelState
        if server:
            state = "on a server"
        elif error:
            state = "damaged"
        else:
            state = "downloaded" if is_local else "not downloaded"
        models[name] = ModelInfo(
            name=name,
            role=role,
            state=state,
            gigabytes=round((sizes.get(name) or get_default_model_size(name)) / catalog.GB, 2),
            note="; ".join(str(note) for note in notes if note),
        )

    for name, server in config.servers.items():
        add_model(f"{name}:{server.model or ''}", None)
    if config.chat_model:
        add_model(config.chat_model, None)
    else:
        for name, memory in catalog.GPU_CHAT_MODELS.items():
            add_model(name, None, f"default chat model on a GPU with {memory // catalog.GB} GB")
        add_model(catalog.CPU_CHAT_MODEL, None, "default chat model on a CPU")
    add_model(catalog.TAGGER_MODEL, "tagger")
    add_model(catalog.SCORER_MODEL, None)
    add_model(catalog.READER_MODEL, None, "helps to order lists of events")
    add_model(CONTEXT_BASE_MODEL, None, f"the base of {catalog.CONTEXT_MODEL}")
    add_model(catalog.CONTEXT_MODEL, "context", "built in", is_own=True)
    for version in list_versions(workspace):
        if version.is_ready:
            add_model(
                version.name, version.trainer.method.model, f"trained from {version.plan.options.start}", is_own=True
            )
    for name in (*default_notes, *sizes):
        add_model(name, None)
    return list(models.values())
