"""Selects demonstrations, and generates their reference narratives with the meta prompt."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from whenwhy.backend.engines.protocols import Request, strip_thinking
from whenwhy.backend.errors import UserError, format_count
from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.schema import Document, Event, Labels, TemporalLink
from whenwhy.backend.methods.base import Item, Session, record
from whenwhy.backend.methods.order.scenario import (
    MAX_ORDERED_EVENTS,
    Scenario,
    ShuffleOptions,
    build_scenario,
    get_narrative_word_limit,
    use_descriptive_names,
)
from whenwhy.backend.temporal.graph import TemporalGraph

Demonstration = tuple[Document, Labels]
_POOL_SIZE = 40
"""The number of demonstrations sampled from a dataset: enough to replace any that would leak a document's answer."""


class FewShotOptions(ShuffleOptions):
    """The options of every prompted ordering method."""

    shots: int = Field(5, ge=0, le=15, description="Demonstrations in the prompt")
    demonstrations: str = Field("", description="A dataset with gold to draw them from; empty for the built-in 15")
    grammar: bool = Field(True, description="Hold the output to a grammar; turn off to reproduce the paper")


class NarrativeOptions(FewShotOptions):
    """The options of the reference narratives."""

    style: Literal["simple-report", "news-report", "simple-english", "role-play"] = Field(
        "simple-report", description="Style of the reference narratives"
    )
    naming: Literal["alphabetical", "descriptive"] = Field(
        "alphabetical", description="Method names in the meta prompt that writes reference narratives"
    )
    narrator: str = Field("", description="The model that writes reference narratives; empty for the run's own")


@cache
def load_bank() -> list[Demonstration]:
    """Load the built-in demonstrations."""
    entries = tomllib.loads((Path(__file__).parent / "bank.toml").read_text(encoding="utf-8"))["demonstration"]
    return [
        (
            Document(id=entry["title"], title=entry["title"], meta={"narrative": entry["narrative"]}),
            Labels(
                events=tuple(Event(id=str(index), text=text) for index, text in enumerate(entry["events"])),
                temporal=tuple(
                    TemporalLink(source=str(a), target=str(b)) for path in entry["paths"] for a, b in pairwise(path)
                ),
            ),
        )
        for entry in entries
    ]


def select_demonstrations(items: Sequence[Item], session: Session[Any], *, narrated: bool) -> list[list[Scenario]]:
    """Return, for each item, the run's first `shots` demonstrations that do not leak its answer."""
    shots = session.options.shots
    pool = _load_pool(session) if shots else []
    scenarios = [
        build_scenario(document, labels, session.random("demonstration", document.id))[0] for document, labels in pool
    ]
    selections = [
        [index for index, entry in enumerate(pool) if not _leaks_answer(entry, item)][:shots] for item in items
    ]
    if (min_count := min(map(len, selections))) < shots and session.options.demonstrations:
        raise UserError(
            f"The dataset '{session.options.demonstrations}' has {format_count(min_count, 'document')} to show as "
            f"demonstrations, and shots is {shots}. Each needs a gold order with every pair judged and no cycle, "
            "and a title and events other than those of the document being ordered."
        )
    if narrated:
        used_indices = sorted({index for indices in selections for index in indices})
        for index, text in zip(
            used_indices,
            _get_narratives([(pool[index][0], scenarios[index]) for index in used_indices], session),
            strict=True,
        ):
            scenarios[index] = replace(scenarios[index], narrative=text)
    return [[scenarios[index] for index in indices] for indices in selections]


def _load_pool(session: Session[Any]) -> list[Demonstration]:
    dataset = session.options.demonstrations
    if not dataset:
        return session.random("demonstrations").sample(load_bank(), len(load_bank()))
    if len(session.memo.get("demonstrations", ())) <= session.options.shots:
        usable = [
            (document, labels)
            for document, gold in session.gold(dataset)
            if (labels := _select_demonstration_labels(gold))
        ]
        sampled = session.random("demonstrations").sample(usable, min(len(usable), _POOL_SIZE))
        session.memo["demonstrations"] = [[document.to_dict(), gold.to_dict()] for document, gold in sampled]
    return [(Document(**document), Labels(**gold)) for document, gold in session.memo["demonstrations"]]


def _select_demonstration_labels(gold: Labels) -> Labels | None:
    """Return the order that a demonstration shows of `gold`, or None if it would misstate a pair.

    A demonstration reads as a complete order, so each of its pairs must be judged, and be what its links imply.
    Unlinked events that are off the timeline are omitted.
    """
    links = [link for link in gold.temporal or () if link.relation != "unordered"]
    linked_ids = {event_id for link in gold.temporal or () for event_id in (link.source, link.target)}
    events = tuple(event for event in gold.events or () if event.is_on_timeline or event.id in linked_ids)
    if not links or len(events) > MAX_ORDERED_EVENTS:
        return None
    labels = gold.model_copy(update={"events": events})
    shown_graph = TemporalGraph.from_links(links, labels.event_ids)
    if shown_graph.has_cycle or shown_graph != TemporalGraph.from_labels(labels):
        return None
    return Labels(events=events, temporal=gold.temporal)


def _leaks_answer(demonstration: Demonstration, item: Item) -> bool:
    document, labels = demonstration
    demonstration_names, item_names = (
        {normalize_text(event.name) for event in source.events or ()} for source in (labels, item.labels)
    )
    same_title = bool(document.title) and normalize_text(document.title) == normalize_text(item.document.title)
    return same_title or 2 * len(demonstration_names & item_names) > len(item_names)


def _get_narratives(demonstrations: list[tuple[Document, Scenario]], session: Session[NarrativeOptions]) -> list[str]:
    """Return each demonstration's narrative: the built-in one, or one generated once and cached in the memo."""
    options = session.options
    choices = (options.demonstrations, options.style, options.naming, options.narrator)
    if choices == ("", "simple-report", "alphabetical", ""):
        return [document.meta["narrative"] for document, _ in demonstrations]

    cached_narratives = session.memo.setdefault("narratives", {})
    missing = [(document, scenario) for document, scenario in demonstrations if document.id not in cached_narratives]
    requests = [
        Request(
            session.render_prompt(
                "order/meta",
                scenario=use_descriptive_names(scenario) if options.naming == "descriptive" else scenario,
                style=options.style,
            ),
            max_tokens=3 * get_narrative_word_limit(scenario),
        )
        for _, scenario in missing
    ]
    replies = session.generate(requests, model=options.narrator or None, show=False)
    for (document, _), reply in zip(missing, replies, strict=True):
        text = " ".join(strip_thinking(reply.text).split())
        if reply.status == "truncated":  # keep its whole sentences
            text = text[: text.rfind(". ") + 1] or text
        if not text:
            raise UserError(f"No reference narrative was written for '{document.id}'. {reply.message or ''}".strip())
        cached_narratives[document.id] = {"text": text, "status": reply.status, "call": record(reply, "meta").to_dict()}
    return [cached_narratives[document.id]["text"] for document, _ in demonstrations]
