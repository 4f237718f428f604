"""Recording a person's decisions, and decoding proposals under them."""

from hypothesis import given

from tests.support.samples import arbitrary_links, consistent_links, format_links, make_graph
from whenwhy.backend.labels.decisions import decode_labels, record_gesture, select_decided_links
from whenwhy.backend.labels.schema import CausalLink, Labels
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import find_cycle

NAMES = "abcde"


def decide(before, after, moved_id=None, decisions=None):
    return record_gesture(decisions or Labels(), make_graph(before, "abcd"), make_graph(after, "abcd"), moved_id)


def test_a_move_decides_every_pair_that_it_changes_and_no_bridge():
    assert format_links(decide("a>b b>c c>d", "b>c c>d d>a", "a").temporal) == "b>a c>a d>a"
    assert format_links(decide("a>b b>c c>d", "a>c c>d d>b", "b").temporal) == "c>b d>b"


def test_a_move_holds_under_a_new_proposal():
    decisions = decide("a>b b>c c>d", "b>c c>d d>a", "a")
    screen = decode_labels(make_graph("a>d d>c c>b"), decisions)
    assert format_links(screen.temporal) == "b>a c>b d>c"
    assert format_links(select_decided_links(screen.temporal, decisions)) == "b>a"


def test_a_parallel_branch_holds_under_a_new_proposal():
    decisions = decide("a>b b>c c>d", "a>b a>c b>d c>d", "c")
    assert format_links(decode_labels(make_graph("a>b b>c c>d"), decisions).temporal) == "a>b a>c b>d c>d"


def test_deleting_a_link_rules_out_only_its_pair():
    assert format_links(decide("a>b b>c c>d", "a>b c>d").temporal) == "b|c"


def test_a_later_decision_replaces_the_one_that_it_contradicts():
    decisions = decide("a>b", "b>a", decisions=decide("", "a>b"))
    assert format_links(decisions.temporal) == "b>a"


def test_causes_hold_and_constrain_the_order():
    def add_causes(labels, *pairs):
        causes = tuple(CausalLink(source=a, target=b, relation="enables") for a, b in pairs)
        return labels.model_copy(update={"causal": causes})

    chain = make_graph("a>b b>c")
    decisions = record_gesture(Labels(), add_causes(chain, "ab"), add_causes(chain, "cb"))
    screen = decode_labels(add_causes(chain, "ab", "ac"), decisions)
    assert {link.key[:2] for link in screen.causal} == {("a", "c"), ("c", "b")}
    assert TemporalGraph.from_labels(screen).get_relation("c", "b") == "before"


@given(consistent_links(NAMES), consistent_links(NAMES), consistent_links(NAMES), arbitrary_links(NAMES))
def test_decisions_hold_under_any_proposal(first, second, third, proposed):
    events = make_graph(None, NAMES).events
    screens = [Labels(events=events, temporal=links) for links in (first, second, third)]
    decisions = record_gesture(record_gesture(Labels(), *screens[:2], "a"), *screens[1:])
    screen = decode_labels(Labels(events=events, temporal=proposed), decisions)
    assert all(map(TemporalGraph.from_labels(screen).confirms_link, decisions.temporal or ()))
    assert not decisions.temporal or find_cycle(screen.temporal) is None
    assert len({link.key for link in screen.temporal}) == len(screen.temporal)
