"""The editor's state: an annotator's labels, overlaid on a proposal and on gold."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlmodel import Session, col, func, select

from whenwhy.backend.labels.comparison import Difference, Overlay, SourceComparison
from whenwhy.backend.labels.decisions import Decisions, record_layer
from whenwhy.backend.labels.edits import Edit
from whenwhy.backend.labels.matching import align_labels
from whenwhy.backend.labels.messages import Compact, Message, Omittable
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import GRAPH_LAYERS, LAYERS, CausalLink, Labels, Layer, TemporalLink
from whenwhy.backend.labels.units import Annotation, Unit, join_units, overlay_annotations, split_units
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation.answer_cards import Card, build_answer_cards, build_question_cards
from whenwhy.backend.workspace.annotation.context_id import WORKBENCH, ContextId, ContextKind
from whenwhy.backend.workspace.annotation.contexts import AnnotationContext, load_context
from whenwhy.backend.workspace.annotation.decision_log import DraftRecord, load_draft_record
from whenwhy.backend.workspace.annotation.proposed_graphs import (
    decode_proposal,
    get_proposal_id,
    hash_layers,
    mark_partial_graphs,
)
from whenwhy.backend.workspace.annotation.submission_status import (
    GoldStatus,
    is_held_by,
    is_screen_submitted,
    load_submission,
)
from whenwhy.backend.workspace.documents import StoredDocument, load_document
from whenwhy.backend.workspace.predictions import get_run_settings, load_latest_predictions
from whenwhy.backend.workspace.runs.selection import RunScope
from whenwhy.backend.workspace.sources import load_annotations
from whenwhy.backend.workspace.workspace import Workspace, validate_name
from whenwhy.db.tables import DraftRow, EditRow, PredictionRow, RunRow


class ComparisonView(Message):
    """An overlay of several sources' labels."""

    letters: list[tuple[str, str]]
    """Each source's name, and the letter that identifies it in `labels`."""
    labels: Compact[Overlay]


class DecisionsView(Message):
    """The pairs that the annotator has decided. `unordered` and `none` links are pairs that are ruled out."""

    temporal: tuple[Compact[TemporalLink], ...]
    causal: tuple[Compact[CausalLink], ...]
    temporal_covers: Omittable[tuple[str, ...]] = None
    """See `Decisions`."""
    causal_covers: Omittable[tuple[str, ...]] = None


class EditPatch(Message):
    """An edit that the server made, for the editor's undo stack."""

    id: str
    action: str
    revision: str | None
    """The id of the edit that it was made on top of."""
    version: int
    remove: Compact[Labels]
    add: Compact[Labels]


class EditorView(Message):
    """An `EditorState` as the editor receives it. All its labels use the event ids of `labels`."""

    layers: Omittable[tuple[Layer, ...]] = None
    """The editable layers, in a task or a review."""
    compared: Omittable[ComparisonView] = None
    """The annotators' labels, in a review."""
    differences: Omittable[list[Difference]] = None
    """The annotators' disagreements, in a review."""
    desk: str
    """The `ContextId`."""
    verdicts: dict[str, str]
    name: str
    """The document's id."""
    title: str
    document: int
    """The document's key."""
    version: int
    """The version of the text."""
    annotator: str
    position: int
    """The number of edits in the draft."""
    revision: str | None
    """The id of the draft's last edit."""
    last_edit: Omittable[EditPatch] = None
    """The draft's last edit, if it is a `restore`."""
    submitted: bool
    """Whether the screen is what the annotator submitted."""
    gold_status: GoldStatus | None
    """Whether gold holds what the annotator submitted here. It is `waiting` in a task for several annotators."""
    touched: list[str]
    """The units that the annotator has changed or submitted."""
    run: str | None
    sample: int
    proposed: list[Layer]
    """The layers of the proposal that are ready."""
    proposal_id: str
    """Identifies the graphs of the proposal. An edit returns it."""
    decisions: DecisionsView
    cards: list[Card]
    text: str
    labels: Compact[Labels]
    proposal: Compact[Labels]
    gold: Compact[Labels]


@dataclass(frozen=True)
class EditorState:
    """One annotator's view of one document, with one run's proposal."""

    stored: StoredDocument
    draft: DraftRow
    run: str | None
    sample: int
    predictions: list[Prediction]
    labels: Labels
    """The displayed labels: the annotator's units, then the proposal's decoded under `decisions`, then gold's."""
    gold: Labels
    proposal: Labels
    """The run's prediction, or as much of it as is ready."""
    decisions: Decisions
    """The pairs that the annotator has decided, with the events of `labels`."""
    record: DraftRecord
    draft_labels: Labels
    """The screen after the draft's last edit, on the current text."""
    touched: frozenset[str]
    """The units that the annotator has changed or submitted."""
    proposal_hashes: dict[str, str] = field(default_factory=dict)
    """By layer, the hash of the proposal that `labels` include."""
    earlier_screens: Sequence[Labels] = ()
    """The screens that a client can still be showing, if a proposal has arrived since. The newest is first."""
    is_submitted: bool = False
    gold_status: GoldStatus | None = None
    last_restore: Edit | None = None
    cards: Sequence[Card] = ()
    verdicts: dict[str, str] = field(default_factory=dict)
    context: AnnotationContext | None = None
    """Set in a task or a review, where `labels` are the annotator's draft, or else the context's initial labels."""

    @property
    def prediction(self) -> Prediction | None:
        return next((prediction for prediction in self.predictions if prediction.sample == self.sample), None)

    def build_view(self) -> EditorView:
        """Build the message that the editor renders."""
        events, context, restore = self.labels.events or (), self.context, self.last_restore
        comparison_view, differences = None, None
        if context and ContextId(self.draft.desk).kind is ContextKind.REVIEW:
            comparison = SourceComparison(context.annotator_labels, events)
            comparison_view = _build_comparison_view(comparison)
            differences = [] if context.is_settled and not self.verdicts else comparison.list_differences()
        return EditorView(
            layers=context.layers if context else None,
            compared=comparison_view,
            differences=differences,
            desk=self.draft.desk,
            verdicts=self.verdicts,
            name=self.stored.document.id,
            title=self.stored.document.title,
            document=self.stored.key,
            version=self.stored.version,
            annotator=self.draft.annotator,
            position=self.draft.position,
            revision=self.draft.revision,
            last_edit=EditPatch(**{name: getattr(restore, name) for name in EditPatch.model_fields})
            if restore
            else None,
            submitted=self.is_submitted,
            gold_status=self.gold_status,
            touched=sorted(self.touched),
            run=self.run,
            sample=self.sample,
            proposed=self.proposal.layers,
            proposal_id=get_proposal_id(self.proposal_hashes),
            decisions=DecisionsView(
                temporal=self.decisions.temporal or (),
                causal=self.decisions.causal or (),
                temporal_covers=self.decisions.temporal_covers,
                causal_covers=self.decisions.causal_covers,
            ),
            cards=list(self.cards),
            text=self.stored.document.text,
            labels=self.labels,
            proposal=align_labels(self.proposal, events),
            gold=align_labels(self.gold, events),
        )

    def compare_sources(self, sources: Mapping[str, Labels]) -> ComparisonView:
        """Overlay `sources`, using the ids of the displayed events."""
        return _build_comparison_view(SourceComparison(sources, self.labels.events or ()))


def _build_comparison_view(comparison: SourceComparison) -> ComparisonView:
    return ComparisonView(letters=list(comparison.letters.items()), labels=comparison.build_overlay())


def load_editor_state(
    workspace: Workspace,
    key: int,
    annotator: str,
    run: str | None = None,
    sample: int = 0,
    *,
    calls: bool = False,
    context_id: str = WORKBENCH,
) -> EditorState:
    """Load the state of the document `key` for `annotator`.

    With `calls`, the predictions include their prompts and outputs. A task or a review ignores `run` and
    `sample`.
    """
    with workspace.db.read() as session:
        stored = load_document(session, key)
        cards: Sequence[Card]
        if context_id != WORKBENCH:
            editor_state = build_context_state(session, stored, annotator, ContextId(context_id))
            cards = build_question_cards(
                stored.document.questions if editor_state.context and "answers" in editor_state.context.layers else ()
            )
        else:
            editor_state = build_workbench_state(session, stored, annotator, run, sample, calls=calls)
            cards = build_answer_cards(session, stored, editor_state.labels, editor_state.gold, editor_state.run)
        draft = editor_state.draft
        restore_query = select(EditRow.body).filter_by(client_id=draft.revision, action="restore")
        restore_body = session.exec(restore_query).first() if draft.revision else None
        return replace(
            _add_submission_status(session, editor_state),
            cards=cards,
            verdicts=load_verdicts(session, draft),
            last_restore=Edit.model_validate_json(restore_body) if restore_body else None,
        )


def _add_submission_status(session: Session, editor_state: EditorState) -> EditorState:
    """Return `editor_state` with `is_submitted` and `gold_status` set."""
    stored, draft, context, screen = editor_state.stored, editor_state.draft, editor_state.context, editor_state.labels
    submission, gold = load_submission(session, stored, draft), editor_state.gold
    if submission is None:
        return editor_state
    gold_status: GoldStatus
    if context and context.assignment and context.required_annotators > 1:
        gold_status = "waiting"
    else:
        if context and context.assignment:
            gold = load_annotations(session, [stored])[stored.key].derive_gold()
        gold_status = "gold" if is_held_by(submission, gold) else "superseded"
    is_submitted = draft.submitted
    if is_submitted and not context:
        submitted_layers = [layer for layer in GRAPH_LAYERS if layer in editor_state.touched]
        is_submitted = is_screen_submitted(screen, submission, gold) and all(
            _list_link_keys(screen, layer) == _list_link_keys(editor_state.draft_labels, layer)
            for layer in submitted_layers
        )
    return replace(editor_state, is_submitted=is_submitted, gold_status=gold_status)


def _list_link_keys(labels: Labels, layer: str) -> set[tuple[str, ...]]:
    return {link.key for link in getattr(labels, layer) or ()}


def _load_draft(session: Session, stored: StoredDocument, annotator: str, context_id: ContextId) -> DraftRow:
    """Load the annotator's draft, or return a new one that is not yet in the session."""
    query = select(DraftRow).filter_by(document_id=stored.key, annotator=annotator, desk=context_id)
    return session.exec(query).first() or DraftRow(
        document_id=stored.key,
        version=stored.version,
        annotator=validate_name("An annotator's", annotator),
        desk=context_id,
    )


def load_verdicts(session: Session, draft: DraftRow) -> dict[str, str]:
    """Load the verdicts of the draft's latest edit that has any."""
    verdicts = func.json_extract(EditRow.body, "$.verdicts")
    query = select(verdicts).where(EditRow.document_id == draft.document_id, EditRow.annotator == draft.annotator)
    latest_query = (
        query.where(EditRow.desk == draft.desk, verdicts.is_not(None)).order_by(col(EditRow.position).desc()).limit(1)
    )
    return dict(json.loads(session.exec(latest_query).first() or "{}"))


def build_context_state(
    session: Session, stored: StoredDocument, annotator: str, context_id: ContextId, *, proposed: bool = True
) -> EditorState:
    """Build the state in a task or a review. `proposed` is passed to `load_context`."""
    context = load_context(session, context_id, stored, annotator, proposed=proposed)
    draft = _load_draft(session, stored, annotator, context_id)
    labels = draft_labels = stored.parse_labels(draft.labels, draft.version)
    if not draft.position:
        labels = context.initial_labels
        if context.assignment:
            labels = mark_partial_graphs(stored, labels, GRAPH_LAYERS)
    record = load_draft_record(session, draft, draft_labels)
    return EditorState(
        stored=stored,
        draft=draft,
        run=context.run,
        sample=context.prediction.sample if context.prediction else 0,
        predictions=[context.prediction] if context.prediction else [],
        labels=labels,
        gold=context.gold,
        proposal=context.proposal,
        decisions=record.decisions.restrict_events(labels.events),
        record=record,
        draft_labels=draft_labels,
        touched=frozenset(json.loads(draft.touched)),
        context=context,
    )


def _is_edited_after(session: Session, draft: DraftRow, run: RunRow) -> bool:
    """Return whether the last edit of `draft` is newer than every prediction of `run` for its document."""
    edited = session.exec(select(EditRow.created).filter_by(client_id=draft.revision)).first()
    query = select(func.max(PredictionRow.created)).filter_by(run_id=run.id, document_id=draft.document_id)
    predicted = session.exec(query).first()
    return bool(edited and predicted and edited >= predicted)


def _exclude_units(annotation: Annotation, units: Collection[str]) -> Annotation:
    if not units:
        return annotation
    covers = split_units(annotation.labels) if annotation.covers is None else annotation.covers
    return Annotation(annotation.labels, {*covers} - {*units})


def build_workbench_state(
    session: Session,
    stored: StoredDocument,
    annotator: str,
    run_name: str | None,
    sample: int,
    *,
    calls: bool = False,
    received_layers: Sequence[Layer] = LAYERS,
) -> EditorState:
    """Build the state in the workbench. Of the run's proposal, `labels` include only `received_layers`."""
    draft = _load_draft(session, stored, annotator, WORKBENCH)
    draft_labels = stored.parse_labels(draft.labels, draft.version)
    record = load_draft_record(session, draft, draft_labels)
    annotations = load_annotations(session, [stored])[stored.key]
    own_annotations, gold = annotations.filter_by_annotator(annotator), annotations.derive_gold()
    screens = [draft_labels] if draft.position else []

    run = session.exec(select(RunRow).where(RunRow.name == run_name, RunRow.dataset_id == stored.dataset_id)).first()
    predictions = load_latest_predictions(session, run, [stored], calls=calls).get(stored.key, []) if run else []
    selected = next((prediction for prediction in predictions if prediction.sample == sample), None)
    proposal = selected.labels if selected else Labels()
    job_screens = []
    if run and (job := job_queue.get_latest_job(session, run.id)):
        scope = RunScope.model_validate_json(job.payload)
        if scope.document == stored.key:
            job_screens.append(stored.remap_labels(scope.screen, scope.version))
            proposal = proposal if selected else stored.remap_labels(job.progress.ready or proposal, scope.version)
    received = join_units(
        {unit: items for unit, items in split_units(proposal).items() if Unit(unit).layer in received_layers}
    )
    hashes = hash_layers(received)
    if run and draft.position and draft.decisions is None and _is_edited_after(session, draft, run):
        record = record.model_copy(update={"proposal_hashes": hashes})
    new_layers = {layer for layer in hashes if hashes[layer] != record.proposal_hashes.get(layer)}

    touched = set(json.loads(draft.touched))
    # A unit that an undo or a restore made unjudged stays so, until a new proposal has it.
    cleared = touched - split_units(draft_labels).keys() if touched else set()
    # If the run has failed or is unfinished, fallback labels must not appear to be its prediction.
    run_units = {
        *(get_run_settings(run).layers if run else ()),
        *(selected.statuses if selected and received_layers else ()),
    }
    own_layers = [
        layer
        for layer in GRAPH_LAYERS
        if layer not in touched
        and any(layer in (own.labels.layers if own.covers is None else own.covers) for own in own_annotations)
    ]
    held_units = set(touched)
    if any(map(record.decisions.has_layer, GRAPH_LAYERS)):
        held_units.update(layer for layer in GRAPH_LAYERS if layer in hashes.keys() - new_layers - {*own_layers})
    sources = [Annotation(screen, {"events", *held_units}) for screen in screens]
    sources += [_exclude_units(annotation, cleared) for annotation in own_annotations]
    if received.layers:
        sources.append(_exclude_units(Annotation(received), {u for u in cleared if Unit(u).layer not in new_layers}))
    for fallback in (*job_screens, *screens, gold):
        sources.append(Annotation(fallback, split_units(fallback).keys() - run_units - cleared))
    labels = overlay_annotations(*sources)

    decisions = record.decisions.restrict_events(labels.events)
    for layer in own_layers:
        if layer in labels.layers:
            decisions = record_layer(decisions, labels, layer)
    timeline_ids = {event.id for event in labels.events or () if event.is_on_timeline}
    decoded_layers = [
        layer
        for layer in GRAPH_LAYERS
        if layer in hashes
        and (layer in new_layers or layer not in held_units)
        and not (
            decisions.get_covers(layer) and layer in labels.layers and timeline_ids <= {*decisions.get_covers(layer)}
        )
    ]
    labels = decode_proposal(stored, labels, received, decisions, decoded_layers)
    if cleared:
        touched -= cleared & split_units(labels).keys()
    return EditorState(
        stored=stored,
        draft=draft,
        run=run.name if run else None,
        sample=sample,
        predictions=predictions,
        labels=labels,
        gold=gold,
        proposal=proposal,
        decisions=decisions,
        record=record,
        draft_labels=draft_labels,
        touched=frozenset(touched),
        proposal_hashes=hashes,
        earlier_screens=[*screens, *job_screens] if new_layers else [],
    )
