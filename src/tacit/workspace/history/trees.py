"""Stores a folder as a tree of listings, each named by its digest, and finds what differs between two trees.

A listing keeps each name's stamp, so a later scan opens only what changed, and stores only the listings above that.
"""

from __future__ import annotations

import functools
import os
import stat
import time
from collections.abc import Callable, Iterator
from operator import attrgetter

import msgspec
from msgspec import Struct

from tacit.workspace.history.store import Store
from tacit.workspace.history.versions import (
    ABSENT,
    MAX_DEPTH,
    TO_LIST,
    UNREACHABLE,
    Reader,
    Version,
    decode,
    encode,
    status_of,
    version_in,
)

_CLOCK_SLACK_NS = 20_000_000  # the kernel stamps files with a coarse clock
_LEFT_OUT = encode(ABSENT)
_stamp_fields = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")


class Listing(Struct, array_like=True, gc=False):
    """The lists are parallel. A stamp of 0 matches nothing."""

    packed_names: bytes = b""
    stamps: list[int] = []
    versions: list[bytes] = []
    folders: dict[int, bytes] = {}  # from the position of each folder to its listing's digest, or b"" if left out

    @property
    def names(self) -> list[str]:
        return os.fsdecode(self.packed_names).split("/") if self.packed_names else []

    def items(self) -> dict[str, Item]:
        return {name: (self.stamps[at], self.versions[at], self.folders.get(at)) for at, name in enumerate(self.names)}


Item = tuple[int, bytes, bytes | None]
_NOTHING: Item = (0, _LEFT_OUT, None)
_decode_listing = msgspec.msgpack.Decoder(Listing).decode


class Trees:
    """The store's listings, with those that were used lately in memory. The digest b"" is the empty listing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: dict[bytes, Listing] = {}
        self._older: dict[bytes, Listing] = {}
        self._items = functools.lru_cache(32)(lambda digest: self.load(digest).items())

    def age(self) -> None:
        self._recent, self._older = {}, self._recent

    def load(self, digest: bytes | None) -> Listing:
        if not digest:
            return Listing()
        found = self._recent.get(digest) or self._older.get(digest)
        self._recent[digest] = found = found or _decode_listing(b"".join(self._store.read(digest)))
        return found

    def along(self, tree: bytes, names: list[str]) -> Iterator[Item]:
        """What a tree has for each name on the way to a path."""
        inner: bytes | None = tree
        for name in names:
            yield (item := self._items(inner).get(name, _NOTHING) if inner else _NOTHING)
            inner = item[2]

    def save(self, items: dict[str, Item]) -> bytes:
        listing = Listing(
            os.fsencode("/".join(items)),
            [item[0] for item in items.values()],
            [item[1] for item in items.values()],
            {at: item[2] for at, item in enumerate(items.values()) if item[2] is not None},
        )
        digest = self._store.add_bytes(msgspec.msgpack.encode(listing), lambda size: None)
        self._recent[digest] = listing
        return digest

    def digests(self, tree: bytes) -> Iterator[bytes]:
        """Of all the listings and files in a tree."""
        waiting = [tree]
        while waiting:
            yield (digest := waiting.pop())
            listing = self.load(digest)
            yield from filter(None, (decode(version).digest for version in listing.versions))
            waiting += filter(None, listing.folders.values())

    def differences(self, old: bytes | None, new: bytes | None, path: str) -> Iterator[tuple[str, Version, Version]]:
        if old == new:
            return
        before, after = self.load(old).items(), self.load(new).items()
        for name in before | after:
            (_, was, was_below), (_, now, now_below) = before.get(name, _NOTHING), after.get(name, _NOTHING)
            if was != now:
                yield f"{path}/{name}", decode(was), decode(now)
            if was_below != now_below:
                yield from self.differences(was_below, now_below, f"{path}/{name}")

    def unread(self, tree: bytes | None, path: str) -> Iterator[tuple[str, Version]]:
        return ((found, now) for found, _, now in self.differences(None, tree, path) if now.is_unread)


class Scan:
    """One pass over a root, or over one path in it, in a transaction.

    `reader_for` gets a path and its last version, and gives None for a classified path that is not to be opened.
    `skips` gets a folder, and whether the last tree held it. Paths in `frozen` stay as the last tree has them.
    """

    def __init__(
        self,
        trees: Trees,
        reader_for: Callable[[str, Version], Reader | None],
        skips: Callable[[str, bool], bool],
        tick: Callable[[], object],
        frozen: Callable[[str], bool] | None = None,
    ) -> None:
        self._trees, self._reader_for, self._skips, self._tick, self._frozen = trees, reader_for, skips, tick, frozen
        self.rereads_unread = False

    def folder(self, parent: int, name: str, path: str, last: bytes | None, depth: int = 0) -> bytes:
        """A folder that cannot be listed counts as empty, so that what was in it stays in the history."""
        self._tick()
        try:
            descriptor = os.open(name, TO_LIST, dir_fd=parent)
        except OSError as error:
            if error.errno not in UNREACHABLE:
                raise
            return self._trees.save({})
        try:
            return self._list(descriptor, path, last, depth)
        finally:
            os.close(descriptor)

    def only(self, folder: int, path: str, last: bytes, names: list[str], *, below: bool) -> bytes:
        """The last tree, with one path as it is now. `folder` is open at `path`, and `names` lead on from there."""
        name, [old] = names[0], self._trees.along(last, names[:1])
        inner = f"{path}/{name}"
        if len(names) == 1 or not old[2]:
            new = self._item(folder, name, inner, status_of(name, folder), old, 0, enters=below or not old[2])
        else:
            try:
                descriptor = os.open(name, TO_LIST, dir_fd=folder)
            except OSError:
                new = self._item(folder, name, inner, status_of(name, folder), old, 0)
            else:
                try:
                    new = (*old[:2], self.only(descriptor, inner, old[2], names[1:], below=below))
                finally:
                    os.close(descriptor)
        if new[1:] == old[1:]:
            return last
        items = self._trees.load(last).items() | {name: new}
        return self._trees.save({each: item for each, item in items.items() if item is not _NOTHING})

    def _list(self, folder: int, path: str, last: bytes | None, depth: int) -> bytes:
        listing, names, lstat = self._trees.load(last), os.listdir(folder), os.lstat
        try:
            infos: list[os.stat_result | None] = [lstat(name, dir_fd=folder) for name in names]
            is_as_it_was = list(map(hash, map(_stamp_fields, infos))) == listing.stamps and names == listing.names
        except OSError:
            infos, is_as_it_was = [status_of(name, folder) for name in names], False
        if last and is_as_it_was and not self.rereads_unread:
            folders = {
                at: self._below(folder, names[at], f"{path}/{names[at]}", digest, depth)
                for at, digest in listing.folders.items()
            }
            if folders == listing.folders:
                return last
            if all(bool(digest) == bool(listing.folders[at]) for at, digest in folders.items()):
                old = listing.items()
                return self._trees.save(old | {names[at]: (*old[names[at]][:2], tree) for at, tree in folders.items()})
        old = listing.items()
        new = {
            name: self._item(folder, name, f"{path}/{name}", info, old.get(name, _NOTHING), depth)
            for name, info in zip(names, infos, strict=True)
        }
        if self._frozen:
            new |= {name: item for name, item in old.items() if name not in new and self._frozen(f"{path}/{name}")}
        new = {name: item for name, item in new.items() if item is not _NOTHING}
        return last if last and new == old and list(new) == list(old) else self._trees.save(new)

    def _below(self, folder: int, name: str, path: str, last: bytes | None, depth: int) -> bytes:
        if depth >= MAX_DEPTH or self._skips(path, bool(last)):
            return b""
        return self.folder(folder, name, path, last, depth + 1)

    def _item(
        self,
        folder: int,
        name: str,
        path: str,
        info: os.stat_result | None,
        old: Item,
        depth: int,
        *,
        enters: bool = True,
    ) -> Item:
        is_frozen = self._frozen is not None and self._frozen(path)
        if is_frozen and not (old[2] and info and stat.S_ISDIR(info.st_mode)):
            return old
        if info is None:
            return _NOTHING
        stamp, version = hash(_stamp_fields(info)), old[1]
        is_stale = stamp != old[0] or version == _LEFT_OUT or (self.rereads_unread and decode(version).is_unread)
        if is_frozen:
            stamp = old[0]
        elif is_stale:
            self._tick()
            read = self._reader_for(path, decode(version))
            if read is None:  # by its inode alone, which a classified write does not change
                return 0, encode(Version("secret", b"%d" % info.st_ino)), None
            # A second write within the clock's tick would leave the same stamp.
            slack = _CLOCK_SLACK_NS if info.st_ctime_ns % 10**9 else 2 * 10**9
            if -_CLOCK_SLACK_NS <= time.time_ns() - info.st_ctime_ns < slack:
                stamp = 0
            version = encode(version_in(folder, name, read, info))
        if not stat.S_ISDIR(info.st_mode):
            return stamp, version, None
        tree = self._below(folder, name, path, old[2], depth) if enters else old[2]
        return stamp, version if tree else _LEFT_OUT, tree


def is_as_listed(item: Item, info: os.stat_result | None) -> bool:
    if info is None:
        return item is _NOTHING
    return item[0] == hash(_stamp_fields(info)) and not decode(item[1]).is_unread
