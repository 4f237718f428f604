"""The remote engine: any OpenAI-compatible server, with many requests in flight."""

import math
import re
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from time import perf_counter
from typing import Any, TypeVar

from whenwhy.backend.engines.control_tokens import escape_control_tokens
from whenwhy.backend.engines.protocols import Reply, Request, Stream, strip_thinking
from whenwhy.backend.engines.remote.capabilities import get_token_logprobs, probe_server
from whenwhy.backend.engines.remote.connection import Connection, RequestRefused
from whenwhy.backend.engines.remote.grammars import DIALECTS, matches_grammar
from whenwhy.backend.errors import Cancelled, UserError

Key = TypeVar("Key", bound=Hashable)
NO_CONFIDENCE = "The server gave no probability for some answers, so there are no confidences."
_POLL_SECONDS = 0.05
_UNCHOSEN_SCORE = -4.0
"""The score of an answer that was not chosen, if the server returns no log-probabilities."""
_MAX_PENDING_REPLIES = 10_000


class RemoteEngine:
    """A `Generator` and `Scorer` that sends chat completion requests from a thread pool."""

    max_concurrent_batches = 4
    revision: str | None = None

    def __init__(
        self, connection: Connection, model: str, pending_replies: dict[Hashable, Reply], name: str = "remote"
    ) -> None:
        """`pending_replies` keeps the replies of an interrupted batch, so that a retry does not request them again."""
        self._connection, self.capabilities = connection, probe_server(connection, model)
        self.name, self.model = name, f"{connection.name}:{self.capabilities.model}"
        self.batch_size = connection.server.concurrency
        self.traits: Mapping[str, str] = {}
        self._executor = ThreadPoolExecutor(self.batch_size)
        self._pending_replies = pending_replies

    def generate(self, requests: Sequence[Request], stream: Stream | None = None) -> list[Reply]:
        """Return a reply to each of `requests`. `stream` receives partial text only for a single request."""
        if not self.capabilities.dialect and any(request.grammar for request in requests):
            raise UserError(
                f"The server '{self._connection.name}' does not keep to grammars. "
                "Start a run with the option grammar set to false, which leaves the replies unconstrained."
            )
        partial_text, finished = [""], threading.Event()

        def on_text(text: str) -> None:
            partial_text[0] = text
            if finished.is_set():
                raise Cancelled

        text_callback = on_text if stream and len(requests) == 1 and not requests[0].watch else None
        try:
            return self._send_concurrently(
                requests,
                lambda request: self._generate_reply(request, text_callback),
                lambda: stream(partial_text[0]) if stream else None,
            )
        finally:
            finished.set()

    def score(
        self, prompts: Sequence[str], answers: Sequence[str], stream: Stream | None = None, *, plain: bool = False
    ) -> list[Reply]:
        """Score one-word `answers` after each prompt. A chat API cannot score continuations, so `plain` is an error."""
        if plain:
            raise UserError(
                f"A server cannot score whole phrases, so {self.model} cannot be the reader. Use a local one."
            )
        keys = [(prompt, tuple(answers)) for prompt in prompts]
        return self._send_concurrently(
            keys, lambda key: self._score_answers(*key), lambda: stream("") if stream else None
        )

    def _send_concurrently(
        self, keys: Sequence[Key], send: Callable[[Key], Reply], on_step: Callable[[], None]
    ) -> list[Reply]:
        """Call `send` once per distinct key, and `on_step` while waiting. Return the replies in the order of `keys`."""

        def fetch_reply(key: Key) -> Reply:
            self._pending_replies[self.model, key] = reply = self._pending_replies.get((self.model, key)) or send(key)
            return reply

        for expired_key in list(self._pending_replies)[:-_MAX_PENDING_REPLIES]:
            self._pending_replies.pop(expired_key, None)
        futures = {key: self._executor.submit(fetch_reply, key) for key in dict.fromkeys(keys)}
        pending_futures = set(futures.values())
        try:
            while pending_futures:
                done, pending_futures = wait(pending_futures, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if pending_futures:
                    on_step()
        finally:
            for future in pending_futures:
                future.cancel()
        for key in futures:
            self._pending_replies.pop((self.model, key), None)
        return [futures[key].result() for key in keys]

    def _send_prompt(
        self, prompt: str, max_tokens: int, on_text: Callable[[str], None] | None = None, **fields: Any
    ) -> tuple[Reply, list[dict[str, Any]]]:
        """Send `prompt`, and return the reply and its per-token log-probabilities."""
        prompt, start = escape_control_tokens(prompt), perf_counter()
        try:
            choice = self._connection.complete_chat(
                self.capabilities.build_request_body(prompt, max_tokens, **fields), on_text
            )
        except RequestRefused as error:
            return Reply(prompt, status="too_long" if error.is_too_long else "error", message=str(error)), []
        message, usage, finish_reason = choice["message"], choice.get("usage") or {}, choice.get("finish_reason")
        text, reasoning = message.get("content") or "", message.get("reasoning") or message.get("reasoning_content")
        if reasoning:
            text = f"<think>{reasoning}" + (f"</think>{text}" if text or finish_reason != "length" else "")
        reply = Reply(
            prompt, text, prompt_tokens=usage.get("prompt_tokens", 0), output_tokens=usage.get("completion_tokens", 0)
        )
        reply = replace(reply, seconds=round(perf_counter() - start, 3))
        if finish_reason == "length":
            reply = replace(reply, status="truncated", message=f"The reply was cut off within {max_tokens:,} tokens.")
        elif finish_reason not in ("stop", None):
            reply = replace(reply, status="error", message=f"The server ended the reply early: {finish_reason}.")
        return reply, get_token_logprobs(choice)

    def _build_logprob_fields(self) -> dict[str, Any]:
        return (
            {"logprobs": True, "top_logprobs": self.capabilities.top_logprobs} if self.capabilities.top_logprobs else {}
        )

    def _generate_reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        fields = self._build_logprob_fields() if request.watch else {}
        if request.temperature:
            fields |= {"temperature": request.temperature, "seed": request.seed}
        if request.grammar:
            fields |= DIALECTS[self.capabilities.dialect or ""](request.grammar)
        elif request.stop:
            fields["stop"] = [request.stop]
        reply, tokens = self._send_prompt(request.prompt, request.max_tokens, on_text, **fields)
        answer = strip_thinking(reply.text)
        if request.grammar and reply.status == "ok" and not matches_grammar(request.grammar, answer):
            return replace(reply, status="error", message="The server did not keep to the grammar.")
        watched = []
        for token in tokens:
            if (word := token["token"].strip().lower()) in request.watch:
                logprobs = _get_word_logprobs(token, request.watch)
                if len(logprobs) == len(request.watch):
                    watched.append((word, math.exp(logprobs[word]) / sum(map(math.exp, logprobs.values()))))
                else:  # do not report an earlier occurrence's probability for this one
                    watched = [pair for pair in watched if pair[0] != word]
        return replace(reply, watched=tuple(watched))

    def _score_answers(self, prompt: str, answers: tuple[str, ...]) -> Reply:
        """Score `answers` by the top first tokens, or, if those include none of them, by the generated choice."""
        prompt += f"\nAnswer with one word: {' or '.join(answers)}."
        if self.capabilities.top_logprobs:
            reply, tokens = self._send_prompt(prompt, 1, **self._build_logprob_fields())
            if reply.status not in ("ok", "truncated"):
                return reply
            if tokens and (logprobs := _get_word_logprobs(tokens[0], answers)):
                min_logprob = min(candidate["logprob"] for candidate in tokens[0]["top_logprobs"])
                scores = tuple(logprobs.get(answer, min_logprob) for answer in answers)
                caveat = None if len(logprobs) == len(answers) else NO_CONFIDENCE
                return replace(reply, text="", status="ok", message=None, scores=scores, caveat=caveat)
        choices = "|".join(map(re.escape, answers))
        reply = self._generate_reply(Request(prompt, 16, grammar=choices if self.capabilities.dialect else None))
        if reply.status not in ("ok", "truncated"):
            return reply
        match = re.match(rf"\W*({choices})\b(?! or )", strip_thinking(reply.text), re.IGNORECASE)
        if not match:
            return replace(reply, status="unparsable", message=f"The reply is not one of: {', '.join(answers)}.")
        scores = tuple(0 if answer.lower() == match[1].lower() else _UNCHOSEN_SCORE for answer in answers)
        return replace(reply, status="ok", message=None, scores=scores, caveat=NO_CONFIDENCE)


def _get_word_logprobs(token: dict[str, Any], words: Sequence[str]) -> dict[str, float]:
    """Return the log-probability of each of `words` among the top candidates of `token`, ignoring case and spaces."""
    totals: dict[str, float] = {}
    for candidate in token.get("top_logprobs") or ():
        for word in (word for word in words if word.lower() == candidate["token"].strip().lower()):
            totals[word] = totals.get(word, 0) + math.exp(candidate["logprob"] or 0)
    return {word: math.log(total) for word, total in totals.items() if total}
