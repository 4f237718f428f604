"""Training the order model: its labels, its pairs of events, and the changes between two models."""

import random
from collections.abc import Iterator, Mapping, Sequence

import networkx as nx

from whenwhy.backend.errors import UserError
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Event, Labels
from whenwhy.backend.methods import templates
from whenwhy.backend.methods.events.verbs import build_event_phrases
from whenwhy.backend.methods.order.evidence import BEFORE_AFTER, build_pair_variables, get_topic, rank_goal_events
from whenwhy.backend.methods.order.pairwise import MAX_EVENTS
from whenwhy.backend.sampling import sample_ids
from whenwhy.backend.scoring.temporal import compute_temporal_metrics
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.training.comparison import PredictionChange
from whenwhy.backend.training.options import OrderOptions
from whenwhy.backend.training.rows import TrainingRows, bucket_by_length

_MAX_DISTANCE = 3
"""Events further apart in the graph than this are easy to order, and teach little."""


def select_order_labels(gold: Labels) -> Labels | None:
    """Return the events and temporal links of `gold`, or None if it has no `before` link or too many events."""
    usable = any(link.relation == "before" for link in gold.temporal or ()) and len(gold.event_ids) <= MAX_EVENTS
    selected = Labels(events=gold.events, temporal=gold.temporal).set_partial("temporal", gold.is_partial("temporal"))
    return selected if usable else None


def _has_ordered_pair(record: Record) -> bool:
    return any(TemporalGraph.from_labels(record.labels).later)


def count_usable_graphs(records: Sequence[Record]) -> int:
    """Return the number of `records` that judge some pair to be in order."""
    return sum(map(_has_ordered_pair, records))


def _iterate_pairs(record: Record) -> Iterator[tuple[tuple[Event, str], tuple[Event, str]]]:
    """Yield the earlier and the later event, with their phrases, of each nearby pair that is judged to be in order.

    A pair on a cycle is not judged, and one that is stated `unordered` is not in order. The pairs that the method
    orders by rule are omitted.
    """
    document, events, links = record.document, record.labels.events or (), record.labels.temporal or ()
    order = TemporalGraph.from_labels(record.labels)
    names = build_event_phrases(document.text, events)
    ranks = [0] * len(names) if document.text else rank_goal_events(get_topic(document), names)
    candidates = {event.id: (event, name) for event, name, rank in zip(events, names, ranks, strict=True) if not rank}
    graph = nx.DiGraph((link.source, link.target) for link in links if link.relation == "before")
    for first in (event for event in graph if event in candidates):
        for second in nx.single_source_shortest_path_length(graph, first, _MAX_DISTANCE):
            if second in candidates and order.get_relation(first, second) == "before":
                yield candidates[first], candidates[second]


def build_order_rows(
    records: Sequence[Record], options: OrderOptions, prompts: Mapping[str, str], _start_traits: Mapping[str, str]
) -> TrainingRows:
    """Build one row per pair and epoch. Each epoch presents a pair in the opposite order to the one before."""
    rng, pairs = random.Random(options.seed), [(record, pair) for record in records for pair in _iterate_pairs(record)]
    if not pairs:
        raise UserError("The graphs have no pair of events to learn from, apart from their goals.")
    rng.shuffle(pairs)
    row_count = options.steps * options.batch_size or min(options.epochs * len(pairs), options.most_examples)
    rows = []
    for row_index in range(row_count):
        epoch, pair_index = divmod(row_index, len(pairs))
        (record, pair), swapped = pairs[pair_index], (epoch + pair_index) % 2
        (first, first_name), (second, second_name) = pair[::-1] if swapped else pair
        values = build_pair_variables(record.document, first, second, (first_name, second_name))
        rows.append((templates.render_template(prompts, "order/pair", values), BEFORE_AFTER[swapped]))
    return TrainingRows(bucket_by_length(rows, options.batch_size, rng), {"task": "order"})


def sample_test_graphs(records: Sequence[Record], options: OrderOptions) -> list[Record]:
    """Sample `options.compared` records. The seed is fixed, so versions with different seeds share their test set."""
    records = list(filter(_has_ordered_pair, records))
    sampled_ids = sample_ids((record.document.id for record in records), options.compared)
    return [record for record in records if record.document.id in sampled_ids]


def list_order_changes(record: Record, old: Prediction, new: Prediction) -> Iterator[PredictionChange]:
    """Yield a change if `old` and `new` differ on a pair that the gold of `record` judges."""
    event_ids, judged_pairs = record.labels.event_ids, TemporalGraph.from_labels(record.labels).judged
    old_graph, new_graph = (
        TemporalGraph.from_links(prediction.labels.temporal or (), event_ids).select_pairs(judged_pairs)
        for prediction in (old, new)
    )
    if old_graph != new_graph:
        old_f1, new_f1 = (compute_temporal_metrics(prediction.labels, record.labels)["f1"] for prediction in (old, new))
        gold_text, old_text, new_text = (_format_order(labels) for labels in (record.labels, old.labels, new.labels))
        excerpt = record.document.title or record.document.text[:80]
        yield PredictionChange.from_gain(excerpt, gold_text, old_text, new_text, gain=new_f1 - old_f1)


def _format_order(labels: Labels) -> str:
    if labels.temporal is None:
        return "(failed)"
    names, order = {event.id: event.name for event in labels.events or ()}, TemporalGraph.from_labels(labels)
    if labels.is_partial("temporal") or order.has_cycle:  # steps would imply a relation for the unjudged pairs
        links = order.build_links()
        pairs = (f"{names[k.source]} {'→' if k.relation == 'before' else '='} {names[k.target]}" for k in links)
        return "; ".join(pairs)
    graph = nx.DiGraph(
        (link.source, link.target)
        for link in labels.temporal
        if order.confirms_link(link) and link.relation == "before"
    )
    return " → ".join(" ‖ ".join(names[event] for event in step) for step in nx.topological_generations(graph))
