"""Reading vLLM's log file."""

import os
import re
from pathlib import Path

LOG_FILE = "vllm.log"


def read_log_tail(home: Path, size: int = 20_000) -> str:
    """Return the last `size` bytes of the log in the workspace `home`, without ANSI escape sequences."""
    if not (home / LOG_FILE).is_file():
        return ""
    with (home / LOG_FILE).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - size))
        return re.sub(r"\x1b\[[0-9;]*\w", "", log.read().decode(errors="replace")).replace("\r", "\n")
