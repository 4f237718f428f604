"""Runs a command for as long as standard input stays open, which is as long as the process that started this lives.

It is run as a script, so that even a `kill -9` of the app leaves no server holding the GPU.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_GRACE_SECONDS = 10


def main() -> None:
    """Run the command in `sys.argv`, and kill its process group when it exits or standard input closes."""
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True)

    def signal_process_group(signal_number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal_number)

    def wait_for_parent_exit() -> None:
        os.read(sys.stdin.fileno(), 1)
        signal_process_group(signal.SIGTERM)
        threading.Event().wait(_GRACE_SECONDS)
        signal_process_group(signal.SIGKILL)

    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
    exit_code = child.wait()
    signal_process_group(signal.SIGKILL)  # the server's own workers
    os._exit(exit_code if exit_code >= 0 else 128 - exit_code)


if __name__ == "__main__":
    main()
