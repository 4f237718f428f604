"""The selectbox that identifies its options by id."""

from streamlit.testing.v1 import AppTest

from whenwhy.components.common.pickers import disambiguate_labels


def render_page():
    import streamlit as st

    from whenwhy.components.common.pickers import render_picker

    st.session_state.selected_id = render_picker("Document", st.session_state.labels, key="picker")


def start_app(labels):
    app = AppTest.from_function(render_page, default_timeout=60)
    app.session_state.labels = labels
    return app.run()


def test_disambiguated_label_does_not_collide_with_another_label():
    labels = disambiguate_labels({"a": "tea", "b": "tea", "c": "tea · a"})
    assert len(set(labels.values())) == 3 and labels["c"] == "tea · a"


def test_first_of_two_options_with_one_label_stays_selected():
    assert start_app({"a": "tea", "b": "tea"}).run().session_state.selected_id == "a"


def test_selection_survives_a_label_change():
    app = start_app({"a": "tea (1)", "b": "coffee (1)"})
    app.selectbox[0].select("b").run()
    app.session_state.labels = {"a": "tea (2)", "b": "coffee (2)"}
    assert app.run().run().session_state.selected_id == "b"
