"""Selects and indexes the items of a graph for export."""

from collections import defaultdict

from whenwhy.backend.formats.base import WarningCollector
from whenwhy.backend.labels.schema import Context, Labels, Link, TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import reduce_links


def group_context(labels: Labels) -> defaultdict[str, list[Context]]:
    """Return the times and locations in `labels` by event id."""
    context_by_event = defaultdict(list)
    for value in labels.context or ():
        context_by_event[value.event].append(value)
    return context_by_event


def list_edges(labels: Labels, warnings: WarningCollector) -> list[Link]:
    """Return the links that relate their events, temporal ones first. The others are counted in `warnings`."""
    edges: list[Link] = []
    for link in (*(labels.temporal or ()), *(labels.causal or ())):
        if link.relation in ("unordered", "none"):
            warnings.record_omission(f"'{link.relation}' link", "as an edge would relate its events")
        else:
            edges.append(link)
    return edges


def list_reduced_edges(labels: Labels, warnings: WarningCollector) -> list[Link]:
    """Return `list_edges` without the temporal links that others imply. The links on a cycle are kept."""
    edges = list_edges(labels, warnings)
    order = [link for link in edges if isinstance(link, TemporalLink)]
    implied_keys = {link.key for link in order} - {link.key for link in reduce_links(order)}
    if not implied_keys:
        return edges
    graph = TemporalGraph.from_links(order, partial=True)
    return [link for link in edges if link.key not in implied_keys or not graph.is_judged(link.source, link.target)]
