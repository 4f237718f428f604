"""Gallery examples in a workspace. Opening one imports it into the gallery's dataset."""

from dataclasses import dataclass

from sqlmodel import col, func, select

from whenwhy.backend.errors import UserError, format_count
from whenwhy.backend.gallery import Example, load_examples, load_stored_runs
from whenwhy.backend.methods import find_method
from whenwhy.backend.workspace.annotation.assignments import list_flags
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.datasets.browsing import delete_document
from whenwhy.backend.workspace.datasets.importing import import_records
from whenwhy.backend.workspace.documents import GALLERY, StoredDocument
from whenwhy.backend.workspace.kinds import AnnotationKind, SourceKind
from whenwhy.backend.workspace.runs import questions, runs
from whenwhy.backend.workspace.runs.corrections import get_input_labels, run_with_corrections
from whenwhy.backend.workspace.sources import Source
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import AnnotationRow, EditRow, PredictionRow, RunRow


@dataclass(frozen=True)
class DiscardSummary:
    """What `discard_edits` would delete."""

    edit_counts: dict[str, int]
    """By annotator."""
    submission_count: int
    question_count: int
    run_count: int


def open_example(workspace: Workspace, example: Example) -> tuple[str, str]:
    """Import `example`. Return its document's id, and the name of the stored run that has its graph."""
    import_records(workspace, [example.record], GALLERY, Source(SourceKind.REFERENCE))
    for name, record in load_stored_runs(example).items():
        import_records(workspace, [record], GALLERY, Source(SourceKind.RUN, name))
    return example.record.document.id, next(iter(load_stored_runs(example)))


def summarize_discard(workspace: Workspace, example: Example, stored: StoredDocument) -> DiscardSummary:
    """Count what was added to the example since it was first opened."""
    edits = select(EditRow.annotator, func.count()).where(EditRow.document_id == stored.key).group_by(EditRow.annotator)
    submissions = select(func.count()).where(
        AnnotationRow.document_id == stored.key,
        col(AnnotationRow.kind).in_((AnnotationKind.SUBMISSION, AnnotationKind.ADJUDICATION)),
    )
    run_names = select(RunRow.name).join(PredictionRow).where(PredictionRow.document_id == stored.key)
    shipped_question_ids = {question.id for question in example.record.document.questions}
    with workspace.db.read() as session:
        return DiscardSummary(
            edit_counts=dict(session.exec(edits).all()),
            submission_count=session.exec(submissions).one(),
            question_count=len({question.id for question in stored.document.questions} - shipped_question_ids),
            run_count=len(set(session.exec(run_names)) - load_stored_runs(example).keys()),
        )


def discard_edits(workspace: Workspace, example: Example, stored: StoredDocument) -> tuple[str, str]:
    """Import `example` again, deleting all its edits, added questions and live runs."""
    if flags := list_flags(workspace, stored.key):
        raise UserError(f"This example has {format_count(len(flags), 'flag')} to clear on the Review page first.")
    delete_document(workspace, stored.key)
    return open_example(workspace, example)


def find_open_example(dataset: str, stored: StoredDocument) -> Example | None:
    """Return the example that `stored` was imported from, if `dataset` is the gallery's."""
    matches = (example for example in load_examples().values() if example.record.document.id == stored.document.id)
    return next(matches, None) if dataset == GALLERY else None


def run_live(workspace: Workspace, example: Example, editor_state: EditorState) -> str:
    """Start the example's methods on this machine's default models, and return the run that will have the graph."""
    graph_request, *question_requests = map(runs.RunRequest, example.methods)
    name = run_on_screen(workspace, graph_request, editor_state)
    for request in question_requests:
        questions.ask_questions(
            workspace,
            request,
            editor_state.stored,
            editor_state.labels,
            [question.id for question in example.record.document.questions],
        )
    return name


def run_on_screen(workspace: Workspace, request: runs.RunRequest, editor_state: EditorState) -> str:
    """Start `request` on the displayed document. A method that keeps events continues from the user's corrections."""
    method = find_method(request.method)
    if "events" in method.keeps:
        return run_with_corrections(workspace, request, editor_state)
    return runs.start_on_screen(workspace, request, editor_state.stored, get_input_labels(method, editor_state))
