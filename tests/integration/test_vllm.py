"""vLLM's startup, failures and shutdown, with a mock of `vllm serve`. If vLLM is installed, also its parsers."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support import mock_server, tiny_models
from whenwhy.backend.config import VllmSettings
from whenwhy.backend.engines.catalog import GB
from whenwhy.backend.engines.protocols import Request
from whenwhy.backend.engines.remote.capabilities import ServerCapabilities
from whenwhy.backend.engines.remote.grammars import DIALECTS
from whenwhy.backend.engines.remote.vllm_server import build_vllm_arguments
from whenwhy.backend.engines.router import EngineRouter
from whenwhy.backend.errors import Cancelled, UserError

SETTINGS = VllmSettings(tensor_parallel_size=2, arguments=("--host", "0.0.0.0", "--max-model-len", "4096"))


@pytest.fixture
def model(tmp_path):
    tiny_models.build_model("llama", tmp_path / "model")
    (tmp_path / "model" / "chat_template.jinja").write_text("{{ messages[0].content }}")
    return str(tmp_path / "model")


@pytest.fixture
def make_router(home, workspace):
    routers = []

    def create_router(*flags):
        command = json.dumps([sys.executable, mock_server.__file__])
        (home / "config.toml").write_text(
            f"[vllm]\nenabled = true\ncommand = {command}\narguments = {json.dumps(flags)}"
        )
        routers.append(EngineRouter(home, lambda: workspace.config, lambda _: None))
        return routers[-1]

    yield create_router
    for router in routers:
        router.free_memory(10**15)


def read_startup_info(home):
    return json.loads((home / "vllm.log").read_text().splitlines()[0])


def wait_for_exit(pids):
    """Return whether all `pids` exit within 20 seconds."""

    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(is_alive, pids))


def test_server_reports_progress_binds_loopback_and_is_shared(make_router, model, home, tmp_path):
    router = make_router("--load=1")

    def cancel_on_progress(message, *_):
        if "shards: 50%" in message:
            raise Cancelled

    with pytest.raises(Cancelled):
        router.get_engine(model, cancel_on_progress)
    pids = read_startup_info(home)["pids"]
    engine = router.get_engine(model, lambda *_: None)
    assert (engine.name, engine.model, engine.generate([Request("Hm?")])[0].text) == ("vllm", model, "yes")
    assert {"--enable-prefix-caching", "--host=127.0.0.1"} <= set(read_startup_info(home)["arguments"])
    assert router.get_status().vllm == f"Serving {model}"

    assert (
        make_router("--load=1").get_engine(model, lambda *_: None).name == "vllm"
        and read_startup_info(home)["pids"] == pids
    )
    tiny_models.build_model("t5", tmp_path / "t5")
    assert router.get_engine(str(tmp_path / "t5"), lambda *_: None).name == "local"
    router.free_memory(10**15)
    assert wait_for_exit(pids)


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory.", "ran out of GPU memory.*tensor_parallel_size"),
        ("vllm: error: unrecognized arguments: --x", r"stopped \(exit code 1\).*unrecognized arguments"),
    ],
)
def test_startup_failure_reports_remedy(make_router, model, home, printed, message):
    with pytest.raises(UserError, match=message):
        make_router(f"--fail={printed}").get_engine(model, lambda *_: None)
    assert wait_for_exit(read_startup_info(home)["pids"])


def test_crashed_server_is_reported_and_restarted(make_router, model, home):
    router = make_router()
    engine = router.get_engine(model, lambda *_: None)
    psutil.Process(read_startup_info(home)["pids"][0]).kill()
    with pytest.raises(UserError, match=r"vLLM stopped \(exit code 137\)"):
        engine.generate([Request("Hm?")])
    assert router.get_engine(model, lambda *_: None).generate([Request("Hm?")])[0].text == "yes"


def test_server_stops_when_parent_is_killed(make_router, model, home, import_documents):
    make_router("--delay=60")
    import_documents({"id": "x", "text": "Hm.", "questions": [{"id": "q", "text": "Is it?"}]})
    command = [sys.executable, "-m", "whenwhy", "run", "qa/standard", "--dataset", "d", "--model", model]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        assert any("Standard prompting" in line and (home / "vllm.json").exists() for line in parent.stderr)
        parent.kill()
    assert wait_for_exit(read_startup_info(home)["pids"])


def test_gpu_memory_is_reserved_for_local_models():
    memory_arguments = [
        next(
            argument
            for argument in build_vllm_arguments(VllmSettings(), Path("m"), "m", 1, size * GB)
            if "utilization" in argument
        )
        for size in (16, 80)
    ]
    assert memory_arguments == ["--gpu-memory-utilization=0.75", "--gpu-memory-utilization=0.85"]


def test_vllm_accepts_arguments_and_request_body(monkeypatch):
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")  # its parser wants to know of some device
    protocol = pytest.importorskip("vllm.entrypoints.openai.chat_completion.protocol")
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = FlexibleArgumentParser()
    ServeSubcommand().subparser_init(parser.add_subparsers())
    parsed = parser.parse_args(build_vllm_arguments(SETTINGS, Path("folder"), "a/b", 8123, 24 * GB))
    assert (parsed.host, parsed.port, parsed.served_model_name, parsed.max_model_len) == (
        "127.0.0.1",
        8123,
        ["a/b"],
        4096,
    )
    assert parsed.enable_prefix_caching and parsed.tensor_parallel_size == 2
    assert (
        parser.parse_args(build_vllm_arguments(VllmSettings(), Path("folder"), "a/b", 8123, 24 * GB)).max_model_len
        == -1
    )

    capabilities = ServerCapabilities("m", "max_tokens", {"chat_template_kwargs": {"enable_thinking": False}})
    fields = {"logprobs": True, "top_logprobs": 20, "seed": 1, "stop": ["#"], "stream": True}
    body = capabilities.build_request_body(
        "Hm?", 8, **fields, stream_options={"include_usage": True}, **DIALECTS["vLLM"]("a|b")
    )
    request = protocol.ChatCompletionRequest(**body)
    assert not request.model_extra and request.structured_outputs.regex == "a|b"
