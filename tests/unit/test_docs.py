import re
from pathlib import Path

import pytest
from typer.main import get_command

from whenwhy.backend.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def list_anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def iterate_commands(group, prefix):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iterate_commands(command, f"{prefix} {name}")
        elif not command.hidden:
            yield f"{prefix} {name}", command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_the_reference_has_every_command_with_its_options():
    table = read_prose(ROOT / "docs/commands.md").partition("\n## ")[0]
    for name, command in iterate_commands(get_command(app), "whenwhy"):
        usage = re.search(f"`{name}[ `][^`]*", table)
        options = {word for parameter in command.params for word in parameter.opts if word.startswith("--")}
        assert usage and set(re.findall(r"--[\w-]+", usage[0])) == options - {"--workspace"}, name
