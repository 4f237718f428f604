"""The baselines for context: the nearest tagged time and location, and the scenario context paper's prompted model.

The first replaces the paper's semantic role labelling baseline.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from whenwhy.backend.engines.protocols import Encoder, Request, strip_thinking
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import ContextKind, Span
from whenwhy.backend.methods.base import Item, Method, Options, Session
from whenwhy.backend.methods.context.pipeline import (
    EventContext,
    Values,
    WindowOptions,
    ask_model,
    build_prediction,
    list_target_events,
    require_mentions,
)
from whenwhy.backend.text.windows import EventWindow

_MONTH = (
    r"(?-i:January|February|March|April|May|June|July|August|September|October|November|December"
    r"|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?)"
)
_WEEKDAY = r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?\b"
_YEAR = r"(?:1\d|20)\d\d"
_SEASON = r"(?:spring|summer|autumn|fall|winter)"
_DAYTIME = r"(?:morning|afternoon|evening|night)"
_UNIT = r"(?:minute|hour|day|week|weekend|month|year|decade|century)"
_NUMBER = r"(?:\d{1,4}|an?|a\sfew|several|one|two|three|four|five|six|seven|eight|nine|ten)"
_TIME_PATTERNS = (
    rf"{_YEAR}-\d\d-\d\d|\d\d?/\d\d?/\d{{2,4}}",
    rf"(?:{_DAY}\s(?:of\s)?{_MONTH}|{_MONTH}(?:\s{_DAY})?)(?:,?\s{_YEAR})?",
    rf"(?:{_SEASON}\s(?:of\s)?)?{_YEAR}s?(?:[-–]{_YEAR})?",
    rf"(?:last|next|this|that|the\s(?:next|following|previous))\s(?:{_UNIT}|{_WEEKDAY}|{_SEASON}|{_DAYTIME}|{_MONTH})",
    rf"(?:{_WEEKDAY}|yesterday|today|tomorrow)(?:\s{_DAYTIME})?",
    rf"{_NUMBER}\s{_UNIT}s?\s(?:ago|later|earlier)",
    r"\d\d?(?::\d\d)? ?[ap]\.?m|\d\d?:\d\d|noon|midnight|dawn|dusk|tonight",
)
_TIME = re.compile(rf"\b(?:{'|'.join(_TIME_PATTERNS)})(?!\w)".replace(r"\s", r"\s{1,3}"), re.IGNORECASE)
_LOCATION_TAGS, _TIME_TAGS = {"LOC", "GPE", "FAC"}, {"DATE", "TIME"}
_STRING = r'"[^\s"\\\x00-\x1f][^"\\\x00-\x1f]{0,60}"'
_LIST = rf"\[({_STRING}(, {_STRING}){{0,5}})?\]"
_GRAMMAR = rf'\{{"locations": {_LIST}, "times": {_LIST}\}}'
_KEYS: dict[ContextKind, str] = {"time": "times", "location": "locations"}


def find_time_spans(text: str) -> list[Span]:
    """Find English time expressions by pattern. Most public taggers tag locations but not times."""
    return [match.span() for match in _TIME.finditer(text)]


def _select_nearest(candidates: dict[ContextKind, list[Span]], event: Span) -> EventContext:
    def get_distance(span: Span) -> int:
        return max(event[0] - span[1], span[0] - event[1], 0)

    return EventContext([(kind, min(spans, key=get_distance)) for kind, spans in candidates.items() if spans])


def predict_nearest(items: Sequence[Item], session: Session[Options]) -> list[Prediction]:
    """Assign each event the tagged time and location that are nearest to its mention."""
    tagger = session.engine(None)
    if not isinstance(tagger, Encoder):
        raise UserError(f"context/nearest needs a named-entity tagger, and {tagger.model} is not one.")
    predictions = []
    for item in items:
        session.stream("")
        tags = tagger.tag_entities(item.document.text)
        candidates: dict[ContextKind, list[Span]] = {
            "time": [span for tag, span in tags if tag in _TIME_TAGS] or find_time_spans(item.document.text),
            "location": [span for tag, span in tags if tag in _LOCATION_TAGS],
        }
        predictions.append(
            build_prediction(item, [_select_nearest(candidates, span) for _, span in list_target_events(item)])
        )
    return predictions


NEAREST = Method(
    name="context/nearest",
    title="Time and place: nearest",
    summary="The time and the place that stand closest to each event, as a tagger finds them.",
    options=Options,
    predict=predict_nearest,
    writes=("context",),
    require=require_mentions,
    model="tagger",
)


class LlmOptions(WindowOptions):
    """The window size, and whether a grammar constrains the output."""

    grammar: bool = Field(True, description="Hold the output to JSON; turn off to reproduce the paper")


def parse_json_reply(output: str) -> Values | None:
    """Parse the last JSON object in `output` that has lists of times and locations. Return None if there is none."""
    for candidate in reversed(re.findall(r"\{[^{}]*\}", strip_thinking(output))):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(candidate)
            if all(isinstance(parsed.get(key), list) for key in _KEYS.values()):
                return [
                    (kind, str(text).encode(errors="replace").decode())
                    for kind, key in _KEYS.items()
                    for text in parsed[key]
                ]
    return None


def predict_with_llm(items: Sequence[Item], session: Session[LlmOptions]) -> list[Prediction]:
    """Prompt a chat model for each event's times and locations."""

    def build_request(event_window: EventWindow) -> Request:
        return Request(
            session.render_prompt("context/llm", **event_window.parts),
            400,
            _GRAMMAR if session.options.grammar else None,
        )

    return ask_model(items, session, build_request, parse_json_reply)


LLM = Method(
    name="context/llm",
    title="Time and place: prompted",
    summary="A chat model is asked for each event's times and places, with no training.",
    options=LlmOptions,
    predict=predict_with_llm,
    writes=("context",),
    require=require_mentions,
    prompts=("context/llm",),
)
