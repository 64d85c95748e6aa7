"""What a scan keeps of one folder, for as long as the folder stays the same."""

from __future__ import annotations

import os
import stat
from array import array
from functools import cache

from tacit.workspace.patterns import CLASSIFIED, CLOSED, PRIVATE, PROTECTED, REPOSITORY, TOKENS, fold, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.repositories import PARTS, makes_git_folder
from tacit.workspace.stamps import stamp_of
from tacit.workspace.tokens import is_settings_name
from tacit.workspace.trails import inside

LABELS = CLASSIFIED | PROTECTED | PRIVATE
CARRIED = LABELS | CLOSED | REPOSITORY | TOKENS  # what a link passes on to its target
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_MAX_PATH = 3000  # in bytes. Deeper down, the kernel might refuse the path of a mask
_INSTRUCTIONS = ("claude", "agents", "gemini", "qwen")


class Listing:
    """`given` are labels that the folder has beyond its spelling's. OSError if it cannot be searched."""

    def __init__(self, policy: PathPolicy, folder: str, status: os.stat_result, given: int) -> None:
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(folder)
        if len(os.fsencode(folder)) > _MAX_PATH or not _can_search(folder, status):
            raise PermissionError(folder)
        self.stamp = stamp_of(status)
        labeller = policy.labeller
        self.labels = own = labeller.labels(folder) & CARRIED | given
        self.folders: list[str] = []
        self.notable: list[tuple[str, int]] = []  # labelled unlike the folder, or a labelled link
        links: list[str] = []
        self.unusable: list[str] = []  # sockets, pipes, and in /etc what not everyone may read
        self.settings: list[str] = []  # files that could hold a token
        self.instructions: list[str] = []  # files that could import others
        self.inodes = array("Q")
        self.is_repository = False
        is_system = within(folder, "/etc") and not inside(folder, policy.known_roots())
        parts, folder_name = set(), fold(os.path.basename(folder))
        with os.scandir(folder) as entries:
            for entry in entries:
                name, path = fold(entry.name), entry.path
                labels = labeller.labels(path) & CARRIED | given if labeller.may_match(name, folder_name) else own
                is_notable = (labels ^ own) & LABELS
                if name in PARTS:
                    parts.add(name)
                if entry.is_symlink():
                    # One that stays among its like, as in a project that is all private, adds nothing.
                    is_notable |= labels and labels & ~labeller.labels(os.path.realpath(path))
                    if not labels & CLASSIFIED:
                        links.append(path)
                elif is_system and not entry.stat().st_mode & stat.S_IROTH:
                    self.unusable.append(path)
                elif entry.is_file():
                    self.inodes.append(entry.inode())
                elif not entry.is_dir():
                    self.unusable.append(path)
                elif path not in _KERNEL_FOLDERS and name != ".git":
                    self.folders.append(path)
                if labels:
                    self.is_repository |= name == ".git"
                    if labels & (TOKENS | CLASSIFIED) == TOKENS and is_settings_name(name) and not entry.is_dir():
                        self.settings.append(path)
                    if labels & PROTECTED and name.endswith(".md") and name.startswith(_INSTRUCTIONS):
                        self.instructions.append(path)
                if is_notable:
                    self.notable.append((path, labels))
        self.is_git_folder = makes_git_folder(parts)
        # The links that a pattern with a `/` could pass through. Nobody asks that of the system's many.
        self.leading = cache(lambda: [link for link in links if policy.rules_through(link)])


def _can_search(folder: str, status: os.stat_result) -> bool:
    if os.geteuid() == 0:  # a command has none of root's power over other users' folders
        return status.st_uid == 0 or bool(status.st_mode & stat.S_IXOTH)
    return os.access(folder, os.R_OK | os.X_OK)
