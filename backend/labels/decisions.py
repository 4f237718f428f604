"""A person's decisions about pairs of events, and decoding a proposal under them."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from math import comb
from typing import Any

from whenwhy.backend.labels.matching import match_events, rename_events
from whenwhy.backend.labels.schema import GRAPH_LAYERS, CausalLink, Event, GraphLayer, Labels, Link, Name, TemporalLink
from whenwhy.backend.temporal.builder import OrderBuilder, extend_order
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import restrict_links
from whenwhy.backend.temporal.reachability import (
    Rows,
    count_bits,
    intersect_rows,
    iterate_bits,
    subtract_rows,
    unite_rows,
)

_DECISION_FIELDS = ("temporal", "causal", "temporal_covers", "causal_covers")
_MAX_LISTED_PAIRS = 20_000


class Decisions(Labels):
    """The events on screen, with two partial layers. A pair that is ruled out has an `unordered` or a `none` link."""

    partial_layers: tuple[GraphLayer, ...] | None = GRAPH_LAYERS
    temporal_covers: tuple[Name, ...] | None = None
    """The events of an order that was submitted as complete. Their unrelated pairs are ruled out without a link."""
    causal_covers: tuple[Name, ...] | None = None
    """The same for causes."""

    @classmethod
    def from_labels(cls, labels: Labels) -> "Decisions":
        """Return the decisions that the links of `labels` state."""
        if isinstance(labels, cls):
            return labels
        return cls(events=labels.events, temporal=labels.temporal, causal=labels.causal)

    def get_covers(self, layer: str) -> tuple[str, ...]:
        return getattr(self, f"{layer}_covers") or ()

    def has_layer(self, layer: str) -> bool:
        """Return whether any pair is decided in the graph `layer`."""
        return bool(getattr(self, layer) or self.get_covers(layer))

    def replace_fields(self, **fields: Iterable[Any]) -> "Decisions":
        """Return a copy with these links or covers, sorted so that equal decisions compare equal."""
        update = {
            name: tuple(sorted(items, key=lambda item: getattr(item, "key", item))) or None
            for name, items in fields.items()
        }
        return self.model_copy(update=update)

    def restrict_events(self, events: Sequence[Event] | None) -> "Decisions":
        """Return the decisions about `events`, by id. An order through another event is bridged."""
        ids = {event.id for event in events or ()}
        fields: dict[str, Sequence[Any]] = {
            "temporal": restrict_links(self.temporal or (), ids),
            "causal": [link for link in self.causal or () if link.source in ids and link.target in ids],
            **{f"{layer}_covers": [id_ for id_ in self.get_covers(layer) if id_ in ids] for layer in GRAPH_LAYERS},
        }
        changed = {name: items for name, items in fields.items() if tuple(items) != (getattr(self, name) or ())}
        return self.replace_fields(**changed).model_copy(update={"events": events})

    def rename_events(self, ids: dict[str, str]) -> "Decisions":
        """Rename the events by `ids` (old id to new id), and drop those that it omits."""
        covers = {
            f"{layer}_covers": [ids[id_] for id_ in self.get_covers(layer) if id_ in ids] for layer in GRAPH_LAYERS
        }
        return Decisions.from_labels(rename_events(self, ids)).replace_fields(**covers)

    def subtract_decisions(self, other: "Decisions") -> "Decisions":
        """Return the links and covers that `other` lacks, without the events."""
        fields = {
            name: set(getattr(self, name) or ()).difference(getattr(other, name) or ())
            for name in _DECISION_FIELDS
            if getattr(self, name) is not getattr(other, name)
        }
        return Decisions().replace_fields(**fields)

    def apply_change(self, removed: "Decisions", added: "Decisions") -> "Decisions":
        """Return the decisions without the items of `removed`, and with those of `added`."""
        fields = {
            name: set(getattr(self, name) or ()).difference(getattr(removed, name) or ())
            | set(getattr(added, name) or ())
            for name in _DECISION_FIELDS
            if getattr(removed, name) or getattr(added, name)
        }
        return self.replace_fields(**fields)

    def build_graph(self, event_ids: Sequence[str] | None = None) -> TemporalGraph:
        """Return the graph of the decided pairs, over `event_ids` if given."""
        links = self.temporal or ()
        graph = TemporalGraph.from_links(links, self.event_ids if event_ids is None else event_ids, partial=True)
        if not self.temporal_covers:
            return graph
        ruled_out = unite_rows(
            graph.unordered, subtract_rows(graph.get_pairs_among(self.temporal_covers), graph.related)
        )
        return TemporalGraph(graph.event_ids, graph.later, graph.earlier, graph.simultaneous, ruled_out, graph.cyclic)

    def list_links(self, layer: GraphLayer) -> list[Any]:
        """Return the links of `layer`, with one for each pair that its covers rule out, unless those are too many."""
        links, covers = list(getattr(self, layer) or ()), self.get_covers(layer)
        if (
            layer == "temporal"
            and covers
            and count_bits((graph := self.build_graph()).unordered) <= 2 * _MAX_LISTED_PAIRS
        ):
            return [*(link for link in links if not is_ruled_out(link)), *graph.build_unordered_links()]
        if layer == "causal" and comb(len(covers), 2) <= _MAX_LISTED_PAIRS:
            linked_pairs = set(map(_get_pair, links))
            pairs = (pair for pair in combinations(covers, 2) if frozenset(pair) not in linked_pairs)
            links += (CausalLink(source=source, target=target, relation="none") for source, target in pairs)
        return links


def is_ruled_out(link: Link) -> bool:
    """Return whether `link` states that its pair is unrelated."""
    return link.relation in ("unordered", "none")


def _drop_confidences(links: Iterable[Any]) -> list[Any]:
    return [link if link.confidence is None else link.model_copy(update={"confidence": None}) for link in links]


def _get_pair(link: Link) -> frozenset[str]:
    return frozenset((link.source, link.target))


def _state_pair(graph: TemporalGraph, first_id: str, second_id: str) -> TemporalLink:
    """Return the link that states the pair's relation in `graph`."""
    relation = graph.get_relation(first_id, second_id) or "unordered"
    if relation == "after":
        return TemporalLink(source=second_id, target=first_id)
    return TemporalLink(source=first_id, target=second_id, relation=relation)


def _list_decided_order(
    before: Labels, after: Labels, new_graph: TemporalGraph, moved_id: str | None
) -> list[TemporalLink]:
    """Return a link for each pair that the gesture from `before` to `after`, whose graph is `new_graph`, decides."""
    event_ids = after.event_ids
    old_links = {link.key: link for link in restrict_links(before.temporal or (), new_graph.indexes)}
    new_links = {link.key: link for link in after.temporal or ()}
    old_graph = TemporalGraph.from_links(list(old_links.values()), event_ids)
    decided: dict[frozenset[str], TemporalLink] = {}
    for key, link in old_links.items():
        is_deleted = key not in new_links and link.relation != "unordered"
        if is_deleted and new_graph.get_relation(link.source, link.target) not in (link.relation, None):
            decided[_get_pair(link)] = _state_pair(new_graph, link.source, link.target)
    if moved_id:
        index = new_graph.indexes[moved_id]
        changed = new_graph.judged[index] & ~new_graph.intersect_graph(old_graph).judged[index]
        for other_id in (event_ids[other] for other in iterate_bits(changed)):
            decided[frozenset((moved_id, other_id))] = _state_pair(new_graph, moved_id, other_id)
    for key, link in new_links.items():
        if link.confidence is None and link != old_links.get(key):
            # A move also adds bridges, which keep the order of the other events and decide nothing.
            may_be_bridge = moved_id and moved_id not in _get_pair(link)
            if not (may_be_bridge and old_graph.get_relation(link.source, link.target) in (link.relation, None)):
                decided[_get_pair(link)] = link
    return list(decided.values())


def infer_moved_event(before: Labels, after: Labels) -> str | None:
    """Return the event that is in the most pairs whose relation changes, for a move that does not name its event."""
    event_ids = after.event_ids
    old_graph, new_graph = (
        TemporalGraph.from_links(restrict_links(labels.temporal or (), set(event_ids)), event_ids)
        for labels in (before, after)
    )
    counts = [row.bit_count() for row in subtract_rows(new_graph.judged, new_graph.intersect_graph(old_graph).judged)]
    return event_ids[counts.index(max(counts))] if any(counts) else None


def _combine_order_decisions(
    new_links: Sequence[TemporalLink], old: Decisions, screen: TemporalGraph | None = None
) -> list[TemporalLink]:
    """Return `new_links`, and the links of `old` that neither those nor the `screen` contradict."""
    event_ids, old_links = old.event_ids, old.temporal or ()
    new_pairs = set(map(_get_pair, new_links))
    kept_links = [
        link
        for link in old_links
        if (not screen or screen.get_relation(link.source, link.target) in (link.relation, "unordered", None))
        and _get_pair(link) not in new_pairs
    ]
    newly_unordered = TemporalGraph.from_links(new_links, event_ids, partial=True).unordered
    builder = OrderBuilder(event_ids, (), newly_unordered)
    builder.add_links((*new_links, *kept_links))
    links = builder.links
    related_links = [link for link in old_links if link.relation != "unordered"]
    if screen and not set(map(id, links)).issuperset(map(id, related_links)):
        # A pair that a replaced link implied stays decided, if the screen still shows it.
        implied = TemporalGraph.from_links(related_links, event_ids, partial=True)
        links = extend_order(links, implied.intersect_graph(screen), (), newly_unordered)
    unordered_links = [link for link in (*new_links, *kept_links) if link.relation == "unordered"]
    if not unordered_links:
        return links
    return [*links, *filter(TemporalGraph.from_links(links, event_ids).confirms_link, unordered_links)]


def _combine_causal_decisions(decided: Sequence[CausalLink], before: Labels, after: Labels) -> list[CausalLink]:
    old_links, new_links = set(before.causal or ()), after.causal or ()
    event_ids = set(after.event_ids)
    changed_pairs = set(map(_get_pair, old_links.symmetric_difference(new_links)))
    linked_pairs = set(map(_get_pair, new_links))
    deleted_pairs = (sorted(pair) for pair in changed_pairs - linked_pairs if pair <= event_ids)
    return [
        *(link for link in decided if _get_pair(link) not in changed_pairs),
        *_drop_confidences(link for link in new_links if _get_pair(link) in changed_pairs),
        *(CausalLink(source=source, target=target, relation="none") for source, target in deleted_pairs),
    ]


def _list_inherited_links(decisions: Decisions, before: Labels, after: Labels, layer: GraphLayer) -> list[Any]:
    """Return the new links of `after` that a merge copied from the decided links of a removed event."""
    event_ids, old_links = set(after.event_ids), getattr(before, layer) or ()
    removed_links = [link for link in old_links if not _get_pair(link) <= event_ids]
    kept_ends = set()
    for link in select_decided_links(removed_links, decisions.restrict_events(before.events)):
        kept_ends |= {(end, getattr(link, end), link.relation) for end in ("source", "target")}
    old_graph, old_keys = TemporalGraph.from_links(before.temporal or (), before.event_ids), {k.key for k in old_links}
    return _drop_confidences(
        link
        for link in getattr(after, layer) or ()
        if link.key not in old_keys
        and any((end, getattr(link, end), link.relation) in kept_ends for end in ("source", "target"))
        and not (layer == "temporal" and old_graph.get_relation(link.source, link.target) in (link.relation, None))
    )


def _record_removal(decisions: Decisions, before: Labels, after: Labels) -> Decisions:
    """Return `decisions` after events were removed or merged. That decides no pair, but a merge inherits decisions."""
    result = decisions.restrict_events(after.events)
    screen = TemporalGraph.from_links(after.temporal or (), after.event_ids)
    temporal = _combine_order_decisions(_list_inherited_links(decisions, before, after, "temporal"), result, screen)
    causes = _list_inherited_links(decisions, before, after, "causal")
    inherited_pairs = set(map(_get_pair, causes))
    causes += (
        link for link in result.causal or () if link.relation != "none" or _get_pair(link) not in inherited_pairs
    )
    return result.replace_fields(temporal=temporal, causal={link.key: link for link in causes}.values())


def record_gesture(
    decisions: Labels,
    before: Labels,
    after: Labels,
    moved_id: str | None = None,
    answers: Sequence[TemporalLink] | None = None,
) -> Decisions:
    """Return `decisions` with what the person decided by changing the screen from `before` to `after`.

    A gesture decides each link that it adds, and rules out each pair whose link it deletes. Moving the event
    `moved_id` also decides each of its pairs that changes. If `answers` is given, it is all that is decided about the
    order. A new decision replaces the old ones that it contradicts.
    """
    if answers is None and not set(before.event_ids) <= set(after.event_ids):
        return _record_removal(Decisions.from_labels(decisions), before, after)
    result = Decisions.from_labels(decisions).restrict_events(after.events)
    if answers is not None:
        new_links = _drop_confidences({_get_pair(link): link for link in answers}.values())
        result = result.replace_fields(temporal=_combine_order_decisions(new_links, result))
    elif (before.temporal or ()) != (after.temporal or ()):
        screen = TemporalGraph.from_links(after.temporal or (), after.event_ids)
        new_links = _list_decided_order(before, after, screen, moved_id)
        result = result.replace_fields(temporal=_combine_order_decisions(new_links, result, screen))
    if (before.causal or ()) != (after.causal or ()):
        result = result.replace_fields(causal=_combine_causal_decisions(result.causal or (), before, after))
    return result


def record_layer(decisions: Decisions, labels: Labels, layer: GraphLayer) -> Decisions:
    """Return `decisions` with the graph `layer` replaced by every pair that `labels` judges in it."""
    links = _drop_confidences(getattr(labels, layer) or ())
    if layer == "temporal":
        links = _combine_order_decisions(links, Decisions(events=labels.events))
    covers = [] if labels.is_partial(layer) else [event.id for event in labels.events or () if event.is_on_timeline]
    return decisions.replace_fields(**{layer: links, f"{layer}_covers": covers})


def keep_confirmed_decisions(decisions: Decisions, screen: Labels) -> Decisions:
    """Return those of `decisions` that hold on `screen`."""
    decisions = decisions.restrict_events(screen.events)
    graph = TemporalGraph.from_links(screen.temporal or (), screen.event_ids)
    temporal = list(filter(graph.confirms_link, decisions.temporal or ()))
    causes = {link.key: link for link in screen.causal or () if link.relation != "none"}
    linked_pairs = set(map(_get_pair, causes.values()))
    causal = [
        link
        for link in decisions.causal or ()
        if (_get_pair(link) not in linked_pairs if link.relation == "none" else link.key in causes)
    ]
    kept = decisions.replace_fields(temporal=temporal, causal=causal)
    if any(intersect_rows(kept.build_graph().unordered, graph.related)):
        kept = kept.replace_fields(temporal_covers=())
    return (
        kept
        if _decode_causes(screen.causal or (), kept) == (screen.causal or ())
        else kept.replace_fields(causal_covers=())
    )


def list_cause_links(decisions: Labels) -> list[TemporalLink]:
    """Return the order that the decided causes imply: an effect does not start before its cause."""
    causes = (link for link in decisions.causal or () if link.relation == "enables")
    return [TemporalLink(source=link.source, target=link.target) for link in causes]


def _decode_order(
    proposed: Sequence[TemporalLink], decisions: Decisions, causes: Sequence[TemporalLink], event_ids: Sequence[str]
) -> Sequence[TemporalLink]:
    decided = decisions.build_graph(event_ids)
    related_links = [link for link in proposed if link.relation != "unordered"]
    stated = TemporalGraph.from_links(related_links, event_ids)
    proposal = stated if len(related_links) == len(proposed) else TemporalGraph.from_links(proposed, event_ids)
    causes = [link for link in causes if not decided.is_judged(link.source, link.target)]

    def contradicts_cause(graph: TemporalGraph) -> bool:
        return any(graph.get_relation(link.source, link.target) == "after" for link in causes)

    is_satisfied = not any(decided.find_disagreements(stated)) and all(
        map(proposal.confirms_link, decisions.temporal or ())
    )
    if is_satisfied and not stated.has_cycle and not contradicts_cause(stated):
        return proposed
    # A cause whose pair the proposal leaves unordered adds no link, unless the decisions would reverse that pair.
    ordered_causes = [
        link for link in causes if stated.get_relation(link.source, link.target) not in ("unordered", "simultaneous")
    ]
    links = _rebuild_order(proposed, stated, decisions, ordered_causes, decided.unordered)
    if len(ordered_causes) < len(causes) and contradicts_cause(TemporalGraph.from_links(links, event_ids)):
        links = _rebuild_order(proposed, stated, decisions, causes, decided.unordered)
    return links


def _rebuild_order(
    proposed: Sequence[TemporalLink],
    stated: TemporalGraph,
    decisions: Decisions,
    causes: Sequence[TemporalLink],
    forbidden: Rows,
) -> list[TemporalLink]:
    """Add `causes` to the decided links, and then as much of `proposed`, whose graph is `stated`, as fits."""
    event_ids = stated.event_ids
    builder = OrderBuilder(event_ids, decisions.temporal or (), forbidden)
    builder.add_links(causes)
    decided_keys = {link.key for link in builder.links}
    ranked_links = sorted(proposed, key=lambda link: -(link.confidence or 0))
    builder.add_links(link for link in ranked_links if link.key not in decided_keys)
    links = {link.key: link for link in extend_order(builder.links, stated, (), forbidden)}
    graph = TemporalGraph.from_links(list(links.values()), event_ids)
    kept = {
        link.key: link for link in proposed if link.key in links or (is_ruled_out(link) and graph.confirms_link(link))
    }
    # A move decides many pairs. Only those that the other links do not imply are drawn.
    return [*kept.values(), *(link for key, link in links.items() if key not in kept and _is_direct(graph, link))]


def _decode_causes(proposed: Sequence[CausalLink], decisions: Decisions) -> tuple[CausalLink, ...]:
    decided = {link.key: link for link in decisions.causal or ()}
    decided_pairs, covers = set(map(_get_pair, decided.values())), set(decisions.causal_covers or ())
    kept = {
        link.key: decided.get(link.key, link)
        for link in proposed
        if link.key in decided
        or not (_get_pair(link) in decided_pairs or (link.relation != "none" and _get_pair(link) <= covers))
    }
    return (*kept.values(), *(link for key, link in decided.items() if key not in kept and link.relation != "none"))


def _is_direct(graph: TemporalGraph, link: TemporalLink) -> bool:
    source, target = graph.indexes[link.source], graph.indexes[link.target]
    return link.relation == "simultaneous" or bool(graph.direct[source] >> target & 1)


def decode_labels(
    proposal: Labels, decisions: Labels, layers: Collection[str] = GRAPH_LAYERS, *, order_by_causes: bool = True
) -> Labels:
    """Return `proposal` with the fewest changes to `layers` that make `decisions` hold, and its order acyclic.

    The decisions are matched to the proposal's events, and those about other events are ignored. Where the proposal
    must give way, its least confident links do. Without decisions, it is returned as it is. With `order_by_causes`,
    no effect starts before its decided cause, unless that order is decided too.
    """
    decisions = Decisions.from_labels(decisions)
    if decisions.events != proposal.events:
        decisions = decisions.rename_events(match_events(decisions.events or (), proposal.events or ()))
    update: dict[str, object] = {}
    has_causes = order_by_causes and decisions.has_layer("causal")
    if "temporal" in layers and (
        decisions.temporal or (proposal.temporal and (has_causes or decisions.temporal_covers))
    ):
        causes = list_cause_links(decisions) if order_by_causes else []
        update["temporal"] = tuple(_decode_order(proposal.temporal or (), decisions, causes, proposal.event_ids))
    if "causal" in layers and (decisions.causal or (proposal.causal and decisions.causal_covers)):
        update["causal"] = _decode_causes(proposal.causal or (), decisions)
    return proposal.model_copy(update=update)


def select_decided_links(links: Iterable[Link], decisions: Labels) -> list[Link]:
    """Return those of `links`, which use the ids of `decisions`, that the person decided and the model did not."""
    graph = TemporalGraph.from_labels(decisions)
    causal_keys = {link.key for link in decisions.causal or ()}
    return [
        link
        for link in links
        if (graph.confirms_link(link) if isinstance(link, TemporalLink) else link.key in causal_keys)
    ]
