"""The fields that map a table's columns to roles."""

import streamlit as st

from whenwhy.backend import formats
from whenwhy.backend.errors import truncate_text
from whenwhy.backend.formats import InputFile
from whenwhy.components.common import text
from whenwhy.components.common.pickers import disambiguate_labels

_FIELDS_PER_ROW = 4


def render_column_fields(table: InputFile, key: str) -> dict[str, str]:
    """Render a column picker for each role. Return the roles that the user changed; others are guessed per file."""
    if st.session_state.get("table", (None,))[0] != key:
        st.session_state.table = key, formats.describe_table(table)
    view, overrides = st.session_state.table[1], {}

    labels = disambiguate_labels({"": "–"} | {name: name or "–" for name in view.names})

    def render_role_fields(roles: list[str]) -> None:
        for start in range(0, len(roles), _FIELDS_PER_ROW):
            for role, column in zip(roles[start : start + _FIELDS_PER_ROW], st.columns(_FIELDS_PER_ROW), strict=False):
                guess = view.columns.get(role, "")
                name = column.selectbox(
                    role.capitalize().replace("_", " "),
                    ["", *view.names],
                    view.names.index(guess) + 1 if guess in view.names else 0,
                    format_func=labels.__getitem__,
                    key=f"column-{key}-{role}",
                    help=formats.ROLES[role],
                )
                if name != guess:
                    overrides[role] = name

    guess_description = ", ".join(f"{role} is “{truncate_text(name, 30)}”" for role, name in view.columns.items())
    with st.expander("Columns", expanded=not view.columns.keys() & {"text", "event", "source", "question"}):
        text.render_note(f"{table.name} starts like this. A column with no role is kept as a meta field.")
        with st.container(key="table-head"):
            text.render_table(
                [truncate_text(name, 30) for name in view.names],
                ([truncate_text(cell) for cell in row] for row in view.rows[:3]),
            )
        main_roles = [role for role in formats.ROLES if role in formats.MAIN_ROLES or role in view.columns]
        render_role_fields(main_roles)
        with st.expander("More roles"):
            render_role_fields([role for role in formats.ROLES if role not in main_roles])
    if guess_description and not overrides:
        text.render_note(f"By the columns' names, {guess_description}.")
    return overrides
