"""Finds what must be kept from a command. A folder that has not changed since the last time costs one stat."""

from __future__ import annotations

import functools
import os
import re
import stat
import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from tacit.capabilities.commands.paths import Trail, follow, inside
from tacit.contracts.context import Environment
from tacit.workspace.globs import expand_braces, is_literal, translate
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PROTECTED, fold, join, within
from tacit.workspace.policy import DEFAULT_PROTECTED, PathPolicy

LABELS = CLASSIFIED | PROTECTED | PRIVATE
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_MAX_PATH = 3000  # in bytes. Deeper down, the kernel might refuse the path of a mask
_LINKED_FOLDERS_IN_A_ROW = 2
_INSTALLED_DEPTH = 3
# Patterns such as *token* and *.pem are not meant for a language's library or the public certificates.
_LIBRARIES = re.compile(r"(python|pypy|perl|ruby)[\d.]*|node_modules|include|certs")


@dataclass(slots=True)
class _Listing:
    stamp: tuple[int, int] | None  # None: it changed so lately that the next change might not show
    labels: int
    folders: list[str] = field(default_factory=list)
    notable: list[tuple[str, int]] = field(default_factory=list)  # labelled unlike the folder, or a labelled link
    leading: list[str] = field(default_factory=list)  # links that a pattern with a `/` could pass through
    channels: list[str] = field(default_factory=list)  # sockets and pipes, which a read-only mount leaves usable
    unshared: list[str] = field(default_factory=list)  # in /etc, what not everyone may read
    inodes: array[int] = field(default_factory=lambda: array("Q"))
    is_repository: bool = False


@dataclass
class Findings:
    roots: tuple[str, ...] = ()
    labelled: dict[str, tuple[int, Trail]] = field(default_factory=dict)  # by spelling
    links: dict[str, str] = field(default_factory=dict)  # those that lead to something labelled
    idle_links: dict[str, str] = field(default_factory=dict)  # those that could
    opaque: set[str] = field(default_factory=set)  # folders that cannot be searched, so could hold anything
    extra: dict[str, int] = field(default_factory=dict)  # labels that a real path has beyond its spelling's
    repositories: list[str] = field(default_factory=list)

    def add(self, real: str, labels: int) -> None:
        self.extra[real] = self.extra.get(real, 0) | labels

    def extend(self, later: Findings) -> None:
        """Take over what lies in roots that are new."""
        self.labelled |= {path: each for path, each in later.labelled.items() if not inside(path, self.roots)}
        self.links |= {path: text for path, text in later.links.items() if not inside(path, self.roots)}
        self.idle_links |= {path: text for path, text in later.idle_links.items() if not inside(path, self.roots)}
        self.opaque |= {path for path in later.opaque if not inside(path, self.roots)}
        self.roots = later.roots


class Surveyor:
    """The conversation's one: `environment.shared(Surveyor)`."""

    def __init__(self, environment: Environment) -> None:
        self._policy = environment.shared(PathPolicy)
        library = environment.config.library_config
        patterns = (*DEFAULT_PROTECTED, *library.classified_paths, *library.protected_paths, *library.private_paths)
        self._anchored = [
            glob
            for pattern in patterns
            for glob in expand_braces(os.path.expanduser(pattern))
            if "/" in glob.rstrip("/") and not glob.startswith("!")
        ]
        self._leads = _leads(glob for glob in self._anchored if not glob.startswith("/"))
        self._absolute_leads = _leads(glob for glob in self._anchored if glob.startswith("/"))
        self._lock = threading.Lock()
        self._listings: dict[tuple[str, bool], dict[str, _Listing]] = {}
        self._roots: tuple[str, ...] = ()
        self._revision = 0

    def survey(self, installed: Iterable[str] = (), check_time: Callable[[], None] = lambda: None) -> Findings:
        """All of every root, since a link anywhere can label a file, and the top of the `installed` folders."""
        with self._lock:
            self._policy.usable_roots()
            self._policy.labels("/")  # the first use counts as a revision
            if (revision := self._policy.revision) != self._revision:
                self._revision, self._listings = revision, {}
            self._roots = roots = self._policy.known_roots()
            found = Findings(roots)
            listings: dict[str, _Listing] = {}
            for top in _outermost(roots):
                listings |= self._walk(top, found, check_time, whole=True)
            outside = [top for top in installed if not inside(top, roots)]
            for top in outside:
                listings |= self._walk(top, found, check_time, whole=False)
            for base in self._named_places():
                if not inside(base, roots):
                    for top in [base] if inside(base, outside) else [top for top in outside if within(top, base)]:
                        self._note(top, self._policy.labels(top) & LABELS, found)
                        listings |= self._walk(top, found, check_time, whole=True)
            self._find_twins(listings, found)
        return found

    def _named_places(self) -> set[str]:
        """The own files, and the fixed start of each pattern that has one."""
        places = set(self._policy.own_files)
        for glob in self._anchored:
            parts = glob.split("/")
            fixed = next((at for at, part in enumerate(parts) if not is_literal(part)), len(parts))
            places.update(os.path.join(root, "/".join([*parts[:fixed], ""])) for root in self._roots)
        return {os.path.realpath(place) for place in places}

    def _walk(self, top: str, found: Findings, check_time: Callable[[], None], *, whole: bool) -> dict[str, _Listing]:
        earlier, listings = self._listings.get((top, whole), {}), {}
        waiting = [(top, 1, 0)]
        while waiting:
            check_time()
            folder, depth, hops = waiting.pop()
            try:
                listing = listings[folder] = self._listing(folder, earlier.get(folder))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                if not hops:
                    found.opaque.add(folder)
                continue
            for path, labels in listing.notable:
                self._note(path, labels, found)
            for path in (*listing.channels, *listing.unshared) if not hops else ():
                found.add(path, CLASSIFIED)
            if listing.is_repository and not hops:
                found.repositories.append(folder)
            if whole:
                waiting += [(child, depth + 1, hops) for child in listing.folders]
            elif depth < _INSTALLED_DEPTH or top == "/etc":
                kept = (child for child in listing.folders if not _LIBRARIES.fullmatch(os.path.basename(child)))
                waiting += [(child, depth + 1, hops) for child in kept]
            for link in listing.leading if whole and hops < _LINKED_FOLDERS_IN_A_ROW else ():
                trail = follow(link)
                found.idle_links |= trail.links
                if trail.exists and inside(trail.real, self._roots):
                    waiting.append((link, depth + 1, hops + 1))
        self._listings[top, whole] = listings
        return listings

    def _note(self, path: str, labels: int, found: Findings) -> None:
        trail = follow(path)
        found.labelled[path] = labels, trail
        if labels:
            found.links |= trail.links
            # A link to a folder above it labels nothing new, or it would hide the whole project.
            if trail.links and trail.exists and not within(path, trail.real):
                found.add(trail.real, labels)

    def _listing(self, folder: str, earlier: _Listing | None) -> _Listing:
        now, status = time.time_ns(), os.stat(folder)
        stamp = status.st_ino, status.st_ctime_ns  # unlike mtime, no command can set it
        if earlier and earlier.stamp == stamp:
            return earlier
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(folder)
        if len(os.fsencode(folder)) > _MAX_PATH or not _can_search(folder, status):
            raise PermissionError(folder)
        tick = 50_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_500_000_000
        labels_of = self._policy.labels
        listing = _Listing(stamp if now - status.st_ctime_ns > tick else None, labels_of(folder) & LABELS)
        is_settings = within(folder, "/etc") and not inside(folder, self._roots)
        with os.scandir(folder) as entries:
            for entry in entries:
                path = entry.path
                labels = labels_of(path) & LABELS
                is_notable = labels != listing.labels
                if entry.is_symlink():
                    is_notable |= bool(labels) and not labels & CLASSIFIED
                    if not labels & CLASSIFIED and self._may_lead(path):
                        listing.leading.append(path)
                elif is_settings and not entry.stat().st_mode & stat.S_IROTH:
                    listing.unshared.append(path)
                elif entry.is_file():
                    listing.inodes.append(entry.inode())
                elif not entry.is_dir():
                    listing.channels.append(path)
                elif path not in _KERNEL_FOLDERS:
                    listing.folders.append(path)
                listing.is_repository |= entry.name == ".git"
                if is_notable:
                    listing.notable.append((path, labels))
        return listing

    def _may_lead(self, link: str) -> bool:
        below = [link[len(root.rstrip("/")) + 1 :] for root in self._roots if within(link, root)]
        trials = [(self._absolute_leads, link[1:]), *((self._leads, each) for each in below)]
        return any(leads.fullmatch(fold(path) + "/") for leads, path in trials)

    def _find_twins(self, listings: dict[str, _Listing], found: Findings) -> None:
        """Label the other names of a labelled file. Comparing inode numbers spares a stat of every file."""
        originals = {trail.real: labels for labels, trail in found.labelled.values() if labels and trail.exists}
        originals |= dict.fromkeys(map(os.path.realpath, self._policy.own_files), CLASSIFIED)
        secret_folders = {path: each for path, each in listings.items() if each.labels & (CLASSIFIED | PRIVATE)}
        if secret_folders:
            secret = {inode for each in secret_folders.values() for inode in each.inodes}
            for label in (CLASSIFIED, PRIVATE):
                plain = (each for each in listings.values() if not each.labels & label)
                shared = {inode for each in plain for inode in secret.intersection(each.inodes)}
                for folder, listing in secret_folders.items():
                    if listing.labels & label and not shared.isdisjoint(listing.inodes):
                        originals |= {path: self._policy.labels(path) for path, _ in _files(folder, shared)}
        twins: dict[tuple[int, int], int] = {}
        for path, labels in originals.items():
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode) and status.st_nlink > 1:
                    identity = status.st_dev, status.st_ino
                    twins[identity] = twins.get(identity, 0) | (labels & LABELS)
        inodes = {inode for _, inode in twins}
        for folder, listing in listings.items() if inodes else ():
            if not inodes.isdisjoint(listing.inodes):
                for path, identity in _files(folder, inodes):
                    found.add(os.path.realpath(path), twins.get(identity, 0))
        # uv links every virtual environment to one copy of a package, so a project's can be the broker's own code.
        own = _linked_installation()
        for folder, listing in listings.items() if own else ():
            if not listing.labels & PROTECTED and not own.isdisjoint(listing.inodes):
                environment, marker, _ = folder.partition("/site-packages")
                found.add(os.path.realpath(environment + marker), PROTECTED)


def _leads(globs: Iterable[str]) -> re.Pattern[str]:
    """Matches the folders that these patterns name on their way."""
    split = ([part for part in fold(glob).split("/") if part not in ("", ".")] for glob in globs)
    starts = (parts[:end] for parts in split for end in range(1, len(parts)))
    return re.compile("|".join(translate(start) for start in starts if start[-1] != "**"))


def _can_search(folder: str, status: os.stat_result) -> bool:
    if os.geteuid() == 0:  # a command has none of root's power over other users' folders
        return status.st_uid == 0 or bool(status.st_mode & stat.S_IXOTH)
    return os.access(folder, os.R_OK | os.X_OK)


def _files(folder: str, inodes: set[int]) -> Iterator[tuple[str, tuple[int, int]]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.inode() in inodes:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    yield join(folder, entry.name), (status.st_dev, status.st_ino)


def _outermost(folders: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for folder in sorted(folders, key=len):
        if not inside(folder, kept):
            kept.append(folder)
    return kept


@functools.cache
def _linked_installation() -> frozenset[int]:
    """The inodes of the packages that the server runs on, if they were installed as hard links."""
    if os.stat(msgspec.__file__).st_nlink == 1:
        return frozenset()
    inodes: set[int] = set()
    waiting = [os.path.dirname(os.path.dirname(msgspec.__file__))]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                else:
                    inodes.add(entry.inode())
    return frozenset(inodes)
