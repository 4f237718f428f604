"""Which links are drawn, whose they are shown to be, and undo across proposals and restores."""

from itertools import combinations

from playwright.sync_api import expect

from tests.support.samples import make_document
from whenwhy.backend.workspace.annotation.edit_log import load_history, restore_step
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.documents import find_document


def get_states(screen):
    """Return the state of each link, by its short notation."""
    states = screen.get_link_states()
    return {label.replace("event ", "").replace(" before ", ">"): state for label, state in states.items()}


def test_new_proposal_is_the_models_and_undo_still_works(import_documents, screen):
    import_documents(make_document("x", None, "abcd"))
    import_documents(make_document("x", "a>b b>c c>d"), source="run:first")
    import_documents(make_document("x", "a>d d>c c>b"), source="run:second")
    screen.open_path(dataset="d", doc="x", run="first").drag_event("event a", "below", "event d")
    screen.wait_until_saved()
    assert get_states(screen) == {"b>c": "the model's", "c>d": "the model's", "d>a": "yours", "a>b": "removed"}

    screen.open_path(dataset="d", doc="x", run="second")
    expect(screen.page.locator(".legend span")).to_have_text(["+ yours", "the model's"])
    assert get_states(screen) == {"d>c": "the model's", "c>b": "the model's", "b>a": "yours"}
    screen.get_button("Submit").click()
    expect(screen.page.get_by_role("radio", name="Only my decisions")).to_be_checked()
    screen.press_keys("Escape")

    screen.get_button("Undo").click()
    screen.wait_until_saved()
    assert get_states(screen) == dict.fromkeys(["a>d", "d>c", "c>b"], "the model's")
    screen.get_button("Redo").click()
    screen.wait_until_saved()
    assert get_states(screen)["b>a"] == "yours"


def test_restore_from_history_can_be_undone(import_documents, screen, workspace):
    import_documents(make_document("x", "a>b b>c"))
    screen.open_path(dataset="d", doc="x").drag_event("event c", "above", "event a")
    screen.wait_until_saved()
    edited_states = get_states(screen)
    stored = find_document(workspace, "d", "x")
    restore_step(workspace, load_editor_state(workspace, stored.key, "me"), load_history(workspace, stored)[-1])
    screen.page.evaluate("window.dispatchEvent(new Event('focus'))")
    expect(screen.page.locator(".link.added")).to_have_count(0)
    assert get_states(screen) == {"a>b": "gold's", "b>c": "gold's"}
    for expected_states in (edited_states, {"a>b": "gold's", "b>c": "gold's"}):
        screen.get_button("Undo").click()
        screen.wait_until_saved()
        assert get_states(screen) == expected_states


def test_dense_order_is_drawn_reduced_and_a_sparse_one_whole(import_documents, screen):
    dense = make_document("dense", " ".join(f"{a}>{b}" for a, b in combinations("abcde", 2)) + " a|f b|f")
    dense["labels"]["partial_layers"] = ["temporal"]
    import_documents(dense, make_document("sparse", "a>b b>c a>c"))
    screen.open_path(dataset="d", doc="sparse")
    assert sorted(get_states(screen)) == ["a>b", "a>c", "b>c"]
    screen.open_path(dataset="d", doc="dense")
    assert sorted(get_states(screen)) == ["a>b", "b>c", "c>d", "d>e"]
    expect(screen.page.locator(".covers")).to_contain_text("the order (12 pairs, 3 left open)")
    screen.get_button("Show 6 implied links").click()
    expect(screen.page.locator(".link")).to_have_count(10)
    screen.drag_event("event b", "link", "event f")
    expect(screen.page.locator(".covers")).to_contain_text("the order (12 pairs, 3 left open)")
    assert get_states(screen)["b>f"] == "yours"
