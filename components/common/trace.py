"""A prediction's trace: its failure message, its narrative, and the exact prompts and raw outputs."""

import streamlit as st

from whenwhy.backend.errors import format_count, truncate_text
from whenwhy.backend.labels.predictions import Prediction, RunSettings
from whenwhy.components.common import text

_MAX_CALLS_DISPLAYED = 6
_FAILURE_MESSAGES = {
    "unparsable": "The reply could not be read",
    "truncated": "The reply did not finish",
    "too_long": "The prompt is too long",
    "error": "The model failed",
}


def render_prediction_summary(prediction: Prediction) -> None:
    """Render the status message and the notes of `prediction`."""
    if prediction.status != "ok":
        text.render_error(f"{_FAILURE_MESSAGES[prediction.status]} ({prediction.status}). {prediction.message or ''}")
    elif prediction.message:
        text.render_note(prediction.message)
    if narrative := prediction.notes.get("narrative"):
        text.render_quote(str(narrative))
    if verdict := prediction.notes.get("faithfulness"):
        text.render_note(f"Does the graph follow the narrative? The judge: {verdict}")
    if stray_link_count := prediction.notes.get("stray_links"):
        text.render_note(
            f"Not drawn, and scored as wrong: {format_count(stray_link_count, 'link')} not between two of the events."
        )


@st.dialog("Prompt and output", width="large")
def show_calls_dialog(prediction: Prediction, settings: RunSettings, question: str | None = None) -> None:
    """Show the model calls of `prediction`, or only those that answered `question`."""
    parameters = settings.model_dump(exclude={"layers", "options"}, exclude_none=True) | settings.options
    text.render_note(" · ".join(f"{key}: {value}" for key, value in parameters.items() if value != ""))
    calls = [call for call in prediction.calls if not question or (call.stage or "").startswith(f"answers:{question} ")]
    if len(calls) > _MAX_CALLS_DISPLAYED:
        labels = [
            f"{number}. {call.stage}: {truncate_text(call.prompt.strip().rpartition(chr(10))[2], 120)}"
            for number, call in enumerate(calls, 1)
        ]
        calls = [calls[st.selectbox(f"One of {len(calls):,} calls", range(len(calls)), format_func=labels.__getitem__)]]
    for call in calls:
        usage = f"{call.prompt_tokens} tokens in, {call.output_tokens} out, {call.seconds} s" if call.seconds else ""
        text.render_note(": ".join(filter(None, ((call.stage or "").removeprefix(f"answers:{question} "), usage))))
        for column, label, body in zip(
            st.columns(2), ("Exact prompt", "Raw output"), (call.prompt, call.output), strict=True
        ):
            column.markdown(f"**{label}**")
            column.code(body, language=None, wrap_lines=True, height=420 if len(call.prompt) > 900 else "content")
