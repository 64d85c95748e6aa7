"""Listings. A walk holds paths, never descriptors, so it cannot be led into a folder that has moved."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG
from typing import NamedTuple

from tacit.capabilities.filesystem.boundary import MAX_PATH, PEEK, READ, Boundary
from tacit.workspace.globs import MAX_PATTERN, Glob, expand_braces, is_literal
from tacit.workspace.ignoring import MAX_IGNORE_BYTES, IgnoreFile
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PRIVATE_NAME, join, within
from tacit.workspace.policy import TEMPORARY_PREFIX

_Ignores = tuple[tuple[int, IgnoreFile], ...]  # innermost first, each with the length of its folder's path


class Found(NamedTuple):
    path: str
    real: str
    relative: str
    kind: int
    labels: int


def children(scope: Boundary, real: str) -> list[tuple[str, int]]:
    """The name and kind of all that a folder holds: S_IFREG, S_IFDIR, S_IFLNK or 0. The caller deals with policy."""
    with scope.reach(real) as place:
        descriptor = place.open_folder()
    try:
        with os.scandir(descriptor) as entries:
            return [
                (entry.name, S_IFREG if entry.is_file(follow_symlinks=False) else _other_kind(entry))
                for entry in entries
                if not entry.name.startswith(TEMPORARY_PREFIX)
            ]
    finally:
        os.close(descriptor)


def _other_kind(entry: os.DirEntry[str]) -> int:
    return S_IFLNK if entry.is_symlink() else S_IFDIR if entry.is_dir() else 0


def walk(scope: Boundary, top: str, wanted: Glob, *, skip_ignored: bool = False) -> Iterator[Found]:
    """The folders that may be listed below `top`, and the files whose names could be `wanted`.

    Entering a private folder taints. Showing a private name is left to `shown`.
    """
    with scope.locate(top, READ) as place:
        place.require_folder()
    has_private = scope.policy.has_private
    waiting = [(place.path, place.real, "", _ignores_above(scope, place.real) if skip_ignored else ())]
    while waiting:
        folder, real_folder, prefix, ignores = waiting.pop()
        scope.keep_time()
        try:
            if prefix and has_private and (scope.labels(folder) | scope.labels(real_folder)) & PRIVATE:
                scope.context.taint(f"listing {scope.relative(folder)}")
            found = children(scope, real_folder)
        except OSError:
            if not prefix:
                raise
            continue  # as pathlib does, pass over what cannot be read
        if skip_ignored and (".gitignore", S_IFREG) in found:
            ignores = _ignores_in(scope, real_folder) + ignores
        for count, (name, kind) in enumerate(found):
            if count & 63 == 63:
                scope.keep_time()
            if kind != S_IFDIR and not wanted.may_end_in(name + "/"):
                continue
            path, real = join(folder, name), join(real_folder, name)
            if len(real) > MAX_PATH or (skip_ignored and _is_ignored(real, name, kind, ignores)):
                continue
            labels = scope.labels(real) if path == real else scope.labels(real) | scope.labels(path)
            if kind == S_IFLNK and not within(scope.policy.resolve(real)[0], scope.root):
                continue
            yield Found(path, real, prefix + name, kind, labels)
            if kind == S_IFDIR and not labels & CLASSIFIED and wanted.reaches_into(prefix + name):
                waiting.append((path, real, f"{prefix}{name}/", ignores))


def shown(scope: Boundary, found: Found) -> str:
    if found.labels & PRIVATE_NAME:
        scope.context.taint(f"listing {scope.relative(found.path)}")
    return found.path


def list_folder(scope: Boundary, top: str) -> list[str]:
    return sorted(shown(scope, found) for found in walk(scope, top, Glob(["*"])))


def scan_folder(scope: Boundary, top: str) -> list[tuple[str, int]]:
    """Names and kinds, with the links that lead outside the root, so that a tree can be removed."""
    with scope.locate(top, READ) as place:
        place.require_folder()
    found = sorted(children(scope, place.real))
    for name, _ in found if scope.policy.has_private else ():
        if (scope.labels(join(top, name)) | scope.labels(join(place.real, name))) & PRIVATE_NAME:
            scope.context.taint(f"listing {scope.relative(join(top, name))}")
    return found


def glob(scope: Boundary, top: str, pattern: str, *, ignore_case: bool) -> list[str]:
    _check_glob(pattern)
    if not pattern or pattern.startswith("/"):
        raise ValueError(f"Unacceptable pattern: {pattern!r}. It must be relative, and not empty.")
    way, dots, rest = f"/{pattern}".rpartition("/../")
    if dots:
        if not is_literal(way):
            raise ValueError(f"Unacceptable pattern: {pattern!r}. No wildcard may come before '..'.")
        top, pattern = scope.spell(f"{top}{way}/.."), rest
    if kind_of(scope, top) != S_IFDIR:
        return []
    # To pathlib, "docs/**" includes docs.
    matcher = Glob([pattern], ignore_case=ignore_case)
    stem = pattern.rstrip("/").split("/")
    while stem and stem[-1] == "**" and stem.pop():
        pass
    folders = Glob(["/".join(stem)], ignore_case=ignore_case) if pattern.rstrip("/").endswith("**") else None
    paths = [] if stem else [top]
    for found in walk(scope, top, matcher):
        if found.kind != S_IFDIR and pattern.endswith("/"):
            continue
        if matcher.matches(found.relative) or (folders and found.kind == S_IFDIR and folders.matches(found.relative)):
            paths.append(shown(scope, found))
    return sorted(paths, key=lambda path: path.replace("/", "\0"))  # by components, as entries compare


def find(scope: Boundary, top: str, pattern: str, *, ignored: bool) -> list[str]:
    return sorted(shown(scope, found) for found in files(scope, top, pattern, ignored))


def kind_of(scope: Boundary, path: str, *, follow: bool = True) -> int | None:
    """The file type bits, or None if there is no such path."""
    try:
        place = scope.locate(path, PEEK, follow=follow)
    except OSError as error:
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            return None
        raise
    place.close()
    return None if place.info is None else S_IFMT(place.info.st_mode)


def files(scope: Boundary, top: str, pattern: str, ignored: bool) -> Iterator[Found]:
    matcher = name_or_path(pattern)
    for found in walk(scope, top, matcher, skip_ignored=not ignored):
        if found.kind == S_IFREG and matcher.matches(found.relative):
            yield found
        elif found.kind == S_IFLNK and matcher.matches(found.relative):
            with contextlib.suppress(PermissionError):
                if kind_of(scope, found.path) == S_IFREG:
                    yield found


def name_or_path(pattern: str) -> Glob:
    """A glob with no / matches the name, at any depth."""
    _check_glob(pattern)
    return Glob([each if "/" in each else f"**/{each}" for each in expand_braces(pattern)])


def matches(path: str, pattern: str, *, ignore_case: bool) -> bool:
    _check_glob(pattern)
    return Glob([pattern], ignore_case=ignore_case).matches(path.lstrip("/"))


def _check_glob(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN // 4:
        raise ValueError(f"a glob may be at most {MAX_PATTERN // 4} characters long")


def _is_ignored(real: str, name: str, kind: int, ignores: _Ignores) -> bool:
    if name == ".git":
        return True
    for start, file in ignores:
        if (verdict := file.verdict(real[start:], kind == S_IFDIR)) is not None:
            return verdict
    return False


def _ignores_above(scope: Boundary, real: str) -> _Ignores:
    ignores: _Ignores = ()
    while real != scope.anchor and not os.path.lexists(join(real, ".git")):
        real = os.path.dirname(real)
        ignores += _ignores_in(scope, real)
    return ignores


def _ignores_in(scope: Boundary, real_folder: str) -> _Ignores:
    real = join(real_folder, ".gitignore")
    try:
        with scope.locate_exactly(real) as place, open(place.open_file(), "rb") as file:
            content = file.read(MAX_IGNORE_BYTES + 1)
    except OSError:
        return ()
    if len(content) > MAX_IGNORE_BYTES:
        raise OSError(errno.EFBIG, "Too large to apply (over 1 MiB); pass ignored=True", real)
    return ((len(real) - len(".gitignore"), IgnoreFile(content, scope.keep_time)),)
