"""Tags with notes, which a researcher puts on documents while studying a run."""

from typing import NamedTuple

from sqlmodel import col, delete, select

from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.documents import StoredDocument, load_document
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.db.tables import DocumentRow
from whenwhy.db.tables.evaluation import NoteRow

MAX_NOTE_LENGTH = 2_000


class Note(NamedTuple):
    """A tag and its text on one document, with the run that the author was viewing."""

    id: int
    document: int
    tag: str
    text: str
    author: str
    run: str | None


def add_note(workspace: Workspace, stored: StoredDocument, tag: str, text: str, author: str, run: str | None) -> None:
    """Add a note to the document `stored`. Raise `UserError` if `tag` is invalid or `text` is too long."""
    tag = validate_name("A tag's", " ".join(tag.split()))
    if len(text) > MAX_NOTE_LENGTH:
        raise UserError(f"The note has {len(text):,} characters; it may have {MAX_NOTE_LENGTH:,}.")
    with workspace.db.write() as session:
        key = load_document(session, stored.key).key
        session.add(NoteRow(document_id=key, tag=tag, text=text.strip(), author=author, run_name=run))


def remove_note(workspace: Workspace, note_id: int) -> None:
    """Delete the note `note_id`, if it exists."""
    with workspace.db.write() as session:
        session.exec(delete(NoteRow).where(col(NoteRow.id) == note_id))


def list_notes(workspace: Workspace, dataset_id: int) -> list[Note]:
    """Return the notes on the dataset's documents, oldest first."""
    query = select(NoteRow).join(DocumentRow).where(DocumentRow.dataset_id == dataset_id).order_by(col(NoteRow.id))
    with workspace.db.read() as session:
        return [
            Note(row.id, row.document_id, row.tag, row.text, row.author, row.run_name) for row in session.exec(query)
        ]
