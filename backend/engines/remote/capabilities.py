"""Probing which request fields a server accepts, and which of them take effect."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from whenwhy.backend.engines.remote.connection import Connection, RequestRefused
from whenwhy.backend.engines.remote.grammars import DIALECTS, list_dialects, matches_grammar
from whenwhy.backend.errors import UserError, make_unknown_name_error

_PROBE_PATTERN = "zq[0-9]{2}-(ok|fine)"
"""A model generates text that matches this only under a grammar constraint."""
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@dataclass(frozen=True)
class ServerCapabilities:
    """The request format and the features that a server supports for one model."""

    model: str
    length_field: str
    """The name of the request field that limits the output tokens."""
    extras: dict[str, Any]
    dialect: str | None = None
    """The key in `DIALECTS` of the grammar format that the server enforces, if any."""
    top_logprobs: int = 0
    """The number of top tokens for which the server returns log-probabilities."""

    def build_request_body(self, prompt: str, max_tokens: int, **fields: Any) -> dict[str, Any]:
        """Return a greedy chat completion request for `prompt`. `fields` add to it or override it."""
        messages = [{"role": "user", "content": prompt}]
        return (
            {"model": self.model, "messages": messages, self.length_field: max_tokens, "temperature": 0}
            | self.extras
            | fields
        )

    @property
    def summary(self) -> str:
        grammar_support = (
            f"It keeps to grammars ({self.dialect}'s kind)" if self.dialect else "It does not keep to grammars"
        )
        logprob_support = (
            f"gives the top {self.top_logprobs} log-probabilities"
            if self.top_logprobs
            else "gives no log-probabilities"
        )
        return f"{self.model} answers. {grammar_support}, and {logprob_support}."


def probe_server(connection: Connection, model: str) -> ServerCapabilities:
    """Detect the capabilities for `model`, with a few fixed short prompts that contain none of the user's text."""
    served_models = connection.list_models()
    model = model or connection.server.model or (served_models[0] if len(served_models) == 1 else "")
    if not model:
        raise UserError(
            f"Name a model, as in {connection.name}:MODEL. The server lists: {', '.join(served_models[:20]) or 'none'}."
        )
    if served_models and not {model, f"{model}:latest"} & set(served_models):  # llama.cpp would answer under any name
        raise make_unknown_name_error(f"model on the server '{connection.name}' called", model, served_models)
    candidates = [
        ServerCapabilities(model, field, extras)
        for extras in (_NO_THINKING, {})
        for field in ("max_tokens", "max_completion_tokens")
    ]
    request_format = _find_accepted_format(connection, candidates)

    def send_probe(**fields: Any) -> dict[str, Any]:
        with suppress(RequestRefused):
            return connection.complete_chat(request_format.build_request_body("Say hello.", 16, **fields))
        return {"message": {}}

    enforced_dialects = (
        name
        for name in list_dialects()
        if matches_grammar(_PROBE_PATTERN, send_probe(**DIALECTS[name](_PROBE_PATTERN))["message"].get("content") or "")
    )
    supported_counts = (
        count
        for count in (20, 5)
        if any(token.get("top_logprobs") for token in get_token_logprobs(send_probe(logprobs=True, top_logprobs=count)))
    )
    return ServerCapabilities(
        model,
        request_format.length_field,
        request_format.extras,
        next(enforced_dialects, None),
        next(supported_counts, 0),
    )


def get_token_logprobs(choice: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the per-token log-probability entries of a completion `choice`, if it has any."""
    return list((choice.get("logprobs") or {}).get("content") or ())


def _find_accepted_format(connection: Connection, candidates: Iterable[ServerCapabilities]) -> ServerCapabilities:
    """Return the first of `candidates` that the server accepts. The last one's refusal propagates."""
    *earlier, last = candidates
    for candidate in earlier:
        with suppress(RequestRefused):
            connection.complete_chat(candidate.build_request_body("Say hello.", 16))
            return candidate
    connection.complete_chat(last.build_request_body("Say hello.", 16))
    return last
