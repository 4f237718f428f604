"""The Evaluate page's run form, and links to runs."""

from playwright.sync_api import expect

from tests.support.samples import make_document
from whenwhy.backend.workspace.runs import managing, runs


def test_the_form_survives_another_view_and_a_double_click_starts_one_sample(
    import_documents, start_mock_server, screen, workspace
):
    start_mock_server(lambda _: (400, {"error": {"message": "Refused"}}, {}))
    import_documents(*(make_document(f"d{n}", "a>b") for n in range(3)), make_document("single", None, "a"))
    page = screen.open_path("evaluate").page
    for label, value in (("Methods", "order/standard"), ("Models", "lab:m")):
        screen.select_option(label, value)
        screen.press_keys("Escape")
    page.get_by_role("spinbutton", name="Number of documents").fill("4")
    screen.press_keys("Enter")
    screen.wait_until_idle()
    page.get_by_role("radio", name="Compare").click()
    expect(page.get_by_text("This dataset has no runs yet")).to_be_visible()
    screen.wait_until_idle()
    page.get_by_role("radio", name="Run").click()
    expect(page.get_by_text("Your text is sent to 127.0.0.1")).to_be_visible()
    screen.wait_until_idle()
    page.get_by_role("button", name="Start 1 run").dblclick(delay=60)
    expect(page.get_by_text("3 failed, 1 document skipped")).to_be_visible()
    assert [(run.settings.model, run.sample_size) for run in runs.list_runs(workspace)] == [("lab:m", 4)]


def test_a_link_opens_its_run_after_the_name_is_reused(import_documents, screen, workspace):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", "a>b"), source="run:r")
    page = screen.open_path("evaluate", dataset="d", doc="x", run="r").page
    page.wait_for_url("**run_id=*")
    managing.rename_run(workspace, "r", "renamed")
    import_documents(make_document("x", "b>a"), source="run:r")
    page.reload()
    expect(page.locator(".workbench")).to_contain_text("A: renamed")
    screen.open_path(dataset="d", doc="x", run_id=1)
    expect(page.get_by_role("combobox", name="Run", exact=True)).to_have_value("renamed (imported)")
    screen.select_option("Run", "r (imported)")
    page.wait_for_url("**run_id=2*")
