"""Regression tests for reported editor bugs."""

from playwright.sync_api import expect

from tests.support.samples import make_document


def test_large_graph_highlights_selected_links_and_reports_a_failed_save(import_documents, screen, home):
    import_documents(make_document("x", " ".join(f"e{n}>e{n + step}" for step in (3, 4) for n in range(60 - step))))
    page = screen.open_path(dataset="d", doc="x").page
    screen.get_node("event e30").click()
    expect(page.locator(".link.near")).to_have_count(4)
    assert all("event e30" in link for link in screen.list_links(".near"))
    assert len(screen.list_links(".far")) == len(screen.list_links()) - 4
    expect(page.locator(".link.far").first).not_to_have_css("opacity", "1")

    (home / "whenwhy.db").rename(home / "away")
    screen.press_keys("Delete")
    expect(page.locator(".saving")).to_contain_text("the database is missing or empty")
    expect(page.locator(".saving")).not_to_contain_text("✓")
    (home / "away").rename(home / "whenwhy.db")
    screen.wait_until_saved()
    page.reload()
    expect(page.locator(".node")).to_have_count(59)
