"""The system calls that a confined command may not make, and those that wait for the broker's answer."""

from __future__ import annotations

import errno
import fcntl
import functools
import os
import signal
import tempfile
from types import ModuleType
from typing import Any, NamedTuple

_CLONE_NEWUSER = 0x10000000
_AF_VSOCK = 40
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP = 1, 22
_INT = 0xFFFFFFFF
_MISSING: tuple[str | int, ...] = (
    # The kernel's keyring holds the user's secrets, and io_uring would act behind the back of these filters.
    *("add_key", "keyctl", "request_key", "io_uring_setup", "syslog"),
    # Their flags are out of a filter's sight. Told that they are missing, programs use clone and openat.
    *("clone3", "openat2"),
    # These show which files classified work has read, and what the machine has been doing.
    *("fanotify_init", "mincore", "perf_event_open", "statfs64", "fstatfs64", "ustat", "quotactl"),
    *(443, 451),  # quotactl_fd and cachestat, which an older libseccomp cannot name
)
_TIMERS = ("timer_create", "mq_notify")
_SIGNALS = {"kill": 1, "tkill": 1, "tgkill": 2, "rt_sigqueueinfo": 1, "rt_tgsigqueueinfo": 2, "pidfd_send_signal": 1}
_LOCK_COMMANDS = (fcntl.F_SETLK, fcntl.F_SETLKW, 37, 38)  # and F_OFD_SETLK, F_OFD_SETLKW
WRITING_FLAGS = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)


class Changing(NamedTuple):
    """A call that can change files. Each place is the index of its folder's descriptor, and that of its path."""

    places: tuple[tuple[int | None, int | None], ...]
    follows: bool = False  # a link at the end of the path
    flags: int | None = None  # the index of open's flags


CHANGING = {
    "open": Changing(((None, 0),), True, 1),
    "openat": Changing(((0, 1),), True, 2),
    **dict.fromkeys(("creat", "truncate", "chmod", "setxattr", "removexattr"), Changing(((None, 0),), True)),
    "fchmodat": Changing(((0, 1),), True),
    "fchmodat2": Changing(((0, 1),), True),
    **dict.fromkeys(("fchmod", "fsetxattr", "fremovexattr"), Changing(((0, None),))),
    **dict.fromkeys(("mkdir", "mknod", "unlink", "rmdir", "lsetxattr", "lremovexattr"), Changing(((None, 0),))),
    **dict.fromkeys(("mkdirat", "mknodat", "unlinkat"), Changing(((0, 1),))),
    "symlink": Changing(((None, 1),)),
    "symlinkat": Changing(((1, 2),)),
    **dict.fromkeys(("link", "rename"), Changing(((None, 0), (None, 1)))),
    **dict.fromkeys(("linkat", "renameat", "renameat2"), Changing(((0, 1), (2, 3)))),
}
FIGURES = ("statfs", "fstatfs", "sysinfo")
STARTING = "prctl"  # bubblewrap's last act before it runs the command is to install our other filter


@functools.cache
def _library() -> ModuleType | None:
    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError):
        return None
    return pyseccomp if os.path.exists("/proc/sys/kernel/seccomp") else None


@functools.cache
def number_of(name: str) -> int:
    """Negative if this processor has no such call."""
    seccomp = _library()
    assert seccomp
    return 452 if name == "fchmodat2" else int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))


@functools.cache
def refusing_filter(*, supervised: bool = True, freezable: bool = False, sealed: bool = False) -> bytes | None:
    """The filter that bubblewrap installs, or None where the system has no seccomp."""
    if not (seccomp := _library()):
        return None
    rules = seccomp.SyscallFilter(seccomp.ALLOW)

    def refuse(call: str | int, number: int, *arguments: tuple[int, int, int]) -> None:
        conditions = (seccomp.Arg(index, seccomp.MASKED_EQ, mask, value) for index, mask, value in arguments)
        rules.add_rule(seccomp.ERRNO(number), call, *conditions)

    for call in (*_MISSING, *(() if supervised else ("statfs", "fstatfs"))):
        refuse(call, errno.ENOSYS)
    # In a user namespace of its own, a command could detach the mounts that pin folders.
    for name in ("unshare", "clone"):
        refuse(name, errno.EPERM, (0, _CLONE_NEWUSER, _CLONE_NEWUSER))
    # The first process is what dies with the server, and takes the rest with it, so no command may steer it.
    refuse("ptrace", errno.EPERM, (1, _INT, 1))
    refuse("process_vm_writev", errno.EPERM, (0, _INT, 1))
    # A virtual machine's line to its host belongs to no network namespace.
    refuse("socket", errno.EAFNOSUPPORT, (0, _INT, _AF_VSOCK))
    for command in (fcntl.F_SETLEASE, fcntl.F_NOTIFY):  # each tells when another process opens a file
        refuse("fcntl", errno.EINVAL, (1, _INT, command))
    if freezable:  # each of these could have the kernel send it SIGCONT
        for name in _TIMERS:
            refuse(name, errno.ENOSYS)
        refuse("fcntl", errno.EINVAL, (1, _INT, fcntl.F_SETSIG), (2, _INT, signal.SIGCONT))
        refuse("prctl", errno.EINVAL, (0, _INT, _PR_SET_PDEATHSIG), (1, _INT, signal.SIGCONT))
    if sealed:  # for classified work. Each of these succeeds, and does nothing
        # It stays one process group, which one signal stops and none of its own wakes.
        for name in ("setsid", "setpgid"):
            refuse(name, 0)
        for name, index in _SIGNALS.items():
            refuse(name, 0, (index, _INT, signal.SIGCONT))
        refuse("flock", 0)  # a lock on a system file would show to other commands
        for command in _LOCK_COMMANDS:
            refuse("fcntl", 0, (1, _INT, command))
    return _compiled(rules)


@functools.cache
def notifying_filter(*, changes: bool) -> bytes | None:
    """The filter that bubblewrap itself is started under, since it cannot install one that notifies."""
    if not (seccomp := _library()):
        return None
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    for name in FIGURES:
        rules.add_rule(seccomp.NOTIFY, name)
    rules.add_rule(seccomp.NOTIFY, STARTING, seccomp.Arg(0, seccomp.MASKED_EQ, _INT, _PR_SET_SECCOMP))
    for name, call in CHANGING.items() if changes else ():
        if (number := number_of(name)) >= 0 and call.flags is None:
            rules.add_rule(seccomp.NOTIFY, number)
        elif number >= 0:
            for flag in WRITING_FLAGS:
                rules.add_rule(seccomp.NOTIFY, number, seccomp.Arg(call.flags, seccomp.MASKED_EQ, flag, flag))
    return _compiled(rules)


def _compiled(rules: Any) -> bytes:
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
