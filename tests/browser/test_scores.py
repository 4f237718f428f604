"""Coverage, Export and tags on the Evaluate page."""

import pytest
from playwright.sync_api import expect

from tests.browser.evaluate_page import click_row, read_rows
from tests.support.samples import make_document

RUNS_TABLE = "Runs with their scores"


@pytest.fixture(autouse=True)
def partial_run(import_documents):
    documents = [make_document(f"d{index}", "a>b b>c") for index in range(10)]
    import_documents(*documents)
    import_documents(*documents[:2], source="run:few")
    import_documents(*documents, source="run:all")


def test_a_partial_run_is_marked_from_the_table_to_its_documents(screen):
    page = screen.open_path("evaluate").page
    first_row = read_rows(page, RUNS_TABLE)[0]
    assert first_row[0] == "few (partial)" and "2 of 10 documents, 8 missing" in first_row
    for table_name in (RUNS_TABLE, "Documents"):
        click_row(page, table_name, 0)()
        expect(page.get_by_role("button", name="Export")).to_have_count(0)
        screen.wait_until_idle()
        expect(page.get_by_text("Coverage of few: 2 of 10 documents, 8 missing.")).to_be_visible()


def test_export_is_clear_of_the_table_toolbar(screen):
    page = screen.open_path("evaluate").page
    click_row(page, RUNS_TABLE, 0)
    toolbar = page.get_by_test_id("stDataFrame").get_by_test_id("stElementToolbarButtonContainer").bounding_box()
    export = page.get_by_role("button", name="Export").bounding_box()
    assert export["x"] + export["width"] < toolbar["x"]


def test_a_typed_tag_survives_the_tab_key(screen):
    page = screen.open_path("evaluate", dataset="d", run="few", doc="d0").page
    page.get_by_role("button", name="Tag").click()
    page.get_by_role("textbox", name="Tag").fill("doubtful")
    screen.press_keys("Tab")
    screen.get_button("Add the tag").click()
    expect(page.locator("blockquote")).to_contain_text("doubtful (me, on few)")
