"""Whole commands, start-up included, on datasets of eight-event documents."""

import tempfile
import time

from benchmarks.common import make_chain_document, run_command, use_temporary_workspace, write_lines
from whenwhy.backend.workspace.documents import list_headings
from whenwhy.backend.workspace.workspace import get_workspace


def main():
    for size in (10, 1_000, 100_000):
        with use_temporary_workspace() as home, tempfile.TemporaryDirectory() as output_directory:
            path = write_lines(home / "d.jsonl", (make_chain_document(f"d{n}", 8) for n in range(size)))
            commands = {
                "import": ("import", path, "--dataset", "d"),
                "run": ("run", "order/random", "--dataset", "d", "--name", "r"),
                "score": ("score", "r"),
                "export": ("export", "--dataset", "d", "-o", output_directory),
                "list": ("list", "runs"),
            }
            times = [f"{name} {run_command(*command)[1]:.1f} s" for name, command in commands.items()]
            start = time.perf_counter()
            list_headings(get_workspace(), "d", "me", search="no such words", count=200)
            print(f"{size:,} documents: {', '.join(times)}, search {1000 * (time.perf_counter() - start):.0f} ms")


if __name__ == "__main__":
    main()
