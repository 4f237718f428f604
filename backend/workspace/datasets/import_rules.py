"""The rules for merging an imported record into a stored document, and for validating it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from whenwhy.backend.errors import UserError, format_count, truncate_text
from whenwhy.backend.formats.base import Record, WarningCollector, name_document_in_errors
from whenwhy.backend.formats.document_fields import DOCUMENT_FIELDS
from whenwhy.backend.labels.matching import get_event_identity
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.labels.units import Annotation, overlay_annotations
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import count_bits
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.kinds import AnnotationKind, SourceKind
from whenwhy.backend.workspace.sources import DocumentAnnotations, Source

_MAX_NAMED_PAIRS = 10


def changes_labels(annotation: Annotation, history: Sequence[Annotation]) -> bool:
    """Return whether `annotation` must be stored to be current. `history` is the source's, newest first."""
    if annotation not in history:
        return True
    return annotation != history[0] and overlay_annotations(annotation, *history) != overlay_annotations(*history)


def describe_cycles(record: Record) -> str | None:
    """Return a note that names the pairs on a cycle in the order of `record`, or None if it has no cycle."""
    labels = record.labels
    if len(labels.temporal or ()) < 2:
        return None
    graph = TemporalGraph.from_links(labels.temporal or (), labels.event_ids, partial=True)
    if not graph.has_cycle:
        return None
    names = {event.id: f"{truncate_text(event.name, 30)} ({event.id})" for event in labels.events or ()}
    pair_count, named_pairs = (
        count_bits(graph.cyclic) // 2,
        islice(graph.iterate_pair_ids(graph.cyclic), _MAX_NAMED_PAIRS),
    )
    descriptions = [f"{names[first]} and {names[second]}" for first, second in named_pairs]
    if pair_count > _MAX_NAMED_PAIRS:
        descriptions.append(f"{pair_count - _MAX_NAMED_PAIRS:,} more")
    return (
        f"The order of '{record.document.id}' is stored with {format_count(pair_count, 'pair')} on a cycle, "
        f"not judged: {'; '.join(descriptions)}."
    )


def remap_to_current_text(record: Record, stored: StoredDocument) -> Record:
    """Remap `record` to the current text of `stored`, if it has the text of an earlier version."""
    imported = record.document
    for version, text in stored.earlier_texts.items():
        if imported.text == text != stored.document.text:
            validate_labels(
                imported.model_copy(update={"questions": ()}), record.labels.model_copy(update={"answers": None})
            )
            prediction = record.prediction
            return replace(
                record,
                document=imported.model_copy(update={"text": stored.document.text}),
                labels=stored.remap_labels(record.labels, version),
                prediction=prediction
                and prediction.model_copy(update={"input": stored.remap_labels(prediction.input, version)}),
            )
    return record


def reconcile_documents(existing: Document, imported: Document, warnings: WarningCollector) -> Document:
    """Return `existing` with the fields, questions and meta fields that `imported` adds. No value is replaced."""
    questions = {question.id: question for question in existing.questions}
    has_other_title = bool(existing.title) and imported.title not in ("", existing.title)
    conflicts = {
        "text": imported.text not in ("", existing.text),
        "title": has_other_title and not imported.text,
        "question": any(questions.get(question.id, question) != question for question in imported.questions),
    }
    if conflicting_parts := [part for part, has_conflict in conflicts.items() if has_conflict]:
        raise UserError(f"the document '{existing.id}' is already here with a different {conflicting_parts[0]}")
    meta_conflict_count = sum(existing.meta.get(name, value) != value for name, value in imported.meta.items())
    warnings.record_omission("title", "where the document already has another", has_other_title)
    warnings.record_omission("meta field", "where the document already has another value", meta_conflict_count)
    fields = {name: getattr(existing, name) or getattr(imported, name) for name in DOCUMENT_FIELDS}
    for name, value in fields.items():
        has_conflict = getattr(imported, name) not in (None, value)
        warnings.record_omission(name, "where the document already has another", has_conflict)
    # An export of format 0005 has the date and the split among its meta fields.
    stored_fields = [(name, getattr(existing, name)) for name in DOCUMENT_FIELDS if getattr(existing, name)]
    new_meta = {
        name: value
        for name, value in imported.meta.items()
        if name not in existing.meta and (name.lower(), value) not in stored_fields
    }
    new_questions = tuple(question for question in imported.questions if question.id not in questions)
    return existing.model_copy(
        update={
            "title": existing.title or imported.title,
            "questions": existing.questions + new_questions,
            "meta": existing.meta | new_meta,
            **fields,
        }
    )


def validate_record(
    record: Record, document: Document, annotations: DocumentAnnotations, source: Source, *, is_new: bool
) -> Record:
    """Return `record` ready to store in `document` as `source`, or raise a UserError.

    `annotations` are the document's stored ones, and `is_new` says that the import creates the document.
    """
    labels = record.labels
    if is_new and not (document.text.strip() or labels.events):
        raise UserError(f"the document '{document.id}' needs a text or labels.events")
    if labels.events is None and {"temporal", "causal", "context"} & set(labels.layers):
        # Links alone refer to the events that the document already has.
        events = annotations.derive_gold().events
        labels = labels.model_copy(update={"events": events})
        prediction = (record.prediction or Prediction()).model_copy(update={"input": Labels(events=events)})
        record = replace(record, labels=labels, prediction=prediction)
    with name_document_in_errors(document.id):
        validate_labels(document, labels)
        if record.prediction and record.prediction.input.layers:
            validate_labels(document, record.prediction.input)
    if source.kind == SourceKind.REFERENCE and not document.text and labels.events:
        identities = set(map(get_event_identity, labels.events))
        references = annotations.filter_by_kind(AnnotationKind.REFERENCE)
        if any(other.events and set(map(get_event_identity, other.events)) != identities for other in references):
            raise UserError(f"the document '{document.id}' is already here with different events")
    return record
