"""Prompt templates: built-in or user-supplied Jinja files, rendered in a sandbox."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from whenwhy.backend.errors import UserError, make_unknown_name_error

METHODS_DIRECTORY = Path(__file__).parent


def list_built_in_templates() -> dict[str, Path]:
    """Return the path of each built-in template by name, such as `order/not`."""
    return {f"{path.parents[1].name}/{path.stem}": path for path in sorted(METHODS_DIRECTORY.glob("*/prompts/*.jinja"))}


def load_templates(names: Iterable[str], directories: Sequence[Path]) -> dict[str, str]:
    """Read `names`, each from the first of `directories` with its `TASK/NAME.jinja`, or else the built-in file."""
    built_in_paths = list_built_in_templates()
    user_paths: dict[str, Path] = {}
    for directory in reversed(directories):
        for path in directory.rglob("*.jinja"):
            name = path.relative_to(directory).with_suffix("").as_posix()
            if name not in built_in_paths:
                raise UserError(f"{path}: {make_unknown_name_error('template', name, built_in_paths)}")
            user_paths[name] = path
    texts = {}
    for name in names:
        path = user_paths.get(name, built_in_paths[name])
        try:
            texts[name] = path.read_text(encoding="utf-8-sig")
            _get_environment(()).parse(texts[name])
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text.") from None
        except TemplateSyntaxError as error:
            raise UserError(f"{path}, line {error.lineno}: {error.message}") from None
    return texts


def hash_templates(texts: Mapping[str, str]) -> str | None:
    """Return a short hash of `texts`, or None if there are no templates."""
    return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()[:12] if texts else None


def render_template(texts: Mapping[str, str], name: str, values: Mapping[str, Any]) -> str:
    """Render the template `name` with `values`. It may import any other template in `texts`."""
    try:
        return _get_environment(tuple(texts.items())).get_template(name).render(values)
    except (TemplateError, TypeError) as error:
        raise UserError(f"The template {name} could not be filled in: {error}") from None


@lru_cache(maxsize=16)
def _get_environment(texts: tuple[tuple[str, str], ...]) -> SandboxedEnvironment:
    environment = SandboxedEnvironment(
        loader=DictLoader(dict(texts)), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["quote"] = lambda text: json.dumps(text, ensure_ascii=False)
    return environment
