"""Finds what a command's commits and index would do to files that it cannot write, and puts that to the user."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tacit.capabilities.commands.git import objects
from tacit.capabilities.commands.git.index import LINK, SUBMODULE, Version, is_on_disk, is_safe_path
from tacit.capabilities.commands.git.intake import Intake
from tacit.capabilities.commands.git.labels import GUARDED, MASKED, OUTSIDE, Labels
from tacit.capabilities.commands.git.ledger import Ledger, spelled
from tacit.capabilities.commands.git.objects import Change
from tacit.capabilities.commands.git.program import Git, GitError
from tacit.workspace.patterns import CLASSIFIED, CLOSED, join
from tacit.workspace.trails import inside

_MAX_LISTED = 40


@dataclass
class Review:
    intake: Intake
    labels: Labels
    ledger: Ledger
    own: Collection[str]  # the tips of the user's own history, which needs no review
    made: Collection[str]  # the protected paths that the command has made

    def doubtful(self, tips: Collection[str], staged: Collection[Change], heads: Collection[str]) -> list[Change]:
        """The changes that need the user's yes. `heads` are those of `tips` that an index may take entries from.

        GitError if masked content is put at a plain path, which no honest work needs.
        """
        self._approved = set(self.ledger.approved)
        git, commits = self.intake.seen, [each for each, kind in self.intake.made.items() if kind == "commit"]
        fresh = objects.commits(git, [*tips, *commits], self.own)
        authored = set(objects.changes(git, (each for each in fresh if each in self.intake.made)))
        fetched = set(objects.changes(git, (each for each in fresh if each not in self.intake.made)))
        if unsafe := next((path for path, _ in (*staged, *fetched) if not is_safe_path(path)), None):
            raise GitError(f"{unsafe[:200]!r} is no path for a repository")
        entries = set(filter(self._is_notable, staged))
        for head in heads if entries else ():
            files = objects.files_of(git, head)
            entries = {(path, version) for path, version in entries if files.get(path) != version}
        left = {each for each in (*authored, *fetched, *entries) if self._is_notable(each) and not self._is_there(each)}
        left -= objects.changes_to(git, {path for path, _ in left}, self.own)
        if exposing := next((each for each in left - fetched if self.exposes(each)), None):
            raise GitError(f"{exposing[0][:200]!r} would get the content of a masked file, which must stay masked")
        return sorted((each for each in left if self.is_guarded(each)), key=spelled)

    def is_guarded(self, change: Change) -> bool:
        path, version = change
        if self.labels.in_history(path) & GUARDED:
            return not _is_note(path) or bool(self.labels.in_history(path) & GUARDED & ~OUTSIDE)
        return version is not None and self.labels.could_redirect(path, is_link=version.mode == LINK)

    def exposes(self, change: Change) -> bool:
        path, version = change
        return version is not None and self.intake.hides(version.id) and not self.labels.in_history(path) & MASKED

    def _is_notable(self, change: Change) -> bool:
        return (self.is_guarded(change) or self.exposes(change)) and spelled(change) not in self._approved

    def _is_there(self, change: Change) -> bool:
        """Whether a working tree has it already, as when the user has edited the file or approved an edit."""
        path, version = change
        if self.labels.in_history(path) & MASKED:
            return False  # the answer would tell of a secret
        if not self.labels.in_history(path) & GUARDED and not self.exposes(change):
            return False
        places = (join(top, path) for top in self.labels.tops)
        return any(not inside(each, self.made) and is_on_disk(each, version, self.intake.algorithm) for each in places)


def _is_note(path: str) -> bool:
    """`git notes` commits files that are named after commits, and that no checkout writes."""
    return len(name := path.replace("/", "")) in (40, 64) and not name.strip("0123456789abcdef")


def listed(changes: Iterable[Change], labels: Labels) -> list[str]:
    lines = {}
    for path, version in changes:
        each = labels.in_history(path)
        kind = "classified" if each & CLASSIFIED else "outside the root" if each & OUTSIDE else "protected"
        kind = "Tacit's own" if each & CLOSED else kind
        lines[path] = f"{'change' if version else 'delete'} {path} ({kind})"
    more = len(lines) - _MAX_LISTED
    return sorted(lines.values())[:_MAX_LISTED] + [f"and {more} more"] * (more > 0)


def as_diff(git: Git, changes: Collection[Change], before: dict[str, Version]) -> str:
    """`git` has stand-ins for masked blobs, so this quotes no secret."""
    versions = [*(version for _, version in changes), *(before.get(path) for path, _ in changes)]
    blobs = git.contents({each.id for each in versions if each and each.mode != SUBMODULE})

    def lines(version: Version | None) -> list[str]:
        content = blobs.get(version.id, version.id.encode()) if version else b""
        return content.decode(errors="replace").splitlines()

    parts: list[str] = []
    for path, version in changes:
        old = before.get(path)
        if version and version.mode != (old.mode if old else 0o100644):
            parts.append(f"mode of {path}: {version.mode:o}")
        parts += difflib.unified_diff(lines(old), lines(version), f"a/{path}", f"b/{path}", lineterm="")
    return "\n".join(parts)
