"""Looks at the processes that a test has started."""

import os
import time
from pathlib import Path


def descendants(ancestor):
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, parent = (folder / "stat").read_text().rpartition(") ")[2].split()[:2]
        except (OSError, ValueError):
            continue
        if state != "Z":
            parents[int(folder.name)] = int(parent)
    found, last = set(), {ancestor}
    while last := {pid for pid, parent in parents.items() if parent in last}:
        found |= last
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (OSError, IndexError):
        return False


def template_of(harness):
    return harness._pool.start().pid


def processes_of(session):
    session._namespace.settle()
    return session._namespace._group


def worker_of(session):
    """Its pid as the machine knows it. The worker's own `getpid` counts in a namespace."""
    return processes_of(session)._runner.pid


def group_of(pid, harness):
    def group(each):
        try:
            return os.getpgid(each)
        except ProcessLookupError:
            return None

    return {each for each in descendants(template_of(harness)) if group(each) == group(pid)}


def eventually(condition, seconds=30):
    """Waits for a condition, however loaded the machine is, and gives its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return value
