"""Runs one server, and ends it with all that it has started once the harness lets go of a pipe, or is killed.

This is a script for an interpreter with no site packages. Its argument is the pipe, which brings the command.
"""

import contextlib
import ctypes
import marshal
import os
import signal
import sys
import threading
import time

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 0.5  # for the server to leave when its input ends, and again after SIGTERM


def main(lifeline: int) -> None:
    os.set_inheritable(lifeline, False)
    with open(lifeline, "rb", closefd=False) as pipe:
        command, environment = marshal.load(pipe)
    if sys.platform == "linux":  # so that a process that leaves the group still falls to us
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        server = os.posix_spawnp(
            command[0], command, environment, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except (OSError, ValueError) as error:
        sys.exit(f"it cannot be run: {error}")
    os.closerange(0, 2)
    threading.Thread(target=_await_release, args=(lifeline, server), daemon=True).start()
    while os.wait()[0] != server:
        pass
    _signal(-server, signal.SIGKILL)
    while orphans := _children():
        for orphan in orphans:
            _signal(orphan, signal.SIGKILL)
        os.wait()


def _await_release(lifeline: int, server: int) -> None:
    os.read(lifeline, 1)
    for number in (signal.SIGTERM, signal.SIGKILL):
        time.sleep(_GRACE_SECONDS)
        _signal(-server, number)
    _signal(server, signal.SIGKILL)


def _signal(target: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(target, number)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b") ")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


if __name__ == "__main__":
    main(int(sys.argv[1]))
