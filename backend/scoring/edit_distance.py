"""Edit distance between unlabelled directed graphs.

networkx finds the same number, but needs seconds for ten events and can only be bounded by a timeout, which
would make a score depend on the machine. This search is bounded by a step count.
"""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from whenwhy.backend.temporal.reachability import Pair

MAX_STEPS = 100_000
Edges = tuple[Pair, ...]


class Distance(NamedTuple):
    """An edit distance, or an upper bound on it."""

    value: int
    exact: bool
    """When false, the search was cut short and the value is an upper bound."""


def compute_edit_distance(
    first_edges: Collection[Pair], first_node_count: int, second_edges: Collection[Pair], second_node_count: int
) -> Distance:
    """Count the nodes and edges to add or remove to make the two graphs isomorphic."""
    node_difference = abs(first_node_count - second_node_count)
    if first_edges == second_edges:
        return Distance(node_difference, True)
    common, exact = _count_max_common_edges(
        _renumber_nodes(first_edges), _renumber_nodes(second_edges), max(first_node_count, second_node_count)
    )
    return Distance(node_difference + len(first_edges) + len(second_edges) - 2 * common, exact)


def _renumber_nodes(edges: Collection[Pair]) -> Edges:
    """Number nodes along paths, so that the search visits neighbours together and equal shapes share a cache entry."""
    successors: dict[int, list[int]] = {}
    in_degrees = dict.fromkeys(chain.from_iterable(edges), 0)
    for a, b in sorted(edges, reverse=True):
        successors.setdefault(a, []).append(b)
        in_degrees[b] += 1
    stack = sorted(successors, key=in_degrees.__getitem__, reverse=True)
    indices: dict[int, int] = {}
    while stack:
        if (node := stack.pop()) not in indices:
            indices[node] = len(indices)
            stack += successors.get(node, ())
    return tuple(sorted([(indices[a], indices[b]) for a, b in edges]))


def _build_adjacency_lists(edges: Edges, size: int) -> tuple[list[list[int]], list[list[int]]]:
    """Return the successors and the predecessors of each of `size` nodes."""
    successors: list[list[int]] = [[] for _ in range(size)]
    predecessors: list[list[int]] = [[] for _ in range(size)]
    for a, b in edges:
        successors[a].append(b)
        predecessors[b].append(a)
    return successors, predecessors


@lru_cache(maxsize=50_000)
def _count_max_common_edges(first_edges: Edges, second_edges: Edges, size: int) -> tuple[int, bool]:
    """Maximize the common edges over all node mappings, by branch and bound.

    Also return whether the search finished.
    """
    first_adjacency, second_adjacency = (
        _build_adjacency_lists(first_edges, size),
        _build_adjacency_lists(second_edges, size),
    )
    upper_bound = min(
        sum(map(min, sorted(map(len, a)), sorted(map(len, b))))
        for a, b in zip(first_adjacency, second_adjacency, strict=True)
    )
    edge_counts_by_last_node = Counter(map(max, first_edges))
    undecided = list(accumulate(edge_counts_by_last_node[node] for node in range(size, -1, -1)))[::-1]
    best, steps = len(set(first_edges) & set(second_edges)), 0
    # Each entry: the partial node mapping, its common edge count, and the second graph's undecided edge count.
    stack: list[tuple[tuple[int, ...], int, int]] = [((), 0, len(second_edges))]
    while stack and best < upper_bound:
        mapping, common, open_edge_count = stack.pop()
        best, node = max(best, common), len(mapping)
        if common + min(undecided[node], open_edge_count) <= best:
            continue
        if (steps := steps + size - node) > MAX_STEPS:
            return best, False
        used = set(mapping)
        gains = dict.fromkeys((target for target in range(size) if target not in used), 0)
        for first_neighbours, second_neighbours in zip(first_adjacency, reversed(second_adjacency), strict=True):
            for neighbour in first_neighbours[node]:
                for target in second_neighbours[mapping[neighbour]] if neighbour < node else ():
                    if target in gains:
                        gains[target] += 1
        for target in sorted(gains, key=lambda target: (gains[target], -target)):
            if common + gains[target] + undecided[node + 1] > best:
                closed = sum(other in used for neighbours in second_adjacency for other in neighbours[target])
                stack.append(((*mapping, target), common + gains[target], open_edge_count - closed))
    return best, True
