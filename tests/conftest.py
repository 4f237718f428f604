import json
import os
import shutil
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

from whenwhy.backend import cli as command_line
from whenwhy.backend.environment import configure_environment
from whenwhy.backend.workspace.workspace import Workspace, get_workspace
from whenwhy.db.connection import Database

configure_environment()
if "PYTEST_XDIST_WORKER" in os.environ:  # each process has a core, and threads that outnumber cores spin
    os.environ["OMP_NUM_THREADS"] = os.environ["LLAMA_ARG_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every server that a test starts compiles the app again

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("migrated"))
    workspace.db.engine.dispose()
    return workspace.home / "whenwhy.db"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, migrated_database):
    """No test can touch real annotations. A new workspace copies a database, which is quicker than migrating one."""

    def open_copied_database(path, *rest, must_exist=False):
        if not must_exist and not path.exists():
            shutil.copy(migrated_database, path)
        return Database(path, *rest, must_exist=must_exist)

    monkeypatch.setattr("whenwhy.backend.workspace.workspace.Database", open_copied_database)
    monkeypatch.setenv("WHENWHY_HOME", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(autouse=True)
def restore_main_module(monkeypatch):
    """Streamlit's `AppTest` replaces `__main__`, which multiprocessing would then run in every child process."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture
def workspace():
    return get_workspace()


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def get_metric(self, metric):
        return self.json["metrics"][metric]["value"]


@pytest.fixture
def cli(monkeypatch, capsys, home):
    """Run a command in this process. It must succeed, unless `fails` gives words of the one-line error."""

    def run_command(*arguments, fails=None):
        if not home.exists():  # most commands need a workspace; pass --workspace to test one that is absent
            Workspace(home).db.engine.dispose()
        monkeypatch.setattr(sys, "argv", ["whenwhy", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            command_line.main()
        result = CommandResult(exit_info.value.code or 0, *capsys.readouterr())
        if fails:
            assert result.code and not result.out and "Traceback" not in result.err
            assert fails in result.err.splitlines()[-1]
        else:
            assert result.code == 0, result.err
        return result

    return run_command


@pytest.fixture
def import_documents(cli, tmp_path):
    """Import documents, given as dictionaries, into the dataset `d`."""

    def run_import(*documents, source="reference", dataset="d", fails=None):
        path = tmp_path / "documents.jsonl"
        path.write_text("".join(json.dumps(document) + "\n" for document in documents), encoding="utf-8")
        return cli("import", path, "--dataset", dataset, "--as", source, fails=fails)

    return run_import


@pytest.fixture
def install_scripted_engine(monkeypatch):
    """Put a scripted model behind every job in this process."""
    from tests.support.fakes import ScriptedEngine
    from whenwhy.backend.jobs.worker import Worker

    def install_engine(*script, **settings):
        engine = ScriptedEngine(script, **settings)
        monkeypatch.setattr(Worker, "get_pool", lambda self: engine)
        return engine

    return install_engine


@pytest.fixture
def start_mock_server(home, workspace):
    """Start a stand-in server, which the workspace knows as `lab`. `config` adds lines to its section."""
    from tests.support.mock_server import MockServer

    started = []

    def start_server(reply, config="", **settings):
        started.append(MockServer(reply, **settings))
        (home / "config.toml").write_text(f'[servers.lab]\nurl = "{started[-1].url}"\nretries = 1\n{config}')
        return started[-1]

    yield start_server
    for server in started:
        server.shutdown()
        server.server_close()
