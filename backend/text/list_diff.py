"""Comparing a retyped list of events with the list that it was typed over."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.schema import Event
from whenwhy.backend.text.typed_input import strip_bullet

_MIN_SIMILARITY = 0.6
"""The `SequenceMatcher` ratio from which a changed line counts as a rewording."""
_MAX_COMPARISONS = 10_000
"""The approximate number of pairs of changed lines that are compared. Above it, only nearby lines are."""


@dataclass(frozen=True)
class ListDiff:
    """The changes that turn a list of events into the typed lines."""

    unchanged_count: int
    reworded: list[tuple[Event, str]]
    """Each reworded event, with its new name."""
    added: list[str]
    removed: list[Event]

    @property
    def has_changes(self) -> bool:
        return bool(self.reworded or self.added or self.removed)

    @property
    def is_similar(self) -> bool:
        """Whether the lines could be a correction of the list: at least a third of both lists' events are shared."""
        shared_count = self.unchanged_count + len(self.reworded)
        return shared_count > 0 and 4 * shared_count >= len(self.added) + len(self.removed)


def diff_event_list(events: Sequence[Event], names: Sequence[str]) -> ListDiff:
    """Match `events` to `names`, which are distinct: first by equal words, then by similarity. Order is ignored."""
    unmatched_names = {normalize_text(name): name for name in names}
    unmatched_events, reworded = [], []
    for event in events:
        line = strip_bullet(event.name)
        name = unmatched_names.pop(normalize_text(line), None)
        if name is None:
            unmatched_events.append(event)
        elif name != line:
            reworded.append((event, name))
    unchanged_count = len(events) - len(unmatched_events) - len(reworded)

    new_names = list(unmatched_names)
    matches = _match_similar_lines([normalize_text(event.name) for event in unmatched_events], new_names)
    for event_index, name_index in sorted(matches.items()):
        reworded.append((unmatched_events[event_index], unmatched_names.pop(new_names[name_index])))
    removed = [event for index, event in enumerate(unmatched_events) if index not in matches]
    return ListDiff(unchanged_count, reworded, list(unmatched_names.values()), removed)


def _match_similar_lines(old_lines: Sequence[str], new_lines: Sequence[str]) -> dict[int, int]:
    """Match the lines one to one, the most similar first. Return the index in `new_lines` by index in `old_lines`."""
    candidates = []
    for new_index, new_line in enumerate(new_lines):
        matcher = SequenceMatcher(None, b=new_line, autojunk=False)
        center, radius = new_index * len(old_lines) // len(new_lines), _MAX_COMPARISONS // len(new_lines)
        for old_index in range(max(center - radius, 0), min(center + radius + 1, len(old_lines))):
            matcher.set_seq1(old_lines[old_index])
            if _is_extension(old_lines[old_index], new_line):
                similarity = max(matcher.ratio(), _MIN_SIMILARITY)
            else:
                similarity = matcher.ratio() if matcher.quick_ratio() >= _MIN_SIMILARITY else 0
            if similarity >= _MIN_SIMILARITY:
                candidates.append((-similarity, abs(old_index - center), old_index, new_index))
    matches: dict[int, int] = {}
    matched_new_indexes = set()
    for _, _, old_index, new_index in sorted(candidates):
        if old_index not in matches and new_index not in matched_new_indexes:
            matches[old_index] = new_index
            matched_new_indexes.add(new_index)
    return matches


def _is_extension(first_line: str, second_line: str) -> bool:
    """Return whether one line has every word of the other, as "eat a large breakfast" has of "eat"."""
    first_words, second_words = set(first_line.split()), set(second_line.split())
    return first_words <= second_words or second_words <= first_words
