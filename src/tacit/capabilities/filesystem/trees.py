"""Reading a folder as one classified value. What is plain in it is read at the call, and the rest in the queue."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from typing import Any

from tacit.capabilities.filesystem import walking
from tacit.capabilities.filesystem.boundary import READ_CLASSIFIED, Boundary
from tacit.capabilities.filesystem.classified import Queued, Target, is_unwritten, memory_limit, read_settled
from tacit.capabilities.filesystem.paced import pace
from tacit.capabilities.filesystem.places import Place
from tacit.capabilities.filesystem.reading import read_bytes
from tacit.contracts.context import Classified
from tacit.workspace.globs import Glob
from tacit.workspace.patterns import CLASSIFIED, CLOSED, PRIVATE, join, within
from tacit.workspace.policy import TEMPORARY_PREFIX


def read_tree(scope: Boundary, top: str, pattern: str) -> Classified[Any]:
    context, queued, wanted = scope.context, scope.context.shared(Queued), walking.name_or_path(pattern)
    plain: dict[str, bytes] = {}
    secrets: list[tuple[str, str]] = []  # files and folders, by relative and real path
    room = memory_limit(context)
    with scope.locate(top, READ_CLASSIFIED) as place:
        place.existing()
        if not place.is_folder:
            raise NotADirectoryError(f"{scope.relative(top)!r} is no folder. Use read_classified_bytes for a file.")
    if place.labels & CLASSIFIED:
        secrets.append(("", place.real))
    for found in () if secrets else walking.walk(scope, top, wanted):
        is_folder = found.kind == stat.S_IFDIR
        if ".git" in found.relative.split("/") or found.labels & CLOSED or not found.kind:
            continue
        if found.labels & CLASSIFIED if is_folder else wanted.matches(found.relative):
            with scope.locate(found.path, READ_CLASSIFIED) as inner:
                is_file = inner.info is not None and stat.S_ISREG(inner.info.st_mode)
            if inner.labels & CLASSIFIED and (is_file or is_folder) and not inner.labels & CLOSED:
                secrets.append((found.relative, inner.real))
            elif is_file and not inner.labels & CLASSIFIED:
                plain[found.relative] = read_bytes(scope, found.path, room)
                room -= len(plain[found.relative])
    _taint_for(scope, top, [real for _, real in secrets])
    targets = [(relative, queued.add(real)) for relative, real in secrets]

    def load(tree: dict[str, bytes]) -> dict[str, bytes]:
        tree, left = dict(tree), room
        for name, descriptor in _open_secrets(scope, targets, wanted):
            data, info = read_settled(context, descriptor, top, left)
            if not is_unwritten(info):  # as when this very value is on its way there
                tree[name], left = data, left - len(data)
        return dict(sorted(tree.items()))

    def forget() -> None:
        for _, target in targets:
            queued.forget(target)

    places = [real for _, real in secrets]
    try:
        return context.later(load, context.classify(plain), places=places)
    finally:
        context.finally_later(forget, places=places)


def _taint_for(scope: Boundary, top: str, secrets: list[str]) -> None:
    """Now, and whatever the glob will match, which is classified."""
    found = scope.tree.scan(keep_time=scope.keep_time)
    private = [path for path, (labels, _) in found.labelled.items() if labels & PRIVATE]
    private += [path for path, labels in found.extra.items() if labels & PRIVATE]
    if any(within(path, secret) for path in private for secret in secrets):
        scope.context.taint(f"reading {scope.relative(top)}")


def _open_secrets(scope: Boundary, targets: list[tuple[str, Target]], wanted: Glob) -> Iterator[tuple[str, int]]:
    barred = CLOSED if scope.context.is_tainted() else CLOSED | PRIVATE  # it is too late to taint
    for start, target in targets:
        waiting = [(start, "")]
        while waiting:
            pace(scope.context, 0)
            relative, below = waiting.pop()
            real = target.real + below
            with Place.from_top(real) as place:
                is_link = place.is_link
            if is_link:
                real, labels = scope.policy.resolve(real)
                if not within(real, scope.root) or labels & barred or not os.path.isfile(real):
                    continue
            with Place.from_top(real) as place:
                if place.is_folder and (not relative or wanted.reaches_into(relative)):
                    names = [name for name in _names_in(place) if not scope.labels(join(real, name)) & CLOSED]
                    waiting += [(f"{relative}/{name}".lstrip("/"), f"{below}/{name}") for name in names]
                elif place.info and stat.S_ISREG(place.info.st_mode) and wanted.matches(relative):
                    yield relative, place.open_file()


def _names_in(place: Place) -> list[str]:
    descriptor = place.open_folder()
    try:
        return [name for name in os.listdir(descriptor) if name != ".git" and not name.startswith(TEMPORARY_PREFIX)]
    finally:
        os.close(descriptor)
