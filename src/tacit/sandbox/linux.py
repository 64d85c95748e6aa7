"""How a process is confined on Linux. With `mounts`, `syscalls` and `linux_parent`, this is the platform code."""

from __future__ import annotations

import _thread
import ctypes
import errno
import gc
import os
import random
import resource
import select
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

from tacit.sandbox import lifeline, syscalls
from tacit.sandbox.syscalls import LIFELINE

NEW_MOUNTS, NEW_USER, _NEW_PID = 0x20000, 0x10000000, 0x20000000
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 36, 38
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_CAPABILITIES_OF_SELF, _NO_CAPABILITIES = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
_ROOM_FOR_LIBRARIES = 2**31
_THREAD_PATIENCE = 2.0  # for one that an import has started, and has told to end

libc = ctypes.CDLL(None, use_errno=True)
_capset = libc.capset
_fork_exactly: Callable[[], int] = ctypes.PyDLL(None).fork
_fork_and_mend = os.fork


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def fork_plainly() -> int:
    """Of all that os.fork does in the child, at the cost of many pages, the standard library needs only this."""
    pid = _fork_exactly()
    if pid < 0:
        raise OSError("fork failed")
    if pid == 0:
        random.seed()
    return pid


def fork_checkpoint() -> int:
    """os.fork would reseed `random` in the copy, and touch many pages to mend threads that seldom exist.

    Where some do, the copy needs that: it would wait for ever for them to take their turn.
    """
    if not _thread._count():
        return _fork_exactly()
    state = random.getstate()
    pid = _fork_and_mend()
    random.setstate(state)
    if pid == 0 and (futures := sys.modules.get("concurrent.futures.thread")):
        gc.unfreeze()
        for each in gc.get_objects():  # an executor would go on counting on the threads that it had
            if issubclass(type(each), futures.ThreadPoolExecutor):
                fresh = vars(futures.ThreadPoolExecutor())
                vars(each).update({name: fresh[name] for name in ("_threads", "_idle_semaphore", "_work_queue")})
    return pid


def adopt_orphans() -> None:
    """A checkpoint outlives its parent. It becomes this process's child, and is reaped as it dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def number_children_apart(pipe: int) -> bool:
    """Put later children in a pid namespace, if the system allows one.

    On the machine's own numbering, a worker's pid would show how many threads classified work had started.
    """
    if libc.unshare(_NEW_PID) != 0 and libc.unshare(NEW_USER | _NEW_PID) != 0:
        return False
    if os.fork() == 0:
        # The namespace's first process. It reaps orphans, and when it exits the kernel kills all the others.
        try:
            os.dup2(pipe, 0)
            os.closerange(1, os.sysconf("SC_OPEN_MAX"))
            select.select([0], [], [])
        finally:
            os._exit(0)
    return True


def hold_lifeline(pipe: int) -> None:
    """Start a process group that the kernel kills whole when the pipe's other end is written to, or closes.

    The server holds that end, so no sandbox outlives it, however it dies.
    """
    os.setpgid(0, 0)
    os.dup2(pipe, LIFELINE)
    os.close(pipe)
    lifeline.arm(LIFELINE, os.getpid())
    try:
        os.read(LIFELINE, 1)
    except BlockingIOError:
        return
    os._exit(0)  # it was cut before it was armed


class Limits:
    """Worked out once in the template, and applied in each process that is forked from it."""

    def __init__(self, memory_limit_mb: int, *, late_libraries: bool) -> None:
        self._status = os.open("/proc/self/status", os.O_RDONLY)  # /proc is about to go out of sight
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, LIFELINE + 1), most))
        self._memory, self._late_libraries = memory_limit_mb * 2**20, late_libraries
        self._limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: LIFELINE}

    def is_one_thread(self) -> bool:
        deadline = time.monotonic() + _THREAD_PATIENCE
        while self._figure("Threads") > 1 and time.monotonic() < deadline:
            time.sleep(0.005)
        return self._figure("Threads") == 1

    def measure(self) -> None:
        """The limit is on top of what the template has loaded. A package's code, loaded later, is not counted."""
        sizes = {resource.RLIMIT_AS: self._figure("VmSize") * 1024 + _ROOM_FOR_LIBRARIES * self._late_libraries}
        if self._late_libraries:
            sizes[resource.RLIMIT_DATA] = self._figure("VmData") * 1024
        os.close(self._status)
        for kind, size in sizes.items():
            ceiling = resource.getrlimit(kind)[1]
            self._limits[kind] = min(size + self._memory, 2**62 if ceiling == resource.RLIM_INFINITY else ceiling)

    def apply(self, *, dumpable: bool) -> None:
        for kind, limit in self._limits.items():
            resource.setrlimit(kind, (limit, limit))
        check(_capset(_CAPABILITIES_OF_SELF, _NO_CAPABILITIES), "capset")
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        if not dumpable:
            _prctl(_PR_SET_DUMPABLE, 0)  # a vault's memory must reach no crash reporter

    def _figure(self, name: str) -> int:
        return int(os.pread(self._status, 2**16, 0).partition(f"\n{name}:".encode())[2].split()[0])


class Filters:
    """Seccomp. Making one raises if the system lacks it."""

    def __init__(self) -> None:
        import pyseccomp as seccomp

        self._call = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "seccomp")
        if libc.syscall(self._call, _SET_MODE_FILTER, 0, None) != -1 or ctypes.get_errno() != errno.EFAULT:
            raise OSError("the kernel refuses filters")

    def compile(self, *, files: bool, threads: bool) -> None:
        rules = syscalls.rules(files=files, threads=threads)
        self._single = _export(rules)
        syscalls.allow_forks(rules)
        self._forking, self._gate = _export(rules), _export(syscalls.gate())

    def load_gate(self) -> int | None:
        """The descriptor on which the broker must permit each fork."""
        gate = self._load(self._gate, _NEW_LISTENER)
        return gate if gate >= 0 else None

    def seal(self, *, checkpoints: bool) -> None:
        check(self._load(self._forking if checkpoints else self._single, 0), "seccomp")

    def _load(self, program: _Program, flags: int) -> int:
        return int(libc.syscall(self._call, _SET_MODE_FILTER, flags, ctypes.byref(program)))


def _prctl(option: int, value: int) -> None:
    check(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), f"prctl({option})")


def _export(rules: Any) -> _Program:
    # Some builds of Python lack memfd_create, and a filter is far smaller than a pipe's buffer.
    source, sink = os.pipe()
    with open(source, "rb") as reader:
        with open(sink, "wb") as writer:
            rules.export_bpf(writer)
        instructions = reader.read()
    return _Program(len(instructions) // 8, instructions)
