"""The questions that Review asks, as the editor receives them."""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field

from whenwhy.backend.labels.layers import Items
from whenwhy.backend.labels.messages import Compact, Message
from whenwhy.backend.labels.schema import Answer, CausalLink, Context, Event, Layer, TemporalLink

EARLIER_GOLD = "(earlier gold)"
"""The name of the source that a later submission contradicts."""

_Item = Compact[Event | TemporalLink | CausalLink | Context | Answer]
Reason = Literal["unjudged", "contested", "clash"]


class DifferenceOption(Message):
    """One answer to a `Difference`, as a patch to its layer."""

    who: list[str]
    """The names of the sources that have `items`."""
    items: list[_Item]
    replaces: list[_Item] = Field(default_factory=list)
    """The items to remove from the screen."""
    bridges: list[Compact[TemporalLink]] = Field(default_factory=list)
    """The links to add, so that gold's other pairs outlast the removal of `replaces`."""


class Difference(Message):
    """A question about an event, a pair of events, an event's context, or one of the document's questions."""

    id: str
    layer: Layer
    reason: Reason
    """`unjudged` is open until the screen judges it, `contested` until it has a verdict, and `clash` while it lasts."""
    events: list[Compact[Event]]
    detail: str = ""
    """The kind of context if only one differs, or the question's id."""
    options: list[DifferenceOption]
    total: int = 0
    """The number of open questions in all layers, including those that are not in the page."""


class DifferenceList(NamedTuple):
    """The number of a layer's open questions, and an iterator that builds them on demand."""

    size: int
    differences: Iterator[Difference]


def make_difference_id(layer: str, event_ids: Sequence[Any], detail: str = "") -> str:
    """Return the key of a question in the editor's verdicts."""
    return json.dumps([layer, sorted(event_ids), detail])


def group_opinions(opinions: Mapping[str, Items]) -> list[tuple[list[str], Items]]:
    """Return the distinct `opinions` without confidences, each with the names of the sources that hold it."""
    groups: dict[Hashable, tuple[list[str], Items]] = {}
    for name, items in opinions.items():
        key = frozenset((item.key, getattr(item, "span", None)) for item in items)
        groups.setdefault(key, ([], tuple(item.model_copy(update={"confidence": None}) for item in items)))[0].append(
            name
        )
    return list(groups.values())
