"""Classified reads and writes. All that can be refused is refused at the call, and the rest joins the queue."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from tacit.capabilities.filesystem.boundary import READ_CLASSIFIED, WRITE_CLASSIFIED, Scope
from tacit.capabilities.filesystem.encoding import decode, encode
from tacit.capabilities.filesystem.places import Place
from tacit.capabilities.filesystem.reading import read_all, read_bytes
from tacit.capabilities.filesystem.writing import replace, require_classified_write, require_writable
from tacit.contracts.context import Classified, Environment
from tacit.workspace.patterns import CLASSIFIED, within


class _Target:
    def __init__(self, real: str) -> None:
        self.real = real


class Queued:
    """The files that queued work will open, guarded by `Locks.changing`.

    They are held by path, and follow renames. A descriptor would miss an earlier write in the queue, and the
    number of open ones, like a rename refused while work is pending, would show how far the queue has got.
    """

    def __init__(self, environment: Environment) -> None:
        self.targets: set[_Target] = set()

    def add(self, real: str) -> _Target:
        target = _Target(real)
        self.targets.add(target)
        return target

    def moved(self, source: str, destination: str) -> None:
        for target in self.targets:
            if within(target.real, source):
                target.real = destination + target.real[len(source) :]


def read(scope: Scope, path: str, encoding: str, errors: str) -> Classified[str]:
    context, locks = scope.context, scope.locks
    queued = context.shared(Queued)
    with locks.changing, scope.locate(path, READ_CLASSIFIED) as place:
        place.regular()
        target = queued.add(place.real) if place.labels & CLASSIFIED else None
    if target is None:
        held = context.classify(read_bytes(scope, path))  # so that it counts towards the memory limit
        return context.later(lambda data: decode(scope, data, encoding, errors), held)

    def load() -> str:
        with locks.changing, Place.from_top(target.real) as place:
            descriptor = place.open_file()
        return decode(scope, read_all(descriptor, path), encoding, errors)

    def forget() -> None:
        with locks.changing:
            queued.targets.discard(target)

    try:
        return context.later(load)
    finally:
        context.finally_later(forget)


def write(scope: Scope, path: str, content: Classified[str], encoding: str, errors: str) -> None:
    context, locks = scope.context, scope.locks
    queued = context.shared(Queued)
    with scope.change(path, WRITE_CLASSIFIED) as place:
        _create_target(scope, place)
        locks.writes_secrets = True
        target = queued.add(place.real)
    stored = False

    def store(text: object) -> None:
        nonlocal stored
        if not isinstance(text, str | bytes):
            raise TypeError(f"{path} was not written: its content must be text, not {type(text).__name__}")
        data = encode(scope, text, encoding, errors) if isinstance(text, str) else text
        with locks.between_commands(context.time_left()), Place.from_top(target.real) as place, _unnoticed(place):
            locks.replacements += 1
            replace(place, [data], new_mode=0o600)
            stored = True

    def finish() -> None:
        if not stored:  # a command can read the folder's change time and inode numbers, which must move either way
            with (
                contextlib.suppress(OSError),
                locks.between_commands(context.time_left()),
                Place.from_top(target.real) as place,
                _unnoticed(place),
            ):
                locks.replacements += 1
                replace(place, [read_all(place.open_file(), path)])
        with locks.changing:
            queued.targets.discard(target)

    try:
        context.later(store, content, sink=True)
    finally:
        context.finally_later(finish)


def _create_target(scope: Scope, place: Place) -> None:
    """Whether the file exists must not depend on whether the value fails."""
    name = scope.relative(place.path)
    if not scope.policy.spelled_labels(place.real) & CLASSIFIED and not scope.tree.is_settled_secret(place.real):
        why = "is not classified"
        if place.labels & CLASSIFIED:
            why = "is classified only for what it holds, or by a link that is newer than this conversation"
        raise PermissionError(f"{name!r} {why}, so it cannot hold a classified value. Use a path in classifiedPaths.")
    require_classified_write(scope, place.path)
    if place.info is None:
        place.make_parents()
        os.close(place.open_file(os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    elif place.regular().st_nlink > 1:
        raise PermissionError(
            f"{name!r} has other hard links, which would keep the old secret in the plain. Ask the user to remove them."
        )
    require_writable(place)


@contextlib.contextmanager
def _unnoticed(place: Place) -> Iterator[None]:
    """Put back the folder's times, which would show whether and when the write happened."""
    if place.missing:
        place.existing()
    before = os.fstat(place.folder)
    try:
        yield
    finally:
        try:
            os.utime(".", ns=(before.st_atime_ns, before.st_mtime_ns), dir_fd=place.folder)
        except PermissionError:  # another user's folder can only be set to the present
            os.utime(".", dir_fd=place.folder)
