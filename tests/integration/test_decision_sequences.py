"""Decisions hold through seeded random sequences of gestures, undos and runs."""

import random
from itertools import combinations, pairwise, permutations

import pytest

from tests.support.gestures import GestureClient
from tests.support.samples import make_document
from whenwhy.backend.labels.schema import CausalLink, Labels, TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.workspace.annotation.edit_log import load_history

STEP_COUNT = 40
OPERATIONS = (
    *("move_event", "move_event", "add_link", "delete_link", "answer_question", "add_cause", "delete_cause"),
    *("add_event", "merge_events", "undo_edit", "undo_edit", "redo_edit", "store_proposal", "store_proposal"),
)


def list_relations(labels):
    """Return the relation of each pair, keyed by its sorted ids."""
    graph = TemporalGraph.from_links(labels.temporal or (), labels.event_ids)
    return {pair: graph.get_relation(*pair) for pair in combinations(sorted(labels.event_ids), 2)}


def get_causes(labels, pair):
    return {link.key for link in labels.causal or () if {link.source, link.target} == {*pair}}


class DecisionModel:
    """Makes random operations, and tracks the decided pairs independently of the server."""

    def __init__(self, client, seed):
        self.client, self.random = client, random.Random(seed)
        self.order, self.causes = {}, {}
        self.undo_stack, self.redo_stack = [], []
        self.state = client.state
        self.proposal_count = self.added_count = 0

    def take_snapshot(self):
        return (dict(self.order), dict(self.causes), self.state, self.proposal_count)

    def sample_pair(self):
        return self.random.sample(self.state.labels.event_ids, 2)

    def record_gesture(self, after, pairs=(), cause_pair=None):
        """Expect `pairs` as they are in `after`. An earlier decision lapses only if the gesture visibly changed it."""
        self.undo_stack.append(self.take_snapshot())
        self.redo_stack.clear()
        relations = list_relations(after)
        self.order = {
            pair: relation
            for pair, relation in self.order.items()
            if relations.get(pair, "") in (relation, "unordered")
        }
        self.order |= {tuple(sorted(pair)): relations[tuple(sorted(pair))] for pair in pairs}
        self.causes = {pair: keys for pair, keys in self.causes.items() if {*pair} <= {*after.event_ids}}
        if cause_pair:
            self.causes[tuple(sorted(cause_pair))] = get_causes(after, cause_pair)

    def has_cycle(self):
        return None in list_relations(self.state.labels).values()

    def move_event(self):
        if self.has_cycle():
            return
        event_id, target_id = self.sample_pair()
        after = self.client.move_event(event_id, self.random.choice(("before", "after", "beside")), target_id)
        old = list_relations(self.state.labels)
        changed = [pair for pair, relation in list_relations(after).items() if relation != old[pair]]
        self.record_gesture(after, [pair for pair in changed if event_id in pair])

    def add_link(self):
        pairs = [pair for pair, relation in list_relations(self.state.labels).items() if relation == "unordered"]
        if pairs and not self.has_cycle():
            pair = self.random.sample(self.random.choice(pairs), 2)
            self.record_gesture(self.client.add_link(*pair, self.random.choice(("before", "simultaneous"))), [pair])

    def delete_link(self):
        if not self.state.labels.temporal:
            return
        link = self.random.choice(self.state.labels.temporal)
        after, pair = self.client.delete_link(link.source, link.target), tuple(sorted(link.key[:2]))
        is_deleted = list_relations(after)[pair] == "unordered"
        self.record_gesture(after, [pair] if is_deleted else [])
        if is_deleted:  # The person's own links could put the pair back, so those of its ends may lapse.
            relations = list_relations(after)
            self.order = {k: value for k, value in self.order.items() if relations[k] == value or not {*k} & {*pair}}

    def answer_question(self):
        decided = self.state.decisions.build_graph()
        source, target = self.sample_pair()
        if decided.is_judged(source, target) or "unordered" in self.order.values():
            return
        self.client.commit_labels("judge", self.state.labels, {}, decides=[{"source": source, "target": target}])
        self.undo_stack.append(self.take_snapshot())
        self.redo_stack.clear()
        self.order[min(source, target), max(source, target)] = "before" if source < target else "after"

    def add_cause(self):
        pair = self.sample_pair()
        self.record_gesture(self.client.add_link(*pair, self.random.choice(("enables", "blocks"))), cause_pair=pair)
        if get_causes(self.state.labels, pair) == self.causes[tuple(sorted(pair))]:  # the patch was empty
            self.causes = self.undo_stack[-1][1].copy()

    def delete_cause(self):
        if self.state.labels.causal:
            pair = self.random.choice(self.state.labels.causal).key[:2]
            self.record_gesture(self.client.delete_link(*pair, "causal"), cause_pair=pair)

    def add_event(self):
        self.added_count += 1
        self.record_gesture(self.client.add_event(f"n{self.added_count}"))

    def merge_events(self):
        if len(self.state.labels.events) > 4 and not self.has_cycle():
            after = self.client.merge_events(*self.sample_pair())
            self.record_gesture(after)
            self.causes = {pair: keys for pair, keys in self.causes.items() if get_causes(after, pair) == keys}

    def revert_edit(self, source_stack, target_stack, revert):
        if not source_stack:
            return
        target_stack.append(self.take_snapshot())
        self.order, self.causes, expected, proposal_count = source_stack.pop()
        revert()
        state = self.client.state
        for layer in ("temporal", "causal"):
            assert getattr(state.decisions, layer) == getattr(expected.decisions, layer)
            if proposal_count == self.proposal_count:
                assert set(getattr(state.labels, layer) or ()) == set(getattr(expected.labels, layer) or ())

    def undo_edit(self):
        self.revert_edit(self.undo_stack, self.redo_stack, self.client.undo_edit)

    def redo_edit(self):
        self.revert_edit(self.redo_stack, self.undo_stack, self.client.redo_edit)

    def store_proposal(self):
        """Propose a random chain with extra links, which may close cycles."""
        ids = self.random.sample(self.state.labels.event_ids, len(self.state.labels.events))
        pairs = [*pairwise(ids), *self.random.sample(list(permutations(ids, 2)), 2)]
        temporal = [TemporalLink(source=a, target=b, confidence=self.random.random()) for a, b in dict.fromkeys(pairs)]
        causal = [
            CausalLink(source=a, target=b, relation="enables", confidence=self.random.random())
            for a, b in self.random.sample(list(combinations(ids, 2)), 3)
        ]
        self.client.store_proposal(Labels(events=self.state.labels.events, temporal=temporal, causal=causal))
        self.proposal_count += 1

    def check_invariants(self):
        self.state = self.client.state
        labels, decisions = self.state.labels, self.state.decisions
        relations = list_relations(labels)
        assert {pair: relations[pair] for pair in self.order} == self.order
        assert {pair: get_causes(labels, pair) for pair in self.causes} == self.causes
        assert all(map(TemporalGraph.from_labels(labels).confirms_link, decisions.temporal or ()))
        assert not (self.has_cycle() and (decisions.temporal or decisions.causal))


@pytest.mark.parametrize("seed", range(8))
def test_every_decided_pair_holds_and_the_screen_has_no_cycle(import_documents, workspace, seed):
    import_documents(make_document("x", "a>b b>c c>d d>e e>f"), source="run:r")
    model = DecisionModel(GestureClient(workspace), seed)
    for _ in range(STEP_COUNT):
        getattr(model, model.random.choice(OPERATIONS))()
        model.check_invariants()
    model.add_event()
    state = model.client.state
    latest = load_history(workspace, state.stored)[0]
    assert (latest.labels, latest.decisions) == (state.draft_labels, state.decisions)
