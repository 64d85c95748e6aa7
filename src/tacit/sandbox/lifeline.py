"""How a process that Tacit starts outside bubblewrap dies with it, however Tacit ends.

A process group holds the reading end of a pipe, set to raise SIGKILL in the group, and Tacit holds the other end. No
code of the child's has to notice. PR_SET_PDEATHSIG would follow the thread that started it, and miss its children.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal


def arm(end: int, group: int) -> None:
    """From now on the kernel kills the group when the pipe is written to, or its other end closes."""
    fcntl.fcntl(end, fcntl.F_SETOWN, -group)
    fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)


class Lifeline:
    """Start the child with `pass_fds=[lifeline.end]` and `start_new_session=True`, then call `tie(child.pid)`."""

    def __init__(self) -> None:
        self.end, ours = os.pipe()
        self._open = [ours, self.end]

    @property
    def is_cut(self) -> bool:
        return not self._open

    def tie(self, group: int) -> None:
        arm(self.end, group)
        self.hand_over()

    def hand_over(self) -> None:
        """Close our copy of `end`. A child that is not tied has to `arm` its own."""
        os.close(self._open.pop())

    def cut(self) -> None:
        """Kill the group, if it is still there. A second call does nothing."""
        ends, self._open = self._open, []
        with contextlib.suppress(OSError, IndexError):  # writing works even if a fork of ours has inherited the pipe
            os.write(ends[0], b"\0")
        for end in ends:
            os.close(end)
