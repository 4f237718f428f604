"""A selectbox whose options are identified by id. Streamlit's identifies an option by its formatted label."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

import streamlit as st

_Id = TypeVar("_Id", bound=Hashable)


def disambiguate_labels(labels: Mapping[_Id, str]) -> dict[_Id, str]:
    """Return a distinct label for each id, by appending the id to each label that several share."""
    label_counts = Counter(labels.values())
    reserved = {label for label, count in label_counts.items() if count == 1}
    distinct_labels = {}
    for option_id, label in labels.items():
        distinct_label = label
        if label_counts[label] > 1:
            distinct_label = f"{label} · {option_id}"
            while distinct_label in reserved:
                distinct_label += f" · {option_id}"
            reserved.add(distinct_label)
        distinct_labels[option_id] = distinct_label
    return distinct_labels


def render_picker(label: str, labels: Mapping[_Id, str], *, key: str, **selectbox_options: Any) -> _Id | None:
    """Render a selectbox over `labels` (id to label), and return the selected id, or None if there is none.

    The selection survives duplicate labels, and labels that change between reruns. `st.session_state[key]` holds the
    id, also in `on_change`, and may be assigned before this call.
    """
    state, history_key = st.session_state, f"{key}:ids_by_label"
    distinct_labels = disambiguate_labels(labels)
    on_change = selectbox_options.pop("on_change", None)
    ids_by_label = state.get(history_key, {}) | {text: option_id for option_id, text in distinct_labels.items()}
    state[history_key] = ids_by_label

    def resolve_selection() -> None:
        # The browser may send a label of an earlier rerun, which Streamlit stores as a plain string.
        if state[key] not in labels:
            state[key] = ids_by_label.get(state[key], state[key])

    def handle_change(*args: Any, **kwargs: Any) -> None:
        resolve_selection()
        if on_change:
            on_change(*args, **kwargs)

    if key in state:
        resolve_selection()
        if state[key] in labels:
            state[key] = state[key]  # an assignment makes Streamlit send the current label to the browser
        else:
            del state[key]
    selected_id: _Id | None = st.selectbox(
        label,
        list(labels),
        format_func=distinct_labels.__getitem__,
        key=key,
        on_change=handle_change,
        **selectbox_options,
    )
    return selected_id
