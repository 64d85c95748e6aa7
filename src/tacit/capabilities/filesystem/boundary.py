"""The path boundary. Every file that agent code touches is reached through `Scope.locate`.

Links are resolved as text, which proves nothing. What counts is that the path whose labels were checked is then
walked from a root's descriptor with no link followed, so a link swapped in meanwhile only makes the walk fail.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tacit.capabilities.filesystem.places import SAFELY, Place, os_error
from tacit.contracts.context import Context, Environment
from tacit.workspace.locks import Locks
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PRIVATE_NAME, PROTECTED, join, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.scan import Tree

MAX_PATH = 4095
_ATTEMPTS = 8


class Intent(NamedTuple):
    denied: int  # labels that bar it
    taints: int  # labels that taint
    verb: str


PEEK = Intent(0, PRIVATE_NAME, "looking at")  # learns only whether the name exists, and its kind
READ = Intent(CLASSIFIED, PRIVATE, "reading")
WRITE = Intent(CLASSIFIED | PROTECTED, PRIVATE, "changing")
READ_CLASSIFIED = Intent(0, PRIVATE, "reading")
WRITE_CLASSIFIED = Intent(PROTECTED, PRIVATE, "changing")


def absolute(policy: PathPolicy, base: str, path: str) -> str:
    """The normalized spelling of a path from agent code. As for the kernel, `..` after a link leaves its target."""
    if "\0" in path:
        raise ValueError("embedded null byte")
    if len(path) > MAX_PATH:
        raise os_error(errno.ENAMETOOLONG, path[:60] + "...")
    if not path.startswith("/"):
        path = join(base, path)
    if "/." in path or "//" in path or path.endswith("/"):
        spelled = "/"
        for name in path.split("/"):
            if name == "..":
                if _is_plain_link(policy, spelled):
                    spelled = policy.resolve(spelled)[0]
                spelled = os.path.dirname(spelled)
            elif name not in ("", "."):
                spelled = join(spelled, name)
        path = spelled
    if not within(path, base):
        for alias, real in policy.aliases.items():
            if within(path, alias):
                return real + path[len(alias) :]
    return path


def _is_plain_link(policy: PathPolicy, path: str) -> bool:
    if not any(within(path, root) for root in policy.known_roots()) or not os.path.islink(path):
        return False
    return not policy.resolve(path)[1] & (CLASSIFIED | PRIVATE)


def requested_root(environment: Environment, root: str) -> tuple[str, str]:
    """The spelling and the real path of the root that a request names."""
    policy = environment.shared(PathPolicy)
    policy.usable_roots(environment)  # so that the patterns start at granted roots too
    spelled = absolute(policy, policy.start, root)
    return spelled, policy.resolve(spelled)[0]


def outside_roots(environment: Environment, root: str, real: str) -> tuple[str, str]:
    """Why a root cannot be had, and the way forward."""
    policy = environment.shared(PathPolicy)
    if policy.covering_root(environment, real, writable=False):
        return f"{root!r} is granted for reading only", "Request it with read_only=True."
    if policy.no_root_reason:
        problem, _, fix = policy.no_root_reason.partition(". Start")
        return problem, f"Ask the user to start{fix}."
    if not policy.roots:
        return "none of the allowed roots exists", "Ask the user to correct allowedRoots."
    return (
        f"{root!r} is outside the allowed roots",
        f"Request a folder in {', '.join(policy.roots)}, or ask the user to add this one to allowedRoots.",
    )


class Scope:
    """A root that policy has allowed. Paths given to its methods come from `spell`."""

    def __init__(self, context: Context, root: str, *, read_only: bool) -> None:
        self.context, self.read_only = context, read_only
        self.policy = policy = context.shared(PathPolicy)
        self.locks = context.shared(Locks)
        self._spelled_root, self.root = requested_root(context, root)
        self.tree = context.shared(Tree)
        self.tree.scan(keep_time=self.keep_time)
        self._root_labels = 0  # those of links on the way from the one to the other
        if self._spelled_root != self.root:
            found = policy.resolve(self._spelled_root)[1]
            self._root_labels = found & ~policy.labels(self._spelled_root) & ~policy.labels(self.root)
            if found & PRIVATE_NAME:
                context.taint(f"following the link {root}")
        anchor = policy.covering_root(context, self.root, writable=not read_only)
        if anchor is None:
            raise PermissionError(". ".join(outside_roots(context, root, self.root)))
        self.anchor, self._cut = anchor, len(anchor.rstrip("/")) + 1
        with Place.from_top(anchor) as place:
            self._descriptor = place.open_folder(to_list=False)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def spell(self, path: str) -> str:
        spelled = absolute(self.policy, self.root, path)
        if within(spelled, self.root):
            return spelled
        if within(spelled, self._spelled_root):
            return self.root + spelled[len(self._spelled_root) :]
        raise PermissionError(
            f"{path!r} is outside this file system's root, {self.root}. Request a root that contains it."
        )

    def relative(self, path: str) -> str:
        return path[len(self.root) :].lstrip("/") or "."

    def labels(self, path: str) -> int:
        """By spelling, which includes the one that the root was requested by."""
        labels = self.policy.labels(path)
        if self._spelled_root != self.root:
            labels |= self._root_labels | self.policy.labels(self._spelled_root + path[len(self.root) :])
        return labels

    def locate(self, path: str, intent: Intent, *, follow: bool = True) -> Place:
        """Check policy, taint if need be, and open the folder that holds the path's target."""
        real, labels = path, self.labels(path)
        for _ in range(_ATTEMPTS):
            if labels:
                self._admit(path, labels, intent)
            replacements = self.locks.replacements
            try:
                place = self.reach(real, path)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
            else:
                # A folder can be renamed to a classified name and filled while we hold it open, so look again.
                if not (follow and place.is_link) and replacements == self.locks.replacements:
                    place.labels, place.replacements = labels, replacements
                    return place if intent is PEEK else self._admit_other_names(place, intent)
                place.close()
            real, found = self.policy.resolve(path, follow=follow)
            labels |= found
            if not within(real, self.root):
                self._admit(path, labels, intent)
                raise PermissionError(
                    f"{self.relative(path)!r} is a link, or below one, that leads outside this file system's root. "
                    "Request a root that contains its target."
                )
            labels |= self.labels(real)
        raise os_error(errno.ELOOP, path)

    def reach(self, real: str, path: str = "") -> Place:
        """With no check of policy: only for a path whose labels the caller has dealt with."""
        return Place(self._descriptor, real[self._cut :], real, path or real)

    def locate_exactly(self, real: str) -> Place:
        """For reading a resolved path that may lie between the allowed root and this one, such as a .gitignore."""
        labels = self.policy.labels(real)
        self._admit(real, labels, READ)
        place = self.reach(real)
        place.labels = labels
        return self._admit_other_names(place, READ)

    def open(self, path: str) -> tuple[int, os.stat_result]:
        """A descriptor for reading a file that is not classified."""
        while True:
            with self.locate(path, READ) as place:
                checked = place.regular()
                descriptor = place.open_file()
                info = place.existing()
            if place.replacements == self.locks.replacements and os.path.samestat(checked, info):
                return descriptor, info
            os.close(descriptor)
            self.keep_time()

    def open_beside(self, neighbour: Place, name: str) -> tuple[int, os.stat_result] | None:
        """`open` for an unlabelled name in the folder of a located one, or None if it takes the whole check."""
        try:
            descriptor = os.open(name, SAFELY, dir_fd=neighbour.folder)
        except OSError:
            return None
        try:
            info = os.fstat(descriptor)
            is_plain = stat.S_ISREG(info.st_mode) and not self._hard_link_labels(info)
            if is_plain and neighbour.replacements == self.locks.replacements:
                return descriptor, info
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
        return None

    @contextmanager
    def change(self, path: str, intent: Intent = WRITE, *, follow: bool = True) -> Iterator[Place]:
        """`locate` for a change. No other change comes between the check and the end of the block."""
        if self.read_only:
            raise PermissionError(
                f"cannot change {self.relative(path)!r}: this file system is read-only. "
                "Request one without read_only=True."
            )
        with self.locks.changing, self.locate(path, intent, follow=follow) as place:
            self.keep_time()  # the wait for another session's change may have outlasted the snippet
            # Making a folder that exists already is no change to what is claimed below it.
            if any(within(each, place.real) if intent is WRITE else each == place.real for each in self.locks.claimed):
                raise PermissionError(
                    f"{self.relative(path)!r} is, or holds, a file that another capability has open. "
                    "Change it after that one's block."
                )
            yield place

    def is_classified(self, path: str) -> bool:
        real, labels = self.policy.resolve(path)
        if (labels | self.labels(path) | (self.labels(real) if within(real, self.root) else 0)) & CLASSIFIED:
            return True
        try:
            with self.locate(path, PEEK) as place:
                return bool(self._hard_link_labels(place.info) & CLASSIFIED)
        except OSError:
            return False

    def keep_time(self) -> None:
        if self.context.time_left() <= 0:
            raise TimeoutError("the snippet was stopped")

    def _hard_link_labels(self, info: os.stat_result | None) -> int:
        if info and info.st_nlink > 1 and stat.S_ISREG(info.st_mode):
            return self.tree.labels_of_file(info, self.keep_time)
        return 0

    def _admit_other_names(self, place: Place, intent: Intent) -> Place:
        try:
            place.labels |= self.policy.resolve(place.real)[1] if place.is_link else self._hard_link_labels(place.info)
            if place.labels:
                self._admit(place.path, place.labels, intent)
        except BaseException:
            place.close()
            raise
        return place

    def _admit(self, path: str, labels: int, intent: Intent) -> None:
        if labels & intent.denied & PROTECTED:
            raise PermissionError(
                f"{self.relative(path)!r} is protected, so it cannot be changed (protectedPaths). "
                "Show the user the change, for them to make."
            )
        if labels & intent.denied:
            raise PermissionError(
                f"{self.relative(path)!r} is classified (classifiedPaths), so it cannot be read, listed, measured, "
                "moved or changed in the plain. Use read_classified, map and write_classified."
            )
        if labels & intent.taints:
            self.context.taint(f"{intent.verb} {path[self._cut :] or path}")
