"""Detecting predictions that were made from a text that has since been corrected."""

from sqlmodel import select

from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import PredictionRow


def has_text_changed(stored: StoredDocument, version: int) -> bool:
    """Return whether the text of `stored` differs from its text at `version`. A reverted fix is no change."""
    return stored.earlier_texts.get(version, stored.document.text) != stored.document.text


def is_run_stale(workspace: Workspace, stored: StoredDocument, run_id: int) -> bool:
    """Return whether the newest prediction of the run `run_id` on `stored` was made from a different text."""
    if not stored.earlier_texts:
        return False
    with workspace.db.read() as session:
        versions = session.exec(select(PredictionRow.version).filter_by(run_id=run_id, document_id=stored.key)).all()
    return bool(versions) and has_text_changed(stored, max(versions))
