"""The causal editor, low-confidence links, answer cards and the Analyze button."""

import pytest
from playwright.sync_api import expect

from tests.support.samples import FLOOD, T5_MODEL, make_document

MODEL_TIMEOUT = 600_000
BEFORE_QUESTION = FLOOD["questions"][0]["text"]


@pytest.fixture
def select_small_model(screen):
    def select_model(popover):
        screen.wait_until_idle()
        screen.get_button(popover).click()
        box = screen.page.get_by_role("combobox", name="Model")
        box.fill(T5_MODEL)
        screen.page.get_by_role("option").filter(has_text=T5_MODEL).first.click()
        screen.wait_until_idle()
        screen.page.locator("h1").click()
        expect(box).to_be_hidden()

    return select_model


def export_gold_layer(cli, layer):
    return cli("export", "--dataset", "d").lines[0]["labels"].get(layer)


def test_causal_links_are_drawn_checked_and_submitted(import_documents, cli, screen):
    import_documents(make_document("x", "a>b b>c"))
    page = screen.open_path(dataset="d", doc="x").page
    positions = screen.get_node_positions()
    screen.get_button("Causes").click()
    assert screen.get_node_positions() == positions and screen.list_links() == []
    screen.drag_event("event a", "link", "event b")
    screen.get_node("event c").click()
    screen.press_keys("b")
    screen.get_node("event b").click()
    assert screen.list_links() == ["event a enables event b", "event c blocks event b"] and not screen.list_links(
        ".cycle"
    )
    markers = page.locator(".link .line").evaluate_all("lines => lines.map(line => line.getAttribute('marker-end'))")
    assert markers == ["url(#added-arrow)", "url(#added-bar)"]

    screen.get_button("Make it enable").click()
    expect(page.locator(".status")).to_have_text("“event c” enables “event b”, yours, against the order")
    screen.drag_event("event b", "link", "event c")
    expect(page.locator(".status")).to_contain_text("on a cycle")
    screen.press_keys("Control+z", "Control+z")
    screen.get_button("Submit").click()
    screen.get_button("Submit what is ticked").click()
    expect(page.locator(".saving")).to_contain_text("Submitted")
    assert [(link["source"], link["relation"], link["target"]) for link in export_gold_layer(cli, "causal")] == [
        ("a", "enables", "b"),
        ("c", "blocks", "b"),
    ]


def test_the_slider_hides_doubtful_links_and_nothing_hidden_becomes_gold(import_documents, cli, screen):
    proposal = make_document("x", "a>b b>c")
    for link, confidence in zip(proposal["labels"]["temporal"], (0.95, 0.55), strict=True):
        link["confidence"] = confidence
    import_documents(make_document("x", None, "abc"))
    import_documents(proposal, source="run:r")
    page = screen.open_path(dataset="d", doc="x", run="r").page
    assert screen.list_links(".doubtful") == ["event b before event c"]
    page.get_by_role("slider").fill("0.7")
    assert screen.list_links() == ["event a before event b"]
    screen.get_button("Submit").click()
    screen.get_button("Delete what is hidden, and submit").click()
    screen.get_button("They have no order: submit").click()
    expect(page.locator(".saving")).to_contain_text("Submitted")
    assert export_gold_layer(cli, "temporal") == [{"source": "a", "target": "b", "relation": "before"}]


def test_a_contradiction_is_flagged_and_a_corrected_answer_is_gold(import_documents, cli, screen):
    markup_question = "Did the <b>river</b> rise after the *rain* fell?"
    import_documents(FLOOD | {"labels": {layer: FLOOD["labels"][layer] for layer in ("events", "temporal")}})
    counterfactuals = [
        {"text": FLOOD["questions"][1]["text"], "answer": "yes"},
        {"text": markup_question, "answer": "no"},
    ]
    prediction = {
        "labels": {"answers": [{"question": "q1", "answer": "yes"}]},
        "notes": {"questions": {"q1": {"counterfactuals": counterfactuals}}},
    }
    import_documents({"id": FLOOD["id"]} | prediction, source="run:r")
    card = screen.open_path(dataset="d", doc=FLOOD["id"], run="r").page.get_by_role("group", name=BEFORE_QUESTION)
    expect(card.locator("mark").first).to_have_text("before")
    expect(card).to_contain_text(markup_question)
    expect(card.locator(".flag")).to_contain_text(["both are answered yes", "Contradicts the order on screen"])
    screen.drag_event("rose", "above", "fell")
    expect(card.locator(".flag")).to_have_count(1)

    card.get_by_role("button", name="No", exact=True).click()
    expect(screen.get_metric("Accuracy")).to_have_text("0%")
    card.get_by_role("button", name="Yes", exact=True).click()
    expect(screen.get_metric("Accuracy")).to_have_text("100%")
    assert (
        export_gold_layer(cli, "answers") == [{"question": "q1", "answer": "yes"}]
        and export_gold_layer(cli, "temporal")[0]["source"] == "e1"
    )
    expect(screen.get_button("Submit")).to_be_enabled()


def test_corrections_feed_reruns_and_question_answering(cli, screen, select_small_model):
    page = screen.open_path().page
    select_small_model("Options")
    screen.paste_passage("Rain fell on Leeds in May. The river rose. The town flooded.")
    expect(page.get_by_text("No gold to score against")).to_be_visible(timeout=MODEL_TIMEOUT)
    expect(screen.get_node("Rain fell on Leeds").locator(".detail")).to_contain_text("Leeds")

    screen.drag_event("town flooded", "above", "Rain fell on Leeds")
    screen.get_button("Re-order the rest").click()
    expect(page.get_by_role("combobox", name="Run")).to_have_value(
        "analyze-2 (analyze · flan-t5-small)", timeout=MODEL_TIMEOUT
    )
    assert "town flooded before Rain fell on Leeds" in screen.list_links()

    screen.ask_question("Why did it flood?")
    expect(page.locator(".news")).to_contain_text("not a yes/no question")
    expect(page.get_by_role("textbox", name="Question")).to_have_value("Why did it flood?")
    screen.select_option("For questions", "TAG-EQA")
    select_small_model("Settings")
    card = screen.ask_question(BEFORE_QUESTION)
    expect(card.locator("button.verdict")).to_have_count(9, timeout=MODEL_TIMEOUT)
    card.locator("button.verdict").nth(1).click()
    expect(page.get_by_role("dialog")).to_contain_text("Causal graph:")
    expect(page.get_by_role("dialog")).not_to_contain_text("in May")
    screen.press_keys("Escape")

    screen.get_button("Causes").click()
    screen.get_node("river rose").click()
    screen.press_keys("b")
    screen.get_node("town flooded").click()
    expect(card.locator(".stale")).to_have_count(6)
    screen.get_button("Ask again").click()
    expect(page.locator(".news")).to_contain_text("changed.", timeout=MODEL_TIMEOUT)
    expect(card.locator("button.verdict:not(.stale)")).to_have_count(9, timeout=MODEL_TIMEOUT)
    last_record = cli("export", "--dataset", "playground", "--labels", "run:qa-tag-eqa-18").lines[0]
    assert '"river rose" blocks the event "town flooded"' in last_record["calls"][0]["prompt"]
