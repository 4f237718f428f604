"""Fuzz the parsers on one core: python -m tests.fuzz [--minutes 10] [--seed 0] [TARGET...]

A failure is any exception other than `UserError`, or an input that takes over 2 s. `--seed N --minutes 0 TARGET`
reproduces one.
"""

import argparse
import signal
import sys
import time
import traceback

from tests.fuzz.targets import TARGETS

TIMEOUT_SECONDS = 2


class ParserTimeout(BaseException):
    """Raised when one input exceeds `TIMEOUT_SECONDS`. A parser's `except Exception` cannot catch it."""


def _raise_timeout(*_):
    raise ParserTimeout


def fuzz_target(name, first_seed, seconds):
    """Fuzz the target `name` for `seconds` of CPU time. Print each distinct failure once, and return their count."""
    failures, seed, start = set(), first_seed, time.process_time()
    while seed == first_seed or time.process_time() - start < seconds:
        mutated, parse = TARGETS[name](seed)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, TIMEOUT_SECONDS)
            parse()
        except (Exception, ParserTimeout) as error:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            backend_frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "backend" in frame.filename
            ]
            location = (
                f"{backend_frames[-1].filename.rpartition('backend')[2]}:{backend_frames[-1].lineno}"
                if backend_frames
                else "the result"
            )
            if (location, type(error)) not in failures:
                print(f"FAULT {name}, seed {seed}, at {location}: {error!r:.200}\n  {mutated!r:.400}", flush=True)
            failures.add((location, type(error)))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        seed += 1
    print(f"{name}: {seed - first_seed} inputs, {time.process_time() - start:.1f} s of CPU, {len(failures)} faults")
    return len(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time for each target")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    signal.signal(signal.SIGVTALRM, _raise_timeout)
    sys.exit(
        bool(sum(fuzz_target(name, arguments.seed, 60 * arguments.minutes) for name in arguments.targets or TARGETS))
    )
