"""Changes that the user reads first: to a protected file, or to a .gitignore that keeps a secret out of commits."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from tacit.capabilities.filesystem.boundary import Boundary
from tacit.capabilities.filesystem.places import Place
from tacit.contracts.questions import Question
from tacit.workspace.excluding import exposed_by
from tacit.workspace.hunks import unified
from tacit.workspace.ignoring import MAX_IGNORE_BYTES
from tacit.workspace.patterns import CLASSIFIED, PROTECTED, within

MAX_REVIEWED_BYTES = 2**18
_MAX_MATCHED_LINES = 3000
_TITLE = "The agent wants to change what takes effect outside the sandbox:"
_COVERS = "`once` applies exactly this change, and nothing else."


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
        elif exposed := exposed_by(scope.context, edit.real, edit.old, edit.new, scope.keep_time):
            items.append(f"{edit.action} {label}, after which git would no longer ignore the classified {exposed}")
        else:
            continue
        shown.append((label, edit))
    if not shown:
        return
    name = scope.relative(shown[0][1].path)
    denial = f"{name!r} is protected (protectedPaths)."
    if not shown[0][1].is_protected:
        denial = f"{name!r} keeps a classified file out of commits."
    if sum(len(edit.old) + len(edit.new) for _, edit in shown) > 2 * MAX_REVIEWED_BYTES:
        raise PermissionError(f"{denial} This one is too long to review. Show the user the change, for them to make.")
    detail = "\n".join(filter(None, (_diff(label, edit.old, edit.new) for label, edit in shown)))
    raise Unreviewed(denial, Question(_TITLE, tuple(items), detail=detail, covers=_COVERS), edits)


def secret_question(name: str, old: bytes, new: bytes) -> Question:
    """For a classified value on its way to a protected file. Call it in queued work, where its time does not show."""
    if len(old) + len(new) > 2 * MAX_REVIEWED_BYTES:
        return unreviewable(name, "is too long to review")
    return Question(_TITLE, (f"write {name}",), ("once", "no"), _diff(name, old, new), _COVERS, is_classified=True)


def unreviewable(name: str, why: str) -> Question:
    """It is asked all the same, so that the model cannot tell this from a no."""
    return Question(_TITLE, (f"write {name}, with a classified value that {why}",), ("no",), is_classified=True)


def _diff(label: str, old: bytes, new: bytes) -> str:
    return "\n".join(unified(old, new, f"a/{label}", f"b/{label}", _MAX_MATCHED_LINES))
