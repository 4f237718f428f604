from tests.support.samples import FLOOD, format_links, make_graph, make_links
from whenwhy.backend.labels.gold import derive_gold
from whenwhy.backend.labels.matching import match_events
from whenwhy.backend.labels.schema import Event, Labels
from whenwhy.backend.labels.units import Annotation, join_units, split_units

REFERENCE = Labels(**FLOOD["labels"])


def derive_test_gold(*submitted, adjudicated=(), reference="a>b b>c", needed=1):
    return derive_gold(
        adjudications=[Annotation(make_graph(order)) for order in adjudicated],
        submissions=[[Annotation(make_graph(order))] for order in submitted],
        references=[Annotation(make_graph(reference))],
        needed=needed,
    )


def test_the_reference_stands_until_someone_submits():
    assert format_links(derive_test_gold().temporal) == "a>b b>c"
    assert format_links(derive_test_gold("c>b b>a").temporal) == "b>a c>b"


def test_graphs_agree_when_their_closures_do():
    assert format_links(derive_test_gold("c>b b>a", "c>b b>a c>a").temporal) == "b>a c>b"


def test_a_unit_that_submitters_differ_on_has_no_gold_and_the_others_keep_theirs():
    result = derive_test_gold("c>b b>a", "a>b b>c")
    assert result.temporal is None
    assert result.event_ids == ["a", "b", "c"]


def test_gold_waits_for_as_many_submitters_as_are_needed():
    assert derive_test_gold("c>b b>a", needed=2).temporal is None
    assert derive_test_gold("c>b b>a", "c>b b>a", needed=2).temporal is not None


def test_the_latest_adjudication_wins():
    assert (
        format_links(derive_test_gold("c>b b>a", "a>b b>c", adjudicated=["b>a a>c", "a>c c>b"]).temporal) == "a>c b>a"
    )


def test_gold_never_mentions_an_event_that_is_not_in_gold():
    assert derive_test_gold("a>b b>c", "a>b b>d") == Labels()
    fewer = derive_gold(
        adjudications=[Annotation(make_graph(None, "ac"))], references=[Annotation(make_graph("a>b b>c"))]
    )
    assert format_links(fewer.temporal) == "a>c"


def test_correcting_one_answer_leaves_the_rest_of_the_reference():
    fix = Annotation(Labels(answers=[{"question": "q1", "answer": "yes"}]))
    result = derive_gold(adjudications=[fix], references=[Annotation(REFERENCE)])
    assert {answer.question: answer.answer for answer in result.answers} == {"q1": "yes", "q2": "yes"}
    assert result.model_copy(update={"answers": REFERENCE.answers}) == REFERENCE


def test_correcting_one_events_place_approves_nothing_else():
    reference = Labels(events=REFERENCE.events)
    result = derive_gold(adjudications=[Annotation(REFERENCE, ["context:e1"])], references=[Annotation(reference)])
    assert (result.judged_events, result.temporal, result.answers) == (["e1"], None, None)


def test_sources_that_number_their_events_differently_still_agree():
    events = [Event(id="e2", text="fell", span=(5, 9)), Event(id="e1", text="rose", span=(37, 41), label="river rose")]
    result = derive_gold(
        submissions=[[Annotation(REFERENCE)], [Annotation(Labels(events=events, temporal=make_links("e2>e1")))]]
    )
    assert format_links(result.temporal) == "e1>e2"


def test_matching_goes_by_span_then_overlap_then_text_and_never_by_id_alone():
    def event(name, text, span=None):
        return Event(id=name, text=text, span=span)

    ours = [
        event("1", "rose", (9, 13)),
        event("2", "it fell", (0, 7)),
        event("3", "Pay"),
        event("4", "eat"),
        event("5", "ran", (20, 23)),
    ]
    theirs = [
        event("a", "fell", (3, 7)),
        event("b", "rose", (9, 13)),
        event("c", "pay"),
        event("4", "nap"),
        event("d", "ran", (30, 33)),
    ]
    assert match_events(ours, theirs) == {"1": "b", "2": "a", "3": "c"}


def test_none_and_empty_layers_stay_apart():
    for labels in (
        REFERENCE,
        make_graph(None, "ab"),
        make_graph("", "ab"),
        Labels(events=REFERENCE.events, context=[], context_covers=["e2"]),
    ):
        assert join_units(split_units(labels)) == labels
