"""Documents, labels, runs, jobs and trained models."""

from time import time

from sqlalchemy import false
from sqlalchemy.orm import registry
from sqlmodel import Field, Index, MetaData, SQLModel, UniqueConstraint

# SQLite alters a table by copying it, for which a migration must be able to name every constraint.
_NAMING_CONVENTION = {
    "ix": "ix_%(column_0_label)s",
    "uq": "uq_%(table_name)s_%(column_0_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


class BaseTable(SQLModel, registry=registry(metadata=MetaData(naming_convention=_NAMING_CONVENTION))):
    """The base of every table. Its registry is separate from the global one, which an embedding program may use."""


class Row(BaseTable):
    """The base of the tables that have an integer primary key and a creation time."""

    id: int = Field(default=None, primary_key=True)
    """A deleted row's id may be reused, except in the tables that migration 0005 names."""
    created: float = Field(default_factory=time)


class DocumentVersionRow(Row):
    """The base of the tables whose rows refer to one version of a document's text."""

    document_id: int = Field(foreign_key="documents.id", ondelete="CASCADE")
    version: int
    """The version of the document's text that this row's spans point into."""


class DatasetRow(Row, table=True):
    """A named collection of documents."""

    __tablename__ = "datasets"

    name: str = Field(unique=True)


class DocumentRow(Row, table=True):
    """A document, with the current version of its text."""

    __tablename__ = "documents"
    __table_args__ = (UniqueConstraint("dataset_id", "name"),)

    dataset_id: int = Field(foreign_key="datasets.id", ondelete="CASCADE", index=True)
    name: str
    """The id that users see."""
    title: str
    text: str
    version: int = 1
    questions: str
    meta: str
    date: str | None = None
    split: str | None = None


class EarlierTextRow(DocumentVersionRow, table=True):
    """A text that a newer version has replaced."""

    __tablename__ = "earlier_texts"
    __table_args__ = (UniqueConstraint("document_id", "version"),)

    text: str


class AnnotationRow(DocumentVersionRow, table=True):
    """Reference, submitted, adjudicated or imported draft labels. Append-only."""

    __tablename__ = "claims"
    __table_args__ = (Index("ix_claims_document_id", "document_id"),)

    kind: str
    """`reference`, `submission`, `adjudication`, or `draft` for imported work that was never submitted."""
    annotator: str | None = None
    labels: str
    covers: str | None = None
    run_name: str | None = None
    """The run whose proposal was on screen. A name, so that it outlives the run."""
    desk: str = ""
    """The id of the annotation context."""
    by_majority: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """Whether its task accepts what more than half of the annotators agree on."""
    needed: int = 1
    """How many annotators must submit before what they agree on is gold."""


class EditRow(DocumentVersionRow, table=True):
    """An entry of an annotator's edit log. Append-only."""

    __tablename__ = "edits"
    __table_args__ = (UniqueConstraint("document_id", "annotator", "desk", "position"),)

    client_id: str = Field(unique=True)
    annotator: str
    desk: str = ""
    position: int
    action: str
    body: str
    copied: str | None = None
    """The displayed labels, copied from the proposal, if they are not the result of the previous edit."""
    decisions: str | None = None
    """How this edit changed the annotator's decisions."""
    run_name: str | None = None


class DraftRow(DocumentVersionRow, table=True):
    """The result of an annotator's edit log, stored so that the log need not be replayed."""

    __tablename__ = "drafts"
    __table_args__ = (UniqueConstraint("document_id", "annotator", "desk"),)

    annotator: str
    desk: str = ""
    """The annotation context's id. Each task and the Review page have their own, which isolates their proposals."""
    position: int = 0
    revision: str | None = None
    labels: str = "{}"
    touched: str = "[]"
    """The units that the annotator changed or submitted, which no later proposal replaces."""
    decisions: str | None = None
    """What the annotator has decided about pairs of events. None until it has been derived from the log."""
    submitted: bool = False


class RunRow(Row, table=True):
    """A run of a method on a dataset."""

    __tablename__ = "runs"

    name: str = Field(unique=True)
    dataset_id: int = Field(foreign_key="datasets.id", ondelete="CASCADE", index=True)
    settings: str
    prompts: str = "{}"
    """The text of every template, by name."""
    memo: str = "{}"
    """What the method computes once per run, such as its demonstrations."""
    pins: str | None = None
    """The default models, server URLs and weight revisions that the run is pinned to."""
    input_run_id: int | None = None
    """The run that `input` names. It has no foreign key, so that it still shows that a deleted run was the input."""


class RunDocument(BaseTable):
    """The base of the tables that associate runs with documents."""

    run_id: int = Field(foreign_key="runs.id", ondelete="CASCADE", primary_key=True)
    document_id: int = Field(foreign_key="documents.id", ondelete="CASCADE", primary_key=True, index=True)


class SelectedDocumentRow(RunDocument, table=True):
    """A document within a run's limit or sample. A run on the whole dataset has no rows."""

    __tablename__ = "selected_documents"


class SkippedDocumentRow(RunDocument, table=True):
    """A requested document that the run's method cannot work on."""

    __tablename__ = "skipped_documents"

    reason: str


class PredictionRow(DocumentVersionRow, table=True):
    """A run's output for one document and sample. Append-only: a retry is a new attempt."""

    __tablename__ = "predictions"
    __table_args__ = (
        UniqueConstraint("run_id", "document_id", "sample", "attempt"),
        Index("ix_predictions_document_id", "document_id"),
    )

    run_id: int = Field(foreign_key="runs.id", ondelete="CASCADE")
    sample: int
    attempt: int
    status: str
    body: str
    calls: str
    """Separate from `body`, so that scoring need not read the prompts."""


class JobRow(Row, table=True):
    """An entry of the job queue."""

    __tablename__ = "jobs"

    kind: str
    run_id: int | None = Field(default=None, foreign_key="runs.id", ondelete="CASCADE", index=True)
    payload: str
    priority: int = 0
    state: str = Field(default="queued", index=True)
    """`queued`, `running`, `done`, `failed` or `cancelled`."""
    owner: str | None = None
    """The process that is running it."""
    inline: bool = False
    """Whether it is run by the command that created it, and never by a worker."""
    cancel: bool = False
    crashes: int = 0
    progress: str = "{}"
    error: str | None = None


class VersionRow(Row, table=True):
    """A trained model. Its weights and its data are in the workspace's models directory, under its name."""

    __tablename__ = "versions"

    name: str = Field(unique=True)
    task: str
    job_id: int = Field(foreign_key="jobs.id")
    plan: str
    data: str
    curve: str = "[]"
    comparison: str | None = None


class PromotionRow(Row, table=True):
    """A stack for each task: the last row names its default model."""

    __tablename__ = "promotions"

    task: str
    model: str
