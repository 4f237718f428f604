"""The local engine: a transformers model in this process."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any, Protocol, TypeVar

import torch
from llguidance import LLTokenizer

from whenwhy.backend.engines.control_tokens import escape_control_tokens
from whenwhy.backend.engines.local.hardware import InsufficientMemoryError, is_out_of_memory
from whenwhy.backend.engines.local.loading import ModelFiles
from whenwhy.backend.engines.local.packed import PackedDecoder, can_pack
from whenwhy.backend.engines.local.padded import PaddedDecoder
from whenwhy.backend.engines.local.sequence import SequenceState, build_grammar_vocabulary
from whenwhy.backend.engines.protocols import Reply, Request, Stream

_REPLY_CACHE_SIZE = 5000
_MAX_BATCH_MULTIPLIER = 5
_MIN_REPLY_TOKENS = 32
"""A prompt that leaves fewer tokens than this for the reply is too long."""
_T5_CONTEXT_LENGTH = 1024
"""T5's positions are relative, so the 512 in its tokenizer's settings is no hard limit."""
Key = TypeVar("Key", bound=Hashable)


class Decoder(Protocol):
    """Runs batches of tokenized prompts. It calls `on_step` between forward passes, which may raise to cancel."""

    def generate(self, states: Sequence[SequenceState], on_step: Callable[[], None]) -> None: ...

    def score(
        self, prompts: Sequence[list[int]], answers: Sequence[list[int]], on_step: Callable[[], None]
    ) -> list[list[float]]: ...


class LocalEngine:
    """A `Generator` and `Scorer` that tokenizes and batches prompts, caches replies, and delegates to a `Decoder`."""

    max_concurrent_batches = 1

    def __init__(
        self,
        model: str,
        files: ModelFiles,
        load_network: Callable[[], Any],
        device: torch.device,
        batch_size: int,
        int8_decoder: Decoder | None = None,
        *,
        reuse: bool = True,
    ) -> None:
        """With an `int8_decoder`, `load_network` is called only for what that cannot do: grammars and sampling."""
        self.name = "local-int8" if int8_decoder else "local"
        self.model, self.revision, self.batch_size = model, files.revision, batch_size
        self.traits: Mapping[str, str] = files.traits
        self._load_network, self._device, self._int8_decoder = load_network, device, int8_decoder
        self._tokenizer = files.load_tokenizer()
        config = files.load_config()
        self._config, self._is_causal = config.get_text_config(), not config.is_encoder_decoder
        end_tokens = None if int8_decoder else load_network().generation_config.eos_token_id
        end_tokens = [self._tokenizer.eos_token_id, *(end_tokens if isinstance(end_tokens, list) else [end_tokens])]
        self._end_tokens = [token for token in dict.fromkeys(end_tokens) if token is not None]
        tokenizer_limit = self._tokenizer.model_max_length
        if config.model_type == "t5":
            tokenizer_limit = max(tokenizer_limit, _T5_CONTEXT_LENGTH)
        self._context_length: int = getattr(self._config, "max_position_embeddings", None) or tokenizer_limit
        self._reuse = reuse
        self._reply_cache: dict[Hashable, Reply] = {}
        self._lock = threading.Lock()  # a run on a server may use a local model from several threads

    @cached_property
    def _decoder(self) -> Decoder:
        network = self._load_network()
        return PackedDecoder(network) if can_pack(network) else PaddedDecoder(network)

    def generate(self, requests: Sequence[Request], stream: Stream | None = None) -> list[Reply]:
        """Return a reply to each of `requests`. `stream` receives partial text."""
        return self._get_or_compute_replies(
            requests, lambda uncached: self._generate_replies(uncached, stream), lambda request: request.reuse
        )

    def score(
        self, prompts: Sequence[str], answers: Sequence[str], stream: Stream | None = None, *, plain: bool = False
    ) -> list[Reply]:
        """Score each of `answers` after each prompt. Scores are deterministic, so they are always cacheable."""
        keys = [(prompt, tuple(answers), plain) for prompt in prompts]
        return self._get_or_compute_replies(
            keys, lambda uncached: self._score_answers([key[0] for key in uncached], answers, stream, plain)
        )

    def _get_or_compute_replies(
        self,
        keys: Sequence[Key],
        compute_replies: Callable[[list[Key]], list[Reply]],
        is_cacheable: Callable[[Key], bool] = bool,
    ) -> list[Reply]:
        """Return each key's cached reply, or one from `compute_replies`, which is cached if `is_cacheable`."""
        with self._lock:
            uncached_keys = [key for key in dict.fromkeys(keys) if key not in self._reply_cache]
            computed = dict(zip(uncached_keys, compute_replies(uncached_keys), strict=True))
            replies = [computed.get(key) or self._reply_cache[key] for key in keys]
            self._reply_cache |= {
                key: replace(computed[key], seconds=0) for key in uncached_keys if self._reuse and is_cacheable(key)
            }
            for expired_key in list(self._reply_cache)[:-_REPLY_CACHE_SIZE]:
                del self._reply_cache[expired_key]
            return replies

    def _generate_replies(self, requests: Sequence[Request], stream: Stream | None) -> list[Reply]:
        def generate_batch(rows: list[int]) -> list[Reply]:
            states = [self._create_sequence(requests[row], prompts[row][1]) for row in rows]
            decoder.generate(states, lambda: stream(states[0].text) if stream else None)
            return [
                Reply(
                    prompts[row][0],
                    state.text,
                    state.status or "truncated",
                    state.message,
                    len(state.prompt),
                    len(state.output),
                    watched=tuple(state.watched),
                )
                for row, state in zip(rows, states, strict=True)
            ]

        is_unconstrained_greedy = not any(request.grammar or request.temperature for request in requests)
        decoder = self._int8_decoder if self._int8_decoder and is_unconstrained_greedy else self._decoder
        prompts = [self._encode_prompt(request.prompt) for request in requests]
        # A packed batch holds a prompt once however often it is sampled, so it can take more rows.
        samples_per_prompt = (
            len(prompts) // (len({text for text, _ in prompts}) or 1) if isinstance(decoder, PackedDecoder) else 1
        )
        batch_size = self.batch_size * min(samples_per_prompt, _MAX_BATCH_MULTIPLIER)
        return self._run_batches(
            decoder,
            prompts,
            [min(request.max_tokens, _MIN_REPLY_TOKENS) for request in requests],
            generate_batch,
            batch_size,
        )

    def _score_answers(
        self, prompts: Sequence[str], answers: Sequence[str], stream: Stream | None, plain: bool
    ) -> list[Reply]:
        def score_batch(rows: list[int]) -> list[Reply]:
            scores = decoder.score(
                [encoded[row][1] for row in rows], answer_tokens, lambda: stream("") if stream else None
            )
            return [
                Reply(encoded[row][0], prompt_tokens=len(encoded[row][1]), scores=tuple(row_scores))
                for row, row_scores in zip(rows, scores, strict=True)
            ]

        decoder, plain = self._int8_decoder or self._decoder, plain or not self._tokenizer.chat_template
        prefix = " " if self._is_causal and plain else ""
        answer_tokens = [self._tokenizer.encode(prefix + answer, add_special_tokens=False) for answer in answers]
        encoded = [self._encode_prompt(prompt, plain=plain) for prompt in prompts]
        batch_size = self.batch_size * (4 if self._int8_decoder else 1)  # Int8Decoder splits batches by token count
        return self._run_batches(
            decoder, encoded, [max(map(len, answer_tokens))] * len(prompts), score_batch, batch_size
        )

    def _encode_prompt(self, prompt: str, *, plain: bool = False) -> tuple[str, list[int]]:
        """Return the model's input text and its tokens. Control tokens in `prompt` are escaped."""
        if self._tokenizer.chat_template:  # a template's markers need not be special tokens of the tokenizer
            prompt = escape_control_tokens(prompt)
        for control_token in self._control_tokens:
            prompt = prompt.replace(control_token, f"{control_token[0]} {control_token[1:]}")
        if plain or not self._tokenizer.chat_template:
            return prompt, self._tokenizer.encode(prompt, verbose=False)
        text = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return text, self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    @cached_property
    def _control_tokens(self) -> list[str]:
        return [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        return build_grammar_vocabulary(self._tokenizer, self._config.vocab_size, self._end_tokens)

    def _create_sequence(self, request: Request, prompt: list[int]) -> SequenceState:
        return SequenceState(
            request,
            prompt,
            max_new_tokens=self._context_length - len(prompt) if self._is_causal else self._context_length,
            tokenizer=self._tokenizer,
            end_tokens=self._end_tokens,
            vocabulary=self._vocabulary if request.grammar else None,
        )

    def _run_batches(
        self,
        decoder: Decoder,
        prompts: list[tuple[str, list[int]]],
        reply_lengths: list[int],
        run_batch: Callable[[list[int]], list[Reply]],
        batch_size: int,
    ) -> list[Reply]:
        """Reject the prompts that are too long, and run the rest in batches, halving `batch_size` when out of
        memory.

        Packed batches are sorted to share prefixes, and padded batches by length.
        """
        replies: dict[int, Reply] = {}
        for row, (text, tokens) in enumerate(prompts):
            required_length = len(tokens) + reply_lengths[row] if self._is_causal else len(tokens)
            if required_length > self._context_length:
                message = (
                    f"The prompt has {len(tokens):,} tokens, and {self.model} takes {self._context_length:,}"
                    f"{' with its reply' if self._is_causal else ''}. "
                    "Use fewer shots, a shorter input or a model with a longer context."
                )
                replies[row] = Reply(text, status="too_long", message=message, prompt_tokens=len(tokens))
        sort_keys = [tokens if isinstance(decoder, PackedDecoder) else [len(tokens)] for _, tokens in prompts]
        pending_rows = sorted(set(range(len(prompts))) - replies.keys(), key=sort_keys.__getitem__)
        while rows := pending_rows[:batch_size]:
            start = perf_counter()
            try:
                with torch.inference_mode():
                    batch = run_batch(rows)
            except (RuntimeError, MemoryError) as error:
                if isinstance(decoder, PackedDecoder):  # the only decoder that keeps a KV cache between batches
                    decoder.clear_cache()
                if not is_out_of_memory(error):
                    raise
                if len(rows) == 1:
                    raise InsufficientMemoryError(self.model, self._device) from None
                batch_size = len(rows) // 2
                continue
            seconds = round((perf_counter() - start) / len(rows), 3)
            replies |= {row: replace(reply, seconds=seconds) for row, reply in zip(rows, batch, strict=True)}
            del pending_rows[: len(rows)]
        return [replies[row] for row in range(len(prompts))]
