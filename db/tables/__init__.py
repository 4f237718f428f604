"""The tables. Columns that hold labels, settings or edits are JSON text, which the backend alone interprets."""

from whenwhy.db.tables import evaluation, imports, team, training, users
from whenwhy.db.tables.core import (
    AnnotationRow,
    DatasetRow,
    DocumentRow,
    DraftRow,
    EarlierTextRow,
    EditRow,
    JobRow,
    PredictionRow,
    PromotionRow,
    RunRow,
    VersionRow,
)

__all__ = [
    "AnnotationRow",
    "DatasetRow",
    "DocumentRow",
    "DraftRow",
    "EarlierTextRow",
    "EditRow",
    "JobRow",
    "PredictionRow",
    "PromotionRow",
    "RunRow",
    "VersionRow",
    "evaluation",
    "imports",
    "team",
    "training",
    "users",
]
