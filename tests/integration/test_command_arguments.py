"""Options before a command, unusual names and arguments, and one-line errors."""

from unittest.mock import Mock

import pytest
from sqlalchemy import event

from tests.support.samples import make_document
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.workspace import validate_name


@pytest.mark.parametrize("command", [[], ["serve"]])
def test_options_before_serve_apply(cli, monkeypatch, command):
    monkeypatch.setattr("whenwhy.backend.server.serve_app", serve := Mock())
    cli("--scratch", "--warm", "--no-browser", "--port", 9000, "--host", "::1", "--public-host", "localhost", *command)
    expected = {"scratch": True, "warm": True, "browser": False, "port": 9000, "host": "::1"}
    assert serve.call_args.kwargs.items() >= (expected | {"public_host": "localhost"}).items()


@pytest.mark.parametrize("command", ["--scratch backup", "--port 9000 users list", "--workspace x gallery"])
def test_options_that_do_not_apply_to_the_command_are_refused(cli, command):
    cli(*command.split(), fails=f"{command.split()[0]} does not apply")


def test_a_workspace_before_the_command_applies(cli, tmp_path):
    cli("--workspace", tmp_path / "other", "users", "add", "ann")
    assert (tmp_path / "other" / "whenwhy.db").exists()


@pytest.mark.parametrize("command", ["score", "users revoke", "export --dataset", "backup"])
def test_an_argument_that_is_not_utf8_is_refused(cli, command):
    cli(*command.split(), "caf\udce9", fails="'caf\\xe9' is not valid UTF-8")


def test_a_full_disk_during_a_run_gives_no_traceback(cli, import_documents, workspace, caplog):
    import_documents(*(make_document(f"x{index}", "a>b b>c c>d") for index in range(60)))

    @event.listens_for(workspace.db.engine, "checkout")
    def forbid_new_pages(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite reports this as it does a full disk

    cli("run", "order/random", "--dataset", "d", fails="the disk is full")
    assert not any(record.exc_info for record in caplog.records)


def test_a_name_may_contain_a_zero_width_non_joiner():
    name = "\u062f\u0627\u062f\u0647\u200c\u0647\u0627"
    assert validate_name("A dataset's", name) == name


@pytest.mark.parametrize("name", ["", "\u200c", "\u200ca", "a \u200c", "a\u202eb", "a\nb"])
def test_an_invisible_or_unprintable_name_is_refused(name):
    with pytest.raises(UserError, match="printable characters"):
        validate_name("A dataset's", name)


def test_an_invalid_server_name_is_reported_without_pydantic_markers(workspace):
    workspace.config_file.write_text('[servers.""]\nurl = "http://127.0.0.1:1"')
    with pytest.raises(UserError, match="'servers': a server's name"):
        _ = workspace.config
