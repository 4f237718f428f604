"""The question answering methods."""

from itertools import product

import pytest

from tests.support.fakes import make_order_odds
from tests.support.samples import CHAT_MODEL, FLOOD, T5_MODEL
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods import list_methods
from whenwhy.backend.methods.qa.tag_eqa import MODALITIES, STRATEGIES, verbalize_graph

BEFORE, AFTER = (question["text"] for question in FLOOD["questions"])
METHODS = [name for name, method in list_methods().items() if method.task == "qa"]
GRID = [("qa/tag-eqa", f"strategy={s}", f"modality={m}") for s, m in product(STRATEGIES, MODALITIES)]
VARIANTS = [("qa/ccp", f"variant={variant}") for variant in ("direct", "retrieved", "one-call")]
CONFIGURATIONS = [*((name,) for name in METHODS), *GRID, *VARIANTS]


@pytest.fixture
def run_qa_method(cli, import_documents):
    def start_run(method, *settings, document=FLOOD, dataset="d", arguments=(), fails=None):
        import_documents(document, dataset=dataset)
        result = cli("run", method, "--dataset", dataset, *(f"--set={s}" for s in settings), *arguments, fails=fails)
        if not fails:
            return cli("export", "--dataset", dataset, "--labels", f"run:{result.out.partition(':')[0]}").lines[0]
        return None

    return start_run


def list_answers(line):
    return [answer["answer"] for answer in line["labels"].get("answers", ())]


def make_question_document(*texts, passage=FLOOD["text"]):
    return {"id": "x", "text": passage, "questions": [{"id": f"q{n}", "text": text} for n, text in enumerate(texts)]}


@pytest.mark.parametrize("configuration", CONFIGURATIONS, ids=" ".join)
def test_no_prompt_depends_on_gold_answers_or_on_the_rest_of_the_group(
    run_qa_method, install_scripted_engine, configuration
):
    def collect_prompts(document, dataset):
        install_scripted_engine("So the answer is yes.", repeat=True, odds=make_order_odds("rain", "river"))
        calls = run_qa_method(*configuration, document=document, dataset=dataset)["calls"]
        return [call["prompt"] for call in calls if call["stage"].startswith("answers:q1 ")]

    flipped = [{"question": "q1", "answer": "yes"}, {"question": "q2", "answer": "no"}]
    baseline_prompts = collect_prompts(FLOOD, "usual")
    assert baseline_prompts and baseline_prompts == collect_prompts(
        FLOOD | {"labels": FLOOD["labels"] | {"answers": flipped}}, "flipped"
    )
    other = FLOOD | {"questions": [FLOOD["questions"][0], FLOOD["questions"][1] | {"text": "Was it wet?"}]}
    assert (baseline_prompts == collect_prompts(other, "other")) == ("variant=retrieved" not in configuration)


@pytest.mark.parametrize("configuration", GRID, ids=" ".join)
def test_tag_eqa_reads_only_its_modality(run_qa_method, install_scripted_engine, configuration):
    install_scripted_engine("yes", repeat=True)
    prompt = run_qa_method(*configuration)["calls"][0]["prompt"]
    has_graph, has_text = configuration[2] != "modality=text", configuration[2] != "modality=graph"
    assert ('"fell" enables the event "rose".' in prompt) == has_graph
    assert any(word in prompt.lower() for word in ("enables", "blocks", "graph")) == has_graph
    assert ("Leeds" in prompt) == ("passage" in prompt.lower()) == has_text
    assert prompt.count("Question:") == (1 if configuration[1] == "strategy=zero" else 4)


def test_tag_eqa_reads_a_runs_graph_and_needs_one(run_qa_method, import_documents, install_scripted_engine):
    install_scripted_engine("yes", repeat=True)
    blocks = [{"source": "e2", "target": "e1", "relation": "blocks"}]
    import_documents(FLOOD | {"labels": {"events": FLOOD["labels"]["events"], "causal": blocks}}, source="run:g")
    assert (
        '"rose" blocks the event "fell".'
        in run_qa_method("qa/tag-eqa", arguments=["--input", "run:g"])["calls"][0]["prompt"]
    )
    run_qa_method("qa/tag-eqa", document=make_question_document(BEFORE), dataset="bare", fails="no causal graph")


def test_graph_is_verbalized_in_topological_order():
    events = [{"id": name, "text": name} for name in "abcd"]
    links = [{"source": a, "target": b, "relation": "enables"} for a, b in ("ba", "cb", "bc", "dc")]
    sentences = verbalize_graph(Labels(events=events, causal=links))
    assert [sentence[11] + sentence[-3] for sentence in sentences] == ["dc", "bc", "cb", "ba"]
    assert sentences == verbalize_graph(Labels(events=events[::-1], causal=links[::-1]))


def test_ccp_batches_each_stage_across_questions(run_qa_method, install_scripted_engine):
    engine = install_scripted_engine(  # in the masked order, AFTER is asked first
        BEFORE, AFTER, "No.", "It rose later. So the answer is yes.", "Hm.", "So the answer is no."
    )
    line = run_qa_method("qa/ccp")
    assert [r.prompt.rsplit("Question: ")[-1].splitlines()[0] for r in engine.requests] == [
        AFTER,
        BEFORE,
        BEFORE,
        AFTER,
        AFTER,
        BEFORE,
    ]
    assert f"Related question: {AFTER}\nRelated answer: It rose later." in engine.requests[5].prompt
    assert list_answers(line) == ["no"] and line["statuses"] == {"answers:q1": "ok", "answers:q2": "unparsable"}
    assert line["notes"]["questions"]["q1"]["counterfactuals"][0].items() >= {("text", AFTER), ("answer", "yes")}


def test_ccp_options(run_qa_method, install_scripted_engine):
    single_question = {"document": make_question_document(BEFORE)}
    install_scripted_engine(AFTER, "yes")
    assert list_answers(run_qa_method("qa/ccp", "variant=direct", **single_question)) == ["no"]
    install_scripted_engine(f"Related question: {AFTER} Related answer: yes. So the answer is no.")
    assert (
        run_qa_method("qa/ccp", "variant=one-call", **single_question)["notes"]["questions"]["q0"]["counterfactuals"][
            0
        ]["text"]
        == AFTER
    )
    for mend, expected_question in (("true", AFTER), ("false", BEFORE)):
        engine = install_scripted_engine(BEFORE, "yes", "yes")
        assert ("by rule" in run_qa_method("qa/ccp", f"mend={mend}", **single_question).get("message", "")) == (
            mend == "true"
        )
        assert f"Related question: {expected_question}" in engine.requests[-1].prompt
    engine = install_scripted_engine(AFTER, "Did it snow?", AFTER, "yes", "no", "no")
    run_qa_method("qa/ccp", "counterfactuals=3", "shots=0", **single_question)
    assert engine.requests[-1].prompt.count("Related question:") == 2
    install_scripted_engine("")
    assert run_qa_method("qa/ccp", **single_question)["status"] == "unparsable"
    install_scripted_engine("yes", repeat=True)
    assert "Ret.Q" in run_qa_method("qa/ccp", "variant=retrieved", dataset="pair")["message"]


def test_voting_reflection_and_debate(run_qa_method, install_scripted_engine):
    single_question = {"document": make_question_document(BEFORE)}
    engine = install_scripted_engine("no", "Hm.", "yes", "yes", "yes")
    assert (
        run_qa_method("qa/self-consistency", "votes=5", **single_question)["labels"]["answers"][0]["confidence"] == 0.75
    )
    assert len({request.seed for request in engine.requests}) == 5 and all(r.temperature for r in engine.requests)
    engine = install_scripted_engine("First: yes.", "Second: yes.", "Third: no.")
    assert (
        list_answers(run_qa_method("qa/reflection", **single_question)) == ["no"]
        and "Your last answer: Second" in engine.requests[2].prompt
    )
    engine = install_scripted_engine("A: yes.", "B: yes.", "C: no.", "no", "yes", "no")
    assert list_answers(run_qa_method("qa/debate", **single_question)) == ["no"]
    assert "Another agent: A: yes.\nYou: B: yes.\nAnother agent: C: no." in engine.requests[4].prompt


def test_votes_that_share_a_batch_stay_with_their_question(run_qa_method, install_scripted_engine):
    install_scripted_engine("no", "no", "no", "yes", "yes", "no")  # in the masked order, q2 is asked first
    answers = run_qa_method("qa/self-consistency", "votes=3")["labels"]["answers"]
    assert [(answer["answer"], answer["confidence"]) for answer in answers] == [("yes", 0.667), ("no", 1)]
    engine = install_scripted_engine("A: yes.", "B: yes.", "C: no.", "D: no.", "yes", "yes", "no", "no")
    assert list_answers(run_qa_method("qa/debate", "agents=2")) == ["no", "yes"]
    assert "Another agent: C: no.\nYou: D: no." in engine.requests[7].prompt


def test_thinking_reply_is_retried_with_higher_token_limit(run_qa_method, install_scripted_engine):
    engine = install_scripted_engine({"text": "<think>Yes", "status": "truncated"}, "<think>Yes? Hm.</think>No")
    line = run_qa_method("qa/standard", document=make_question_document(BEFORE))
    assert (
        list_answers(line) == ["no"]
        and "<think>" in line["calls"][0]["output"]
        and engine.requests[1].max_tokens > 1000
    )


def test_long_passage_is_truncated_before_graph(run_qa_method, install_scripted_engine):
    install_scripted_engine(lambda prompt: {"status": "too_long"} if len(prompt) > 700 else "yes", repeat=True)
    filler = " Nothing else of note was seen." * 200
    line = run_qa_method(
        "qa/tag-eqa", document=FLOOD | {"text": FLOOD["text"] + filler + " The rain and the river made news."}
    )
    assert list_answers(line) == ["yes", "yes"] and "only the sentences" in line["message"]
    assert all(part in line["calls"][0]["prompt"] for part in ("The river rose.", "made news", '"fell" enables'))


def test_paired_scoring(run_qa_method, install_scripted_engine):
    def get_odds(prompt):
        if '"the dam burst" happen? ' in prompt:
            return -9
        return 9 if "Yes or no" in prompt else make_order_odds("rain", "river", "dam")(prompt)

    install_scripted_engine(odds=get_odds)
    never = "Did the dam burst {} the rain fell?"
    texts = (BEFORE, AFTER, never.format("before"), never.format("after"), "Was it wet?", "Why did it rain?")
    line = run_qa_method("qa", document=make_question_document(*texts, passage=FLOOD["text"] + " The dam never burst."))
    assert list_answers(line) == ["no", "yes", "no", "no", "yes"] and "not a yes/no question" in line["message"]
    assert "did not happen" in line["notes"]["questions"]["q3"]["neither"]
    together = make_question_document(BEFORE, AFTER, passage="The rain fell and the river rose at the same time.")
    assert list_answers(run_qa_method("qa", document=together, dataset="together")) == ["no", "no"]
    install_scripted_engine(odds=lambda prompt: 0)
    assert sorted(list_answers(run_qa_method("qa", dataset="tie"))) == ["no", "yes"]


def test_sampling_groups_keeps_them_whole(run_qa_method, cli, install_scripted_engine):
    install_scripted_engine("yes", repeat=True)
    questions = [{"id": f"q{n}", "text": f"Is it {n}?", "group": f"g{n // 2}"} for n in range(8)]
    gold = [{"question": f"q{n}", "answer": ("yes", "no")[n % 2]} for n in range(8)]
    run_qa_method(
        "qa/standard",
        "groups=2",
        document={"id": "x", "text": "Hm.", "questions": questions, "labels": {"answers": gold}},
    )
    report = cli("score", "qa-standard-1", "--json")
    assert report.json["questions"] == 4 and report.get_metric("answers.contradictions") == 1


def test_every_configuration_on_pretrained_t5(run_qa_method, home, workspace):
    (home / "config.toml").write_text("int8 = true")
    for configuration in CONFIGURATIONS:
        settings = ["votes=2"] if configuration[0] == "qa/self-consistency" else []
        line = run_qa_method(*configuration, *settings, arguments=["--model", T5_MODEL])
        assert line["run"]["engine"] == "local-int8" and all(call["output"] for call in line["calls"])
        assert len(list_answers(line)) == list(line["statuses"].values()).count("ok") and len(line["statuses"]) == 2
        if configuration[0] in ("qa/paired", "qa/standard"):
            assert [0 < answer["confidence"] <= 1 for answer in line["labels"]["answers"]] == [True, True]


def test_a_pretrained_chat_model_answers_with_a_confidence(run_qa_method):
    for method in ("qa/standard", "qa/paired"):
        line = run_qa_method(method, arguments=["--model", CHAT_MODEL])
        assert "<|im_start|>" in line["calls"][0]["prompt"]
        assert [0 < answer["confidence"] <= 1 for answer in line["labels"]["answers"]] == [True, True]
