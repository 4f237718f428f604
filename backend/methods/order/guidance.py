"""Guided questions: selects the next pair of events to ask the user about, and decodes the order given the answers."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ValidationError

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.edits import make_temporal_link, require_consistent
from whenwhy.backend.labels.matching import align_labels, match_events
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CausalLink, Event, Labels, TemporalLink
from whenwhy.backend.methods.masking import sort_canonically
from whenwhy.backend.methods.order.constraints import OrderConstraints
from whenwhy.backend.methods.order.pairwise import MAX_EVENTS
from whenwhy.backend.temporal.builder import OrderBuilder
from whenwhy.backend.temporal.decoding import Evidence, decode_order
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import reduce_links

_DEFAULT_CONFIDENCE = 0.8
"""The probability assumed for a predicted link that has no confidence."""
_MIN_UNCERTAINTY = 0.01


@dataclass(frozen=True)
class Guidance:
    """The current order, and the value of asking about each open pair."""

    temporal: tuple[TemporalLink, ...]
    """The user's links, and the predicted links that are consistent with them."""
    verdicts: dict[str, str]
    """The verdicts that are still valid."""
    information_gain: dict[tuple[str, str], float]
    """For each open pair, its error probability times the expected number of open pairs that its answer decides."""
    doubts: float
    """The expected number of wrongly ordered open pairs."""

    @property
    def question(self) -> tuple[str, str] | None:
        """The open pair with the highest information gain, if any."""
        return max(self.information_gain, key=self.information_gain.__getitem__, default=None)


class _StoredEvidence(BaseModel):
    """The evidence that pairwise ordering stores in a prediction's notes."""

    events: list[str]
    lead: list[list[float]]
    follow: list[list[float]]
    least: float


def compute_guidance(
    labels: Labels,
    verdicts: Mapping[str, str],
    prediction: Prediction | None,
    answer: Mapping[str, str] | None = None,
    decided: Sequence[TemporalLink] | None = None,
    causes: Sequence[CausalLink] = (),
) -> Guidance:
    """Decode the order under the user's constraints, and rank the open pairs of events on the timeline.

    Args:
        labels: The labels on screen.
        verdicts: Earlier answers, of which those that `labels` still implies are constraints. A key is a JSON list of
            two event ids, and its value is their relation, or `unsure`.
        prediction: The proposal, whose evidence orders the open pairs.
        answer: The new verdict, which outranks `decided`.
        decided: The user's temporal decisions, under the ids of `labels`. No pair that they state or imply is open.
            With None, or without a proposed order, the links on screen that were not proposed count as decided.
        causes: The user's causal decisions. No predicted link puts an effect before its cause.
    """
    events = labels.events or ()
    if not 2 <= len(events) <= MAX_EVENTS:
        raise UserError(f"Guided questions need 2 to {MAX_EVENTS} events.")
    proposed = align_labels(prediction.labels, events).temporal if prediction else None
    proposed_keys = {link.key for link in proposed or ()}
    drawn_links = [link for link in labels.temporal or () if link.confidence is None and link.key not in proposed_keys]
    verdicts = _filter_valid_verdicts(verdicts, labels)
    if decided is None:
        # A drawn link becomes a verdict, since the predicted links may come to imply it, and reduction then drops it.
        verdicts |= {json.dumps([link.source, link.target]): link.relation for link in drawn_links}
    elif not proposed:
        decided = [*decided, *drawn_links]
    verdicts |= answer or {}
    pairs = {(a, b): relation for key, relation in verdicts.items() for a, b in [json.loads(key)]}
    user_links = _combine_user_links(labels, pairs, decided or ())
    constraints = OrderConstraints(sort_canonically(events), user_links, causes=causes)

    size = len(constraints.events)
    evidence, threshold = _build_evidence(constraints, prediction, proposed or ())
    chain, before = decode_order(evidence)
    predicted_links = constraints.build_predicted_links(chain, before, threshold) if proposed else []

    is_open = ~(constraints.forced | constraints.forced.T | np.eye(size, dtype=bool))
    is_on_timeline = [event.is_on_timeline for event in constraints.events]
    is_open &= np.outer(is_on_timeline, is_on_timeline)
    for a, b in (*constraints.unordered_pairs, *constraints.index_pairs(pairs)):
        is_open[a, b] = is_open[b, a] = False
    reachability = (constraints.forced | np.eye(size, dtype=bool)).T.astype(float)
    implied_counts = before * (reachability @ is_open @ reachability)
    uncertainty = np.minimum(before, before.T)
    gain = (uncertainty + _MIN_UNCERTAINTY) * (implied_counts + implied_counts.T)
    ids = [event.id for event in constraints.events]
    return Guidance(
        temporal=tuple(link for link in reduce_links([*user_links, *predicted_links]) if link.relation != "unordered"),
        verdicts=verdicts,
        information_gain={(ids[a], ids[b]): gain[a, b] for a, b in zip(*np.nonzero(np.triu(is_open)), strict=True)},
        doubts=float(uncertainty[np.triu(is_open)].sum()),
    )


def _combine_user_links(
    labels: Labels, pairs: Mapping[tuple[str, str], str], decided: Sequence[TemporalLink]
) -> list[TemporalLink]:
    """Return the links of the verdicts in `pairs`, and those of `decided` that do not contradict them."""
    verdict_links = (make_temporal_link(a, b, relation) for (a, b), relation in pairs.items() if relation != "unsure")
    links, event_ids = {link.key: link for link in verdict_links}, set(labels.event_ids)
    if unknown_ids := {event_id for key in links for event_id in key[:2]} - event_ids:
        raise UserError(f"The answer names the event '{min(unknown_ids)}', which is not listed.")
    require_consistent(Labels(events=labels.events, temporal=tuple(links.values())))
    decided = [link for link in decided if {link.source, link.target} <= event_ids]
    verdict_graph = TemporalGraph.from_links(list(links.values()), labels.event_ids, partial=True)
    builder = OrderBuilder(labels.event_ids, links.values(), verdict_graph.unordered)
    builder.add_links(decided)
    decided_unordered = (link for link in decided if link.relation == "unordered")
    return list((links | {link.key: link for link in (*builder.links, *decided_unordered)}).values())


def _filter_valid_verdicts(verdicts: Mapping[str, str], labels: Labels) -> dict[str, str]:
    """Return the `verdicts` that agree with `labels`. A later edit overrides a verdict, as does removing its event."""
    graph, valid_verdicts = TemporalGraph.from_links(labels.temporal or (), labels.event_ids), {}
    for key, relation in verdicts.items():
        with suppress(ValueError, TypeError):  # the editor may send anything
            a, b = json.loads(key)
            if relation == "unsure":
                is_valid = {a, b} <= graph.indexes.keys()
            else:
                is_valid = graph.confirms_link(make_temporal_link(a, b, relation))
            if is_valid:
                valid_verdicts[key] = relation
    return valid_verdicts


def _build_evidence(
    constraints: OrderConstraints, prediction: Prediction | None, proposed: Sequence[TemporalLink]
) -> tuple[Evidence, float]:
    """Return the prediction's stored evidence, or else evidence from its links, and the branching threshold."""
    size = len(constraints.events)
    lead, follow = np.zeros((2, size, size))
    if prediction and (stored := _parse_stored_evidence(prediction, constraints.events)):
        indices, stored_indices, matrices = stored
        lead[np.ix_(indices, indices)] = np.array(matrices.lead)[np.ix_(stored_indices, stored_indices)]
        follow[np.ix_(indices, indices)] = np.array(matrices.follow)[np.ix_(stored_indices, stored_indices)]
        return Evidence(lead, follow, constraints.chain_forced), matrices.least
    is_proposed = constraints.build_before_matrix(TemporalGraph.from_links(proposed, partial=True))
    lead[is_proposed] = np.log(_DEFAULT_CONFIDENCE / (1 - _DEFAULT_CONFIDENCE))
    for link in (link for link in proposed if link.relation == "before" and link.confidence is not None):
        probability = np.clip(link.confidence or 0, 0.55, 0.99)
        for a, b in constraints.index_pairs([(link.source, link.target)]):
            lead[a, b] = np.log(probability / (1 - probability))
    return Evidence(lead - lead.T, follow, constraints.chain_forced), 0.6


def _parse_stored_evidence(
    prediction: Prediction, events: Sequence[Event]
) -> tuple[list[int], list[int], _StoredEvidence] | None:
    """Return the indices of the covered events in `events` and in the stored evidence, and that evidence.

    Return None if it is absent or malformed: an imported run's notes may hold anything.
    """
    try:
        stored = _StoredEvidence.model_validate(prediction.notes.get("evidence"))
    except ValidationError:
        return None
    if {len(stored.lead), len(stored.follow), *map(len, stored.lead + stored.follow)} != {len(stored.events)}:
        return None
    ids = match_events(events, prediction.labels.events or ())
    indices = [index for index, event in enumerate(events) if ids.get(event.id) in stored.events]
    return (indices, [stored.events.index(ids[events[index].id]) for index in indices], stored) if indices else None
