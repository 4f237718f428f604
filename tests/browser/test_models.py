"""The Models page: servers, default models and training."""

import pytest
from playwright.sync_api import expect

from tests.support.mock_server import MockServer, make_choice
from tests.support.samples import FLOOD, make_visit_passages
from whenwhy.backend.workspace.models import engines, versions


@pytest.mark.eager_worker
def test_adding_testing_choosing_and_using_a_server(import_documents, screen, workspace):
    import_documents(FLOOD)
    with MockServer(lambda _: make_choice("no", {"no": 0.8, "yes": 0.2}), grammars=False) as mock_server:
        page, host = screen.open_path("models").page, f"127.0.0.1:{mock_server.server_port}"
        expect(page.get_by_role("cell", name="GB free")).to_be_visible(timeout=120_000)
        page.get_by_role("textbox", name="Name").fill("lab")
        page.get_by_role("textbox", name="Address").fill(host)
        screen.get_button("Add").click()
        expect(page.locator(".ww-error")).to_contain_text("must start with http")
        page.get_by_role("textbox", name="Address").fill(mock_server.url)
        screen.get_button("Add").click()
        screen.get_button("Test").wait_for()
        assert not mock_server.headers
        screen.get_button("Test").click()
        expect(page.locator(".ww-quote")).to_contain_text("does not keep to grammars, and gives the top 20")
        screen.select_option("Model that scores", "lab:")
        expect(page.locator(".ww-sent")).to_contain_text(host)
        assert workspace.config.scorer_model == "lab:" and not mock_server.bodies

        screen.open_path(dataset="d", doc=FLOOD["id"])
        expect(page.locator(".ww-sent").first).to_have_text(f"Your text is sent to {host}.")
        expect(screen.ask_question("Did it snow?").locator(".verdict")).to_have_text("no 80%")
        mock_server.shutdown()


def test_clearing_a_default_and_removing_its_server(screen, workspace):
    engines.add_server(workspace, "lab", url="http://127.0.0.1:9/v1")  # never contacted
    engines.set_default_models(workspace, chat="lab:", scorer="lab:")
    page = screen.open_path("models").page
    page.get_by_test_id("stSelectbox").first.get_by_role("button", name="Clear").click()
    expect(page.get_by_role("combobox", name="Model that writes")).to_have_value("")
    screen.get_button("Remove").click()
    expect(page.get_by_role("dialog")).to_contain_text("“Model that scores” is lab:")
    assert (workspace.config.chat_model, workspace.config.scorer_model) == (None, "lab:")
    screen.get_button("Remove the server").click()
    expect(screen.get_button("Test")).to_have_count(0)
    assert not workspace.config.servers and workspace.config.scorer_model is None


def test_a_double_click_trains_one_version_which_can_be_deleted(import_documents, screen, workspace):
    import_documents(*make_visit_passages(20))
    import_documents({"id": "x", "text": "No labels."}, dataset="unlabelled")
    page = screen.open_path("models").page
    page.get_by_role("radio", name="Training").click()
    expect(page.get_by_test_id("stMultiSelect")).not_to_contain_text("unlabelled")
    screen.get_button("Train").dblclick(delay=150)
    screen.get_button("Cancel").click()
    screen.get_button("Delete").click(timeout=120_000)
    expect(page.get_by_role("dialog")).to_contain_text("for good")
    assert [version.name for version in versions.list_versions(workspace)] == ["context-1"]
    screen.get_button("Delete the version").click()
    expect(page.get_by_text("Nothing is trained yet.")).to_be_visible()
    assert not any(workspace.models.iterdir())
