"""A second name for a labelled file carries its labels. No call gives a file's other names, so a scan finds them."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from tacit.workspace.listings import LABELS, Listing
from tacit.workspace.patterns import CLASSIFIED, PRIVATE

Identity = tuple[int, int]  # device and inode


def linked_among(files: Mapping[str, int]) -> dict[Identity, int]:
    """The labels of those that have more than one name."""
    linked: dict[Identity, int] = {}
    for path, labels in files.items():
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode) and status.st_nlink > 1:
                identity = status.st_dev, status.st_ino
                linked[identity] = linked.get(identity, 0) | (labels & LABELS)
    return linked


def shared_with_plain(listings: Mapping[str, Listing], labels_of: Callable[[str], int]) -> dict[str, int]:
    """The files of secret folders that a plain one has too. Comparing inode numbers spares a stat of every file."""
    found: dict[str, int] = {}
    secret_folders = {path: each for path, each in listings.items() if each.labels & (CLASSIFIED | PRIVATE)}
    secret = {inode for each in secret_folders.values() for inode in each.inodes}
    for label in (CLASSIFIED, PRIVATE) if secret else ():
        plain = (each for each in listings.values() if not each.labels & label)
        shared = {inode for each in plain for inode in secret.intersection(each.inodes)}
        for folder, listing in secret_folders.items():
            if listing.labels & label and not shared.isdisjoint(listing.inodes):
                found |= {path: labels_of(path) | listing.labels for path, _ in _files(folder, shared)}
    return found


def other_names(listings: Mapping[str, Listing], linked: Mapping[Identity, int]) -> Iterator[tuple[str, int]]:
    inodes = {inode for _, inode in linked}
    for folder, listing in listings.items() if inodes else ():
        if not inodes.isdisjoint(listing.inodes):
            yield from ((os.path.realpath(path), linked.get(identity, 0)) for path, identity in _files(folder, inodes))


def files_in(listings: Mapping[str, Listing], labels_of: Callable[[str], int]) -> dict[str, int]:
    """Every file of the secret folders."""
    return {
        path: labels_of(path) | (listing.labels & ~labels_of(folder))
        for folder, listing in listings.items()
        if listing.labels & (CLASSIFIED | PRIVATE)
        for path, _ in _files(folder, set(listing.inodes))
    }


def _files(folder: str, inodes: set[int]) -> Iterator[tuple[str, Identity]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.inode() in inodes:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    yield entry.path, (status.st_dev, status.st_ino)
