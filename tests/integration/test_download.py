"""Downloads from a mock of Hugging Face on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from whenwhy.backend.engines import download
from whenwhy.backend.errors import Cancelled, UserError
from whenwhy.backend.workspace.models.doctor import run_diagnostics

COMMIT = "c" * 40
HEADER = json.dumps({"w": {"dtype": "U8", "shape": [29_999_864], "data_offsets": [0, 29_999_864]}}).encode().ljust(128)
WEIGHTS = len(HEADER).to_bytes(8, "little") + HEADER + b"w" * 29_999_864
FILES = {"config.json": b"{}", "tokenizer.json": b"[]", "model.safetensors": WEIGHTS, "own.py": b"#"}


class MockHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        path, status, body = self.path.partition("?")[0], 200, b""
        if path == "/api/models/lab/tiny":
            siblings = [{"rfilename": name, "size": len(data)} for name, data in FILES.items()]
            body = json.dumps({"id": "lab/tiny", "sha": COMMIT, "siblings": siblings}).encode()
        elif path.startswith("/lab/tiny/resolve/"):
            body = FILES[path.rpartition("/")[2]]
        else:
            status = 404
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler)
    server.handle_error = lambda *_: None  # a cancelled download hangs up
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))

    def stop_server():
        server.shutdown()
        server.server_close()

    yield stop_server
    stop_server()


def fetch_model(model="lab/tiny", notify=lambda *_: None):
    return download.fetch_model(model, notify, lambda size: None)


def test_download_reports_progress_is_cancellable_and_is_cached(hub):
    def cancel_download(message, done, total):
        if done > 1000:
            raise Cancelled

    with pytest.raises(Cancelled):
        fetch_model(notify=cancel_download)
    progress = []
    directory = fetch_model(notify=lambda message, done, total: progress.append((done, total)))
    assert len(set(progress)) > 3 and progress[-1] == (30_000_004, 30_000_004)
    assert {path.name for path in directory.iterdir()} == FILES.keys() - {"own.py"}
    hub()
    assert (fetch_model(), download.get_revision(directory)) == (directory, COMMIT)


def test_unknown_model_and_offline_errors_differ(hub):
    with pytest.raises(UserError, match="'lab/nope' was not found"):
        fetch_model("lab/nope")
    with pytest.raises(UserError, match="neither a folder nor a model name"):
        fetch_model("./no/such/folder")
    hub()
    with pytest.raises(UserError, match="cannot be reached"):
        fetch_model()


def test_download_command_prints_size_then_works_offline(hub, cli):
    assert cli("download", "lab/tiny", "--dry-run").out == "To download: lab/tiny (30 MB).\n"
    assert not download.find_cached_model("lab/tiny")
    assert cli("download", "lab/tiny").err.startswith("To download: lab/tiny (30 MB).")
    cli("download", "lab/nope", fails="was not found")
    hub()
    offline_result = cli("download", "lab/tiny")
    assert (offline_result.out, offline_result.err) == ("Ready with no network: lab/tiny.\n", "")


@pytest.fixture
def truncated(hub, workspace):
    """Truncate the weights of the default scorer in the temporary cache, and return their path."""
    workspace.config_file.write_text('scorer_model = "lab/tiny"')
    path = fetch_model() / "model.safetensors"
    path.chmod(0o600)
    path.write_bytes(WEIGHTS[:1_000_000])
    return path


def test_truncated_weights_are_reported_consistently(hub, truncated, cli, workspace):
    remedy = "Run `whenwhy download lab/tiny` to repair it"
    [model] = [model for model in cli("list", "models", "--json").json if model["name"] == "lab/tiny"]
    assert model["state"] == "damaged" and remedy in model["note"]
    assert any(finding.broken and remedy in finding.remedy for finding in run_diagnostics(workspace, ask_servers=False))
    hub()
    with pytest.raises(UserError, match=remedy):
        fetch_model()


def test_download_repairs_truncated_weights(truncated, cli):
    assert "Ready with no network" in cli("download", "lab/tiny").out
    assert truncated.read_bytes() == WEIGHTS
