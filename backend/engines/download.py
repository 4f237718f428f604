"""Resolving a model name to a local directory, and downloading it from Hugging Face if necessary."""

import io
import json
import shutil
from collections.abc import Callable
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from httpx2 import HTTPError
from huggingface_hub import HfApi, constants, errors, hf_hub_download, scan_cache_dir, try_to_load_from_cache
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]
from tqdm import tqdm

from whenwhy.backend.engines import catalog
from whenwhy.backend.engines.integrity import (
    WEIGHT_PATTERNS,
    describe_directory_problem,
    find_damaged_files,
    is_complete,
    is_intact,
)
from whenwhy.backend.engines.protocols import Notify
from whenwhy.backend.errors import UserError, truncate_text

CONTEXT_BASE_MODEL = "google/flan-t5-base"
"""The model under the built-in adapter."""
_METADATA_PATTERNS = ("*.json", "*.jinja", "*.model", "merges.txt", "vocab.txt")
_DEFAULT_MODEL_MEGABYTES = {
    catalog.SCORER_MODEL: 3136,
    catalog.READER_MODEL: 727,
    catalog.TAGGER_MODEL: 434,
    catalog.CPU_CHAT_MODEL: 3426,
    CONTEXT_BASE_MODEL: 994,
    "Qwen/Qwen3-8B": 16_400,  # these two are estimated at two bytes per parameter
    "Qwen/Qwen3-4B-Instruct-2507": 8_000,
}
"""Download sizes of the default models, so that a page can show them without a network request."""


def fetch_model(model: str, notify: Notify, check_size: Callable[[int], None] = lambda size: None) -> Path:
    """Return the directory of `model`: a local path, a cached snapshot (no network is used), or a new download.

    `notify` receives the progress. `check_size` receives the download's bytes before it starts, and may raise.
    """
    directory = Path(model).expanduser()
    if directory.is_dir():
        if problem := describe_directory_problem(directory):
            raise UserError(problem)
        return directory
    require_hub_name(model)
    if snapshot := find_cached_model(model):
        return snapshot
    try:
        return _download_model(model, notify, check_size)
    except errors.GatedRepoError:
        raise UserError(f"{model} is gated: accept its terms on Hugging Face and set HF_TOKEN.") from None
    except errors.HfHubHTTPError as error:
        status_code = error.response.status_code
        if status_code in (401, 403, 404):
            raise UserError(
                f"The model '{model}' was not found: it is no folder, and Hugging Face does not offer it "
                f"(HTTP {status_code}). Check the name; a private model needs HF_TOKEN."
            ) from None
        raise UserError(f"Hugging Face failed to send {model} (HTTP {status_code}). Try again later.") from None
    except (HTTPError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError):
        if problem := describe_cache_damage(model):
            raise UserError(f"{problem} That needs Hugging Face, which cannot be reached.") from None
        raise UserError(
            f"{model} is not downloaded, and Hugging Face cannot be reached. "
            "Connect to the network, or choose a downloaded model or a folder."
        ) from None
    except OSError as error:
        raise UserError(f"{model} could not be downloaded: {error}") from None


def is_hub_name(model: str) -> bool:
    """Return whether `model` is a valid Hugging Face repository id."""
    try:
        validate_repo_id(model)
    except errors.HFValidationError:
        return False
    return True


def require_hub_name(model: str) -> None:
    """Raise a UserError unless `model` is a valid Hugging Face repository id."""
    if not is_hub_name(model):
        raise UserError(f"'{truncate_text(model, 200)}' is neither a folder nor a model name such as owner/name.")


def _find_snapshot(model: str) -> Path | None:
    config = try_to_load_from_cache(model, "config.json")
    return Path(config).parent if isinstance(config, str) else None


def find_cached_model(model: str) -> Path | None:
    """Return the cached snapshot directory of `model`, or None if it is absent or incomplete."""
    snapshot = _find_snapshot(model)
    return snapshot if snapshot and is_complete(snapshot) else None


def describe_cache_damage(model: str) -> str | None:
    """Describe the damage to a downloaded model, with the remedy. Return None if it is intact or not downloaded."""
    snapshot = _find_snapshot(model) if is_hub_name(model) else None
    if snapshot and (damaged := find_damaged_files(snapshot)):
        return f"{model} is damaged: {damaged[0].name} is incomplete. Run `whenwhy download {model}` to repair it."
    return None


def read_adapter_base(directory: Path) -> str | None:
    """Return the name of the model under the adapter in `directory`, or None if it has no readable adapter."""
    path = directory / "adapter_config.json"
    return json.loads(path.read_bytes()).get("base_model_name_or_path") if is_intact(path) else None


def get_default_model_size(model: str) -> int:
    """Return the download size in bytes of a default `model`, or 0 for any other."""
    return _DEFAULT_MODEL_MEGABYTES.get(model, 0) * 10**6


@cache
def get_download_size(model: str) -> int | None:
    """Return the bytes that `fetch_model` would download, or None if unknown.

    For a `model` that is not a default, this sends one request to Hugging Face, with a short timeout.
    """
    try:
        return get_default_model_size(model) or sum(_list_required_files(model, timeout=3).values()) or None
    except (HTTPError, OSError, UserError):
        return None


def format_bytes(size: int) -> str:
    """Format `size` bytes in GB, or in MB below 0.1 GB."""
    return f"{size / catalog.GB:,.1f} GB" if size >= catalog.GB / 10 else f"{size / 10**6:.0f} MB"


def get_cache_space() -> tuple[Path, int]:
    """Return the download cache directory and the free bytes on its file system."""
    directory = Path(constants.HF_HUB_CACHE).absolute()
    return directory, shutil.disk_usage(next(path for path in (directory, *directory.parents) if path.exists())).free


def _list_required_files(model: str, timeout: float) -> dict[str, int]:
    """Return the size of each file to download. Weights are last, so a directory with all of them is complete."""
    siblings = HfApi().model_info(model, files_metadata=True, timeout=timeout).siblings or []
    sizes = {file.rfilename: file.size or 0 for file in siblings if "/" not in file.rfilename}
    weights = next(
        filter(None, ([name for name in sizes if fnmatch(name, pattern)] for pattern in WEIGHT_PATTERNS)), None
    )
    if not weights or "config.json" not in sizes:
        raise UserError(f"{model} has no weights that transformers can load.")
    metadata_files = [name for name in sizes if any(fnmatch(name, pattern) for pattern in _METADATA_PATTERNS)]
    return {name: sizes[name] for name in metadata_files + weights}


def _download_model(model: str, notify: Notify, check_size: Callable[[int], None]) -> Path:
    notify(f"Looking up {model}", 0, 0)
    sizes = _list_required_files(model, timeout=30)
    total_bytes, completed_bytes = sum(sizes.values()) or get_default_model_size(model), 0  # a mirror may list no sizes
    check_size(total_bytes)
    message = f"Downloading {model}" + (f" ({format_bytes(total_bytes)})" if total_bytes else "")
    notify(message, 0, total_bytes)

    class ProgressBar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *_: Any, initial: int = 0, **__: Any) -> None:
            super().__init__(initial=initial, file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            notify(message, completed_bytes + int(self.n), total_bytes)

    constants.HF_HUB_DISABLE_XET = True  # Xet calls back from its own threads, where a cancel cannot stop it
    if snapshot := _find_snapshot(model):
        for damaged in find_damaged_files(snapshot):  # hf_hub_download trusts any file that is in the cache
            damaged.resolve().unlink(missing_ok=True)
            damaged.unlink(missing_ok=True)
    for name, size in sizes.items():
        path = hf_hub_download(model, name, tqdm_class=ProgressBar)
        completed_bytes += size or Path(path).stat().st_size
    return Path(path).parent


def get_revision(directory: Path) -> str | None:
    """Return the commit hash of a cached snapshot `directory`, or None for any other directory."""
    return directory.name if directory.parent.name == "snapshots" else None


def _scan_models() -> dict[str, tuple[Path, int]]:
    """Return the snapshot directory and the size in bytes of each model in the cache."""
    try:
        repos = scan_cache_dir(constants.HF_HUB_CACHE).repos
    except errors.CacheNotFound:
        return {}
    return {
        repo.repo_id: (repo.refs["main"].snapshot_path, repo.size_on_disk)
        for repo in sorted(repos, key=lambda repo: repo.repo_id)
        if repo.repo_type == "model" and "main" in repo.refs
    }


def list_downloaded_models(*, include_damaged: bool = False) -> dict[str, int]:
    """Return the size in bytes of each complete cached model, and with `include_damaged` of each damaged one."""
    return {
        model: size
        for model, (snapshot, size) in _scan_models().items()
        if is_complete(snapshot) or (include_damaged and find_damaged_files(snapshot))
    }
