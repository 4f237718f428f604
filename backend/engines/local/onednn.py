"""Faster bfloat16 inference on x86 CPUs, with weights and attention arranged for torch's oneDNN backend."""

import ctypes
import mmap
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from transformers import AttentionInterface

_ATTENTION_NAME = "whenwhy"
_EAGER_ATTENTION_MODELS = ("llama", "mistral", "qwen3", "smollm3")
"""Other models keep torch's fused attention. Qwen2's scores, for one, are too large to round to bfloat16."""
_BATCH_SIZE_HINT = 64
_MAX_ATTENTION_SCORES = 2**21
"""A larger score matrix would not fit in the CPU cache."""


class _ReorderedLinear(torch.nn.Module):
    """A linear layer with weights stored in oneDNN's layout, to which `torch.nn.Linear` converts at every call."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _BATCH_SIZE_HINT)
        self._bias = linear.bias

    def forward(self, states: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(states, self._weight, self._bias, "none", [], "")


def _compute_attention(
    _: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, scaling: float, **__: Any
) -> tuple[torch.Tensor, None]:
    """Compute eager attention for one sequence, with one product for the query heads that share a key head."""
    groups = (query[0] * scaling).reshape(key.shape[1], -1, key.shape[3])
    heads_per_chunk = max(1, _MAX_ATTENTION_SCORES // (groups.shape[1] * key.shape[2]))
    outputs = []
    for queries, keys, values in zip(
        groups.split(heads_per_chunk), key[0].split(heads_per_chunk), value[0].split(heads_per_chunk), strict=True
    ):
        scores = queries @ keys.mT
        scores.view(-1, *mask.shape[2:]).add_(mask[0])
        outputs.append(scores.softmax(dim=-1) @ values)
    return torch.cat(outputs).view(query.shape).transpose(1, 2), None


@cache
def has_reordered_linear() -> bool:
    """Return whether the private `torch.ops.mkldnn` operators of `_ReorderedLinear` exist and are correct here."""
    linear = torch.nn.Linear(8, 4, device="meta", dtype=torch.bfloat16)  # no random initialization
    values = torch.arange(32, dtype=torch.bfloat16).view(4, 8) % 3  # small integers, so the results are exact
    linear.weight = torch.nn.Parameter(values, requires_grad=False)
    linear.bias = torch.nn.Parameter(torch.ones(4, dtype=torch.bfloat16), requires_grad=False)
    try:
        return torch.equal(_ReorderedLinear(linear)(values), linear(values))
    except (AttributeError, RuntimeError, TypeError):
        return False


def _release_pages(weight: torch.Tensor) -> None:
    """Release the memory-mapped pages of `weight`, which would stay resident beside the reordered copy."""
    page_offset = -weight.data_ptr() % mmap.PAGESIZE
    length = (weight.nbytes - page_offset) // mmap.PAGESIZE * mmap.PAGESIZE
    if sys.platform == "linux" and weight.is_contiguous() and length > 0:
        start = ctypes.c_void_p(weight.data_ptr() + page_offset)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def optimize_for_onednn(model: Any, on_step: Callable[[], None]) -> None:
    """Optimize a causal `model` in place for packed decoding. If `on_step` raises, the next call resumes."""
    if model.device.type != "cpu" or model.dtype != torch.bfloat16 or not torch.backends.mkldnn.is_available():
        return
    if has_reordered_linear():
        _reorder_linear_layers(model, on_step)
    if model.config.model_type in _EAGER_ATTENTION_MODELS:
        AttentionInterface.register(_ATTENTION_NAME, _compute_attention)
        model.set_attn_implementation(_ATTENTION_NAME)


def _reorder_linear_layers(model: Any, on_step: Callable[[], None]) -> None:
    reference_counts = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        on_step()
        linear = model.get_submodule(name)
        model.set_submodule(name, _ReorderedLinear(linear))
        if reference_counts[linear.weight.data_ptr()] == 1:
            _release_pages(linear.weight)
