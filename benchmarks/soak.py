"""20,000 calls, some failing, with memory and descriptors sampled: `python -m benchmarks.soak [SESSIONS]`."""

import contextlib
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tacit import Harness
from tests.processes import descendants

SESSIONS, CALLS, SAMPLES = int(sys.argv[1]) if sys.argv[1:] else 100, 20_000, 10
OPEN = 'with request_filesystem(".") as fs:\n    '
SNIPPETS = [
    ("ok", "count += 1\ndef helper(n):\n    return n + count\nhelper(1)"),
    (
        "ok",
        OPEN + 'names = [entry.name for entry in fs.root.iterdir()]\n    lines = list(fs.access("a.txt").iter_lines())',
    ),
    ("error", OPEN + 'count = -1\n    fs.read_text("missing.txt")'),
    ("ok", OPEN + 'key = fs.read_classified(".env").map(str.upper)'),
    ("rejected", "eval('1')"),
]


def pss(pids):
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, StopIteration), open(f"/proc/{pid}/smaps_rollup") as file:
            total += next(int(line.split()[1]) for line in file if line.startswith("Pss:"))
    return total / 1000


def sample(calls):
    time.sleep(0.5)
    below = descendants(os.getpid())
    descriptors = len(os.listdir("/proc/self/fd"))
    cells = [calls, f"{pss([os.getpid()]):.1f}", f"{pss(below):.0f}", descriptors, threading.active_count(), len(below)]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def work(session, calls):
    for number in range(calls):
        status, code = SNIPPETS[number % len(SNIPPETS)]
        result = session.execute(code)
        assert result.status == status, result


def main():
    Path(".env").write_text("KEY=1")
    Path("a.txt").write_text("line\n" * 10)
    print("| Calls | Server, MB | Sandboxes, MB | Descriptors | Threads | Processes |\n|---|---|---|---|---|---|")
    with Harness() as harness, ThreadPoolExecutor(4) as pool:
        sessions = [harness.session() for _ in range(SESSIONS)]
        for session in sessions:
            session.execute("count = 0")
        for round_number in range(1, SAMPLES + 1):
            list(pool.map(work, sessions, [CALLS // SESSIONS // SAMPLES] * SESSIONS))
            sample(CALLS * round_number // SAMPLES)
        assert {session.execute("count").value for session in sessions} == {str(CALLS // SESSIONS // len(SNIPPETS))}
    print(f"\nProcesses left after closing: {len(descendants(os.getpid()))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
