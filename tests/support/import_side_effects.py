"""Imports every backend and database module, and prints as JSON the global state that each one changed.

Run it in a new process: python -m tests.support.import_side_effects
"""

import ast
import json
import logging
import os
import sys
from importlib import import_module
from pathlib import Path

from sqlmodel import SQLModel

ROOT = Path(__file__).parents[2]
_DEFAULT_LOGGER_STATE = (logging.NOTSET, (), (), True, False)


def list_module_paths():
    """Return the modules' files. Migration scripts are excluded, since only Alembic can run them."""
    paths = (path for package in ("backend", "db") for path in (ROOT / package).rglob("*.py"))
    return sorted(path for path in paths if "migrations" not in path.parts and path.stem != "__main__")


def run_third_party_imports(path):
    """Run the top-level imports of `path` that are not from WhenWhy, so that their own effects are in the baseline."""
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Import | ast.ImportFrom) and not ast.unparse(node).split()[1].startswith("whenwhy"):
            exec(ast.unparse(node), {})


def capture_global_state():
    """Return the environment, the configured loggers, `sys.path` and SQLModel's global metadata, by description."""
    state = {f"environment variable {name}": value for name, value in os.environ.items()}
    for name, logger in {"root": logging.root, **logging.root.manager.loggerDict}.items():
        if isinstance(logger, logging.Logger):
            settings = (logger.level, tuple(logger.handlers), tuple(logger.filters), logger.propagate, logger.disabled)
            if settings != _DEFAULT_LOGGER_STATE:
                state[f"logger {name}"] = settings
    return state | {
        "logging.disable": logging.root.manager.disable,
        "sys.path": list(sys.path),
        "SQLModel tables": set(SQLModel.metadata.tables),
        "SQLModel naming convention": dict(SQLModel.metadata.naming_convention),
    }


def main():
    paths = list_module_paths()
    for path in paths:
        run_third_party_imports(path)
    assert "whenwhy" not in sys.modules
    changes = {}
    for path in paths:
        module_name = ".".join(("whenwhy", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
        before = capture_global_state()
        import_module(module_name)
        after = capture_global_state()
        changes[module_name] = sorted(key for key in before | after if before.get(key) != after.get(key))
    print(json.dumps(changes))


if __name__ == "__main__":
    main()
