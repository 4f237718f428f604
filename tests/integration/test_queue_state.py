"""Flags, edits after Submit, and annotator counts in task queues."""

import pytest

from tests.integration.test_tasks import create_task  # noqa: F401
from tests.support.helpers import export_gold
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.annotation import assignments, review, tasks
from whenwhy.backend.workspace.annotation.assignments import clear_flag, list_flags

# ruff: noqa: F811


def get_flags(workspace):
    return {item.id: item.flags for item in review.list_review_items(workspace, "d", {}) if item.flags}


def test_flags_survive_when_skipped_documents_go_to_another_annotator(create_task, workspace):
    first, second = create_task("first", "second")
    first.advance_queue("open")
    for _ in range(3):
        first.advance_queue("flag", "unclear")
        first.advance_queue("skip")
    assert first.advance_queue("skipped") == "x"
    assert second.advance_queue("open") == "y"
    second.submit_order("a>b")
    assert first.submit_order("a>b") is None
    assert get_flags(workspace) == {name: {"first": "unclear"} for name in "xyz"}


def test_late_flag_is_saved_on_a_document_that_was_reassigned(create_task, workspace):
    first, second, third = create_task("first", "second", "third")
    for annotator in (first, second, third):
        annotator.advance_queue("open")
    prefetched_key = first.status.upcoming
    assert first.submit_order("a>b") is None
    assignments.advance_queue(workspace, first.context_id, "first", "flag", prefetched_key, "late")
    assert get_flags(workspace) == {"y": {"first": "late"}}


def test_late_flag_is_saved_in_a_closed_task(create_task, workspace):
    (annotator,) = create_task("first")
    annotator.advance_queue("open")
    tasks.close_task(workspace, "t")
    assert annotator.advance_queue("flag", "late") is None
    assert get_flags(workspace) == {"x": {"first": "late"}}


def test_flag_on_a_document_that_was_never_assigned_is_refused(create_task, workspace):
    first, _ = create_task("first", "second")
    first.advance_queue("open")
    with pytest.raises(UserError, match="never in your queue"):
        assignments.advance_queue(workspace, first.context_id, "second", "flag", first.status.document, "unclear")


def test_empty_comment_does_not_clear_a_flag(create_task, workspace):
    (annotator,) = create_task("first")
    annotator.advance_queue("open"), annotator.advance_queue("flag", "unclear"), annotator.advance_queue("flag", " ")
    assert get_flags(workspace) == {"x": {"first": "unclear"}}


def test_curator_clears_only_the_comment_that_was_listed(create_task, workspace):
    (annotator,) = create_task("first")
    annotator.advance_queue("open"), annotator.advance_queue("flag", "unclear")
    [stale_flag] = list_flags(workspace, annotator.status.document)
    annotator.advance_queue("flag", "offensive")
    with pytest.raises(UserError, match="changed its comment"):
        clear_flag(workspace, stale_flag)
    clear_flag(workspace, *list_flags(workspace, annotator.status.document))
    assert get_flags(workspace) == {}


def test_document_edited_after_submit_returns_before_the_queue_ends(cli, create_task):
    (annotator,) = create_task("first")
    annotator.advance_queue("open"), annotator.submit_order("a>b"), annotator.advance_queue("back")
    link = annotator.state.labels.temporal[0]
    assert annotator.editor.send_edit(remove={"temporal": [link.to_dict()]}) is None
    assert annotator.advance_queue("skip") == "y"
    assert (annotator.status.submitted, annotator.status.left) == (0, 3)
    assert [annotator.submit_order("a>b"), annotator.submit_order("a>b")] == ["z", "x"]
    assert export_gold(cli) == "a>b"
    assert annotator.submit_order("b>a") is None
    assert (annotator.status.submitted, annotator.status.left) == (3, 0)


def test_each_layer_keeps_the_annotator_count_of_its_own_task(cli, create_task, workspace):
    def submit_causes(annotator):
        annotator.advance_queue("open")
        assert annotator.editor.send_edit("submit", covers=["causal"]) is None
        labels = cli("export", "--dataset", "d").lines[0]["labels"]
        return export_gold(cli), labels.get("causal"), review.list_review_items(workspace, "d", {})[0].state

    (order_annotator,) = create_task("first")
    order_annotator.advance_queue("open"), order_annotator.submit_order("c>b")
    second, third = create_task("second", "third", name="causes", layers=("causal",), annotators=2)
    assert submit_causes(second) == ("c>b", None, "waiting")
    assert submit_causes(third) == ("c>b", [], "agreed")
