"""The training form, and a trained version's loss curve and comparison with the previous default."""

from collections.abc import Callable
from functools import cache
from itertools import count

import plotly.graph_objects as go
import streamlit as st

from whenwhy.backend.errors import UserError, format_count
from whenwhy.backend.training.trainers import CONTEXT_TRAINER, Trainer
from whenwhy.backend.workspace.datasets.exporting import export_text
from whenwhy.backend.workspace.documents import GALLERY, PLAYGROUND, get_dataset_sizes
from whenwhy.backend.workspace.models import deletion, downloads, versions
from whenwhy.backend.workspace.models.engines import list_remote_hosts
from whenwhy.backend.workspace.models.registry import find_model_error
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.common.job_status import render_job_status
from whenwhy.components.common.request_form import render_missing_models, render_option_fields

_PRESET_NAMES = {
    "corrections": "Learn my corrections",
    "adapter": "Rebuild the built-in adapter",
    "paper": "The paper's recipe (needs a GPU, or a day)",
}
_MAX_LISTED_CHANGES = 100


def _choose_datasets(names: list[str], count_examples: Callable[[str], int]) -> list[str]:
    """Preselect the first dataset with enough training examples, or else all that have any. Playground is first."""
    names = sorted(names, key=lambda name: name != PLAYGROUND)
    for name in names:
        if count_examples(name) >= versions.MIN_EXAMPLES:
            return [name]
    return [name for name in names if count_examples(name)]


def render_training_form(workspace: Workspace, task: Trainer, used_names: list[str]) -> str | None:
    """Render the form that trains `task`, suggesting a name outside `used_names`.

    Return the name of the version that was just started, or None.
    """
    labelled_datasets = versions.list_labelled_datasets(workspace, task)
    names = [name for name in get_dataset_sizes(workspace) if name != GALLERY and name in labelled_datasets]
    if not names:
        text.render_note(f"There is no gold yet. On Analyze, submit some {task.needs} for documents of your own.")
        return None
    load_data = cache(lambda datasets: versions.load_training_data(workspace, datasets, task)[1])
    selection_key = f"training-datasets:{task.name}"
    if selection_key not in st.session_state:
        st.session_state[selection_key] = _choose_datasets(names, lambda name: load_data((name,)).train)
    datasets = st.multiselect("Train on the gold of", names, key=selection_key)
    data = load_data(tuple(datasets))
    text.render_note(f"{format_count(data.train, task.unit)} to train on, and {data.test:,} held out to compare on.")
    name = st.text_input(
        "Name", next(name for number in count(1) if (name := f"{task.name}-{number}") not in used_names)
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        preset = st.selectbox("Recipe", task.presets, format_func=lambda preset: _PRESET_NAMES[preset])
        with st.popover("Options"):
            schema = task.options.model_json_schema()
            for key, value in task.presets[preset].items():
                schema["properties"][key]["default"] = value
            settings = render_option_fields(schema, prefix=f"train:{task.name}:{preset}")

    try:
        models = list(versions.resolve_models(workspace, task, settings["start"]))
    except UserError as error:
        text.render_warning(str(error))
        models = []
    can_start = bool(models)
    if settings.get("paraphrases") or settings.get("generated"):
        models.append(settings["writer"] or downloads.guess_default_model(workspace, "chat"))
    text.render_remote_hosts(list_remote_hosts(workspace, models))
    render_missing_models(downloads.find_missing_models(workspace, models), "Training")

    def start_training() -> str:
        versions.start_training(workspace, name.strip(), datasets, settings, task=task)
        return name.strip()

    started_name = None
    with text.display_errors():
        started_name = render_debounced_button(
            "Train", start_training, key="train", type="primary", width="stretch", disabled=not can_start
        )
    if task is not CONTEXT_TRAINER:
        return started_name
    st.download_button(
        "Download the training data",
        lambda: "".join(
            line
            for dataset in datasets
            for line in export_text(workspace, dataset, format_name="training", warn=lambda _: None)
        ),
        "training.jsonl",
        type="tertiary",
        on_click="ignore",
        disabled=not data.train + data.test,
    )
    return started_name


def render_version(workspace: Workspace, version: versions.ModelVersion, *, is_default: bool) -> None:
    """Render the status, loss curve and comparison of `version`, with Promote and Delete."""
    text.render_note(version.summary)
    render_job_status(workspace, version.job)
    if version.job.is_active:
        _poll_loss_curve(workspace, version.name)
        return
    model_error = find_model_error(workspace, version.name) if version.is_ready else None
    if model_error:
        text.render_error(model_error)
    with text.display_errors(), st.container(horizontal=True, vertical_alignment="center"):
        if version.is_ready:
            text.render_quote(version.verdict)
            is_better = version.outcome == "better"
            if st.button(
                "This is the default" if is_default else "Promote" if is_better else "Promote anyway",
                type="primary" if is_better else "secondary",
                disabled=is_default or bool(model_error),
            ):
                versions.promote_version(workspace, version.name)
                st.rerun()
        if st.button("Delete", type="tertiary"):
            _show_deletion_dialog(workspace, version.name)
    left, right = st.columns(2, gap="medium")
    with left:
        _render_loss_curve(version.curve)
    comparison = version.comparison
    if comparison:
        with right:
            rows = version.table
            text.render_table(list(rows[0]), [list(row.values()) for row in rows])
        st.markdown(
            f"**The answer changed for {format_count(len(comparison.changes), f'held-out {version.trainer.unit}')}**"
        )
        if comparison.changes:
            changes = [
                (change.excerpt, change.gold, change.old, change.new, change.verdict)
                for change in comparison.changes[:_MAX_LISTED_CHANGES]
            ]
            text.render_table((version.trainer.unit.capitalize(), "Gold", "Old", "New", "Verdict"), changes)
    text.render_note(" · ".join(f"{key}: {value}" for key, value in version.plan.options if value != ""))


@st.dialog("Delete the version")
def _show_deletion_dialog(workspace: Workspace, name: str) -> None:
    with text.display_errors():
        dependents = deletion.require_deletable(workspace, name)
        text.render_warning(
            f"This deletes '{name}' for good, with its weights, its copy of the data and its comparison."
        )
        for consequence in dependents.consequences:
            text.render_note(consequence)
        if render_debounced_button("Delete the version", key="confirm-version-deletion", type="primary"):
            deletion.delete_version(workspace, name)
            st.rerun()


@st.fragment(run_every=1)
def _poll_loss_curve(workspace: Workspace, name: str) -> None:
    _render_loss_curve(
        next((version.curve for version in versions.list_versions(workspace) if version.name == name), [])
    )


def _render_loss_curve(curve: list[tuple[int, float]]) -> None:
    if curve:
        steps, losses = zip(*curve, strict=True)
        figure = go.Figure(go.Scatter(x=steps, y=losses, mode="lines", name="loss"))
        figure.update_layout(xaxis_title="Step", yaxis_title="Training loss", height=240, margin={"t": 10, "b": 10})
        st.plotly_chart(figure, key="loss", config={"displayModeBar": False})
