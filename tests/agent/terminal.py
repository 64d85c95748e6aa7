"""Runs `tacit` in a pseudo-terminal, as its controlling one, so that Ctrl-C is the real thing."""

import os
import re
import select
import sys
import termios
import time

PATIENCE_SECONDS = 60
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|\r")


class Terminal:
    def __init__(self, *arguments, env=None):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (50, 120))
        plain = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
        environment = plain | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "PYTHONUTF8": "1"} | (env or {})
        # By the program, since conda-forge's Python has no `setsid` in posix_spawn.
        opens = [(os.POSIX_SPAWN_OPEN, number, os.ttyname(slave), os.O_RDWR | os.O_NOCTTY, 0) for number in range(3)]
        command = ["setsid", "--ctty", sys.executable, "-P", "-m", "tacit", *map(str, arguments)]
        self._pid = os.posix_spawnp(command[0], command, environment, file_actions=opens, setsigdef=[2])
        self._slave, self.raw, self._seen, self._status = slave, b"", 0, None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        os.close(self._master)
        os.close(self._slave)

    def kill(self):
        if not self._has_ended():
            os.kill(self._pid, 9)
            self.wait()

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw.decode(errors="ignore"))

    def expect(self, *texts, patience=PATIENCE_SECONDS):
        """Wait for each of these in turn, after all that was expected before."""
        for wanted in texts:
            self._read_until(lambda wanted=wanted: wanted in self.text[self._seen :], wanted, patience)
            self._seen = self.text.index(wanted, self._seen) + len(wanted)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def say(self, line, standing="untainted"):
        """Wait for the prompt, and send a line."""
        self.expect(f"\n{standing} >")
        self.type(line + "\r")
        self.expect(line)

    def wait(self):
        self._read_until(self._has_ended, "the end")
        while self._read(0):
            pass
        return self._status

    def _has_ended(self):
        if self._status is None and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status is not None

    def _read_until(self, condition, what, patience=PATIENCE_SECONDS):
        deadline = time.monotonic() + patience
        while not condition():
            over = self._has_ended() or time.monotonic() > deadline
            assert self._read(0.02) or not over or condition(), f"waited for {what!r}, and saw:\n{self.text}"

    def _read(self, seconds):
        ready = select.select([self._master], [], [], seconds)[0]
        self.raw += os.read(self._master, 65536) if ready else b""
        return bool(ready)
