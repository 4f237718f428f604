"""Comparing a retyped list with its events, and what a change of text outdates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whenwhy.backend.labels.schema import Context, Event, Labels
from whenwhy.backend.text.list_diff import diff_event_list
from whenwhy.backend.text.span_remapping import remap_spans

TREE_STEPS = ["dig a hole", "plant the tree", "water it"]
TEXT = "Ann arrived on Wednesday. Bob cooked on Wednesday."
LABELS = Labels(
    events=(
        Event(id="a", text="arrived", span=(4, 11), label="Ann arrived"),
        Event(id="b", text="cooked", span=(30, 36), label="Bob cooked on Wednesday"),
    ),
    context=(Context(event="a", kind="time", text="Wednesday", span=(15, 24), value="2024-06-12"),),
)


def make_events(names):
    return [Event(id=f"e{index}", text=name) for index, name in enumerate(names)]


@pytest.mark.parametrize(
    ("names", "reworded", "added", "removed"),
    [
        (TREE_STEPS[::-1], {}, [], []),
        (["dig a deep hole", "plant the tree", "water it"], {"dig a hole": "dig a deep hole"}, [], []),
        (
            ["Dig a hole", "plnat the tree"],
            {"dig a hole": "Dig a hole", "plant the tree": "plnat the tree"},
            [],
            ["water it"],
        ),
        ([*TREE_STEPS[:2], "water it every day for a month"], {"water it": "water it every day for a month"}, [], []),
        (["buy some mulch", *TREE_STEPS[1:]], {}, ["buy some mulch"], ["dig a hole"]),
        ([*TREE_STEPS, "dig a second hole"], {}, ["dig a second hole"], []),
    ],
)
def test_lines_are_classified_as_reworded_added_or_removed(names, reworded, added, removed):
    diff = diff_event_list(make_events(TREE_STEPS), names)
    assert {event.text: name for event, name in diff.reworded} == reworded
    assert (diff.added, [event.text for event in diff.removed], diff.is_similar) == (added, removed, True)


def test_unrelated_list_is_not_a_fix():
    assert not diff_event_list(make_events(TREE_STEPS), ["wake up", "shower", "get dressed"]).is_similar


def test_long_list_with_every_line_reworded_keeps_each_event():
    names = [f"step {number}" for number in range(1000)]
    diff = diff_event_list(make_events(names), [f"{name}!" for name in names])
    assert [(event.text, name) for event, name in diff.reworded] == [(name, f"{name}!") for name in names]


@given(*[st.lists(st.text("ab", min_size=1, max_size=5), unique=True, max_size=6)] * 2)
def test_applying_the_diff_gives_the_typed_names(old_names, new_names):
    diff = diff_event_list(make_events(old_names), new_names)
    renamed = {event.text: name for event, name in diff.reworded}
    kept_names = [renamed.get(name, name) for name in old_names if name not in [event.text for event in diff.removed]]
    assert sorted([*kept_names, *diff.added]) == sorted(new_names)


@pytest.mark.parametrize(
    ("old_words", "new_words", "expected_labels", "expected_value"),
    [
        ("arrived on Wednesday", "left on Thursday", [None, "Bob cooked on Wednesday"], None),
        ("Ann", "Eve", [None, "Bob cooked on Wednesday"], "2024-06-12"),
        ("cooked on Wednesday", "cooked on Friday", ["Ann arrived", None], "2024-06-12"),
        ("Ann arrived", "Then Ann  Arrived", ["Ann arrived", "Bob cooked on Wednesday"], "2024-06-12"),
    ],
)
def test_label_and_value_are_dropped_when_their_words_change(old_words, new_words, expected_labels, expected_value):
    remapped = remap_spans(LABELS, TEXT, TEXT.replace(old_words, new_words))
    assert [event.label for event in remapped.events] == expected_labels
    assert remapped.context[0].value == expected_value
