"""The feature checks around private and optional APIs of dependencies, and their fallbacks."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from tests.support import tiny_models
from tests.support.mock_server import make_choice
from whenwhy.backend.config import ServerSettings
from whenwhy.backend.engines.local import hardware, onednn, packed
from whenwhy.backend.engines.remote import grammars
from whenwhy.backend.engines.remote.capabilities import probe_server


@pytest.fixture
def uncached_onednn_check():
    onednn.has_reordered_linear.cache_clear()
    yield
    onednn.has_reordered_linear.cache_clear()


@pytest.mark.skipif(not hardware.has_cpu_bfloat16(), reason="the CPU has no bfloat16 instructions")
def test_installed_torch_has_reordered_linear(uncached_onednn_check):
    rng_state = torch.get_rng_state()
    assert onednn.has_reordered_linear()
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize(
    "operator",
    [Mock(side_effect=AttributeError), Mock(side_effect=RuntimeError), Mock(return_value=torch.zeros(4, 4).bfloat16())],
    ids=["missing", "changed signature", "incorrect result"],
)
def test_broken_onednn_operator_keeps_torch_linear_layers(operator, uncached_onednn_check, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", operator, raising=False)
    model = tiny_models.build_model("llama", tmp_path)[0].bfloat16()
    decoder = packed.PackedDecoder(model)
    with torch.inference_mode():
        expected = model(torch.tensor([[5, 6, 7]])).logits[0, -1].float().log_softmax(dim=0)[8].item()
        [[score]] = decoder.score([[5, 6, 7]], [[8]], lambda: None)
    assert not onednn.has_reordered_linear() and type(model.lm_head) is torch.nn.Linear
    assert score == pytest.approx(expected, rel=0.1)


def test_packing_requires_known_attention_implementation(tmp_path):
    model, _ = tiny_models.build_model("llama", tmp_path)
    assert packed.can_pack(model)
    model.set_attn_implementation("eager")
    assert not packed.can_pack(model)
    assert not packed.uses_sdpa(SimpleNamespace())


@pytest.mark.parametrize(("is_supported", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_cpu_dtype_follows_capabilities(is_supported, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_supported}, raising=False)
    assert hardware.pick_dtype(torch.device("cpu")) == expected


def test_cpu_dtype_is_float32_without_capabilities_api(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    assert hardware.pick_dtype(torch.device("cpu")) == torch.float32


def test_installed_python_converts_to_gbnf():
    assert grammars.list_dialects() == ["vLLM", "llama.cpp"]


@pytest.mark.parametrize("parser", [None, SimpleNamespace(parse=lambda _: [])], ids=["missing", "changed"])
def test_probe_skips_gbnf_without_regex_parser(parser, monkeypatch):
    monkeypatch.setattr(grammars, "re", SimpleNamespace(_parser=parser))
    connection = Mock(server=ServerSettings(url="http://127.0.0.1"))
    connection.list_models.return_value = ["m"]
    connection.complete_chat.return_value = make_choice("Hello")["choices"][0]
    assert probe_server(connection, "m").dialect is None
    assert not any("grammar" in call.args[0] for call in connection.complete_chat.call_args_list)
