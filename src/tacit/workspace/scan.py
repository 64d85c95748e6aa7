"""Finds the labels that a path's spelling does not show, for file operations and commands alike.

A link passes its labels to its target, and a file to its other names. Git's settings name hooks, and instructions name
more instructions. A settings file may hold a token. A folder that has not changed since the last scan costs one stat.
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tacit.contracts.context import Environment
from tacit.storage import state_folder
from tacit.workspace import hardlinks, repositories
from tacit.workspace.defaults import is_dependency_folder
from tacit.workspace.found import FoundLabels
from tacit.workspace.installation import shared_packages
from tacit.workspace.leftovers import is_leftover
from tacit.workspace.listings import CARRIED, LABELS, Listing
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PROTECTED, REPOSITORY, TOKENS, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.stamps import Readings, Stamp, are_unchanged, read_start
from tacit.workspace.tokens import holds_token
from tacit.workspace.tracked import TrackedDependencies
from tacit.workspace.trails import Trail, follow, inside, outermost

_LINKED_FOLDERS_IN_A_ROW = 2
_INSTALLED_DEPTH = 3
_MAX_IMPORTS = 200
_MANIFESTS = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod")  # which a package manager must be able to write
_CLOCK_SLACK_NS = 20_000_000  # the kernel stamps files with a coarse clock
# Patterns such as *token* are not meant for a language's library or the public certificates.
_LIBRARIES = re.compile(r"(python|pypy|perl|ruby)[\d.]*|node_modules|include|certs")

_Folders = tuple[str, ...]


@dataclass
class Findings:
    """Shared between scans that find no change, so not to be changed."""

    roots: tuple[str, ...] = ()
    labelled: dict[str, tuple[int, Trail]] = field(default_factory=dict)  # by spelling
    links: dict[str, str] = field(default_factory=dict)  # those that lead to something labelled
    idle_links: dict[str, str] = field(default_factory=dict)  # those that could
    opaque: set[str] = field(default_factory=set)  # folders that cannot be searched, so could hold anything
    extra: dict[str, int] = field(default_factory=dict)  # labels that a real path has beyond its spelling's
    repositories: list[str] = field(default_factory=list)  # folders with a .git in them
    git_folders: list[str] = field(default_factory=list)  # all others that git would take for a repository's own
    folders: list[str] = field(default_factory=list)  # the roots' that were searched
    dependency_folders: list[str] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)  # temporary files


class Tree:
    """The conversation's one: `environment.shared(Tree)`. A scan also brings `PathPolicy.labels` up to date."""

    def __init__(self, environment: Environment) -> None:
        self.policy = environment.shared(PathPolicy)
        self.tracked = TrackedDependencies(environment)
        self.readings = Readings()
        self.listings: dict[tuple[str, int], Listing] = {}
        # Where a link has led once, its label stays: a command can take a link away for a while.
        self.led: dict[tuple[str, str], int] = {}  # by link and target; 0 if a pattern only leads through it
        self._lock = threading.Lock()
        self._scans: dict[tuple[_Folders, _Folders], _Scan] = {}
        self._basis: object = None
        self._first_links: dict[str, str] | None = None

    def scan(
        self, installed: Iterable[str] = (), keep_time: Callable[[], None] = lambda: None, whole: Iterable[str] = ()
    ) -> Findings:
        """All of every root, since a link anywhere can label a file, and of `whole`, and the top of `installed`."""
        with self._lock:
            return self._current(keep_time, tuple(installed), tuple(whole)).found

    def labels_of_file(self, status: os.stat_result, keep_time: Callable[[], None]) -> int:
        """What a file with several names has from any of them."""
        with self._lock:
            scan = self._scans.get(((), ()))
            if scan is None or scan.started_ns - _CLOCK_SLACK_NS <= status.st_ctime_ns <= time.time_ns():
                self._scans.pop(((), ()), None)
                scan = self._current(keep_time)
            return scan.linked().get((status.st_dev, status.st_ino), 0) & (CLASSIFIED | PRIVATE)

    def is_settled_secret(self, real: str) -> bool:
        """Whether a link classifies it that was there before any command of this conversation, and still is."""
        with self._lock:
            found, first = self._current(lambda: None).found, self._first_links or {}
        return any(
            labels & CLASSIFIED and within(real, trail.end) and trail.links and trail.links.items() <= first.items()
            for spelling, (labels, trail) in found.labelled.items()
            if self.policy.spelled_labels(spelling) & CLASSIFIED and not within(spelling, trail.end)
        )

    def forget_link(self, link: str) -> None:
        """For one that a command made, and that has been taken back."""
        with self._lock:
            self.led = {key: labels for key, labels in self.led.items() if not within(key[0], link)}
            self._scans.clear()

    def _current(self, keep_time: Callable[[], None], installed: _Folders = (), whole: _Folders = ()) -> _Scan:
        policy = self.policy
        policy.usable_roots()
        if (labeller := policy.labeller) is not self._basis:
            self._basis, self._scans, self.listings = labeller, {}, {}
        written, scan = policy.notice_taint(), self._scans.get((installed, whole))
        if scan is None or scan.written != written or not are_unchanged(scan.stamps):
            self._scans.pop((installed, whole), None)
            if len(self._scans) > 4:
                self._scans.clear()
            self._scans[installed, whole] = scan = _Scan(self, installed, whole, keep_time)
            if self._first_links is None:
                self._first_links = scan.found.links
            if len(self.listings) > 2 * sum(len(each.used) for each in self._scans.values()):
                self.listings = {key: self.listings[key] for key in scan.used}
        policy.found = scan.labels
        return scan


class _Scan:
    def __init__(self, tree: Tree, installed: _Folders, whole: _Folders, keep_time: Callable[[], None]) -> None:
        self._tree, self._policy, self._keep_time = tree, tree.policy, keep_time
        self.started_ns, self.written = time.time_ns(), tree.policy.written_under_taint
        self.found = found = Findings((*tree.policy.known_roots(), *whole))
        self.stamps: dict[str, Stamp] = {}
        self.used: set[tuple[str, int]] = set()
        tree.readings.consulted = self.stamps
        self._listings: dict[str, Listing] = {}
        self._given: dict[str, int] = {}  # by real path, whether it exists or not
        self._linked: dict[hardlinks.Identity, int] | None = None
        self._waiting = [(top, 0, 0, 0) for top in outermost(found.roots)]  # a folder, its given labels, depth and hops
        self._surroundings([top for top in installed if not inside(top, found.roots)])
        for (_, real), labels in list(tree.led.items()):
            self._give(real, labels)
        self._walk()
        self._dependencies()
        self._twins()
        found.leftovers += (path for path in found.labelled if is_leftover(path) and inside(path, found.roots))
        for path in self.written:
            if os.path.lexists(path):
                found.extra[path] = found.extra.get(path, 0) | PRIVATE
        aliases = ((real, link) for (link, real), labels in tree.led.items() if not labels)
        self.labels = FoundLabels(self._policy.spelled_labels, self._given.items(), aliases, found.links)

    def linked(self) -> dict[hardlinks.Identity, int]:
        if self._linked is None:
            files = self._originals() | hardlinks.files_in(self._listings, self._policy.spelled_labels)
            self._linked = hardlinks.linked_among(files)
        return self._linked

    def _surroundings(self, installed: list[str]) -> None:
        """What lies outside the roots, and is shown to commands or can lead into one."""
        roots = self.found.roots
        self._waiting += [(top, 0, 1, 0) for top in installed]
        for place in self._policy.named_places():
            if inside(place, roots):
                if labels := self._policy.spelled_labels(place) & CARRIED:
                    self._note(place, labels)
            elif place != "/":
                for top in [place] if inside(place, installed) else [top for top in installed if within(top, place)]:
                    self._note(top, labels := self._policy.spelled_labels(top) & CARRIED)
                    if not labels & PROTECTED:
                        self._waiting.append((top, 0, 0, 0))
        tops = {above for root in roots if (above := repositories.top_above(root)) and not inside(above, roots)}
        for top in tops:
            self._repository(top)
        # A folder of dotfiles is the target of the links in the home folder.
        for folder in {os.path.expanduser("~"), *tops}:
            if not inside(folder, roots) and (listing := self._listing(folder, 0)):
                for path, labels in listing.notable:
                    if os.path.islink(path) and inside(os.path.realpath(path), roots):
                        self._note(path, labels)

    def _walk(self, *, everywhere: bool = False) -> None:
        found, policy, state = self.found, self._policy, state_folder()
        in_roots = tuple(f"{root.rstrip('/')}/" for root in found.roots)
        while self._waiting:
            self._keep_time()
            folder, given, depth, hops = self._waiting.pop()  # a depth of 0 has no limit
            if folder == state or (depth == 0 and not everywhere and self._is_left_out(folder)):
                continue
            is_new = folder not in self._listings
            if ((folder, given) in self.used and not is_new and depth) or not (listing := self._listing(folder, given)):
                if folder not in self.stamps and not hops:
                    found.opaque.add(folder)
                continue
            if is_new or given:
                self._listings[folder] = listing
            for path, labels in listing.notable:
                self._note(path, labels)
            for path in listing.settings:
                if self._tree.readings.of(path, holds_token):
                    self._note(path, CLASSIFIED, is_spelled=False)
            if not hops:
                for path in listing.unusable:
                    found.extra[path] = found.extra.get(path, 0) | CLASSIFIED
            if depth:
                if depth < _INSTALLED_DEPTH or within(folder, "/etc"):
                    kept = (child for child in listing.folders if not _LIBRARIES.fullmatch(os.path.basename(child)))
                    self._waiting += [(child, given, depth + 1, hops) for child in kept if not policy.is_exempt(child)]
                continue
            for path in listing.instructions:
                self._imports(path)
            if is_new and not hops and f"{folder}/".startswith(in_roots):
                found.folders.append(folder)
                if listing.is_repository:
                    found.repositories.append(folder)
                    self._repository(folder)
                if listing.is_git_folder:
                    found.git_folders.append(folder)
                    self._repository(folder, bare=True)
            # A folder that only looks like git's may stop doing so, and what it holds must have been seen.
            skipped = (
                (f"{folder}/objects",) if listing.is_git_folder and os.path.isdir(f"{folder}/objects/pack") else ()
            )
            self._waiting += [(child, given, 0, hops) for child in listing.folders if child not in skipped]
            for link in listing.leading() if hops < _LINKED_FOLDERS_IN_A_ROW else ():
                trail = self._follow(link)
                found.idle_links |= trail.links
                if inside(trail.end, found.roots):
                    self._tree.led.setdefault((link, trail.end), 0)
                    self._waiting.append((link, given, 0, hops + 1))

    def _is_left_out(self, folder: str) -> bool:
        if not self._policy.is_exempt(folder):
            return False
        if is_dependency_folder(folder) and folder not in self.found.dependency_folders:
            self.found.dependency_folders.append(folder)
        return not any(rule.may_match_below(folder.lower()) for rule in self._policy.operators_rules())

    def _listing(self, folder: str, given: int) -> Listing | None:
        """None if it cannot be searched. If that is because it is not there, `stamps` has it."""
        listing = self._tree.listings.get((folder, given))
        try:
            status = os.stat(folder)
            if listing is None or listing.stamp != (status.st_ino, status.st_ctime_ns):
                listing = self._tree.listings[folder, given] = Listing(self._policy, folder, status, given)
        except (FileNotFoundError, NotADirectoryError):
            self._tree.readings.watch(folder)
            return None
        except OSError:
            self._tree.readings.watch(f"{folder}/")
            return None
        self.stamps.setdefault(folder, listing.stamp)
        self.used.add((folder, given))
        return listing

    def _follow(self, path: str) -> Trail:
        trail = follow(path)
        for step in (*trail.links, *(() if trail.exists else (trail.real,))):
            self._tree.readings.watch(os.path.dirname(step))
        return trail

    def _note(self, path: str, labels: int, *, is_spelled: bool = True) -> None:
        earlier, trail = self.found.labelled.get(path) or (0, self._follow(path))
        self.found.labelled[path] = earlier | labels, trail
        if labels:
            self.found.links |= trail.links
        # A link to a folder above it labels nothing new, or it would hide the whole project.
        if not labels or (trail.end != path and within(path, trail.end)) or trail.end.startswith("/dev/"):
            return
        if trail.links and is_spelled:
            key = next(iter(trail.links)), trail.end
            self._tree.led[key] = self._tree.led.get(key, 0) | labels
        if trail.links or not is_spelled:
            self._give(trail.end, labels)

    def _give(self, real: str, labels: int) -> None:
        before = self._given.get(real, 0)
        if not labels & ~before:
            return
        self._given[real] = labels = before | labels
        if os.path.lexists(real) and not os.path.islink(real):
            if labels & LABELS:
                self.found.extra[real] = self.found.extra.get(real, 0) | labels
            if not os.path.isdir(real):
                if labels & TOKENS and not labels & REPOSITORY and self._may_mask(real):
                    self._give(real, CLASSIFIED if self._tree.readings.of(real, holds_token) else 0)
            elif not labels & REPOSITORY and (inside(real, self.found.roots) or real.endswith("/hooks")):
                self._waiting.append((real, labels, 0, 0))

    def _may_mask(self, real: str) -> bool:
        """Commands get a repository's own settings by another way."""
        return inside(real, self.found.roots) and not repositories.is_git_folder(os.path.dirname(real))

    def _repository(self, top: str, *, bare: bool = False) -> None:
        for path, labels in repositories.obeyed(top, self._tree.readings, bare=bare):
            if path not in self.found.labelled or labels & ~self._given.get(path, 0):
                plain = os.path.normpath(path)
                is_same = ".." not in path or os.path.realpath(plain) == os.path.realpath(path)
                self._note(plain if is_same else path, labels, is_spelled=False)

    def _imports(self, file: str) -> None:
        waiting, seen = [file], {file}
        while waiting:
            for path in set(self._tree.readings.of(waiting.pop(), _imported_by)) - seen:
                seen.add(path)
                if not os.path.isdir(path) and not self._policy.resolve(path)[1] & CLASSIFIED:
                    waiting.append(path)
                    self._note(path, PROTECTED, is_spelled=False)

    def _dependencies(self) -> None:
        """What is no stranger's, though it lies in a dependency folder."""
        folders = self.found.dependency_folders
        for path in self._tree.tracked.below(folders, self._tree.readings):
            if labels := self._policy.labels_without_exemption(path) & CARRIED:
                self._note(path, labels, is_spelled=False)
        for folder in list(folders):
            for package in self._tree.readings.of(folder, shared_packages) if folder.endswith("-packages") else ():
                self._note(package, PROTECTED, is_spelled=False)
        self._waiting = [each for each in self._waiting if not inside(each[0], folders)]
        self._walk()

    def _originals(self) -> dict[str, int]:
        files = {trail.real: labels for labels, trail in self.found.labelled.values() if labels and trail.exists}
        for path in self._policy.own_files:
            files[path] = CLASSIFIED
            with suppress(OSError):
                files |= dict.fromkeys((os.path.join(path, name) for name in os.listdir(path)), CLASSIFIED)
        return {**dict.fromkeys(self.written, PRIVATE), **files}

    def _twins(self) -> None:
        originals = self._originals() | hardlinks.shared_with_plain(self._listings, self._policy.spelled_labels)
        linked = hardlinks.linked_among(originals)
        if any(labels & (CLASSIFIED | PRIVATE) for labels in linked.values()):
            self._waiting += [(folder, 0, 0, 0) for folder in self.found.dependency_folders]
            self._walk(everywhere=True)
        for path, labels in hardlinks.other_names(self._listings, linked):
            self.found.extra[path] = self.found.extra.get(path, 0) | labels
            if labels & CLASSIFIED:  # for what goes by names alone, as the history and the removal of a tree do
                self._given[path] = self._given.get(path, 0) | CLASSIFIED


def _imported_by(file: str) -> list[str]:
    """What `@docs/style.md` brings into a client's instructions, where it can bring in any file."""
    text = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", os.fsdecode(read_start(file)))
    names = dict.fromkeys(name.replace("\\ ", " ") for name in re.findall(r"(?<!\S)@((?:[\w~./-]|\\ )*\w)", text))
    paths = (os.path.join(os.path.dirname(file), os.path.expanduser(name)) for name in list(names)[:_MAX_IMPORTS])
    return [os.path.normpath(path) for path in paths if os.path.basename(path) not in _MANIFESTS]
