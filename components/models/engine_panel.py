"""The device, the engines and the models, with the forms that add a server and choose the defaults."""

import streamlit as st

from whenwhy.backend.engines.catalog import GB
from whenwhy.backend.workspace import users
from whenwhy.backend.workspace.models import engines, versions
from whenwhy.backend.workspace.models.registry import list_known_models
from whenwhy.backend.workspace.workspace import Workspace
from whenwhy.components.common import text
from whenwhy.components.common.buttons import render_debounced_button

_DEFAULT_LABELS = {"chat_model": "Model that writes", "scorer_model": "Model that scores"}


def render_engine_panel(workspace: Workspace) -> None:
    """Render the default models and the servers, beside the status of the device and the models."""
    settings, overview = st.columns([7, 13], gap="large")
    with settings:
        _render_default_fields(workspace)
        _render_servers(workspace)
    with overview:
        _render_overview(workspace)


@st.fragment(run_every=2)
def _render_overview(workspace: Workspace) -> None:
    status = engines.read_status(workspace)
    text.render_subheading("This machine")
    if status:
        memory = f"{status.free / GB:.1f} of {status.memory / GB:.1f} GB free"
        text.render_table(("Device", "Memory", "vLLM"), [(status.device, memory, status.vllm)])
    else:
        text.render_note("The worker is starting…")
    if log := engines.read_vllm_log(workspace):
        st.expander("vLLM's log").code(log, language=None, height=260)
    text.render_subheading("Models")
    loaded = status.loaded if status else {}
    rows = [
        (
            model.name,
            f"loaded ({loaded[model.name]})" if model.name in loaded else model.state,
            f"{model.gigabytes:.1f} GB" if model.gigabytes else "",
            model.note,
        )
        for model in list_known_models(workspace)
    ]
    text.render_table(("Model", "State", "Size", "Used for"), rows)
    text.render_note(
        "A model is downloaded on first use. To have the defaults ready beforehand, run “whenwhy download”."
    )


def _render_default_fields(workspace: Workspace) -> None:
    config = workspace.config
    names = [model.name for model in list_known_models(workspace) if model.role is None]
    text.render_subheading("Defaults")

    def save_default(key: str) -> None:
        current = workspace.config
        values = {"chat_model": current.chat_model, "scorer_model": current.scorer_model}
        values[key] = (st.session_state[f"default:{key}"] or "").strip()
        engines.set_default_models(workspace, chat=values["chat_model"], scorer=values["scorer_model"])

    def render_field(key: str, selected_model: str | None, help_text: str) -> None:
        st.session_state[f"default:{key}"] = selected_model  # config.toml may have changed elsewhere
        st.selectbox(
            _DEFAULT_LABELS[key],
            list(dict.fromkeys([*names, *([selected_model] if selected_model else [])])),
            index=None,  # only a selectbox with no initial index has a clear button
            key=f"default:{key}",
            placeholder="What suits the hardware",
            accept_new_options=True,
            help=help_text,
            on_change=save_default,
            args=(key,),
        )

    chat, scorer = config.chat_model, config.scorer_model
    render_field("chat_model", chat, "For Narrative-of-Thought, CCP, TAG-EQA and their baselines")
    render_field("scorer_model", scorer, "For pairwise order, causes and paired scoring")
    if promoted := versions.list_promoted(workspace, "order"):
        text.render_note(f"Pairwise order uses {promoted[-1]}, which was promoted under Training.")
    text.render_remote_hosts(engines.list_remote_hosts(workspace, (chat, scorer)))


@st.dialog("Remove the server")
def _show_removal_dialog(workspace: Workspace, name: str) -> None:
    with text.display_errors():
        text.render_note(f"This removes '{name}' and its settings from config.toml. Runs keep their predictions.")
        for key, model in engines.find_server_defaults(workspace, name).items():
            text.render_warning(f"“{_DEFAULT_LABELS[key]}” is {model}. It goes back to a model on this machine.")
        if render_debounced_button("Remove the server", key=f"confirm-removal:{name}", type="primary"):
            engines.remove_server(workspace, name)
            st.rerun()


def _render_servers(workspace: Workspace) -> None:
    text.render_subheading("Servers")
    servers, labels = workspace.config.servers, engines.SERVER_FIELD_LABELS
    for name, server in servers.items():
        with st.container(border=True), text.display_errors():
            with st.container(horizontal=True, vertical_alignment="center"):
                text.render_note(
                    f"{name}: {server.url}"
                    + (f", with the key in {server.key_variable}" if server.key_variable else "")
                )
                is_test_clicked = st.button("Test", key=f"test:{name}")
                if st.button("Remove", key=f"remove:{name}"):
                    _show_removal_dialog(workspace, name)
            if is_test_clicked:
                with st.spinner("Asking the server…"):
                    text.render_quote(engines.check_server(workspace, name))
    with st.expander("Add a server", expanded=not servers), st.form(f"server:{len(servers)}", border=False):
        with st.container(horizontal=True):
            name = st.text_input(labels["name"], placeholder="lab")
            url = st.text_input(labels["url"], placeholder="http://localhost:8000/v1")
        with st.container(horizontal=True):
            model = st.text_input(labels["model"], placeholder="If it has several")
            # From another machine, this would send any secret in the host's environment to any address.
            is_shared = users.are_links_required()
            help_text = "Set in config.toml only" if is_shared else "An environment variable, not the key"
            variable = st.text_input(
                labels["key_variable"], placeholder="LAB_API_KEY", help=help_text, disabled=is_shared
            )
        with text.display_errors():
            if st.form_submit_button("Add"):
                key = "" if is_shared else variable.strip()
                engines.add_server(workspace, name.strip(), url=url, model=model.strip(), key_variable=key)
                st.rerun()
