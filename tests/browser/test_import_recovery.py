"""Previewing predictions on Evaluate, undoing an import, and deleting a document."""

import json

from playwright.sync_api import expect

from tests.support.samples import make_document
from whenwhy.backend.workspace.documents import get_dataset_sizes


def test_unknown_ids_are_previewed_only_on_request_and_can_be_removed_again(import_documents, screen, workspace):
    import_documents(make_document("x", "a>b"), make_document("y", "a>b"))
    page = screen.open_path("evaluate", dataset="d", view="run").page
    page.get_by_text("Import predictions made elsewhere").click()
    content = "\n".join(json.dumps(make_document(name, "a>b")) for name in ("x", "typo")).encode()
    page.locator("input[type=file]").set_input_files({"name": "p.jsonl", "mimeType": "text/plain", "buffer": content})
    page.get_by_role("textbox", name="Name of the run").fill("external")
    expect(page.locator(".ww-error")).to_contain_text("lacks 1 id of these predictions, such as 'typo'")
    page.get_by_text("Add documents for ids").click()
    expect(screen.get_metric("New documents")).to_have_text("1")
    assert get_dataset_sizes(workspace) == {"d": 2}
    screen.get_button("Import").dblclick()
    expect(page.get_by_text("Imported 2 predictions.")).to_be_visible()

    screen.open_path("data", dataset="d")
    page.get_by_role("button", name="Undo the last import").click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(["1 document", "2 predictions"])
    screen.get_button("Undo the import").dblclick()
    expect(page.locator(".ww-notice.good")).to_have_text("Undid the import of p.jsonl as run:external.")
    assert get_dataset_sizes(workspace) == {"d": 2}

    screen.wait_until_idle()
    page.get_by_role("button", name="Delete a document").click()
    screen.select_option("Document", "y")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(["1 reference label set"])
    screen.get_button("Delete the document").click()
    expect(page.locator(".ww-notice.good")).to_have_text("Deleted 'y'.")
    assert get_dataset_sizes(workspace) == {"d": 1}
