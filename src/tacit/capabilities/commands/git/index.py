"""Reads and writes git's index. Only the entries are kept.

The extensions are caches that git trusts: a forged one would make the user's next commit differ from the entries.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import struct
import sys
import tempfile

from msgspec import Struct

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.program import Git, GitError, make_repository

FILE, PROGRAM, LINK, SUBMODULE = 0o100644, 0o100755, 0o120000, 0o160000
# The two flag words of an entry, as one number.
ASSUME_UNCHANGED, SKIP_WORKTREE, INTENT_TO_ADD = 0x8000, 0x4000 << 16, 0x2000 << 16
_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_EXTENDED, _STAT_SIZE = 0x4000, 40
_UNSAFE_PATH = re.compile(r"(^|/)(\.{0,2}|\.git[. ]*|git~1)(/|\Z)", re.IGNORECASE)


class Version(Struct, frozen=True, gc=False):
    """What a path holds."""

    mode: int
    id: str


class Entry(Struct, frozen=True, gc=False):
    version: Version
    flags: int = 0
    stat: bytes = bytes(_STAT_SIZE)  # with zeros, git looks at the file's content

    def is_like(self, other: Entry | None) -> bool:
        return other is not None and self.version == other.version and self.flags == other.flags


Index = dict[tuple[str, int], Entry]  # by path and stage


class _NeedsGit(Exception):
    """The index is split, sparse or compressed."""


def read_index(git: Git, git_dir: str, algorithm: str, objects: tuple[str, ...]) -> Index:
    """`objects` are the folders with the trees that a sparse index names. The result may be shared."""
    data = disk.read(f"{git_dir}/index")
    try:
        try:
            return _parse(data, algorithm) if data else {}
        except _NeedsGit:
            return _parse(_made_whole(git, git_dir, algorithm, objects), algorithm)
    except (ValueError, IndexError, struct.error, _NeedsGit):
        raise GitError("the index is damaged") from None


def is_safe_path(path: str) -> bool:
    """Git checks this when it adds an entry, and not when it writes the entry's file."""
    return not _UNSAFE_PATH.search(path)


def encode_index(index: Index, algorithm: str) -> bytes:
    parts: list[bytes] = []
    version = 2
    for name, stage, entry in sorted([(path.encode(*_CODEC), stage, entry) for (path, stage), entry in index.items()]):
        flags, stat = entry.flags, entry.stat
        word = flags & ASSUME_UNCHANGED | stage << 12 | min(len(name), 0xFFF)
        if flags >> 16:
            words, version = struct.pack(">HH", word | _EXTENDED, flags >> 16), 3
        else:
            words = word.to_bytes(2)
        record = stat[:24] + entry.version.mode.to_bytes(4) + stat[28:] + bytes.fromhex(entry.version.id) + words + name
        parts += record, bytes(8 - len(record) % 8)
    body = struct.pack(">4sII", b"DIRC", version, len(index)) + b"".join(parts)
    return body + hashlib.new(algorithm, body).digest()


def blob_id(content: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, b"blob %d\0" % len(content) + content).hexdigest()


def version_on_disk(path: str, algorithm: str, *, as_text: bool = False) -> Version | None:
    """As git would store it, if no filter converts it. `as_text` is for `core.autocrlf` and `eol=crlf`."""
    try:
        if os.path.islink(path) and os.path.realpath(folder := os.path.dirname(path)) == folder:
            return Version(LINK, blob_id(os.fsencode(os.readlink(path)), algorithm))
        if (content := disk.read(path)) is None:
            return None
        mode = PROGRAM if os.lstat(path).st_mode & 0o100 else FILE
    except OSError:
        return None
    return Version(mode, blob_id(content.replace(b"\r\n", b"\n") if as_text else content, algorithm))


def is_on_disk(path: str, version: Version | None, algorithm: str) -> bool:
    if version is None:
        return not os.path.lexists(path)
    return any(version_on_disk(path, algorithm, as_text=as_text) == version for as_text in (False, True))


@functools.lru_cache(maxsize=2)
def _parse(data: bytes, algorithm: str) -> Index:
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or version not in (2, 3):
        raise _NeedsGit
    size = hashlib.new(algorithm).digest_size
    head = struct.Struct(f">24xI12x{size}sH")
    index: Index = {}
    start = 12
    for _ in range(count):
        mode, id, word = head.unpack_from(data, start)
        at, flags = start + head.size, word & ASSUME_UNCHANGED
        if word & _EXTENDED:
            flags |= int.from_bytes(data[at : at + 2]) << 16 & (SKIP_WORKTREE | INTENT_TO_ADD)
            at += 2
        end = data.index(b"\0", at)
        if end - at > 4096:
            raise ValueError
        entry = Entry(Version(mode, id.hex()), flags, data[start : start + _STAT_SIZE])
        index[data[at:end].decode(*_CODEC), word >> 12 & 3] = entry
        start += (end - start + 8) // 8 * 8
    while start < len(data) - size:
        if data[start : start + 4] in (b"link", b"sdir"):
            raise _NeedsGit
        start += 8 + int.from_bytes(data[start + 4 : start + 8])
    return index


def _made_whole(git: Git, git_dir: str, algorithm: str, objects: tuple[str, ...]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="tacit-index-") as made:
        scratch = os.path.realpath(made)
        git = make_repository(git, scratch, algorithm).with_objects(f"{scratch}/objects", *objects)
        for name in disk.listing(git_dir, lambda _: True):
            if name == "index" or name.startswith("sharedindex."):
                disk.copy(f"{git_dir}/{name}", f"{scratch}/{name}")
        plain = ("--no-split-index", "--index-version=2", "--force-write-index")
        git.with_env(GIT_WORK_TREE=f"{scratch}/refs").run("update-index", *plain)
        return disk.read(f"{scratch}/index") or b""
