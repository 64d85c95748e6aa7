"""Undoes what no mount can prevent: a protected path that a command made, and a link that it changed."""

from __future__ import annotations

import itertools
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tacit.capabilities.commands.paths import inside, open_exactly, upwards
from tacit.capabilities.commands.survey import Findings, Surveyor
from tacit.contracts.context import Environment
from tacit.workspace.locks import Locks
from tacit.workspace.patterns import CLASSIFIED, PROTECTED, join, within
from tacit.workspace.policy import TEMPORARY_PREFIX, PathPolicy

_SUFFIX = ".set-aside"
_PLAIN_ROUNDS = 3  # setting one path aside can uncover another inside it


class Sweeper:
    """The conversation's one: `environment.shared(Sweeper)`."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._policy, self._surveyor = environment.shared(PathPolicy), environment.shared(Surveyor)
        self._lock = threading.Lock()
        self._running = 0
        self._before = Findings()

    @contextmanager
    def watching(self, root: str, reports: list[str]) -> Iterator[None]:
        """Around a command that can write below `root`, from before its survey until its last process is gone."""
        with self._lock:
            # Commands that overlap share one starting point, or each would take what the other made for the user's.
            if not self._running:
                self._before = self._surveyor.survey()
            elif not inside(root, self._before.roots):  # it has been granted since
                self._before.extend(self._surveyor.survey())
            self._running += 1
        try:
            yield
        finally:
            try:
                with self._lock, self._environment.shared(Locks).changing:
                    reports += self._sweep(root)
            finally:
                with self._lock:
                    self._running -= 1
            for report in reports:
                self._environment.warn(f"after a command, {report}")

    def settled_folders(self) -> set[str]:
        """Those that no running command can have made or moved, for they hold what was labelled before any began."""
        with self._lock:
            before = self._before
            held = {folder for labels, trail in before.labelled.values() if labels for folder in trail.folders}
            return held.union(*map(upwards, (*before.extra, *before.opaque)))

    def _sweep(self, root: str) -> Iterator[str]:
        yield from self._restore_links(root)
        opened: set[str] = set()
        for round_number in itertools.count():
            after = self._surveyor.survey()
            closed = {
                folder for folder in after.opaque - self._before.opaque if within(folder, root) and _is_commands(folder)
            }
            for folder in closed - opened:
                _open_up(folder)
            made = {**dict.fromkeys(closed & opened, "could not be searched"), **self._newly_made(after, root)}
            if not made and not closed:
                return
            if round_number > 1000:
                raise PermissionError(f"protected paths keep appearing below {root}. Tell the user.")
            opened |= closed
            for path, reason in sorted(made.items(), reverse=True):
                holds_secrets = any(
                    labels & CLASSIFIED and within(trail.real, path) for labels, trail in after.labelled.values()
                )
                is_plain = round_number < _PLAIN_ROUNDS and path not in closed and not holds_secrets
                if outcome := self._set_aside(path, plainly=is_plain):
                    yield f"{path} {reason}, so it was {outcome}"

    def _restore_links(self, root: str) -> Iterator[str]:
        for link, text in self._before.links.items():
            if within(link, root) and _text_of(link) != text:
                outcome = self._set_aside(link, plainly=False)
                try:
                    with _folder_of(link) as folder:
                        os.symlink(text, os.path.basename(link), dir_fd=folder)
                except (FileNotFoundError, NotADirectoryError, PermissionError):
                    continue  # its folder is gone, so it led to nothing labelled: that would have been pinned
                replaced = f", and what had replaced it was {outcome}" if outcome else ""
                yield f"the link {link} may not be changed, so it was put back{replaced}"

    def _newly_made(self, after: Findings, root: str) -> dict[str, str]:
        before, made = self._before, {}
        old_links = before.idle_links | before.links
        for spelling, (labels, trail) in after.labelled.items():
            if not labels & (CLASSIFIED | PROTECTED) or f"/{TEMPORARY_PREFIX}" in spelling:
                continue
            reason = "is protected" if labels & PROTECTED else "is classified"
            new_links = [link for link, text in trail.links.items() if old_links.get(link) != text]
            if link := next((link for link in new_links if within(link, root)), None):
                made[link] = reason if link == spelling else f"leads to {spelling}, which {reason}"
            elif not trail.exists or (spelling in before.labelled and before.labelled[spelling][1].exists):
                continue
            elif within(trail.real, root) and (labels & PROTECTED or not self._may_keep(trail.real)):
                made[trail.real] = reason
        return made

    def _may_keep(self, classified: str) -> bool:
        """A new classified file is harmless unless it has a second name, by which a later secret could be read."""
        below = (join(folder, name) for folder, folders, files in os.walk(classified) for name in (*folders, *files))
        try:
            return self._environment.config.library_config.classified_write and all(
                stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)
                for status in map(os.lstat, itertools.chain([classified], below))
            )
        except (OSError, RecursionError):
            return False

    def _set_aside(self, path: str, *, plainly: bool) -> str | None:
        """What became of it, or None if nothing was there. A name that is not plain is classified and protected."""
        parent, name = os.path.split(path)
        if not os.path.lexists(path):
            return None
        with _folder_of(path) as folder:
            if (text := _text_of(path)) is not None:
                os.unlink(name, dir_fd=folder)
                return f"removed (it was a link to {text})"
            stem = os.fsdecode(os.fsencode(name)[:200])
            for number in itertools.count(1):
                new = stem + _SUFFIX + (f"-{number}" if number > 1 else "")
                if not plainly or self._policy.labels(join(parent, new)) & (CLASSIFIED | PROTECTED):
                    new = TEMPORARY_PREFIX + new
                if not os.path.lexists(join(parent, new)):
                    break
            os.rename(name, new, src_dir_fd=folder, dst_dir_fd=folder)
        return f"set aside as {new}"


@contextmanager
def _folder_of(path: str) -> Iterator[int]:
    """The folder that holds a path, writable even if the command has made it read-only."""
    folder = open_exactly(os.path.dirname(path))
    handle, mode = f"/proc/self/fd/{folder}", stat.S_IMODE(os.fstat(folder).st_mode)
    is_locked = not os.access(handle, os.W_OK | os.X_OK)
    try:
        if is_locked:
            os.chmod(handle, mode | stat.S_IRWXU)
        yield folder
    finally:
        if is_locked:
            os.chmod(handle, mode | stat.S_IRUSR | stat.S_IXUSR)
        os.close(folder)


def _is_commands(folder: str) -> bool:
    """Whether a command can have made it, and it has not been set aside yet."""
    try:
        return f"/{TEMPORARY_PREFIX}" not in folder and os.lstat(folder).st_uid == os.geteuid()
    except OSError:
        return False


def _open_up(folder: str) -> None:
    """A folder that a command has closed could hide anything."""
    try:
        descriptor = open_exactly(folder)
    except OSError:
        return
    try:
        os.chmod(f"/proc/self/fd/{descriptor}", stat.S_IMODE(os.fstat(descriptor).st_mode) | stat.S_IRWXU)
    finally:
        os.close(descriptor)


def _text_of(link: str) -> str | None:
    try:
        return os.readlink(link)
    except OSError:
        return None
