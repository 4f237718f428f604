"""10,000 requests to a stand-in server that answers in 100 ms, as a whole run: python -m benchmarks.remote"""

import socket
import subprocess
import sys
import time

import psutil

from benchmarks.common import run_command, use_temporary_workspace, write_lines
from tests.support import mock_server
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.runs import runs
from whenwhy.backend.workspace.workspace import get_workspace

REQUEST_COUNT, DELAY_SECONDS = 10_000, 0.1


def main(concurrency):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    flags = (f"--port={port}", "--served-model-name=m", f"--delay={DELAY_SECONDS}")
    server = psutil.Popen([sys.executable, mock_server.__file__, *flags], stdout=subprocess.DEVNULL)
    with use_temporary_workspace() as home:
        lines = (
            {"id": f"d{n}", "text": f"Day {n}.", "questions": [{"id": "q", "text": "Is it?"}]}
            for n in range(REQUEST_COUNT)
        )
        run_command("import", write_lines(home / "d.jsonl", lines), "--dataset", "d")
        get_workspace().config_file.write_text(
            f'[servers.lab]\nurl = "http://127.0.0.1:{port}"\nconcurrency = {concurrency}'
        )
        _, job = runs.start_on_dataset(get_workspace(), runs.RunRequest("qa/standard", model="lab:"), "d", inline=True)
        start_times, memory, current_process = [], {}, psutil.Process()

        def record_progress(progress):
            if progress.total:
                start_times[:] = start_times or [time.perf_counter()]
                if progress.done // 2500 not in memory:
                    memory[progress.done // 2500] = round(current_process.memory_info().rss / 1e6)

        try:
            assert Worker(get_workspace()).run_job(job, record_progress) == (JobState.DONE, None)
        finally:
            for process in (*server.children(), server):
                process.kill()
        rate = REQUEST_COUNT / (time.perf_counter() - start_times[0])
        utilization = rate * DELAY_SECONDS / concurrency
        print(f"Concurrency {concurrency}: {rate:.0f} a second, {utilization:.0%} of what it allows")
        print(f"  MB at each 2,500: {list(memory.values())}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 16)
