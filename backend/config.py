"""The schema of config.toml: default models, the device, remote servers and vLLM."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


class _Section(BaseModel):
    """An immutable table of config.toml that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def _require_pattern(pattern: str, message: str) -> AfterValidator:
    """Return a validator that raises ValueError(`message`) unless the whole string matches `pattern`."""

    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(message)
        return text

    return AfterValidator(validate_text)


_ServerName = Annotated[
    str, _require_pattern("[A-Za-z][A-Za-z0-9_-]{1,39}", "a server's name has 2 to 40 letters, digits or dashes")
]


def _normalize_url(url: str) -> str:
    """Validate `url`, strip trailing slashes, and append /v1 if it has no path."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https:// and a host")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("it may hold no password or query; name a key's environment variable instead")
    base_url = url.strip().rstrip("/")
    return base_url if parts.path.strip("/") else f"{base_url}/v1"


class ServerSettings(_Section):
    """A `[servers.NAME]` table: one OpenAI-compatible server."""

    url: Annotated[str, AfterValidator(_normalize_url)]
    model: str | None = None
    key_variable: (
        Annotated[
            str, _require_pattern("[A-Z_][A-Z0-9_]{0,63}", "it must name an environment variable, as LAB_API_KEY does")
        ]
        | None
    ) = None
    """The name of the environment variable that holds the key. The key itself is never stored."""
    concurrency: int = Field(default=16, ge=1, le=1024)
    requests_per_minute: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=600, gt=0)
    retries: int = Field(default=6, ge=0, le=100)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def is_local(self) -> bool:
        return urlsplit(self.url).hostname in LOOPBACK_HOSTS


class VllmSettings(_Section):
    """The `[vllm]` table: how to start `vllm serve`."""

    enabled: bool | None = None
    """If None, vLLM is used when it is installed and there is a CUDA GPU."""
    command: tuple[str, ...] = ()
    tensor_parallel_size: int = Field(default=1, ge=1)
    data_parallel_size: int = Field(default=1, ge=1)
    gpu_memory_utilization: float | None = Field(default=None, gt=0, le=1)
    concurrency: int = Field(default=128, ge=1, le=1024)
    arguments: tuple[str, ...] = ()


class Config(_Section):
    """The top level of config.toml. docs/models.md describes each setting."""

    chat_model: str | None = None
    scorer_model: str | None = None
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto"
    batch_size: int | None = Field(default=None, ge=1, le=1024)
    int8: bool | None = None
    reuse: bool = True
    servers: dict[_ServerName, ServerSettings] = {}
    vllm: VllmSettings = VllmSettings()

    def get_server(self, model: str | None) -> ServerSettings | None:
        """Return the server of a `model` named `SERVER:MODEL`, or `SERVER:` for its default. Otherwise return None."""
        name, separator, _ = (model or "").partition(":")
        return self.servers.get(name) if separator else None
