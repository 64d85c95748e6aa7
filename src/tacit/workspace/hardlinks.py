"""A second name for a classified or private file carries its labels."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable

from tacit.contracts.context import Environment
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, within
from tacit.workspace.policy import PathPolicy

_CLOCK_SLACK_NS = 20_000_000  # the kernel stamps files with a coarse clock


class HardLinks:
    """No call gives a file's other names, so the roots are searched: once, and again for a file linked since."""

    def __init__(self, environment: Environment) -> None:
        self._policy = environment.shared(PathPolicy)
        self._lock = threading.Lock()
        self._labels: dict[tuple[int, int], int] = {}
        self._searched_ns = 0
        self._roots: tuple[str, ...] = ()

    def labels(self, info: os.stat_result, keep_time: Callable[[], None]) -> int:
        with self._lock:
            roots = self._policy.known_roots()
            if roots != self._roots or self._searched_ns - _CLOCK_SLACK_NS <= info.st_ctime_ns <= time.time_ns():
                started = time.time_ns()
                self._labels = self._search(roots, keep_time)
                self._searched_ns, self._roots = started, roots
            return self._labels.get((info.st_dev, info.st_ino), 0)

    def _search(self, roots: tuple[str, ...], keep_time: Callable[[], None]) -> dict[tuple[int, int], int]:
        found: dict[tuple[int, int], int] = {}
        for top in {*roots, *self._policy.own_files}:
            self._record(top, found)
            for folder, folders, files in os.walk(top):
                keep_time()
                if within(folder, "/proc"):
                    folders.clear()
                    continue
                for name in files:
                    self._record(os.path.join(folder, name), found)
        return found

    def _record(self, path: str, found: dict[tuple[int, int], int]) -> None:
        if labels := self._policy.labels(path) & (CLASSIFIED | PRIVATE):
            with contextlib.suppress(OSError):
                info = os.lstat(path)
                if info.st_nlink > 1:
                    found[info.st_dev, info.st_ino] = found.get((info.st_dev, info.st_ino), 0) | labels
