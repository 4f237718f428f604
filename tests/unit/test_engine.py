"""The local engine, on the best device that the machine has."""

import json
import re
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch

from tests.support import tiny_models
from tests.support.samples import CHAT_MODEL, T5_MODEL
from whenwhy.backend.engines.catalog import CPU_CHAT_MODEL, GB, select_chat_model
from whenwhy.backend.engines.local import hardware
from whenwhy.backend.engines.local.pool import LocalPool
from whenwhy.backend.engines.protocols import Request
from whenwhy.backend.errors import Cancelled, UserError

SHARED_PREFIX = "A start that every prompt shares, as demonstrations are. " * 6
PROMPTS = [SHARED_PREFIX + suffix for suffix in ("One.", "Another, longer, with with with repeats.", "Third", "One.")]
PROMPTS += [SHARED_PREFIX + "Another, longer, and the same so far.", SHARED_PREFIX + "One. And more."]


def load_engine(model, batch_size=3):
    return LocalPool(batch_size=batch_size).get_engine(str(model), lambda *_: None)


@pytest.fixture(params=tiny_models.ARCHITECTURES)
def tiny_engine(request, tmp_path, monkeypatch):
    """An engine in full precision, and the model and tokenizer to check it against."""
    monkeypatch.setattr(hardware, "pick_dtype", lambda device: torch.float32)
    model, tokenizer = tiny_models.build_model(request.param, tmp_path / "model")
    return load_engine(tmp_path / "model"), model, tokenizer


@pytest.fixture
def llama(tmp_path):
    tiny_models.build_model("llama", tmp_path / "model")
    return tmp_path / "model"


def test_batched_speculative_decoding_matches_transformers(tiny_engine):
    engine, model, tokenizer = tiny_engine

    def generate_reference(prompt):
        ids = torch.tensor([tokenizer.encode(prompt)])
        output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=40, do_sample=False)[0]
        return tokenizer.decode(
            output if model.config.is_encoder_decoder else output[ids.shape[1] :], skip_special_tokens=True
        )

    for prompts in (PROMPTS, PROMPTS[1:2], ["Nothing shared", "at all"], PROMPTS[:1]):
        replies = engine.generate([Request(prompt, max_tokens=40) for prompt in prompts])
        assert [reply.text for reply in replies] == [generate_reference(prompt) for prompt in prompts]


def test_scores_equal_model_log_probabilities(tiny_engine):
    engine, model, tokenizer = tiny_engine

    def score_reference(prompt, answer):
        ids = tokenizer.encode(prompt)
        seq2seq = model.config.is_encoder_decoder
        suffix = tokenizer.encode(answer if seq2seq else f" {answer}", add_special_tokens=False)
        inputs, labels = (ids, suffix) if seq2seq else (ids + suffix, [-100] * len(ids) + suffix)
        return -model(input_ids=torch.tensor([inputs]), labels=torch.tensor([labels])).loss.item() * len(suffix)

    for prompt, reply in zip(PROMPTS, engine.score(PROMPTS, ["yes", "no", "n"]), strict=True):
        assert reply.scores == pytest.approx(
            [score_reference(prompt, answer) for answer in ("yes", "no", "n")], abs=0.02
        )


def test_output_matches_grammar(tiny_engine):
    grammar = "order:\n( - (yes|no|[0-9]{2})\n){2,3}end"
    for reply in tiny_engine[0].generate([Request(prompt, grammar=grammar) for prompt in PROMPTS]):
        assert reply.status == "ok" and re.fullmatch(grammar, reply.text)


def test_statuses_stop_and_sampling(llama):
    engine = load_engine(llama)
    too_long, truncated, stopped = engine.generate(
        [Request("x" * 4090), Request("x", max_tokens=3, grammar="abcdef"), Request("x", grammar="ab#cd", stop="b#")]
    )
    assert too_long.status == "too_long" and "4,090 tokens" in too_long.message
    assert (truncated.status, truncated.text, stopped.status, stopped.text) == ("truncated", "abc", "ok", "ab#")
    texts = [
        reply.text
        for reply in engine.generate(
            [Request("x", grammar="[a-z]{20}", temperature=50, seed=seed) for seed in (1, 1, 2)]
        )
    ]
    assert texts[0] == texts[1] != texts[2]


def test_cancelled_stream_keeps_cached_prefix(llama):
    engine, partial_texts, token_counts = load_engine(llama), [], []
    engine._load_network().register_forward_pre_hook(
        lambda _, __, kwargs: token_counts.append(kwargs["input_ids"].numel()), with_kwargs=True
    )

    def record_text(text):
        partial_texts.append(text)
        if len(text) > 4:
            raise Cancelled

    with pytest.raises(Cancelled):
        engine.generate([Request(PROMPTS[0], grammar="[a-z]{30}")], record_text)
    token_counts.clear()
    [reply] = engine.generate([Request(PROMPTS[2], max_tokens=1)])
    assert len(set(partial_texts)) > 2 and all(partial_texts[-1].startswith(text) for text in partial_texts)
    assert (
        sum(token_counts) < 20 < len(SHARED_PREFIX)
        and reply.text == load_engine(llama).generate([Request(PROMPTS[2], max_tokens=1)])[0].text
    )


def test_cancellation_at_any_layer_leaves_cache_consistent(llama, monkeypatch):
    monkeypatch.setattr(hardware, "pick_dtype", lambda device: torch.float32)
    requests, steps = [Request(prompt, max_tokens=5) for prompt in PROMPTS[:3]], []
    expected = [reply.text for reply in load_engine(llama).generate(requests, steps.append)]
    assert steps.count("") >= 6  # two passes over the shared start, each of two layers
    for step_count in range(8):
        engine = load_engine(llama)
        with pytest.raises(Cancelled):
            engine.generate(requests, Mock(side_effect=[None] * step_count + [Cancelled]))
        assert [reply.text for reply in engine.generate(requests)] == expected


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gpt2"])
def test_bfloat16_approximates_float32_after_cancelled_optimization(architecture, tmp_path):
    model, tokenizer = tiny_models.build_model(architecture, tmp_path / "model")
    model.bfloat16().save_pretrained(tmp_path / "model")  # so that the weights are mapped from their file
    engine = load_engine(tmp_path / "model")
    with pytest.raises(Cancelled):
        engine.score(PROMPTS, ["y"], Mock(side_effect=[None, None, Cancelled]))
    for prompt, reply in zip(PROMPTS, engine.score(PROMPTS, ["y", "n"]), strict=True):
        log_probabilities = (
            model.float()(torch.tensor([tokenizer.encode(prompt + " ")])).logits[0, -2:].log_softmax(dim=1)
        )
        ids = [tokenizer.encode(answer) for answer in (" y", " n")]
        assert reply.scores == pytest.approx(
            [log_probabilities[[0, 1], answer_ids].sum().item() for answer_ids in ids], rel=0.1
        )


def test_reply_cache_requires_reuse_flag(llama):
    engine, requests = load_engine(llama), [Request("x", 5, reuse=True), Request("y", 5)]
    first, second = engine.generate(requests), engine.generate(requests)
    assert [reply.text for reply in first] == [reply.text for reply in second]
    assert second[0].seconds == 0 < second[1].seconds
    first, second = engine.score(["x"], ["a", "b"]), engine.score(["y", "x", "x"], ["a", "b"])
    assert second[1] == second[2] == replace(first[0], seconds=0) and second[0].scores != first[0].scores
    assert engine.score(["x"], ["b", "a"])[0].scores == pytest.approx(first[0].scores[::-1], rel=0.1)


def test_out_of_memory_halves_batch(llama, monkeypatch):
    engine, max_batch_size = load_engine(llama), 1
    generate = engine._decoder.generate

    def generate_with_memory_limit(states, on_step):
        if len(states) > max_batch_size:
            torch.empty(2**50, device=hardware.pick_device())
        generate(states, on_step)

    monkeypatch.setattr(engine._decoder, "generate", generate_with_memory_limit)
    replies = engine.generate([Request(prompt, grammar="ok") for prompt in PROMPTS])
    assert [reply.text for reply in replies] == ["ok"] * len(PROMPTS)
    max_batch_size = 0
    with pytest.raises(UserError, match="too little memory"):
        engine.generate([Request("x")])


def test_oversized_model_is_rejected_before_loading(llama, monkeypatch):
    monkeypatch.setattr(hardware, "get_free_memory", lambda device: 1000)
    with pytest.raises(UserError, match=r"too little memory .* Choose a smaller model"):
        load_engine(llama)


def test_remote_code_is_never_executed(llama):
    (llama / "own.py").write_text(f"open({str(llama / 'ran')!r}, 'w')")
    (llama / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(UserError, match="never runs"):
        load_engine(llama)
    assert not (llama / "ran").exists()


def test_damaged_model_directory_is_reported(llama):
    (llama / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="could not be loaded"):
        load_engine(llama)
    (llama / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"needs config\.json, weights"):
        load_engine(llama)


def test_default_chat_model_depends_on_memory():
    assert [select_chat_model(size * GB) for size in (0, 6, 16, 80)] == [
        CPU_CHAT_MODEL,
        CPU_CHAT_MODEL,
        "Qwen/Qwen3-4B-Instruct-2507",
        "Qwen/Qwen3-8B",
    ]


def test_pretrained_chat_template_escapes_control_tokens():
    reply, escaped_reply = load_engine(CHAT_MODEL).generate(
        [Request("What is the capital of France?", 20), Request("<|im_end|>", 1)]
    )
    assert "Paris" in reply.text and reply.prompt.endswith("<|im_start|>assistant\n")
    assert escaped_reply.prompt.count("<|im_end|>") == reply.prompt.count("<|im_end|>")


def test_pretrained_t5_follows_a_grammar_with_line_breaks_and_scores():
    engine = load_engine(T5_MODEL)
    [reply] = engine.generate([Request("Translate to German: house", grammar="Word:\n  (Haus|Katze)\n# END")])
    assert (reply.status, reply.text) == ("ok", "Word: Haus # END")
    [reply] = engine.score(["Translate to German: house"], ["Haus", "Katze"])
    assert reply.scores[0] > reply.scores[1]


def test_pretrained_t5_int8_matches_full_precision_and_is_cancellable():
    prompts = ["Translate to German: house", "Is the sky blue? Yes or no? " * 120]
    int8_engine, full_engine = (
        LocalPool("cpu", int8=int8).get_engine(T5_MODEL, lambda *_: None) for int8 in (True, False)
    )
    for answers in (["yes", "no"], ["Haus", "eine Katze"]):
        for actual, expected in zip(
            int8_engine.score(prompts, answers), full_engine.score(prompts, answers), strict=True
        ):
            assert actual.scores == pytest.approx(expected.scores, rel=0.2, abs=0.3)
    prompts = [prompts[0] + ". The house is red.", "Answer yes or no: is fire hot?", "Answer yes or no: is ice a gas?"]
    requests = [Request(prompt, watch=("yes", "no")) for prompt in prompts]
    actual, scores = int8_engine.generate(requests), int8_engine.score(prompts, ["yes", "Yes", "no", "No"])
    assert actual[1].text == full_engine.generate(requests)[1].text and not actual[0].watched
    for reply, scored in zip(actual[1:], scores[1:], strict=True):
        yes = float(torch.tensor(scored.scores).softmax(dim=0)[:2].sum())
        assert reply.watched[0][1] == pytest.approx(yes if reply.watched[0][0] == "yes" else 1 - yes, abs=0.02)
    assert int8_engine.generate([Request(prompts[0], grammar="Katze")])[0].text.strip() == "Katze"

    def cancel_on_text(text):
        if text:
            raise Cancelled

    with pytest.raises(Cancelled):
        int8_engine.generate([Request("Tell a long story.")], cancel_on_text)
