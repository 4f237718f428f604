"""The types that all readers and writers share, and the warnings about data that a format cannot represent."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import ValidationError

from whenwhy.backend.errors import UserError, format_count, format_validation_error, truncate_text
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.files import Warn as Warn
from whenwhy.backend.labels.predictions import Prediction, RunSettings
from whenwhy.backend.labels.schema import Document, Labels

_LAYER_NOUNS = {"events": "event", "temporal": "order link", "causal": "causal link", "context": "context value"}
_ITEM_FIELD_NOUNS = {
    ("events", "label"): "event label",
    ("events", "attributes"): "event attribute",
    ("events", "same_as"): "same_as reference",
    ("temporal", "interval"): "interval",
    ("context", "value"): "normalized time value",
}
"""The noun for each optional field of a layer's items, by layer and field."""
ITEM_FIELDS = tuple(name for _, name in _ITEM_FIELD_NOUNS)
UNSUPPORTED_REASON = "that this format has no place for"


@dataclass(frozen=True)
class Record:
    """A document with one source's labels."""

    document: Document
    labels: Labels = field(default_factory=Labels)
    prediction: Prediction | None = None
    """From a run: the status, input and calls behind `labels`."""
    run: RunSettings | None = None
    submitted: bool = True
    location: str = ""
    """The file and the line that it was read from, for error messages."""

    @property
    def predicted_by(self) -> str | None:
        """The name of the method, if the labels are a run's predictions."""
        return (self.run or RunSettings()).method if self.prediction else None


class PredictionsRefused(UserError):
    """Raised when a file that is marked as predictions is imported as human labels."""

    @classmethod
    def for_source(cls, source: str) -> "PredictionsRefused":
        """Build the error for an import as `source`."""
        return cls(
            f"these labels are a model's predictions, so they cannot be imported as {source}. "
            "Import them as a run's predictions (--as run:NAME)."
        )


def _describe_validation_error(error: ValidationError) -> str:
    """Describe the first failure in `error`. For a length limit, give the actual size and the limit."""
    first_error = error.errors()[0]
    unit = {"string_too_long": "characters", "too_long": "items"}.get(first_error["type"])
    if unit is None:
        return format_validation_error(error)
    value, field_path = first_error["input"], ".".join(map(str, first_error["loc"]))
    size = len(value) if isinstance(value, Sized) else len(str(value))
    return f"'{field_path}' has {size:,} {unit}, and the limit is {first_error['ctx']['max_length']:,}"


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Prefix validation and user errors with `location`, such as "line 3", and raise them as `UserError`."""
    try:
        yield
    except ValidationError as error:
        raise UserError(f"{location}: {_describe_validation_error(error)}") from None
    except UserError as error:
        raise UserError(f"{location}: {error}") from None


@contextmanager
def name_document_in_errors(document_id: object) -> Iterator[None]:
    """Append `document_id` to the validation and user errors that do not name it, and raise them as `UserError`."""
    try:
        yield
    except (ValidationError, UserError) as error:
        message = _describe_validation_error(error) if isinstance(error, ValidationError) else str(error)
        if isinstance(document_id, str | int) and document_id != "":
            subject = f"document '{truncate_text(str(document_id), 300)}'"
            message = message if subject in message else f"{message}, in the {subject}"
        raise UserError(message) from None


class WarningCollector:
    """Counts omitted and changed items, so that each kind produces one warning."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()

    def record_omission(self, noun: str, reason: str = "", count: int = 1) -> None:
        """Count `count` omitted items, for the warning "Left out COUNT NOUN REASON"."""
        self.record_change("Left out", noun, reason, count)

    def record_change(self, verb: str, noun: str, detail: str, count: int = 1) -> None:
        """Count `count` changed items, for the warning "VERB COUNT NOUN DETAIL". `count` may be a boolean."""
        self._counts[verb, noun, detail] += count

    def emit_warnings(self, warn: Warn) -> None:
        """Call `warn` once for each kind of omission or change whose count is not zero."""
        for (verb, noun, detail), count in self._counts.items():
            if count:
                warn(f"{verb} {format_count(count, noun)} {detail}".rstrip() + ".")


@dataclass(frozen=True)
class ReadContext:
    """The options and the warnings that all files of one import share."""

    warnings: WarningCollector = field(default_factory=WarningCollector)
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column of a table that has each role, where the user has specified it."""
    source: str = "reference"
    """What the labels are imported as, for a file that holds those of several people and models."""


Part = str | bytes | tuple[str, str]
"""A chunk of a single-file export, or the name and the text of one file of a multi-file export."""


@dataclass(frozen=True)
class Format:
    """A file format: its names, and its optional detector, reader and writer."""

    name: str
    title: str
    matches_file: Callable[[InputFile], bool] | None = None
    read: Callable[[InputFile, ReadContext], Iterator[Record]] | None = None
    write: Callable[[Iterable[Record], Warn], Iterator[Part]] | None = None
    suffix: str = ""
    """The suffix of an export. It is .zip for a multi-file format."""
    aliases: tuple[str, ...] = ()
    is_table: bool = False
    one_document: bool = False


def filter_representable(
    records: Iterable[Record], warnings: WarningCollector, *supported_features: str
) -> Iterator[Record]:
    """Yield the first record of each document, and count in `warnings` the data that the format cannot represent.

    `supported_features` are layer names, `ITEM_FIELDS`, and any of title, text, questions, meta, date, split,
    confidence and partial_layers.
    """
    previous_id = None
    for record in records:
        if record.document.id == previous_id:
            warnings.record_omission("prediction", "after a document's first shuffle")
            continue
        previous_id = record.document.id
        _record_unsupported_features(record, warnings, supported_features)
        yield record


def count_field_values(items: Iterable[object], name: str) -> int:
    """Count the `items` whose field `name` is set. Each entry of a dictionary counts separately."""
    values = filter(None, (getattr(item, name) for item in items))
    return sum(len(value) if isinstance(value, dict) else 1 for value in values)


def _record_unsupported_features(
    record: Record, warnings: WarningCollector, supported_features: Collection[str]
) -> None:
    document, labels = record.document, record.labels
    items = [item for layer in labels.layers if layer in supported_features for item in getattr(labels, layer)]
    feature_counts = {
        **{layer: (noun, len(getattr(labels, layer) or ())) for layer, noun in _LAYER_NOUNS.items()},
        "answers": ("answer", len(labels.answers or ())),
        "questions": ("question", len(document.questions)),
        "title": ("title", bool(document.title)),
        "text": ("passage", bool(document.text)),
        "meta": ("meta field", len(document.meta)),
        "confidence": ("confidence", sum(item.confidence is not None for item in items)),
        "date": ("document date", bool(document.date)),
        "split": ("split name", bool(document.split)),
        **{
            name: (noun, count_field_values(getattr(labels, layer) or (), name))
            for (layer, name), noun in _ITEM_FIELD_NOUNS.items()
            if layer in supported_features and name not in supported_features
        },
    }
    for feature, (noun, count) in feature_counts.items():
        if count and feature not in supported_features:
            warnings.record_omission(noun, UNSUPPORTED_REASON, count)
    if "partial_layers" not in supported_features:
        partial_count = sum(labels.is_partial(layer) for layer in labels.layers if layer in supported_features)
        warnings.record_change(
            "Left out the partial mark of", "graph layer", "whose unlinked pairs are not judged", partial_count
        )
    if record.prediction:
        warnings.record_omission("model call", UNSUPPORTED_REASON, len(record.prediction.calls))
        warnings.record_change("Left out the failure of", "prediction", "", record.prediction.status != "ok")
    warnings.record_change("Left out that the work on", "document", "is not submitted", not record.submitted)
