"""The `analyze` method: finds a passage's events, order, causes and context in one run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.predictions import Call, Prediction, Status
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods import base
from whenwhy.backend.methods.base import Item, Method, ModelRole, Session
from whenwhy.backend.methods.causal import pairwise as causal
from whenwhy.backend.methods.context import t5
from whenwhy.backend.methods.events import verbs
from whenwhy.backend.methods.order import pairwise as order

_STAGES: dict[str, Method[Any]] = {
    "Finding events": verbs.METHOD,
    "Ordering the events": order.METHOD,
    "Finding causes": causal.METHOD,
    "Finding times and places": t5.METHOD,
}


class Options(base.Options):
    """The optional stages, and the context model."""

    causes: bool = Field(True, description="Find the causal graph")
    context: bool = Field(True, description="Find times and places")
    context_model: str = Field("", description="The model for times and places; empty for the default")

    @property
    def skipped_layers(self) -> tuple[str, ...]:
        is_enabled = {"causal": self.causes, "context": self.context}
        return tuple(layer for layer in is_enabled if not is_enabled[layer])


def _select_stage_model(stage: Method[Any], session: Session[Options]) -> str | None:
    """Return the model for `stage`, or None for the run's own. A model fine-tuned for order does not find causes."""

    def get_default_model(role: ModelRole) -> str:
        assert session.default_model
        return str(session.memo.setdefault(f"{role} model", session.default_model(role)))

    if stage.model == "context":
        return session.options.context_model or get_default_model("context")
    return get_default_model("scorer") if stage.model == "scorer" and session.engine(None).traits.get("task") else None


def _create_stage_session(stage: Method[Any], model: str | None, session: Session[Options]) -> Session[Any]:
    return replace(session, options=stage.options(), engine=lambda other: session.engine(other or model))


def _analyze_item(item: Item, session: Session[Options]) -> Prediction:
    """Run each stage in sequence. Fixed events are used unchanged, and fixed links constrain each graph."""
    labels, messages = Labels(events=item.fixed.events), []
    calls: list[Call] = []
    models: dict[str, str] = {}
    statuses: dict[str, Status] = {}
    for stage_title, stage in _STAGES.items():
        [layer] = stage.writes
        if layer in labels.layers or layer in session.options.skipped_layers:
            continue
        session.deliver(stage_title, labels)
        try:
            stage.require(item.document, labels)
        except UserError as error:
            has_too_many_events = len(labels.event_ids) > order.MAX_EVENTS
            if has_too_many_events:
                statuses[layer] = "too_long"
            if has_too_many_events or (layer == "temporal" and labels.events):
                messages.append(str(error))
            continue
        model = _select_stage_model(stage, session)
        stage_session = _create_stage_session(stage, model, session)
        [prediction] = stage.predict([replace(item, labels=stage.select_read_layers(labels))], stage_session)
        field_names = (layer, "context_covers") if layer == "context" else (layer,)
        labels = labels.model_copy(update={name: getattr(prediction.labels, name) for name in field_names})
        statuses |= prediction.statuses or {layer: prediction.status}
        calls += prediction.calls
        messages.append(prediction.message or "")
        if model:
            models[layer] = model
    return Prediction(
        labels=labels,
        status=next((status for status in statuses.values() if status != "ok"), "ok"),
        message=" ".join(filter(None, messages)) or None,
        statuses=statuses,
        notes={"models": models} if models else {},
        calls=tuple(calls),
    )


def predict(items: Sequence[Item], session: Session[Options]) -> list[Prediction]:
    """Run all the stages on each item."""
    return [_analyze_item(item, session) for item in items]


METHOD = Method(
    name="analyze",
    title="Events, order, causes, times and places",
    summary="Finds a passage's events, then their order, causes, times and places. It keeps your corrections.",
    options=Options,
    predict=predict,
    writes=("events", "temporal", "causal", "context"),
    reads=(),
    require=verbs.require_passage,
    prompts=tuple(name for stage in _STAGES.values() for name in stage.prompts),
    model="order",
    keeps=("events", "temporal", "causal"),
    default=True,
)
