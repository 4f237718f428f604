"""The Data page."""

import json
import re
import zipfile

from playwright.sync_api import expect

from tests.browser.axe import list_serious_violations
from tests.support.samples import FLOOD, make_document

MARKUP = "<b>rose</b> & *fell* $5$ :smile: ![x](y.png)"


def upload_path(screen, path):
    screen.wait_until_idle()
    screen.page.locator("input[type=file]").set_input_files(path)


def test_dataset_lifecycle_from_import_to_deletion(cli, screen, tmp_path):
    lines = [
        FLOOD,
        {"id": MARKUP, "title": MARKUP, "text": MARKUP},
        *(make_document(f"x{n}", "a>b") for n in range(40)),
    ]
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        archive.writestr("all.jsonl", "\n".join(map(json.dumps, [*lines, FLOOD])))
        archive.writestr("paper.pdf", "%PDF")
    page = screen.open_path("data").page
    rows, notice = page.locator(".ww-documents tbody tr"), page.locator(".ww-notice")
    page.get_by_text("Bring in a corpus").wait_for()

    upload_path(screen, tmp_path / "corpus.zip")
    expect(screen.get_metric("New documents")).to_have_text("42")
    expect(page.get_by_text("WhenWhy JSONL: 1 file")).to_be_visible()
    expect(notice).to_contain_text("paper.pdf")
    expect(notice).to_contain_text("Left out 1 exact repeat")
    expect(rows.nth(1).locator("td").nth(1)).to_have_text(f"{MARKUP} {MARKUP}")
    page.get_by_role("textbox", name="Name of the dataset").fill(MARKUP)
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert cli("list", "datasets", "--json").json == []
    screen.get_button("Import").click()
    expect(notice).to_have_text(["Imported 42 new documents and 41 label sets."])  # waits until the preview is gone
    expect(rows).to_have_count(25)
    assert not list_serious_violations(page)

    page.get_by_role("button", name="Page 2").click()
    expect(rows).to_have_count(17)
    page.reload()
    expect(rows).to_have_count(17)
    page.get_by_role("searchbox").fill("*FELL*")
    expect(rows).to_have_count(1)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.go_back()
    expect(page.get_by_text("1 of 42 documents")).to_be_visible()

    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == cli("export", "--dataset", MARKUP).out
    screen.select_option("Format", "brat")
    expect(page.get_by_role("dialog").locator(".ww-notice")).to_contain_text("answer")
    screen.press_keys("Escape")

    page.get_by_role("button", name="Rename").click()
    page.get_by_role("textbox", name="New name").fill("corpus")
    screen.get_button("Save the name").click()
    expect(notice).to_have_text(f"Renamed '{MARKUP}' to 'corpus'.")

    page.get_by_role("radio", name="Import").click()
    page.get_by_text("Bring in a corpus").wait_for()
    upload_path(screen, tmp_path / "corpus.zip")
    expect(page.get_by_text("nothing to import")).to_be_visible()
    (tmp_path / "bad.jsonl").write_text(json.dumps({"id": "flood-1", "text": "Snow fell."}))
    upload_path(screen, tmp_path / "bad.jsonl")
    expect(page.locator(".ww-error")).to_contain_text("bad.jsonl: line 1: the document 'flood-1' is already here")

    (tmp_path / "work.jsonl").write_text(json.dumps(FLOOD))
    cli("import", tmp_path / "work.jsonl", "--dataset", "corpus", "--as", "annotator:ann")
    page.get_by_role("radio", name="Datasets").click()
    page.get_by_role("button", name="Back up").click()
    expect(notice).to_contain_text("Copied the workspace to")
    page.get_by_role("button", name=re.compile("Delete$")).click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(
        ["42 documents", "41 reference label sets", "1 submission"]
    )
    screen.get_button("Delete it all").click()
    expect(page.locator(".ww-error")).to_contain_text("Nothing was deleted")
    page.get_by_role("textbox", name="Type its name").fill("corpus")
    screen.get_button("Delete it all").click()
    expect(notice).to_have_text("Deleted 'corpus'.")
    assert cli("list", "datasets", "--json").json == []

    (directory := tmp_path / "tables").mkdir()
    (directory / "t.csv").write_text("Ref,Says,Shelf\nr1,Rain fell.,top\nr2,Snow fell.,low\n")
    (directory / "README.txt").write_text("No document.")
    page.get_by_role("radio", name="A folder").click()
    page.locator("input[webkitdirectory]").wait_for(state="attached")
    upload_path(screen, directory)
    screen.select_option("Text", "Says")
    expect(screen.get_metric("New documents")).to_have_text("2")
    screen.select_option("Id", "Ref")
    expect(rows.first).to_contain_text("r1")
    screen.get_button("Import").click()
    expect(notice).to_contain_text("Imported 2 new documents")
    first = cli("export", "--dataset", "tables").lines[0]
    assert first == {"id": "r1", "text": "Rain fell.", "meta": {"Shelf": "top"}, "labels": {}}
