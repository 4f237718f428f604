"""Process-wide settings. Entry points apply them; importing WhenWhy changes none."""

import gc
import os

_TORCH_DEFAULTS = {
    # Torch's threads spin while they wait for each other. At the default count, one other busy program on a
    # two-core machine makes decoding many times slower.
    "GOMP_SPINCOUNT": "1000",
    # oneDNN, and torch around it, cache code for the last 1,024 matrix shapes. Decoding makes new shapes at every
    # step, so the cache would hold a gigabyte that is never used again.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}
_TRANSFORMERS_DEFAULTS = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def configure_environment() -> None:
    """Tune garbage collection, and set the unset variables that torch and transformers read on import.

    Call this before importing torch, transformers or huggingface_hub.
    """
    gc.set_threshold(200_000)  # a large dataset is millions of small objects, and none of them is garbage
    for name, value in (_TORCH_DEFAULTS | _TRANSFORMERS_DEFAULTS).items():
        os.environ.setdefault(name, value)
