"""The `Method` declaration, and the items and session that a method receives."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from whenwhy.backend.engines.protocols import Engine, Generator, Reply, Request, Scorer, Stream
from whenwhy.backend.errors import UserError, format_validation_error, make_unknown_name_error
from whenwhy.backend.labels.predictions import Call, Prediction
from whenwhy.backend.labels.schema import Document, Labels, Layer
from whenwhy.backend.methods.templates import render_template

ModelRole = Literal["chat", "answerer", "order", "scorer", "context", "tagger"]
"""What a model is for. Each role has a default model."""


class Options(BaseModel):
    """The base of a method's options. The form, `--set` and the list of methods are generated from its fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @property
    def sample_count(self) -> int:
        """The number of predictions per document."""
        return 1

    @property
    def question_group_count(self) -> int:
        """The number of each document's question groups that a run samples into `Item.asked`, or 0 for all."""
        return 0

    def validate_input(self, document: Document, labels: Labels) -> None:
        """Raise a UserError for an input that lacks what these options need."""

    @property
    def skipped_layers(self) -> tuple[str, ...]:
        """The method's layers that these options turn off."""
        return ()


Opt = TypeVar("Opt", bound=Options)


def parse_options(options_class: type[Opt], values: Mapping[str, Any], owner: str) -> Opt:
    """Validate `values` against `options_class`. `owner` names the method or trainer in error messages."""
    if unknown_keys := values.keys() - options_class.model_fields.keys():
        raise make_unknown_name_error(f"{owner} option", min(unknown_keys), options_class.model_fields)
    try:
        return options_class.model_validate(values)
    except ValidationError as error:
        raise UserError(f"Bad option for {owner}: {format_validation_error(error)}.") from None


@dataclass(frozen=True)
class Item:
    """One prediction to make. `labels` holds only the layers that the method reads.

    A method receives it with masked ids, and with its lists in an order that depends only on their content.
    If `labels.context_covers` is set, context is predicted for those events only.
    """

    document: Document
    labels: Labels
    sample: int = 0
    fixed: Labels = field(default_factory=Labels)
    """The user's decisions, which must hold in the layers in `keeps`. `unordered` and `none` rule a pair out."""
    refused: Labels = field(default_factory=Labels)
    """The links that the user has deleted."""
    asked: tuple[str, ...] | None = None
    """The ids of the only questions to answer."""


@dataclass
class Session(Generic[Opt]):
    """A method's access to its run's options, seed, prompts and engines."""

    options: Opt
    seed: int
    prompts: Mapping[str, str]
    engine: Callable[[str | None], Engine]
    """Returns the engine of the named model, or with None of the run's own model."""
    gold: Callable[[str], list[tuple[Document, Labels]]]
    """Returns a dataset's documents with their gold labels, for demonstrations."""
    stream: Stream = lambda text: None
    memo: dict[str, Any] = field(default_factory=dict)
    """JSON data that is stored with the run, so that a resumed run makes the same choices."""
    default_model: Callable[[ModelRole], str] | None = None
    """Returns a role's default model, for a method that uses models of several roles."""
    deliver: Callable[[str, Labels], None] = lambda next_stage, labels: None
    """Publishes the labels of the finished stages while later stages run."""

    def random(self, *purpose: object) -> random.Random:
        """Return a generator that is seeded by the run's seed and by `purpose`."""
        return random.Random(repr((self.seed, *purpose)))

    def render_prompt(self, template: str, **values: Any) -> str:
        """Render the run's version of `template` with `values`."""
        return render_template(self.prompts, template, values)

    def generate(self, requests: Sequence[Request], *, model: str | None = None, show: bool = True) -> list[Reply]:
        """Generate a reply to each request. With `show` off no text is streamed, but the run can still be cancelled."""
        if not requests:
            return []
        engine = self.engine(model)
        if not isinstance(engine, Generator):
            raise UserError(f"{engine.model} is a tagger, and this method needs a model that writes text.")
        return engine.generate(requests, self.stream if show else lambda _: self.stream(""))

    def score(
        self, prompts: Sequence[str], answers: Sequence[str], *, model: str | None = None, plain: bool = False
    ) -> list[Reply]:
        """Score each of `answers` after each prompt. With `plain`, no chat template is applied."""
        if not prompts:
            return []
        engine = self.engine(model)
        if not isinstance(engine, Scorer):
            raise UserError(f"{engine.model} is a tagger, and this method needs a model that writes text.")
        return engine.score(prompts, answers, self.stream, plain=plain)


@dataclass(frozen=True)
class Method(Generic[Opt]):
    """A prediction function, with its options, its input and output layers, and its requirements."""

    name: str
    """`task/name`."""
    title: str
    summary: str
    options: type[Opt]
    predict: Callable[[Sequence[Item], Session[Opt]], list[Prediction]]
    writes: tuple[Layer, ...]
    reads: tuple[Layer, ...] = ("events",)
    require: Callable[[Document, Labels], None] = lambda document, labels: None
    """Raises a UserError for an input that the method cannot work on."""
    prompts: tuple[str, ...] = ()
    model: ModelRole | None = "chat"
    """The role whose default model the method uses, or None if it needs no model."""
    preview: Callable[[str], str] = lambda text: text
    """Extracts the text to display from a partial reply."""
    keeps: tuple[Layer, ...] = ()
    """The layers in which the method preserves `Item.fixed`."""
    default: bool = False

    @property
    def task(self) -> str:
        return self.name.partition("/")[0]

    def check_input(self, options: Opt, document: Document, labels: Labels) -> None:
        """Raise `UserError` if the method cannot process this input with `options`."""
        self.require(document, labels)
        options.validate_input(document, labels)

    def select_read_layers(self, labels: Labels) -> Labels:
        """Return only the layers in `reads`, so that the method never sees the gold of what it predicts."""
        partial_layers = tuple(layer for layer in labels.partial_layers or () if layer in self.reads)
        return Labels(**{layer: getattr(labels, layer) for layer in self.reads}, partial_layers=partial_layers or None)

    def parse_options(self, values: Mapping[str, Any]) -> Opt:
        """Validate `values` against the method's options."""
        return parse_options(self.options, values, self.name)


def find_failed_reply(replies: Iterable[Reply]) -> Reply | None:
    """Return the first of the `replies` whose status is not `ok`, if any."""
    return next((reply for reply in replies if reply.status != "ok"), None)


def log_odds(reply: Reply) -> float:
    """Return the log-odds of the first of a reply's two scored answers."""
    return reply.scores[0] - reply.scores[1]


def logit_to_probability(odds: float) -> float:
    """Convert log-odds to a probability, rounded to three decimals."""
    return round(0.5 + 0.5 * math.tanh(odds / 2), 3)


def record(reply: Reply, stage: str, answers: Sequence[str] = ()) -> Call:
    """Convert `reply` to a `Call`. A scored reply's output lists the log-probability of each of `answers`."""
    scores = "\n".join(f"{answer}: {score:.2f}" for answer, score in zip(answers, reply.scores, strict=False))
    return Call(
        stage=stage,
        prompt=reply.prompt,
        output=reply.text or scores,
        prompt_tokens=reply.prompt_tokens,
        output_tokens=reply.output_tokens,
        seconds=reply.seconds,
        caveat=reply.caveat,
    )
