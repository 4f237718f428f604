"""Marking events, times and places in a passage."""

import pytest
from playwright.sync_api import expect

from tests.support.samples import make_passage, make_visit_passages

MODEL_TIMEOUT = 600_000


@pytest.fixture
def open_editor(import_documents, screen):
    """A function that opens a passage with no model running, so that every label comes from the test."""

    def open_text(text, proposal=None):
        import_documents({"id": "x", "text": text})
        if proposal:
            import_documents(make_passage("x", proposal), source="run:r")
        screen.open_path(dataset="d", doc="x", run="r")
        screen.select_option("Method", "Random chain")
        screen.wait_until_idle()
        return screen

    return open_text


@pytest.fixture
def read_labels(cli, screen):
    def read_event_context(source="annotator:me"):
        """Each judged event's text, with its values."""
        screen.wait_until_saved()
        labels_json = cli("export", "--dataset", "d", "--labels", source).lines[0]["labels"]
        judged = labels_json.get(
            "context_covers", [event["id"] for event in labels_json["events"]] if "context" in labels_json else []
        )
        return {
            event["text"]: [
                (value["kind"], value["text"], *value["span"])
                for value in labels_json["context"]
                if value["event"] == event["id"]
            ]
            if event["id"] in judged
            else None
            for event in labels_json["events"]
        }

    return read_event_context


@pytest.mark.parametrize(
    ("text", "event", "location", "occurrence"),
    [
        ("👩‍🔬 She flew to Oslo.", "flew", "Oslo", 0),
        ("One.\r\nTwo 🌧.\r\nIt rained in Sa\u0303o Paulo.", "rained", "Sa\u0303o Paulo", 0),
        ("היא טסה אל אוסלו אתמול.", "טסה", "אוסלו", 0),
        ("Cases fell in Lima. Later, schools in Lima reopened.", "reopened", "Lima", 1),
        ("The <b>river</b> rose in New\nYork.", "rose", "New\nYork", 0),
    ],
    ids=["emoji", "line ends and marks", "right to left", "repeated", "markup and a hard break"],
)
def test_selection_is_stored_with_exact_offsets(open_editor, read_labels, text, event, location, occurrence):
    screen = open_editor(text)
    screen.mark_words(event, "Event")
    screen.mark_words(location, "Place", occurrence)
    start = text.rindex(location)
    assert read_labels() == {event: [("location", location, start, start + len(location))]}
    assert screen.page.locator(".lit-location").evaluate("span => span.textContent") == location
    expect(screen.page.locator(".arcs path")).to_have_count(1)


def test_overlap_sharing_resizing_removing_and_undo(open_editor, read_labels):
    screen = open_editor("The Paris talks ended in early May and trade resumed.")
    screen.mark_words("Paris talks", "Event")
    screen.mark_words("Paris", "Place")
    screen.mark_words("May", "Time")
    screen.mark_words("resumed", "Event")
    screen.page.locator(".text .time").click()
    screen.get_button("Time").click()
    may = ("time", "May", 31, 34)
    assert read_labels() == {"Paris talks": [("location", "Paris", 4, 9), may], "resumed": [may]}
    expect(screen.get_node("Paris talks")).to_contain_text("Paris · May")

    screen.get_button("May").click()
    screen.get_button("Move the span's start a word back").click()
    assert read_labels()["resumed"] == [("time", "early May", 25, 34)]
    screen.mark_words("in early", "Resize to this")
    assert read_labels()["resumed"] == [("time", "in early", 22, 30)]
    screen.get_button("Remove").click()
    screen.get_node("Paris talks").click()
    expect(screen.page.locator(".text .event.on")).to_have_text(["Paris", " talks"])
    screen.get_button("Remove").click()
    assert read_labels() == {"resumed": []}
    screen.press_keys("Control+z")
    assert read_labels()["Paris talks"] == [("location", "Paris", 4, 9), may]


def test_passage_can_be_annotated_by_keyboard(open_editor, read_labels):
    screen = open_editor("Rain fell on New York. Nobody knew.")
    screen.page.locator(".page").focus()
    screen.press_keys("ArrowRight", "ArrowRight", "e", "ArrowRight", "ArrowRight", "Shift+ArrowRight", "p", "[")
    screen.press_keys(*["ArrowRight"] * 6, "e", "0", "ArrowUp", "v", ",", "Control+Enter")
    expect(screen.page.locator(".saving")).to_contain_text("Submitted")
    assert read_labels("gold") == {"Rain fell": [("location", "New", 13, 16)], "knew": []}


def test_submit_covers_only_what_was_checked_and_a_typo_fix_keeps_it(open_editor, read_labels):
    marked = "It [1 rained] in {l1 Leds} and [2 snowed] in {l2 Oslo}, then [3 cleared]."
    screen = open_editor(make_passage("x", marked)["text"], marked)
    page = screen.page
    page.locator(".text .event").nth(1).click()
    screen.get_button("Has none").click()
    screen.get_button("Submit").click()
    page.get_by_role("checkbox", name="rained").check()
    screen.get_button("Submit what is ticked").click()
    assert read_labels("gold") == {"rained": [("location", "Leds", 13, 17)], "snowed": [], "cleared": None}

    page.get_by_text("Input", exact=True).first.click()
    page.get_by_role("textbox", name="Passage").fill("Today it rained in Leeds and snowed in Oslo, then cleared.")
    screen.select_option("Method", "Random")
    screen.get_button("Analyze").click()
    screen.get_button("Fix the text and keep the labels").click()
    expect(page.locator(".text")).to_contain_text("Today it")
    page.locator(".text .event").first.click()
    screen.mark_words("Today", "Time")
    assert read_labels("gold")["rained"] == [("location", "Leeds", 19, 24)]
    assert read_labels()["rained"] == [("location", "Leeds", 19, 24), ("time", "Today", 0, 5)]


def test_predict_correct_submit_train_promote_and_predict_again(import_documents, cli, screen):
    import_documents(*make_visit_passages(40), dataset="playground")
    page = screen.open_path().page
    screen.paste_passage("The poet arrived in Cairo on Tuesday.", "Time and place: T5")
    page.locator(".text .event").click(timeout=MODEL_TIMEOUT)
    expect(page.locator(".lit-time")).to_have_text("Tuesday", timeout=MODEL_TIMEOUT)
    screen.get_button("Tuesday").click()
    screen.press_keys("[")
    screen.submit_labels()
    expect(screen.get_metric("Time F1")).to_have_text("0%")
    expect(screen.get_metric("Place F1")).to_have_text("100%")

    page.get_by_role("link", name="Models").click()
    page.get_by_role("radio", name="Training").click()
    screen.get_button("Train").click()
    screen.wait_for_text(" left", "[data-testid=stPlotlyChart]", MODEL_TIMEOUT)  # the live curve and the time left
    expect(page.get_by_text("Better than whenwhy-context")).to_be_visible(timeout=MODEL_TIMEOUT)
    expect(page.get_by_role("cell", name="better").first).to_be_visible()
    screen.get_button("Promote").click()
    expect(page.get_by_text("The default is context-1")).to_be_visible()

    page.get_by_role("link", name="Analyze").click()
    expect(page.locator(".text")).to_contain_text("The poet")
    screen.get_button("New").click()
    expect(page.locator(".workbench")).to_have_count(0)
    screen.paste_passage("A clerk resigned in Dublin on Thursday.")
    page.locator(".text .event").click(timeout=MODEL_TIMEOUT)
    expect(page.locator(".lit-time")).to_have_text("on Thursday", timeout=MODEL_TIMEOUT)
    assert cli("list", "runs", "--json").json[0]["model"] == "context-1"
