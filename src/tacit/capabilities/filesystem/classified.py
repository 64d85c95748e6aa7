"""Classified reads and writes. All that can be refused is refused at the call, and the rest joins the queue.

A write lands in place. So it makes no name and moves no folder's times, and the masks over the file hold.
"""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tacit.capabilities.filesystem.boundary import PROPOSE_UNREAD, READ_CLASSIFIED, WRITE_CLASSIFIED, Boundary
from tacit.capabilities.filesystem.changing import applying, asking, keep_private
from tacit.capabilities.filesystem.encoding import secret_bytes, secret_text
from tacit.capabilities.filesystem.paced import STEP, read_paced, write_paced
from tacit.capabilities.filesystem.places import Place
from tacit.capabilities.filesystem.reading import read_bytes
from tacit.capabilities.filesystem.replacing import require_writable
from tacit.capabilities.filesystem.reviews import secret_question, unreviewable
from tacit.capabilities.filesystem.turns import Turn, wait_for
from tacit.capabilities.filesystem.writing import require_classified_write
from tacit.contracts.context import Classified, Context, Environment
from tacit.contracts.questions import Question
from tacit.guest import wire
from tacit.workspace.excluding import keep_out_of_commits
from tacit.workspace.history import Recording
from tacit.workspace.history.versions import UNWRITTEN_NS
from tacit.workspace.patterns import CLASSIFIED, PROTECTED, within

_REVIEW_SECONDS = 1.0


class Target:
    def __init__(self, real: str) -> None:
        self.real = real


class Queued:
    """The files that queued work will open.

    They are held by path, and follow renames. The number of open descriptors, like a rename refused while work is
    pending, would show how far the queue has got.
    """

    def __init__(self, environment: Environment) -> None:
        self._targets: set[Target] = set()
        self._lock = threading.Lock()  # for one rename or one opening

    def add(self, real: str) -> Target:
        with self._lock:
            self._targets.add(target := Target(real))
        return target

    def forget(self, target: Target) -> None:
        with self._lock:
            self._targets.discard(target)

    def reach(self, target: Target) -> Place:
        with self._lock:
            return Place.from_top(target.real)

    @contextmanager
    def moving(self, source: str, destination: str) -> Iterator[None]:
        with self._lock:
            yield
            for target in self._targets:
                if within(target.real, source):
                    target.real = destination + target.real[len(source) :]


def memory_limit(context: Context) -> int:
    return context.config.memory_limit_mb << 20


def is_unwritten(info: os.stat_result) -> bool:
    return info.st_size == 0 and info.st_mtime_ns == UNWRITTEN_NS


def read(scope: Boundary, path: str, codec: tuple[str, str] | None) -> Classified[Any]:
    """Bytes, if there is no codec."""
    context, queued = scope.context, scope.context.shared(Queued)
    convert: Callable[[bytes], object] = (lambda data: secret_text(scope, data, *codec)) if codec else bytes
    with scope.locks.changing, scope.locate(path, READ_CLASSIFIED) as place:
        place.regular()
        target = queued.add(place.real) if place.labels & CLASSIFIED else None
    if target is None:  # now, since a plain change may follow. It counts towards the memory limit
        held = context.classify(read_bytes(scope, path, memory_limit(context)))
        return context.later(convert, held, places=()) if codec else held
    turn, real = context.for_snippet(Turn), target.real

    def load() -> object:
        turn.before_read(real)
        with queued.reach(target) as place:
            descriptor = place.open_file()
        data, info = read_settled(context, descriptor, path, memory_limit(context))
        turn.saw(real, info)
        if is_unwritten(info):
            raise ValueError(f"{path} was made for a classified value that failed, and has never been written")
        return convert(data)

    try:
        return context.later(load, places=[real])
    finally:
        context.finally_later(lambda: queued.forget(target), places=[real])


def read_settled(context: Context, descriptor: int, path: str, limit: int) -> tuple[bytes, os.stat_result]:
    """While no other server is rewriting it. Closes the descriptor."""
    try:
        wait_for(context, lambda: fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB))
        if (info := os.fstat(descriptor)).st_size > limit:
            raise MemoryError(f"{path} is past memoryLimitMb, which is {context.config.memory_limit_mb}")
        return read_paced(context, descriptor, info.st_size), info
    finally:
        os.close(descriptor)


def write(scope: Boundary, path: str, content: Classified[Any], encoding: str, errors: str) -> None:
    context, queued = scope.context, scope.context.shared(Queued)
    turn, recording = context.for_snippet(Turn), context.for_snippet(Recording)

    def as_bytes(value: object) -> bytes:
        if not isinstance(value, bytes | wire.Text):
            raise TypeError(f"its content must be text or bytes, not {type(value).__name__}")
        return value if isinstance(value, bytes) else secret_bytes(scope, value, encoding, errors)

    with scope.change(path, PROPOSE_UNREAD) as place:
        _require_fit(scope, place)
    if is_protected := bool(place.labels & PROTECTED):
        _require_review(scope, place, content, as_bytes)
    if place.real not in turn.settled:
        _keep_out_of_commits(scope, path, place.real, is_new=place.info is None)
    target = _make_target(scope, path, place.real, is_reviewed=is_protected)
    turn.will_write(real := target.real)

    def store(value: object) -> None:
        data = as_bytes(value)
        turn.before_write()
        with queued.reach(target) as place, open(place.open_file(os.O_WRONLY), "wb", buffering=0) as file:
            wait_for(context, lambda: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB))
            if (info := os.fstat(file.fileno())).st_nlink != 1:
                raise PermissionError("it has got other hard links, or has been removed")
            turn.require_as_seen(real, info)
            context.pace(min(info.st_size, STEP))
            try:
                with recording.rewriting(place.real):
                    write_paced(context, file.fileno(), data)
            finally:
                turn.saw(real, os.fstat(file.fileno()), if_seen=True)

    def finish() -> None:
        queued.forget(target)
        turn.has_written(real)

    try:
        for hide in list(scope.policy.before_secret):
            hide(real)
        recording.expect_write(real)
        context.later(store, content, sink=True, places=[real], raw=True)
    finally:
        context.finally_later(finish, places=[real])


def _require_fit(scope: Boundary, place: Place) -> None:
    name = scope.relative(place.path)
    if not scope.policy.spelled_labels(place.real) & CLASSIFIED and not scope.tree.is_settled_secret(place.real):
        why = "is not classified"
        if place.labels & CLASSIFIED:
            why = "is classified only for what it holds, or by a link that is newer than this conversation"
        raise PermissionError(f"{name!r} {why}, so it cannot hold a classified value. Use a path in classifiedPaths.")
    require_classified_write(scope, place.path)
    if place.info and place.regular().st_nlink > 1:
        raise PermissionError(
            f"{name!r} has other hard links, by which the secret could be read. Ask the user to remove them."
        )
    require_writable(place)


def _require_review(scope: Boundary, place: Place, content: Classified[Any], as_bytes: Callable[[Any], bytes]) -> None:
    """As `declassify` does, it asks after a fixed slot whatever the outcome, and every refusal looks the same."""
    context, name = scope.context, scope.relative(place.path)
    turn, questions = context.for_snippet(Turn), [unreviewable(name, "has failed, or is not computed yet")]

    def compare(value: object) -> None:
        old = b""
        if place.info:
            with Place.from_top(place.real) as now:
                old, info = read_settled(context, now.open_file(), place.path, memory_limit(context))
            turn.saw(place.real, info)  # so that the write fails if the file is no longer as it was shown
        questions.append(secret_question(name, old, as_bytes(value)))

    context.later(compare, content, places=[place.real], raw=True)
    context.run_classified_work(_REVIEW_SECONDS)
    try:
        context.confirm(questions[-1], "")
    except PermissionError:  # without the user's words, which may quote the value
        advice = "They approve it in their client, or in `tacit watch`."
        raise PermissionError(f"{name!r} is protected, and the user has not approved this value. {advice}") from None


def _keep_out_of_commits(scope: Boundary, path: str, real: str, *, is_new: bool) -> None:
    if reason := keep_out_of_commits(scope.policy, real, is_new=is_new):
        name = scope.relative(path)
        question = Question(
            "The agent wants to write a classified value where your next commit could publish it:",
            (f"{name}, which {reason}",),
            covers="`once` lets this snippet write that file.",
        )
        scope.context.confirm(question, f"{name!r} {reason}, so a commit could publish what is written there.")


@asking
def _make_target(scope: Boundary, path: str, real: str, *, is_reviewed: bool) -> Target:
    """Whether the file exists must not depend on whether the value fails."""
    with scope.change(path, PROPOSE_UNREAD if is_reviewed else WRITE_CLASSIFIED) as place:
        _require_fit(scope, place)
        place.needs_review &= not is_reviewed
        if place.real != real:
            raise PermissionError(f"{scope.relative(path)!r} has just been replaced by a link. Try again.")
        if place.info is None:
            with applying(scope, place):
                place.make_parents()
                with open(place.open_file(os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    os.utime(file.fileno(), ns=(UNWRITTEN_NS, UNWRITTEN_NS))
        else:  # every server watches for this, and stops a job of its own that has no mask over the file
            os.close(place.open_file(os.O_WRONLY))
            keep_private(scope, place)
        return scope.context.shared(Queued).add(place.real)
