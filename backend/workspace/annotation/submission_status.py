"""Whether the screen is what an annotator submitted, and whether gold holds that submission."""

import json
from typing import Literal

from sqlmodel import Session, col, select

from whenwhy.backend.labels.matching import get_event_identity, match_events, rename_events
from whenwhy.backend.labels.schema import GRAPH_LAYERS, Event, Labels
from whenwhy.backend.labels.units import Annotation, Unit, overlay_annotations, split_units
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.workspace.documents import StoredDocument
from whenwhy.backend.workspace.kinds import AnnotationKind
from whenwhy.db.tables import AnnotationRow, DraftRow

GoldStatus = Literal["gold", "superseded", "waiting"]


def load_submission(session: Session, stored: StoredDocument, draft: DraftRow) -> Annotation | None:
    """Load the latest version of each unit that the annotator of `draft` has submitted in its context."""
    query = (
        select(AnnotationRow.labels, AnnotationRow.version, AnnotationRow.covers)
        .filter_by(document_id=stored.key, annotator=draft.annotator, desk=draft.desk)
        .where(col(AnnotationRow.kind).in_((AnnotationKind.SUBMISSION, AnnotationKind.ADJUDICATION)))
    )
    annotations, covered_units = [], set[str]()
    for labels, version, covers in session.exec(query.order_by(col(AnnotationRow.id).desc())):
        units = json.loads(covers) if covers else None
        if units is None or not covered_units.issuperset(units):
            annotations.append(Annotation(stored.parse_labels(labels, version), units))
            covered_units.update(units or split_units(annotations[-1].labels))
    if not annotations:
        return None
    return annotations[0] if len(annotations) == 1 else Annotation(overlay_annotations(*annotations), covered_units)


def is_held_by(annotation: Annotation, gold: Labels) -> bool:
    """Return whether `gold` judges all that `annotation` asserts, and in the same way."""
    events = gold.events or ()
    if annotation.events is not None and _describe_events(annotation.events) != _describe_events(events):
        return False
    ids = match_events(annotation.labels.events or (), events)
    units = split_units(annotation.labels)
    covers = units.keys() if annotation.covers is None else units.keys() & set(annotation.covers)
    labels = rename_events(annotation.labels, ids)
    aligned_units, gold_units = split_units(labels), split_units(gold)
    for unit in map(Unit, covers - {"events"}):
        name = Unit.for_context(ids.get(unit.item_id, "")) if unit.layer == "context" else unit
        if name not in gold_units or name not in aligned_units:
            return False
        if unit in GRAPH_LAYERS:
            is_held = _is_order_held(labels, gold) if unit == "temporal" else _are_causes_held(labels, gold)
        else:
            is_held = {item.key for item in aligned_units[name].items} == {item.key for item in gold_units[name].items}
        if not is_held:
            return False
    return True


def _describe_events(events: tuple[Event, ...]) -> list[str]:
    return sorted(
        str((get_event_identity(event), event.name, sorted((event.attributes or {}).items()))) for event in events
    )


def _is_order_held(labels: Labels, gold: Labels) -> bool:
    if labels.temporal == gold.temporal and (labels.is_partial("temporal") or not gold.is_partial("temporal")):
        return True
    graph, gold_graph = (TemporalGraph.from_labels(source, gold.event_ids) for source in (labels, gold))
    return graph.intersect_graph(gold_graph).judged == graph.judged


def _are_causes_held(labels: Labels, gold: Labels) -> bool:
    judged_pairs = {frozenset(link.key[:2]) for link in labels.causal or ()}
    event_ids = set(labels.event_ids)
    gold_keys = {
        link.key
        for link in gold.causal or ()
        if link.relation != "none"
        and (pair := frozenset(link.key[:2])) <= event_ids
        and (pair in judged_pairs or not labels.is_partial("causal"))
    }
    return gold_keys == {link.key for link in labels.causal or () if link.relation != "none"}


def is_screen_submitted(screen: Labels, submission: Annotation, gold: Labels) -> bool:
    """Return False if `submission` has only events and answers, and `screen` has a graph that is not gold's."""
    if submission.covers is None or {Unit(unit).layer for unit in submission.covers} - {"events", "answers"}:
        return True
    layers = [layer for layer in GRAPH_LAYERS if getattr(screen, layer)]
    return not layers or is_held_by(Annotation(screen, layers), gold)
