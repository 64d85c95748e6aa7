"""Walks history, and moves objects from one folder to another."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.index import Version
from tacit.capabilities.commands.git.program import Git, as_lines

Change = tuple[str, Version | None]  # None: the path is deleted

_RAW = re.compile(r"(:+)([^\0]*)\0([^\0]*)\0")
_RAW_OPTIONS = ("-r", "-c", "--root", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--no-textconv")
_COMMITS_AT_ONCE = 20_000
_FEW = 100  # objects, which are better loose than in a pack of their own


def revisions(tips: Iterable[str], known: Iterable[str]) -> list[str]:
    return [*tips, *(f"^{each}" for each in known)]


def commits(git: Git, tips: Collection[str], known: Collection[str]) -> list[str]:
    return git.ask("rev-list", "--ignore-missing", "--stdin", lines=revisions(tips, known)) if tips else []


def changes(git: Git, of_commits: Iterable[str]) -> Iterator[Change]:
    """What each commit has that none of its parents has. So every file of every commit is listed somewhere."""
    waiting = iter(of_commits)
    while batch := list(itertools.islice(waiting, _COMMITS_AT_ONCE)):
        yield from _parse(git.run("diff-tree", "--stdin", "--no-commit-id", *_RAW_OPTIONS, stdin=as_lines(batch)))


def changes_to(git: Git, paths: Iterable[str], tips: Collection[str]) -> set[Change]:
    """Every version that these paths have had in the history of `tips`."""
    if not tips or not (named := [path for path in paths if "\n" not in path]):
        return set()
    options = ("--ignore-missing", "--stdin", "--full-history", "--format=", *_RAW_OPTIONS)
    return set(_parse(git.run("log", *options, stdin=as_lines([*tips, "--", *named]))))


def files_of(git: Git, tree: str) -> dict[str, Version]:
    found = {}
    for record in os.fsdecode(git.run("ls-tree", "-r", "-z", "--full-tree", tree)).split("\0")[:-1]:
        facts, _, path = record.partition("\t")
        mode, _, id = facts.split()
        found[path] = Version(int(mode, 8), id)
    return found


def peeled(git: Git, ids: Collection[str]) -> dict[str, str]:
    """The type of each object that these are or lead to, through any tags. Git's own peeling fails on a stand-in."""
    ends: dict[str, str] = {}
    while ids:
        kinds = git.kinds(ids)
        ends |= {id: kind for id, kind in kinds.items() if kind != "tag"}
        tags = git.contents([id for id, kind in kinds.items() if kind == "tag"])
        ids = {text.split()[1].decode() for text in tags.values()}
    return ends


def transfer(git: Git, ids: Collection[str], target: str, *sources: str, loose: bool = True) -> None:
    """Copy exactly these objects. One that is stored as a change to another that is left out is made whole."""
    if not ids:
        return
    packing = git.with_objects(target, *sources)
    if loose and len(ids) < _FEW:
        pack = packing.run("pack-objects", "-q", "--window=0", "--stdout", stdin=as_lines(ids))
        git.with_objects(target).run("unpack-objects", "-q", stdin=pack)
    else:
        packing.run(
            "pack-objects", "-q", "--window=0", "--delta-base-offset", f"{target}/pack/pack", stdin=as_lines(ids)
        )


def write_stand_ins(target: str, blobs: Mapping[str, bytes], algorithm: str) -> str:
    """A pack that answers to these ids with other content, and its name.

    Git checks that a tree's blobs exist whenever it commits or fetches, and hashes one only in `fsck`. Replace refs
    would not pass the first check, and would slow every git command where thousands of files are masked.
    """
    ids = sorted(blobs)
    records = [_record(blobs[each]) for each in ids]
    pack = struct.pack(">4sII", b"PACK", 2, len(ids)) + b"".join(records)
    checksum = hashlib.new(algorithm, pack).digest()
    counts = [0] * 256
    for each in ids:
        counts[int(each[:2], 16)] += 1
    offsets = itertools.accumulate(map(len, records[:-1]), initial=12)
    table = struct.pack(">4sI256I", b"\xfftOc", 2, *itertools.accumulate(counts)) + bytes.fromhex("".join(ids))
    table += struct.pack(f">{2 * len(ids)}I", *map(zlib.crc32, records), *offsets) + checksum
    name = f"pack-{checksum.hex()}"
    disk.write(f"{target}/pack/{name}.pack", pack + checksum)
    disk.write(f"{target}/pack/{name}.idx", table + hashlib.new(algorithm, table).digest())
    return name


def _record(blob: bytes) -> bytes:
    size, header = len(blob) >> 4, [3 << 4 | len(blob) & 15]
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header) + zlib.compress(blob, 0)


def _parse(raw: bytes) -> Iterator[Change]:
    for colons, facts, path in _RAW.findall(os.fsdecode(raw)):
        fields = facts.split()
        mode = int(fields[len(colons)], 8)
        yield path, Version(mode, fields[-2]) if mode else None
