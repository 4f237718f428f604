"""Finds the header row of a table, and assigns a role to each column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from whenwhy.backend.errors import UserError, make_unknown_name_error, truncate_text
from whenwhy.backend.formats.io.spreadsheets import Row, normalize_header

ROLES = {
    "id": "The document's id. Rows with the same one are one document.",
    "title": "The document's title",
    "text": "The passage",
    "event": "One event",
    "events": "Several events in no order, one a line or parted by | or ;",
    "steps": "Steps in order: one a row, or several in a cell, one a line or parted by |",
    "position": "The event's number in the order",
    "source": "The event that a link starts from",
    "target": "The event that a link leads to",
    "relation": "Such as before, simultaneous, enables or blocks",
    "question": "A yes/no question, or a statement to judge",
    "answer": "Yes or no",
    "candidate": "An answer for the question to judge",
    "category": "The question's category",
    "group": "Joins questions that are counterfactuals of each other",
    "date": "When the text was written, such as 2024-06-14",
    "split": "The document's split, such as train or test",
    "question_id": "The question's id",
    "event_id": "The event's id",
    "label": "The phrase on the event's node",
    "attributes": "The event's attributes, as a JSON object",
    "same_as": "The event_id of another mention of the same event",
    "time": "A time of the event",
    "time_value": "The time's normalized value, such as 2024-06-11",
    "location": "A place of the event",
    "start": "Where the event, or else the time or place, starts in the passage",
    "end": "Where it ends",
    "interval": "How the link's two intervals lie, such as precedes or contains",
    "original": "The label that a link had before it was mapped",
    "confidence": "From 0 to 1",
    "judged": "The layers that were judged, even if they hold nothing",
    "partial_layers": "The graph layers in which a pair without a link is not judged",
    "predicted_by": "The method that predicted the labels, which are then imported only as a run",
    "meta": "Free fields, as a JSON object",
}
MAIN_ROLES = tuple(ROLES)[:12]
_ROLE_ALIASES = {
    "id": "document_id doc_id document doc story_id script_id passage_id article_id text_id id",
    "title": "title scenario goal headline story_title",
    "text": "text passage story context body content article paragraph sentence narrative",
    "event": "event event_text trigger",
    "steps": "steps step",
    "position": "position order rank step_number step_no sequence",
    "source": "source from head cause earlier before event_1 event_a source_event",
    "target": "target to tail effect later after event_2 event_b target_event",
    "relation": "relation rel relation_type rel_type link type label",
    "question": "question statement hypothesis",
    "answer": "answer gold label",
    "category": "category type",
    "question_id": "question_id qid",
    "location": "location place",
    "end": "end stop",
}
"""The column names that imply each role, in order of preference."""
_NORMALIZED_ALIASES = {
    role: [normalize_header(name) for name in _ROLE_ALIASES.get(role, role).split()] for role in ROLES
}
KNOWN_NAMES = frozenset(name for names in _NORMALIZED_ALIASES.values() for name in names)
_REQUIRED_COMPANIONS = {
    **dict.fromkeys(("position", "label", "event_id"), ("event", "steps")),
    **dict.fromkeys(("time", "location", "start", "end"), ("event", "event_id")),
    **dict.fromkeys(("answer", "candidate", "category", "group", "question_id"), ("question",)),
    **dict.fromkeys(("relation", "original", "interval"), ("source",)),
    **dict.fromkeys(("attributes", "same_as"), ("event",)),
    "time_value": ("time",),
    "event_id": ("event", "steps", "time", "location"),
    "source": ("target",),
    "target": ("source",),
    "confidence": ("event", "event_id", "source", "question"),
}
"""Each role needs one of these others. Without one, a column such as `source` or `label` is a meta field."""
ITEM_ROLES = frozenset(("event", "events", "steps", "source", "question", "time", "location"))
_MAX_TITLE_ROWS = 10
_MAX_COLUMNS = 1_000


class ColumnMappingError(UserError):
    """Raised when the column names of a table do not determine their roles."""


@dataclass(frozen=True)
class Header:
    """The column names of a table, their roles, and the row at which the data starts."""

    names: list[str]
    roles: dict[str, int]
    """The column index of each role."""
    data_start: int
    """The index of the first data row."""
    title_row_count: int = 0

    @property
    def is_usable(self) -> bool:
        """Whether a column holds a passage or a kind of item."""
        return "text" in self.roles or bool(ITEM_ROLES & self.roles.keys())


def _assign_roles(
    names: Sequence[str], explicit_roles: Mapping[str, int | None], data_rows: Sequence[Row]
) -> dict[str, int]:
    """Return the column index of each role: from `explicit_roles`, or else from the column `names`."""
    columns = {normalize_header(name): index for index, name in reversed(list(enumerate(names)))}
    unassigned = {name: index for name, index in columns.items() if index not in explicit_roles.values()}
    candidates = {role: index for role, index in explicit_roles.items() if index is not None}
    for role in (role for role in ROLES if role not in explicit_roles):
        if alias := next((name for name in _NORMALIZED_ALIASES[role] if name in unassigned), None):
            candidates[role] = unassigned[alias]
    for _ in range(2):
        candidates = {
            role: index
            for role, index in candidates.items()
            if role in explicit_roles or candidates.keys() & set(_REQUIRED_COMPANIONS.get(role, (role,)))
        }
    roles: dict[str, int] = {}
    # A column such as `label` goes to the role of that name, or else to the first that can use it.
    for role, index in sorted(
        candidates.items(), key=lambda pair: normalize_header(pair[0]) != normalize_header(names[pair[1]])
    ):
        if role in explicit_roles or index not in roles.values():
            roles[role] = index
    return _refine_roles_by_content(roles, columns, explicit_roles, data_rows)


def _refine_roles_by_content(
    roles: dict[str, int],
    columns: Mapping[str, int],
    explicit_roles: Mapping[str, int | None],
    data_rows: Sequence[Row],
) -> dict[str, int]:
    """Correct `roles` from `data_rows`: `step` may hold positions, and `id` may number the rows of one document."""

    def get_cells(index: int) -> list[str]:
        return [row[index].strip() for _, row in data_rows if index < len(row) and row[index].strip()]

    if "steps" in roles and "steps" not in explicit_roles and (steps := get_cells(roles["steps"])):
        text_role = next((role for role in ("event", "text") if role in roles), None)
        if 2 * sum(step[0].isdigit() and len(step.split()) == 1 for step in steps) > len(steps):
            position = roles.pop("steps")
            if text_role:
                roles |= {"event": roles.pop(text_role), "position": roles.get("position", position)}
    if "id" in columns and "id" not in explicit_roles and roles.keys() & {"event", "steps", "source"}:
        ids, is_list = get_cells(columns["id"]), "steps" in roles and columns.get("steps") == roles["steps"]
        document_keys = next((get_cells(roles[role]) for role in ("text", "title") if role in roles), [])
        ids_are_row_numbers = len(set(ids)) == len(data_rows) > 1 and (
            not document_keys or len(set(document_keys)) < len(data_rows)
        )
        if roles.get("id") != columns["id"] or (ids_are_row_numbers and not is_list and "judged" not in roles):
            if roles.get("id") == columns["id"]:
                del roles["id"]
            if "source" not in roles and columns["id"] not in roles.values():
                roles.setdefault("event_id", columns["id"])
    return roles


def _find_column(name: str, names: Sequence[str]) -> int | None:
    """Return the index of `name` in `names`, preferring an exact match to a normalized one."""
    exact = (index for index, column_name in enumerate(names) if column_name.strip() == name.strip())
    loose = (
        index
        for index, column_name in enumerate(names)
        if normalize_header(column_name) == normalize_header(name) != ""
    )
    return next(exact, next(loose, None))


def _looks_like_names(row: Sequence[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    is_name = (len(cell.split()) <= 4 and len(cell) <= 40 and re.search(r"[^\W\d][\w)\]]*$", cell) for cell in cells)
    return all(is_name) and len(set(cells)) == len(cells)


def find_header(rows: Sequence[Row], columns: Mapping[str, str]) -> Header:
    """Return the early row of `rows` that yields the most roles. `columns` maps roles to the user's column names.

    If no row is usable, the header is the first full row when that looks like names. Otherwise columns are
    numbered.
    """
    if unknown_roles := [role for role in columns if role not in ROLES]:
        raise make_unknown_name_error("column role", unknown_roles[0], ROLES)
    if wide_locations := [location for location, row in rows if any(row[_MAX_COLUMNS:])]:
        raise UserError(f"{wide_locations[0]}: there are more than {_MAX_COLUMNS:,} columns")

    def build_header(names: list[str], data_start: int) -> Header | None:
        explicit_roles = {role: _find_column(name, names) if name else None for role, name in columns.items()}
        if any(columns[role] and index is None for role, index in explicit_roles.items()):
            return None
        return Header(
            [name.strip() for name in names],
            _assign_roles(names, explicit_roles, rows[data_start:]),
            data_start,
            max(data_start - 1, 0),
        )

    early_rows = [row for _, row in rows[: _MAX_TITLE_ROWS + 1]]
    widths = [sum(map(bool, map(str.strip, row))) for row in early_rows]
    first_full_index = next((index for index, width in enumerate(widths) if 2 * width > max(widths)), 0)
    # Only a title, which is narrower than the table, may stand above the header.
    last_index = max(first_full_index, widths.index(max(widths)) if widths and max(widths) > 1 else 3)
    candidates = (build_header(row, index + 1) for index, row in enumerate(early_rows[: last_index + 1]))
    if best := max(
        (candidate for candidate in candidates if candidate and candidate.is_usable),
        key=lambda candidate: (len(candidate.roles), candidate.data_start),
        default=None,
    ):
        return best
    default_names = [f"Column {index + 1}" for index in range(max((len(row) for _, row in rows), default=0))]
    if (
        early_rows
        and _looks_like_names(early_rows[first_full_index])
        and (header := build_header(early_rows[first_full_index], first_full_index + 1))
    ):
        return header
    if header := build_header(default_names, 0):
        return header
    names = find_header(rows, {}).names
    raise make_unknown_name_error(
        "column", next((name for name in columns.values() if _find_column(name, names) is None), ""), names
    )


def require_usable(header: Header) -> None:
    """Raise `UserError` if `header` has no usable role, lacks a required companion, or repeats an assigned name."""
    if not header.is_usable:
        names = ", ".join(truncate_text(name, 30) for name in header.names[:20])
        raise ColumnMappingError(
            f"the columns ({names}) do not say which holds the text, event, steps, source and target, or question. "
            f"Name it, as in --column 'text={truncate_text(header.names[-1], 30) if header.names else 'NAME'}'."
        )
    for role in header.roles:
        if not header.roles.keys() & set(_REQUIRED_COMPANIONS.get(role, (role,))):
            raise ColumnMappingError(
                f"the {role} column needs a column for {' or '.join(_REQUIRED_COMPANIONS[role])} beside it"
            )
    assigned_names = [normalize_header(header.names[index]) for index in header.roles.values()]
    all_names = [normalize_header(name) for name in header.names]
    if duplicate := next((name for name in assigned_names if name and all_names.count(name) > 1), None):
        raise UserError(f"two columns are named '{duplicate}'. Rename one.")
