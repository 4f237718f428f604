"""Gestures keep the fields that they do not change, and drop those that they invalidate."""

from playwright.sync_api import expect

from tests.support.samples import format_links, make_graph_dict, make_passage
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.labels.validation import validate_labels


def test_moving_removing_and_merging_keep_valid_fields(screen):
    screen.page.goto(f"{screen.server.url}/workbench/static/order.js")

    def call_gesture(name, *arguments):
        script = "async ([name, args]) => JSON.parse(JSON.stringify((await import('./order.js'))[name](...args)))"
        return screen.page.evaluate(script, [name, arguments])

    labels = make_graph_dict("a>b b>c c>d d|e") | {"partial_layers": ["temporal"]}
    labels["temporal"][0]["interval"] = "contains"
    labels["events"][0]["attributes"] = {"tense": "PAST"}
    labels["events"][4]["same_as"] = "b"
    labels["causal"] = [
        {"source": "b", "target": "d", "relation": "enables", "original": "PRECONDITION"},
        {"source": "d", "target": "c", "relation": "none"},
    ]

    moved = call_gesture("move", labels["temporal"], "d", "before", "b")
    assert format_links(moved) == "a>b a>d b>c d>b d|e" and labels["temporal"][0] in moved

    removed = Labels(**call_gesture("removeEvent", labels, "b"))
    assert [event.same_as for event in removed.events] == [None] * 4
    assert removed.events[0].attributes == {"tense": "PAST"} and removed.is_partial("temporal")

    merged = Labels(**call_gesture("mergeEvents", labels, "b", "c"))
    assert merged.events[-1].same_as == "c"
    assert [(link.key, link.original) for link in merged.causal] == [(("c", "d", "enables"), "PRECONDITION")]
    assert [link.key for link in merged.temporal if link.interval == "contains"] == [("a", "c", "before")]

    merged_into_mention = Labels(**call_gesture("mergeEvents", labels, "b", "e"))
    for result in (removed, merged, merged_into_mention):
        validate_labels(Document(id="x"), result)


def test_reversing_resizing_and_linking_drop_only_invalid_fields(import_documents, cli, screen):
    passage = make_passage("x", "It [1 rained] on {t1 Monday} and [2 snowed] on {t2 Friday}, then [3 cleared].")
    labels = passage["labels"]
    rained, snowed, cleared = (event["id"] for event in labels["events"])
    for value, date in zip(labels["context"], ("2024-06-10", "2024-06-14"), strict=True):
        value["value"] = date
    labels["temporal"] = [
        {"source": rained, "target": snowed, "interval": "precedes"},
        {"source": snowed, "target": cleared, "interval": "meets"},
    ]
    labels["causal"] = [{"source": snowed, "target": rained, "relation": "none"}]
    labels["partial_layers"] = ["temporal", "causal"]
    import_documents(passage)
    screen.open_path(dataset="d", doc="x").get_node("rained").click()
    screen.press_keys("e", "x", "g")
    expect(screen.page.locator(".link")).to_have_count(0)
    screen.drag_event("rained", "link", "snowed")
    screen.get_node("rained").click()
    screen.mark_words("Friday", "Time")
    screen.get_button("Monday").click()
    screen.press_keys("[")
    screen.wait_until_saved()

    result = Labels(**cli("export", "--dataset", "d", "--labels", "annotator:me").lines[0]["labels"])
    assert {link.key: link.interval for link in result.temporal} == {
        (snowed, rained, "before"): None,
        (snowed, cleared, "before"): "meets",
    }
    assert [link.key for link in result.causal] == [(rained, snowed, "enables")]
    assert {(value.event, value.text): value.value for value in result.context} == {
        (rained, "on Monday"): None,
        (rained, "Friday"): "2024-06-14",
    }
    assert result.partial_layers == ("temporal", "causal")
