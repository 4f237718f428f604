"""`TemporalGraph` and the order builder, against networkx."""

from itertools import permutations

import networkx as nx
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import arbitrary_links, consistent_links, list_closure, make_graph, make_links
from whenwhy.backend.temporal.builder import extend_order
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import find_cycle, reduce_links
from whenwhy.backend.temporal.reachability import iterate_pairs, make_pair_rows, reduce_rows

NAMES = "abcdefg"


@given(arbitrary_links(), st.booleans())
def test_relations_follow_the_closure(links, partial):
    graph = TemporalGraph.from_links(links, NAMES, partial=partial)
    ordering = [link for link in links if link.relation != "unordered"]
    closure, stated_keys = list_closure(ordering), {link.key for link in links}
    digraph = nx.DiGraph([key[:2] for key in closure] + [key[1::-1] for key in closure if key[2] == "simultaneous"])
    cycles = [
        component
        for component in nx.strongly_connected_components(digraph)
        if any(link.relation == "before" and {link.source, link.target} <= component for link in links)
    ]
    for a, b in permutations(NAMES, 2):
        if (*sorted((a, b)), "unordered") in stated_keys:
            expected = "unordered"
        elif any({a, b} <= cycle for cycle in cycles):
            expected = None
        elif (*sorted((a, b)), "simultaneous") in closure:
            expected = "simultaneous"
        elif (a, b, "before") in closure or (b, a, "before") in closure:
            expected = "before" if (a, b, "before") in closure else "after"
        else:
            expected = None if partial else "unordered"
        assert graph.get_relation(a, b) == expected


@given(st.permutations(range(8)), st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=20))
def test_reduction_matches_networkx(ranks, pairs):
    edges = [(a, b) for a, b in pairs if ranks[a] < ranks[b]]
    rows = [sum(1 << b for a, b in edges if a == node) for node in range(8)]
    assert set(iterate_pairs(reduce_rows(rows))) == set(nx.transitive_reduction(nx.DiGraph(edges)).edges)


@given(consistent_links())
def test_direct_pairs_do_not_depend_on_how_the_order_is_written(links):
    graph = TemporalGraph.from_links(links, NAMES)
    assert TemporalGraph.from_links(reduce_links(links), NAMES).direct == graph.direct
    assert list_closure(graph.build_links()) == list_closure(links)


def test_an_added_event_has_no_judged_pairs():
    graph = TemporalGraph.from_labels(make_graph("a>b", "abc"), "abcd")
    assert [graph.get_relation("a", other) for other in "bcd"] == ["before", "unordered", None]


def test_an_unlinked_event_off_the_timeline_has_no_judged_pairs():
    labels = make_graph("a>b", "abc")
    hypothetical = labels.events[2].model_copy(update={"attributes": {"factuality": "hypothetical"}})
    graph = TemporalGraph.from_labels(labels.model_copy(update={"events": (*labels.events[:2], hypothetical)}))
    assert graph.count_judged_pairs() == 1


@given(consistent_links(), consistent_links(), st.sets(st.sampled_from(list(permutations(range(7), 2))), max_size=3))
def test_an_extended_order_keeps_its_base_and_takes_every_pair_that_fits(base, candidate, forbidden_pairs):
    base_graph, candidate_graph = (TemporalGraph.from_links(links, NAMES, partial=True) for links in (base, candidate))
    forbidden_pairs = [(a, b) for a, b in forbidden_pairs if not base_graph.is_judged(NAMES[a], NAMES[b])]

    def is_consistent(links):
        graph = TemporalGraph.from_links(links, NAMES, partial=True)
        return not find_cycle(links) and not any(graph.is_judged(NAMES[a], NAMES[b]) for a, b in forbidden_pairs)

    links = extend_order(base, candidate_graph, candidate, make_pair_rows(7, forbidden_pairs))
    assert is_consistent(links) and list_closure(base) <= list_closure(links)
    for a, b, relation in list_closure(candidate) - list_closure(links):
        assert not is_consistent([*links, *make_links(f"{a}{'>' if relation == 'before' else '='}{b}")])
