"""The file policy for plugins, whose libraries open files by name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from tacit.capabilities.filesystem.boundary import READ, WRITE, Scope, outside_roots, requested_root
from tacit.capabilities.filesystem.writing import require_writable
from tacit.contracts.context import Context, Environment
from tacit.contracts.forecast import Forecast, Grant, Refusal
from tacit.workspace.locks import Locks
from tacit.workspace.patterns import CLASSIFIED, PRIVATE
from tacit.workspace.policy import PathPolicy


@contextmanager
def claim_file(context: Context, path: str, *, write: bool = False) -> Iterator[str]:
    """Give the resolved path of a file, which need not exist, or raise PermissionError if policy forbids its use.

    A private file taints. With `write`, its folder is made. In the block, no FileSystem can change or move it.
    """
    policy, locks = context.shared(PathPolicy), context.shared(Locks)
    spelled, real = requested_root(context, path)
    root = policy.covering_root(context, real, writable=write)
    if root is None:
        raise PermissionError(". ".join(outside_roots(context, path, real)))
    with closing(Scope(context, root, read_only=not write)) as scope, locks.changing:
        with scope.locate(scope.spell(spelled), WRITE if write else READ) as place:
            if place.info and place.regular().st_nlink > 1 and write:
                raise PermissionError(f"{path!r} has other hard links, which a write would change too. Use a copy.")
            if write:
                require_writable(place)
                place.make_parents()
        locks.claimed.append(place.real)
    try:
        yield place.real
    finally:
        with locks.changing:
            locks.claimed.remove(place.real)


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
    if policy.covering_root(environment, real, writable=write):
        return Forecast(effects, taints=bool(labels & PRIVATE) and (None if labels & CLASSIFIED else True))
    folder = os.path.dirname(real)
    grant = Grant("root" if write else "read-root", folder, f"{mode.removesuffix('-only')} files below {folder}")
    refusal = Refusal(*outside_roots(environment, path, real), grant if os.path.isdir(folder) else None)
    return Forecast(effects, (refusal,), taints=None if policy.has_private else False)
