"""Models: see the engines, add a server, train a model on corrections, compare versions, and choose the default."""

import streamlit as st

from whenwhy.backend.training.trainers import TRAINERS
from whenwhy.backend.workspace.models import versions
from whenwhy.backend.workspace.workspace import Workspace, get_workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button
from whenwhy.components.models.engine_panel import render_engine_panel
from whenwhy.components.models.training import render_training_form, render_version


def render_models_page() -> None:
    workspace = get_workspace()
    st.session_state.setdefault("models_view", "Engines")
    view = st.segmented_control(
        "View",
        ("Engines", "Training"),
        key="models_view",
        required=True,
        label_visibility="collapsed",
        persist_state="session",
    )
    if view == "Engines":
        render_engine_panel(workspace)
    else:
        _render_training_view(workspace)


def _render_training_view(workspace: Workspace) -> None:
    controls, main = st.columns([3, 7], gap="medium")
    all_versions = versions.list_versions(workspace)

    with controls:
        trainers = {trainer.title: trainer for trainer in TRAINERS.values()}
        st.session_state.setdefault("trained", all_versions[0].trainer.title if all_versions else next(iter(trainers)))
        trainer = trainers[str(st.segmented_control("Model", trainers, key="trained", required=True))]
        versions_by_name = {version.name: version for version in all_versions if version.trainer is trainer}
        *previous_defaults, default = versions.list_default_history(workspace, trainer.name)
        with st.container(horizontal=True, vertical_alignment="center"):
            origin = ", which is built in" if default == trainer.built_in else ", the model that scores"
            text.render_note(f"The default is {default}{'' if previous_defaults else origin}.")
            if previous_defaults and render_debounced_button(
                "Roll back", key="rollback", help=f"Go back to `{previous_defaults[-1]}`"
            ):
                versions.roll_back_promotion(workspace, trainer.name)
                st.rerun()
        used_names = [*versions.list_reserved_names(workspace), *(version.name for version in all_versions)]
        if started_name := render_training_form(workspace, trainer, used_names):
            st.session_state.version = started_name
            st.rerun()

    with main:
        if not versions_by_name:
            st.markdown(
                "**Nothing is trained yet.** Training starts from the default, learns from the "
                f"{trainer.needs} that you submitted, and is compared with the default on documents that it never saw. "
                "The default changes only when you promote a model."
            )
            return
        name = st.selectbox("Version", versions_by_name, key="version", width=360)
        render_version(workspace, versions_by_name[name], is_default=name == default)
