"""Batched decoding for any model that transformers can run: encoder-decoders, sliding windows, hybrids."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from whenwhy.backend.engines.local.sequence import SequenceState


class PaddedDecoder:
    """A `Decoder` that pads each batch and uses transformers' `generate`."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._is_causal = not model.config.is_encoder_decoder
        # `SequenceState` selects each token, so a checkpoint's sampling, penalties and beams must not apply.
        start_token = model.generation_config.decoder_start_token_id
        model.generation_config = GenerationConfig(decoder_start_token_id=start_token, pad_token_id=0)

    def generate(self, states: Sequence[SequenceState], on_step: Callable[[], None]) -> None:
        """Decode until each of `states` has finished."""

        def select_tokens(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            on_step()
            tokens = [
                0 if state.status else state.sample_token(row) for state, row in zip(states, scores.cpu(), strict=True)
            ]
            index = torch.tensor(tokens, device=scores.device)[:, None]
            return torch.full_like(scores, -torch.inf).scatter_(1, index, 0.0)

        def is_finished(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([bool(state.status) for state in states], device=ids.device)

        self._model.generate(
            **self._pad_batch([state.prompt for state in states], "left" if self._is_causal else "right"),
            max_new_tokens=max(state.limit for state in states),
            logits_processor=[select_tokens],
            stopping_criteria=[is_finished],
        )

    def score(
        self, prompts: Sequence[list[int]], answers: Sequence[list[int]], on_step: Callable[[], None]
    ) -> list[list[float]]:
        """Return the log-probability of each of `answers` after each of `prompts`."""
        on_step()
        scores = iter(self._score_pairs([prompt for prompt in prompts for _ in answers], [*answers] * len(prompts)))
        return [[next(scores) for _ in answers] for _ in prompts]

    def _score_pairs(self, prompts: Sequence[list[int]], answers: Sequence[list[int]]) -> list[float]:
        if self._is_causal:
            sequences = [prompt + answer for prompt, answer in zip(prompts, answers, strict=True)]
            logits = self._model(**self._pad_batch(sequences, "right"), use_cache=False).logits
            starts = [len(prompt) - 1 for prompt in prompts]
        else:
            distinct = {prompt: index for index, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
            inputs = self._pad_batch([list(prompt) for prompt in distinct], "right")
            rows = [distinct[tuple(prompt)] for prompt in prompts]
            encoded = self._model.get_encoder()(**inputs).last_hidden_state[rows]
            start_token = self._model.generation_config.decoder_start_token_id
            logits = self._model(
                encoder_outputs=(encoded,),
                attention_mask=inputs["attention_mask"][rows],
                decoder_input_ids=self._pad_batch([[start_token, *answer[:-1]] for answer in answers], "right")[
                    "input_ids"
                ],
                use_cache=False,
            ).logits
            starts = [0] * len(prompts)
        return [
            float(row[start : start + len(answer)].float().log_softmax(dim=1)[range(len(answer)), answer].sum())
            for row, start, answer in zip(logits, starts, answers, strict=True)
        ]

    def _pad_batch(self, sequences: Sequence[list[int]], side: str) -> dict[str, torch.Tensor]:
        rows = [torch.tensor(sequence) for sequence in sequences]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side=side).to(self._model.device)
        return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
