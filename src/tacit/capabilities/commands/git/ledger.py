"""What Tacit remembers about a repository. It is kept in the real git folder, so that it moves with it."""

from __future__ import annotations

import msgspec
from msgspec import Struct, field

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.objects import Change
from tacit.capabilities.commands.git.program import GitError

FILE = "tacit/ledger.json"
_VERSION = 1
_MAX_APPROVALS = 5000


class Ledger(Struct):
    version: int = _VERSION
    is_adopted: bool = False  # a command made it, so its branches are not the user's own
    secret: set[str] = field(default_factory=set)  # blobs that were masked where it was cloned from
    approved: list[str] = field(default_factory=list)  # changes to guarded paths
    withheld: set[str] = field(default_factory=set)  # changes that the index has, and the working tree must not
    users_files: set[str] = field(default_factory=set)  # guarded before a command made a checkout around them
    added_urls: set[str] = field(default_factory=set)  # remotes that a command named, which get no login of the user's
    pushed_urls: set[str] = field(default_factory=set)  # to which the user has allowed a push
    removed: dict[str, list[str]] = field(default_factory=dict)  # settings that once said where a push goes
    settings: dict[str, list[str]] = field(default_factory=dict)  # a command's, which hold only for commands

    def approve(self, changes: list[Change]) -> None:
        self.approved = [*self.approved, *map(spelled, changes)][-max(_MAX_APPROVALS, len(changes)) :]


def spelled(change: Change) -> str:
    path, version = change
    return f"{version.mode:o} {version.id} {path!a}" if version else ascii(path)


def read_ledger(git_dir: str) -> Ledger:
    if (data := disk.read(f"{git_dir}/{FILE}")) is None:
        return Ledger()
    try:
        if (ledger := msgspec.json.decode(data, type=Ledger)).version == _VERSION:
            return ledger
    except ValueError:
        pass
    raise GitError(f"{git_dir}/{FILE} is damaged, or from a later Tacit. The user can delete it")


def write_ledger(git_dir: str, ledger: Ledger) -> None:
    if ledger != read_ledger(git_dir):
        disk.write(f"{git_dir}/{FILE}", msgspec.json.encode(ledger), mode=0o600)
