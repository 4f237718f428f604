"""Represents a document's events as a Python class for a prompt, and parses the model's completion."""

import json
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, islice, product
from string import ascii_uppercase

from pydantic import Field

from whenwhy.backend.engines.protocols import strip_thinking
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.schema import Document, Event, Labels, TemporalLink
from whenwhy.backend.methods.base import Options

MAX_ORDERED_EVENTS = 100
END = "# END"
_LINK = re.compile(r"""\b(step[A-Z0-9]+)(?:\(\))?["']?\s*(?:-+>|→)\s*["']?(?=(step[A-Z0-9]+)\b)""")
_NARRATIVE = re.compile(
    r'''def get_narrative\(self\):\s*(?:#[^\n]*\n\s*)*return\s*\(?\s*(?:"""(.*?)(?:"""|$)|"((?:[^"\\]|\\.)*))''',
    re.DOTALL,
)


class ShuffleOptions(Options):
    """The number of predictions per document."""

    shuffles: int = Field(1, ge=1, le=100, description="Predictions a document, each with its events reshuffled")

    @property
    def sample_count(self) -> int:
        return self.shuffles


def require_events(_: Document, labels: Labels, max_event_count: int | None = MAX_ORDERED_EVENTS) -> None:
    """Raise `UserError` unless `labels` has from 2 to `max_event_count` events. None sets no upper limit."""
    event_count = len(labels.event_ids)
    if event_count < 2:
        raise UserError(
            f"Ordering needs at least two events, and there {'is only one' if event_count else 'are none'}."
        )
    if max_event_count is not None and event_count > max_event_count:
        raise UserError(f"There are {event_count:,} events, and at most {max_event_count} can be ordered at once.")


def shuffle_events(events: Sequence[Event], rng: random.Random) -> list[Event]:
    """Shuffle `events` independently of their ids and list order, which in benchmarks leak the answer."""
    return rng.sample(sorted(events, key=lambda event: (event.name, event.span or ())), len(events))


@dataclass(frozen=True)
class Step:
    """An event as a method of the class."""

    name: str
    text: str


@dataclass(frozen=True)
class Scenario:
    """The template variable for one document. It holds no event id."""

    name: str
    title: str
    passage: str
    steps: tuple[Step, ...]
    relations: tuple[tuple[str, str], ...] = ()
    narrative: str = ""


def build_scenario(document: Document, labels: Labels, rng: random.Random) -> tuple[Scenario, dict[str, str]]:
    """Return the scenario, with its steps shuffled and randomly lettered, and the event id of each step name."""
    events = shuffle_events(labels.events or (), rng)
    letters = ("".join(word) for length in count(1) for word in product(ascii_uppercase, repeat=length))
    names = rng.sample([f"step{word}" for word in islice(letters, len(events))], len(events))
    step_name_by_id = {event.id: name for event, name in zip(events, names, strict=True)}
    scenario = Scenario(
        name=_to_camel_case(document.title) or "Scenario",
        title=document.title,
        passage=document.text,
        steps=tuple(Step(step_name_by_id[event.id], event.name) for event in events),
        relations=tuple(
            (step_name_by_id[link.source], step_name_by_id[link.target])
            for link in labels.temporal or ()
            if link.relation == "before"
        ),
    )
    return scenario, {name: event for event, name in step_name_by_id.items()}


def use_descriptive_names(scenario: Scenario) -> Scenario:
    """Return `scenario` with its steps named after their events, such as `boilTheWater`."""
    names: dict[str, str] = {}
    for step in scenario.steps:
        name = _to_camel_case(step.text) or step.name
        name = name[0].lower() + name[1:]
        names[step.name] = f"{name}{len(names)}" if name in names.values() else name
    return replace(
        scenario,
        steps=tuple(Step(names[step.name], step.text) for step in scenario.steps),
        relations=tuple((names[a], names[b]) for a, b in scenario.relations),
    )


def _to_camel_case(text: str) -> str:
    return "".join(word.capitalize() for word in re.findall(r"[^\W_]+", text)[:12])


def get_narrative_word_limit(scenario: Scenario) -> int:
    """Return the maximum number of words in a narrative or a line of reasoning."""
    return 40 + sum(8 + len(step.text.split()) for step in scenario.steps)


def build_prose_grammar(max_word_count: int) -> str:
    """Return a regular expression for one line of prose, with `max_word_count` words at most after the first."""
    word = r'[^\s"\\\x00-\x1f]{1,40}'
    return f"{word}( {word}){{2,{max_word_count}}}"


def build_relations_grammar(scenario: Scenario) -> str:
    """Return a regular expression for 1 to 2n links among n steps, with no free white space for a model to loop on."""
    step = f"step({'|'.join(sorted(step.name.removeprefix('step') for step in scenario.steps))})"
    link = f'            "{step} -> {step}",\n'
    return (
        f"    def get_relations\\(self\\):\n        return \\[\n"
        f"({link}){{1,{2 * len(scenario.steps)}}}        \\]\n{END}"
    )


def _extract_answer(reply: str) -> str:
    """Return the part of `reply` between any thinking block and the end marker."""
    return strip_thinking(reply).partition(END)[0]


def parse_links(reply: str, ids: dict[str, str]) -> tuple[tuple[TemporalLink, ...], int]:
    """Parse `reply` without executing it. Return its valid links, and the count of self-links and unknown steps."""
    answer = _extract_answer(reply)
    relations = answer.partition("def get_relations")[2].partition("]")[0] or answer
    pairs = dict.fromkeys(_LINK.findall(relations))
    links = tuple(TemporalLink(source=ids[a], target=ids[b]) for a, b in pairs if a != b and a in ids and b in ids)
    return links, len(pairs) - len(links)


def parse_narrative(reply: str) -> str:
    """Return the narrative in `reply`, which may be incomplete."""
    match = _NARRATIVE.search(_extract_answer(reply))
    if not match:
        return ""
    text = match[1] or match[2] or ""
    try:
        return str(json.loads(f'"{text}"', strict=False)).encode(errors="replace").decode().strip()
    except ValueError:
        return text.strip()
