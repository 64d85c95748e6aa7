"""What the policy says about a path in a repository's index or commits."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection
from typing import NamedTuple

from tacit.workspace.patterns import CLASSIFIED, PROTECTED, join, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside, upwards

OUTSIDE = 1 << 16  # of the command's roots
MASKED = CLASSIFIED | OUTSIDE
GUARDED = MASKED | PROTECTED  # what a command's git cannot write


class Sight(NamedTuple):
    """What a command has of the file system, in real paths."""

    roots: tuple[str, ...]
    masked: frozenset[str] = frozenset()  # whatever their spelling
    protected: frozenset[str] = frozenset()
    settings: frozenset[str] = frozenset()  # Tacit's and the clients', which `git add .` must not sweep up


class Labels:
    """For working trees at `tops`. A secret in one that is `elsewhere` is a secret in their shared history too."""

    def __init__(
        self, policy: PathPolicy, sight: Sight, tops: Collection[str], elsewhere: Collection[str] = ()
    ) -> None:
        self.policy, self.sight, self.tops, self._elsewhere = policy, sight, tops, elsewhere
        self.related: list[Labels] = []  # of other checkouts of the same history
        self._known: dict[str, dict[str, int]] = {top: {} for top in tops}
        self._guarded: dict[str, tuple[set[str], set[str]]] = {}
        self._in_history: dict[str, int] = {}
        self._is_masked = functools.cache(lambda folder: not sight.masked.isdisjoint(upwards(folder or "/")))
        # A clone in a subfolder may be of this very project, whose patterns start at the root.
        self._is_nested = not any(within(root, top) for root in policy.roots for top in tops)

    def at(self, top: str, path: str) -> int:
        known = self._known[top]
        if (labels := known.get(path)) is None:
            real = join(top, path)
            labels = self.policy.tracked_labels(real)
            if not inside(real, self.sight.roots):
                labels |= OUTSIDE
            elif real in self.sight.masked or self._is_masked(real.rpartition("/")[0]):
                labels |= CLASSIFIED
            elif real in self.sight.protected:
                labels |= PROTECTED
            known[path] = labels
        return labels

    def guarded(self, top: str, paths: set[str]) -> set[str]:
        """Those of `paths` that a command's git cannot write."""
        sorted_already, found = self._guarded.setdefault(top, (set(), set()))
        found.update(path for path in paths - sorted_already if self.at(top, path) & GUARDED)
        sorted_already |= paths
        return found & paths

    def in_history(self, path: str) -> int:
        if (labels := self._in_history.get(path)) is None:
            labels = 0
            for top in self.tops:
                labels |= self.at(top, path)
            for top in self._elsewhere:
                labels |= self.policy.tracked_labels(join(top, path)) & CLASSIFIED
            for other in self.related:
                labels |= other.in_history(path)
            if self._is_nested:
                labels |= self.policy.repository_labels(path)
            self._in_history[path] = labels
        return labels

    def could_redirect(self, path: str, *, is_link: bool) -> bool:
        """Whether a file with no label of its own could make a protected path, or a repository, of other files."""
        if os.path.basename(path) == "HEAD":
            return True
        return is_link and any(self.policy.rules_through(join(top, path)) for top in self.tops)
