"""Masks a method's input, whose ids and list order can leak the answer, and maps its output back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from whenwhy.backend.labels.layers import Items, LayerSpec, map_layers
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Event, Labels, Link, Question
from whenwhy.backend.methods.base import Item

_MASKED_ID = re.compile(r"(?:ev|qn|gr)[0-9a-f]{8}")
"""Distinctive enough to be found in a method's notes and messages."""
_BUILT_IN_ATTRIBUTES = ("factuality", "reporting")
_INVERSE_INTERVALS = {"starts": "started_by", "started_by": "starts"}


def _hash_text(text: str) -> bytes:
    return sha256(text.encode(errors="surrogatepass")).digest()


def sort_by_content(events: Iterable[Event]) -> list[Event]:
    """Sort `events` by span, then by a hash of the name and text. Events of identical content keep their order."""
    return sorted(events, key=lambda e: (e.span is None, e.span or (), _hash_text(e.name), _hash_text(e.text)))


def sort_canonically(events: Iterable[Event]) -> list[Event]:
    """Sort `events` by content, independently of their list order. A hash of the id breaks ties."""
    return sort_by_content(sorted(events, key=lambda event: _hash_text(event.id)))


def _make_ids(prefix: str, contents: Iterable[tuple[str, object]]) -> dict[str, str]:
    """Return a masked id for each pair of real id and content. It hashes the content, and a counter for duplicates."""
    masked_ids: dict[str, str] = {}
    used_ids: set[str] = set()
    counters: dict[str, int] = {}
    for real_id, content in contents:
        key = repr(content)
        while real_id not in masked_ids:
            counters[key] = counters.get(key, 0) + 1
            masked_id = prefix + _hash_text(f"{counters[key]} {key}").hex()[:8]
            if masked_id not in used_ids:
                used_ids.add(masked_id)
                masked_ids[real_id] = masked_id
    return masked_ids


def _rename_item(spec: LayerSpec, item: Any, ids: Mapping[str, str]) -> Any:
    """Return `item` with its event and question ids renamed. An id that is not in `ids` is kept."""
    fields = (*spec.event_fields, *spec.optional_event_fields) or (spec.unit_field or "",)
    return item.model_copy(update={name: ids.get(getattr(item, name), getattr(item, name)) for name in fields})


def _get_ranks(keys: Iterable[str]) -> dict[str, int]:
    return {key: rank for rank, key in enumerate(dict.fromkeys(keys))}


class InputMask:
    """The mapping between one document's input and what a method sees of it.

    Attributes:
        item: The masked input. Its ids and the order of its lists depend only on the events' and questions' content.
    """

    def __init__(self, item: Item) -> None:
        sources = (item.labels, item.fixed, item.refused)
        events = {event.id: event for labels in reversed(sources) for event in labels.events or ()}
        questions = sorted(item.document.questions, key=lambda q: (_hash_text(_describe_question(q)), _hash_text(q.id)))
        self._event_ids = _make_ids("ev", ((e.id, (e.span, e.name)) for e in sort_canonically(events.values())))
        self._question_ids = _make_ids("qn", ((q.id, _describe_question(q)) for q in questions))
        self._group_ids = _make_ids("gr", ((q.group, _describe_question(q)) for q in questions if q.group))
        id_maps = (self._event_ids, self._question_ids, self._group_ids)
        self._real_ids = {masked_id: real_id for ids in id_maps for real_id, masked_id in ids.items()}
        self._masked_ranks = _get_ranks(self._real_ids)
        self._input_ranks = _get_ranks(
            [self._event_ids[event_id] for labels in sources for event_id in labels.event_ids]
            + [self._question_ids[question.id] for question in item.document.questions]
        )
        self._originals: dict[Any, tuple[int, Any]] = {}
        """The input's items with their ranks, by their masked form."""
        self._hidden_attributes: dict[str, dict[str, Any]] = {}
        self.item = replace(
            item,
            document=item.document.model_copy(update={"questions": tuple(map(self._mask_question, questions))}),
            labels=self._mask_labels(item.labels),
            fixed=self._mask_labels(item.fixed),
            refused=self._mask_labels(item.refused),
            asked=self._mask_ids(item.asked, self._question_ids),
        )

    def count_known_events(self, labels: Labels) -> int:
        """Return the number of events in the masked `labels` that come from this input."""
        return sum(event_id in self._real_ids for event_id in labels.event_ids) if self._event_ids else 0

    def _mask_question(self, question: Question) -> Question:
        group = question.group and self._group_ids[question.group]
        return question.model_copy(update={"id": self._question_ids[question.id], "group": group})

    def _mask_ids(self, real_ids: Sequence[str] | None, ids: Mapping[str, str]) -> tuple[str, ...] | None:
        if real_ids is None:
            return None
        return tuple(sorted((ids[real_id] for real_id in real_ids if real_id in ids), key=self._get_masked_rank))

    def _get_masked_rank(self, masked_id: str) -> int:
        return self._masked_ranks.get(masked_id, len(self._masked_ranks))

    def _mask_labels(self, labels: Labels) -> Labels:
        covers = self._mask_ids(labels.context_covers, self._event_ids)
        return map_layers(labels, self._mask_items, context_covers=covers)

    def _mask_items(self, spec: LayerSpec, items: Items) -> Items:
        ids, masked_items = self._question_ids if spec.name == "answers" else self._event_ids, []
        for item in items:
            masked = _rename_item(spec, item, ids)
            if isinstance(masked, Event):
                masked = self._hide_attributes(masked)
            elif isinstance(masked, Link):
                masked = self._normalize_link(masked)
            self._originals.setdefault(masked, (len(self._originals), item))
            masked_items.append(masked)

        def get_sort_key(item: Any) -> tuple[list[int], str]:
            fields = spec.event_fields or (spec.unit_field or "",)
            return [self._get_masked_rank(getattr(item, name)) for name in fields], repr(item.key)

        return tuple(sorted(masked_items, key=get_sort_key))

    def _hide_attributes(self, event: Event) -> Event:
        """Remove the free attributes of an event with no span. In a list of events they can hold the step number."""
        if event.span or not event.attributes:
            return event
        self._hidden_attributes[event.id] = {k: v for k, v in event.attributes.items() if k not in _BUILT_IN_ATTRIBUTES}
        visible = {name: event.attributes[name] for name in _BUILT_IN_ATTRIBUTES if name in event.attributes}
        return event.model_copy(update={"attributes": visible or None})

    def _normalize_link(self, link: Link) -> Link:
        """Remove the imported label, which can name another layer's relation, and orient a symmetric link by rank."""
        changes: dict[str, Any] = {"original": None}
        is_symmetric = link.relation in ("simultaneous", "unordered", "none")
        if is_symmetric and self._get_masked_rank(link.source) > self._get_masked_rank(link.target):
            changes |= {"source": link.target, "target": link.source}
            if interval := _INVERSE_INTERVALS.get(getattr(link, "interval", None) or ""):
                changes["interval"] = interval
        return link.model_copy(update=changes)

    def unmask_labels(self, labels: Labels) -> Labels:
        """Return `labels` under the real ids and in the input's order. Items copied from the input are restored."""
        ids = self._real_ids | self._rename_new_events(labels)

        def unmask_items(spec: LayerSpec, items: Items) -> Items:
            if spec.name in ("temporal", "causal"):
                ordered = sorted(items, key=lambda link: self._originals.get(link, (len(self._originals),))[0])
            else:
                ordered = sorted(items, key=lambda item: self._get_input_rank(getattr(item, spec.unit_field or "id")))
            return tuple(self._unmask_item(spec, item, ids) for item in ordered)

        covers = labels.context_covers and tuple(
            ids.get(event_id, event_id) for event_id in sorted(labels.context_covers, key=self._get_input_rank)
        )
        return map_layers(labels, unmask_items, context_covers=covers)

    def _get_input_rank(self, masked_id: str) -> int:
        return self._input_ranks.get(masked_id, len(self._input_ranks))

    def _unmask_item(self, spec: LayerSpec, item: Any, ids: Mapping[str, str]) -> Any:
        if item in self._originals:
            return self._originals[item][1]
        if isinstance(item, Event) and (hidden := self._hidden_attributes.get(item.id)):
            item = item.model_copy(update={"attributes": hidden | (item.attributes or {})})
        return _rename_item(spec, item, ids)

    def _rename_new_events(self, labels: Labels) -> dict[str, str]:
        """Return another id for each event that the method added under the real id of an event that it kept."""
        output_ids, new_ids = set(labels.event_ids), {}
        used_ids = output_ids | self._event_ids.keys()
        for event_id in labels.event_ids:
            if event_id not in self._real_ids and self._event_ids.get(event_id) in output_ids:
                number = 2
                while (new_id := f"{event_id[:290]}-{number}") in used_ids:
                    number += 1
                used_ids.add(new_id)
                new_ids[event_id] = new_id
        return new_ids

    def unmask_prediction(self, prediction: Prediction) -> Prediction:
        """Return `prediction` under the real ids. Its calls keep their exact prompts and outputs."""
        ids = self._real_ids | self._rename_new_events(prediction.labels)

        def get_unit_rank(unit: str | None) -> int:
            match = _MASKED_ID.search(unit or "")
            return self._get_input_rank(match[0]) if match else -1

        def unmask_unit(unit: str) -> str:
            layer, _, item_id = unit.partition(":")
            return f"{layer}:{ids[item_id]}" if item_id in ids else self._unmask_text(unit)

        calls = prediction.calls
        if all(get_unit_rank(call.stage) >= 0 for call in calls):
            calls = tuple(sorted(calls, key=lambda call: get_unit_rank(call.stage)))
        statuses = prediction.statuses
        return prediction.model_copy(
            update={
                "labels": self.unmask_labels(prediction.labels),
                "message": self._unmask_json(prediction.message),
                "statuses": {unmask_unit(unit): statuses[unit] for unit in sorted(statuses, key=get_unit_rank)},
                "notes": self._unmask_json(prediction.notes),
                "calls": tuple(
                    call.model_copy(update={"stage": call.stage and unmask_unit(call.stage)}) for call in calls
                ),
            }
        )

    def _unmask_text(self, text: str) -> str:
        return _MASKED_ID.sub(lambda match: self._real_ids.get(match[0], match[0]), text)

    def _unmask_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._unmask_text(value)
        if isinstance(value, dict):
            return {self._unmask_json(key): self._unmask_json(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            items = map(self._unmask_json, value)
            return tuple(items) if isinstance(value, tuple) else list(items)
        return value


def _describe_question(question: Question) -> str:
    return repr((question.text, question.candidate))
