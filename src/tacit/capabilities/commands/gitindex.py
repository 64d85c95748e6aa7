"""Keeps git from taking a mask for a change.

Otherwise `git diff` would print the committed text of a classified file as deleted, and `git commit -a` would empty it.
The entries of masked files get the index's "assume unchanged" bit.
"""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tacit.capabilities.commands.paths import open_exactly

_ASSUME_UNCHANGED, _EXTENDED = 0x80, 0x40  # in the first byte of an entry's flags
_STAT_SIZE = 40


def marked_copy(git: str, masked: tuple[bytes, ...]) -> bytes | None:
    """The index for a command that cannot write it. None if it needs no change."""
    try:
        with _git_folder(git) as folder:
            index, changed = _with_bit(_read(folder), masked, True)
    except OSError:
        return None
    return index if changed else None


@contextmanager
def marked_in_place(git: str, masked: tuple[bytes, ...], reports: list[str]) -> Iterator[None]:
    """For a command that may write the index: git replaces it by renaming, which a mount would stop."""
    changed: tuple[bytes, ...] = ()
    with suppress(OSError):  # git is at work, or this is no repository
        changed = _rewrite(git, masked, True)
    try:
        yield
    finally:
        try:
            _rewrite(git, changed, False)
        except OSError as error:
            reports.append(
                f"git's index in {git} could not be put back ({error.strerror}): "
                f"run `git update-index --no-assume-unchanged` on {', '.join(map(os.fsdecode, masked))}"
            )


def _rewrite(git: str, paths: tuple[bytes, ...], on: bool) -> tuple[bytes, ...]:
    if not paths:
        return ()
    with _git_folder(git) as folder:
        if not _with_bit(_read(folder), paths, on)[1]:
            return ()
        with open(os.open("index.lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder), "wb") as lock:
            try:
                status = os.stat("index", dir_fd=folder)
                index, changed = _with_bit(_read(folder), paths, on)
                lock.write(index)
                lock.flush()
                os.utime(lock.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))  # git compares files with it
                os.rename("index.lock", "index", src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink("index.lock", dir_fd=folder)
                raise
    return changed


@contextmanager
def _git_folder(git: str) -> Iterator[int]:
    folder = open_exactly(git)
    try:
        yield folder
    finally:
        os.close(folder)


def _read(folder: int) -> bytes:
    with open(os.open("index", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        return file.read(2**28) or b""


@functools.lru_cache(maxsize=2)
def _with_bit(index: bytes, paths: tuple[bytes, ...], on: bool) -> tuple[bytes, tuple[bytes, ...]]:
    """The index with the bit set or cleared at and below `paths`, and the entries that this changed."""
    version = int.from_bytes(index[4:8])
    if index[:4] != b"DIRC" or version not in (2, 3, 4) or (version < 4 and not any(path in index for path in paths)):
        return index, ()
    digest = hashlib.sha256 if hashlib.sha256(index[:-32]).digest() == index[-32:] else hashlib.sha1
    size = digest().digest_size
    body, changed = bytearray(index[:-size]), []
    names, folders = set(paths), tuple(path + b"/" for path in paths)
    try:
        for flags, name in _entries(index, version, size):
            if (name in names or name.startswith(folders)) and bool(body[flags] & _ASSUME_UNCHANGED) != on:
                body[flags] ^= _ASSUME_UNCHANGED
                changed.append(name)
    except (IndexError, ValueError):
        return index, ()
    return bytes(body) + digest(body).digest(), tuple(changed)


def _entries(index: bytes, version: int, digest_size: int) -> Iterator[tuple[int, bytes]]:
    """Where each entry's flags are, and its path."""
    start, name = 12, b""
    for _ in range(int.from_bytes(index[8:12])):
        flags = start + _STAT_SIZE + digest_size
        at = flags + (4 if index[flags] & _EXTENDED else 2)
        dropped = len(name)
        if version == 4:  # a path is the one before it, less so many bytes, and then an ending
            dropped = index[at] & 0x7F
            while index[at] & 0x80 and dropped <= len(name):
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 0x7F
            at += 1
        end = index.index(b"\0", at)
        name = name[: len(name) - dropped] + index[at:end]
        if len(name) > 4096:
            raise ValueError("no path is this long")
        yield flags, name
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
