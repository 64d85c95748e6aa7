"""The caps on one command's memory and processes.

They are measured, ten times a second. A limit on address space would stop Java and Node, which reserve far more than
they use.
"""

from __future__ import annotations

import os
import resource
from contextlib import suppress

from tacit.capabilities.commands.figures import total_memory
from tacit.capabilities.commands.linux import is_at_least
from tacit.capabilities.commands.members import Members
from tacit.config import Config

INTERVAL = 0.1


class Caps:
    def __init__(self, config: Config) -> None:
        library = config.library_config
        self.memory = library.command_memory_mb << 20 if library.command_memory_mb else total_memory() // 2
        self.tasks = library.command_processes

    def prepare(self, pid: int) -> None:
        """For the time between two measurements. The command inherits both."""
        with suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "w") as file:
            file.write("1000")
        if _kernel_counts_each_sandbox():
            with suppress(OSError, ValueError):
                resource.prlimit(pid, resource.RLIMIT_NPROC, (2 * self.tasks, 2 * self.tasks))

    def exceeded(self, members: Members) -> str | None:
        usage = members.usage()
        if usage.tasks > self.tasks:
            return f"it was killed for having more than {self.tasks} processes and threads (commandProcesses)"
        if usage.memory > self.memory and members.exact_memory() > self.memory:
            return f"it was killed for using more than {self.memory >> 20} MB of memory (commandMemoryMb)"
        return None


def describe(config: Config) -> str:
    """Which caps hold, for `tacit doctor`."""
    if config.library_config.unconfined_commands:
        return "no cap holds on a command's memory or processes, since unconfinedCommands is set"
    caps = Caps(config)
    text = f"a command or job is killed past {caps.memory >> 20} MB of memory, or {caps.tasks} processes and threads"
    return text + (f", and the kernel refuses it more than {2 * caps.tasks}" if _kernel_counts_each_sandbox() else "")


def _kernel_counts_each_sandbox() -> bool:
    return os.getuid() != 0 and is_at_least(5, 14)
