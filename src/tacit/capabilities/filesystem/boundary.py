"""The path boundary. Every file that agent code touches is reached through `Boundary.locate`.

Links are resolved as text, which proves nothing. What counts is that the path whose labels were checked is then
walked from a root's descriptor with no link followed, so a link swapped in meanwhile only makes the walk fail.
"""

from __future__ import annotations

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tacit.capabilities.filesystem.places import Place, os_error, path_of
from tacit.contracts.context import Context, Environment
from tacit.contracts.forecast import Grant, Refusal
from tacit.workspace.history.versions import SAFELY
from tacit.workspace.leftovers import clear_leftovers
from tacit.workspace.locks import Locks
from tacit.workspace.patterns import (
    CLASSIFIED,
    CLOSED,
    PRIVATE,
    PRIVATE_NAME,
    PROTECTED,
    REPOSITORY,
    TOKENS,
    join,
    within,
)
from tacit.workspace.policy import PathPolicy
from tacit.workspace.repositories import is_shown
from tacit.workspace.scan import Tree
from tacit.workspace.tokens import holds_token

MAX_PATH = 4095
_ATTEMPTS = 8


class Intent(NamedTuple):
    denied: int  # labels that bar it
    taints: int  # labels that taint
    verb: str
    asks: int = 0  # with all of these labels it reaches a path all the same, for the user to approve the change


PEEK = Intent(0, PRIVATE_NAME, "looking at")  # learns only whether the name exists, and its kind
READ = Intent(CLASSIFIED, PRIVATE, "reading")
WRITE = Intent(CLASSIFIED | PROTECTED, PRIVATE, "changing")
PROPOSE = Intent(CLASSIFIED | PROTECTED, PRIVATE, "changing", asks=PROTECTED)
PROPOSE_FOLDER = Intent(PROTECTED, PRIVATE, "changing", asks=PROTECTED)
PROPOSE_UNREAD = Intent(PROTECTED, PRIVATE, "changing", asks=PROTECTED | CLASSIFIED)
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


def refusal_of(environment: Environment, root: str, real: str, *, writable: bool) -> Refusal | None:
    """Why a root cannot be had, the way forward, and what the user could allow."""
    policy = environment.shared(PathPolicy)
    if policy.covering_root(environment, real, writable=writable):
        return None
    if policy.no_root_reason and within(policy.start, real):
        problem, _, fix = policy.no_root_reason.partition(". Start")
        return Refusal(problem, f"Ask the user to start{fix}.")
    kind, verb = ("root", "read and write") if writable else ("read-root", "read")
    is_above = any(within(each, real) for each in (policy.start, *policy.roots, os.path.expanduser("~")))
    grant = Grant(kind, real, f"{verb} files below {real}", may_last=not is_above) if os.path.isdir(real) else None
    if policy.covering_root(environment, real, writable=False):
        return Refusal(f"{root!r} is granted for reading only", "Request it with read_only=True.", grant)
    if not policy.roots and not policy.no_root_reason:
        return Refusal("none of the allowed roots exists", "Ask the user to correct allowedRoots.", grant)
    others = f"Request a folder in {', '.join(policy.roots)}, or ask" if policy.roots else "Ask"
    return Refusal(
        f"{root!r} is outside the allowed roots", f"{others} the user to add this one to allowedRoots.", grant
    )


class PlainFile(io.FileIO):
    """Open for reading. Each `readinto` confirms that it has not got a label since."""

    def __init__(self, scope: Boundary, descriptor: int, path: str, real: str, info: os.stat_result) -> None:
        super().__init__(descriptor)
        self._scope, self.path, self.real, self.info = scope, path, real, info

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        if count:
            self.confirm()
        return count or 0

    def confirm(self) -> None:
        self._scope.confirm_open(self.fileno(), self.path, self.real)


class Boundary:
    """A root that policy has allowed. Paths given to its methods come from `spell`."""

    def __init__(self, context: Context, root: str, *, read_only: bool) -> None:
        self.context, self.read_only = context, read_only
        self.policy = policy = context.shared(PathPolicy)
        self.locks = context.shared(Locks)
        self._spelled_root, self.root = requested_root(context, root)
        context.require(refusal_of(context, root, self.root, writable=not read_only))
        policy.usable_roots(context)  # so that the scan covers one that has just been granted
        self.tree = context.shared(Tree)
        clear_leftovers(context, self.tree.scan(keep_time=self.keep_time).leftovers)
        self.approved: tuple[object, ...] = ()  # the edits that the user has allowed the running operation
        self.reviewed: set[str] = set()  # the real paths of all that they have allowed in this scope
        self._root_labels = 0  # those of links on the way from the one to the other
        if self._spelled_root != self.root:
            found = policy.resolve(self._spelled_root)[1]
            self._root_labels = found & ~policy.labels(self._spelled_root) & ~policy.labels(self.root)
            if found & PRIVATE_NAME:
                context.taint(f"following the link {root}")
        anchor = policy.covering_root(context, self.root, writable=not read_only)
        if anchor is None:
            raise PermissionError(f"{root!r} is outside the allowed roots")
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

    def labels(self, path: str, *, standing: bool = False) -> int:
        """With no link followed, and by the spelling that the root was requested by too.

        The `standing` ones leave out that a file was written under taint.
        """
        labels_of = self.policy.standing_labels if standing else self.policy.labels
        labels = labels_of(path)
        if self._spelled_root != self.root:
            labels |= self._root_labels | labels_of(self._spelled_root + path[len(self.root) :])
        return labels | self._repository_labels(path) if labels & REPOSITORY else labels

    def all_labels(self, place: Place) -> int:
        """With those that it has from its target, from its other names and from what it holds."""
        if place.is_link:
            return place.labels | self.policy.resolve(place.real)[1]
        labels, info = place.labels, place.info
        if info and stat.S_ISREG(info.st_mode):
            if info.st_nlink > 1:
                place.linked_labels = self.tree.labels_of_file(info, self.keep_time)
            if labels & (TOKENS | CLASSIFIED) == TOKENS and holds_token(place.real):
                labels |= CLASSIFIED
        return labels | place.linked_labels

    def locate(self, path: str, intent: Intent, *, follow: bool = True, exact: bool = False) -> Place:
        """Check policy, taint if need be, and open the folder that holds the path's target.

        Unless `exact`, a name that is not there stands for the same name in another Unicode form.
        """
        self.policy.notice_taint()
        real, labels = path, self.labels(path)
        for _ in range(_ATTEMPTS):
            if labels:
                self.admit(path, labels, intent)
            try:
                place = self.reach(real, path)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
            else:
                if not (place.info or exact or path.isascii()) and (saved := _as_saved(self.root, path)) != path:
                    place.close()
                    return self.locate(saved, intent, follow=follow, exact=True)
                if not (follow and place.is_link):
                    place.labels = labels
                    return place if intent is PEEK else self._admit_whole(place, intent)
                place.close()
            real, found = self.policy.resolve(path, follow=follow)
            labels |= found
            if not within(real, self.root):
                self.admit(path, labels, intent)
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
        self.admit(real, labels, READ)
        place = self.reach(real)
        place.labels = labels
        return self._admit_whole(place, READ)

    def open(self, path: str) -> PlainFile:
        """For reading a file that is not classified."""
        while True:
            with self.locate(path, READ) as place:
                checked = place.regular()
                file = PlainFile(self, place.open_file(), path, place.real, place.existing())
            if os.path.samestat(checked, file.info):
                return file
            file.close()
            self.keep_time()

    def open_beside(self, neighbour: Place, path: str, real: str) -> PlainFile | None:
        """`open` for an unlabelled name in the folder of a located one, or None if it takes the whole check."""
        try:
            descriptor = os.open(real.rpartition("/")[2], SAFELY, dir_fd=neighbour.folder)
        except OSError:
            return None
        try:
            info = os.fstat(descriptor)
            if stat.S_ISREG(info.st_mode) and (
                info.st_nlink == 1 or not self.tree.labels_of_file(info, self.keep_time)
            ):
                return PlainFile(self, descriptor, path, real, info)
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
        return None

    def confirm_open(self, descriptor: int, path: str, real: str) -> None:
        """After a read. By now the file may have been written under taint, or renamed and given a secret."""
        now = path_of(descriptor)
        if self.policy.notice_taint() or now != real:
            self.admit(path, self.policy.labels(now) | self.policy.labels(now.removesuffix(" (deleted)")), READ)

    @contextmanager
    def change(self, path: str, intent: Intent = WRITE, *, follow: bool = True, exact: bool = False) -> Iterator[Place]:
        """`locate` for a change. No other change comes between the check and the end of the block."""
        if self.read_only:
            raise PermissionError(
                f"cannot change {self.relative(path)!r}: this file system is read-only. "
                "Request one without read_only=True."
            )
        with self.locks.changing, self.locate(path, intent, follow=follow, exact=exact) as place:
            self.keep_time()  # the wait for another session's change may have outlasted the snippet
            # Making a folder that exists already is no change to what is claimed below it.
            is_deep = intent.denied & CLASSIFIED
            if any(within(each, place.real) if is_deep else each == place.real for each in self.locks.claimed):
                raise PermissionError(
                    f"{self.relative(path)!r} is, or holds, a file that another capability has open. "
                    "Change it after that one's block."
                )
            if place.is_link and not place.labels & PROTECTED:
                self.require_no_waypoint(place.real, path)
            place.needs_review = bool(place.labels & PROTECTED) or (place.name == ".gitignore" and not place.is_folder)
            yield place

    def require_no_waypoint(self, link: str, path: str) -> None:
        if link in self.policy.found.waypoints:
            raise PermissionError(
                f"{self.relative(path)!r} is or holds a link by which a classified, private or protected path is "
                "reached, so it stays as it is. Ask the user to change it."
            )

    def is_classified(self, path: str) -> bool:
        real, labels = self.policy.resolve(path)
        if (labels | self.labels(path) | (self.labels(real) if within(real, self.root) else 0)) & CLASSIFIED:
            return True
        try:
            with self.locate(path, PEEK) as place:
                return bool(self.all_labels(place) & CLASSIFIED)
        except OSError:
            return False

    def keep_time(self) -> None:
        if self.context.time_left() <= 0:
            raise TimeoutError("the snippet was stopped")

    def admit(self, path: str, labels: int, intent: Intent) -> None:
        denied, name = labels & intent.denied, self.relative(path)
        if intent.asks and labels & (intent.asks | CLOSED) == intent.asks:
            denied = 0
        if denied & PROTECTED:
            how = "Only the user can change it" if labels & CLOSED else "The user approves only a plain file's diff"
            raise PermissionError(
                f"{name!r} is protected, so it cannot be changed (protectedPaths). {how}: show them what to do."
            )
        if denied and labels & REPOSITORY:
            raise PermissionError(
                f"{name!r} is classified: git keeps tokens and every old file there. Run git to learn what you need."
            )
        if denied:
            why = "as settings that may hold a token" if labels & TOKENS else "(classifiedPaths)"
            raise PermissionError(
                f"{name!r} is classified {why}, so it cannot be read, listed, measured, "
                "moved or changed in the plain. Use read_classified, map and write_classified."
            )
        if labels & intent.taints:
            self.context.taint(f"{intent.verb} {path[self._cut :] or path}")

    def _repository_labels(self, path: str) -> int:
        folder = path
        while folder != "/" and self.policy.standing_labels(os.path.dirname(folder)) & REPOSITORY:
            folder = os.path.dirname(folder)
        below = path[len(folder) + 1 :]
        return CLASSIFIED | CLOSED if not is_shown(below) else TOKENS if below.lower() == "config" else 0

    def _admit_whole(self, place: Place, intent: Intent) -> Place:
        try:
            place.labels = self.all_labels(place)
            if place.labels:
                self.admit(place.path, place.labels, intent)
        except BaseException:
            place.close()
            raise
        return place


def _as_saved(root: str, path: str) -> str:
    """macOS saves é as e and an accent, and archives bring such names along."""
    import unicodedata

    saved = root
    for name in path[len(root) :].strip("/").split("/"):
        forms = (join(saved, each) for each in (name, *(unicodedata.normalize(form, name) for form in ("NFD", "NFC"))))
        saved = next(filter(os.path.lexists, forms), join(saved, name))
    return saved
