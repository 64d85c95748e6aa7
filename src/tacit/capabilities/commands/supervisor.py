"""Answers the system calls that the kernel holds for the broker: see `syscalls.notifying_filter`.

A path is read from the caller's memory, where another of its threads can change it before the kernel reads it. So the
paths say what an honest command does, and only the fact that a call is under way can be relied on.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import functools
import os
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tacit.capabilities.commands import figures, syscalls
from tacit.capabilities.commands.linux import is_at_least, libc, open_in_root, read_text, write_memory

DISCARD = -1  # an answer to a call that opens a file: it gets /dev/null
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE, _WAKE_ON_SAME_CPU = 1, 1
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_NEW_LISTENER, _NOT_INTERRUPTED_ONCE_RECEIVED = 8, 32
_AT_FDCWD = -100
_SETUP_ROOT = "/newroot"  # where bubblewrap puts the sandbox together
_OWN_DESCRIPTOR = re.compile(rb"/(?:proc/(?:thread-)?self|dev)/(fd/\d+|cwd)(/.*)?", re.DOTALL)


class Call(NamedTuple):
    """One that can change files, and has not been carried out yet."""

    thread: int
    number: int
    name: str
    paths: tuple[str, ...]  # real ones

    @property
    def opens(self) -> bool:
        return self.name in ("open", "openat", "creat")

    @property
    def removes(self) -> bool:
        return self.name in ("unlink", "unlinkat", "rmdir")

    def is_over(self) -> bool:
        """False if in doubt, as while its thread is computing."""
        try:
            with open(f"/proc/{self.thread}/syscall", "rb", buffering=0) as file:
                return file.read(16).partition(b" ")[0] not in (b"running\n", b"%d" % self.number)
        except (FileNotFoundError, ProcessLookupError):
            return True
        except OSError:
            return False


def listen(*, changes: bool) -> int | None:
    """Put this thread, for good, and all that it starts, under the notifying filter. None if the system cannot."""
    if not (program := syscalls.notifying_filter(changes=changes)) or struct.calcsize("P") < 8 or not is_at_least(5, 6):
        return None
    code = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for flags in (_NEW_LISTENER | _NOT_INTERRUPTED_ONCE_RECEIVED, _NEW_LISTENER):
        listener: int = libc.syscall(syscalls.number_of("seccomp"), _SET_MODE_FILTER, flags, header)
        if listener >= 0:
            libc.ioctl(listener, _SET_FLAGS, _WAKE_ON_SAME_CPU)
            return listener
    return None  # a process has one listener at most, and something that we run under has taken it


@functools.cache
def _names() -> dict[int, str]:
    return {syscalls.number_of(name): name for name in (*syscalls.CHANGING, *syscalls.FIGURES, syscalls.STARTING)}


class Supervisor:
    """For one sandbox. `may_make` is asked about each mount point that bubblewrap wants to make."""

    def __init__(
        self,
        listener: int,
        may_make: Callable[[str], bool],
        on_start: Callable[[], None],
        before_change: Callable[[Call], int | None],
    ) -> None:
        self.listener = listener
        self._may_make, self._on_start, self._before_change = may_make, on_start, before_change
        self._real_folders: set[bytes] = set()  # known to have no link in their path
        self._root = -1  # the command's, once it has started

    def close(self) -> None:
        os.close(self.listener)
        if self._root >= 0:
            os.close(self._root)

    def answer(self) -> None:
        """Answer one call. If a callback raises, the call stays held."""
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.listener, _RECEIVE, notification)
        except (FileNotFoundError, InterruptedError):  # its caller has died, or has had a signal
            return
        key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        name = _names()[number]
        error: int | None = None  # None lets the kernel carry it out
        if self._root < 0:
            error = self._while_setting_up(thread, name, arguments)
        elif name in syscalls.CHANGING:
            error = self._before_change(Call(thread, number, name, self._real_paths(thread, name, arguments)))
        elif name in syscalls.FIGURES:
            error = self._give_figures(thread, name, arguments)
        value, error = self._discard(key) if error == DISCARD else (0, error)
        with suppress(FileNotFoundError):
            fcntl.ioctl(self.listener, _SEND, _RESPONSE.pack(key, value, -(error or 0), _CONTINUE * (error is None)))

    def _discard(self, key: int) -> tuple[int, int]:
        with open(os.devnull, "wb") as null:
            added = libc.ioctl(self.listener, _ADD_DESCRIPTOR, struct.pack("Q4I", key, 0, null.fileno(), 0, 0))
        return (added, 0) if added >= 0 else (0, errno.EROFS)  # before Linux 5.9

    def _while_setting_up(self, thread: int, name: str, arguments: list[int]) -> int | None:
        if name == syscalls.STARTING:
            self._root = os.open(f"/proc/{thread}/root", os.O_PATH)
            self._on_start()
        elif name in syscalls.CHANGING:
            path = os.fsdecode(self._spelling(thread, syscalls.CHANGING[name].places[0], arguments))
            # Told that the mount point exists, bubblewrap mounts on it if it does, and fails if it has just gone.
            if path.startswith(_SETUP_ROOT) and not self._may_make(os.path.normpath(path[len(_SETUP_ROOT) :])):
                return errno.EEXIST
        return None

    def _give_figures(self, thread: int, name: str, arguments: list[int]) -> int:
        try:
            if name == "sysinfo":
                write_memory(thread, arguments[0], figures.sysinfo())
                return 0
            if name == "fstatfs":
                descriptor = os.open(f"/proc/{thread}/fd/{ctypes.c_int(arguments[0]).value}", os.O_PATH)
            else:
                descriptor = open_in_root(self._root, self._spelling(thread, (None, 0), arguments))
            try:
                write_memory(thread, arguments[1], figures.statfs(descriptor))
            finally:
                os.close(descriptor)
        except OSError as error:
            return error.errno or errno.EIO
        return 0

    def _real_paths(self, thread: int, name: str, arguments: list[int]) -> tuple[str, ...]:
        call, paths = syscalls.CHANGING[name], []
        for place in call.places:
            try:
                paths.append(self._resolved(self._spelling(thread, place, arguments), call.follows))
            except OSError:  # the call will fail as well
                continue
        if name.startswith(("symlink", "link", "rename")):
            self._real_folders.clear()
        return tuple(paths)

    def _spelling(self, thread: int, place: tuple[int | None, int | None], arguments: list[int]) -> bytes:
        """The absolute path, in the sandbox."""
        folder_index, path_index = place
        path = b"" if path_index is None else read_text(thread, arguments[path_index])
        if path[:1] != b"/":
            folder = _AT_FDCWD if folder_index is None else ctypes.c_int(arguments[folder_index]).value
            base = os.readlink(b"/proc/%d/%s" % (thread, b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder))
            return base + b"/" + path if path else base
        if own := _OWN_DESCRIPTOR.fullmatch(path):
            return os.readlink(b"/proc/%d/%s" % (thread, own[1])) + (own[2] or b"")
        return path

    def _resolved(self, path: bytes, follows: bool) -> str:
        folder, _, name = path.rstrip(b"/").rpartition(b"/")
        real = self._place_of(folder or b"/").rstrip(b"/") + b"/" + name
        if follows and os.path.islink(real):  # a root has the same path inside as outside
            return os.path.realpath(os.fsdecode(real))
        return os.path.normpath(os.fsdecode(real)) if name in (b".", b"..") else os.fsdecode(real)

    def _place_of(self, folder: bytes) -> bytes:
        if folder in self._real_folders:
            return folder
        descriptor = open_in_root(self._root, folder)
        try:
            real = os.readlink(b"/proc/self/fd/%d" % descriptor)
        finally:
            os.close(descriptor)
        self._real_folders.add(real)
        return real
