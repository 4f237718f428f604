"""Label sources (`reference`, `gold`, frozen `gold:NAME`, `annotator:NAME`, `run:NAME`), and loading from them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlmodel import Session, col, select

from whenwhy.backend.errors import UserError, make_unknown_name_error, truncate_text
from whenwhy.backend.labels.gold import ReviewAnnotation, derive_gold, get_covered_layers
from whenwhy.backend.labels.review_case import ReviewCase
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.labels.units import Annotation, overlay_annotations
from whenwhy.backend.workspace.annotation.context_id import WORKBENCH, ContextId, ContextKind
from whenwhy.backend.workspace.documents import StoredDocument, filter_by_documents
from whenwhy.backend.workspace.kinds import AnnotationKind, SourceKind
from whenwhy.backend.workspace.predictions import find_run, load_latest_predictions
from whenwhy.backend.workspace.workspace import validate_name
from whenwhy.db.tables import AnnotationRow, DraftRow, EditRow, RunRow
from whenwhy.db.tables.evaluation import FrozenLabelsRow, FrozenRow


@dataclass(frozen=True)
class Source:
    """A source of labels. Frozen gold, an annotator and a run have a `name`."""

    kind: SourceKind
    name: str = ""

    @classmethod
    def from_string(cls, text: str) -> "Source":
        """Parse `text`. Raise UserError if it is not a source."""
        prefix, colon, name = text.partition(":")
        prefix = prefix.lower()
        if prefix in (SourceKind.REFERENCE, SourceKind.GOLD) and not colon:
            return cls(SourceKind(prefix))
        if prefix in (SourceKind.ANNOTATOR, SourceKind.RUN, SourceKind.GOLD) and name:
            kind = SourceKind.FROZEN if prefix == SourceKind.GOLD else SourceKind(prefix)
            return cls(kind, validate_name(f"The {prefix}'s", name))
        raise UserError(
            f"'{truncate_text(text)}' is not a source. Use reference, gold, gold:NAME, annotator:NAME or run:NAME."
        )

    @classmethod
    def parse_writable(cls, text: str) -> "Source":
        """Parse `text` as the target of an import, which cannot be frozen gold."""
        if (source := cls.from_string(text)).kind == SourceKind.FROZEN:
            raise UserError(f"Frozen gold never changes, so nothing can be imported as {text}. Import it as gold.")
        return source

    def __str__(self) -> str:
        prefix = SourceKind.GOLD if self.kind == SourceKind.FROZEN else self.kind
        return f"{prefix}:{self.name}" if self.name else str(prefix)


class AnnotationRecord(NamedTuple):
    """A stored annotation, with its kind and its author."""

    kind: AnnotationKind
    annotator: str | None
    annotation: Annotation


@dataclass
class DocumentAnnotations:
    """All stored annotations of one document."""

    rows: list[AnnotationRecord] = field(default_factory=list)
    """Newest first."""
    needed: dict[str, int] = field(default_factory=dict)
    """The number of submitters that each layer's tasks require. A layer that is absent requires 1."""
    by_majority: dict[str, bool] = field(default_factory=dict)
    """For each layer in `needed`, whether all of its tasks with several annotators accept a majority."""

    def filter_by_kind(self, *kinds: AnnotationKind, annotator: str | None = None) -> list[Annotation]:
        """Return the annotations of any of `kinds`, newest first, optionally only those of `annotator`."""
        return [row.annotation for row in self.rows if row.kind in kinds and annotator in (None, row.annotator)]

    def derive_gold(self) -> Labels:
        """Derive the document's gold labels."""
        submitters = dict.fromkeys(
            row.annotator for row in reversed(self.rows) if row.kind == AnnotationKind.SUBMISSION
        )
        return derive_gold(
            adjudications=self.filter_by_kind(AnnotationKind.ADJUDICATION),
            submissions=[
                self.filter_by_kind(AnnotationKind.SUBMISSION, annotator=annotator) for annotator in submitters
            ],
            references=self.filter_by_kind(AnnotationKind.REFERENCE),
            needed=self.needed,
            majority_layers=self.majority_layers,
        )

    @property
    def majority_layers(self) -> list[str]:
        return [layer for layer, by_majority in self.by_majority.items() if by_majority]

    def build_review_case(self, submission_count: int | None = None) -> ReviewCase:
        """Return the review of the first `submission_count` submissions, or of all."""
        submissions: list[Annotation] = []
        adjudications: list[tuple[Annotation, int]] = []
        for kind, _, annotation in reversed(self.rows):
            if kind == AnnotationKind.SUBMISSION:
                submissions.append(annotation)
            elif kind == AnnotationKind.ADJUDICATION:
                seen_count = (
                    annotation.submission_count if isinstance(annotation, ReviewAnnotation) else len(submissions)
                )
                if isinstance(annotation, ReviewAnnotation):  # it showed its submissions against the earlier gold
                    adjudications = [(earlier, max(count, seen_count)) for earlier, count in adjudications]
                adjudications.insert(0, (annotation, seen_count))
        references = self.filter_by_kind(AnnotationKind.REFERENCE)
        return ReviewCase(submissions[:submission_count], adjudications, references, self.needed, self.majority_layers)

    def is_awaiting_submitters(self) -> bool:
        """Return whether any layer has fewer submitters than its tasks require."""
        submitters: dict[str, set[str | None]] = defaultdict(set)
        for kind, annotator, annotation in self.rows:
            if kind == AnnotationKind.SUBMISSION:
                for layer in get_covered_layers(annotation):
                    submitters[layer].add(annotator)
        return any(len(submitters[layer]) < required_count for layer, required_count in self.needed.items())

    def filter_by_annotator(self, annotator: str) -> list[Annotation]:
        """Return the submissions, adjudications and imported drafts of `annotator`, newest first."""
        return self.filter_by_kind(
            AnnotationKind.SUBMISSION, AnnotationKind.ADJUDICATION, AnnotationKind.DRAFT, annotator=annotator
        )


def load_annotations(
    session: Session, documents: Sequence[StoredDocument], *conditions: Any
) -> dict[int, DocumentAnnotations]:
    """Load the annotations of `documents` that meet `conditions` by key, with spans remapped to the current text."""
    by_key = {stored.key: stored for stored in documents}
    annotations: dict[int, DocumentAnnotations] = defaultdict(DocumentAnnotations)
    # Executing on the connection returns plain rows, which load several times as fast as ORM objects.
    query = select(AnnotationRow).where(filter_by_documents(AnnotationRow.document_id, documents), *conditions)
    for row in session.connection().execute(query.order_by(col(AnnotationRow.id).desc())):
        labels = by_key[row.document_id].parse_labels(row.labels, row.version)
        annotation = Annotation(labels, row.covers and json.loads(row.covers), row.annotator)
        if row.kind == AnnotationKind.ADJUDICATION and ContextId(row.desk).kind is ContextKind.REVIEW:
            annotation = ReviewAnnotation(
                labels, annotation.covers, row.annotator, ContextId(row.desk).submission_count
            )
        document_annotations = annotations[row.document_id]
        document_annotations.rows.append(AnnotationRecord(AnnotationKind(row.kind), row.annotator, annotation))
        if row.needed > 1:
            for layer in get_covered_layers(annotation):
                document_annotations.needed[layer] = max(document_annotations.needed.get(layer, 1), row.needed)
                by_majority = document_annotations.by_majority
                by_majority[layer] = by_majority.get(layer, True) and row.by_majority
    return annotations


def annotation_to_columns(
    stored: StoredDocument, kind: AnnotationKind, annotation: Annotation, annotator: str | None, run: str | None = None
) -> dict[str, Any]:
    """Return the column values of the `AnnotationRow` that stores `annotation`."""
    return {
        "document_id": stored.key,
        "version": stored.version,
        "kind": kind,
        "annotator": annotator,
        "labels": annotation.labels.to_json(),
        "covers": None if annotation.covers is None else json.dumps(sorted(annotation.covers)),
        "run_name": run,
    }


def draft_to_annotation(stored: StoredDocument, draft: DraftRow) -> Annotation:
    """Convert `draft` to an annotation that covers the events and the edited units."""
    return Annotation(stored.parse_labels(draft.labels, draft.version), {"events", *json.loads(draft.touched)})


def find_dataset_run(session: Session, name: str, documents: Sequence[StoredDocument]) -> RunRow:
    """Return the run `name`. Raise UserError unless it is on the dataset of `documents`."""
    run = find_run(session, name)
    if documents and run.dataset_id != documents[0].dataset_id:
        raise UserError(f"The run '{name}' is on another dataset.")
    return run


def find_frozen(session: Session, name: str, dataset: int) -> FrozenRow:
    """Return the frozen gold `name` of the dataset with the id `dataset`, or raise UserError."""
    frozen = {row.name: row for row in session.exec(select(FrozenRow).where(FrozenRow.dataset_id == dataset))}
    if name not in frozen:
        raise make_unknown_name_error("frozen gold", name, frozen)
    return frozen[name]


def _load_frozen_labels(session: Session, name: str, documents: Sequence[StoredDocument]) -> dict[int, Labels]:
    row, by_key = FrozenLabelsRow, {stored.key: stored for stored in documents}
    in_snapshot = row.frozen_id == find_frozen(session, name, documents[0].dataset_id).id
    query = select(row.document_id, row.labels, row.version).where(
        in_snapshot, filter_by_documents(row.document_id, documents)
    )
    return {key: by_key[key].parse_labels(labels, version) for key, labels, version in session.exec(query)}


def load_source_labels(session: Session, source: Source, documents: Sequence[StoredDocument]) -> dict[int, Labels]:
    """Load the labels of `source` for each of `documents`, by key. For a run, use its first sample."""
    labels_by_key: dict[int, Labels]
    if source.kind == SourceKind.RUN:
        run = find_dataset_run(session, source.name, documents)
        labels_by_key = {
            key: samples[0].labels for key, samples in load_latest_predictions(session, run, documents).items()
        }
    elif source.kind == SourceKind.ANNOTATOR:
        labels_by_key = {
            key: labels for key, (labels, _) in load_annotator_labels(session, source.name, documents).items()
        }
    elif source.kind == SourceKind.FROZEN:
        labels_by_key = _load_frozen_labels(session, source.name, documents) if documents else {}
    else:
        annotations = load_annotations(session, documents).items()
        labels_by_key = {
            key: document_annotations.derive_gold()
            if source.kind == SourceKind.GOLD
            else overlay_annotations(*document_annotations.filter_by_kind(AnnotationKind.REFERENCE))
            for key, document_annotations in annotations
        }
    empty_labels = Labels()
    return {stored.key: labels_by_key.get(stored.key, empty_labels) for stored in documents}


def load_annotator_labels(
    session: Session, annotator: str, documents: Sequence[StoredDocument]
) -> dict[int, tuple[Labels, bool]]:
    """Load the current labels of `annotator` by document key, each with whether they are all submitted."""
    annotator_names = {
        *session.exec(select(AnnotationRow.annotator).distinct()),
        *session.exec(select(DraftRow.annotator).distinct()),
    }
    if annotator not in annotator_names:
        raise make_unknown_name_error("annotator", annotator, sorted(filter(None, annotator_names)))
    draft_query = select(DraftRow).where(
        DraftRow.annotator == annotator, filter_by_documents(DraftRow.document_id, documents)
    )
    # There is one draft per context, and the most recently edited one is used.
    # A draft that was submitted in a task is skipped: it has masked ids, and its annotation has the same labels.
    draft_query = draft_query.where(~col(DraftRow.submitted) | (col(DraftRow.desk) == WORKBENCH))
    ordered_query = draft_query.outerjoin(EditRow, col(EditRow.client_id) == DraftRow.revision).order_by(
        col(EditRow.id)
    )
    drafts = {draft.document_id: draft for draft in session.exec(ordered_query)}
    annotations, labels_by_key = load_annotations(session, documents), {}
    for stored in documents:
        annotator_annotations = annotations[stored.key].filter_by_annotator(annotator)
        is_submitted = not annotator_annotations or annotator_annotations[0] not in annotations[
            stored.key
        ].filter_by_kind(AnnotationKind.DRAFT)
        if draft := drafts.get(stored.key):
            is_submitted = draft.submitted
            annotator_annotations.insert(1 if is_submitted else 0, draft_to_annotation(stored, draft))
        if annotator_annotations:
            labels_by_key[stored.key] = (overlay_annotations(*annotator_annotations), is_submitted)
    return labels_by_key
