"""Naming a file needs no round trip to the broker, which checks the name whenever the entry is used."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from stat import S_IFDIR
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tacit.guest.proxies import Remote

_LONGEST = 1024


@dataclass(frozen=True, slots=True)
class FileStatus:
    st_mode: int
    st_ino: int
    st_dev: int
    st_nlink: int
    st_uid: int
    st_gid: int
    st_size: int
    st_atime_ns: int
    st_mtime_ns: int
    st_ctime_ns: int

    @property
    def st_atime(self) -> float:
        return self.st_atime_ns / 1e9

    @property
    def st_mtime(self) -> float:
        return self.st_mtime_ns / 1e9

    @property
    def st_ctime(self) -> float:
        return self.st_ctime_ns / 1e9


def names_of(path: str, root: str) -> tuple[str, str, str, str, str]:
    """An entry's path, relative_path, name, stem and suffix."""
    name = path[path.rfind("/") + 1 :]
    dot = name.rfind(".")
    stem, suffix = (name[:dot], name[dot:]) if 0 < dot < len(name) - 1 else (name, "")
    return path, path[len(root) :].lstrip("/") or ".", name, stem, suffix


def access(remote: Remote, path: Any) -> Any:
    if type(path) is str and len(path) < _LONGEST and "\0" not in path:
        root = remote.constant("root").path
        below = path.removeprefix(f"{root}/")
        if root != "/" and {"", ".", ".."}.isdisjoint(below.split("/")):
            return remote.view("FileEntry", f"{root}/{below}", names_of(f"{root}/{below}", root))
    return remote("access", path=path)


def parts(remote: Remote) -> tuple[str, ...]:
    return ("/", *filter(None, remote("as_posix").split("/")))


def walk(remote: Remote, top_down: Any) -> Iterator[tuple[Any, list[str], list[str]]]:
    """Here, so that the caller can prune the list of folders."""
    return _walk(remote("absolute"), top_down)


def _walk(entry: Any, top_down: bool) -> Iterator[tuple[Any, list[str], list[str]]]:
    from tacit.guest.proxies import Remote

    try:
        found = Remote(entry._ref)("names")
    except OSError:
        return
    folders, files = ([name for name, kind in found if (kind == S_IFDIR) is wanted] for wanted in (True, False))
    if top_down:
        yield entry, folders, files
    for name in folders:
        yield from _walk(entry / name, top_down)
    if not top_down:
        yield entry, folders, files
