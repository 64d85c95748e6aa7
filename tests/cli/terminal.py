"""Runs `tacit` in a pseudo-terminal."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager

from tests.mcp.client import PATIENCE_SECONDS

# Takes the terminal as its own, so that Ctrl-C becomes a signal.
_START = "import os, sys; os.login_tty(0); from tacit.cli import main; sys.exit(main())"


class Terminal:
    def __init__(self, descriptor, process):
        self.process, self.raw = process, b""
        self._descriptor, self._position = descriptor, 0

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        """Wait for `text`, past the last that was expected, and give all that came up to it."""
        while (end := (shown := self._shown()).find(text, self._position)) < 0:
            assert select.select([self._descriptor], [], [], PATIENCE_SECONDS)[0], f"no {text!r} in {shown!r}"
            try:
                self.raw += os.read(self._descriptor, 65536)
            except OSError:
                raise AssertionError(f"it ended with no {text!r} in {shown!r}") from None
        start, self._position = self._position, end + len(text)
        return shown[start : self._position]

    def shows(self, text):
        """Whether `text` has appeared, after a short wait for more."""
        while select.select([self._descriptor], [], [], 0.2)[0]:
            self.raw += os.read(self._descriptor, 65536)
        return text in self._shown()

    def _shown(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw.decode(errors="replace"))


@contextmanager
def on_terminal(*arguments):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 160, 0, 0))
    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "NO_COLOR": ""}
    command = [sys.executable, "-P", "-c", _START, *map(str, arguments)]
    with subprocess.Popen(command, stdin=theirs, env=environment) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
