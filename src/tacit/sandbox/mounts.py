"""The file system that a sandbox sees: Python's own installation, and a temporary folder of its own.

Nothing else is mounted, so no other file can be named, not even to ask whether it exists. Landlock would leave `stat`
and access times open. A read-only mount changes no access time, so what a vault has read does not show in one.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import os
import posix
import sys
import zoneinfo

from tacit.guest.disk.places import SCRATCH
from tacit.sandbox.linux import NEW_MOUNTS, NEW_USER, check, libc

_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXEC, _REMOUNT, _BIND = 1, 2, 4, 8, 32, 4096
_RECURSIVE, _PRIVATE, _DETACH = 1 << 14, 1 << 18, 2
_NEW_HOST_NAME = 0x04000000
_STAGE = "/dev"  # any folder will do that every system has: the new root is put together on top of it
_FILES = ("/dev/null", "/dev/urandom", "/etc/ld.so.cache")
_SYSTEM = ("/lib", "/usr/lib", "/usr/local/lib")  # even if a root is above them
_ALWAYS = ("tzdata", "yaml")


def _installation(hidden: tuple[str, ...], with_packages: bool) -> tuple[set[str], set[str]]:
    """The folders to show, and those to cover if they are inside one of them."""
    packages = {each for each in sys.path if each.endswith("-packages")}
    standard = os.path.dirname(os.__file__)
    shown = {standard, *(each for each in sys.path if os.path.basename(each) == "lib-dynload"), *zoneinfo.TZPATH}
    for spec in filter(None, map(importlib.util.find_spec, _ALWAYS)):
        shown.update(spec.submodule_search_locations or ())
    shown |= _library_folders(hidden) | (packages if with_packages else set())
    covered = {*hidden, *packages, os.path.join(standard, "site-packages")}
    return set(filter(os.path.isdir, shown)), set(filter(os.path.isdir, covered))


def _library_folders(hidden: tuple[str, ...]) -> set[str]:
    """Where the shared libraries of an extension module will be looked for: beside those that are loaded."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        loaded = {os.path.split(line[line.find("/") :]) for line in maps if "/lib" in line and ".so" in line}
    folders = {folder for folder, name in loaded if name.startswith("lib") and "/lib" in folder}
    folders = {each for each in folders if each.startswith(_SYSTEM) or not any(_within(each, path) for path in hidden)}
    merged = {each.removeprefix("/usr") for each in folders if each.startswith("/usr/lib")}  # /lib is often a link
    return folders | merged | {os.path.join(sys.base_prefix, "lib")}


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(os.path.join(folder, ""))


class View:
    """Raises OSError where the system allows no mount namespace, and has then changed nothing that shows."""

    def __init__(self, hidden: tuple[str, ...], scratch_mb: int, *, with_packages: bool) -> None:
        self._scratch = f"size={scratch_mb}m,nr_inodes=65536,mode=700"
        self._mounts = ["/"]
        folders, covered = _installation(hidden, with_packages)
        spellings = {path: os.path.realpath(path) for path in sorted(folders)}
        self.visible = [*{*spellings, *spellings.values()}]
        paths = dict.fromkeys(map(os.path.realpath, covered), False) | dict.fromkeys(spellings.values(), True)
        paths = _needed(paths) | dict.fromkeys(filter(os.path.exists, _FILES), True)
        _enter_namespace()
        check(libc.sethostname(b"sandbox", 7), "sethostname")  # libraries want `uname`, which would give the real one
        _mount("none", "/", None, _RECURSIVE | _PRIVATE)
        sources = {path: posix.open(path, os.O_PATH) for path, shown in paths.items() if shown}
        _mount("tmpfs", _STAGE, "tmpfs", _NO_SETUID | _NO_DEVICES, "mode=755")
        try:
            for path in paths:
                self._place(path, sources.get(path))
            posix.mkdir(_STAGE + SCRATCH)
            posix.chdir(_STAGE)
            check(libc.pivot_root(b".", b"."), "pivot_root")
        except OSError:
            libc.umount2(_STAGE.encode(), _DETACH)
            raise
        finally:
            for source in sources.values():
                posix.close(source)
        if libc.umount2(b".", _DETACH) != 0:
            raise RuntimeError("the machine's own root could not be unmounted")
        posix.chdir("/")
        for spelling, real in spellings.items():
            with contextlib.suppress(FileExistsError):
                os.makedirs(os.path.dirname(spelling), exist_ok=True)
                posix.symlink(real, spelling)
        self._mount_scratch()

    def _place(self, path: str, source: int | None) -> None:
        target = _STAGE + path
        if path in _FILES:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            posix.close(posix.open(target, os.O_CREAT))
        else:
            os.makedirs(target, exist_ok=True)
        if source is None:
            _mount("tmpfs", target, "tmpfs", _NO_SETUID | _NO_DEVICES, "mode=755")
        else:
            _mount(f"/proc/self/fd/{source}", target, None, _BIND)
        self._mounts.append(path)

    def lock(self) -> None:
        """Until now the template's imports could save their bytecode, as any Python's do."""
        check(libc.umount2(SCRATCH.encode(), _DETACH), "umount")
        for path in self._mounts:
            kept = os.statvfs(path).f_flag & (_NO_SETUID | _NO_DEVICES | _NO_EXEC)
            _mount("none", path, None, _REMOUNT | _BIND | _READ_ONLY | kept)
        null = posix.open(os.devnull, os.O_RDWR)  # the inherited ones are on a mount where fchmod would work
        for stream in range(3):
            os.dup2(null, stream)
        posix.close(null)

    def make_scratch(self) -> None:
        """In a new sandbox. Only it and its checkpoint can name the folder, which goes when they do."""
        check(libc.unshare(NEW_MOUNTS), "unshare")
        self._mount_scratch()

    def _mount_scratch(self) -> None:
        _mount("tmpfs", SCRATCH, "tmpfs", _NO_SETUID | _NO_DEVICES | _NO_EXEC, self._scratch)


def _needed(paths: dict[str, bool]) -> dict[str, bool]:
    """Outer ones first, and only those that change what shows: each mount costs every sandbox a little."""
    needed: dict[str, bool] = {}
    for path in sorted(paths):
        outer = next((each for each in reversed(needed) if _within(path, each)), None)
        if paths[path] != (needed[outer] if outer else False):
            needed[path] = paths[path]
    return needed


def _enter_namespace() -> None:
    if libc.unshare(NEW_MOUNTS | _NEW_HOST_NAME) == 0:
        return
    user, group = os.geteuid(), os.getegid()
    check(libc.unshare(NEW_USER | NEW_MOUNTS | _NEW_HOST_NAME), "unshare")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _mount(source: str, target: str, kind: str | None, flags: int, options: str | None = None) -> None:
    words = [each and os.fsencode(each) for each in (source, target, kind, options)]
    check(libc.mount(*words[:3], ctypes.c_ulong(flags), words[3]), f"mount {target}")
