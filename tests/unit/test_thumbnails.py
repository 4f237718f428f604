"""The gallery's thumbnails of an order."""

import re
from base64 import b64decode

import pytest

from whenwhy.backend.labels.schema import Event, Labels, TemporalLink
from whenwhy.components.analysis.gallery import build_thumbnail


@pytest.mark.parametrize(
    ("links", "expected_rows", "expected_line_count"),
    [
        (["a before b", "b before c", "a before c"], ["a", "b", "c"], 2),
        (["a before b", "b unordered c"], ["ac", "b"], 1),
        (["a before b", "b simultaneous c"], ["a", "bc"], 2),
        (["a before b", "b before a"], ["abc"], 0),
    ],
)
def test_thumbnail_draws_only_the_order(links, expected_rows, expected_line_count):
    events = [*(Event(id=name, text=name) for name in "abc"), Event(id="d", text="d", same_as="a")]
    temporal = [TemporalLink(source=a, target=b, relation=relation) for a, relation, b in map(str.split, links)]
    svg = b64decode(re.search(r'base64,([^"]+)', build_thumbnail(Labels(events=events, temporal=temporal)))[1]).decode()
    rows = {}
    for y, name in re.findall(r'<text x="[^"]+" y="([^"]+)"[^>]*>(\w)', svg):
        rows[float(y)] = rows.get(float(y), "") + name
    assert [rows[y] for y in sorted(rows)] == expected_rows
    assert re.search(r'<path d="([^"]*)"', svg)[1].count("M") == expected_line_count
