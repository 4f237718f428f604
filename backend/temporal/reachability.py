"""Sets of pairs as bit sets, with reachability and reduction. A chain of 5,000 events implies 12 million pairs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import and_, or_

import networkx as nx

Pair = tuple[int, int]
Rows = list[int]
"""A set of pairs (a, b), as a bit set of the b for each a."""


def iterate_bits(bits: int) -> Iterator[int]:
    while bits:
        yield (last := bits.bit_length() - 1)
        bits ^= 1 << last


def compute_reachability(size: int, edges: Iterable[Pair]) -> list[int]:
    """Return each node's set of reachable nodes, as bits. A node reaches itself only on a cycle."""
    predecessors: list[list[int]] = [[] for _ in range(size)]
    pending_counts, reached = [0] * size, [0] * size
    for a, b in edges:
        predecessors[b].append(a)
        pending_counts[a] += 1
    finished_nodes = [node for node in range(size) if not pending_counts[node]]
    for node in finished_nodes:
        for earlier in predecessors[node]:
            reached[earlier] |= reached[node] | 1 << node
            pending_counts[earlier] -= 1
            if not pending_counts[earlier]:
                finished_nodes.append(earlier)
    if len(finished_nodes) < size:  # the rest are on a cycle, or lead to one
        rest = nx.DiGraph((a, b) for b in range(size) if pending_counts[b] for a in predecessors[b])
        for component in nx.strongly_connected_components(rest):  # each comes after those that it reaches
            bits = 0
            for node in component:
                bits |= reached[node]
                for later in rest[node]:
                    bits |= reached[later] | 1 << later
            for node in component:
                reached[node] = bits
    return reached


def compute_components(size: int, edges: Iterable[Pair]) -> list[int]:
    """Return each node's weakly connected component, as bits."""
    neighbours: list[list[int]] = [[] for _ in range(size)]
    for a, b in edges:
        neighbours[a].append(b)
        neighbours[b].append(a)
    component_bits = [0] * size
    for start in (node for node in range(size) if not component_bits[node]):
        group, bits = [start], 1 << start
        for node in group:
            for other in neighbours[node]:
                if not bits >> other & 1:
                    bits |= 1 << other
                    group.append(other)
        for node in group:
            component_bits[node] = bits
    return component_bits


def make_pair_rows(size: int, pairs: Iterable[Pair]) -> Rows:
    """Return the symmetric set of `pairs`."""
    rows = [0] * size
    for a, b in pairs:
        rows[a] |= 1 << b
        rows[b] |= 1 << a
    return rows


def iterate_pairs(rows: Rows) -> Iterator[Pair]:
    """Yield (a, b) for each bit b of row a, in ascending order."""
    return ((a, b) for a, row in enumerate(rows) if row for b in reversed(list(iterate_bits(row))))


def count_bits(rows: Rows) -> int:
    return sum(map(int.bit_count, rows))


def unite_rows(first: Rows, *others: Rows) -> Rows:
    for other in others:
        first = list(map(or_, first, other))
    return first


def intersect_rows(first: Rows, second: Rows) -> Rows:
    return list(map(and_, first, second))


def subtract_rows(first: Rows, second: Rows) -> Rows:
    return [a & ~b for a, b in zip(first, second, strict=True)]


def reduce_rows(successors: Rows) -> Rows:
    """Return the transitive reduction of `successors`, without listing its pairs. Pairs on a cycle are kept."""
    size = len(successors)
    unvisited, implied, is_started, is_finished = list(successors), [0] * size, [False] * size, [False] * size
    twins: dict[int, int] = defaultdict(int)  # nodes with the same successors imply the same, so one stands for all
    for node, row in enumerate(successors):
        twins[row] |= 1 << node
    pick_lowest = True
    for root in range(size):
        stack = [] if is_started[root] else [root]
        while stack:
            node = stack[-1]
            is_started[node] = True
            if not (remaining := unvisited[node]):
                is_finished[stack.pop()] = True
                continue
            # Picking from alternate ends finds the nearest successor at once, whichever way a chain is numbered.
            child = ((remaining & -remaining) if pick_lowest else remaining).bit_length() - 1
            pick_lowest = not pick_lowest
            if not is_started[child]:
                stack.append(child)
            elif is_finished[child] and not (descendants := successors[child] | implied[child]) >> node & 1:
                implied[node] |= descendants
                unvisited[node] &= ~(descendants | twins[successors[child]])
            else:
                unvisited[node] &= ~(1 << child)
    return subtract_rows(successors, implied)
