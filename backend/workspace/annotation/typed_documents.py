"""Opening a typed document. Its id depends on its content, so the playground may already hold an edited copy."""

from itertools import count

from sqlmodel import select

from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.workspace.annotation.context_id import WORKBENCH
from whenwhy.backend.workspace.datasets.importing import add_typed_document
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.kinds import AnnotationKind
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, DraftRow


def is_edited_copy(workspace: Workspace, stored: StoredDocument, typed_document: Document, annotator: str) -> bool:
    """Return whether `stored` opens with more than was typed: edits of `annotator`, a submission, or another title."""
    drafts = select(DraftRow.id).filter_by(document_id=stored.key, annotator=annotator, desk=WORKBENCH)
    annotations = select(AnnotationRow.id).where(
        AnnotationRow.document_id == stored.key, AnnotationRow.kind != AnnotationKind.REFERENCE
    )
    with workspace.db.read() as session:
        has_labels = any(session.exec(query.limit(1)).first() for query in (drafts, annotations))
    return has_labels or stored.document.title != typed_document.title


def add_unedited_document(workspace: Workspace, document: Document, labels: Labels, annotator: str) -> StoredDocument:
    """Return a copy of `document` in the playground that `annotator` sees as it was typed, adding one if necessary."""
    stored, copy_numbers = add_typed_document(workspace, document, labels), count(2)
    while is_edited_copy(workspace, stored, document, annotator):
        copy = document.model_copy(update={"id": f"{document.id}-{next(copy_numbers)}"})
        stored = add_typed_document(workspace, copy, labels)
    return stored
