"""Where an export may be written, and what a failed export leaves."""

import os
import resource
import subprocess
import sys

import pytest

from tests.support.samples import FLOOD, make_document


@pytest.fixture(autouse=True)
def imported_dataset(import_documents):
    import_documents(FLOOD)


def run_with_file_size_limit(*arguments, **options):
    """Run a command in which a write beyond 100,000 bytes fails, as on a full disk."""
    return subprocess.run(
        [sys.executable, "-m", "whenwhy", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        stderr=subprocess.PIPE,
        text=True,
        check=False,
        **options,
    )


@pytest.mark.parametrize("format_name", ["jsonl", "brat"])
@pytest.mark.parametrize(
    "target",
    ["workspace/whenwhy.db", "workspace/models/../config.toml", "workspace/models", "symlink", "hard-link", "disk/new"],
)
def test_the_workspace_is_never_a_target(cli, home, tmp_path, target, format_name):
    (tmp_path / "symlink").symlink_to(home / "whenwhy.db")
    (tmp_path / "hard-link").hardlink_to(home / "config.toml")
    (tmp_path / "disk").mkdir()
    (home / "backups").symlink_to(tmp_path / "disk")
    arguments = ("--format", format_name, "-o", tmp_path / target, "--force")
    cli("export", "--dataset", "d", *arguments, fails="belongs to the workspace")
    assert cli("export", "--dataset", "d").lines == [FLOOD]


def test_a_different_file_is_replaced_only_with_force(cli, tmp_path):
    (path := tmp_path / "corpus.jsonl").write_text("original")
    cli("export", "--dataset", "d", "-o", path, fails="--force")
    assert path.read_text() == "original"
    cli("export", "--dataset", "d", "-o", path, "--force")
    assert path.read_text() == cli("export", "--dataset", "d").out


@pytest.mark.parametrize("format_name", ["jsonl", "brat", "xlsx", "timeml"])
def test_repeating_an_export_needs_no_force(cli, tmp_path, format_name):
    arguments = ("export", "--dataset", "d", "--format", format_name, "-o", tmp_path / "output")
    assert [cli(*arguments).code for _ in range(2)] == [0, 0]


def test_a_directory_with_files_is_written_only_with_force_and_keeps_its_other_files(cli, tmp_path):
    (output_directory := tmp_path / "output").mkdir()
    for name in ("other.txt", "flood-1.txt"):
        (output_directory / name).write_text("original")
    arguments = ("export", "--dataset", "d", "--format", "brat", "-o", output_directory)
    cli(*arguments, fails="--force")
    assert len(list(output_directory.iterdir())) == 2
    cli(*arguments, "--force")
    assert (output_directory / "other.txt").read_text() == "original"
    assert (output_directory / "flood-1.txt").read_text() == FLOOD["text"]


def test_a_directory_export_that_fills_the_disk_leaves_nothing(import_documents, tmp_path):
    import_documents({"id": "long", "text": "word " * 40_000})
    (parent := tmp_path / "parent").mkdir()
    result = run_with_file_size_limit("export", "--dataset", "d", "--format", "brat", "-o", parent / "output")
    assert result.returncode == 1 and str(parent / "output") in result.stderr
    assert list(parent.iterdir()) == []


@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_a_short_write_to_standard_output_is_an_error(import_documents, tmp_path, unbuffered):
    import_documents({"id": "long", "text": "word " * 40_000})
    with (tmp_path / "output").open("wb") as stream:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        result = run_with_file_size_limit("export", "--dataset", "d", stdout=stream, env=environment)
    assert (result.returncode, result.stderr) == (1, "Error: Standard output: File too large.\n")


@pytest.mark.parametrize("format_name", ["csv", "tsv", "xlsx"])
def test_white_space_around_ids_survives_a_table(cli, import_documents, tmp_path, format_name):
    labels = {
        "events": [{"id": " a", "text": "same"}, {"id": "b ", "text": "same"}],
        "temporal": [{"source": " a", "target": "b ", "relation": "before"}],
        "answers": [{"question": " q ", "answer": "yes"}],
    }
    padded = {"id": " x ", "questions": [{"id": " q ", "text": "Why?"}], "labels": labels}
    import_documents(padded, make_document("x", "a>b"), dataset="padded")
    cli("export", "--dataset", "padded", "--format", format_name, "-o", path := tmp_path / f"table.{format_name}")
    cli("import", path, "--dataset", "copy")
    assert cli("export", "--dataset", "copy").lines == cli("export", "--dataset", "padded").lines
