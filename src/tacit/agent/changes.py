"""The project's history, as the terminal agent uses it: each plan's diff, /diff and /undo."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from tacit.agent.screen import Screen
from tacit.contracts.context import Environment
from tacit.storage import StateError
from tacit.terminal import one_line
from tacit.workspace.history.log import Log
from tacit.workspace.policy import PathPolicy
from tacit.workspace.project import Project

_PLAN_LINES = 60
_NAMED = 20


class Changes:
    def __init__(self, environment: Environment, screen: Screen, told: int | None) -> None:
        """`told` is the last entry that the model has been told of, if it has been at work before."""
        self._environment, self._screen = environment, screen
        self._shown = 0
        with self._log(quiet=True) as log:
            self._shown = log.latest_id()
        self.told = self._shown if told is None else told

    def show_latest_plan(self) -> None:
        """With no classified content: reading it would take a time that the model could measure."""
        with self._log(quiet=True) as log:
            entries = [each for each in log.entries(after=self._shown, this_process=True) if each.kind == "agent"]
            self._shown = max((entry.id for entry in entries), default=self._shown)
            lines = (line for entry in reversed(entries) for line in log.diff(entry))
            if self._screen.is_terminal:
                lines = (line.replace("its content is shown only on a terminal", "/diff shows it") for line in lines)
            self._screen.diff(list(itertools.islice(lines, _PLAN_LINES + 1)), _PLAN_LINES)

    def show(self, words: str) -> None:
        with self._log() as log:
            entry = log.entry(words or None)
            self._screen.say(f"Entry {entry.id}", "bold")
            self._screen.diff(list(log.diff(entry, classified=self._screen.is_terminal)))
            for problem in entry.problems:
                self._screen.problem(one_line(problem))

    def undo(self, words: str) -> None:
        with self._log() as log:
            rest = [word for word in words.split() if word != "--force"]
            undone = log.undo(" ".join(rest) or None, force="--force" in words.split())
            self._screen.say(f"Undid entry {undone.entry.id}: {one_line(_listed(undone.paths))}")
            if undone.stayed:
                self._screen.say(f"Left as it is: {one_line(_listed(undone.stayed))}", "yellow")
            self._screen.say(f"/undo {undone.id} reverses this.", "dim")

    def news(self) -> str:
        """For the model: the undos since it was last told, made here or with `tacit undo` in another terminal."""
        with self._log(quiet=True) as log:
            entries = log.entries(after=self.told)
            self.told = max((entry.id for entry in entries), default=self.told)
            undos = [entry for entry in entries if entry.undoes]
            # Whether a classified write had landed is not for the model to know.
            changes = (change for entry in undos for change in entry.changes if not change.is_classified)
            names = _listed(sorted({log.project.relative(change.path) for change in changes}))
            if undos:
                where = f" in {names}" if names else ""
                return f"(The user has undone changes{where}. Read files again before you rely on them.)"
        return ""

    @contextmanager
    def _log(self, *, quiet: bool = False) -> Iterator[Log]:
        shared = self._environment.shared
        try:
            with Log(shared(Project), shared(PathPolicy).is_classified) as log:
                yield log
        except StateError as error:
            if quiet:
                self._environment.warn(f"the history cannot be read: {error}")
            else:
                self._screen.problem(one_line(str(error)))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
