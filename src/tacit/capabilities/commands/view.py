"""Decides how each part of the file system looks to a command."""

from __future__ import annotations

import enum
import os
from collections.abc import Collection, Mapping, Sequence

from tacit.contracts.context import Environment
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PROTECTED
from tacit.workspace.policy import PathPolicy
from tacit.workspace.scan import Findings
from tacit.workspace.trails import inside, upwards


class Access(enum.Enum):
    ABSENT = enum.auto()
    MASKED = enum.auto()  # there, and empty
    READ = enum.auto()
    WRITE = enum.auto()
    SCRATCH = enum.auto()  # writable, and what is written is thrown away


class View:
    """`roots` are the files that the command was handed, and `installed` the system and its toolchain."""

    def __init__(
        self,
        policy: PathPolicy,
        found: Findings,
        roots: Collection[str],
        installed: Collection[str],
        given: Access = Access.READ,
        *,
        shows_secrets: bool = False,
        hides_private: bool = False,
    ) -> None:
        self._policy, self._found, self._roots, self._shows_secrets = policy, found, roots, shows_secrets
        self.hides_private = hides_private
        # A project below /usr is no part of the system.
        withheld = [root for root in policy.roots if not inside(root, roots)]
        self._tops: Mapping[str, Access] = {
            **dict.fromkeys(withheld, Access.ABSENT),
            **{top: Access.READ for top in installed if not inside(top, roots)},
            **dict.fromkeys(roots, given),
        }
        marked = {trail.real for _, trail in found.labelled.values() if trail.exists}
        self.mounts: dict[str, Access] = {}  # each before those below it
        self.private: str | None = None  # one private path in sight
        pinned: set[str] = set()
        for path in sorted({*self._tops, *marked, *found.extra, *found.opaque}):
            access = self.access(path)
            around = next((self.mounts[each] for each in upwards(path) if each in self.mounts), Access.ABSENT)
            if access is Access.ABSENT and around is not Access.ABSENT:
                access = Access.MASKED
            if access is not around:
                self.mounts[path] = access
                pinned.update(list(upwards(path))[1:])
            if access not in (Access.ABSENT, Access.MASKED) and self._labels(path) & PRIVATE:
                self.private = self.private or path
        for labels, trail in found.labelled.values():
            if labels:
                pinned |= trail.folders
            if labels & PRIVATE and os.path.isdir(trail.real):
                pinned.add(trail.real)
        # Moving a folder would take what is in it out from under a pattern.
        self.pins = {path for path in pinned if path not in self.mounts and self.access(path) is Access.WRITE}

    def unlabelled_access(self, real: str) -> Access:
        return next((self._tops[each] for each in upwards(real) if each in self._tops), Access.ABSENT)

    def access(self, real: str) -> Access:
        if (access := self.unlabelled_access(real)) is Access.ABSENT:
            return access
        labels = self._labels(real)
        if self._shows_secrets and inside(real, self._roots):
            # A socket or a pipe leads out, and Tacit's own files are no program's business.
            is_data = os.path.isfile(real) or os.path.isdir(real)
            return (
                access if is_data and not inside(real, map(os.path.realpath, self._policy.own_files)) else Access.MASKED
            )
        # The pattern `hr` matches /usr/share/locale/hr too, and that must not make every command taint.
        if labels & CLASSIFIED or (labels & PRIVATE and (self.hides_private or not inside(real, self._roots))):
            return Access.MASKED
        return Access.READ if labels & PROTECTED else access

    def _labels(self, real: str) -> int:
        labels = self._policy.labels(real)
        for each in upwards(real):
            labels |= CLASSIFIED if each in self._found.opaque else self._found.extra.get(each, 0)
        return labels


class Views:
    """`environment.shared(Views)`: the last one, which holds for as long as the scans find nothing new."""

    def __init__(self, environment: Environment) -> None:
        self._policy = environment.shared(PathPolicy)
        self._last: tuple[Findings, object, View] | None = None

    def of(self, found: Findings, roots: Sequence[str], installed: Sequence[str], given: Access, hides: bool) -> View:
        key = roots, installed, given, hides
        if not (last := self._last) or last[0] is not found or last[1] != key:
            self._last = last = found, key, View(self._policy, found, roots, installed, given, hides_private=hides)
        return last[2]
