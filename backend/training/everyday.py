"""The built-in everyday examples: model-written news and stories, marked up inline in everyday.txt.

One passage a line; a line that starts with # is a comment. `[1 text]` marks event 1 (a single digit),
`{t12 text}` a time of events 1 and 2, and `{l2 text}` a location of event 2. Marks may nest.
"""

import re
from pathlib import Path

from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Context, ContextKind, Document, Event, Labels
from whenwhy.backend.text.typed_input import make_content_id

_MARK = re.compile(r"(\[\d |\{[tl]\d+ |[\]}])")
_KINDS: dict[str, ContextKind] = {"t": "time", "l": "location"}


def load_everyday_records() -> list[Record]:
    """Parse every example in everyday.txt."""
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    return [parse_example_line(line) for line in lines if line.strip() and not line.startswith("#")]


def parse_example_line(line: str) -> Record:
    """Parse one `line` of inline markup into a document with its events and context."""
    passage, events, values = "", [], []
    open_marks: list[tuple[str, int]] = []
    for token in _MARK.split(line):
        if not _MARK.fullmatch(token):
            passage += token
        elif token not in "]}":
            open_marks.append((token.strip(), len(passage)))
        else:
            mark, start = open_marks.pop()
            text, span = passage[start:], (start, len(passage))
            if token == "]":
                events.append(Event(id=f"e{mark[1]}", text=text, span=span))
            else:
                values += [Context(event=f"e{n}", kind=_KINDS[mark[1]], text=text, span=span) for n in mark[2:]]
    document = Document(id=make_content_id("everyday", passage), text=passage, meta={"model_made": "everyday"})
    return Record(document, Labels(events=tuple(events), context=tuple(values)))
