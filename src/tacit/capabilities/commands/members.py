"""The processes of one sandbox, as its own /proc lists them: to freeze them, and to hold them to the caps.

Control groups would do both, but most users have none that they may write.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tacit.capabilities.commands.linux import send_signal

_PAGE = os.sysconf("SC_PAGE_SIZE")
_AT_REST = (b"T", b"t", b"Z", b"X", b"D")  # one in D has the signal waiting for it
_FREEZING_SECONDS = 2.0


class Usage(NamedTuple):
    tasks: int  # processes and threads
    memory: int  # bytes, with shared pages counted for each process


class Members:
    """`first` is the folder, in the host's /proc, of the sandbox's first process. `in_memory` are its tmpfs."""

    def __init__(self, first: int, in_memory: Sequence[str]) -> None:
        self._first, self._in_memory = first, in_memory
        self._frozen: set[str] = set()

    def is_ready(self) -> bool:
        if (proc := self._open_proc()) is not None:
            os.close(proc)
        return proc is not None

    def usage(self) -> Usage:
        tasks = memory = 0
        for _, member in self._each():
            with suppress(OSError, IndexError):
                tasks += int(_status(member, "stat")[17])
                _, resident, of_files, *_ = map(int, _read(member, "statm").split())
                memory += (resident - of_files) * _PAGE
        return Usage(tasks, memory + self._files_in_memory())

    def exact_memory(self) -> int:
        """Slower than `usage`, but pages that a fork shares count once."""
        memory = 0
        for _, member in self._each():
            with suppress(OSError):
                lines = _read(member, "smaps_rollup").splitlines()
                memory += sum(int(line.split()[1]) << 10 for line in lines if line.startswith(b"Pss_Anon:"))
        return memory + self._files_in_memory()

    def open_files(self) -> list[tuple[str, str, str]]:
        """Each with the process that has it, and its descriptor."""
        found = []
        for pid, member in self._each():
            with suppress(OSError):
                for number in os.listdir(f"/proc/self/fd/{member}/fd"):
                    with suppress(OSError):
                        found.append((os.readlink(f"fd/{number}", dir_fd=member), pid, number))
        return found

    def freeze(self) -> bool:
        """False if they keep waking each other."""
        deadline = time.monotonic() + _FREEZING_SECONDS
        while time.monotonic() < deadline:
            were_at_rest = True
            for pid, member in self._each():
                states = _states(member)
                if not all(state in _AT_REST for state in states) or (b"D" in states and pid not in self._frozen):
                    send_signal(member, signal.SIGSTOP)
                    self._frozen.add(pid)
                    were_at_rest = False
            if were_at_rest:
                return True
            time.sleep(0.0005)
        return False

    def thaw(self) -> None:
        for pid, member in self._each():
            if pid in self._frozen:
                send_signal(member, signal.SIGCONT)
        self._frozen.clear()

    def terminate(self) -> None:
        for pid, member in self._each():
            if pid != "1":
                send_signal(member, signal.SIGTERM)

    def _files_in_memory(self) -> int:
        used = 0
        for path in self._in_memory:
            with suppress(OSError):
                disk = os.statvfs(f"/proc/self/fd/{self._first}/root{path}")
                used += (disk.f_blocks - disk.f_bfree) * disk.f_frsize
        return used

    def _open_proc(self) -> int | None:
        """Until bubblewrap has changed its root, this path leads to the host's /proc."""
        try:
            proc = os.open("root/proc", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._first)
        except OSError:
            return None
        with suppress(OSError):
            if os.path.samestat(os.stat("1/ns/pid", dir_fd=proc), os.stat("ns/pid", dir_fd=self._first)):
                return proc
        os.close(proc)
        return None

    def _each(self) -> Iterator[tuple[str, int]]:
        if (proc := self._open_proc()) is None:
            return
        try:
            for pid in filter(str.isdecimal, os.listdir(proc)):
                try:
                    member = os.open(pid, os.O_RDONLY | os.O_DIRECTORY, dir_fd=proc)
                except (FileNotFoundError, ProcessLookupError):
                    continue
                try:
                    yield pid, member
                finally:
                    os.close(member)
        finally:
            os.close(proc)


def _read(folder: int, name: str) -> bytes:
    descriptor = os.open(name, os.O_RDONLY, dir_fd=folder)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def _status(member: int, name: str) -> list[bytes]:
    """The fields after the program's name, which can hold anything."""
    return _read(member, name).rpartition(b") ")[2].split()


def _states(member: int) -> list[bytes]:
    states = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/self/fd/{member}/task"):
            with suppress(OSError, IndexError):
                states.append(_status(member, f"task/{thread}/stat")[0])
    return states
