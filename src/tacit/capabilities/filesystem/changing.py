"""The one way by which a plain change reaches the disk: the user's yes if it needs one, then taint, then the history.

No question is asked under the project's lock. An operation that needs an answer raises, is asked for, and starts again,
so what it finally applies is exactly what was shown, to the file as it was shown.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Concatenate, ParamSpec, TypeVar

from tacit.capabilities.filesystem.boundary import Boundary
from tacit.capabilities.filesystem.places import Place
from tacit.capabilities.filesystem.reviews import Edit, Unreviewed, require_review
from tacit.workspace.history import NotKept, Recording
from tacit.workspace.patterns import fold
from tacit.workspace.repositories import PARTS, makes_git_folder, parts_in
from tacit.workspace.taint import TaintedFiles

P = ParamSpec("P")
T = TypeVar("T")


def asking(operation: Callable[Concatenate[Boundary, P], T]) -> Callable[Concatenate[Boundary, P], T]:
    """For an operation that is called with no lock held, and has changed nothing when it raises for an answer."""

    @functools.wraps(operation)
    def run(scope: Boundary, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        granted = set()
        try:
            while True:
                try:
                    return operation(scope, *arguments, **keywords)
                except Unreviewed as wanted:
                    scope.context.confirm(wanted.question, str(wanted))
                    scope.approved = wanted.edits
                    scope.reviewed.update(edit.real for edit in wanted.edits)
                except NotKept as error:
                    if error.refusal in granted:
                        raise
                    scope.context.require(error.refusal)
                    granted.add(error.refusal)
        finally:
            scope.approved = ()

    return run


@contextmanager
def applying(scope: Boundary, place: Place, edits: Sequence[Edit] = (), *, leaves_data: bool = True) -> Iterator[None]:
    """Around a change to a place from `Boundary.change`. If that `needs_review`, `edits` say what will happen."""
    if edits or place.needs_review:
        require_review(scope, place, edits)
    _require_no_repository(scope, place)
    if leaves_data:
        keep_private(scope, place)
    with scope.context.for_snippet(Recording).changing(place.real):
        yield


@contextmanager
def moving(scope: Boundary, source: Place, target: Place) -> Iterator[None]:
    _require_no_repository(scope, target)
    keep_private(scope, target)
    with scope.context.for_snippet(Recording).moving(source.real, target.real):
        yield


def keep_private(scope: Boundary, place: Place) -> None:
    """Before a tainted conversation writes there."""
    if scope.context.is_tainted():
        scope.context.shared(TaintedFiles).add([_first_made(place)], edited=[place.real] if place.info else [])


def _first_made(place: Place) -> str:
    """The place, or the outermost folder that is missing on the way to it."""
    return place.real.rsplit("/", len(place.missing))[0]


def _require_no_repository(scope: Boundary, place: Place) -> None:
    folder, _, name = _first_made(place).rpartition("/")
    if place.info is None and fold(name) in PARTS and makes_git_folder(parts_in(folder or "/") | {fold(name)}):
        raise PermissionError(
            f"{scope.relative(place.path)!r} is protected: with it git would take its folder for a repository, and "
            "obey the settings there. Choose another name."
        )
