"""Batched decoding for causal models, with the whole batch packed into one sequence.

Prompts share their demonstrations, and often their passage. A padded batch would hold and read those once for every
row. Here each token is stored once for the consecutive rows that share it, and an attention mask limits each row to
its own tokens. Rows can then take different numbers of tokens per step, so forced and draft tokens need no extra pass.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import torch
from transformers import Cache, DynamicCache, DynamicLayer

from whenwhy.backend.engines.local import onednn
from whenwhy.backend.engines.local.sequence import SequenceState

Token = tuple[int, int, int, int]
"""A token id, its position, and the first and last row that it belongs to."""
_EVERY_ROW, _NO_ROW = (0, 2**31), (0, -1)
_DRAFT_TOKENS_PER_STEP = 8
_LONG_PASS_TOKENS = 64
"""On a CPU, a pass over more tokens can take seconds, so it can be cancelled at every layer."""


def uses_sdpa(config: Any) -> bool:
    """Return whether `config` selects torch's SDPA attention.

    transformers has no public getter. Without its private attribute this returns False, and `PaddedDecoder` is used.
    """
    return getattr(config, "_attn_implementation", None) == "sdpa"


def can_pack(model: Any) -> bool:
    """Return whether every layer of `model` is full attention that accepts a custom mask and positions."""
    return (
        not model.config.is_encoder_decoder
        and model.is_backend_compatible()
        and uses_sdpa(model.config)
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
    )


def _compute_capacity(token_count: int) -> int:
    """Round `token_count` up to a multiple of 256."""
    return token_count + -token_count % 256


class _PreallocatedLayer(DynamicLayer):  # type: ignore[misc]
    """A KV cache layer that writes into preallocated buffers, whereas its parent copies everything at every step.

    Attention gets the whole buffer, which is contiguous and keeps its shape for many steps. The mask hides the
    rest.
    """

    _buffers: Sequence[torch.Tensor] = ()

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Sequence[torch.Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        start = self.get_seq_length()
        end = start + keys.shape[2]
        if not self._buffers or self._buffers[0].shape[2] != _compute_capacity(end):
            old_buffers = self._buffers
            self._buffers = [
                new_states.new_zeros(*new_states.shape[:2], _compute_capacity(end), new_states.shape[3])
                for new_states in (keys, values)
            ]
            for buffer, old_buffer in zip(self._buffers, old_buffers, strict=False):
                buffer[:, :, :start] = old_buffer[:, :, :start]
        for buffer, new_states in zip(self._buffers, (keys, values), strict=True):
            buffer[:, :, start:end] = new_states
        self.keys, self.values = (buffer[:, :, :end] for buffer in self._buffers)
        return self._buffers

    def retain_tokens(self, start: int, indexes: torch.Tensor) -> None:
        """Of the tokens from `start` on, keep only those at `indexes`."""
        for states in (self.keys, self.values):
            states[:, :, start : start + len(indexes)] = states[:, :, indexes.to(states.device)]
        self.crop(start + len(indexes) - self.get_seq_length())


class _CancellableCache(Cache):  # type: ignore[misc]
    """A KV cache that calls `on_step` at every layer."""

    on_step: Callable[[], None] | None = None

    def update(self, *states: Any, **kwargs: Any) -> Any:
        if self.on_step:
            self.on_step()
        return super().update(*states, **kwargs)


class PackedDecoder:
    """A `Decoder` with prefix sharing and speculative decoding, for models that satisfy `can_pack`."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._chunk_size = 256 if model.device.type == "cpu" else 2048
        self._is_optimized = False
        self.clear_cache()

    def clear_cache(self) -> None:
        """Discard the KV cache, including the shared prefix."""
        self._cache = _CancellableCache(layer_class_to_replicate=_PreallocatedLayer)
        self._prefix: list[int] = []
        """The shared tokens at the start of the cache. They are kept between batches."""
        self._row_ranges = torch.empty(0, 2, dtype=torch.long)
        """For each token in the cache, its first and last row."""

    def generate(self, states: Sequence[SequenceState], on_step: Callable[[], None]) -> None:
        """Decode until each of `states` has finished."""
        for state in states:
            state.append_forced_tokens()
        self._cache_shared_prefix([state.prompt for state in states], on_step)
        tokens = _build_prefix_tree([state.prompt[:-1] for state in states], len(self._prefix))[0]
        cached_lengths = [len(state.prompt) - 1 for state in states]
        while active_rows := [row for row, state in enumerate(states) if not state.status]:
            # A step is bound by reading the weights, so with few rows a few draft tokens cost almost nothing.
            drafts = {row: states[row].draft_tokens(_DRAFT_TOKENS_PER_STEP // len(active_rows)) for row in active_rows}
            logit_indexes: list[int] = []
            for row in active_rows:
                sequence = states[row].prompt + states[row].output + drafts[row]
                tokens += [(sequence[index], index, row, row) for index in range(cached_lengths[row], len(sequence))]
                logit_indexes += range(len(tokens) - len(drafts[row]) - 1, len(tokens))
                cached_lengths[row] = len(sequence)
            self._evict_masked_tokens(active_rows)
            cache_offset = len(self._row_ranges)
            logits = self._forward_tokens(tokens, logit_indexes, on_step)
            index, tokens = 0, []
            for row in active_rows:
                rejected_count = len(drafts[row]) - _verify_draft(states[row], drafts[row], logits[index:])
                index += len(drafts[row]) + 1
                end = cache_offset + logit_indexes[index - 1] + 1
                self._row_ranges[end - rejected_count : end] = torch.tensor(_NO_ROW)
                cached_lengths[row] -= rejected_count
                states[row].append_forced_tokens()

    def score(
        self, prompts: Sequence[list[int]], answers: Sequence[list[int]], on_step: Callable[[], None]
    ) -> list[list[float]]:
        """Return the log-probability of each of `answers` after each of `prompts`."""
        self._cache_shared_prefix(prompts, on_step)
        rows = [(prompt, answer) for prompt in prompts for answer in answers]
        tokens, indexes = _build_prefix_tree([prompt + answer[:-1] for prompt, answer in rows], len(self._prefix))
        answer_indexes = [row_indexes[-len(answer) :] for row_indexes, (_, answer) in zip(indexes, rows, strict=True)]
        logit_indexes = sorted({index for row_answer_indexes in answer_indexes for index in row_answer_indexes})
        logits = self._forward_tokens(tokens, logit_indexes, on_step)
        log_probabilities = {
            index: row.float().log_softmax(dim=0) for index, row in zip(logit_indexes, logits, strict=True)
        }
        scores = (
            sum(float(log_probabilities[index][token]) for index, token in zip(row_answer_indexes, answer, strict=True))
            for row_answer_indexes, (_, answer) in zip(answer_indexes, rows, strict=True)
        )
        return [[next(scores) for _ in answers] for _ in prompts]

    def _cache_shared_prefix(self, prompts: Sequence[list[int]], on_step: Callable[[], None]) -> None:
        """Make the cache hold exactly the common prefix of `prompts`, reusing that of the previous batch."""
        if not self._is_optimized:
            onednn.optimize_for_onednn(self._model, on_step)
            self._is_optimized = True
        shared = prompts[0][: _count_common_prefix([prompt[:-1] for prompt in prompts])]
        reused_length = _count_common_prefix([shared, self._prefix])
        for layer in self._cache.layers:  # after a cancelled pass, the layers differ in length
            layer.crop(reused_length - layer.get_seq_length())
        self._prefix, self._row_ranges = shared[:reused_length], self._row_ranges[:reused_length]
        self._forward_tokens(
            [(shared[position], position, *_EVERY_ROW) for position in range(reused_length, len(shared))], [], on_step
        )
        self._prefix = shared

    def _evict_masked_tokens(self, active_rows: list[int]) -> None:
        """Evict finished rows and rejected drafts once they are a tenth of the cache: masked tokens still cost time."""
        start, rows = len(self._prefix), torch.tensor(active_rows)
        row_ranges = self._row_ranges[start:]
        is_visible = ((row_ranges[:, :1] <= rows) & (rows <= row_ranges[:, 1:])).any(dim=1)
        if (~is_visible).sum() * 10 > len(self._row_ranges):
            for layer in self._cache.layers:
                layer.retain_tokens(start, start + is_visible.nonzero()[:, 0])
            self._row_ranges = torch.cat([self._row_ranges[:start], row_ranges[is_visible]])

    def _forward_tokens(
        self, tokens: list[Token], logit_indexes: list[int], on_step: Callable[[], None]
    ) -> torch.Tensor:
        """Run the model on `tokens`, appending them to the cache, and return the logits at `logit_indexes`."""
        device, logits = self._model.device, []
        for start in range(0, len(tokens), self._chunk_size):
            on_step()
            chunk = torch.tensor(tokens[start : start + self._chunk_size])
            ids, positions = chunk[:, :2].T.contiguous()
            self._row_ranges = torch.cat([self._row_ranges, chunk[:, 2:]])
            (first, last), chunk_ranges = self._row_ranges.to(device).T, chunk[:, 2:].to(device)
            visible = ((first <= chunk_ranges[:, :1]) & (chunk_ranges[:, 1:] <= last)).tril(len(first) - len(ids))
            mask = torch.full(
                (len(ids), _compute_capacity(len(first))), -torch.inf, dtype=self._model.dtype, device=device
            )
            mask[:, : len(first)].masked_fill_(visible, 0)
            chunk_indexes = [index - start for index in logit_indexes if start <= index < start + len(ids)]
            self._cache.on_step = on_step if len(ids) > _LONG_PASS_TOKENS else None
            output = self._model(
                input_ids=ids[None].to(device),
                position_ids=positions[None].to(device),
                attention_mask=mask[None, None],
                cache=self._cache,
                use_cache=True,
                logits_to_keep=torch.tensor(chunk_indexes, dtype=torch.long, device=device),
            )
            logits.append(output.logits[0].cpu())
        return torch.cat(logits) if logits else torch.empty(0)


def _build_prefix_tree(sequences: Sequence[list[int]], start: int) -> tuple[list[Token], list[list[int]]]:
    """Return the tokens from `start` on, with consecutive rows' common prefixes merged, and each row's indexes."""
    tokens: list[Token] = []
    indexes: list[list[int]] = []
    for row, sequence in enumerate(sequences):
        shared = indexes[-1][: _count_common_prefix([sequence[start:], sequences[row - 1][start:]])] if row else []
        for index in shared:
            tokens[index] = (*tokens[index][:3], row)
        new_positions = range(start + len(shared), len(sequence))
        indexes.append([*shared, *range(len(tokens), len(tokens) + len(new_positions))])
        tokens += [(sequence[position], position, row, row) for position in new_positions]
    return tokens, indexes


def _verify_draft(state: SequenceState, drafts: list[int], logits: torch.Tensor) -> int:
    """Sample tokens while they equal `drafts`, and return the number of draft tokens accepted."""
    for index, draft_token in enumerate(drafts):
        if state.sample_token(logits[index]) != draft_token or state.status:
            return index
    state.sample_token(logits[len(drafts)])
    return len(drafts)


def _count_common_prefix(sequences: Sequence[list[int]]) -> int:
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False)))
