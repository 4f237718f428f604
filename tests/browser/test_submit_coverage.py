"""Submit says which pairs it covers, stores only those, and shows whether they are gold."""

import pytest
from playwright.sync_api import expect

from tests.browser.axe import list_serious_violations
from tests.support.samples import make_document, make_link_dicts, make_passage
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.documents import find_document


@pytest.fixture
def export_graph(cli):
    def export_source_graph(source="gold"):
        labels = Labels(**cli("export", "--dataset", "d", "--labels", source).lines[0]["labels"])
        return TemporalGraph.from_labels(labels), {event.text: event.id for event in labels.events}

    return export_source_graph


@pytest.fixture
def proposed_passage(import_documents):
    """A passage with 9 events, which the run `r` chains. The last event is off the timeline and unlinked."""
    passage = make_passage("x", " ".join(f"It [{index} verb{index}] on {{t{index} Monday}}." for index in range(1, 10)))
    events = passage["labels"]["events"]
    events[-1]["attributes"] = {"factuality": "hypothetical"}
    import_documents({"id": "x", "text": passage["text"], "labels": {"events": events}})
    chain = " ".join(f"{events[index]['id']}>{events[index + 1]['id']}" for index in range(7))
    passage["labels"]["temporal"] = make_link_dicts(chain)
    import_documents(passage, source="run:r")


@pytest.mark.usefixtures("proposed_passage")
def test_passage_submits_only_decisions_unless_all_was_checked(screen, export_graph):
    page = screen.page
    page.set_viewport_size({"width": 1280, "height": 720})
    screen.open_path(dataset="d", doc="x", run="r").get_button("Submit").click()
    expect(page.get_by_role("radio", name="Leave it out")).to_be_checked()
    expect(screen.get_button("Submit what is ticked")).to_be_in_viewport(ratio=1)
    assert not list_serious_violations(page)
    screen.get_button("Submit what is ticked").click()
    expect(page.locator(".notice")).to_contain_text("nothing was submitted")
    expect(page.locator(".saving")).to_be_empty()
    screen.get_button("Dismiss").click()

    screen.drag_event("verb3", "above", "verb1")
    screen.get_button("Submit").click()
    expect(page.get_by_role("radio", name="Only my decisions 2 pairs, 26 left open")).to_be_checked()
    screen.get_button("Submit what is ticked").click()
    expect(page.locator(".saving")).to_have_text("✓ Submitted in part")
    graph, ids = export_graph()
    assert graph.count_judged_pairs() == 2 and graph.get_relation(ids["verb3"], ids["verb2"]) == "before"

    screen.get_button("Submit").click()
    page.get_by_role("radio", name="As shown: I checked every link 28 pairs, none left open").check()
    screen.get_button("Submit all of it").click()
    expect(page.locator(".saving")).to_have_text("✓ Submitted as gold")
    expect(screen.get_button("Submit")).to_be_disabled()
    assert export_graph()[0].count_judged_pairs() == 28


@pytest.mark.usefixtures("proposed_passage")
def test_assisted_passage_task_submits_only_decisions(screen, workspace, export_graph):
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings(run="r"))
    screen.open_path("annotate", task="t").get_button("Close").click()
    screen.drag_event("verb2", "above", "verb1")
    screen.press_keys("Control+Enter")
    expect(screen.page.get_by_role("radio", name="Only my decisions 1 pair, 27 left open")).to_be_checked()
    screen.get_button("Submit what is ticked").click()
    expect(screen.page.locator(".end")).to_be_visible()
    assert export_graph()[0].count_judged_pairs() == 1


@pytest.mark.parametrize(
    ("choice", "expected_relation"),
    [
        ("Order them from top to bottom, as shown: submit", "before"),
        ("They have no order: submit", "unordered"),
        ("Leave their pairs open: submit", None),
    ],
)
def test_submit_asks_about_an_unlinked_event(
    import_documents, screen, workspace, export_graph, choice, expected_relation
):
    import_documents(make_document("x", None, "abc"))
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings())
    screen.open_path("annotate", task="t").get_button("Close").click()
    first, second, last = screen.page.locator(".node .name").all_inner_texts()
    screen.drag_event(second, "above", first)
    screen.press_keys("Control+Enter")
    expect(screen.page.get_by_role("dialog")).to_contain_text(f"“{last}” has no link to the rest of the order.")
    screen.get_button(choice).click()
    expect(screen.page.locator(".end")).to_be_visible()
    graph, ids = export_graph()
    assert graph.get_relation(ids[second], ids[first]) == "before"
    assert graph.get_relation(ids[second], ids[last]) == expected_relation


def test_superseded_submission_is_not_shown_as_gold(import_documents, screen, workspace, export_graph):
    import_documents(make_document("x", "a>b"))
    screen.open_path(dataset="d", doc="x").submit_labels()
    expect(screen.page.locator(".saving")).to_have_text("✓ Submitted as gold")
    patch = {"remove": {"temporal": make_link_dicts("a>b")}, "add": {"temporal": make_link_dicts("b>a")}}
    edits = [
        {"id": "1", "action": "reverse", **patch},
        {"id": "2", "revision": "1", "action": "submit", "covers": ["events", "temporal"]},
    ]
    assert not save_edits(workspace, find_document(workspace, "d", "x").key, "other", edits)
    screen.page.reload()
    expect(screen.page.locator(".saving")).to_contain_text("Gold has changed since your Submit")
    screen.submit_labels()
    assert export_graph()[0].get_relation("a", "b") == "before"
