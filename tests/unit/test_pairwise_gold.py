"""Gold graphs are derived pair by pair."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import consistent_links, format_links, make_graph
from whenwhy.backend.labels.gold import derive_gold
from whenwhy.backend.labels.schema import CausalLink, Document, Labels
from whenwhy.backend.labels.units import Annotation
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.temporal.graph import TemporalGraph

NAMES = "abcde"


def submit_orders(*orders, events="abc", **options):
    return derive_gold(submissions=[[Annotation(make_graph(order, events))] for order in orders], **options)


def make_causes(*keys, events="abc", partial=False):
    links = [CausalLink(source=source, target=target, relation=relation) for source, target, relation in keys]
    return Labels(events=make_graph(None, events).events, causal=links).set_partial("causal", partial)


def test_a_disputed_pair_leaves_the_other_pairs_gold():
    gold = submit_orders("a>b b>c", "a>c c>b")
    assert (format_links(gold.temporal), gold.partial_layers) == ("a>b a>c", ("temporal",))


def test_pairs_that_all_leave_unrelated_stay_judged_in_partial_gold():
    assert format_links(submit_orders("a>b", "b>a").temporal) == "a|c b|c"


def test_a_majority_decides_only_where_the_task_chose_it():
    orders = ("a>b b>c", "a>b b>c", "a>c c>b")
    assert submit_orders(*orders).is_partial("temporal")
    assert submit_orders(*orders, majority_layers=["temporal"]) == make_graph("a>b b>c")


def test_cyclic_majorities_decide_nothing():
    assert submit_orders("a>b b>c", "b>c c>a", "c>a a>b", majority_layers=["temporal"]).temporal is None


def test_an_adjudicated_pair_settles_the_pairs_that_it_implies():
    decision = Annotation(make_graph("b>c", "abc").set_partial("temporal"))
    gold = submit_orders("a>b b>c", "c>a a>b", adjudications=[decision])
    assert (format_links(gold.temporal), gold.partial_layers) == ("a>b b>c", None)


def test_a_partial_correction_keeps_the_rest_of_the_reference():
    correction = Annotation(make_graph("c>b", "abcd").set_partial("temporal"))
    gold = derive_gold(adjudications=[correction], references=[Annotation(make_graph("a>b b>c c>d"))])
    graph = TemporalGraph.from_labels(gold)
    assert not gold.partial_layers and all(graph.get_relation(a, b) == "before" for a, b in ("ac", "cb", "bd"))


def test_an_author_replaces_their_own_adjudication_and_extends_another():
    def adjudicate(order, author):
        return Annotation(make_graph(order, "abc").set_partial("temporal"), author=author)

    assert format_links(derive_gold(adjudications=[adjudicate("a>b", "x"), adjudicate("b>c", "x")]).temporal) == "a>b"
    gold = derive_gold(adjudications=[adjudicate("a>b", "x"), adjudicate("b>c", "y")])
    assert format_links(gold.temporal) == "a>b b>c"


def test_an_event_that_is_added_later_has_no_judged_pairs():
    added = Annotation(make_graph(None, "abcd"), ["events"])
    references = [Annotation(make_graph("a>b", "abc")), Annotation(make_causes(("a", "b", "enables")))]
    gold = derive_gold(adjudications=[added], references=references)
    assert (format_links(gold.temporal), gold.partial_layers) == ("a>b a|c b|c", ("temporal", "causal"))
    assert {link.key for link in gold.causal} == {("a", "b", "enables"), ("a", "c", "none"), ("b", "c", "none")}


def test_causes_are_agreed_pair_by_pair():
    shared = ("a", "b", "enables")
    submissions = [[Annotation(make_causes(shared, ("c", "b", "blocks")))], [Annotation(make_causes(shared))]]
    gold = derive_gold(submissions=submissions)
    assert ({link.key for link in gold.causal}, gold.partial_layers) == ({shared, ("a", "c", "none")}, ("causal",))
    assert derive_gold(submissions=[submissions[0]] * 2) == submissions[0][0].labels


@given(
    st.lists(st.tuples(consistent_links(NAMES), st.booleans()), min_size=1, max_size=4),
    st.booleans(),
    st.integers(1, 3),
)
def test_gold_holds_only_what_the_submitters_elect(orders, by_majority, needed):
    events = make_graph(None, NAMES).events
    submitted = [Labels(events=events, temporal=links).set_partial("temporal", partial) for links, partial in orders]
    gold = derive_gold(
        submissions=[[Annotation(labels)] for labels in submitted],
        needed={"temporal": needed},
        majority_layers=["temporal"] if by_majority else [],
    )
    validate_labels(Document(id="x"), gold)
    graph, graphs = TemporalGraph.from_labels(gold), list(map(TemporalGraph.from_labels, submitted))
    assert not graph.has_cycle
    for a, b in combinations(NAMES, 2):
        votes = [relation for voter in graphs if (relation := voter.get_relation(a, b))]
        relation = graph.get_relation(a, b)
        if relation and votes:
            assert len(votes) >= needed
            assert 2 * votes.count(relation) > len(votes) if by_majority else set(votes) == {relation}
        if len(set(votes)) == 1 and len(votes) >= needed and not by_majority and not any(p for _, p in orders):
            assert relation == votes[0]
