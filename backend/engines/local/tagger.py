"""A named-entity tagger, loaded like any other local model."""

from collections.abc import Mapping
from typing import Any

from transformers import pipeline


class LocalTagger:
    """An `Encoder` that wraps a token-classification pipeline."""

    name, max_concurrent_batches = "local", 1

    def __init__(self, model: str, revision: str | None, network: Any, tokenizer: Any, batch_size: int) -> None:
        self.model, self.revision, self.batch_size = model, revision, batch_size
        self.traits: Mapping[str, str] = {}
        self._pipeline = pipeline(
            "token-classification", network, tokenizer=tokenizer, aggregation_strategy="first", stride=64
        )

    def tag_entities(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        """Return the type and the character span of each entity in `text`."""
        return [(entity["entity_group"], (entity["start"], entity["end"])) for entity in self._pipeline(text)]
