"""Feeds a process, collects its output, and sees to it that the process never outlives the server."""

from __future__ import annotations

import ctypes
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import NamedTuple

STREAM_LIMIT = 8 * 1024 * 1024
_CHUNK = 256 * 1024
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_libc = ctypes.CDLL(None, use_errno=True)


class Job(NamedTuple):
    """A command, with everything about it settled."""

    argv: Sequence[str]  # the first is the program's path
    cwd: str
    env: dict[str, str]
    input: bytes
    deadline: float  # on the monotonic clock
    on_stop: Callable[[Callable[[], object]], AbstractContextManager[object]] = nullcontext


class Stream:
    def __init__(self) -> None:
        self.data = bytearray()
        self.cut = False

    def add(self, chunk: bytes) -> None:
        room = STREAM_LIMIT - len(self.data)
        self.data += chunk[:room]
        self.cut |= len(chunk) > room


class Outcome(NamedTuple):
    returncode: int | None  # None: it was stopped
    stdout: Stream
    stderr: Stream


class Watchdog:
    """A process that kills its own group and one target when our pipe to it closes, as it does if we are killed."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", "read target; read never; kill -s KILL -- $target 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={},
            process_group=0,
        )
        self.group = self._process.pid

    def watch(self, target: int) -> None:
        """`target` is a process, or a group if it is negative."""
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % target)

    def close(self) -> None:
        os.killpg(self.group, signal.SIGKILL)
        self._process.communicate()


def open_process(pid: int) -> int:
    """A descriptor that is readable once the process has ended. Pythons from uv and conda can lack os.pidfd_open."""
    descriptor: int = _libc.syscall(_PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def kill_and_wait(process: int) -> None:
    _libc.syscall(_PIDFD_SEND_SIGNAL, process, signal.SIGKILL, None, 0)
    with selectors.PollSelector() as selector:
        selector.register(process, selectors.EVENT_READ)
        selector.select()


def attend(process: subprocess.Popen[bytes], job: Job, stdout: Stream, stderr: Stream) -> bool:
    """Whether the process ended in time. The end of its pipes is not awaited, since a child can keep them open."""
    assert process.stdin and process.stdout and process.stderr
    with ExitStack() as stack:
        ended, stopped = open_process(process.pid), os.eventfd(0)
        stack.callback(os.close, ended)
        stack.callback(os.close, stopped)
        stack.enter_context(job.on_stop(lambda: os.eventfd_write(stopped, 1)))
        selector = stack.enter_context(selectors.PollSelector())
        streams = {process.stdout.fileno(): stdout, process.stderr.fileno(): stderr}
        for descriptor in (ended, stopped, *streams):
            selector.register(descriptor, selectors.EVENT_READ)
        os.set_blocking(process.stdin.fileno(), False)
        selector.register(process.stdin, selectors.EVENT_WRITE)
        unsent = memoryview(job.input)
        while (left := job.deadline - time.monotonic()) > 0:
            for key, _ in selector.select(min(left, 3600)):
                if key.fd in (ended, stopped):
                    return key.fd == ended
                if key.fd not in streams:
                    unsent = unsent[_send(key.fd, unsent) :]
                    if not unsent:
                        selector.unregister(key.fd)
                        process.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK):
                    streams[key.fd].add(chunk)
                else:
                    selector.unregister(key.fd)
    return False


def _send(descriptor: int, data: memoryview) -> int:
    try:
        return os.write(descriptor, data[:_CHUNK])
    except BlockingIOError:
        return 0
    except BrokenPipeError:
        return len(data)


def drain(process: subprocess.Popen[bytes], stdout: Stream, stderr: Stream) -> None:
    """Take what the pipes still hold, once the writers have been killed."""
    for pipe, stream in ((process.stdout, stdout), (process.stderr, stderr)):
        assert pipe
        os.set_blocking(pipe.fileno(), False)
        with suppress(BlockingIOError):
            while not stream.cut and (chunk := os.read(pipe.fileno(), _CHUNK)):
                stream.add(chunk)


def start(argv: Sequence[str], **options: object) -> subprocess.Popen[bytes]:
    """Start a process on pipes of its own: the server's standard streams may be the protocol."""
    pipe = subprocess.PIPE
    process: subprocess.Popen[bytes] = subprocess.Popen(  # type: ignore[call-overload]
        argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, **options
    )
    return process


def run_unconfined(job: Job) -> Outcome:
    stdout, stderr = Stream(), Stream()
    with ExitStack() as stack:
        watchdog = Watchdog()
        stack.callback(watchdog.close)
        process = stack.enter_context(start(job.argv, cwd=job.cwd, env=job.env, start_new_session=True))
        try:
            watchdog.watch(-process.pid)
            finished = attend(process, job, stdout, stderr)
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # the leader is not reaped yet, so the number is still ours
        drain(process, stdout, stderr)
    return Outcome(process.returncode if finished else None, stdout, stderr)
