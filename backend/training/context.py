"""Training the time and place model: its labels, its training rows, and the changes between two models."""

import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CONTEXT_KINDS, ContextKind, Labels, Span
from whenwhy.backend.methods.context.pipeline import Values
from whenwhy.backend.methods.context.t5 import Style, build_input, build_target, detect_style
from whenwhy.backend.scoring.context import classify_context_error
from whenwhy.backend.text.windows import EventWindow
from whenwhy.backend.training.comparison import PredictionChange
from whenwhy.backend.training.everyday import load_everyday_records
from whenwhy.backend.training.options import ContextOptions
from whenwhy.backend.training.rows import Row, TrainingRows, bucket_by_length
from whenwhy.backend.training.split import get_passage_key, is_held_out

_CROP_RATE, _TRIM_RATE = 0.6, 0.3
"""With `vary`, the fractions of examples that get a smaller window, and a shorter event."""
_FINAL_CHARACTER = re.compile(r"(?<=[a-z])[a-z]\b|(?<=\b\d{3})\d\b")
_EXCERPT_MARGIN = 80
"""The number of characters shown on each side of an event whose prediction changed."""


@dataclass(frozen=True)
class Example:
    """One event in its window, with the spans of its times and locations."""

    window: EventWindow
    values: tuple[tuple[Span, ContextKind], ...]
    origin: str | None
    """The document's `model_made` value, or None for gold."""

    @property
    def fits_window(self) -> bool:
        start, end = self.window.window
        return all(start <= span[0] and span[1] <= end for span, _ in self.values)

    def get_target_values(self, *, repair: bool) -> Values:
        """Return the values' texts. `repair` fixes those that end early ("8 March 202") or with a full stop."""
        passage, texts = self.window.passage, []
        for (start, end), kind in self.values:
            is_truncated = repair and _FINAL_CHARACTER.match(passage, end)
            text = passage[start : end + 1 if is_truncated else end]
            texts.append((kind, re.sub(r"(?<=\w{4})\.$", "", text) if repair else text))
        return texts


def iterate_examples(records: Iterable[Record]) -> Iterator[Example]:
    """Yield each judged event whose values all have spans in its window. Others would teach hallucination."""
    for record in records:
        labels = record.labels
        for event, span in labels.judged_mentions:
            values = [value for value in labels.context or () if value.event == event.id]
            located = sorted((value.span, value.kind) for value in values if value.span)
            if len(located) == len(values):
                example = Example(
                    EventWindow(record.document.text, span), tuple(located), record.document.meta.get("model_made")
                )
                if example.fits_window:
                    yield example


def build_context_rows(
    records: Sequence[Record], options: ContextOptions, prompts: Mapping[str, str], start_traits: Mapping[str, str]
) -> TrainingRows:
    """Build the rows for `records` and the everyday examples. `start_traits` decides the format if that is `auto`."""
    style = detect_style(options.start, start_traits) if options.format == "auto" else options.format
    if options.everyday_epochs:
        everyday = (r for r in load_everyday_records() if not is_held_out(get_passage_key(r.document.text)))
        records = [*records, *everyday]
    if not (rows := build_schedule(list(iterate_examples(records)), options, style, prompts)):
        raise UserError("All the examples are model-made, and model_made_epochs is 0.")
    return TrainingRows(rows, {"format": style})


def build_schedule(
    examples: Sequence[Example], options: ContextOptions, style: Style, prompts: Mapping[str, str]
) -> list[Row]:
    """Return all rows in training order, with each example's epochs spread evenly through the schedule."""

    def count_epochs(example: Example) -> int:
        if example.origin == "everyday":
            return options.everyday_epochs
        return options.model_made_epochs if example.origin else options.epochs

    rng, batch_size = random.Random(options.seed), options.batch_size
    rounds = ceil(options.steps * batch_size / sum(map(count_epochs, examples))) or 1
    positioned = [
        ((epoch + rng.random()) / count_epochs(example), _vary_example(example, rng) if options.vary else example)
        for example in examples
        for epoch in range(count_epochs(example) * rounds)
    ]
    positioned.sort(key=lambda pair: pair[0])
    scheduled = [example for _, example in positioned[: options.steps * batch_size or None]]
    rows = [
        (build_input(e.window, style, prompts), build_target(e.get_target_values(repair=options.mend), style))
        for e in scheduled
    ]
    return bucket_by_length(rows, batch_size, rng)


def _vary_example(example: Example, rng: random.Random) -> Example:
    """Randomly shorten the event and crop the window, as far as the values still fit."""
    window = example.window
    if rng.random() < _TRIM_RATE:
        words = [word.span() for word in re.compile(r"\S+").finditer(window.passage, *window.event)]
        word_count = rng.randint((len(words) + 1) // 2, len(words))
        first = rng.randint(0, len(words) - word_count)
        window = replace(window, event=(words[first][0], words[first + word_count - 1][1]))
    cropped = replace(window, size=rng.randint(350, 800)) if rng.random() < _CROP_RATE else window
    return next(
        varied
        for varied in (replace(example, window=candidate) for candidate in (cropped, window, example.window))
        if varied.fits_window
    )


def select_context_labels(gold: Labels) -> Labels | None:
    """Return the events and context of `gold`, or None if no event with a span has been judged."""
    selected = Labels(events=gold.events, context=gold.context, context_covers=gold.context_covers)
    return selected if gold.judged_mentions else None


def count_usable_events(records: Sequence[Record]) -> int:
    """Return the number of training examples in `records`."""
    return sum(1 for _ in iterate_examples(records))


def list_context_changes(record: Record, old: Prediction, new: Prediction) -> Iterator[PredictionChange]:
    """Yield a change for each judged event of `record` on which `old` and `new` differ."""
    text, gold = record.document.text, record.labels
    for event, (start, end) in gold.judged_mentions:
        gold_text, old_text, new_text = (_format_context(labels, event.id) for labels in (gold, old.labels, new.labels))
        if old_text != new_text:
            excerpt = (
                f"{text[max(0, start - _EXCERPT_MARGIN) : start]}«{event.text}»{text[end : end + _EXCERPT_MARGIN]}"
            )
            gain = _count_correct_kinds(new.labels, gold, event.id) - _count_correct_kinds(old.labels, gold, event.id)
            yield PredictionChange.from_gain(excerpt, gold_text, old_text, new_text, gain=gain)


def _format_context(labels: Labels, event: str) -> str:
    if event not in labels.judged_events:
        return "(failed)"
    return (
        "; ".join(
            f"{kind}: {', '.join(texts)}" for kind in CONTEXT_KINDS if (texts := labels.get_context_values(event, kind))
        )
        or "none"
    )


def _count_correct_kinds(labels: Labels, gold: Labels, event: str) -> int:
    if event not in labels.judged_events:
        return 0
    return sum(
        classify_context_error(labels.get_context_values(event, kind), gold.get_context_values(event, kind)) is None
        for kind in CONTEXT_KINDS
    )
