"""Edits: what a person did, as items removed and items added. Swapping the two undoes an edit."""

from collections.abc import Collection
from typing import Any

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.decisions import Decisions, is_ruled_out
from whenwhy.backend.labels.layers import LAYER_SPECS
from whenwhy.backend.labels.schema import (
    GRAPH_LAYERS,
    LAYERS,
    FrozenModel,
    GraphLayer,
    Labels,
    Layer,
    Name,
    TemporalLink,
)
from whenwhy.backend.labels.units import Annotation, split_units
from whenwhy.backend.temporal.links import find_cycle, restrict_links


class Edit(FrozenModel):
    """One gesture, as the items that it removes and the items that it adds."""

    id: Name
    """Made by the client, so saving twice is harmless."""
    revision: str | None = None
    """The id of the edit that this one was made on top of."""
    version: int = 1
    """The version of the text that it was made on."""
    action: Name
    """The gesture, such as `move` or `undo`."""
    remove: Labels = Labels()
    add: Labels = Labels()
    covers: tuple[str, ...] = ()
    """The units that a `submit` or an `answer` stands behind."""
    run: str | None = None
    """The run whose proposal was on screen."""
    sample: int = 0
    proposed: tuple[Layer, ...] = LAYERS
    """The layers that the run had delivered, so that the edit copies nothing that was not seen."""
    verdicts: dict[str, str] | None = None
    """If they change, all the person's answers to guided questions and differences, which labels alone do not show."""
    proposal_id: str | None = None
    """The `proposal_id` of the view that it was made on. It tells apart two proposals of one run."""
    moved: Name | None = None
    """The id of the event that a move gesture moved."""
    decides: tuple[TemporalLink, ...] | None = None
    """The pairs that the person answered explicitly. If present, the other temporal changes decide nothing."""
    reverts: Name | None = None
    """The id of the edit that an `undo` or a `redo` reverts."""
    decisions_only: tuple[GraphLayer, ...] | None = None
    """The covered layers of which a `submit` stores only the decided pairs, as a partial layer."""
    partial_layers: tuple[GraphLayer, ...] | None = None
    """The other covered layers whose unlinked pairs stay open. If None, each is as partial as it is on screen."""

    def list_shown_layers(self) -> list[GraphLayer]:
        """Return the graph layers that the edit submits as they are on screen."""
        covers = self.covers if self.action == "submit" else ()
        return [layer for layer in GRAPH_LAYERS if layer in covers and layer not in (self.decisions_only or ())]


def apply_edit(labels: Labels, edit: Edit) -> Labels:
    """Return `labels` after `edit`. Raise a UserError if an item to remove is absent, or one to add is present."""
    layers: dict[str, Any] = {}
    for layer in LAYERS:
        current, removed, added = (getattr(source, layer) for source in (labels, edit.remove, edit.add))
        if removed is None and added is None:
            layers[layer] = current
            continue
        items = {item.key: item for item in current or ()}
        removed_keys, added_items = {item.key for item in removed or ()}, {item.key: item for item in added or ()}
        if not removed_keys <= items.keys() or (added_items.keys() - removed_keys) & items.keys():
            raise UserError(f"the {layer} layer is no longer as this edit found it")
        layers[layer] = tuple(
            item for key, item in (items | added_items).items() if key in added_items or key not in removed_keys
        )

    judged_ids = [event for event in labels.judged_events if event not in (edit.remove.context_covers or ())]
    covers = tuple(dict.fromkeys((*judged_ids, *(edit.add.context_covers or ()))))
    layers["context"] = layers["context"] or (() if covers else None)
    result = type(labels).model_validate({**dict(labels), **layers, "context_covers": covers or None})
    if edit.partial_layers is not None:
        for layer in edit.list_shown_layers():
            result = result.set_partial(layer, layer in edit.partial_layers)
    return result


def _index_items(labels: Labels, layer: Layer) -> dict[Any, Any]:
    """Return the items of `layer` by key. An answer's key is its question."""
    return {item.question if layer == "answers" else item.key: item for item in getattr(labels, layer) or ()}


def merge_patch(labels: Labels, removed: Labels, added: Labels) -> Labels:
    """Apply a patch that was made on other labels. Its items override those of `labels`, and none is left dangling."""
    fields: dict[str, Any] = {}
    event_ids: Collection[str] = ()
    for spec in LAYER_SPECS:
        removed_items, added_items = _index_items(removed, spec.name), _index_items(added, spec.name)
        items = _index_items(labels, spec.name) | added_items
        items = {key: item for key, item in items.items() if key in added_items or key not in removed_items}
        if spec.name == "events":
            event_ids = items.keys()
            for event in [event for event in items.values() if event.same_as and event.same_as not in event_ids]:
                items[event.id] = event.model_copy(update={"same_as": None})
        kept = tuple(
            item for item in items.values() if all(getattr(item, name) in event_ids for name in spec.event_fields)
        )
        if spec.name == "temporal" and len(kept) < len(items):
            kept = restrict_links(list(items.values()), event_ids)
        fields[spec.name] = kept if kept or getattr(labels, spec.name) is not None else None
    uncovered_ids = set(removed.context_covers or ())
    judged_ids = [id_ for id_ in labels.judged_events if id_ not in uncovered_ids]
    judged_ids += [*(added.context_covers or ()), *(value.event for value in fields["context"] or ())]
    covers = tuple(id_ for id_ in dict.fromkeys(judged_ids) if id_ in event_ids)
    fields |= {"context": fields["context"] or (() if covers else None), "context_covers": covers or None}
    return labels.model_copy(update=fields)


def subtract_labels(left: Labels, right: Labels) -> Labels:
    """Return the items and the context covers of `left` that `right` lacks: one side of the patch between them."""
    fields: dict[str, Any] = {}
    for layer in LAYERS:
        right_items = _index_items(right, layer)
        fields[layer] = [item for key, item in _index_items(left, layer).items() if right_items.get(key) != item]
    right_covers = set(right.judged_events)
    fields["context_covers"] = [id_ for id_ in left.judged_events if id_ not in right_covers]
    return Labels.model_validate({name: items for name, items in fields.items() if items})


def build_submission(labels: Labels, covers: tuple[str, ...]) -> Annotation:
    """Return what a Submit of the units in `covers` stores: the links as stated, without cycle or confidences."""
    if not covers:
        raise UserError("there is nothing to submit")
    if missing := set(covers) - split_units(labels).keys():
        raise UserError(f"there is nothing to submit for '{min(missing)}'")
    if "temporal" in covers:
        require_consistent(labels)
    return Annotation(labels.drop_confidences(), covers)


def select_submitted_labels(screen: Labels, decisions: Decisions, edit: Edit) -> Labels:
    """Return `screen` with the graphs that `edit` submits. A partial graph also states the pairs that are ruled out."""
    labels = screen
    for layer in (layer for layer in GRAPH_LAYERS if layer in edit.covers and layer in screen.layers):
        is_decisions_only = layer in (edit.decisions_only or ())
        if not is_decisions_only and not screen.is_partial(layer):
            continue
        covers = set(decisions.get_covers(layer))
        is_complete = bool(covers) and all(event.id in covers for event in screen.events or () if event.is_on_timeline)
        # If all pairs were decided by an earlier Submit, the layer is stored as complete, or else reopened.
        decided_links = (getattr(decisions, layer) or ()) if is_complete else decisions.list_links(layer)
        if is_decisions_only:
            labels = labels.model_copy(update={layer: tuple(decided_links)}).set_partial(layer, not is_complete)
        else:
            screen_keys = {link.key for link in getattr(screen, layer)}
            ruled_out = (link for link in decided_links if is_ruled_out(link) and link.key not in screen_keys)
            labels = labels.model_copy(update={layer: (*getattr(screen, layer), *ruled_out)})
    return labels


def require_consistent(labels: Labels) -> None:
    """Raise a UserError that names a cycle, if the order has one."""
    if cycle := find_cycle(labels.temporal or ()):
        names = {event.id: event.name for event in labels.events or ()}
        raise UserError(f"the order has a cycle: {' → '.join(names[event] for event in cycle)}")


def make_temporal_link(source: str, target: str, relation: str) -> TemporalLink:
    return TemporalLink.model_validate({"source": source, "target": target, "relation": relation})
