"""Review in the browser: a clash between choices is shown, and its resolution holds in gold."""

from playwright.sync_api import expect

from tests.support.helpers import export_gold
from tests.support.samples import make_document


def test_a_clash_between_choices_is_shown_and_resolved(import_documents, cli, screen):
    import_documents(make_document("x", "a>b b>c c>d"), source="annotator:x")
    import_documents(make_document("x", "b>c c>d d>a"), source="annotator:y")
    curator = screen.open_path("review")
    prompt = curator.page.locator(".prompt")
    expect(prompt).to_contain_text("3 to settle")
    curator.get_button("No order").click()
    curator.get_button("“event d” before “event a” (y)").click()
    expect(prompt).to_contain_text("clashes with the order so far")
    curator.get_button("Keep them, and choose again").click()
    curator.get_button("“event d” before “event a” (y)").click()
    curator.get_button("Withdraw “event c” before “event d”").click()
    expect(prompt).to_contain_text("3 to settle")
    for remaining in ("2 to settle", "1 to settle", "Every difference is settled"):
        curator.get_button("No order").click()
        expect(prompt).to_contain_text(remaining)
    curator.submit_labels()
    assert export_gold(cli) == "b>c d>a"
