"""The default models."""

from collections.abc import Callable

GB = 10**9
CPU_CHAT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GPU_CHAT_MODELS = {
    "Qwen/Qwen3-8B": 22 * GB,
    "Qwen/Qwen3-4B-Instruct-2507": 11 * GB,
}
"""The accelerator memory that each model requires, in order of preference."""
SCORER_MODEL = "google/flan-t5-large"
"""Scores pairs of events and yes/no questions. On a CPU it also generates the answers to questions."""
READER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
"""Scores the likelihood of one step's text following another's."""
CONTEXT_MODEL = "whenwhy-context"
"""The built-in adapter."""
TAGGER_MODEL = "dslim/bert-base-NER"


def select_chat_model(accelerator_memory: int) -> str:
    """Return the preferred chat model that fits in `accelerator_memory` bytes."""
    candidates = (model for model, required_bytes in GPU_CHAT_MODELS.items() if accelerator_memory >= required_bytes)
    return next(candidates, CPU_CHAT_MODEL)


def get_builtin_model(role: str, get_chat_model: Callable[[], str]) -> str:
    """Return the local model for a `role` with no configured default. `get_chat_model` chooses for the hardware."""
    if role in ("chat", "answerer"):
        chat_model = get_chat_model()
        return SCORER_MODEL if role == "answerer" and chat_model == CPU_CHAT_MODEL else chat_model
    return {"context": CONTEXT_MODEL, "tagger": TAGGER_MODEL}.get(role, SCORER_MODEL)
