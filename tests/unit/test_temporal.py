from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import consistent_links, format_links, list_closure, make_links
from whenwhy.backend.temporal.links import find_cycle, reduce_links, restrict_links


def test_closure_passes_through_simultaneous_events_and_not_through_unordered_ones():
    assert list_closure(make_links("a>b c=b c>d d|e")) == {link.key for link in make_links("a>b a>c a>d b=c b>d c>d")}


@pytest.mark.parametrize("order", ["a>b b>a", "a>b b>c c>a", "a>b b=a", "a>b b=c c>a x>y"])
def test_a_cycle_is_found_as_a_path(order):
    cycle = find_cycle(make_links(order))
    assert cycle[0] == cycle[-1]
    assert all(f"{a}>{b}" in order or f"{a}={b}" in order for a, b in pairwise(cycle))


def test_reduce_keeps_unordered_only_where_no_order_follows():
    assert format_links(reduce_links(make_links("a>b b>c a>c a|c a|d"))) == "a>b a|d b>c"


@given(consistent_links())
def test_reduce_keeps_the_closure_and_no_spare_link(order):
    assert find_cycle(order) is None
    reduced = reduce_links(order)
    assert list_closure(reduced) == list_closure(order)
    assert all(list_closure([other for other in reduced if other != link]) != list_closure(order) for link in reduced)


@given(consistent_links(), st.sets(st.sampled_from("abcdefg")))
def test_restrict_keeps_exactly_the_order_of_the_remaining_events(order, kept):
    restricted = restrict_links(order, kept)
    assert list_closure(restricted) == {fact for fact in list_closure(order) if {*fact[:2]} <= kept}
    assert len({link.key for link in restricted}) == len(restricted)


def test_restrict_adds_no_bridge_that_is_implied():
    assert format_links(restrict_links(make_links("a>x x>c a>b b>c"), "abc")) == "a>b b>c"
