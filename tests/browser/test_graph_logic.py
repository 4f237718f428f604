"""Properties of the editor's JavaScript, checked against the backend's closure."""

import json
import random
from itertools import combinations, pairwise, product

from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import consistent_links, list_closure, make_links
from whenwhy.backend.labels.schema import Event, Labels, TemporalLink
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.temporal.links import find_cycle, reduce_links

NAMES = "abcdefg"
PAIRS = st.permutations(NAMES).map(lambda names: names[:2])
ANY_LINKS = st.lists(PAIRS, max_size=14, unique_by=tuple).map(
    lambda pairs: make_links(" ".join(f"{a}>{b}" for a, b in pairs))
)
DESCRIBE_GRAPHS = """async (cases) => {
    const {TemporalGraph} = await import('./temporal_graph.js'), {countPairs} = await import('./coverage.js');
    return JSON.stringify(JSON.parse(cases).map((labels) => {
        const graph = TemporalGraph.fromLabels(labels), ids = labels.events.map(({id}) => id);
        return {
            relations: ids.flatMap((first) => ids.map((second) => graph.getRelation(first, second))),
            counts: countPairs(labels, 'temporal'),
            hasCycle: graph.hasCycle,
            reduced: graph.reduceLinks(labels.temporal),
        };
    }));
}"""


def make_random_labels(seed):
    """Return a complete or partial order, with cycles for every third seed. Some rows span several 64-bit words."""
    generator = random.Random(seed)
    event_count = 130 if seed % 50 == 0 else generator.randint(2, 9)
    events = [
        Event(id=f"e{index}", text="x", attributes={"factuality": "negated"} if generator.random() < 0.15 else None)
        for index in range(event_count)
    ]
    start_times = {event.id: generator.randrange(event_count) for event in events}
    links = {}
    for _ in range(generator.randint(0, 2 * event_count)):
        source, target = generator.sample(list(start_times), 2)
        if seed % 3:
            source, target = sorted((source, target), key=start_times.get)
        relation = "simultaneous" if start_times[source] == start_times[target] else "before"
        link = TemporalLink(
            source=source, target=target, relation="unordered" if generator.random() < 0.15 else relation
        )
        links[link.key] = link
    return Labels(events=events, temporal=list(links.values())).set_partial("temporal", generator.random() < 0.5)


def test_javascript_graph_matches_the_python_graph(screen):
    screen.page.goto(f"{screen.server.url}/workbench/static/order.js")
    cases = [make_random_labels(seed) for seed in range(300)]
    results = json.loads(screen.page.evaluate(DESCRIBE_GRAPHS, json.dumps([labels.to_dict() for labels in cases])))
    for labels, result in zip(cases, results, strict=True):
        graph = TemporalGraph.from_labels(labels)
        timeline_ids = [event.id for event in labels.events if event.is_on_timeline]
        open_count = sum(not graph.is_judged(*pair) for pair in combinations(timeline_ids, 2))
        assert result["relations"] == [graph.get_relation(*pair) for pair in product(labels.event_ids, repeat=2)]
        assert result["counts"] == {"judgedCount": graph.count_judged_pairs(), "openCount": open_count}
        assert result["hasCycle"] == bool(find_cycle(labels.temporal))
        if not result["hasCycle"]:
            expected = [link.to_dict() for link in reduce_links(labels.temporal) if link.relation != "unordered"]
            assert result["reduced"] == expected


def test_order_and_layout_functions_satisfy_their_properties(screen):
    screen.page.goto(f"{screen.server.url}/workbench/static/order.js")

    def call_order_function(function, order, *arguments):
        script = "async ([name, args]) => (await import('./order.js'))[name](...args)"
        result = screen.page.evaluate(script, [function, [[link.to_dict() for link in order], *arguments]])
        return result and [TemporalLink(**link) for link in result]

    @given(consistent_links(), PAIRS, st.sampled_from(["before", "after", "beside"]))
    def check_move_preserves_other_relations(order, pair, placement):
        event, target = pair
        moved = call_order_function("move", order, event, placement, target)
        assert find_cycle(moved) is None and len({link.key for link in moved}) == len(moved)
        assert {fact for fact in list_closure(moved) if event not in fact} == {
            fact for fact in list_closure(order) if event not in fact
        }
        between = {fact for fact in list_closure(moved) if {*fact[:2]} == {event, target}}
        assert (
            between
            == {"before": {(event, target, "before")}, "after": {(target, event, "before")}, "beside": set()}[placement]
        )

    @given(consistent_links(), PAIRS, st.sampled_from(["before", "simultaneous"]))
    def check_contradiction_matches_cycle_detection(order, pair, relation):
        link = TemporalLink(source=pair[0], target=pair[1], relation=relation)
        path = call_order_function("contradiction", order, link.to_dict())
        assert bool(path) == bool(find_cycle([*order, link]))
        assert not path or find_cycle([*path, link])

    @given(st.one_of(consistent_links(), ANY_LINKS))
    def check_layout_has_no_overlaps(order):
        positions, centres, routes = screen.page.evaluate(
            """async ([events, links]) => {
                const {layOut} = await import('./layout.js'), {routeAll, centre} = await import('./routes.js');
                const places = layOut(events, links);
                const corners = ({path}) => path.match(/-?[\\d.]+,-?[\\d.]+/g).map((xy) => xy.split(',').map(Number));
                const routes = routeAll(links, places).map(corners);
                return [Object.fromEntries(places), [...places.values()].map(centre), routes];
            }""",
            [[{"id": name} for name in NAMES], [link.to_dict() for link in order]],
        )
        assert len({tuple(position) for position in positions.values()}) == len(NAMES)
        if not find_cycle(order):
            assert all(
                positions[link.source][0] < positions[link.target][0] for link in order if link.relation == "before"
            )
        for (x1, y1), (x2, y2) in (segment for route in routes for segment in pairwise(route)):
            for node in centres:
                overlaps_horizontally = min(x1, x2) < node["x"] + 97 and max(x1, x2) > node["x"] - 97
                assert not (overlaps_horizontally and min(y1, y2) < node["y"] + 21 and max(y1, y2) > node["y"] - 21)

    check_move_preserves_other_relations()
    check_contradiction_matches_cycle_detection()
    check_layout_has_no_overlaps()
