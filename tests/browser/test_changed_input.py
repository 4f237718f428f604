"""Changing a document's input on Analyze, entering it again, and what the page says about runs and names."""

from playwright.sync_api import expect

from tests.support.samples import make_document
from whenwhy.backend.workspace.documents import get_dataset_sizes
from whenwhy.backend.workspace.runs.runs import list_runs

TREE_STEPS = ["buy a sapling", "dig a hole", "plant the tree"]
PASSAGE = "Ann arrived on Wednesday. The river rose."
WORKER_TIMEOUT = 120_000


def retype_input(screen, field_name, value):
    screen.wait_until_idle()
    field = screen.page.get_by_role("textbox", name=field_name)
    if not field.is_visible():
        screen.page.get_by_text("Input", exact=True).first.click()
    field.fill(value)
    screen.get_button("Analyze").click()


def test_changed_list_can_be_fixed_and_the_original_can_be_started_anew(screen, workspace):
    page = screen.open_path().page
    screen.list_events("Random chain")
    screen.analyze_events("tree", TREE_STEPS)
    expect(page.locator(".link")).to_have_count(2, timeout=WORKER_TIMEOUT)
    screen.get_node("dig a hole").click()
    screen.press_keys("a")
    screen.get_node("buy a sapling").click()
    screen.wait_until_saved()

    retype_input(screen, "Events", "rest\nbuy a sapling\ndig a deep hole")
    expect(page.get_by_role("dialog")).to_contain_text("dig a hole → dig a deep hole")
    screen.get_button("Fix the list and keep the labels").click()
    expect(screen.get_node("rest")).to_be_visible()
    expect(screen.get_node("dig a deep hole")).to_be_visible()
    expect(screen.get_node("plant the tree")).to_have_count(0)
    assert (get_dataset_sizes(workspace), len(list_runs(workspace))) == ({"playground": 1}, 2)

    screen.get_button("New").click()
    expect(page.locator(".workbench")).to_have_count(0)
    screen.list_events("Random chain")
    screen.analyze_events("tree", TREE_STEPS)
    expect(page.get_by_text("This was entered before")).to_be_visible()
    expect(screen.get_node("dig a deep hole")).to_be_visible()
    screen.get_button("Start anew").click()
    expect(screen.get_node("dig a hole")).to_be_visible()
    expect(page.get_by_text("This was entered before")).to_have_count(0)
    assert get_dataset_sizes(workspace) == {"playground": 2}


def test_text_fix_starts_a_run_and_marks_old_output_as_stale(import_documents, screen, workspace):
    document = {"id": "x", "text": PASSAGE, "questions": [{"id": "q", "text": "Did Ann arrive?"}]}
    events = [
        {"id": "a", "text": "arrived", "span": [4, 11], "label": "Ann arrived"},
        {"id": "b", "text": "rose", "span": [36, 40]},
    ]
    labels = {"events": events, "answers": [{"question": "q", "answer": "yes"}]}
    import_documents(document | {"labels": labels}, source="run:r")
    page = screen.open_path(dataset="d", doc="x", run="r").page
    screen.select_option("Method", "Random")
    retype_input(screen, "Passage", "Ann left on Thursday. The river rose. Police closed the road.")
    screen.get_button("Fix the text and keep the labels").click()
    expect(screen.get_node("Ann left on Thursday")).to_be_visible()
    expect(screen.get_node("Police closed the road")).to_be_visible()
    expect(page.locator(".link")).to_have_count(2, timeout=WORKER_TIMEOUT)
    expect(page.get_by_text("The text has changed since")).to_be_visible()
    expect(page.locator(".verdict.stale")).to_have_count(1)
    expect(screen.get_button("Ask again")).to_be_visible()
    expect(page.get_by_text("This run read an earlier version")).to_have_count(0)
    screen.open_path(dataset="d", doc="x", run="r")
    expect(page.get_by_text("This run read an earlier version")).to_be_visible()


def test_run_that_was_given_links_says_so_and_the_name_outlives_the_visit(import_documents, screen):
    document = make_document("x", "a>b b>c")
    import_documents(document)
    import_documents(document | {"input": document["labels"]}, source="run:r")
    page = screen.open_path(dataset="d", doc="x", run="r").page
    expect(page.get_by_text("This run was given your links, so it is not scored on order.")).to_be_visible()
    expect(page.get_by_text("No gold to score against")).to_have_count(0)

    name = 'Zoë "Z"; </script>'
    screen.get_button("You").click()
    page.get_by_role("textbox", name="Annotator").fill(name)
    screen.press_keys("Enter")
    page.wait_for_function("document.cookie.includes('whenwhy_annotator=Zo')")
    screen.open_path("annotate")
    expect(page.get_by_role("textbox", name="Your name")).to_have_value(name)
    page.get_by_role("textbox", name="Your name").fill("second")
    screen.press_keys("Enter")
    page.wait_for_function("document.cookie.includes('whenwhy_annotator=second')")
    for query_params, expected_name in (({"annotator": "linked"}, "linked"), ({}, "second")):
        screen.open_path("annotate", **query_params)
        expect(page.get_by_role("textbox", name="Your name")).to_have_value(expected_name)
