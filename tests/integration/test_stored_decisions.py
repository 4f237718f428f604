"""Decisions in drafts: new proposals, undo, Submit, History, and drafts of format 0005."""

import pytest

from tests.support.gestures import GestureClient
from tests.support.helpers import EditorClient, QueueClient, execute_sql, export_gold, query_database
from tests.support.samples import format_links, make_document, make_graph, make_link_dicts
from whenwhy.backend.labels.schema import CausalLink
from whenwhy.backend.temporal.links import reduce_links
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.annotation.edit_log import load_history, restore_step
from whenwhy.backend.workspace.kinds import JobKind
from whenwhy.backend.workspace.predictions import find_run
from whenwhy.backend.workspace.runs.corrections import get_next_question, run_with_corrections
from whenwhy.backend.workspace.runs.runs import RunRequest
from whenwhy.backend.workspace.runs.selection import RunScope, parse_scope

TEXT = "A storm hit Cork on Monday, and roads closed, so schools shut."


def mark_word(event_id, word):
    return {"id": event_id, "text": word, "span": [TEXT.index(word), TEXT.index(word) + len(word)]}


PASSAGE_EVENTS = [mark_word(*pair) for pair in zip("abcd", ("storm", "hit", "closed", "shut"), strict=True)]


def make_proposal(order, events="abcd"):
    labels = make_graph(order, events)
    links = tuple(link.model_copy(update={"confidence": 0.9}) for link in labels.temporal)
    return labels.model_copy(update={"temporal": links})


def make_passage(order, **fields):
    return {"id": "x", "text": TEXT, "labels": {"events": PASSAGE_EVENTS, "temporal": make_link_dicts(order), **fields}}


def export_labels(cli):
    return cli("export", "--dataset", "d").lines[0]["labels"]


@pytest.fixture
def editor(import_documents, workspace):
    import_documents(make_document("x", None, "abcd"))
    import_documents({"id": "x", "labels": make_proposal("a>b b>c c>d").to_dict()}, source="run:r")
    return GestureClient(workspace)


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize(("position", "expected"), [("beside", "a>b a>c b>d c>d"), ("before", "a>c b>d c>b")])
def test_a_link_that_a_move_removed_stays_removed(editor, position, expected, is_legacy):
    editor.is_legacy = is_legacy
    editor.move_event("c", position, "b")
    editor.store_proposal(make_graph("a>b b>c c>d"))
    assert format_links(reduce_links(editor.state.labels.temporal)) == expected


def test_a_moved_event_stays_after_all_others_when_a_new_event_is_placed(editor):
    editor.move_event("a", "after", "d")
    editor.add_event("e")
    editor.store_proposal(make_proposal("a>d d>e e>c c>b", "abcde"))
    assert editor.format_order() == "b>a c>b d>e e>c"
    assert editor.state.build_view().to_dict()["decisions"]["temporal"] == make_link_dicts("b>a c>a d>a")


def test_edits_made_during_a_run_hold_in_its_result(editor):
    editor.move_event("a", "after", "b")
    editor.add_event("e")
    screen = editor.state.labels
    editor.store_proposal(make_proposal("e>a a>b b>d d>c", "abcde"))
    editor.move_event("c", "before", "a", screen)
    context = {"context": [{"event": "e", "kind": "time", "text": "Monday"}], "context_covers": ["e"]}
    assert editor.send_edit("set time", add=context) is None
    state = editor.state
    assert format_links(state.decisions.temporal) == "b>a b>c c>a" and state.labels.context[0].text == "Monday"
    assert format_links(reduce_links(state.labels.temporal)) == "b>d c>a d>c e>b"


def test_a_submit_covers_the_proposal_that_was_on_screen(cli, editor):
    editor.delete_link("c", "d")
    proposal_id = editor.state.build_view().proposal_id
    editor.store_proposal(make_proposal("c>b b>a"))
    assert editor.send_edit("submit", covers=["events", "temporal"], proposal_id=proposal_id) is None
    assert export_gold(cli) == editor.format_order() == "a>b b>c"


def test_a_cause_constrains_the_order_and_undo_restores_it(editor):
    editor.add_link("c", "b", "enables")
    assert "c>b" in editor.format_order() and not editor.state.decisions.temporal
    editor.undo_edit()
    assert (editor.format_order(), editor.state.labels.causal) == ("a>b b>c c>d", None)


def test_a_cause_does_not_change_the_order_of_gold(import_documents, workspace):
    import_documents(make_document("x", "a>b b>c"))
    editor = GestureClient(workspace, run=None)
    editor.add_link("c", "b", "enables")
    assert editor.format_order() == "a>b b>c"


@pytest.mark.parametrize("is_legacy", [False, True])
def test_another_run_is_shown_raw_after_an_undo(editor, import_documents, is_legacy):
    editor.is_legacy = is_legacy
    editor.move_event("a", "after", "d")
    editor.undo_edit()
    import_documents(make_document("x", "d>c c>b b>a a>d"), source="run:other")
    editor.run = "other"
    assert editor.format_order() == "a>d b>a c>b d>c"


def test_undo_after_a_new_proposal_shows_that_proposal(editor):
    editor.move_event("a", "after", "d")
    editor.store_proposal(make_proposal("a>d d>c c>b"))
    editor.undo_edit()
    assert editor.format_order() == "a>d c>b d>c"
    editor.redo_edit()
    assert editor.format_order() == "b>a c>b d>c"


def test_a_merged_event_passes_on_only_its_decided_links(editor):
    editor.add_event("e")
    editor.add_link("a", "d", "enables")
    editor.delete_link("c", "d")
    editor.add_link("d", "a")
    editor.merge_events("d", "e")
    decisions = editor.state.decisions
    assert (format_links(decisions.temporal), [link.key for link in decisions.causal]) == (
        "e>a",
        [("a", "e", "enables")],
    )


def test_a_submitted_graph_is_decided_and_a_new_event_is_not(editor):
    editor.move_event("c", "beside", "b")
    assert editor.submit_labels() is None
    editor.store_proposal(make_proposal("d>c c>b b>a"))
    assert (editor.format_order(), editor.state.is_submitted) == ("a>b a>c b>d c>d", True)
    editor.add_event("e")
    editor.store_proposal(make_proposal("d>e e>c c>b b>a", "abcde"))
    assert editor.format_order().startswith("a>b a>c b>d c>d") and "e" in editor.format_order()


def test_undo_after_submit_changes_the_decided_graph(editor):
    editor.move_event("a", "after", "d")
    editor.submit_labels()
    editor.undo_edit()
    editor.store_proposal(make_proposal("d>c c>b b>a"))
    assert (editor.format_order(), editor.state.is_submitted) == ("a>b b>c c>d", False)


def test_a_run_gets_decisions_as_fixed_and_refused(editor, workspace, install_scripted_engine):
    install_scripted_engine("yes", repeat=True)
    editor.move_event("c", "beside", "b")
    editor.add_link("d", "a", "enables")
    run_with_corrections(workspace, RunRequest("order/pairwise"), editor.state)
    scope = parse_scope(job_queue.acquire_job(workspace))
    assert "d>a" in format_links(scope.fixed.temporal) and format_links(scope.refused.temporal) in ("b|c", "c|b")


def test_a_guided_answer_decides_only_its_pair(editor):
    answer = make_link_dicts("d>a")
    editor.commit_labels("judge", editor.state.labels, {"temporal": make_graph("d>a a>b b>c").temporal}, decides=answer)
    assert format_links(editor.state.decisions.temporal) == "d>a"
    assert {"a", "d"} not in map(set, get_next_question(editor.state).information_gain)


@pytest.mark.parametrize("fields", [{"moved": "z"}, {"decides": make_link_dicts("a>z")}])
def test_an_unknown_event_in_a_decision_is_rejected(editor, fields):
    assert f"'{min(fields)}' names the event 'z'" in editor.send_edit("move", **fields)


def test_submit_of_only_the_decisions_is_a_partial_layer(cli, editor):
    editor.move_event("c", "beside", "b")
    editor.move_event("a", "after", "d")
    assert editor.send_edit("submit", covers=["events", "temporal"], decisions_only=["temporal"]) is None
    labels = export_labels(cli)
    assert labels["partial_layers"] == ["temporal"] and "b>d" not in format_links(labels["temporal"])
    assert {"b>a", "c>a", "d>a"} < set(format_links(labels["temporal"]).split()) and "b>d" in editor.format_order()


def test_a_proposal_on_a_passage_is_submitted_as_partial_with_its_deleted_links(cli, import_documents, workspace):
    import_documents(make_passage("a>b b>c"), source="run:r")
    editor = GestureClient(workspace)
    editor.delete_link("b", "c")
    assert editor.submit_labels() is None
    assert (export_gold(cli), export_labels(cli)["partial_layers"]) == ("a>b b|c", ["temporal"])
    assert editor.send_edit("submit", covers=["temporal"], partial_layers=[]) is None
    assert (export_gold(cli), editor.state.labels.partial_layers) == ("a>b", None)


def test_submitting_a_partial_reference_unedited_changes_nothing(cli, import_documents, workspace):
    passage = make_passage("a>b b>c a>c c|d", partial_layers=["temporal"])
    passage["labels"]["temporal"][0]["interval"] = "contains"
    import_documents(passage)
    expected = export_labels(cli)
    editor = EditorClient(workspace, run=None)
    assert editor.submit_labels() is None
    assert (export_labels(cli), editor.state.gold_status) == (expected, "gold")


def test_gold_status_follows_a_later_submit_by_another_annotator(editor, workspace):
    assert editor.state.gold_status is None
    editor.submit_labels()
    assert (editor.state.is_submitted, editor.state.gold_status) == (True, "gold")
    other = GestureClient(workspace, annotator="other")
    other.move_event("a", "after", "b")
    other.submit_labels()
    assert (editor.state.gold_status, other.state.gold_status) == ("superseded", "gold")


def test_a_submit_of_only_the_events_does_not_mark_the_graph_as_submitted(editor):
    assert editor.send_edit("submit", covers=["events"]) is None
    assert not editor.state.is_submitted


@pytest.mark.parametrize(("annotator_count", "expected"), [(1, "gold"), (2, "waiting")])
def test_gold_status_in_a_task(editor, workspace, annotator_count, expected):
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings(annotators=annotator_count))
    context_id = tasks.list_tasks(workspace)[0].context_id
    annotator = QueueClient(workspace, "one", context_id)
    annotator.advance_queue("open")
    annotator.submit_order("a>b b>c")
    assert EditorClient(workspace, run=None, annotator="one", desk=context_id).state.gold_status == expected


def restore_action(editor, action):
    """Restore the oldest step with `action`, and push the restore onto the undo stack as the editor does."""
    steps = load_history(editor.workspace, editor.state.stored)
    restore_step(editor.workspace, editor.state, next(step for step in reversed(steps) if step.action == action))
    edit = editor.state.build_view().to_dict()["last_edit"]
    editor.revision = edit["id"]
    editor.undo_stack.append((edit["id"], edit["remove"], edit["add"]))


def test_restore_removes_later_context_even_if_submitted_and_can_be_undone(import_documents, workspace):
    import_documents({"id": "x", "text": TEXT})
    editor = GestureClient(workspace, run=None)
    editor.send_edit("mark event", add={"events": [mark_word("b", "hit")]})
    expected = editor.state.labels
    context = {"context": [{"event": "b", "kind": "location", "text": "Cork"}], "context_covers": ["b"]}
    editor.send_edit("set place", add=context)
    assert editor.send_edit("submit", covers=["events", "context:b"]) is None
    submitted = editor.state.labels
    restore_action(editor, "mark event")
    assert editor.state.labels == expected and not editor.state.is_submitted
    editor.undo_edit()
    assert editor.state.labels == submitted and editor.state.build_view().last_edit is None


def test_restore_brings_back_decisions_and_unjudged_layers(editor):
    editor.move_event("a", "after", "b")
    expected = editor.state
    editor.add_link("a", "d", "blocks")
    editor.merge_events("b", "c")
    editor.submit_labels()
    submitted = editor.state
    restore_action(editor, "move")
    assert (editor.state.labels, editor.state.decisions) == (expected.labels, expected.decisions)
    editor.undo_edit()
    assert (editor.state.labels, editor.state.decisions) == (submitted.labels, submitted.decisions)


def test_a_draft_of_format_0005_gets_its_decisions_from_its_log(editor, home):
    editor.is_legacy = True
    editor.move_event("a", "after", "d")
    editor.delete_link("b", "c")
    editor.undo_edit()
    editor.commit_labels(
        "link", editor.state.labels, {"causal": (CausalLink(source="b", target="c", relation="blocks"),)}
    )
    expected = editor.state
    triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'edits'"
    for [trigger] in query_database(home / "whenwhy.db", triggers):
        execute_sql(home, f"DROP TRIGGER {trigger}")
    for table in ("drafts", "edits"):
        execute_sql(home, f"UPDATE {table} SET decisions = NULL")
    assert (editor.state.labels, editor.state.decisions) == (expected.labels, expected.decisions)
    editor.undo_edit()
    assert format_links(editor.state.decisions.temporal) == "b>a c>a d>a" and not editor.state.decisions.causal
    editor.undo_edit()
    assert (editor.format_order(), editor.state.decisions.temporal) == ("a>b b>c c>d", None)


def test_queued_edits_and_their_submit_apply_to_the_screen_that_a_run_started_from(cli, editor, workspace):
    state = editor.state
    with workspace.db.write() as session:
        scope = RunScope(document=editor.key, screen=state.labels)
        job_queue.add_job(session, JobKind.RUN, scope, run_id=find_run(session, "r").id)
    editor.store_proposal(make_proposal("d>c c>b b>a"))
    fields = {"proposal_id": state.build_view().proposal_id}
    editor.commit_labels("unlink", state.labels, {"temporal": state.labels.temporal[:2]}, **fields)
    assert editor.send_edit("submit", covers=["events", "temporal"], **fields) is None
    assert export_gold(cli) == editor.format_order() == "a>b b>c"
