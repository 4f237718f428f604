"""The decoding state of one reply: its grammar constraint, sampling and stop conditions."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any, Literal

import llguidance.hf
import torch
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
from tokenizers.decoders import Metaspace

from whenwhy.backend.engines.protocols import Request
from whenwhy.backend.errors import UserError


def build_grammar_vocabulary(tokenizer: Any, size: int, end_tokens: list[int]) -> LLTokenizer:
    """Convert `tokenizer` to llguidance's form, padded to the model's vocabulary `size`."""
    size = max(size, len(tokenizer))
    if isinstance(getattr(tokenizer, "decoder", None), Metaspace):
        return LLTokenizer(TokenizerWrapper(_SentencePieceVocabulary(tokenizer, size)), eos_token=end_tokens)
    try:
        return llguidance.hf.from_tokenizer(tokenizer, n_vocab=size, eos_token=end_tokens)
    except ValueError:
        raise UserError("This model's tokenizer cannot be held to a grammar. Turn the grammar option off.") from None


class _SentencePieceVocabulary:
    """A SentencePiece vocabulary with no byte fallback, such as T5's, which llguidance does not read itself."""

    bos_token_id = None

    def __init__(self, tokenizer: Any, size: int) -> None:
        self.eos_token_id = tokenizer.eos_token_id
        self.special_token_ids = [*tokenizer.all_special_ids, *range(len(tokenizer), size)]
        pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        self.tokens = [piece.replace("▁", " ").encode() for piece in pieces] + [b"<unused>"] * (size - len(pieces))
        self._model = tokenizer.backend_tokenizer.model

    def __call__(self, text: str) -> list[int]:
        return [token.id for token in self._model.tokenize(text.replace(" ", "▁"))]


class SequenceState:
    """The tokens of one prompt and its reply. `status` is None until the reply has finished."""

    def __init__(
        self,
        request: Request,
        prompt: list[int],
        *,
        max_new_tokens: int,
        tokenizer: Any,
        end_tokens: Collection[int],
        vocabulary: LLTokenizer | None,
    ) -> None:
        self.prompt = prompt
        self.output: list[int] = []
        self.status: Literal["ok", "truncated", "error"] | None = None
        self.message: str | None = None
        self.watched: list[tuple[str, float]] = []
        self.limit = min(request.max_tokens, max_new_tokens)
        self._request, self._tokenizer, self._end_tokens = request, tokenizer, end_tokens
        self._rng = torch.Generator().manual_seed(request.seed)
        self._matcher = None
        if request.grammar and vocabulary:
            pattern = request.grammar
            if "\n" not in tokenizer.decode(tokenizer.encode("a\nb")):  # T5 has no line break, or indentation
                pattern = " ?" + re.sub(r"\n *", " ", pattern).strip()
            self._matcher = LLMatcher(vocabulary, LLMatcher.grammar_from_regex(pattern), log_level=0)
            self._check_grammar()

    @property
    def text(self) -> str:
        text: str = self._tokenizer.decode(self.output, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return text

    def sample_token(self, logits: torch.Tensor) -> int:
        """Select the next token from `logits`, which must be on the CPU, then append and return it."""
        if self._matcher:
            allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
            logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        if self._request.temperature:
            probabilities = torch.softmax(logits.float() / self._request.temperature, dim=0)
            token = int(torch.multinomial(probabilities, 1, generator=self._rng))
        else:
            token = int(logits.float().numpy().argmax())
        self.record_watched_token(token, logits)
        self.append_token(token)
        return token

    def record_watched_token(self, token: int, logits: torch.Tensor) -> None:
        """If `token` is a watched word, record its probability, normalized over all the watched words."""
        if word := next((word for word, tokens in self._watched_tokens.items() if token in tokens), None):
            weights = {other: logits[tokens].float().logsumexp(dim=0) for other, tokens in self._watched_tokens.items()}
            self.watched.append(
                (word, float((weights[word] - torch.stack([*weights.values()]).logsumexp(dim=0)).exp()))
            )

    @cached_property
    def _watched_tokens(self) -> dict[str, list[int]]:
        """The tokens of each watched word. Empty unless every one of them has a token of its own."""

        def list_word_tokens(word: str) -> list[int]:
            forms = (prefix + form for form in (word, word.title(), word.upper()) for prefix in ("", " "))
            encoded = (self._tokenizer.encode(form, add_special_tokens=False) for form in forms)
            return sorted({pieces[0] for pieces in encoded if len(pieces) == 1})

        tokens_by_word = {word: list_word_tokens(word) for word in self._request.watch}
        return tokens_by_word if all(tokens_by_word.values()) else {}

    def append_forced_tokens(self) -> list[int]:
        """Append and return the tokens that the grammar forces, which need no forward pass of their own."""
        start = len(self.output)
        for token in self._matcher.compute_ff_tokens() if self._matcher and not self.status else ():
            if not self.status:
                self.append_token(token)
        return self.output[start:]

    def draft_tokens(self, max_count: int) -> list[int]:
        """Return up to `max_count` draft tokens by n-gram lookup. Narratives mostly repeat their events' text."""
        history = self.prompt + self.output
        for length in (3, 2):
            suffix = history[-length:]
            for end in range(len(history) - 1, length - 1, -1):
                if history[end - 1] == suffix[-1] and history[end - length : end] == suffix:
                    return history[end : end + min(max_count, self.limit - len(self.output))]
        return []

    def append_token(self, token: int) -> None:
        """Append `token`, and set `status` if that ends the reply."""
        if self._matcher:
            self._matcher.consume_token(token)
        if token in self._end_tokens:
            self.status = "ok"
        else:
            self.output.append(token)
            stop = self._request.stop
            if stop and stop in self._tokenizer.decode(self.output[-len(stop) :]):
                self.status = "ok"
        self._check_grammar()
        if not self.status and len(self.output) >= self.limit:
            self.status, self.message = "truncated", f"The reply was cut off after {self.limit:,} tokens."

    def _check_grammar(self) -> None:
        if self._matcher and self._matcher.is_error():
            reason = self._matcher.get_error().strip().splitlines()[0]
            self.status, self.message = "error", f"This model cannot follow the grammar: {reason}"
        elif self._matcher and self._matcher.is_stopped():
            self.status = "ok"
