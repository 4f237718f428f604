"""The review of one document: its initial screen and its open questions, all derived from gold."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

from whenwhy.backend.labels.comparison import SourceComparison
from whenwhy.backend.labels.differences import (
    EARLIER_GOLD,
    Difference,
    DifferenceList,
    DifferenceOption,
    Reason,
    group_opinions,
    make_difference_id,
)
from whenwhy.backend.labels.gold import (
    ReviewAnnotation,
    derive_gold,
    get_agreement_key,
    get_covered_layers,
    get_latest_units,
)
from whenwhy.backend.labels.layers import Items
from whenwhy.backend.labels.matching import align_labels, match_events, rename_events
from whenwhy.backend.labels.pair_differences import PairReview, SourceGraph
from whenwhy.backend.labels.schema import CONTEXT_KINDS, GRAPH_LAYERS, LAYERS, Answer, Event, GraphLayer, Labels, Layer
from whenwhy.backend.labels.units import Annotation, Unit, Units, overlay_annotations, split_units
from whenwhy.backend.labels.voting import Quorum

PAGE_SIZE = 40
"""The number of each layer's open questions that are sent to the editor at a time."""
_MAX_COMBINED_OPTIONS = 8


@dataclass(frozen=True)
class ReviewCase:
    """A document's annotations, as Review sees them."""

    submissions: Sequence[Annotation]
    """Oldest first."""
    adjudications: Sequence[tuple[Annotation, int]]
    """Newest first, each with the number of `submissions` that preceded it or that it reviewed."""
    references: Sequence[Annotation]
    needed: Mapping[str, int]
    majority_layers: Sequence[str]

    def group_submissions(self, submission_count: int | None = None) -> dict[str, list[Annotation]]:
        """Group the first `submission_count` submissions, or all, by annotator, newest first."""
        by_annotator: dict[str, list[Annotation]] = {}
        for annotation in self.submissions[:submission_count]:
            by_annotator.setdefault(annotation.author or "", []).insert(0, annotation)
        return by_annotator

    @cached_property
    def _submitter_counts(self) -> dict[str, int]:
        """The number of annotators who have submitted each layer, for the layers that have any."""
        layer_sets = [set().union(*map(get_covered_layers, group)) for group in self.group_submissions().values()]
        return {layer: count for layer in LAYERS if (count := sum(layer in layers for layers in layer_sets))}

    def _get_quorum(self, layer: str) -> Quorum:
        """Return the layer's quorum, lowered so that a document can be reviewed before its last annotator submits."""
        return Quorum(
            min(self.needed.get(layer, 1), self._submitter_counts.get(layer, 1)), layer in self.majority_layers
        )

    def _derive_gold(self, *newer_adjudications: Annotation) -> Labels:
        return derive_gold(
            adjudications=[*newer_adjudications, *(annotation for annotation, _ in self.adjudications)],
            submissions=list(self.group_submissions().values()),
            references=self.references,
            needed={layer: self._get_quorum(layer).annotator_count for layer in self.needed},
            majority_layers=self.majority_layers,
        )

    @cached_property
    def gold(self) -> Labels:
        """Gold, if no further annotator were awaited."""
        return self._derive_gold()

    @cached_property
    def _are_events_disputed(self) -> bool:
        return self.gold.events is None and "events" in self._submitter_counts

    @property
    def _has_unseen_submissions(self) -> bool:
        return any(seen_count < len(self.submissions) for _, seen_count in self.adjudications)

    @cached_property
    def _base_gold(self) -> Labels:
        """`gold`, or if the events are disputed, the gold on the events that every annotator has."""
        if not self._are_events_disputed:
            return self.gold
        first, *others = self._get_submitted_events().values()
        shared_ids = set(first.event_ids)
        for labels in others:
            shared_ids &= match_events(first.events or (), labels.events or ()).keys()
        return self._derive_gold(Annotation(rename_events(first, {id_: id_ for id_ in shared_ids}), ["events"]))

    @cached_property
    def editable_layers(self) -> tuple[Layer, ...]:
        """The submitted layers, or all if there are none."""
        return tuple(layer for layer in LAYERS if layer in self._submitter_counts) or LAYERS

    @cached_property
    def source_labels(self) -> dict[str, Labels]:
        """Each annotator's labels by name, and gold if there are submissions that its adjudicator has not seen."""
        sources = {name: overlay_annotations(*group) for name, group in sorted(self.group_submissions().items())}
        if self._has_unseen_submissions:
            sources[EARLIER_GOLD] = self.gold
        return sources

    @cached_property
    def initial_labels(self) -> Labels:
        """Gold in the editable layers. Of its unrelated pairs, only those that an annotator relates are drawn."""
        labels = keep_layers(self._base_gold, self.editable_layers).drop_confidences()
        if labels.events is None or not self.submissions:
            return labels
        # Accepting an event, or withdrawing a contested link, opens pairs that a complete layer would call unrelated.
        may_open_pairs = self._are_events_disputed or self._has_unseen_submissions
        indexes = {event_id: index for index, event_id in enumerate(labels.event_ids)}
        for layer in (layer for layer in GRAPH_LAYERS if layer in self.editable_layers):
            links = getattr(labels, layer)
            labels = labels.set_partial(layer, links is None or may_open_pairs or labels.is_partial(layer))
            graphs = _select_graphs(self._gold_aligned_units, layer, indexes).values()
            drawn_links = []
            for link in links or ():
                a, b = sorted((indexes[link.source], indexes[link.target]))
                if link.relation not in ("unordered", "none") or any(graph.related[a] >> b & 1 for graph in graphs):
                    drawn_links.append(link)
                elif layer == "temporal" and any(graph.implied_pairs[a] >> b & 1 for graph in graphs):
                    drawn_links.append(link)  # it outranks what the other links imply
            labels = labels.model_copy(update={layer: tuple(drawn_links)})
        return labels

    def _align_submissions(
        self, events: Sequence[Event] | None, submission_count: int | None = None
    ) -> dict[str, Units]:
        groups = sorted(self.group_submissions(submission_count).items())
        return {name: get_latest_units(group, events) for name, group in groups}

    @cached_property
    def _gold_aligned_units(self) -> dict[str, Units]:
        return self._align_submissions(self._base_gold.events)

    def has_differences(self) -> bool:
        """Return whether the review starts with a question."""
        if self._are_events_disputed:
            return True
        return any(found.size for found in self._iterate_lists(self.gold, self.gold, ()))

    def is_adjudicated(self) -> bool:
        """Return whether adjudications cover every unit that was submitted."""
        adjudications = [annotation for annotation, _ in self.adjudications]
        if not adjudications:
            return False
        if "events" in self._submitter_counts and all(annotation.events is None for annotation in adjudications):
            return False
        adjudicated_units = get_latest_units(adjudications, self.gold.events).keys()
        return all(units.keys() <= adjudicated_units for units in self._gold_aligned_units.values())

    def list_differences(self, screen: Labels, verdicts: Collection[str]) -> list[Difference]:
        """Return a page of the questions that are open on `screen`. `verdicts` has the ids of the answered ones."""
        if screen is self.initial_labels:
            outcome = self._base_gold
        else:
            for layer in self.initial_labels.partial_layers or ():  # a draft of format 0005 has only complete layers
                screen = screen.set_partial(layer)
            outcome = self._derive_gold(ReviewAnnotation(screen, submission_count=len(self.submissions)))
        lists = list(self._iterate_lists(screen, outcome, verdicts))
        total = {"total": sum(found.size for found in lists)}
        pages = (islice(found.differences, PAGE_SIZE) for found in lists if found.size)
        return [difference.model_copy(update=total) for page in pages for difference in page]

    def _iterate_lists(self, screen: Labels, outcome: Labels, verdicts: Collection[str]) -> Iterator[DifferenceList]:
        """Yield each layer's questions, events first. `outcome` is what gold would be if `screen` were submitted."""
        yield self._list_event_differences(screen, verdicts)
        events, gold, units = screen.events, self._base_gold, self._gold_aligned_units
        if events != gold.events:
            gold, units = align_labels(gold, events or ()), self._align_submissions(events)
        rounds = []
        if self._has_unseen_submissions:
            seen_units = {count: self._align_submissions(events, count) for count in {n for _, n in self.adjudications}}
            rounds = [(annotation.align_units(events), seen_units[count]) for annotation, count in self.adjudications]
        indexes = {event_id: index for index, event_id in enumerate(screen.event_ids)}
        for layer in GRAPH_LAYERS:
            if annotator_graphs := _select_graphs(units, layer, indexes):
                screen_graph = SourceGraph(screen, layer, indexes)
                yield PairReview(
                    screen=screen_graph,
                    outcome=screen_graph if outcome is screen else SourceGraph(outcome, layer, indexes),
                    gold=screen_graph if gold is screen else SourceGraph(gold, layer, indexes),
                    annotators=annotator_graphs,
                    quorum=self._get_quorum(layer),
                    earlier_rounds=[
                        (SourceGraph(adjudicated[layer].origin, layer, indexes), _select_graphs(seen, layer, indexes))
                        for adjudicated, seen in rounds
                        if layer in adjudicated
                    ],
                    answered_pairs=_list_answered_pairs(verdicts, layer, indexes),
                ).list_differences()
        for unit_layer in ("context", "answers"):
            if unit_layer in self._submitter_counts:
                yield _list_unit_differences(unit_layer, screen, units, rounds, verdicts)

    def _get_submitted_events(self, submission_count: int | None = None) -> dict[str, Labels]:
        """Return the latest events of each annotator who has marked their own, by name."""
        return {
            name: Labels(events=annotation.events)
            for name, group in sorted(self.group_submissions(submission_count).items())
            for annotation in reversed(group)
            if annotation.events is not None
        }

    def _list_event_differences(self, screen: Labels, verdicts: Collection[str]) -> DifferenceList:
        """Ask about each event that annotators differ on, or after an adjudication, that one has changed since."""
        submitted = self._get_submitted_events()
        seen_count = next((count for annotation, count in self.adjudications if annotation.events is not None), None)
        if seen_count is not None and submitted:
            earlier = self._get_submitted_events(seen_count)
            if earlier == submitted:
                return DifferenceList(0, iter(()))
            submitted[EARLIER_GOLD] = Labels(events=self.gold.events)
        elif self._are_events_disputed:
            earlier = {}
        else:
            return DifferenceList(0, iter(()))
        sources = submitted | {f"{name}\n": labels for name, labels in earlier.items()}  # no name has a line break
        comparison = SourceComparison(sources, screen.events or ())
        events = {
            name: {event.id: (event,) for event in labels.events or ()} for name, labels in comparison.sources.items()
        }

        def have_same_opinion(first: str, second: str, event_id: str) -> bool:
            opinions = {name: events[name].get(event_id, ()) for name in (first, second)}
            return len(group_opinions(opinions)) == 1

        def is_open(event_id: str) -> bool:
            baseline = EARLIER_GOLD if EARLIER_GOLD in submitted else next(iter(submitted))
            return any(
                not have_same_opinion(name, baseline, event_id)
                and not (name in earlier and have_same_opinion(name, f"{name}\n", event_id))
                for name in submitted
            )

        def get_id(event_id: str) -> str:
            return make_difference_id("events", [comparison.get_original_id(event_id)])

        def build_difference(event_id: str) -> Difference:
            opinions = group_opinions({name: events[name].get(event_id, ()) for name in submitted})
            if all(items for _, items in opinions):
                opinions.append(([], ()))
            options = [DifferenceOption(who=names, items=list(items)) for names, items in opinions]
            event = comparison.events[event_id]
            return Difference(id=get_id(event_id), layer="events", reason="contested", events=[event], options=options)

        open_ids = [id_ for id_ in comparison.events if is_open(id_) and get_id(id_) not in verdicts]
        return DifferenceList(len(open_ids), map(build_difference, open_ids))


def _select_graphs(units: Mapping[str, Units], layer: GraphLayer, indexes: Mapping[str, int]) -> dict[str, SourceGraph]:
    return {name: SourceGraph(own[layer].origin, layer, indexes) for name, own in units.items() if layer in own}


def _list_answered_pairs(verdicts: Collection[str], layer: str, event_ids: Collection[str]) -> list[tuple[str, str]]:
    """Return the pairs of `event_ids` that have a verdict in `layer`. Keys of any other form are ignored."""
    pairs = []
    for key in verdicts:
        try:
            parts = json.loads(key)
        except ValueError:
            continue
        match parts:
            case [key_layer, [str(first), str(second)], ""] if key_layer == layer and first != second:
                if first in event_ids and second in event_ids:
                    pairs.append((first, second))
    return pairs


def _list_unit_differences(
    layer: Layer,
    screen: Labels,
    submitted: Mapping[str, Units],
    rounds: Sequence[tuple[Units, Mapping[str, Units]]],
    verdicts: Collection[str],
) -> DifferenceList:
    """Ask about each submitted unit of `layer` that `screen` lacks, or that a later submission contradicts."""
    screen_units, events = split_units(screen), {event.id: event for event in screen.events or ()}

    def get_key(units: Units, unit: str) -> object:
        return get_agreement_key(unit, units[unit].items) if unit in units else None

    def get_reason(unit: Unit) -> Reason | None:
        if unit not in screen_units:
            return "unjudged"
        adjudicated, seen = next(((units, seen) for units, seen in rounds if unit in units), ({}, {}))
        if make_difference_id(layer, [], unit) in verdicts or get_key(adjudicated, unit) != get_key(screen_units, unit):
            return None
        is_contested = any(
            get_key(units, unit) not in (None, get_key(adjudicated, unit), get_key(seen.get(name, {}), unit))
            for name, units in submitted.items()
        )
        return "contested" if is_contested else None

    def build_difference(unit: Unit, reason: Reason) -> Difference:
        opinions = {name: units[unit].items for name, units in submitted.items() if unit in units}
        current_items = screen_units[unit].items if unit in screen_units else ()
        if reason == "contested":
            opinions[EARLIER_GOLD] = current_items
        if layer == "context":
            detail, alternatives = _combine_context_opinions(opinions)
        else:
            detail = unit.item_id
            alternatives = [(Answer(question=detail, answer="yes"),), (Answer(question=detail, answer="no"),)]
        groups = group_opinions(opinions)
        for items in alternatives:
            if all(get_agreement_key(unit, items) != get_agreement_key(unit, other) for _, other in groups):
                groups.append(([], items))
        return Difference(
            id=make_difference_id(layer, [], unit),
            layer=layer,
            reason=reason,
            events=[events[unit.item_id]] if layer == "context" else [],
            detail=detail,
            options=[
                DifferenceOption(who=who, items=list(items), replaces=list(current_items)) for who, items in groups
            ],
        )

    all_units = dict.fromkeys(Unit(unit) for units in submitted.values() for unit in units)
    reasons = [(unit, reason) for unit in all_units if unit.layer == layer and (reason := get_reason(unit))]
    return DifferenceList(len(reasons), (build_difference(unit, reason) for unit, reason in reasons))


def _combine_context_opinions(opinions: Mapping[str, Items]) -> tuple[str, list[Items]]:
    """Return the kind that `opinions` differ on if it is only one, and each mix of their times and their places."""
    values_by_kind: dict[str, list[Items]] = {}
    for kind in CONTEXT_KINDS:
        values = {name: tuple(item for item in items if item.kind == kind) for name, items in opinions.items()}
        values_by_kind[kind] = [items for _, items in group_opinions(values)]
    disputed_kinds = [kind for kind, values in values_by_kind.items() if len(values) > 1]
    mixes = [(*times, *places) for times, places in islice(product(*values_by_kind.values()), _MAX_COMBINED_OPTIONS)]
    undisputed_items = tuple(item for item in mixes[0] if disputed_kinds and item.kind not in disputed_kinds)
    return disputed_kinds[0] if len(disputed_kinds) == 1 else "", [*mixes, undisputed_items]


def keep_layers(labels: Labels, layers: Collection[str]) -> Labels:
    """Return `labels` with only the events and `layers`."""
    dropped_fields: list[str] = [layer for layer in LAYERS[1:] if layer not in layers]
    if "context" in dropped_fields:
        dropped_fields.append("context_covers")
    partial_layers = tuple(layer for layer in labels.partial_layers or () if layer in layers) or None
    return labels.model_copy(update={**dict.fromkeys(dropped_fields), "partial_layers": partial_layers})
