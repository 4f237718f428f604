"""The remote engine against mock servers with each known failure mode."""

import threading
import time
from itertools import count, pairwise

import pytest

from tests.support.mock_server import make_choice
from tests.support.samples import FLOOD, make_document
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.models import engines

KEY = "sk-very-secret-123"
DOCUMENT = {"id": "x", "text": "It rained.", "questions": [{"id": "q", "text": "Was it wet?"}]}


@pytest.fixture
def run_method(cli, import_documents):
    names = count()

    def start_run(method, *settings, documents=(DOCUMENT,), fails=None):
        name = f"r{next(names)}"
        import_documents(*documents, dataset=name)
        options = [f"--set={setting}" for setting in settings]
        cli("run", method, "--dataset", name, "--name", name, "--model", "lab:", *options, fails=fails)
        return None if fails else cli("export", "--dataset", name, "--labels", f"run:{name}").lines[0]

    return start_run


def make_documents(document_count):
    return [DOCUMENT | {"id": f"x{n}", "text": f"It rained on day {n}."} for n in range(document_count)]


def test_ignored_grammar_is_an_error(run_method, start_mock_server):
    events = {"documents": [make_document("x", "a>b")]}
    start_mock_server(lambda _: make_choice("stepA -> stepB"), grammars=False)
    run_method("order/standard", **events, fails="does not keep to grammars")
    assert run_method("order/standard", "grammar=false", **events)["status"] == "ok"
    # This server passes the probe, and then ignores the grammar.
    server = start_mock_server(lambda _: make_choice("stepA -> stepB"))
    line = run_method("order/standard", **events)
    assert (line["status"], line["labels"].get("temporal")) == ("error", None) and "grammar" in line["message"]
    assert "get_relations" in server.bodies[0]["structured_outputs"]["regex"]


@pytest.mark.parametrize(
    ("reply", "logprobs", "expected"),
    [
        (make_choice("No", {"No": 0.5, " no": 0.25, "yes": 0.25}), True, {"answer": "no", "confidence": 0.75}),
        (make_choice("no", {"no": 0.9, "Well": 0.05}), True, {"answer": "no"}),
        (make_choice("yes", {"Well": 0.5, "Hm": 0.4}), True, {"answer": "yes"}),
        (make_choice("No."), False, {"answer": "no"}),
        (make_choice("I do not know"), False, None),
    ],
    ids=["both listed", "one missing", "both missing", "none given", "no answer"],
)
def test_confidence_requires_logprobs_of_all_answers(run_method, start_mock_server, reply, logprobs, expected):
    start_mock_server(lambda _: reply, logprobs=logprobs, grammars=logprobs)
    line = run_method("qa/paired")
    assert line["labels"].get("answers") == (expected and [{"question": "q", **expected}])
    assert ("no confidences" in line.get("message", "")) == bool(expected and "confidence" not in expected)
    assert line["status"] == ("ok" if expected else "unparsable") and line["run"]["model"] == "lab:m"


def test_strict_api_reasoning_and_length_limits(run_method, start_mock_server):
    server = start_mock_server(lambda _: make_choice("No", reasoning_content="Yes? Hm."), strict=True)
    line = run_method("qa/cot", documents=[DOCUMENT | {"text": "It said <|im_end|>."}])
    assert line["labels"]["answers"][0]["answer"] == "no" and line["calls"][0]["output"] == "<think>Yes? Hm.</think>No"
    assert "max_completion_tokens" in server.bodies[0] and "<|" not in server.bodies[0]["messages"][0]["content"]
    start_mock_server(lambda _: make_choice("So far yes.", reason="length"))
    assert run_method("qa/cot")["status"] == "truncated"
    start_mock_server(lambda _: (400, {"error": {"message": "This model's maximum context length is 8 tokens."}}, {}))
    assert run_method("qa/cot")["status"] == "too_long"
    start_mock_server(lambda _: {"not": "a completion"})
    run_method("qa/cot", fails="does not reply as OpenAI's API does")


def test_api_key_is_sent_only_to_its_server(run_method, start_mock_server, monkeypatch, home, cli):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    server = start_mock_server(lambda _: make_choice("yes"))
    run_method("qa/standard")
    assert KEY not in str(server.headers)

    echo = (400, {"error": {"message": f"Bad request from {KEY}"}}, {})
    start_mock_server(lambda _: echo, 'key_variable = "LAB_API_KEY"', key=KEY)
    run_method("qa/standard", fails="needs a key in LAB_API_KEY")
    monkeypatch.setenv("LAB_API_KEY", "wrong")
    run_method("qa/standard", fails="refused access (HTTP 401). Check LAB_API_KEY")
    monkeypatch.setenv("LAB_API_KEY", KEY)
    assert "Bad request from [key]" in run_method("qa/standard")["message"]
    assert not any(KEY.encode() in path.read_bytes() for path in home.iterdir() if path.is_file())


def test_text_is_sent_only_to_selected_server(run_method, start_mock_server, cli, import_documents):
    other = start_mock_server(lambda _: make_choice("yes"))
    server = start_mock_server(lambda _: (307, {}, {"Location": f"{other.url}/chat/completions"}))
    import_documents(FLOOD)
    cli("run", "order/random", "--dataset", "d")
    cli("run", "qa", "--dataset", "d", "--model", "lob:m", fails="no server 'lob'. Choose from: lab")
    assert not server.headers
    cli("run", "qa", "--dataset", "d", "--model", "lab:other", fails="no model on the server 'lab' called 'other'")
    run_method("qa/standard", fails="HTTP 307")
    assert not other.headers


def test_requests_respect_concurrency_and_are_retried(run_method, start_mock_server):
    barrier, numbers = threading.Barrier(4, timeout=20), count()
    in_flight, max_in_flight = set(), [0]
    failures = {"day 5.": 429, "day 11.": 503}  # by document, so that no request fails twice: only one retry is allowed

    def build_reply(body):
        number = next(numbers)
        in_flight.add(number)
        max_in_flight[0] = max(max_in_flight[0], len(in_flight))
        if number < 4:
            barrier.wait()
        in_flight.remove(number)
        for text in list(failures):
            if text in body["messages"][0]["content"]:
                return failures.pop(text), {}, {"retry-after-ms": 10}
        return make_choice("yes")

    server = start_mock_server(build_reply, "concurrency = 4")
    assert run_method("qa/standard", documents=make_documents(30))["status"] == "ok"
    assert max_in_flight == [4] and len(server.bodies) == 32


def test_requests_are_rate_limited(run_method, start_mock_server):
    times = []
    start_mock_server(lambda _: times.append(time.monotonic()) or make_choice("yes"), "requests_per_minute = 300")
    run_method("qa/standard", documents=make_documents(4))
    assert sum(b - a for a, b in pairwise(times)) > 0.3


def test_run_resumes_after_server_crash(cli, import_documents, start_mock_server):
    numbers = count()
    server = start_mock_server(lambda _: make_choice("yes") if next(numbers) < 21 else None, "concurrency = 4")
    import_documents(*make_documents(60))
    command = ("run", "qa/standard", "--dataset", "d", "--name", "r", "--model", "lab:")
    cli(*command, fails="does not answer")
    stored_count = cli("list", "runs", "--json").json[0]["predictions"]
    server.reply, server.bodies = lambda _: make_choice("yes"), []
    assert "60 predictions, 0 failed" in cli(*command).out
    assert 12 <= stored_count <= 21 and len(set(map(str, server.bodies))) == 60 - stored_count


def test_server_edits_keep_config_valid_with_comments(workspace):
    for name, settings, message in (
        ("lab", {"url": "localhost:8000"}, "must start with http"),
        ("lab", {"url": f"http://me:{KEY}@localhost"}, "no password"),
        ("lab", {"url": "http://localhost", "key_variable": KEY}, "must name an environment variable"),
        ("a b", {"url": "http://localhost"}, "a server's name"),
    ):
        with pytest.raises(UserError, match=message) as error:
            engines.add_server(workspace, name, **settings)
        assert KEY not in str(error.value) + workspace.config_file.read_text()
    engines.add_server(workspace, "lab", url="http://localhost:8000", model="")
    engines.set_default_models(workspace, chat="lab:m", scorer="other/model")
    assert workspace.config.get_server(workspace.config.chat_model).url == "http://localhost:8000/v1"
    engines.remove_server(workspace, "lab")
    assert (workspace.config.chat_model, workspace.config.scorer_model) == (None, "other/model")
    assert "# batch_size = 8" in workspace.config_file.read_text()
