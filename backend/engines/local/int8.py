"""T5 in int8 on a CPU through CTranslate2: scoring and greedy decoding, at twice torch's speed or more."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
from filelock import FileLock
from platformdirs import user_cache_path

from whenwhy.backend.atomic import create_directory
from whenwhy.backend.engines.integrity import list_weight_files
from whenwhy.backend.engines.local.loading import ModelFiles
from whenwhy.backend.engines.local.sequence import SequenceState
from whenwhy.backend.engines.protocols import Notify

_MAX_BATCH_TOKENS = 1280
"""In a larger batch the buffers are too large for the allocator to reuse, and page faults halve the speed."""


def convert_to_int8(files: ModelFiles, model: str, notify: Notify) -> Path:
    """Return the directory of the int8 copy of `files`, converting them on first use."""
    weights = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in list_weight_files(files.base)]
    name = hashlib.sha256(repr((weights, files.revision)).encode()).hexdigest()[:16]
    directory = user_cache_path("whenwhy", appauthor=False, ensure_exists=True) / f"int8-{name}"

    class Converter(ctranslate2.converters.TransformersConverter):  # type: ignore[misc]
        def load_model(self, *_: Any, **__: Any) -> Any:
            return files.load_network(torch.device("cpu"), torch.bfloat16)  # with any adapter merged in

    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            notify(f"Making an int8 copy of {model}, once", 0, 0)
            with create_directory(directory) as staged:
                Converter(str(files.base)).convert(str(staged), quantization="int8_float32", force=True)
    return directory


def _convert_logits(logits: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(logits)).flatten()


def _compute_batch_size(prompts: Sequence[list[int]]) -> int:
    return max(1, _MAX_BATCH_TOKENS // max(map(len, prompts)))


class Int8Decoder:
    """A `Decoder` for a converted T5. It supports neither grammars nor sampling."""

    def __init__(self, directory: Path, tokenizer: Any) -> None:
        self._model = ctranslate2.Translator(str(directory), compute_type="int8", intra_threads=torch.get_num_threads())
        self._convert_ids_to_tokens: Callable[[list[int]], list[str]] = tokenizer.convert_ids_to_tokens

    def generate(self, states: Sequence[SequenceState], on_step: Callable[[], None]) -> None:
        """Decode greedily until each of `states` has finished."""
        batch_size = _compute_batch_size([state.prompt for state in states])
        for start in range(0, len(states), batch_size):
            self._generate_batch(states[start : start + batch_size], on_step)

    def _generate_batch(self, states: Sequence[SequenceState], on_step: Callable[[], None]) -> None:
        errors: list[Exception] = []

        def handle_token(result: Any) -> bool:
            """This runs on CTranslate2's thread, from which an exception would not come back."""
            state = states[result.batch_id]
            if not errors and not state.status:
                try:
                    state.append_token(result.token_id)
                    on_step()
                except Exception as error:
                    errors.append(error)
            return bool(errors or state.status)

        on_step()
        limit = max(state.limit for state in states)
        results = self._translate_batch(
            [state.prompt for state in states], max_decoding_length=limit, callback=handle_token
        )
        if errors:
            raise errors[0]
        for state, result in zip(states, results, strict=True):
            for token, logits in zip(state.output, result.logits[0], strict=False):
                state.record_watched_token(token, _convert_logits(logits))

    def score(
        self, prompts: Sequence[list[int]], answers: Sequence[list[int]], on_step: Callable[[], None]
    ) -> list[list[float]]:
        """Return the log-probability of each of `answers` after each of `prompts`."""
        batch_size = _compute_batch_size(prompts)
        scores: list[list[float]] = []
        for start in range(0, len(prompts), batch_size):
            on_step()
            if all(len(answer) == 1 for answer in answers):  # one forward pass scores all answers
                for result in self._translate_batch(prompts[start : start + batch_size], max_decoding_length=1):
                    log_probabilities = _convert_logits(result.logits[0][0]).log_softmax(dim=0)
                    scores.append([float(log_probabilities[token]) for [token] in answers])
                continue
            targets = [self._convert_ids_to_tokens(answer) for answer in answers]
            for prompt in prompts[start : start + batch_size]:
                results = self._model.score_batch(
                    [self._convert_ids_to_tokens(prompt)] * len(targets), targets, max_input_length=0
                )
                scores.append([sum(result.log_probs[:-1]) for result in results])  # the last is the end token's
        return scores

    def _translate_batch(self, prompts: Sequence[list[int]], **settings: Any) -> Any:
        sources = [self._convert_ids_to_tokens(prompt) for prompt in prompts]
        return self._model.translate_batch(
            sources, beam_size=1, return_logits_vocab=True, min_decoding_length=0, max_input_length=0, **settings
        )
