"""Putting new content in the place of a file in one step, with nothing else about the file changed."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterable

from tacit.capabilities.filesystem.places import Place, os_error
from tacit.workspace.policy import TEMPORARY_PREFIX

_ACL = "system.posix_acl_access"
_OF_THE_CONTENT = ("security.capability", "security.ima", "security.evm")  # which any write drops or makes anew


def replace(place: Place, pieces: Iterable[bytes], *, new_mode: int = 0o666) -> None:
    """An old file passes on its mode, owner, ACL and extended attributes. If this fails, it is left whole."""
    old = place.info and place.regular()
    place.make_parents()
    temporary = TEMPORARY_PREFIX + os.urandom(12).hex()
    flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
    descriptor = os.open(temporary, flags, 0o600 if old else new_mode, dir_fd=place.folder)
    is_moved = False
    try:
        with open(descriptor, "r+b") as file:
            file.writelines(pieces)
            file.flush()
            if old and not _took_over(descriptor, place, old) and old.st_nlink == 1:
                _write_through(descriptor, place)
                return
            if old:
                os.fsync(descriptor)
        os.replace(temporary, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
        is_moved = True
    finally:
        if not is_moved:
            with contextlib.suppress(OSError):
                os.unlink(temporary, dir_fd=place.folder)


def require_writable(place: Place) -> None:
    """Replacing a file needs only the folder's permission, but people mark a file read-only for a reason."""
    if place.info and not os.access(place.name, os.W_OK, dir_fd=place.folder):
        raise os_error(errno.EACCES, place.path)


def _took_over(descriptor: int, place: Place, old: os.stat_result) -> bool:
    """Whether the new file could be given all that the old one has. Only root can give a file away."""
    source, is_whole = f"/proc/self/fd/{place.folder}/{place.name}", True
    try:
        names = [name for name in os.listxattr(source, follow_symlinks=False) if name not in _OF_THE_CONTENT]
    except OSError:  # the file system has none
        names = []
    try:
        for name in names:
            os.setxattr(descriptor, name, os.getxattr(source, name, follow_symlinks=False))
        os.fchown(descriptor, old.st_uid, old.st_gid)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        is_whole = False
    if _ACL not in names:
        with contextlib.suppress(OSError):  # one that the folder hands to every new file
            os.removexattr(descriptor, _ACL)
    os.fchmod(descriptor, old.st_mode & 0o777)
    return is_whole


def _write_through(descriptor: int, place: Place) -> None:
    size = os.fstat(descriptor).st_size
    with open(place.open_file(os.O_WRONLY), "wb") as file:
        if size:
            os.posix_fallocate(file.fileno(), 0, size)  # so that a full disk shows before anything is overwritten
        for offset in range(0, size, 2**20):
            file.write(os.pread(descriptor, 2**20, offset))
        file.truncate(size)
