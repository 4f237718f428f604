"""Locating and loading a model's files: a full model, or a LoRA adapter and its base model."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from whenwhy.backend.engines.download import fetch_model, get_revision
from whenwhy.backend.engines.integrity import fingerprint_files, list_weight_files
from whenwhy.backend.engines.local import hardware
from whenwhy.backend.engines.protocols import Notify
from whenwhy.backend.errors import UserError, truncate_text

TRAITS_FILE = "whenwhy.json"
"""The file in a model's directory that holds WhenWhy's training metadata."""


@dataclass(frozen=True)
class ModelFiles:
    """The directories of a base model and of its optional adapter."""

    base: Path
    base_name: str
    adapter: Path | None = None

    @property
    def revision(self) -> str | None:
        """The base's commit, or its fingerprint if it is a local directory, then the fingerprint of any adapter."""
        base_revision = get_revision(self.base) or fingerprint_files(list_weight_files(self.base))
        if not self.adapter:
            return base_revision
        return f"{base_revision}+{fingerprint_files([self.adapter / 'adapter_model.safetensors'])}"

    def has_revision(self, revision: str | None) -> bool:
        """Return whether the weights on disk are still those of `revision`."""
        try:
            return self.revision == revision
        except OSError:
            return False

    @property
    def traits(self) -> dict[str, str]:
        path = (self.adapter or self.base) / TRAITS_FILE
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}

    @property
    def stored_size(self) -> int:
        return sum(file.stat().st_size for file in list_weight_files(self.base))

    @property
    def is_chat_model(self) -> bool:
        is_causal = any(name.endswith("ForCausalLM") for name in self.load_config().architectures or ())
        return is_causal and not self.adapter and bool(self.load_tokenizer().chat_template)

    def get_loaded_size(self, dtype: torch.dtype) -> int:
        """Return the bytes that the weights occupy when loaded as `dtype`."""
        config = json.loads((self.base / "config.json").read_bytes())
        bytes_per_weight = 2 if "16" in str(config.get("dtype") or config.get("torch_dtype")) else 4
        return self.stored_size // bytes_per_weight * dtype.itemsize

    def load_config(self) -> Any:
        return transformers.AutoConfig.from_pretrained(self.base, trust_remote_code=False)

    def load_tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.base, trust_remote_code=False)

    def load_network(
        self, device: torch.device, dtype: torch.dtype, *, trainable: bool = False, **config_overrides: Any
    ) -> Any:
        """Load the network on `device`. Any adapter is merged into the base, unless `trainable` is set."""
        config = self.load_config()
        config.update(config_overrides)
        model_class = (
            transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        )
        if any(name.endswith("ForTokenClassification") for name in config.architectures or ()):
            model_class = transformers.AutoModelForTokenClassification
        network, loading_info = model_class.from_pretrained(
            self.base, config=config, dtype=dtype, device_map=device, trust_remote_code=False, output_loading_info=True
        )
        if loading_info["missing_keys"]:
            raise UserError(f"{self.base_name} is not a model that writes text: it has no weights for that.")
        for module in network.modules():
            if isinstance(getattr(module, "act", None), transformers.activations.NewGELUActivation):
                module.act = torch.nn.GELU(approximate="tanh")  # the same function, in one pass and not eight
        if not self.adapter:
            return network
        from peft import PeftModel

        adapted = PeftModel.from_pretrained(network, self.adapter, is_trainable=trainable, torch_device=str(device))
        with warnings.catch_warnings(action="ignore"):  # peft warns about flan-t5's untied embeddings
            return adapted if trainable else adapted.merge_and_unload()


def find_model_files(
    model: str, find_directory: Callable[[str], Path | None], notify: Notify, check_size: Callable[[int], None]
) -> ModelFiles:
    """Locate or download the files of `model`. `find_directory` resolves built-in and trained models."""
    directory = find_directory(model) or Path(model).expanduser()
    if not (directory / "adapter_config.json").is_file():
        return ModelFiles(fetch_model(str(find_directory(model) or model), notify, check_size), model)
    base = json.loads((directory / "adapter_config.json").read_bytes())["base_model_name_or_path"]
    return ModelFiles(fetch_model(str(find_directory(base) or base), notify, check_size), base, directory)


@contextmanager
def translate_load_errors(model: str, device: torch.device) -> Iterator[None]:
    """Convert the exceptions of loading `model` on `device` into UserErrors."""
    try:
        yield
    except (OSError, ValueError, KeyError, ImportError, RuntimeError, MemoryError, SafetensorError) as error:
        if hardware.is_out_of_memory(error):
            raise hardware.InsufficientMemoryError(model, device) from None
        if "trust_remote_code" in str(error):
            raise UserError(f"{model} needs code of its own, which WhenWhy never runs.") from None
        raise UserError(f"{model} could not be loaded as a text model: {truncate_text(str(error), 200)}") from None
