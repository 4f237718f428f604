"""Likely label errors: where confident runs agree with each other and not with gold."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sqlmodel import col

from whenwhy.backend.scoring.alignment import AlignedPrediction
from whenwhy.backend.scoring.counts import hash_text, is_dispute
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.workspace.documents import load_documents
from whenwhy.backend.workspace.evaluation.error_analysis import load_titles
from whenwhy.backend.workspace.predictions import find_run, get_run_settings, load_latest_predictions
from whenwhy.backend.workspace.sources import Source, load_source_labels
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.db.tables import DocumentRow

MIN_AGREEING_RUNS = 2


class Dispute(NamedTuple):
    """An item of one document on which most runs agree with each other and contradict the expected labels."""

    key: int
    unit: str
    text_hash: int
    votes: int
    voters: int
    """The number of runs that were scored on this document."""
    run: str
    """The name of one of the agreeing runs."""

    @property
    def layer(self) -> str:
        return self.unit.partition(" ")[0]


class DisputeDescription(NamedTuple):
    """A dispute with its document's id and title, and the text of the predicted item."""

    dispute: Dispute
    id: str
    title: str
    description: str


def find_disputes(matrices: Mapping[str, CountMatrix]) -> list[Dispute]:
    """Return the disputes shared by two or more runs and over half of those scored on the document, by vote count."""
    units: dict[str, int] = {}
    parts = [np.empty((4, 0), np.int64)]
    for run_index, matrix in enumerate(matrices.values()):
        disputes = matrix.select_prefix("dispute:")
        unit_indices = np.array([units.setdefault(unit, len(units)) for unit in disputes.names], np.int64)
        parts.append(
            np.array(
                [
                    disputes.keys[disputes.rows],
                    unit_indices[disputes.columns],
                    disputes.values,
                    np.full(len(disputes.rows), run_index),
                ],
                np.int64,
            )
        )
    cells = np.concatenate(parts, axis=1)
    cells = cells[:, np.lexsort((cells[2], cells[0] * len(units) + cells[1]))]
    starts = np.flatnonzero(np.diff(cells[:3], prepend=-1).any(axis=0))
    votes, first_cells = np.diff(starts, append=cells.shape[1]), cells[:, starts]
    voters = np.zeros(len(starts), np.int64)
    for matrix in matrices.values():
        voters += np.isin(first_cells[0], matrix.keys[matrix["predictions"] > 0])
    majorities = np.vstack([first_cells, votes, voters])[:, (votes >= MIN_AGREEING_RUNS) & (2 * votes > voters)]
    unit_names, run_names = list(units), list(matrices)
    return [
        Dispute(key, unit_names[unit], text_hash, vote_count, voter_count, run_names[run])
        for key, unit, text_hash, run, vote_count, voter_count in majorities[
            :, np.lexsort((majorities[5], -majorities[4]))
        ].T.tolist()
    ]


def describe_disputes(workspace: Workspace, disputes: list[Dispute], against: str) -> list[DisputeDescription]:
    """Describe `disputes` from the stored predictions. One that no longer contradicts `against` is omitted."""
    keys, descriptions = [dispute.key for dispute in disputes], {}
    with workspace.db.read() as session:
        documents, titles = load_documents(session, col(DocumentRow.id).in_(keys)), load_titles(session, keys)
        expected = load_source_labels(session, Source.from_string(against), documents)
        for name in {dispute.run for dispute in disputes}:
            run, run_keys = find_run(session, name), {dispute.key for dispute in disputes if dispute.run == name}
            predictions = load_latest_predictions(
                session, run, [stored for stored in documents if stored.key in run_keys]
            )
            for stored in (stored for stored in documents if stored.key in predictions):
                aligned = AlignedPrediction(
                    predictions[stored.key][0], expected[stored.key], get_run_settings(run).layers
                )
                for item in filter(is_dispute, aligned.iterate_items(stored.document.questions)):
                    descriptions[stored.key, item.unit, hash_text(item.description)] = item.description
    return [
        DisputeDescription(dispute, *titles[dispute.key], descriptions[dispute[:3]])
        for dispute in disputes
        if dispute[:3] in descriptions
    ]
