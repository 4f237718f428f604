"""Operations on lists of temporal links: finding a cycle, reducing them, and restricting them to some events."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import networkx as nx

from whenwhy.backend.labels.schema import TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import Rows, compute_components, compute_reachability, iterate_bits


def _build_digraph(links: Iterable[TemporalLink]) -> nx.DiGraph[str]:
    """An edge means "starts no later than", so simultaneous events are joined both ways."""
    graph: nx.DiGraph[str] = nx.DiGraph()
    for link in links:
        if link.relation != "unordered":
            graph.add_edge(link.source, link.target)
        if link.relation == "simultaneous":
            graph.add_edge(link.target, link.source)
    return graph


def find_cycle(links: Sequence[TemporalLink]) -> list[str] | None:
    """Return the events on a path that puts its first event before itself, or None if `links` are consistent."""
    graph = TemporalGraph.from_links([link for link in links if link.relation != "unordered"], partial=True)
    for link in links:
        if link.relation == "before" and not graph.is_judged(link.source, link.target):
            return [link.source, *nx.shortest_path(_build_digraph(links), link.target, link.source)]
    return None


def reduce_links(links: Sequence[TemporalLink]) -> tuple[TemporalLink, ...]:
    """Return the fewest of the consistent `links` with the same closure. `unordered` stays where no order follows."""
    graph = TemporalGraph.from_links([link for link in links if link.relation != "unordered"], partial=True)
    groups: nx.utils.UnionFind[str] = nx.utils.UnionFind()
    kept_keys, joined_groups = set(), set()
    for link in links:
        if link.relation == "simultaneous" and groups[link.source] != groups[link.target]:
            groups.union(link.source, link.target)
            kept_keys.add(link.key)
    for link in links:
        if link.relation == "unordered" and not graph.is_judged(link.source, link.target):
            kept_keys.add(link.key)
        elif link.relation == "before" and graph.direct[graph.indexes[link.source]] >> graph.indexes[link.target] & 1:
            if (ends := (groups[link.source], groups[link.target])) not in joined_groups:
                kept_keys.add(link.key)
            joined_groups.add(ends)
    return tuple(link for link in links if link.key in kept_keys)


def restrict_links(links: Sequence[TemporalLink], events: Collection[str]) -> tuple[TemporalLink, ...]:
    """Return the links among `events`, bridged over the others: A, B, C without B still has A before C."""
    kept = [link for link in links if link.source in events and link.target in events]
    if len(kept) == len(links):
        return tuple(kept)
    graph = _build_digraph(links)
    names = list(graph)
    indexes = {name: index for index, name in enumerate(names)}
    reachable = compute_reachability(len(names), ((indexes[a], indexes[b]) for a, b in graph.edges))
    ties = ((indexes[link.source], indexes[link.target]) for link in links if link.relation == "simultaneous")
    peers = compute_components(len(names), ties)
    kept_bits = sum(1 << n for n, name in enumerate(names) if name in events)
    through_others = compute_reachability(
        len(names), ((indexes[a], indexes[b]) for a, b in graph.edges if a not in events)
    )
    bridges: dict[tuple[str, ...], TemporalLink] = {}
    for start in (event for event in graph if event in events):
        ends = 0
        for via in graph[start]:
            ends |= through_others[indexes[via]] & kept_bits
        for end in sorted({names[n] for n in iterate_bits(ends)} - {start}):
            strict = not peers[indexes[start]] >> indexes[end] & 1
            bridge = TemporalLink(source=start, target=end, relation="before" if strict else "simultaneous")
            bridges[bridge.key] = bridge
    return (*kept, *_drop_redundant_bridges(list(bridges.values()), kept, indexes, reachable))


def _drop_redundant_bridges(
    bridges: Sequence[TemporalLink], kept: Sequence[TemporalLink], indexes: Mapping[str, int], reachable: Rows
) -> Iterator[TemporalLink]:
    """Each bridge in turn is dropped if another path joins its ends."""
    edge_counts: dict[int, Counter[int]] = defaultdict(Counter)

    def count_edge(link: TemporalLink, increment: int) -> None:
        a, b = indexes[link.source], indexes[link.target]
        edge_counts[a][b] += increment
        if link.relation == "simultaneous":
            edge_counts[b][a] += increment

    for link in (*kept, *bridges):
        if link.relation != "unordered":
            count_edge(link, 1)
    for bridge in bridges:
        count_edge(bridge, -1)
        goal, stack = indexes[bridge.target], [indexes[bridge.source]]
        seen = set(stack)
        while stack and goal not in seen:
            onward = (n for n, edge_count in edge_counts[stack.pop()].items() if edge_count and n not in seen)
            promising = [n for n in onward if n == goal or reachable[n] >> goal & 1]
            seen.update(promising)
            stack += promising
        if goal not in seen:
            count_edge(bridge, 1)
            yield bridge
