"""Builds a record from the table rows of one document. Each row contributes the items that its cells describe."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice, pairwise
from typing import Any

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import Record, WarningCollector, locate_errors, name_document_in_errors
from whenwhy.backend.formats.corpora.question_sets import make_short_id, parse_answer
from whenwhy.backend.formats.document_fields import DOCUMENT_FIELDS
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.json_objects import iterate_objects
from whenwhy.backend.formats.tools import relations
from whenwhy.backend.formats.tools.standoff import Mention, resolve_offsets
from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import (
    CONTEXT_KINDS,
    LAYERS,
    MAX_EVENTS,
    Answer,
    CausalLink,
    Context,
    Document,
    Event,
    Labels,
    Link,
    Question,
    Span,
    TemporalLink,
)
from whenwhy.backend.text.spans import locate_value
from whenwhy.backend.text.typed_input import make_content_id, strip_bullet

Cells = dict[str, str]
"""Each non-empty cell, by its role. The key of a column with no role is a colon and its name."""
Rows = Sequence[tuple[str, Cells]]
_BARE_ID = re.compile(r"[A-Za-z]{0,2}\d{1,9}")


def parse_number(cells: Cells, role: str) -> float:
    """Parse the cell of `role` as a number.

    A decimal comma is accepted. An offset such as 1.200 is rejected, since the point could be a thousands
    separator.
    """
    cell, is_offset = cells.get(role, ""), role in ("start", "end")
    if re.fullmatch(r"(?:\d{1,9}[.,]?|\d{0,9}[.,]\d{1,30})(?:[eE][-+]?\d\d?)?", cell):
        number = float(cell.replace(",", "."))
        if not is_offset or (number.is_integer() and not re.search(r"[.,]\d{3}$", cell)):
            return number
    raise UserError(f"'{role}' must be a plain number, not '{truncate_text(cell)}'")


def normalize_event_name(name: str) -> str:
    """Return `name` without the differences that retyping it introduces, such as case and a final period."""
    return normalize_text(unicodedata.normalize("NFKC", name)).removesuffix(".")


def _split_list_cell(cell: str, separators: str) -> list[str]:
    """Split `cell` into items: a JSON or pandas list, one per line, or at the first of `separators` that occurs."""
    if not cell:
        return []
    if re.fullmatch(r"\[\s*[\"'].*[\"']\s*\]", cell, re.DOTALL):
        parts = [re.sub(r"\\([\"'])", r"\1", part) for part in re.split(r"[\"'],\s*[\"']", cell[1:-1].strip()[1:-1])]
    else:
        parts = cell.split(next((separator for separator in "\n" + separators if separator in cell), "\n"))
    return [item for part in parts if (item := strip_bullet(part))]


@dataclass
class TableGraphBuilder:
    """Collects the events, links and context values in the rows of one document."""

    text: str
    warnings: WarningCollector
    is_exact: bool
    """The table has offsets, so an item without them has no span."""
    reserved_ids: set[str]
    """The ids that rows give their events."""
    _generated_ids: Iterator[str] = field(default_factory=lambda: (f"e{number}" for number in count(1)))
    events: dict[str, Event] = field(default_factory=dict)
    ids_by_mention: dict[object, str] = field(default_factory=dict)
    """Each event's id, by its span or its normalized text. An ambiguous text maps to the empty string."""
    positions: dict[float, list[str]] = field(default_factory=lambda: defaultdict(list))
    links: dict[object, Link] = field(default_factory=dict)
    context: dict[object, Context] = field(default_factory=dict)

    def get_or_add_event(
        self, event_text: str, span: Span | None = None, cells: Cells | None = None, *, allow_duplicate: bool = False
    ) -> str:
        """Return the id of the event with this `span` or `event_text`, adding the event if it is new.

        A new `event_id` in `cells` always adds an event, as does `allow_duplicate`, for a repeated step.
        """
        cells = cells or {}
        if (event_id := cells.get("event_id", "")) in self.events:
            if normalize_event_name(self.events[event_id].text) != normalize_event_name(event_text):
                raise UserError(f"the event id '{truncate_text(event_id)}' is used for two events")
            return event_id
        if not (event_id or allow_duplicate) and (
            existing_id := self.ids_by_mention.get(span or normalize_event_name(event_text))
        ):
            return existing_id
        if len(self.events) == MAX_EVENTS:
            raise UserError(f"there are more than {MAX_EVENTS:,} events in one document. Is a column of ids missing?")
        span = span or self._find_unique_mention(event_text)
        event_id = event_id or next(event_id for event_id in self._generated_ids if event_id not in self.reserved_ids)
        text = self.text[span[0] : span[1]] if span else event_text
        self.events[event_id] = Event(
            id=event_id,
            text=text,
            span=span,
            label=cells.get("label"),
            confidence=parse_confidence(cells),
            attributes=_parse_json_cell(cells["attributes"], "attributes") if "attributes" in cells else None,
            same_as=cells.get("same_as"),
        )
        self.ids_by_mention[normalize_event_name(event_text)] = (
            "" if normalize_event_name(event_text) in self.ids_by_mention else event_id
        )
        if span:
            self.ids_by_mention[span] = event_id
        return event_id

    def _find_unique_mention(self, event_text: str) -> Span | None:
        if self.is_exact or not self.text:
            return None
        mentions = list(islice(re.finditer(rf"(?<!\w){re.escape(event_text)}(?!\w)", self.text), 2))
        if len(mentions) == 1 and mentions[0].span() not in self.ids_by_mention:
            return mentions[0].span()
        self.warnings.record_change("Gave no span to", "event", "not found exactly once in the passage")
        return None

    def resolve_link_end(self, cell: str) -> str:
        """Return the id of the event that `cell` names by id or by text, adding the event if it is new."""
        if cell in self.events:
            return cell
        if self.ids_by_mention.get(normalize_event_name(cell)) == "":
            raise UserError(f"two events are called '{truncate_text(cell)}'. Give the link their event_id.")
        return self.ids_by_mention.get(normalize_event_name(cell)) or self.get_or_add_event(cell)

    def add_events(self, cells: Cells, span: Span | None) -> None:
        """Add the events of one row and their positions, and set `cells["event_id"]` to the first event's id."""
        if cells.keys().isdisjoint(("event", "events", "steps")):
            return
        event_ids = [self.get_or_add_event(item) for item in _split_list_cell(cells.get("events", ""), "|;")]
        steps = _split_list_cell(cells.get("steps", ""), "|")
        if "event" in cells or (len(steps) == 1 and "event_id" in cells):
            event_ids = [self.get_or_add_event(cells.get("event") or steps[0], span, cells)]
        elif steps:
            event_ids = [self.get_or_add_event(step, allow_duplicate=True) for step in steps]
        if "position" in cells and event_ids:
            self.positions[parse_number(cells, "position")] += event_ids
        elif steps:
            self.positions.update(
                {10**10 + len(self.positions) + index: [event_id] for index, event_id in enumerate(event_ids)}
            )
        if event_ids:
            cells["event_id"] = event_ids[0]

    def add_context(self, cells: Cells, span: Span | None) -> None:
        """Add the time and the location of one row. If the row has an event, `span` is that event's."""
        for kind in (kind for kind in CONTEXT_KINDS if kind in cells):
            if (event := self.events.get(cells.get("event_id", ""))) is None:
                raise UserError(f"the {kind} '{truncate_text(cells[kind])}' has no event")
            value_span = None if "event" in cells else span
            if "event" in cells and self.text:
                value_span = locate_value(cells[kind], self.text, event.span or (0, 0))
            value_text = self.text[value_span[0] : value_span[1]] if value_span else cells[kind]
            value = Context(
                event=event.id,
                kind=kind,
                text=value_text,
                span=value_span,
                confidence=parse_confidence(cells),
                value=cells.get("time_value") if kind == "time" else None,
            )
            self.context[value.key] = value

    def add_link(self, cells: Cells, *, has_bare_ids: bool) -> None:
        """Add the link of one row. With `has_bare_ids`, its endpoints are ids of a stored document's events."""
        if empty_role := next((role for role in ("source", "target", "relation") if role not in cells), None):
            raise UserError(f"'{empty_role}' is empty")
        source, target = (
            cells[role] if has_bare_ids else self.resolve_link_end(cells[role]) for role in ("source", "target")
        )
        if not (links := relations.build_links(cells["relation"], source, target, confidence=parse_confidence(cells))):
            raise UserError(
                f"the relation '{truncate_text(cells['relation'])}' is not before, after, simultaneous, unordered, "
                "enables, blocks, no_cause, or a label of TimeML or CaTeRS"
            )
        if source == target:
            raise UserError(f"the link joins '{truncate_text(cells['source'])}' to itself")
        if "interval" in cells and not any(isinstance(link, TemporalLink) for link in links):
            raise UserError(f"'interval' needs a temporal relation, not '{truncate_text(cells['relation'])}'")
        for link in links:
            fields = dict(link) | {"original": cells.get("original", link.original)}
            if isinstance(link, TemporalLink):
                fields["interval"] = cells.get("interval")
            self.links.setdefault(link.key, link.model_validate(fields))

    def link_by_position(self) -> None:
        """Link consecutive positions with `before`, and events at the same position with `simultaneous`."""
        if self.positions:
            positioned_ids = {event_id for event_ids in self.positions.values() for event_id in event_ids}
            self.warnings.record_change(
                "Left", "event", "out of the order, for want of a position", len(self.events) - len(positioned_ids)
            )
        groups = [list(dict.fromkeys(event_ids)) for _, event_ids in sorted(self.positions.items()) if event_ids]
        pairs = [("before", first[0], second[0]) for first, second in pairwise(groups)]
        pairs += [("simultaneous", first, second) for event_ids in groups for first, second in pairwise(event_ids)]
        for relation, source, target in pairs:
            if source != target:
                self.links.update((link.key, link) for link in relations.build_links(relation, source, target))


def parse_confidence(cells: Cells) -> float | None:
    """Return the confidence in `cells`, or None if there is none."""
    return parse_number(cells, "confidence") if "confidence" in cells else None


def _collect_document_cells(rows: Rows, warnings: WarningCollector) -> Cells:
    """Return the document-level cells, which any of `rows` may give."""
    document_cells: Cells = {}
    varying_roles = set()
    for location, cells in rows:
        for role, cell in cells.items():
            may_vary = role[0] == ":" or role in DOCUMENT_FIELDS
            if (may_vary or role in ("id", "title", "text", "meta")) and document_cells.setdefault(role, cell) != cell:
                if role == "title" and normalize_event_name(cell) == normalize_event_name(document_cells[role]):
                    continue
                if not may_vary:
                    name = truncate_text(
                        document_cells.get("id") or document_cells.get("title") or document_cells.get("text", "")
                    )
                    raise UserError(f"{location}: the document '{name}' has a different {role} at {rows[0][0]}")
                varying_roles.add(role)
    for role in sorted(varying_roles):
        warnings.record_omission(
            "value",
            f"of the column '{truncate_text(role.removeprefix(':'))}', which differs within a document",
            len(rows),
        )
    return {role: cell for role, cell in document_cells.items() if role not in varying_roles}


def _resolve_spans(rows: Rows, text: str) -> dict[str, Span]:
    """Return the span in `text` of each row that has offsets, by the row's location."""
    mentions = []
    for location, cells in rows:
        if "start" in cells or "end" in cells:
            with locate_errors(location):
                span = (int(parse_number(cells, "start")), int(parse_number(cells, "end")))
            mentions.append(Mention(location, [span], cells.get("event") or cells.get("time") or cells.get("location")))
    return dict(zip((mention.location for mention in mentions), resolve_offsets(text, mentions), strict=True))


def _parse_questions(rows: Rows) -> tuple[tuple[Question, ...], tuple[Answer, ...]]:
    questions: dict[str, Question] = {}
    answers: dict[str, Answer] = {}
    for location, cells in (row for row in rows if "question" in row[1] or "answer" in row[1]):
        with locate_errors(location):
            if not (question_text := cells.get("question")):
                raise UserError("'question' is empty")
            question_id = cells.get("question_id") or make_short_id("q", question_text, cells.get("candidate"))
            optional_fields = {role: cells.get(role) for role in ("candidate", "category", "group")}
            if (
                questions.setdefault(
                    question_id, question := Question(id=question_id, text=question_text, **optional_fields)
                )
                != question
            ):
                raise UserError(f"the question '{truncate_text(question_text)}' has the id of a different one")
            if "answer" in cells:
                answer_fields = {
                    "question": question_id,
                    "answer": parse_answer(cells["answer"]),
                    "confidence": parse_confidence(cells),
                }
                if (
                    answers.setdefault(question_id, Answer.model_validate(answer_fields)).answer
                    != answer_fields["answer"]
                ):
                    raise UserError(f"the question '{truncate_text(question_text)}' is answered both yes and no")
    return tuple(questions.values()), tuple(answers.values())


def _build_graph(rows: Rows, document_cells: Cells, warnings: WarningCollector, *, is_exact: bool) -> TableGraphBuilder:
    graph = TableGraphBuilder(
        document_cells.get("text", ""),
        warnings,
        is_exact,
        {cells["event_id"] for _, cells in rows if "event_id" in cells},
    )
    spans = _resolve_spans(rows, graph.text)
    for location, cells in rows:
        with locate_errors(location):
            graph.add_events(cells, spans.get(location))
    # Like a JSONL line with links alone, such rows name the events of a stored document.
    endpoints = (cells[role] for _, cells in rows for role in ("source", "target") if role in cells)
    has_bare_ids = (
        document_cells.keys() & {"id", "title", "text"} == {"id"}
        and not graph.events
        and all(map(_BARE_ID.fullmatch, endpoints))
    )
    for location, cells in rows:
        with locate_errors(location):
            graph.add_context(cells, spans.get(location))
            if "source" in cells or "target" in cells:
                graph.add_link(cells, has_bare_ids=has_bare_ids)
    graph.link_by_position()
    return graph


def _build_labels(rows: Rows, graph: TableGraphBuilder, answers: tuple[Answer, ...]) -> Labels:
    """Build the labels. A layer, or an event's context, was judged if it is non-empty or the `judged` column names
    it.
    """
    judged_layers, covered_ids = set[str](), {value.event for value in graph.context.values()}
    for location, cells in (row for row in rows if "judged" in row[1]):
        layers = cells["judged"].lower().split()
        if unknown := next((layer for layer in layers if layer not in LAYERS), None):
            raise UserError(
                f"{location}: 'judged' has '{truncate_text(unknown)}', which is not one of {', '.join(LAYERS)}"
            )
        judged_layers.update(layers)
        if "event" in cells and "context" in layers:
            covered_ids.add(cells["event_id"])
    fields: dict[str, Any] = {
        "events": tuple(graph.events.values()),
        "temporal": tuple(link for link in graph.links.values() if isinstance(link, TemporalLink)),
        "causal": tuple(link for link in graph.links.values() if isinstance(link, CausalLink)),
        "context": tuple(graph.context.values()),
        "answers": answers,
    }
    fields = {layer: items for layer, items in fields.items() if items or layer in judged_layers}
    if "context" in fields and len(covered_ids) < len(graph.events):
        fields["context_covers"] = tuple(event_id for event_id in graph.events if event_id in covered_ids)
    labels = Labels(**fields)
    for location, cells in (row for row in rows if "partial_layers" in row[1]):
        with locate_errors(location):
            partial_layers = Labels.model_validate({"partial_layers": cells["partial_layers"].split()}).partial_layers
        for layer in partial_layers or ():
            labels = labels.set_partial(layer)
    return labels


def build_record(rows: Rows, warnings: WarningCollector, *, is_exact: bool, fallback_title: str) -> Record:
    """Build the record of one document's `rows`. Without an id, it gets the same content id as typed input would."""
    document_cells, location = _collect_document_cells(rows, warnings), rows[0][0]
    with name_document_in_errors(document_cells.get("id") or document_cells.get("title")):
        graph = _build_graph(rows, document_cells, warnings, is_exact=is_exact)
        questions, answers = _parse_questions(rows)
        labels, text = _build_labels(rows, graph, answers), graph.text
    title = document_cells.get("title", "" if text or "id" in document_cells else fallback_title)
    content = [text] if text else sorted(event.text for event in graph.events.values())
    document_id = document_cells.get("id") or make_content_id(title or truncate_text(text, 30), *content)
    with locate_errors(location), name_document_in_errors(document_id):
        meta = {role[1:]: cell for role, cell in document_cells.items() if role[0] == ":"} | _parse_meta(
            document_cells.get("meta", "")
        )
        document = Document(
            id=document_id,
            title=title,
            text=text,
            questions=questions,
            meta=meta,
            date=document_cells.get("date"),
            split=document_cells.get("split"),
        )
    prediction = Prediction() if any("predicted_by" in cells for _, cells in rows) else None
    return Record(document, labels, prediction, location=location)


def _parse_meta(cell: str) -> dict[str, Any]:
    if not cell.startswith('{"'):
        return {"meta": cell} if cell else {}
    return _parse_json_cell(cell, "meta")


def _parse_json_cell(cell: str, role: str) -> dict[str, Any]:
    if not cell.startswith("{"):
        raise UserError(f"'{role}' must be a JSON object, not '{truncate_text(cell)}'")
    with locate_errors(f"'{role}'"):
        return next(iterate_objects(InputFile.from_bytes("", cell.encode())))[1]
