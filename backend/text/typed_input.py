"""Documents from what people type or paste."""

import hashlib
import re

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.schema import MAX_EVENTS, MAX_TEXT_LENGTH, Document, Event, Labels

MAX_PHRASE_LENGTH = 500
_BULLET = re.compile(r"^(?:[-*•–◦▪]|\(?\d{1,3}[.)])\s+")


def make_content_id(title: str, *content: str) -> str:
    """Return a readable id that depends only on `title` and `content`."""
    slug = "-".join(re.findall(r"\w+", title.casefold()))[:40].strip("-") or "untitled"
    return f"{slug}-{hashlib.sha256(repr((title, *content)).encode()).hexdigest()[:8]}"


def strip_bullet(line: str) -> str:
    """Remove a leading bullet or number, and collapse white space."""
    return _BULLET.sub("", " ".join(line.split()))


def parse_event_list(title: str, lines: str) -> tuple[Document, Labels]:
    """Parse one event a line. Blank lines, bullets and numbering are dropped, since numbers reveal the order."""
    title = _normalize_title(title)
    seen: dict[str, int] = {}
    names = []
    for number, line in enumerate(lines.splitlines(), start=1):
        name = strip_bullet(line)
        if not name:
            continue
        if len(name) > MAX_PHRASE_LENGTH:
            raise UserError(f"Line {number} has {len(name):,} characters; an event may have {MAX_PHRASE_LENGTH}.")
        if (first := seen.setdefault(normalize_text(name), number)) != number:
            raise UserError(
                f"Lines {first} and {number} are the same event, '{truncate_text(name)}'. Remove or reword one."
            )
        names.append(name)
        if len(names) > MAX_EVENTS:
            raise UserError(f"There are more than {MAX_EVENTS:,} events. Split them into several documents.")
    if not names:
        raise UserError("There are no events. Enter at least two, one on each line.")
    events = tuple(Event(id=f"e{n}", text=name) for n, name in enumerate(names, start=1))
    return Document(id=make_content_id(title, *sorted(names)), title=title), Labels(events=events)


def parse_passage(title: str, text: str) -> tuple[Document, Labels]:
    """Return a document with `text` unchanged, and no labels."""
    if not text.strip():
        raise UserError("There is no passage. Paste or type one.")
    if len(text) > MAX_TEXT_LENGTH:
        raise UserError(f"The passage has {len(text):,} characters; it may have {MAX_TEXT_LENGTH:,}.")
    title = _normalize_title(title)
    return Document(id=make_content_id(title or truncate_text(text, 30), text), title=title, text=text), Labels()


def _normalize_title(title: str) -> str:
    if len(title) > MAX_PHRASE_LENGTH:
        raise UserError(f"The title has {len(title):,} characters; it may have {MAX_PHRASE_LENGTH}.")
    return " ".join(title.split())
