"""Event detection, causal links, and the `analyze` method."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fakes import make_order_odds
from tests.support.helpers import EditorClient
from tests.support.samples import T5_MODEL
from whenwhy.backend.errors import UserError
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.methods.events.verbs import find_events
from whenwhy.backend.workspace import job_queue
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import questions
from whenwhy.backend.workspace.runs.corrections import run_with_corrections
from whenwhy.backend.workspace.runs.runs import RunRequest

TEXT = "Rain fell on Leeds. The river rose. A wall stopped the flood. People cheered."
ORDER = ("Rain", "river", "wall", "People")


def get_odds(prompt):
    if "cause or prevent" in prompt:
        return 3 if prompt.endswith('"river rose"?') else -3
    causal_odds = 9 if '"Rain fell on Leeds" directly cause' in prompt else 0
    return causal_odds + make_order_odds(*ORDER)(prompt)


def format_links_by_text(labels, layer):
    """Links by their events' texts."""
    text = {event["id"]: event["text"] for event in labels["events"]}
    return {f"{text[link['source']]} {link['relation']} {text[link['target']]}" for link in labels[layer]}


@pytest.fixture
def run_jobs(workspace):
    def run_queued_jobs(watch=None):
        while job := job_queue.acquire_job(workspace):
            assert Worker(workspace).run_job(job, watch) == (JobState.DONE, None)

    return run_queued_jobs


@pytest.fixture
def editor(import_documents, workspace, install_scripted_engine, run_jobs):
    install_scripted_engine("location: Leeds", repeat=True, odds=get_odds)
    import_documents({"id": "x", "text": TEXT})
    editor = EditorClient(workspace, run=None)
    editor.run = run_with_corrections(workspace, RunRequest("analyze", {"context": False}), editor.state)
    return editor


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The river rose.", [("rose", "river rose")]),
        ("Officials in Oslo had not closed the port.", [("closed", "Officials had not closed the port")]),
        ("Ann was tired and gave up.", [("tired", "Ann was tired"), ("gave up", "Ann gave up")]),
        ("👩‍🔬 She didn’t want to leave.", [("want", "She didn’t want to leave")]),
        (
            "Measles spread. An explosion followed.",
            [("spread", "Measles spread"), ("explosion",) * 2, ("followed", "explosion followed")],
        ),
        ("A red door.", []),
    ],
)
def test_events_and_their_labels(text, expected):
    assert [(text[start:end], label) for (start, end), label in find_events(text)] == expected


@given(
    st.lists(
        st.sampled_from(
            ["was", "to", "go", "not", "the", "crash", "in", "Al", "'s", ",", ".", "up", "happy", "\n", "who"]
        )
    )
)
def test_events_never_overlap_and_always_have_a_label(words):
    events = list(find_events(" ".join(words)))
    ends = [end for span, _ in events for end in span]
    assert ends == sorted(ends) and all(label.strip() for _, label in events)


def test_enabling_links_follow_order_and_blocking_links_need_not(editor, run_jobs):
    run_jobs()
    labels = editor.state.labels.to_dict()
    assert format_links_by_text(labels, "temporal") == {
        "fell before rose",
        "rose before stopped",
        "stopped before cheered",
    }
    assert format_links_by_text(labels, "causal") == {
        "fell enables rose",
        "fell enables stopped",
        "stopped blocks rose",
    }


def test_finished_stages_are_visible_and_editable_during_run(editor, run_jobs, monkeypatch):
    monkeypatch.setattr(job_queue, "_REPORT_SECONDS", 0)
    views = []
    run_jobs(lambda _: views.append(editor.state.build_view().to_dict()))
    stages = list(dict.fromkeys(tuple(view["proposed"]) for view in views))
    assert stages == [(), ("events",), ("events", "temporal"), ("events", "temporal", "causal")]
    early = next(view for view in views if view["proposed"] == ["events"])
    assert (
        editor.send_edit("remove event", remove={"events": early["labels"]["events"][1:2]}, proposed=["events"]) is None
    )
    assert format_links_by_text(editor.state.labels.to_dict(), "temporal") == {
        "fell before stopped",
        "stopped before cheered",
    }


def test_rerun_preserves_corrections(editor, run_jobs, workspace, cli):
    run_jobs()
    before = editor.state.labels.to_dict()
    _, _, stopped, cheered = (event["id"] for event in before["events"])
    flood = {"id": "new", "text": "flood", "span": [55, 60], "label": "river flood"}
    assert not editor.send_edit("mark event", add={"events": [flood]})
    assert not editor.send_edit(
        "unlink", remove={"causal": [link for link in before["causal"] if link["target"] == stopped]}
    )
    reversed_link = {"source": cheered, "target": stopped, "relation": "before"}
    assert not editor.send_edit(
        "reverse", remove={"temporal": before["temporal"][-1:]}, add={"temporal": [reversed_link]}
    )

    editor.run = run_with_corrections(workspace, RunRequest("analyze", {"context": False}), editor.state)
    run_jobs()
    view = editor.state.build_view().to_dict()
    assert reversed_link in view["labels"]["temporal"] and reversed_link in view["proposal"]["temporal"]
    assert any("new" in link.values() for link in view["labels"]["temporal"])
    assert "fell enables stopped" not in format_links_by_text(view["proposal"], "causal") >= {"fell enables rose"}
    assert not editor.submit_labels() and editor.state.gold_status == "gold"
    assert "temporal.f1" not in cli("score", editor.run, "--json").json["metrics"]  # its input held part of the answer


def test_repeated_question_shows_changes_after_edit(editor, run_jobs, workspace, install_scripted_engine, cli):
    def ask_question(action, *arguments):
        action(workspace, RunRequest("qa"), editor.state.stored, editor.state.labels, *arguments)
        run_jobs()
        [card] = editor.state.cards
        return card.to_dict()

    run_jobs()
    backward = make_order_odds(*reversed(ORDER))
    install_scripted_engine(
        lambda prompt: "no" if "blocks" in prompt else "yes",
        repeat=True,
        odds=lambda p: backward(p.replace("the rain", "Rain")),
    )
    with pytest.raises(UserError, match="not a yes/no question"):
        ask_question(questions.ask_new_question, "Why did it rain?")
    card = ask_question(questions.ask_new_question, "Did the river rise before the rain fell?")
    assert card["flags"] == ["Contradicts the order on screen, which says no."]
    assert ["after", True] in card["counterfactuals"][0]["pieces"] and card["given"]["answer"] == "yes"

    blocks = [link.to_dict() for link in editor.state.labels.causal if link.relation == "blocks"]
    assert not editor.send_edit("unlink", remove={"causal": blocks})
    grid = ask_question(questions.ask_again)["grid"]
    assert {cell: (a["earlier"], a["answer"]) for cell, a in grid.items()} == {
        "zero/text": ("yes", "yes"),
        "zero/graph": ("no", "yes"),
        "zero/tag": ("no", "yes"),
    }
    assert not editor.send_edit("link", add={"causal": blocks})
    assert [cell for cell, a in editor.state.cards[0].to_dict()["grid"].items() if not a["stale"]] == ["zero/text"]

    assert not editor.send_edit(
        "answer", add={"answers": [{"question": card["id"], "answer": "no"}]}, covers=[f"answers:{card['id']}"]
    )
    assert list(cli("export", "--dataset", "d").lines[0]["labels"]) == ["answers"] and not editor.state.draft.submitted
    assert cli("score", "qa-paired-1", "--json").get_metric("answers.accuracy") == 0


def test_pretrained_models_analyze_a_dataset_without_its_gold_events(cli, import_documents):
    gold = {"events": [{"id": "a", "text": "fell", "span": [5, 9]}, {"id": "b", "text": "Leeds", "span": [13, 18]}]}
    import_documents({"id": "x", "text": TEXT, "labels": gold}, {"id": "y", "text": "A red door."})
    cli("run", "analyze", "--dataset", "d", "--name", "r", "--model", T5_MODEL)
    full, empty = cli("export", "--dataset", "d", "--labels", "run:r").lines
    assert list(full["labels"])[:4] == ["events", "temporal", "causal", "context"] and full["status"] == "ok"
    assert "Leeds" in [value["text"] for value in full["labels"]["context"]] and "No event" in empty["message"]
    assert cli("score", "r", "--json").get_metric("events.f1") == pytest.approx(2 / 6)
