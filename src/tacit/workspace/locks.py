"""Keeps changes to the project apart from each other, and from commands."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tacit.contracts.context import Environment


class Locks:
    """`environment.shared(Locks)`."""

    def __init__(self, environment: Environment) -> None:
        # Held from the check of a change to its end, so that no rename comes between them.
        self.changing = threading.Condition()
        self._commands = self._holds = 0
        self.writes_secrets = False  # whether a classified write has ever been asked for
        self.claimed: list[str] = []  # files that plugins have open by name
        self.replacements = 0  # of classified files, so far

    @contextmanager
    def commands_running(self, seconds: float = 0) -> Iterator[None]:
        """Hold back classified writes: replacing a file would lift the mask that hides it from a command.

        Enter it before looking for what to mask. It never waits for a queued write, only for one that has begun.
        """
        with self.changing:
            if not self.changing.wait_for(lambda: not self._holds, max(seconds, 0)):
                raise TimeoutError("a plugin was still using a file, and no command starts meanwhile")
            self._commands += 1
        try:
            yield
        finally:
            with self.changing:
                self._commands -= 1
                self.changing.notify_all()

    @contextmanager
    def between_commands(self, seconds: float) -> Iterator[None]:
        """Hold `changing`, at a moment when no command runs."""
        with self.changing:
            if not self.changing.wait_for(lambda: not self._commands, max(seconds, 0)):
                raise TimeoutError("a command was still running, and no folder moves and no secret changes during one")
            yield

    @contextmanager
    def commands_held(self, seconds: float) -> Iterator[None]:
        """No command runs during the block, which unlike `between_commands` holds up nothing else."""
        with self.between_commands(seconds):
            self._holds += 1
        try:
            yield
        finally:
            with self.changing:
                self._holds -= 1
                self.changing.notify_all()
