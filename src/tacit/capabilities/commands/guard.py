"""Follows the tree for one running command: has a secret come into its sight, and which changes can be its own?

Masks are mounts, and a mount covers only what was there. A file that is saved by a rename is a new file.

The kernel does not say who made a change. But each of the command's calls waits for us first, and we catch up with the
events before we let one through. So a change that came while none of its calls was under way is someone else's.
"""

from __future__ import annotations

import os
import stat
from collections import Counter
from contextlib import suppress

from tacit.capabilities.commands.abandoned import MadeList
from tacit.capabilities.commands.confined import Confined
from tacit.capabilities.commands.linux import file_clock
from tacit.capabilities.commands.paths import Identity, identity_of, status_of
from tacit.capabilities.commands.supervisor import Call
from tacit.capabilities.commands.view import Access, View
from tacit.capabilities.commands.watcher import CREATED, DELETED, MOVED_IN, MOVED_OUT, OPENED, WRITTEN, Watcher
from tacit.contracts.context import Environment
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PROTECTED, REPOSITORY, TOKENS
from tacit.workspace.policy import TEMPORARY_PREFIX, PathPolicy
from tacit.workspace.repositories import is_git_folder
from tacit.workspace.trails import inside, upwards

GIT_FOLDER_PARTS = ("HEAD", "objects", "refs", "commondir")


class Guard:
    """Make it before the scan, and `arm` it with the view. The watcher's lock covers all of its state."""

    def __init__(self, environment: Environment, roots: tuple[str, ...], *, is_agents: bool = True) -> None:
        self._policy, self._watcher = environment.shared(PathPolicy), environment.shared(Watcher)
        self._roots, self.is_agents, self._made_list = roots, is_agents, MadeList(environment)
        self.process: Confined | None = None
        self.sees_no_calls = False
        self.is_blind = False  # whether any change may be the command's: for that reason, or as events were lost
        self.exposed: str | None = None  # the secret that came into sight
        self.private: str | None = None  # and a private path that did
        self.trouble: OSError | None = None
        self.started_ns = self.safe_until_ns = file_clock()
        self._stand_ins: dict[str, str] = {}  # from the file that is shown, to the path that it masks
        self.masks_opened: set[str] = set()
        self.has_left_something = False  # whether it may have made a protected path
        self.saw_changes = False  # by anyone
        self.is_outdated = False  # whether a new sandbox would have other mounts
        self._view: View | None = None
        self._early: list[tuple[str, int, str]] = []
        self._under_way: dict[int, Call] = {}  # by thread
        self._made: set[str] = set()  # or removed, while a call was under way
        self._opened: set[str] = set()  # likewise
        self._mounted: dict[str, Access] = {}
        self._covered: dict[Identity, Access] = {}
        self._handles: list[int] = []  # so that no new file gets the number of one that is covered
        self._own_secrets: Counter[str] = Counter()  # made by the agent's commands, with how often each is open
        self._to_cover: dict[str, bool] = {}
        with self._watcher.lock:
            self._watcher.drain()
            self._watcher.listeners.append(self)

    def arm(self, view: View) -> None:
        roots = self._roots
        with self._watcher.lock:
            for path, access in view.mounts.items():
                if access is not view.unlabelled_access(path) or (path not in roots and inside(path, roots)):
                    self._remember(path, access)
            self._view = view
            for event in self._early:
                self.notice(*event)

    def follow(self, process: Confined, stand_ins: dict[str, str]) -> None:
        """The command starts now."""
        with self._watcher.lock:
            self.process, self._stand_ins = process, stand_ins
            self._watcher.drain()

    def stop(self) -> None:
        """When the last process is gone."""
        with self._watcher.lock:
            if self in self._watcher.listeners:
                self.process = None
                self._watcher.drain()
                self._watcher.listeners.remove(self)

    def close(self) -> None:
        self.stop()
        self._made_list.clear()
        while self._handles:
            os.close(self._handles.pop())

    def catch_up(self) -> bool:
        """Whether all is well. What was read from the command before this call may then be passed on."""
        self._watcher.drain()
        return not (self.exposed or self.trouble)

    def admit(self, call: Call) -> bool:
        with self._watcher.lock:
            if is_well := self.catch_up():
                self._under_way[call.thread] = call
            return is_well

    @property
    def has_made_secrets(self) -> bool:
        return bool(self._own_secrets)

    def has_calls_under_way(self) -> bool:
        return bool(self._under_way)

    def retire_calls(self) -> None:
        over = [call for call in list(self._under_way.values()) if call.is_over()]
        with self._watcher.lock:
            self._watcher.drain()
            for call in over:
                if self._under_way.get(call.thread) is call:
                    del self._under_way[call.thread]

    def may_have_made(self, path: str) -> bool:
        """Or removed. What was under a mount, it cannot have moved."""
        if "/.git/" in path:  # which is not watched. Someone else's is covered before any call goes on
            path = path.partition("/.git/")[0] + "/.git"
        if identity_of(path) in self._covered or (self._mount_at(path) and path not in self._made):
            return False
        if self.is_blind or path in self._made:
            return True
        if self._watcher.is_watched(os.path.dirname(path)):
            return False
        status = status_of(path)
        return not self._made.isdisjoint(upwards(path)) or not status or status.st_ctime_ns >= self.started_ns

    def is_anothers(self, path: str) -> bool:
        """Whether a command that is still running may have made it."""
        with self._watcher.lock:
            self._watcher.drain()
            return any(path in each._made for each in self._watcher.listeners)

    def may_have_changed(self, path: str) -> bool:
        return path in self._opened or self.may_have_made(path)

    def suspects(self) -> set[str]:
        with self._watcher.lock:
            return self._made | self._opened

    def forget_changes(self) -> None:
        """For a job, whose changes so far have been settled. It may still hold open what it has opened."""
        with self._watcher.lock:
            self._made.clear()
            self._made_list.clear()
            self.saw_changes, self.is_blind = False, self.sees_no_calls
            self.started_ns, self.has_left_something = file_clock(), False

    def is_mounted(self, path: str) -> bool:
        """Whether a mount keeps the command from removing it."""
        with self._watcher.lock:
            return bool(self._view and path in self._view.pins) or self._mount_at(path) is not None

    def is_unmasked(self, path: str) -> bool:
        view = self._view
        return bool(view and view.unlabelled_access(path) is not Access.ABSENT and not self._is_masked(path))

    def expose(self, path: str) -> None:
        if not self.exposed:
            self.exposed = path
            # A file that was saved by a rename has been there, under another name, since it was written.
            if (status := status_of(path)) and status.st_mtime_ns >= self.started_ns:
                self.safe_until_ns = min(self.safe_until_ns, status.st_mtime_ns)
        if self.process:
            self.process.kill()

    def cover(self, path: str, *, empty: bool = False) -> None:
        """Protect someone else's new path from the running command."""
        if self.process and (status := status_of(path)) and not stat.S_ISLNK(status.st_mode):
            with suppress(FileNotFoundError, ProcessLookupError):
                self.process.cover(path, empty=(empty := empty and stat.S_ISDIR(status.st_mode)))
                self._remember(path, Access.MASKED if empty else Access.READ)

    def notice(self, path: str, kind: int, cause: str) -> None:
        """`cause` is the path that the kernel named: `path` itself, or the folder that it came with."""
        self.saw_changes |= kind != OPENED
        if self._view is None:
            self._early.append((path, kind, cause))
        elif kind == OPENED:
            self._notice_opening(path)
        elif kind in (DELETED, MOVED_OUT):
            self._own_secrets.pop(path, None)
            was_mounted = self._mounted.pop(path, None)
            (self._made.add if self._under_way and not was_mounted else self._made.discard)(path)
        elif (access := self._view.unlabelled_access(path)) is not Access.ABSENT:
            self._notice_content(path, kind, cause, access)

    def lose_track(self, error: OSError | None) -> None:
        """Events were lost. With no `error`, every path is about to be reported as MOVED_IN."""
        self.is_blind = self.is_blind or bool(self._under_way)
        self.trouble = self.trouble or error
        if error and self.process:
            self.process.kill()

    def caught_up(self, time_ns: int) -> None:
        """Every event from before this time has been reported."""
        if not (self.exposed or self.trouble):
            self.safe_until_ns = time_ns
        while self._to_cover and self.process:
            path = min(self._to_cover)
            empty = self._to_cover.pop(path)
            try:
                if not self._mount_at(path):
                    self.cover(path, empty=empty)
            except OSError as error:
                self.lose_track(PermissionError(f"{path} is new, and could not be protected from it ({error})"))

    def is_naming(self, path: str, *, opening: bool = False) -> bool:
        return any(path in call.paths and (call.opens or not opening) for call in self._under_way.values())

    def _notice_opening(self, path: str) -> None:
        if self._under_way:
            self._opened.add(path)
        if path in self._stand_ins:
            self.masks_opened.add(self._stand_ins[path])
        elif path in self._own_secrets and self._is_agents(path, opening=True):
            self._own_secrets[path] += 1

    def _notice_content(self, path: str, kind: int, cause: str, access: Access) -> None:
        folder, _, name = path.rpartition("/")
        if name.startswith(TEMPORARY_PREFIX) and not self.is_naming(cause):
            return  # the broker's own, which holds nothing classified
        moved = None
        if kind != WRITTEN:
            replaces = self._mounted.pop(path, None)  # which no command can do to a mount point
            moved = self._covered.get(identity_of(path) or (0, 0))
            if moved and (kind == MOVED_IN or replaces):
                self._mounted[path] = moved
            is_suspect = self.is_naming(cause) or (bool(self._under_way) and not replaces and not moved)
            (self._made.add if is_suspect and not self._mount_at(folder) else self._made.discard)(path)
        self._policy.notice_taint()
        labels = self._policy.labels(path) | CLASSIFIED * (moved is Access.MASKED)  # or a new hard link to a secret
        if labels & TOKENS and not labels & REPOSITORY and kind != CREATED and self._policy.holds_token(path):
            labels |= CLASSIFIED
        if name in GIT_FOLDER_PARTS and path in self._made and is_git_folder(folder):
            self._notice_leftover(path, cause)
        if not labels & (CLASSIFIED | PROTECTED | PRIVATE) or self._is_masked(path):
            return
        if labels & CLASSIFIED and os.path.islink(path) and self._is_masked(os.path.realpath(path)):
            labels &= ~CLASSIFIED
        if labels & CLASSIFIED or (labels & PRIVATE and self._view and self._view.hides_private):
            self._notice_secret(path, kind, cause)
        if labels & PRIVATE and not self.is_naming(cause):
            self.private = self.private or path
        if labels & PROTECTED and kind != WRITTEN and path not in self._mounted:
            self.is_outdated = True
            if path in self._made:
                self._notice_leftover(path, cause)
            elif access is Access.WRITE or name == ".git":
                self._to_cover[path] = name == ".git"

    def _notice_leftover(self, path: str, cause: str) -> None:
        self.has_left_something = True
        if self.is_naming(cause):
            self._made_list.add(path)

    def _notice_secret(self, path: str, kind: int, cause: str) -> None:
        self.is_outdated = True
        if kind == WRITTEN and self._own_secrets[path] > 0:
            self._own_secrets[path] -= 1
        elif self._is_agents(cause, opening=kind == WRITTEN):
            self._own_secrets[path] = 0
        else:
            self.expose(path)

    def _is_agents(self, path: str, *, opening: bool) -> bool:
        """Whether this command, or another of the agent's, is making it. It then holds nothing new to the agent."""
        guards = (each for each in self._watcher.listeners if each is self or each.is_agents)
        return any(each.is_naming(path, opening=opening) for each in guards)

    def _is_masked(self, path: str) -> bool:
        return self._mount_at(path) is Access.MASKED

    def _mount_at(self, path: str) -> Access | None:
        access = next((self._mounted[each] for each in upwards(path) if each in self._mounted), None)
        return None if access is Access.WRITE else access

    def _remember(self, path: str, access: Access) -> None:
        with suppress(OSError):
            self._handles.append(handle := os.open(path, os.O_PATH | os.O_NOFOLLOW))
            status = os.fstat(handle)
            self._covered[status.st_dev, status.st_ino] = self._mounted[path] = access
