"""The prompted ordering methods: parsing, demonstrations, grammars, the judge and templates."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fakes import parse_prompt_steps, reply_alphabetically
from tests.support.samples import CHAT_MODEL, format_links, make_document, make_graph
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.schema import Document
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.methods import list_methods
from whenwhy.backend.methods.order.demonstrations import load_bank
from whenwhy.backend.methods.order.faithfulness import parse_verdict
from whenwhy.backend.methods.order.scenario import build_scenario, parse_links, parse_narrative
from whenwhy.backend.temporal.links import reduce_links
from whenwhy.backend.text.typed_input import parse_event_list

IDS = {"stepA": "a", "stepB": "b", "stepC": "c"}
PROMPTED = [name for name, method in list_methods().items() if method.task == "order" and method.model == "chat"]


@pytest.fixture
def run_order_method(cli, import_documents):
    import_documents(make_document("x", "a>b b>c"))

    def start_run(method, *settings, arguments=(), fails=None):
        options = [word for setting in settings for word in ("--set", setting)]
        outcome = cli("run", method, "--dataset", "d", *options, *arguments, fails=fails)
        return None if fails else cli("export", "--dataset", "d", "--labels", f"run:{outcome.out.split(':')[0]}").lines

    return start_run


@pytest.mark.parametrize(
    ("reply", "order", "expected_stray_count"),
    [
        ('return ["stepA -> stepB", "stepB->stepC", "stepA -> stepB"]', "a>b b>c", 0),
        ("stepC -> stepB --> stepA", "b>a c>b", 0),
        ('"stepA -> stepZ", "stepB -> stepB", "stepA -> stepC"', "a>c", 2),
        ('# so stepC -> stepA\ndef get_relations(self):\n return ["stepA -> stepB"]\nOr stepB -> stepA.', "a>b", 0),
        ('<think>stepB -> stepA</think>"stepA -> stepB"\n# END\nclass Next: "stepC -> stepA"', "a>b", 0),
        ("I cannot say.", "", 0),
    ],
)
def test_parse_links(reply, order, expected_stray_count):
    links, stray_count = parse_links(reply, IDS)
    assert (format_links(links), stray_count) == (order, expected_stray_count)


@given(
    st.lists(
        st.sampled_from(
            [
                *IDS,
                "stepZ",
                " -> ",
                '"',
                "\\",
                "\\ud800",
                "]",
                "\n",
                "# END",
                "def get_relations",
                'def get_narrative(self): return "',
            ]
        )
    )
)
def test_any_reply_parses_to_valid_labels(parts):
    validate_labels(
        Document(id="x"), make_graph(None, "abc").model_copy(update={"temporal": parse_links("".join(parts), IDS)[0]})
    )
    assert parse_narrative("".join(parts)).encode() is not None


def test_parse_partial_narrative():
    assert (
        parse_narrative('    def get_narrative(self):\n        return "She said \\"go\\", and') == 'She said "go", and'
    )


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [("Answer: Largely no\nRationale: yes, two", "largely no"), ("**Answer:** yes", "yes"), ("Not that I know", None)],
)
def test_parse_verdict(reply, verdict):
    assert parse_verdict(reply) == verdict


def test_step_names_extend_past_z_and_ignore_list_order():
    names = [f"n{number}" for number in range(30)]
    scenarios = [
        build_scenario(Document(id="x"), make_graph(None, order), random.Random(1)) for order in (names, names[::-1])
    ]
    assert scenarios[0] == scenarios[1]
    assert {"stepZ", "stepAA", "stepAD"} <= scenarios[0][1].keys()


def test_the_bank_has_15_reduced_graphs_some_with_branches():
    for entry, labels in load_bank():
        validate_labels(entry, labels)
        assert reduce_links(labels.temporal) == labels.temporal
    assert len(load_bank()) == 15
    assert sum(len({link.source for link in labels.temporal}) < len(labels.temporal) for _, labels in load_bank()) >= 5


@pytest.mark.parametrize(
    ("method", "narratives", "requests_narrative"),
    [
        ("order/not", 5, True),
        ("order/not-no-reference", 0, True),
        ("order/standard", 0, False),
        ("order/cot", 0, False),
    ],
)
def test_prompt_structure_of_each_variant(
    run_order_method, install_scripted_engine, method, narratives, requests_narrative
):
    engine = install_scripted_engine(reply_alphabetically)
    [line] = run_order_method(method)
    examples, _, task = engine.requests[0].prompt.rpartition("\nclass ")
    assert (examples.count("\nclass "), examples.count("def get_narrative")) == (5, narratives)
    assert ("get_narrative" in task, "step by step" in task) == (requests_narrative, method == "order/cot")
    assert "->" not in task, "the gold order is not in the prompt"
    assert format_links(line["labels"]["temporal"]) == "a>b b>c"
    assert line["calls"][0]["prompt"] == engine.requests[0].prompt
    assert "temporal" not in line["input"]


def test_shuffles_differ_share_their_demonstrations_and_follow_the_seed(run_order_method, install_scripted_engine):
    engine = install_scripted_engine(reply_alphabetically, repeat=True)
    for seed in (0, 0, 1):
        run_order_method("order/not", "shuffles=3", arguments=["--seed", seed])
    prompts = [request.prompt for request in engine.requests]
    assert len(set(prompts[:3])) == 3 and len({prompt.rpartition("\nclass ")[0] for prompt in prompts[:3]}) == 1
    assert prompts[:3] == prompts[3:6] != prompts[6:]


def test_optional_grammar_accepts_valid_reply_and_rejects_padding(run_order_method, install_scripted_engine):
    engine = install_scripted_engine(reply_alphabetically, repeat=True)
    run_order_method("order/not")
    run_order_method("order/not", "grammar=false")
    valid_reply = (
        '    def get_narrative(self):\n        return "One, two, three."\n\n'
        '    def get_relations(self):\n        return [\n            "stepA -> stepC",\n        ]\n# END'
    )
    assert re.fullmatch(engine.requests[0].grammar, valid_reply)
    for old, new in (("One, ", "One,  "), ("stepC", "stepD"), ("[\n", "[\n\n")):
        assert not re.fullmatch(engine.requests[0].grammar, valid_reply.replace(old, new))
    assert engine.requests[1].grammar is None


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("Sorry.", "unparsable"),
        ({"text": '"stepA -> stepB", "st', "status": "truncated"}, "truncated"),
        ({"status": "too_long"}, "too_long"),
    ],
)
def test_a_failure_never_becomes_an_empty_graph(run_order_method, install_scripted_engine, reply, status):
    install_scripted_engine(reply)
    [line] = run_order_method("order/not")
    assert line["status"] == status and "temporal" not in line["labels"]


@pytest.mark.parametrize(
    ("naming", "name"), [("alphabetical", r"def step[A-Z]\("), ("descriptive", r"def event[P-T]\(")]
)
def test_dataset_demonstrations_get_narratives_and_do_not_leak(
    run_order_method, import_documents, install_scripted_engine, naming, name
):
    import_documents(
        make_document("x", "s>t"),
        make_document("twin", "a>b b>c"),
        make_document("one", "p>q"),
        make_document("two", "r>s"),
        dataset="demos",
    )
    engine = install_scripted_engine(
        "First story.", "Second story.", reply_alphabetically, reply_alphabetically, reply_alphabetically
    )
    run_order_method(
        "order/not", "demonstrations=demos", "shots=2", "shuffles=3", "style=news-report", f"naming={naming}"
    )
    meta, _, prompt, *_ = (request.prompt for request in engine.requests)
    assert "news report" in meta and re.search(name, meta)
    assert "First story." in prompt and "Second story." in prompt and "def event" not in prompt
    assert prompt.count("about x") == 1 and "twin" not in prompt
    run_order_method("order/not", "demonstrations=demos", "shots=3", fails="has 2 documents to show")


def test_the_judge_sees_the_narrative_and_its_verdicts_are_scored(cli, run_order_method, install_scripted_engine):
    engine = install_scripted_engine(reply_alphabetically, reply_alphabetically, "Answer: largely yes", "Hmm")
    lines = run_order_method("order/not", "judge=true", "shuffles=2", arguments=["--name", "r"])
    assert "A to Z." in engine.requests[2].prompt and "event a -> event b" in engine.requests[2].prompt
    assert [line["statuses"]["faithfulness"] for line in lines] == ["ok", "unparsable"]
    assert cli("score", "r", "--json").get_metric("temporal.faithfulness") == 0.5


def test_a_users_template_is_used_recorded_and_sandboxed(cli, run_order_method, install_scripted_engine, home):
    engine = install_scripted_engine(reply_alphabetically, repeat=True)
    [built_in_line] = run_order_method("order/not")
    cli("prompts")
    path = home / "prompts" / "order" / "not.jinja"
    path.write_text("Mine.\n" + path.read_text())
    [custom_line] = run_order_method("order/not")
    assert engine.requests[1].prompt.startswith("Mine.")
    assert custom_line["run"]["prompt_version"] != built_in_line["run"]["prompt_version"]
    for text, message in (
        ("{% if %}", "not.jinja, line 1"),
        ("{{ gold }}", "'gold' is undefined"),
        ("{{ scenario.__class__.x }}", "unsafe"),
    ):
        path.write_text(text)
        run_order_method("order/not", fails=message)
    path.rename(path.with_name("nott.jinja"))
    run_order_method("order/not", fails="no template 'order/nott'")


def test_event_text_is_escaped_in_prompt(cli, import_documents, install_scripted_engine):
    engine = install_scripted_engine(reply_alphabetically)
    import_documents(
        {"id": "x", "labels": {"events": [{"id": "secret", "text": 'say "hi"\n{{ 1 }}'}, {"id": "2", "text": "go"}]}}
    )
    cli("run", "order/not", "--dataset", "d")
    assert set(parse_prompt_steps(engine.requests[0].prompt)) == {'say \\"hi\\"\\n{{ 1 }}', "go"}
    assert "secret" not in engine.requests[0].prompt


def test_event_list_is_normalized_and_has_stable_id():
    first, labels = parse_event_list(" Tea ", "1. boil water\r\n\r\n- pour  it\n3.5 cups are drunk")
    assert [event.text for event in labels.events] == ["boil water", "pour it", "3.5 cups are drunk"]
    assert parse_event_list("Tea", "pour it\n3.5 cups are drunk\nboil water")[0].id == first.id


@pytest.mark.parametrize(
    ("lines", "message"), [(" \n", "no events"), ("a\n\nb\n A", "Lines 1 and 4"), ("x" * 501, "501 characters")]
)
def test_invalid_event_list_is_rejected(lines, message):
    with pytest.raises(UserError, match=message):
        parse_event_list("", lines)


@pytest.mark.parametrize("method", PROMPTED)
def test_prompted_method_on_pretrained_model(run_order_method, method):
    [line] = run_order_method(method, "shots=1", arguments=["--model", CHAT_MODEL])
    assert line["status"] == "ok" and line["labels"]["temporal"]
    assert line["calls"][0]["prompt"].startswith("<|im_start|>") and line["calls"][0]["output"].endswith("# END")
    assert ("narrative" in line["notes"]) == ("order/not" in method)
    assert len(line["run"]["revision"]) == 40


def test_meta_prompt_and_judge_on_pretrained_model(run_order_method):
    [line] = run_order_method(
        "order/not", "shots=1", "style=role-play", "judge=true", arguments=["--model", CHAT_MODEL]
    )
    assert line["statuses"] == {"order": "ok", "faithfulness": "ok"}
    assert not any(entry.meta["narrative"] in line["calls"][0]["prompt"] for entry, _ in load_bank())
