"""Loading, searching and correcting the documents of a dataset."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlmodel import Session, and_, col, func, or_, select, true

from whenwhy.backend.errors import UserError, make_unknown_name_error, truncate_text
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.text.span_remapping import remap_spans
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.db.tables import AnnotationRow, DatasetRow, DocumentRow, DraftRow, EarlierTextRow

PLAYGROUND, GALLERY = "playground", "whenwhy-gallery"
MAX_SEARCH_LENGTH = 200


@dataclass(frozen=True)
class StoredDocument:
    """A document with its primary key, its dataset and the version of its text."""

    key: int
    dataset_id: int
    version: int
    document: Document
    earlier_texts: dict[int, str] = field(default_factory=dict)
    """The texts of the earlier versions, by version."""

    def remap_labels(self, labels: Labels, version: int) -> Labels:
        """Return `labels`, which were made on `version` of the text, with their spans in the current text."""
        return (
            labels if version == self.version else remap_spans(labels, self.earlier_texts[version], self.document.text)
        )

    def parse_labels(self, labels: str, version: int) -> Labels:
        """Parse the JSON `labels`, and remap their spans from `version` to the current text."""
        return self.remap_labels(Labels.model_validate_json(labels), version)


@dataclass(frozen=True)
class DocumentHeading:
    """An entry of the document picker."""

    id: str
    title: str
    progress: str | None
    """`edited` or `submitted`, if the annotator has worked on it."""


def get_dataset_id(session: Session, name: str, *, create: bool = False) -> int:
    """Return the primary key of the dataset `name`. If it is absent, `create` it or raise a UserError."""
    row = session.exec(select(DatasetRow).where(DatasetRow.name == name)).first()
    if row is None:
        if not create:
            raise make_unknown_name_error("dataset", name, session.exec(select(DatasetRow.name)))
        row = DatasetRow(name=validate_name("A dataset's", name))
        session.add(row)
        session.flush()
    return row.id


def load_documents(session: Session, *where: Any, limit: int | None = None) -> list[StoredDocument]:
    """Load up to `limit` documents that meet the conditions `where`, in import order."""
    rows = session.exec(select(DocumentRow).where(*where).order_by(col(DocumentRow.id)).limit(limit)).all()
    earlier_texts: dict[int, dict[int, str]] = defaultdict(dict)
    if any(row.version > 1 for row in rows):
        for text_row in session.exec(select(EarlierTextRow).join(DocumentRow).where(*where)):
            earlier_texts[text_row.document_id][text_row.version] = text_row.text
    return [
        StoredDocument(row.id, row.dataset_id, row.version, document_from_columns(vars(row)), earlier_texts[row.id])
        for row in rows
    ]


def document_to_columns(document: Document) -> dict[str, Any]:
    """Return the `DocumentRow` column values of `document`."""
    questions = json.dumps([question.to_dict() for question in document.questions]) if document.questions else "[]"
    meta = json.dumps(document.meta) if document.meta else "{}"
    return {
        "name": document.id,
        "title": document.title,
        "text": document.text,
        "questions": questions,
        "meta": meta,
        "date": document.date,
        "split": document.split,
    }


def document_from_columns(columns: Mapping[str, Any]) -> Document:
    """Build a document from its `DocumentRow` column values."""
    questions, meta = json.loads(columns["questions"]), json.loads(columns["meta"])
    return Document(
        id=columns["name"],
        title=columns["title"],
        text=columns["text"],
        questions=questions,
        meta=meta,
        date=columns["date"],
        split=columns["split"],
    )


def load_document(session: Session, key: int) -> StoredDocument:
    """Load the document with the primary key `key`, or raise a UserError."""
    matches = load_documents(session, DocumentRow.id == key)
    if not matches:
        raise UserError("The document is no longer in this workspace.")
    return matches[0]


def filter_by_documents(column: Any, documents: Sequence[StoredDocument]) -> Any:
    """Return a condition that `column` holds the key of one of `documents`, however many there are."""
    return among_keys(column, [stored.key for stored in documents])


def among_keys(column: Any, keys: Collection[int]) -> Any:
    """Return a condition that `column` holds one of the `keys`, however many there are."""
    values = func.json_each(json.dumps(list(keys))).table_valued("value")
    return col(column).in_(select(values.c.value))


def find_document(workspace: Workspace, dataset: str, name: str) -> StoredDocument:
    """Load the document of `dataset` whose id is `name`, or raise a UserError."""
    with workspace.db.read() as session:
        dataset_id = get_dataset_id(session, dataset)
        matches = load_documents(session, DocumentRow.dataset_id == dataset_id, DocumentRow.name == name)
    if not matches:
        raise UserError(f"The dataset '{dataset}' has no document '{truncate_text(name)}'.")
    return matches[0]


def fix_text(workspace: Workspace, stored: StoredDocument, corrected: Document) -> None:
    """Store the title and a new text version from `corrected`. Stored spans are remapped when they are read."""
    with workspace.db.write() as session:
        row = session.get_one(DocumentRow, stored.key)
        if row.version != stored.version:
            raise UserError("The text was changed in another tab. Reload the page to see it.")
        row.title = corrected.title
        if corrected.text != row.text:
            session.add(EarlierTextRow(document_id=row.id, version=row.version, text=row.text))
            row.text, row.version = corrected.text, row.version + 1


def get_dataset_sizes(workspace: Workspace) -> dict[str, int]:
    """Return each dataset's document count: newest first and built-in ones last, so the default is the likeliest."""
    query = select(DatasetRow.name, func.count(col(DocumentRow.id))).outerjoin(DocumentRow).group_by(DatasetRow.name)
    query = query.order_by(col(DatasetRow.name).in_((PLAYGROUND, GALLERY)), col(DatasetRow.id).desc())
    with workspace.db.read() as session:
        return dict(session.exec(query).all())


def split_search(search: str) -> list[str]:
    """Return the distinct terms of a search: its words, and its phrases in double quotes."""
    matches = re.findall(r'"([^"]+)"|(\S+)', search.strip()[:MAX_SEARCH_LENGTH])
    return list(dict.fromkeys(phrase or word for phrase, word in matches))


def build_search_condition(search: str) -> Any:
    """Return a condition that a document holds every term of `search`, in any order and any letter case.

    Each term may be in the id, title, text, date or split, a question, a listed event or a meta field's value.
    """
    # The longest term is likeliest to rule a document out, which spares the scans for the others.
    return and_(true(), *map(_build_term_condition, sorted(split_search(search), key=len, reverse=True)))


def _build_term_condition(term: str) -> Any:
    # A term that JSON writes as it is can be ruled out without parsing the JSON.
    is_verbatim_in_json = json.dumps(term) == f'"{term}"'

    def contains_term(value: Any) -> Any:
        if all(char.isascii() or char.lower() == char.upper() for char in term):
            return value.contains(term, autoescape=True)
        # LIKE is several times faster, but is case-insensitive for ASCII letters only.
        first, *rest = (
            {variant for variant in (char, char.lower(), char.upper()) if len(variant) == 1} for char in term
        )
        suffix = "".join(map(_make_glob_class, rest))
        # GLOB is slow on a pattern that starts with a character class.
        return or_(*(value.op("GLOB", is_comparison=True)(f"*{_make_glob_class({char})}{suffix}*") for char in first))

    def any_item_contains_term(column: Any, path: str) -> Any:
        items = func.json_each(column, path).table_valued("value")
        fields = (func.json_extract(items.c.value, f"$.{name}") for name in ("text", "candidate", "label"))
        exact_match = select(1).select_from(items).where(or_(*map(contains_term, fields))).exists()
        return contains_term(column) & exact_match if is_verbatim_in_json else exact_match

    meta = col(DocumentRow.meta)
    nodes = func.json_tree(meta).table_valued("atom", "type")
    in_meta = (
        select(1).select_from(nodes).where(nodes.c.type.in_(("text", "integer", "real")), contains_term(nodes.c.atom))
    )
    in_events = select(AnnotationRow.id).where(
        AnnotationRow.document_id == DocumentRow.id, any_item_contains_term(AnnotationRow.labels, "$.events")
    )
    return or_(
        *map(contains_term, (DocumentRow.name, DocumentRow.title, DocumentRow.text)),
        *(col(column).is_not(None) & contains_term(column) for column in (DocumentRow.date, DocumentRow.split)),
        (col(DocumentRow.questions) != "[]") & any_item_contains_term(DocumentRow.questions, "$"),
        (contains_term(meta) if is_verbatim_in_json else func.instr(meta, "\\") > 0) & in_meta.exists(),
        in_events.exists(),
    )


def _make_glob_class(chars: set[str]) -> str:
    """Return a GLOB pattern that matches any one of `chars` literally."""
    joined = "".join(sorted(chars))
    return f"[{joined}]" if len(chars) > 1 or joined in "*?[" else joined


def list_headings(
    workspace: Workspace, dataset: str, annotator: str, *, search: str, count: int
) -> list[DocumentHeading]:
    """List the first `count` documents that match `search`, in import order, or newest first in the playground."""
    key = col(DocumentRow.id)
    is_annotator_draft = (
        (col(DraftRow.document_id) == key) & (col(DraftRow.annotator) == annotator) & (col(DraftRow.desk) == "")
    )
    query = select(DocumentRow.name, DocumentRow.title, func.substr(DocumentRow.text, 1, 80), col(DraftRow.submitted))
    query = query.where(build_search_condition(search))
    with workspace.db.read() as session:
        query = query.outerjoin(DraftRow, is_annotator_draft).where(
            DocumentRow.dataset_id == get_dataset_id(session, dataset)
        )
        rows = session.exec(query.order_by(key.desc() if dataset == PLAYGROUND else key).limit(count))
        progress = {None: None, False: "edited", True: "submitted"}
        return [
            DocumentHeading(name, title or text or name, progress[submitted]) for name, title, text, submitted in rows
        ]
