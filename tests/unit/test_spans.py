import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whenwhy.backend.labels.schema import Document
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.methods.context.baselines import find_time_spans
from whenwhy.backend.text.span_remapping import remap_spans
from whenwhy.backend.text.spans import locate_value
from whenwhy.backend.text.windows import EventWindow
from whenwhy.backend.training.everyday import parse_example_line

PIECES = st.lists(
    st.sampled_from(["rain", "Lima", "é", "e\u0301", "👩‍🔬", "שלום", " ", " ", ", ", "\r\n", "-\n", "2020"]),
    min_size=1,
    max_size=30,
)


def test_a_repeated_value_is_the_mention_nearest_the_event():
    assert locate_value("Lima", "Cases fell in Lima. Later, schools in Lima reopened.", (43, 51)) == (38, 42)


@pytest.mark.parametrize(
    ("value", "passage", "found"),
    [
        ("january 29th 2020", "until January 29th, 2020 and", "January 29th, 2020"),
        ("New York", "👩‍🔬 in New\r\nYork.", "New\r\nYork"),
        ("September", "in Sep-\ntember", "Sep-\ntember"),
        ("Sao Paulo", unicodedata.normalize("NFD", "to São Paulo."), unicodedata.normalize("NFD", "São Paulo")),
        ("Pacific", "the Paciﬁc coast", "Paciﬁc"),
        ("May", "It may snow, said a note in May.", "May"),
        ("US", "the virus spread", None),
        ("202", "in 2020", None),
        (", ", "a, b", None),
    ],
)
def test_locate_value(value, passage, found):
    span = locate_value(value, passage, (0, 1))
    assert (span and passage[span[0] : span[1]]) == found


@given(PIECES, PIECES)
def test_what_is_located_is_a_real_span_that_splits_no_letter(value, pieces):
    passage = "".join(pieces)
    if span := locate_value("".join(value[:2]), passage, (0, 1)):
        assert 0 <= span[0] < span[1] <= len(passage)
        assert not passage[span[1] :].startswith("\u0301")


@given(PIECES, st.integers(0, 30), st.integers(1, 40))
def test_a_window_holds_its_event_and_no_more_than_its_size(pieces, at, size):
    passage = "".join(pieces)
    event = (at % len(passage), min(len(passage), at % len(passage) + 3))
    start, end = EventWindow(passage, event, size).window
    assert 0 <= start <= event[0] and event[1] <= end <= len(passage) and end - start <= max(size, 3)


@pytest.mark.parametrize(
    ("new", "texts"),
    [
        ("👩‍🔬 Heavy rain fell on Leeds in May.", ["fell", "Leeds", "May"]),
        ("Rain had fallen on Leds in early May.", ["had fallen", "Leds", "May"]),
        ("Rain fell\r\non Leds in May.", ["fell", "Leds", "May"]),
    ],
)
def test_spans_follow_their_words(new, texts):
    old = parse_example_line("Rain [1 fell] on {l1 Leds} in {t1 May}.")
    carried = remap_spans(old.labels, old.document.text, new)
    assert [new[slice(*item.span)] for item in (*carried.events, *carried.context)] == texts


def test_a_value_whose_words_are_gone_is_kept_without_a_span():
    old = parse_example_line("Rain [1 fell] on Leeds {t1 today} again.")
    assert [
        (v.text, v.span) for v in remap_spans(old.labels, old.document.text, "Rain fell on Leeds again.").context
    ] == [("today", None)]


@given(PIECES, st.integers(0, 40), st.integers(0, 20))
def test_remapped_labels_fit_the_new_text(pieces, at, cut):
    old = parse_example_line("[1 Rain] [2 fell] on {l12 Leeds}, {l1 York} in {t2 May}.")
    new = old.document.text[:at] + "".join(pieces[:3]) + old.document.text[at + cut :]
    carried = remap_spans(old.labels, old.document.text, new)
    validate_labels(Document(id="x", text=new), carried)
    assert carried.event_ids == old.labels.event_ids


def test_time_patterns():
    text = "On 3 March 2020, Jan. 5 and last week, two days later at 9:30 pm, in the summer of 1999 we may see 12345."
    assert [text[a:b] for a, b in find_time_spans(text)] == [
        "3 March 2020",
        "Jan. 5",
        "last week",
        "two days later",
        "9:30 pm",
        "summer of 1999",
    ]
