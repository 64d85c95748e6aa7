"""Finds what no mount can prevent: a protected path that a command made, and a labelled link that it changed."""

from __future__ import annotations

import itertools
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from tacit.capabilities.commands.guard import GIT_FOLDER_PARTS, Guard
from tacit.capabilities.commands.paths import link_text, open_up, read_settings, status_of
from tacit.contracts.context import Environment
from tacit.workspace.excluding import exposed_by, keep_out_of_commits
from tacit.workspace.patterns import CLASSIFIED, PROTECTED, join
from tacit.workspace.policy import PathPolicy
from tacit.workspace.scan import Findings
from tacit.workspace.trails import inside


def keep_secrets_ignored(
    environment: Environment, after: Findings, is_new: Callable[[str], bool], ignore_files: dict[str, bytes]
) -> dict[str, str]:
    """Keep secrets out of the user's next `git add -A`. Returns each .gitignore that has to go for that, with why."""
    policy, undone, weakened = environment.shared(PathPolicy), {}, []
    for path, old in ignore_files.items():
        if (new := read_settings(path).encode()) == old:
            continue
        # A line that is dropped can be made up for in info/exclude, and one that starts with `!` cannot.
        if secret := exposed_by(environment, path, old, b"\n".join([old, new])):
            undone[path] = f"would let {secret}, which is classified, into the next commit"
        elif exposed_by(environment, path, old, new):
            weakened.append(os.path.dirname(path))
    for labels, trail in after.labelled.values():
        is_secret = labels & CLASSIFIED and trail.exists and inside(trail.real, after.roots)
        if is_secret and (inside(trail.real, weakened) or (not labels & PROTECTED and is_new(trail.real))):
            keep_out_of_commits(policy, trail.real, is_new=True)
    return undone


class Leftovers:
    """`before` is the scan from which the command started. `is_users` vouches for a path that it may have made."""

    def __init__(
        self,
        roots: tuple[str, ...],
        guard: Guard,
        before: Findings,
        is_users: Callable[[str], bool],
        *,
        keeps_secrets: bool,
    ) -> None:
        self._roots, self._guard, self._before = roots, guard, before
        self._is_users, self._keeps_secrets = is_users, keeps_secrets
        self.spared: set[str] = set()

    def changed_links(self) -> dict[str, str]:
        """With the text that each had."""
        links = self._before.links.items()
        return {link: text for link, text in links if link_text(link) != text and self._is_commands(link)}

    def open_closed_folders(self, after: Findings) -> bool:
        """A folder that the command has closed could hide anything. True if there is more to be seen now."""
        opened = False
        for folder in self._unsearched(after):
            if (status := status_of(folder)) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                with suppress(OSError):
                    open_up(folder)
                    opened = True
        return opened

    def made(self, after: Findings) -> dict[str, str]:
        """Each path that has to go, with the reason."""
        before = self._before
        made = {folder: "cannot be searched" for folder in self._unsearched(after) if self._is_commands(folder)}
        for folder in after.git_folders:
            made |= self._of_git_folder(folder)
        doomed = [folder for folder in after.git_folders if folder in map(os.path.dirname, made)]
        old_links = before.idle_links | before.links
        for spelling, (labels, trail) in after.labelled.items():
            if not labels & (CLASSIFIED | PROTECTED) or inside(spelling, doomed):  # those labels may go with HEAD
                continue
            reason = "is protected (a write with fs asks the user)" if labels & PROTECTED else "is classified"
            new_links = (link for link, text in trail.links.items() if old_links.get(link) != text)
            if link := next(filter(self._is_commands, new_links), None):
                made[link] = reason if link == spelling else f"leads to {spelling}, which {reason}"
            elif (
                not trail.exists
                or trail.real in after.git_folders
                or (self._guard.is_blind and self._was_there(spelling))
            ):
                continue
            elif self._is_commands(trail.real) and (labels & PROTECTED or not self._may_stay(trail.real)):
                made[trail.real] = reason
        return {path: reason for path, reason in made.items() if not inside(os.path.dirname(path), made)}

    def _of_git_folder(self, folder: str) -> dict[str, str]:
        if folder in self._before.git_folders or inside(folder, self._before.git_folders):
            return {}
        parts = (path for name in GIT_FOLDER_PARTS if os.path.lexists(path := join(folder, name)))
        if part := next(
            (path for path in parts if inside(path, self._roots) and self._guard.may_have_changed(path)), None
        ):
            return {part: "would make git take its folder for a repository, and obey the settings there"}
        return {}

    def _was_there(self, spelling: str) -> bool:
        return spelling in self._before.labelled and self._before.labelled[spelling][1].exists

    def _unsearched(self, after: Findings) -> list[str]:
        new = (folder for folder in after.opaque - self._before.opaque if inside(folder, self._roots))
        return [folder for folder in new if (status := status_of(folder)) and status.st_uid == os.geteuid()]

    def _is_commands(self, path: str) -> bool:
        if path in self._roots or not inside(path, self._roots) or not self._guard.may_have_made(path):
            return False
        if self._is_users(path):
            self.spared.add(path)
        return path not in self.spared

    def _may_stay(self, classified: str) -> bool:
        """A new classified file is harmless unless it has a second name, by which a later secret could be read."""
        below = (join(folder, name) for folder, folders, files in os.walk(classified) for name in (*folders, *files))
        try:
            return self._keeps_secrets and all(
                stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)
                for status in map(os.lstat, itertools.chain([classified], below))
            )
        except (OSError, RecursionError):
            return False
