"""A method's prediction for one document, and the settings of the run that made it."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from whenwhy.backend.labels.schema import AnyCase, FrozenModel, Labels, Layer

Status = Literal["ok", "unparsable", "truncated", "too_long", "error"]
FAILURE_STATUSES: tuple[Status, ...] = ("unparsable", "truncated", "too_long", "error")


class Call(FrozenModel):
    """One exchange with a model: the exact prompt and the raw output."""

    prompt: str
    output: str
    stage: str | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None
    caveat: str | None = None
    """Why no confidence may rest on this call, if none may."""


class Prediction(FrozenModel):
    """One sample of a method's output for one document."""

    labels: Labels = Labels()
    """The predicted layers, with the events that they mention. A unit that failed is not covered."""
    input: Labels = Labels()
    """What the method was given. Without events here, it found its own."""
    sample: Annotated[int, Field(ge=0, le=10_000)] = 0
    status: Annotated[Status, AnyCase] = "ok"
    message: str | None = None
    statuses: dict[str, Status] = Field(default_factory=dict)
    """The status of each unit or stage, where there are several."""
    notes: dict[str, Any] = Field(default_factory=dict)
    calls: tuple[Call, ...] = ()


class RunSettings(FrozenModel):
    """Everything that decides a run's predictions."""

    method: str = "imported"
    layers: tuple[Layer, ...] = ()
    options: dict[str, Any] = Field(default_factory=dict)
    model: str | None = None
    revision: str | None = None
    engine: str | None = None
    seed: int = 0
    input: str = "gold"
    prompt_version: str | None = None


def add_vote_confidences(samples: Sequence[Prediction]) -> list[Prediction]:
    """Give each temporal link without a confidence the share of `samples`, all of one input, that contain it."""
    if len(samples) < 2:
        return list(samples)
    votes = Counter(link.key for sample in samples for link in sample.labels.temporal or ())

    def add_confidences(sample: Prediction) -> Prediction:
        links = sample.labels.temporal and tuple(
            link.model_copy(update={"confidence": round(votes[link.key] / len(samples), 3)})
            if link.confidence is None and link not in (sample.input.temporal or ())
            else link
            for link in sample.labels.temporal
        )
        return sample.model_copy(update={"labels": sample.labels.model_copy(update={"temporal": links})})

    return [add_confidences(sample) for sample in samples]
