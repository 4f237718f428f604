"""kill -9 at many random moments: python -m benchmarks.kills [TRIALS [SEED [PORT]]]. It stops at the first loss."""

import random
import sys

from benchmarks.common import use_temporary_workspace
from tests.support.crash_trials import Trials


def main(trials=200, seed=1, port=0):
    with use_temporary_workspace():
        counts = Trials(seed, port).run(random.Random(seed).choices(["app", "worker"], k=trials))
    for outcome, count in sorted(counts.items()):
        print(f"{outcome}: {count:,}")
    print("No confirmed edit or import was lost, nothing was predicted twice, and the database passed every check.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
