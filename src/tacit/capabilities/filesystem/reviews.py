"""Changes that the user reads first: to a protected file, or to a .gitignore that keeps a secret out of commits."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tacit.capabilities.filesystem.boundary import Boundary
from tacit.capabilities.filesystem.ignoring import MAX_IGNORE_BYTES, IgnoreFile
from tacit.capabilities.filesystem.places import Place
from tacit.contracts.questions import Question
from tacit.workspace.patterns import CLASSIFIED, CLOSED, PROTECTED, within
from tacit.workspace.trails import upwards

MAX_REVIEWED_BYTES = 2**18
_MAX_MATCHED_LINES = 3000  # difflib takes quadratic time at worst


class Edit(NamedTuple):
    path: str
    real: str
    action: str  # as the user reads it, such as "remove"
    old: bytes = b""
    new: bytes = b""
    is_protected: bool = True
    hides_old: bool = False


class Unreviewed(PermissionError):
    def __init__(self, denial: str, question: Question, edits: Sequence[Edit]) -> None:
        super().__init__(denial)
        self.question, self.edits = question, tuple(edits)


def edits_of(place: Place, action: str, new: bytes | None = None, *, appended: bool = False) -> list[Edit]:
    """Nothing, if the place needs no review. With no `new`, its content stays.

    Classified content is never read: even the time that a comparison takes would tell the model of it.
    """
    if not place.needs_review:
        return []
    old, is_hidden = b"", bool(place.labels & CLASSIFIED and place.info)
    if new is not None and place.info and stat.S_ISREG(place.info.st_mode) and not is_hidden:
        with open(place.open_file(), "rb") as file:
            old = file.read(MAX_IGNORE_BYTES + 1)
    new = (old if appended else b"") + (new or b"")
    return [Edit(place.path, place.real, action, old, new, bool(place.labels & PROTECTED), is_hidden)]


def require_review(scope: Boundary, place: Place, edits: Sequence[Edit]) -> None:
    name = scope.relative(place.path)
    if not edits:
        raise PermissionError(f"{name!r} is protected, so it cannot be changed in this way. Write it as a whole.")
    if all(edit in scope.approved for edit in edits):
        return
    items, shown = [], []
    for edit in edits:
        label = os.path.relpath(edit.real, scope.policy.start) if within(edit.real, scope.policy.start) else edit.real
        if edit.is_protected:
            items.append(
                f"{edit.action} {label}" + ", whose present content is classified and not shown" * edit.hides_old
            )
        elif exposed := _exposed_by(scope, edit):
            items.append(f"{edit.action} {label}, after which git would no longer ignore the classified {exposed}")
        else:
            continue
        shown.append((label, edit))
    if not shown:
        return
    name = scope.relative(shown[0][1].path)
    denial = f"{name!r} is protected (protectedPaths), so it changes only if the user approves the change."
    if not shown[0][1].is_protected:
        denial = f"{name!r} keeps a classified file out of commits, so this change needs the user's approval."
    if sum(len(edit.old) + len(edit.new) for _, edit in shown) > 2 * MAX_REVIEWED_BYTES:
        raise PermissionError(f"{denial} This one is too long to review. Show the user the change, for them to make.")
    question = Question(
        "The agent wants to change what takes effect outside the sandbox:",
        tuple(items),
        detail="\n".join(line for label, edit in shown for line in _diff(label, edit)),
        covers="`once` applies exactly this change, and nothing else.",
    )
    raise Unreviewed(denial, question, edits)


def _diff(label: str, edit: Edit) -> Iterator[str]:
    import difflib

    old, new = (_lines(content) for content in (edit.old, edit.new))
    if max(len(old), len(new)) <= _MAX_MATCHED_LINES:
        yield from difflib.unified_diff(old, new, f"a/{label}", f"b/{label}", lineterm="")
    else:
        yield from (f"--- a/{label}", f"+++ b/{label}", *(f"-{line}" for line in old), *(f"+{line}" for line in new))


def _lines(content: bytes) -> list[str]:
    *lines, last = content.decode(errors="backslashreplace").split("\n")
    return [*lines, f"{last}\n\\ No newline at end of file"] if last else lines


def _exposed_by(scope: Boundary, edit: Edit) -> str | None:
    """A classified file that this .gitignore would stop ignoring, or take back from those that others ignore."""
    folder = os.path.dirname(edit.real)
    found = scope.tree.scan(keep_time=scope.keep_time)
    labelled = (trail.real for labels, trail in found.labelled.values() if labels & CLASSIFIED and trail.exists)
    secrets = [real for real in labelled if within(real, folder) and not scope.labels(real) & CLOSED]
    if not secrets:
        return None
    from tacit.workspace.tracked import tracked_files

    old, new = (IgnoreFile(content[:MAX_IGNORE_BYTES], scope.keep_time) for content in (edit.old, edit.new))
    changed = [
        real
        for real in secrets
        # The names in a classified folder must not decide a question, so "*" stands for them all.
        for path in [f"{real}/*" if os.path.isdir(real) else real]
        for before, after in [(_verdict(old, path, folder), _verdict(new, path, folder))]
        if before != after and not after and (before or after is False)
    ]
    exposed = sorted(set(changed).difference(tracked_files(folder))) if changed else []
    return os.path.relpath(exposed[0], folder) if exposed else None


def _verdict(file: IgnoreFile, real: str, folder: str) -> bool | None:
    """What the file says of a path, by way of the folders above it too."""
    steps = [each for each in upwards(real) if within(each, folder) and each != folder]
    verdicts = [file.verdict(os.path.relpath(each, folder), each != real) for each in steps]
    return True if True in verdicts else False if False in verdicts else None
