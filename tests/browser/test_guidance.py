"""The editor's assistance: paths, merging, cycle repairs and guided questions."""

from itertools import combinations

from hypothesis import given, settings
from playwright.sync_api import expect

from tests.browser.axe import list_serious_violations
from tests.browser.driver import PageDriver
from tests.browser.test_graph_logic import ANY_LINKS
from tests.support.samples import consistent_links, list_closure, make_document, make_graph_dict, make_passage
from tests.support.simulation import GESTURES
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.temporal.links import find_cycle
from whenwhy.backend.workspace.annotation import tasks


def test_repair_path_and_merge_commands_update_the_graph(import_documents, cli, screen):
    cyclic_graph = make_graph_dict("a>b b>c c>d d>b")
    for link, confidence in zip(cyclic_graph["temporal"], (0.9, 0.8, 0.6, 0.7), strict=True):
        link["confidence"] = confidence
    import_documents({"id": "x", "labels": cyclic_graph}, source="run:r")
    screen.open_path(dataset="d", doc="x", run="r").get_button("Repair").click()
    choices = screen.page.locator(".choices button")
    assert [text[-10:] for text in choices.all_inner_texts()] == ["(60% sure)", "(70% sure)", "(80% sure)", "Cancel"]
    choices.nth(1).click()
    screen.get_node("event d").click()
    screen.press_keys("w")
    screen.get_node("event b").click()
    expect(screen.page.get_by_role("dialog")).to_contain_text("“event b” before “event d”, by this path")
    assert screen.list_links(".selected") == ["event b before event c", "event c before event d"]

    passage = make_passage("p", "It [1 rained] in {l1 Leeds}. The [2 downpour] on {t2 Monday} [3 flooded] the road.")
    first, second, third = (event["id"] for event in passage["labels"]["events"])
    passage["labels"] |= {
        "causal": [{"source": second, "target": third, "relation": "enables"}],
        "temporal": [{"source": second, "target": third}],
    }
    import_documents(passage)
    screen.open_path(dataset="d", doc="p").get_node("downpour").click()
    screen.press_keys("m")
    screen.page.locator(".text .event").first.click()
    screen.wait_until_saved()
    merged = Labels(**cli("export", "--dataset", "d", "--labels", "annotator:me").lines[-1]["labels"])
    assert merged.event_ids == [first, third] and {(value.event, value.text) for value in merged.context} == {
        (first, "Leeds"),
        (first, "Monday"),
    }
    assert [link.key for link in (*merged.temporal, *merged.causal)] == [
        (first, third, "before"),
        (first, third, "enables"),
    ]


def test_verdicts_survive_a_reload_and_a_stale_tab(import_documents, screen, workspace):
    import_documents(make_document("x", None, "abc"), make_document("y", None, "ab"))
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings())
    stale = PageDriver(screen.page.context.new_page(), screen.server)
    for tab in (stale, screen):
        tab.open_path("annotate", task="t").get_button("Close").click()
    stale.page.route(
        "**/workbench/edits",
        lambda route: route.continue_() if route.request.post_data_json["edits"] else route.abort(),
    )

    prompt = screen.page.locator(".prompt")
    for key, open_count in (("q", 3), ("5", 2), ("1", 1), ("Control+z", 2), ("Control+y", 1)):
        screen.press_keys(key)
        expect(prompt).to_contain_text(f"{open_count} of 3 pairs")
    assert screen.page.locator(".node.asked").count() == 2 and not list_serious_violations(screen.page)
    expected_links = screen.list_links()
    stale.drag_event("event a", "link", "event b")
    expect(stale.page.locator(".refused")).to_contain_text("changed in another tab")
    screen.page.reload()
    screen.get_button("Next question").click()
    expect(prompt).to_contain_text("1 of 3 pairs")
    assert screen.list_links() == stale.list_links() == expected_links


def test_repairs_and_gestures_satisfy_their_properties(screen):
    screen.page.goto(f"{screen.server.url}/workbench/static/order.js")

    @settings(max_examples=50)
    @given(ANY_LINKS)
    def check_repairs_are_valid_and_minimal(order):
        script = "async (links) => (await import('./repairs.js')).repairs(links)"
        result = screen.page.evaluate(script, [link.to_dict() for link in order])
        assert bool(result["repairs"]) == bool(find_cycle(order))
        for repair in result["repairs"]:
            assert not find_cycle([link for link in order if link.to_dict() not in repair])
            assert not result["smallest"] or all(map(find_cycle, combinations(order, len(order) - len(repair) + 1)))

    @settings(max_examples=20)
    @given(consistent_links("abcde"), consistent_links("abcde"))
    def check_gestures_reach_any_order(start, gold):
        start, gold = ([link for link in links if link.relation == "before"] for links in (start, gold))
        _, final_links = screen.page.evaluate(
            GESTURES, [[*"abcde"], *([link.to_dict() for link in links] for links in (start, gold))]
        )
        assert list_closure(Labels(temporal=final_links).temporal) == list_closure(gold)

    check_repairs_are_valid_and_minimal()
    check_gestures_reach_any_order()
