"""Using a user's corrections: a method's input labels, a rerun that keeps them, and the next guided question."""

import json
from typing import Any, Literal

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.decisions import Decisions, is_ruled_out, list_cause_links
from whenwhy.backend.labels.schema import GRAPH_LAYERS, Document, FrozenModel, Labels, TemporalLink
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.base import Item, Method
from whenwhy.backend.methods.order.guidance import Guidance, compute_guidance
from whenwhy.backend.methods.runner import MethodRequest, run_method
from whenwhy.backend.temporal.builder import OrderBuilder
from whenwhy.backend.temporal.links import reduce_links
from whenwhy.backend.workspace.annotation.editor_state import EditorState
from whenwhy.backend.workspace.runs.runs import RunRequest, start_on_screen
from whenwhy.backend.workspace.workspace import Workspace

_EVENT_METHOD = "events/verbs"


def get_input_labels(method: Method[Any], editor_state: EditorState) -> Labels:
    """Return the labels on screen, with the passage's events added if `method` reads events and there are none.

    A draft from which the annotator removed every event is returned unchanged.
    """
    document, labels = editor_state.stored.document, editor_state.labels
    needs_events = "events" in method.reads and "events" not in method.writes
    were_events_removed = editor_state.draft.position > 0 and labels.events is not None
    if labels.events or not needs_events or not document.text or were_events_removed:
        return labels
    return labels.model_copy(update={"events": _find_events(document).events})


def _find_events(document: Document) -> Labels:
    """Run the rule-based event method in this process, so that the next run can be queued with its result."""
    [[result]] = run_method(MethodRequest(find_method(_EVENT_METHOD)), [Item(document, Labels())])
    return result.prediction.labels


class PairAnswer(FrozenModel):
    """A user's answer to a guided question."""

    source: str
    target: str
    relation: Literal["before", "simultaneous", "unordered", "unsure"]


def get_next_question(editor_state: EditorState, verdict: PairAnswer | None = None) -> Guidance:
    """Return the guidance after `verdict`. No model is called and nothing is stored: the editor saves the edit."""
    if verdict and len({verdict.source, verdict.target} & {*editor_state.labels.event_ids}) < 2:
        raise UserError("That question is about an event that is no longer here.")
    answer = {json.dumps([verdict.source, verdict.target]): verdict.relation} if verdict else None
    prediction = editor_state.prediction if editor_state.proposal.temporal is not None else None
    decisions = editor_state.decisions
    return compute_guidance(
        editor_state.labels,
        editor_state.verdicts,
        prediction,
        answer,
        decided=decisions.list_links("temporal"),
        causes=decisions.causal or (),
    )


def _list_fixed_order(decisions: Decisions) -> tuple[TemporalLink, ...]:
    """Return the decided order, with each decided cause before its effect where that order allows it."""
    builder = OrderBuilder(decisions.event_ids, decisions.temporal or (), decisions.build_graph().unordered)
    builder.add_links(list_cause_links(decisions))
    return reduce_links(list({link.key: link for link in builder.links}.values()))


def run_with_corrections(workspace: Workspace, request: RunRequest, editor_state: EditorState) -> str:
    """Start a run that gets the user's decisions: related pairs as `fixed`, and those ruled out as `refused`."""
    screen, decisions = editor_state.labels, editor_state.decisions
    kept_layers = find_method(request.method).keeps
    fixed: dict[str, Any] = {}
    refused: dict[str, Any] = {}
    for layer in (layer for layer in GRAPH_LAYERS if layer in kept_layers):
        links = decisions.list_links(layer)
        refused[layer] = tuple(filter(is_ruled_out, links)) or None
        related = _list_fixed_order(decisions) if layer == "temporal" else [k for k in links if not is_ruled_out(k)]
        fixed[layer] = related or None
    # Events that nobody has touched and gold does not have are only an earlier proposal.
    has_own_events = editor_state.draft.position or editor_state.gold.events or any(fixed.values())
    events = screen.events if "events" not in kept_layers or has_own_events else None
    return start_on_screen(
        workspace,
        request,
        editor_state.stored,
        screen,
        fixed=Labels.model_validate({"events": events or None, **fixed}),
        refused=Labels.model_validate(refused),
    )
