"""Decoding evidence about pairs of events into one consistent partial order. Events are indexes here.

An order's probability is proportional to exp(score). Its score is half of `lead[a, b]` for every a that it puts
before b, plus `follow[a, b]` for every b that it puts directly after a.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import networkx as nx
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Pair = tuple[int, int]

MAX_EXACT_EVENTS = 12
"""Up to this many events, every order is weighed. The time doubles with each one more."""
_WINDOW = 8
_FORBIDDEN = -1e9
_SWEEPS = 20


@dataclass(frozen=True)
class Evidence:
    lead: Floats
    """The log-odds that a comes before b. Antisymmetric, and 0 where nothing is known."""
    follow: Floats
    forced: NDArray[np.bool_]
    """a must come before b. Transitive, and with no cycle."""

    def select_events(self, events: list[int]) -> "Evidence":
        grid = np.ix_(events, events)
        return Evidence(self.lead[grid], self.follow[grid], self.forced[grid])


def decode_order(evidence: Evidence) -> tuple[list[int], Floats]:
    """Return the best chain, and the probability that a is before b for each pair.

    The best chain of a small graph maximizes the expected number of correct adjacent pairs.
    """
    size = len(evidence.lead)
    if size <= MAX_EXACT_EVENTS:
        before, neighbours = _SubsetDecoder(evidence).compute_marginals()
        return _SubsetDecoder(Evidence(before * 1e-3, neighbours, evidence.forced)).find_best_chain(), before
    chain = _search_locally(evidence)
    ranks = np.argsort(chain)
    before = (ranks[:, None] < ranks).astype(float)
    for start in range(0, size - _WINDOW // 2, _WINDOW // 2):  # each pair is judged with its neighbours in view
        window = chain[start : start + _WINDOW]
        skipped = 2 if start else 0
        inner = np.ix_(window[skipped:], window[skipped:])
        before[inner] = _SubsetDecoder(evidence.select_events(window)).compute_marginals()[0][skipped:, skipped:]
    return chain, before


class _SubsetDecoder:
    """Dynamic programming over (the set of events placed so far, the last of them)."""

    def __init__(self, evidence: Evidence) -> None:
        self._size = size = len(evidence.lead)
        self._bit, self._follow = 1 << np.arange(size), evidence.follow
        self._membership = (np.arange(1 << size)[:, None] & self._bit) > 0
        blocked = self._membership | (~self._membership @ evidence.forced)
        self._gain = np.where(blocked, _FORBIDDEN, self._membership @ evidence.lead / 2)
        self._layers = [np.flatnonzero(self._membership.sum(axis=1) == placed) for placed in range(1, size)]

    def _score_transitions(self, sets: NDArray[np.intp]) -> Floats:
        """The score of going on from [set, last] with [next]."""
        return self._follow + self._gain[sets][:, None, :]

    def _run_forward(self, combine: Callable[..., Floats]) -> Floats:
        table = np.full(self._membership.shape, _FORBIDDEN)
        table[self._bit, np.arange(self._size)] = self._gain[0]
        for sets in self._layers:
            reached = combine(table[sets][:, :, None] + self._score_transitions(sets), axis=1)
            rows, events = np.nonzero(~self._membership[sets])
            table[sets[rows] | self._bit[events], events] = reached[rows, events]
        return table

    def find_best_chain(self) -> list[int]:
        table, placed = self._run_forward(np.max), len(self._membership) - 1
        chain = [int(table[placed].argmax())]
        while placed := placed ^ (1 << chain[-1]):
            chain.append(int((table[placed] + self._follow[:, chain[-1]]).argmax()))
        return chain[::-1]

    def compute_marginals(self) -> tuple[Floats, Floats]:
        """The probabilities that a is before b, and that it is directly before b."""
        forward, backward = self._run_forward(np.logaddexp.reduce), np.zeros(self._membership.shape)
        total = np.logaddexp.reduce(forward[-1])
        before, neighbours = np.zeros((2, self._size, self._size))
        for sets in reversed(self._layers):
            continuation_scores = (
                self._score_transitions(sets) + backward[sets[:, None] | self._bit, np.arange(self._size)][:, None, :]
            )
            backward[sets] = np.logaddexp.reduce(continuation_scores, axis=2)
            transition_probabilities = np.exp(forward[sets][:, :, None] + continuation_scores - total)
            neighbours += transition_probabilities.sum(axis=0)
            before += self._membership[sets].T @ transition_probabilities.sum(axis=1)
        return before.clip(0, 1), neighbours


def _search_locally(evidence: Evidence) -> list[int]:
    """Start from the ranking that fits the known pairs best, then move one event at a time while that helps."""
    lead, follow, forced = evidence.lead, evidence.follow, evidence.forced
    has_evidence = (lead != 0).astype(float)
    earliness = np.linalg.solve(np.diag(has_evidence.sum(axis=1) + 1e-6) - has_evidence, lead.sum(axis=1))
    graph = nx.from_numpy_array(forced, create_using=nx.DiGraph)
    chain: list[int] = list(nx.lexicographical_topological_sort(graph, key=lambda event: -earliness[event]))
    for _ in range(_SWEEPS):
        start = chain.copy()
        for event in start:
            index = chain.index(event)
            del chain[index]
            insertion_scores = np.concatenate([[0], np.cumsum(lead[chain, event])])
            insertion_scores[1:] += follow[chain, event]
            insertion_scores[:-1] += follow[event, chain]
            insertion_scores[1:-1] -= follow[chain[:-1], chain[1:]]
            insertion_scores[: max(np.flatnonzero(forced[chain, event]), default=-1) + 1] = _FORBIDDEN
            insertion_scores[min(np.flatnonzero(forced[event, chain]), default=len(chain)) + 1 :] = _FORBIDDEN
            chain.insert(
                int(insertion_scores.argmax()) if insertion_scores.max() > insertion_scores[index] + 1e-9 else index,
                event,
            )
        if chain == start:
            break
    return chain


def build_partial_order(
    chain: list[int], is_confident: NDArray[np.bool_], forced: NDArray[np.bool_], apart: Collection[Pair]
) -> list[Pair]:
    """Return the fewest edges that order the `forced` pairs and the chain's confident ones, but no pair in `apart`."""
    reach = forced | np.eye(len(chain), dtype=bool)
    is_apart = np.zeros_like(reach)
    for a, b in apart:
        is_apart[a, b] = is_apart[b, a] = not (reach[a, b] or reach[b, a])
    for distance in range(1, len(chain)):
        for first, second in zip(chain, chain[distance:], strict=False):
            if is_confident[first, second] and not reach[first, second]:
                implied_pairs = np.ix_(reach[:, first], reach[second])
                if not is_apart[implied_pairs].any():
                    reach[implied_pairs] = True
    np.fill_diagonal(reach, False)
    direct = reach & ~(reach @ reach)
    return [(a, b) for a in chain for b in chain if direct[a, b]]
