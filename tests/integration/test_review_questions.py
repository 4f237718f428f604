"""Review's lists, its questions and the export all follow from one derivation of gold."""

import random
from itertools import combinations, pairwise

import pytest

from tests.support.helpers import EditorClient, QueueClient, export_gold
from tests.support.samples import format_links, make_document, make_passage
from whenwhy.backend.labels.comparison import SourceComparison
from whenwhy.backend.labels.review_case import PAGE_SIZE
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.labels.units import split_units
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.workspace.annotation import review, tasks
from whenwhy.backend.workspace.documents import find_document


class ReviewClient(EditorClient):
    """Answers Review's questions as settle.js does."""

    def __init__(self, workspace, name="x"):
        context_id = review.find_review_context_id(workspace, find_document(workspace, "d", name), "me")
        super().__init__(workspace, name, run=None, desk=context_id)

    def list_questions(self):
        return self.state.build_view().differences

    def choose_option(self, question, option, withdrawn=()):
        state, layer = self.state, question.layer
        current_keys = {item.key for item in getattr(state.labels, layer) or ()}
        added = [item.to_dict() for item in (*option.items, *option.bridges) if item.key not in current_keys]
        fields = {"remove": {layer: [item.to_dict() for item in (*option.replaces, *withdrawn)]}, "add": {layer: added}}
        if layer == "context":
            fields["add"]["context_covers"] = [question.events[0].id]
        if question.reason != "clash":
            fields["verdicts"] = state.verdicts | {question.id: ", ".join(option.who)}
        action = "adopt" if withdrawn or question.reason == "clash" else "settle"
        if layer == "temporal" and action == "settle":
            fields["decides"] = [item.to_dict() for item in option.items]
        assert self.send_edit(action, **fields) is None

    def choose_link(self, notation):
        """Choose the option that adds the link `notation`, or in a clash the one that withdraws it."""
        (choice,) = (
            (question, option)
            for question in self.list_questions()
            for option in question.options
            if format_links(option.items or option.replaces) == notation
        )
        self.choose_option(*choice)

    def submit_screen(self):
        state = self.state
        covers = [unit for unit in split_units(state.labels) if unit.layer in state.context.layers]
        assert self.send_edit("submit", covers=covers) is None


@pytest.fixture
def submit_orders(import_documents):
    def import_orders(events, **orders):
        for annotator, order in orders.items():
            import_documents(make_document("x", order, events), source=f"annotator:{annotator}")

    return import_orders


def list_states(workspace):
    return [item.state for item in review.list_review_items(workspace, "d", {})]


def list_asked_pairs(client):
    return ["".join(sorted(event.id for event in question.events)) for question in client.list_questions()]


def start_task(workspace, *annotators, **settings):
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings(annotators=len(annotators), **settings))
    clients = [QueueClient(workspace, name, tasks.list_tasks(workspace)[0].context_id) for name in annotators]
    for client in clients:
        client.advance_queue("open")
    return clients


def test_a_cycle_in_a_submission_is_shown_as_a_clash(cli, workspace, submit_orders):
    submit_orders("abc", x="a>b b>c c>a")
    curator = ReviewClient(workspace)
    assert list_states(workspace) == ["differs"] and [question.reason for question in curator.list_questions()] == [
        "clash"
    ]
    curator.choose_link("c>a")
    curator.submit_screen()
    assert (export_gold(cli), list_states(workspace)) == ("a>b b>c", ["settled"])


def test_a_pair_that_nobody_drew_is_asked_and_stays_unjudged_if_unanswered(cli, workspace, submit_orders):
    submit_orders("abc", x="a>b b>c", y="c>b b>a")
    curator = ReviewClient(workspace)
    assert list_asked_pairs(curator) == ["ab", "bc", "ac"]
    curator.choose_link("b>c")
    curator.choose_link("b>a")
    assert list_asked_pairs(curator) == ["ac"]
    curator.submit_screen()
    gold = Labels(**cli("export", "--dataset", "d").lines[0]["labels"])
    assert not TemporalGraph.from_labels(gold).is_judged("a", "c") and list_states(workspace) == ["differs"]


def test_a_choice_that_overrides_an_agreed_pair_is_confirmed(workspace, submit_orders):
    submit_orders("abc", x="a>b", y="b>c")
    curator = ReviewClient(workspace)
    curator.choose_link("a>b")
    curator.choose_link("b>c")
    assert list_asked_pairs(curator) == ["ac"]


def test_a_submission_during_a_review_is_asked_about_afterwards(workspace, submit_orders):
    submit_orders("ab", x="a>b", y="b>a")
    curator, stored = ReviewClient(workspace), find_document(workspace, "d", "x")
    curator.choose_link("a>b")
    assert not review.is_review_outdated(workspace, stored, curator.desk)
    submit_orders("abc", y="b>a a>c")
    assert ReviewClient(workspace).desk == curator.desk and review.is_review_outdated(workspace, stored, curator.desk)
    curator.submit_screen()
    assert list_states(workspace) == ["differs"]
    curator = ReviewClient(workspace)
    (question,) = curator.list_questions()
    assert (question.layer, question.events[0].id) == ("events", "c")
    curator.choose_option(question, next(option for option in question.options if option.items))
    assert list_asked_pairs(curator) == ["ac", "bc"]


def test_only_new_differences_are_asked_again(cli, workspace, import_documents, submit_orders):
    submit_orders("abcd", x="a>b b>c c>d", y="b>a a>c c>d")
    curator = ReviewClient(workspace)
    curator.choose_link("a>b")
    curator.submit_screen()
    submit_orders("abcd", z="a>b b>c c>d")
    assert list_states(workspace) == ["settled"] and not ReviewClient(workspace).list_questions()
    causes = make_document("x", None, "abcd")
    causes["labels"]["causal"] = [{"source": "a", "target": "b", "relation": "enables"}]
    import_documents(causes, source="annotator:w")
    assert list_states(workspace) == ["agreed"] and not ReviewClient(workspace).list_questions()

    submit_orders("abcd", y="b>a a>d d>c")
    curator = ReviewClient(workspace)
    assert list_states(workspace) == ["differs"] and list_asked_pairs(curator) == ["cd"]
    curator.choose_link("d>c")
    assert not curator.list_questions()
    curator.submit_screen()
    assert list_states(workspace) == ["settled"] and {"b>d", "d>c"} <= set(export_gold(cli).split())


def test_own_events_stay_editable_after_submit(workspace, import_documents):
    import_documents({"id": "x", "text": "Rain fell. The river rose."})
    (annotator,) = start_task(workspace, "one", layers=("context",))
    editor = annotator.editor
    added = {"events": [{"id": "e", "text": "fell", "span": [5, 9]}], "context_covers": ["e"]}
    assert editor.send_edit(add=added) is None
    assert editor.send_edit("submit", covers=["events", "context:e"]) is None
    assert annotator.state.context.layers == ("events", "context")


def test_has_none_holds_in_gold(cli, workspace, import_documents):
    for annotator, markup in (("one", "Rain [1 fell]. The river rose."), ("two", "Rain fell. The river [2 rose].")):
        passage = make_passage("x", markup)
        passage["labels"] = {"events": passage["labels"]["events"], "context": []}
        import_documents(passage, source=f"annotator:{annotator}")
    curator = ReviewClient(workspace)
    while questions := curator.list_questions():
        curator.choose_option(questions[0], max(questions[0].options, key=lambda option: len(option.items)))
    curator.submit_screen()
    gold = Labels(**cli("export", "--dataset", "d").lines[0]["labels"])
    assert (len(gold.judged_events), gold.context, list_states(workspace)) == (2, (), ["settled"])


def test_spans_and_values_are_asked_about(workspace, import_documents):
    first = make_passage("x", "Rain [1 fell] on {l1 Leeds} in {t1 May}. The river [2 rose].")
    second = make_passage("x", "[1 Rain fell] on {l1 Leeds} {t1 in May}. The [2 river] rose.")
    import_documents(first, source="annotator:one")
    import_documents(second, source="annotator:two")
    questions = ReviewClient(workspace).list_questions()
    assert [[sorted(item.text for item in option.items) for option in question.options] for question in questions] == [
        [["fell"], ["Rain fell"], []],
        [["rose"], []],
        [[], ["river"]],
        [["Leeds", "May"], ["Leeds", "in May"], ["Leeds"]],
    ]


def test_an_answer_that_one_annotator_omits_is_asked(cli, workspace, import_documents):
    import_documents({"id": "x", "text": "It rained.", "questions": [{"id": id_, "text": f"{id_}?"} for id_ in "pq"]})
    for annotator, ids in zip(start_task(workspace, "one", "two", layers=("answers",)), ("pq", "p"), strict=True):
        editor = annotator.editor
        assert editor.send_edit(add={"answers": [{"question": id_, "answer": "yes"} for id_ in ids]}) is None
        assert editor.send_edit("submit", covers=[f"answers:{id_}" for id_ in ids]) is None
    assert len(cli("export", "--dataset", "d").lines[0]["labels"]["answers"]) == 1
    assert list_states(workspace) == ["differs"]
    assert [question.detail for question in ReviewClient(workspace).list_questions()] == ["q"]


def test_a_majority_needs_no_review(cli, workspace, import_documents):
    import_documents(make_document("x", None, "ab"))
    for annotator, order in zip(start_task(workspace, *"pqr", by_majority=True), ("a>b", "b>a", "a>b"), strict=True):
        annotator.submit_order(order)
    assert (export_gold(cli), list_states(workspace)) == ("a>b", ["agreed"])


def test_questions_are_paged_with_the_nearest_pairs_first(workspace, submit_orders):
    names = [f"e{index}" for index in range(300)]
    forward, backward = (" ".join(f"{a}>{b}" for a, b in pairwise(order)) for order in (names, names[::-1]))
    submit_orders(names, x=forward, y=backward)
    questions = ReviewClient(workspace).list_questions()
    assert [tuple(event.id for event in question.events) for question in questions] == [*pairwise(names)][:PAGE_SIZE]
    assert questions[0].total == 300 * 299 // 2


def test_the_overlay_omits_none_links():
    labels = make_document("x", None, "ab")["labels"] | {"causal": [{"source": "a", "target": "b", "relation": "none"}]}
    comparison = SourceComparison({"one": Labels(**labels), "two": Labels(**labels | {"causal": []})})
    assert comparison.build_overlay().causal == () and not comparison.has_differences()


NAMES = "abcde"
PAIRS = list(combinations(NAMES, 2))


def make_random_document(name, rng):
    times = {event_id: rng.randrange(4) for event_id in NAMES}
    pairs = [sorted(pair, key=times.get) for pair in rng.sample(PAIRS, rng.randint(1, 6))]
    document = make_document(name, " ".join(f"{a}{'=' if times[a] == times[b] else '>'}{b}" for a, b in pairs), NAMES)
    causes = [{"source": a, "target": b, "relation": "enables"} for a, b in rng.sample(PAIRS[:3], rng.randint(0, 2))]
    partial_layers = [layer for layer in ("temporal", "causal") if rng.random() < 0.4]
    document["labels"] |= {"causal": causes} | ({"partial_layers": partial_layers} if partial_layers else {})
    return document


def get_relations(labels):
    """Return the relation of each judged (layer, a, b)."""
    graph = TemporalGraph.from_labels(labels)
    relations = {("temporal", a, b): graph.get_relation(a, b) for a, b in PAIRS if graph.is_judged(a, b)}
    if not labels.is_partial("causal"):
        relations |= {("causal", a, b): "none" for a, b in PAIRS}
    return relations | {("causal", *sorted((link.source, link.target))): link.relation for link in labels.causal}


def choose_withdrawals(links, option, rng):
    """Return a random set of `links` whose removal lets `option` hold, with every other link."""
    replaced_keys = {link.key for link in (*option.replaces, *option.items)}
    kept_links, withdrawn = [*option.items, *option.bridges], []
    for link in rng.sample(links, len(links)):
        if link.key not in replaced_keys:
            graph = TemporalGraph.from_links([k for k in (*kept_links, link) if k.relation != "unordered"], NAMES)
            (kept_links if all(map(graph.confirms_link, (*kept_links, link))) else withdrawn).append(link)
    return withdrawn


@pytest.mark.parametrize("seed", [1, 3])
def test_exported_gold_is_what_review_shows(cli, workspace, import_documents, seed):
    rng, names = random.Random(seed), [f"d{index}" for index in range(8)]
    judgments = {name: set() for name in names}
    for annotators in ("xy", rng.choice(("x", "z"))):
        submitted = {name: set() for name in names}
        for annotator in annotators:
            documents = [make_random_document(name, rng) for name in names]
            import_documents(*documents, source=f"annotator:{annotator}")
            for document in documents:
                relations = get_relations(Labels(**document["labels"]))
                judgments[document["id"]] |= relations.items()
                submitted[document["id"]] |= relations.keys()

        results = []
        for name, state in zip(names, list_states(workspace), strict=True):
            curator = ReviewClient(workspace, name)
            assert bool(curator.list_questions()) == (state == "differs")
            choice_count = rng.choice((2, 15))
            while (questions := curator.list_questions()) and choice_count:
                question = rng.choice(questions)
                option, links = rng.choice(question.options), curator.state.labels.temporal
                withdrawn = choose_withdrawals(links, option, rng) if question.layer == "temporal" else ()
                curator.choose_option(question, option, withdrawn)
                assert {item.key for item in option.items} <= {
                    k.key for k in getattr(curator.state.labels, question.layer)
                }
                choice_count -= 1
            screen = get_relations(curator.state.labels)
            judgments[name] |= screen.items()
            curator.submit_screen()
            asked = {(q.layer, *sorted(e.id for e in q.events)) for q in questions if q.reason == "unjudged"}
            results.append((name, screen, asked))

        exported = cli("export", "--dataset", "d").lines
        for (name, screen, asked), line, state in zip(results, exported, list_states(workspace), strict=True):
            gold = get_relations(Labels(**line["labels"]))
            assert screen.items() <= gold.items() <= judgments[name]
            assert {gold[pair] for pair in gold.keys() - screen.keys()} <= {"unordered", "none"}
            assert submitted[name] - gold.keys() <= asked and not asked & gold.keys()
            assert state == ("differs" if asked else "settled"), ReviewClient(workspace, name).list_questions()
