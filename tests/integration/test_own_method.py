"""A user's method file, as docs/own-method.md and the changelog describe it."""

import re
import shlex
from pathlib import Path

import pytest

import whenwhy
from tests.support.samples import T5_MODEL, format_links, make_document
from whenwhy.backend.methods import USER_METHODS_VARIABLE, list_methods

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "own-method.md").read_text(encoding="utf-8")
CODE, SHELL = (re.search(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1] for language in ("python", "sh"))
RELEASED_IMPORTS = """\
from backend.labels.predictions import Prediction
from backend.labels.values import Labels, TemporalLink
from backend.methods import base
from backend.methods.order.scenario import require_events
"""
# The released example differs from the guide's in its imports, and in taking four names from `base`.
RELEASED_CODE = re.sub(
    r"\b(?:whenwhy\.(?=Options)|(?=(?:record|log_odds|Method)\())",
    "base.",
    re.sub(r"import whenwhy\nfrom whenwhy import .*\n", RELEASED_IMPORTS, CODE),
)


@pytest.fixture
def write_method_file(tmp_path, monkeypatch):
    def write_code(code):
        Path("earliest.py").write_text(code, encoding="utf-8")
        list_methods.cache_clear()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*SHELL.splitlines()[0].removeprefix("export ").split("="))
    yield write_code
    list_methods.cache_clear()


def apply_upgrade_step(code):
    """Replace the `from backend` lines of `code` with the import statements that the changelog gives."""
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    [upgrade_step] = [line for line in changelog.splitlines() if "`from backend…`" in line]
    statements = re.findall(r"`((?:import|from) whenwhy [^`]+)`", upgrade_step)
    return code.replace(RELEASED_IMPORTS, "\n".join(statements) + "\n")


@pytest.mark.parametrize("is_upgraded", [False, True], ids=["guide", "upgraded release"])
def test_example_runs_with_documented_commands(
    write_method_file, cli, import_documents, install_scripted_engine, is_upgraded
):
    write_method_file(apply_upgrade_step(RELEASED_CODE) if is_upgraded else CODE)
    import_documents(make_document("x", "c>a a>b"), dataset="mine")
    install_scripted_engine(odds=lambda prompt: 1 + "bac".index(re.search(r"Event: event (\w)", prompt)[1]))
    for command in SHELL.splitlines()[1:]:
        cli(*shlex.split(command)[1:])
    assert cli("score", "mine-1", "--json").get_metric("temporal.f1") == 1
    [line] = cli("export", "--dataset", "mine", "--labels", "run:mine-1").lines
    assert format_links(line["labels"]["temporal"]) == "a>b c>a"
    assert line["calls"][0]["prompt"].endswith("happen early?")
    assert "order/earliest" in cli("list", "methods").out


def test_example_runs_on_pretrained_model(write_method_file, cli, import_documents):
    write_method_file(CODE)
    import_documents(make_document("x", "a>b b>c"))
    assert "1 prediction, 0 failed" in cli("run", "order/earliest", "--dataset", "d", "--model", T5_MODEL).out


@pytest.mark.parametrize(
    ("code", "line_number"),
    [(RELEASED_CODE, 5), ("import os, backend.errors", 1), (f"def load():\n    from backend import errors\n{CODE}", 2)],
    ids=["released example", "import statement", "inside a function"],
)
def test_backend_import_error_names_upgrade_step(write_method_file, cli, monkeypatch, code, line_number):
    monkeypatch.syspath_prepend(ROOT)  # as in a checkout, where `backend` is importable
    write_method_file(code)
    cli("list", "methods", fails=f"earliest.py, line {line_number}: a method now imports from `whenwhy`")
    cli("list", "methods", fails="upgrade step in CHANGELOG.md")


def test_guide_lists_every_exported_name():
    assert [
        name for name in whenwhy.__all__ if f"`{name}`" not in GUIDE.partition("## What `whenwhy` exports")[2]
    ] == []


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\nx / 0", "earliest.py, line 2: ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("METHOD = 3", "must set METHOD"),
        (CODE.replace("order/earliest", "order/not"), "already a method 'order/not'"),
        (CODE.replace("order/earliest", "sort/earliest"), "TASK/NAME"),
        (CODE.replace('model="scorer"', "default=True"), "already has a default"),
        (CODE.replace(', description="What is asked of each event"', ""), "'question' needs a default and a"),
    ],
    ids=range(7),
)
def test_invalid_file_is_reported_with_its_error(write_method_file, cli, monkeypatch, code, message):
    write_method_file(code)
    cli("list", "methods", fails=message)
    monkeypatch.setenv(USER_METHODS_VARIABLE, "absent.py")
    cli("list", "methods", fails="absent.py, which is not a Python file")
