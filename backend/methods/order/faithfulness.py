"""The judge that rates, on five levels, whether a graph follows its own narrative."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from whenwhy.backend.engines.protocols import Request, strip_thinking
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.methods.base import Item, Session, record
from whenwhy.backend.methods.order.demonstrations import FewShotOptions
from whenwhy.backend.methods.order.scenario import build_prose_grammar

_LEVELS = "largely yes|largely no|ambivalent|yes|no"
_VERDICT = re.compile(rf"(?:^|answer)\W*({_LEVELS})\b", re.IGNORECASE)
_GRAMMAR = (
    f"Answer: ({_LEVELS})\nRationale: {build_prose_grammar(60)}\nLinks: [0-9]{{1,3}}\nLinks that agree: [0-9]{{1,3}}"
)


class JudgeOptions(FewShotOptions):
    """Whether to run the judge, and its model."""

    judge: bool = Field(False, description="Have a model rate whether the graph follows the narrative")
    judge_model: str = Field("", description="The judge; empty for the run's own model")


def parse_verdict(reply: str) -> str | None:
    """Return the last verdict in `reply`, in lower case, or None."""
    matches = _VERDICT.findall(strip_thinking(reply))
    return matches[-1].lower() if matches else None


def judge_predictions(items: Sequence[Item], predictions: list[Prediction], session: Session[Any]) -> list[Prediction]:
    """Return `predictions`, with a verdict added to those that have both a narrative and a graph."""
    options: JudgeOptions = session.options
    indices = [n for n, p in enumerate(predictions) if options.judge and p.status == "ok" and "narrative" in p.notes]
    requests = []
    for index in indices:
        labels = predictions[index].labels
        names = {event.id: event.name for event in labels.events or ()}
        prompt = session.render_prompt(
            "order/judge",
            title=items[index].document.title,
            events=sorted(names.values()),
            narrative=predictions[index].notes["narrative"],
            links=[(names[link.source], names[link.target]) for link in labels.temporal or ()],
        )
        requests.append(Request(prompt, max_tokens=400, grammar=_GRAMMAR if options.grammar else None))

    result = list(predictions)
    for index, reply in zip(
        indices, session.generate(requests, model=options.judge_model or None, show=False), strict=True
    ):
        verdict, prediction = parse_verdict(reply.text), predictions[index]
        status = "ok" if verdict else "unparsable" if reply.status == "ok" else reply.status
        result[index] = prediction.model_copy(
            update={
                "notes": prediction.notes | {"faithfulness": verdict or status},
                "statuses": {"order": "ok", "faithfulness": status},
                "calls": (*prediction.calls, record(reply, "faithfulness")),
            }
        )
    return result
