"""Importing WhenWhy as a library in another program."""

import json
import os
import subprocess
import sys

import pytest

import whenwhy
from tests.support.packaging import PACKAGE_DIRECTORIES, ROOT

HOST_PROGRAM = """
from sqlmodel import Field, SQLModel

def define_users_table():
    class User(SQLModel, table=True):
        __tablename__ = "users"
        email: str = Field(primary_key=True)

def use_whenwhy():
    import whenwhy
    from whenwhy.backend.workspace import users
    from whenwhy.backend.workspace.workspace import get_workspace

    assert whenwhy.Document(id="x", text="Rain fell.")
    users.add_user(get_workspace(), "ann", curator=False)
    assert [user.name for user in users.list_users(get_workspace())] == ["ann"]

def import_host_packages():
    import backend, components, db, pages

    assert backend.IS_HOST and components.IS_HOST and db.IS_HOST and pages.IS_HOST

for step in [import_host_packages, define_users_table, use_whenwhy][::{direction}]:
    step()
assert list(SQLModel.metadata.tables) == ["users"]
assert SQLModel.metadata.tables["users"].columns.keys() == ["email"]
"""


@pytest.mark.parametrize("direction", [1, -1], ids=["host first", "whenwhy first"])
def test_host_program_keeps_its_own_packages_and_users_table(tmp_path, direction):
    for name in PACKAGE_DIRECTORIES:
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("IS_HOST = True")
    (tmp_path / "host.py").write_text(HOST_PROGRAM.format(direction=direction))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "host.py"], cwd=tmp_path, env=environment, check=True)


def test_importing_the_backend_changes_no_global_state():
    # conftest.py has run `configure_environment`, whose variables would hide a `setdefault` at import time.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "WHENWHY_HOME") if name in os.environ}
    command = [sys.executable, "-m", "tests.support.import_side_effects"]
    changes = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert {"whenwhy.backend.jobs.worker", "whenwhy.db.tables"} <= changes.keys()
    assert {module_name: keys for module_name, keys in changes.items() if keys} == {}


@pytest.mark.parametrize("name", whenwhy.__all__)
def test_public_name_imports(name):
    assert getattr(whenwhy, name).__module__.startswith("whenwhy.backend.") and name in dir(whenwhy)


def test_unknown_public_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Workspace'"):
        _ = whenwhy.Workspace
