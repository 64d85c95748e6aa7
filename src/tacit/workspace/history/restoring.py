"""Makes paths hold given versions."""

from __future__ import annotations

import errno
import os
import stat
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress

from tacit.workspace.history.store import Store
from tacit.workspace.history.versions import (
    SAFELY,
    UNWRITTEN_NS,
    Version,
    ancestors,
    attributes_of,
    names_in,
    no_content,
    parent_of,
    version_at,
)
from tacit.workspace.leftovers import is_leftover
from tacit.workspace.policy import TEMPORARY_PREFIX

_EMPTY = Version("file", b"", 0o600)


def restore(
    store: Store, targets: Mapping[str, Version], moves: Iterable[tuple[str, str]] = (), secrets: Collection[str] = ()
) -> None:
    """A folder that still holds something is not removed. `moves` are renamed once their new folders exist.

    All content is written under other names first, so that a full disk or a damaged store changes nothing. But
    `secrets` get their names first: a running job is stopped for a new classified name, and could read a draft.
    """
    moves = list(moves)
    paths = sorted(targets, key=lambda path: path.split("/"))
    with ExitStack() as cleanup:
        modes: dict[str, int] = {}
        cleanup.callback(_set_modes, modes)
        for folder in sorted({above for path in (*paths, *sum(moves, ())) for above in ancestors(path)}):
            _open_up(folder, modes)
        filled = {path for path in secrets if targets[path].digest}
        for path in filled:
            deque(store.read(targets[path].content), 0)  # which raises if it is damaged
        now = {path: version_at(path, no_content) for path in paths}
        drafts = {
            path: _draft(store, path, _EMPTY if path in filled else target, targets, cleanup)
            for path in paths
            if (target := targets[path]).kind in ("file", "link", "pipe") and not target.is_unread
        }
        in_the_way = [path for path in paths if now[path].kind != "absent" and path not in drafts]
        for path in in_the_way:
            if now[path].kind != "folder" and not targets[path].is_unread:
                _remove(path, is_folder=False)
        for path in paths:
            if targets[path].kind == "folder" and now[path].kind != "folder":
                with parent_of(path) as (folder_descriptor, name):
                    os.mkdir(name, 0o700, dir_fd=folder_descriptor)
        over_folders = {path for path in drafts if now[path].kind == "folder"}
        for move in [*((draft, path) for path, draft in drafts.items() if path not in over_folders), *moves]:
            _rename(*move)
        for path in reversed(paths):
            if now[path].kind == "folder" and targets[path].kind != "folder":
                _remove(path, is_folder=True)
                if path in over_folders:
                    _rename(drafts[path], path)
        for path in filled:
            write_in_place(store, path, targets[path])
        for path in reversed(paths):
            if (target := targets[path]).kind == "folder" or target.is_unread or path in filled:
                modes.pop(path, None)
                _describe_at(path, target)


def write_in_place(store: Store, path: str, version: Version) -> None:
    """For a classified file, whose folder's times and whose masks must not change."""
    with parent_of(path) as (folder, name), open(os.open(name, os.O_WRONLY | SAFELY, dir_fd=folder), "wb") as file:
        file.writelines(store.read(version.content))
        file.truncate()
        if version.is_unwritten:
            os.utime(file.fileno(), ns=(UNWRITTEN_NS, UNWRITTEN_NS))
        os.fsync(file.fileno())


def remove_temporaries(folders: Iterable[str]) -> None:
    """Under `Locks.changing`, when none can be in use."""
    for folder in folders:
        for name in names_in(folder):
            if is_leftover(name):
                with suppress(OSError):
                    _remove(f"{folder}/{name}", is_folder=False)


def _draft(store: Store, path: str, version: Version, targets: Mapping[str, Version], cleanup: ExitStack) -> str:
    """Beside the path, or in the nearest folder above that is there already and stays."""
    stays = (each for each in ancestors(path) if each not in targets or targets[each].kind == "folder")
    place = next((each for each in stays if version_at(each, no_content).kind == "folder"), "")
    draft = f"{place}/{TEMPORARY_PREFIX}{os.urandom(12).hex()}"
    cleanup.callback(_discard, draft)
    try:
        with parent_of(draft) as (folder, name):
            if version.kind == "link":
                os.symlink(version.content, name, dir_fd=folder)
            elif version.kind == "pipe":
                os.mkfifo(name, 0o600, dir_fd=folder)
                _describe_at(draft, version)
            else:
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                    file.writelines(store.read(version.content) if version.size else ())
                    file.flush()
                    _describe(file.fileno(), version)
    except OSError as error:
        if error.errno:
            error.filename = path
        raise
    return draft


def _describe_at(path: str, version: Version) -> None:
    with parent_of(path) as (folder, name):
        if not os.access(name, os.R_OK, dir_fd=folder):
            os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
        descriptor = os.open(name, SAFELY, dir_fd=folder)
    try:
        _describe(descriptor, version)
    finally:
        os.close(descriptor)


def _describe(descriptor: int, version: Version) -> None:
    with suppress(OSError):  # only root can give a file away
        os.fchown(descriptor, *version.owner)
    wanted, present = dict(version.attributes), dict(attributes_of(descriptor))
    if wanted != present:
        with suppress(OSError):
            os.fchmod(descriptor, 0o700)  # setting an attribute needs the right to write
        for name in present.keys() - wanted.keys():
            with suppress(OSError):
                os.removexattr(descriptor, name)
        for name, value in wanted.items():
            with suppress(OSError):
                os.setxattr(descriptor, name, value)
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != version.mode:
        os.fchmod(descriptor, version.mode)
    if version.is_unwritten:
        os.utime(descriptor, ns=(UNWRITTEN_NS, UNWRITTEN_NS))


def _open_up(path: str, modes: dict[str, int]) -> None:
    """Let the owner into a folder, for the time being: a command may have left it read-only."""
    with suppress(OSError), parent_of(path) as (folder, name):
        info = os.lstat(name, dir_fd=folder)
        if stat.S_ISDIR(info.st_mode) and info.st_uid == os.geteuid() and ~info.st_mode & 0o700:
            os.chmod(name, stat.S_IMODE(info.st_mode) | 0o700, dir_fd=folder, follow_symlinks=False)
            modes[path] = stat.S_IMODE(info.st_mode)


def _set_modes(modes: dict[str, int]) -> None:
    for path in sorted(modes, reverse=True):
        with suppress(OSError, NotImplementedError), parent_of(path) as (folder, name):
            if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                os.chmod(name, modes[path], dir_fd=folder, follow_symlinks=False)


def _rename(source: str, target: str) -> None:
    with parent_of(source) as (old_folder, old), parent_of(target) as (new_folder, new):
        os.rename(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)


def _remove(path: str, *, is_folder: bool) -> None:
    try:
        with parent_of(path) as (folder, name):
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
            raise


def _discard(draft: str) -> None:
    with suppress(OSError):
        _remove(draft, is_folder=False)
