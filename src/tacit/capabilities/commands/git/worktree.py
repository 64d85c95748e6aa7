"""Writes the masked and protected files that a command's checkout had to leave out."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Collection
from typing import NamedTuple

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.index import (
    LINK,
    PROGRAM,
    SKIP_WORKTREE,
    SUBMODULE,
    Entry,
    Index,
    Version,
    is_on_disk,
    version_on_disk,
)
from tacit.capabilities.commands.git.labels import GUARDED, MASKED, Labels
from tacit.capabilities.commands.git.program import Git
from tacit.capabilities.commands.git.store import STAND_IN
from tacit.workspace.history import Recording
from tacit.workspace.patterns import join
from tacit.workspace.trails import inside

_POINTER = re.compile(rb"version https://\S+\noid sha256:((..)(..)[0-9a-f]{60})\n")


class Lag(NamedTuple):
    """A file that is behind its entry in the index."""

    real: str
    path: str
    labels: int
    version: Version | None
    is_edited: bool  # it does not hold the old entry either, so writing it would lose something


def lagging(
    top: str, before: Index, after: Index, labels: Labels, made: Collection[str], git_dir: str, algorithm: str
) -> list[Lag]:
    """`git_dir` is the command's, where its `git` has noted the entries that were changed without their files."""
    noted = os.fsdecode(disk.read(f"{git_dir}info/tacit-index-only") or b"").split("\0")
    left_alone = {each.partition("\t")[2] for each in noted}
    found = []
    for path in sorted({path for (path, _), _ in before.items() ^ after.items()} - left_alone):
        was, now = (index.get((path, 0)) or index.get((path, 2)) for index in (before, after))  # of a conflict, ours
        old, new = (entry.version if entry else None for entry in (was, now))
        if old == new or not (each := labels.at(top, path)) & GUARDED:
            continue
        if SUBMODULE in (old and old.mode, new and new.mode) or (was and was.flags & SKIP_WORKTREE):
            continue
        if inside(real := join(top, path), made) or (new and holds_stand_in(real, new)):
            found.append(Lag(real, path, each, new, False))
        elif not is_on_disk(real, new, algorithm):
            is_edited = not is_on_disk(real, old, algorithm) and not (was and _is_fresh(real, was))
            found.append(Lag(real, path, each, new, is_edited))
    return found


def bring_in_line(git: Git, lags: Collection[Lag], top: str, repository: str, labels: Labels, kept: Recording) -> None:
    """`git` reads the real store."""
    blobs = git.contents({each.version.id for each in lags if each.version})
    for lag in sorted(lags, key=lambda each: each.version is not None):  # a folder may take a file's place
        if lag.version and lag.version.id not in blobs:
            continue
        if lag.version and lag.labels & MASKED:
            for protect in list(labels.policy.before_secret):
                protect(lag.real)
        has_crlf = b"\r\n" in (disk.read(lag.real) or b"")[:4096] and lag.version and b"\r" not in blobs[lag.version.id]
        with kept.changing(lag.real):
            if lag.version is None:
                disk.remove(lag.real)
                disk.remove_empty_folders(lag.real, top)
                continue
            content, mode = blobs[lag.version.id], 0o777 if lag.version.mode == PROGRAM else 0o666
            if (earlier := version_on_disk(lag.real, "sha1")) and earlier.mode != LINK:
                mode &= os.lstat(lag.real).st_mode | 0o100  # a secret that others could not read stays so
            if lag.version.mode == LINK:
                disk.link(lag.real, os.fsdecode(content))
            elif (large := _large_file(repository, content)) is not None:
                disk.copy(large, lag.real, mode=mode)
            else:
                disk.write(lag.real, content.replace(b"\n", b"\r\n") if has_crlf else content, mode=mode)


def holds_stand_in(real: str, version: Version) -> bool:
    text = STAND_IN.format(version.id).encode()
    return (stamp := disk.stamp(real)) is not None and stamp[3] == len(text) and disk.read(real) == text


def _is_fresh(real: str, entry: Entry) -> bool:
    """Whether the file is as git last saw it. Its content can differ from the blob by a filter, as with LFS."""
    stamp, (seconds, nanoseconds, size) = disk.stamp(real), struct.unpack(">II28xI", entry.stat)
    return stamp is not None and size > 0 and (stamp[0], stamp[3] % 2**32) == (seconds * 10**9 + nanoseconds, size)


def _large_file(repository: str, content: bytes) -> str | None:
    if pointer := _POINTER.match(content):
        path = os.path.realpath(f"{repository}/lfs/objects/" + b"/".join(pointer.group(2, 3, 1)).decode())
        return path if os.path.isfile(path) else None
    return None
