"""Decides whether a file's `date` or `split` fills the document's field, or stays a meta field."""

from collections.abc import Callable, Mapping
from typing import Any

from whenwhy.backend.temporal.dates import looks_like_date

_MAX_SPLIT_LENGTH = 100


def _is_split_name(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and len(value) <= _MAX_SPLIT_LENGTH


DOCUMENT_FIELDS: dict[str, Callable[[object], bool]] = {"date": looks_like_date, "split": _is_split_name}
"""The predicate that a value must meet to fill each field. An impossible date meets it, and fails validation."""


def extract_document_fields(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Partition `values` into the document's `date` and `split`, and its meta fields. Keys are case-insensitive."""
    fields: dict[str, Any] = {}
    meta: dict[str, Any] = {}
    for key, value in values.items():
        name = key.lower()
        if name in DOCUMENT_FIELDS and name not in fields and DOCUMENT_FIELDS[name](value):
            fields[name] = value
        elif name not in DOCUMENT_FIELDS or value is not None:
            meta[key] = value
    return fields, meta
