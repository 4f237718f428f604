"""Scenario context with a fine-tuned T5 (Noriega-Atala et al., 2024), and its text formats, which training shares.

`marked` is the format that the built-in adapter was trained on. `authors` is the paper's.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, cast

from pydantic import Field

from whenwhy.backend.engines.protocols import Request
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CONTEXT_KINDS, ContextKind
from whenwhy.backend.methods.base import Item, Method, Session
from whenwhy.backend.methods.context.pipeline import Values, WindowOptions, ask_model, require_mentions
from whenwhy.backend.methods.templates import render_template
from whenwhy.backend.text.windows import EventWindow

Style = Literal["marked", "authors"]
TEMPLATES = ("context/marked", "context/authors")
AUTHORS_MODEL = "enoriega/scenario_context"

_LINE_END_HYPHEN = re.compile(r"(?<=[a-z])-[ \t]*[\r\n]\s*(?=[a-z])")
# « and » mark the event, | separates values, and T5's vocabulary lacks the rest.
_CHARACTER_REPLACEMENTS = str.maketrans("«»“”‘’|{}<>−\\", '""""\'\'/()()-/')
_HEADING = re.compile(r"(?:^|;)\s*(time|location):")


def detect_style(model: str, traits: Mapping[str, str]) -> Style:
    """Return the format that `model` was trained on."""
    return "authors" if model == AUTHORS_MODEL or traits.get("format") == "authors" else "marked"


def build_input(event_window: EventWindow, style: Style, prompts: Mapping[str, str]) -> str:
    """Render the model's input for `event_window`."""
    if style == "authors":
        return render_template(prompts, "context/authors", event_window.parts)
    parts = {name: _normalize_for_t5(text) for name, text in event_window.parts.items()}
    return " ".join(render_template(prompts, "context/marked", parts).split())


def build_target(values: Values, style: Style) -> str:
    """Format `values` as "time: May | June; location: none", or in the authors' style as "time: May, June"."""
    lists = {
        kind: [*dict.fromkeys(_normalize_for_t5(text) for k, text in values if k == kind)] for kind in CONTEXT_KINDS
    }
    if style == "authors":
        joined = {kind: ", ".join(text.replace(",", "") for text in texts) for kind, texts in lists.items() if texts}
        return ";".join(f"{kind}: {texts}" for kind, texts in joined.items())
    return "; ".join(f"{kind}: {' | '.join(texts) or 'none'}" for kind, texts in lists.items())


def parse_output(output: str, style: Style) -> Values | None:
    """Parse the format of `build_target`. Return None if `output` is malformed."""
    head, *parts = _HEADING.split(output)
    if head.strip() or (style == "marked" and parts[::2] != list(CONTEXT_KINDS)):
        return None
    values: Values = [
        (cast(ContextKind, kind), text.strip(" ;\n"))
        for kind, texts in zip(parts[::2], parts[1::2], strict=True)
        for text in texts.split("|" if style == "marked" else ",")
    ]
    return list(dict.fromkeys(value for value in values if value[1] not in ("", "none")))


def _normalize_for_t5(text: str) -> str:
    """Return `text` as one line, without accents or ligatures, and with words hyphenated at a line break rejoined."""
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return " ".join(_LINE_END_HYPHEN.sub("", unaccented).translate(_CHARACTER_REPLACEMENTS).split())


class Options(WindowOptions):
    """The window size and the prompt format."""

    format: Literal["auto", "marked", "authors"] = Field(
        "auto", description="The prompt format; auto is the one that the model was trained on"
    )


def predict(items: Sequence[Item], session: Session[Options]) -> list[Prediction]:
    """Predict the times and locations of each item's events."""
    engine, requested_format = session.engine(None), session.options.format
    style = detect_style(engine.model, engine.traits) if requested_format == "auto" else requested_format
    return ask_model(
        items,
        session,
        lambda event_window: Request(build_input(event_window, style, session.prompts), max_tokens=128),
        lambda output: parse_output(output, style),
    )


METHOD = Method(
    name="context/t5",
    title="Time and place: T5",
    summary="A fine-tuned T5 reads each event in its passage. Your corrections can train it.",
    options=Options,
    predict=predict,
    writes=("context",),
    require=require_mentions,
    prompts=TEMPLATES,
    model="context",
    default=True,
)
