"""A client that makes the editor's gestures, and saves them as patches."""

from sqlmodel import select

from tests.support.helpers import EditorClient
from tests.support.samples import format_links
from whenwhy.backend.labels.edits import subtract_labels
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import CausalLink, Event, TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import restrict_links
from whenwhy.db.tables import PredictionRow, RunRow


class GestureClient(EditorClient):
    """Has undo and redo stacks of (edit id, remove, add). With `is_legacy`, it sends only the fields of format 0005."""

    def __init__(self, *arguments, is_legacy=False, **options):
        super().__init__(*arguments, **options)
        self.undo_stack, self.redo_stack, self.is_legacy = [], [], is_legacy

    def format_order(self):
        return format_links(self.state.labels.temporal)

    def send_patch(self, action, remove, add, **fields):
        fields = {} if self.is_legacy else fields
        assert self.send_edit(action, remove=remove, add=add, **fields) is None
        return (self.revision, remove, add)

    def commit_labels(self, action, before, changes, **fields):
        after = before.model_copy(update=changes)
        remove, add = subtract_labels(before, after).to_dict(), subtract_labels(after, before).to_dict()
        self.undo_stack.append(self.send_patch(action, remove, add, **fields))
        self.redo_stack.clear()
        return after

    def undo_edit(self):
        edit_id, remove, add = self.undo_stack.pop()
        self.redo_stack.append(self.send_patch("undo", add, remove, reverts=edit_id))

    def redo_edit(self):
        edit_id, remove, add = self.redo_stack.pop()
        self.undo_stack.append(self.send_patch("redo", add, remove, reverts=edit_id))

    def move_event(self, event_id, position, target_id, screen=None):
        """Put an event `before`, `after` or `beside` another."""
        screen = screen or self.state.labels
        links = restrict_links(screen.temporal or (), set(screen.event_ids) - {event_id})
        graph = TemporalGraph.from_links(links, screen.event_ids)
        earlier, later = (
            [id_ for id_ in screen.event_ids if graph.get_relation(id_, target_id) == relation]
            for relation in ("before", "after")
        )
        sources = [target_id] if position == "after" else earlier
        targets = [target_id] if position == "before" else later
        pairs = [*((id_, event_id) for id_ in sources), *((event_id, id_) for id_ in targets)]
        links = [*links, *(TemporalLink(source=source, target=target) for source, target in pairs)]
        known = {link.key: link for link in screen.temporal or ()}
        reduced = TemporalGraph.from_links(links, screen.event_ids).build_links()
        temporal = tuple(known.get(link.key, link) for link in reduced)
        return self.commit_labels("move", screen, {"temporal": temporal}, moved=event_id)

    def add_link(self, source, target, relation="before"):
        screen = self.state.labels
        is_causal = relation in ("enables", "blocks")
        layer, link_type = ("causal", CausalLink) if is_causal else ("temporal", TemporalLink)
        kept = (link for link in getattr(screen, layer) or () if {link.source, link.target} != {source, target})
        link = link_type(source=source, target=target, relation=relation)
        return self.commit_labels("link", screen, {layer: (*kept, link)})

    def delete_link(self, source, target, layer="temporal"):
        screen = self.state.labels
        kept = tuple(link for link in getattr(screen, layer) if (link.source, link.target) != (source, target))
        return self.commit_labels("unlink", screen, {layer: kept})

    def add_event(self, event_id):
        screen = self.state.labels
        events = (*screen.events, Event(id=event_id, text=f"event {event_id}"))
        return self.commit_labels("add event", screen, {"events": events})

    def merge_events(self, event_id, heir_id):
        """Remove an event. The heir takes over those of its links whose pairs it leaves unrelated."""
        screen = self.state.labels
        events = tuple(event for event in screen.events if event.id != event_id)
        ids = [event.id for event in events]

        def list_inherited(links):
            return [
                link.model_copy(update={end: heir_id})
                for link in links or ()
                for end in ("source", "target")
                if getattr(link, end) == event_id and heir_id not in (link.source, link.target)
            ]

        temporal = list(restrict_links(screen.temporal or (), ids))
        for link in list_inherited(screen.temporal):
            if TemporalGraph.from_links(temporal, ids).get_relation(link.source, link.target) == "unordered":
                temporal.append(link)
        causes = [link for link in screen.causal or () if event_id not in (link.source, link.target)]
        causal = {frozenset(link.key[:2]): link for link in (*list_inherited(screen.causal), *causes)}
        changes = {"events": events, "temporal": tuple(temporal), "causal": tuple(causal.values())}
        return self.commit_labels("merge events", screen, changes)

    def store_proposal(self, labels):
        """Store `labels` as a new attempt of the displayed run, as running it again does."""
        with self.workspace.db.write() as session:
            query = select(PredictionRow).join(RunRow).where(RunRow.name == self.run)
            latest = session.exec(query.order_by(PredictionRow.attempt.desc())).first()
            columns = latest.model_dump(exclude={"id", "created"})
            update = {"attempt": latest.attempt + 1, "body": Prediction(labels=labels).to_json()}
            session.add(PredictionRow(**columns | update))
