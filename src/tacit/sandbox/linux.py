"""How a process is confined on Linux. With `linux_parent`, this is all the platform code of the sandbox."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import resource
import select
import signal
from collections.abc import Callable
from typing import Any

# Above every other descriptor of a sandbox, so that one comparison keeps it from being closed.
LIFELINE = 63

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 36, 38
_NEW_USER, _NEW_PID = 0x10000000, 0x20000000
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_FORK_FLAGS = 0x01200000 | signal.SIGCHLD  # CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID, as glibc's fork passes them
_PRIVATE_FUTEX_CALLS = (128, 129, 137, 393)  # wait, wake, and waits with a deadline; the others name processes
_LAST_SYSTEM_CLOCK = 11  # other clock ids name processes

_ALLOWED = (
    "read write recvfrom recvmsg sendto getsockname "
    "brk mmap munmap mremap mprotect madvise "
    "gettimeofday time nanosleep sched_yield getrandom getpid gettid "
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall set_robust_list set_tid_address rseq "
    "exit exit_group"
)

_libc = ctypes.CDLL(None, use_errno=True)
# For checkpoints. os.fork would reseed `random` in the copy, and touch many pages to mend threads that do not exist.
fork_exactly: Callable[[], int] = ctypes.PyDLL(None).fork


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def adopt_orphans() -> None:
    """A checkpoint outlives its parent. It becomes this process's child, and is reaped as it dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def number_children_apart(lifeline: int) -> bool:
    """Put later children in a pid namespace, if the system allows one.

    On the machine's own numbering, a worker's pid would show how many threads classified work had started.
    """
    if _libc.unshare(_NEW_PID) != 0 and _libc.unshare(_NEW_USER | _NEW_PID) != 0:
        return False
    if os.fork() == 0:
        # The namespace's first process. It reaps orphans, and when it exits the kernel kills all the others.
        try:
            os.dup2(lifeline, 0)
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
    fcntl.fcntl(LIFELINE, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(LIFELINE, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(LIFELINE, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    try:
        os.read(LIFELINE, 1)
    except BlockingIOError:
        return
    os._exit(0)  # it was cut before it was armed


class Confinement:
    """Built once in the template, and applied in each process that is forked from it."""

    def __init__(self, memory_limit_mb: int) -> None:
        self.missing: list[str] = []
        self._memory = memory_limit_mb * 2**20
        self._filters: dict[str, _Program] = {}
        try:
            self._compile()
        except (ImportError, OSError, RuntimeError) as error:
            self._filters = {}
            self.missing.append(
                f"seccomp is not available ({error}), so the kernel does not confine snippets, and only the checker "
                "stands between them and this machine. It needs Linux, and libseccomp (apt install libseccomp2)."
            )

    def _compile(self) -> None:
        import pyseccomp as seccomp

        self._call = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "seccomp")
        if _libc.syscall(self._call, _SET_MODE_FILTER, 0, None) != -1 or ctypes.get_errno() != errno.EFAULT:
            raise OSError("the kernel refuses filters")
        rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
        for name in _ALLOWED.split():
            rules.add_rule(seccomp.ALLOW, name)
        rules.add_rule(seccomp.ALLOW, "close", seccomp.Arg(0, seccomp.LT, LIFELINE))
        for name in ("clock_gettime", "clock_getres", "clock_nanosleep"):
            rules.add_rule(seccomp.ALLOW, name, seccomp.Arg(0, seccomp.LE, _LAST_SYSTEM_CLOCK))
        for call in _PRIVATE_FUTEX_CALLS:
            rules.add_rule(seccomp.ALLOW, "futex", seccomp.Arg(1, seccomp.EQ, call))
        self._filters["single"] = _export(rules)
        for flags in (_FORK_FLAGS, signal.SIGCHLD):
            rules.add_rule(seccomp.ALLOW, "clone", seccomp.Arg(0, seccomp.EQ, flags))
        self._filters["forking"] = _export(rules)
        gate = seccomp.SyscallFilter(seccomp.ALLOW)
        gate.add_rule(seccomp.NOTIFY, "clone")
        self._filters["gate"] = _export(gate)

    def measure(self) -> None:
        """The limit is on top of what the template has loaded."""
        with open("/proc/self/statm") as file:
            self._memory += int(file.read().split()[0]) * resource.getpagesize()

    def limit(self, *, checkpoints: bool) -> int | None:
        """Set the limits. With checkpoints, give the descriptor on which the broker must permit each fork."""
        ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
        memory = min(self._memory, 2**62 if ceiling == resource.RLIM_INFINITY else ceiling)
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        if not checkpoints:
            _prctl(_PR_SET_DUMPABLE, 0)  # it may become a vault, whose memory must reach no crash reporter
            return None
        gate = self._load("gate", _NEW_LISTENER) if self._filters else -1
        return gate if gate >= 0 else None

    def seal(self, *, checkpoints: bool) -> None:
        if self._filters and self._load("forking" if checkpoints else "single", 0) != 0:
            raise OSError(ctypes.get_errno(), "the seccomp filter did not load")

    def _load(self, name: str, flags: int) -> int:
        return int(_libc.syscall(self._call, _SET_MODE_FILTER, flags, ctypes.byref(self._filters[name])))


def _prctl(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")


def _export(rules: Any) -> _Program:
    # Some builds of Python lack memfd_create, and a filter is far smaller than a pipe's buffer.
    source, sink = os.pipe()
    with open(source, "rb") as reader:
        with open(sink, "wb") as writer:
            rules.export_bpf(writer)
        instructions = reader.read()
    return _Program(len(instructions) // 8, instructions)
