"""Runs one job under bubblewrap. Nothing that agent code chose reaches bubblewrap but as the value of an option."""

from __future__ import annotations

import errno
import functools
import json
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import BinaryIO

from tacit.capabilities.commands import process
from tacit.capabilities.commands.paths import inside, open_exactly
from tacit.capabilities.commands.process import Job, Outcome, Stream, Watchdog
from tacit.capabilities.commands.syscalls import seccomp_program
from tacit.capabilities.commands.toolchain import host_path, search
from tacit.capabilities.commands.view import Access

HOME = "/run/home"
PROXY_PORT = 3128
MAX_MOUNTS = 2000
_HERE = os.path.dirname(os.path.realpath(__file__))
# A mask is an empty file, not /dev/null or a closed one: those stop git, dotenv and every search of the tree.
_BLANK = os.path.join(_HERE, "blank")
# Like the free space, each of these shows how much has been written to a disk.
_COUNTERS = ("/proc/diskstats", "/proc/fs", "/proc/vmstat", "/proc/zoneinfo")
_INSTALL = "`sudo apt install bubblewrap` (or `dnf install`, `pacman -S`, `apk add`)"
_OTHERWISE = "To run commands with no confinement instead, the user can set unconfinedCommands."


class SetupError(OSError):
    """Bubblewrap did not get as far as the command."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the command could not be confined, so it did not run ({cause}). `tacit doctor` has the fix.")
        self.cause = cause


def find(roots: Collection[str]) -> str:
    """The program, or PermissionError with the way to get it."""
    program = search("bwrap", host_path(roots)) if sys.platform == "linux" else None
    if program is None:
        raise PermissionError(f"commands run under bubblewrap, which is missing. Install it: {_INSTALL}. {_OTHERWISE}")
    options = _options(program)
    if "--bind-fd" not in options or not ("--disable-userns" in options or seccomp_program()):
        raise PermissionError(f"{program} is too old to confine commands. Update it: {_INSTALL}. {_OTHERWISE}")
    return program


@functools.cache
def _options(program: str) -> frozenset[str]:
    asked = subprocess.run([program, "--help"], stdin=subprocess.DEVNULL, capture_output=True, text=True, env={})
    return frozenset(asked.stdout.split())


class Sandbox(ExitStack):
    """Collects bubblewrap's options, and keeps their descriptors open until it is closed."""

    def __init__(self, program: str, *, hide_free_space: bool = False) -> None:
        super().__init__()
        self._program, self._hides_free_space = program, hide_free_space
        self._descriptors: list[int] = []
        self._options = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session", "--die-with-parent"]
        self._options += ["--hostname", "localhost", "--perms", "1777", "--tmpfs", "/tmp", "--tmpfs", HOME]
        self._last: list[str] = []
        if "--disable-userns" in _options(program):
            self._options.append("--disable-userns")
        if filter_program := seccomp_program(hide_free_space):
            self._options += ["--seccomp", self._data(filter_program)]

    def lay_out(self, mounts: Mapping[str, Access], pins: Sequence[Collection[str]], links: Mapping[str, str]) -> None:
        """`pins` come in layers, so that one which goes astray cannot get in the way of those in another layer."""
        if len(mounts) + sum(map(len, pins)) > MAX_MOUNTS:
            raise PermissionError(
                f"a command here would need more than {MAX_MOUNTS} masks. Hand it a narrower fs, "
                "or ask the user to classify whole folders instead of the files in them."
            )
        for link, text in links.items():
            if not inside(link, mounts):
                self._options += ["--symlink", text, link]
        for path, access in mounts.items():
            try:
                if access is Access.MASKED:
                    self._mask(path)
                    continue
                # A folder cannot be moved while it is a mount point, even a covered one. Covering the pins
                # keeps the root one mount, so that files can still be renamed from one folder to another.
                for layer in pins if access is Access.WRITE else ():
                    if own := sorted((pin for pin in layer if inside(pin, [path])), reverse=True):
                        self._bind(path, access)
                        self._options += [part for pin in own for part in ("--tmpfs", pin)]
                self._bind(path, access)
            except FileNotFoundError:
                continue  # another command's, which has removed it since
        # Root would keep its right to write the kernel's settings in /proc, capabilities or not.
        self._options += ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc"]
        for path in filter(os.path.exists, _COUNTERS if self._hides_free_space else ()):
            self._mask(path)
        if "/" not in mounts:
            self._last += ["--remount-ro", "/"]

    def replace(self, path: str, content: bytes) -> None:
        self._options += ["--ro-bind-data", self._data(content), path]

    def _bind(self, path: str, access: Access) -> None:
        option = "--bind-fd" if access is Access.WRITE else "--ro-bind-fd"
        self._options += [option, self._pass(open_exactly(path)), path]

    def _mask(self, path: str) -> None:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            self._options += ["--tmpfs", path]
            self._last += ["--remount-ro", path]
        else:
            self._options += ["--ro-bind", _BLANK, path]

    def _pass(self, descriptor: int) -> str:
        self.callback(os.close, descriptor)
        self._descriptors.append(descriptor)
        return str(descriptor)

    def _data(self, content: bytes) -> str:
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(content)
            file.seek(0)
            return self._pass(os.dup(file.fileno()))

    def run(self, job: Job, serve: Callable[[socket.socket], None] | None = None) -> Outcome:
        """When this returns or raises, no process of the command is left. `serve` gets the proxy's socket."""
        stdout, stderr = Stream(), Stream()
        with ExitStack() as stack:
            watchdog = Watchdog()
            stack.callback(watchdog.close)
            status, status_end = _pipe(stack)
            gate_end, gate = _pipe(stack)
            options = [*self._options, *self._last, "--chdir", job.cwd]
            options += [part for name, value in job.env.items() for part in ("--setenv", name, value)]
            options += ["--json-status-fd", str(status_end.fileno()), "--block-fd", str(gate_end.fileno())]
            arguments = self._data(b"".join(os.fsencode(option) + b"\0" for option in options))
            outer = process.start(
                [self._program, "--args", arguments, "--", *job.argv],
                pass_fds=[*self._descriptors, status_end.fileno(), gate_end.fileno()],
                env={},  # a command can read it in /proc/1/environ
                cwd="/",
                process_group=watchdog.group,
            )
            stack.enter_context(outer)
            status_end.close()
            with ExitStack() as running:
                running.callback(os.killpg, watchdog.group, signal.SIGKILL)
                if first := status.readline():
                    _release(json.loads(first)["child-pid"], running, watchdog, gate, serve)
                finished = process.attend(outer, job, stdout, stderr)
            process.drain(outer, stdout, stderr)
            codes = [json.loads(line).get("exit-code") for line in status.read().splitlines()]
        if finished and not codes:
            raise _failure(job, stderr.data.decode(errors="replace").strip())
        return Outcome(codes[-1] if finished else None, stdout, stderr)


def _release(
    pid: int, running: ExitStack, watchdog: Watchdog, gate: BinaryIO, serve: Callable[[socket.socket], None] | None
) -> None:
    """Let the command start, once its namespace's first process, whose end is the end of all, is in our hands."""
    try:
        first = process.open_process(pid)
    except ProcessLookupError:
        return  # it has failed already, and has said why
    running.callback(os.close, first)
    running.callback(process.kill_and_wait, first)
    watchdog.watch(pid)
    if serve:
        serve(_listener(pid))
    gate.write(b"\n")


def _listener(pid: int) -> socket.socket:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = [sys.executable, "-I", "-S", os.path.join(_HERE, "listen.py"), str(pid), str(PROXY_PORT)]
        helper = subprocess.run(argv, stdin=theirs.fileno(), capture_output=True, text=True, cwd="/")
        if helper.returncode:
            raise SetupError(helper.stderr.strip().rpartition("\n")[2])
        (descriptor,) = socket.recv_fds(ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]
    return socket.socket(fileno=descriptor)


def _pipe(stack: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return stack.enter_context(open(reading, "rb")), stack.enter_context(open(writing, "wb", buffering=0))


def _failure(job: Job, said: str) -> OSError:
    for start, path in (("bwrap: execvp", job.argv[0]), ("bwrap: Can't chdir", job.cwd)):
        for number in errno.errorcode if said.startswith(start) else ():
            if said.endswith(f": {os.strerror(number)}"):
                return OSError(number, os.strerror(number), path)
    return SetupError(said)
