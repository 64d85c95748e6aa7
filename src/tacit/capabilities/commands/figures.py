"""What a command is told of the machine's load, memory and disks.

The true figures move with classified work, so hostile code could read a secret from them. These never move. They are
plausible, because Java, Node and package managers size themselves by them.
"""

from __future__ import annotations

import ctypes
import functools
import os
import struct

from tacit.capabilities.commands.linux import checked, libc

_UPTIME = 86400
_DISK_BYTES, _DISK_FILES = 2**40, 2**26
_STATFS_SIZE = 120
# What else in /proc counts events, pages or blocks for the whole machine.
_COUNTERS = """
    buddyinfo cgroups diskstats fs interrupts key-users pagetypeinfo pressure schedstat slabinfo softirqs spl
    swaps timer_list vmallocinfo vmstat zoneinfo sys/fs
"""


@functools.cache
def total_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@functools.cache
def emptied() -> list[str]:
    """The paths in /proc to mask."""
    return [path for name in _COUNTERS.split() if os.access(path := f"/proc/{name}", os.R_OK)]


@functools.cache
def replaced() -> dict[str, bytes]:
    """The files in /proc that programs rely on, with their fixed text."""
    processors, total = os.cpu_count() or 1, total_memory() // 1024
    sizes = {"MemTotal": total, "MemFree": total // 2, "MemAvailable": total // 2}
    sizes |= dict.fromkeys(("Buffers", "Cached", "SwapCached", "Active", "Inactive", "SwapTotal", "SwapFree"), 0)
    sizes |= dict.fromkeys(("Shmem", "Slab", "SReclaimable"), 0)
    times = [f"cpu  0 0 0 {_UPTIME * 100 * processors} 0 0 0 0 0 0\n"]
    times += [f"cpu{number} 0 0 0 {_UPTIME * 100} 0 0 0 0 0 0\n" for number in range(processors)]
    boot = "".join(line for line in _lines("/proc/stat") if line.startswith("btime"))
    texts = {
        "loadavg": "0.00 0.00 0.00 1/1 1\n",
        "uptime": f"{_UPTIME}.00 {_UPTIME * processors}.00\n",
        "meminfo": "".join(f"{name + ':':<16}{size:>8} kB\n" for name, size in sizes.items()),
        "stat": f"{''.join(times)}intr 0\nctxt 0\n{boot}processes 1\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n",
        # The clock's rate follows the load too.
        "cpuinfo": "".join(
            "cpu MHz\t\t: 2000.000\n" if "MHz" in line[:9] else line for line in _lines("/proc/cpuinfo")
        ),
    }
    return {f"/proc/{name}": text.encode() for name, text in texts.items()}


def sysinfo() -> bytes:
    """The kernel's `struct sysinfo`."""
    total = total_memory()
    return struct.pack("l3L6LH2LI0L", _UPTIME, 0, 0, 0, total, total // 2, 0, 0, 0, 0, 1, 0, 0, 1)


def statfs(descriptor: int) -> bytes:
    """The kernel's `struct statfs`, true but for its counts: the disk is large and half empty."""
    real = ctypes.create_string_buffer(_STATFS_SIZE)
    checked(libc.fstatfs(descriptor, real))
    block, blocks = struct.unpack_from("qQ", real, 8)
    if blocks:  # /proc and its kind have none
        blocks = _DISK_BYTES // block
        struct.pack_into("5Q", real, 16, blocks, blocks // 2, blocks // 2, _DISK_FILES, _DISK_FILES // 2)
    return real.raw


def _lines(path: str) -> list[str]:
    with open(path, errors="replace") as file:
        return file.readlines()
