"""Annotators' ratings of a document's items, for chance-corrected agreement.

An item is a directed pair of events, a word, a word for one event, or a question. Items are counted in bit sets
and ranges, and never listed.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from whenwhy.backend.labels.schema import Labels, Span
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.reachability import Rows, make_pair_rows

Rating = tuple[int | None, ...]
"""One item's label from each annotator. None means not rated."""
Ratings = Counter[Rating]
"""The number of items with each rating."""
LABEL_COUNTS = {"events": 2, "temporal": 4, "causal": 4, "context": 4, "answers": 2}
"""The number of possible labels of an item, by layer."""
_LabelledSpans = Iterable[tuple[Span | None, int]]
"""Spans, each with a flag of 1 or 2. A word's label is the union of the flags of the spans that overlap it."""
_CONTEXT_FLAGS = {"time": 1, "location": 2}


def collect_ratings(
    text: str, annotator_labels: Sequence[Labels], graphs: Sequence[TemporalGraph], covers_events: Sequence[bool]
) -> dict[str, Ratings]:
    """Return each layer's ratings. The sequences have one entry per annotator, and `graphs` share their event ids."""
    ratings: dict[str, Ratings] = {
        "temporal": _rate_pairs([(g.unordered, g.later, g.earlier, g.simultaneous) for g in graphs]),
        "answers": _rate_answers(annotator_labels),
    }
    if any(labels.causal is not None for labels in annotator_labels):
        ratings["causal"] = _rate_pairs([_label_causal_pairs(labels, graphs[0]) for labels in annotator_labels])
    if words := _WordIndex(text):
        ratings["events"] = words.rate_words(
            [
                [(event.span, 1) for event in labels.events or ()] if has_events else None
                for labels, has_events in zip(annotator_labels, covers_events, strict=True)
            ]
        )
        ratings["context"] = _rate_context(words, annotator_labels)
    return ratings


def _rate_pairs(annotator_rows: Sequence[Sequence[Rows]]) -> Ratings:
    """Rate the pairs of events. `annotator_rows[annotator][label]` is the set of pairs that have that label.

    Every pair counts in both directions, so that the result does not depend on the order of its events.
    """
    ratings: Ratings = Counter()
    event_count = len(annotator_rows[0][0])
    all_events = (1 << event_count) - 1
    for index in range(event_count):
        groups: list[tuple[Rating, int]] = [((), all_events)]
        for rows_by_label in annotator_rows:
            refined_groups: list[tuple[Rating, int]] = []
            for rating, members in groups:
                for label, rows in enumerate(rows_by_label):
                    if labelled := members & rows[index]:
                        refined_groups.append(((*rating, label), labelled))
                        members ^= labelled
                if members:
                    refined_groups.append(((*rating, None), members))
            groups = refined_groups
        for rating, members in groups:
            ratings[rating] += members.bit_count()
    return ratings


def _label_causal_pairs(labels: Labels, graph: TemporalGraph) -> list[Rows]:
    """Return the judged pairs by label: 0 is no cause, 1 enables, 2 blocks and 3 both. `graph` gives the indexes."""
    indexes, size, links = graph.indexes, len(graph.event_ids), labels.causal or ()
    if labels.causal is None or labels.is_partial("causal"):
        judged = make_pair_rows(size, ((indexes[link.source], indexes[link.target]) for link in links))
    else:
        judged = graph.get_pairs_among(labels.event_ids)
    pair_labels: dict[tuple[int, int], int] = defaultdict(int)
    for link in links:
        if link.relation != "none":
            pair_labels[indexes[link.source], indexes[link.target]] |= 1 if link.relation == "enables" else 2
    rows_by_label = [judged, [0] * size, [0] * size, [0] * size]
    for (source, target), label in pair_labels.items():
        judged[source] &= ~(1 << target)
        rows_by_label[label][source] |= 1 << target
    return rows_by_label


class _WordIndex:
    """The offsets of a text's words."""

    def __init__(self, text: str) -> None:
        spans = [match.span() for match in re.finditer(r"\w+", text)]
        self._starts, self._ends = [start for start, _ in spans], [end for _, end in spans]

    def __len__(self) -> int:
        return len(self._starts)

    def rate_words(self, annotator_spans: Sequence[_LabelledSpans | None]) -> Ratings:
        """Rate every word, by a sweep over the boundaries of `annotator_spans`. An entry of None rates no word."""
        boundaries = [(len(self), 0, 1, 0)]
        for annotator, spans in enumerate(annotator_spans):
            for span, flag in spans or ():
                if span:
                    boundaries.append((bisect_right(self._ends, span[0]), annotator, flag, 1))
                    boundaries.append((bisect_left(self._starts, span[1]), annotator, flag, -1))
        ratings: Ratings = Counter()
        rating = [None if spans is None else 0 for spans in annotator_spans]
        depths, previous_index = [[0, 0, 0] for _ in annotator_spans], 0
        for word_index, annotator, flag, step in sorted(boundaries):
            if word_index > previous_index:
                ratings[tuple(rating)] += word_index - previous_index
            previous_index, depth = word_index, depths[annotator]
            if step:
                depth[flag] += step
                rating[annotator] = (1 if depth[1] else 0) | (2 if depth[2] else 0)
        return ratings


def _rate_context(words: _WordIndex, annotator_labels: Sequence[Labels]) -> Ratings:
    """Rate every word for each event: 1 is in its time, 2 in its location and 3 in both."""
    spans_by_annotator = []
    for labels in annotator_labels:
        spans: dict[str, list[tuple[Span | None, int]]] = {event_id: [] for event_id in labels.judged_events}
        for value in labels.context or ():
            if value.event in spans:
                spans[value.event].append((value.span, _CONTEXT_FLAGS[value.kind]))
        spans_by_annotator.append(spans)
    ratings: Ratings = Counter()
    for event_id in dict.fromkeys(event_id for spans in spans_by_annotator for event_id in spans):
        ratings.update(words.rate_words([spans.get(event_id) for spans in spans_by_annotator]))
    return ratings


def _rate_answers(annotator_labels: Sequence[Labels]) -> Ratings:
    answers = [{a.question: int(a.answer == "yes") for a in labels.answers or ()} for labels in annotator_labels]
    question_ids = dict.fromkeys(question_id for by_question in answers for question_id in by_question)
    return Counter(tuple(by_question.get(question_id) for by_question in answers) for question_id in question_ids)
