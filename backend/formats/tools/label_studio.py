"""Label Studio's JSON tasks, with annotations or predictions, and the labelling config that exported tasks need."""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import (
    Format,
    PredictionsRefused,
    ReadContext,
    Record,
    Warn,
    WarningCollector,
    filter_representable,
    locate_errors,
    name_document_in_errors,
)
from whenwhy.backend.formats.document_fields import extract_document_fields
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.json_objects import iterate_objects, lower_keys, read_first_object
from whenwhy.backend.formats.tools import relations
from whenwhy.backend.formats.tools.standoff import (
    STANDOFF_FEATURES,
    Mention,
    StandoffBuilder,
    StandoffDocument,
    StandoffMetadata,
    convert_to_standoff,
    resolve_offsets,
)
from whenwhy.backend.labels.schema import Answer, AnyCase, Document, Labels, Link, Span
from whenwhy.backend.text.typed_input import make_content_id

_LABELLING_CONFIG = """<View>
  <Relations>
    <Relation value="before"/>
    <Relation value="simultaneous"/>
    <Relation value="unordered"/>
    <Relation value="enables"/>
    <Relation value="blocks"/>
    <Relation value="no_cause"/>
    <Relation value="has_time"/>
    <Relation value="has_location"/>
  </Relations>
  <Header value="$title"/>
  <Labels name="label" toName="text">
    <Label value="Event" background="#009e73"/>
    <Label value="Time" background="#e69f00"/>
    <Label value="Location" background="#1fa3d6"/>
  </Labels>
  <Text name="text" value="$text"/>
  <Header value="Questions whose answer is yes" size="5"/>
  <Choices name="yes" toName="text" choice="multiple" value="$choices"/>
  <Header value="Questions whose answer is no" size="5"/>
  <Choices name="no" toName="text" choice="multiple" value="$choices"/>
</View>
"""
_Offset = Annotated[int | float | str | None, Field(union_mode="left_to_right")]
"""Other kinds of region have seconds or paths here."""


def write_label_studio(records: Iterable[Record], warn: Warn) -> Iterator[str]:
    """Yield `records` as an array of tasks. A run's labels and unsubmitted labels are written as predictions."""
    warnings, separator = WarningCollector(), ""
    yield "["
    for record in filter_representable(
        records, warnings, *STANDOFF_FEATURES, "answers", "confidence", "questions", "meta"
    ):
        document, standoff = record.document, convert_to_standoff(record, warnings, ("e", "v"))
        choices = [
            {"value": " ".join(filter(None, (question.text, question.candidate))), "alias": question.id}
            for question in document.questions
        ]
        data = document.model_dump(mode="json", exclude_defaults=True, exclude={"id"})
        data |= {"document": document.id, "title": document.title, "text": standoff.text, "choices": choices}
        task: dict[str, Any] = {"data": data | {"whenwhy": standoff.metadata.model_dump(exclude_defaults=True)}}
        if record.prediction or not record.submitted:
            version = record.run.method if record.run else "draft"
            task["predictions"] = [{"model_version": version, "result": list(_build_results(standoff, warnings))}]
        elif record.labels.layers:
            task["annotations"] = [{"result": list(_build_results(standoff, warnings))}]
        yield f"{separator}\n{json.dumps(task, ensure_ascii=False)}"
        separator = ","
    yield "\n]\n"
    warnings.emit_warnings(warn)


def _build_results(standoff: StandoffDocument, warnings: WarningCollector) -> Iterator[dict[str, Any]]:
    def build_region(region_id: str, tag: str, span: Span | None) -> dict[str, Any]:
        assert span
        value = {"start": span[0], "end": span[1], "text": standoff.text[span[0] : span[1]], "labels": [tag]}
        return {"id": region_id, "from_name": "label", "to_name": "text", "type": "labels", "value": value}

    def build_relation(source: str, target: str, *relation_labels: str) -> dict[str, Any]:
        return {"type": "relation", "from_id": source, "to_id": target, "direction": "right", "labels": relation_labels}

    def build_score(confidence: float | None) -> dict[str, float]:
        return {} if confidence is None else {"score": confidence}

    labels = standoff.labels
    for event in labels.events or ():
        meta = {"meta": {"text": [event.label]}} if event.label else {}
        yield build_region(event.id, "Event", event.span) | meta | build_score(event.confidence)
    yield from (build_region(region_id, kind.title(), span) for (kind, span), region_id in standoff.values.items())
    # The editor keeps one relation from a region to another, so that one has all their labels.
    pairs: dict[tuple[str, str], list[Link]] = {}
    for _, source, target, link in relations.label_links(labels, warnings, lambda _: ()):
        pairs.setdefault((source, target), []).append(link)
    for (source, target), links in pairs.items():
        scores = {link.confidence for link in links}
        if len(scores) > 1:
            warnings.record_omission(
                "confidence", "of links that share a relation", sum(link.confidence is not None for link in links)
            )
        yield build_relation(
            source, target, *(relations.get_relation_label(link.relation) for link in links)
        ) | build_score(scores.pop() if len(scores) == 1 else None)
    for value in labels.context or ():
        yield build_relation(value.event, standoff.values[value.kind, value.span], f"has_{value.kind}") | build_score(
            value.confidence
        )
    for answer_value in ("yes", "no"):
        if matching_answers := [answer for answer in labels.answers or () if answer.answer == answer_value]:
            warnings.record_omission(
                "confidence", "of an answer", sum(answer.confidence is not None for answer in matching_answers)
            )
            choices = {"choices": [answer.question for answer in matching_answers]}
            yield {
                "id": answer_value,
                "from_name": answer_value,
                "to_name": "text",
                "type": "choices",
                "value": choices,
            }


class _LabelStudioModel(BaseModel):
    """The base of the models of Label Studio's JSON, whose ids may be numbers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Value(_LabelStudioModel):
    """The content of a region or a choice."""

    start: _Offset = None
    end: _Offset = None
    text: str | list[str] | None = None
    labels: list[str] = []
    choices: list[Any] = []


class _Meta(_LabelStudioModel):
    """The notes on a region."""

    text: list[str] = []


class _Result(_LabelStudioModel):
    """A region, a choice or a relation."""

    type: Annotated[str, AnyCase]
    id: str | None = None
    from_name: str = ""
    value: _Value = _Value()
    meta: _Meta | None = None
    score: float | None = None
    from_id: str = ""
    to_id: str = ""
    direction: Annotated[str, AnyCase] = "right"
    labels: list[str] | None = None


class _Work(_LabelStudioModel):
    """A result set: one annotation or one prediction."""

    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    completed_by: str | dict[str, Any] | None = None
    model_version: str | None = None

    @property
    def author(self) -> str | None:
        annotator = self.completed_by
        return (
            str(annotator.get("email") or annotator.get("id"))
            if isinstance(annotator, dict)
            else annotator or self.model_version
        )


def _discard_prediction_id(prediction: Any) -> Any:
    """Return None if `prediction` is only an id, as it is in a file from the Export button."""
    return None if isinstance(prediction, int) else prediction


class _Task(_LabelStudioModel):
    """A document with its annotations and predictions."""

    data: dict[str, Any]
    annotations: list[_Work] = Field(default_factory=list)
    predictions: list[Annotated[_Work | None, BeforeValidator(_discard_prediction_id)]] = Field(default_factory=list)

    def get_result_sets(self, *, use_predictions: bool) -> list[_Work]:
        """Return the predictions if `use_predictions` is set, and otherwise the annotations that were not cancelled."""
        if not use_predictions:
            return [result_set for result_set in self.annotations if not result_set.was_cancelled]
        if not all(self.predictions):
            raise UserError(
                "the file lists predictions by number, without their results. Export a snapshot through Label Studio's "
                'API, with "serialization_options": {"predictions": {"only_id": false}}.'
            )
        return list(filter(None, self.predictions))


def _iterate_tasks(file: InputFile) -> Iterator[tuple[str, _Task]]:
    for location, item in iterate_objects(file):
        with locate_errors(location):
            fields = {key: value for key, value in lower_keys(item).items() if value is not None}
            task = _Task.model_validate({"annotations": fields.get("completions", [])} | fields)
        yield location, task


def read_label_studio(file: InputFile, context: ReadContext) -> Iterator[Record]:
    """Yield a record for each task in `file`: its prediction if `context.source` is a run, or else its annotation."""
    source_kind, _, source_name = context.source.partition(":")
    use_predictions, warnings = source_kind.lower() == "run", context.warnings
    has_named_author = bool(source_name) and any(
        result_set.author == source_name
        for _, task in _iterate_tasks(file)
        for result_set in task.get_result_sets(use_predictions=use_predictions)
    )
    has_annotations = is_run_export = False
    for location, task in _iterate_tasks(file):
        result_sets = task.get_result_sets(use_predictions=use_predictions)
        selected = (
            [result_set for result_set in result_sets if result_set.author == source_name]
            if has_named_author
            else result_sets
        )
        selected = (
            selected[-1:]
            if use_predictions or has_named_author
            else [result_set for result_set in selected if result_set.ground_truth] or selected
        )
        warnings.record_omission(
            "other prediction" if use_predictions else "other annotation", count=len(result_sets) - len(selected)
        )
        if use_predictions:
            warnings.record_omission("annotation", "as a run holds only predictions", len(task.annotations))
        else:
            prediction_count = sum(map(bool, task.predictions))
            warnings.record_omission("prediction", "that can be imported with --as run:NAME", prediction_count)
        with locate_errors(location), name_document_in_errors(task.data.get("document") or task.data.get("id")):
            document, text, metadata = _parse_document(task.data)
            label_sets = [_parse_labels(result_set, text, metadata, warnings) for result_set in selected]
        has_annotations, is_run_export = has_annotations or bool(task.annotations), is_run_export or metadata.predicted
        if any(_build_comparison_key(labels) != _build_comparison_key(label_sets[0]) for labels in label_sets[1:]):
            reason = "whose annotators differ. Import each one's with --as annotator:NAME, by their completed_by"
            warnings.record_change("Left out the labels of", "task", reason)
            label_sets = []
        if label_sets or not source_name:
            yield Record(document, label_sets[0] if label_sets else Labels(), location=location)
    # Once people have annotated an exported run in Label Studio, the annotations count as human labels.
    if is_run_export and not (use_predictions or has_annotations):
        raise PredictionsRefused.for_source(context.source)


def _build_comparison_key(labels: Labels) -> set[object]:
    """Return the content of `labels` without the region ids, which are random."""
    event_keys = {event.id: event.span or event.text for event in labels.events or ()}
    links = (*(labels.temporal or ()), *(labels.causal or ()))
    return {
        *event_keys.values(),
        *((event_keys[link.source], event_keys[link.target], link.relation) for link in links),
        *((event_keys[value.event], *value.key[1:]) for value in labels.context or ()),
        *(answer.key for answer in labels.answers or ()),
    }


def _parse_document(data: dict[str, Any]) -> tuple[Document, str, StandoffMetadata]:
    """Return the document, the annotated text and the metadata. The text is `data["text"]`, or else the longest
    field.
    """
    remaining = {key: value for key, value in data.items() if value is not None}
    metadata = StandoffMetadata.model_validate(remaining.pop("whenwhy", {}))
    text_keys = [key for key, value in remaining.items() if isinstance(value, str)]
    if not text_keys:
        raise UserError("the task's data has no text")
    text = remaining.pop(max(text_keys, key=lambda key: (key.lower() == "text", len(remaining[key]))))
    document_id, title = remaining.pop("document", None) or remaining.pop("id", None), remaining.pop("title", "")
    fields = {"id": document_id or make_content_id(" ".join(text[:30].split()), text), "title": title}
    if "whenwhy" in data:
        fields |= {"questions": remaining.pop("questions", ())}
        remaining.pop("choices", None)
    meta = remaining.pop("meta") if isinstance(remaining.get("meta"), dict) else {}
    document_fields, remaining = extract_document_fields(remaining)
    return (
        Document.model_validate(
            fields | document_fields | {"text": "" if metadata.listed else text, "meta": remaining | meta}
        ),
        text,
        metadata,
    )


def _parse_labels(result_set: _Work, text: str, metadata: StandoffMetadata, warnings: WarningCollector) -> Labels:
    builder, answers, regions = StandoffBuilder(text, warnings), dict[str, list[str]](), []
    for number, result in enumerate(result_set.result, start=1):
        start, end, quote = result.value.start, result.value.end, result.value.text
        if result.type == "labels" and isinstance(start, int) and isinstance(end, int):
            regions.append(
                (result, Mention(f"result {number}", [(start, end)], quote if isinstance(quote, str) else None))
            )
        elif result.type == "choices" and result.from_name in ("yes", "no"):
            for question in result.value.choices:
                answers.setdefault(str(question), []).append(result.from_name)
        elif result.type != "relation":
            warnings.record_omission(f"{result.type} result")
    for (result, mention), span in zip(
        regions, resolve_offsets(text, [mention for _, mention in regions]), strict=True
    ):
        if (region_id := result.id or mention.location) not in builder:  # A region has a result for each set of labels.
            label = " ".join(result.meta.text) if result.meta else ""
            builder.add_span(
                region_id, "".join(result.value.labels[:1]), span, label or None, _to_confidence(result.score)
            )
    for link in (result for result in result_set.result if result.type == "relation"):
        if link.from_id not in builder or link.to_id not in builder:
            warnings.record_omission("link", "not between two events")
            continue
        endpoints = (link.from_id, link.to_id)
        for source, target in {"left": [endpoints[::-1]], "bi": [endpoints, endpoints[::-1]]}.get(
            link.direction, [endpoints]
        ):
            for label in link.labels or [""]:
                builder.add_link(label, source, target, score=_to_confidence(link.score))
    consistent_answers = [
        Answer.model_validate({"question": question_id, "answer": choices[0]})
        for question_id, choices in answers.items()
        if len(set(choices)) == 1
    ]
    warnings.record_omission("answer", "marked both yes and no", len(answers) - len(consistent_answers))
    return builder.build_labels(metadata).model_copy(update={"answers": tuple(consistent_answers) or None})


def _to_confidence(score: float | None) -> float | None:
    """Return `score` if it is between 0 and 1, and otherwise None."""
    return score if score is not None and 0 <= score <= 1 else None


def _matches_file(file: InputFile) -> bool:
    first = read_first_object(file) or {}
    return isinstance(first.get("data"), dict) and not first.keys() & {"text", "labels"}


FORMAT = Format(
    "label-studio",
    "Label Studio JSON",
    _matches_file,
    read_label_studio,
    write_label_studio,
    suffix=".json",
    aliases=("labelstudio", "label_studio"),
)
CONFIG = Format(
    "label-studio-config", "Label Studio labelling config", write=lambda *_: iter([_LABELLING_CONFIG]), suffix=".xml"
)
