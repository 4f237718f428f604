"""Mutators of a sample: its characters, its words, its JSON values, or the members of its zip archive."""

import copy
import io
import json
import re
import zipfile
from contextlib import suppress

TOKENS = [
    *"\t\n\r\"',;:|[]{}<>&\\/*#=- .0\0\x0b\x1c\x85\u2028\ufeff\uffff\u0301²٣İßſ👩",
    *("\r\n", "\n\n", "\n***\n", "-1", "1e999", "NaN", "null", "9" * 30, "9" * 5000, "\\ud83d", "\\u0000", "->"),
    *("<think>", "</think>", "&#0;", "&#xD800;", "&x;", "<![CDATA[", "<!--", '<!DOCTYPE a [<!ENTITY x "y">]>'),
]
JSON_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    "",
    " ",
    "x" * 400,
    "\ud83d",
    [],
    {},
    [[]],
    [None],
    [{}],
    {"": {}},
    [9, 1],
]


def mutate_characters(text, rng):
    """Insert, delete, repeat or replace a random slice of `text`, or truncate it."""
    offset = rng.randint(0, len(text))
    end = offset + rng.choice((0, 0, 1, 1, 3, 12, 80))
    draw = rng.random()
    if draw < 0.01:  # long repetitions expose superlinear patterns
        return text[:offset] + rng.choice((text[offset:end], rng.choice(TOKENS)))[:12] * 2000 + text[end:]
    if draw < 0.05:
        return text[:offset]
    copy_start = rng.randint(0, len(text))
    replacement = rng.choice(
        ("", rng.choice(TOKENS), text[copy_start : copy_start + rng.randint(1, 60)], text[offset:end].upper())
    )
    return text[:offset] + replacement + text[end:]


def mutate_words(text, rng):
    """Replace a word or a line of `text` with another of its own, which usually keeps the syntax valid."""
    parts = re.split(rng.choice((r"(\w+)", r"(\w+)", r"(\d+)", r"(.+)", r'(?<==")([^"]*)')), text)
    if len(parts) > 1:
        choices = (rng.choice(parts[1::2]), rng.choice(parts[1::2]), "", rng.choice(TOKENS))
        parts[rng.randrange(1, len(parts), 2)] = rng.choice(choices)
    return "".join(parts)


def mutate_json_value(text, rng):
    """Delete or replace a random value in the JSON `text`. If it is not JSON, mutate a word."""
    with suppress(ValueError, RecursionError):
        root = [json.loads(text)]
        slots, stack = [], [root]
        while stack:
            container = stack.pop()
            for key in container if isinstance(container, dict) else range(len(container)):
                slots.append((container, key))
                if isinstance(container[key], dict | list):
                    stack.append(container[key])
        (container, key), (other_container, other_key) = rng.choice(slots), rng.choice(slots)
        if container is not root and rng.random() < 0.2:
            del container[key]
        elif isinstance(container[key], str) and rng.random() < 0.5:
            container[key] = mutate_characters(container[key], rng)
        else:
            container[key] = copy.deepcopy(rng.choice((other_container[other_key], rng.choice(JSON_VALUES))))
        return json.dumps(root[0])
    return mutate_words(text, rng)


def mutate_text(text, rng):
    """Apply one to eight random mutations to `text`."""
    for _ in range(rng.choice((1, 1, 1, 2, 3, 8))):
        text = rng.choice((mutate_characters, mutate_words, mutate_json_value, mutate_json_value))(text, rng)[:30_000]
    return text


def mutate_bytes(data, rng):
    """Mutate the raw bytes of `data`, its text, or one member if it is a zip archive."""
    is_zip = data.startswith(b"PK")
    if rng.random() < (0.4 if is_zip else 0.02):
        for offset in rng.choices(range(len(data)), k=rng.randint(1, 4)):
            data = data[:offset] + rng.choice((b"\0", b"\xff", rng.randbytes(1))) + data[offset + 1 :]
        return data
    if not is_zip:
        return mutate_text(data.decode(), rng).encode()
    with zipfile.ZipFile(io.BytesIO(data)) as original, zipfile.ZipFile(buffer := io.BytesIO(), "w") as mutated:
        names = original.namelist()
        mutated_name = rng.choice(names + [name for name in names if "worksheets" in name] * 3)
        for name in names:
            content = mutate_bytes(original.read(name), rng) if name == mutated_name else original.read(name)
            mutated.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()
