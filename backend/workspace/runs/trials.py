"""One document of a run: what was predicted and expected, and trying it again with another prompt, model or options."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods import find_method, list_methods, templates
from whenwhy.backend.scoring.counts import ScoringCase, count_document
from whenwhy.backend.scoring.matrix import CountMatrix
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.predictions import find_run, load_latest_predictions
from whenwhy.backend.workspace.runs.runs import Run, RunRequest, start_on_screen
from whenwhy.backend.workspace.sources import Source, load_source_labels
from whenwhy.backend.workspace.workspace import Workspace


def load_trial_prompts(workspace: Workspace, method: str, run: str | int) -> dict[str, str]:
    """Return the templates of `method` by name, preferring the versions that `run` stored."""
    with workspace.db.read() as session:
        stored_prompts = json.loads(find_run(session, run).prompts)
    current_prompts = templates.load_templates(find_method(method).prompts, [workspace.prompts])
    return {name: stored_prompts.get(name, text) for name, text in current_prompts.items()}


def load_document_predictions(workspace: Workspace, stored: StoredDocument, run: str) -> list[Prediction]:
    """Return the predictions of `run` for `stored`, with their prompts and outputs."""
    with workspace.db.read() as session:
        return load_latest_predictions(session, find_run(session, run), [stored], calls=True).get(stored.key, [])


def load_expected_labels(workspace: Workspace, stored: StoredDocument, against: str) -> Labels:
    """Return the labels of `stored` in the source `against`."""
    with workspace.db.read() as session:
        return load_source_labels(session, Source.from_string(against), [stored])[stored.key]


def count_prediction(prediction: Prediction, run: Run, stored: StoredDocument, expected: Labels) -> CountMatrix:
    """Return the counts of one sample's `prediction` against `expected`."""
    counts = count_document(
        ScoringCase([prediction], expected, stored.document.questions),
        run.settings.layers,
        imported=run.settings.method == "imported",
    )
    return CountMatrix.from_counts({stored.key: counts.totals | counts.details})


def derive_request(run: Run, method: str) -> RunRequest:
    """Return a request for `method` (a name or a task) with the settings of `run` that apply to it."""
    settings, run_method = run.settings, list_methods().get(run.settings.method)
    target_method = run_method if run_method and run_method.task == method else find_method(method)
    options = {name: value for name, value in settings.options.items() if name in target_method.options.model_fields}
    return RunRequest(
        target_method.name,
        options,
        settings.model if run_method and run_method.model == target_method.model else None,
        settings.seed,
    )


def start_trial(
    workspace: Workspace, request: RunRequest, prompts: Mapping[str, str], editor_state: EditorState
) -> str:
    """Start a run on this document's gold events and graphs, and return its name."""
    with TemporaryDirectory() as directory:
        for name, text in prompts.items():
            path = Path(directory, f"{name}.jinja")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        try:
            return start_on_screen(
                workspace, replace(request, prompts=Path(directory)), editor_state.stored, editor_state.gold
            )
        except UserError as error:
            raise UserError(str(error).removeprefix(directory).lstrip("/\\")) from None
