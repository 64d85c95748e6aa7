"""The system calls that a confined command may not make, because namespaces do not cover them."""

from __future__ import annotations

import errno
import functools
import os
import tempfile

_CLONE_NEWUSER = 0x10000000
_AF_VSOCK = 40
# The kernel's keyring holds the user's secrets, and io_uring would make sockets behind this filter's back.
# The flags of clone3 are out of a filter's sight. Told that it is missing, the C library uses clone.
_MISSING = ("add_key", "keyctl", "request_key", "io_uring_setup", "clone3", "syslog")
_FREE_SPACE = ("statfs", "fstatfs", "statfs64", "fstatfs64", "ustat", "quotactl", "quotactl_fd")


@functools.cache
def seccomp_program(hide_free_space: bool = False) -> bytes | None:
    """The compiled filter, or None where the system has no seccomp."""
    try:
        import pyseccomp as seccomp
    except (ImportError, OSError, RuntimeError):
        return None
    if not os.path.exists("/proc/sys/kernel/seccomp"):
        return None
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    for name in (*_MISSING, *(_FREE_SPACE if hide_free_space else ())):
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), name)
    # In a user namespace of its own, a command could detach the mounts that pin folders.
    for name in ("unshare", "clone"):
        new_user = seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER)
        rules.add_rule(seccomp.ERRNO(errno.EPERM), name, new_user)
    # A virtual machine's line to its host belongs to no network namespace.
    rules.add_rule(
        seccomp.ERRNO(errno.EAFNOSUPPORT), "socket", seccomp.Arg(0, seccomp.MASKED_EQ, 0xFFFFFFFF, _AF_VSOCK)
    )
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
