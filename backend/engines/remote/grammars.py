"""Converting a request's regular expression to each server's grammar format, and validating replies against it."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from llguidance import LLMatcher, LLTokenizer

_MAX_REPEATS = 1000
_CHARACTER_CLASSES = {"CATEGORY_SPACE": r"\x09-\x0D\x20", "CATEGORY_DIGIT": "0-9"}
_CHECK_PATTERN = r"(ab|c)[^x][^0-3y\d]{1,2}"
_CHECK_GBNF = 'root ::= (("a" "b" | "c")) [^x] part0{1,2}\npart0 ::= [^0-3y0-9]'

DIALECTS: dict[str, Callable[[str], dict[str, Any]]] = {
    "vLLM": lambda pattern: {"structured_outputs": {"regex": pattern}},
    "llama.cpp": lambda pattern: {"grammar": convert_to_gbnf(pattern)},
}
"""The fields to add to a request. Servers ignore fields that they do not know, so only a reply shows which works."""


def matches_grammar(pattern: str, text: str) -> bool:
    """Return whether all of `text` matches `pattern`. It runs in linear time, which `re` does not guarantee."""
    matcher = LLMatcher(_get_byte_tokenizer(), LLMatcher.grammar_from_regex(pattern), log_level=0)
    return matcher.consume_tokens(list(text.encode(errors="replace"))) and matcher.is_accepting()


@cache
def _get_byte_tokenizer() -> LLTokenizer:
    return LLTokenizer("byte")


def list_dialects() -> list[str]:
    """Return the keys of `DIALECTS` that this Python can produce, in the order in which to probe them."""
    return [name for name in DIALECTS if name != "llama.cpp" or can_convert_to_gbnf()]


def can_convert_to_gbnf() -> bool:
    """Return whether the private `re._parser` exists and gives the parse tree that `convert_to_gbnf` expects.

    Otherwise llama.cpp is treated as a server without grammar support.
    """
    try:
        return convert_to_gbnf(_CHECK_PATTERN) == _CHECK_GBNF
    except (AttributeError, LookupError, TypeError, ValueError):
        return False


def convert_to_gbnf(pattern: str) -> str:
    """Convert `pattern` to llama.cpp's GBNF. It supports literals, classes, groups, alternatives and repeats."""
    rules: list[str] = []
    root = _convert_sequence(re._parser.parse(pattern), rules)  # type: ignore[attr-defined]
    return "\n".join([f"root ::= {root}", *(f"part{index} ::= {rule}" for index, rule in enumerate(rules))])


def _convert_sequence(items: Any, rules: list[str]) -> str:
    return " ".join(_convert_node(kind.name, value, rules) for kind, value in items) or '""'


def _escape_character(code: int) -> str:
    if code >= 128:
        return f"\\U{code:08X}"
    return chr(code) if chr(code).isalnum() else f"\\x{code:02X}"


def _convert_node(kind: str, value: Any, rules: list[str]) -> str:
    match kind:
        case "LITERAL":
            return f'"{_escape_character(value)}"'
        case "NOT_LITERAL":
            return f"[^{_escape_character(value)}]"
        case "IN":
            return f"[{''.join(_convert_class_member(part.name, detail) for part, detail in value)}]"
        case "SUBPATTERN":
            return f"({_convert_sequence(value[-1], rules)})"
        case "BRANCH":
            return f"({' | '.join(_convert_sequence(branch, rules) for branch in value[1])})"
        case "MAX_REPEAT":
            # llama.cpp drops the whole grammar if nested repeats multiply past its limit. A rule counts as one.
            minimum, maximum, repeated = value
            rules.append(_convert_sequence(repeated, rules))
            return f"part{len(rules) - 1}{{{minimum},{maximum if maximum < _MAX_REPEATS else ''}}}"
    raise ValueError(f"a grammar cannot use {kind}")


def _convert_class_member(kind: str, value: Any) -> str:
    if kind == "RANGE":
        return f"{_escape_character(value[0])}-{_escape_character(value[1])}"
    if kind == "NEGATE":
        return "^"
    return _escape_character(value) if kind == "LITERAL" else _CHARACTER_CLASSES[value.name]
