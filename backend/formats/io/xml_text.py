"""Escapes text for XML, and replaces the characters that XML 1.0 forbids.

`html.escape` gives the same output as `xml.sax.saxutils.escape`, whose module imports `urllib.request` at start-up.
"""

import html
import re

from whenwhy.backend.formats.base import WarningCollector

_ILLEGAL_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def replace_illegal_characters(text: str, warnings: WarningCollector) -> str:
    """Replace each forbidden character in `text` with U+FFFD. The length is unchanged, so spans stay valid."""
    text, count = _ILLEGAL_CHARACTER.subn("\ufffd", text)
    if count:
        warnings.record_change("Replaced", "control character", "that XML cannot hold", count)
    return text


def escape_xml_text(text: str, warnings: WarningCollector) -> str:
    """Escape `text` for use as the content of an element. A parser would normalize a literal carriage return."""
    return html.escape(replace_illegal_characters(text, warnings), quote=False).replace("\r", "&#13;")


def quote_xml_attribute(text: str, warnings: WarningCollector) -> str:
    """Escape `text` as a double-quoted attribute value. A parser would normalize literal newlines and tabs."""
    escaped = escape_xml_text(text, warnings).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
    return f'"{escaped}"'
