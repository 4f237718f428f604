"""Annotation tasks: assignment, isolation, queue order and adjudication."""

import json

import pytest

from tests.support.helpers import EditorClient, QueueClient, export_gold
from tests.support.samples import FLOOD, make_document
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.annotation import assignments, review, tasks
from whenwhy.backend.workspace.annotation.edit_log import load_history, restore_step
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document


@pytest.fixture
def create_task(import_documents, workspace):
    import_documents(*(make_document(name, "a>b b>c") for name in "xyz"))
    import_documents(*(make_document(name, "a>c c>b") for name in "xyz"), source="run:r")

    def create_clients(*annotators, name="t", **settings):
        tasks.create_task(workspace, name, "d", tasks.TaskSettings(**settings))
        return [
            QueueClient(workspace, annotator, tasks.list_tasks(workspace)[0].context_id) for annotator in annotators
        ]

    return create_clients


def test_gold_requires_the_annotator_count_and_agreement(cli, create_task, workspace):
    first, second = create_task("one", "two", annotators=2, run="r")
    assert first.advance_queue("open") == second.advance_queue("open") == "x"
    assert first.submit_order() == "y" and export_gold(cli) is None and export_gold(cli, 1) == "a>b b>c"
    assert second.submit_order("a>c c>b a>b") == "y" and export_gold(cli) == "a>c c>b"
    first.submit_order("c>b"), second.submit_order("b>c"), first.submit_order()
    assert export_gold(cli, 1) == "a|b a|c"
    assert [item.state for item in review.list_review_items(workspace, "d", {})] == ["agreed", "differs", "waiting"]
    assert [
        (statistics.submitted, statistics.assisted, statistics.unchanged)
        for statistics in review.compute_annotator_statistics(workspace, "d")
    ] == [
        (3, 3, 2),
        (2, 2, 1),
    ]


def test_assignments_do_not_exceed_the_annotator_count(create_task, monkeypatch):
    first, second, third, fourth = create_task("one", "two", "three", "four")
    assert [annotator.advance_queue("open") for annotator in (first, second, third, fourth)] == ["x", "z", "y", None]
    assert fourth.status.held == 3
    assert first.submit_order("a>b") is None  # their prefetched document went to an annotator who had none
    monkeypatch.setattr(assignments, "HOLD_SECONDS", -1)
    assert fourth.advance_queue() == "y"


def test_queue_position_follows_skip_back_and_reload(create_task, workspace):
    (first,) = create_task("one")
    first.advance_queue("open"), first.advance_queue("flag", "Two readings")
    assert [
        first.advance_queue("skip"),
        first.submit_order("a>b"),
        first.advance_queue("back"),
        first.advance_queue("back"),
    ] == ["y", "z", "y", "x"]
    assert (first.status.comment, first.status.can_go_back, first.status.left) == ("Two readings", False, 1)
    assert QueueClient(workspace, "one", first.context_id).advance_queue("open") == "z"
    assert [
        first.advance_queue("skip"),
        first.submit_order("b>a"),
        first.advance_queue("skipped"),
        first.submit_order("b>c"),
    ] == ["z", None, "x", None]
    assert review.list_review_items(workspace, "d", {})[0].flags == {"one": "Two readings"}


def test_blind_task_view_leaks_no_labels(import_documents, create_task, workspace):
    (assisted,) = create_task("one", run="r", name="assisted")
    assisted.advance_queue("open"), assisted.submit_order()
    (blind,) = create_task("one")
    blind.advance_queue("open")
    view = (
        load_editor_state(workspace, blind.status.document, "one", "r", context_id=blind.context_id)
        .build_view()
        .to_dict()
    )
    assert "before" not in json.dumps(view) and not view["run"] and not view["gold"] and not view["proposal"]
    assert not {"a", "b", "c"} & {event["id"] for event in view["labels"]["events"]}

    import_documents(FLOOD, dataset="news")
    tasks.create_task(workspace, "all", "news", tasks.TaskSettings(layers=("events", "causal", "context", "answers")))
    reader = QueueClient(workspace, "one", tasks.list_tasks(workspace)[0].context_id)
    reader.advance_queue("open")
    view = reader.state.build_view().to_dict()
    assert view["labels"] == {"events": [], "causal": [], "partial_layers": ["causal"]}
    assert [sorted(card) for card in view["cards"]] == [["flags", "id", "text"]] * 2


def test_task_rejects_other_layers_documents_and_annotators(create_task, workspace):
    first, other = create_task("one", "other", people=("one",))
    first.advance_queue("open")
    assert "events layer is not part" in first.editor.send_edit(add={"events": [{"id": "n", "text": "new"}]})
    assert "events layer is not part" in first.editor.send_edit("submit", covers=["events", "temporal"])
    with pytest.raises(UserError, match="not in your queue"):
        load_editor_state(workspace, find_document(workspace, "d", "z").key, "one", context_id=first.context_id)
    with pytest.raises(UserError, match="not yours"):
        other.advance_queue("open")
    tasks.close_task(workspace, "t")
    with pytest.raises(UserError, match="closed"):
        first.advance_queue()


def test_queue_is_sorted_by_uncertainty_or_disagreement(import_documents, create_task):
    proposals = [make_document(name, "a>c c>b") for name in "xyz"]
    for proposal, confidence in zip(proposals, (0.9, 0.99, 0.6), strict=True):
        proposal["labels"]["temporal"][0]["confidence"] = confidence
    proposals[1]["labels"]["temporal"].pop()
    for settings, message in (({"order": "doubt"}, "no confidences"), ({"order": "disagreement"}, "two runs")):
        with pytest.raises(UserError, match=message):
            create_task(**settings)
    import_documents(*proposals, source="run:s")
    (first,) = create_task("one", order="doubt", run="s")
    assert [first.advance_queue("open"), first.advance_queue("skip"), first.advance_queue("skip")] == ["z", "x", "y"]
    assert create_task("one", name="u", order="disagreement")[0].advance_queue("open") == "y"


def test_an_adjudication_is_gold_and_any_state_can_be_restored(cli, create_task, workspace):
    first, second = create_task("one", "two", annotators=2)
    for annotator, order in ((first, "c>a a>b"), (second, "c>b b>a")):
        annotator.advance_queue("open"), annotator.submit_order(order)
    stored = find_document(workspace, "d", "x")
    curator = EditorClient(workspace, run=None, desk=review.find_review_context_id(workspace, stored))
    (difference,) = curator.state.build_view().to_dict()["differences"]
    assert len(curator.state.labels.temporal) == 2 and export_gold(cli) == "c>a c>b"
    assert curator.send_edit(add={"temporal": difference["options"][1]["items"]}) is None
    assert curator.send_edit("submit", covers=["temporal"]) is None and export_gold(cli) == "b>a c>a c>b"
    assert review.list_review_items(workspace, "d", {})[0].state == "settled"
    assert cli("agreement", "--dataset", "d", "--json").get_metric("temporal.closure_f1") == pytest.approx(2 / 3)

    steps = load_history(workspace, stored)
    assert [(step.who, step.action) for step in steps[::-1]][:4] == [
        ("", "reference"),
        ("one", "start"),
        ("one", "edit"),
        ("one", "submit"),
    ]
    assert "+ “event c” before “event a”" in steps[-3].change
    for step, order in ((steps[-3], "a>b c>a"), (steps[-1], "a>b b>c")):
        restore_step(workspace, curator.state, step)
        curator.revision = curator.state.draft.revision
        assert export_gold(cli) != order
        assert curator.send_edit("submit", covers=["temporal"]) is None and export_gold(cli) == order

    first.advance_queue("back"), first.submit_order("b>a")
    # A later submission reopens the review.
    assert review.list_review_items(workspace, "d", {})[0].state == "differs"


def test_anchoring_bias_uses_documents_annotated_under_both_conditions(create_task, workspace):
    (assisted,), (blind,) = create_task("one", run="r"), create_task("two", name="blind")
    assisted.advance_queue("open"), assisted.submit_order(), assisted.submit_order("b>a")
    blind.advance_queue("open"), blind.submit_order("a>c b>c")
    bias_by_condition, are_same_documents = review.compute_anchoring_bias(workspace, "d", "r")
    assert are_same_documents and {
        condition: bias.metrics["temporal.f1"].value for condition, bias in bias_by_condition.items()
    } == {
        "blind": 0.5,
        "assisted": 1,
    }
