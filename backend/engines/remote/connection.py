"""An HTTP client for one OpenAI-compatible server: authentication, rate limiting, retries and error messages."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
import openai

from whenwhy.backend.config import ServerSettings
from whenwhy.backend.errors import UserError, truncate_text

_TOO_LONG_PATTERN = re.compile(r"context (?:length|size|window)|maximum (?:model|context)|too long", re.IGNORECASE)


class RequestRefused(UserError):
    """The server is reachable, and rejected this request."""

    @property
    def is_too_long(self) -> bool:
        return bool(_TOO_LONG_PATTERN.search(str(self)))


class Connection:
    """A thread-safe client for `server`. `describe_failure` may return a more specific message for an outage."""

    def __init__(
        self,
        name: str,
        server: ServerSettings,
        *,
        key: str | None = None,
        describe_failure: Callable[[], str] = lambda: "",
    ) -> None:
        self.name, self.server, self._describe_failure = name, server, describe_failure
        self._key = key or os.environ.get(server.key_variable or "", "").strip()
        if server.key_variable and not self._key:
            raise UserError(f"The server '{name}' needs a key in {server.key_variable}. Set it, then start WhenWhy.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{server.key_variable} holds characters that no key has.")
        self._rate_lock, self._next_request_time = threading.Lock(), 0.0
        # By default, the client would send OpenAI's key from the environment, follow a redirect to another host,
        # and pass a request for this machine to a proxy.
        self._client = openai.OpenAI(
            base_url=server.url,
            api_key=self._key or "none",
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
            max_retries=server.retries,
            timeout=httpx2.Timeout(server.timeout, connect=5),
            http_client=httpx2.Client(
                trust_env=not server.is_local,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=server.concurrency),
                event_hooks={"request": [self._throttle_request]},
            ),
        )

    def _throttle_request(self, _: httpx2.Request) -> None:
        if self.server.requests_per_minute:
            with self._rate_lock:
                send_time = max(self._next_request_time, time.monotonic())
                self._next_request_time = send_time + 60 / self.server.requests_per_minute
            time.sleep(max(0, send_time - time.monotonic()))

    def list_models(self) -> list[str]:
        """Return the served model ids, if the server lists them. It retries once, so a wrong URL fails quickly."""
        try:
            with self._translate_errors():
                listing = self._client.with_options(max_retries=1, timeout=10).get("/models", cast_to=object)
                return [str(model["id"]) for model in listing["data"] or ()]  # type: ignore[index]
        except RequestRefused:
            return []

    def complete_chat(self, body: dict[str, Any], on_text: Callable[[str], None] | None = None) -> dict[str, Any]:
        """Send `body`, and return its choice with `usage` added.

        With `on_text`, the reply is streamed and has no log-probabilities.
        """
        with self._translate_errors():
            if not on_text:
                # The typed `create` spends more time checking a request than a fast server takes to answer it.
                response: Any = self._client.post("/chat/completions", body=body, cast_to=object)
                return {
                    **response["choices"][0],
                    "message": {**response["choices"][0]["message"]},
                    "usage": response.get("usage"),
                }
            choice: dict[str, Any] = {"message": {"content": "", "reasoning": ""}}
            stream_body = body | {"stream": True, "stream_options": {"include_usage": True}}
            chunks = self._client.post(
                "/chat/completions", body=stream_body, cast_to=object, stream=True, stream_cls=openai.Stream[Any]
            )
            with chunks:
                for chunk in chunks:
                    choice["usage"] = chunk.get("usage") or choice.get("usage")
                    for part in chunk.get("choices") or ():
                        delta = part.get("delta") or {}
                        choice["message"]["content"] += delta.get("content") or ""
                        choice["message"]["reasoning"] += delta.get("reasoning") or delta.get("reasoning_content") or ""
                        choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
                    on_text(choice["message"]["content"])
            if not choice.get("finish_reason"):
                raise httpx2.ReadError("the reply broke off")
            return choice

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        subject = f"The server '{self.name}' at {self.server.host}"
        try:
            yield
        except openai.APIStatusError as error:
            server_message = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            details = f"HTTP {error.status_code}: {self._redact_key(server_message)}"
            if error.status_code in (401, 403):  # such a reply may quote part of the key
                remedy = f"Check {self.server.key_variable}" if self.server.key_variable else "Name its key's variable"
                raise UserError(f"{subject} refused access (HTTP {error.status_code}). {remedy}.") from None
            if error.status_code == 429:
                raise UserError(
                    f"{subject} keeps refusing ({details}). Lower its concurrency or requests_per_minute."
                ) from None
            if error.status_code in (400, 404, 413, 422):
                raise RequestRefused(f"{subject} refused the request ({details}).") from None
            raise UserError(self._describe_failure() or f"{subject} failed ({details}).") from None
        except (openai.APIError, httpx2.HTTPError) as error:
            cause = self._redact_key(error.__cause__ or error)
            raise UserError(
                self._describe_failure() or f"{subject} does not answer ({cause}). What was finished is kept."
            ) from None
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UserError(
                f"{subject} does not reply as OpenAI's API does. Check that its address ends in /v1."
            ) from None

    def _redact_key(self, server_message: object) -> str:
        return truncate_text(str(server_message).replace(self._key, "[key]") if self._key else str(server_message), 300)
