"""Every method that generates or scores, on a real llama-server with a pretrained model."""

import os

import pytest

from tests.support import llama_server
from tests.support.samples import CHAT_MODEL, FLOOD
from whenwhy.backend.config import ServerSettings
from whenwhy.backend.engines.local.pool import LocalPool
from whenwhy.backend.engines.protocols import Request
from whenwhy.backend.engines.remote.connection import Connection
from whenwhy.backend.engines.remote.engine import RemoteEngine
from whenwhy.backend.methods import list_methods

FAST_OPTIONS = {"shots": 0, "votes": 2, "rounds": 1, "agents": 2, "context": "false"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not llama_server.EXECUTABLE:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "llama-server is not on PATH, and LLAMA_SERVER does not name it"
        )
    weights = llama_server.write_gguf(CHAT_MODEL, tmp_path_factory.mktemp("llama") / "smol.gguf", as_float32=True)
    with llama_server.run_llama_server(weights, "--ctx-size", "4096", "--parallel", "2") as (address, _):
        yield address


def test_matches_local_engine_and_enforces_grammars(url):
    remote = RemoteEngine(Connection("lab", ServerSettings(url=url)), "", {})
    assert (remote.capabilities.dialect, remote.capabilities.top_logprobs, remote.model) == (
        "llama.cpp",
        20,
        "lab:smol",
    )
    request, partial_texts = Request("What is the capital of France?", 7), []
    [remote_reply], [local_reply] = (
        remote.generate([request], partial_texts.append),
        LocalPool().get_engine(CHAT_MODEL, lambda *_: None).generate([request]),
    )
    assert (remote_reply.text, remote_reply.status, remote_reply.prompt_tokens) == (
        local_reply.text,
        "truncated",
        local_reply.prompt_tokens,
    )
    assert all(remote_reply.text.startswith(part) for part in partial_texts)
    constrained, too_long = remote.generate(
        [Request("Say it.", 99, 'é "[^\\s"]{1,3}"\n(\\{a\\}|b-){2}'), Request("word " * 3000)]
    )
    assert (constrained.status, constrained.text[:3], too_long.status) == ("ok", 'é "', "too_long")


@pytest.mark.parametrize(
    "method", [m for m in list_methods().values() if m.model not in (None, "tagger")], ids=lambda m: m.name
)
def test_method_runs_on_llama_server(url, cli, import_documents, home, method):
    import_documents(FLOOD | {"questions": FLOOD["questions"][:1], "labels": FLOOD["labels"] | {"answers": None}})
    (home / "config.toml").write_text(f'[servers.lab]\nurl = "{url}"')
    settings = [f"--set={key}={value}" for key, value in FAST_OPTIONS.items() if key in method.options.model_fields]
    cli("run", method.name, "--dataset", "d", "--name", "r", "--model", "lab:", *settings)
    [line] = cli("export", "--dataset", "d", "--labels", "run:r").lines
    assert line["run"]["engine"] == "remote" and all(call["output"] and call["prompt_tokens"] for call in line["calls"])
    assert line["calls"] and line["status"] in ("ok", "unparsable", "truncated")  # so small a model may ramble
