"""Small documents, written in a short notation: "a>b b=c c|d" is before, simultaneous and unordered."""

import re
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import strategies as st

from whenwhy.backend.labels.schema import Labels, TemporalLink
from whenwhy.backend.training.everyday import parse_example_line

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5_MODEL = "google/flan-t5-small"
RELATIONS = {">": "before", "=": "simultaneous", "|": "unordered"}
DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark data is not at ../shared/data")

FLOOD = {
    "id": "flood-1",
    "title": "A flood",
    "text": "Rain fell on Leeds in May. The river rose.",
    "questions": [
        {"id": "q1", "text": "Did the river rise before the rain fell?", "group": "g1"},
        {"id": "q2", "text": "Did the river rise after the rain fell?", "group": "g1"},
    ],
    "labels": {
        "events": [{"id": "e1", "text": "fell", "span": [5, 9]}, {"id": "e2", "text": "rose", "span": [37, 41]}],
        "temporal": [{"source": "e1", "target": "e2", "relation": "before"}],
        "causal": [{"source": "e1", "target": "e2", "relation": "enables"}],
        "context": [
            {"event": "e1", "kind": "location", "text": "Leeds", "span": [13, 18]},
            {"event": "e1", "kind": "time", "text": "May", "span": [22, 25]},
        ],
        "answers": [{"question": "q1", "answer": "no"}, {"question": "q2", "answer": "yes"}],
    },
}


def make_link_dicts(notation):
    found = re.findall(r"(\w+)([>=|])(\w+)", notation)
    return [{"source": a, "target": b, "relation": RELATIONS[sign]} for a, sign, b in found]


def make_links(notation):
    return tuple(TemporalLink(**link) for link in make_link_dicts(notation))


def format_links(found):
    signs = {relation: sign for sign, relation in RELATIONS.items()}
    plain = [link if isinstance(link, dict) else link.to_dict() for link in found]
    return " ".join(sorted(f"{k['source']}{signs[k['relation']]}{k['target']}" for k in plain))


def make_graph_dict(order, events=None):
    names = events or sorted(set(re.findall(r"\w+", order)))
    layers = {"events": [{"id": name, "text": f"event {name}"} for name in names]}
    return layers if order is None else layers | {"temporal": make_link_dicts(order)}


def make_graph(order, events=None):
    return Labels(**make_graph_dict(order, events))


def make_document(name, order, events=None):
    return {"id": name, "title": f"about {name}", "labels": make_graph_dict(order, events)}


@st.composite
def consistent_links(draw, names="abcdefg"):
    """Links that all agree with some hidden starting times."""
    times = {name: draw(st.integers(0, 4)) for name in names}
    pairs = draw(st.lists(st.tuples(st.sampled_from(names), st.sampled_from(names)), max_size=14))
    ordered = {tuple(sorted(pair, key=lambda name: (times[name], name))): 0 for pair in pairs if pair[0] != pair[1]}
    return make_links(" ".join(f"{a}{'=' if times[a] == times[b] else '>'}{b}" for a, b in ordered))


def make_passage(name, marked):
    """A document from the everyday examples' markup: [1 event], {t1 its time}, {l1 its place}."""
    record = parse_example_line(marked)
    return {"id": name, "text": record.document.text, "labels": record.labels.to_dict()}


def make_visit_passages(count, start=0):
    """Passages with one event each, whose times take their preposition with them."""
    people, towns = (
        ("nurse", "mayor", "baker", "pilot", "judge"),
        ("Oslo", "Lima", "Accra", "Hanoi", "Perth", "Quito", "Turin"),
    )
    days, verbs = ("Monday", "Friday", "Sunday"), ("spoke", "sang", "danced", "waited")
    return [
        make_passage(
            f"v{n}", f"The {people[n % 5]} [1 {verbs[n % 4]}] in {{l1 {towns[n % 7]}}} {{t1 on {days[n % 3]}}}."
        )
        for n in range(start, start + count)
    ]


def arbitrary_links(names="abcde", max_size=7):
    """Return a strategy for links with at most one for each pair and direction. They may form cycles."""
    pairs = st.tuples(st.sampled_from(names), st.sampled_from(">>>=|"), st.sampled_from(names))
    links = pairs.filter(lambda pair: pair[0] != pair[2]).map(lambda pair: make_links("".join(pair))[0])
    return st.lists(links, max_size=max_size, unique_by=lambda link: link.key).map(tuple)


def list_closure(links):
    """Return the key of every link that `links` imply. It uses networkx, to be independent of `TemporalGraph`."""
    graph = nx.DiGraph((link.source, link.target) for link in links if link.relation != "unordered")
    graph.add_edges_from((link.target, link.source) for link in links if link.relation == "simultaneous")
    ties = nx.Graph((link.source, link.target) for link in links if link.relation == "simultaneous")
    keys = set()
    for event in graph:
        peers = nx.descendants(ties, event) if event in ties else set()
        keys.update((event, peer, "simultaneous") for peer in peers if event < peer)
        keys.update((event, later, "before") for later in nx.descendants(graph, event) - peers)
    return frozenset(keys)
