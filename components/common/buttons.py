"""A debounced button, for actions that must not run twice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from threading import Lock
from time import monotonic
from typing import Any, TypeVar, overload

import streamlit as st

from whenwhy.backend.errors import UserError

_DEBOUNCE_SECONDS = 1.0
_Result = TypeVar("_Result")


@dataclass
class _ButtonState:
    """One button's clicks and its action's result, shared by a session's script runs."""

    lock: Lock = field(default_factory=Lock)
    clicked_at: float = -inf
    has_pending_click: bool = False
    form_input: object = None
    result: Any = None
    is_delivered: bool = True

    def record_click(self) -> None:
        """Mark a click as pending, unless it is within `_DEBOUNCE_SECONDS` of the last pending one."""
        if monotonic() - self.clicked_at > _DEBOUNCE_SECONDS:
            self.has_pending_click, self.clicked_at = True, monotonic()

    def consume_click(self) -> bool:
        """Return whether a click was pending, and clear it."""
        was_pending, self.has_pending_click = self.has_pending_click, False
        return was_pending

    def run_action(self, action: Callable[[], object], form_input: object) -> None:
        """Call `action`, and store its return value or its `UserError` as the undelivered result."""
        self.form_input, self.result, self.is_delivered = form_input, None, False
        try:
            self.result = action()
        except UserError as error:
            self.result = error
        self.clicked_at = monotonic()  # on a busy machine, the second click may be read only now


@overload
def render_debounced_button(label: str, *, key: str, **button_options: Any) -> bool: ...


@overload
def render_debounced_button(
    label: str, action: Callable[[], _Result], *, key: str, form_input: object = None, **button_options: Any
) -> _Result | None: ...


def render_debounced_button(
    label: str, action: Callable[[], Any] | None = None, *, key: str, form_input: object = None, **button_options: Any
) -> Any:
    """Render a button that takes effect once for a click or a double click.

    Without `action`, return True once. Start the work before any other Streamlit call: at such a call, the second
    click's rerun stops this script run.

    Pass `action` if the page must apply a result, such as the run to show. It is called once, and its result is
    returned or raised. A second click stops the script run of the first and carries the URL from before it, so its
    run waits for the same result. `action` must make no Streamlit call, because a script run can be stopped at any of
    those. A click with a `form_input` other than None or the previous one is never taken for a double click.
    """
    state: _ButtonState = st.session_state.setdefault(f"{key}:debounce", _ButtonState())
    is_in_progress = state.lock.locked()
    with state.lock:
        is_clicked = st.button(label, key=key, on_click=state.record_click, **button_options)
        is_first_click = is_clicked and state.consume_click()
        if action is None:
            return is_first_click
        is_new_input = form_input is not None and form_input != state.form_input
        if (is_first_click and not is_in_progress) or (is_clicked and is_new_input):
            state.run_action(action, form_input)
    # A superseded script run stops at this read of the session state, which leaves the result to its successor.
    if not st.session_state[key] and state.is_delivered:
        return None
    state.is_delivered = True
    if isinstance(state.result, UserError):
        raise state.result
    return state.result
