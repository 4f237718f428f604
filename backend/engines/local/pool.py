"""A least-recently-used cache of local engines."""

import gc
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil
import torch

from whenwhy.backend.engines.local import hardware
from whenwhy.backend.engines.local.engine import LocalEngine
from whenwhy.backend.engines.local.loading import ModelFiles, find_model_files, translate_load_errors
from whenwhy.backend.engines.protocols import Engine, Notify

_MAX_LOADED_MODELS = 3
_MIN_INT8_BYTES = 10**9
"""The bfloat16 size from which a T5 on a CPU runs in int8. Smaller models are fast enough without it."""


class LocalPool:
    """Loads models on one device, and unloads the least recently used when memory is short."""

    def __init__(
        self,
        device: str = "auto",
        batch_size: int | None = None,
        find_directory: Callable[[str], Path | None] = lambda name: None,
        int8: bool | None = None,
        *,
        reuse: bool = True,
    ) -> None:
        self._int8, self._reuse = int8, reuse
        self.device, self._find_directory = hardware.pick_device(device), find_directory
        self._dtype = hardware.pick_dtype(self.device)
        self._batch_size = batch_size or (32 if self.device.type == "cuda" else 8)
        self.loaded: dict[str, Engine] = {}
        self._files: dict[str, ModelFiles] = {}

    @property
    def accelerator_memory(self) -> int:
        return hardware.get_accelerator_memory(self.device)

    def describe_hardware(self) -> dict[str, Any]:
        """Return the `device`, `memory` and `free` fields of `EngineStatus`."""
        precision = str(self._dtype).removeprefix("torch.")
        return {
            "device": f"{hardware.describe_device(self.device)}, {precision}",
            "memory": self.accelerator_memory or psutil.virtual_memory().total,
            "free": hardware.get_free_memory(self.device),
        }

    def find_files(self, model: str, notify: Notify) -> ModelFiles:
        """Locate or download the files of `model`, without loading it."""
        with translate_load_errors(model, self.device):
            return find_model_files(model, self._find_directory, notify, lambda _: None)

    def get_engine(self, model: str, notify: Notify) -> Engine:
        """Return the engine of `model`, loading it if it is absent or its weights have changed."""
        if model in self.loaded and not self._files[model].has_revision(self.loaded[model].revision):
            del self.loaded[model]
        if model not in self.loaded:
            with translate_load_errors(model, self.device):
                self.loaded[model] = self._load_engine(model, notify)
        self.loaded[model] = self.loaded.pop(model)
        return self.loaded[model]

    def _load_engine(self, model: str, notify: Notify) -> Engine:
        # Before a download only the size on disk is known, and the weights may load at half of it.
        files = find_model_files(
            model, self._find_directory, notify, lambda size: self._require_memory(model, size // 2)
        )
        self._files[model] = files
        load_network = cache(partial(self._load_network, model, files))
        if self._should_use_int8(files):
            from whenwhy.backend.engines.local.int8 import Int8Decoder, convert_to_int8

            self._require_memory(model, files.get_loaded_size(torch.bfloat16))
            directory = convert_to_int8(files, model, notify)
            notify(f"Loading {model}", 0, 0)
            decoder = Int8Decoder(directory, files.load_tokenizer())
            return LocalEngine(model, files, load_network, self.device, self._batch_size, decoder, reuse=self._reuse)
        notify(f"Loading {model}", 0, 0)
        self._require_memory(model, files.get_loaded_size(self._dtype))
        if load_network().can_generate():
            return LocalEngine(model, files, load_network, self.device, self._batch_size, reuse=self._reuse)
        from whenwhy.backend.engines.local.tagger import LocalTagger  # importing pipelines takes seconds

        return LocalTagger(model, files.revision, load_network(), files.load_tokenizer(), self._batch_size)

    def _load_network(self, model: str, files: ModelFiles) -> Any:
        with translate_load_errors(model, self.device):
            return files.load_network(self.device, self._dtype).eval()

    def _should_use_int8(self, files: ModelFiles) -> bool:
        is_enabled = files.get_loaded_size(torch.bfloat16) >= _MIN_INT8_BYTES if self._int8 is None else self._int8
        return is_enabled and self.device.type == "cpu" and files.load_config().model_type == "t5"

    def _require_memory(self, model: str, required_bytes: int) -> None:
        if not self.unload_models(required_bytes, max_loaded=_MAX_LOADED_MODELS - 1):
            raise hardware.InsufficientMemoryError(model, self.device, required_bytes)

    def unload_models(self, required_bytes: int, max_loaded: int = _MAX_LOADED_MODELS) -> bool:
        """Unload models until 1.5 * `required_bytes` are free and at most `max_loaded` remain.

        Return whether `required_bytes` are then free.
        """
        while self.loaded and (
            len(self.loaded) > max_loaded or hardware.get_free_memory(self.device) < required_bytes * 1.5
        ):
            del self.loaded[next(iter(self.loaded))]
            gc.collect()
        return hardware.get_free_memory(self.device) >= required_bytes
