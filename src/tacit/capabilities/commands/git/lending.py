"""Decides which repositories a command gets, and keeps their private copies from one command to the next."""

from __future__ import annotations

import functools
import hashlib
import os
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from tacit.capabilities.commands.git import disk, layout, tools
from tacit.capabilities.commands.git.copy import PrivateCopy
from tacit.capabilities.commands.git.index import is_on_disk, read_index
from tacit.capabilities.commands.git.labels import Labels, Sight
from tacit.capabilities.commands.git.layout import Repository
from tacit.capabilities.commands.git.ledger import read_ledger, spelled
from tacit.capabilities.commands.git.loan import Loan, Mount
from tacit.capabilities.commands.git.program import Git
from tacit.capabilities.commands.git.settings import Settings, read_settings
from tacit.capabilities.commands.git.store import PrivateHistory, Store
from tacit.capabilities.commands.toolchain import host_path, search
from tacit.contracts.context import Context, Environment
from tacit.storage import open_lock, take_lock
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, join
from tacit.workspace.policy import PathPolicy
from tacit.workspace.project import Project
from tacit.workspace.trails import inside, upwards

_UNUSED_SECONDS = 14 * 86400  # after which a filtered store is deleted
_MAX_IDLE = 64


class Repositories:
    """The conversation's one: `environment.shared(Repositories)`."""

    def __init__(self, environment: Environment) -> None:
        self._environment, self._policy = environment, environment.shared(PathPolicy)
        self._program = search("git", host_path(self._policy.known_roots()))
        self.git = Git(self._program or "git")
        self.everywhere = Settings([], [], [])  # what holds for the user outside any repository
        self._lock = threading.RLock()
        self._idle: list[PrivateCopy] = []
        self._settings: dict[str, tuple[Settings, list[disk.Stamp | None]]] = {}
        self._labels: dict[Repository, tuple[object, Labels]] = {}
        self._user_files: dict[str, disk.Stamp | None] | None = None
        self._folders = 0

    def lend(self, loan: Loan, context: Context, tops: Iterable[str], bare: Iterable[str], *, names_git: bool) -> None:
        """`tops` are the folders with a `.git` that no running command has made, and `bare` other git folders."""
        sight, roots = loan.sight, loan.sight.roots
        in_sight = {each for each in tops if inside(each, roots) and sight.masked.isdisjoint(upwards(each))}
        # The whole history is worth a copy for a project, and for a narrower scope only if it is there to run git.
        starts = (root for root in roots if names_git or root in self._policy.roots)
        in_sight.update(filter(None, map(layout.top_around, starts)))
        hidden = {f"{top}/.git" for top in in_sight if inside(top, roots) and os.path.isdir(f"{top}/.git")}

        def add(copy: PrivateCopy | None) -> None:
            if copy:
                loan.copies.append(copy)
                loan.mounts += self._mounts(copy, loan.copies, loan.is_writable)

        if self._program:
            self._furnish(loan)
        for repository in layout.find_repositories(in_sight, self._policy.known_roots()):
            add(self._copy(context, repository, sight, names_git))
        for path in (each for each in bare if inside(each, roots) and sight.masked.isdisjoint(upwards(each))):
            if not any(inside(path, [each.repository.path]) or _tracks(each, f"{path}/HEAD") for each in loan.copies):
                hidden.add(path)
                add(self._copy(context, layout.as_bare(path), sight, names_git, is_bare=True))
        hidden = {os.path.realpath(each) for each in hidden} - {each.repository.path for each in loan.copies}
        loan.mounts += [Mount(None, each) for each in sorted(hidden) if inside(each, roots)]

    def accounts_for(self, path: str) -> bool:
        """Whether the real index has this file as it is, as after the user's own checkout."""
        top = layout.top_around(os.path.dirname(path)) if self._program else None
        for repository in layout.find_repositories([top] if top else [], self._policy.known_roots()):
            with suppress(OSError):
                algorithm = self._settings_of(repository).get("extensions.objectformat", "sha1")
                own = f"{repository.path}/{repository.checkouts[0].prefix}".rstrip("/")
                index = read_index(self.git, own, algorithm, (f"{repository.path}/objects",))
                files = [f"{path}/{name}" for name in disk.listing(path)] if os.path.isdir(path) else [path]
                withheld = read_ledger(repository.path).withheld
                return all(
                    (entry := index.get((name := os.path.relpath(each, top), 0)))
                    and spelled((name, entry.version)) not in withheld
                    and is_on_disk(each, entry.version, algorithm)
                    for each in files
                )
        return False

    def refresh(self, copy: PrivateCopy, sight: Sight) -> None:
        with self._lock:
            labels = self._labels_of(copy.repository, sight)
            if not copy.store.may_be_private and self._policy.labels(copy.repository.path) & PRIVATE:
                raise PrivateHistory
            if not copy.is_current(labels):
                ignored = disk.read(f"{self._folder}/user/ignore") or b""
                copy.fill(labels, self._settings_of(copy.repository), ignored)

    def take_back(self, copies: Collection[PrivateCopy]) -> None:
        with self._lock:
            self._idle += copies
            while len(self._idle) > max(_MAX_IDLE, len(copies)):
                disk.remove(self._idle.pop(0).folder)

    def close(self) -> None:
        if "_folder" in self.__dict__:
            disk.remove(self._folder)
            self._claim.close()

    @functools.cached_property
    def _home(self) -> str:
        return os.path.realpath(self._environment.shared(Project).make_state() / "git")

    @functools.cached_property
    def _folder(self) -> str:
        """This conversation's. Those of servers that were killed go now, with stores that nobody has used for long."""
        os.makedirs(self._home, exist_ok=True)
        with open_lock(f"{self._home}/lock") as tidying:
            take_lock(tidying, 60)
            for name in os.listdir(self._home):
                with suppress(OSError):
                    self._remove_if_unused(f"{self._home}/{name}")
            os.mkdir(folder := f"{self._home}/copies-{os.urandom(6).hex()}")
            self._claim = open_lock(f"{folder}/lock")
            take_lock(self._claim, 0)
        return folder

    def _remove_if_unused(self, path: str) -> None:
        name = os.path.basename(path)
        is_old = name.startswith("store-") and time.time() - os.stat(path).st_mtime > _UNUSED_SECONDS
        if is_old or name.startswith("copies-"):
            with open_lock(f"{path}/lock") as lock:
                if take_lock(lock, 0):
                    disk.remove(path)

    @functools.cached_property
    def _tools(self) -> str:
        return tools.make_tools(self.git, self._home)

    def _new_folder(self) -> str:
        with self._lock:
            self._folders += 1
            return f"{self._folder}/{self._folders}"

    def _furnish(self, loan: Loan) -> None:
        with self._lock:
            user = f"{self._folder}/user"
            if self._user_files is None or any(disk.stamp(path) != stamp for path, stamp in self._user_files.items()):
                self.everywhere = read_settings(self.git)
                sources = [*self.everywhere.files, *tools.write_user_files(user, self.everywhere, self._policy)]
                self._user_files = {path: disk.stamp(path) for path in sources}
            loan.mounts += [Mount(self._tools, f"{tools.INSIDE}/tools"), Mount(user, f"{tools.INSIDE}/user")]
        loan.mounts.append(Mount(loan.listen(self._new_folder()), f"{tools.INSIDE}/calls", True))
        if os.path.isfile("/etc/gitconfig"):  # it can hold a token too
            loan.mounts.append(Mount(f"{user}/config", os.path.realpath("/etc/gitconfig")))
        loan.env, loan.path = tools.environment(), f"{tools.INSIDE}/tools/bin"

    def _copy(
        self, context: Context, repository: Repository, sight: Sight, names_git: bool, *, is_bare: bool = False
    ) -> PrivateCopy | None:
        if not self._program or self._policy.labels(repository.path) & CLASSIFIED:
            return None
        try:
            if is_bare and not self._settings_of(repository).is_on("core.bare"):
                return None
            try:
                return self._filled(repository, sight, may_be_private=context.is_tainted())
            except PrivateHistory:
                if not names_git:
                    return None
                context.taint("running git in a repository whose history has private files")
                return self._filled(repository, sight, may_be_private=True)
        except OSError as error:
            if isinstance(error, PermissionError) and error.errno is None:
                raise
            context.tell(f"git: commands see no history in {repository.checkouts[0].top}: {error}")
            return None

    def _filled(self, repository: Repository, sight: Sight, *, may_be_private: bool) -> PrivateCopy:
        with self._lock:
            wanted = repository, sight.roots, may_be_private
            suited = (each for each in self._idle if (each.repository, each.roots, each.store.may_be_private) == wanted)
            if copy := next(suited, None):
                self._idle.remove(copy)
            else:
                store = self._store(repository, sight.roots, may_be_private)
                copy = PrivateCopy(self.git, self._new_folder(), repository, store, sight.roots)
            try:
                self.refresh(copy, sight)
            except BaseException:
                self._idle.append(copy)
                raise
            return copy

    def _store(self, repository: Repository, roots: Sequence[str], may_be_private: bool) -> Store:
        """Those who share a store must agree on what it hides."""
        library = self._environment.config.library_config
        narrowed = [] if all(inside(top, roots) for top, _ in repository.checkouts) else sorted(roots)
        algorithm = self._settings_of(repository).get("extensions.objectformat", "sha1")
        key = repository.path, algorithm, narrowed, library.classified_paths, library.private_paths, may_be_private
        folder = f"{self._home}/store-{hashlib.sha256(ascii((key, self._policy.roots)).encode()).hexdigest()[:16]}"
        os.makedirs(folder, exist_ok=True)
        os.utime(folder)
        return Store(self.git, folder, repository.path, algorithm, may_be_private=may_be_private)

    def _settings_of(self, repository: Repository) -> Settings:
        known = self._settings.get(own := f"{repository.path}/{repository.checkouts[0].prefix}")
        if known is None or known[1] != list(map(disk.stamp, known[0].files)):
            settings = read_settings(self.git.at(own.rstrip("/")), self.everywhere.entries)
            known = self._settings[own] = settings, list(map(disk.stamp, settings.files))
        return known[0]

    def _labels_of(self, repository: Repository, sight: Sight) -> Labels:
        """The same object for as long as it would give the same answers."""
        basis = sight, self._policy.labeller, self._policy.notice_taint()
        if (known := self._labels.get(repository)) is None or known[0] != basis:
            tops = [each.top for each in repository.checkouts]
            others = {os.path.dirname(repository.path), *layout.all_tops(repository.path).values()} - {*tops}
            elsewhere = [each for each in others if inside(each, self._policy.roots) and os.path.exists(f"{each}/.git")]
            known = self._labels[repository] = basis, Labels(self._policy, sight, tops, elsewhere)
        return known[1]

    def _mounts(self, copy: PrivateCopy, earlier: Sequence[PrivateCopy], writable: bool) -> list[Mount]:
        real, checkouts = copy.repository
        for outer in earlier[:-1]:
            if inside(real, [outer.repository.path]):  # a submodule's, whose place may be on a read-only mount
                with disk.folder_at(outer.folder + real[len(outer.repository.path) :], make=True):
                    pass
        for _, prefix in checkouts:  # what an earlier command had there
            disk.remove(f"{copy.folder}/{prefix}modules")
        mounts = [Mount(copy.store.shown, copy.store_inside), Mount(copy.folder, real, writable)]
        for number, (top, prefix) in enumerate(checkouts):
            if inside(top, copy.roots):
                continue
            if real != f"{top}/.git":
                disk.write(marker := f"{copy.folder}.{number}", os.fsencode(f"gitdir: {real}/{prefix}\n"))
                mounts.append(Mount(marker, f"{top}/.git"))
            # Without these, `git add .` would take in what the repository ignores.
            above = {each for root in copy.roots for each in upwards(os.path.dirname(root)) if inside(each, [top])}
            rules = (join(each, name) for each in sorted(above) for name in (".gitignore", ".gitattributes"))
            plain = (each for each in rules if not self._policy.labels(each) & (CLASSIFIED | PRIVATE))
            mounts += [Mount(each, each) for each in plain if os.path.isfile(each) and not os.path.islink(each)]
        return mounts


def _tracks(copy: PrivateCopy, path: str) -> bool:
    """A repository among a project's test data is no more than the files that it is made of."""
    return any(
        (os.path.relpath(path, top), 0) in copy.baseline.indexes[prefix] for top, prefix in copy.repository.checkouts
    )
