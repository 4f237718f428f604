"""The interface between methods and models: requests, replies and the engine protocols."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from pydantic import BaseModel

Stream = Callable[[str], None]
"""Called at every step with the partial text of the first reply. It may raise `Cancelled`."""
Notify = Callable[[str, int, int], None]
"""Called with a status message, and the completed and total bytes (0 if unknown). It may raise `Cancelled`."""


@dataclass(frozen=True)
class Request:
    """One prompt for `Generator.generate`, with its decoding settings."""

    prompt: str
    max_tokens: int = 256
    grammar: str | None = None
    """A regular expression that the whole reply must match. Its literal line breaks become spaces for T5."""
    stop: str | None = None
    """A stop sequence: the reply ends with its first occurrence."""
    temperature: float = 0.0
    seed: int = 0
    reuse: bool = False
    """Whether a cached reply to an identical request may be returned."""
    watch: tuple[str, ...] = ()
    """Lower-case words whose probability is recorded wherever the reply has one as a single token."""


@dataclass(frozen=True)
class Reply:
    """The result of generating from one prompt, or of scoring it."""

    prompt: str
    """The exact model input, chat template included."""
    text: str = ""
    status: Literal["ok", "unparsable", "truncated", "too_long", "error"] = "ok"
    message: str | None = None
    prompt_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    """This reply's share of its batch's time."""
    scores: tuple[float, ...] = ()
    """From `score`: the log-probability of each answer."""
    watched: tuple[tuple[str, float], ...] = ()
    """Each watched word that was generated, with its share of the probability of all the watched words."""
    caveat: str | None = None
    """Why the scores only rank the answers, and are not probabilities, if that is so."""


def strip_thinking(reply: str) -> str:
    """Return `reply` without a reasoning model's `<think>` block, which is traced but not parsed."""
    return reply.rpartition("</think>")[2]


class Engine(Protocol):
    """A loaded model. Its operations are those of `Generator`, `Scorer` and `Encoder` that it implements."""

    name: str
    model: str
    revision: str | None
    batch_size: int
    max_concurrent_batches: int
    """The number of batches that a caller should run concurrently."""
    traits: Mapping[str, str]
    """The metadata that WhenWhy stored with the model when it trained it."""


@runtime_checkable
class Generator(Protocol):
    """An engine that generates text."""

    def generate(self, requests: Sequence[Request], stream: Stream | None = None) -> list[Reply]: ...


@runtime_checkable
class Scorer(Protocol):
    """An engine that gives the log-probabilities of fixed answers."""

    def score(
        self, prompts: Sequence[str], answers: Sequence[str], stream: Stream | None = None, *, plain: bool = False
    ) -> list[Reply]:
        """Score each of `answers` after each prompt. With `plain`, no chat template is applied."""


@runtime_checkable
class Encoder(Protocol):
    """An engine that labels the tokens of a text."""

    def tag_entities(self, text: str) -> list[tuple[str, tuple[int, int]]]: ...


class EngineStatus(BaseModel):
    """The device and the loaded engines, as the worker reports them to the app."""

    device: str
    memory: int
    free: int
    loaded: dict[str, str]
    """The engine name of each loaded model."""
    vllm: str
    chat_model: str = ""
    """The default chat model for this hardware."""


class EnginePool(Protocol):
    """Loads and caches engines by model name."""

    def get_default_model(self) -> str: ...

    def get_engine(self, model: str, notify: Notify) -> Engine: ...

    def free_memory(self, required_bytes: int) -> None: ...
