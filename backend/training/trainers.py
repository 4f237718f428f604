"""The registry of trainers. Each declares its layers, how its rows are built, and how two models are compared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from whenwhy.backend.config import Config
from whenwhy.backend.engines.catalog import CONTEXT_MODEL, SCORER_MODEL
from whenwhy.backend.errors import make_unknown_name_error
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CONTEXT_KINDS, Labels, Layer
from whenwhy.backend.methods.base import Method, parse_options
from whenwhy.backend.methods.context import t5
from whenwhy.backend.methods.order import pairwise
from whenwhy.backend.scoring.counts import count_document
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.scoring.report import ScoringCase, build_report
from whenwhy.backend.training import augment, context, order
from whenwhy.backend.training.comparison import ModelComparison, PredictionChange, estimate_gain
from whenwhy.backend.training.options import CONTEXT_PRESETS, ContextOptions, OrderOptions, TrainOptions
from whenwhy.backend.training.rows import TrainingRows


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """Everything that is specific to training one model. The training job has no other knowledge of a task."""

    name: str
    """The `task` of a stored plan, version and promotion."""
    title: str
    method: Method[Any]
    """The method that runs the trained model."""
    layers: tuple[Layer, ...]
    """The layers that are trained and compared. A document with labels in any of them reaches `select_labels`."""
    built_in: str
    """The default model if none is configured or promoted."""
    get_configured_model: Callable[[Config], str | None] = lambda config: None
    """Returns the default model that config.toml sets."""
    options: type[TrainOptions]
    """The callables below that take options receive an instance of this class."""
    presets: Mapping[str, Mapping[str, Any]]
    prompts: tuple[str, ...]
    """The names of the templates that a plan stores."""
    needs: str
    """A description of the gold that is required, for messages."""
    unit: str
    """What `count_units` and `count_usable` count, such as `event`."""
    count_units: Callable[[Labels], int]
    select_labels: Callable[[Labels], Labels | None]
    """Returns the part of a document's gold to train on, or None to leave the document out."""
    count_usable: Callable[[Sequence[Record]], int]
    get_writer: Callable[[Any], str | None] = lambda options: None
    """Returns the model for augmentation: empty for the default chat model, or None if there is no augmentation."""
    plan_augmentation: Callable[[Sequence[Record], Any], augment.Augmentation] = lambda records, options: (
        augment.Augmentation()
    )
    build_rows: Callable[[Sequence[Record], Any, Mapping[str, str], Mapping[str, str]], TrainingRows]
    """Takes the records, the options, the templates and the starting model's traits. Raises UserError for no rows."""
    select_test_records: Callable[[Sequence[Record], Any], list[Record]] = lambda records, options: list(records)
    """Returns the held-out records on which the two models are compared."""
    list_changes: Callable[[Record, Prediction, Prediction], Iterator[PredictionChange]]
    metrics: Mapping[str, str]
    """The metric keys in the comparison table, by label."""
    headline: tuple[str, tuple[str, ...]]
    """The name of the score that decides between two models, and the keys of the metrics that it averages."""

    def parse_options(self, values: Mapping[str, Any]) -> TrainOptions:
        """Validate `values`. The key `preset` selects defaults, which the other keys override."""
        overrides = dict(values)
        preset = overrides.pop("preset", "corrections")
        if preset not in self.presets:
            raise make_unknown_name_error("preset", preset, self.presets)
        return parse_options(self.options, {**self.presets[preset], **overrides}, "training")

    def compare_models(
        self, old_model: str, records: Sequence[Record], old: Sequence[Prediction], new: Sequence[Prediction]
    ) -> ModelComparison:
        """Score the `old` and `new` predictions, one for each of `records`, in all of the trainer's layers."""
        changes = tuple(change for row in zip(records, old, new, strict=True) for change in self.list_changes(*row))
        old_matrix, new_matrix = (self._build_matrix(records, predictions) for predictions in (old, new))
        return ModelComparison(
            old_model=old_model,
            units=sum(self.count_units(record.labels) for record in records),
            old=build_report(old_matrix),
            new=build_report(new_matrix),
            changes=changes,
            paired_gain=estimate_gain(old_matrix, new_matrix, self.headline[1]),
        )

    def _build_matrix(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> CountMatrix:
        document_counts = (
            count_document(ScoringCase([prediction], record.labels), self.layers)
            for prediction, record in zip(predictions, records, strict=True)
        )
        return CountMatrix.from_counts(
            {index: counts.totals | counts.details for index, counts in enumerate(document_counts)}
        )


TRAINERS: dict[str, Trainer] = {}
"""The registered trainers by name, in the order in which the Models page shows them."""


def register_trainer(trainer: Trainer) -> None:
    """Add `trainer` to `TRAINERS`. Raise ValueError if its name is taken, or its method does not write its layers."""
    if trainer.name in TRAINERS:
        raise ValueError(f"A trainer named {trainer.name!r} is already registered.")
    if not trainer.layers or not set(trainer.layers) <= set(trainer.method.writes):
        raise ValueError(
            f"The trainer {trainer.name!r} has layers={trainer.layers}. "
            f"It needs one or more of those that {trainer.method.name} writes: {trainer.method.writes}."
        )
    TRAINERS[trainer.name] = trainer


CONTEXT_TRAINER = Trainer(
    name="context",
    title="Time and place",
    method=t5.METHOD,
    layers=("context",),
    built_in=CONTEXT_MODEL,
    options=ContextOptions,
    presets=CONTEXT_PRESETS,
    prompts=(*t5.METHOD.prompts, *augment.TEMPLATES),
    needs="times and places",
    unit="event",
    count_units=lambda labels: len(labels.judged_events),
    select_labels=context.select_context_labels,
    count_usable=context.count_usable_events,
    get_writer=augment.get_requested_writer,
    plan_augmentation=augment.plan_augmentation,
    build_rows=context.build_context_rows,
    list_changes=context.list_context_changes,
    metrics={
        f"{kind} {level} F1": f"context.{kind}.{level}_f1" for kind in CONTEXT_KINDS for level in ("span", "token")
    },
    headline=("span F1", tuple(f"context.{kind}.span_f1" for kind in CONTEXT_KINDS)),
)
ORDER_TRAINER = Trainer(
    name="order",
    title="Order",
    method=pairwise.METHOD,
    layers=("temporal",),
    built_in=SCORER_MODEL,
    get_configured_model=lambda config: config.scorer_model,
    options=OrderOptions,
    presets={"corrections": {}},
    prompts=pairwise.METHOD.prompts,
    needs="orders",
    unit="graph",
    count_units=lambda labels: 1,
    select_labels=order.select_order_labels,
    count_usable=order.count_usable_graphs,
    build_rows=order.build_order_rows,
    select_test_records=order.sample_test_graphs,
    list_changes=order.list_order_changes,
    metrics={"edge F1": "temporal.f1", "closure F1": "temporal.closure_f1"},
    headline=("edge F1", ("temporal.f1",)),
)
register_trainer(CONTEXT_TRAINER)
register_trainer(ORDER_TRAINER)
