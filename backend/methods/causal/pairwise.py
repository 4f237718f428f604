"""Pairwise causal links between nearby events, consistent with their temporal order."""

import re
from collections.abc import Sequence
from itertools import permutations

import networkx as nx
from pydantic import Field

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CausalLink, Document, Event, Labels
from whenwhy.backend.methods import base
from whenwhy.backend.methods.base import (
    Item,
    Method,
    Session,
    find_failed_reply,
    log_odds,
    logit_to_probability,
    record,
)
from whenwhy.backend.methods.events.verbs import build_event_phrases
from whenwhy.backend.methods.masking import sort_by_content
from whenwhy.backend.methods.order.evidence import MAX_NEAR_DISTANCE, YES_NO, build_pair_variables
from whenwhy.backend.methods.order.pairwise import MAX_EVENTS
from whenwhy.backend.temporal.decoding import MAX_EXACT_EVENTS, Pair
from whenwhy.backend.temporal.graph import TemporalGraph

TEMPLATES = ("causal/enables", "causal/blocks")
_PREVENT_CAUSE = ("prevent", "cause")
_ADJACENCY_BONUS, _PASSAGE_THRESHOLD, _LIST_THRESHOLD = 1.3, 3.2, 1.5
"""In log-odds: the bonus for adjacent events, and the thresholds that offset the model's bias to "yes"."""
_BLOCKING_VERB = re.compile(
    r"\b(?:prevent|stop|block|cancel|halt|end|ban|bar|interrupt|foil|thwart|avert|delay|ruin|keep|kept|put out|"
    r"called off|held back|shut|broke up|sav|protect|extinguish|cur)(?:e|s|es|ed|ped|red|ned|led|ing)?\b",
    re.IGNORECASE,
)


class Options(base.Options):
    """The confidence threshold for a link."""

    least: float = Field(0.5, ge=0, le=1, description="The confidence that a link needs")


def _has_order(labels: Labels) -> bool:
    return any(link.relation != "unordered" for link in labels.temporal or ())


def require_candidates(document: Document, labels: Labels) -> None:
    """Raise `UserError` if there are too few events, or too many to select candidate pairs from."""
    events = labels.events or ()
    if not 2 <= len(events) <= MAX_EVENTS:
        raise UserError(f"Causes are found among 2 to {MAX_EVENTS} events, and there are {len(events):,}.")
    if len(events) > MAX_EXACT_EVENTS and not (_has_order(labels) or any(event.span for event in events)):
        raise UserError(
            f"More than {MAX_EXACT_EVENTS} events need an order before their causes can be found. Order them first."
        )


def list_candidate_pairs(events: Sequence[Event], labels: Labels) -> dict[Pair, bool]:
    """Return the index pairs to score, each with whether its events are adjacent in the order or in the passage.

    In a short list of events, a pair whose order is not judged is scored in both directions.
    """
    index_by_id = {event.id: index for index, event in enumerate(events)}
    mention_indices = [index for index, event in enumerate(events) if event.span]
    if not (labels.temporal or mention_indices):
        return dict.fromkeys(permutations(range(len(events)), 2), False)
    order = TemporalGraph.from_links(labels.temporal or (), list(index_by_id), partial=labels.is_partial("temporal"))
    graph = nx.DiGraph(
        (index_by_id[link.source], index_by_id[link.target])
        for link in labels.temporal or ()
        if link.relation == "before"
    )
    nearby_pairs = [
        (a, b, distance)
        for a in graph
        for b, distance in nx.single_source_shortest_path_length(graph, a, MAX_NEAR_DISTANCE).items()
    ]
    nearby_pairs += [
        (a, b, distance)
        for distance in range(1, MAX_NEAR_DISTANCE + 1)
        for a, b in zip(mention_indices, mention_indices[distance:], strict=False)
    ]
    pairs: dict[Pair, bool] = {}
    for a, b, distance in nearby_pairs:
        if a != b and not order.cyclic[a] >> b & 1:
            pair = (b, a) if order.earlier[a] >> b & 1 else (a, b)
            pairs[pair] = pairs.get(pair, False) or distance == 1
    ranked_pairs = sorted(pairs.items(), key=lambda entry: (not entry[1], entry[0]))
    candidates = dict(ranked_pairs[: 2 * MAX_NEAR_DISTANCE * len(events)])
    if labels.is_partial("temporal") and not mention_indices and len(events) <= MAX_EXACT_EVENTS:
        for a, b in permutations(range(len(events)), 2):
            if not order.judged[a] >> b & 1:
                candidates.setdefault((a, b), False)
    return candidates


def predict(items: Sequence[Item], session: Session[Options]) -> list[Prediction]:
    """Predict the causal links of each item."""
    return [_predict_causes(item, session) for item in items]


def _predict_causes(item: Item, session: Session[Options]) -> Prediction:
    document, events = item.document, sort_by_content(item.labels.events or ())
    names, pairs = build_event_phrases(document.text, events), list_candidate_pairs(events, item.labels)
    # A blocked event may never happen, so it can precede or follow its blocker in the order.
    blocking_pairs = [(a, b) for pair in pairs for a, b in (pair, pair[::-1]) if _BLOCKING_VERB.search(events[a].name)]

    def render_prompts(template: str, index_pairs: Sequence[Pair]) -> list[str]:
        values = (build_pair_variables(document, events[a], events[b], (names[a], names[b])) for a, b in index_pairs)
        return [session.render_prompt(template, **value) for value in values]

    enabling_replies = session.score(render_prompts("causal/enables", list(pairs)), YES_NO)
    blocking_replies = session.score(render_prompts("causal/blocks", blocking_pairs), _PREVENT_CAUSE)
    calls = (
        *(record(r, "causal", YES_NO) for r in enabling_replies),
        *(record(r, "causal", _PREVENT_CAUSE) for r in blocking_replies),
    )
    if failure := find_failed_reply((*enabling_replies, *blocking_replies)):
        return Prediction(
            labels=Labels(events=item.labels.events), status=failure.status, message=failure.message, calls=calls
        )

    threshold = _PASSAGE_THRESHOLD if document.text else _LIST_THRESHOLD
    candidates = {
        pair: ("enables", log_odds(reply) + (_ADJACENCY_BONUS if pairs[pair] else 0) - threshold)
        for pair, reply in zip(pairs, enabling_replies, strict=True)
    }
    ranked_blocks = sorted(zip(map(log_odds, blocking_replies), blocking_pairs, strict=True))
    for odds, pair in {
        pair[0]: (odds, pair) for odds, pair in ranked_blocks
    }.values():  # each blocker's likeliest target
        if odds > 0:
            candidates[pair] = ("blocks", odds)
    fixed = item.fixed.causal or ()
    user_pairs = {frozenset((link.source, link.target)) for link in (*fixed, *(item.refused.causal or ()))}
    links = tuple(
        CausalLink.model_validate(
            {
                "source": events[a].id,
                "target": events[b].id,
                "relation": relation,
                "confidence": logit_to_probability(odds),
            }
        )
        for (a, b), (relation, odds) in sorted(candidates.items())
        if logit_to_probability(odds) >= session.options.least and odds > candidates.get((b, a), ("", -1e9))[1]
        if frozenset((events[a].id, events[b].id)) not in user_pairs
    )
    return Prediction(labels=Labels(events=item.labels.events, causal=(*fixed, *links)), calls=calls)


METHOD = Method(
    name="causal/pairwise",
    title="Causes: pairwise",
    summary="Asks of neighbouring events whether the earlier one enables the later, or one blocks the other.",
    options=Options,
    predict=predict,
    writes=("causal",),
    reads=("events", "temporal"),
    require=require_candidates,
    prompts=TEMPLATES,
    model="scorer",
    keeps=("causal",),
    default=True,
)
