"""Files and directories appear complete or not at all."""

import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from whenwhy.backend import atomic
from whenwhy.backend.errors import UserError


def run_script(code, path):
    prelude = (
        "import os, resource, sys; from pathlib import Path; from whenwhy.backend import atomic\n"
        "path = Path(sys.argv[1])"
    )
    return subprocess.run([sys.executable, "-c", f"{prelude}\n{code}", path], capture_output=True, check=False)


def read_directory(path):
    return {child.name: child.read_text() for child in path.iterdir()}


def test_a_replaced_file_keeps_its_mode_and_its_symbolic_link(tmp_path):
    (path := tmp_path / "file").touch(mode=0o600)
    (link := tmp_path / "link").symlink_to(path)
    atomic.write_file(link, "é")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == ("é".encode(), 0o600, True)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        atomic.write_file(path, b"content")
        assert reader.read() == b"content"


def test_a_full_disk_keeps_the_old_file_and_the_error_names_it(tmp_path):
    (path := tmp_path / "file").write_text("old")
    result = run_script("resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)); atomic.write_file(path, 'x' * 99)", path)
    assert f"File too large: '{path}'" in result.stderr.decode()
    assert read_directory(tmp_path) == {"file": "old"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_kill_leaves_no_partial_directory_and_the_retry_cleans_up(tmp_path, exists):
    path = tmp_path / "output"
    if exists:
        path.mkdir()
    code = "with atomic.create_directory(path) as staged: (staged / 'a').touch(); os.kill(os.getpid(), 9)"
    assert run_script(code, path).returncode == -signal.SIGKILL
    assert path.exists() == exists and not list(path.glob("*"))
    with atomic.create_directory(path) as staged:
        (staged / "b").write_text("new")
    assert list(tmp_path.iterdir()) == [path] and read_directory(path) == {"b": "new"}


def test_an_interrupt_leaves_no_directory(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic.create_directory(tmp_path / "output") as staged:
        (staged / "a").touch()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_live_process_keeps_its_staging_directory(tmp_path):
    with atomic.create_directory(tmp_path / "output") as staged:
        (staged / "a").write_text("new")
        atomic.write_file(tmp_path / "other", "")
    assert read_directory(tmp_path / "output") == {"a": "new"}


def test_a_directory_with_files_is_not_replaced(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(UserError, match="already something"), atomic.create_directory(tmp_path):
        pass


def test_the_working_directory_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with atomic.create_directory(Path()) as staged:
        (staged / "a").write_text("new")
    assert read_directory(Path()) == {"a": "new"}


@pytest.mark.parametrize("failing_call", range(6))
def test_a_failed_update_restores_the_directory(tmp_path, monkeypatch, failing_call):
    for name in "ab":
        (tmp_path / name).write_text("old")
    rename, call_numbers = Path.rename, iter(range(99))

    def rename_or_fail(source, target):
        if next(call_numbers) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(OSError, match="No space"), atomic.update_directory(tmp_path) as staged:
        for name in "abc":
            (staged / name).write_text("new")
    assert read_directory(tmp_path) == {"a": "old", "b": "old"}
