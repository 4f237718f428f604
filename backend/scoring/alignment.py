"""Alignment of one prediction with the expected labels, under the same event ids."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from whenwhy.backend.labels.matching import match_events, rename_events
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import (
    CONTEXT_KINDS,
    CausalLink,
    Context,
    ContextKind,
    Event,
    Labels,
    Layer,
    Question,
)
from whenwhy.backend.labels.units import Unit
from whenwhy.backend.scoring.causal import select_judged_causes
from whenwhy.backend.scoring.context import normalize_values
from whenwhy.backend.scoring.temporal import GraphPair

_get_event_key = attrgetter("id", "text", "span")


class PredictedItem(NamedTuple):
    """A predicted link, value, answer or event."""

    layer: Layer
    confidence: float | None
    is_correct: bool
    unit: str = ""
    """If the item contradicts the expected labels: a key that starts with its layer and is the same in every run."""
    description: str = ""


class AlignedPrediction:
    """A prediction and the expected labels, with their events matched and renamed to common ids."""

    def __init__(self, prediction: Prediction, expected: Labels, layers: Collection[Layer]) -> None:
        self.prediction, predicted = prediction, prediction.labels
        self.predicted_events, self.expected_events = (
            predicted.events or prediction.input.events or (),
            expected.events or (),
        )
        self.matches = matches = _match_predicted_events(self.predicted_events, self.expected_events)
        self.distinct_event_count = len(self.predicted_events) + len(self.expected_events) - len(matches)
        has_input_events = prediction.input.events is not None
        self.is_stale = has_input_events and len(matches) < self.distinct_event_count
        if has_input_events:
            self.id_mapping = matches
            if self.is_stale:
                expected = rename_events(expected, {id_: id_ for id_ in matches.values()})
        else:  # A method that finds its own events is penalized for those that it missed or invented.
            self.id_mapping = self._map_all_events()
        self.predicted, self.expected = rename_events(predicted, self.id_mapping), expected

        unscored = {*prediction.input.layers, *(("temporal", "causal") if len(expected.event_ids) < 2 else ())}
        judged = {*expected.layers, *(["context"] if expected.context_covers else [])}
        self.layers = [layer for layer in layers if layer in judged and layer not in unscored]
        """The layers to score. A layer that was in the method's input, even in part, or judges no pair, is excluded."""
        if "temporal" in self.layers and not self.graphs.has_judged_pairs:
            self.layers.remove("temporal")
        if "causal" in self.layers and expected.is_partial("causal") and not expected.causal:
            self.layers.remove("causal")

    def _map_all_events(self) -> dict[str, str]:
        """Map each predicted event to the id of its match, or to an id that no expected event has."""
        return {event.id: self.matches.get(event.id, f"\0{n}") for n, event in enumerate(self.predicted_events)}

    @cached_property
    def graphs(self) -> GraphPair:
        stray, predicted = self.prediction.notes.get("stray_links"), self.predicted
        if self.is_stale and self.expected.is_partial("temporal"):
            # Bridging over a removed event would turn its unjudged links into links on judged pairs.
            predicted = rename_events(self.prediction.labels, self._map_all_events())
        return GraphPair(predicted, self.expected, max(stray, 0) if isinstance(stray, int) else 0)

    @cached_property
    def causes(self) -> list[CausalLink]:
        """The predicted causes on judged pairs."""
        return select_judged_causes(self.predicted.causal, self.expected)

    @cached_property
    def causal_keys(self) -> tuple[set[tuple[str, ...]], set[tuple[str, ...]]]:
        """The keys of the predicted causes on judged pairs, and of the expected causes."""
        return {link.key for link in self.causes}, {link.key for link in select_judged_causes(self.expected.causal)}

    def iterate_input_orders(self, imported: bool) -> Iterator[list[str]]:
        """Yield the event orders that a method could copy: by prompt line, step name, imported file and passage."""
        if isinstance(steps := self.prediction.notes.get("steps"), dict):
            for names in (steps, sorted(steps, key=lambda name: (len(name), name))):
                yield [self.id_mapping.get(str(steps[name]), "") for name in names]
        elif imported:
            yield self.predicted.event_ids
        yield [name for _, name in sorted((e.span, e.id) for e in self.predicted.events or () if e.span)]

    @cached_property
    def context(self) -> list[tuple[str, ContextKind, list[Context] | None, list[Context]]]:
        """Each event and kind, with the predicted values (None for a failure) and the expected values.

        An event with no prediction is wrong if it failed or was missed, and omitted if it was never requested.
        """
        prediction, answered = self.prediction, set(self.predicted.judged_events)
        predicted_ids = {expected_id: predicted_id for predicted_id, expected_id in self.matches.items()}
        all_failed = prediction.status != "ok" and not prediction.statuses
        predicted_values, expected_values = _group_context_values(self.predicted), _group_context_values(self.expected)
        return [
            (event, kind, predicted_values[event, kind] if event in answered else None, expected_values[event, kind])
            for event in self.expected.judged_events
            if event in answered
            or event not in predicted_ids
            or all_failed
            or Unit.for_context(predicted_ids[event]) in prediction.statuses
            for kind in CONTEXT_KINDS
        ]

    def iterate_items(self, questions: Collection[Question]) -> Iterator[PredictedItem]:
        """Yield the judged items of the scored layers. A temporal link is correct if the expected closure has it."""
        event_indices = {event.id: index for index, event in enumerate(self.expected_events)}

        def build_wrong_link(layer: Layer, confidence: float | None, a: str, relation: str, b: str) -> PredictedItem:
            source, target = event_indices[a], event_indices[b]
            description = f"“{self.expected_events[source].name}” {relation} “{self.expected_events[target].name}”"
            return PredictedItem(layer, confidence, False, f"{layer} {source} {target}", description)

        if "events" in self.layers:
            yield from (
                PredictedItem("events", event.confidence, event.id in self.matches) for event in self.predicted_events
            )
        if "temporal" in self.layers:
            graph = self.graphs.expected
            for link in self.graphs.predicted_links:
                if link.relation != "before":
                    continue
                source, target = graph.indexes[link.source], graph.indexes[link.target]
                if graph.earlier[source] >> target & 1:
                    yield build_wrong_link("temporal", link.confidence, link.source, "is before", link.target)
                elif link.confidence is not None:
                    yield PredictedItem("temporal", link.confidence, graph.confirms_link(link))
        if "causal" in self.layers:
            _, causes = self.causal_keys
            for cause in self.causes:
                if cause.key not in causes and cause.source in event_indices and cause.target in event_indices:
                    yield build_wrong_link("causal", cause.confidence, cause.source, cause.relation, cause.target)
                else:
                    yield PredictedItem("causal", cause.confidence, cause.key in causes)
        for event, kind, predicted_values, expected_values in self.context if "context" in self.layers else ():
            expected_texts = normalize_values(value.text for value in expected_values)
            for value in predicted_values or ():
                [text] = normalize_values([value.text])
                unit = "" if text in expected_texts else f"context {kind} {event_indices[event]}"
                description = f"The {kind} of “{self.expected_events[event_indices[event]].name}” is “{text}”"
                yield PredictedItem("context", value.confidence, not unit, unit, description)
        if "answers" in self.layers:
            answers = {answer.question: answer.answer for answer in self.expected.answers or ()}
            questions_by_id = {
                question.id: (index, question) for index, question in enumerate(questions) if question.id in answers
            }
            for answer in (answer for answer in self.predicted.answers or () if answer.question in questions_by_id):
                index, question = questions_by_id[answer.question]
                unit = "" if answer.answer == answers[answer.question] else f"answers {index}"
                description = f"“{' '.join(filter(None, (question.text, question.candidate)))}”: {answer.answer}"
                yield PredictedItem("answers", answer.confidence, not unit, unit, description)


def _match_predicted_events(predicted: Sequence[Event], expected: Sequence[Event]) -> dict[str, str]:
    """Match `predicted` to `expected`, with a fast path for a run whose input was the expected events."""
    if set(map(_get_event_key, predicted)) == set(map(_get_event_key, expected)):
        return {event.id: event.id for event in predicted}
    return match_events(predicted, expected)


def _group_context_values(labels: Labels) -> dict[tuple[str, ContextKind], list[Context]]:
    values = defaultdict(list)
    for value in labels.context or ():
        values[value.event, value.kind].append(value)
    return values
