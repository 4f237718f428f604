"""The schema of documents and labels, which predictions, references, people's work and gold all share."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from whenwhy.backend.temporal.dates import validate_document_date, validate_time_value

MAX_TEXT_LENGTH = 1_000_000
MAX_EVENTS = 5_000


def _normalize_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_normalize_case)
Name = Annotated[str, Field(min_length=1, max_length=300)]
Confidence = Annotated[float, Field(ge=0, le=1)] | None
Span = tuple[int, int]
"""[start, end) in Unicode code points of the document's text."""
Layer = Literal["events", "temporal", "causal", "context", "answers"]
LAYERS: tuple[Layer, ...] = ("events", "temporal", "causal", "context", "answers")
GraphLayer = Literal["temporal", "causal"]
GRAPH_LAYERS: tuple[GraphLayer, ...] = ("temporal", "causal")
Interval = Literal["precedes", "meets", "overlaps", "finished_by", "contains", "equals", "starts", "started_by"]
INTERVALS: dict[str, tuple[Interval, ...]] = {
    "before": ("precedes", "meets", "overlaps", "finished_by", "contains"),
    "simultaneous": ("equals", "starts", "started_by"),
    "unordered": (),
}
"""Allen's relations that each relation between start points admits."""
FACTUALITIES = ("actual", "negated", "hypothetical", "generic")
ContextKind = Literal["time", "location"]
CONTEXT_KINDS: tuple[ContextKind, ...] = ("time", "location")


class FrozenModel(BaseModel):
    """An immutable pydantic model that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the model as JSON data, without the fields that are None."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> str:
        """Return the model as JSON text, without the fields that are None."""
        return self.model_dump_json(exclude_none=True)


def _validate_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Check the built-in attributes, and fold the case of `factuality`."""
    if "factuality" in attributes:
        attributes = attributes | {"factuality": _normalize_case(attributes["factuality"])}
        if attributes["factuality"] not in FACTUALITIES:
            raise ValueError(f"factuality must be one of {', '.join(FACTUALITIES)}")
    if not isinstance(attributes.get("reporting", False), bool):
        raise ValueError("reporting must be true or false")
    return attributes


class Event(FrozenModel):
    """A mention in the passage, or an item of a list of events."""

    id: Name
    text: Annotated[str, Field(min_length=1)]
    span: Span | None = None
    label: str | None = None
    confidence: Confidence = None
    attributes: Annotated[dict[Name, bool | int | float | str], AfterValidator(_validate_attributes)] | None = None
    """Names and values. `factuality` and `reporting` are built in."""
    same_as: Name | None = None
    """The id of another mention of the same event."""

    def __hash__(self) -> int:
        return hash((self.id, self.text, self.span))

    @property
    def is_on_timeline(self) -> bool:
        """Whether its pairs are asked about and count as open: it is actual, and not a second mention."""
        return self.same_as is None and (not self.attributes or self.attributes.get("factuality", "actual") == "actual")

    @property
    def name(self) -> str:
        """The phrase on the event's node."""
        return self.label or self.text

    @property
    def key(self) -> str:
        return self.id


class Link(FrozenModel):
    """A relation from one event to another, by their ids."""

    source: Name
    target: Name
    relation: str
    original: str | None = None
    """The label that an imported link had before it was mapped to ours."""
    confidence: Confidence = None

    @property
    def key(self) -> tuple[str, ...]:
        ends = [self.source, self.target]
        return (*(sorted(ends) if self.relation in ("simultaneous", "unordered", "none") else ends), self.relation)


class TemporalLink(Link):
    """A relation between two events' start points."""

    relation: Annotated[Literal["before", "simultaneous", "unordered"], AnyCase] = "before"
    interval: Annotated[Interval, AnyCase] | None = None
    """Allen's relation from the source to the target. It is absent if only the start points were judged."""

    @model_validator(mode="after")
    def _validate_interval(self) -> "TemporalLink":
        if self.interval and self.interval not in INTERVALS[self.relation]:
            choices = ", ".join(INTERVALS[self.relation]) or "no interval"
            raise ValueError(
                f"interval '{self.interval}' contradicts relation '{self.relation}', which takes {choices}"
            )
        return self


class CausalLink(Link):
    """The source event enables or blocks the target. `none` states that neither causes the other."""

    relation: Annotated[Literal["enables", "blocks", "none"], AnyCase]


class Context(FrozenModel):
    """One time or place of one event."""

    event: Name
    kind: Annotated[ContextKind, AnyCase]
    text: Annotated[str, Field(min_length=1)]
    span: Span | None = None
    confidence: Confidence = None
    value: Annotated[str, AfterValidator(validate_time_value)] | None = None
    """A time's normalized value, as in TIMEX3."""

    @property
    def key(self) -> tuple[str, str, Span | str]:
        return (self.event, self.kind, self.span or self.text)


class Answer(FrozenModel):
    """The answer to one of the document's questions."""

    question: Name
    answer: Annotated[Literal["yes", "no"], AnyCase]
    confidence: Confidence = None

    @property
    def key(self) -> tuple[str, str]:
        return (self.question, self.answer)


class Labels(FrozenModel):
    """Five layers. A layer that is None has not been judged; an empty one was judged to hold nothing."""

    events: Annotated[tuple[Event, ...], Field(max_length=MAX_EVENTS)] | None = None
    temporal: tuple[TemporalLink, ...] | None = None
    causal: tuple[CausalLink, ...] | None = None
    context: tuple[Context, ...] | None = None
    context_covers: tuple[Name, ...] | None = None
    """The events whose context was judged. Without it, a context layer covers them all."""
    answers: tuple[Answer, ...] | None = None
    partial_layers: tuple[Annotated[GraphLayer, AnyCase], ...] | None = None
    """The graph layers in which a pair is judged only if a link states or implies it. The others are complete."""

    def is_partial(self, layer: str) -> bool:
        return layer in (self.partial_layers or ())

    def set_partial(self, layer: str, is_partial: bool = True) -> "Labels":
        """Return a copy in which the graph `layer` is partial, or complete."""
        layers = tuple(name for name in GRAPH_LAYERS if (is_partial if name == layer else self.is_partial(name)))
        return self.model_copy(update={"partial_layers": layers or None})

    @property
    def event_ids(self) -> list[str]:
        return [event.id for event in self.events or ()]

    @property
    def judged_events(self) -> list[str]:
        """The ids of the events whose context this covers."""
        if self.context_covers is not None:
            return list(self.context_covers)
        return [] if self.context is None else self.event_ids

    @property
    def judged_mentions(self) -> list[tuple[Event, Span]]:
        """Those of the judged events that are marked in the text, with their spans."""
        judged = set(self.judged_events)
        return [(event, event.span) for event in self.events or () if event.span and event.id in judged]

    def get_context_values(self, event: str, kind: ContextKind) -> list[str]:
        """Return the texts of the times or the places of the event with this id."""
        return [value.text for value in self.context or () if (value.event, value.kind) == (event, kind)]

    def drop_confidences(self) -> "Labels":
        """Return a copy in which no item has a confidence."""
        layers: dict[str, Any] = {layer: getattr(self, layer) for layer in self.layers}
        stripped_layers = {
            name: tuple(item.model_copy(update={"confidence": None}) for item in items)
            for name, items in layers.items()
        }
        return self.model_copy(update=stripped_layers)

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in LAYERS if getattr(self, layer) is not None]


class Question(FrozenModel):
    """A yes/no question, or an open question with a candidate answer to judge."""

    id: Name
    text: str
    candidate: str | None = None
    category: str | None = None
    group: str | None = None


class Document(FrozenModel):
    """A passage or a titled list of events, with its questions and meta fields."""

    id: Name
    title: Annotated[str, Field(max_length=2_000)] = ""
    text: Annotated[str, Field(max_length=MAX_TEXT_LENGTH)] = ""
    questions: tuple[Question, ...] = ()
    meta: dict[str, Any] = Field(default_factory=dict)
    date: Annotated[str, AfterValidator(validate_document_date)] | None = None
    """When the text was written, in ISO 8601."""
    split: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """The name of the corpus split, such as `train` or `test`."""
