"""The debounced button, with and without an action."""

import pytest
from streamlit.testing.v1 import AppTest

from whenwhy.components.common import buttons


def render_page():
    import streamlit as st

    from whenwhy.components.common.buttons import render_debounced_button

    state = st.session_state
    calls = state.setdefault("calls", [])

    def run_action():
        calls.append(None)
        return len(calls)

    state.is_clicked = render_debounced_button("Plain", key="plain")
    state.result = render_debounced_button("Action", run_action, key="action", form_input=state.get("form_input"))


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setattr(buttons, "monotonic", lambda: 0)
    return AppTest.from_function(render_page, default_timeout=60).run()


def test_second_click_is_ignored_until_the_debounce_interval_ends(app, monkeypatch):
    assert [app.button("plain").click().run().session_state.is_clicked for _ in range(2)] == [True, False]
    monkeypatch.setattr(buttons, "monotonic", lambda: 2)
    assert app.button("plain").click().run().session_state.is_clicked


def test_second_click_returns_the_result_of_the_first(app):
    assert [app.button("action").click().run().session_state.result for _ in range(2)] == [1, 1]
    assert app.run().session_state.result is None


def test_click_with_new_form_input_runs_the_action_again(app):
    app.button("action").click().run()
    app.session_state.form_input = "edited"
    assert app.button("action").click().run().session_state.result == 2
