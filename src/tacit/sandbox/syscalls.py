"""The system calls that a sandbox may make. Every other fails with EPERM."""

from __future__ import annotations

import errno
import fcntl
import signal
from typing import Any

# Above every other descriptor of a sandbox, so that one comparison keeps it from being closed.
LIFELINE = 255

_FORK_FLAGS = 0x01200000 | signal.SIGCHLD  # CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID, as glibc's fork passes them
_THREAD = 0x10000
_THREAD_FLAGS = _THREAD | 0x100 | 0x200 | 0x400 | 0x800  # with the same memory, root, descriptors and handlers
_OTHER_THREAD_FLAGS = 0x17C0000  # which differ between C libraries: semaphores, TLS, thread ids, "detached"
_PRIVATE_FUTEX_CALLS = (128, 129, 137, 393)  # wait, wake, and waits with a deadline; the others name processes
_JOINING_FUTEX_CALLS = (9, 131, 265)  # waits for a thread's end, and musl's private requeue
_SHARED_FUTEX_WAIT = 0
_LAST_SYSTEM_CLOCK = 11  # other clock ids name processes
_MADV_COLD = 20  # from here on, advice acts on the machine's page cache

_ALWAYS = """
    read readv write writev recvfrom recvmsg sendto getsockname brk mmap munmap mremap mprotect
    gettimeofday time nanosleep sched_yield getrandom getpid gettid
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall set_robust_list set_tid_address rseq
    exit exit_group
"""
# Only where `mounts` has left nothing to name but the installation and the temporary folder.
_FILES = """
    open openat stat lstat fstat newfstatat access faccessat readlink readlinkat getdents64 getcwd lseek pread64
    pwrite64 ftruncate fsync fdatasync mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink
    symlinkat chmod fchmod fchmodat utimensat umask dup geteuid getuid getegid getgid uname
"""
_NEWER = "statx faccessat2 clone3"  # told that the kernel lacks them, the C library uses the older call


def rules(*, files: bool, threads: bool) -> Any:
    import pyseccomp as seccomp

    allowed = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))

    def allow(name: str, *condition: int) -> None:
        allowed.add_rule(seccomp.ALLOW, name, *([seccomp.Arg(*condition)] if condition else []))

    for name in (_ALWAYS + _FILES * files).split():
        allow(name)
    for name in _NEWER.split():
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:
            allowed.add_rule(seccomp.ERRNO(errno.ENOSYS), name)
    allow("close", 0, seccomp.LT, LIFELINE)
    allow("madvise", 2, seccomp.LT, _MADV_COLD)
    for name in ("clock_gettime", "clock_getres", "clock_nanosleep"):
        allow(name, 0, seccomp.LE, _LAST_SYSTEM_CLOCK)
    for call in _PRIVATE_FUTEX_CALLS + _JOINING_FUTEX_CALLS * threads:
        allow("futex", 1, seccomp.EQ, call)
    if files:
        for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC):
            allow("fcntl", 1, seccomp.EQ, command)
        # A real lock on an installed file could be seen from outside. SQLite and HDF5 need only be told of one.
        allowed.add_rule(seccomp.ERRNO(0), "flock")
        for command in (fcntl.F_SETLK, fcntl.F_SETLKW):
            allowed.add_rule(seccomp.ERRNO(0), "fcntl", seccomp.Arg(1, seccomp.EQ, command))
        allowed.add_rule(seccomp.ERRNO(errno.ENOTTY), "ioctl")
    if threads:
        allow("clone", 0, seccomp.MASKED_EQ, (2**64 - 1) & ~_OTHER_THREAD_FLAGS, _THREAD_FLAGS)
        # C++'s futures wait for a shared wake, which is refused, as it could reach another process. So they poll.
        allowed.add_rule(seccomp.ERRNO(errno.EAGAIN), "futex", seccomp.Arg(1, seccomp.EQ, _SHARED_FUTEX_WAIT))
        # SciPy asks by its thread's id. That names nothing outside the pid namespace, where no vault meets a worker.
        allowed.add_rule(seccomp.ALLOW, "sched_getaffinity")
    return allowed


def allow_forks(allowed: Any) -> None:
    import pyseccomp as seccomp

    for flags in (_FORK_FLAGS, signal.SIGCHLD):
        allowed.add_rule(seccomp.ALLOW, "clone", seccomp.Arg(0, seccomp.EQ, flags))
    allowed.add_rule(seccomp.ALLOW, "fork")  # musl's


def gate() -> Any:
    """Each fork waits for the broker's permit."""
    import pyseccomp as seccomp

    gated = seccomp.SyscallFilter(seccomp.ALLOW)
    gated.add_rule(seccomp.NOTIFY, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _THREAD, 0))
    gated.add_rule(seccomp.NOTIFY, "fork")
    return gated
