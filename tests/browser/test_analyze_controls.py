"""Polling, double clicks, confirmations and pickers on the Analyze, Review and Annotate pages."""

from urllib.parse import parse_qs, urlparse

from playwright.sync_api import expect

from tests.support.samples import make_document
from whenwhy.backend.gallery import load_examples
from whenwhy.backend.workspace import gallery, job_queue
from whenwhy.backend.workspace.annotation import assignments, tasks
from whenwhy.backend.workspace.documents import GALLERY, find_document
from whenwhy.backend.workspace.runs import runs

PASSAGE = "Rain fell on Leeds in May. The river rose. The town flooded."


def get_url_parameter(page, name):
    return parse_qs(urlparse(page.url).query).get(name, [None])[0]


def test_poll_does_not_restore_the_previous_document(import_documents, screen, workspace):
    import_documents(make_document("x", "a>b b>c"))
    stored = find_document(workspace, "d", "x")
    run_name, _ = runs.start_on_dataset(workspace, runs.RunRequest("order/random"), "d", inline=True)  # never finishes
    page = screen.page
    for _ in range(4):
        screen.open_path(dataset="d", doc=stored.document.id, run=run_name)
        expect(screen.get_button("Cancel")).to_be_visible()
        screen.get_button("New").click()
        expect(page.locator(".workbench")).to_have_count(0)
        page.get_by_role("textbox", name="Passage").fill(PASSAGE)
        page.get_by_role("textbox", name="Title").click()
        screen.select_option("Method", "Random")
        assert get_url_parameter(page, "doc") is None
        expect(page.get_by_role("textbox", name="Passage")).to_have_value(PASSAGE)
    assert not job_queue.has_queued_job(workspace)


def test_double_click_on_analyze_finds_events_and_starts_one_run(screen, workspace):
    page = screen.open_path().page
    page.get_by_role("textbox", name="Passage").fill(PASSAGE)
    screen.select_option("Method", "Random")
    screen.get_button("Analyze").dblclick(delay=80)
    expect(page.locator(".node")).to_have_count(3)
    expect(page.locator(".link")).to_have_count(2)
    assert [str(run.id) for run in runs.list_runs(workspace)] == [get_url_parameter(page, "run_id")]


def test_passage_with_too_few_events_opens_for_marking_by_hand(screen):
    page = screen.open_path().page
    screen.paste_passage("The storm, then the calm.", "Random")
    expect(page.get_by_text("at least two events")).to_be_visible()
    screen.mark_words("calm", "Event")
    expect(page.locator(".node").filter(has_text="calm")).to_be_visible()


def test_discard_edits_lists_what_it_deletes_and_waits_for_confirmation(screen, workspace):
    example = next(example for example in load_examples().values() if not example.text)
    document_id, run_name = gallery.open_example(workspace, example)
    page = screen.open_path(dataset=GALLERY, doc=document_id, run=run_name).page

    def count_submissions():
        return gallery.summarize_discard(
            workspace, example, find_document(workspace, GALLERY, document_id)
        ).submission_count

    screen.submit_labels()
    expect(screen.get_metric("F1")).to_be_visible()
    screen.get_button("Discard edits").click()
    expect(page.get_by_role("dialog")).to_contain_text("its gold, from 1 submission")
    assert count_submissions() == 1
    screen.get_button("Discard").click()
    expect(page.get_by_text("No gold to score against")).to_be_visible()
    assert count_submissions() == 0


def test_review_clears_the_flag_of_the_first_of_two_documents_with_one_title(import_documents, screen, workspace):
    import_documents(*(make_document(name, "a>b") | {"title": "make tea"} for name in "xy"))
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings())
    context_id = tasks.list_tasks(workspace)[0].context_id
    status = assignments.advance_queue(workspace, context_id, "first", "open")
    assignments.advance_queue(workspace, context_id, "first", "flag", status.document, "comment on x")
    assignments.advance_queue(workspace, context_id, "first", "flag", status.upcoming, "comment on y")
    page = screen.open_path("review", show="flagged").page
    screen.get_button("History").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    screen.press_keys("Escape")
    assert get_url_parameter(page, "doc") == "x"
    screen.get_button("Clear flag").click()
    screen.get_button("Clear the flag and delete its comment").click()
    expect(page.get_by_text("comment on y")).to_be_visible()
    expect(page.get_by_role("combobox", name="Show")).to_have_value("Flagged (1)")


def test_form_card_and_queue_count_documents_without_a_proposal(import_documents, screen):
    import_documents(*(make_document(name, "a>b") for name in "wxyz"))
    import_documents(make_document("w", "b>a"), source="run:r")
    page = screen.open_path("annotate").page
    screen.get_button("New task").click()
    screen.select_option("Start from", "The proposals of r")
    expect(page.get_by_text("The task will have 1 document.")).to_be_visible()
    page.get_by_text("Include the 3 documents with no proposal").click()
    expect(page.get_by_text("The task will have 4 documents.")).to_be_visible()
    screen.get_button("Create task").dblclick(delay=80)
    expect(page.get_by_text("4 documents · 3 documents with no proposal")).to_have_count(1)
    screen.get_button("Annotate").click()
    expect(page.get_by_text("3 documents with no proposal, to be labelled")).to_be_visible()
