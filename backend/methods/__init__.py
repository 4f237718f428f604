"""The registry of methods: every `Method` value in this package's modules, and the `METHOD` of each user's file."""

import ast
import os
import sys
import traceback
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import walk_packages
from typing import Any

from whenwhy.backend.errors import UserError, make_unknown_name_error, truncate_text
from whenwhy.backend.methods.base import Method

USER_METHODS_VARIABLE = "WHENWHY_METHODS"
"""The environment variable that lists a user's files. No workspace setting does, so opening one runs no code."""


@cache
def list_methods() -> dict[str, Method[Any]]:
    """Return the built-in and the user's methods by name, sorted by task with each task's default first."""
    modules = (import_module(module_info.name) for module_info in walk_packages(__path__, f"{__name__}."))
    methods = {value.name: value for module in modules for value in vars(module).values() if isinstance(value, Method)}
    for path in filter(None, os.environ.get(USER_METHODS_VARIABLE, "").split(os.pathsep)):
        user_method = _load_user_method(Path(path).expanduser())
        _validate_user_method(user_method, path, methods)
        methods[user_method.name] = user_method
    sorted_methods = sorted(methods.values(), key=lambda method: (method.task, not method.default, method.name))
    return {method.name: method for method in sorted_methods}


def find_method(name: str) -> Method[Any]:
    """Return the method with the full name `name`, or the default method of the task `name`."""
    for method in list_methods().values():
        if name.lower() == method.name or (name.lower() == method.task and method.default):
            return method
    raise make_unknown_name_error("method", name, list_methods())


def _load_user_method(path: Path) -> Method[Any]:
    spec = spec_from_file_location(f"whenwhy_method_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"{USER_METHODS_VARIABLE} names {path}, which is not a Python file.")
    if line_number := _find_backend_import(path):
        raise UserError(
            f"{path}, line {line_number}: a method now imports from `whenwhy`, and no longer from `backend`. "
            "Follow the upgrade step in CHANGELOG.md."
        )
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin]
        location = f"{path}, line {frames[-1].lineno}" if frames else path
        raise UserError(f"{location}: {type(error).__name__}: {truncate_text(str(error), 300)}") from None
    method = getattr(module, "METHOD", None)
    if not isinstance(method, Method):
        raise UserError(f"{path} must set METHOD = Method(...).")
    return method


def _find_backend_import(path: Path) -> int | None:
    """Return the line number of the first import of the top-level package `backend` in `path`, if any.

    The source is inspected because in a checkout such an import can succeed, and load a second copy of each class.
    """
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None  # executing the file reports the error
    imports: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(node.lineno, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imports.append((node.lineno, node.module))
    return min((line_number for line_number, name in imports if name.partition(".")[0] == "backend"), default=None)


def _validate_user_method(method: Method[Any], path: str, registered: dict[str, Method[Any]]) -> None:
    tasks = sorted({other.task for other in registered.values()})
    if method.task not in tasks or not method.name.partition("/")[2] or method.name != method.name.lower():
        raise UserError(f"{path}: a method's name is TASK/NAME in lower case, with a task of {', '.join(tasks)}.")
    if method.name in registered:
        raise UserError(f"{path}: there is already a method '{method.name}'.")
    if method.default:
        raise UserError(f"{path}: the task '{method.task}' already has a default method.")
    for name, field in method.options.model_fields.items():
        if field.is_required() or not field.description:
            raise UserError(f"{path}: the option '{name}' needs a default and a description.")
