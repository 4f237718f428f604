"""One mention of an event, with the part of its passage that a model sees."""

import re
from dataclasses import dataclass

from whenwhy.backend.labels.schema import Span

WINDOW_SIZE = 1400
"""Characters: about 220 words, or 330 T5 tokens."""


@dataclass(frozen=True)
class EventWindow:
    """An event's span in its passage, and the `size` in characters of the text that a model sees around it."""

    passage: str
    event: Span
    size: int = WINDOW_SIZE

    @property
    def window(self) -> Span:
        """Whole words around the event, with more before it than after. The event itself is never cut."""
        (first, last), length = self.event, len(self.passage)
        spare = max(self.size - (last - first), 0)
        start = max(min(first - spare * 3 // 5, length - self.size, first), 0)
        end = min(max(start + self.size, last), length)
        if start > 0 and (gap := re.search(r"\s", self.passage[start - 1 : first])):
            start += gap.start()
        if end < length and (gap := re.search(r"\s\S*\Z", self.passage[last : end + 1])):
            end = last + gap.start()
        return start, end

    @property
    def parts(self) -> dict[str, str]:
        """What a template may use: the window's text before the mention, the mention, and the text after."""
        (start, end), (first, last) = self.window, self.event
        text = self.passage
        return {"before": text[start:first], "mention": text[first:last], "after": text[last:end]}
