"""Selecting the device and the dtype, and querying memory."""

import psutil
import torch

from whenwhy.backend.engines.catalog import GB
from whenwhy.backend.errors import UserError, format_count


def pick_device(requested: str = "auto") -> torch.device:
    """Return the `requested` device, or for "auto" the first available of CUDA, MPS and the CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if requested == "auto":
        return torch.device(next(name for name, is_available in available.items() if is_available))
    if not available[requested]:
        raise UserError(f"config.toml asks for the device '{requested}', and this machine has none.")
    return torch.device(requested)


def describe_device(device: torch.device) -> str:
    """Return the name of `device` for display."""
    if device.type == "cuda":
        return f"{torch.cuda.device_count()} × {torch.cuda.get_device_name(device)} (CUDA)"
    return "Apple GPU (MPS)" if device.type == "mps" else f"CPU, {format_count(torch.get_num_threads(), 'thread')}"


def has_cpu_bfloat16() -> bool:
    """Return whether the CPU has AVX-512 BF16 instructions. Return False if this torch cannot report that."""
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def pick_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, else float32. float16 is never used: T5 overflows in it."""
    if device.type == "cuda":
        supports_bfloat16 = torch.cuda.is_bf16_supported()
    elif device.type == "mps":
        supports_bfloat16 = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        supports_bfloat16 = has_cpu_bfloat16()
    return torch.bfloat16 if supports_bfloat16 else torch.float32


def get_accelerator_memory(device: torch.device) -> int:
    """Return the total memory of `device` in bytes, or 0 for the CPU."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[1]
    return torch.mps.recommended_max_memory() if device.type == "mps" else 0


def get_free_memory(device: torch.device) -> int:
    """Return the bytes available on `device`."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is an allocation failure. The CPU and MPS allocators have no error type, only a
    message.
    """
    messages = ("can't allocate memory", "Cannot allocate memory", "out of memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(message in str(error) for message in messages)


class InsufficientMemoryError(UserError):
    """A model or a single prompt does not fit in the device's memory."""

    def __init__(self, model: str, device: torch.device, required_bytes: int | None = None) -> None:
        details = (
            f": it needs {required_bytes / GB:.1f} GB and {get_free_memory(device) / GB:.1f} GB is free"
            if required_bytes
            else ""
        )
        super().__init__(
            f"There is too little memory on the {device.type.upper()} for {model}{details}. "
            "Choose a smaller model, close other programs, or lower batch_size in config.toml."
        )
