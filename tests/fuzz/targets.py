"""Fuzz targets. Each mutates one of its samples deterministically from a seed, for its parser."""

import random
from contextlib import suppress
from functools import partial

from tests.fuzz.mutators import mutate_bytes, mutate_text
from tests.fuzz.replies import PARSERS
from tests.support.format_samples import INVALID_SAMPLES, SAMPLES
from whenwhy.backend import formats
from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.validation import validate_labels


def _make_file_case(format_name, seed):
    """Return a mutated file and its parser, which must yield storable records or raise `UserError`."""
    rng = random.Random(seed)
    files = dict(rng.choice([*SAMPLES[format_name], *INVALID_SAMPLES.get(format_name, ())]))
    name = rng.choice(list(files))
    files[name] = mutate_bytes(files[name], rng)
    explicit_format = format_name if format_name != "zip" and rng.random() < 0.7 else None

    def parse_files():
        with suppress(UserError):
            for record in formats.read_records(
                formats.collect_files(formats.InputFile.from_bytes(*file) for file in files.items()), explicit_format
            ):
                assert record.location and record.document.to_json() and record.labels.to_json()
                validate_labels(record.document, record.labels)

    return files[name], parse_files


def _make_reply_case(name, seed):
    rng, (parse, *samples) = random.Random(seed), PARSERS[name]
    reply = mutate_text(rng.choice(samples), rng)
    return reply, partial(parse, reply)


TARGETS = {name: partial(_make_file_case, name) for name in SAMPLES} | {
    name: partial(_make_reply_case, name) for name in PARSERS
}
"""Each maps a seed to the mutated input and a function that parses it."""
