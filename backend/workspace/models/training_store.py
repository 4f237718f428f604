"""The storage that a training job reads and writes: its version's row and directory."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlmodel import Session

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import read_file
from whenwhy.backend.formats.base import Record
from whenwhy.backend.training.comparison import ModelComparison
from whenwhy.backend.workspace.models.splits import DATA_FILE
from whenwhy.backend.workspace.models.training_data import TrainingDataSummary
from whenwhy.backend.workspace.models.versions import TrainingPlan, find_version
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import JobRow, VersionRow


class TrainingStore:
    """Loads the data of the version `name`, and saves its training's results."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self._workspace, self._name = workspace, name
        self.directory = workspace.models / name

    def load_records(self) -> list[Record]:
        """Read the version's data file. Raise UserError if it is missing."""
        path = self.directory / DATA_FILE
        if not path.is_file():
            raise UserError(f"{path} is missing. Delete the version '{self._name}', and train again.")
        return list(read_file(path, "jsonl"))

    def save_plan(self, plan: TrainingPlan) -> None:
        """Replace the plan in both the version's row and its job's payload."""
        with self._edit_version() as (session, row):
            row.plan = session.get_one(JobRow, row.job_id).payload = plan.to_json()

    def save_augmentation_counts(self, requested_count: int, kept_count: int) -> None:
        """Record how many model-made passages were requested, and how many were valid."""
        with self._edit_version() as (_, row):
            summary = TrainingDataSummary.model_validate_json(row.data)
            row.data = summary.model_copy(update={"asked_for": requested_count, "kept": kept_count}).to_json()

    def save_loss_curve(self, curve: Sequence[tuple[int, float]]) -> None:
        """Replace the stored pairs of step and loss."""
        with self._edit_version() as (_, row):
            row.curve = json.dumps(curve)

    def save_comparison(self, comparison: ModelComparison) -> None:
        """Store the version's comparison with the previous default model."""
        with self._edit_version() as (_, row):
            row.comparison = comparison.to_json()

    @contextmanager
    def _edit_version(self) -> Iterator[tuple[Session, VersionRow]]:
        with self._workspace.db.write() as session:
            row = find_version(session, self._name)
            assert row, f"the version {self._name!r} was deleted while its job was running"
            yield session, row
