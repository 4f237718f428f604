"""Pairwise ordering: decoding, constraints, heuristics and training."""

from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import tiny_models
from tests.support.fakes import ScriptedEngine, make_order_odds
from tests.support.samples import (
    CHAT_MODEL,
    T5_MODEL,
    consistent_links,
    format_links,
    list_closure,
    make_document,
    make_graph,
    make_links,
)
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.methods import templates
from whenwhy.backend.methods.base import Item, Session
from whenwhy.backend.methods.order.pairwise import METHOD
from whenwhy.backend.temporal.decoding import Evidence, decode_order
from whenwhy.backend.temporal.links import find_cycle
from whenwhy.backend.workspace.models import versions

PROMPTS = templates.load_templates(METHOD.prompts, [])


def predict_order(labels, odds, *, document=None, fixed=None, refused=None):
    engine = ScriptedEngine([], odds=odds)
    item = Item(document or Document(id="x"), labels, fixed=Labels(temporal=fixed), refused=Labels(temporal=refused))
    [prediction] = METHOD.predict([item], Session(METHOD.options(), 0, PROMPTS, lambda _: engine, list))
    return prediction


def make_event_list(names):
    return Labels(events=[{"id": name.replace(" ", "_"), "text": name} for name in names])


def make_noisy_odds(seed):
    return lambda prompt: np.random.default_rng([seed, *prompt.encode()]).normal(0, 4)


@settings(max_examples=30)
@given(st.integers(2, 6), st.integers(0, 10**6))
def test_exact_decoding_matches_brute_force(size, seed):
    lead, follow = np.random.default_rng(seed).normal(0, 2, (2, size, size))
    lead, forced = lead - lead.T, np.zeros((size, size), bool)
    forced[1, 0] = seed % 2
    orders = [order for order in permutations(range(size)) if not (forced[1, 0] and order.index(0) < order.index(1))]
    weights = np.exp(
        [
            sum(lead[pair] / 2 for pair in combinations(order, 2)) + sum(follow[pair] for pair in pairwise(order))
            for order in orders
        ]
    )
    before, adjacent = np.zeros((2, size, size))
    for order, weight in zip(orders, weights / weights.sum(), strict=True):
        for matrix, pairs in ((before, combinations(order, 2)), (adjacent, pairwise(order))):
            for pair in pairs:
                matrix[pair] += weight
    chain, decoded_before = decode_order(Evidence(lead, follow, forced))
    expected_adjacency = {order: sum(adjacent[pair] for pair in pairwise(order)) for order in orders}
    assert decoded_before == pytest.approx(before) and expected_adjacency[tuple(chain)] == pytest.approx(
        max(expected_adjacency.values()), abs=0.02
    )


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["abcdefg", "abcdefghijklmnop"]), consistent_links(), st.randoms())
def test_order_is_acyclic_deterministic_and_keeps_fixed_links(seed, names, fixed, rng):
    links = predict_order(make_graph(None, names), make_noisy_odds(seed), fixed=fixed).labels.temporal
    assert find_cycle(links) is None and list_closure(fixed) <= list_closure(links)
    assert all(0.5 <= link.confidence <= 1 for link in set(links) - set(fixed))
    assert set(
        predict_order(
            make_graph(None, rng.sample(names, len(names))), make_noisy_odds(seed), fixed=fixed
        ).labels.temporal
    ) == set(links)


def test_answer_bias_cancels_and_weak_evidence_branches():
    def get_odds(prompt):
        return 5 + make_order_odds("wake", "make", "drink")(prompt)

    document = Document(id="x", text="A morning.")
    links = predict_order(
        make_event_list(["drink", "make tea", "wake", "make toast"]), get_odds, document=document
    ).labels.temporal
    assert format_links(links) == "make_tea>drink make_toast>drink wake>make_tea wake>make_toast"


def test_fixed_and_deleted_links_override_scores():
    odds, events = make_order_odds("event a", "event b", "event c", "event d"), make_graph(None, "abcd")
    assert ("d", "c", "before") in list_closure(predict_order(events, odds, fixed=make_links("d>c")).labels.temporal)
    assert format_links(predict_order(events, odds, refused=make_links("b>c")).labels.temporal) == "a>b a>c b>d c>d"
    assert format_links(predict_order(events, odds, fixed=make_links("b=c")).labels.temporal) in (
        "a>b b=c b>d",
        "a>c b=c c>d",
    )
    assert format_links(predict_order(make_graph(None, "ab"), odds, fixed=make_links("a=b")).labels.temporal) == "a=b"


def test_sixty_events_are_ordered_from_a_fraction_of_their_pairs():
    names = [f"step {n:02}" for n in range(60)]
    prediction = predict_order(make_event_list(names), make_order_odds(*names))
    closure = list_closure(prediction.labels.temporal)
    assert len(prediction.calls) < 1000 and sum(a < b for a, b, _ in closure) > 0.97 * 1770


def test_title_event_is_last_only_if_it_is_an_action():
    def predict_links(title):
        names = [title, "wait", f"decided to {title}"]
        prediction = predict_order(
            make_event_list(names), make_order_odds("decided", title, "wait"), document=Document(id="x", title=title)
        )
        return format_links(prediction.labels.temporal)

    assert "wait>cook_dinner" in predict_links("cook dinner") and "oil_spill>wait" in predict_links("oil spill")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The dam burst. The town flooded.", "burst>flooded"),
        ("The town flooded after the dam burst.", "burst>flooded"),
        ("The town flooded. Hours earlier, the dam burst.", "burst>flooded"),
        ("Before the town flooded, the dam burst.", "burst>flooded"),
        ("The town flooded. The dam had burst.", ""),
    ],
)
def test_discourse_cues_decide_when_scores_are_even(text, expected):
    events = [
        {"id": word, "text": word, "span": (text.index(word), text.index(word) + len(word))}
        for word in ("burst", "flooded")
    ]
    prediction = predict_order(Labels(events=events), lambda _: 0, document=Document(id="x", text=text))
    assert format_links(prediction.labels.temporal) == expected
    assert prediction.calls[0].prompt.startswith(text) and '"town flooded"' in prediction.calls[0].prompt


def test_confidence_is_share_of_shuffles(cli, import_documents):
    import_documents(make_document("x", "a>b"))
    cli("run", "order/random", "--dataset", "d", "--name", "r", "--set", "shuffles=5")
    links = [line["labels"]["temporal"][0] for line in cli("export", "--dataset", "d", "--labels", "run:r").lines]
    assert all(link["confidence"] == links.count(link) / 5 for link in links)


def test_pretrained_order_is_consistent_across_shuffles(cli, import_documents, home):
    import_documents(make_document("x", "a>b b>c c>d"))
    (home / "config.toml").write_text("int8 = true")
    cli("run", "order", "--dataset", "d", "--model", T5_MODEL, f"--set=reader={CHAT_MODEL}", "--set=shuffles=3")
    assert cli("score", "order-pairwise-1", "--json").get_metric("temporal.consistency") == 1
    calls = cli("export", "--dataset", "d", "--labels", "run:order-pairwise-1").lines[0]["calls"]
    assert "<|im_start|>" not in calls[0]["prompt"] and calls[5]["output"].startswith("before: -")


def test_trained_version_reduces_loss_and_can_be_promoted(cli, import_documents, workspace, tmp_path, monkeypatch):
    tiny_models.build_model("t5", tmp_path / "t5")
    find_directory = versions.find_version_directory  # the tiny T5 stands in for the default models
    monkeypatch.setattr(
        "whenwhy.backend.jobs.worker.find_version_directory",
        lambda home, name: find_directory(home, name) or tmp_path / "t5",
    )
    train = ("train", "order", "--dataset", "d", "--name", "mine", f"--set=start={tmp_path / 't5'}", "--set=epochs=8")
    import_documents(make_document("few", "a>b"))
    cli(*train, fails="gold orders for at least 8 graphs")
    import_documents(*(make_document(f"x{n}", "a>b b>c") for n in range(20)), make_document("cycle", "a>b b>a"))
    assert "edge F1 on" in cli(*train, "--set=learning_rate=0.01").out
    [version] = versions.list_versions(workspace)
    assert version.comparison.units == version.data.test > 0 and version.curve[-1][1] < version.curve[0][1]
    cli("promote", "mine")
    cli("run", "order", "--dataset", "d", "--limit", 1)
    assert cli("list", "runs", "--json").json[0]["model"] == "mine"
    assert (
        versions.get_default_version(workspace, "context") == "whenwhy-context"
        and "flan-t5-large" in cli("rollback").out
    )
