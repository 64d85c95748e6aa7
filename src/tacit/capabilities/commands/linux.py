"""The system calls that Python's own library lacks, or that the Pythons from uv and conda were built without."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import select
import struct
import time

_PIDFD_SEND_SIGNAL, _PIDFD_OPEN, _OPENAT2 = 424, 434, 437  # the same on every processor
_RESOLVE_IN_ROOT = 0x10
_CLOCK_REALTIME_COARSE = 5
PATH_MAX = 4096

libc = ctypes.CDLL(None, use_errno=True)
_Span = ctypes.c_size_t * 2


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def is_at_least(*version: int) -> bool:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= version


def file_clock() -> int:
    """Now, in nanoseconds, by the clock that stamps files. No later change gets an earlier stamp."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def is_readable(descriptor: int, seconds: float | None = 0) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(None if seconds is None else max(min(seconds, 1e6), 0) * 1000))


def open_process(pid: int) -> int:
    """A descriptor that is readable once the process has ended."""
    return checked(libc.syscall(_PIDFD_OPEN, pid, 0))


def send_signal(process: int, number: int) -> None:
    """`process` is from `open_process`, or its folder in /proc. Nothing happens if it has ended."""
    libc.syscall(_PIDFD_SEND_SIGNAL, process, number, None, 0)


def open_in_root(root: int, path: bytes, *, follow: bool = True) -> int:
    """What a process with this root would find at a path, as an O_PATH descriptor."""
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC | (0 if follow else os.O_NOFOLLOW), 0, _RESOLVE_IN_ROOT)
    while (descriptor := libc.syscall(_OPENAT2, root, path, how, len(how))) < 0:
        if ctypes.get_errno() != errno.EAGAIN:  # which says that something, anywhere, was renamed meanwhile
            break
    return checked(descriptor)


def read_text(pid: int, address: int) -> bytes:
    """From another process's memory."""
    text = (ctypes.c_char * (PATH_MAX + 1))()
    checked(libc.process_vm_readv(pid, _Span(ctypes.addressof(text), PATH_MAX), 1, _Span(address, PATH_MAX), 1, 0))
    return text.value


def write_memory(pid: int, address: int, data: bytes) -> None:
    source = ctypes.create_string_buffer(data)
    checked(libc.process_vm_writev(pid, _Span(ctypes.addressof(source), len(data)), 1, _Span(address, len(data)), 1, 0))
