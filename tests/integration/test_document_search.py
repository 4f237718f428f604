"""Searching documents by several words, by phrases and by meta fields."""

import pytest

from whenwhy.backend.workspace.datasets import browsing


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("river rose", ["first", "second"]),
        ('"river rose"', ["first"]),
        ("rose storm", ["second"]),
        ("rose absent", []),
        ("river REUTERS", ["first"]),
        ("2013", ["first"]),
        ("ZÜRICH", ["second"]),
        ("agency", []),
        (" ".join(chr(0x4E00 + offset) for offset in range(100)), []),
    ],
)
def test_every_term_must_be_in_some_field(import_documents, workspace, search, expected):
    import_documents(
        {"id": "first", "text": "The river rose.", "meta": {"agency": "Reuters", "year": 2013}},
        {"id": "second", "title": "Storm", "text": "It rose, the river.", "meta": {"tags": [{"city": "Zürich"}]}},
    )
    assert [
        summary.document.id for summary in browsing.browse_documents(workspace, "d", search=search).documents
    ] == expected
