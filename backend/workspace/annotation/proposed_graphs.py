"""Identifying a proposal's graphs, and putting them on screen under an annotator's decisions."""

from collections.abc import Collection, Mapping
from hashlib import sha256

from whenwhy.backend.labels.decisions import Decisions, decode_labels
from whenwhy.backend.labels.matching import align_labels
from whenwhy.backend.labels.schema import GRAPH_LAYERS, Labels
from whenwhy.backend.workspace.documents import StoredDocument


def mark_partial_graphs(stored: StoredDocument, labels: Labels, layers: Collection[str]) -> Labels:
    """Mark those graph `layers`, which a model proposed or which start blank, as partial if `stored` is a passage."""
    for layer in GRAPH_LAYERS:
        if stored.document.text and layer in layers and layer in labels.layers:
            labels = labels.set_partial(layer)
    return labels


def replace_graphs(labels: Labels, source: Labels, layers: Collection[str]) -> Labels:
    """Return `labels` with the graph `layers` of `source`, whose events are matched to those of `labels`."""
    if not layers or labels.events is None:
        return labels
    source = align_labels(source, labels.events)
    for layer in layers:
        labels = labels.model_copy(update={layer: getattr(source, layer)}).set_partial(layer, source.is_partial(layer))
    return labels


def decode_proposal(
    stored: StoredDocument, labels: Labels, proposal: Labels, decisions: Decisions, layers: Collection[str]
) -> Labels:
    """Return `labels` with the graph `layers` of `proposal`, decoded under `decisions`."""
    labels = mark_partial_graphs(stored, replace_graphs(labels, proposal, layers), layers)
    return decode_labels(labels, decisions, layers)


def hash_layers(proposal: Labels) -> dict[str, str]:
    """Return a hash of each layer of `proposal` but the events."""
    return {
        layer: sha256(proposal.model_dump_json(include={str(layer)}, exclude_none=True).encode()).hexdigest()[:12]
        for layer in proposal.layers
        if layer != "events"
    }


def get_proposal_id(proposal_hashes: Mapping[str, str]) -> str:
    """Return the value of `EditorView.proposal_id` for the hashes of a proposal's layers."""
    return "-".join(proposal_hashes.get(layer, "") for layer in GRAPH_LAYERS)


def parse_proposal_id(proposal_id: str) -> dict[str, str]:
    """Invert `get_proposal_id`."""
    return {layer: value for layer, value in zip(GRAPH_LAYERS, proposal_id.split("-"), strict=False) if value}
