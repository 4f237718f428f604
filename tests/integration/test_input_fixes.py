"""Fixing a document's list or passage, and entering an edited document again."""

import pytest

from tests.support.fakes import make_order_odds
from tests.support.helpers import EditorClient
from whenwhy.backend.errors import UserError
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.labels.matching import match_events
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.text.typed_input import parse_event_list, parse_passage
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.annotation.edit_log import load_history, save_edits
from whenwhy.backend.workspace.annotation.input_fixes import apply_input_fix
from whenwhy.backend.workspace.annotation.typed_documents import add_unedited_document, is_edited_copy
from whenwhy.backend.workspace.datasets.importing import add_typed_document
from whenwhy.backend.workspace.gallery import run_on_screen
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import questions
from whenwhy.backend.workspace.runs.runs import RunRequest, list_runs
from whenwhy.backend.workspace.runs.staleness import is_run_stale

TEXT = "Ann arrived on Wednesday. The river rose. Bob cooked and Eve sang."
TREE_STEPS = ["buy a sapling", "dig a hole", "plant the tree", "water it"]
ANALYZE = RunRequest("analyze", {"context": False})


def run_jobs(workspace):
    while job := job_queue.acquire_job(workspace):
        assert Worker(workspace).run_job(job) == (JobState.DONE, None)


def run_request(editor, request):
    editor.run = run_on_screen(editor.workspace, request, editor.state)
    run_jobs(editor.workspace)


def fix_input(editor, typed_input):
    editor.revision = apply_input_fix(editor.workspace, editor.state, *typed_input).draft.revision


def list_event_names(editor):
    return [event.name for event in editor.state.labels.events]


def remove_event(editor, words):
    labels = editor.state.labels
    [event] = [event for event in labels.events if event.text == words]
    links = {
        layer: [link.to_dict() for link in getattr(labels, layer) or () if event.id in link.key]
        for layer in ("temporal", "causal")
    }
    assert not editor.send_edit("remove event", remove={"events": [event.to_dict()], **links})


@pytest.fixture
def engine(install_scripted_engine):
    order_odds = make_order_odds("Ann", "river", "Bob", "Eve", "Police")
    return install_scripted_engine(
        "yes", repeat=True, odds=lambda prompt: -9 if "cause" in prompt else order_odds(prompt)
    )


@pytest.fixture
def passage_editor(import_documents, workspace, engine):
    import_documents({"id": "x", "text": TEXT})
    editor = EditorClient(workspace, run=None)
    run_request(editor, ANALYZE)
    return editor


@pytest.fixture
def list_editor(import_documents, workspace):
    events = [{"id": event_id, "text": name} for event_id, name in zip("abcd", TREE_STEPS, strict=True)]
    import_documents({"id": "x", "title": "tree", "labels": {"events": events}})
    editor = EditorClient(workspace, run=None)
    assert not editor.replace_links(add="a>b b>c c>d") and not editor.submit_labels()
    return editor


def test_list_fix_is_one_edit_that_keeps_the_corrections(list_editor, workspace):
    position = list_editor.state.draft.position
    fix_input(list_editor, parse_event_list("a tree", "buy a sapling\nrest\ndig a deep hole\nwater it"))
    state = list_editor.state
    assert list_event_names(list_editor) == ["buy a sapling", "dig a deep hole", "water it", "rest"]
    assert (state.stored.document.title, state.draft.position) == ("a tree", position + 1)
    assert match_events(state.labels.events, state.gold.events) == {"a": "a", "b": "b", "d": "d"}
    assert load_history(workspace, state.stored)[0].action == "fix list"
    assert {link.key for link in state.labels.temporal} == {("a", "b", "before"), ("b", "d", "before")}


def test_run_after_a_list_fix_keeps_the_corrections(list_editor, install_scripted_engine):
    install_scripted_engine("yes", repeat=True, odds=make_order_odds("rest", "water", "plant", "dig", "buy"))
    fix_input(list_editor, parse_event_list("tree", "buy a sapling\nrest\ndig a deep hole\nwater it"))
    run_request(list_editor, RunRequest("order/pairwise"))
    graph = TemporalGraph.from_labels(list_editor.state.labels)
    assert [graph.get_relation(*pair) for pair in ("ab", "bd")] == ["before", "before"]


def test_title_fix_saves_no_edit(list_editor):
    revision = list_editor.revision
    fix_input(list_editor, parse_event_list("a tree", "\n".join(reversed(TREE_STEPS))))
    assert list_editor.revision == revision and list_editor.state.draft.submitted


def test_added_sentence_gets_events_and_removed_events_stay_removed(passage_editor):
    remove_event(passage_editor, "rose")
    remove_event(passage_editor, "sang")
    fix_input(passage_editor, parse_passage("", f"{TEXT.replace('cooked', 'cooked rice')} Police closed the road."))
    run_request(passage_editor, ANALYZE)
    assert list_event_names(passage_editor) == ["Ann arrived on Wednesday", "Bob cooked rice", "Police closed the road"]
    labels = passage_editor.state.labels
    assert TemporalGraph.from_labels(labels).get_relation(labels.event_ids[0], labels.event_ids[-1]) == "before"


def test_changed_event_keeps_its_id_and_gets_a_new_label(passage_editor, workspace):
    event_ids = passage_editor.state.labels.event_ids
    fix_input(passage_editor, parse_passage("", TEXT.replace("arrived on Wednesday", "left on Thursday")))
    assert passage_editor.state.labels.event_ids == event_ids
    assert list_event_names(passage_editor)[0] == "Ann left on Thursday"
    run_request(passage_editor, ANALYZE)
    assert [is_run_stale(workspace, passage_editor.state.stored, run.id) for run in list_runs(workspace)] == [
        False,
        True,
    ]


def test_deleted_sentence_loses_its_event_and_moved_sentence_keeps_it(passage_editor):
    ids_by_text = {event.text: event.id for event in passage_editor.state.labels.events}
    fix_input(passage_editor, parse_passage("", "The river rose. Bob cooked and Eve sang. Ann arrived on Wednesday."))
    assert {event.text: event.id for event in passage_editor.state.labels.events if event.span} == ids_by_text
    fix_input(passage_editor, parse_passage("", "Bob cooked and Eve sang. Ann arrived on Wednesday."))
    assert sorted(event.text for event in passage_editor.state.labels.events) == ["arrived", "cooked", "sang"]


def test_bridge_over_a_deleted_event_is_not_the_persons_decision(passage_editor):
    fix_input(passage_editor, parse_passage("", TEXT.replace("The river rose. ", "")))
    state = passage_editor.state
    assert TemporalGraph.from_labels(state.labels).get_relation(*state.labels.event_ids[:2]) == "before"
    assert not state.decisions.temporal and not state.decisions.causal


def test_fix_made_on_an_outdated_text_is_refused(passage_editor, workspace):
    outdated_state = passage_editor.state
    fix_input(passage_editor, parse_passage("", f"Then {TEXT}"))
    with pytest.raises(UserError, match="changed in another tab"):
        apply_input_fix(workspace, outdated_state, *parse_passage("", f"So {TEXT}"))


@pytest.mark.parametrize("method", ["qa/paired", "qa/tag-eqa"])
def test_answers_from_the_old_text_are_stale_until_asked_again(passage_editor, workspace, method):
    def list_answers():
        run_jobs(workspace)
        return passage_editor.state.cards[0].answers

    request, state = RunRequest(method), passage_editor.state
    questions.ask_new_question(workspace, request, state.stored, state.labels, "Did Ann arrive before the river rose?")
    assert not any(answer.stale for answer in list_answers())
    fix_input(passage_editor, parse_passage("", TEXT.replace("arrived on Wednesday", "left on Thursday")))
    stale_count = sum(answer.stale and answer.text_changed for answer in list_answers())
    assert stale_count == {"qa/paired": 1, "qa/tag-eqa": 6}[method]  # three cells read only the graph
    state = passage_editor.state
    questions.ask_again(workspace, request, state.stored, state.labels, stale=[state.cards[0].id])
    assert not any(answer.stale for answer in list_answers())


def test_none_link_does_not_change_the_graph_that_answers_read(passage_editor, workspace):
    state = passage_editor.state
    questions.ask_new_question(workspace, RunRequest("qa/tag-eqa"), state.stored, state.labels, "Did Ann arrive?")
    run_jobs(workspace)
    source, target, *_ = state.labels.event_ids
    assert not passage_editor.send_edit(add={"causal": [{"source": source, "target": target, "relation": "none"}]})
    assert not any(answer.stale for answer in passage_editor.state.cards[0].answers)


def test_starting_anew_skips_every_edited_copy(workspace):
    document, labels = parse_event_list("tree", "\n".join(TREE_STEPS))
    stored, keys = add_typed_document(workspace, document, labels), set()
    for number in range(3):
        assert not is_edited_copy(workspace, stored, document, "me")
        assert add_unedited_document(workspace, document, labels, "me").key == stored.key
        edit = {"id": f"edit{number}", "action": "link", "add": {"temporal": [{"source": "e1", "target": "e2"}]}}
        assert not save_edits(workspace, stored.key, "me", [edit])
        assert is_edited_copy(workspace, stored, document, "me")
        assert not is_edited_copy(workspace, stored, document, "other")
        keys.add(stored.key)
        stored = add_unedited_document(workspace, document, labels, "me")
    assert len(keys) == 3
