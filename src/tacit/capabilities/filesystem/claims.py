"""The file policy for plugins, whose libraries open files by name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

from tacit.capabilities.filesystem.boundary import READ, WRITE, Boundary, refusal_of, requested_root
from tacit.capabilities.filesystem.changing import applying, asking
from tacit.capabilities.filesystem.replacing import require_writable
from tacit.contracts.context import Context, Environment
from tacit.contracts.forecast import Forecast, Refusal
from tacit.storage import file_stamp
from tacit.workspace.locks import Locks
from tacit.workspace.patterns import CLASSIFIED, PRIVATE
from tacit.workspace.policy import PathPolicy
from tacit.workspace.taint import TaintedFiles


@contextmanager
def claim_file(context: Context, path: str, *, write: bool = False) -> Iterator[str]:
    """Give the resolved path of a file, which need not exist, or raise PermissionError if policy forbids its use.

    A private file taints. With `write`, its folder is made. In the block, no FileSystem can change or move it.
    """
    policy = context.shared(PathPolicy)
    spelled, real = requested_root(context, path)
    context.require(_refusal(context, path, real, write))
    root = policy.covering_root(context, real, writable=write) or real
    with closing(Boundary(context, root, read_only=not write)) as scope, ExitStack() as held:
        yield _claim(scope, held, scope.spell(spelled), write)


@asking
def _claim(scope: Boundary, held: ExitStack, path: str, write: bool) -> str:
    locks = scope.locks
    with locks.changing, scope.locate(path, WRITE if write else READ) as place:
        if place.info and place.regular().st_nlink > 1 and write:
            raise PermissionError(f"{path!r} has other hard links, which a write would change too. Use a copy.")
        if write:
            require_writable(place)
            if place.real not in locks.claimed:  # the first claim's record covers those made inside it
                held.enter_context(applying(scope, place, leaves_data=False))
            place.make_parents()
            held.callback(_mark_if_changed, scope.context, place.real, file_stamp(place.real))
        locks.claimed.append(place.real)
    held.callback(locks.claimed.remove, place.real)
    return place.real


def _mark_if_changed(context: Context, real: str, before: object) -> None:
    if context.is_tainted() and file_stamp(real) not in (before, None):
        context.shared(TaintedFiles).add([real], edited=[real] if before else [])


def _refusal(environment: Environment, path: str, real: str, write: bool) -> Refusal | None:
    if environment.shared(PathPolicy).covering_root(environment, real, writable=write):
        return None
    return refusal_of(environment, path, os.path.dirname(real), writable=write)


def hold_commands(context: Context) -> AbstractContextManager[None]:
    """Wait until no command runs, and let none start in the block. One could swap a claimed file for a link."""
    return context.shared(Locks).commands_held(context.time_left())


def foresee_file(environment: Environment, path: object, *, write: bool = False) -> Forecast:
    """What `claim_file` will do with an argument of a call that has not run yet."""
    policy = environment.shared(PathPolicy)
    mode = "read and write" if write else "read-only"
    if not isinstance(path, str) or "\0" in path or len(path) > 1024:
        return Forecast((f"file: one chosen at run time ({mode})",), taints=None if policy.has_private else False)
    spelled, real = requested_root(environment, path)
    effects, labels = (f"file: {path} ({mode})",), policy.resolve(spelled)[1]
    if refusal := _refusal(environment, path, real, write):
        return Forecast(effects, (refusal,), taints=None if policy.has_private else False)
    return Forecast(effects, taints=bool(labels & PRIVATE) and (None if labels & CLASSIFIED else True))
